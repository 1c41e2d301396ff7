"""The third stage of a sweep: compiling and running the jobs of a plan, which gives `Results`."""

import contextlib
import functools
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from perceptron_jax.analysis.plateau import mark_plateaus
from perceptron_jax.engine.checkpoint import Checkpointer
from perceptron_jax.engine.collect import Judge, Outcome
from perceptron_jax.engine.job import Job, Snapshot
from perceptron_jax.errors import UsageError
from perceptron_jax.exact.job import ExactJob
from perceptron_jax.learners import means, status
from perceptron_jax.names import CUT_SHORT, METRICS
from perceptron_jax.results import groups
from perceptron_jax.results.groups import Group
from perceptron_jax.results.results import Results
from perceptron_jax.runtime import cores
from perceptron_jax.sweep import geometry
from perceptron_jax.sweep.plan import Entry, Plan, primer_of

# Unless the call says otherwise, the runs' last states are kept if they take no more than this.
_USUAL_STATE_BYTES = 2**26


class State(NamedTuple):
    """What lets runs train further: for each batch of seeds, each variant's last state."""

    duration: int
    batches: list[tuple[np.ndarray, list[Snapshot | None]]]


class Execution(NamedTuple):
    results: Results
    state: State


def execute(
    plan: Plan,
    progress: Any = None,
    checkpointer: Checkpointer | None = None,
    resume: Sequence[Snapshot | None] | None = None,
    name: str = "",
) -> Execution:
    """Train every run.

    Args:
        plan: what to train.
        progress: as in `run_sweep`.
        checkpointer: where unfinished work is saved, and is found again.
        resume: each variant's last state after a shorter training, to go on from.
        name: tells these checkpoints from others in the same folder.
    """
    keep_state, work = plan.options.keep_state, sum(job.work for job in plan.jobs)
    state_bytes = _USUAL_STATE_BYTES if keep_state is None else 2**62 * keep_state
    found: list[Any] = [None] * len(plan.entries)
    snapshots, result_bytes = list(resume or found), plan.result_bytes
    with _naming_memory(), _reporter(progress) as report, _compiling(plan.jobs) as ready:
        for number in ready:
            entry = plan.entries[number]
            outcome, snapshots[number] = entry.job.run(
                _judge(plan, entry),
                functools.partial(_report, report, entry.job.work / work),
                checkpointer,
                f"{name}{number}",
                snapshots[number],
                state_bytes * entry.job.request.grid.runs * entry.job.run_bytes // result_bytes,
                _start(plan, entry, found),
            )
            found[number] = _group(plan, number, outcome)
    return Execution(
        results_of(plan, found), State(plan.options.duration, [(plan.seeds, snapshots)])
    )


def results_of(plan: Plan, found: list[Group]) -> Results:
    """The results that a group for each of the plan's variants makes up."""
    is_axis = {"dataset": plan.design.datasets, "fold": plan.design.partition.has_folds}
    repeats = {name: values for name, values in plan.repeats.items() if is_axis.get(name, True)}
    axes = plan.axes | repeats
    return Results(axes, plan.timeline, plan.repeats, found, plan.scoring, plan.is_union)


def _judge(plan: Plan, entry: Entry) -> Judge:
    monitor: Any = entry.monitor
    if (task := entry.arranged.task) is None:
        return functools.partial(means.judge, monitor)
    grid, inseparable = entry.job.request.grid.distinct, geometry.inseparable(plan, entry)
    return functools.partial(status.judge, task, monitor, grid, inseparable)


def _start(plan: Plan, entry: Entry, found: list[Group]) -> dict[str, np.ndarray] | None:
    if (primed := primer_of(entry.variant, plan.variants)) is None:
        return None
    primer, number = primed
    layers = plan.entries[number].arranged
    return primer.of_folds(entry.variant, entry.arranged, found[number], layers)


