"""What every learner shares: an `Algorithm` of traced functions, with a schedule and an average.

The user's functions are traced once, when the sweep is planned, and the learner runs those traces.
So nothing that is done in Python later can alter it, and two learners are equal if they compute
the same, whichever functions they were made from.
"""

import abc
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from perceptron_jax.core import averaging, losses
from perceptron_jax.core.algorithm import Algorithm
from perceptron_jax.core.batches import as_key, first_key
from perceptron_jax.core.objective import DescentState, Objective, apply_gradient, descent
from perceptron_jax.core.optimizers import OPTIMIZERS
from perceptron_jax.core.params import Params, merge, trainable
from perceptron_jax.core.settings import Settings
from perceptron_jax.engine.contract import Batch, Clock, Gradient, KeyData, TrainState
from perceptron_jax.engine.precision import precision
from perceptron_jax.engine.tracing import Traced, trace
from perceptron_jax.errors import UsageError
from perceptron_jax.learners.optimizer import TracedOptimizer, outline
from perceptron_jax.learners.parts import Parts

CHANGED = (
    "A custom rule for a gradient, an optimizer that calls the objective, or a model with state "
    "reads a value that has changed since these runs were trained. Restore the value, or bind it "
    "with functools.partial and sweep again."
)


@dataclasses.dataclass(frozen=True)
class Shapes:
    """What a learner's functions are traced on.

    Attributes:
        x: the shapes and types of one row, as a tree; and `y`, those of its target, or None.
        numbers: the names of the settings that are traced.
        trained: the sizes of the batches that it steps on, with the usual one first; and
            `measured`, those that it is measured on. Both are empty if any size will do.
    """

    x: Any
    y: Any
    numbers: tuple[str, ...]
    trained: tuple[int, ...] = ()
    measured: tuple[int, ...] = ()

    def __hash__(self) -> int:
        return hash((*jax.tree.leaves((self.x, self.y)), self.numbers, self.trained, self.measured))

    def settings(self, dtype: str) -> dict[str, Any]:
        return dict.fromkeys(self.numbers, jax.ShapeDtypeStruct((), dtype))

    def batch(self, rows: int, dtype: str) -> Batch:
        weight = jax.ShapeDtypeStruct((), dtype)
        return jax.tree.map(
            lambda one: jax.ShapeDtypeStruct((rows, *one.shape), one.dtype),
            Batch(self.x, self.y, weight),  # type: ignore[arg-type]
        )


def key_shape() -> Any:
    return jax.eval_shape(lambda: first_key(0))


def key_or_any(key: Array | None) -> Array:
    """A key for a trace, which takes one even if it does not use it, and the engine has none."""
    return first_key(0) if key is None else key


def check_next_state(before: Any, after: Any, source: str) -> None:
    """Refuse a state that a loop could not carry, or would silently round."""
    if outline(before) != outline(after):
        spell = functools.partial(jax.tree.map, lambda a: f"{a.dtype}{list(a.shape)}")
        raise UsageError(
            f"{source} must give a state with the structure, shapes and kinds of number that it "
            f"started with. It starts as {spell(before)!s:.200}, and becomes {spell(after)!s:.200}."
        )


