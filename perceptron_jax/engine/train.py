"""Training a tile between two points in time, with curves, early stopping and kept weights.

Time is counted in chunks. A chunk is an epoch; or a piece of one, if the layout cuts long epochs;
or a step, if the budget is in steps. Training from chunk 0 to 100 gives the same bits as from 0 to
30 and then to 100, which is what lets a sweep show progress, resume and be extended.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from perceptron_jax.core.params import Params
from perceptron_jax.engine import convergence, crossfit, stepping
from perceptron_jax.engine.config import StaticConfig
from perceptron_jax.engine.data import Data, open_reader
from perceptron_jax.engine.layout import Layout, cast_like
from perceptron_jax.engine.state import (
    History,
    Pocket,
    RunInputs,
    RunState,
    SharedInputs,
    TileState,
)
from perceptron_jax.engine.stepping import Trainer
from perceptron_jax.engine.tile import Tile


class _Cursor(NamedTuple):
    """Where `advance` is.

    Attributes:
        point: the index of the next eval point.
        stale: some run has trained since the last eval point, so its measurement is out of date.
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
    trainer = stepping.trainer(tile)

    def to_next_event(carry: tuple[TileState, _Cursor]) -> tuple[TileState, _Cursor]:
        """Train to the next eval point, or until a run comes to rest, and attend to that."""
        state, (chunk, point, stale) = carry
        stop = jnp.minimum(points[point], end)
        run, reached = _train_until(tile, trainer, state.run, chunk, stop)
        stale |= reached > chunk
        chunk = jnp.where(run.convergence.frozen.all(), stop, reached)
        arrived = chunk == points[point]
        if config.keep_least and config.batching.period > 1:
            # A budget of steps may end inside an epoch, so eval points offer their weights too.
            offered = functools.partial(_keep_if_best, tile)
            run = lax.cond(arrived & (chunk > 0), offered, lambda run: run, run)
        state, measured = _record(tile, state._replace(run=run), point, arrived, stale)
        stationary, frozen = config.monitor.settle(tile, run, measured, reached == points[-1])
        run = run._replace(convergence=convergence.settle(run.convergence, stationary, frozen))
        if layout.block_epochs > 1:  # A run that rested and was not frozen has done every epoch.
            run = _with_time(run, jnp.where(run.convergence.frozen, run.convergence.time, reached))
        return state._replace(run=run), _Cursor(chunk, point + arrived, stale & ~arrived)

    # An eval point at chunk 0 belongs to the call that starts there; any other, to the one it ends.
    point = jnp.where(begin == 0, 0, (points <= begin).sum()).astype(jnp.int32)
    carry = (state, _Cursor(begin, point, jnp.array(True)))
    return lax.while_loop(lambda carry: carry[1].chunk < end, to_next_event, carry)[0]


def _train_until(
    tile: Tile, trainer: Trainer, run: RunState, chunk: Array, stop: Array
) -> tuple[RunState, Array]:
    """Train to chunk `stop`, unless a run comes to rest or all are frozen before that."""
    period = tile.config.batching.period

    def goes_on(length: int, carry: tuple[RunState, Array]) -> Array:
        state = carry[0].convergence
        return (carry[1] + length <= stop) & ~state.resting.any() & ~state.frozen.all()

    def whole_epoch(carry: tuple[RunState, Array]) -> tuple[RunState, Array]:
        before, epoch = carry
        run = before._replace(train=trainer(before.train, epoch, epoch + 1))
        return _unless_frozen(tile, _close_epoch(tile, run, before.train.result), before), epoch + 1

    def within_epoch(carry: tuple[RunState, Array]) -> tuple[RunState, Array]:
        """Train to `stop`, or to the end of this epoch if that comes first."""
        (before, chunk), length = carry, period * tile.layout.epoch_chunks
        until = chunk + jnp.minimum(length - chunk % length, stop - chunk)
        run = before._replace(train=trainer(before.train, chunk, until))

        def close(run: RunState) -> RunState:
            return _close_epoch(tile, run, run.epoch_start)._replace(epoch_start=run.train.result)

        run = lax.cond(until % length == 0, close, lambda run: run, run)
        if period > 1:
            run = _with_time(run, jnp.broadcast_to(until, run.convergence.time.shape))
        return _unless_frozen(tile, run, before), until

    def in_block(_: Array, carry: tuple[RunState, Array]) -> tuple[RunState, Array]:
        (run, epoch), before = whole_epoch(carry), carry[0].convergence
        # If a resting run is frozen after this block, it ended when its rest began.
        is_idle = before.frozen | (before.resting & run.convergence.resting)
        return _with_time(run, jnp.where(is_idle, before.time, epoch)), epoch

    carry = (run, chunk)
    if run.epoch_start is not None:
        return lax.while_loop(functools.partial(goes_on, 1), within_epoch, carry)
    if (length := tile.layout.block_epochs) > 1:
        block = functools.partial(lax.fori_loop, 0, length, in_block)
        carry = lax.while_loop(functools.partial(goes_on, length), block, carry)
    return lax.while_loop(functools.partial(goes_on, 1), whole_epoch, carry)


