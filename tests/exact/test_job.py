"""An exact job's outcome means what the engine's does."""

import jax
import numpy as np
import pytest

from perceptron_jax.core import metrics, probes
from perceptron_jax.core.models import Perceptron
from perceptron_jax.engine import checkpoint
from perceptron_jax.engine.data import TEST
from perceptron_jax.engine.job import Job
from perceptron_jax.errors import UsageError
from perceptron_jax.exact import job as exact
from perceptron_jax.exact.fold import Solver

RNG = np.random.default_rng(0)
X = RNG.normal(size=(91, 3))
NUMBERS = X @ [1, -1, 0.5] + 2 * RNG.normal(size=91)
LABELS = (NUMBERS > 0).astype(int)
FOLDS = np.where(np.arange(91) < 80, np.arange(91) % 3, TEST)


@pytest.mark.parametrize("method", ["log", "mse"])
def test_the_outcome_is_that_of_long_gradient_descent(plan, method, monkeypatch):
    monkeypatch.setattr(exact, "_slab_rows", lambda rows, row_numbers: 25)
    x = np.where(np.arange(X.size).reshape(X.shape) % 17, 5 * X + 3, np.nan)
    own = metrics.auc if method == "log" else lambda score, y: abs(score - y)
    shared = {
        **{"l2": [0.01, 0.3], "seeds": 2, "folds": FOLDS, "scale": True, "epochs": 2000},
        **{"weights": np.linspace(1, 2, 91), "blocks": np.arange(91) % 4},
        **{"metrics": (("own", own),), "probes": (("norm", probes.weight_norm),)},
    }
    y = LABELS if method == "log" else 10 * NUMBERS + 50
    solved = plan(x, y, method, **shared).run()[0]
    trained = plan(x, y, method, job=Job, learning_rate=0.3, **shared).run()[0]
    trained = jax.tree.map(lambda array: array[:, 0], trained)
    level = {name: curve[..., [-1, -1, -1]] for name, curve in trained.curves.items()}
    expected = trained._replace(curves=level, epochs_run=solved.epochs_run)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, 1e-6, 1e-12, strict=True), solved, expected
    )
    assert solved.epochs_run.max() < 10


def test_each_run_of_a_large_grid_equals_that_run_alone(solve):
    x, penalties = np.stack([X, X[::-1]]), np.geomspace(1e-3, 1, 19)
    whole = solve(x, LABELS, "log", l2=penalties, folds=FOLDS, stacked=(True, False))
    for place, dataset in (0, 0), (17, 1):
        alone = solve(x[dataset], LABELS, "log", l2=penalties[place], folds=FOLDS)
        for a, b in zip(
            *(jax.tree.leaves((o.params, o.final)) for o in (whole, alone)), strict=True
        ):
            np.testing.assert_allclose(a[place, dataset], b, atol=1e-9)


def test_held_out_rows_change_no_bit_of_a_fold(solve):
    changed = np.where(np.isin(FOLDS, (1, TEST))[:, None], 1e30, X)
    a, b = (solve(x, LABELS, "log", folds=FOLDS).params[0]["w"] for x in (X, changed))
    np.testing.assert_array_equal(a[1], b[1])


def test_saved_folds_are_not_solved_again(plan, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint.Checkpointer, "is_due", True)
    job, shares = plan(X, LABELS, "log", folds=FOLDS), []
    first = job.run(checkpointer=checkpoint.Checkpointer(tmp_path), name="a")[0]
    monkeypatch.delattr(Solver, "_solve")
    again = job.run(shares.append, checkpoint.Checkpointer(tmp_path), "a")[0]
    jax.tree.map(np.testing.assert_array_equal, first, again)
    assert sum(shares) == pytest.approx(1)


def test_other_losses_and_models_are_refused(plan):
    with pytest.raises(UsageError, match="log, softmax, mse"):
        plan(X, LABELS, "hinge")
    with pytest.raises(UsageError, match="single layer"):
        plan(X, LABELS, "log", model=Perceptron((4,)))
