"""A learner whose functions have been traced, so that nothing done in Python later can alter it."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from perceptron_jax.core import reference
from perceptron_jax.core.learner import Batch, Learner, Settings
from perceptron_jax.core.losses import Loss
from perceptron_jax.core.params import Params
from perceptron_jax.core.precision import precision
from perceptron_jax.core.tracing import Traced, trace
from perceptron_jax.errors import UsageError


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TracedLearner(Learner):
    """What `checks.check` makes of a `Learner`. Two are equal if their runs compute the same.

    Attributes:
        example: the shape and type of one row, which is all that its model takes.
        traced_settings: the names of the numbers that its functions are given.
        traces: by "init", "apply", "apply with key", each `Loss`, "schedule", "optimizer init"
            and "optimizer update".
        needs_objective: its optimizer calls the objective again, as a line search does. The
            objective differs with each batch, so that optimizer's update runs as Python.
    """

    example: jax.ShapeDtypeStruct
    traced_settings: tuple[str, ...]
    traces: Mapping[str | Loss, Traced]
    needs_objective: bool

    @property
    def params(self) -> Params:
        """The shapes of one run's parameters."""
        return self.traces["init"].result

    @property
    def seed_sets_start(self) -> bool:
        return self.traces["init"].depends_on(0)

    @property
    def is_random(self) -> bool:
        return "apply with key" in self.traces

    def init_params(self, seed: Any, features: int, settings: Settings) -> Params:
        return self.traces["init"](seed, self._numbers(settings))

    def scores(
        self, params: Params, x: Array, settings: Settings, key: Array | None = None
    ) -> Array:
        apply = self.traces["apply" if key is None else "apply with key"]
        return apply(params, x, self._numbers(settings), key)

    def loss_value(self, loss: Loss, scores: Array, target: Array, settings: Settings) -> Array:
        return self.traces[loss](scores, target, self._numbers(settings))

    def rate_factor(self, progress: Array) -> Array:
        return self.traces["schedule"](progress)

    def transformation(self, settings: Settings) -> optax.GradientTransformationExtraArgs:
        if self.needs_objective:
            return super().transformation(settings)
        numbers = self._numbers(settings)

        def init(params: Params) -> optax.OptState:
            return self.traces["optimizer init"](numbers["learning_rate"], numbers, params)

        def update(grads: Any, state: Any, params: Any = None, **extra_args: Any) -> Any:
            value = extra_args.get("value", 0)
            return self.traces["optimizer update"](grads, state, params, value, numbers)

        return optax.GradientTransformationExtraArgs(init, update)

    @functools.cached_property
    def computation(self) -> Traced:
        """One run's start, step and prediction, which are all that its results depend on."""

        def run(seed: Array, settings: Settings, batch: Batch, clock: reference.Clock) -> Any:
            start = reference.init_state(self, seed, self.example.size, settings)
            after = reference.train_step(self, start, batch, settings, clock)
            scores = self.scores(after.result, batch.x[0], settings)
            return after, self.example_loss(scores, self.target(batch.y[0]), settings)

        shaped, number = jax.ShapeDtypeStruct, jax.ShapeDtypeStruct((), self.dtype)
        batch: list[Any] = [
            shaped((1, *self.example.shape), self.example.dtype),
            shaped((1,), jnp.int32) if self.classes else shaped((1, self.targets), self.dtype),
            shaped((1,), self.dtype),
            shaped((1, 2), jnp.uint32) if self.is_random else None,
        ]
        settings = dict.fromkeys(("method", *self.traced_settings), number)
        clock = reference.Clock(number, number)  # type: ignore[arg-type]
        with precision(self.dtype):
            return trace(run, shaped((), jnp.uint32), settings, Batch(*batch), clock)

    def check_unchanged(self) -> None:
        """Refuse to train again if the little that still runs as Python now computes otherwise."""
        if dataclasses.replace(self).computation.digest != self.computation.digest:
            raise UsageError(
                "A custom rule for a gradient, or an optimizer that calls the objective, reads a "
                "value that has changed since these runs were trained. Restore the value, or bind "
                "it with functools.partial and sweep again."
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TracedLearner) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple[Any, ...]:
        """The computation, and the traits that decide how a run is measured and when it stops."""
        losses = tuple((loss.joint, loss.collapses) for loss in self.all_losses)
        return self.computation, self.traced_settings, self.classes, self.is_trick, losses

    def _numbers(self, settings: Settings) -> dict[str, Any]:
        """A layer that is solved has no learning rate, and nothing reads the 0 that stands in."""
        return {name: ({"learning_rate": 0} | settings)[name] for name in self.traced_settings}
