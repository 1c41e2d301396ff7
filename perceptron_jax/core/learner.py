"""What one run minimises, and with what: a model, a loss and an optimizer, or the trick."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, UInt32

from perceptron_jax.core import losses, optimizers
from perceptron_jax.core.models import ModelLike, Perceptron
from perceptron_jax.core.params import Params, cast_params
from perceptron_jax.errors import UsageError

# A run's numbers by name, which may be traced.
Settings = dict[str, Array]
# The settings that a learner applies itself. Any other needs a `Route` to have an effect.
COMMON_SETTINGS = ("learning_rate", "l2", "l1", "init_scale", "weight_decay", "method")


class Route(NamedTuple):
    """Says that one of a run's functions is given a setting.

    Attributes:
        function: "init", "apply", "loss", "optimizer", or such as "metric top2" and "probe size".
        parameter: the function's own name for it.
        setting: its name among the run's settings or the learner's options.
    """

    function: str
    parameter: str
    setting: str


class Batch(NamedTuple):
    """Rows, each with its share of the mean, and with a key's data if the model draws numbers."""

    x: Array
    y: Array
    weight: Float[Array, " rows"]
    key: UInt32[Array, "rows 2"] | None = None


@dataclasses.dataclass(frozen=True)
class Learner:
    """Everything static about how a run learns. Its methods are pure, and are for one run.

    Attributes:
        loss: what is descended. The trick has none, and only reports this one.
        optimizer: a factory of optax transformations, or None for the trick.
        classes: how many there are, or 0 in regression.
        targets: how many numbers a regression predicts.
        schedule: gives a factor on the rate from the share of training done.
        averages: report the mean of the weights over all steps.
        alternatives: further losses, which the setting `method` numbers from 1. Runs that
            differ only in their loss then share one compilation and every batch.
        options: settings that cannot be traced, such as Booleans and counts, as (name, value).
        routes: which function is given which setting.
        extra_args: what the optimizer's `update` is given beside the gradient.
    """

    model: ModelLike
    loss: losses.Loss
    optimizer: optimizers.Optimizer | None
    classes: int
    targets: int = 1
    dtype: str = "float32"
    schedule: optimizers.Schedule | None = None
    averages: bool = False
    alternatives: tuple[losses.Loss, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()
    routes: tuple[Route, ...] = ()
    extra_args: tuple[str, ...] = ("value", "grad", "value_fn")

    @property
    def all_losses(self) -> tuple[losses.Loss, ...]:
        return (self.loss, *self.alternatives)

    @property
    def is_trick(self) -> bool:
        return self.optimizer is None

    @property
    def is_random(self) -> bool:
        """Whether the model draws random numbers while it trains, as dropout does."""
        return "key" in keywords(self.model.apply, 2)

    @property
    def outputs(self) -> int:
        """Two classes share one score, unless the loss wants a score for each."""
        if not self.classes:
            return self.targets
        return self.classes if self.classes > 2 or self.loss.joint else 1

    def init_params(self, seed: Any, features: int, settings: Settings) -> Params:
        """`model.init(jax.random.key(seed), features, outputs)`, in the working precision."""
        key = jax.random.key(seed, impl="threefry2x32")
        params = self.model.init(key, features, self.outputs, **self.arguments("init", settings))
        return cast_params(params, self.dtype)

    def scores(
        self, params: Params, x: Array, settings: Settings, key: Array | None = None
    ) -> Float[Array, " outputs"]:
        """The model on one example. It is measured with no key."""
        apply = functools.partial(self.model.apply, **self.arguments("apply", settings))
        scores = jnp.asarray(apply(params, x, key=key) if self.is_random else apply(params, x))
        if scores.ndim > 1 or scores.size != self.outputs:
            raise UsageError(
                f"The model gave scores of shape {scores.shape} for one example, where this loss "
                f"and target need ({self.outputs},)."
            )
        return scores.reshape(self.outputs).astype(self.dtype)

    def target(self, y: Array) -> Float[Array, " outputs"]:
        """What each score is compared with: a number, or ±1 against the rest."""
        if not self.classes:
            return y.reshape(self.outputs)
        own = (y == 1).reshape(1) if self.outputs == 1 else jnp.arange(self.outputs) == y
        return jnp.where(own, 1, -1).astype(self.dtype)

    def example_loss(self, scores: Array, target: Array, settings: Settings) -> Array:
        """The loss of one example, under the loss that this run's `method` names."""
        return self.with_own_loss(
            lambda loss, scores: self.loss_value(loss, scores, target, settings), scores, settings
        )

    def loss_value(
        self, loss: losses.Loss, scores: Array, target: Array, settings: Settings
    ) -> Array:
        """One loss of one example: of all its scores jointly, or the sum over them."""
        function = functools.partial(loss.function, **self.arguments("loss", settings))
        if loss.joint:
            value = function(scores, jnp.maximum(target, 0) if self.classes else target)
        elif self.outputs == 1:
            value = function(scores.reshape(()), target.reshape(()))
        else:
            value = jax.vmap(function)(scores, target).sum(0)
        if jnp.ndim(value):
            raise UsageError(f"A loss must give one number an example, not shape {value.shape}.")
        return jnp.asarray(value)

    def with_own_loss(
        self, function: Callable[[losses.Loss, Array], Array], scores: Array, settings: Settings
    ) -> Array:
        """`function(loss, scores)` for the loss that this run's `method` names."""
        if not self.alternatives:
            return function(self.loss, scores)
        result = jnp.zeros((), self.dtype)
        for number, loss in enumerate(self.all_losses):
            # The inner `where` stops the gradient of another loss, which might be 0·∞.
            is_own = settings["method"] == number
            result = jnp.where(is_own, function(loss, jnp.where(is_own, scores, 0)), result)
        return result

    def batch_loss(
        self, params: Params, batch: Batch, settings: Settings, vmap: Callable[..., Any] = jax.vmap
    ) -> Array:
        """The weighted sum of the rows' losses. The engine brings a `vmap` of its own."""

        def loss(x: Array, y: Array, key: Array | None) -> Array:
            key = None if key is None else jax.random.wrap_key_data(key, impl="threefry2x32")
            scores = self.scores(params, x, settings, key)
            return self.example_loss(scores, self.target(y), settings)

        return (vmap(loss)(batch.x, batch.y, batch.key) * batch.weight).sum()

    def penalty(self, params: Params, settings: Settings) -> Any:
        penalties = {"l2": losses.l2, "l1": losses.l1}
        return sum(settings[name] * f(params) for name, f in penalties.items() if name in settings)

    def rate_factor(self, progress: Array) -> Array:
        """The schedule's factor on the rate, once this share of training is done."""
        return jnp.asarray(1 if self.schedule is None else self.schedule(progress), self.dtype)

    def transformation(self, settings: Settings) -> optax.GradientTransformationExtraArgs:
        """The optimizer at this run's rate, with weight decay and the model's rates by layer."""
        assert self.optimizer is not None
        rate, named = settings.get("learning_rate", 0), keywords(self.optimizer, 1)
        given = self.arguments("optimizer", settings)
        if "weight_decay" in settings and "weight_decay" in named:
            given["weight_decay"] = 0.0  # Factories differ in what they decay, and how.
        if "muon_weight_dimension_numbers" in named and getattr(self.model, "transposed", False):
            given.setdefault("muon_weight_dimension_numbers", optimizers.outputs_by_inputs)
        result = self.optimizer(rate, **given)
        if isinstance(self.model, Perceptron) and self.model.scales_by_layer:
            result = self.model.scale_by_layer(result)
        if "weight_decay" in settings:
            result = optimizers.with_weight_decay(result, rate * settings["weight_decay"])
        return optax.with_extra_args_support(result)

    def arguments(self, function: str, settings: Settings) -> dict[str, Any]:
        """The keyword arguments that the `routes` give to one of the run's functions."""
        known = dict(self.options) | settings
        return {r.parameter: known[r.setting] for r in self.routes if r.function == function}


def keywords(function: Callable[..., Any], skip: int) -> set[str]:
    """The names of a function's parameters after the first `skip`; `**` stands for any name."""
    parameters = list(inspect.signature(function).parameters.values())
    return {
        "**" if p.kind == p.VAR_KEYWORD else p.name
        for place, p in enumerate(parameters)
        if p.kind != p.VAR_POSITIONAL and (place >= skip or p.kind > p.VAR_POSITIONAL)
    }
