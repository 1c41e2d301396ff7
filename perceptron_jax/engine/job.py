"""`Job`: planning, compiling and training one static configuration over a grid."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from perceptron_jax.engine import by_run, limits, packing, program, pruning, tuning, waves
from perceptron_jax.engine.checkpoint import Checkpointer
from perceptron_jax.engine.collect import Collector, Judge, Outcome
from perceptron_jax.engine.devices import EVERYWHERE
from perceptron_jax.engine.precision import precision
from perceptron_jax.engine.program import Optimisation
from perceptron_jax.engine.request import Request
from perceptron_jax.engine.runner import Runner, Tiles, unflatten
from perceptron_jax.engine.state import SharedInputs, TileState


class Snapshot(NamedTuple):
    """A finished job's state, from which the same job can go on for longer, in tiles of any shape.

    Attributes:
        outline: the paths and types of the state's arrays, which that job's must match.
        parts: for `by_run.gather`. Each holds its state as a list of arrays.
    """

    outline: str
    eval_points: np.ndarray
    parts: list[Tiles]


class Job:
    """A planned grid of runs. Making one compiles nothing.

    Attributes:
        eval_points: the times at which the runs are measured, which include those shown.
        run_bytes: the size of one run's results.
        work: weights times rows, over all the runs and their epochs.
    """

    def __init__(self, request: Request) -> None:
        self.request, config, data = request, request.config, request.data
        duration, grid, sizes = request.duration, request.grid.distinct, request.sizes
        needed = [0, duration] if config.monitor.needs_start else [duration]
        needed += pruning.rungs(duration) if request.prune_by else []
        self.eval_points = points = np.union1d(request.shown, needed).astype(np.int32)
        self.run_bytes = request.result_bytes(len(points))
        self.work = grid.runs * sizes.longest * sizes.weights * duration / sizes.period

        if request.prune_by or request.devices.platform != "cpu":
            sizes = sizes._replace(state_bytes=limits.state_bytes(config, data, grid))
        self._data, self._config, self._sizes = data, config, sizes
        if request.prune_by:
            # Every run's state waits on the host between rungs. Tiles are sized for the survivors,
            # which do most of the training.
            limits.check_memory(4 * grid.runs * (sizes.state_bytes + self.run_bytes), sizes, False)
            sizes = sizes._replace(members=-(-sizes.members // pruning.FACTOR**2))
        # Spare points let other epochs share the program, where they take little memory.
        is_cheap = (
            grid.runs * request.result_bytes(tuning.USUAL_POINTS) <= tuning.SPARE_POINTS_BYTES
        )
        room = (
            max(len(points), tuning.USUAL_POINTS) if len(points) > 2 and is_cheap else len(points)
        )
        self._points = np.pad(points, (0, room - len(points)), "edge")
        self.waves = waves.choose(
            sizes, request.devices, points, request.result_bytes(room), request.layout
        )

        # XLA's full optimisation gains nothing on a step that is a few short, simple loops.
        is_plain = config.learner.is_plain and sizes.weights <= 4096
        is_small = config.learner.layers <= 1 or sizes.weights <= 64
        is_light = is_small and (is_plain or self.waves.layout.runs_last)
        self._optimisation = Optimisation.LIGHT if is_light else Optimisation.FULL
        if (
            request.spare_compiling
            and (seconds := self._seconds(duration)) < tuning.LIGHTLY_OPTIMISED_SECONDS
        ):
            is_slight = seconds < tuning.UNOPTIMISED_SECONDS
            self._optimisation = Optimisation.NONE if is_slight else Optimisation.LIGHT
        chunks: Any = self._points * self.waves.layout.epoch_chunks
        self._shared = SharedInputs(chunks, request.start)
        self._programs: dict[waves.Waves, program.Program] = {}

    def compile(self, chosen: waves.Waves | None = None) -> program.Program:
        """Compile now, in any thread, what `run` would otherwise compile when it starts."""
        if (chosen := chosen or self.waves) not in self._programs:
            with precision(self._data.dtype):
                self._programs[chosen] = program.compiled(self._specification(chosen))
        return self._programs[chosen]

    def lower(self, platform: str | None = None) -> program.Program:
        """The two programs, lowered for the devices at hand or for another platform."""
        with precision(self._data.dtype):
            return program.lower(self._specification(self.waves), platform)

    def run(
        self,
        judge: Judge,
        progress: Callable[[float], Any] = lambda share: None,
        checkpointer: Checkpointer | None = None,
        name: str = "",
        resume: Snapshot | None = None,
        snapshot_bytes: int = 0,
        start: Any = None,
    ) -> tuple[Outcome, Snapshot | None]:
        """Train every run. Gives the results, and the last state if it is small enough.

        Args:
            judge: turns what was recorded of the runs into their results.
            progress: called now and then with the share of this job done since the last call.
            checkpointer: where to save unfinished work, and to find it again.
            name: tells this job's checkpoints from those of others.
            resume: the last state of the same job for a shorter time, to go on from.
            snapshot_bytes: the largest last state to keep.
            start: the values of the parameters in `Request.start`.
        """
        request, grid, duration = self.request, self.request.grid.distinct, self.request.duration
        collector = Collector(request, self.eval_points, judge)
        pruner = request.prune_by and pruning.Pruner(grid, duration, request.prune_by)

        def runner(chosen: waves.Waves) -> Runner:
            compiled, members = self.compile(chosen), np.arange(grid.members)
            given = self._shared._replace(start=start or request.start)
            shared = compiled.devices.put((self._data, given), EVERYWHERE)
            saving = name, checkpointer or Checkpointer(None)
            return Runner(
                compiled, chosen, shared, grid, members, *saving, lambda n: progress(n / duration)
            )

        with precision(self._data.dtype):
            first, begin, resumed = runner(self.waves), 0, None
            outline = repr(first.outline)
            if resume and resume.outline == outline:
                begin = int(resume.eval_points[-1])
                resumed = by_run.packed(self._extended(resume, first.blank), first)
                first.progress(begin)
            size = (
                limits.size_in_bytes(first.program.start.out_info) * first.tiles // self.waves.tiles
            )
            stops = [begin, *self._pauses(begin, size), duration]
            stages = packing.train(first, stops, resumed, collector, pruner, self._sizes, runner)
            kept = [
                Tiles(runs, jax.tree.leaves(self._lasting(state)))  # type: ignore[arg-type]
                for runs, state in stages
                if size <= snapshot_bytes
            ]
        return collector.finish(), Snapshot(outline, self.eval_points, kept) if kept else None

    def _specification(self, chosen: waves.Waves) -> program.Specification:
        inputs = self.request.grid.distinct.cut(
            chosen.layout, np.arange(chosen.tiles), self._data.dtype
        )
        arguments = (self._data, self._shared, inputs[0])
        return program.specify(
            self._config, chosen.layout, chosen.devices, self._optimisation, arguments
        )

    def _seconds(self, duration: int) -> float:
        tiles = self.waves.layout.tiles(self._sizes.streams, self._sizes.members)
        return self.waves.seconds(self._sizes, tiles, duration)

    def _pauses(self, begin: int, state_bytes: int) -> list[int]:
        """The times after which to look for runs that need not go on."""
        request, seconds = self.request, self._seconds(self.request.duration - begin)
        rungs = pruning.rungs(request.duration)
        if request.prune_by:
            return sorted({*rungs[1:]} - {request.duration})
        may_gain = request.config.stop_early and self.waves.layout.members > 1
        is_cheap = state_bytes <= min(
            seconds * tuning.PACKING_BYTES_A_SECOND, tuning.MOST_PACKING_BYTES
        )
        is_long = seconds >= tuning.PACKING_SECONDS
        if may_gain and is_cheap and is_long and request.devices.platform == "cpu":
            return sorted({rung for rung in rungs if begin < rung < request.duration})
        return []

    def _extended(self, snapshot: Snapshot, blank: TileState) -> TileState:
        """A shorter job's last state as this job's, with room for the longer history."""
        leaves: list[Any] = list(by_run.gather(snapshot.parts).state)
        state = unflatten(self._lasting(blank), leaves)
        known = np.searchsorted(snapshot.eval_points, self._points)
        run, convergence = state.run, state.run.convergence
        # A run that had only ended at a stationary point is judged again at the new end.
        stationary = convergence.stationary & convergence.frozen
        run = run._replace(convergence=convergence._replace(stationary=stationary))
        if run.epoch_start is None and blank.run.epoch_start is not None:
            run = run._replace(epoch_start=run.train.result)
        history = jax.tree.map(lambda array: array.take(known, 3, mode="clip"), state.history)
        return TileState(run, history, state.block_error)

    def _lasting(self, state: TileState) -> TileState:
        """A last state without what only a job that cuts its duration has, so that it fits any."""
        if self._sizes.period > 1:
            return state
        return state._replace(run=state.run._replace(epoch_start=None))
