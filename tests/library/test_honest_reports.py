"""No table or figure shows a run that failed, or was stopped, as if it had finished."""

import datetime
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import perceptron_jax as pj
from perceptron_jax import cli
from perceptron_jax.report.text import spreadsheet

RANDOM = np.random.default_rng(0)
Y = np.arange(120) % 4
X = RANDOM.normal(size=(120, 4)) + 2 * np.eye(4)[Y]


def lines_of(figure, marker=None):
    """The points of each line that joins them, or else of each that is only these marks."""
    lines = [line for line in figure.axes[0].lines if len(line.get_xdata())]
    if marker is None:
        return [line.get_xydata() for line in lines if line.get_linestyle() != "None"]
    return [
        line.get_xydata()
        for line in lines
        if (line.get_linestyle(), line.get_marker()) == ("None", marker)
    ]


def test_a_pruned_setting_is_marked_and_never_joined_to_finished_ones():
    rates = np.geomspace(1e-4, 1, 12)
    runs = pj.run_sweep(X, Y, method="softmax", learning_rate=rates, folds=2, epochs=27, prune=True)
    is_pruned = (runs.status == "pruned").any((1, 2))
    assert is_pruned.sum() == 8 and np.isnan(runs.curves.val_score[is_pruned][..., -1]).all()
    table = runs.compare("learning_rate")
    for record, row in zip(table.records, table.rows, strict=True):
        expected = record["learning_rate"] in rates[is_pruned]
        assert (
            record["pruned"] == ("(pruned)" in row[1]) == (record["difference"] is None) == expected
        )
    figure = runs.plot("rates")
    [joined], [rings] = lines_of(figure), lines_of(figure, "o")
    np.testing.assert_array_equal(np.isnan(joined[:, 1]), is_pruned)
    np.testing.assert_array_equal(rings[:, 0], rates[is_pruned])


def test_the_curve_of_a_run_that_diverged_ends_with_a_mark():
    runs = pj.run_sweep(X, X[:, 0], method="mse", learning_rate=[0.01, 3.0], eval_every=1)
    end = int(runs.epochs_run[1, 0])
    assert runs.status[1] == "diverged" and 1 < end < 50
    np.testing.assert_array_equal(np.isnan(runs.curves.train_loss[1, 0]), runs.epochs > end)
    figure = runs.plot(metric="train_loss", by="learning_rate")
    (sound, blown), [mark] = lines_of(figure), lines_of(figure, "x")
    assert np.isfinite(sound).all() and np.isnan(blown[end + 1 :, 1]).all() and mark[0, 0] == end
    assert "(diverged)" in repr(runs.compare("learning_rate"))


def test_runs_at_chance_whose_loss_is_high_or_whose_units_died_have_failed():
    options = {"model": pj.Perceptron((4, 4), "relu"), "optimizer": "adam", "batch_size": 8}
    runs = pj.run_sweep(X, Y, method="softmax", learning_rate=[0.03, 3, 100], epochs=9, **options)
    loss, guess = runs.train_loss[:, 0], np.log(4)
    assert loss[0] < guess < loss[1] < 2 * guess < loss[2] and (runs.train_score[1:] <= 0.3).all()
    assert runs.status[:, 0].tolist() == ["unfinished", "dead", "dead"]
    failed = {r["learning_rate"]: r["failed"] for r in runs.compare("learning_rate")}
    assert failed == {0.03: 0, 3: 1, 100: 1}
    assert lines_of(runs.plot("rates"), "+")[0][:, 0].tolist() == [3, 100]


def test_a_single_layer_that_gives_xor_one_score_has_converged(gate):
    assert pj.run_sweep(gate, [0, 1, 1, 0]).status == "converged"


@pytest.mark.parametrize("optimizer", ["sgd", "exact"])
def test_each_seed_draws_its_own_rows_class_by_class(optimizer):
    """Each row has a feature of its own, so a weight that moved shows a row that was trained on."""
    y, folds = np.repeat([0, 1, 2], [24, 12, 12]), np.arange(48) % 2
    options = {"method": "softmax", "optimizer": optimizer, "l2": 0.1, "epochs": 1, "folds": folds}
    runs = pj.run_sweep(np.eye(48), y, train_size=[4, 12], seeds=5, **options)
    seen = np.abs(runs.params[0]["w"]).max(-2) > 1e-6  # [sizes, seeds, folds, rows]
    assert (seen[0] @ np.eye(3)[y] == [2, 1, 1]).all() and (
        seen[1] @ np.eye(3)[y] == [6, 3, 3]
    ).all()
    assert (seen[0] <= seen[1]).all() and not (seen & (folds == [[0], [1]])).any()
    assert len(np.unique(seen[1, :, 0], axis=0)) == 5
    assert "A seed sets the training rows" in runs.compare("train_size").caption


