"""The learners of an `Objective` and of an `Algorithm`, whose functions take whole batches.

Nothing is known of what they do with a batch, so they are traced once for each size that they meet.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from perceptron_jax.core.algorithm import Algorithm, with_lasting_types
from perceptron_jax.core.objective import evaluate
from perceptron_jax.core.params import Params, Stateful, cast_params, trainable
from perceptron_jax.core.settings import Settings, keywords
from perceptron_jax.engine.contract import Batch
from perceptron_jax.engine.tracing import Traced, trace
from perceptron_jax.errors import UsageError, naming, option
from perceptron_jax.learners.learner import (
    BaseLearner,
    Shapes,
    check_next_state,
    key_or_any,
    key_shape,
)
from perceptron_jax.learners.optimizer import TracedOptimizer, trace_optimizer, trace_schedule
from perceptron_jax.learners.parts import Parts


def as_given(batch: Batch) -> Any:
    """A batch as the user's functions see it: `(x, y)` if there is a `y`, and otherwise `x`."""
    return batch.x if batch.y is None else (batch.x, batch.y)


@dataclasses.dataclass(frozen=True, eq=False)
class ObjectiveLearner(BaseLearner):
    """Descent on an objective. Its traces are "init", and ("loss", rows) for each size of batch.

    A loss that is told whether it is training also has ("measured loss", rows).
    """

    @classmethod
    def of(cls, parts: Parts, shapes: Shapes) -> "ObjectiveLearner":
        assert parts.objective is not None
        objective, numbers = parts.objective, shapes.settings(parts.dtype)

        def init(key: Array, numbers: Settings) -> Params:
            return cast_params(objective.init(key, **parts.arguments("init", numbers)), parts.dtype)

        with naming("The objective's init"):
            traces: dict[Any, Traced] = {"init": trace(init, key_shape(), numbers)}
        params = traces["init"].result
        if not jax.tree.leaves(trainable(params)):
            raise UsageError("The objective has no floating-point parameter to train.")
        has_modes = "training" in keywords(objective.loss, 3)
        for rows in sorted({*shapes.trained, *(() if has_modes else shapes.measured)})[::-1]:
            traces["loss", rows] = _trace_loss(parts, shapes, params, rows, training=True)
        for rows in shapes.measured if has_modes else ():
            traces["measured loss", rows] = _trace_loss(parts, shapes, params, rows, training=False)
        optimizer = trace_optimizer(parts, trainable(params), numbers)
        return cls(parts, shapes, traces, optimizer, trace_schedule(parts))

    @property
    def is_random(self) -> bool:
        return any(self.traces["loss", rows].depends_on(-1) for rows in self.shapes.trained)

    @property
    def quantities(self) -> tuple[str, ...]:
        """The names of the numbers that `measured` gives."""
        others = self._measuring(self.shapes.measured[0]).result[1]
        return ("loss", *(name for name in others if name != "state"))

    def batch_loss(
        self, params: Params, batch: Batch, key: Array | None, settings: Settings
    ) -> tuple[Array, dict[str, Any]]:
        loss = self.traces["loss", len(batch.weight)]
        return loss(params, as_given(batch), self.numbers(settings), key_or_any(key))

    def measured(self, params: Params, batch: Batch, key: Array, settings: Settings) -> list[Array]:
        loss = self._measuring(len(batch.weight))
        value, others = loss(params, as_given(batch), self.numbers(settings), key)
        return [value, *(others[name] for name in self.quantities[1:])]

    def _measuring(self, rows: int) -> Traced:
        return self.traces.get(("measured loss", rows)) or self.traces["loss", rows]


