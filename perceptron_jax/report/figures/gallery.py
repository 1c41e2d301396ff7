"""The figures of one sweep, or of several on the same data: one by name, or all of them saved."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

# Sweeps import this module while they train, which takes the PDF writer's import off their wait.
import matplotlib.backends.backend_pdf  # noqa: F401
from matplotlib.figure import Figure

from perceptron_jax.analysis.ranking import default_metric
from perceptron_jax.errors import UsageError, choose
from perceptron_jax.report.comparison import quantity
from perceptron_jax.report.figures import comparison, series, winner
from perceptron_jax.report.figures.style import save

if TYPE_CHECKING:
    from perceptron_jax.api.runs import Runs

_COMPARISONS = {"curves": comparison.curves, "rates": comparison.rates, "status": comparison.status}
# Each of the winner's figures, with the array of the view that it needs.
_WINNER = {
    "regions": (winner.regions, "points"),
    "confusion": (winner.confusion, "confusion"),
    "residuals": (winner.residuals, "actual"),
}


def draw(runs: "Runs", kind: str, metric: str | None, by: Sequence[str], style: str) -> Figure:
    """As `Runs.plot`."""
    choose("figure", kind, {**_COMPARISONS, **_WINNER})
    if kind in _COMPARISONS:
        return _COMPARISONS[kind](*_lines([runs], metric, by, ()), style)[0]
    function, needed = _WINNER[kind]
    if needed not in runs.findings.view:
        raise UsageError(f"This sweep has no {kind} to draw: that needs another task or a winner.")
    return function(runs.findings, style)[0]


def save_comparisons(
    folder: Path,
    sweeps: Sequence["Runs"],
    style: str,
    metric: str | None = None,
    by: Sequence[str] = (),
    names: Sequence[str] = (),
) -> dict[str, str]:
    """Save the curves, rates and statuses in `folder`. Return the captions by file name."""
    lines, label = _lines(sweeps, metric, by, names)
    captions = {}
    for kind, function in _COMPARISONS.items():
        figure, captions[f"{kind}.png"] = function(lines, label, style)
        save(figure, folder / kind)
    if len(lines) == series.MOST_SERIES:
        captions["curves.png"] += f" At most the best {len(lines)} series are drawn."
    return captions


def save_winner(folder: Path, runs: "Runs", style: str) -> dict[str, str]:
    """Likewise for the figures of the winner, if there is one."""
    captions = {}
    for kind, (function, needed) in _WINNER.items():
        if needed in runs.findings.view:
            figure, captions[f"{kind}.png"] = function(runs.findings, style)
            save(figure, folder / kind)
    return captions


def _lines(
    sweeps: Sequence["Runs"], metric: str | None, by: Sequence[str], names: Sequence[str]
) -> tuple[list[series.Series], str]:
    usual = {default_metric(runs) for runs in sweeps}
    metric = metric or (usual.pop() if len(usual) == 1 else "train_score")
    labels = {quantity(runs, metric) for runs in sweeps}
    label = labels.pop() if len(labels) == 1 else metric.replace("_", " ")
    return series.split(sweeps, metric, by, names), label
