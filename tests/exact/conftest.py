import jax
import numpy as np
import optax
import pytest

from perceptron_jax.core.checks import check
from perceptron_jax.core.learner import Learner
from perceptron_jax.core.losses import LOSSES
from perceptron_jax.core.models import Perceptron
from perceptron_jax.core.precision import precision
from perceptron_jax.engine import inputs
from perceptron_jax.engine.batches import in_split
from perceptron_jax.engine.config import StaticConfig
from perceptron_jax.engine.devices import Devices
from perceptron_jax.engine.grid import Grid
from perceptron_jax.engine.measure import with_observers
from perceptron_jax.engine.request import Request
from perceptron_jax.exact.job import ExactJob
from perceptron_jax.rows.scaling import fit_scaling


def make_job(
    x, y, method, *, model=None, dtype="float64", scale=False, seeds=1, job=ExactJob,
    epochs=10, weights=None, folds=None, blocks=None, stacked=(False, False), metrics=(), probes=(),
    **settings,
):  # fmt: skip
    """A job on the axes `method`, the settings, `dataset`, `seed` and `fold`."""
    x, y = np.asarray(x, dtype), np.asarray(y)
    classes = int(y.max()) + 1 if y.dtype.kind in "ib" else 0
    count = 1 if folds is None else folds.max() + 1
    trains = [None if folds is None else in_split("train", folds, k) for k in range(count)]
    scalings = [fit_scaling(x, rows, True, weights) for rows in trains] if scale else None
    problem = inputs.arrange(
        x, y, classes=classes, dtype=dtype, stacked=stacked, weights=weights, folds=folds,
        scalings=scalings, scale_target=scale, blocks=blocks,
    )  # fmt: skip
    model = model or Perceptron()
    learner = Learner(model, LOSSES[method], optax.sgd, classes, problem.targets, dtype)
    with precision(dtype):
        learner = check(learner, problem.data.example, tuple(settings))
    blocks = 0 if blocks is None else int(blocks.max()) + 1
    config = StaticConfig(learner, 0, "fixed", "last", True, False, blocks, metrics, probes)
    config = with_observers(config, problem.data)
    axes = {"method": np.array([method])} | {k: np.atleast_1d(v) for k, v in settings.items()}
    sizes = {"dataset": problem.datasets or 1, "seed": seeds, "fold": count}
    grid = Grid(axes | {name: np.arange(size) for name, size in sizes.items()}, False, False)
    shown = np.array([0, epochs // 2, epochs])
    return job(Request(problem, config, grid, epochs, shown, Devices(tuple(jax.devices()))))


@pytest.fixture
def plan():
    return make_job


@pytest.fixture
def solve():
    """Gives the outcome, without the axes of the grid that have one value."""

    def solve(*args, **keywords):
        job = make_job(*args, **keywords)
        single = tuple(axis for axis, size in enumerate(job.request.grid.shape) if size == 1)
        return jax.tree.map(lambda array: array.squeeze(single), job.run()[0])

    return solve
