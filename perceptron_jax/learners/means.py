"""The monitor of an `Objective` or an `Algorithm`: means of its numbers over batches of real rows.

A loss may depend on the size of its batch, as a contrastive one does. So each split is measured in
batches of the size that trains, and the same batches and keys serve every run at every point.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from perceptron_jax.core.batches import as_key, row_at, step_key
from perceptron_jax.core.params import Params, trainable
from perceptron_jax.core.settings import Settings
from perceptron_jax.engine.collect import Outcome, Records
from perceptron_jax.engine.config import Batching
from perceptron_jax.engine.contract import Batch
from perceptron_jax.engine.convergence import EXPLODED
from perceptron_jax.engine.data import Data, Reader, read_rows
from perceptron_jax.engine.state import RunState
from perceptron_jax.engine.tile import Tile
from perceptron_jax.errors import UsageError
from perceptron_jax.learners.monitor import BaseMonitor, over_slabs
from perceptron_jax.learners.own import AlgorithmLearner, ObjectiveLearner, as_given
from perceptron_jax.learners.status import runs_away
from perceptron_jax.names import CONVERGED, DIVERGED, UNFINISHED

# The seed of the order and the keys of every measurement. It is one that a run is unlikely to have.
_SEED = np.uint32(2**32 - 1)
# Descent has converged once an epoch moves the weights by this share of the most that any did.
_STILL = 1e-4


def batch_sizes(counts: tuple[int, ...], size: int, is_drawn: bool = False) -> tuple[int, ...]:
    """The sizes of the batches that so many rows are cut into, largest first. 0 is no cut.

    What is left over of a drawn sample is not used, since no step has a batch of that size.
    """
    if is_drawn:
        return (size,)
    left_over = {count % size if size else count for count in counts} - {0}
    return tuple(sorted(left_over | ({size} if 0 < size <= max(counts) else set()), reverse=True))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class MeanMonitor(BaseMonitor):
    """A metric here is a function `(params, batch) -> number`.

    Attributes:
        counts: for each split, the distinct numbers of rows that the folds have in it.
    """

    learner: ObjectiveLearner | AlgorithmLearner
    batching: Batching
    counts: tuple[tuple[int, ...], ...]

    needs_start = True
    may_rest = False
    measures_resting = False

    @property
    def quantities(self) -> tuple[str, ...]:
        return (*self.learner.quantities, *(name for name, _ in self.metrics))

    @property
    def names(self) -> tuple[str, ...]:
        measured = (f"{split}_{name}" for split in self.splits for name in self.quantities)
        return (*self.finiteness, *measured)

    @property
    def finiteness(self) -> tuple[str, ...]:
        """The names of each array's count of infinities, in which a NaN counts twice.

        A state may start with infinities of its own, such as the least loss so far. In one total,
        their going would hide the coming of others.
        """
        leaves = jax.tree.leaves(trainable(self.learner.params))
        return tuple(f"not finite {place}" for place in range(len(leaves)))

    @property
    def watches_weights(self) -> bool:
        """An algorithm's state may hold counts, or weights that rightly double at each mistake."""
        return isinstance(self.learner, ObjectiveLearner)

    @property
    def traits(self) -> tuple[Any, ...]:
        return self.batching, self.counts

    def measure(self, tile: Tile, params: Params, held_out: bool = False) -> tuple[Array, None]:
        splits = ("val",) if held_out else self.splits
        of_run = functools.partial(self._measure_run, tile.data, tile.layout.slab_rows, splits)
        return tile.layout.map(of_run)(params, tile.unordered_reader, tile.settings), None

    def settle(
        self, tile: Tile, run: RunState, measured: Array, is_over: Array
    ) -> tuple[Array, Array]:
        none = jnp.zeros_like(run.convergence.frozen)
        return none, none

    def training_loss(
        self, data: Data, slab_rows: int, reader: Reader, settings: Settings, params: Params
    ) -> Array:
        if not self.learner.quantities:
            raise UsageError("An algorithm has no loss, so a probe cannot use run.loss.")

        def loss(batch: Batch, key: Array) -> Array:
            return self.learner.measured(params, batch, key, settings)[0][None]

        return self._mean(loss, 1, data, slab_rows, reader, "train")[0]

    def try_metrics(self, data: Data, params: Params, reader: Reader, settings: Settings) -> Any:
        return self._measure_run(data, data.rows, self.splits, params, reader, settings)

    def _measure_run(
        self,
        data: Data,
        slab_rows: int,
        splits: tuple[str, ...],
        params: Params,
        reader: Reader,
        settings: Settings,
    ) -> Array:
        """One run's numbers, in the order of `names`. Those of other splits are 0."""

        def numbers(batch: Batch, key: Array) -> Array:
            own = self.learner.measured(params, batch, key, settings)
            return jnp.stack(own + self._own_metrics(params, batch, settings))

        leaves, width = jax.tree.leaves(trainable(params)), len(self.quantities)
        counts = [(~jnp.isfinite(leaf)).sum() + jnp.isnan(leaf).sum() for leaf in leaves]
        parts = [jnp.array(counts, data.dtype)]
        for split in self.splits if width else ():
            if split in splits:
                parts.append(self._mean(numbers, width, data, slab_rows, reader, split))
            else:
                parts.append(jnp.zeros(width, data.dtype))
        return jnp.concatenate(parts)

    def _own_metrics(self, params: Params, batch: Batch, settings: Settings) -> list[Array]:
        parts, values = self.learner.parts, []
        for name, function in self.metrics:
            value = function(params, as_given(batch), **parts.arguments(f"metric {name}", settings))
            if jnp.ndim(value):
                raise UsageError(
                    f"The metric {name} must give one number for a batch, such as a mean, not "
                    f"shape {value.shape}."
                )
            values.append(jnp.asarray(value, parts.dtype))
        return values

    def _mean(
        self,
        function: Callable[[Batch, Array], Array],
        width: int,
        data: Data,
        slab_rows: int,
        reader: Reader,
        split: str,
    ) -> Array:
        """The mean over a split of `width` numbers, with each batch weighted by its rows."""
        size, counts = self.batching.size, self.counts[self.splits.index(split)]
        count, row_of = _rows_of(data, reader, split, counts)
        # Shuffling keeps a table that is sorted by class from giving batches of one class.
        order = "fixed" if self.batching.order == "fixed" else "shuffle"
        full = count // size if size else 0 * count

        def on_batch(rows: int, first: Array) -> Array:
            places = row_at(
                order, jnp.minimum(first + jnp.arange(rows), count - 1), count, _SEED, 0
            )
            batch = read_rows(data, reader, row_of(places), jnp.ones(rows, data.dtype))
            return rows * function(batch, as_key(step_key(_SEED, 0, first)))

        def on_slab(batches: int, index: Array) -> Array:
            numbers = index * batches + jnp.arange(batches, dtype=jnp.int32)
            firsts = size * jnp.clip(numbers, 0, jnp.maximum(full - 1, 0))
            values = jax.vmap(functools.partial(on_batch, size))(firsts)
            return jnp.where((numbers < full)[:, None], values, 0).sum(0)

        total, used = jnp.zeros(width, data.dtype), full * size
        for rows in batch_sizes(counts, size, bool(self.batching.draw) and split == "train"):
            if rows == size:
                most = max(counts) // size
                batches = min(max(slab_rows // size, 1), most)
                total += over_slabs(functools.partial(on_slab, batches), -(-most // batches)).sum(0)
            else:
                is_own = count - full * size == rows
                last = functools.partial(on_batch, rows, full * size)
                total += lax.cond(is_own, last, lambda: jnp.zeros(width, data.dtype))
                used += rows * is_own
        return total / used.astype(data.dtype)


def _rows_of(
    data: Data, reader: Reader, split: str, counts: tuple[int, ...]
) -> tuple[Array, Callable[[Array], Array]]:
    """How many rows a run has in a split, and the function from places in it to row numbers."""
    if data.split is None:
        return reader.train_count, lambda places: places
    if split == "test":  # Test rows come last.
        return jnp.int32(counts[0]), lambda places: data.rows - counts[0] + places
    table = data.split.train_rows if split == "train" else data.split.held_rows
    own = table[reader.stream.fold]
    count = reader.train_count if split == "train" else (own >= 0).sum(dtype=jnp.int32)
    return count, lambda places: own[places]


def judge(monitor: MeanMonitor, numbers: np.ndarray, records: Records) -> Outcome:
    """With its first argument bound, the engine's `Judge` for an objective or an algorithm."""
    state, learner = records.convergence, monitor.learner
    measured = np.asarray(records.history.measured).transpose(2, 0, 1)
    curves: dict[str, Any] = dict(zip(monitor.names, measured, strict=True))
    is_broken = np.zeros(measured.shape[1:], bool)
    for counts in map(curves.pop, monitor.finiteness):
        is_broken |= counts > counts[:, :1]
    # A metric such as `mean(margin <= 0)` would give weights of NaN an error of 0.
    curves = {name: np.where(is_broken, np.nan, curve) for name, curve in curves.items()}
    diverged, converged = is_broken[:, -1].copy(), np.zeros(len(numbers), bool)
    if monitor.watches_weights:
        first, last = curves["train_loss"][:, 0], curves["train_loss"][:, -1]
        diverged |= ~np.isfinite(last) | runs_away(state, last - first, np.abs(first))
        diverged |= last - first > EXPLODED * np.maximum(np.abs(first), 1)
        # Noise, a schedule or an unknown optimizer could make the steps small at any point.
        is_steady = not (learner.is_random or monitor.batching.size or learner.schedule)
        if is_steady and learner.has_steady_optimizer:
            converged = np.asarray(state.update_norm < _STILL * state.max_update_norm)
    status = np.select([diverged, converged], [DIVERGED, CONVERGED], UNFINISHED).astype(np.int8)
    curves |= records.history.probes
    final = jax.tree.map(lambda curve: curve[:, -1], curves)
    return Outcome(records.params, status, np.asarray(state.time), final, curves, {})
