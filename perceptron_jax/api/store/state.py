"""`state.npz`: what lets a saved sweep be extended. It holds the call, and the last states."""

import contextlib
import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_jax.api.store.arrays import read_arrays, write_arrays
from perceptron_jax.core.models import Perceptron
from perceptron_jax.engine.job import Snapshot
from perceptron_jax.sweep.execute import State
from perceptron_jax.sweep.plan import Plan

# The keywords that hold rows, or that describe the machine.
_NEVER_SAVED = ("weights", "validation", "test", "devices", "layout")


def plain_call(plan: Plan) -> dict[str, Any]:
    """The keywords of `run_sweep` that are plain values, as `read` gives them back."""
    call = {}
    for name, value in {**plan.options.keywords, **plan.options.settings}.items():
        if name not in _NEVER_SAVED and (name != "folds" or np.ndim(value) == 0):
            with contextlib.suppress(TypeError, ValueError):  # The user must give code again.
                call[name] = json.loads(json.dumps(value, default=_plain), object_hook=_revived)
    return call


def write(path: Path, plan: Plan, last: State) -> None:
    arrays, batches = {}, []
    for batch, (seeds, snapshots) in enumerate(last.batches):
        arrays[f"{batch}/seeds"] = seeds
        batches.append([s and (s.shape, 1, len(s.waves[0])) for s in snapshots])
        for number, snapshot in enumerate(snapshots):
            if snapshot is not None:
                arrays[f"{batch}/{number}/points"] = snapshot.eval_points
                for place, waves in enumerate(zip(*snapshot.waves, strict=True)):
                    arrays[f"{batch}/{number}/{place}"] = np.concatenate(waves)[None]
    head = {"call": plain_call(plan), "epochs": last.duration, "batches": batches}
    write_arrays(path, [(".layout", json.dumps(head, default=_plain))], arrays.items())


def read(path: Path) -> tuple[dict[str, Any], State]:
    """The keywords of `run_sweep` that were plain values, and the state."""
    arrays = read_arrays(path)
    head = json.loads(arrays[".layout"].item(), object_hook=_revived)

    def snapshot(prefix: str, shape: str, waves: int, leaves: int) -> Snapshot:
        stacks = [arrays[f"{prefix}/{place}"] for place in range(leaves)]
        each = [[stack[wave] for stack in stacks] for wave in range(waves)]
        return Snapshot(shape, arrays[f"{prefix}/points"], each)

    batches = []
    for batch, sizes in enumerate(head["batches"]):
        snapshots = [size and snapshot(f"{batch}/{n}", *size) for n, size in enumerate(sizes)]
        batches.append((arrays[f"{batch}/seeds"], snapshots))
    return head["call"], State(head["epochs"], batches)


def _plain(value: Any) -> Any:
    if type(value) is Perceptron:
        return {".perceptron": dataclasses.asdict(value)}
    if isinstance(value, np.ndarray | np.generic | range):
        return np.asarray(value).tolist()
    raise TypeError


def _revived(value: Mapping[str, Any]) -> Any:
    return Perceptron(**value[".perceptron"]) if ".perceptron" in value else value
