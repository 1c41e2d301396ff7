"""Imputation, standardisation and class weights, learned from training rows alone."""

from collections.abc import Sized
from typing import NamedTuple

import numpy as np

from perceptron_jax.data import limits


class Scaling(NamedTuple):
    """An affine map for each feature. Every field is float64 [features].

    Attributes:
        fill: What stands in for a gap: the mean of the training rows.
        shift: What is subtracted.
        scale: What then multiplies; 0 for a feature that the training rows say nothing about.
    """

    fill: np.ndarray
    shift: np.ndarray
    scale: np.ndarray

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Fill, shift and scale `x` [..., features], in float64."""
        return (np.where(np.isnan(x), self.fill, x) - self.shift) * self.scale


def fit_scaling(x: np.ndarray, rows: np.ndarray | None, standardise: bool) -> Scaling:
    """Learn a `Scaling` from `x[rows]` (None is every row), without copying `x`.

    With `standardise`, those rows come out with mean 0 and variance 1, and a constant feature
    gets scale 0. Without it values are unchanged, and only an all-zero feature gets scale 0.
    """
    if rows is not None:
        rows = np.flatnonzero(rows) if np.asarray(rows).dtype == bool else np.asarray(rows)
    mean, deviation = _moments(x, rows)
    varies = deviation > 0
    if standardise:
        return Scaling(mean, mean, np.divide(1, deviation, np.zeros_like(mean), where=varies))
    return Scaling(mean, np.zeros_like(mean), (varies | (mean != 0)).astype(np.float64))


def _moments(x: np.ndarray, rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's mean, and its standard deviation once gaps are filled with that mean.

    Sums are taken about one of the feature's own values, so that a large offset cancels before
    it can swamp the variance, and a constant feature has a deviation of exactly 0.
    """
    count = len(x) if rows is None else len(rows)
    pivot = np.full(x.shape[1], np.nan)
    present, total, squares = np.zeros((3, x.shape[1]))
    for span in limits.row_blocks(count, x.shape[1]):
        block = (x[span] if rows is None else x.take(rows[span], axis=0)).astype(np.float64)
        unset = np.isnan(pivot)
        pivot[unset] = np.fmin.reduce(block[:, unset])
        block -= pivot
        gaps = np.isnan(block)
        present += len(block)
        if gaps.any():
            block[gaps] = 0
            present -= gaps.sum(axis=0)
        total += np.einsum("ij->j", block)
        squares += np.einsum("ij,ij->j", block, block)
    offset = total / np.maximum(present, 1)
    variance = np.maximum(squares - offset * total, 0) / max(count, 1)
    return np.nan_to_num(pivot) + offset, np.sqrt(variance)


def balanced_weights(y: np.ndarray, classes: int | Sized) -> np.ndarray:
    """A weight per row, with mean 1, that gives every class present the same total weight.

    `classes` is the number of classes, or their labels.
    """
    counts = np.bincount(y, minlength=len(classes) if isinstance(classes, Sized) else classes)
    return len(y) / (np.count_nonzero(counts) * counts[y])
