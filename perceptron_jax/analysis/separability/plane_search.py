"""The search for a separating plane, or for the few rows that rule one out.

At most d + 2 rows settle the question in d dimensions (Kirchberger 1903), so a tall table never
enters the linear program whole. The search solves for a few rows, adds those that the plane gets
most wrong, and solves again. Nothing is returned until `certificates` has proved it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perceptron_jax.analysis.separability import certificates
from perceptron_jax.analysis.separability.certificates import Floats, Indices
from perceptron_jax.analysis.separability.linear_program import Budget, MarginProgram, Undecided
from perceptron_jax.rows.limits import row_blocks

MAX_DIMENSION = 256  # a table with more rows and more features than this is not attempted
_ZERO_MARGIN = 1e-13
_RETRIES = 4


class Verdict(NamedTuple):
    """Whether a plane puts every row strictly on its own side, with the proof.

    Attributes:
        separable: True or False once proved for the given floats; None if undecided.
        weights: if separable, w such that y·(w·x + b) > 0 for every row, in the units of x.
        bias: if separable, that plane's b.
        witness: if not, the indices of a few rows whose classes' convex hulls meet.
    """

    separable: bool | None
    weights: Floats | None = None
    bias: float | None = None
    witness: Indices | None = None


class Problem(NamedTuple):
    """The rows `rows` of a table `x` with labels `y` of ±1. The table is never copied whole."""

    x: NDArray
    y: NDArray
    rows: Indices

    def blocks(self, rows: Indices) -> list[slice | Indices]:
        """`rows` in pieces that fit the cache, as slices where they are the whole table."""
        pieces = row_blocks(len(rows), self.x.shape[1])
        return [piece if len(rows) == len(self.x) else rows[piece] for piece in pieces]

    def margins(self, weights: Floats, bias: float, rows: Indices) -> Floats:
        """y·(w·x + b) for `rows`, which are ascending and distinct."""
        return np.concatenate([self.y[i] * (self.x[i] @ weights + bias) for i in self.blocks(rows)])

    def is_separated_by(self, weights: Floats, bias: float) -> bool:
        """Whether the plane provably separates the rows."""
        blocks = self.blocks(self.rows)
        return all(certificates.separates(weights, bias, self.x[i], self.y[i]) for i in blocks)

    def sample(self, count: int) -> Indices:
        """Up to `count` evenly spaced rows of each class."""
        positive = self.y[self.rows] > 0
        classes = self.rows[positive], self.rows[~positive]
        return np.concatenate([rows[:: len(rows) // count + 1] for rows in classes])


class _Frame:
    """Coordinates in which the solver's tolerances mean the same for every feature.

    Each feature is centred on its median and divided by the median of its nonzero deviations.
    Medians are used because they resist outliers and leave a sparse column sparse.
    """

    def __init__(self, problem: Problem, sample: Indices) -> None:
        self._problem = problem
        x = problem.x[sample].astype(np.float64)
        self._centre = np.sort(x, axis=0)[len(x) // 2]
        distances = np.sort(np.abs(x - self._centre), axis=0)
        middle = len(x) - 1 - np.count_nonzero(distances, axis=0) // 2
        scale = distances[middle, np.arange(x.shape[1])]
        # A feature that is constant in the sample may vary elsewhere, so scale it by its largest
        # deviation over all the rows.
        flat = np.flatnonzero(scale == 0)
        for block in problem.blocks(problem.rows) if len(flat) else []:
            beyond = np.abs(problem.x[block][:, flat] - self._centre[flat]).max(axis=0)
            scale[flat] = np.maximum(scale[flat], beyond)
        self._scale = np.where(scale > 0, scale, np.inf)

    def signed(self, rows: Indices) -> Floats:
        """The rows as z = y·(x, 1)."""
        scaled = (self._problem.x[rows] - self._centre) / self._scale
        if not np.isfinite(scaled).all():
            raise Undecided
        return self._problem.y[rows, None] * np.column_stack([scaled, np.ones(len(rows))])

    def plane(self, solution: Floats) -> tuple[Floats, float]:
        """Weights and bias in the data's own units."""
        weights = solution[:-1] / self._scale
        return weights, float(solution[-1] - weights @ self._centre)


