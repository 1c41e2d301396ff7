"""The default sweep on the tables that most easily lead it astray."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

import perceptron_jax as pj
from perceptron_jax.tables import verdict
from perceptron_jax.tables.defaults import PENALTIES, default_sweep, penalty_path

# Tables of one shape share their compiled programs.
ROWS = 400
pytestmark = pytest.mark.filterwarnings("ignore:Far outside the training range")


def sweep(x, y, **options):
    dataset = pj.data.load((x, y))
    keywords = default_sweep(dataset, lesson=(), **options)
    return pj.run_sweep(dataset, folds=5, scale="standard", eval_every=0, **keywords)


def test_the_network_follows_a_trend_past_its_rows_and_says_that_it_does(tmp_path):
    random = np.random.default_rng(0)
    x = np.column_stack([random.integers(2010, 2021, ROWS), random.uniform(-3, 3, ROWS)])
    runs = sweep(x, 10 * (x[:, 0] - 2000) + 30 * np.cos(2 * x[:, 1]) + random.normal(size=ROWS))
    runs.save(tmp_path, figures=False)
    new = np.array([[2000, 0], [2020, 0], [2025, 0]])
    assert runs.best["model"] == "tabular"
    for model in (runs, pj.load(tmp_path)):
        with pytest.warns(pj.SweepWarning, match=r"2 of 3 rows, in x1 \(trained on 2010 to 2020\)"):
            np.testing.assert_allclose(model.predict(new), [30, 230, 280], atol=12)
    rises = (np.diff(each.predict(new[1:])) for each in (runs, runs.sel(model="0")))
    np.testing.assert_allclose(*rises, rtol=0.02)
    with warnings.catch_warnings(action="error"):
        runs.predict(x)


@pytest.mark.parametrize("skew", [1, 2])
def test_the_network_is_no_worse_than_a_line_along_a_long_tail(skew):
    random = np.random.default_rng(skew)
    x = np.column_stack([random.lognormal(0, skew, 20_000), random.uniform(-3, 3, 20_000)])
    y = x[:, 0] + np.sin(2 * x[:, 1]) + 0.1 * random.normal(size=len(x))
    runs, line = sweep(x[:ROWS], y[:ROWS]), LinearRegression().fit(x[:ROWS], y[:ROWS])
    fresh = r2_score(y[ROWS:], runs.sel(model="tabular").predict(x[ROWS:]))
    assert fresh >= line.score(x[ROWS:], y[ROWS:]) and fresh >= runs.best["interval"][0]


def test_classes_too_follow_the_solved_layer_outside_the_range():
    random = np.random.default_rng(0)
    x = random.uniform(0, 1, (ROWS, 2))
    runs = sweep(x, x[:, 0] - x[:, 1] + 0.1 * random.normal(size=ROWS) > 0)
    far = np.array([[5, 4], [4, 5], [-4, -5], [-5, -4]])
    assert runs.sel(model="tabular").predict(far).tolist() == ["True", "False"] * 2


def test_labels_that_a_fold_never_saw_choose_nothing():
    random = np.random.default_rng(0)
    x = random.normal(size=(2060, 4))
    y = np.where(x[:, 0] - x[:, 1] + random.normal(size=len(x)) > 0, "a", "b")
    y[:3] = "c", "d", "e"
    runs = sweep(x[:60], y[:60])
    assert runs.best["l2"] <= 0.1 and np.mean(runs.predict(x[60:]) == y[60:]) > 0.75


def test_the_held_out_loss_is_the_mean_over_classes_that_the_fold_knows():
    x, y = np.random.default_rng(0).normal(size=(30, 2)), np.r_[2, np.arange(29) // 2 % 2]
    folds = np.arange(30) % 2
    runs = pj.run_sweep(x, y, method="softmax", folds=folds, epochs=5).sel(seed=0)
    layer = runs.sel(fold=0).params[0]
    scores = x[::2] @ layer["w"].T + layer["b"]
    losses = np.logaddexp.reduce(scores, 1) - scores[np.arange(15), y[::2]]
    assert runs.val_loss[0] == pytest.approx(losses[1:].mean(), 1e-5)
    assert runs.val_score[0] == pytest.approx(np.mean(scores.argmax(1) == y[::2]))


@pytest.mark.parametrize("longest", [60, 3])
def test_the_path_of_penalties_reaches_a_difference_of_large_numbers(longest):
    random = np.random.default_rng(0)
    start, trip = random.integers(200_000, size=ROWS), random.uniform(0, longest, ROWS).round(1)
    x, y = np.column_stack([start, start + trip]), trip + 0.02 * longest * random.normal(size=ROWS)
    least_squares = LinearRegression(tol=0).fit(x, y).score(x, y)
    assert sweep(x, y, network=False).best["score"] == pytest.approx(least_squares, abs=0.005)


def test_the_path_is_extended_only_where_the_features_call_for_it():
    random = np.random.default_rng(0)
    x = random.normal(size=(100, 3))
    redundant = np.column_stack([x, x.sum(1)])
    assert penalty_path(pj.data.load((redundant, x[:, 0]))) == list(PENALTIES)
    assert penalty_path(pj.data.load((random.normal(size=(100, 2000)), x[:, 0])))[-1] >= 100


def test_a_best_penalty_at_the_edge_of_the_users_own_grid_is_marked(table):
    runs = pj.run_sweep(*table, method="mse", optimizer="exact", l2=[1.0, 10.0], folds=3)
    assert "best l2 is the lowest tried" in " ".join(verdict.sentences(runs.findings.summary))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("first", [1950, 1990, 2016])
def test_powers_of_a_year_are_solved_or_not_called_converged(first, dtype):
    random = np.random.default_rng(0)
    year = random.integers(first, 2021, 300).astype(float)
    centred = (year - year.mean()) / year.std()
    y = centred**3 - centred + 0.5 * random.normal(size=300)
    least = np.linalg.lstsq(np.vander(centred, 4), y)[1][0] / 300
    runs = pj.run_sweep(np.vander(year, 4)[:, :3], y, method="mse", optimizer="exact", dtype=dtype)
    assert (runs.status == "converged") == (runs.train_loss == pytest.approx(least, 1e-3))
    assert dtype == "float32" or first == 2016 or runs.status == "converged"


@pytest.mark.parametrize("seeds", [[0, 1, 2], [0]])
def test_the_interval_of_networks_that_learned_noise_is_not_widened_on_a_guess(seeds, on_noise):
    best = on_noise.sel(model="tabular", seed=seeds).best
    assert best["members"] == 5 * len(seeds) and best["interval"][1] < 0.25


@pytest.fixture(scope="module")
def on_noise():
    random = np.random.default_rng(0)
    x = random.normal(size=(100, 600))
    return sweep(x, x[:, 0] / 2 + random.normal(size=100))


@pytest.mark.parametrize(("noise", "leaks"), [(0, ["members", "guests"]), (5, None)])
def test_a_target_that_is_a_sum_of_columns_is_named(noise, leaks):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        random.integers(500, size=(ROWS, 3)), columns=["members", "temp", "guests"]
    )
    runs = sweep(
        frame, frame.members + frame.guests + noise * random.normal(size=ROWS), network=False
    )
    assert runs.best.get("leaks") == leaks
    said = " ".join(verdict.sentences(runs.findings.summary))
    assert ("sum of the columns members, guests" in said) == bool(leaks)
