"""A data set as a task for a model: its rows for the engine, and the baselines of its scores."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.engine.data import (
    Data,
    FoldScaling,
    in_split,
    split_rows,
    splits_of,
    training_rows,
)


class Task(NamedTuple):
    """The data of a sweep, on the host. Without folds, a `folds` axis here has length 1.

    Attributes:
        classes: how many there are, or 0 in regression.
        total_weight: of the rows, as [folds, splits].
        loss_weight: the same, without the held-out rows of classes that their fold never saw.
        guess_error: the training error of always giving the commonest class or the mean, as
            [data sets, folds].
        target_shift: each fold sees `(y - target_shift) * target_scale`; as [folds, *targets].
        variance: of the target that each fold sees, as [data sets, folds, splits]; R² needs it.
    """

    data: Data
    classes: int
    datasets: int | None
    total_weight: np.ndarray
    loss_weight: np.ndarray
    guess_error: np.ndarray
    target_shift: np.ndarray
    target_scale: np.ndarray
    variance: np.ndarray | None

    @property
    def folds(self) -> int:
        return len(self.total_weight)

    @property
    def targets(self) -> int:
        return self.target_shift[0].size


def arrange(
    x: np.ndarray,
    y: np.ndarray,
    *,
    classes: int,
    dtype: str = "float32",
    stacked: tuple[bool, bool] = (False, False),
    weights: np.ndarray | None = None,
    folds: np.ndarray | None = None,
    training: Sequence[np.ndarray] | None = None,
    scalings: Sequence[Any] | None = None,
    scale_target: bool = False,
    blocks: np.ndarray | None = None,
) -> Task:
    """Build a `Task`.

    Args:
        x: [rows, ...], as the model is to see it.
        y: [rows] of class indices, [rows, labels] of 0 and 1, or [rows, *targets] of numbers.
        classes: how many there are, or 0 in regression.
        dtype: "float32" or "float64".
        stacked: whether `x`, and whether `y`, has a leading axis of data sets.
        weights: a positive one for each row.
        folds: the fold that holds out each row, from 0; or `NEVER_HELD_OUT`, or `TEST`.
        training: a mask of each fold's training rows, if those are fewer than it may use. There
            may be one for each seed and fold, with the folds changing fastest.
        scalings: each fold's `fill`, `shift` and `scale`. With them `x` may hold NaN for gaps.
        scale_target: standardise a regression target too, by each fold's training rows. The
            numbers of a vector target share one scale, so that none gains weight in the loss.
        blocks: a bootstrap block for each row, from 0, by which held-out errors are also summed.
    """
    rows = x.shape[stacked[0]]
    datasets = next((len(array) for array, has in zip((x, y), stacked, strict=True) if has), None)
    split: Any = None if folds is None else split_rows(folds, training)
    splits, by_fold = splits_of(folds), dict[str, np.ndarray]()
    count = 1 if split is None else len(split.train_count)
    row_weights = np.ones(rows) if weights is None else weights

    def by_split(fold: int) -> list[np.ndarray]:
        if folds is None:
            return [row_weights]
        first = training[fold] if training else in_split("train", folds, fold)
        others = (
            in_split(name, folds, split.original[fold] if training else fold) for name in splits[1:]
        )
        return [row_weights * own for own in (first, *others)]

    totals = np.array([[weight.sum() for weight in by_split(fold)] for fold in range(count)])
    weight_scale = np.array(rows if split is None else split.train_count) / totals[:, 0]
    loss_weight = totals.copy()
    targets = y.shape[1 + stacked[1] :]
    if classes and targets:
        # Guessing gives each label its commoner value. This is [folds, data sets, labels].
        ones = np.array(
            [by_split(fold)[0] @ y.reshape(-1, rows, *targets) for fold in range(count)]
        )
        guess_error = np.minimum(ones, totals[:, :1, None] - ones).mean(2).T
    elif classes:
        # The weight of each class, as [folds, training and held-out rows, data sets, classes].
        by_class = np.array(
            [[_class_weights(y, classes, w) for w in by_split(fold)[:2]] for fold in range(count)]
        )
        guess_error = totals[:, 0] - by_class[:, 0].max(2).T
        if folds is not None and "val" in splits and not stacked[1]:
            knows = _classes_on_offer(y, classes, folds)[split.original if training else ...]
            if by_class[:, 1, 0][~knows].any():
                by_fold["known_classes"] = knows
                loss_weight[:, 1] = (by_class[:, 1, 0] * knows).sum(1)

    offset, shift, scale, variance = 0.0, np.zeros((count, *targets)), np.ones(count), None
    if not classes:
        flat = y.reshape(-1, rows, shift[0].size).astype(float)
        moments = [[_moments(flat, weight) for weight in by_split(fold)] for fold in range(count)]
        variance = np.array([[spread for _, spread in fold] for fold in moments]).transpose(2, 0, 1)
        if scale_target:
            shift = np.array([fold[0][0][0] for fold in moments]).reshape(shift.shape)
            spread = variance[0, :, 0] / shift[0].size
            scale = np.where(spread > 0, spread, 1) ** -0.5
            offset, variance = shift[0], variance * scale[:, None] ** 2
        guess_error = totals[:, 0] * variance[..., 0]
    # A large offset goes before the target is rounded to the working precision.
    y = y.astype(np.int32, copy=False) if classes else (y - offset).astype(dtype)
    scaling: Any = None
    if scalings is not None:
        features = np.moveaxis(np.array(scalings), 1, 0).reshape(3, count, *x.shape[1:])
        columns = (*features, shift - offset, scale, shift)
        scaling = FoldScaling(*(np.asarray(column, dtype) for column in columns))  # type: ignore[arg-type]
    data = Data(
        x,
        y,
        None if weights is None else row_weights.astype(dtype),
        None if weights is None else weight_scale.astype(dtype),
        split,
        scaling,
        None if blocks is None else np.asarray(blocks, np.int32),
        stacked=stacked,
        splits=splits,
        dtype=dtype,
    )
    deviation = 1 if variance is None else variance[..., 0].max() ** 0.5 or 1
    # A gradient counts as flat against this size, which is small if a feature is.
    by_fold["usual_gradient"] = np.full(count, _smallest_feature(data) * deviation, dtype)
    data = dataclasses.replace(data, by_fold=by_fold)
    sums = (
        totals * weight_scale[:, None],
        loss_weight * weight_scale[:, None],
        guess_error * weight_scale,
    )
    return Task(data, classes, datasets, *sums, shift, scale, variance)


def _classes_on_offer(y: np.ndarray, classes: int, fold_of_row: np.ndarray) -> np.ndarray:
    """Which classes each fold may train on, as [folds, classes].

    A run that draws only some of those rows still answers for every one of these classes. Else a
    small training set would be scored on easier rows than a large one.
    """
    pools = (in_split("train", fold_of_row, fold) for fold in range(fold_of_row.max() + 1))
    return np.array([np.bincount(y[pool], minlength=classes) > 0 for pool in pools])


def _class_weights(y: np.ndarray, classes: int, weights: np.ndarray) -> np.ndarray:
    """The total weight of each class in each data set of `y`, as [data sets, classes]."""
    y = y.reshape(-1, len(weights))
    cells = y + classes * np.arange(len(y))[:, None]
    totals = np.bincount(cells.ravel(), np.tile(weights, len(y)), classes * len(y))
    return totals.reshape(-1, classes)


def _moments(y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of `y` [data sets, rows, targets], and its variance summed over targets."""
    shares = weights / weights.sum()
    y = np.where(shares[:, None] > 0, y, 0)
    mean = shares @ y
    return mean, np.square(y - mean[:, None]).sum(2) @ shares


def _smallest_feature(data: Data) -> float:
    """The reach of the smallest feature on a sample of training rows, or the bias's 1 if less."""
    rows = training_rows(data)[0]
    sample = (data.x[0] if data.stacked[0] else data.x)[rows[:: -(-len(rows) // 256)]].astype(float)
    if data.scaling is not None:
        sample = np.nan_to_num((sample - data.scaling.shift[0]) * data.scaling.scale[0])
    reach = np.abs(sample).max(0)
    return float(np.min(reach, where=reach > 0, initial=1))
