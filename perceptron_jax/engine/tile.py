"""Passes over the data by one tile of runs: an epoch of training, a measurement, a gradient."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from perceptron_jax.core import reference
from perceptron_jax.core.learner import Batch, Settings
from perceptron_jax.core.order import example_keys, row_at
from perceptron_jax.core.params import Params, merge, trainable
from perceptron_jax.core.reference import Clock, TrainState
from perceptron_jax.engine import batches, measure
from perceptron_jax.engine.batches import Data, Reader
from perceptron_jax.engine.config import StaticConfig
from perceptron_jax.engine.layout import Layout, cast_like
from perceptron_jax.engine.xla.lanes import vmap_rows
from perceptron_jax.engine.xla.streamline import with_transpose

# A full batch of up to so many numbers is kept in both orders, each of which suits one product.
_MOST_TRANSPOSED = 2**20


@dataclasses.dataclass(frozen=True)
class Tile:
    """Runs that train in step, while their program is traced. Arrays are in `layout`."""

    config: StaticConfig
    layout: Layout
    data: Data
    reader: Reader
    settings: Settings
    epochs: Array

    def trainer(self) -> Callable[[TrainState, Array], TrainState]:
        """The function that trains for the chunk of a given number: an epoch, or a piece of one."""
        if self.config.batch_size:
            return self._minibatch_chunk
        if self.data.longest > self.layout.slab_rows:
            return self._step_by_slabs
        batch, places = self._train_slab(jnp.int32(0))
        shape = batch.x.shape[self.layout.rank :]
        is_table = len(shape) == 2 and 16 <= shape[1] != shape[0] > 1 and not self.layout.runs_last
        columns = None
        if is_table and batch.x.size == math.prod(shape) <= _MOST_TRANSPOSED:
            columns = lax.optimization_barrier(batch.x.reshape(shape).T)

        def step(state: TrainState, epoch: Array) -> TrainState:
            own = batch if columns is None else batch._replace(x=with_transpose(batch.x, columns))
            return self._step(
                state, self._with_keys(own, places, epoch), self.layout.share(epoch), 1
            )

        return step

    def measure(self, params: Params, held_out: bool = False) -> tuple[Array, Array | None]:
        """`measure.weighted_sums` over all the rows, or over the held-out rows alone."""
        layout, split, read, count = self.layout, self.data.split, batches.slab, self.data.rows
        if held_out and split is not None:
            read, count = batches.held_slab, split.held_rows.shape[1]
        size, reader = min(layout.slab_rows, count), self._unordered_reader
        sums = layout.map(functools.partial(measure.weighted_sums, self.config))

        def part(index: Array) -> Any:
            rows = layout.map(lambda own: read(self.data, own, index, size))(reader)
            return sums(params, rows, reader, self.settings)

        return _add_up(part, -(-count // size))

    def entry(self, sums: Array, name: str) -> Array:
        """One of the sums that `measure` gave."""
        place = measure.sum_names(self.config, self.data).index(name)
        return lax.index_in_dim(sums, place, self.layout.own_axis, keepdims=False)

    def probe(self, params: Params, optimizer_state: Any) -> dict[str, Any]:
        probe = functools.partial(measure.probe, self.config, self.data, self.layout.slab_rows)
        return self.layout.map(probe)(
            params, optimizer_state, self._unordered_reader, self.settings
        )

    def gradient(self, params: Params, epoch: Array | None = None) -> tuple[Array, Params]:
        """The objective on all training rows, and its gradient. An epoch sets a model's keys."""
        learner, slabs = self.config.learner, -(-self.data.longest // self.layout.slab_rows)

        @self.layout.map
        def value_and_grad(params: Params, batch: Batch, settings: Settings) -> Any:
            def objective(trained: Params) -> Array:
                whole = merge(trained, params)
                loss = learner.batch_loss(whole, batch, settings, vmap_rows)
                return loss + learner.penalty(whole, settings) / slabs

            return jax.value_and_grad(objective)(trainable(params))

        def part(index: Array) -> Any:
            batch = self._with_keys(*self._train_slab(index), epoch)
            return value_and_grad(params, batch, self.settings)

        return _add_up(part, slabs)

    def _minibatch_chunk(self, state: TrainState, chunk: Array) -> TrainState:
        """Gather a few batches, step through them, and repeat."""
        layout, size, length = self.layout, self.config.batch_size, self.layout.gather_steps
        epoch = chunk // layout.epoch_chunks if layout.epoch_chunks > 1 else chunk
        count, longest = self.reader.train_count, -(-self.data.longest // size)
        steps = (count + size - 1) // size if self.config.ragged else longest
        padded = self.config.ragged or (layout.fixed_loops and longest % length != 0)
        done = layout.share(epoch) * jnp.asarray(steps, self.data.dtype)

        def through_gather(index: Array, state: TrainState) -> TrainState:
            first = index * length
            step_of, within = jnp.indices((length, size))
            places = layout.share((first + step_of) * size + within)
            limit, seed = layout.lift(count, places), layout.lift(self.reader.stream.seed, places)
            rows = row_at(self.config.order, jnp.minimum(places, limit - 1), limit, seed, epoch)
            gather = functools.partial(batches.gather, self.data)
            gathered = layout.map(gather)(self.reader, rows, places < limit)
            gathered = self._with_keys(gathered, places, epoch)

            def step(offset: Array, state: TrainState) -> TrainState:
                batch = layout.take(gathered, offset)
                stepped = self._step(state, batch, done + (first + offset), steps)
                if padded:
                    return layout.select(layout.share(first + offset) < steps, stepped, state)
                return stepped

            fixed = layout.fixed_loops or longest % length == 0
            return lax.fori_loop(
                0, length if fixed else jnp.minimum(length, longest - first), step, state
            )

        gathers = -(-longest // length)
        if layout.epoch_chunks == 1:
            return lax.fori_loop(0, gathers, through_gather, state)
        each = -(-gathers // layout.epoch_chunks)
        low = chunk % layout.epoch_chunks * each
        return lax.fori_loop(low, jnp.minimum(low + each, gathers), through_gather, state)

    def _step(self, state: TrainState, batch: Batch, done: Array, steps: Any) -> TrainState:
        """The reference's step, for every run, after `done` steps at `steps` to an epoch."""
        step = functools.partial(reference.train_step, self.config.learner, vmap=vmap_rows)
        clock = self._clock(done, steps)
        return cast_like(state, self.layout.map(step)(state, batch, self.settings, clock))

    def _step_by_slabs(self, state: TrainState, epoch: Array) -> TrainState:
        """One full-batch step, with the gradient summed over slabs that fit in the cache."""
        update = self.layout.map(functools.partial(reference.apply_gradient, self.config.learner))
        gradient, clock = (
            self.gradient(state.params, epoch),
            self._clock(self.layout.share(epoch), 1),
        )
        return cast_like(state, update(state, gradient, self.settings, clock))

    def _clock(self, done: Array, steps: Any) -> Clock:
        dtype = self.data.dtype
        return Clock(done.astype(dtype), self.layout.share(self.epochs).astype(dtype) * steps)

    def _with_keys(self, batch: Batch, places: Array, epoch: Array | None) -> Batch:
        if epoch is None or not self.config.learner.is_random:
            return batch
        keys = self.layout.map(lambda seed, places: example_keys(seed, epoch, places))
        return batch._replace(key=keys(self.reader.stream.seed, places))

    def _train_slab(self, index: Array) -> tuple[Batch, Array]:
        size = min(self.layout.slab_rows, self.data.longest)
        read = self.layout.map(lambda own: batches.train_slab(self.data, own, index, size))
        return read(self._unordered_reader)

    @property
    def _unordered_reader(self) -> Reader:
        """With it, streams that differ only in their order of rows share one copy of a slab."""
        return self.reader._replace(stream=self.reader.stream._replace(seed=self.layout.share(0)))


def _add_up(function: Callable[[Array], Any], count: int) -> Any:
    """The sum of `function(index)` for each index below `count`."""
    if count == 1:
        return function(jnp.int32(0))
    term = jax.jit(function)  # Traced once for both uses.
    zeros = jax.tree.map(jnp.zeros_like, term.eval_shape(jnp.int32(0)))

    def add(index: Array, total: Any) -> Any:
        return jax.tree.map(jnp.add, total, term(index))

    return lax.fori_loop(jnp.int32(0), jnp.int32(count), add, zeros)
