"""No command loses a user's work or mixes two results, and a saved folder survives handling."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import perceptron_jax as pj
from perceptron_jax import cli

V1 = Path(__file__).parent.parent / "formats" / "v1"
RECORD = Path("out/.perceptron-jax.json")
SWEEP = (
    "sweep --data=moons --method=hinge --hidden=0 --learning_rate=0.1,0.001 --seeds=2 --folds=2 "
    "--epochs=3 --nofigures"
)
OTHER = f"{SWEEP} --first_seed=5"
PREDICT = "predict --data=moons --out=p.csv --results="


def run(command, out="out"):
    return cli.run([*command.split(), *[f"--out={out}"] * ("--out" not in command)])


def visible(folder="out"):
    paths = {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("*")}
    return {name: p.read_bytes() for name, p in paths.items() if p.is_file() and name[0] != "."}


def write(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    assert run(SWEEP, folder) == 0
    return folder


@pytest.fixture
def out(saved):
    return shutil.copytree(saved, Path("out"))


@pytest.fixture(autouse=True)
def quick_figures(monkeypatch):
    """Figures hold the numbers that they would show, since drawing is slow and tested elsewhere."""
    from perceptron_jax.report.figures import gallery

    def draw(lines, *rest):
        shown = [(s.label, s.rates, s.middle, s.curve, s.curve_band, s.statuses) for s in lines]
        return repr((shown, rest)), "A caption."

    def save(figure, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        for suffix in (".png", ".pdf"):
            path.with_suffix(suffix).write_text(figure)

    monkeypatch.setattr(gallery, "COMPARISONS", dict.fromkeys(("curves", "rates", "status"), draw))
    monkeypatch.setattr(gallery, "save", save)
    monkeypatch.setattr("perceptron_jax.tables.winner.figures.save_all", lambda *arguments: {})


@pytest.mark.parametrize("name", ["curves.pdf", "captions.md"])
def test_plot_spares_a_users_file(out, name, capsys):
    write(f"paper/{name}")
    assert run("plot --results=out", "paper") == 2
    assert visible("paper") == {name: b"mine"} and name in capsys.readouterr().err
    assert run("plot --results=out --overwrite", "paper") == 0
    assert visible("paper")[name] != b"mine"


def test_plot_replaces_its_own_figures_but_not_another_sweeps(out):
    assert (
        run("plot --results=out", "paper") == run("plot --results=out --style=icml", "paper") == 0
    )
    before = visible("paper")
    assert b"icml" in before["curves.pdf"]
    assert run(f"plot --results={V1}", "paper") == 2
    assert visible("paper") == before


def test_overwrite_removes_exactly_what_the_old_sweep_and_its_plots_wrote(out):
    for view in ("", "--by=method", "--metric=val_loss"):
        assert cli.run(f"plot --results=out {view}".split()) == 0
    assert run("predict --results=out --data=moons", "out/p.csv") == 0
    assert run(f"plot --results={V1}", "out/others") == 0
    shutil.copytree("out/figures/method", "out/figures/backup")
    for name in ("trace.csv", "figures/residuals.pdf", "figures/method/curves.pdf"):
        write(out / name)
    before = visible()
    assert run(OTHER) == 2 and visible() == before
    assert run(f"{OTHER} --overwrite") == run(OTHER, "fresh") == 0
    kept = {name: text for name, text in visible().items() if name not in visible("fresh")}
    assert kept == {
        name: text
        for name, text in before.items()
        if text == b"mine" or name.startswith(("p.csv", "others/", "figures/backup/"))
    }
    assert not Path("out/figures/val_loss").exists()


def test_a_repeat_is_refused_before_training_once_the_report_has_notes(out, capsys):
    assert run(SWEEP) == 0
    write("out/report.md", "notes")
    capsys.readouterr()
    assert run(SWEEP) == 2
    said = capsys.readouterr()
    assert "report.md has been changed" in said.err and "Training" not in said.out
    assert visible()["report.md"] == b"notes"


def test_notes_added_during_training_and_the_new_results_both_survive(out, monkeypatch, capsys):
    before, save = visible(), np.lib.format.write_array
    monkeypatch.setattr(
        np.lib.format, "write_array", lambda *a, **k: (write("out/report.md"), save(*a, **k))
    )
    assert run(SWEEP) == 2
    assert "finished-1" in capsys.readouterr().err and visible()["report.md"] == b"mine"
    assert visible("out/finished-1")["runs.csv"] == before["runs.csv"]
    assert run(f"{PREDICT}out/finished-1") == 0


@pytest.mark.parametrize(("method", "call"), [("unlink", 4), ("replace", 2), ("replace", 7)])
def test_an_overwrite_that_stops_midway_can_be_repeated(out, monkeypatch, method, call):
    assert cli.run(["plot", "--results=out", "--by=method"]) == run(OTHER, "fresh") == 0
    calls, original = [], getattr(Path, method)

    def stop(path, *arguments, **options):
        calls.extend([path] * path.is_file())
        if len(calls) >= call:
            raise KeyboardInterrupt
        return original(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, method, stop)
        assert run(f"{OTHER} --overwrite") == 130
    assert not Path("out/summary.json").exists()
    assert run(f"{OTHER} --overwrite") == run(OTHER) == 0
    assert visible().keys() == visible("fresh").keys()


def test_neither_a_forged_record_nor_a_link_reaches_outside(out, capsys):
    thesis = write("elsewhere/thesis.tex")
    Path("out/link").symlink_to("../elsewhere")
    entries, digest = json.loads(RECORD.read_bytes()), hashlib.sha256(b"mine").hexdigest()
    for name in ("../elsewhere/thesis.tex", str(thesis.resolve()), "link/thesis.tex", "\0"):
        entries.append([name, digest, *entries[0][2:]])
    RECORD.write_text(json.dumps(entries))
    Path("out/report.md").unlink()
    Path("out/report.md").symlink_to(thesis.resolve())
    assert run(SWEEP) == 2
    assert run(f"{OTHER} --overwrite") == 0
    for name in ("tables", ".unfinished"):
        shutil.rmtree(out / name, ignore_errors=True)
        (out / name).symlink_to("../elsewhere")
        assert run(f"{OTHER} --overwrite") == 2 and "is a link" in capsys.readouterr().err
        (out / name).unlink()
    assert visible("elsewhere") == {"thesis.tex": b"mine"}


def test_a_sweep_and_a_reproduction_never_share_a_folder(out, monkeypatch, capsys):
    from perceptron_jax.experiments.harness import runner

    def reproduce(names, folder, **options):
        for name in ("claims.csv", "report.md", *(f"numbers/{name}.npz" for name in names)):
            write(folder / name, " ".join(names))
        return []

    monkeypatch.setattr(runner, "reproduce", reproduce)
    shutil.copytree(V1, "old")
    for folder in ("out", "old"):
        before = visible(folder)
        assert run("reproduce xor --overwrite", folder) == 2 and visible(folder) == before
    assert run("reproduce xor", "paper") == run("reproduce xor gates", "paper") == 0
    assert run("reproduce xor", "paper") == run(f"{SWEEP} --overwrite", "paper") == 2
    assert "those of reproduce" in capsys.readouterr().err
    assert run("reproduce xor --overwrite", "paper") == 0
    assert set(visible("paper")) == {"claims.csv", "report.md", "numbers/xor.npz"}


def test_edited_predictions_are_the_users(out):
    assert run(f"{PREDICT}out") == run(f"{PREDICT}{V1}") == 0
    edited = write("p.csv", Path("p.csv").read_text() + "1,0.5,0.5\n").read_text()
    assert run(f"{PREDICT}out") == 2 and Path("p.csv").read_text() == edited
    assert run(f"{PREDICT}out --overwrite") == 0 and len(pd.read_csv("p.csv")) == 300
    assert run("predict --results=out --data=moons --overwrite", "out/model.json") == 2


def test_a_folder_of_format_1_keeps_the_users_files():
    shutil.copytree(V1, "out")
    for name in ("trace.csv", "figures/curves.pdf"):
        write(f"out/{name}")
    assert cli.run(["plot", "--results=out"]) == cli.run(["plot", "--results=out"]) == 0
    assert "figures/redrawn/curves.pdf" in visible()
    before = visible()
    assert run(f"{SWEEP} --folds=0") == 2 and visible() == before
    assert run(f"{SWEEP} --folds=0 --overwrite") == 0
    assert visible()["trace.csv"] == visible()["figures/curves.pdf"] == b"mine"
    assert before.keys() <= visible().keys() and pj.load("out").best["interval"] is None


def test_extending_keeps_what_plot_drew_and_plot_may_then_redraw_it(out):
    assert cli.run(["plot", "--results=out", "--by=method"]) == 0
    drawn = {name: text for name, text in visible().items() if name.startswith("figures/")}
    assert run(f"{SWEEP} --epochs=5 --extend") == 0
    assert drawn and drawn.items() <= visible().items()
    assert cli.run(["plot", "--results=out", "--by=method"]) == 0
    assert not drawn.items() <= visible().items()
    assert run(f"{OTHER} --overwrite") == 0 and not Path("out/figures").exists()


def test_reading_a_folder_writes_nothing_in_it(out):
    before = {path: path.stat().st_mtime_ns for path in [out, *out.rglob("*")]}
    assert run("plot --results=out", "paper") == run(f"{PREDICT}out") == 0
    assert before == {path: path.stat().st_mtime_ns for path in [out, *out.rglob("*")]}


def test_a_replaced_loss_makes_another_sweep(out, monkeypatch, capsys):
    squared = pj.LOSSES["hinge"]._replace(function=lambda score, label: (1 - score * label) ** 2)
    monkeypatch.setitem(pj.LOSSES, "hinge", squared)
    assert run(SWEEP) == 2 and "other results" in capsys.readouterr().err


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"encoding": "utf-8-sig", "lineterminator": "\r\n", "float_format": "%.9G"},
        {"sep": ";", "decimal": ",", "quoting": 2},
    ],
)
def test_a_sorted_and_resaved_table_gives_the_same_figures(saved, is_old, options):
    shutil.copytree(V1 if is_old else saved, "out")
    assert run("plot --results=out --metric=val_loss", "before") == 0
    runs = pd.read_csv("out/runs.csv")
    for number, order in enumerate([runs[::-1], runs.sort_values("val_loss")]):
        order.to_csv("out/runs.csv", index=False, **options)
        assert run("plot --results=out --metric=val_loss", f"after{number}") == 0
        assert visible(f"after{number}") == visible("before")


@pytest.mark.parametrize("is_old", [False, True])
def test_a_damaged_file_gives_a_message(saved, is_old, capsys):
    out = shutil.copytree(V1 if is_old else saved, Path("out"))
    for path in [out / "runs.csv", *out.glob("*.npz"), out / "summary.json", out / "model.json"]:
        whole = path.read_bytes()
        command = f"{PREDICT}out" if path.name == "model.json" else "plot --results=out"
        if path.name == "state.npz":
            command = f"{SWEEP} --epochs=4 --extend"
        for damaged in (b"", b"{}", b"[1]", whole[: len(whole) // 2], b"\xff\x00\xfe" * 9):
            path.write_bytes(damaged)
            assert run(command, "out" if "extend" in command else "paper") == 2, (path, damaged)
            assert "missing or was changed" in capsys.readouterr().err
        path.write_bytes(whole)


@pytest.mark.parametrize("is_old", [False, True])
def test_a_table_cut_after_any_row_gives_a_message(saved, is_old, capsys):
    shutil.copytree(V1 if is_old else saved, "out")
    lines = Path("out/runs.csv").read_text().splitlines(keepends=True)
    for rows in range(len(lines) - 1):
        write("out/runs.csv", "".join(lines[: rows + 1]))
        assert run("plot --results=out", "paper") == 2
        assert f"has {rows} of the sweep's {len(lines) - 1} runs" in capsys.readouterr().err


@pytest.mark.parametrize("name", [".unfinished/fingerprint", ".perceptron-jax.json"])
def test_damaged_bookkeeping_gives_a_message_whose_remedy_works(out, name, capsys):
    write(out / name).write_bytes(b"\xff\x00\xfe")
    assert run(SWEEP) == 2 and "--overwrite" in capsys.readouterr().err
    assert run(f"{SWEEP} --overwrite") == run(SWEEP) == 0


@pytest.mark.parametrize("is_old", [False, True])
def test_the_model_file_alone_predicts(saved, is_old):
    folder = V1 if is_old else saved
    write("gift/model.json", (folder / "model.json").read_text())
    assert run(f"{PREDICT}gift") == run(f"predict --data=moons --results={folder}", "q.csv") == 0
    assert Path("p.csv").read_bytes() == Path("q.csv").read_bytes()


def test_predict_counts_the_rows_with_a_level_that_training_never_saw(capsys):
    rows = [f"{'ab'[n % 2]},{n * 7 % 11},{'ny'[n % 2]}" for n in range(40)]
    write("seen.csv", "\n".join(["port,age,label", *rows]))
    write("new.csv", "port,age\na,1\nz,2\nq,3\nb,4\nz,5\n")
    assert run(f"{SWEEP} --data=seen.csv") == 0
    capsys.readouterr()
    assert run(f"{PREDICT}out --data=new.csv") == 0
    note, _ = capsys.readouterr().out.splitlines()
    assert "3 " in note and "port" in note
