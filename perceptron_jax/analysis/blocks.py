"""The small sets of held-out rows whose errors are summed, and which a bootstrap draws from."""

from typing import Any

import numpy as np

from perceptron_jax.analysis.ranking import Blocks
from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.rows.folds import Folds

_BLOCKS = 200


def assign_blocks(folds: Folds) -> np.ndarray:
    """Each row's block of its fold: units dealt at random, or in stretches of time."""
    first_row = np.unique(folds.units, return_index=True)[1]
    fold = folds.of_row[first_row]
    sizes = np.bincount(fold)
    shuffled = np.random.RandomState(0).permutation(len(fold))
    order = np.lexsort((shuffled if folds.times is None else folds.times[first_row], fold))
    place = np.empty_like(order)
    place[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return (place * max(1, _BLOCKS // len(sizes)) // sizes[fold])[folds.units]


def worst_by_block(dataset: Dataset, weights: np.ndarray | None, folds: Folds) -> np.ndarray:
    """[folds, blocks]: the error that scores 0, with every row wrong or the mean predicted."""
    worst = np.ones(len(dataset.y)) if weights is None else weights
    if not dataset.classes:
        y = dataset.y.reshape(len(worst), -1)
        worst = worst * np.square(y - np.average(y, 0, weights)).sum(1)
    block = assign_blocks(folds)
    shape = (folds.of_row.max() + 1, block.max() + 1)
    return np.bincount(folds.of_row * shape[1] + block, worst, shape[0] * shape[1]).reshape(shape)


def merge_streaks(blocks: Blocks, winner: int) -> Blocks:
    """Join neighbours in time, within a fold, until the winner's errors look independent.

    The first test is strict, so that rows which are merely sorted by date keep their blocks.
    """
    threshold = 2.33
    while len(blocks.worst) > len(np.unique(blocks.fold)):
        size = np.sqrt(blocks.error[winner].mean(0, dtype=float))
        size -= size.mean()
        # The autocorrelation of independent values has a standard error of 1 / √count.
        if size[1:] @ size[:-1] <= threshold * (size @ size) / np.sqrt(len(size)):
            break
        place = np.arange(len(size)) - np.searchsorted(blocks.fold, blocks.fold)
        starts, threshold = np.flatnonzero(place % 2 == 0), 1
        error = np.add.reduceat(blocks.error, starts, axis=2, dtype=float)
        blocks = Blocks(error, np.add.reduceat(blocks.worst, starts), blocks.fold[starts])
    return blocks


def effective_rows(units: np.ndarray, weights: np.ndarray | None) -> float:
    """Kish's effective sample size, (Σw)² / Σw², over the units."""
    each = np.bincount(units, weights).astype(float)
    return float(each.sum() ** 2 / np.square(each).sum())


def describe_split(dataset: Dataset, folds: Folds) -> dict[str, Any]:
    """How the folds were made. Copies are counted only where there are no groups."""
    grouped = dataset.groups is not None
    return {
        "kind": "random" if folds.times is None else "time",
        "time": dataset.time_name,
        "grouped": grouped,
        "copies": None if grouped else len(folds.units) - int(folds.units.max()) - 1,
    }