@contextlib.contextmanager
def _compiling(jobs: list[Job | ExactJob]) -> Iterator[Iterator[int]]:
    """The jobs' numbers, each once it is compiled. Threads compile those to come.

    Solved layers come first, since a network may need their slopes, and then the largest.
    """
    order = sorted(range(len(jobs)), key=lambda n: (isinstance(jobs[n], Job), -jobs[n].work))
    if len(jobs) == 1:
        yield iter(order)
        return
    pool = ThreadPoolExecutor(min(cores(), 8))
    try:

        def compiled(number: int) -> int:
            jobs[number].compile()
            return number

        yield pool.map(compiled, order)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextlib.contextmanager
def _naming_memory() -> Iterator[None]:
    """The estimate of memory can fall short, and the allocator's own error names no remedy."""
    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        is_memory = re.search("RESOURCE_EXHAUSTED|Out of memory", str(error))
        if not (is_memory or isinstance(error, MemoryError)):
            raise
        raise UsageError(
            "This sweep ran out of memory. Use a smaller model or batch, or fewer seeds or values."
        ) from error


@contextlib.contextmanager
def _reporter(progress: Any) -> Iterator[Callable[[float], Any]]:
    if not progress or callable(progress):
        yield progress or (lambda share: None)
        return
    from tqdm import tqdm

    class Bar(tqdm):
        """tqdm's own lock is a semaphore between processes, which a quick exit would leak."""

    Bar.set_lock(threading.RLock())
    look = "{percentage:3.0f}% {bar:40} {elapsed}<{remaining}"
    hidden = None if progress == "terminal" else False
    with Bar(total=1 + 1e-6, disable=hidden, leave=False, bar_format=look) as bar:
        yield bar.update


def _report(progress: Callable[[float], Any], weight: float, share: float) -> None:
    progress(weight * share)


def _group(plan: Plan, number: int, outcome: Outcome) -> Group:
    """The engine's arrays by name, with its axes of settings as one."""
    (variant, _, _, job), ended = plan.entries[number], outcome.status
    measured = sorted(outcome.final, key=lambda name: (*METRICS, name).index(name))
    if plan.options.kind == "method" and not variant.refit:
        ended = mark_plateaus(ended, outcome.curves.get("val_loss"), job.request.shown)
    trees: dict[str, Any] = {"status": ended, plan.timeline.run_column: outcome.time}
    trees |= {name: outcome.final[name] for name in measured if name != "params"}
    curves = _ended(outcome, job.request.shown)
    trees |= {f"curves/{name}": curves[name] for name in measured}
    trees |= {"params": outcome.params, "held_out": outcome.held_out}
    arrays, structures = dict[str, np.ndarray](), {}
    for name, tree in trees.items():
        leaves, structures[name] = groups.flatten(name, tree)
        arrays |= {
            n: a.reshape(variant.size, *a.shape[len(variant.traced) :]) for n, a in leaves.items()
        }
    parts = variant.learner.parts
    # Among equals, prefer a method that gives probabilities, then one that keeps a margin.
    preference = {
        str(label): 3 if parts.is_trick else 2 if loss.collapses else 0 if loss.link else 1
        for label, loss in zip(variant.traced.get("method", ()), parts.losses, strict=True)
    }
    facts = {
        "variant": number,
        "weights": job.request.sizes.weights,
        "steps": job.request.sizes.steps,
        "seeds_differ": bool(job.request.grid.seeds_differ),
        "is_drawn": variant.design.draw is not None,
        "contends": variant.contends,
        "preference": preference,
    }
    return Group(variant.constants, variant.positions(), arrays, facts, structures)


def _ended(outcome: Outcome, points: np.ndarray) -> dict[str, Any]:
    """The curves, with NaN after a run diverged or was pruned. Left level, they show a plateau."""
    is_cut = np.isin(outcome.status, CUT_SHORT)
    if not is_cut.any():
        return outcome.curves
    is_after = is_cut[..., None] & (points > outcome.time[..., None])

    def end(curve: np.ndarray) -> np.ndarray:
        mask = np.expand_dims(is_after, tuple(range(is_after.ndim, curve.ndim)))
        return np.where(mask, np.nan, curve) if curve.dtype.kind == "f" else curve

    return jax.tree.map(end, outcome.curves)
