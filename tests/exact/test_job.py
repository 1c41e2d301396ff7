"""An exact job's outcome means what the engine's does."""

import jax
import numpy as np
import pandas as pd
import pytest

import perceptron_jax as pj

RNG = np.random.default_rng(0)
X = RNG.normal(size=(91, 3))
NUMBERS = X @ [1, -1, 0.5] + 2 * RNG.normal(size=91)
LABELS = (NUMBERS > 0).astype(int)
FOLDS = np.arange(80) % 3
TARGETS = {"log": LABELS, "mse": 10 * NUMBERS + 50}
WITH_GAPS = pd.DataFrame(5 * X + 3, columns=[*"abc"]).mask(np.arange(273).reshape(91, 3) % 17 == 0)


def split(x, y):
    """The first 80 rows in three folds, and the rest for testing."""
    return {"x": x[:80], "y": y[:80], "folds": FOLDS, "test": (x[80:], y[80:])}


def results(runs):
    return runs.params, {name: getattr(runs, name) for name in runs.measures}


def assert_close(one, other, rtol, atol):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol, atol, strict=True), one, other)


@pytest.mark.parametrize("method", ["log", "mse"])
def test_the_outcome_is_that_of_long_gradient_descent(solve, method):
    own = "auc" if method == "log" else lambda score, y: abs(score - y)
    shared = split(WITH_GAPS, TARGETS[method]) | {
        **{"method": method, "l2": [0.01, 0.3], "seeds": 2, "scale": "standard"},
        **{"weights": np.linspace(1, 2, 80), "epochs": 2000, "eval_every": 1000},
        **{"metrics": {"own": own}, "probes": ["weight_norm"]},
    }
    solved, trained = solve(**shared), solve(**shared, optimizer="sgd", learning_rate=0.3)
    assert {"val_own", "test_loss", "weight_norm"} <= set(solved.measures)
    assert_close(*((results(runs), runs.held_out) for runs in (solved, trained)), 1e-6, 1e-12)
    level = {name: trained.curves[name][..., [-1, -1, -1]] for name in trained.curves}
    assert_close(dict(solved.curves), level, 1e-6, 1e-12)
    np.testing.assert_array_equal(solved.status, trained.status, strict=True)
    assert solved.epochs_run.max() < 10


@pytest.mark.parametrize("method", ["log", "mse"])
def test_rows_repeated_to_fill_several_slabs_have_the_same_solution(solve, method):
    def repeated(times):
        rows = np.tile(np.arange(80), times)
        options = {"l2": [0.01, 0.3], "scale": "standard", "weights": 1 + rows / 80}
        folds = np.where(FOLDS == 0, 0, -1)[rows]
        return solve(WITH_GAPS.iloc[rows], TARGETS[method][rows], method, folds=folds, **options)

    assert_close(results(repeated(5003)), results(repeated(1)), 1e-6, 1e-12)


def test_each_run_of_a_large_grid_equals_that_run_alone(solve):
    x, penalties = np.stack([X, X[::-1]])[:, :80], np.geomspace(1e-3, 1, 19)
    whole = solve(x, LABELS[:80], "log", l2=penalties, folds=FOLDS, datasets=True)
    for l2, dataset in (penalties[0], 0), (penalties[17], 1):
        alone = solve(x[dataset], LABELS[:80], "log", l2=l2, folds=FOLDS)
        assert_close(results(whole.sel(l2=l2, dataset=dataset)), results(alone), 1e-7, 1e-9)


def test_held_out_rows_change_no_bit_of_a_fold(solve):
    changed = np.where(np.append(FOLDS == 1, [True] * 11)[:, None], 1e30, X)
    a, b = (solve(**split(x, LABELS), method="log").params[0]["w"] for x in (X, changed))
    np.testing.assert_array_equal(a[1], b[1])


def test_saved_folds_are_not_solved_again(solve, tmp_path, interrupt):
    options, shares = split(X, LABELS) | {"method": "log", "figures": False}, []
    with pytest.raises(KeyboardInterrupt):
        solve(**options, out=tmp_path, progress=interrupt(0.5))
    # Negated weights mark the two folds that were saved, since solving would not give them.
    for path in tmp_path.rglob("*.npz"):
        with np.load(path) as saved:
            arrays = [-array if array.dtype.kind == "f" else array for array in saved.values()]
        np.savez(path, *arrays)
    resumed, direct = solve(**options, out=tmp_path, progress=shares.append), solve(**options)
    for name, array in direct.params[0].items():
        np.testing.assert_array_equal(resumed.params[0][name], [-array[0], -array[1], array[2]])
    assert sum(shares) == pytest.approx(1)


def test_other_losses_and_models_are_refused(solve):
    with pytest.raises(pj.UsageError, match="log, softmax, mse"):
        solve(X, LABELS, "hinge")
    with pytest.raises(pj.UsageError, match="single layer"):
        solve(X, LABELS, "log", model=pj.Perceptron((4,)))
