"""Features that meet: several grids, balanced classes with held-out rows, and loaded runs."""

import dataclasses
import re

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from sklearn import metrics

import perceptron_jax as pj
from perceptron_jax.api.run import plan_sweep
from perceptron_jax.api.store.identity import identify
from perceptron_jax.sklearn import SweepRegressor

QUICK = {"method": "mse", "epochs": 20}


@pytest.mark.parametrize("plain", [{}, {"l2": 0}])
def test_a_grid_without_a_penalty_has_a_place_of_its_own(table, plain):
    joined = pj.run_sweep(*table, grids=[{"l2": [0.1, 1.0]}, plain], **QUICK)
    product = pj.run_sweep(*table, l2=[0.1, 1.0, 0.0], **QUICK)
    assert joined.axes["l2"].tolist() == [0.1, 1, 0]
    np.testing.assert_allclose(joined.train_loss, product.train_loss, rtol=1e-5)


@pytest.mark.parametrize(
    ("grids", "message"),
    [
        ([{"scale": "none"}, {"scale": "standard"}], "no axis tells apart"),
        ([{"learning_rate": [0.1, 1]}, {"learning_rate": 1}], "no axis tells apart"),
        ([{"model": pj.Perceptron((8,), name)} for name in ("tanh", "relu")], "both called 8"),
    ],
)
def test_grids_that_would_hide_each_other_are_refused(table, grids, message):
    with pytest.raises(pj.UsageError, match=message):
        pj.run_sweep(*table, grids=grids, **QUICK)


def test_a_selection_from_joined_grids_keeps_only_the_values_that_it_has(table, tmp_path):
    grids = [{"l2": 0.5, "learning_rate": [0.1, 0.01]}, {"l2": 1, "learning_rate": [0.2, 0.01]}]
    runs = pj.run_sweep(*table, grids=grids, out=tmp_path, figures=False, **QUICK)
    assert runs.axes["learning_rate"].tolist() == [0.1, 0.01, 0.2]
    for part in (runs.sel(l2=1), pj.load(tmp_path).sel(l2=1)):
        assert part.axes["learning_rate"].tolist() == [0.01, 0.2]
        np.testing.assert_array_equal(part.train_loss, runs.train_loss[1:, 1])
    assert runs.sel(l2=1, learning_rate=[0.1, 0.2]).status[0] == "skipped"


def test_other_rows_of_one_loaded_table_make_another_sweep():
    moons, half = pj.data.load("moons"), np.arange(300) < 150
    plans = [plan_sweep(moons, weights=weights) for weights in (None, half, ~half)]
    plans += [plan_sweep(dataclasses.replace(moons, x=moons.x**2))]
    assert len({identify(plan).rows for plan in plans}) == 4
    assert identify(plan_sweep(pj.data.load("moons"))) == identify(plans[0])


def test_held_out_rows_take_their_target_from_the_column_that_is_named(table):
    frame = pd.DataFrame({"a": table[0][:, 0], "y": table[1]})
    for other in (frame.assign(later=-table[1]), frame.assign(later=-table[1]).drop(columns="y")):
        plan = plan_sweep(frame, "y", validation=(other, "later"), test=(frame, "y"), **QUICK)
        np.testing.assert_allclose(plan.design.examples.validation.y, -table[1])
        np.testing.assert_allclose(plan.design.examples.test.y, table[1])
    with pytest.raises(pj.UsageError, match="no column 'absent'"):
        plan_sweep(frame, "y", validation=(frame, "absent"), **QUICK)


def test_a_setting_may_be_a_tuple_and_a_probe_may_share_a_name_with_a_method(table, tmp_path):
    def clipped(score, target, ends=(-1, 1)):
        return jnp.clip(score - target, *ends) ** 2

    options = {"method": clipped, "task": "regression", "probes": {"rows": "weight_norm"}}
    runs = pj.run_sweep(*table, ends=[(-9, 9)], epochs=2, out=tmp_path, figures=False, **options)
    np.testing.assert_array_equal(runs.to_xarray()["rows"], runs.curves.rows[..., -1])
    longer = pj.load(tmp_path).extend(epochs=4, x=table[0], y=table[1], method=clipped)
    np.testing.assert_array_equal(longer.train_loss, runs.extend(epochs=4).train_loss)
    with pytest.raises(pj.UsageError, match="ends must be hashable"):
        plan_sweep(*table, ends={"low": -1}, **options)
    with pytest.raises(pj.UsageError, match="cannot name a probe"):
        plan_sweep(*table, probes={"held_out": "weight_norm"}, **QUICK)