def _close_epoch(tile: Tile, run: RunState, before: Params) -> RunState:
    """Take note of the weights that an epoch led to, from the weights `before` it."""
    config, layout = tile.config, tile.layout
    run = _with_time(_keep_if_best(tile, run), run.convergence.time + 1)
    if not config.monitor.watches_weights:
        return run
    may_rest = config.stop_early and config.monitor.may_rest
    observe = layout.map(functools.partial(convergence.observe, config.stop_early, may_rest))
    observed = observe(run.convergence, before, run.train.result, tile.settings["learning_rate"])
    return run._replace(convergence=cast_like(run.convergence, observed))


def _keep_if_best(tile: Tile, run: RunState) -> RunState:
    """Put the latest weights in the pocket, if there is one and they are the best so far."""
    criterion, layout, pocket, cross_fit = tile.config.keep_least, tile.layout, *run[1:3]
    if criterion is None or pocket is None:
        return run
    params = run.train.result
    measured, block_error = tile.config.monitor.measure(tile, params, criterion.held_out)
    latest = cast_like(pocket, Pocket(params, tile.entry(measured, criterion.name)))
    pocket = layout.select(latest.criterion <= pocket.criterion, latest, pocket)
    if cross_fit is not None:
        halves = (tile.entry(measured, name) for name in crossfit.HALVES)
        noted = layout.map(crossfit.observe)(cross_fit, *halves, block_error)
        cross_fit = cast_like(cross_fit, noted)
    return run._replace(pocket=pocket, cross_fit=cross_fit)


def _unless_frozen(tile: Tile, run: RunState, before: RunState) -> RunState:
    """A frozen run is trained along with the rest of its tile, and then put back as it was."""
    if not tile.config.stop_early or tile.layout.lanes * tile.layout.block_epochs == 1:
        return run  # A run that is alone in its tile is never trained once it is frozen.
    return tile.layout.select(~before.convergence.frozen, run, before)


def _with_time(run: RunState, time: Array) -> RunState:
    return run._replace(convergence=run.convergence._replace(time=time))


def _record(
    tile: Tile, state: TileState, point: Array, arrived: Array, stale: Array
) -> tuple[TileState, Array]:
    """Write entry `point` of the history, which is final once the runs have `arrived` there."""
    layout, monitor, run = tile.layout, tile.config.monitor, state.run
    # Once every run is frozen, the last measurement still holds.
    known = layout.take(state.history, jnp.maximum(point - 1, 0))

    def unless_known(wanted: Array, known: Any, function: Callable[[], Any]) -> Any:
        return lax.cond(wanted & stale, lambda: cast_like(known, function()), lambda: known)

    is_needed_at_rest = tile.config.stop_early and monitor.measures_resting
    wanted = arrived | run.convergence.resting.any() if is_needed_at_rest else arrived
    measured, block_error = unless_known(
        wanted, (known.measured, state.block_error), lambda: monitor.measure(tile, run.reported)
    )
    probes = known.probes and unless_known(
        arrived, known.probes, lambda: monitor.probe(tile, run.reported, run.train)
    )
    history = jax.tree.map(
        lambda whole, entry: lax.dynamic_update_index_in_dim(whole, entry, point, layout.own_axis),
        state.history,
        History(measured, probes),
    )
    return TileState(run, history, block_error), measured
