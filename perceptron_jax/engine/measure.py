"""What is measured on one run: sums over rows, which the host turns into means, and probes."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from perceptron_jax.core import metrics, probes, reference
from perceptron_jax.core.learner import Learner, Settings
from perceptron_jax.core.losses import Loss
from perceptron_jax.core.params import Params
from perceptron_jax.core.precision import precision
from perceptron_jax.core.tracing import trace
from perceptron_jax.engine import batches
from perceptron_jax.engine.batches import Data, Reader, Slab
from perceptron_jax.engine.config import StaticConfig
from perceptron_jax.engine.keys import to_raw
from perceptron_jax.engine.xla.lanes import vmap_rows
from perceptron_jax.errors import UsageError, naming

# Sums over the training rows from which a status is told: the rows whose margin is not strictly
# positive, the loss of a model whose every score is zero, and the scores' absolute values.
_EVIDENCE = ("margin_violations", "zero_score_loss", "score_size")
# How much the scores' size differs from row to row. It is 0 once a network's units have all died.
SPREAD = "score_spread"
# The held-out loss in the even bootstrap blocks, and in the odd ones.
HALVES = ("even_loss", "odd_loss")


def mean_names(config: StaticConfig, data: Data) -> list[str]:
    """What is summed over each split. An error is a wrong class, or a squared residual."""
    each = ["loss", "error", *(name for name, f in config.metrics if f is not metrics.auc)]
    return [f"{split}_{name}" for split in data.splits for name in each]


def sum_names(config: StaticConfig, data: Data) -> list[str]:
    """The entries of `weighted_sums`. As one array they make fewer kernels to compile."""
    return [
        *_EVIDENCE,
        *mean_names(config, data),
        *HALVES * config.cross_fits,
        *[SPREAD] * _is_network(config),
    ]


def weighted_sums(
    config: StaticConfig, params: Params, rows: Slab, reader: Reader, settings: Settings
) -> tuple[Float[Array, " sums"], Float[Array, " blocks"] | None]:
    """One run's sums over one slab, and its held-out error in each bootstrap block."""
    learner = config.learner

    def example(x: Array, y: Array) -> tuple[list[Array], list[Array]]:
        scores, target = learner.scores(params, x, settings), learner.target(y)
        evidence = [
            _violates_margin(learner, scores, target, settings).astype(learner.dtype),
            learner.example_loss(jnp.zeros_like(scores), target, settings),
            jnp.abs(scores).sum(),
        ]
        values = [learner.example_loss(scores, target, settings), _error(learner, scores, y)]
        return evidence, values + _own_metrics(config, scores, y, reader, settings)

    evidence, values = vmap_rows(example)(rows.x, rows.y)
    terms = [_weighted(value, rows.weights[0]) for value in evidence]
    # A class that a fold never saw has an unbounded loss, under which the weakest model would win.
    loss_weights = list(rows.weights)
    if reader.knows is not None:
        loss_weights[1] *= reader.knows[rows.y]
    for weight, loss_weight in zip(rows.weights, loss_weights, strict=True):
        terms += [_weighted(values[0], loss_weight), *(_weighted(v, weight) for v in values[1:])]
    by_block = None
    if rows.block is not None:
        held_out_error = _weighted(values[1], rows.weights[1])
        by_block = jax.ops.segment_sum(held_out_error, rows.block, config.bootstrap_blocks)
        if config.cross_fits:
            halves = (loss_weights[1] * (rows.block % 2 == half) for half in (0, 1))
            terms += [_weighted(values[0], weight) for weight in halves]
    if _is_network(config):
        terms.append(_weighted(jnp.abs(evidence[2] - evidence[2][:1]), rows.weights[0]))
    return jnp.stack([term.sum() for term in terms]), by_block


