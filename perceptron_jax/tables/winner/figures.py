"""Figures of the winning model. Each function gives one with its caption."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from perceptron_jax.errors import UsageError
from perceptron_jax.report.figures.regions import draw_regions
from perceptron_jax.report.figures.style import class_style, plain, save, styled
from perceptron_jax.tables.winner.findings import Findings


def regions(results: Findings, style: str) -> tuple[Figure, str]:
    data, view = results.summary["data"], results.view
    grid, is_plane = view.get("grid"), data["features"] <= 2
    names = [*data["feature_names"], ""] if is_plane else ["direction 1", "direction 2"]
    with styled(style, aspect=0.55) as (figure, axes):
        ax = axes[0, 0]
        handles = draw_regions(
            ax,
            None if grid is None else lambda points: grid.reshape(len(points), -1),
            view["points"],
            view["labels"],
            class_names=data["class_names"],
            limits=view["limits"].tolist(),
            resolution=2 if grid is None else len(grid),
        )
        ax.set(xlabel=plain(names[0]), ylabel=plain(names[1]))
        if data["features"] == 1:
            ax.set_yticks([])
        title, columns = plain(data["target"], 20), -(-len(handles) // 15)
        figure.legend(handles=handles, title=title, loc="outside right upper", ncols=columns)
    if grid is None:
        return figure, "The winner's scores are all but zero, so no boundary is drawn."
    caption = f"The winner's decision regions, with {len(view['points']):,} of the table's rows."
    if is_plane:
        return figure, caption
    caption += " The plane holds the directions along which its scores change most"
    if results.predictor and results.predictor.is_single_layer and data["classes"] <= 3:
        return figure, f"{caption}, which are all that it uses."
    return figure, (
        f"{caption}. It is a slice through the mean row, so a row may lie in another region than "
        "its prediction."
    )


def confusion(results: Findings, style: str) -> tuple[Figure, str]:
    counts = results.view["confusion"]
    names = [plain(name, 16) for name in results.summary["data"]["class_names"]]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    with styled(style, aspect=min(0.25 + 0.045 * len(names), 0.9)) as (figure, axes):
        ax = axes[0, 0]
        edges = np.arange(len(names) + 1) - 0.5
        ax.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
        ax.set(aspect=0.6, ylim=edges[[-1, 0]], xlabel="predicted", ylabel="actual")
        is_crowded = max(map(len, names)) > 7
        slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        ax.set_xticks(range(len(names)), names, **slant)
        ax.set_yticks(range(len(names)), names)
        ax.spines[:].set_visible(False)
        ax.tick_params(length=0)
        if len(names) <= 12:
            for row, column in zip(*np.nonzero(counts), strict=True):
                ink = "white" if shares[row, column] > 0.55 else "black"
                count = counts[row, column]
                ax.text(column, row, count, color=ink, ha="center", va="center", size="small")
    return figure, f"The winner's confusion matrix on {_rows(results)}. Shades are shares of a row."


def residuals(results: Findings, style: str) -> tuple[Figure, str]:
    actual, predicted = results.view["actual"], results.view["predicted"]
    target = plain(results.summary["data"]["target"], 20)
    points = {"linestyle": "none", "markersize": 2.2, "alpha": 0.6, **class_style(0)}
    with styled(style, 1, 2, aspect=0.8) as (figure, axes):
        fit, errors = axes[0]
        fit.plot(predicted, actual, **points)
        fit.axline((actual.mean(), actual.mean()), slope=1, color="0.3", linewidth=0.6)
        fit.set(xlabel=f"predicted {target}", ylabel=f"actual {target}")
        errors.plot(predicted, actual - predicted, **points)
        errors.axhline(0, color="0.3", linewidth=0.6)
        errors.set(xlabel=f"predicted {target}", ylabel="actual − predicted")
        for ax in axes[0]:
            ax.locator_params(axis="x", nbins=5)
    return figure, f"The winner's predictions and residuals on {len(actual):,} {_rows(results)}."


def _rows(results: Findings) -> str:
    is_held_out = results.summary["best"]["interval"]
    return "held-out rows, from one seed" if is_held_out else "training rows"


# Each figure, with the array of the view that it needs.
FIGURES = {
    "regions": (regions, "points"),
    "confusion": (confusion, "confusion"),
    "residuals": (residuals, "actual"),
}


def draw(findings: Findings, kind: str, style: str) -> Figure:
    """One of `FIGURES`, as `Runs.plot` gives it."""
    function, needed = FIGURES[kind]
    if needed not in findings.view:
        raise UsageError(f"This sweep has no {kind} to draw: that needs another task or a winner.")
    return function(findings, style)[0]


def save_all(folder: Path, findings: Findings, style: str) -> dict[str, str]:
    """Save those that this sweep has in `folder`. Return the captions by file name."""
    captions = {}
    for kind, (function, needed) in FIGURES.items():
        if needed in findings.view:
            figure, captions[f"{kind}.png"] = function(findings, style)
            save(figure, folder / kind)
    return captions
