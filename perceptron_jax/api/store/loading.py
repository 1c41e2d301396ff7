"""Opening a results folder of any released format. Nothing that it names is imported or run."""

import dataclasses
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from perceptron_jax.analysis.ranking import Scoring
from perceptron_jax.api.runs import Findings, Runs
from perceptron_jax.api.store import arrays, format1, model
from perceptron_jax.api.store.folder import read_json, read_summary, reading
from perceptron_jax.errors import UsageError, option
from perceptron_jax.names import user_path
from perceptron_jax.tables.winner.predictor import Predictor

if TYPE_CHECKING:
    from perceptron_jax.sweep.training import State

# The entries of the summary, and of its parts, that figures are drawn from.
_NEEDED = {
    "": ("fingerprint", "data", "best", "sweep"),
    "data": ("sha256", "target", "classes", "class_names", "features", "feature_names"),
    "sweep": ("runs", "seeds", "folds", "metric", "shared"),
}


@dataclasses.dataclass(frozen=True)
class Saved:
    """The `source` of runs that were loaded. `again` is the user's code and data, if given."""

    folder: Path
    findings: Findings
    scoring: Scoring
    again: dict[str, Any]

    @property
    def classes(self) -> np.ndarray:
        summary, predictor, *_ = self.findings
        return predictor.labels if predictor else np.array(summary["data"]["class_names"])

    @property
    def all_notes(self) -> list[str]:
        summary = self.findings.summary
        return [*summary["data"].get("notes", ()), *summary["sweep"].get("notes", ())]

    @property
    def is_union(self) -> bool:
        return self.findings.summary["sweep"].get("is_union", False)

    def unchanged_folder(self) -> Path:
        """The folder, for what was not loaded from it. It must still hold these runs."""
        if read_summary(self.folder)["fingerprint"] != self.findings.summary["fingerprint"]:
            raise UsageError(f"{self.folder} has held another sweep since these runs were loaded.")
        return self.folder

    def conclude(self, runs: Runs) -> Findings:
        if not runs.is_whole:
            raise UsageError(
                "A folder holds the winner of its whole sweep, and no rows to fit another. Use "
                "compare or plot on a selection."
            )
        return self.findings

    def extend(self, runs: Runs, changes: dict[str, Any]) -> Runs:
        from perceptron_jax.api.run import plan_sweep
        from perceptron_jax.api.store import identity
        from perceptron_jax.sweep import extension

        call, state = read_state(self.unchanged_folder())
        again = self.again | changes
        totals = {name: again.pop(name) for name in again.keys() & {"epochs", "seeds"}}
        if "x" not in again:
            raise UsageError("A results folder holds no data. Give it again: extend(x=x, y=y).")
        sweep = plan_sweep(**call | again)
        note = identity.why_retrain(sweep, identity.identify(sweep), runs, call, self.folder)
        return extension.plan(extension.longer(sweep, totals), runs, state, note)()


def load(folder: str | PathLike[str], **again: Any) -> Runs:
    """The runs in a results folder.

    To predict with a model of your own, give it `again`, as `model=`. `Runs.extend` also takes
    the data and any other code from here.
    """
    path = user_path(folder).resolve()
    summary = read_summary(path)
    with reading(path):
        for part, names in _NEEDED.items():
            if missing := set(names) - set(summary[part] if part else summary):
                raise ValueError(f"summary.json has no {min(missing)}")
        if summary["format_version"] < 3:
            summary["sweep"]["conditions"] = _conditions_from_flags(path / "config.flags")
        predictor = summary["best"] and load_predictor(path, **again)
        findings = Findings(summary, predictor, None, arrays.read_arrays(path / "view.npz"))

        def source(worst: np.ndarray | None) -> Saved:
            metric, rank_by = summary["sweep"]["metric"], summary["sweep"].get("rank_by", "score")
            return Saved(path, findings, Scoring(metric, rank_by, worst), again)

        if summary["format_version"] == 1:
            return format1.read_runs(path, summary, source(None))
        return arrays.read_runs(path, source)


def load_predictor(folder: Path, **again: Any) -> Predictor:
    """This needs `model.json` alone, with `model.npz` if there is one."""
    if (folder / "summary.json").exists() and read_summary(folder).get("best", True) is None:
        raise UsageError(
            f"Every run in {folder} diverged, so it has no model. Lower {option('learning_rate')}."
        )
    if not (folder / "model.json").is_file():
        raise UsageError(
            f"{folder} holds no finished results (there is no model.json). Give the folder of a "
            "sweep, or one with a copy of its model; if it was interrupted, run it again."
        )
    content = read_json(folder / "model.json")
    with reading(folder / "model.json"):
        if (version := content.get("format_version", 1)) == 1:
            content = format1.upgrade_model(content)
        if version < 3:
            content["schema"]["ticks_per_second"] = _ticks_before_format_3(folder)
        return model.read(folder, content, again)


def _ticks_before_format_3(folder: Path) -> int:
    """Durations were then read in a Parquet file's own unit, and from a frame in nanoseconds."""
    name = read_summary(folder)["data"]["name"] if (folder / "summary.json").exists() else ""
    return 0 if name.lower().endswith((".parquet", ".pq")) else 10**9


def _conditions_from_flags(path: Path) -> list[str]:
    """What formats 1 and 2 hold of `conditions`: the command's flags that have no column."""
    flags = ("--layer_rates", "--parametrisation", "--validation_data", "--test_data", "--prune")
    lines = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
    return [line for line in lines if line.startswith(flags) and line != "--parametrisation=glorot"]


def read_state(folder: Path) -> tuple[dict[str, Any], "State"]:
    """The plain keywords of the call that was saved, and the state in which its runs ended."""
    from perceptron_jax.api.store import state

    if not (folder / "state.npz").is_file():
        raise UsageError(f"{folder} has no state.npz to go on from. Start a new sweep.")
    with reading(folder / "state.npz"):
        return state.read(folder / "state.npz")
