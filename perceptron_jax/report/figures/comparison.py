"""Figures that compare the series of a sweep. Each function gives one with its caption."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from perceptron_jax.names import FAILED, STATUSES
from perceptron_jax.report import wording
from perceptron_jax.report.figures.series import Series
from perceptron_jax.report.figures.style import STATUS_COLOURS, draw_band, plain, styled

_BAND = (
    "Lines are medians over seeds, and bands span the 10th to 90th percentile over seeds, each "
    "seed averaged over any folds. Diverged seeds are left out; seeds that cannot differ have no "
    "band."
)
# How each kind of run that must not be taken for a finished one is marked.
_MARKS: dict[str, dict[str, Any]] = {
    "diverged": {"marker": "x", "markersize": 4},
    "collapsed": {"marker": "1", "markersize": 5},
    "dead": {"marker": "+", "markersize": 5},
    "pruned": {"marker": "o", "markersize": 4, "fillstyle": "none"},
}


def curves(series: Sequence[Series], quantity: str, style: str) -> tuple[Figure, str]:
    with styled(style, aspect=0.45) as (figure, axes):
        ax = axes[0, 0]
        for place, line in enumerate(series):
            every = max(1, len(line.timeline.points) // 6)
            has_rate = line.best_rate > 0 and "learning_rate" not in line.label
            label = line.label + f" (η = {line.best_rate:.3g})" * has_rate
            label += plain(wording.mishaps(line.best_statuses), 64)
            look = {**line.style, "label": label, "markevery": (place % every, every)}
            draw_band(ax, line.timeline.points, line.curve, line.curve_band, **look)
        ax.set_xlabel(series[0].timeline.unit)
        if _is_log_spaced(points := series[0].timeline.points):
            ax.set_xscale("log") if points[0] else ax.set_xscale("symlog", linthresh=points[1])
        # The start is usually far from the rest, and would squeeze it into a corner.
        _frame(
            ax,
            quantity,
            [line.curve_band[:, int(len(line.timeline.points) > 2) :] for line in series],
        )
        _key(ax, {_mark_end(ax, line) for line in series})
        figure.legend(loc="outside right upper")
    subject = quantity[0].upper() + quantity[1:]
    return figure, (
        f"{subject} during training, each series at its best setting. {_BAND} A line whose runs "
        "all diverged or were pruned ends at a mark."
    )


def rates(series: Sequence[Series], quantity: str, style: str) -> tuple[Figure, str]:
    with styled(style, aspect=0.45) as (figure, axes):
        ax, marked = axes[0, 0], set()
        for place, line in enumerate(series):
            look = {**line.style, "label": line.label}
            if not line.best_rate:  # A solved layer has no rate.
                ax.axhline(line.middle[0], **look | {"marker": "", "linewidth": 0.8})
                continue
            middle, band = (np.where(line.pruned, np.nan, a) for a in (line.middle, line.band))
            draw_band(ax, line.rates, middle, band, markevery=max(1, len(middle) // 10), **look)
            if line.pruned.any():
                marked.add("pruned")
                _mark(
                    ax,
                    "pruned",
                    line.rates[line.pruned],
                    line.middle[line.pruned],
                    color=look["color"],
                )
            for status in (STATUSES[code] for code in FAILED):
                if len(failed := line.rates[line.statuses[:, STATUSES.index(status)] > 0]):
                    marked.add(status)
                    height = np.full(len(failed), 0.03 + 0.035 * place)
                    _mark(
                        ax,
                        status,
                        failed,
                        height,
                        color=look["color"],
                        transform=ax.get_xaxis_transform(),
                    )
        _key(ax, marked)
        _rate_axis(ax, _all_rates(series))
        _frame(ax, quantity, [line.band for line in series])
        figure.legend(loc="outside right upper")
    return figure, (
        f"Final {quantity} against the learning rate, at the best of any other settings. {_BAND} "
        "Marks along the bottom show the rates at which some run failed. A pruned setting is a "
        "ring, at the value where it stopped."
    )


def status(series: Sequence[Series], quantity: str, style: str) -> tuple[Figure, str]:
    all_rates, cells, colours = _all_rates(series), [], []
    half = 0.46 if len(all_rates) <= 32 else 0.5
    for row, line in enumerate(series):
        for column, counts in zip(all_rates.searchsorted(line.rates), line.statuses, strict=True):
            left, right = column - half, column + half
            edges = row - 0.42 + 0.84 * np.cumsum([0, *counts]) / counts.sum()
            for code in np.flatnonzero(counts):
                top, bottom = edges[code : code + 2]
                cells.append([(left, top), (right, top), (right, bottom), (left, bottom)])
                colours.append(STATUS_COLOURS[STATUSES[code]])
    # Shapes in one collection are drawn far sooner than as many bars.
    shapes = PolyCollection(cells, facecolors=colours, linewidths=0, antialiased=False)
    with styled(style, aspect=0.14 + 0.04 * max(len(series), 3)) as (figure, axes):
        ax = axes[0, 0]
        ax.add_collection(shapes)
        ticks = np.arange(0, len(all_rates), -(-len(all_rates) // 8))
        ax.set_xticks(ticks, [f"{rate:.3g}" if rate else "none" for rate in all_rates[ticks]])
        ax.set_yticks(range(len(series)), [line.label for line in series])
        ax.set(xlim=(-0.5, len(all_rates) - 0.5), ylim=(len(series) - 0.5, -0.5))
        ax.set_xlabel("learning rate")
        ax.xaxis.set_visible(bool(all_rates.any()))
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
        keys = [Patch(color=c, label=name) for name, c in STATUS_COLOURS.items() if c in colours]
        figure.legend(handles=keys, loc="outside right upper", handlelength=1.2)
    return figure, "How runs ended. A cell shows shares over seeds, folds and any other settings."


def _mark(ax: Axes, status: str, x: Any, y: Any, **look: Any) -> None:
    ax.plot(x, y, linestyle="none", markeredgewidth=0.9, **_MARKS[status], **look)


def _key(ax: Axes, statuses: Collection[str | None]) -> None:
    """Give the legend an entry for each of these marks."""
    for status in (status for status in _MARKS if status in statuses):
        _mark(ax, status, [], [], color="black", label=status)


def _mark_end(ax: Axes, line: Series) -> str | None:
    """Mark where a curve ends if its runs were all cut short, and give the status that says why."""
    [finite], statuses = np.nonzero(np.isfinite(line.curve)), line.best_statuses
    is_cut = not np.isfinite(line.curve[-1]) or statuses.keys() <= {"diverged", "pruned"}
    status = next((name for name in ("diverged", "pruned") if name in statuses), None)
    if not (is_cut and status and len(finite)):
        return None
    height = np.clip(line.curve[finite[-1]], *ax.get_ylim())  # A run that blew up leaves the frame.
    _mark(
        ax,
        status,
        line.timeline.points[finite[-1]],
        height,
        color=line.style["color"],
        clip_on=False,
    )
    return status


def _is_log_spaced(points: np.ndarray) -> bool:
    return len(points) > 2 and np.diff(points).max() > 8 * (points[1] - points[0])


def _all_rates(series: Sequence[Series]) -> np.ndarray:
    return np.unique(np.concatenate([line.rates for line in series]))


def _rate_axis(ax: Axes, values: np.ndarray) -> None:
    values = values[values > 0] if values.any() else np.ones(1)
    ax.set(xscale="log", xlabel="learning rate", xlim=(values[0] / 1.3, values[-1] * 1.3))
    if len(values) <= 8 or values[-1] < 100 * values[0]:
        ticks = values[:: -(-len(values) // 8)]
        ax.set_xticks(ticks, [f"{rate:.3g}" for rate in ticks])
        ax.set_xticks([], minor=True)


def _frame(ax: Axes, quantity: str, bands: list[np.ndarray]) -> None:
    """The vertical axis, whose limits show the runs that work. A loss may need a log scale."""
    ax.set_ylabel(plain(quantity, 48))
    values = np.concatenate([band.ravel() for band in bands])
    values = values[np.isfinite(values)]
    if not len(values):
        return
    low, high, positive = values.min(), values.max(), values[values > 0]
    if quantity.endswith("loss") and len(positive) and high > 30 * positive.min():
        ax.set(yscale="log", ylim=(positive.min() / 2, min(high, 1e4 * np.median(positive)) * 2))
        return
    low = max(low, -0.5) if high > 0 and quantity.endswith("R²") else low
    pad = 0.06 * (high - low) or 0.05 * abs(high) or 0.05
    ax.set_ylim(low - pad, high + pad)
