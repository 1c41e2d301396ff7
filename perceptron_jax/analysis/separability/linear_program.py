"""The linear program behind a verdict of separability, and the budget that keeps it short."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from perceptron_jax.analysis.separability.certificates import Floats, Indices

_OPTIONS: dict[str, bool | int | float | str] = {
    "output_flag": False,
    "presolve": "off",
    "solver": "simplex",
    "simplex_scale_strategy": 0,
    # The tightest values that HiGHS accepts.
    "primal_feasibility_tolerance": 1e-10,
    "dual_feasibility_tolerance": 1e-10,
    "small_matrix_value": 1e-12,
}


class Undecided(Exception):
    """The budget is spent, or floating point cannot settle the question."""


@dataclass
class Budget:
    """The work that is left. It is counted, not timed, so that verdicts do not depend on load.

    The unit is one entry of a matrix read once: about a nanosecond.
    """

    left: int

    def spend(self, work: int) -> None:
        if work > self.left:
            raise Undecided
        self.left -= work


class Solution(NamedTuple):
    """An optimum, good to the solver's tolerance and so still to be verified."""

    weights: Floats
    margin: float
    support: Indices  # the rows with a positive multiplier λ


class MarginProgram:
    """Maximise t subject to z·w ≥ t for every row z, and −1 ≤ w ≤ 1.

    Its dual minimises ‖Σ λ·z‖₁ over λ ≥ 0, Σλ = 1. So either t > 0 and w separates the rows, or
    t = 0 and the multipliers mark a few rows that balance. After rows are added or removed,
    HiGHS's simplex method carries on from the last optimum.
    """

    def __init__(self, columns: int, budget: Budget) -> None:
        # HiGHS is called directly because it imports far faster than scipy.optimize.
        import highspy

        self._budget = budget
        self._entries = 0
        self._optimal = highspy.HighsModelStatus.kOptimal
        self._solver = highspy.Highs()
        for name, value in _OPTIONS.items():
            self._solver.setOptionValue(name, value)
        bounds = np.append(np.ones(columns), np.inf)
        self._solver.addVars(columns + 1, -bounds, bounds)
        self._solver.changeColCost(columns, -1.0)

    def add(self, z: Floats) -> None:
        """Adds rows, each scaled to a largest entry of 1 so that an outlier cannot dominate."""
        sizes = np.abs(z).max(axis=1, keepdims=True, initial=0.0)
        matrix = np.column_stack([z / np.where(sizes > 0, sizes, 1.0), -np.ones(len(z))])
        rows, columns = np.nonzero(matrix)
        starts = np.searchsorted(rows, np.arange(len(z)))
        self._entries += len(rows)
        self._solver.addRows(
            len(z),
            np.zeros(len(z)),
            np.full(len(z), np.inf),
            len(rows),
            starts.astype(np.int32),
            columns.astype(np.int32),
            matrix[rows, columns],
        )

    def remove(self, row: int) -> None:
        """Lifts one row's constraint. The row stays in the program, so no row is renumbered."""
        self._solver.changeRowBounds(row, -np.inf, np.inf)

    def solve(self) -> Solution:
        """The optimum. Raises `Undecided` if the budget runs out or the solver fails."""
        iteration_cost = 10_000 + 8 * self._entries
        self._budget.spend(10 * iteration_cost)
        limit = min(self._budget.left // iteration_cost, 2**31 - 1)
        self._solver.setOptionValue("simplex_iteration_limit", limit)
        self._solver.run()
        iterations = self._solver.getInfo().simplex_iteration_count
        self._budget.spend(min(max(iterations, 0), limit) * iteration_cost)
        if self._solver.getModelStatus() != self._optimal:
            raise Undecided
        solution = self._solver.getSolution()
        *weights, margin = solution.col_value
        support = np.flatnonzero(np.array(solution.row_dual) > 1e-13)
        return Solution(np.array(weights), margin, support)
