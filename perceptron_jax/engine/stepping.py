"""Feeding a tile its batches, and mapping the learner's step over its runs.

Each run meets the batches and keys that `core.batches` gives to `train`. They are only fetched
many steps at a time, and once for all the runs of a stream.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from perceptron_jax.core.batches import draw_batch, row_at
from perceptron_jax.engine import tuning
from perceptron_jax.engine.contract import Batch, Clock, KeyData, TrainState
from perceptron_jax.engine.data import gather
from perceptron_jax.engine.layout import cast_like
from perceptron_jax.engine.tile import Tile
from perceptron_jax.engine.xla.streamline import with_transpose

# `trainer(state, begin, end)` trains from one chunk to a later one, within one epoch.
Trainer = Callable[[TrainState, Array, Array], TrainState]


class _Gathered(NamedTuple):
    """The batches of some steps in a row. Each run's arrays have a first axis over those steps.

    Attributes:
        rows: how many real rows each batch has, which is 0 for a step that is not to be taken.
    """

    batch: Batch
    key: KeyData
    rows: Array


def trainer(tile: Tile) -> Trainer:
    """The way to train that suits this tile's batches."""
    batching = tile.config.batching
    if batching.period > 1 or batching.draw:
        return functools.partial(_train_steps, tile)
    if batching.size:
        return functools.partial(_train_epoch, tile)
    if tile.data.longest > tile.layout.slab_rows and tile.config.learner.sums_over_rows:
        return functools.partial(_step_by_slabs, tile)
    return _full_batch_trainer(tile)


def _step(tile: Tile, state: TrainState, batch: Batch, key: KeyData, clock: Clock) -> TrainState:
    """One step of every run. This is where the engine maps the algorithm."""
    step = tile.layout.map(tile.config.learner.step)
    return cast_like(state, step(state, batch, key, tile.settings, clock))


