"""Extending runs to a longer training or to more seeds, from the state in which they ended."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from perceptron_jax.engine.checkpoint import Checkpointer
from perceptron_jax.engine.keys import to_raw
from perceptron_jax.errors import UsageError, warn
from perceptron_jax.results.groups import Group
from perceptron_jax.results.results import Results
from perceptron_jax.sweep.execute import Execution, State, execute, results_of
from perceptron_jax.sweep.plan import Plan, replan


def longer(plan: Plan, changes: dict[str, Any]) -> Plan:
    """The plan of the same call with other totals."""
    options, units = plan.options, f"{plan.options.unit}s"
    if others := changes.keys() - {units, "seeds"}:
        raise UsageError(f"Only {units} and seeds can be extended, not {min(others)}.")
    if options.eval_at is not None:
        changes = changes | {"eval_at": [*options.eval_at, changes.get(units, options.duration)]}
    return replan(plan, **changes)


def check_same_code(trained: Plan, longer: Plan) -> None:
    """Refuse to go on if a function that is traced afresh for each plan now computes otherwise."""
    for before, now in zip(trained.entries, longer.entries, strict=True):
        before.variant.learner.check_unchanged()
        pairs = zip(before.monitor.observers, now.monitor.observers, strict=True)
        for (name, one), (_, other) in pairs:
            if one.digest != other.digest:
                raise UsageError(
                    f"Your {name} now computes something else, so its curve cannot go on. Restore "
                    "what it reads, or start a new sweep."
                )


def continuation(
    plan: Plan,
    earlier: Results,
    state: State,
    why_retrain: str | None = None,
    tell: Callable[[str], None] = warn,
) -> Callable[..., Execution]:
    """A function that executes `plan`, and takes `progress` and `checkpointer` as `execute` does.

    Args:
        plan: the longer call.
        earlier: the results of the same call for a shorter time, or with fewer seeds.
        state: the state in which they ended.
        why_retrain: a sentence on why they cannot be trusted, if they cannot.
        tell: says that sentence to the user.
    """
    known, duration, units = earlier.repeats["seed"], plan.options.duration, earlier.timeline.units
    is_longer = plan.timeline.units == units and duration >= state.duration
    if not (is_longer and np.array_equal(plan.seeds[: len(known)], known)):
        raise UsageError(
            f"Extending takes totals: {state.duration:,} {units} or more, and seeds that start "
            f"with the {len(known):,} already trained."
        )
    if why_retrain:
        tell(why_retrain)
        return functools.partial(execute, plan)
    if duration > state.duration and any(v.learner.schedule for v in plan.variants):
        raise UsageError(
            f"A schedule ties the rate to the number of {units}, so longer runs would have trained "
            "differently from their first step. Start a new sweep, or extend the seeds alone."
        )
    if plan.options.prune:
        raise UsageError(
            f"What is pruned depends on the {units} and on every seed, so a pruned sweep cannot be "
            "extended. Start a new one."
        )
    # With a budget of steps, each point of the curves offers its weights to be kept. So weights
    # from a point that the longer call lacks, such as the old end, must be forgotten.
    keeps_best = units == "steps" and any(v.keep in ("pocket", "best") for v in plan.variants)
    past = plan.timeline.points[plan.timeline.points <= state.duration]
    if keeps_best and not np.array_equal(past, earlier.timeline.points):
        return functools.partial(execute, plan)
    return functools.partial(_go_on, plan, earlier, state)


def _go_on(
    plan: Plan,
    earlier: Results,
    state: State,
    progress: Any = None,
    checkpointer: Checkpointer | None = None,
) -> Execution:
    known, recorded = earlier.repeats["seed"], earlier.timeline.points
    # The curves so far have the longer call's own points, if the shorter one recorded them all.
    wanted = plan.timeline.points
    past = wanted[wanted <= state.duration]
    past = past if np.isin(past, recorded).all() else recorded
    points = np.append(past, wanted[wanted > state.duration])

    parts, batches = [], []
    pending: list[Any] = list(state.batches)
    if plan.options.duration == state.duration:
        kept = np.searchsorted(recorded, points)
        parts, batches, pending = [[_at(g, kept, plan) for g in earlier.groups]], pending, []
    if len(new := plan.seeds[len(known) :]):
        pending.append((new, None))
    for seeds, snapshots in pending:
        part = replan(plan, seeds=seeds, eval_at=points, eval_every=None)
        results, last = execute(part, progress, checkpointer, snapshots, name=f"from{seeds[0]}")
        parts.append(results.groups)
        batches += last.batches
    whole = dataclasses.replace(plan, timeline=plan.timeline._replace(points=points))
    joined = [_join_seeds(groups) for groups in zip(*parts, strict=True)]
    return Execution(results_of(whole, joined), State(plan.options.duration, batches))


def _at(group: Group, points: np.ndarray, plan: Plan) -> Group:
    """With these points of its curves, and the parameters' structure, which a folder lacks."""
    shapes = jax.eval_shape(to_raw, plan.variants[group.facts["variant"]].learner.params)
    structures = {"params": jax.tree.structure(shapes)} | group.structures
    curves = {name: group.arrays[name].take(points, 4) for name in group.names("curves")}
    return dataclasses.replace(group, arrays=group.arrays | curves, structures=structures)


def _join_seeds(groups: tuple[Group, ...]) -> Group:
    last = groups[-1]
    arrays = {name: np.concatenate([g.arrays[name] for g in groups], 2) for name in last.arrays}
    return dataclasses.replace(last, arrays=arrays)
