"""Gathering the runs of finished waves into arrays over a whole grid."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from perceptron_jax.engine.convergence import ConvergenceState
from perceptron_jax.engine.crossfit import CrossFit
from perceptron_jax.engine.request import Request
from perceptron_jax.engine.state import History, TileState
from perceptron_jax.names import DIVERGED, PRUNED


class Records(NamedTuple):
    """What is known of some runs when they end. Every array's first axis is over those runs."""

    params: Any
    convergence: ConvergenceState
    history: History
    block_error: Any
    cross_fit: CrossFit | None


class Outcome(NamedTuple):
    """What training gave. Every array starts with the axes of the grid.

    Attributes:
        status: indices into `STATUSES`.
        time: the epochs, or the steps, that each run took.
        final: each metric and probe at the end, by names such as `val_loss`.
        curves: the same, with one more axis after the grid's, along the recorded points.
        held_out: where it is scored, the `loss` and each bootstrap block's `error`, in the
            target's units. They allow for the choice of an epoch, which `final` does not.
    """

    params: Any
    status: np.ndarray
    time: np.ndarray
    final: dict[str, Any]
    curves: dict[str, Any]
    held_out: dict[str, np.ndarray]


# `judge(numbers, records)` says what the records of the grid's runs of those numbers mean.
Judge = Callable[[np.ndarray, Records], Outcome]


class Collector:
    """Holds one array for each result, and writes each wave into its runs' places."""

    def __init__(self, request: Request, eval_points: np.ndarray, judge: Judge) -> None:
        self._points, self._judge = eval_points, judge
        self._shown = np.searchsorted(eval_points, request.shown).clip(max=len(eval_points) - 1)
        self._whole, self._grid = request.grid, request.grid.distinct
        self._arrays: Any = None

    def add_tiles(
        self, state: TileState, runs: np.ndarray, pruned: np.ndarray | None = None
    ) -> None:
        """Take tiles whose arrays are [tiles, streams, members, ...], like the other two."""
        real, (run, history, block_error) = runs >= 0, state
        history = jax.tree.map(lambda array: array[:, :, :, : len(self._points)], history)
        records = Records(run.reported, run.convergence, history, block_error, run.cross_fit)
        records = jax.tree.map(lambda array: array[real], records)
        self.add(runs[real], records, None if pruned is None else pruned[real])

    def add(self, numbers: np.ndarray, records: Records, pruned: np.ndarray | None = None) -> None:
        """Take the records of the runs of these numbers."""
        with np.errstate(all="ignore"):
            results = self._judge(numbers, records)
        if pruned is not None:
            results.status[pruned & (results.status != DIVERGED)] = PRUNED
        if self._arrays is None:
            count = self._grid.runs
            self._arrays = jax.tree.map(lambda a: np.empty((count, *a.shape[1:]), a.dtype), results)
        jax.tree.map(lambda whole, part: whole.__setitem__(numbers, part), self._arrays, results)

    def at(self, name: str, point: int) -> np.ndarray:
        """Every run's value on a curve, which is NaN if the run has diverged."""
        values = self._arrays.curves[name][:, np.searchsorted(self._points, point)]
        return np.where(self._arrays.status == DIVERGED, np.nan, values)

    def finish(self) -> Outcome:
        def spread(array: np.ndarray) -> np.ndarray:
            array = array.reshape(self._grid.shape + array.shape[1:])
            whole = self._whole.shape + array.shape[len(self._grid.shape) :]
            return array if array.shape == whole else np.broadcast_to(array, whole).copy()

        curves = self._arrays.curves
        if not np.array_equal(self._shown, np.arange(len(self._points))):
            curves = jax.tree.map(lambda curve: curve[:, self._shown], curves)
        return jax.tree.map(spread, self._arrays._replace(curves=curves))
