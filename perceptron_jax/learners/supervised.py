"""The learner of a model and a method. Its functions are traced on one example, and then mapped."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from perceptron_jax.core import supervised, trick
from perceptron_jax.core.algorithm import Algorithm
from perceptron_jax.core.batches import as_key, row_keys
from perceptron_jax.core.losses import LOSSES, Loss
from perceptron_jax.core.models import specialised
from perceptron_jax.core.params import Params, Stateful, cast_params, trainable
from perceptron_jax.core.settings import Settings, call
from perceptron_jax.engine.contract import Batch
from perceptron_jax.engine.precision import precision
from perceptron_jax.engine.tracing import Traced, afresh, trace
from perceptron_jax.engine.xla.lanes import vmap_rows
from perceptron_jax.errors import UsageError, naming
from perceptron_jax.learners.learner import (
    CHANGED,
    BaseLearner,
    Shapes,
    check_next_state,
    key_or_any,
    key_shape,
)
from perceptron_jax.learners.optimizer import trace_optimizer, trace_schedule
from perceptron_jax.learners.parts import Parts

_SHIPPED_LOSSES = tuple(LOSSES.values())


@dataclasses.dataclass(frozen=True, eq=False)
class SupervisedLearner(BaseLearner):
    """The objective of `core.supervised`, with row weights and a choice of loss; or the trick.

    Its traces are "init", "apply", any "apply with key", and one for each `Loss`. A model with
    state also has ("apply batch", rows) for each size of batch.
    """

    @classmethod
    def of(cls, parts: Parts, shapes: Shapes) -> "SupervisedLearner":
        """Trace the parts one by one, so that a misfit is named before anything trains."""
        with naming(f"The model, on one example of shape {shapes.x.shape},"):
            parts = dataclasses.replace(parts, model=specialised(parts.model, shapes.x))
        numbers = shapes.settings(parts.dtype)
        traces = _trace_model(parts, shapes.x, numbers)
        traces |= {loss: _trace_loss(parts, loss, numbers) for loss in parts.losses}
        schedule = trace_schedule(parts)
        optimizer = trace_optimizer(parts, trainable(traces["init"].result), numbers)
        return cls(parts, shapes, traces, optimizer, schedule)

    def for_batches(self, sizes: tuple[int, ...]) -> "SupervisedLearner":
        """A model with state is traced for each size. It must not have changed since the last."""
        if self.sums_over_rows:
            return self
        with precision(self.parts.dtype), afresh():
            for rows in self.shapes.trained[:1]:
                if _trace_batch(self, rows).digest != self.traces["apply batch", rows].digest:
                    raise UsageError(CHANGED)
            traces = {("apply batch", rows): _trace_batch(self, rows) for rows in sizes}
        shapes = dataclasses.replace(self.shapes, trained=sizes)
        return dataclasses.replace(self, shapes=shapes, traces={**self.traces, **traces})

    @property
    def sums_over_rows(self) -> bool:
        return not isinstance(self.params, Stateful)

    @property
    def is_random(self) -> bool:
        if self.sums_over_rows:
            return "apply with key" in self.traces
        return any(self.traces["apply batch", rows].depends_on(-1) for rows in self.shapes.trained)

    @functools.cached_property
    def algorithm(self) -> Algorithm:
        if not self.parts.is_trick:
            return super().algorithm

        def step(
            params: Params, batch: Batch, key: None, /, learning_rate: Array, **_: Any
        ) -> Params:
            y, weight = (array.reshape(array.shape[1:]) for array in (batch.y, batch.weight))
            return trick.learn(params, batch.x, self.target(y), learning_rate * weight)

        return Algorithm(self.start, step)

    def batch_loss(
        self, params: Params, batch: Batch, key: Array | None, settings: Settings
    ) -> tuple[Array, dict[str, Any]]:
        if self.sums_over_rows:
            # `vmap_rows` is quicker, but a line search needs more than one reverse derivative.
            vmap = jax.vmap if self.searches else vmap_rows
            return self.mean_loss(params, batch, settings, key, vmap), {}
        apply = self.traces["apply batch", len(batch.weight)]
        scores, state = apply(params, batch.x, self.numbers(settings), key_or_any(key))
        each = jax.vmap(lambda own, y: self.example_loss(own, self.target(y), settings))
        return (each(scores, batch.y) * batch.weight).sum(), {"state": state}

    def mean_loss(
        self,
        params: Params,
        batch: Batch,
        settings: Settings,
        key: Array | None = None,
        vmap: Callable[..., Any] = jax.vmap,
    ) -> Array:
        """The weighted sum of the rows' losses. With no key, the model is as it is measured."""

        def loss(x: Array, y: Array, key_data: Any) -> Array:
            scores = self.scores(params, x, settings, None if key is None else as_key(key_data))
            return self.example_loss(scores, self.target(y), settings)

        keys = None if key is None else jax.random.key_data(row_keys(key, len(batch.weight)))
        return (vmap(loss)(batch.x, batch.y, keys) * batch.weight).sum()

    def tally(self, params: Params, batch: Batch, settings: Settings) -> Array | None:
        """How many of the batch's real rows are mistakes, if those are counted."""
        if not self.parts.counts_mistakes:
            return None

        def is_mistake(x: Array, y: Array) -> Array:
            return self.is_mistake(self.scores(params, x, settings), self.target(y), settings)

        return (jax.vmap(is_mistake)(batch.x, batch.y) & (batch.weight > 0)).sum(dtype=jnp.int32)

    def scores(
        self, params: Params, x: Array, settings: Settings, key: Array | None = None
    ) -> Float[Array, " outputs"]:
        """The model on one example. It is measured with no key."""
        apply = self.traces["apply" if key is None else "apply with key"]
        return apply(params, x, self.numbers(settings), key)

    def target(self, y: Array) -> Float[Array, " outputs"]:
        return self.parts.coding.target(y, self.parts.dtype)

    def example_loss(self, scores: Array, target: Array, settings: Settings) -> Array:
        """The loss of one example, under the loss that this run's `method` picks."""
        numbers = self.numbers(settings)
        return self._under_own_loss(
            lambda loss, scores: self.traces[loss](scores, target, numbers), scores, settings
        )

    def is_mistake(self, scores: Array, target: Array, settings: Settings) -> Array:
        """Whether an example's margin is not strictly positive."""
        margin = functools.partial(supervised.margin, target=target)
        return ~(self._under_own_loss(margin, scores, settings) > 0)

    def _under_own_loss(
        self, function: Callable[[Loss, Array], Array], scores: Array, settings: Settings
    ) -> Array:
        """`function(loss, scores)` for the loss that this run's `method` picks."""
        if len(losses := self.parts.losses) == 1:
            return function(losses[0], scores)
        result = jnp.zeros((), self.parts.dtype)
        for number, loss in enumerate(losses):
            # The inner `where` stops the gradient of another loss, which might be 0·∞.
            is_own = settings["method"] == number
            result = jnp.where(is_own, function(loss, jnp.where(is_own, scores, 0)), result)
        return result


