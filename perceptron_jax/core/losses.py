"""Losses of one example, and the penalties.

With score f = w·x + b and label y = ±1, the margin m = y·f is positive when the example is on
the right side. Nothing here is reduced over examples, and no gradient is written by hand.
"""

from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from perceptron_jax.core import models
from perceptron_jax.core.params import Params, weights_of
from perceptron_jax.errors import UsageError, choose


def perceptron(score: Array, label: Array) -> Array:
    """The perceptron criterion, max(0, −m) (Rosenblatt 1958).

    A tie must be a full update, or zero weights would never move. At m = 0 `jax.grad` gives 0
    for `relu` and ½ for `jnp.maximum`; this `where` gives the whole slope, and lets NaN through.
    """
    margin = _margin(score, label)
    return jnp.where(margin > 0, 0, -margin)


def hinge(score: Array, label: Array) -> Array:
    """The hinge loss, max(0, 1 − m) (Cortes and Vapnik 1995). At m = 1 it still pushes."""
    margin = _margin(score, label)
    return jnp.where(margin > 1, 0, 1 - margin)


def log(score: Array, label: Array) -> Array:
    """Log-loss, log(1 + e^−m): the binary cross-entropy of sigmoid(f).

    It is computed as max(0, −m) + log(1 + e^−|m|), which cannot overflow, and whose gradient
    needs one exponential and no logarithm.
    """
    margin = _margin(score, label)
    return perceptron(score, label) + jnp.log1p(jnp.exp(jnp.where(margin > 0, -margin, margin)))


def softmax(scores: Float[Array, " classes"], one_hot: Float[Array, " classes"]) -> Array:
    """Categorical cross-entropy, log Σₖ e^fₖ − f_y."""
    chex.assert_rank(scores, 1)
    chex.assert_equal_shape([scores, one_hot])
    shifted = scores - jax.lax.stop_gradient(scores.max())
    return jnp.log(jnp.exp(shifted).sum()) - (one_hot * shifted).sum()


def mse(prediction: Array, target: Array) -> Array:
    """The squared error, (f − y)²."""
    chex.assert_shape(jnp.asarray(prediction), jnp.shape(target))
    return jnp.square(prediction - target)


def l2(params: Params) -> Array:
    """½‖w‖², biases left out."""
    return sum(jnp.square(w).sum() for w in weights_of(params)) / jnp.array(2)


def l1(params: Params) -> Array:
    """‖w‖₁, biases left out. As w·sign(w) its gradient at 0 is 0, where `jnp.abs` gives 1."""
    return jnp.asarray(sum((w * jnp.sign(w)).sum() for w in weights_of(params)))


def _margin(score: Array, label: Array) -> Array:
    """y·f. Scores of shape (n, 1) against labels of shape (n,) raise, and do not broadcast."""
    chex.assert_shape(jnp.asarray(score), jnp.shape(label))
    return jnp.multiply(label, score)


class Loss(NamedTuple):
    """A loss of one example, and how to read the scores that it trains.

    Attributes:
        function: `(score, target) -> loss` on scalars. The target is ±1 for classes, which
            are learned one against the rest, and the number itself in regression.
        output: turns raw scores into the model's output. With `jax.nn.sigmoid` or
            `jax.nn.softmax` a model gives probabilities.
        joint: the function takes all the scores at once, with a one-hot or vector target.
        collapses: shrinking all scores towards zero lowers the loss, whatever the errors.
        task: "classification" or "regression", if the loss is for one of them. A loss for
            regression also fits the ±1 of classes, when that task is asked for.
        degree: scaling scores and targets by c scales the loss by c to this power, if it has
            one. It brings the loss on a standardised target back to the target's units.

    Examples:
        >>> import jax, optax, perceptron_jax as pj
        >>> loss = pj.Loss(optax.softmax_cross_entropy, jax.nn.softmax, joint=True)
        >>> loss.link
        'softmax'
    """

    function: Callable[..., Array]
    output: Callable[[Array], Array] = models.linear
    joint: bool = False
    collapses: bool = False
    task: str | None = None
    degree: int = 0

    @property
    def link(self) -> str | None:
        """How scores become probabilities, if they do."""
        links: dict[object, str] = {jax.nn.sigmoid: "sigmoid", jax.nn.softmax: "softmax"}
        return links.get(self.output)


LOSSES = {
    "perceptron": Loss(perceptron, models.step, collapses=True, task="classification"),
    "hinge": Loss(hinge, models.step, task="classification"),
    "log": Loss(log, jax.nn.sigmoid, task="classification"),
    "softmax": Loss(softmax, jax.nn.softmax, joint=True, task="classification"),
    "mse": Loss(mse, task="regression", degree=2),
}


def as_loss(method: str | Loss | Callable[..., Array]) -> Loss:
    """A `Loss` from its name in `LOSSES`, or from its bare function."""
    if isinstance(method, str):
        return choose("method", method, LOSSES)
    if isinstance(method, Loss):
        return method
    if not callable(method):
        raise UsageError("method must be a name, a Loss, a function, or a list or dict of those.")
    return next((loss for loss in LOSSES.values() if loss.function is method), Loss(method))
