"""A model and a loss of one example, which are the usual way to make an `Objective`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from perceptron_jax.core.batches import row_keys
from perceptron_jax.core.losses import Loss, as_loss
from perceptron_jax.core.models import ModelLike, Perceptron, specialised
from perceptron_jax.core.objective import Objective
from perceptron_jax.core.params import Params, cast_params
from perceptron_jax.core.settings import call, declare, keywords
from perceptron_jax.errors import UsageError


class Coding(NamedTuple):
    """How a row's target is set beside the model's scores.

    Attributes:
        classes: how many there are, or 0 in regression.
        targets: how many numbers a regression predicts, or how many labels of 0 or 1 a row has.
        joint: the loss takes all the scores at once, so it wants one for each of two classes too.
    """

    classes: int
    targets: int = 1
    joint: bool = False

    @property
    def has_labels(self) -> bool:
        """Whether a row has several labels, each with a score of its own."""
        return self.classes > 0 and self.targets > 1

    @property
    def outputs(self) -> int:
        if not self.classes or self.has_labels:
            return self.targets
        return self.classes if self.classes > 2 or self.joint else 1

    def target(self, y: Array, dtype: Any = float) -> Float[Array, " outputs"]:
        """What each score is compared with: a number, or ±1 for a class against the rest."""
        if not self.classes:
            return y.reshape(self.outputs)
        if self.outputs == self.targets:
            own = (y == 1).reshape(self.outputs)
        else:
            own = jnp.arange(self.outputs) == y
        return jnp.where(own, 1, -1).astype(dtype)

    def unchecked_target(self, y: Array) -> Float[Array, " outputs"]:
        """`target` of a label that nobody has checked. It is NaN if that is no class.

        Traced code cannot raise an error, and a run that passed over such rows would look sound.
        """
        if not self.classes:
            return self.target(y)
        least = -1 if self.classes == 2 else 0
        is_class = (y == jnp.round(y * 1.0)) & (least <= y) & (y < self.classes)
        return jnp.where(is_class.all(), self.target(jnp.maximum(y, 0)), jnp.nan)

    def checked(self, scores: Any) -> Float[Array, " outputs"]:
        """A model's scores for one example as a vector, if it gave as many as are needed."""
        scores = jnp.asarray(scores)
        if scores.ndim > 1 or scores.size != self.outputs:
            raise UsageError(
                f"The model gave scores of shape {scores.shape} for one example, where this loss "
                f"and target need ({self.outputs},)."
            )
        return scores.reshape(self.outputs)


def example_loss(loss: Loss, coding: Coding, scores: Array, target: Array) -> Array:
    """The loss of one example: of all its scores jointly, or the sum over them."""
    if loss.joint:
        value = loss.function(scores, jnp.maximum(target, 0) if coding.classes else target)
    elif coding.outputs == 1:
        value = loss.function(scores.reshape(()), target.reshape(()))
    else:
        value = jax.vmap(loss.function)(scores, target).sum(0)
    if jnp.ndim(value):
        raise UsageError(f"A loss must give one number an example, not shape {value.shape}.")
    return jnp.asarray(value)


def margin(loss: Loss, scores: Array, target: Array) -> Array:
    """How far an example is on the right side. At 0 or less it counts as a mistake."""
    if not loss.joint:
        return (scores * target).min()
    own, rival = (jnp.where(side, scores, -jnp.inf).max() for side in (target > 0, target < 0))
    return own - rival


def takes_key(model: ModelLike) -> bool:
    """Whether the model draws random numbers while it trains, as dropout does."""
    return "key" in keywords(model.apply, 2)


def supervised(
    example: Any,
    method: str | Loss | Callable[..., Array] = "log",
    model: ModelLike | None = None,
    *,
    classes: int | None = None,
    targets: int = 1,
) -> Objective:
    """The mean loss of a model on a batch `(x, y)`, which is what `run_sweep` descends.

    Args:
        example: one row of `x`. Only its shape and type matter.
        method: a name in `LOSSES`, a `Loss`, or a function `(score, target) -> loss`.
        model: by default a single layer that starts at zero.
        classes: how many there are, with `y` holding their indices; or 0 in regression. By
            default it is 0 for a loss of regression, such as "mse", and otherwise 2. Two classes
            may also be written −1 and 1. Any other label makes the loss NaN.
        targets: how many numbers a regression predicts, or how many labels of 0 or 1 a row has.

    Returns:
        An `Objective` whose settings are those of the model and the loss. Its loss gives a
        number and a dict, which holds the next state of a model that has one.

    Examples:
        >>> import jax.numpy as jnp, optax, perceptron_jax as pj
        >>> x, y = jnp.array([[-1.0], [1.0]]), jnp.array([0, 1])
        >>> rule = pj.descent(pj.supervised(x[0], "hinge"), optax.sgd)
        >>> pj.train(rule, (x, y), steps=1, learning_rate=2.0).params[0]["w"].tolist()
        [[2.0]]
    """
    example, loss = jnp.asarray(example), as_loss(method)
    network = specialised(model or Perceptron(), jax.ShapeDtypeStruct(example.shape, example.dtype))
    if classes is None:
        classes = 0 if loss.task == "regression" else 2
    coding = Coding(classes, targets, loss.joint)
    apply_batch = getattr(network, "apply_batch", None)

    def init(key: Array, **settings: Any) -> Params:
        params = call(network.init, (key, example.size, coding.outputs), settings)
        return cast_params(params, float)

    def mean_loss(
        params: Params, batch: Any, key: Array, training: bool = True, **settings: Any
    ) -> tuple[Array, dict[str, Any]]:
        x, y = batch
        bound = loss._replace(function=lambda *args: call(loss.function, args, settings))

        def scores_of(x: Array, key: Array | None) -> Array:
            given = {"key": key} if takes_key(network) else {}
            return call(network.apply, (params, x), settings | given)

        def loss_of(scores: Array, y: Array) -> Array:
            return example_loss(bound, coding, coding.checked(scores), coding.unchecked_target(y))

        if training and apply_batch:
            scores, state = call(apply_batch, (params, x, key), settings)
            return jax.vmap(loss_of)(scores, y).mean(), {"state": state}
        keys = row_keys(key, len(x)) if training and takes_key(network) else None
        return jax.vmap(loss_of)(jax.vmap(scores_of)(x, keys), y).mean(), {}

    declare(init, keywords(network.init, 3))
    declare(mean_loss, (keywords(network.apply, 2) | keywords(loss.function, 2)) - {"key"})
    return Objective(init, mean_loss)
