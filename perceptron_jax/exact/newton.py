"""Steps under an L2 penalty: Newton's, with L-BFGS updates between two computed Hessians."""

import collections
from collections.abc import Callable

import numpy as np
from numpy.linalg import norm

from perceptron_jax.exact.objective import MeanLoss, Point

# With more weights than this, softmax's Hessian is approximated by giving every row the mean
# curvature.
_MOST_EXACT = 256
# How many past steps L-BFGS remembers.
_MEMORY = 20


def damped(hessian: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Make a Hessian positive definite, by adding a bound on its rounding error to the diagonal."""
    diagonal, eps = np.abs(np.diag(hessian)), float(np.finfo(dtype).eps)
    return hessian + np.diag(64 * eps * (diagonal + 1e-3 * diagonal.max(initial=0)) + 1e-15)


class Newton:
    """Proposes steps, and keeps what it learns of the curvature from one penalty to the next.

    The Hessian is recomputed once the steps taken since the last one have cost as much as computing
    it does. In between, L-BFGS updates correct it.
    """

    def __init__(self, objective: MeanLoss, outputs: int) -> None:
        self._objective, features = objective, len(objective.slabs[0].x)
        self._is_exact = outputs == 1 or outputs * features <= _MOST_EXACT
        # Estimate the cost of one Hessian, as a number of steps. It is lower on few rows, where
        # Python's overhead dominates the cost of both.
        rows = sum(len(slab.weight) for slab in objective.slabs)
        cost = features * outputs**1.5 / (8 if rows > 10_000 else 32)
        self._patience = cost if self._is_exact else outputs
        self._pairs: collections.deque[tuple[np.ndarray, ...]] = collections.deque(maxlen=_MEMORY)
        self._age = np.inf
        self._l2: np.ndarray | None = None

    def forget(self) -> bool:
        """Force a new Hessian at the next step. Returns whether the current one was out of date."""
        was_stale, self._age = self._age > 0, np.inf
        self._pairs.clear()
        return was_stale

    def learn(self, before: Point, after: Point) -> None:
        s, y = after.weights - before.weights, after.gradient - before.gradient
        # If the Hessian predicted the change in the gradient, as it always does for squared error,
        # it is still accurate. The step then needs no update, and does not count towards its age.
        if not self._is_exact or norm(self._hessian @ s.ravel() - y.ravel()) > 1e-4 * norm(y):
            self._pairs.append((s, y))
            self._age += 1

    def step(self, weights: np.ndarray, gradient: np.ndarray, l2: np.ndarray) -> np.ndarray:
        """Compute a step. `gradient` includes the penalty, of strength `l2` for each feature."""
        if self._age >= self._patience:
            self._refresh(weights)
        if self._l2 is not l2:
            self._l2, self._solve = l2, self._inverse(l2)
        penalised = ((s, y + l2 * s) for s, y in self._pairs)
        pairs = [(s, y, bend) for s, y in penalised if (bend := np.vdot(s, y)) > 0]
        # The two-loop recursion (Nocedal 1980).
        step, shares = -gradient, []
        for s, y, bend in reversed(pairs):
            shares.append(np.vdot(s, step) / bend)
            step -= shares[-1] * y
        step = self._solve(step)
        if pairs and not self._is_exact:
            _, y, bend = pairs[-1]
            step *= bend / np.vdot(y, self._solve(y))
        for (s, y, bend), share in zip(pairs, reversed(shares), strict=True):
            step += (share - np.vdot(y, step) / bend) * s
        # Adding one vector to every output's weights does not change softmax, so remove that
        # component from the step.
        return step - step.mean(0) if len(step) > 1 else step

    def _refresh(self, weights: np.ndarray) -> None:
        self._l2, self._age, self._shape = None, 0, weights.shape
        if self._is_exact:
            self._pairs.clear()
            self._hessian = self._objective.hessian(weights, np.ones(weights.shape, bool))
        else:
            self._hessian = self._objective.mean_hessian(weights)

    def _inverse(self, l2: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        hessian, outputs, dtype = self._hessian, self._shape[0], self._objective.slabs[0].x.dtype
        # Softmax has no curvature along a shift that all outputs share. Add some, so that the
        # Hessian can be inverted. The amount does not matter, because `step` removes that shift.
        if outputs > 1:
            size = np.diag(hessian).reshape(outputs, -1).mean(0)
            hessian = hessian + np.kron(np.full((outputs, outputs), 1 / outputs), np.diag(size))
        hessian = damped(hessian, dtype)
        if self._is_exact:
            inverse = np.linalg.inv(hessian + np.diag(np.tile(l2, outputs)))
            return lambda vector: (inverse @ vector.ravel()).reshape(vector.shape)
        # The approximate Hessian is [outputs, outputs]. Its other Kronecker factor, over the
        # features, is the identity because they are whitened.
        bends, axes = np.linalg.eigh(hessian)
        bends = np.abs(bends)[:, None] + l2
        return lambda vector: axes @ (axes.T @ vector / bends)
