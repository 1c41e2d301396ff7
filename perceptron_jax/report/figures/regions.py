"""Decision regions and boundary lines in the plane."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import AxLine, Line2D
from numpy.typing import ArrayLike, NDArray

from perceptron_jax.report.figures.style import class_style, plain

Limits = tuple[tuple[float, float], tuple[float, float]]

_BOUNDARY: dict[str, Any] = {"color": "0.2", "linewidth": 0.7}
_TINT = 0.2  # the share of a class's colour in its region; the rest is white
# With more rows than this, each class is thinned evenly, so that about this many points are drawn.
_MOST_POINTS = 1500


def draw_regions(
    ax: Axes,
    score_fn: Callable[[NDArray], ArrayLike] | None,
    points: ArrayLike,
    labels: ArrayLike,
    *,
    class_names: Sequence[str] | None = None,
    limits: Limits | None = None,
    resolution: int = 150,
) -> list[Line2D]:
    """Shades where each class is predicted, as vector shapes, and draws the rows on top.

    Args:
        ax: where to draw.
        score_fn: from points [n, 2] to scores [n] or [n, 1], where f ≥ 0 predicts class 1, or to
            scores [n, classes], where the largest wins. Where a score is not finite nothing is
            shaded. None draws the rows alone.
        points: the rows, of shape [rows, 2].
        labels: their class numbers from 0. A label of −1 counts as class 0.
        class_names: names for a legend. They are escaped here, so pass them as they are.
        limits: the ranges of the two axes; by default those of the points, with a border.
        resolution: grid points along each axis.

    Returns:
        One legend handle for each class that has rows.
    """
    points, labels = np.asarray(points, dtype=float), np.maximum(np.asarray(labels, dtype=int), 0)
    x_range, y_range = limits or (_padded(points[:, 0]), _padded(points[:, 1]))
    if score_fn is not None:
        xs, ys = np.meshgrid(np.linspace(*x_range, resolution), np.linspace(*y_range, resolution))
        scores = np.asarray(score_fn(np.column_stack([xs.ravel(), ys.ravel()])), dtype=float)
        _shade(ax, xs, ys, scores.reshape(*xs.shape, -1))
    ax.set(xlim=x_range, ylim=y_range)

    size = float(np.clip(9 * len(points) ** -0.2, 2.2, 6.0))
    stride = -(-len(points) // _MOST_POINTS)
    handles = []
    for index in np.unique(labels).tolist():
        members = points[labels == index]
        handles += ax.plot(
            # A rare class is thinned less, so that it stays visible.
            *members[:: min(stride, len(members) // 20 + 1)].T,
            linestyle="none",
            markersize=size,
            markeredgecolor="white",
            markeredgewidth=size / 12,
            zorder=3,
            label=plain(class_names[index]) if class_names else None,
            **class_style(index),
        )
    return handles


def draw_line(ax: Axes, w: ArrayLike, b: float, **style: Any) -> Line2D | None:
    """Draws w·x + b = 0 and leaves the view as it is. If w is zero or not finite, gives None."""
    w = np.asarray(w, dtype=float)
    if not (0 < w @ w < np.inf and np.isfinite(b)):
        return None
    x, y = -b * w / (w @ w)
    along = w[::-1] * (-1, 1) / np.hypot(*w)
    line = AxLine((x, y), (x + along[0], y + along[1]), None, **_BOUNDARY)
    line.set(**style)
    ax.add_artist(line)
    return line


def _shade(ax: Axes, xs: NDArray, ys: NDArray, scores: NDArray) -> None:
    """Fills, for each class, the region where its lead over the best other class is positive.

    The lead is continuous, so its zero contour is smooth even on a coarse grid.
    """
    if scores.shape[-1] == 1:
        scores = np.concatenate([np.zeros_like(scores), scores], axis=-1)
        # Break a tie in favour of class 1, because a score of exactly 0 predicts that class.
        scores[scores[..., 1] == 0, 0] = -np.finfo(float).tiny
    finite = np.isfinite(scores).all(axis=-1)
    scores = np.where(finite[..., None], scores, 0.0)
    winners = scores.argmax(axis=-1)
    second, best = np.moveaxis(np.sort(scores, axis=-1)[..., -2:], -1, 0)
    present = np.unique(winners[finite]).tolist()
    for index in present:
        won = winners == index
        lead = np.where(won, np.maximum(best - second, 1e-300), scores[..., index] - best)
        lead = np.ma.masked_array(lead / np.abs(lead).max(), ~finite)
        tint = 1 - _TINT * (1 - np.array(to_rgb(class_style(index)["color"])))
        ax.contourf(xs, ys, lead, levels=[0, 2], colors=[tuple(tint)], zorder=0)
        if index != present[-1]:  # the last region's edges are all drawn by its neighbours
            colour, width = _BOUNDARY["color"], _BOUNDARY["linewidth"]
            ax.contour(xs, ys, lead, levels=[0], colors=colour, linewidths=width, zorder=1)


def _padded(values: NDArray) -> tuple[float, float]:
    """The range of `values` with a border, which is wider for a few large markers."""
    low, high = float(values.min()), float(values.max())
    border = (0.25 if len(values) <= 8 else 0.08) * (high - low) or max(0.5, 0.05 * abs(low))
    return low - border, high + border
