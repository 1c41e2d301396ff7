"""Solve for a series of penalties, strongest first, starting each from the previous minimum."""

from typing import NamedTuple

import numpy as np

from perceptron_jax.exact.basis import Basis
from perceptron_jax.exact.lasso import lasso_step
from perceptron_jax.exact.newton import Newton
from perceptron_jax.exact.objective import MeanLoss, Point

# A run has converged when its Newton decrement gᵀH⁻¹g, divided by the number of weights, is at most
# tolerance² times the objective. This test does not depend on the units of features or target.
TOLERANCES = {"float32": 1e-5, "float64": 1e-8}
MOST_ITERATIONS = 1000
_HALVINGS = 40


class Solution(NamedTuple):
    point: Point
    iterations: int
    converged: bool


class Path:
    """The minima of one objective. Each call of `solve` starts where the last one ended."""

    def __init__(self, objective: MeanLoss, basis: Basis, outputs: int, tolerance: float) -> None:
        self._objective, self._basis, self._tolerance = objective, basis, tolerance
        self._newton = None if basis.axes is None else Newton(objective, outputs)
        self._origin = self._point = objective.at(np.zeros((outputs, len(basis.lengths))))
        self._eps = float(np.finfo(objective.slabs[0].x.dtype).eps)

    @property
    def first_loss(self) -> float:
        """The loss at zero weights."""
        return self._origin.loss

    def restart(self) -> None:
        self._point = self._origin
        if self._newton:
            self._newton.forget()

    def separates(self) -> bool:
        return self._objective.separates(self._point.weights)

    def solve(self, l2: float, l1: float) -> Solution:
        penalties = l2 * self._basis.lengths**2, l1 * self._basis.lengths
        for iteration in range(1, MOST_ITERATIONS + 1):
            moved, converged = self._iterate(*penalties)
            if converged or not (moved or (self._newton and self._newton.forget())):
                return Solution(self._point, iteration, converged)
        return Solution(self._point, MOST_ITERATIONS, False)

    def _iterate(self, l2: np.ndarray, l1: np.ndarray) -> tuple[bool, bool]:
        """Halve a step until it lowers the objective. Returns (moved, converged)."""

        def value(point: Point) -> float:
            return point.loss + (l2 / 2 * point.weights**2 + l1 * np.abs(point.weights)).sum()

        def slope(point: Point) -> float:
            return np.vdot(point.gradient + l2 * point.weights, step) + kink

        old = self._point
        gradient = old.gradient + l2 * old.weights
        if self._newton:
            step = self._newton.step(old.weights, gradient, l2)
        else:
            step = lasso_step(self._objective, old.weights, gradient, l2, l1)
        kink = (l1 * (np.abs(old.weights + step) - np.abs(old.weights))).sum()
        before, decrement = value(old), -slope(old)
        # Near 0, the objective's rounding error is set by the loss at zero weights. So put a floor
        # under its size, or the test of convergence could never pass.
        size = max(before, 1e5 * self._eps * self._origin.loss)
        converged = abs(decrement) <= self._tolerance**2 * step.size * size
        for length in 0.5 ** np.arange((1 if converged else _HALVINGS) * (decrement > 0)):
            new = self._objective.at(old.weights + length * step)
            gain = before - value(new)
            # If rounding hides the gain, judge the step by its slope (Hager and Zhang 2005).
            is_level = gain >= -16 * self._eps * self._origin.loss and slope(new) <= 0.8 * decrement
            if is_level or gain >= 1e-4 * length * decrement:
                # The step that converges is so short that its change in gradient is mostly
                # rounding, so it is not used to update the curvature.
                if self._newton and not converged:
                    self._newton.learn(old, new)
                self._point = new
                return True, converged
        return False, converged
