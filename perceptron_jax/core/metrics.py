"""Metrics: functions `f(scores, y)` of one example, whose mean over each split is recorded.

`scores` is a scalar where the model has one output. `y` is the class index, or the target.
"""

import dataclasses
import re
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from perceptron_jax.errors import choose

Metric = Callable[..., Array]


def predicted_class(scores: Float[Array, " outputs"]) -> Array:
    """The step function for one score; the first of the highest for several."""
    if scores.size == 1:
        return (scores.reshape(()) >= 0).astype(jnp.int32)
    # Two plain reductions vectorise across runs, where `argmax` does not.
    return jnp.where(scores == scores.max(), jnp.arange(scores.size), scores.size).min()


@dataclasses.dataclass(frozen=True)
class TopK:
    """Whether the true class is among the k highest scores. A tie goes to the earlier class."""

    k: int

    def __call__(self, scores: Array, y: Array) -> Array:
        if scores.size == 1:
            return (predicted_class(scores) == y) | (self.k > 1)
        classes = jnp.arange(scores.size)
        own = jnp.where(classes == y, scores, 0).sum()
        return (~(scores <= own) | ((scores == own) & (classes < y))).sum() < self.k


def auc(scores: Float[Array, "rows outputs"], y: Array, weight: Array) -> Array:
    """The area under the ROC curve: the chance that a positive row outscores a negative one.

    Unlike the other metrics it takes a whole split. With several classes it is the mean over
    those present, each against the rest by its softmax probability. With several labels to a
    row it is the mean over the labels.
    """

    def against_rest(score: Array, positive: Array) -> Array:
        own, rest = jnp.where(y == positive, weight, 0), jnp.where(y == positive, 0, weight)
        ranked, own, rest = jax.lax.sort((score, own, rest), num_keys=1)
        below = jnp.concatenate([jnp.zeros(1, rest.dtype), jnp.cumsum(rest)])
        ties = (below[jnp.searchsorted(ranked, ranked, side)] for side in ("left", "right"))
        return (own * sum(ties)).sum() / (2 * own.sum() * rest.sum())

    if y.ndim == 2:
        each = jax.vmap(lambda score, y: auc(score[:, None], y, weight), 1)(scores, y)
        return jnp.nanmean(each)
    if scores.shape[1] == 1:
        return against_rest(scores[:, 0], jnp.int32(1))
    classes = jnp.arange(scores.shape[1])
    return jnp.nanmean(jax.vmap(against_rest, (1, 0))(jax.nn.log_softmax(scores), classes))


METRICS: dict[str, Metric] = {"auc": auc, "top5": TopK(5)}


def by_name(name: str) -> Metric:
    """An entry of `METRICS`, or top-k accuracy for any k."""
    found = re.fullmatch(r"top([1-9]\d{0,5})", name)
    return TopK(int(found[1])) if found else choose("metric", name, METRICS)
