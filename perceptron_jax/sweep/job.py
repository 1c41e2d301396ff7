"""Running one recipe over a grid: wave after wave of tiles, a span of epochs at a time.

A wave is as many tiles as one call handles. Its size is bounded, so working memory does not grow
with the grid. Its epochs are cut into spans of about half a second, between which the host shows
progress, saves, and hears Ctrl-C.
"""

import contextlib
import functools
import hashlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from perceptron_jax import train
from perceptron_jax.epoch import Recipe
from perceptron_jax.layout import Layout
from perceptron_jax.sweep import limits, plan, program
from perceptron_jax.sweep.collect import Collector
from perceptron_jax.sweep.devices import EVERYWHERE, TILES, Devices
from perceptron_jax.sweep.grid import Grid
from perceptron_jax.sweep.inputs import Problem
from perceptron_jax.sweep.journal import Journal
from perceptron_jax.sweep.runs import Runs

_SPAN_SECONDS = 0.5
_WAVE_BYTES = 2**22
# Weights times rows that a core trains in a second, roughly. It only sizes the first span.
_SPEED = 2e9


class Job:
    """A checked and planned sweep. Making one compiles nothing."""

    def __init__(
        self,
        problem: Problem,
        recipe: Recipe,
        grid: Grid,
        marks: np.ndarray,
        devices: Devices,
        layout: Layout | None = None,
    ) -> None:
        self.problem, self.recipe, self.grid, self.marks = problem, recipe, grid, marks
        self._dtype = problem.data.x.dtype
        self._course: Any = train.Course(marks, np.asarray(problem.usual_slope, self._dtype))  # type: ignore[arg-type]
        with self._precision():
            self.sizes = limits.measure(problem, recipe, grid)
        if layout is None and devices.platform == "cpu":
            layout = plan.for_cpu(self.sizes, len(devices))
        self.layout = layout or plan.for_accelerator(self.sizes, len(devices), devices.memory())
        self.devices = devices.at_most(grid.tiles(self.layout))

        lanes = self.layout.streams * self.layout.members
        tile_seconds = lanes * self.sizes.longest * self.sizes.weights / _SPEED
        tile_bytes = lanes * limits.result_bytes(self.sizes, recipe, len(marks))
        most = max(1, min(_WAVE_BYTES // tile_bytes, int(_SPAN_SECONDS / tile_seconds)))
        each = -(-grid.tiles(self.layout) // len(self.devices))
        self._waves = -(-each // most)
        self._wave_tiles = -(-each // self._waves) * len(self.devices)
        self._first_span = _SPAN_SECONDS / (tile_seconds * self._wave_tiles / len(self.devices))

    @property
    def epochs(self) -> int:
        return int(self.marks[-1])

    @property
    def result_bytes(self) -> int:
        return self.grid.runs * limits.result_bytes(self.sizes, self.recipe, len(self.marks))

    def compile(self) -> None:
        """Compile now, in any thread, what `run` would otherwise compile when it starts."""
        _ = self._compiled

    def run(
        self,
        progress: Callable[[float], Any] | None = None,
        journal: Journal | None = None,
        name: str = "",
        inseparable: Any = False,
    ) -> Runs:
        """Train every run.

        Args:
            progress: called now and then with the share of this job done since the last call.
            journal: where to save unfinished work, and to find it again.
            name: tells this job from the others in the journal.
            inseparable: which training sets were proved inseparable, as [data sets, folds].
        """
        collector = Collector(self.problem, self.recipe, self.grid, self.marks, inseparable)
        shape = repr((self.layout, self._wave_tiles)).encode()
        prefix = f"{name}-{hashlib.sha256(shape).hexdigest()[:12]}"
        with self._precision():
            shared = self.devices.put((self.problem.data, self._course), EVERYWHERE)
            for wave in range(self._waves):
                inputs, run_numbers = self._wave(wave)
                state = self._train(shared, inputs, progress, journal, f"{prefix}-{wave}")
                collector.add(state, run_numbers)
        return collector.finish()

    def lower(self, platform: str | None = None) -> tuple[Any, Any]:
        """The two programs, lowered for the devices at hand or for another platform."""

        def abstract(tree: Any, spec: Any) -> Any:
            sharding = jax.sharding.NamedSharding(self.devices.mesh, spec)
            return jax.tree.map(
                lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=sharding), tree
            )

        functions = program.build(self.recipe, self.layout, self.devices)
        platforms = None if platform is None else (platform,)
        with self._precision():
            shared = abstract((self.problem.data, self._course, np.zeros(2, np.int32)), EVERYWHERE)
            inputs = abstract(self._wave(0)[0], TILES)
            start = functions.start.trace(*shared[:2], inputs)
            advance = functions.advance.trace(*shared, inputs, abstract(start.out_info, TILES))
            return start.lower(lowering_platforms=platforms), advance.lower(
                lowering_platforms=platforms
            )

    @functools.cached_property
    def _compiled(self) -> program.Program:
        lowered = self.lower()
        with self._precision():
            return program.Program(*(function.compile() for function in lowered))

    def _wave(self, wave: int) -> tuple[train.Inputs, np.ndarray]:
        tiles = wave * self._wave_tiles + np.arange(self._wave_tiles)
        return self.grid.cut(self.layout, tiles, self._dtype)

    def _train(
        self,
        shared: Any,
        inputs: train.Inputs,
        progress: Callable[[float], Any] | None,
        journal: Journal | None,
        name: str,
    ) -> train.State:
        """Take one wave to the last epoch, from the start or from where the journal left it."""
        devices, compiled = self.devices, self._compiled
        progress = progress or (lambda share: None)
        inputs = devices.put(inputs, TILES)
        saved = None if journal is None else journal.read(name, devices)
        if saved is None:
            epoch, state = 0, compiled.start(*shared, inputs)
        else:
            epoch = int(saved[0])
            state = devices.put(jax.tree.unflatten(compiled.start.out_tree, saved[1:]), TILES)
            progress(epoch / self.epochs / self._waves)
        length = self._first_span
        while epoch < self.epochs:
            end = int(devices.agree(epoch + math.ceil(min(length, self.epochs - epoch))))
            began = time.perf_counter()
            span = devices.put(np.array([epoch, end], np.int32), EVERYWHERE)
            state = jax.block_until_ready(compiled.advance(*shared, span, inputs, state))
            length = (end - epoch) * _SPAN_SECONDS / (time.perf_counter() - began)
            if journal is not None:
                journal.record(name, [np.asarray(end), *jax.tree.leaves(devices.get(state))])
            progress((end - epoch) / self.epochs / self._waves)
            epoch = end
        return devices.get(state)

    @contextlib.contextmanager
    def _precision(self) -> Iterator[None]:
        """The job's own precision, with no TF32 on a GPU, in this thread and for now alone."""
        with jax.enable_x64(self._dtype == np.float64), jax.default_matmul_precision("highest"):
            yield
