"""A tile of runs while its program is traced, and its passes over the rows."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from perceptron_jax.core.batches import step_key
from perceptron_jax.core.params import Params
from perceptron_jax.core.settings import Settings
from perceptron_jax.engine.config import StaticConfig
from perceptron_jax.engine.contract import Batch, Gradient, KeyData
from perceptron_jax.engine.data import Data, Reader, held_slab, slab, train_slab
from perceptron_jax.engine.layout import Layout


@dataclasses.dataclass(frozen=True)
class Tile:
    """Runs that train in step. Its arrays are in `layout`.

    Attributes:
        reader: for each stream, its seed and its fold's own numbers.
        settings: each run's traced numbers, by name.
        duration: the epochs, or the steps, of the whole training.
    """

    config: StaticConfig
    layout: Layout
    data: Data
    reader: Reader
    settings: Settings
    duration: Array

    @property
    def unordered_reader(self) -> Reader:
        """A reader with one seed for all, so that streams of one fold share one copy of a slab."""
        return self.reader._replace(stream=self.reader.stream._replace(seed=self.layout.share(0)))

    def sum_over_slabs(self, function: Callable[..., Any], params: Params, held_out: bool) -> Any:
        """Add up each run's `function(params, slab, reader, settings)` over all the rows.

        With `held_out`, only the rows that the run's fold holds out are read.
        """
        layout, split, read, count = self.layout, self.data.split, slab, self.data.rows
        if held_out and split is not None:
            read, count = held_slab, split.held_rows.shape[1]
        size, reader = min(layout.slab_rows, count), self.unordered_reader

        def part(index: Array) -> Any:
            rows = layout.map(lambda own: read(self.data, own, index, size))(reader)
            return layout.map(function)(params, rows, reader, self.settings)

        return _add_up(part, -(-count // size))

    def entry(self, measured: Array, name: str) -> Array:
        """One of the numbers that the monitor measured."""
        place = self.config.monitor.names.index(name)
        return lax.index_in_dim(measured, place, self.layout.own_axis, keepdims=False)

    def gradient(self, params: Params, epoch: Array | None = None) -> Gradient:
        """Each run's gradient on all its training rows, a slab at a time. An epoch sets keys."""
        slabs = -(-self.data.longest // self.layout.slab_rows)

        @self.layout.map
        def of_slab(params: Params, batch: Batch, key: KeyData, settings: Settings) -> Gradient:
            return self.config.learner.gradient(params, batch, key, settings, slabs)

        def part(index: Array) -> Gradient:
            batch, first = self.train_slab(index, min(self.layout.slab_rows, self.data.longest))
            key = None if epoch is None else self.keys(self.layout.share(epoch), first)
            return of_slab(params, batch, key, self.settings)

        return _add_up(part, slabs)

    def train_slab(self, index: Array, size: int) -> tuple[Batch, Array]:
        """Each stream's `index`-th `size` training rows, and the position of the first."""
        read = self.layout.map(lambda own: train_slab(self.data, own, index, size))
        return read(self.unordered_reader)

    def keys(self, epoch: Array, position: Array) -> KeyData:
        """Each stream's keys for the steps that start at these positions, if they are used."""
        if not self.config.learner.is_random:
            return None
        return self.layout.map(step_key)(self.reader.stream.seed, epoch, position)


def _add_up(function: Callable[[Array], Any], count: int) -> Any:
    """The sum of `function(index)` for each index below `count`."""
    if count == 1:
        return function(jnp.int32(0))
    term = jax.jit(function)  # The `jit` lets the shapes and the loop share one trace.
    zeros = jax.tree.map(jnp.zeros_like, term.eval_shape(jnp.int32(0)))

    def add(index: Array, total: Any) -> Any:
        return jax.tree.map(jnp.add, total, term(index))

    return lax.fori_loop(jnp.int32(0), jnp.int32(count), add, zeros)
