"""Turning the states of finished waves into the labelled arrays of a whole sweep."""

from typing import Any

import jax
import numpy as np

from perceptron_jax import status
from perceptron_jax.epoch import Recipe
from perceptron_jax.sweep.grid import Grid
from perceptron_jax.sweep.inputs import Problem
from perceptron_jax.sweep.runs import Curves, Runs
from perceptron_jax.train import State


class Collector:
    """Holds one array for each result, and writes each wave into its runs' places."""

    def __init__(
        self, problem: Problem, recipe: Recipe, grid: Grid, marks: np.ndarray, inseparable: Any
    ) -> None:
        self._problem, self._recipe, self._grid, self._marks = problem, recipe, grid, marks
        self._sets = (problem.datasets or 1, problem.folds or 1)
        self._inseparable = np.broadcast_to(inseparable, self._sets)
        self._arrays: Any = None

    def add(self, state: State, run_numbers: np.ndarray) -> None:
        """Take a wave, whose arrays are [tiles, streams, members, ...] like `run_numbers`."""
        real = run_numbers >= 0
        numbers = run_numbers[real]
        wanted = (state.run.reported, state.run.watch, state.first, state.last, state.curves)
        results = self._summarise(numbers, *jax.tree.map(lambda array: array[real], wanted))
        if self._arrays is None:
            runs = self._grid.runs
            self._arrays = jax.tree.map(lambda a: np.empty((runs, *a.shape[1:]), a.dtype), results)
        jax.tree.map(lambda whole, part: whole.__setitem__(numbers, part), self._arrays, results)

    def finish(self) -> Runs:
        shape = self._grid.shape
        arrays = jax.tree.map(lambda array: array.reshape(shape + array.shape[1:]), self._arrays)
        return Runs(self._grid.axes, self._marks, **arrays)

    def _summarise(
        self, numbers: np.ndarray, params: Any, watch: Any, first: Any, last: Any, sums: np.ndarray
    ) -> dict[str, Any]:
        # The last axes of a grid are dataset, seed and fold.
        datasets, folds = self._sets
        fold = numbers % folds
        dataset = numbers // (folds * len(self._grid.axes["seed"])) % datasets
        is_trick = self._recipe.learner.is_trick
        codes = status.classify(watch, first, last, is_trick, self._inseparable[dataset, fold])
        results = {"params": params, "status_code": codes, "epochs_run": watch.epochs_run}

        curves: dict[str, Any] = dict.fromkeys(Curves._fields)
        for side, (name, weight) in enumerate(
            (("train", last.train_weight), ("val", last.val_weight))
        ):
            if weight is None:
                continue
            total = weight.astype(float)[:, None]
            worst = total
            if self._problem.variance is not None:
                variance = np.broadcast_to(self._problem.variance, (*self._sets, 2))
                worst = total * variance[dataset, fold, side, None]
            with np.errstate(all="ignore"):
                loss = sums[..., 2 * side] / total
                score = np.where(worst > 0, (worst - sums[..., 2 * side + 1]) / worst, np.nan)
                for kind, curve in (("loss", loss), ("score", score)):
                    curves[f"{name}_{kind}"] = curve.astype(sums.dtype)
                    results[f"{name}_{kind}"] = curve[:, -1]
        part_error = last.part_error
        if part_error is not None and self._problem.data.weight_scale is not None:
            part_error = part_error / self._problem.data.weight_scale[fold, None]
        return {**results, "curves": Curves(**curves), "part_error": part_error}
