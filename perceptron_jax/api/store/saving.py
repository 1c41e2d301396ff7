"""Writing a results folder, after training into it or for runs that are already trained."""

import contextlib
import dataclasses
import importlib
import json
import shutil
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any

import jax

from perceptron_jax.api.runs import Runs
from perceptron_jax.api.store import arrays, folder, identity, loading, model, provenance, state
from perceptron_jax.api.store.output import Output, Workspace
from perceptron_jax.api.trained import Trained, conclude, run_plan
from perceptron_jax.engine.checkpoint import Checkpointer
from perceptron_jax.errors import UsageError, choose, warn
from perceptron_jax.names import STYLES, user_path
from perceptron_jax.report import overview
from perceptron_jax.report.text import write_csv
from perceptron_jax.sweep import extension
from perceptron_jax.sweep.digests import digest
from perceptron_jax.sweep.model_design import ModelDesign
from perceptron_jax.sweep.plan import Plan, check_memory
from perceptron_jax.tables import report
from perceptron_jax.tables.winner.summary import check_concludable


class Writer:
    """Writes one sweep's folder. The command's subclass adds files and messages of its own.

    Attributes:
        style: of the figures, or None to draw none.
        inputs: files that are being read.
        extras: those of `folder.OPTIONAL` that `add` writes.
    """

    inputs: Sequence[Path] = ()
    extras: Sequence[str] = ()

    def __init__(self, plan: Plan, style: str | None) -> None:
        if isinstance(plan.design, ModelDesign):
            check_concludable(plan.design)
        choose("style", style or STYLES[0], dict.fromkeys(STYLES))
        # Saving pads every run's weights to the largest, beside the results themselves.
        check_memory(plan, 3 * plan.runs * max(job.run_bytes for job in plan.jobs))
        self.plan, self.style = plan, style
        self.identity = identity.identify(plan)
        self.fingerprint = identity.fingerprint(plan, self.identity)
        self.is_first_host = plan.devices[0].process_index == jax.process_index()

    def training(self, resumes: bool) -> contextlib.AbstractContextManager[Any]:
        """Entered once the folder is known to be free, and left when the last run has ended."""
        return contextlib.nullcontext()

    def tell(self, note: str) -> None:
        """Say something that the user should know before training starts."""
        warn(note)

    def add(self, draft: Path, runs: Runs) -> dict[str, str]:
        """Write more files. Return the captions of any figures among them."""
        return {}

    def train_into(
        self, out: str | PathLike[str], progress: Any, overwrite: bool, extend: bool
    ) -> Runs:
        """Train, saving as it goes, and then write the folder."""
        plan, root = self.plan, user_path(out)
        if extend and len({device.process_index for device in plan.devices}) > 1:
            raise UsageError("A sweep is extended on one host, since only one holds its folder.")
        if not self.is_first_host:
            with self.training(resumes=False):
                return run_plan(plan)
        executor, continues = None, tuple[str, ...]()
        if extend:
            earlier, (call, _, last) = loading.load(root), loading.read_state(root)
            continues = (earlier.findings.summary["fingerprint"],)
            note = identity.why_retrain(plan, self.identity, earlier, call, root)
            executor = extension.continuation(plan, earlier, last, note, self.tell)
        with self._taking(root, overwrite, continues) as workspace:
            checkpointer = Checkpointer(workspace.checkpoints)
            with self.training(resumes=workspace.checkpoints.exists()):
                runs = run_plan(plan, executor, progress=progress, checkpointer=checkpointer)
            return self._write(workspace.draft, runs, checkpointer)

    def save(self, root: Path, runs: Runs, overwrite: bool) -> None:
        if not runs.is_whole:
            self.fingerprint = digest(self.fingerprint, runs.settings, runs.repeats)
        with self._taking(root, overwrite, ()) as workspace:
            self._write(workspace.draft, runs, None)

    @contextlib.contextmanager
    def _taking(
        self, root: Path, overwrite: bool, continues: tuple[str, ...]
    ) -> Iterator[Workspace]:
        output = Output(root, "sweep", (self.fingerprint,), overwrite, self.inputs, continues)
        holds_out = self.plan.design.partition.held_out is not None
        names = folder.files(bool(self.style), holds_out, self.extras)
        # Compiling leaves Python idle, so one more thread loads and draws meanwhile.
        with output.whole(names) as workspace, ThreadPoolExecutor(1) as self._aside:
            if self.style:
                self._aside.submit(importlib.import_module, "perceptron_jax.report.figures.gallery")
            yield workspace

    def _write(self, draft: Path, runs: Runs, checkpointer: Checkpointer | None) -> Runs:
        """Conclude the runs and write their files. Gives them back with what was concluded."""
        plan, style, began, captions = self.plan, self.style, time.perf_counter(), {}
        source = runs.source
        assert isinstance(source, Trained)
        if style and runs.measures:
            from perceptron_jax.report.figures.gallery import save_comparisons

            drawing = self._aside.submit(save_comparisons, draft / "figures", [runs], style)
        if checkpointer is not None:
            source = dataclasses.replace(source, findings=conclude(plan, runs, checkpointer))
            runs = dataclasses.replace(runs, source=source)
        found = runs.findings
        if style and runs.measures:
            from perceptron_jax.tables.winner import figures

            captions = drawing.result() | figures.save_all(draft / "figures", found, style)
        captions |= self.add(draft, runs)
        if isinstance(plan.design, ModelDesign):
            report.write_report(draft, found.summary, captions)
        else:
            overview.write_report(draft, runs, found.summary, captions)
        arrays.write_runs(draft, runs)
        arrays.write_arrays(draft / "view.npz", found.view.items())
        head: dict[str, Any] = {"format_version": folder.FORMAT_VERSION}
        if runs.is_whole:
            state.write(draft / "state.npz", plan, source.state)
        if found.predictor is not None:
            _write_json(draft / "model.json", head | model.describe(found.predictor, draft))
        if found.out_of_fold is not None:
            write_csv(draft / "out_of_fold.csv", found.out_of_fold)
        seconds = {"training": source.seconds, "concluding": time.perf_counter() - began}
        origin = provenance.describe(plan.devices, found.summary, seconds)
        _write_json(draft / "provenance.json", origin)
        head |= {"fingerprint": self.fingerprint, "identity": self.identity._asdict()}
        _write_json(draft / "summary.json", head | found.summary)
        return runs


def save(out: str | PathLike[str], runs: Runs, overwrite: bool, style: str | None) -> None:
    """Runs that were loaded have no rows to conclude from, so their folder is copied."""
    root = user_path(out)
    if isinstance(runs.source, Trained):
        return Writer(runs.source.plan, style).save(root, runs, overwrite)
    source, mark = runs.source.unchanged_folder(), runs.findings.summary["fingerprint"]
    names = [name for name in folder.FILES if (source / name).is_file()]
    output = Output(root, "sweep", (mark,), overwrite, [source / name for name in names])
    with output.whole(names) as workspace:
        for name in names:
            (workspace.draft / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(source / name, workspace.draft / name)


def _write_json(path: Path, content: Any) -> None:
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")
