"""Training a tile between two points in time, with curves, early stopping and kept weights.

Time is counted in chunks: a chunk is an epoch, unless the layout cuts long epochs into several.
Training from chunk 0 to 100 gives the same bits as from 0 to 30 and then to 100, which is what
lets a sweep show progress, resume and be extended.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from perceptron_jax.core.reference import TrainState
from perceptron_jax.engine import convergence, crossfit, measure
from perceptron_jax.engine.batches import Data, open_reader
from perceptron_jax.engine.config import StaticConfig
from perceptron_jax.engine.layout import Layout, cast_like
from perceptron_jax.engine.state import (
    History,
    Pocket,
    RunInputs,
    RunState,
    SharedInputs,
    TileState,
)
from perceptron_jax.engine.tile import Tile

Trainer = Callable[[TrainState, Array], TrainState]


class _Cursor(NamedTuple):
    """Where `advance` is.

    Attributes:
        point: the index of the next eval point.
        stale: some run has trained since the last one.
    """

    chunk: Array
    point: Array
    stale: Array


def advance(
    config: StaticConfig,
    layout: Layout,
    data: Data,
    shared: SharedInputs,
    bounds: Array,
    inputs: RunInputs,
    state: TileState,
) -> TileState:
    """Train from chunk `bounds[0]` to `bounds[1]`, recording each eval point on the way."""
    inputs, points, (begin, end) = layout.arrange(inputs), shared.eval_points, bounds
    reader = layout.map(functools.partial(open_reader, data))(inputs.stream)
    tile = Tile(config, layout, data, reader, inputs.settings, points[-1] // layout.epoch_chunks)
    trainer = tile.trainer()

    def to_next_event(carry: tuple[TileState, _Cursor]) -> tuple[TileState, _Cursor]:
        """Train to the next eval point, or until a run comes to rest, and attend to that."""
        state, (chunk, point, stale) = carry
        stop = jnp.minimum(points[point], end)
        run, reached = _train_until(tile, trainer, state.run, chunk, stop)
        stale |= reached > chunk
        chunk = jnp.where(run.convergence.frozen.all(), stop, reached)
        arrived = chunk == points[point]
        state, sums = _record(tile, state._replace(run=run), point, arrived, stale)
        run = _freeze_settled(tile, run, sums, shared.grad_scale, reached == points[-1])
        if layout.block_epochs > 1:  # A run that rested and was not frozen has done every epoch.
            epochs_run = jnp.where(run.convergence.frozen, run.convergence.epochs_run, reached)
            run = run._replace(convergence=run.convergence._replace(epochs_run=epochs_run))
        return state._replace(run=run), _Cursor(chunk, point + arrived, stale & ~arrived)

    # An eval point at chunk 0 belongs to the call that starts there; any other, to the one it ends.
    point = jnp.where(begin == 0, 0, (points <= begin).sum()).astype(jnp.int32)
    carry = (state, _Cursor(begin, point, jnp.array(True)))
    return lax.while_loop(lambda carry: carry[1].chunk < end, to_next_event, carry)[0]


def _train_until(
    tile: Tile, trainer: Trainer, run: RunState, chunk: Array, stop: Array
) -> tuple[RunState, Array]:
    """Train to chunk `stop`, unless a run comes to rest or all are frozen before that."""

    def goes_on(length: int, carry: tuple[RunState, Array]) -> Array:
        state = carry[0].convergence
        return (carry[1] + length <= stop) & ~state.resting.any() & ~state.frozen.all()

    def train_chunk(carry: tuple[RunState, Array]) -> tuple[RunState, Array]:
        run, chunk = carry
        if run.ahead is None:
            return _close_epoch(tile, run, trainer(run.train, chunk)), chunk + 1
        ahead = trainer(run.ahead, chunk)

        def close() -> RunState:
            closed = _close_epoch(tile, run._replace(ahead=None), ahead)
            return closed._replace(ahead=closed.train)

        is_last = (chunk + 1) % tile.layout.epoch_chunks == 0
        return lax.cond(is_last, close, lambda: run._replace(ahead=ahead)), chunk + 1

    def in_block(_: Array, carry: tuple[RunState, Array]) -> tuple[RunState, Array]:
        (run, epoch), before = train_chunk(carry), carry[0].convergence
        # If a resting run is frozen after this block, it ended when its rest began.
        is_idle = before.frozen | (before.resting & run.convergence.resting)
        counted = run.convergence._replace(epochs_run=jnp.where(is_idle, before.epochs_run, epoch))
        return run._replace(convergence=counted), epoch

    carry = (run, chunk)
    if (length := tile.layout.block_epochs) > 1:
        block = functools.partial(lax.fori_loop, 0, length, in_block)
        carry = lax.while_loop(functools.partial(goes_on, length), block, carry)
    return lax.while_loop(functools.partial(goes_on, 1), train_chunk, carry)


def _close_epoch(tile: Tile, before: RunState, train: TrainState) -> RunState:
    """Take note of the weights that an epoch led to. A frozen run keeps its own."""
    config, layout, pocket, cross_fit = tile.config, tile.layout, before.pocket, before.cross_fit
    if pocket is not None:
        criterion = "train_error" if config.keep == "pocket" else "val_loss"
        sums, block_error = tile.measure(train.result, held_out=config.keep == "best")
        latest = cast_like(pocket, Pocket(train.result, tile.entry(sums, criterion)))
        pocket = layout.select(latest.criterion <= pocket.criterion, latest, pocket)
        if cross_fit is not None:
            halves = (tile.entry(sums, name) for name in measure.HALVES)
            noted = layout.map(crossfit.observe)(cross_fit, *halves, block_error)
            cross_fit = cast_like(cross_fit, noted)
    observe = functools.partial(convergence.observe, config.stop_early, config.may_rest)
    observed = layout.map(observe)(
        before.convergence, before.train.result, train.result, tile.settings["learning_rate"]
    )
    run = RunState(train, pocket, cross_fit, cast_like(before.convergence, observed), None)
    if not config.stop_early or layout.lanes * layout.block_epochs == 1:
        return run  # A run that is alone in its tile is never trained once it is frozen.
    return layout.select(~before.convergence.frozen, run, before)


def _record(
    tile: Tile, state: TileState, point: Array, arrived: Array, stale: Array
) -> tuple[TileState, Array]:
    """Write entry `point` of the history, which is final once the runs have `arrived` there."""
    layout, run = tile.layout, state.run
    # Once every run is frozen, the last measurement still holds.
    known = layout.take(state.history, jnp.maximum(point - 1, 0))

    def unless_known(wanted: Array, known: Any, function: Callable[[], Any]) -> Any:
        return lax.cond(wanted & stale, lambda: cast_like(known, function()), lambda: known)

    wanted = arrived | run.convergence.resting.any() if _ties_matter(tile.config) else arrived
    sums, block_error = unless_known(
        wanted, (known.sums, state.block_error), lambda: tile.measure(run.reported)
    )
    probes = known.probes and unless_known(
        arrived, known.probes, lambda: tile.probe(run.reported, run.train.optimizer_state)
    )
    history = jax.tree.map(
        lambda whole, entry: lax.dynamic_update_index_in_dim(whole, entry, point, layout.own_axis),
        state.history,
        History(sums, probes),
    )
    return TileState(run, history, block_error), sums


def _freeze_settled(
    tile: Tile, run: RunState, sums: Array, grad_scale: Array, is_over: Array
) -> RunState:
    """Freeze the resting runs that no later step could move. At the end, find the stationary."""
    config, layout, state = tile.config, tile.layout, run.convergence
    may_freeze = state.resting
    if _ties_matter(config):
        may_freeze &= tile.entry(sums, "margin_violations") == 0
    if config.learner.is_trick:
        return run._replace(convergence=convergence.settle(state, may_freeze, may_freeze))
    if config.learner.is_random:  # Noise would move it from any stationary point.
        return run

    is_slow = layout.map(functools.partial(convergence.moved_less, share=convergence.SLOW))
    ended = ~state.frozen & is_over & is_slow(state, run.train.result)

    def examine() -> tuple[Array, Array]:
        objective, grads = tile.gradient(run.reported)
        largest = layout.map(convergence.largest)(grads)
        # Log-loss flattens as fast as it falls, and a separated run is still learning.
        usual = jnp.minimum(jnp.abs(objective), 1) if config.learner.classes else 1
        is_flat = largest <= convergence.FLAT * usual * grad_scale
        is_fixed = is_flat if config.rests_where_flat else (largest == 0) & (objective == 0)
        return cast_like((ended, ended), (ended & is_flat, may_freeze & is_fixed))

    none = jnp.zeros_like(ended)
    stationary, frozen = lax.cond((ended | may_freeze).any(), examine, lambda: (none, none))
    return run._replace(convergence=convergence.settle(state, stationary | frozen, frozen))


def _ties_matter(config: StaticConfig) -> bool:
    """Whether a resting run must be measured, to see that no row lies on its boundary."""
    return config.may_rest and config.has_ties and config.batch_size > 0
