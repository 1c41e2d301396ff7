"""Imputation, standardisation and class weights, learned from training rows alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from perceptron_jax.rows import limits

# A feature with two values is stretched until they lie at most this far apart.
_WIDEST_STEP = 4
# Medians of more rows than this come from a fixed sample of them.
_SAMPLE = 2**14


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


def fit_scaling(
    x: np.ndarray, rows: np.ndarray | None, standardise: bool, weights: np.ndarray | None = None
) -> Scaling:
    """Learn a `Scaling` from `x[rows]` (None is every row), without copying `x`.

    With `standardise`, those rows come out with mean 0 and variance 1 under `weights` (one for each
    row of `x`), but a rare indicator stays small and a constant feature gets scale 0. Without it
    values are unchanged, and only an all-zero feature gets scale 0.
    """
    rows = np.arange(len(x))[slice(None) if rows is None else rows]
    weights = np.ones(len(x)) if weights is None else weights / weights.max()
    rows = rows[weights[rows] > 0]
    low, high, pivot = np.full((3, x.shape[1]), np.nan)
    present, total, squares = np.zeros((3, x.shape[1]))
    for span in limits.row_blocks(len(rows), x.shape[1]):
        block, weight = x.take(rows[span], axis=0), weights[rows[span]]
        low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
        # Sums about one of a feature's own values lose no variance to a large offset.
        pivot = np.where(np.isnan(pivot), low, pivot)
        block = block - pivot
        gaps = np.isnan(block)
        block[gaps] = 0
        present += weight @ ~gaps if gaps.any() else weight.sum()
        total += weight @ block
        squares += weight @ np.square(block)
    offset = total / np.where(present > 0, present, 1)
    mean, scatter = np.nan_to_num(pivot) + offset, np.maximum(squares - offset * total, 0)
    if not standardise:
        return Scaling(mean, np.zeros_like(mean), ((scatter > 0) | (mean != 0)).astype(float))
    # Only a feature with two values reaches the Bhatia–Davis bound on its variance.
    two_valued = scatter >= (1 - 1e-6) * present * (high - mean) * (mean - low)
    deviation = np.sqrt(scatter / (weights[rows].sum() or 1))
    deviation = np.maximum(deviation, np.where(two_valued, high - low, 0) / _WIDEST_STEP)
    return Scaling(mean, mean, np.divide(1, deviation, np.zeros_like(mean), where=deviation > 0))


def fit_robust(
    x: np.ndarray,
    rows: np.ndarray | None,
    numeric: Sequence[int],
    weights: np.ndarray | None = None,
) -> Scaling:
    """Learn from `x[rows]` (None is every row) to centre the `numeric` features on their medians.

    Each is divided by twice the median of its deviations that are not 0. That is the interquartile
    range of a symmetric feature, and stays positive for one that is mostly a single value. Other
    features keep their values, and one that those rows say nothing about gets scale 0.
    """
    fill, shift, scale = (array.copy() for array in fit_scaling(x, rows, True, weights))
    is_other = ~np.isin(np.arange(x.shape[1]), numeric)
    shift[is_other], scale[is_other] = 0, scale[is_other] > 0
    rows = np.arange(len(x))[slice(None) if rows is None else rows]
    rows = rows if weights is None else rows[weights[rows] > 0]
    if len(rows) > _SAMPLE:
        rows = np.sort(np.random.default_rng(0).choice(rows, _SAMPLE, replace=False))
    weight = np.ones(len(rows)) if weights is None else weights[rows]
    for feature in numeric:
        values = x[rows, feature].astype(float)
        median = _median(values, weight, ~np.isnan(values))
        deviations = np.abs(values - median)
        spread = 2 * _median(deviations, weight, deviations > 0)
        if spread > 0:  # A feature that is constant in the sample stays standardised.
            fill[feature], shift[feature], scale[feature] = median, median, 1 / spread
    return Scaling(fill, shift, scale)


def _median(values: np.ndarray, weights: np.ndarray, chosen: np.ndarray) -> float:
    """The lower weighted median of the chosen values, or NaN if there are none."""
    if not chosen.any():
        return np.nan
    return float(np.quantile(values[chosen], 0.5, weights=weights[chosen], method="inverted_cdf"))


def balanced_weights(y: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The rows' weights (by default equal), rescaled so that every class has the same total."""
    totals = np.bincount(y, weights)
    shares = 1 / totals[y] if weights is None else weights / np.where(totals > 0, totals, 1)[y]
    return shares / shares.mean()
