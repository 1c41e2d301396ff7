"""Proofs that a plane separates two classes, or that none does.

Write each row as z = y·(x, 1). By Gordan's theorem (1873) exactly one of these holds:

* some w has z·w > 0 for every row: the classes are separable;
* some λ ≥ 0 with Σλ = 1 has Σ λ·z = 0: the rows *balance*, and the classes' convex hulls meet.

A solver finds either only to within its tolerance. The checks here hold for the given floats
exactly. A check that returns False proves nothing.
"""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]
Indices = NDArray[np.intp]
Integers = NDArray[np.object_]  # Python integers, which never round or overflow

_EPS = float(np.finfo(np.float64).eps)
_TINY = float(np.finfo(np.float64).tiny)
_MAX_ELIMINATION_COST = 5 * 10**10  # about a tenth of a second


def separates(weights: Floats, bias: float, x: NDArray, y: NDArray) -> bool:
    """Whether every margin y·(w·x + b) is positive by more than its rounding error.

    A sum of n products errs by at most about n·u·Σ|wᵢxᵢ|, with u = eps / 2, in any order of
    summation (Higham, Accuracy and Stability of Numerical Algorithms, section 3.1).
    """
    error = (len(weights) + 2) * (_EPS * (np.abs(x) @ np.abs(weights) + abs(bias)) + _TINY)
    return bool(np.all(y * (x @ weights + bias) > error))


def exact_rows(x: NDArray, y: NDArray) -> Integers:
    """The rows z as integers, after exact changes of unit and origin that keep the verdict.

    Columns become as small as they can: one with two values, however scaled, becomes 0 and ±1.
    """
    mantissas, exponents = np.frexp(x.astype(np.float64))
    shifts = (exponents - exponents.min(axis=0)).astype(object)
    z = (mantissas * 2.0**53).astype(np.int64).astype(object) << shifts
    z = np.column_stack([z - z[0], np.ones(len(z), dtype=object)])
    divisors = np.array([math.gcd(*column) or 1 for column in z.T], dtype=object)
    return z // divisors * y.astype(np.int64).astype(object)[:, None]


def rounded(z: Integers) -> Floats:
    """The nearest floats to `z`, once each column is scaled by a power of two into [-1, 1]."""
    return (z / _units(z)).astype(np.float64)


def balances(z: Integers) -> bool:
    """Whether these rows provably balance: some λ ≥ 0 with Σλ = 1 has Σ λ·z = 0.

    Pass a minimal set of rows. The proof may fail if the set has rows that are not needed.
    """
    z = z[:, np.any(z != 0, axis=0)]
    return _balances_by_error_bound(z) or _balances_by_elimination(z)


def without_collinearity(z: Integers) -> Integers:
    """Replaces each column that others nearly determine by its exact residual, dropping zeros.

    A column computed as a + b differs from the true sum by rounding noise, which a solver cannot
    see and a proof cannot ignore. Subtracting the other columns leaves only that noise, where the
    solver can see it, and does not change whether the rows are separable.
    """
    kept = _independent_columns(rounded(z), tolerance=1e-6)
    residuals = _residuals(z, kept)
    return np.column_stack([z[:, kept], *(column for column in residuals if any(column))])


