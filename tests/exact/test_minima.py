"""The solutions equal those of scikit-learn, of `lstsq` and of NIST."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge

from perceptron_jax import Perceptron
from perceptron_jax.exact import path

# Longley (1967), from NIST's Statistical Reference Datasets: the target, then six features.
LONGLEY = np.array(
    [
        [60323, 83.0, 234289, 2356, 1590, 107608, 1947],
        [61122, 88.5, 259426, 2325, 1456, 108632, 1948],
        [60171, 88.2, 258054, 3682, 1616, 109773, 1949],
        [61187, 89.5, 284599, 3351, 1650, 110929, 1950],
        [63221, 96.2, 328975, 2099, 3099, 112075, 1951],
        [63639, 98.1, 346999, 1932, 3594, 113270, 1952],
        [64989, 99.0, 365385, 1870, 3547, 115094, 1953],
        [63761, 100.0, 363112, 3578, 3350, 116219, 1954],
        [66019, 101.2, 397469, 2904, 3048, 117388, 1955],
        [67857, 104.6, 419180, 2822, 2857, 118734, 1956],
        [68169, 108.4, 442769, 2936, 2798, 120445, 1957],
        [66513, 110.8, 444546, 4681, 2637, 121950, 1958],
        [68655, 112.6, 482704, 3813, 2552, 123366, 1959],
        [69564, 114.2, 502601, 3931, 2514, 125368, 1960],
        [69331, 115.7, 518173, 4806, 2572, 127852, 1961],
        [70551, 116.9, 554894, 4007, 2827, 130081, 1962],
    ]
)
CERTIFIED = [
    *(15.0618722713733, -0.0358191792925910, -2.02022980381683, -1.03322686717359),
    *(-0.0511041056535807, 1829.15146461355, -3482258.63459582),
]


def table(rows, features, classes, seed=0):
    """Correlated features away from the origin, with a noisy target."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features)) + rng.normal(size=(rows, 1))
    scores = x @ rng.normal(size=(features, max(classes, 1))) / features**0.5
    scores += rng.gumbel(size=scores.shape)
    return x + 1, scores.argmax(1) if classes else scores[:, 0]


def logistic(x, y, l2, weights=None, **keywords):
    total = len(y) if weights is None else weights.sum()
    strength = 1 / (l2 * total) if l2 else np.inf
    model = LogisticRegression(C=strength, solver="newton-cg", tol=1e-11, max_iter=500, **keywords)
    return model.fit(x, y, sample_weight=weights)


def assert_layer(runs, w, b, index=(), atol=1e-6):
    layer = runs.params[0]
    np.testing.assert_allclose(layer["w"][index], np.atleast_2d(w), atol=atol, rtol=0)
    if "b" in layer:
        np.testing.assert_allclose(layer["b"][index], b, atol=atol, rtol=0)


@pytest.mark.parametrize(
    ("method", "classes", "features", "bias"),
    [("log", 2, 5, True), ("log", 2, 5, False), ("softmax", 3, 5, True), ("softmax", 8, 40, True)],
)
def test_a_weighted_path_equals_logistic_regression(solve, method, classes, features, bias):
    x, y = table(900, features, classes)
    weights, penalties = np.linspace(0.2, 3, len(y)), [1e-3, 0.0, 1.0]
    runs = solve(x, y, method, l2=penalties, weights=weights, model=Perceptron(bias=bias))
    assert (runs.status == "converged").all()
    for place, l2 in enumerate(penalties):
        expected = logistic(x, y, l2, weights, fit_intercept=bias)
        assert_layer(runs, expected.coef_, expected.intercept_, place, atol=1e-5)


def test_large_problems_converge_in_single_precision(solve):
    x, y = table(4000, 40, 8)
    runs, expected = solve(x, y, "softmax", l2=1e-3, dtype="float32"), logistic(x, y, 1e-3)
    assert runs.status == "converged"
    assert_layer(runs, expected.coef_, expected.intercept_, atol=2e-3)


def test_several_classes_are_each_fitted_against_the_rest(solve):
    x, y = table(200, 4, 3)
    fits = [logistic(x, y == k, 0.01) for k in range(3)]
    w, b = np.vstack([fit.coef_ for fit in fits]), np.hstack([fit.intercept_ for fit in fits])
    assert_layer(solve(x, y, "log", l2=0.01), w, b)
    ridge = Ridge(0.01 * len(y) / 2).fit(x, np.where(np.eye(3)[y], 1, -1))
    assert_layer(solve(x, y, "mse", l2=0.01), ridge.coef_, ridge.intercept_)


@pytest.mark.parametrize(("rows", "features"), [(200, 12), (30, 80)])
def test_squared_error_equals_ridge_and_elastic_net(solve, rows, features):
    x, y = table(rows, features, 0)
    y = np.column_stack([y, 100 + x[:, 0] - y])
    l2s, l1s = [0.0, 0.1], [0.0, 0.02, 0.5]
    runs = solve(x, y, "mse", l2=l2s, l1=l1s)
    assert (runs.status == "converged").all()
    for i, j in np.ndindex(2, 3):
        l2, l1 = l2s[i], l1s[j]
        if l1:
            model = ElasticNet((l1 + l2) / 2, l1_ratio=l1 / (l1 + l2), tol=1e-13, max_iter=10**6)
            w = model.fit(x, y).coef_
            np.testing.assert_array_equal(runs.params[0]["w"][i, j] == 0, w == 0)
        elif l2:
            w = Ridge(l2 * rows / 2).fit(x, y).coef_
        else:
            w = np.linalg.lstsq(x - x.mean(0), y - y.mean(0), rcond=1e-10)[0].T
        assert_layer(runs, w, y.mean(0) - w @ x.mean(0), (i, j))


