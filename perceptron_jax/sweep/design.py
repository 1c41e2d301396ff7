"""`Design`: which of a sweep's rows each run trains on, and which it holds out."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.core.batches import effective_size
from perceptron_jax.core.supervised import Coding
from perceptron_jax.engine.data import NEVER_HELD_OUT, TEST, Data, in_split
from perceptron_jax.engine.tracing import Traced
from perceptron_jax.errors import UsageError, option
from perceptron_jax.learners.means import batch_sizes
from perceptron_jax.learners.task import Task
from perceptron_jax.rows.folds import Folds
from perceptron_jax.rows.scaling import Scaling
from perceptron_jax.sweep.choices import whole
from perceptron_jax.sweep.options import Options

_MOST_FOLD_ROWS = 500_000_000


class Preprocessing(NamedTuple):
    """What one set of training rows taught. A model sees `(y - target_shift) * target_scale`."""

    features: Scaling | None
    target_shift: np.ndarray
    target_scale: float


class Arranged(NamedTuple):
    """The rows as the engine reads them; and for a model, its task and each fold's preprocessing.

    Where each seed draws its own training rows, the folds are repeated once for every seed.
    """

    data: Data
    task: Task | None = None
    preprocessing: tuple[Preprocessing, ...] = ()


class Draw(NamedTuple):
    """Where the batches come from, if the rows are only a sample on which runs are measured.

    Attributes:
        example: the trace of `(key, settings) -> Batch` of one example.
    """

    example: Traced
    settings: dict[str, Any]


class Partition(NamedTuple):
    """How the rows are divided. Any validation rows follow the training rows, and then test rows.

    Attributes:
        rows: how many training and validation rows there are.
        fold_of_row: the fold that holds out each of those, or None if none is held out.
        held_out: of the rows that some fold holds out, their folds, and which belong together.
        has_folds: there is a `fold` axis, as there is not for a fixed validation set.
        is_dealt: the folds were made by the sweep, and not given to it.
    """

    rows: int
    test_rows: int = 0
    fold_of_row: np.ndarray | None = None
    held_out: Folds | None = None
    has_folds: bool = False
    is_dealt: bool = False

    @classmethod
    def make(
        cls,
        counts: tuple[int, int, int],
        given: np.ndarray | None,
        deal: Callable[[int], Folds | None],
        options: Options,
    ) -> "Partition":
        """Divide the rows as the options ask.

        Args:
            counts: of the training, the validation and the test rows.
            given: each training row's fold, if the caller chose them.
            deal: makes so many folds of the training rows, unless those are too few.
            options: the sweep's.
        """
        (rows, validation, test), fold_of_row, held_out = counts, given, None
        count = whole("folds", options.folds or 0, 0) if given is None else 0
        if validation:
            if count or given is not None:
                raise UsageError(f"Give {option('folds')} or a validation set, not both.")
            fold_of_row = np.repeat([NEVER_HELD_OUT, 0], [rows, validation])
        if min(count, rows) * rows > _MOST_FOLD_ROWS:
            raise UsageError(
                f"{count:,} folds of {rows:,} rows pass the limit of {_MOST_FOLD_ROWS:,} for "
                f"folds × rows. Use fewer {option('folds')}."
            )
        if fold_of_row is not None:
            held = fold_of_row[fold_of_row >= 0]
            held_out = Folds(held, np.arange(len(held)), None)
        elif count and (held_out := deal(count)):
            fold_of_row = held_out.of_row
        if held_out is None and any(grid.keep == "best" for grid in options.each_grid):
            raise UsageError("Keeping the best epoch's weights needs a validation set or folds.")
        has_folds = held_out is not None and not validation
        is_dealt = has_folds and given is None
        return cls(rows + validation, test, fold_of_row, held_out, has_folds, is_dealt)

    @property
    def folds(self) -> int:
        return 1 if self.fold_of_row is None else int(self.fold_of_row.max()) + 1

    def counts(self, train_size: int | None) -> dict[str, tuple[int, ...]]:
        """For each split that has rows, the distinct numbers of them that the folds have."""
        folds = self.fold_of_row
        held = [0] if folds is None else np.unique(np.bincount(folds[folds >= 0])).tolist()
        train = [train_size] if train_size else [self.rows - count for count in held]
        if train_size and train_size > (fewest := self.rows - max(held)):
            raise UsageError(
                f"train_size is {train_size:,}, but a run has {fewest:,} rows to train on."
            )
        others = {"val": tuple(held), "test": (self.test_rows,)}
        return {"train": tuple(train)} | {name: n for name, n in others.items() if any(n)}

    def seed_sets_rows(self, train_size: int | None) -> bool:
        """Whether a run sees only some of its fold's training rows, which its seed then draws."""
        return train_size is not None and train_size < max(self.counts(None)["train"])

    def with_test_rows(self, train_size: int | None) -> np.ndarray | None:
        """Every row's fold, test rows included; or None if all runs train on every row."""
        if self.fold_of_row is None and not (self.test_rows or train_size):
            return None
        own = np.full(self.rows, NEVER_HELD_OUT) if self.fold_of_row is None else self.fold_of_row
        return np.append(own, np.full(self.test_rows, TEST, own.dtype))

    def training(
        self, train_size: int | None, seeds: np.ndarray, labels: np.ndarray | None
    ) -> list[np.ndarray] | None:
        """A mask over all the rows for each fold; or with `train_size`, for each seed and fold."""
        if (fold_of_row := self.with_test_rows(train_size)) is None:
            return None
        masks = [in_split("train", fold_of_row, fold) for fold in range(self.folds)]
        if not train_size:
            return masks
        seeds = seeds if self.seed_sets_rows(train_size) else seeds[:1]
        if len(seeds) * len(masks) * self.rows > _MOST_FOLD_ROWS:
            raise UsageError(
                f"With train_size each seed has its own rows, and the limit is {_MOST_FOLD_ROWS:,} "
                f"for seeds × folds × rows. Use fewer {option('seeds')}."
            )
        return [_subset(rows, train_size, seed, labels) for seed in seeds for rows in masks]


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Design(abc.ABC):
    """A sweep's rows, and how they are divided. A model has one subclass, and the rest another."""

    partition: Partition
    draw: Draw | None = None

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """That of the table, or what stands for it in a report."""

    @property
    @abc.abstractmethod
    def example(self) -> tuple[Any, Any]:
        """The shapes and types of one row of `x`, and of `y`."""

    @abc.abstractmethod
    def arrange(self, train_size: int | None, scale: str, options: Options) -> Arranged: ...

    @property
    def coding(self) -> Coding:
        return Coding(0)

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    @property
    def datasets(self) -> int | None:
        """How many data sets there are, if the rows have an axis of them."""
        return None

    def step_rows(self, batch_size: int, train_size: int | None, order: str) -> int:
        """The rows to a step, or 0 if every step sees all the training rows."""
        if self.draw:
            return batch_size or 1
        return effective_size(batch_size, max(self.partition.counts(train_size)["train"]), order)

    def batch_sizes(
        self, batch_size: int, train_size: int | None, order: str
    ) -> dict[str, tuple[int, ...]]:
        """For each split, the sizes of its batches of real rows, with the largest first."""
        size = self.step_rows(batch_size, train_size, order)
        return {
            split: batch_sizes(counts, size, bool(self.draw) and split == "train")
            for split, counts in self.partition.counts(train_size).items()
        }


def _subset(rows: np.ndarray, count: int, seed: int, labels: np.ndarray | None) -> np.ndarray:
    """`count` of the rows in a mask, as a mask. For one seed, a larger set holds a smaller one.

    With `labels`, each class has as near its share of the rows as whole numbers allow.
    """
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
