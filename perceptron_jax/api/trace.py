"""One run of a single layer, update by update, as it would be worked on a blackboard.

It scans the sweep's own learner over the batches of `core.batches`, recording each step. So a
trace passes through the weights that a sweep with the same settings does.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perceptron_jax.api.run import plan_sweep
from perceptron_jax.core import batches
from perceptron_jax.core.models import Perceptron
from perceptron_jax.core.params import Params
from perceptron_jax.engine.contract import Batch, Clock, TrainState
from perceptron_jax.engine.precision import precision
from perceptron_jax.errors import UsageError
from perceptron_jax.learners.supervised import SupervisedLearner
from perceptron_jax.sweep.choices import whole
from perceptron_jax.sweep.model_design import ModelDesign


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

    The trace ends early once a weight overflows, or once the weights have moved for the last time
    and every row has been seen again.

    Args:
        x: the rows, as for `run_sweep`.
        y: their labels or numbers.
        start: that of `Perceptron`.
        seed: sets a random start, and the order of the rows.
        limit: the most updates to follow.
        **options: those of `run_sweep`, with one value each. The defaults here are the trick and
            one row to a step.

    Returns:
        A `Trace`, with arrays `epoch`, `row`, `score`, `loss`, `gradient` and `weights` over the
        updates, and `columns()` for a table of them.

    Examples:
        >>> import perceptron_jax as pj
        >>> trace = pj.trace_updates([[1.0], [-1.0]], [1, 0], learning_rate=1, order="fixed")
        >>> trace.weights[:3].tolist()
        [[0.0, 0.0], [1.0, 1.0], [2.0, 0.0]]
    """
    model = Perceptron(start=start if isinstance(start, str) else tuple(start))
    options = {"method": "trick", "batch_size": 1, "model": model, "seeds": [seed], **options}
    plan, limit = plan_sweep(x, y, **options), whole("limit", limit, 1)
    variant, job = plan.variants[0], plan.jobs[0].request
    learner, design, data, batching = variant.learner, variant.design, job.data, job.config.batching
    if plan.runs > 1 or data.split or data.scaling or variant.is_exact or design.draw:
        raise UsageError("A trace follows one run. Give one table, and one value of each setting.")
    assert isinstance(learner, SupervisedLearner) and isinstance(design, ModelDesign)
    if learner.parts.coding.outputs > 1:
        raise UsageError(
            "A trace follows one line, and this run has one for each class. Use two classes "
            "and a method other than softmax."
        )
    numbers = {name: values[0] for name, values in variant.traced.items() if name != "method"}
    settings = {name: np.asarray(value, data.dtype) for name, value in numbers.items()}
    size = batching.size or data.rows
    steps = job.duration * (job.sizes.steps if plan.options.unit == "epoch" else 1)

    def update(state: TrainState, number: Array, rows: Any, key: Array) -> tuple[TrainState, Any]:
        chosen, x, y, weight = rows
        batch = Batch(x, y, weight / len(chosen))
        clock = Clock(number.astype(data.dtype), jnp.asarray(float(steps), data.dtype))
        after = learner.step(state, batch, None, settings, clock)
        loss = learner.mean_loss(state.params, batch, settings)
        gradient = learner.gradient(state.params, batch, None, settings, 1).grads
        score = learner.scores(state.params, x[0], settings)[0]
        seen = jnp.resize(chosen, (size,))  # An epoch's last batch may be short.
        return after, (_flat(state.params), _flat(after.params), seen, score, loss, _flat(gradient))

    def follow(x: Array, y: Array, weights: Array) -> Any:
        rows = (jnp.arange(data.rows), x, y, weights / weights.mean())
        source = batches.stored(rows, batching.size, batching.order)

        def step(state: TrainState, number: Array) -> tuple[TrainState, Any]:
            return source(functools.partial(update, state, number), np.uint32(seed), number)

        first = learner.init(jnp.uint32(seed), settings)
        return jax.lax.scan(step, first, jnp.arange(min(steps, limit), dtype=jnp.int32))[1]

    weights = np.ones(data.rows, data.dtype) if data.weights is None else data.weights
    with precision(data.dtype):
        recorded = jax.device_get(jax.jit(follow)(data.x, data.y, weights))
    before, after, seen, score, loss, gradient = recorded
    path = np.concatenate([before[:1], after])
    end = _end(path, seen, data.rows)
    count = len(loss) if end is None else end
    is_single = seen.shape[1] == 1
    rows = design.dataset.source_rows[seen[:count, 0]] - 1
    return Trace(
        epoch=np.arange(count) // job.sizes.steps + 1,
        row=rows if is_single else np.full(count, -1),
        score=score[:count] if is_single else np.full(count, np.nan, data.dtype),
        loss=loss[:count],
        gradient=gradient[:count] + 0.0,  # the sum turns -0.0 into 0.0
        weights=path[: count + 1],
        truncated=end is None and limit < steps,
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