def _balances_by_error_bound(z: Integers) -> bool:
    """Encloses the solution of a square system A·λ = e, and checks that it is positive.

    For any R with ‖I − R·A‖ ≤ α < 1, A is regular and ‖λ − λ̃‖ ≤ ‖R·(e − A·λ̃)‖ / (1 − α)
    (Rump, Verification methods, Acta Numerica 2010). Each column of `z` is one equation, and
    those left out to make A square must follow exactly from the others.
    """
    count, approximate = len(z), rounded(z)
    kept = _independent_columns(approximate, tolerance=1e-11)
    if len(kept) != count - 1 or any(any(column) for column in _residuals(z, kept)):
        return False
    a = np.vstack([approximate[:, kept].T, np.ones(count)])
    try:
        r = np.linalg.inv(a)
    except np.linalg.LinAlgError:
        return False
    identity, shares = np.eye(count), r[:, -1]
    # `slack` is twice a bound on the rounding error from converting the integers to `a`, and from
    # the matrix products below.
    slack = (count + 4) * _EPS * (np.abs(a) + _TINY / _EPS)
    alpha = (np.abs(identity - r @ a) + np.abs(r) @ slack).sum(axis=1).max()
    residual = np.abs(identity[-1] - a @ shares) + slack @ np.abs(shares)
    return bool(alpha < 0.5 and shares.min() > 4 * (np.abs(r) @ residual).max())


def _balances_by_elimination(z: Integers) -> bool:
    """Solves Σ λ·z = 0, Σλ = 1 by fraction-free elimination (Bareiss 1968), where that is quick."""
    count, columns = z.shape
    bits = sum(sorted(unit.bit_length() for unit in _units(z))[-count:])
    if count**2 * columns * (bits + 300) ** 2 > _MAX_ELIMINATION_COST:
        return False
    table = np.zeros((columns + 1, count + 1), dtype=object)
    table[:-1, :-1], table[-1] = z.T, 1
    rank, previous = 0, 1
    for unknown in range(count):
        candidates = rank + np.flatnonzero(table[rank:, unknown])
        if len(candidates) == 0:
            continue
        table[[rank, candidates[0]]] = table[[candidates[0], rank]]
        row = table[rank, unknown:].copy()
        rest = table[:, unknown:]
        rest[:] = (rest * row[0] - np.outer(rest[:, 0], row)) // previous
        rest[rank] = row
        rank, previous = rank + 1, row[0]
    # The last column now holds λ times the last pivot in its first `rank` rows. The system has a
    # solution only if the entries below them are zero.
    return not any(table[rank:, -1]) and all(table[:rank, -1] * previous >= 0)


def _units(z: Integers) -> Integers:
    return np.array([1 << top.bit_length() for top in np.abs(z).max(axis=0)], dtype=object)


def _independent_columns(matrix: Floats, tolerance: float) -> list[int]:
    """Columns that span the others to within `tolerance`, by Gram-Schmidt with pivoting."""
    rest, kept = matrix.copy(), []
    for _ in range(min(matrix.shape)):
        norms = np.linalg.norm(rest, axis=0)
        best = int(norms.argmax())
        if norms[best] <= tolerance:
            break
        direction = rest[:, best] / norms[best]
        rest -= np.outer(direction, direction @ rest)
        kept.append(best)
    return kept


def _residuals(z: Integers, kept: list[int]) -> list[Integers]:
    """For each column outside `kept`, a multiple of its residual after a fit to the kept columns.

    The coefficients are estimated in floating point, but the subtraction is exact. A residual of
    zero therefore proves that the column depends linearly on the kept ones.
    """
    others = [column for column in range(z.shape[1]) if column not in kept]
    if not others:
        return []
    approximate, units = rounded(z), _units(z)
    fits = np.linalg.lstsq(approximate[:, kept], approximate[:, others])[0]
    residuals = []
    for column, fit in zip(others, fits.T, strict=True):
        terms = {
            source: _simplest(coefficient) * units[column] / units[source]
            for source, coefficient in zip(kept, fit.tolist(), strict=True)
            if abs(coefficient) > 1e-10
        }
        scale = math.lcm(*(term.denominator for term in terms.values()))
        fitted = sum(z[:, source] * int(term * scale) for source, term in terms.items())
        residuals.append(z[:, column] * scale - fitted)
    return residuals


def _simplest(value: float) -> Fraction:
    """The small fraction that `value` seems to stand for, or else `value` itself."""
    guess = Fraction(value).limit_denominator(1000)
    return guess if abs(guess - value) < 1e-10 else Fraction(value)
