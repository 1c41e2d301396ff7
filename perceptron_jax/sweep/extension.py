"""Extending runs to more epochs or more seeds, from the state in which they ended."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from perceptron_jax.api.runs import Runs
from perceptron_jax.engine.keys import to_raw
from perceptron_jax.errors import UsageError, warn
from perceptron_jax.results.groups import Group
from perceptron_jax.sweep.training import State, Sweep


def longer(sweep: Sweep, changes: dict[str, Any]) -> Sweep:
    """The plan of the same call with other totals."""
    if others := changes.keys() - {"epochs", "seeds"}:
        raise UsageError(f"Only epochs and seeds can be extended, not {min(others)}.")
    options = sweep.options
    if options.eval_at is not None:
        changes = changes | {"eval_at": [*options.eval_at, changes.get("epochs", options.epochs)]}
    return sweep.but(**changes)


def check_same_code(trained: Sweep, longer: Sweep) -> None:
    """Refuse to go on if a function that is traced afresh for each plan now computes otherwise."""
    for jobs in zip(trained.jobs, longer.jobs, strict=True):
        before, now = (job.request.config for job in jobs)
        before.learner.check_unchanged()
        for (name, one), (_, other) in zip(before.observers, now.observers, strict=True):
            if one.digest != other.digest:
                raise UsageError(
                    f"Your {name} now computes something else, so its curve cannot go on. Restore "
                    "what it reads, or start a new sweep."
                )


def plan(
    sweep: Sweep,
    earlier: Runs,
    state: State,
    why_retrain: str | None = None,
    tell: Callable[[str], None] = warn,
) -> Callable[..., Runs]:
    """A function that gives the runs of `sweep`, and takes `progress` as `Sweep.train` does.

    Args:
        sweep: the longer call.
        earlier: the runs of the same call with fewer epochs or seeds.
        state: the state in which they ended.
        why_retrain: a sentence on why they cannot be trusted, if they cannot.
        tell: says that sentence to the user.
    """
    known, epochs = earlier.repeats["seed"], sweep.options.epochs
    if epochs < state.epochs or not np.array_equal(sweep.seeds[: len(known)], known):
        raise UsageError(
            f"Extending takes totals: {state.epochs:,} epochs or more, and seeds that start with "
            f"the {len(known):,} already trained."
        )
    if why_retrain:
        tell(why_retrain)
        return sweep.train
    if epochs > state.epochs and any(v.learner.schedule is not None for v in sweep.variants):
        raise UsageError(
            "A schedule ties the rate to the number of epochs, so longer runs would have trained "
            "differently from their first step. Start a new sweep, or extend the seeds alone."
        )
    if sweep.options.prune:
        raise UsageError(
            "What is pruned depends on the epochs and on every seed, so a pruned sweep cannot be "
            "extended. Start a new one."
        )
    return functools.partial(_go_on, sweep, earlier, state)


def _go_on(sweep: Sweep, earlier: Runs, state: State, progress: Any = None) -> Runs:
    known, epochs = earlier.repeats["seed"], sweep.options.epochs
    # The longer call's own points, where the shorter one recorded them too.
    wanted = sweep.eval_points
    past = wanted[wanted <= state.epochs]
    past = past if np.isin(past, earlier.epochs).all() else earlier.epochs
    points = sweep.eval_points = np.append(past, wanted[wanted > state.epochs])

    parts, batches = [], []
    pending: list[Any] = list(state.batches)
    if epochs == state.epochs:
        recorded = np.searchsorted(earlier.epochs, points)
        parts, batches, pending = [[_at(g, recorded, sweep) for g in earlier.groups]], pending, []
    if len(new := sweep.seeds[len(known) :]):
        pending.append((new, None))
    for seeds, snapshots in pending:
        part = sweep.but(seeds=seeds, eval_at=points, eval_every=None)
        part.checkpointer = sweep.checkpointer
        parts.append(part.train(progress, snapshots, name=f"from{seeds[0]}").groups)
        batches += part.state.batches
    sweep.state = State(epochs, batches)
    return sweep.runs_of([_join_seeds(groups) for groups in zip(*parts, strict=True)])


def _at(group: Group, points: np.ndarray, sweep: Sweep) -> Group:
    """With these points of its curves, and the parameters' structure, which a folder lacks."""
    shapes = jax.eval_shape(to_raw, sweep.variants[group.facts["variant"]].learner.params)
    structures = {"params": jax.tree.structure(shapes)} | group.structures
    curves = {name: group.arrays[name].take(points, 4) for name in group.names("curves")}
    return dataclasses.replace(group, arrays=group.arrays | curves, structures=structures)


def _join_seeds(groups: tuple[Group, ...]) -> Group:
    last = groups[-1]
    arrays = {name: np.concatenate([g.arrays[name] for g in groups], 2) for name in last.arrays}
    return dataclasses.replace(last, arrays=arrays)
