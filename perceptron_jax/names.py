"""Names that every layer shares. They need no JAX, so reading results does not wait for it."""

import os
from pathlib import Path
from typing import Any

# How a run can end. A status's code is its position here, so a new one goes last.
STATUSES = (
    *("diverged", "separated", "cycling", "collapsed", "converged", "unfinished"),
    *("plateaued", "pruned", "dead"),
)
DIVERGED, SEPARATED, CYCLING, COLLAPSED, CONVERGED, UNFINISHED, PLATEAUED, PRUNED, DEAD = range(9)
# The runs that count as failed, and those that stopped before they could be judged at the end.
FAILED = (DIVERGED, COLLAPSED, DEAD)
CUT_SHORT = (DIVERGED, PRUNED)

# The columns that every `runs.csv` starts with, and what each shows where it does not apply.
COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("method", "hidden", "activation", "optimizer"), "none"),
    "batch_size": 0,
    **{"learning_rate": 0.0, "l2": 0.0, "l1": 0.0, "init_scale": 1.0, "momentum": 0.0},
}

METRICS = ("train_loss", "train_score", "val_loss", "val_score")
RESULTS = ("status", "epochs_run", *METRICS, "test_loss", "test_score")

STYLES = ("neurips", "icml", "slides")


def user_path(name: str | os.PathLike[str]) -> Path:
    """No shell expands the ~ in `--out=~/results`, and `Path.expanduser` raises on `~draft`."""
    return Path(os.path.expanduser(name))  # noqa: PTH111
