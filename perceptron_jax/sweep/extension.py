"""Extending runs to more epochs or more seeds, from the state in which they ended."""

import dataclasses
from typing import Any

import jax
import numpy as np

from perceptron_jax.engine.keys import to_raw
from perceptron_jax.errors import UsageError
from perceptron_jax.sweep.groups import Group
from perceptron_jax.sweep.runs import Runs
from perceptron_jax.sweep.training import State, Sweep


def longer(sweep: Sweep, changes: dict[str, Any]) -> Sweep:
    """The plan of the same call with other totals."""
    if others := changes.keys() - {"epochs", "seeds"}:
        raise UsageError(f"Only epochs and seeds can be extended, not {min(others)}.")
    options = sweep.options
    if options.eval_at is not None:
        changes = changes | {"eval_at": [*options.eval_at, changes.get("epochs", options.epochs)]}
    return sweep.but(**changes)


def go_on(sweep: Sweep, earlier: Runs, state: State, progress: Any = None) -> Runs:
    """The runs of `sweep`, given those of the same call with fewer epochs or seeds."""
    known, epochs = earlier.repeats["seed"], sweep.options.epochs
    if epochs < state.epochs or not np.array_equal(sweep.seeds[: len(known)], known):
        raise UsageError(
            f"Extending takes totals: {state.epochs:,} epochs or more, and seeds that start with "
            f"the {len(known):,} already trained."
        )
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
    shapes = jax.eval_shape(to_raw, sweep.variants[group.facts["variant"]].checked.params)
    structures = {"params": jax.tree.structure(shapes)} | group.structures
    curves = {name: group.arrays[name].take(points, 4) for name in group.names("curves")}
    return dataclasses.replace(group, arrays=group.arrays | curves, structures=structures)


def _join_seeds(groups: tuple[Group, ...]) -> Group:
    last = groups[-1]
    arrays = {name: np.concatenate([g.arrays[name] for g in groups], 2) for name in last.arrays}
    return dataclasses.replace(last, arrays=arrays)
