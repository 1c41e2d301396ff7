"""What the `sweep` command adds to the library's writer: its hosts, its flags and its words."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from perceptron_jax.api.runs import Runs
from perceptron_jax.api.store import folder, saving
from perceptron_jax.cli import config_file, machine, trace
from perceptron_jax.report import overview
from perceptron_jax.report.text import plain_table, terminal
from perceptron_jax.report.wording import MEANINGS
from perceptron_jax.sweep.plan import Plan
from perceptron_jax.tables import report, verdict

_RULE = "=" * 80
_SCALED = {"standard": "standardised", "robust": "scaled by medians", "none": "unscaled"}


class CommandWriter(saving.Writer):
    """`values` are the flags, with their defaults settled."""

    def __init__(self, plan: Plan, values: dict[str, Any], hosts: machine.Hosts) -> None:
        if values["trace"]:
            trace.check_traceable(plan)
        super().__init__(plan, values["style"] if values["figures"] else None)
        self._values, self._hosts, self._trace = values, hosts, ""
        self.inputs = config_file.input_files(values)
        self.extras = folder.OPTIONAL[: 3 if values["trace"] else 1]
        stem = re.sub(r"\W+", "_", Path(plan.design.name).stem)[:40]
        self.out = values["out"] or Path("results", f"{stem}-{self.fingerprint[:8]}")

    @contextlib.contextmanager
    def training(self, resumes: bool) -> Iterator[None]:
        plan, design, options = self.plan, self.plan.design, self.plan.options
        folds = f" × {design.partition.folds} folds" if design.partition.has_folds else ", no folds"
        verb = "Resuming" if resumes else "Extending to" if self._values["extend"] else "Training"
        line = (
            f"{verb} {plan.runs:,} runs ({plan.settings:,} settings × {len(plan.seeds):,} seeds"
            f"{folds}) for up to {options.duration:,} {options.unit}s, "
            f"{_SCALED[options.scale]}, on {machine.describe(plan.devices)}."
        )
        if self.is_first_host:
            print(*map(terminal, design.notes), line, sep="\n", flush=True)
        with self._hosts.together(self.fingerprint):
            yield

    def tell(self, note: str) -> None:
        print(note, flush=True)

    def add(self, draft: Path, runs: Runs) -> dict[str, str]:
        (draft / "config.flags").write_text(config_file.flagfile(self._values), encoding="utf-8")
        if not self._values["trace"]:
            return {}
        table, caption = trace.write_trace(draft, self.plan, runs, self.style)
        self._trace = f"\n{table}\n{caption}\n"
        return {"trace.gif": caption} if self.style else {}

    def show(self, runs: Runs) -> None:
        """The answer first, then the lesson. The default sweep leaves its ranking to the report."""
        summary, where = runs.findings.summary, terminal(str(self.out))
        if self.plan.options.kind != "method":
            print("", _RULE, *map(terminal, overview.sentences(runs, summary)), _RULE, sep="\n")
            print(
                f"\n{overview.table(runs) or runs}\n\nResults are in {where}; start with report.md."
            )
            return
        answer, whole = (verdict.sentences(summary, brief) for brief in (True, False))
        print("", _RULE, *map(terminal, answer), _RULE, sep="\n")
        if not summary["sweep"]["is_default"]:
            print(f"\n{plain_table(*verdict.ranking_table(summary))}")
        if len(summary["families"]) > 1:
            print(f"\n{plain_table(*verdict.family_table(summary))}")
        meanings = (f"{name}: {MEANINGS[name]}" for name in summary["sweep"]["statuses"])
        print("", *meanings, *(terminal(line) for line in whole if line not in answer), sep="\n")
        for key, table in report.explanations(summary, 12).values():
            if len(table[0]) <= 7:
                print(f"\n{terminal(key)}\n{plain_table(*table)}")
        print(f"{self._trace}\nResults are in {where}; start with report.md.")
