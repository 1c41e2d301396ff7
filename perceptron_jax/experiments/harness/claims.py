"""Setting a measurement beside what was expected of it. A NaN satisfies no comparison."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

COLUMNS = ("claim", "expected", "measured", "holds")


class Claim(NamedTuple):
    """A statement, with both sides as text and whether they agree: a line of `claims.csv`."""

    claim: str
    expected: str
    measured: str
    holds: bool
    experiment: str = ""


def equal(claim: str, expected: ArrayLike, measured: ArrayLike) -> Claim:
    return Claim(claim, text(expected), text(measured), bool(np.array_equal(expected, measured)))


def close(claim: str, expected: ArrayLike, measured: ArrayLike, tolerance: float) -> Claim:
    """Every measured value is within `tolerance` of its expected one."""
    holds = bool(np.all(np.abs(np.subtract(measured, expected)) <= tolerance))
    # Digits below a hundredth of the tolerance are rounding, which differs between machines.
    decimals = 2 - int(np.floor(np.log10(tolerance))) if 0 < tolerance < np.inf else 15
    shown = [text(np.round(np.asarray(side, float), decimals)) for side in (expected, measured)]
    return Claim(claim, f"{shown[0]} ± {tolerance:.2g}", shown[1], holds)


def at_most(claim: str, bound: float, measured: float) -> Claim:
    return Claim(claim, f"≤ {text(bound, 4)}", text(measured, 4), bool(measured <= bound))


def at_least(claim: str, bound: float, measured: float) -> Claim:
    return Claim(claim, f"≥ {text(bound, 4)}", text(measured, 4), bool(measured >= bound))


def every(claim: str, outcomes: ArrayLike) -> Claim:
    """All the outcomes are true, and there is at least one."""
    count, total = np.count_nonzero(outcomes), np.size(outcomes)
    return Claim(claim, f"all {total:,}", f"{count:,}", bool(0 < count == total))


def ascending(claim: str, values: ArrayLike) -> Claim:
    return Claim(claim, "increasing", text(values, 3), bool(np.all(np.diff(values) > 0)))


def text(value: ArrayLike, digits: int = 6) -> str:
    """A number, a word or a list of them, for a person to read."""
    array = np.asarray(value)
    if array.ndim:
        return f"({', '.join(text(item, digits) for item in array)})"
    if array.dtype.kind in "iu":
        return f"{array.item():,}"
    return f"{array.item() + 0.0:.{digits}g}" if array.dtype.kind == "f" else str(array)