def test_an_estimator_takes_a_random_state(table):
    model = SweepRegressor(folds=0, random_state=np.random.RandomState(3)).fit(*table)
    assert model.best_["seed"] == np.random.RandomState(3).randint(2**31)


def test_training_and_validation_rows_are_each_balanced_by_their_own_classes():
    random = np.random.default_rng(0)
    y, held = np.arange(200) < 10, np.arange(60) < 30
    x, new = (random.normal(size=(len(labels), 2)) + labels[:, None] for labels in (y, held))
    options = {"class_weight": "balanced", "method": "log", "epochs": 30}
    runs = pj.run_sweep(x, y, validation=(new, held), **options)
    alone = pj.run_sweep(x, y, **options)
    np.testing.assert_allclose(runs.params[0]["w"], alone.params[0]["w"], rtol=1e-4)
    expected = metrics.balanced_accuracy_score(held, runs.predict(new))
    assert runs.val_score.item() == pytest.approx(expected)


def test_loaded_runs_are_never_taken_for_a_later_sweep_in_their_folder(table, tmp_path):
    options = QUICK | {"out": tmp_path / "runs", "figures": False}
    first = pj.run_sweep(*table, **options)
    again = pj.run_sweep(*table, extend=True, **options)
    np.testing.assert_array_equal(again.predict(table[0]), first.predict(table[0]))
    loaded = pj.load(tmp_path / "runs")
    pj.run_sweep(*table, learning_rate=0.01, overwrite=True, **options)
    with pytest.raises(pj.UsageError, match="another sweep"):
        loaded.save(tmp_path / "copy")
    with pytest.raises(pj.UsageError, match="another sweep"):
        loaded.extend(epochs=30, x=table[0], y=table[1])


def test_a_layer_has_coefficients_when_integers_are_kept_for_another_model(gate):
    own = pj.Model(lambda key, features, outputs: np.zeros(4, "f"), lambda p, x: p[x.sum()][None])
    models = {"layer": pj.Perceptron(), "own": own}
    runs = pj.run_sweep(gate.astype(int), gate @ [2, 3], model=models, method="mse", epochs=500)
    found = runs.findings.summary["linear"]["coefficients"]
    np.testing.assert_allclose([found[name] for name in sorted(found)], [2, 3], atol=1e-3)


def test_an_estimator_learns_from_a_column_with_a_large_offset(table):
    x, y = table[0] + 1e9, table[1]
    assert SweepRegressor(network=False).fit(x, y).score(x, y) > 0.8


def test_the_report_of_your_own_grids_names_the_winners_settings(table, tmp_path):
    grids = [{"l2": [0.01, 5.0]}, {"optimizer": "adam", "l2": 10.0}]
    pj.run_sweep(*table, grids=grids, out=tmp_path, figures=False, **QUICK)
    [winner] = re.findall("Winner: .*", (tmp_path / "report.md").read_text(encoding="utf-8"))
    assert "optimizer sgd" in winner and "l2 0.01" in winner


def test_a_wrapped_optimizer_stops_early_unless_it_has_a_state(table):
    optimizers = {
        "shipped": "sgd",
        "wrapped": lambda rate: optax.sgd(rate),
        "delayed": lambda rate: optax.sgd(lambda step: rate * (step >= 100)),
    }
    options = {"method": "mse", "task": "regression", "learning_rate": 0.3, "epochs": 300}
    runs = pj.run_sweep(*table, optimizer=optimizers, **options)
    shipped, wrapped, delayed = runs.epochs_run.ravel()
    assert shipped == wrapped < delayed == 300
    np.testing.assert_allclose(runs.train_loss, runs.train_loss[0, 0], rtol=1e-4)