@dataclasses.dataclass(frozen=True, eq=False)
class AlgorithmLearner(BaseLearner):
    """An update rule. Its traces are "init", and ("step", rows) for each size of batch."""

    @classmethod
    def of(cls, parts: Parts, shapes: Shapes) -> "AlgorithmLearner":
        assert parts.algorithm is not None
        algorithm, numbers = parts.algorithm, shapes.settings(parts.dtype)
        batches = {rows: as_given(shapes.batch(rows, parts.dtype)) for rows in shapes.trained}
        remedy = "It is called as step(state, batch, key, **settings)."
        if shapes.trained != (1,):
            remedy += f" A rule for one row needs {option('batch_size', 1)}."

        def step(state: Any, batch: Any, numbers: Settings, key: Array) -> Any:
            with naming(f"The algorithm's step, on a batch of {_rows(batch)},", remedy):
                after = algorithm.step(state, batch, key, **parts.arguments("step", numbers))
                return jax.tree.map(jnp.asarray, after)

        def init(key: Array, numbers: Settings) -> Any:
            state = algorithm.init(key, **parts.arguments("init", numbers))
            blank = jax.tree.map(jnp.zeros_like, batches[shapes.trained[0]])
            return with_lasting_types(state, lambda state: step(state, blank, numbers, key))

        with naming("The algorithm's init"):
            traces: dict[Any, Traced] = {"init": trace(init, key_shape(), numbers)}
        if not jax.tree.leaves(state := traces["init"].result):
            raise UsageError("The algorithm's init must give a state with at least one array.")
        for rows, batch in batches.items():
            traces["step", rows] = trace(step, state, batch, numbers, key_shape())
            check_next_state(state, traces["step", rows].result, "The algorithm's step")
        return cls(parts, shapes, traces, TracedOptimizer(), trace_schedule(parts))

    @property
    def is_random(self) -> bool:
        return any(self.traces["step", rows].depends_on(-1) for rows in self.shapes.trained)

    @property
    def quantities(self) -> tuple[str, ...]:
        return ()

    @functools.cached_property
    def algorithm(self) -> Algorithm:
        def step(state: Any, batch: Batch, key: Array | None, /, **settings: Any) -> Any:
            traced = self.traces["step", len(batch.weight)]
            return traced(state, as_given(batch), self.numbers(settings), key_or_any(key))

        return Algorithm(self.start, step)

    def batch_loss(
        self, params: Params, batch: Batch, key: Array | None, settings: Settings
    ) -> tuple[Array, dict[str, Any]]:
        raise UsageError("An algorithm has no loss. Measure it with metrics, or with its state.")

    def measured(self, params: Params, batch: Batch, key: Array, settings: Settings) -> list[Array]:
        return []


def _trace_loss(parts: Parts, shapes: Shapes, params: Params, rows: int, training: bool) -> Traced:
    def loss(params: Params, batch: Any, numbers: Settings, key: Array) -> Any:
        assert parts.objective is not None
        given = parts.arguments("loss", numbers)
        value, others = evaluate(parts.objective, params, batch, key, given, training)
        found = {
            name: _number(name, v, parts.dtype) for name, v in others.items() if name != "state"
        }
        if isinstance(params, Stateful) and training:
            found["state"] = jax.tree.map(jnp.asarray, others["state"])
        elif "state" in others and not isinstance(params, Stateful):
            raise UsageError("A loss that gives a state needs Stateful parameters from its init.")
        return jnp.asarray(value, parts.dtype), found

    batch, numbers = as_given(shapes.batch(rows, parts.dtype)), shapes.settings(parts.dtype)
    with naming(f"The objective's loss, on a batch of {_rows(batch)},"):
        traced = trace(loss, params, batch, numbers, key_shape(), differentiable=training)
    if isinstance(params, Stateful) and training:
        check_next_state(params.state, traced.result[1]["state"], "The objective's loss")
    return traced


def _number(name: Any, value: Any, dtype: str) -> Array:
    """One entry of the dict that a loss gives."""
    if not (isinstance(name, str) and name.isidentifier()) or name == "loss":
        raise UsageError(
            f"{name!r} cannot name a number that a loss gives. Use another identifier."
        )
    if jnp.ndim(value):
        raise UsageError(
            f"The loss's {name} must be one number for the batch, such as a mean, not shape "
            f"{value.shape}. A probe can record an array."
        )
    return jnp.asarray(value, dtype)


def _rows(batch: Any) -> str:
    count = jax.tree.leaves(batch)[0].shape[0]
    return f"{count:,} row{'s' * (count > 1)}"
