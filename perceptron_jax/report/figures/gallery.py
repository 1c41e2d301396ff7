"""The figures of one sweep, or of several on the same data: one by name, or all of them saved."""

from collections.abc import Sequence
from pathlib import Path

# Sweeps import this module while they train, which takes the PDF writer's import off their wait.
import matplotlib.backends.backend_pdf  # noqa: F401
from matplotlib.figure import Figure

from perceptron_jax.analysis.ranking import default_metric
from perceptron_jax.errors import UsageError
from perceptron_jax.report.comparison import quantity
from perceptron_jax.report.figures import comparison, series
from perceptron_jax.report.figures.series import Origin
from perceptron_jax.report.figures.style import save
from perceptron_jax.results.results import Results

COMPARISONS = {"curves": comparison.curves, "rates": comparison.rates, "status": comparison.status}


def draw(runs: Results, kind: str, metric: str | None, by: Sequence[str], style: str) -> Figure:
    """One of `COMPARISONS`, as `Runs.plot` gives it."""
    lines, label = _lines([runs], metric, by, (), kind == "curves")
    if kind == "rates" and _has_no_rate(runs, lines):
        raise UsageError("This algorithm has no learning rate. Plot its curves, or use compare.")
    return COMPARISONS[kind](lines, label, style)[0]


def save_comparisons(
    folder: Path,
    sweeps: Sequence[Results],
    style: str,
    metric: str | None = None,
    by: Sequence[str] = (),
    origins: Sequence[Origin] = (),
) -> dict[str, str]:
    """Save the curves, rates and statuses in `folder`. Return the captions by file name."""
    lines, label = _lines(sweeps, metric, by, origins, each_rate=True)
    captions = {}
    for kind, function in COMPARISONS.items():
        if kind == "rates" and _has_no_rate(sweeps[0], lines):
            continue
        if kind == "rates" and not sweeps[0].scoring.rank_by:
            lines, label = _lines(sweeps, metric, by, origins, each_rate=False)
        figure, captions[f"{kind}.png"] = function(lines, label, style)
        save(figure, folder / kind)
        if kind == "curves" and len(lines) == series.MOST_SERIES:
            captions["curves.png"] += f" At most the best {len(lines)} series are drawn."
    return captions


def _has_no_rate(runs: Results, lines: Sequence[series.Series]) -> bool:
    """An algorithm need not have a learning rate."""
    return runs.subject != "model" and not any(line.best_rate for line in lines)


def _lines(
    sweeps: Sequence[Results],
    metric: str | None,
    by: Sequence[str],
    origins: Sequence[Origin],
    each_rate: bool,
) -> tuple[list[series.Series], str]:
    """The series and their quantity. With `each_rate`, rates that nothing ranks are kept apart."""
    if metric is None:
        usual = [default_metric(runs) for runs in sweeps]
        metric = "train_score" if len(set(usual)) > 1 and sweeps[0].scoring.name else usual[0]
    labels = {quantity(runs, metric) for runs in sweeps}
    label = labels.pop() if len(labels) == 1 else metric.replace("_", " ")
    # Sweeps of models may differ in their families, which `split` finds once it has pooled them.
    is_by_family = sweeps[0].subject == "model" and not sweeps[0].scoring.draw_axes
    keys = by if is_by_family else series.line_keys(sweeps[0], metric, by)
    keys = [key for key in keys if each_rate or key != "learning_rate" or key in by]
    return series.split(sweeps, metric, keys, origins), label