def test_a_seeds_rows_and_scaling_are_its_own_in_any_sweep():
    options = {"method": "softmax", "train_size": 16, "scale": "standard", "epochs": 5}
    options |= {"folds": 2, "refit": False, "probes": {"loss": lambda run: run.loss(run.params)}}
    few, alone = (pj.run_sweep(X, Y, seeds=seeds, **options) for seeds in (2, [2]))
    more = few.extend(seeds=3)
    assert len(np.unique(more.val_loss)) == 6
    np.testing.assert_allclose(more.val_loss[2], alone.val_loss[0], 1e-5)
    np.testing.assert_allclose(more.sel(seed=2).predict_proba(X), alone.predict_proba(X), 1e-4)


@pytest.fixture
def plotted_curves(tmp_path, monkeypatch):
    """Runs `plot` on some folders, and gives the curves that it drew."""
    monkeypatch.chdir(tmp_path)
    figures = {}

    def savefig(figure, path, **options):
        figures[Path(path).stem] = figure
        Path(path).touch()

    def plot(*folders):
        monkeypatch.setattr(Figure, "savefig", savefig)
        assert cli.run(["plot", f"--results={','.join(folders)}", "--out=p", "--overwrite"]) == 0
        return lines_of(figures["curves"])

    return plot


@pytest.mark.parametrize(
    ("change", "count"),
    [
        ("--first_seed=1", 1),
        ("--layer_rates=1,0.1", 2),
        ("--parametrisation=standard", 2),
        ("--validation_data=circles", 2),
    ],
)
def test_plot_pools_only_sweeps_whose_runs_are_alike(change, count, plotted_curves):
    command = "sweep --data=moons --validation_data=blobs --method=log --hidden=3 --epochs=2"
    command += " --learning_rate=0.1 --seeds=1 --nofigures"
    for flags in ("--out=a", f"{change} --out=b"):
        assert cli.run(f"{command} {flags}".split()) == 0
    assert len(plotted_curves("a", "b")) == count


def test_plot_keeps_older_folders_apart_by_their_flags(plotted_curves):
    for name in "ab":
        shutil.copytree(Path(__file__).parent.parent / "formats" / "v2", name)
    assert len(plotted_curves("a", "b")) == 2
    with Path("b/config.flags").open("a") as flags:
        flags.write("--layer_rates=0.5\n")
    assert len(plotted_curves("a", "b")) == 4


def test_a_difference_that_is_only_rounding_is_zero():
    # The same three scores in another order, whose differences sum to a rounding error.
    scores = np.array([[0.1, 0.2, 0.7], [0.7, 0.1, 0.2]])
    assert np.diff(scores, axis=0).mean() != 0
    options = {"model": pj.Perceptron(start="random"), "epochs": 1, "seeds": 3}
    runs = pj.run_sweep(X, Y, learning_rate=[0.1, 0.2], **options)
    runs.train_score[:] = scores
    latex = runs.compare("learning_rate").to_latex()
    assert "e-1" not in latex and "& 0.0000 $\\pm$" in " ".join(latex.split())


@pytest.mark.parametrize("label", ["-5 to 0", "+1 or more", "-10°C", "-5 to -1", "-5%"])
def test_a_label_that_cannot_run_is_written_as_it_is(label):
    assert spreadsheet(label) == label


@pytest.mark.parametrize(
    "label", ["-1+2", "-1e3+A1", "+A1", "-2 +A1", "-1 a|b!c", "+1 x(2)", "=5 to 0"]
)
def test_a_label_that_could_run_is_guarded(label):
    assert spreadsheet(label) == f"'{label}"


@pytest.mark.parametrize(
    "labels",
    [
        np.array([b"n\xff", b"y"]),
        np.array(["2024-01-01", "2024-02-01"], "datetime64[D]"),
        np.array([datetime.date(2024, 1, 1), datetime.date(2024, 2, 1)]),
        np.array([datetime.datetime(2024, 1, 1, 9), datetime.datetime(2024, 1, 1, 17)]),
        np.array([1, 2], "timedelta64[h]"),
    ],
)
def test_labels_keep_their_type_in_a_folder(labels, tmp_path):
    runs = pj.run_sweep(X, labels[Y % 2], epochs=2, out=tmp_path, figures=False)
    predicted = pj.load(tmp_path).predict(X)
    assert predicted.dtype == labels.dtype and predicted.tolist() == runs.predict(X).tolist()
    assert "b'" not in (tmp_path / "report.md").read_text("utf-8")


def test_a_small_training_set_answers_for_the_classes_that_it_missed():
    y = (np.arange(120) % 20 == 0).astype(int)
    runs = pj.run_sweep(X, y, method="log", train_size=[4, 60], folds=3, rank_by="loss", epochs=50)
    assert runs.best["train_size"] == 60
    # Four rows hold no positive, so the positives' loss is above log 2.
    assert runs.sel(train_size=4).val_loss.mean() > y.mean() * np.log(2)


def test_losses_in_different_units_do_not_choose_the_winner():
    grids = [{"learning_rate": 5e-5, "scale": "none"}, {"learning_rate": 0.03, "scale": "standard"}]
    absolute = lambda prediction, target: abs(prediction - target)  # noqa: E731
    runs = pj.run_sweep(X, X[:, 0] / 100, method=absolute, task="regression", folds=2, grids=grids)
    assert runs.best["learning_rate"] == 0.03
