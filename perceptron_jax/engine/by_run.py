"""The state of a job's runs on the host, indexed by run, and so free of any shape of tile.

Repacking tiles, extending a sweep and `state.npz` all go through this one form.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from perceptron_jax.engine.runner import Runner, Tiles
from perceptron_jax.engine.state import TileState


def gather(parts: Sequence[Tiles]) -> Tiles:
    """Tiles of one run each, in the order of the runs. A later part overrides an earlier one."""
    count = max(int(part.runs.max()) for part in parts) + 1

    def of_leaf(*arrays: np.ndarray) -> np.ndarray:
        whole = np.zeros((count, 1, 1, *arrays[0].shape[3:]), arrays[0].dtype)
        for (runs, _), array in zip(parts, arrays, strict=True):
            own = np.broadcast_to(array, runs.shape + array.shape[3:])
            whole[runs[runs >= 0], 0, 0] = own[runs >= 0]
        return whole

    state = jax.tree.map(of_leaf, *(part.state for part in parts))
    return Tiles(np.arange(count).reshape(-1, 1, 1), state)


def packed(state: TileState, runner: Runner) -> TileState:
    """The runner's tiles, from a state that `gather` gave.

    A count of steps that the runs of a tile share is taken from one of them that is not frozen.
    """
    runs = runner.cut(np.arange(runner.tiles))[1]
    is_live = (runs >= 0) & ~state.run.convergence.frozen[runs, 0, 0]

    def lanes(whole: np.ndarray, like: np.ndarray) -> np.ndarray:
        chosen, live = runs, is_live
        for axis in (axis for axis in (2, 1) if like.shape[axis] == 1):
            first = live.argmax(axis, keepdims=True)
            chosen, live = (np.take_along_axis(a, first, axis) for a in (chosen, live))
        return whole[chosen, 0, 0]

    return freeze(jax.tree.map(lanes, state, runner.blank), runs < 0)


def freeze(state: TileState, lanes: Any) -> TileState:
    """The state with the runs in these lanes frozen too."""
    convergence = state.run.convergence._replace(frozen=state.run.convergence.frozen | lanes)
    return state._replace(run=state.run._replace(convergence=convergence))
