"""A sweep's folds, what each learns about scaling from its own training rows, and row weights."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.analysis import blocks
from perceptron_jax.engine import inputs
from perceptron_jax.engine.batches import NEVER_HELD_OUT, TEST, in_split
from perceptron_jax.errors import UsageError, option
from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.rows.folds import Folds, make_folds
from perceptron_jax.rows.scaling import Scaling, balanced_weights, fit_robust, fit_scaling
from perceptron_jax.sweep.examples import Examples, as_table, joined, subset
from perceptron_jax.sweep.options import Options, whole

_MOST_FOLD_ROWS = 500_000_000


class Preprocessing(NamedTuple):
    """What one set of training rows taught. A model sees `(y - target_shift) * target_scale`."""

    features: Scaling | None
    target_shift: np.ndarray
    target_scale: float


@dataclasses.dataclass(frozen=True)
class Design:
    """The rows that runs train and are ranked on, and how they are divided.

    Attributes:
        dataset: the training rows, then any validation rows.
        weights: those by which they are trained and scored.
        fold_of_row: the fold that holds each out, or None if none is.
        held_out: of the rows that some fold holds out, their folds, and which belong together.
        has_folds: there is a `fold` axis, as there is not for a fixed validation set.
    """

    examples: Examples
    options: Options
    dataset: Dataset
    weights: np.ndarray | None
    fold_of_row: np.ndarray | None
    held_out: Folds | None
    has_folds: bool

    @classmethod
    def make(cls, examples: Examples, options: Options) -> "Design":
        dataset, fold_of_row, held_out = examples.train, examples.fold_of_row, None
        rows = len(dataset.source_rows)
        count = whole("folds", options.folds or 0, 0) if fold_of_row is None else 0
        is_scaled = any(grid.scale != "none" for grid in options.each_grid)
        if any(examples.stacked) and (count or is_scaled or options.class_weight != "none"):
            raise UsageError(
                "With an axis of data sets, scale and weigh the rows yourself, and give folds as "
                "an array."
            )
        if examples.validation is not None:
            if count or fold_of_row is not None:
                raise UsageError(f"Give {option('folds')} or a validation set, not both.")
            dataset = joined([dataset, examples.validation], examples.stacked)
            fold_of_row = np.where(np.arange(len(dataset.source_rows)) < rows, NEVER_HELD_OUT, 0)
        if min(count, rows) * rows > _MOST_FOLD_ROWS:
            raise UsageError(
                f"{count:,} folds of {rows:,} rows pass the limit of {_MOST_FOLD_ROWS:,} for "
                f"folds × rows. Use fewer {option('folds')}."
            )
        if fold_of_row is not None:
            held = fold_of_row[fold_of_row >= 0]
            held_out = Folds(held, np.arange(len(held)), None)
        elif count and (held_out := make_folds(as_table(dataset), count, options.split)):
            fold_of_row = held_out.of_row
        if held_out is None and any(grid.keep == "best" for grid in options.each_grid):
            raise UsageError("Keeping the best epoch's weights needs a validation set or folds.")
        if held_out is None and options.prune:
            raise UsageError("Pruning needs a validation set or folds, on which to judge settings.")
        has_folds = held_out is not None and examples.validation is None
        weights = _weights(dataset, options, fold_of_row)
        return cls(examples, options, dataset, weights, fold_of_row, held_out, has_folds)

    @property
    def folds(self) -> int:
        return 1 if self.fold_of_row is None else int(self.fold_of_row.max()) + 1

    @property
    def is_dealt(self) -> bool:
        """Whether the folds were made here, and not given."""
        return self.has_folds and self.examples.fold_of_row is None

    def without_folds(self, options: Options) -> "Design":
        """For refitting the winner on all the rows."""
        examples = self.examples._replace(test=None)
        return Design(examples, options, self.dataset, self.weights, None, None, False)

    def held_rows(self) -> tuple[Dataset, np.ndarray | None]:
        """The rows that are scored out of fold, or all if none is; and their weights."""
        if self.fold_of_row is None:
            return self.dataset, self.weights
        held = self.fold_of_row >= 0
        return subset(self.dataset, held), None if self.weights is None else self.weights[held]

    def worst_by_block(self) -> np.ndarray | None:
        """[folds, blocks]: the held-out error that scores 0."""
        if self.held_out is None or any(self.examples.stacked):
            return None
        return blocks.worst_by_block(*self.held_rows(), self.held_out)

    def seed_sets_rows(self, train_size: int | None) -> bool:
        """Whether a run sees only some of its fold's training rows, which its seed then draws."""
        if train_size is None:
            return False
        folds = self.fold_of_row
        held = 0 if folds is None else np.bincount(folds[folds >= 0]).min()
        return bool(train_size < len(self.dataset.source_rows) - held)

    def arrange(
        self, train_size: int | None, scale: str
    ) -> tuple[inputs.Problem, list[Preprocessing]]:
        """The engine's view of the rows, and the preprocessing of each fold.

        Where each seed draws its own rows, the folds are repeated once for every seed.
        """
        dataset, test, options = self.dataset, self.examples.test, self.options
        stacked, rows = self.examples.stacked, len(dataset.source_rows)
        fold_of_row, block_of_row, weights = self.fold_of_row, None, self.weights
        if fold_of_row is None and (test is not None or train_size):
            fold_of_row = np.full(rows, NEVER_HELD_OUT)
        if self.held_out is not None and fold_of_row is not None and not any(stacked):
            block_of_row = np.zeros(rows, np.int32)
            block_of_row[fold_of_row >= 0] = blocks.assign_blocks(self.held_out)
        training = None
        if fold_of_row is not None:
            training = [in_split("train", fold_of_row, fold) for fold in range(self.folds)]
            if train_size:
                training = self._drawn_by_seed(training, train_size)

        scalings, standardise = None, scale != "none"
        if standardise or self.examples.is_table or self.is_dealt:
            scalings = _scalings(dataset, training, scale)
        needs_scaling = standardise or (scalings and _needs_mending(scalings, dataset, test))
        if test is not None and fold_of_row is not None:
            extra = len(test.source_rows)
            test = dataclasses.replace(test, weights=_weights(test, options))
            dataset = joined([dataclasses.replace(dataset, weights=weights), test], stacked)
            weights, fold_of_row = dataset.weights, np.append(fold_of_row, np.full(extra, TEST))
            block_of_row = None if block_of_row is None else np.pad(block_of_row, (0, extra))
            training = [np.pad(own, (0, extra)) for own in training or ()]
        problem = inputs.arrange(
            dataset.x,
            dataset.y,
            classes=len(dataset.classes),
            dtype=options.dtype,
            stacked=stacked,
            weights=weights,
            folds=fold_of_row,
            training=training if train_size else None,
            scalings=scalings if needs_scaling else None,
            scale_target=standardise,
            blocks=block_of_row,
        )
        features: list[Any] = [*scalings] if scalings else [None] * problem.folds
        each = zip(features, problem.target_shift, problem.target_scale, strict=True)
        return problem, [Preprocessing(own, shift, float(factor)) for own, shift, factor in each]

    def _drawn_by_seed(self, training: list[np.ndarray], count: int) -> list[np.ndarray]:
        seeds = self.options.seed_values()[: None if self.seed_sets_rows(count) else 1]
        if len(seeds) * len(training) * len(training[0]) > _MOST_FOLD_ROWS:
            raise UsageError(
                f"With train_size each seed has its own rows, and the limit is {_MOST_FOLD_ROWS:,} "
                f"for seeds × folds × rows. Use fewer {option('seeds')}."
            )
        # Data sets with labels of their own share one draw, which cannot suit all their classes.
        labels = self.dataset.y if self.dataset.classes and not self.examples.stacked[1] else None
        return [_drawn(rows, count, seed, labels) for seed in seeds for rows in training]


