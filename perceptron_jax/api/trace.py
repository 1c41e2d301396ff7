"""One run of a single layer, update by update, as it would be worked on a blackboard.

It is `core.reference.train_run` with a record of each step, so a trace passes through the weights
that a sweep with the same settings does.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perceptron_jax.api.run import plan_sweep
from perceptron_jax.core import reference
from perceptron_jax.core.learner import Batch
from perceptron_jax.core.models import Perceptron
from perceptron_jax.core.params import Params
from perceptron_jax.core.precision import precision
from perceptron_jax.core.reference import TrainState
from perceptron_jax.errors import UsageError
from perceptron_jax.sweep.options import whole


class Trace(NamedTuple):
    """An entry for each update. Score, loss and gradient are taken before it.

    Attributes:
        epoch: counted from 1.
        row: the row's index from 0, or -1 for a batch of several.
        score: w·x + b on that row, or NaN for a batch of several.
        loss: the batch's mean loss, without penalties. For the trick, the perceptron loss.
        gradient: of that loss plus the penalties, as [updates, features + 1] with the bias last.
        weights: the start and then the result of each update, as [updates + 1, features + 1].
        truncated: the limit on updates was reached while the run was still going.
    """

    epoch: np.ndarray
    row: np.ndarray
    score: np.ndarray
    loss: np.ndarray
    gradient: np.ndarray
    weights: np.ndarray
    truncated: bool

    @property
    def moved(self) -> np.ndarray:
        """Whether each update changed a weight."""
        return (self.weights[1:] != self.weights[:-1]).any(axis=1)

    def columns(self, feature_names: Sequence[str] | None = None) -> dict[str, np.ndarray]:
        """A table with a line for each update, ending in the weights after it."""
        count = self.weights.shape[1] - 1
        names = [*(f"w_{name}" for name in feature_names or range(1, count + 1)), "b"]
        return {
            "update": np.arange(1, len(self.epoch) + 1),
            "epoch": self.epoch,
            "row": self.row,
            "score": self.score,
            "loss": self.loss,
            **{f"gradient_{name}": g for name, g in zip(names, self.gradient.T, strict=True)},
            **dict(zip(names, self.weights[1:].T, strict=True)),
        }


def trace_updates(
    x: Any,
    y: Any,
    *,
    start: str | Sequence[float] = "zeros",
    seed: int = 0,
    limit: int = 10_000,
    **options: Any,
) -> Trace:
    """Follow a single layer with one output through at most `limit` updates.

    The options are those of `run_sweep`, with one value each, but the defaults are the trick and
    one row a step; `start` is that of `Perceptron`. The trace ends early once a weight overflows,
    or once the weights have moved for the last time and every row has been seen again.
    """
    model = Perceptron(start=start if isinstance(start, str) else tuple(start))
    options = {"method": "trick", "batch_size": 1, "model": model, "seeds": [seed], **options}
    sweep = plan_sweep(x, y, **options)
    job, limit = sweep.jobs[0].request, whole("limit", limit, 1)
    learner, data = job.config.learner, job.problem.data
    if sweep.runs > 1 or data.split or data.scaling or sweep.variants[0].is_exact:
        raise UsageError("A trace follows one run. Give one table, and one value of each setting.")
    if learner.outputs > 1:
        raise UsageError(
            "A trace follows one line, and this run has one for each class. Use two classes "
            "and a method other than softmax."
        )
    settings: Any = {
        name: np.asarray(values[0], data.dtype)
        for name, values in sweep.variants[0].traced.items()
        if name != "method"
    }

    def record(before: TrainState, rows: Array, batch: Batch, after: TrainState) -> Any:
        def objective(params: Params) -> tuple[Array, Array]:
            loss = learner.batch_loss(params, batch, settings)
            return loss + learner.penalty(params, settings), loss

        gradient, loss = jax.grad(objective, has_aux=True)(before.params)
        score = learner.scores(before.params, batch.x[0], settings)[0]
        return _flat(before.params), _flat(after.params), rows, score, loss, _flat(gradient)

    config, epochs = job.config, sweep.options.epochs

    def follow(x: Array, y: Array, weights: Array | None) -> Any:
        plan: Any = {"epochs": epochs, "batch_size": config.batch_size, "order": config.order}
        plan |= {"weights": weights, "record": record, "max_steps": limit}
        return reference.train_run(learner, x, y, settings, jnp.uint32(seed), **plan)[1]

    with precision(data.dtype):
        before, after, seen, score, loss, gradient = jax.device_get(
            jax.jit(follow)(data.x, data.y, data.weights)
        )
    path = np.concatenate([before[:1], after])
    end = _end(path, seen, data.rows)
    count = len(loss) if end is None else end
    is_single = seen.shape[1] == 1
    rows = sweep.design.dataset.source_rows[seen[:count, 0]] - 1
    return Trace(
        epoch=np.arange(count) // job.sizes.steps + 1,
        row=rows if is_single else np.full(count, -1),
        score=score[:count] if is_single else np.full(count, np.nan, data.dtype),
        loss=loss[:count],
        gradient=gradient[:count] + 0.0,  # the sum turns -0.0 into 0.0
        weights=path[: count + 1],
        truncated=end is None and limit < epochs * job.sizes.steps,
    )


def _flat(params: Params) -> Array:
    return jnp.append(params[0]["w"], params[0]["b"])


def _end(path: np.ndarray, seen: np.ndarray, rows: int) -> int | None:
    """After how many updates nothing more happens, or None if the run is still going."""
    overflowed = np.flatnonzero(~np.isfinite(path[1:]).all(axis=1))
    if len(overflowed):
        return int(overflowed[0]) + 1
    moves = np.flatnonzero((path[1:] != path[:-1]).any(axis=1))
    still_from = int(moves[-1]) + 1 if len(moves) else 0
    distinct, first_visit = np.unique(seen[still_from:], return_index=True)
    if len(distinct) < rows:
        return None
    return still_from + int(first_visit.max()) // seen.shape[1] + 1