def _trace_model(parts: Parts, x: jax.ShapeDtypeStruct, numbers: Settings) -> dict[Any, Traced]:
    model, coding = parts.model, parts.coding

    def init(key: Array, numbers: Settings) -> Params:
        params = model.init(key, x.size, coding.outputs, **parts.arguments("init", numbers))
        return cast_params(params, parts.dtype)

    def scores(params: Params, x: Array, numbers: Settings, key: Array | None) -> Array:
        given = parts.arguments("apply", numbers) | ({"key": key} if takes_key else {})
        return coding.checked(model.apply(params, x, **given)).astype(parts.dtype)

    with naming("The model's init"):
        traces = {"init": trace(init, key_shape(), numbers)}
    params, takes_key = traces["init"].result, supervised.takes_key(model)
    if not jax.tree.leaves(trainable(params)):
        raise UsageError("The model has no floating-point parameter to train.")
    if isinstance(params, Stateful) != bool(getattr(model, "apply_batch", None)):
        raise UsageError("A model with state needs both Stateful parameters and an apply_batch.")
    with naming(f"The model's apply, on one example of shape {x.shape},"):
        traces["apply"] = trace(scores, params, x, numbers, None, differentiable=True)
        if takes_key and not isinstance(params, Stateful):
            arguments = (params, x, numbers, key_shape())
            traces["apply with key"] = trace(scores, *arguments, differentiable=True)
    return traces


def _trace_batch(learner: SupervisedLearner, rows: int) -> Traced:
    parts, shapes = learner.parts, learner.shapes

    def scores(params: Params, x: Array, numbers: Settings, key: Array) -> tuple[Array, Any]:
        apply = parts.model.apply_batch
        each, state = call(apply, (params, x, key), parts.arguments("apply", numbers))
        return jax.vmap(parts.coding.checked)(each).astype(parts.dtype), state

    x, numbers = shapes.batch(rows, parts.dtype).x, shapes.settings(parts.dtype)
    with naming(f"The model, on a batch of shape {x.shape},"):
        traced = trace(scores, learner.params, x, numbers, key_shape(), differentiable=True)
    check_next_state(learner.params.state, traced.result[1], "The model")
    return traced


def _trace_loss(parts: Parts, loss: Loss, numbers: Settings) -> Traced:
    coding = parts.coding

    def value(scores: Array, target: Array, numbers: Settings) -> Array:
        function = functools.partial(loss.function, **parts.arguments("loss", numbers))
        return supervised.example_loss(loss._replace(function=function), coding, scores, target)

    scores = jax.ShapeDtypeStruct((coding.outputs,), parts.dtype)
    remedy = (
        "A loss takes one score and one target. For all the scores and a one-hot target at once, "
        "use pj.Loss(function, joint=True)."
    )
    with naming("The loss", remedy):
        traced = trace(value, scores, scores, numbers, differentiable=True)
    # A loss that calls Python may check its inputs, and would object to made-up ones.
    if coding.classes and not loss.joint and loss not in _SHIPPED_LOSSES and traced.is_complete:
        _check_labels(traced, scores, tuple(numbers))
    return traced


@functools.lru_cache(maxsize=256)
def _check_labels(loss: Traced, outputs: jax.ShapeDtypeStruct, settings: tuple[str, ...]) -> None:
    """Refuse a loss that treats a label of 0 as the negative class, and −1 as something else."""

    def value(score: jax.Array, label: jax.Array) -> jax.Array:
        scores, labels = (jnp.full(outputs.shape, number) for number in (score, label))
        return loss(scores, labels, dict.fromkeys(settings, 1))

    scores, labels = np.array([[-12, 12, -12], [0, 0, -1]], outputs.dtype)
    right, wrong, at_minus_one = np.asarray(jax.jit(jax.vmap(value))(scores, labels))
    if abs(right) < 1e-3 * wrong and not abs(at_minus_one) < 1e-2 * wrong:
        raise UsageError(
            "This loss expects labels of 0 and 1, and a loss is given −1 and 1. Convert them: "
            "method=lambda score, label: your_loss(score, (label + 1) / 2)."
        )
