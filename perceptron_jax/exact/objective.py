"""The mean loss of a linear layer, with its gradient and curvature.

JAX differentiates the loss with respect to the scores. The layer's own products are left to
NumPy, so one small compiled program serves every fold, rank and penalty.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perceptron_jax.core.losses import Loss
from perceptron_jax.core.supervised import Coding, example_loss
from perceptron_jax.engine import program
from perceptron_jax.engine.program import Optimisation
from perceptron_jax.engine.tracing import Traced, trace
from perceptron_jax.exact.basis import Rows


class Derivatives(NamedTuple):
    """Compiled functions of a slab's scores [outputs, rows], targets and weights.

    Attributes:
        first: each row's weighted loss, and its gradient.
        second: for one more argument k, column k of each row's Hessian.
    """

    first: Callable[..., Any]
    second: Callable[..., Any]


class Part(NamedTuple):
    """The outputs that are solved together: all of them under softmax, and otherwise one.

    Attributes:
        dtype: in which its products are computed.
    """

    loss: Loss
    coding: Coding
    dtype: str


def differentiate(part: Part, rows: int, device: Any, level: Optimisation) -> Derivatives:
    def loss(scores: Array, y: Array, weight: Array) -> Array:
        target = part.coding.target(y, part.dtype)
        return weight * example_loss(part.loss, part.coding, scores, target)

    scores, number = np.zeros(part.coding.outputs, part.dtype), np.zeros((), part.dtype)
    return _compiled(trace(loss, scores, number, number), rows, device, level)


@functools.lru_cache(maxsize=64)
def _compiled(traced: Traced, rows: int, device: Any, level: Optimisation) -> Derivatives:
    row = traced.program.in_avals[0]

    def loss(scores: Array, y: Array, weight: Array) -> Array:
        return traced(scores, y, weight)

    def column(scores: Array, y: Array, weight: Array, k: Array) -> Array:
        unit = (jnp.arange(row.size) == k).astype(scores.dtype)
        return jax.jvp(lambda scores: jax.grad(loss)(scores, y, weight), (scores,), (unit,))[1]

    shaped = functools.partial(
        jax.ShapeDtypeStruct, sharding=jax.sharding.make_single_device_sharding(device)
    )
    shapes = [shaped(shape, row.dtype) for shape in ((row.size, rows), (rows,), (rows,))]
    jit = functools.partial(jax.jit, compiler_options=program.options(device.platform, level))
    first = jit(jax.vmap(jax.value_and_grad(loss), -1, -1))
    second = jit(jax.vmap(column, (-1, -1, -1, None), -1))
    index = shaped((), np.int32)
    return Derivatives(first.lower(*shapes).compile(), second.lower(*shapes, index).compile())


class Point(NamedTuple):
    """Weights [outputs, features], with the mean loss there and its gradient, unpenalised."""

    weights: np.ndarray
    loss: float
    gradient: np.ndarray


class MeanLoss(NamedTuple):
    """A loss on some rows. Sums over slabs are in float64, whatever the slabs are in."""

    derivatives: Derivatives
    slabs: list[Rows]

    def at(self, weights: np.ndarray) -> Point:
        loss, gradient = 0.0, np.zeros_like(weights)
        for x, arguments in self._scored(weights):
            losses, slopes = map(np.asarray, self.derivatives.first(*arguments))
            loss += losses.sum(dtype=float)
            gradient += slopes @ x.T
        return Point(weights, loss, gradient)

    def hessian(self, weights: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The Hessian among the weights of the mask `chosen`."""
        outputs, features = np.nonzero(chosen)
        ends = np.cumsum([0, *chosen.sum(1)])
        result = np.zeros((len(outputs), len(outputs)))
        for x, arguments in self._scored(weights):
            x = x if chosen.all() and len(weights) == 1 else x[features]
            for k, (start, end) in enumerate(itertools.pairwise(ends)):
                bend = np.asarray(self.derivatives.second(*arguments, np.int32(k)))
                bent = x[:end] * (bend[outputs[:end]] if k else bend[0])
                result[start:end, :end] += x[start:end] @ bent.T
        return np.tril(result) + np.tril(result, -1).T

    def mean_hessian(self, weights: np.ndarray) -> np.ndarray:
        """The Hessian with respect to the scores, averaged over the rows."""
        result = np.zeros((len(weights), len(weights)))
        for _, arguments in self._scored(weights):
            for k in range(len(weights)):
                result[k] += np.asarray(self.derivatives.second(*arguments, np.int32(k))).sum(1)
        return result

    def separates(self, weights: np.ndarray) -> bool:
        """Whether every row's own class has the strictly highest score."""
        for _, (scores, y, _) in self._scored(weights):
            scores = np.vstack([-scores, scores]) if len(scores) == 1 else scores
            if ((scores >= scores[y.astype(int), np.arange(len(y))]).sum(0) > 1).any():
                return False
        return True

    def _scored(self, weights: np.ndarray) -> Iterator[tuple[np.ndarray, tuple[np.ndarray, ...]]]:
        weights = weights.astype(self.slabs[0].x.dtype)
        return ((x, (weights @ x, y, weight)) for x, y, weight in self.slabs)
