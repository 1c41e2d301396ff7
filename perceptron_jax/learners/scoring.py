"""The monitor of a model and a method: sums over rows, from which losses and scores are made."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from perceptron_jax.core import metrics
from perceptron_jax.core.optimizers import PROPORTIONAL
from perceptron_jax.core.params import Params
from perceptron_jax.core.settings import Settings
from perceptron_jax.engine import convergence
from perceptron_jax.engine.config import Batching
from perceptron_jax.engine.contract import TrainState
from perceptron_jax.engine.crossfit import HALVES
from perceptron_jax.engine.data import Data, Reader, Slab, slab, train_slab
from perceptron_jax.engine.layout import cast_like
from perceptron_jax.engine.state import RunState
from perceptron_jax.engine.tile import Tile
from perceptron_jax.engine.xla.lanes import vmap_rows
from perceptron_jax.errors import UsageError
from perceptron_jax.learners.monitor import BaseMonitor, over_slabs
from perceptron_jax.learners.supervised import SupervisedLearner

# Sums over the training rows from which a status is told: the rows whose margin is not strictly
# positive, the loss of a model whose every score is zero, and the scores' absolute values.
_EVIDENCE = ("margin_violations", "zero_score_loss", "score_size")
# How much the scores' size differs from row to row. It is 0 once a network's units have all died.
# It is not measured for a single layer, which may rightly give every row one score, as on XOR.
SPREAD = "score_spread"
# A run is stationary when no component of its gradient exceeds this share of its usual size.
_FLAT = 1e-4
# The gradient is looked at only if the last epoch moved the weights by less than this share.
_SLOW = 1e-2


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ScoreMonitor(BaseMonitor):
    """Measures each row by itself, so one pass over the table serves all the splits.

    Attributes:
        blocks: into how many bootstrap blocks the held-out errors are summed.
        halves: the held-out loss is also summed over the even blocks and over the odd ones.
    """

    learner: SupervisedLearner
    batching: Batching
    blocks: int = 0
    halves: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        """An error is a wrong class, or a squared residual. One array of sums compiles quickest."""
        each = ["loss", "error", *(name for name, f in self.metrics if f is not metrics.auc)]
        means = (f"{split}_{name}" for split in self.splits for name in each)
        return (*_EVIDENCE, *means, *HALVES * self.halves, *[SPREAD] * (self.learner.layers > 1))

    @property
    def needs_start(self) -> bool:
        """A collapse, and a regression that has fallen behind, show only against the start."""
        return self._has_ties or not self.learner.parts.coding.classes

    @property
    def watches_weights(self) -> bool:
        return True

    @property
    def may_rest(self) -> bool:
        """A schedule, noise or an unknown optimizer may move resting weights later on.

        An average goes on moving too, and a count of mistakes may go on rising.
        """
        parts = self.learner.parts
        if parts.averages or self.batching.draw:
            return False
        is_steady = parts.schedule is None and self._has_fixed_loss and not parts.counts_mistakes
        return parts.is_trick or (is_steady and self.learner.has_steady_optimizer)

    @property
    def measures_resting(self) -> bool:
        """A row on the boundary has no perceptron loss, and would still move a resting run."""
        return self.may_rest and self._has_ties and self.batching.size > 0

    @property
    def traits(self) -> tuple[Any, ...]:
        parts = self.learner.parts
        losses = tuple((loss.joint, loss.collapses) for loss in parts.losses)
        stopping = parts.is_trick, self.may_rest, self._rests_where_flat
        return self.batching, self.blocks, self.halves, parts.coding, losses, stopping

    def measure(
        self, tile: Tile, params: Params, held_out: bool = False
    ) -> tuple[Array, Array | None]:
        return tile.sum_over_slabs(self._sums, params, held_out)

    def settle(
        self, tile: Tile, run: RunState, measured: Array, is_over: Array
    ) -> tuple[Array, Array]:
        """Freeze the resting runs that no later step could move. At the end, find the flat ones."""
        layout, state, parts = tile.layout, run.convergence, self.learner.parts
        may_freeze, none = state.resting, jnp.zeros_like(state.resting)
        if self.measures_resting:
            may_freeze &= tile.entry(measured, "margin_violations") == 0
        if parts.is_trick:
            return may_freeze, may_freeze
        if not self._has_fixed_loss:
            return none, none

        is_slow = layout.map(functools.partial(convergence.moved_less, share=_SLOW))
        ended = ~state.frozen & is_over & is_slow(state, run.train.result)

        def examine() -> tuple[Array, Array]:
            value, grads, _ = tile.gradient(run.reported)
            largest = layout.map(_largest)(grads)
            # Log-loss flattens as fast as it falls, so its gradient is judged against the loss.
            # Otherwise a run that has separated its rows, and is still learning, would look flat.
            usual = jnp.minimum(jnp.abs(value), 1) if parts.coding.classes else 1
            is_flat = largest <= _FLAT * usual * tile.reader.of_fold["usual_gradient"]
            is_fixed = is_flat if self._rests_where_flat else (largest == 0) & (value == 0)
            frozen = may_freeze & is_fixed
            return cast_like((ended, ended), ((ended & is_flat) | frozen, frozen))

        return lax.cond((ended | may_freeze).any(), examine, lambda: (none, none))

    def training_loss(
        self, data: Data, slab_rows: int, reader: Reader, settings: Settings, params: Params
    ) -> Array:
        size = min(slab_rows, data.longest)

        def part(index: Array) -> Array:
            return self.learner.mean_loss(
                params, train_slab(data, reader, index, size)[0], settings
            )

        return over_slabs(part, -(-data.longest // size)).sum()

    def try_metrics(self, data: Data, params: Params, reader: Reader, settings: Settings) -> Any:
        return self._sums(params, slab(data, reader, jnp.int32(0), 1), reader, settings)

    def probe_run(
        self,
        data: Data,
        slab_rows: int,
        params: Params,
        state: TrainState,
        reader: Reader,
        settings: Settings,
    ) -> dict[str, Any]:
        """The probes, and the AUC, which is no sum over rows and needs a whole split at once."""

        def scored(index: Array) -> tuple[Array, ...]:
            x, y, weights, _ = slab(data, reader, index, slab_rows)
            return jax.vmap(lambda x: self.learner.scores(params, x, settings))(x), y, *weights

        found = super().probe_run(data, slab_rows, params, state, reader, settings)
        for name in (name for name, f in self.metrics if f is metrics.auc):
            columns = over_slabs(scored, -(-data.rows // slab_rows))
            scores, y, *weights = (array.reshape(-1, *array.shape[2:]) for array in columns)
            for split, weight in zip(data.splits, weights, strict=True):
                found[f"{split}_{name}"] = metrics.auc(scores, y, weight)
        return found

    @property
    def _has_ties(self) -> bool:
        """Whether a row can have no loss and still move the weights, as at a margin of 0."""
        return any(loss.collapses for loss in self.learner.parts.losses)

    @property
    def _has_fixed_loss(self) -> bool:
        """Whether the loss that is measured is the one that steps descend, with no noise in it."""
        learner = self.learner
        return learner.sums_over_rows and not (learner.is_random or self.batching.draw)

    @property
    def _rests_where_flat(self) -> bool:
        """Whether a flat gradient is enough to show that no later step could move a run.

        Rows' gradients may cancel in their mean but not in a batch, and rounding may hide a
        gradient from which an adaptive optimizer would leap.
        """
        learner = self.learner
        never_leaps = learner.optimizer.is_stateless or learner.parts.optimizer in PROPORTIONAL
        return never_leaps and not self.batching.size

    def _sums(
        self, params: Params, rows: Slab, reader: Reader, settings: Settings
    ) -> tuple[Float[Array, " sums"], Float[Array, " blocks"] | None]:
        """One run's sums over one slab, and its held-out error in each bootstrap block."""
        learner, has_classes = self.learner, self.learner.parts.coding.classes > 0

        def example(x: Array, y: Array) -> tuple[list[Array], list[Array]]:
            scores, target = learner.scores(params, x, settings), learner.target(y)
            is_mistake = learner.is_mistake(scores, target, settings) if has_classes else True
            evidence = [
                jnp.asarray(is_mistake, scores.dtype),
                learner.example_loss(jnp.zeros_like(scores), target, settings),
                jnp.abs(scores).sum(),
            ]
            values = [learner.example_loss(scores, target, settings), self._error(scores, y)]
            return evidence, values + self._own_metrics(scores, y, reader, settings)

        evidence, values = vmap_rows(example)(rows.x, rows.y)
        terms = [_weighted(value, rows.weights[0]) for value in evidence]
        # A held-out class that a fold never trained on is left out of its loss. That loss has no
        # bound, so the weakest model would win under it.
        loss_weights = list(rows.weights)
        if "known_classes" in reader.of_fold:
            loss_weights[1] *= reader.of_fold["known_classes"][rows.y]
        for weight, loss_weight in zip(rows.weights, loss_weights, strict=True):
            terms.append(_weighted(values[0], loss_weight))
            terms += [_weighted(value, weight) for value in values[1:]]
        by_block = None
        if rows.block is not None:
            held_out_error = _weighted(values[1], rows.weights[1])
            by_block = jax.ops.segment_sum(held_out_error, rows.block, self.blocks)
            if self.halves:
                halves = (loss_weights[1] * (rows.block % 2 == half) for half in (0, 1))
                terms += [_weighted(values[0], weight) for weight in halves]
        if learner.layers > 1:
            terms.append(_weighted(jnp.abs(evidence[2] - evidence[2][:1]), rows.weights[0]))
        return jnp.stack([term.sum() for term in terms]), by_block

    def _error(self, scores: Float[Array, " outputs"], y: Array) -> Array:
        coding = self.learner.parts.coding
        if not coding.classes:
            return jnp.square(scores - self.learner.target(y)).sum()
        if coding.has_labels:
            return ((scores >= 0) != (y == 1)).mean(dtype=scores.dtype)
        return (metrics.predicted_class(scores) != y).astype(scores.dtype)

    def _own_metrics(
        self, scores: Array, y: Array, reader: Reader, settings: Settings
    ) -> list[Array]:
        """A user's metrics see a regression in the target's own units."""
        parts, fold, values = self.learner.parts, reader.scaling, []
        if not parts.coding.classes or parts.coding.outputs == 1:
            scores = scores.reshape(y.shape)
        if self.metrics and fold is not None and not parts.coding.classes:
            scores, y = (array / fold.target_scale + fold.target_mean for array in (scores, y))
        for name, function in self.metrics:
            if function is metrics.auc:
                continue
            given = parts.arguments(f"metric {name}", settings)
            value = jnp.asarray(function(scores, y, **given), parts.dtype)
            if value.size != 1:
                raise UsageError(
                    f"The metric {name} must give one number an example, not shape {value.shape}."
                )
            values.append(value.reshape(()))
        return values


def _largest(grads: Params) -> Array:
    """The largest absolute value, or infinity if one is not a number."""
    sizes = [jnp.where(g == g, jnp.abs(g), jnp.inf).max(initial=0) for g in jax.tree.leaves(grads)]
    return jnp.stack(sizes).max()


def _weighted(values: Array, weight: Array) -> Array:
    """A product in which a row of weight 0 adds nothing, even if its value overflowed."""
    return jnp.where(weight > 0, values * weight, 0)
