"""All the figures of one sweep, or of several on the same data."""

from collections.abc import Sequence
from pathlib import Path

from perceptron_jax.figures import comparison, series, winner
from perceptron_jax.results.folder import Results


def draw_all(
    folder: Path,
    sweeps: Sequence[Results],
    style: str,
    metric: str | None = None,
    by: Sequence[str] = (),
) -> dict[str, str]:
    """Draw into `folder`, and return each PNG's name with its caption.

    The figures of a winner are those of the first sweep that has one.
    """
    metric = metric or series.default_metric(sweeps)
    lines = series.split(sweeps, metric, by)
    rows, kind = metric.split("_")
    scores = {sweep.summary["sweep"]["metric"] for sweep in sweeps}
    name = scores.pop() if kind == "score" and len(scores) == 1 else kind
    quantity = f"{'training' if rows == 'train' else 'held-out'} {name}"
    captions = {
        "curves": comparison.curves(folder / "curves", lines, quantity, style),
        "rates": comparison.rates(folder / "rates", lines, quantity, style),
        "status": comparison.status(folder / "status", lines, style),
    }
    if len(lines) == series.MOST_SERIES:
        captions["curves"] += f" At most the best {len(lines)} series are drawn."
    drawn = next((sweep for sweep in sweeps if sweep.view), sweeps[0])
    for name, needs in (("regions", "points"), ("confusion", "confusion"), ("residuals", "actual")):
        if needs in drawn.view:
            captions[name] = getattr(winner, name)(folder / name, drawn, style)
    return {f"{name}.png": caption for name, caption in captions.items()}