# An overflow needs no warning: it makes the proof fail, and the verdict is then undecided.
@np.errstate(all="ignore")
def search(problem: Problem, budget: Budget) -> Verdict:
    """Decides one problem by row generation, or gives up when the budget is spent."""
    try:
        return _search(problem, budget)
    except Undecided:
        return Verdict(None)


def _search(problem: Problem, budget: Budget) -> Verdict:
    rows, features = len(problem.rows), problem.x.shape[1]
    if rows == 0:
        return Verdict(True, np.zeros(features), 0.0)
    if (dimension := min(rows, features + 1)) > MAX_DIMENSION + 1:
        raise Undecided
    budget.spend(100 * dimension * features + 10 * rows)
    frame = _Frame(problem, problem.sample(2 * features + 32))
    if rows <= features + 1 and rows * rows * features <= budget.left:
        # With no more rows than unknowns, z·w = 1 can usually be solved outright.
        budget.spend(rows * rows * features)
        plane = frame.plane(np.linalg.lstsq(frame.signed(problem.rows), np.ones(rows))[0])
        if problem.is_separated_by(*plane):
            return Verdict(True, *plane)

    program = MarginProgram(features + 1, budget)
    working, added = np.empty(0, np.intp), problem.sample(features + 8)
    while len(added):
        program.add(frame.signed(added))
        working, solution = np.concatenate([working, added]), program.solve()
        if solution.margin <= _ZERO_MARGIN:
            break
        plane = frame.plane(solution.weights)
        added = np.setdiff1d(_worst_mistakes(problem, plane, budget), working)
    # A margin just above zero may be an artefact of the solver's tolerance, so verify the plane.
    if solution.margin > _ZERO_MARGIN and problem.is_separated_by(*plane):
        return Verdict(True, *plane)
    return Verdict(False, witness=_witness(problem, working[solution.support], working, budget))


def _worst_mistakes(problem: Problem, plane: tuple[Floats, float], budget: Budget) -> Indices:
    """Find a few of the rows that the plane gets most wrong.

    Every 256th row is tried first, then every 16th, and all rows only if those have few mistakes.
    """
    features = problem.x.shape[1]
    wanted = features + 8
    for stride in (256, 16, 1):
        rows = problem.rows[::stride]
        if stride > 1 and len(rows) < 1000:
            continue
        budget.spend(len(rows) * (features + 4))
        margins = problem.margins(*plane, rows)
        wrong = np.flatnonzero(margins <= 0)
        if len(wrong) >= wanted // 4:
            break
    return rows[wrong[np.argsort(margins[wrong], kind="stable")[:wanted]]]


def _witness(problem: Problem, support: Indices, working: Indices, budget: Budget) -> Indices:
    """Find rows that provably balance, and so prove that no plane separates the classes.

    The solver's `support` is tried first. Its proof fails if it rests on a coincidence that
    rounding broke: a column that is nearly a sum of others, or three points that are in line only
    in decimal. The search is then repeated on more rows, with such near-dependence removed.
    """
    x, y, _ = problem
    budget.spend(1000 * len(support) * x.shape[1])
    if len(support) and certificates.balances(certificates.exact_rows(x[support], y[support])):
        return np.sort(support)
    pool = np.union1d(working, problem.sample(3 * x.shape[1] + 32))
    budget.spend(2000 * len(pool) * x.shape[1])
    if not np.isfinite(x[pool]).all():
        raise Undecided
    z = certificates.without_collinearity(certificates.exact_rows(x[pool], y[pool]))
    program = MarginProgram(z.shape[1], budget)
    program.add(certificates.rounded(z))
    for _ in range(_RETRIES):
        _, margin, support = program.solve()
        if margin > _ZERO_MARGIN or len(support) == 0:
            break
        budget.spend(1000 * len(support) * z.shape[1])
        if certificates.balances(z[support]):
            return pool[support]
        program.remove(int(support[0]))
    raise Undecided