def _train_epoch(tile: Tile, state: TrainState, begin: Array, end: Array) -> TrainState:
    """Minibatches through an epoch, or through some of the chunks that it is cut into."""
    layout, size, length = tile.layout, tile.config.batching.size, tile.layout.gather_steps
    epoch = begin // layout.epoch_chunks if layout.epoch_chunks > 1 else begin
    longest, own_steps = -(-tile.data.longest // size), _steps_to_an_epoch(tile)
    before = layout.share(epoch) * jnp.asarray(own_steps, tile.data.dtype)
    is_even = longest % length == 0
    has_idle_steps = tile.config.batching.ragged or (layout.fixed_loops and not is_even)

    def through_gather(number: Array, state: TrainState) -> TrainState:
        first = number * length
        gathered = _gather(tile, layout.share(epoch), layout.share(first + jnp.arange(length)))
        count = length if layout.fixed_loops or is_even else jnp.minimum(length, longest - first)

        def clock(offset: Array) -> Clock:
            return _clock(tile, before + (first + offset), own_steps)

        return _step_through(tile, state, gathered, count, clock, has_idle_steps)

    gathers = -(-longest // length)
    if layout.epoch_chunks == 1:
        return lax.fori_loop(0, gathers, through_gather, state)
    each = -(-gathers // layout.epoch_chunks)
    low, high = ((chunk - epoch * layout.epoch_chunks) * each for chunk in (begin, end))
    return lax.fori_loop(low, jnp.minimum(high, gathers), through_gather, state)


def _train_steps(tile: Tile, state: TrainState, begin: Array, end: Array) -> TrainState:
    """Minibatches from one step to another. A short fold starts its next epoch sooner."""
    layout, length = tile.layout, tile.layout.gather_steps

    def through_gather(number: Array, state: TrainState) -> TrainState:
        first = begin + number * length
        numbers = layout.share(first + jnp.arange(length, dtype=jnp.int32))
        if tile.config.batching.draw:
            gathered = _draw(tile, numbers)
        else:
            steps = _steps_to_an_epoch(tile)
            steps = layout.lift(steps, numbers) if tile.config.batching.ragged else steps
            gathered = _gather(tile, *jnp.divmod(numbers, steps))
        gathered = gathered._replace(rows=jnp.where(numbers < end, gathered.rows, 0))
        count = length if layout.fixed_loops else jnp.minimum(length, end - first)

        def clock(offset: Array) -> Clock:
            return _clock(tile, layout.share(first + offset), 1)

        return _step_through(tile, state, gathered, count, clock, layout.fixed_loops)

    return lax.fori_loop(jnp.int32(0), -(-(end - begin) // length), through_gather, state)


def _gather(tile: Tile, epoch: Array, index: Array) -> _Gathered:
    """The stored rows of each stream's steps `index` of `epoch`, which broadcast together."""
    layout, batching, reader = tile.layout, tile.config.batching, tile.reader
    first, within = index * batching.size, layout.share(jnp.arange(batching.size)[None])

    def by_row(array: Array) -> Array:
        """An array over the steps, or of one value for them all, as one over steps and rows."""
        if array.ndim == layout.rank:
            return layout.lift(array, within)
        return jnp.expand_dims(array, layout.own_axis + 1)

    places, limit = by_row(first) + within, by_row(reader.train_count)
    seed, last = by_row(reader.stream.seed), limit - 1
    rows = row_at(batching.order, jnp.minimum(places, last), limit, seed, by_row(epoch))
    batch = layout.map(functools.partial(gather, tile.data))(reader, rows, places < limit)
    # Where the streams all act alike this stays one value, so they can share a count of steps.
    count = layout.lift(reader.train_count, first) if batching.ragged else tile.data.longest
    return _Gathered(batch, tile.keys(epoch, first), jnp.clip(count - first, 0, batching.size))


def _draw(tile: Tile, numbers: Array) -> _Gathered:
    """Each stream's fresh examples for the steps of these numbers."""
    size, draw = tile.config.batching.size, tile.config.batching.draw
    assert draw is not None

    def for_step(seed: Array, number: Array) -> Batch:
        batch = draw_batch(lambda key: draw(key, tile.data.draw_settings), seed, number, size)
        return batch._replace(weight=batch.weight / size)

    batch = tile.layout.map(jax.vmap(for_step, (None, 0)))(tile.reader.stream.seed, numbers)
    keys = tile.keys(numbers, jnp.zeros_like(numbers))
    return _Gathered(batch, keys, jnp.full_like(numbers, size))


def _step_through(
    tile: Tile,
    state: TrainState,
    gathered: _Gathered,
    count: Any,
    clock: Callable[[Array], Clock],
    has_idle_steps: bool,
) -> TrainState:
    """Take the first `count` gathered steps. With `has_idle_steps`, some may have no rows."""
    layout, batching = tile.layout, tile.config.batching
    # A padded batch needs only one real row. Otherwise a short batch has a step of its own below.
    needed = batching.size if batching.short else 1

    def step(offset: Array, state: TrainState) -> TrainState:
        batch, key, rows = layout.take(gathered, offset)
        stepped = _step(tile, state, batch, key, clock(offset))
        is_masked = has_idle_steps or (batching.short and batching.ragged)
        return layout.select(rows >= needed, stepped, state) if is_masked else stepped

    if not batching.short:
        return lax.fori_loop(0, count, step, state)

    offsets = jnp.arange(layout.gather_steps, dtype=jnp.int32)
    is_short = (gathered.rows > 0) & (gathered.rows < batching.size)
    is_short = jnp.moveaxis(is_short, layout.own_axis, 0).reshape(len(offsets), -1).any(1)

    def to_next_short_batch(carry: tuple[Array, TrainState]) -> tuple[Array, TrainState]:
        """Only the step with a short batch branches, so that the others stay one plain loop."""
        offset, state = carry
        stop = jnp.where(is_short & (offsets >= offset), offsets, count).min().astype(jnp.int32)
        # Where the folds are ragged, some streams have a full batch at that step too.
        state = lax.fori_loop(offset, jnp.minimum(stop + batching.ragged, count), step, state)
        batch, key, rows = layout.take(gathered, jnp.minimum(stop, len(offsets) - 1))
        rows = jnp.where(stop < count, rows, 0)
        return stop + 1, _step_on_real_rows(
            tile, state, _Gathered(batch, key, rows), clock(stop), batching.short
        )

    carry = (jnp.int32(0), state)
    return lax.while_loop(lambda carry: carry[0] < count, to_next_short_batch, carry)[1]


def _step_on_real_rows(
    tile: Tile, state: TrainState, one: _Gathered, clock: Clock, sizes: tuple[int, ...]
) -> TrainState:
    """One step, with the padding cut off, for each stream whose batch has one of these sizes."""

    def step_if_of(size: int, state: TrainState) -> TrainState:
        cut = functools.partial(lax.slice_in_dim, start_index=0, limit_index=size)
        batch = jax.tree.map(lambda array: cut(array, axis=tile.layout.own_axis), one.batch)
        stepped = _step(tile, state, batch, one.key, clock)
        return tile.layout.select(one.rows == size, stepped, state)

    for size in sizes:
        step = functools.partial(step_if_of, size)
        state = lax.cond((one.rows == size).any(), step, lambda state: state, state)
    return state


def _full_batch_trainer(tile: Tile) -> Trainer:
    """One step to an epoch, on rows that are read once, outside the loop over epochs."""
    layout, short = tile.layout, tile.config.batching.short
    batch, first = tile.train_slab(jnp.int32(0), tile.data.longest)
    columns = _transposed(tile, batch.x) if tile.config.learner.sums_over_rows else None

    def train(state: TrainState, epoch: Array, end: Array) -> TrainState:
        own = batch if columns is None else batch._replace(x=with_transpose(batch.x, columns))
        key, clock = tile.keys(layout.share(epoch), first), _clock(tile, layout.share(epoch), 1)
        if not short:
            return _step(tile, state, own, key, clock)
        one = _Gathered(own, key, tile.reader.train_count)
        return _step_on_real_rows(tile, state, one, clock, (*short, tile.data.longest))

    return train


def _transposed(tile: Tile, x: Array) -> Array | None:
    """The transpose of a table that all the runs share, if it is worth keeping beside it."""
    shape = x.shape[tile.layout.rank :]
    is_table = len(shape) == 2 and 16 <= shape[1] != shape[0] > 1 and not tile.layout.runs_last
    if is_table and x.size == math.prod(shape) <= tuning.MOST_TRANSPOSED:
        return lax.optimization_barrier(x.reshape(shape).T)
    return None


def _step_by_slabs(tile: Tile, state: TrainState, epoch: Array, end: Array) -> TrainState:
    """One full-batch step, with the gradient summed over slabs that fit in the cache."""
    apply_gradient = tile.layout.map(tile.config.learner.apply_gradient)
    gradient, clock = tile.gradient(state.params, epoch), _clock(tile, tile.layout.share(epoch), 1)
    return cast_like(state, apply_gradient(state, gradient, tile.settings, clock))


def _steps_to_an_epoch(tile: Tile) -> Any:
    """For each stream if the folds are ragged, and otherwise one number for them all."""
    batching = tile.config.batching
    count = tile.reader.train_count if batching.ragged else tile.data.longest
    return (count + batching.size - 1) // batching.size


def _clock(tile: Tile, done: Array, steps_to_a_unit: Any) -> Clock:
    """The clock after `done` steps, where the tile's duration counts units of so many steps."""
    duration = tile.layout.share(tile.duration).astype(tile.data.dtype)
    return Clock(done.astype(tile.data.dtype), duration * steps_to_a_unit)
