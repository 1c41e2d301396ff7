"""Which files a results folder holds, and reading its JSON with clear errors."""

import contextlib
import csv
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from perceptron_jax.errors import UsageError, option

FORMAT_VERSION = 4

_FIGURES = ("curves", "rates", "status", "regions", "confusion", "residuals")
# Only the command writes these.
OPTIONAL = ("config.flags", "trace.csv", "figures/trace.gif")
# Everything that a sweep may write. A folder is whole once the last of these is there.
FILES = (
    *(f"figures/{name}.{kind}" for name in _FIGURES for kind in ("png", "pdf")),
    *(*OPTIONAL, "tables/ranking.tex", "tables/families.tex", "out_of_fold.csv"),
    *("runs.csv", "runs.npz", "curves.npz", "params.npz", "view.npz", "state.npz"),
    *("model.json", "model.npz", "provenance.json", "report.md", "summary.json"),
)


def files(figures: bool, held_out: bool, optional: Sequence[str]) -> list[str]:
    """Those of `FILES` that such a sweep may write."""
    unless = {"figures/": figures, "out_of_fold.": held_out}
    names = (name for name in FILES if name not in OPTIONAL or name in optional)
    return [name for name in names if all(on for part, on in unless.items() if part in name)]


def read_summary(folder: Path) -> dict[str, Any]:
    if not (folder / "summary.json").is_file():
        raise UsageError(
            f"{folder} holds no finished results (there is no summary.json). "
            f"Give the {option('out')} folder of a sweep; if it was interrupted, run it again."
        )
    return read_json(folder / "summary.json")


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        content = json.loads(path.read_bytes())
        if (version := content.get("format_version", 1)) > FORMAT_VERSION:
            raise UsageError(
                f"{path.parent} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade perceptron-jax."
            )
    return content


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error) as error:
        cause = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise UsageError(
            f"Part of {path} is missing or was changed ({cause}). Restore it, or repeat the sweep "
            f"with another {option('out')}."
        ) from error
