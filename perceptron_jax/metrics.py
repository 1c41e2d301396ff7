"""What is measured on a run's weights: sums over rows, which the host turns into means."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from perceptron_jax.batches import Block
from perceptron_jax.learner import Learner, over_examples
from perceptron_jax.models import Params


class Sums(NamedTuple):
    """Weighted sums over rows. An error is a wrong class, or a squared residual.

    Attributes:
        unsafe: the training rows whose margin is not strictly positive.
        idle_loss: the training loss of a model whose every score is zero.
        size: the training scores' absolute values.
        part_error: the held-out error in each part of the rows.
    """

    train_weight: Array
    train_loss: Array
    train_error: Array
    unsafe: Array
    idle_loss: Array
    size: Array | None
    val_weight: Array | None
    val_loss: Array | None
    val_error: Array | None
    part_error: Float[Array, " parts"] | None


def measure(learner: Learner, params: Params, block: Block, parts: int = 0) -> Sums:
    """One run's sums over one block of rows."""

    def example(x: Array, y: Array) -> tuple[Array, ...]:
        scores, target = learner.scores(params, x), learner.target(y, x.dtype)
        return (
            learner.example_loss(scores, target),
            error(learner, scores, y),
            _is_unsafe(learner, scores, target).astype(x.dtype),
            learner.example_loss(jnp.zeros_like(scores), target),
            jnp.abs(scores).sum(),
        )

    loss, wrong, unsafe, idle_loss, size = over_examples(example, block.batch)
    train, held = block.batch.weight, block.held_out
    part_error = None
    if parts and held is not None and block.part is not None:
        part_error = jax.ops.segment_sum(_weighted(wrong, held), block.part, parts)
    return Sums(
        train_weight=train.sum(),
        train_loss=_weighted(loss, train).sum(),
        train_error=_weighted(wrong, train).sum(),
        unsafe=_weighted(unsafe, train).sum(),
        idle_loss=_weighted(idle_loss, train).sum(),
        size=_weighted(size, train).sum() if learner.loss.collapses else None,
        val_weight=None if held is None else held.sum(),
        val_loss=None if held is None else _weighted(loss, held).sum(),
        val_error=None if held is None else _weighted(wrong, held).sum(),
        part_error=part_error,
    )


def predicted_class(scores: Float[Array, " outputs"]) -> Array:
    """The step function for one score; the first of the highest for several."""
    if scores.size == 1:
        return (scores.reshape(()) >= 0).astype(jnp.int32)
    # Two plain reductions vectorise across runs, where `argmax` does not.
    return jnp.where(scores == scores.max(), jnp.arange(scores.size), scores.size).min()


def error(learner: Learner, scores: Float[Array, " outputs"], y: Array) -> Array:
    if not learner.classes:
        return jnp.square(scores.reshape(()) - y)
    return (predicted_class(scores) != y).astype(scores.dtype)


def _is_unsafe(learner: Learner, scores: Array, target: Array) -> Array:
    if not learner.classes:
        return jnp.array(True)
    if learner.loss.joint:
        rival = jnp.where(target > 0, -jnp.inf, scores).max()
        return ~((scores * target).sum() > rival)
    return ~(scores * target > 0).all()


def _weighted(values: Array, weight: Array) -> Array:
    """A product in which a row of weight 0 adds nothing, even if its value overflowed."""
    return jnp.where(weight > 0, values * weight, 0)