@dataclasses.dataclass(frozen=True, eq=False)
class BaseLearner(abc.ABC):
    """What the three kinds of sweep share of the engine's `Learner`.

    By default its algorithm is `descent` on `batch_loss`.

    Attributes:
        traces: of the user's functions, by role. "init" takes a key and the traced numbers.
        schedule: the trace of the factor on the rate, if there is one.
    """

    parts: Parts
    shapes: Shapes
    traces: Mapping[Any, Traced]
    optimizer: TracedOptimizer
    schedule: Traced | None

    @property
    @abc.abstractmethod
    def is_random(self) -> bool: ...

    @property
    def sums_over_rows(self) -> bool:
        return False

    @abc.abstractmethod
    def batch_loss(
        self, params: Params, batch: Batch, key: Array | None, settings: Settings
    ) -> tuple[Array, dict[str, Any]]:
        """What a step descends, before the penalties, and the dict that holds any next state."""

    @functools.cached_property
    def algorithm(self) -> Algorithm:
        """What the engine maps. It takes a `Batch`, and all of a run's traced numbers."""

        def loss(params: Params, batch: Batch, key: Array | None, /, **settings: Any) -> Any:
            value, others = self.batch_loss(params, batch, key, settings)
            return value + self.penalty(params, settings), others

        def optimizer(learning_rate: Array, **settings: Any) -> optax.GradientTransformation:
            return self.transformation(settings | {"learning_rate": learning_rate})

        return descent(Objective(self.start, loss), optimizer)

    def init(self, seed: Array, settings: Settings) -> TrainState:
        params, state = self._apart(self.algorithm.init(first_key(seed), **settings))
        tally = jnp.int32(0) if self.parts.counts_mistakes else None
        return TrainState(params, state, averaging.start(params, state, self.parts.averages), tally)

    def step(
        self, state: TrainState, batch: Batch, key: KeyData, settings: Settings, clock: Clock
    ) -> TrainState:
        own = state.params if self.parts.optimizer is None else DescentState(*state[:2])
        typed = None if key is None else as_key(key)
        after = self.algorithm.step(own, batch, typed, **self._scheduled(settings, clock))
        return _moved(state, *self._apart(after), self.tally(state.params, batch, settings), clock)

    def gradient(
        self, params: Params, batch: Batch, key: KeyData, settings: Settings, pieces: int
    ) -> Gradient:
        def loss(trained: Params) -> Array:
            whole = merge(trained, params)
            value = self.batch_loss(whole, batch, None if key is None else as_key(key), settings)[0]
            return value + self.penalty(whole, settings) / pieces

        value, grads = jax.value_and_grad(loss)(trainable(params))
        return Gradient(value, grads, self.tally(params, batch, settings))

    def apply_gradient(
        self, state: TrainState, gradient: Gradient, settings: Settings, clock: Clock
    ) -> TrainState:
        optimizer = self.transformation(self._scheduled(settings, clock))
        after = apply_gradient(optimizer, DescentState(*state[:2]), gradient.value, gradient.grads)
        return _moved(state, *after, gradient.tally, clock)

    def init_optimizer(self, params: Params, settings: Settings) -> Any:
        return self.transformation(settings).init(trainable(params))

    def start(self, key: Array, /, **settings: Any) -> Params:
        """The parameters that a run starts from."""
        params = self.traces["init"](key, self.numbers(settings))
        if (scale := self.parts.applied(settings).get("init_scale")) is None:
            return params
        return merge(optax.tree.scale(scale, trainable(params)), params)

    def penalty(self, params: Params, settings: Settings) -> Any:
        given, penalties = self.parts.applied(settings), {"l2": losses.l2, "l1": losses.l1}
        return sum(given[name] * f(params) for name, f in penalties.items() if name in given)

    def transformation(self, settings: Settings) -> optax.GradientTransformation:
        return self.optimizer.at(self.parts, self.numbers(settings))

    def tally(self, params: Params, batch: Batch, settings: Settings) -> Array | None:
        """What this batch adds to `TrainState.tally`, before the step on it."""
        return None

    def numbers(self, settings: Settings) -> Settings:
        """The settings that the traces take. A solved layer has no rate, so 0 stands in."""
        return {name: ({"learning_rate": 0} | settings)[name] for name in self.shapes.numbers}

    @property
    def params(self) -> Params:
        return self.traces["init"].result

    @property
    def units(self) -> int:
        side = 0 if getattr(self.parts.model, "transposed", False) else -1
        widths = (leaf.shape[side] for leaf in jax.tree.leaves(self.params) if leaf.ndim > 1)
        return max(sum(widths), self.parts.coding.outputs)

    @property
    def layers(self) -> int:
        return sum(leaf.ndim > 1 for leaf in jax.tree.leaves(self.params))

    @property
    def is_plain(self) -> bool:
        return self.parts.model is not None and self.parts.optimizer in (None, optax.sgd)

    @property
    def has_steady_optimizer(self) -> bool:
        """Whether small steps show that a run has come to rest.

        An optimizer of the user's that has a state may hide a schedule or noise in it.
        """
        return self.optimizer.is_stateless or self.parts.optimizer in OPTIMIZERS.values()

    @property
    def searches(self) -> bool:
        return self.optimizer.searches

    @property
    def seed_sets_start(self) -> bool:
        return self.traces["init"].depends_on(0)

    @functools.cached_property
    def computation(self) -> Traced:
        """One run's start and step. Unlike `traces`, it takes in what still runs as Python."""

        def run(seed: Array, settings: Settings, batch: Batch, key: KeyData, clock: Clock) -> Any:
            return self.step(self.init(seed, settings), batch, key, settings, clock)

        dtype, number = self.parts.dtype, jax.ShapeDtypeStruct((), self.parts.dtype)
        batch = self.shapes.batch(min(self.shapes.trained, default=1), dtype)
        key = jax.ShapeDtypeStruct((2,), jnp.uint32) if self.is_random else None
        settings = self.shapes.settings(dtype) | {"method": number}
        clock = Clock(number, number)  # type: ignore[arg-type]
        with precision(dtype):
            return trace(run, jax.ShapeDtypeStruct((), jnp.uint32), settings, batch, key, clock)

    def for_batches(self, sizes: tuple[int, ...]) -> "BaseLearner":
        """This learner, ready to step on batches of these sizes."""
        return self

    def check_unchanged(self) -> None:
        """Refuse to train again if the little that still runs as Python now computes otherwise."""
        if dataclasses.replace(self).computation.digest != self.computation.digest:
            raise UsageError(CHANGED)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseLearner) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @functools.cached_property
    def _identity(self) -> tuple[Any, ...]:
        return type(self), self.computation, self.shapes.numbers, *self.traces.values()

    def _apart(self, state: Any) -> tuple[Params, Any]:
        """The algorithm's state as parameters and an optimizer's state, which may be empty."""
        return (state, ()) if self.parts.optimizer is None else state

    def _scheduled(self, settings: Settings, clock: Clock) -> Settings:
        if self.schedule is None:
            return settings
        rate = settings["learning_rate"] * self.schedule(clock.step / clock.steps)
        return settings | {"learning_rate": rate}


def _moved(
    old: TrainState, params: Params, state: Any, tally: Array | None, clock: Clock
) -> TrainState:
    average = old.average and averaging.update(old.average, params, state, clock.step + 1)
    return TrainState(
        params, state, average, None if tally is None or old.tally is None else old.tally + tally
    )
