"""Geometric margins: how far a plane stays from the rows, and how far the best one can."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from perceptron_jax.analysis.separability.certificates import Floats
from perceptron_jax.analysis.separability.decision import WORK, signed_table

_TOLERANCE = 1e-7


class WidestPlane(NamedTuple):
    """The plane of largest margin. Its weights have unit length, so w·x + b is a distance."""

    weights: Floats
    bias: float
    margin: float


def geometric_margin(w: ArrayLike, b: ArrayLike, x: ArrayLike, y: ArrayLike) -> Floats:
    """The signed distance from a plane to its worst row: γ = min y·(w·x + b) / ‖w‖.

    It is positive exactly when the plane separates the rows. Unlike the perceptron loss, it
    ranks the planes that do, and rescaling the weights does not change it.

    Args:
        w: weights, of shape [..., features].
        b: biases, of shape [...].
        x: features, of shape [rows, features].
        y: labels of ±1, of shape [rows].

    Returns:
        Margins of shape [...], with NaN where w = 0, which is no plane.
    """
    x, y = signed_table(x, y)
    w = np.asarray(w, dtype=np.float64)
    b = np.broadcast_to(b, w.shape[:-1])
    with np.errstate(invalid="ignore", over="ignore"):
        norm = np.hypot.reduce(w, axis=-1, initial=0.0)
        return (y * (w @ x.T + b[..., None])).min(axis=-1) / np.where(norm > 0, norm, np.nan)


def max_margin(x: ArrayLike, y: ArrayLike, *, bias: bool = True) -> WidestPlane | None:
    """The hard-margin support vector machine, its margin good to seven digits.

    The widest plane bisects the shortest segment between the classes' convex hulls (Bennett and
    Bredensteiner 2000). That segment is the point nearest the origin in the hull of all
    differences x₊ − x₋, or of all y·x when there is no bias. Wolfe's algorithm (Finding the
    nearest point in a polytope, 1976) finds it from a few corners of that hull at a time.

    Returns:
        None if the rows are not separable, if they are of one class and there is a bias (the
        margin is then unbounded), or if `WORK` does not suffice.
    """
    x, y = signed_table(x, y)
    work_left = WORK - 20 * x.size
    if x.size == 0 or (bias and np.all(y == y[0])) or work_left < 0:
        return None
    origin = x[0].astype(np.float64) * bias
    z = (x - origin) * y[:, None]
    z /= np.abs(z).max() or 1.0
    groups = [z[y > 0], z[y < 0]] if bias else [z]

    def lowest_corner(direction: Floats) -> Floats:
        return np.sum([group[np.argmin(group @ direction)] for group in groups], axis=0)

    corners = lowest_corner(z.mean(axis=0))[None]
    shares: Floats = np.ones(1)
    while (work_left := work_left - 200_000 - z.size - 10 * len(corners) * corners.size) >= 0:
        # The nearest point so far is w / ‖w‖². Solve for w directly, because computing that point
        # as shares @ corners would lose digits to cancellation when the margin is small.
        w, _, rank, _ = np.linalg.lstsq(corners, np.ones(len(corners)))
        if rank < len(corners):  # the corners surround the origin
            return None
        corner = lowest_corner(w)
        if corner @ w >= 1 - _TOLERANCE:
            return _centred(w / np.linalg.norm(w), x, y, bias)
        corners, shares = _nearest_face(np.vstack([corners, corner]), np.append(shares, 0.0))
    return None


def _nearest_face(corners: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Wolfe's minor cycle: drops corners until the nearest point of their plane is in their hull.

    `shares` are the convex weights of the current point, and of the nearest one on return.
    """
    while True:
        steps = np.linalg.lstsq((corners[1:] - corners[0]).T, -corners[0])[0]
        target = np.append(1 - steps.sum(), steps)
        outside = np.flatnonzero(target < 0)
        if len(outside) == 0:
            return corners, target
        reach = shares[outside] / (shares[outside] - target[outside])
        shares = shares + reach.min() * (target - shares)
        kept = np.arange(len(corners)) != outside[reach.argmin()]
        corners, shares = corners[kept], np.maximum(shares[kept], 0.0)


def _centred(w: Floats, x: Floats, y: Floats, bias: bool) -> WidestPlane | None:
    """The plane with unit normal `w` that lies midway between the classes."""
    scores = x @ w
    b = -float(scores[y > 0].min() + scores[y < 0].max()) / 2 if bias else 0.0
    margin = float(np.min(y * (scores + b)))
    return WidestPlane(w, b, margin) if margin > 0 else None
