"""An algorithm of your own, a source of fresh examples, and a metric to judge it by."""

import jax
import jax.numpy as jnp
from jax import Array

import perceptron_jax as pj

FEATURES = 20
Batch = tuple[Array, Array]


def draw(key: Array) -> Batch:
    """A Gaussian point, labelled by the sign of its first coordinate."""
    x = jax.random.normal(key, (FEATURES,))
    return x, jnp.sign(x[0])


def init(key: Array) -> Array:
    return jnp.zeros(FEATURES)


def step(w: Array, batch: Batch, key: Array, margin: float = 0.0) -> Array:
    """Add each row that is not right by more than the margin, times its label."""
    x, y = batch
    return w + jnp.where(y * (x @ w) <= margin, y, 0) @ x


def error(w: Array, batch: Batch) -> Array:
    """The share of rows that are wrong or on the boundary."""
    x, y = batch
    return jnp.mean(y * (x @ w) <= 0)


perceptron = pj.Algorithm(init, step)
