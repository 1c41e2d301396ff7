"""`Job`: planning, compiling and training one static configuration over a grid."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from perceptron_jax.core.precision import precision
from perceptron_jax.engine import limits, packing, program, pruning, waves
from perceptron_jax.engine.checkpoint import Checkpointer
from perceptron_jax.engine.collect import Collector, Outcome
from perceptron_jax.engine.devices import EVERYWHERE
from perceptron_jax.engine.program import Optimisation
from perceptron_jax.engine.request import Request
from perceptron_jax.engine.runner import Runner, unflatten
from perceptron_jax.engine.state import SharedInputs, TileState

# For a job briefer than the first, optimising its code takes longer than it saves. Up to the
# second, so does optimising it fully.
_SLIGHT_SECONDS, _MODEST_SECONDS = 0.015, 0.5
# A history with room for this many points fits the default curves of any number of epochs.
_USUAL_POINTS, _SPARE_BYTES = 56, 2**23
# A job is searched for frozen runs if it takes this long, and its state is quick to copy.
_LONG_SECONDS, _BYTES_A_SECOND, _MOST_BYTES = 0.2, 2**24, 2**28


class Snapshot(NamedTuple):
    """A finished job's state, as lists of leaves that are joined along their tiles.

    It fits jobs whose tiles have the same `shape`, which is held as text.
    """

    shape: str
    eval_points: np.ndarray
    waves: list[list[np.ndarray]]


class Job:
    """A planned grid of runs. Making one compiles nothing.

    Attributes:
        eval_points: the epochs at which the runs are measured, which include those shown.
        run_bytes: the size of one run's results.
        work: weights times rows, over all the runs and epochs.
    """

    def __init__(self, request: Request) -> None:
        self.request, config, data = request, request.config, request.problem.data
        epochs, grid, sizes = request.epochs, request.grid.distinct, request.sizes
        # Telling a collapse, or a regression that fell behind, needs the start as well as the end.
        needed = [0, epochs] if config.has_ties or not request.problem.classes else [epochs]
        needed += pruning.rungs(epochs) if request.prune_by else []
        self.eval_points = points = np.union1d(request.shown, needed).astype(np.int32)
        self.run_bytes = request.result_bytes(len(points))
        self.work = grid.runs * sizes.longest * sizes.weights * epochs

        if request.prune_by or request.devices.platform != "cpu":
            sizes = sizes._replace(state_bytes=limits.state_bytes(config, data, grid))
        self._data, self._config, self._sizes = data, config, sizes
        if request.prune_by:  # Every run's state waits on the host, and tiles suit the survivors.
            limits.check_memory(4 * grid.runs * (sizes.state_bytes + self.run_bytes), sizes, False)
            sizes = sizes._replace(members=-(-sizes.members // pruning.FACTOR**2))
        # Spare points let other epochs share the program, where they take little memory.
        is_cheap = grid.runs * request.result_bytes(_USUAL_POINTS) <= _SPARE_BYTES
        room = max(len(points), _USUAL_POINTS) if len(points) > 2 and is_cheap else len(points)
        self._points = np.pad(points, (0, room - len(points)), "edge")
        self.waves = waves.choose(
            sizes, request.devices, points, request.result_bytes(room), request.layout
        )

        is_plain = config.learner.optimizer in (None, optax.sgd) and sizes.weights <= 4096
        is_small = sizes.units == config.learner.outputs or sizes.weights <= 64
        is_light = is_small and (is_plain or self.waves.layout.runs_last)
        self._optimisation = Optimisation.LIGHT if is_light else Optimisation.FULL
        if request.spare_compiling and (seconds := self._seconds(epochs)) < _MODEST_SECONDS:
            is_slight = seconds < _SLIGHT_SECONDS
            self._optimisation = Optimisation.NONE if is_slight else Optimisation.LIGHT
        chunks, scale = self.waves.layout.epoch_chunks, request.problem.grad_scale
        shared: tuple[Any, ...] = (
            self._points * chunks,
            np.asarray(scale, data.dtype),
            request.start,
        )
        self._shared = SharedInputs(*shared)
        self._programs: dict[waves.Waves, program.Program] = {}

    def compile(self, plan: waves.Waves | None = None) -> program.Program:
        """Compile now, in any thread, what `run` would otherwise compile when it starts."""
        if (plan := plan or self.waves) not in self._programs:
            with precision(self._data.dtype):
                self._programs[plan] = program.compiled(self._specification(plan))
        return self._programs[plan]

    def lower(self, platform: str | None = None) -> program.Program:
        """The two programs, lowered for the devices at hand or for another platform."""
        with precision(self._data.dtype):
            return program.lower(self._specification(self.waves), platform)

    def run(
        self,
        progress: Callable[[float], Any] = lambda share: None,
        checkpointer: Checkpointer | None = None,
        name: str = "",
        inseparable: Any = False,
        resume: Snapshot | None = None,
        snapshot_bytes: int = 0,
        start: Any = None,
    ) -> tuple[Outcome, Snapshot | None]:
        """Train every run. Gives the results, and the last state if it is small enough.

        Args:
            progress: called now and then with the share of this job done since the last call.
            checkpointer: where to save unfinished work, and to find it again.
            name: tells this job's checkpoints from those of others.
            inseparable: which training sets were proved inseparable, as [data sets, folds].
            resume: the last state of the same job with fewer epochs, to go on from.
            snapshot_bytes: the largest last state to keep.
            start: the values of the parameters in `Request.start`.
        """
        request, grid, epochs = self.request, self.request.grid.distinct, self.request.epochs
        collector = Collector(request, self.eval_points, inseparable)
        pruner = request.prune_by and pruning.Pruner(grid, epochs, *request.prune_by)

        def runner(plan: waves.Waves) -> Runner:
            compiled, members = self.compile(plan), np.arange(grid.members)
            given = self._shared._replace(start=start or request.start)
            shared = compiled.devices.put((self._data, given), EVERYWHERE)
            saving = name, checkpointer or Checkpointer(None)
            return Runner(
                compiled, plan, shared, grid, members, *saving, lambda n: progress(n / epochs)
            )

        with precision(self._data.dtype):
            first, begin, begun = runner(self.waves), 0, None
            shape = repr((self.waves.layout[:3], first.outline))
            if resume and resume.shape == shape:
                begin, begun = int(resume.eval_points[-1]), self._extended(resume, first.blank)
                first.progress(begin)
            size = (
                limits.size_in_bytes(first.program.start.out_info) * first.tiles // self.waves.tiles
            )
            stops = [begin, *self._pauses(begin, size), epochs]
            stages = packing.train(first, stops, begun, collector, pruner, self._sizes, runner)
            states = [_without_ahead(tiles.state) for tiles in stages if size <= snapshot_bytes]
        kept = [jax.tree.leaves(state) for state in states]
        return collector.finish(), Snapshot(shape, self.eval_points, kept) if kept else None

    def _specification(self, plan: waves.Waves) -> program.Specification:
        inputs = self.request.grid.distinct.cut(
            plan.layout, np.arange(plan.tiles), self._data.dtype
        )
        arguments = (self._data, self._shared, inputs[0])
        return program.specify(
            self._config, plan.layout, plan.devices, self._optimisation, arguments
        )

    def _seconds(self, epochs: int) -> float:
        tiles = self.waves.layout.tiles(self._sizes.streams, self._sizes.members)
        return self.waves.seconds(self._sizes, tiles, epochs)

    def _pauses(self, begin: int, state_bytes: int) -> list[int]:
        """The epochs after which to look for runs that need not go on."""
        request, seconds = self.request, self._seconds(self.request.epochs - begin)
        rungs = pruning.rungs(request.epochs)
        if request.prune_by:
            return sorted({*rungs[1:]} - {request.epochs})
        may_gain = request.config.stop_early and self.waves.layout.members > 1
        is_cheap = state_bytes <= min(seconds * _BYTES_A_SECOND, _MOST_BYTES)
        if may_gain and is_cheap and seconds >= _LONG_SECONDS and request.devices.platform == "cpu":
            return sorted({rung for rung in rungs if begin < rung < request.epochs})
        return []

    def _extended(self, snapshot: Snapshot, blank: TileState) -> TileState:
        """A shorter job's last state as this job's, with room for the longer history."""
        state = unflatten(
            _without_ahead(blank),
            [*map(np.concatenate, zip(*snapshot.waves, strict=True))],
        )
        known = np.searchsorted(snapshot.eval_points, self._points)
        run, convergence = state.run, state.run.convergence
        run = run._replace(
            convergence=convergence._replace(
                stationary=convergence.stationary & convergence.frozen
            ),
            ahead=None if blank.run.ahead is None else run.train,
        )
        history = jax.tree.map(lambda array: array.take(known, 3, mode="clip"), state.history)
        return TileState(run, history, state.block_error)


def _without_ahead(state: TileState) -> TileState:
    """At the end of an epoch, `ahead` only repeats the training state."""
    return state._replace(run=state.run._replace(ahead=None))
