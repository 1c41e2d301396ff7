"""One call and one result: axes of parts, folds, the winner, comparing, drawing and saving."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from scipy import special, stats

import perceptron_jax as pj
from perceptron_jax import cli

RATES = [0.01, 0.1, 0.3]


def signum(learning_rate):
    return optax.chain(optax.scale_by_sign(), optax.scale(-learning_rate))


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    x = (random.normal(size=(90, 3)) * [1, 30, 0.1] + [0, 500, 0]).round(3)
    y = np.where(x[:, 0] + 10 * x[:, 2] + random.normal(size=90) / 2 > 0, "up", "down")
    return x, y


@pytest.fixture(scope="module")
def runs(rows):
    return pj.run_sweep(
        *rows,
        method=["trick", "log"],
        model={"line": pj.Perceptron(), "$net$": pj.Perceptron((4,))},
        optimizer={"adam": "adam", "mine": signum},
        learning_rate=RATES,
        seeds=3,
        epochs=6,
        batch_size=16,
        folds=3,
        scale="standard",
    )


def test_parts_are_axes_and_a_setting_that_the_trick_ignores_is_not_trained_twice(runs):
    assert list(runs.axes) == ["method", "model", "optimizer", "learning_rate", "seed", "fold"]
    assert runs.val_score.shape == runs.shape == (2, 2, 2, 3, 3, 3)
    assert len(runs.table()["status"]) == (1 + 2 * 2) * 3 * 3 * 3
    np.testing.assert_array_equal(*runs.val_loss[0, 0])
    assert set(runs.status[0, 1].ravel()) == {"skipped"} and np.isnan(runs.val_score[0, 1]).all()
    assert runs.classes.tolist() == ["down", "up"]
    with pytest.raises(pj.UsageError, match="Select one"):
        runs.params  # noqa: B018


def test_a_selection_by_a_list_keeps_its_axis_in_the_order_given(runs):
    part = runs.sel(model="line", learning_rate=[0.3, 0.01], seed=[2], method="log")
    assert part.axes["learning_rate"].tolist() == [0.3, 0.01]
    np.testing.assert_array_equal(part.val_loss, runs.val_loss[1, 0][:, [2, 0]][:, :, [2]])
    assert part.params[0]["w"].shape == (2, 2, 1, 3, 1, 3)
    cells = {"model": "line", "learning_rate": [0.3, 0.01], "seed": [2], "method": "log"}
    array = runs.to_xarray().val_loss.sel(cells)
    np.testing.assert_array_equal(array, part.val_loss)


def test_each_fold_is_scaled_by_its_own_training_rows(runs, rows):
    x, y = rows
    fold, run = (
        runs.findings.out_of_fold["fold"],
        runs.sel(method="log", model="line", optimizer="adam"),
    )
    for number in range(3):
        held, layer = fold == number, run.sel(learning_rate=0.1, seed=0, fold=number).params[0]
        scores = (x - x[~held].mean(0)) / x[~held].std(0) @ layer["w"][0] + layer["b"]
        losses = np.logaddexp(0, -np.where(y == "up", 1, -1) * scores)
        assert run.val_loss[1, 0, number] == pytest.approx(losses[held].mean(), rel=1e-3)


def test_a_comparison_takes_each_at_its_best_and_pairs_the_seeds(runs):
    part = runs.sel(method="log", model="line")
    by_seed = part.val_score.mean(-1)  # The folds are equally large.
    table = part.compare("optimizer")
    best = {}
    for record in table:
        own = by_seed[part.axes["optimizer"].tolist().index(record["optimizer"])]
        best[record["optimizer"]] = own[RATES.index(record["learning_rate"])]
        assert record["score"] == pytest.approx(own.mean(1).max())
        assert record["at_edge"] == (record["learning_rate"] != 0.1)
    leader, other = best.values()
    paired = stats.ttest_rel(other, leader).confidence_interval()
    assert table.records[1]["difference_interval"] == pytest.approx(tuple(paired), abs=1e-6)
    assert str(table).count("†") == table.to_latex().count("dagger") > 0


def test_names_stay_text_in_every_view(runs, tmp_path):
    table = runs.compare("model")
    assert r"\$net\$" in table.to_latex() and r"\$net\$" in table.to_markdown()
    assert "$net$" not in table._repr_html_() and "$net$" not in runs._repr_html_()
    figure = runs.plot(by="model")
    assert any(r"\$net\$" in text.get_text() for text in figure.legends[0].get_texts())
    figure.axes[0].set_title("edited")
    figure.savefig(tmp_path / "curves.pdf")
    content = (tmp_path / "curves.pdf").read_bytes()
    assert b"/FontFile2" in content and b"/Type3" not in content


def test_the_winner_predicts_in_the_users_labels_and_units(runs, rows):
    line = runs.sel(method="log", model="line")
    found = line.findings.predictor.coefficients()
    scores = rows[0] @ list(found["coefficients"].values()) + found["intercept"]
    np.testing.assert_allclose(line.predict_proba(rows[0])[:, 1], special.expit(scores), atol=1e-6)
    assert line.predict(rows[0]).tolist() == np.where(scores >= 0, "up", "down").tolist()
    assert np.mean(line.predict(rows[0]) == rows[1]) == pytest.approx(line.best["train_score"])
    with pytest.raises(pj.UsageError, match="no probabilities"):
        runs.sel(method="trick").predict_proba(rows[0])


def test_a_saved_sweep_opens_whole_and_the_commands_take_it(runs, rows, tmp_path):
    runs.save(tmp_path / "out", figures=False)
    saved = pj.load(tmp_path / "out")
    assert (
        saved.best == runs.best == json.loads((tmp_path / "out/summary.json").read_text())["best"]
    )
    assert str(saved.compare("optimizer")) == str(runs.compare("optimizer"))
    for name in ("line", "$net$"):
        ours, theirs = (r.sel(model=name, method="log") for r in (saved, runs))
        jax.tree.map(
            np.testing.assert_array_equal,
            *((r.params, dict(r.curves), r.status) for r in (ours, theirs)),
        )
    np.testing.assert_array_equal(saved.predict(rows[0]), runs.predict(rows[0]))
    np.savetxt(tmp_path / "new.csv", rows[0], delimiter=",")
    results = f"--results={tmp_path}/out"
    assert (
        cli.run(["predict", results, f"--data={tmp_path}/new.csv", f"--out={tmp_path}/p.csv"]) == 0
    )
    assert pd.read_csv(tmp_path / "p.csv").prediction.tolist() == runs.predict(rows[0]).tolist()
    assert cli.run(["plot", results, "--by=optimizer"]) == 0
    saved.save(tmp_path / "copy")
    assert pj.load(tmp_path / "copy").best == runs.best


def test_the_command_an_array_and_a_frame_give_the_same_runs(runs, rows, tmp_path):
    frame = pd.DataFrame(rows[0], columns=["a", "b", "c"]).assign(y=rows[1])
    frame.to_csv(tmp_path / "table.csv", index=False)
    flags = "--method=log --hidden=4 --optimizer=adam --learning_rate=0.01,0.1,0.3 --seeds=3"
    flags += f" --epochs=6 --batch_size=16 --folds=3 --data={tmp_path}/table.csv --out={tmp_path}/o"
    assert cli.run(["sweep", "--nofigures", *flags.split()]) == 0
    options = {"seeds": 3, "epochs": 6, "batch_size": 16, "folds": 3, "scale": "standard"}
    framed = pj.run_sweep(
        frame, "y", model=pj.Perceptron((4,)), optimizer="adam", learning_rate=RATES, **options
    )
    expected = runs.sel(method="log", model="$net$", optimizer="adam")
    for other in (pj.load(tmp_path / "o"), framed):
        np.testing.assert_array_equal(other.curves.val_loss, expected.curves.val_loss)
    np.testing.assert_array_equal(framed.predict(frame[["c", "a", "b"]]), expected.predict(rows[0]))


def test_a_model_of_your_own_is_saved_without_code_and_checked_when_given_again(table, tmp_path):
    def init(key, features, outputs):
        return {"w": jax.random.normal(key, (features,)), "count": jnp.int32(2), "key": key}

    model = pj.Model(init, lambda params, x: params["count"] * params["w"] @ x)
    runs = pj.run_sweep(
        *table, method="mse", model=model, learning_rate=0.02, out=tmp_path, figures=False
    )
    expected = table[0] @ (2 * runs.params["w"][0])
    np.testing.assert_allclose(
        pj.load(tmp_path, model=model).predict(table[0]), expected, atol=1e-5
    )
    np.testing.assert_array_equal(pj.load(tmp_path).params["w"], runs.params["w"])
    with pytest.raises(pj.UsageError, match="holds no code"):
        pj.load(tmp_path).predict(table[0])
    edited = pj.Model(init, lambda params, x: params["w"] @ x)
    with pytest.raises(pj.UsageError, match="not the model that was trained"):
        pj.load(tmp_path, model=edited)
    with pytest.raises(pj.UsageError, match="other results"):
        pj.run_sweep(*table, method="mse", model=edited, learning_rate=0.02, out=tmp_path)


def test_an_interrupted_call_resumes_to_the_same_bits(table, tmp_path, brief_calls, interrupt):
    brief_calls()
    options = {
        "method": "mse",
        "optimizer": lambda r: optax.adam(r, mu_dtype=jnp.bfloat16),
        "epochs": 10,
    }
    with pytest.raises(KeyboardInterrupt):
        pj.run_sweep(*table, out=tmp_path, figures=False, progress=interrupt(0.35), **options)
    shares = []
    resumed = pj.run_sweep(*table, out=tmp_path, figures=False, progress=shares.append, **options)
    assert shares == pytest.approx([0.4] + [0.1] * 6)
    np.testing.assert_array_equal(
        resumed.curves.train_loss, pj.run_sweep(*table, **options).curves.train_loss
    )


def test_a_loss_is_added_in_one_place(tmp_path):
    """Following the manual, in a copy of the package."""
    package = Path(pj.__file__).parent
    manual = (package.parent / "docs/architecture.md").read_text(encoding="utf-8")
    function, entry = re.search(
        r"```python\n(def huber.*?)\n\n\nLOSSES = \{\n.*?(    \"huber.*?\n)", manual, re.DOTALL
    ).groups()
    losses = shutil.copytree(package, tmp_path / package.name) / "core/losses.py"
    source = losses.read_text(encoding="utf-8").replace(
        "LOSSES = {\n", f"{function}\nLOSSES = {{\n{entry}"
    )
    losses.write_text(source, encoding="utf-8")
    flags = "--data=diabetes --method=huber --hidden=0 --learning_rate=0.03,0.1 --seeds=1 --out=out"
    code = "from perceptron_jax.cli import run; run(['sweep', '-h']); "
    code += f"exit(run({['sweep', *flags.split()]}))"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True
    )
    assert "trick, huber, perceptron" in output
    assert pj.load(tmp_path / "out").best["score"] > 0.4
    assert (tmp_path / "out/figures/residuals.pdf").exists()
