"""Imputation, standardisation and class weights, learned from training rows alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from perceptron_jax.rows import limits

# Standardising never moves the two values of a two-valued feature farther apart than this. A rare
# indicator has a tiny deviation, and dividing by it would give huge values.
_WIDEST_STEP = 4
# If there are more rows than this, medians are computed from a fixed sample of this size.
_SAMPLE = 2**14


class Scaling(NamedTuple):
    """How to fill in and scale each feature: x becomes (x - shift) * scale.

    `fit_scaling` learns one, and `apply` uses it. Every field is a float64 array [features].

    Attributes:
        fill: the value that replaces NaN before scaling. `fit_scaling` uses the training mean.
        shift: the value that is subtracted.
        scale: the factor that is applied after the shift. It is 0 for a feature from which the
            training rows can teach nothing, so that the feature cannot affect predictions.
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
    """Learn from the training rows how to fill in and scale each feature.

    Standardising maps x to (x - mean) / deviation, so that the training rows have mean 0 and
    variance 1. There are two exceptions. A constant feature gets scale 0, and the two values of a
    feature such as a rare indicator end up at most 4 apart.

    Args:
        x: the features [rows, features], with NaN for missing values. It is read in blocks, and
            never copied whole.
        rows: the training rows, as indices or a Boolean mask. None means every row.
        standardise: whether to standardise. If False, missing values are filled in and other values
            stay as they are, except that a feature which is 0 in all training rows gets scale 0.
        weights: a weight for each row of `x`, used in the mean and the variance. By default all
            rows weigh the same.

    Returns:
        A `Scaling`, whose `apply` method transforms training rows and new rows alike.

    Examples:
        >>> import numpy as np
        >>> import perceptron_jax as pj
        >>> x = np.array([[1.0], [3.0], [np.nan], [10.0]])
        >>> scaling = pj.data.fit_scaling(x, rows=np.array([0, 1]), standardise=True)
        >>> scaling.apply(x).ravel().tolist()
        [-1.0, 1.0, 0.0, 8.0]
    """
    rows = np.arange(len(x))[slice(None) if rows is None else rows]
    weights = np.ones(len(x)) if weights is None else weights / weights.max()
    rows = rows[weights[rows] > 0]
    low, high, pivot = np.full((3, x.shape[1]), np.nan)
    present, total, squares = np.zeros((3, x.shape[1]))
    for span in limits.row_blocks(len(rows), x.shape[1]):
        block, weight = x.take(rows[span], axis=0), weights[rows[span]]
        low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
        # Subtract one of the feature's own values before summing. Otherwise a large offset would
        # swamp the variance in rounding error.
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
    """Learn a `Scaling` that resists outliers from `x[rows]`, or from every row if `rows` is None.

    Each `numeric` feature is centred on its median, and divided by twice the median of its nonzero
    absolute deviations. That divisor is the interquartile range of a symmetric feature, and stays
    positive for a feature that is mostly one value. Other features keep their values. Any feature
    that is constant in these rows gets scale 0.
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
    """Weigh the rows so that every class has the same total weight.

    Without `weights`, a row of class c gets n / (k * n_c), where n rows fall into k classes and n_c
    of them into class c. This is the rule of scikit-learn's `class_weight="balanced"`.

    Args:
        y: each row's class index, from 0.
        weights: row weights to start from, whose ratios within each class are kept. By default all
            rows weigh the same.

    Returns:
        A float64 array [rows] of weights whose mean is 1.

    Examples:
        >>> import numpy as np
        >>> import perceptron_jax as pj
        >>> pj.data.balanced_weights(np.array([0, 0, 0, 1])).round(2).tolist()
        [0.67, 0.67, 0.67, 2.0]
    """
    totals = np.bincount(y, weights)
    shares = 1 / totals[y] if weights is None else weights / np.where(totals > 0, totals, 1)[y]
    return shares / shares.mean()
