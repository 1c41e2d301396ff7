"""`Trained`, the source of runs that were trained in this process, and concluding them."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from perceptron_jax.api.runs import Runs
from perceptron_jax.engine.checkpoint import Checkpointer
from perceptron_jax.results.results import Results
from perceptron_jax.sweep import extension, overview
from perceptron_jax.sweep.execute import Execution, State, execute
from perceptron_jax.sweep.model_design import ModelDesign
from perceptron_jax.sweep.plan import Plan
from perceptron_jax.tables.winner.findings import Findings


@dataclasses.dataclass(frozen=True, eq=False)
class Trained:
    """What the runs were trained from, which is all that concluding or extending them needs.

    Attributes:
        seconds: how long the training took.
        findings: those of the whole sweep, if they were concluded for a results folder.
    """

    plan: Plan
    state: State
    seconds: float
    findings: Findings | None = None

    @property
    def classes(self) -> np.ndarray:
        design = self.plan.design
        return design.examples.labels if isinstance(design, ModelDesign) else np.array([])

    @property
    def notes(self) -> list[str]:
        return [*self.plan.design.notes, *self.plan.notes]

    def conclude(self, runs: Runs) -> Findings:
        return self.findings if self.findings and runs.is_whole else conclude(self.plan, runs)

    def extend(self, runs: Runs, changes: dict[str, Any]) -> Runs:
        longer = extension.longer(self.plan, changes)
        extension.check_same_code(self.plan, longer)
        return run_plan(longer, extension.continuation(longer, runs, self.state))


def run_plan(plan: Plan, executor: Callable[..., Execution] | None = None, **options: Any) -> Runs:
    """Execute a plan. An `executor` stands in for `execute`, and either takes the `options`."""
    began = time.perf_counter()
    results, state = executor(**options) if executor else execute(plan, **options)
    return Runs.of(results, Trained(plan, state, time.perf_counter() - began))


def conclude(plan: Plan, results: Results, checkpointer: Checkpointer | None = None) -> Findings:
    """Rank the settings. For a model, also fit the winner and say what it shows."""
    if not isinstance(plan.design, ModelDesign):
        return Findings(overview.summarise(plan, results), None, None, {})
    from perceptron_jax.tables.winner import summary

    return summary.conclude(plan, results, checkpointer)
