"""What a tile carries from one call to the next, and its value at epoch 0."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from perceptron_jax.core.params import Params, trainable
from perceptron_jax.core.settings import Settings
from perceptron_jax.engine import convergence
from perceptron_jax.engine.config import StaticConfig
from perceptron_jax.engine.contract import Clock, Gradient, TrainState
from perceptron_jax.engine.convergence import ConvergenceState
from perceptron_jax.engine.crossfit import CrossFit
from perceptron_jax.engine.data import Data, Stream
from perceptron_jax.engine.keys import with_raw_keys
from perceptron_jax.engine.layout import Layout, vmap_first


class RunInputs(NamedTuple):
    """What sets the runs of a tile apart, as [streams, members] arrays that broadcast."""

    stream: Stream
    seed: Array
    settings: Settings


class SharedInputs(NamedTuple):
    """What all the runs share besides the data. It is traced, so new values compile nothing.

    Attributes:
        eval_points: the chunks after which curves are recorded. The last ends the training.
        start: parameters whose starting values are given for each fold, as [folds, ...] by name.
    """

    eval_points: Array
    start: dict[str, Any]


class Pocket(NamedTuple):
    """The best weights at the end of any epoch (Gallant 1990), and what they were judged by."""

    params: Params
    criterion: Array


class RunState(NamedTuple):
    """What training changes.

    Attributes:
        epoch_start: the weights when this epoch began, if training can pause inside an epoch.
    """

    train: TrainState
    pocket: Pocket | None
    cross_fit: CrossFit | None
    convergence: ConvergenceState
    epoch_start: Params | None

    @property
    def reported(self) -> Params:
        return self.train.result if self.pocket is None else self.pocket.params


class History(NamedTuple):
    """What was recorded. The first axis of each run's own arrays runs over the eval points."""

    measured: Array
    probes: dict[str, Any]


class TileState(NamedTuple):
    """A tile between calls. `block_error` is the latest held-out error by bootstrap block."""

    run: RunState
    history: History
    block_error: Array | None


def start(
    config: StaticConfig, layout: Layout, data: Data, shared: SharedInputs, inputs: RunInputs
) -> TileState:
    """The state at epoch 0, in `layout`."""
    learner, points = config.learner, len(shared.eval_points)

    def fill(tree: Any) -> Any:
        runs = (layout.streams, layout.members)
        return jax.tree.map(lambda a: jnp.broadcast_to(a, runs + a.shape[2:]), tree)

    def blank(*shape: int, dtype: Any = data.dtype) -> Array:
        return fill(jnp.zeros((1, 1, *shape), dtype))

    def init(seed: Array, fold: Array, settings: Settings) -> TrainState:
        state = learner.init(seed, settings)
        given = {name: values[fold] for name, values in shared.start.items()}
        return state._replace(params=state.params | given) if given else state

    # Runs that differ only in their fold share one draw of their start, unless some of it is given.
    fold = inputs.stream.fold if shared.start else inputs.stream.fold[:1, :1]
    train = fill(vmap_first(vmap_first(with_raw_keys(init)))(inputs.seed, fold, inputs.settings))
    if layout.runs_last and not learner.searches:
        train = _share_counters(config, layout, train, inputs.settings, data.dtype)
    run = RunState(
        train,
        Pocket(train.params, blank() + jnp.inf) if config.keep_least else None,
        CrossFit(*(blank(size) + jnp.inf for size in (2, 2, config.bootstrap_blocks)))
        if config.cross_fits
        else None,
        fill(jax.tree.map(lambda a: a[None, None], convergence.init(data.dtype))),
        train.result if layout.epoch_chunks * config.batching.period > 1 else None,
    )
    history = History(
        blank(points, len(config.monitor.names)),
        jax.tree.map(lambda a: blank(points, *a.shape, dtype=a.dtype), config.monitor.probe_shapes),
    )
    block_error = blank(config.bootstrap_blocks) if config.bootstrap_blocks else None
    return layout.arrange(TileState(run, history, block_error))


def _share_counters(
    config: StaticConfig, layout: Layout, train: TrainState, settings: Settings, dtype: str
) -> TrainState:
    """Keep one copy of each step count that provably stays the same for all the runs.

    Adam raises its decay rates to that count, which done for each run would outweigh a small step.
    """
    learner = config.learner
    if not any(leaf.dtype == jnp.int32 for leaf in jax.tree.leaves(train.optimizer_state)):
        return train

    def update(train: TrainState, settings: Settings, value: Array) -> Any:
        gradient, clock = Gradient(value, trainable(train.params), train.tally), Clock(value, value)
        return learner.apply_gradient(train, gradient, settings, clock).optimizer_state

    def shapes(function: Any, *args: Any) -> Any:
        """In this layout, a result that depends on no run's own values is shared."""
        return jax.eval_shape(lambda *args: layout.map(function)(*layout.arrange(args)), *args)

    def share(leaf: Array, first: Any) -> Array:
        is_common = leaf.dtype == jnp.int32 and first.size == leaf[0, 0].size
        return leaf[: layout.streams if config.batching.ragged else 1, :1] if is_common else leaf

    first = shapes(learner.init_optimizer, train.params, settings)
    state = jax.tree.map(share, train.optimizer_state, first)
    shared = train._replace(optimizer_state=state)
    after = shapes(update, shared, settings, jnp.zeros(layout[:2], dtype))
    pairs = zip(jax.tree.leaves(state), jax.tree.leaves(after), strict=True)
    return shared if all(new.size <= old.size for old, new in pairs) else train
