"""`ExactJob`, the second way to execute a `Request`: a single layer is solved, and not trained."""

import dataclasses
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from perceptron_jax.core.losses import Loss
from perceptron_jax.core.supervised import Coding
from perceptron_jax.engine import program
from perceptron_jax.engine.checkpoint import Checkpointer
from perceptron_jax.engine.collect import Collector, Judge, Outcome
from perceptron_jax.engine.devices import EVERYWHERE, Devices
from perceptron_jax.engine.layout import Layout
from perceptron_jax.engine.precision import precision
from perceptron_jax.engine.program import Optimisation
from perceptron_jax.engine.request import Request
from perceptron_jax.exact import outcome
from perceptron_jax.exact.fold import Solver
from perceptron_jax.exact.objective import Derivatives, Part, differentiate
from perceptron_jax.runtime import cores

SOLVABLE = ("log", "softmax", "mse")
# How many features and scores a slab holds, so that it stays in the cache for both its products.
_SLAB_NUMBERS = 2**20
# A problem of fewer weights times rows is solved in float64, since float32 would save no time.
_SMALL = 10**6
# About how many passes over the rows a run takes.
_PASSES = 20
# With fewer rows times outputs, over all the runs, optimising the code costs more than it saves.
_SLIGHT = 200_000
# Folds are solved side by side while their copies of the rows fit in this.
_COPY_BYTES = 2**29


class ExactJob:
    """A grid of penalties, data sets and folds. Making one compiles nothing."""

    def __init__(self, request: Request, loss: Loss, coding: Coding, bias: bool) -> None:
        """The epochs have no effect, and a seed has none but on the rows that it draws."""
        data = request.data
        differ = request.grid.seed_sets_rows
        grid = dataclasses.replace(request.grid, seed_sets_batches=differ, seeds_differ=differ)
        self.request = request = dataclasses.replace(request, grid=grid)
        grid, sizes, devices = grid.distinct, request.sizes, request.devices
        self.run_bytes = request.result_bytes(len(request.shown) + 1)
        self.work = grid.runs * sizes.longest * sizes.weights * _PASSES
        is_slight = grid.runs * sizes.rows * sizes.units < _SLIGHT
        self._level = Optimisation.NONE if is_slight else Optimisation.LIGHT
        # Every host solves the whole job, with one device of its own.
        self._device = next(d for d in devices.members if d.process_index == jax.process_index())
        self._compiled: tuple[Derivatives, Any] | None = None

        first_runs = np.arange(grid.members) * grid.streams
        l2, l1 = (grid.axes.get(a, np.zeros(1))[grid.index_on(a, first_runs)] for a in ("l2", "l1"))
        is_large = sizes.longest * sizes.weights > _SMALL
        may_round = is_large and loss.link is not None and not l1.any()
        own = Coding(coding.classes if loss.joint else min(coding.classes, 2), joint=loss.joint)
        part = Part(loss, own, data.dtype if may_round else "float64")
        slab_rows = _slab_rows(data.longest, sizes.features + own.outputs)
        penalties = np.column_stack([l2, l1]).astype(float)
        self._solver = Solver(data, coding, part, bias, slab_rows, penalties)
        copies = _COPY_BYTES // (8 * sizes.longest * sizes.features)
        self._threads = 1 if is_slight else max(min(cores(), copies), 1)
        members = min(grid.members, 16)
        row_numbers = sizes.features + 4 * members * sizes.units
        self._layout = Layout(members=members, slab_rows=_slab_rows(data.rows, row_numbers))

    def compile(self) -> tuple[Derivatives, Any]:
        """Compile now, in any thread, what `run` would otherwise compile when it starts."""
        if self._compiled is None:
            solver, layout, device = self._solver, self._layout, self._device
            with precision(solver.part.dtype):
                derivatives = differentiate(solver.part, solver.slab_rows, device, self._level)
            lanes = (1, layout.members)
            params = jax.tree.map(
                lambda a: np.empty(lanes + a.shape, a.dtype), self.request.config.learner.params
            )
            arguments = (solver.data, self._tile(0)[0], params)
            measuring = (self.request.config, layout, Devices((device,)), self._level, arguments)
            with precision(solver.data.dtype):
                self._compiled = derivatives, outcome.measurer(program.specify(*measuring))
        return self._compiled

    def run(
        self,
        judge: Judge,
        progress: Callable[[float], Any] = lambda share: None,
        checkpointer: Checkpointer | None = None,
        name: str = "",
        resume: Any = None,
        snapshot_bytes: int = 0,
        start: Any = None,
    ) -> tuple[Outcome, None]:
        """Solve every run, as `Job.run` trains them. There is no state to go on from."""
        data, grid, layout = self._solver.data, self.request.grid.distinct, self._layout
        collector = Collector(self.request, np.zeros(1), judge)
        (derivatives, measure), checkpointer = self.compile(), checkpointer or Checkpointer(None)
        files = [f"{name}-exact-{stream}" for stream in range(grid.streams)]
        saved = [checkpointer.read(file, self.request.devices) for file in files]
        each = layout.tiles(1, grid.members)
        solving = self._solver.solving(derivatives, saved, self._threads)
        with precision(data.dtype), solving as folds:
            placed = Devices((self._device,)).put(data, EVERYWHERE)
            for stream, solved in enumerate(folds):
                checkpointer.record(files[stream], solved.copy)
                for tile, runs in map(self._tile, range(stream * each, (stream + 1) * each)):
                    iterations, converged, *arrays = (a[runs[0] // grid.streams] for a in solved)
                    params = [dict(zip("wb", arrays, strict=False))]
                    measured = measure(placed, tile, params)
                    records = outcome.records(layout, params, measured, iterations, converged)
                    real = runs.ravel() >= 0
                    collector.add(runs.ravel()[real], jax.tree.map(itemgetter(real), records))
                progress(1 / grid.streams)
        return collector.finish(), None

    def _tile(self, number: int) -> tuple[Any, np.ndarray]:
        grid, dtype = self.request.grid.distinct, self._solver.data.dtype
        tiles, runs = grid.cut(self._layout, np.array([number]), dtype)
        return jax.tree.map(lambda array: array[0], tiles), runs


def _slab_rows(rows: int, row_numbers: int) -> int:
    """The size of equal slabs."""
    return -(-rows // -(-rows // max(_SLAB_NUMBERS // row_numbers, 1024)))
