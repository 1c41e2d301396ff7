"""`state.npz`: what lets a saved sweep be extended. It holds the call, and the last states."""

import contextlib
import dataclasses
import itertools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from perceptron_jax.api.store.arrays import read_arrays, write_arrays
from perceptron_jax.core.models import Perceptron
from perceptron_jax.engine import by_run
from perceptron_jax.engine.job import Snapshot
from perceptron_jax.engine.runner import Tiles
from perceptron_jax.sweep.execute import State
from perceptron_jax.sweep.plan import Plan

_OF_THE_MACHINE = ("devices", "layout")
_NEVER_SAVED = ("weights", "validation", "test", *_OF_THE_MACHINE)


class SavedCall(NamedTuple):
    """The `keywords` that were plain values, the names of those `left_out`, and the last state."""

    keywords: dict[str, Any]
    left_out: list[str]
    state: State


def plain_call(plan: Plan) -> dict[str, Any]:
    """The keywords of `run_sweep` that are plain values, as `read` gives them back."""
    call = {}
    for name, value in {**plan.options.keywords, **plan.options.settings}.items():
        if name not in _NEVER_SAVED and (name != "folds" or np.ndim(value) == 0):
            with contextlib.suppress(TypeError, ValueError):  # The user must give code again.
                call[name] = json.loads(json.dumps(value, default=_plain), object_hook=_revived)
    return call


def left_out(plan: Plan) -> list[str]:
    """The keywords that were given rows or code, which a folder cannot hold."""
    call, given = plain_call(plan), {**plan.options.keywords, **plan.options.settings}
    return [
        name
        for name, value in given.items()
        if value is not None and name not in call and name not in _OF_THE_MACHINE
    ]


def write(path: Path, plan: Plan, last: State) -> None:
    arrays, outlines = {}, []
    for batch, (seeds, snapshots) in enumerate(last.batches):
        arrays[f"{batch}/seeds"] = seeds
        outlines.append([snapshot and snapshot.outline for snapshot in snapshots])
        for number, snapshot in enumerate(snapshots):
            if snapshot is not None:
                arrays[f"{batch}/{number}/points"] = snapshot.eval_points
                for place, leaf in enumerate(by_run.gather(snapshot.parts).state):
                    arrays[f"{batch}/{number}/{place}"] = np.asarray(leaf)
    head = {
        "call": plain_call(plan),
        "left_out": left_out(plan),
        "duration": last.duration,
        "outlines": outlines,
    }
    write_arrays(path, [(".layout", json.dumps(head, default=_plain))], arrays.items())


def read(path: Path) -> SavedCall:
    arrays = read_arrays(path)
    head = json.loads(arrays[".layout"].item(), object_hook=_revived)

    if "outlines" not in head:  # Before format 4. Runs of another version are trained again anyway.
        return SavedCall(head["call"], [], State(head["epochs"], []))

    def snapshot(prefix: str, outline: str) -> Snapshot:
        names = (f"{prefix}/{place}" for place in itertools.count())
        leaves: Any = [arrays[name] for name in itertools.takewhile(arrays.__contains__, names)]
        runs = np.arange(len(leaves[0])).reshape(-1, 1, 1)
        return Snapshot(outline, arrays[f"{prefix}/points"], [Tiles(runs, leaves)])

    batches = []
    for batch, outlines in enumerate(head["outlines"]):
        snapshots = [each and snapshot(f"{batch}/{n}", each) for n, each in enumerate(outlines)]
        batches.append((arrays[f"{batch}/seeds"], snapshots))
    return SavedCall(head["call"], head["left_out"], State(head["duration"], batches))


def _plain(value: Any) -> Any:
    if type(value) is Perceptron:
        return {".perceptron": dataclasses.asdict(value)}
    if isinstance(value, np.ndarray | np.generic | jax.Array | range):
        return np.asarray(value).tolist()
    raise TypeError


def _revived(value: Mapping[str, Any]) -> Any:
    return Perceptron(**value[".perceptron"]) if ".perceptron" in value else value
