"""The default sweep, the solved layer through the front door, and the scikit-learn estimators."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics, model_selection, pipeline, preprocessing
from sklearn.utils import estimator_checks

import perceptron_jax as pj
from perceptron_jax import cli
from perceptron_jax.analysis.plateau import mark_plateaus
from perceptron_jax.names import CONVERGED, PLATEAUED, UNFINISHED
from perceptron_jax.sklearn import SweepClassifier, SweepRegressor


def sweep(folder, frame, *flags):
    frame.to_csv(folder / "table.csv", index=False)
    words = [f"--data={folder}/table.csv", f"--out={folder}/out", *flags]
    assert cli.run(["sweep", *words]) == 0
    return json.loads((folder / "out/summary.json").read_bytes())


def curved(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(-2, 2, (rows, 3)), columns=["a", "b", "noise"])
    return frame.assign(y=np.sin(3 * frame.a) + frame.b**2 + random.normal(size=rows) / 10)


def test_a_network_wins_where_it_is_better_and_is_the_average_of_what_was_scored(tmp_path, capsys):
    summary = sweep(tmp_path, curved(300, 2), "--epochs=200", "--seeds=1")
    best, runs, fresh = summary["best"], pj.load(tmp_path / "out"), curved(2000, 1)
    assert (best["model"], best["members"], summary["linear"]["optimizer"]) == (
        "tabular",
        5,
        "exact",
    )
    score = metrics.r2_score(fresh.y, runs.predict(fresh))
    assert 0.95 < best["interval"][0] < score < best["interval"][1]
    predictor = runs.findings.predictor
    each = [predictor.only(member).predict(fresh) for member in predictor.members]
    np.testing.assert_allclose(np.mean(each, axis=0), runs.predict(fresh))
    folds = runs.sel(model="tabular").groups[0].arrays["params/output"].reshape(5, -1)
    np.testing.assert_array_equal([m.weights["output"].ravel() for m in predictor.members], folds)
    drops = {record["column"]: record["drop"] for record in summary["importance"]}
    assert list(drops) == ["b", "a", "noise"] and abs(drops["noise"]) < 0.01
    output = capsys.readouterr().out
    assert output.index("Winner:") < output.index("against leader")


def test_the_printed_coefficients_are_the_minimisers_at_the_stated_penalty(tmp_path, capsys):
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 1)) + random.normal(size=(400, 2)) / 10
    y = x @ [2, -1] + random.normal(size=400) / 10
    best = sweep(
        tmp_path, pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y}), "--hidden=0", "--nofigures"
    )["best"]
    ridge = linear_model.Ridge(400 * best["l2"] / 2).fit(x / x.std(0), y)
    found = json.loads((tmp_path / "out/model.json").read_bytes())["coefficients"]
    np.testing.assert_allclose(list(found.values()), ridge.coef_ / x.std(0), rtol=1e-4)
    np.testing.assert_allclose(list(found.values()), [2, -1], atol=0.1)
    assert best["status"] == "converged"
    assert f"minimise mse with l2 {best['l2']:.3g}" in capsys.readouterr().out


def test_the_lesson_is_shown_and_the_winner_gives_true_probabilities(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(2060, 2))
    y = random.random(2060) < 1 / (1 + np.exp(-4 * x[:, 0]))
    summary = sweep(
        tmp_path, pd.DataFrame({"a": x[:60, 0], "b": x[:60, 1], "y": y[:60]}), "--nofigures"
    )
    families = {(record["method"], record["optimizer"]) for record in summary["families"]}
    assert families == {
        ("trick", "none"),
        ("log", "exact"),
        *((m, "sgd") for m in ("perceptron", "hinge", "log")),
    }
    chances = pj.load(tmp_path / "out").predict_proba(x[60:])[:, 1]
    least = metrics.log_loss(y[60:], 1 / (1 + np.exp(-4 * x[60:, 0])))
    assert metrics.log_loss(y[60:], chances) < 1.25 * least


def test_exact_stands_beside_other_optimizers_and_gives_exact_zeros(table):
    options = {"method": "mse", "learning_rate": [0.05, 0.1], "epochs": 500, "l1": [0.0, 0.6]}
    runs = pj.run_sweep(*table, optimizer=["sgd", "exact"], **options)
    assert len(runs.settings["method"]) == 2 * 2 + 2
    weights = runs.params[0]["w"][:, :, :, 0, 0]
    np.testing.assert_allclose(*weights[:, 1, 0], atol=1e-4)
    lasso = linear_model.Lasso(0.3, tol=1e-10).fit(*table).coef_
    np.testing.assert_allclose(weights[1, 0, 1], lasso, atol=1e-5)
    assert (weights[1, 0, 1] == 0).tolist() == (lasso == 0).tolist() and not lasso.all()
    with pytest.raises(pj.UsageError, match="solves a single layer"):
        pj.run_sweep(table[0], table[1] > 0, method="hinge", optimizer="exact")


def test_only_a_level_held_out_loss_makes_a_plateau():
    epochs = np.array([0, 5, 7, 10])
    losses = np.array([[[9, 3, 2, 1]], [[9, 3, 2, 1.99]], [[9, 1, 2, 1.5]], [[9, 2, 2, 2]]])
    status = np.array([[UNFINISHED]] * 3 + [[CONVERGED]], np.int8)
    assert mark_plateaus(status, losses, epochs).ravel().tolist() == [
        UNFINISHED,
        PLATEAUED,
        PLATEAUED,
        CONVERGED,
    ]


@estimator_checks.parametrize_with_checks(
    [SweepClassifier(network=False), SweepRegressor(network=False)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_an_estimator_works_in_a_pipeline_and_survives_pickling():
    frame = curved(150, 0)
    x, y = frame.drop(columns="y"), np.where(frame.b.abs() > 1, "far", "near")
    steps = pipeline.make_pipeline(preprocessing.MinMaxScaler(), SweepClassifier(folds=2))
    found = model_selection.cross_validate(steps, x, y, cv=2, return_estimator=True)
    assert found["test_score"].min() > 0.85
    fitted = found["estimator"][0]
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).predict_proba(x), fitted.predict_proba(x)
    )