def probe(
    config: StaticConfig,
    data: Data,
    slab_rows: int,
    params: Params,
    optimizer_state: Any,
    reader: Reader,
    settings: Settings,
) -> dict[str, Any]:
    """One run's probes by name, and the metrics that take a whole split at once."""
    learner = config.learner

    def loss(params: Params) -> Array:
        size = min(slab_rows, data.longest)

        def part(index: Array) -> Array:
            batch = batches.train_slab(data, reader, index, size)[0]
            return learner.batch_loss(params, batch, settings)

        return _over_slabs(part, -(-data.longest // size)).sum()

    def scored(index: Array) -> tuple[Array, ...]:
        x, y, weights, _ = batches.slab(data, reader, index, slab_rows)
        return jax.vmap(lambda x: learner.scores(params, x, settings))(x), y, *weights

    visible = {
        name: v for name, v in (dict(learner.options) | settings).items() if name != "method"
    }
    run = probes.Run(params, optimizer_state, visible, loss)
    found = {
        name: function(run, **learner.arguments(f"probe {name}", settings))
        for name, function in config.probes
    }
    for name in (name for name, f in config.metrics if f is metrics.auc):
        columns = _over_slabs(scored, -(-data.rows // slab_rows))
        scores, y, *weights = (array.reshape(-1, *array.shape[2:]) for array in columns)
        for split, weight in zip(data.splits, weights, strict=True):
            found[f"{split}_{name}"] = metrics.auc(scores, y, weight)
    return jax.tree.map(jnp.asarray, found)


def with_observers(config: StaticConfig, data: Data) -> StaticConfig:
    """The configuration with a trace of each metric and probe. This also names any that fails."""
    learner, number = config.learner, np.zeros((), data.dtype)

    def observe(alone: StaticConfig, data: Data, settings: Settings, zero: Array) -> Any:
        state = reference.init_state(learner, zero, data.example.size, settings)
        reader = batches.open_reader(data, batches.Stream(zero, zero, zero))
        rows = batches.slab(data, reader, zero, 1)
        sums = alone.metrics and weighted_sums(alone, state.params, rows, reader, settings)
        return sums, to_raw(probe(alone, data, data.rows, *state[:2], reader, settings))

    bare = dataclasses.replace(config, metrics=(), probes=())
    each = {f"metric {m[0]}": dataclasses.replace(bare, metrics=(m,)) for m in config.metrics}
    each |= {f"probe {p[0]}": dataclasses.replace(bare, probes=(p,)) for p in config.probes}
    settings, observers = dict.fromkeys(("method", *learner.traced_settings), number), {}
    for name, alone in each.items():
        with precision(data.dtype), naming(f"The {name}"):
            observers[name] = trace(
                functools.partial(observe, alone), data.first_fold(), settings, np.int32(0)
            )
    return dataclasses.replace(config, observers=tuple(observers.items()))


def probe_shapes(config: StaticConfig) -> dict[str, Any]:
    """The shapes of what `probe` gives for one run."""
    return {name: tree for _, each in config.observers for name, tree in each.result[1].items()}


def _over_slabs(function: Callable[[Array], Any], count: int) -> Any:
    """The function's results for each slab, stacked. A derivative stores one slab at a time."""
    if count == 1:
        return jax.tree.map(lambda array: array[None], function(jnp.int32(0)))
    return jax.lax.map(jax.checkpoint(function), jnp.arange(count, dtype=jnp.int32))


def _is_network(config: StaticConfig) -> bool:
    """A single layer may rightly give every row one score, as it does on XOR."""
    return sum(leaf.ndim > 1 for leaf in jax.tree.leaves(config.learner.params)) > 1


def _error(learner: Learner, scores: Float[Array, " outputs"], y: Array) -> Array:
    if not learner.classes:
        return jnp.square(scores - learner.target(y)).sum()
    return (metrics.predicted_class(scores) != y).astype(scores.dtype)


def _own_metrics(
    config: StaticConfig, scores: Array, y: Array, reader: Reader, settings: Settings
) -> list[Array]:
    """A user's metrics see a regression in the target's own units."""
    learner, fold, values = config.learner, reader.scaling, []
    if not learner.classes or learner.outputs == 1:
        scores = scores.reshape(y.shape)
    if config.metrics and fold is not None and not learner.classes:
        scores, y = (array / fold.target_scale + fold.target_mean for array in (scores, y))
    for name, function in config.metrics:
        if function is not metrics.auc:
            given = learner.arguments(f"metric {name}", settings)
            value = jnp.asarray(function(scores, y, **given), learner.dtype)
            if value.size != 1:
                raise UsageError(
                    f"The metric {name} must give one number an example, not shape {value.shape}."
                )
            values.append(value.reshape(()))
    return values


def _violates_margin(learner: Learner, scores: Array, target: Array, settings: Settings) -> Array:
    def margin(loss: Loss, scores: Array) -> Array:
        if loss.joint:
            own, rival = (
                jnp.where(side, scores, -jnp.inf).max() for side in (target > 0, target < 0)
            )
            return own - rival
        return (scores * target).min()

    if not learner.classes:
        return jnp.array(True)
    return ~(learner.with_own_loss(margin, scores, settings) > 0)


def _weighted(values: Array, weight: Array) -> Array:
    """A product in which a row of weight 0 adds nothing, even if its value overflowed."""
    return jnp.where(weight > 0, values * weight, 0)
