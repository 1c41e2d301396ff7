"""Taking a grid's tiles from one time to another: wave after wave, a call at a time."""

import dataclasses
import functools
import hashlib
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from perceptron_jax.engine import tuning, waves
from perceptron_jax.engine.checkpoint import Checkpointer
from perceptron_jax.engine.devices import TILES
from perceptron_jax.engine.grid import Grid
from perceptron_jax.engine.program import Program
from perceptron_jax.engine.state import RunInputs, TileState


class Tiles(NamedTuple):
    """Some tiles on the host, as [tiles, streams, members, ...]. An empty lane's run is -1."""

    runs: np.ndarray
    state: TileState


def join(parts: Iterable[Tiles]) -> Tiles:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


@dataclasses.dataclass(frozen=True)
class Runner:
    """A compiled program, and the runs that it is to train.

    Attributes:
        shared: the data and the `SharedInputs`, on the program's devices.
        members: the numbers of those of the grid's members that its tiles hold.
        name: tells its checkpoints from those of other jobs.
        progress: is called with each further number of epochs or steps that its runs have done.
    """

    program: Program
    waves: waves.Waves
    shared: Any
    grid: Grid
    members: np.ndarray
    name: str = ""
    checkpointer: Checkpointer = dataclasses.field(default_factory=lambda: Checkpointer(None))
    progress: Callable[[float], Any] = lambda done: None

    @property
    def tiles(self) -> int:
        return self.waves.layout.tiles(self.grid.streams, len(self.members))

    @property
    def blank(self) -> TileState:
        """Arrays that take no memory, in the shapes of a wave's state on the host."""
        shapes = self.program.start.out_info
        arrays = jax.tree.map(lambda a: np.broadcast_to(np.zeros((), a.dtype), a.shape), shapes)
        return self.waves.layout.restore(arrays)

    @property
    def outline(self) -> list[tuple[str, str]]:
        """The paths and types of a state's arrays. A saved state is read only if they agree."""
        state = self.program.start.out_info
        leaves = jax.tree.leaves_with_path(state._replace(run=state.run._replace(epoch_start=None)))
        return [(jax.tree_util.keystr(path), leaf.dtype.name) for path, leaf in leaves]

    def cut(self, tiles: np.ndarray) -> tuple[RunInputs, np.ndarray]:
        return self.grid.cut(self.waves.layout, tiles, self.shared[0].dtype, self.members)

    def train(self, span: tuple[int, int], begun: TileState | None) -> Iterator[Tiles]:
        """Each wave in turn, at the end of `span`. `begun` is all the tiles at its start."""
        layout, size, devices = self.waves.layout, self.waves.tiles, len(self.waves.devices)
        # Neighbouring tiles tend to freeze together, so they go to different devices.
        slots = np.arange(size).reshape(-1, devices).T.ravel()
        is_dealt = (slots != np.arange(size)).any()
        for first in range(0, self.tiles, size):
            count = min(size, self.tiles - first)
            tiles, real = first + slots % count, np.argsort(slots)[:count]
            inputs, runs = self.cut(tiles)
            start = begun and layout.pack(_take(begun, tiles))
            # A checkpoint serves only a wave with the same runs in the same places.
            places = repr((layout, span, count, self.outline)).encode() + runs.tobytes()
            name = hashlib.sha256(places).hexdigest()[:16]
            state = self._train_wave(inputs, slots < count, span, start, f"{self.name}-{name}")
            yield Tiles(
                runs[real], layout.restore(_take(state, real if is_dealt else slice(count)))
            )

    def _train_wave(
        self,
        inputs: RunInputs,
        is_real: np.ndarray,
        span: tuple[int, int],
        begun: TileState | None,
        name: str,
    ) -> TileState:
        """Go on from the wave's checkpoint if it has one. A spare tile is given no chunk to do."""
        (start, advance, devices), layout = self.program, self.waves.layout
        inputs, length = devices.put(inputs, TILES), self.waves.first_call
        chunk, last = (unit * layout.epoch_chunks for unit in span)
        share = is_real.sum() / (self.tiles * layout.epoch_chunks)

        def fetch(chunk: int, state: TileState) -> list[np.ndarray]:
            return [np.asarray(chunk), *devices.get(jax.tree.leaves(state))]

        if (saved := self.checkpointer.read(name, devices)) is not None:
            self.progress((int(saved[0]) - chunk) * share)
            chunk, begun = int(saved[0]), unflatten(start.out_info, saved[1:])
        state = start(*self.shared, inputs) if begun is None else devices.put(begun, TILES)
        while chunk < last:
            end = int(devices.agree(chunk + math.ceil(min(length, last - chunk))))
            began = time.perf_counter()
            bounds = devices.put(np.outer(is_real, [chunk, end]).astype(np.int32), TILES)
            state = jax.block_until_ready(advance(*self.shared, bounds, inputs, state))
            seconds = time.perf_counter() - began
            length = (end - chunk) * min(tuning.CALL_SECONDS / seconds, tuning.CALL_GROWTH)
            if end < last and devices.agree(self.checkpointer.is_due):
                self.checkpointer.record(name, functools.partial(fetch, end, state))
            self.progress((end - chunk) * share)
            chunk = end
        arrays = fetch(last, state)
        self.checkpointer.record(name, lambda: arrays)
        return unflatten(start.out_info, arrays[1:])


def unflatten(like: Any, arrays: list[np.ndarray]) -> TileState:
    """NumPy reads back a type that it lacks, such as bfloat16, as bytes."""
    leaves, structure = jax.tree.flatten(like)
    return jax.tree.unflatten(
        structure, (a.view(b.dtype) for a, b in zip(arrays, leaves, strict=True))
    )


def _take(state: TileState, tiles: np.ndarray | slice) -> TileState:
    return jax.tree.map(lambda array: array[tiles], state)
