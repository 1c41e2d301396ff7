"""Writing a results folder, after training into it or for runs that are already trained."""

import contextlib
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
from perceptron_jax.engine.checkpoint import Checkpointer
from perceptron_jax.errors import UsageError, choose, warn
from perceptron_jax.names import STYLES, user_path
from perceptron_jax.report.text import write_csv
from perceptron_jax.sweep import extension
from perceptron_jax.sweep.digests import digest
from perceptron_jax.sweep.training import Sweep
from perceptron_jax.tables.report import write_report
from perceptron_jax.tables.winner import summary


class Writer:
    """Writes one sweep's folder. The command's subclass adds files and messages of its own.

    Attributes:
        style: of the figures, or None to draw none.
        inputs: files that are being read.
        extras: those of `folder.OPTIONAL` that `add` writes.
    """

    inputs: Sequence[Path] = ()
    extras: Sequence[str] = ()

    def __init__(self, sweep: Sweep, style: str | None) -> None:
        summary.check_concludable(sweep)
        choose("style", style or STYLES[0], dict.fromkeys(STYLES))
        # Saving pads every run's weights to the largest, beside the results themselves.
        sweep.check_memory(3 * sweep.runs * max(job.run_bytes for job in sweep.jobs))
        self.sweep, self.style = sweep, style
        self.identity = identity.identify(sweep)
        self.fingerprint = identity.fingerprint(sweep, self.identity)
        self.is_first_host = sweep.devices[0].process_index == jax.process_index()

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
        sweep, root = self.sweep, user_path(out)
        if extend and len({device.process_index for device in sweep.devices}) > 1:
            raise UsageError("A sweep is extended on one host, since only one holds its folder.")
        if not self.is_first_host:
            with self.training(resumes=False):
                return sweep.train()
        train, continues = sweep.train, tuple[str, ...]()
        if extend:
            earlier, (call, last) = loading.load(root), loading.read_state(root)
            continues = (earlier.findings.summary["fingerprint"],)
            note = identity.why_retrain(sweep, self.identity, earlier, call, root)
            train = extension.plan(sweep, earlier, last, note, self.tell)
        with self._taking(root, overwrite, continues) as workspace:
            sweep.checkpointer = Checkpointer(workspace.checkpoints)
            try:
                with self.training(resumes=workspace.checkpoints.exists()):
                    runs = train(progress)
                self._write(workspace.draft, runs)
            finally:
                sweep.checkpointer = Checkpointer(None)
        return runs

    def save(self, root: Path, runs: Runs, overwrite: bool) -> None:
        if not runs.is_whole:
            self.fingerprint = digest(self.fingerprint, runs.settings, runs.repeats)
        with self._taking(root, overwrite, ()) as workspace:
            self._write(workspace.draft, runs)

    @contextlib.contextmanager
    def _taking(
        self, root: Path, overwrite: bool, continues: tuple[str, ...]
    ) -> Iterator[Workspace]:
        output = Output(root, "sweep", (self.fingerprint,), overwrite, self.inputs, continues)
        names = folder.files(bool(self.style), self.sweep.design.held_out is not None, self.extras)
        # Compiling leaves Python idle, so one more thread loads and draws meanwhile.
        with output.whole(names) as workspace, ThreadPoolExecutor(1) as self._aside:
            if self.style:
                self._aside.submit(importlib.import_module, "perceptron_jax.report.figures.gallery")
            yield workspace

    def _write(self, draft: Path, runs: Runs) -> None:
        sweep, style, began, captions = self.sweep, self.style, time.perf_counter(), {}
        if style:
            from perceptron_jax.report.figures import gallery

            drawing = self._aside.submit(gallery.save_comparisons, draft / "figures", [runs], style)
        found = runs.findings
        if style:
            captions = drawing.result() | gallery.save_winner(draft / "figures", runs, style)
        write_report(draft, found.summary, captions | self.add(draft, runs))
        arrays.write_runs(draft, runs)
        arrays.write_arrays(draft / "view.npz", found.view.items())
        head: dict[str, Any] = {"format_version": folder.FORMAT_VERSION}
        if runs.is_whole:
            state.write(draft / "state.npz", sweep)
        if found.predictor is not None:
            _write_json(draft / "model.json", head | model.describe(found.predictor, draft))
        if found.out_of_fold is not None:
            write_csv(draft / "out_of_fold.csv", found.out_of_fold)
        seconds = sweep.seconds | {"concluding": time.perf_counter() - began}
        origin = provenance.describe(sweep.devices, found.summary, seconds)
        _write_json(draft / "provenance.json", origin)
        head |= {"fingerprint": self.fingerprint, "identity": self.identity._asdict()}
        _write_json(draft / "summary.json", head | found.summary)


def save(out: str | PathLike[str], runs: Runs, overwrite: bool, style: str | None) -> None:
    """Runs that were loaded have no rows to conclude from, so their folder is copied."""
    root = user_path(out)
    if isinstance(runs.source, Sweep):
        return Writer(runs.source, style).save(root, runs, overwrite)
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