@pytest.mark.parametrize(("method", "classes"), [("log", 2), ("softmax", 4)])
@pytest.mark.parametrize(("rows", "features"), [(300, 10), (40, 100)])
def test_l1_meets_the_conditions_for_a_minimum(solve, method, classes, rows, features):
    x, y = table(rows, features, classes)
    x[:, 1], x[:, 2], penalties = x[:, 0], 7, [1e-4, 0.03, 5.0]
    runs = solve(x, y, method, l1=penalties)
    assert "unfinished" not in runs.status
    for l1, w, b in zip(penalties, *map(runs.params[0].get, "wb"), strict=True):
        scores = x @ w.T + b
        errors = (
            softmax(scores, 1) - np.eye(classes)[y] if classes > 2 else expit(scores) - y[:, None]
        )
        gradient = errors.T @ x / rows
        np.testing.assert_allclose(errors.mean(0), 0, atol=1e-8)
        np.testing.assert_allclose(gradient[w != 0], -l1 * np.sign(w[w != 0]), atol=1e-8)
        assert (np.abs(gradient) <= l1 + 1e-8).all()
    assert not w.any()


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_longley_matches_nist(solve, scale):
    x, y = LONGLEY[:, 1:], LONGLEY[:, 0]
    runs = solve(x, y, "mse", scale=scale)
    (w,), (b,) = runs.params[0]["w"], runs.params[0]["b"]
    if scale == "standard":
        w = w * y.std() / x.std(0)
        b = y.mean() + b * y.std() - w @ x.mean(0)
    assert runs.status == "converged"
    np.testing.assert_allclose([*w, b], CERTIFIED, rtol=1e-10)


@pytest.mark.parametrize("method", ["mse", "log"])
def test_units_change_nothing(solve, method):
    x, y = table(200, 4, 0 if method == "mse" else 2)
    x[:, 1] = x[:, 0] + 0.01 * x[:, 1]
    units, unit = 2.0 ** np.array([-20, 0, 20, 3]), 2.0**-30 if method == "mse" else 1
    plain, other = (solve(*d, method, dtype="float32") for d in ((x, y), (x * units, y * unit)))
    assert other.status == "converged"
    assert other.epochs_run == plain.epochs_run
    np.testing.assert_allclose(other.params[0]["w"] * units / unit, plain.params[0]["w"], rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_redundant_features_get_the_least_norm(solve, dtype):
    x, y = table(200, 2, 0)
    one_hot = np.eye(3)[np.arange(200) % 3]
    x = np.column_stack([x, x[:, 0] + 273.15, 3 * x[:, 1], one_hot, np.full(200, 0.1)])
    w = np.linalg.lstsq(x - x.mean(0), y - y.mean(), rcond=1e-9)[0]
    runs = solve(x, y, "mse", dtype=dtype)
    np.testing.assert_allclose(runs.params[0]["w"][0], w, atol=1e-5)
    assert runs.params[0]["w"][0, -1] == 0


@pytest.mark.parametrize("bias", [True, False])
def test_features_that_are_all_zero_leave_the_bias_alone_to_learn(solve, bias):
    y = (np.arange(40) < 10).astype(int)
    runs = solve(np.zeros((40, 2)), y, "log", l1=[0.0, 0.1], model=Perceptron(bias=bias))
    assert (runs.status == "converged").all()
    assert_layer(runs, np.zeros((2, 1, 2)), np.log(1 / 3))


@pytest.mark.parametrize("features", [3, 70])
def test_a_class_that_a_fold_lacks_gets_no_probability(solve, features):
    x, y = table(600, features, 3)
    y[:2], folds = 3, np.where(np.arange(600) < 20, 0, -1)
    runs = solve(x, y, "softmax", l2=0.01, folds=folds)
    w, b = map(runs.params[0].get, "wb")
    assert runs.status == "converged"
    assert np.isfinite(runs.val_loss)
    expected = logistic(x[20:], y[20:], 0.01).predict_proba(x)
    np.testing.assert_allclose(softmax(x @ w.T + b, 1)[:, :3], expected, atol=1e-5)


@pytest.mark.parametrize(("method", "classes"), [("log", 2), ("softmax", 3)])
def test_separable_rows_get_a_slight_penalty_in_place_of_none(solve, method, classes):
    x, y = table(20, 40, classes)
    runs = solve(x, y, method, l2=[0.0, 1e-9])
    expected = logistic(x, y, 1e-4 * x.var(0).mean())
    assert (runs.status == "separated").all()
    assert_layer(runs, expected.coef_, expected.intercept_, 0, atol=1e-5)


def test_the_slight_penalty_shrinks_until_a_thin_margin_is_kept(solve):
    x = np.array([[-1.0], [-0.5], [0.0], [1e-4], [2e-4], [5.0]])
    runs = solve(x, np.array([0, 0, 0, 1, 1, 1]), "log")
    assert runs.status == "separated"
    assert runs.train_score == 1


def test_steps_descend_where_whole_newton_steps_run_away(solve, monkeypatch):
    x, y = np.array([[0.0], [0], [1e-3], [100], [-1], [-1]]), np.array([0, 1, 0, 0, 0, 1])
    weights, losses = np.array([50.0, 1, 50, 1, 5, 10]), [np.log(2)]
    runs, expected = solve(x, y, "log", weights=weights), logistic(x, y, 0, weights)
    assert runs.status == "converged"
    assert_layer(runs, expected.coef_, expected.intercept_)
    for cap in range(1, 7):
        monkeypatch.setattr(path, "MOST_ITERATIONS", cap)
        runs = solve(x, y, "log", weights=weights)
        assert (runs.status, runs.epochs_run) == ("unfinished", cap)
        losses.append(runs.train_loss)
    assert (np.diff(losses) < 0).all()
