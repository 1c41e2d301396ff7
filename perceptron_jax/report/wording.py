"""How statuses and settings are spelled, alike in every table, legend and sentence."""

from typing import Any

from perceptron_jax.names import FAILED, PRUNED, STATUSES

MEANINGS = {
    "diverged": "the weights blew up; the rate is too high",
    "separated": "every training row is on the right side",
    "cycling": "the trick on rows that no line separates; it would never stop",
    "collapsed": "the perceptron loss fell because the scores shrank to zero, and errors remain",
    "converged": "at a stationary point, with errors left or in regression",
    "unfinished": "still moving at the last epoch, as minibatches at a constant rate usually are",
    "plateaued": "still moving, but its held-out loss had stopped improving",
    "pruned": "stopped early, because other settings were ahead on held-out rows",
    "dead": "at chance, with twice the loss of guessing or with units that no longer respond",
}
FAILED_KEY = "Failed runs diverged, collapsed or died, at any setting."
_MISHAPS = {STATUSES[code] for code in (*FAILED, PRUNED)}


def statuses(counts: dict[str, int], most: int = 3) -> str:
    total = sum(counts.values())
    if len(counts) == 1:
        return next(iter(counts))
    shown = [name for place, name in enumerate(counts) if place < most or name in _MISHAPS]
    return ", ".join(f"{_share(counts[name] / total)} {name}" for name in shown)


def easiest_data(axes: list[str]) -> str:
    """The caution for a best setting that was chosen across these settings of the draws."""
    return (
        f"The runs are measured on data that changes with {' and '.join(axes)}, so the best may "
        "only have had the easiest. Compare the runs within each value."
    )


def mishaps(counts: dict[str, int]) -> str:
    """A mark for a score, such as " (25% diverged)", if any of its runs failed or were pruned."""
    total = sum(counts.values())
    marks = [
        name if count == total else f"{_share(count / total)} {name}"
        for name, count in counts.items()
        if name in _MISHAPS
    ]
    return f" ({', '.join(marks)})" if marks else ""


def _share(share: float) -> str:
    return "<1%" if share < 0.005 else f"{share:.0%}"


def number(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else "–" if value is None else str(value)
