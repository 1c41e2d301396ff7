"""The perceptron trick: a rule driven by mistakes, with no loss and no gradient."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from perceptron_jax.core.algorithm import Algorithm
from perceptron_jax.core.models import Layer, Perceptron, dense
from perceptron_jax.core.supervised import Coding
from perceptron_jax.errors import UsageError


def trick(
    features: int, classes: int = 2, model: Perceptron | None = None, *, targets: int = 1
) -> Algorithm:
    """The perceptron's own rule: on a mistake, add η·y·(x, 1) to (w, b) (Rosenblatt 1958).

    Args:
        features: how many numbers a row has.
        classes: how many there are. A batch is `(x, y)`, where `y` holds class indices, or −1
            and 1 for two classes. More than two are each learned against the rest. Any other
            label makes the weights NaN.
        model: a single layer, which sets the start and whether there is a bias.
        targets: how many labels of 0 or 1 a row has, if it has several.

    Returns:
        An `Algorithm` with the setting `learning_rate`, which is 1 by default. Its state is the
        model's parameters. It meets the rows of a batch one after another.

    Examples:
        >>> import jax.numpy as jnp, perceptron_jax as pj
        >>> x, y = jnp.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), jnp.array([0, 0, 0, 1])
        >>> [layer] = pj.train(pj.trick(features=2), (x, y), steps=10)
        >>> layer["w"].tolist(), layer["b"].tolist()
        ([[3.0, 2.0]], [-4.0])
    """
    layer, coding = model or Perceptron(), Coding(classes, targets)
    if jnp.ndim(features):
        raise UsageError("The trick takes the number of features, such as x.shape[1], not a row.")
    if layer.hidden:
        raise UsageError("The trick trains a single layer. Hidden layers need a loss, such as log.")

    def init(key: Array) -> list[Layer]:
        return layer.init(key, features, coding.outputs)

    def step(params: list[Layer], batch: Any, key: Array, learning_rate: Any = 1.0) -> list[Layer]:
        x, y = batch
        labels = jax.vmap(coding.unchecked_target)(y)
        # A label of NaN is never a mistake, so it would not reach the weights by itself.
        x = jnp.where(jnp.isnan(labels).any(), jnp.nan, x)
        return learn(params, x, labels, learning_rate)

    return Algorithm(init, step)


def learn(
    params: list[Layer], x: Array, labels: Float[Array, "rows outputs"], rate: Array | float
) -> list[Layer]:
    """`update` on each row in turn."""
    if len(x) == 1:  # A loop of one turn would keep XLA from fusing this step with its neighbours.
        return [update(params[0], x.reshape(-1), labels.reshape(-1), rate)]

    def on_row(layer: Layer, row: tuple[Array, Array]) -> tuple[Layer, None]:
        return update(layer, row[0].reshape(-1), row[1], rate), None

    return [jax.lax.scan(on_row, params[0], (x, labels))[0]]


def mistakes(
    layer: Layer, x: Float[Array, " features"], labels: Float[Array, " outputs"]
) -> Bool[Array, " outputs"]:
    """Which outputs have this example on the wrong side of their line, or on it."""
    chex.assert_shape(labels, layer["w"].shape[:1])
    return labels * dense(layer, x) <= 0


def update(
    layer: Layer,
    x: Float[Array, " features"],
    labels: Float[Array, " outputs"],
    rate: Array | float,
) -> Layer:
    """The rule on one example. Its labels are ±1, one for each output."""
    push = jnp.where(mistakes(layer, x, labels), rate * labels, 0)
    change = {"w": jnp.outer(push, x), "b": push}
    return {name: value + change[name] for name, value in layer.items()}
