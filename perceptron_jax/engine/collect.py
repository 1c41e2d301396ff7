"""Turning the states of finished waves into arrays over a whole grid."""

from typing import Any, NamedTuple

import jax
import numpy as np

from perceptron_jax.engine import convergence, measure
from perceptron_jax.engine.request import Request
from perceptron_jax.engine.state import TileState
from perceptron_jax.names import DIVERGED, PRUNED


class Outcome(NamedTuple):
    """What training gave. Every array starts with the axes of the grid.

    Attributes:
        status: indices into `STATUSES`.
        final: each metric and probe at the end, by names such as `val_loss`.
        curves: the same, with one more axis after the grid's, along the recorded epochs.
        held_out: where it is scored, the `loss` and each bootstrap block's `error`, in the
            target's units. They allow for the choice of an epoch, which `final` does not.
    """

    params: Any
    status: np.ndarray
    epochs_run: np.ndarray
    final: dict[str, Any]
    curves: dict[str, Any]
    held_out: dict[str, np.ndarray]


class Collector:
    """Holds one array for each result, and writes each wave into its runs' places."""

    def __init__(self, request: Request, eval_points: np.ndarray, inseparable: Any) -> None:
        self._problem, self._config, self._points = request.problem, request.config, eval_points
        self._shown = np.searchsorted(eval_points, request.shown).clip(max=len(eval_points) - 1)
        self._whole, self._grid = request.grid, request.grid.distinct
        self._sets = (request.problem.datasets or 1, request.problem.folds)
        self._inseparable = np.broadcast_to(inseparable, self._sets)
        self._arrays: Any = None

    def add(self, state: TileState, runs: np.ndarray, pruned: np.ndarray | None = None) -> None:
        """Take tiles whose arrays are [tiles, streams, members, ...], as the other two are."""
        real = runs >= 0
        numbers, (run, history, block_error) = runs[real], state
        history = jax.tree.map(lambda array: array[:, :, :, : len(self._points)], history)
        wanted = (run.reported, run.convergence, history, block_error, run.cross_fit)
        with np.errstate(all="ignore"):
            results = self._summarise(numbers, *jax.tree.map(lambda array: array[real], wanted))
        if pruned is not None:
            results.status[pruned[real] & (results.status != DIVERGED)] = PRUNED
        if self._arrays is None:
            count = self._grid.runs
            self._arrays = jax.tree.map(lambda a: np.empty((count, *a.shape[1:]), a.dtype), results)
        jax.tree.map(lambda whole, part: whole.__setitem__(numbers, part), self._arrays, results)

    def at(self, name: str, epoch: int) -> np.ndarray:
        """Every run's value on a curve, which is NaN if the run has diverged."""
        values = self._arrays.curves[name][:, np.searchsorted(self._points, epoch)]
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

    def _summarise(
        self,
        numbers: np.ndarray,
        params: Any,
        state: Any,
        history: Any,
        block_error: Any,
        cross_fit: Any,
    ) -> Outcome:
        problem, learner, data = self._problem, self._config.learner, self._problem.data
        dataset, method = (self._grid.index_on(axis, numbers) for axis in ("dataset", "method"))
        fold = self._grid.fold_of(numbers)
        sums = dict(zip(measure.sum_names(self._config, data), history.sums.T, strict=True))
        # The error of the trivial model: all rows wrong, or the mean predicted.
        total = worst = problem.total_weight[fold].T
        if problem.variance is not None:
            variance = np.broadcast_to(problem.variance, (*self._sets, len(total)))
            worst = total * variance[dataset, fold].T
        collapses, degree = np.array([(f.collapses, f.degree) for f in learner.all_losses]).T
        status = convergence.classify(
            state,
            {name: curve[0] for name, curve in sums.items()},
            {name: curve[-1] for name, curve in sums.items()},
            np.broadcast_to(problem.guess_error, self._sets)[dataset, fold],
            not problem.classes,
            (collapses[method] > 0) & (not learner.is_trick),
            self._inseparable[dataset, fold] & learner.is_trick,
        )

        unit, means = 1 / problem.target_scale[fold], {}
        # A fold that saw none of its held-out classes has a loss of 0 there, for every setting.
        judged = np.maximum(problem.loss_weight[fold].T, np.finfo(float).tiny)
        for split, weight, loss_weight, baseline in zip(
            data.splits, total, judged, worst, strict=True
        ):
            own = {name: curve for name, curve in sums.items() if name.startswith(f"{split}_")}
            loss, error = own.pop(f"{split}_loss"), own.pop(f"{split}_error")
            means[f"{split}_loss"] = loss * unit ** degree[method] / loss_weight
            means[f"{split}_score"] = np.where(baseline > 0, (baseline - error) / baseline, np.nan)
            means |= {name: curve / weight for name, curve in own.items()}
        recorded = {name: curve.T for name, curve in means.items()} | history.probes
        final = jax.tree.map(lambda curve: curve[:, -1], recorded)
        recorded |= {name: recorded[name].astype(data.dtype) for name in means}
        held_out = {}
        if block_error is not None:
            loss = final["val_loss"]
            if cross_fit is not None:
                loss = cross_fit.loss.sum(1) * unit ** degree[method] / judged[1]
                block_error = cross_fit.error
            weight_scale = 1 if data.weight_scale is None else data.weight_scale[fold]
            factor = (unit**2 / weight_scale)[:, None]
            block_error = block_error * factor if (factor != 1).any() else block_error
            held_out = {"error": block_error, "loss": loss}
        return Outcome(params, status, state.epochs_run, final, recorded, held_out)
