"""The axes of a sweep, and which runs can share a batch."""

import dataclasses
import math
from typing import Any

import numpy as np

from perceptron_jax.engine.data import Stream
from perceptron_jax.engine.layout import Layout
from perceptron_jax.engine.state import RunInputs


@dataclasses.dataclass(frozen=True)
class Grid:
    """Every combination of the axes' values, numbered with the last axis fastest.

    Attributes:
        axes: the traced settings, then those of `dataset`, `seed` and `fold` that apply. On an
            axis of names, a run is given the position of its own.
        seed_sets_batches: seeds see different rows or random keys, so each needs a stream.
        seeds_differ: seeds set the batches, or they start from different weights.
        seed_sets_rows: each seed has its own training rows, and so its own copy of each fold.
    """

    axes: dict[str, np.ndarray]
    seed_sets_batches: bool
    seeds_differ: bool = True
    seed_sets_rows: bool = False

    @property
    def distinct(self) -> "Grid":
        """The runs that must be trained: one seed stands for all, if they do not differ."""
        if self.seeds_differ:
            return self
        return dataclasses.replace(self, axes=self.axes | {"seed": self.axes["seed"][:1]})

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.axes.values())

    @property
    def runs(self) -> int:
        return math.prod(self.shape)

    @property
    def streams(self) -> int:
        return math.prod(len(self.axes[name]) for name in self._stream_axes)

    @property
    def members(self) -> int:
        return self.runs // self.streams

    @property
    def settings(self) -> list[str]:
        return [name for name in self.axes if name not in ("dataset", "seed", "fold")]

    def index_on(self, axis: str, runs: np.ndarray) -> np.ndarray:
        """The numbered runs' places along an axis; 0 if there is no such axis."""
        if axis not in self.axes:
            return np.zeros_like(runs)
        place = list(self.axes).index(axis)
        return runs // math.prod(self.shape[place + 1 :]) % self.shape[place]

    def fold_of(self, runs: np.ndarray) -> np.ndarray:
        """The numbered runs' places among the folds of the data."""
        return self._fold(self.index_on("seed", runs), self.index_on("fold", runs))

    def cut(
        self, layout: Layout, tiles: np.ndarray, dtype: str, members: np.ndarray | None = None
    ) -> tuple[RunInputs, np.ndarray]:
        """The inputs of the numbered tiles, and each lane's run, as [tiles, streams, members].

        The tiles hold every member, or those numbered in `members`. A lane past the edge of the
        grid repeats its neighbour's work, and its run is -1.
        """
        count = self.members if members is None else len(members)
        across, along = np.divmod(tiles[:, None, None], -(-count // layout.members))
        stream = across * layout.streams + np.arange(layout.streams)[:, None]
        member = along * layout.members + np.arange(layout.members)
        real = (stream < self.streams) & (member < count)
        member = member if members is None else members.take(member, mode="clip")
        member_axes = [name for name in self.axes if name not in self._stream_axes]
        places = self._places(self._stream_axes, stream) | self._places(member_axes, member)
        run = np.zeros((1, 1, 1), int)
        for name, axis in self.axes.items():
            run = run * len(axis) + places[name]

        zero = np.zeros((len(tiles), 1, 1), np.int32)
        values: dict[str, Any] = {
            name: places[name] if axis.dtype.kind == "U" else axis[places[name]]
            for name, axis in self.axes.items()
        }
        seed = values.pop("seed").astype(np.uint32)
        dataset, fold = (values.pop(name, zero).astype(np.int32) for name in ("dataset", "fold"))
        fold = self._fold(places["seed"], fold)
        rows_seed: Any = seed if self.seed_sets_batches else zero
        settings = {name: value.astype(dtype) for name, value in values.items()}
        return RunInputs(Stream(dataset, fold, rows_seed), seed, settings), np.where(real, run, -1)

    def _fold(self, seed: np.ndarray, fold: Any) -> Any:
        return (
            seed.astype(np.int32) * len(self.axes["fold"]) + fold if self.seed_sets_rows else fold
        )

    @property
    def _stream_axes(self) -> list[str]:
        names = ("dataset", "seed", "fold") if self.seed_sets_batches else ("dataset", "fold")
        return [name for name in names if name in self.axes]

    def _places(self, names: list[str], number: np.ndarray) -> dict[str, np.ndarray]:
        """Each named axis's index at these numbers. An axis of one value stays shared."""
        # Not np.unravel_index, which NumPy 2.4 gets wrong on long arrays with a last axis of 1.
        number = np.minimum(number, math.prod(len(self.axes[name]) for name in names) - 1)
        places = {}
        for name in reversed(names):
            number, index = np.divmod(number, len(self.axes[name]))
            places[name] = index if len(self.axes[name]) > 1 else index[:, :1, :1]
        return places
