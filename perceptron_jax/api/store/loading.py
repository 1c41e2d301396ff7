"""Opening a results folder of any released format. Nothing that it names is imported or run."""

import dataclasses
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from perceptron_jax.api.runs import Runs
from perceptron_jax.api.store import arrays, format1, model
from perceptron_jax.api.store.folder import read_json, read_summary, reading
from perceptron_jax.errors import UsageError, option
from perceptron_jax.names import user_path
from perceptron_jax.results.results import Scoring
from perceptron_jax.tables.winner.findings import Findings
from perceptron_jax.tables.winner.predictor import Predictor

if TYPE_CHECKING:
    from perceptron_jax.api.store.state import SavedCall

# The entries of the summary, and of its parts, that figures are drawn from.
_NEEDED = {
    "": ("fingerprint", "data", "best", "sweep"),
    "data": ("sha256",),
    "sweep": ("runs", "seeds", "folds", "metric", "shared"),
}
_NEEDED_OF_A_MODELS_DATA = ("target", "classes", "class_names", "features", "feature_names")


@dataclasses.dataclass(frozen=True)
class Saved:
    """The `source` of runs that were loaded. `again` is the user's code and data, if given."""

    folder: Path
    findings: Findings
    again: dict[str, Any]

    @property
    def classes(self) -> np.ndarray:
        summary, predictor, *_ = self.findings
        return predictor.labels if predictor else np.array(summary["data"].get("class_names", []))

    @property
    def notes(self) -> list[str]:
        summary = self.findings.summary
        return [*summary["data"].get("notes", ()), *summary["sweep"].get("notes", ())]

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
        from perceptron_jax.api.trained import run_plan
        from perceptron_jax.sweep import extension

        call, left_out, state = read_state(self.unchanged_folder())
        again = self.again | changes
        totals = {name: again.pop(name) for name in again.keys() & {"epochs", "steps", "seeds"}}
        if missing := [name for name in ("x", *left_out) if name not in again]:
            names = ", ".join("x and any y" if name == "x" else name for name in missing)
            raise UsageError(
                f"A results folder holds no data or code. Give extend these again: {names}."
            )
        plan = plan_sweep(**call | again)
        note = identity.why_retrain(plan, identity.identify(plan), runs, call, self.folder)
        longer = extension.longer(plan, totals)
        return run_plan(longer, extension.continuation(longer, runs, state, note))


def load(folder: str | PathLike[str], **again: Any) -> Runs:
    """Open a results folder of any released format. Nothing that it names is imported or run.

    Args:
        folder: one that `run_sweep(out=...)`, `Runs.save` or the `sweep` command wrote.
        **again: what a folder cannot hold. Predicting with a model of your own needs its `model`.
            `Runs.extend` takes the data and any other code from here too.

    Returns:
        The `Runs`. Their `params` are nested dicts and lists.

    Examples:
        >>> import tempfile, perceptron_jax as pj
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     pj.run_sweep([[-1.0], [1.0]], [0, 1]).save(folder, figures=False)
        ...     pj.load(folder).predict([[0.5]]).tolist()
        [1]
    """
    path = user_path(folder).resolve()
    summary = read_summary(path)
    with reading(path):
        has_model = _has_model(summary)
        needed = [*_NEEDED.items(), *[("data", _NEEDED_OF_A_MODELS_DATA)] * has_model]
        for part, names in needed:
            if missing := set(names) - set(summary[part] if part else summary):
                raise ValueError(f"summary.json has no {min(missing)}")
        if summary["format_version"] < 3:
            summary["sweep"]["conditions"] = _conditions_from_flags(path / "config.flags")
        predictor = load_predictor(path, **again) if has_model and summary["best"] else None
        findings = Findings(summary, predictor, None, arrays.read_arrays(path / "view.npz"))
        facts = summary["sweep"]
        # Formats before 4 were reported as the default sweep whenever they joined grids.
        facts.setdefault("is_default", facts.get("is_union", False))
        kept_apart = (tuple(facts.get(name, ())) for name in ("loss_axes", "draw_axes"))
        scoring = Scoring(facts["metric"], facts.get("rank_by", "score"), None, *kept_apart)
        if summary["format_version"] == 1:
            results = format1.read_runs(path, summary, scoring)
        else:
            results = arrays.read_runs(path, scoring, facts.get("is_union", False))
    return Runs.of(results, Saved(path, findings, again))


def load_predictor(folder: Path, **again: Any) -> Predictor:
    """The winner. This needs `model.json` alone, with `model.npz` if there is one."""
    summary = read_summary(folder) if (folder / "summary.json").exists() else {}
    if not _has_model(summary):
        raise UsageError(f"{folder} holds a sweep of an {summary['sweep']['kind']}, not a model.")
    if summary.get("best", True) is None:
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


def _has_model(summary: dict[str, Any]) -> bool:
    """Formats before 4 name no kind, since every sweep then had a model and a method."""
    return summary.get("sweep", {}).get("kind", "method") == "method"


def _ticks_before_format_3(folder: Path) -> int:
    """Durations were then read in a Parquet file's own unit, and from a frame in nanoseconds."""
    name = read_summary(folder)["data"]["name"] if (folder / "summary.json").exists() else ""
    return 0 if name.lower().endswith((".parquet", ".pq")) else 10**9


def _conditions_from_flags(path: Path) -> list[str]:
    """What formats 1 and 2 hold of `conditions`: the command's flags that have no column."""
    flags = ("--layer_rates", "--parametrisation", "--validation_data", "--test_data", "--prune")
    lines = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
    return [line for line in lines if line.startswith(flags) and line != "--parametrisation=glorot"]


def read_state(folder: Path) -> "SavedCall":
    """The plain keywords of the call that was saved, and the state in which its runs ended."""
    from perceptron_jax.api.store import state

    if not (folder / "state.npz").is_file():
        raise UsageError(f"{folder} has no state.npz to go on from. Start a new sweep.")
    with reading(folder / "state.npz"):
        return state.read(folder / "state.npz")
