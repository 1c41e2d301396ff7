"""Can a single layer classify these rows without error?

True and False are proofs about the given floats, which is what lets a sweep say that the trick
will cycle for ever. Whatever cannot be proved within a fixed amount of work is None.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from perceptron_jax.analysis.separability.linear_program import Budget
from perceptron_jax.analysis.separability.plane_search import Problem, Verdict, search

# The work allowed for one decision, in the units of `Budget`: a few tenths of a second.
WORK = 400_000_000


class FoldVerdicts(NamedTuple):
    """Separability of a classification task and of its training folds.

    Attributes:
        whole: a verdict on all rows for each class against the rest. Two classes make a single
            problem, with class 1 positive.
        inseparable: per fold, whether some class is proved inseparable on its training rows.
    """

    whole: tuple[Verdict, ...]
    inseparable: NDArray[np.bool_]

    @property
    def separable(self) -> bool | None:
        """True if every problem is separable, False if any is not, and otherwise None."""
        answers = {verdict.separable for verdict in self.whole}
        return False if False in answers else None if None in answers else True


def decide(x: ArrayLike, y: ArrayLike) -> Verdict:
    """Whether some plane has y·(w·x + b) > 0 for every row, for finite x and labels of ±1."""
    x, y = signed_table(x, y)
    return search(Problem(x, y, np.arange(len(y))), Budget(WORK))


def decide_folds(
    x: Callable[[int | None], NDArray], labels: NDArray, n_classes: int, train_rows: Sequence
) -> FoldVerdicts:
    """Decides each class against the rest on all rows, then each fold, within one budget.

    Most folds need no search. A plane that separates all rows separates every fold, and a witness
    (a few rows that no plane separates) settles every fold that contains those rows.

    Args:
        x: a function from a fold's number to the features of *all* rows, with missing values filled
            as that fold fills them. It is called with None for the verdict on all rows.
        labels: class numbers from 0, of shape [rows].
        n_classes: how many classes there are.
        train_rows: the indices of each fold's training rows.
    """
    table, positives = x(None), [1] if n_classes == 2 else range(n_classes)

    def problem(features: NDArray, positive: int, rows: NDArray) -> Problem:
        signs = np.where(labels == positive, np.int8(1), np.int8(-1))
        return Problem(*signed_table(features, signs), rows)

    reserve = 2 * WORK // 3 if len(train_rows) else 0  # A third is kept for the folds.
    budget, everything = Budget(2 * WORK - reserve), np.arange(len(labels))
    whole = {k: search(problem(table, k, everything), budget) for k in positives}
    budget.left += reserve

    # Keep each witness with its feature values. Another fold may fill missing values differently,
    # and the witness holds there only if its values are the same.
    witnesses = [(v.witness, table[v.witness]) for v in whole.values() if v.witness is not None]
    likeliest_first = sorted(positives, key=lambda k: whole[k].separable is not False)

    def is_inseparable(features: NDArray, rows: NDArray) -> bool:
        member = np.bincount(rows, minlength=len(labels)) > 0
        if any(member[w].all() and np.array_equal(features[w], seen) for w, seen in witnesses):
            return True
        for k in likeliest_first:
            if features is table and (whole[k].separable or member.all()):
                continue
            fold, (_, weights, bias, _) = problem(features, k, np.flatnonzero(member)), whole[k]
            if weights is not None and bias is not None and fold.is_separated_by(weights, bias):
                continue
            if (witness := search(fold, budget).witness) is not None:
                witnesses.append((witness, features[witness]))
                return True
        return False

    inseparable = [is_inseparable(x(fold), rows) for fold, rows in enumerate(train_rows)]
    return FoldVerdicts(tuple(whole.values()), np.array(inseparable, bool))


def signed_table(x: ArrayLike, y: ArrayLike) -> tuple[NDArray, NDArray]:
    """`x` and `y` as arrays, checked to be a table of floats and a label of ±1 for each row."""
    x, y = np.asarray(x), np.asarray(y)
    if x.ndim != 2 or y.shape != x.shape[:1]:
        raise ValueError(f"Expected x [rows, features] and y [rows], got {x.shape} and {y.shape}.")
    if not np.all(np.abs(y) == 1):
        raise ValueError("Labels must be -1 or +1.")
    return x if x.dtype in (np.float32, np.float64) else x.astype(np.float64), y