def _scalings(
    dataset: Dataset, training: list[np.ndarray] | None, scale: str
) -> list[Scaling] | None:
    if dataset.x.dtype.kind != "f":
        return None
    x = dataset.x.reshape(len(dataset.x), -1)
    folds: list[Any] = [*training] if training else [None]
    if scale == "robust":
        return [fit_robust(x, own, dataset.schema.numeric, dataset.weights) for own in folds]
    return [fit_scaling(x, own, scale == "standard", dataset.weights) for own in folds]


def _needs_mending(scalings: list[Scaling], *datasets: Dataset | None) -> bool:
    """Unscaled rows can be read as they are, unless they have gaps or a fold drops a column."""
    has_gaps = any(dataset is not None and np.isnan(dataset.x.min()) for dataset in datasets)
    return has_gaps or not all(scaling.scale.all() for scaling in scalings)


def _drawn(rows: np.ndarray, count: int, seed: int, labels: np.ndarray | None) -> np.ndarray:
    """`count` of the rows in a mask, as a mask. For one seed, a larger set holds a smaller one.

    With `labels`, each class has as near its share of the rows as whole numbers allow.
    """
    if count > rows.sum():
        raise UsageError(f"train_size is {count:,}, but a run has {rows.sum():,} rows to train on.")
    order = np.random.RandomState(seed).permutation(np.flatnonzero(rows))
    if labels is not None:
        # The k-th row of a class of n takes its turn at (k + ½) / n: Sainte-Laguë's method.
        own, turns = labels[order], np.empty(len(order))
        sizes, by_class = np.bincount(own), np.argsort(own, kind="stable")
        ranks = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        turns[by_class] = (ranks + 0.5) / np.repeat(sizes, sizes)
        order = order[np.argsort(turns, kind="stable")]
    chosen = np.zeros(len(rows), bool)
    chosen[order[:count]] = True
    return chosen


def _weights(
    dataset: Dataset, options: Options, fold_of_row: np.ndarray | None = None
) -> np.ndarray | None:
    """Rows that are never held out are balanced among themselves, and so are the others."""
    if options.class_weight == "none":  # At most 1, so that float32 holds them.
        return None if dataset.weights is None else dataset.weights / dataset.weights.max()
    if not dataset.classes:
        raise UsageError(f"{option('class_weight')} needs classes, and this is regression.")
    is_held = np.zeros(len(dataset.y), bool) if fold_of_row is None else fold_of_row >= 0
    weights = np.empty(len(is_held))
    for rows in (part for part in (is_held, ~is_held) if part.any()):
        own = None if dataset.weights is None else dataset.weights[rows]
        weights[rows] = balanced_weights(dataset.y[rows], own)
    return weights
