"""Diagnose a result: find an extreme cell, odd label, leaking column or imbalance behind it.

The findings are plain data. `tables/verdict.py` puts them into words.
"""

import difflib
from typing import Any

import numpy as np

from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.tables.winner import scores

Record = dict[str, Any]

# The most findings of one kind that are reported.
_LISTED = 3
# A value is "wild" if it lies this many times farther from its column's median than every ordinary
# value does.
_WILD = 10
# Classes are skewed when the largest has this many times the rows of the smallest.
_SKEW = 1.5
_SAMPLE_CELLS = 1_000_000
# A target counts as a sum of columns if at most `_MOST_PARTS` of them leave no more than the share
# `_SUM_ERROR` of its variance unexplained.
_MOST_PARTS, _SUM_ERROR = 8, 1e-5


def explain(
    dataset: Dataset,
    weights: np.ndarray | None,
    best: Record,
    outputs: np.ndarray,
    predicted: np.ndarray,
) -> Record:
    """Find what explains the winning model's score, as entries to add to its summary, `best`.

    The entries report balanced accuracy for skewed classes, columns that leak the target, a model
    that mostly predicts the commonest class, and an AUC above chance despite a poor accuracy.

    Args:
        dataset: the rows that the model was trained on.
        weights: the row weights used in training and scoring.
        best: the winner's summary so far, with its `score` and `interval`.
        outputs: the winner's outputs [rows, outputs]. If there are folds, each row's come from the
            model that did not train on it.
        predicted: the predictions [rows] that follow from `outputs`.
    """
    y, facts = dataset.y, dict[str, Any]()
    counts = np.bincount(y) if dataset.classes else np.ones(1)
    usual = ~_too_few(counts)
    if counts.max() >= _SKEW * counts[usual].min():
        recall = np.bincount(y, predicted == y) / np.maximum(counts, 1)
        facts["balanced_accuracy"] = float(recall[counts > 0].mean())
    if best["interval"] is None:
        return facts
    baseline = scores.baseline(dataset, weights)
    if 1 - best["score"] < (1 - baseline) / 5:
        if leaks := leaking_columns(dataset):
            facts |= {"leaks": leaks, "rate_cautions": []}
        elif leaks := summed_columns(dataset):
            facts |= {"leaks": leaks, "leak_is_sum": True, "rate_cautions": []}
    if dataset.classes:
        top = int(np.bincount(y, weights).argmax())
        missed = float(np.mean(predicted[y != top] == top))
        if baseline >= 0.7 and missed > 2 / 3 and usual.sum() > 1:
            facts["imbalance"] = {"class": dataset.classes[top], "missed": missed}
        if best["interval"][0] <= baseline:
            both = np.hstack([-outputs, outputs]) if outputs.shape[1] == 1 else outputs
            area, noise = scores.auc(y == top, both[:, top] - np.delete(both, top, 1).max(1))
            if area > 0.5 + 3.5 * noise:
                facts["auc"] = area
    return facts


def odd_labels(dataset: Dataset) -> list[Record]:
    """Find labels that may be mistakes: too rare to learn, or spelled like a far commoner one."""
    if not dataset.classes:
        return []
    counts, found = np.bincount(dataset.y), []
    too_few = _too_few(counts)
    for rare in np.argsort(counts, kind="stable")[:20]:
        common = np.flatnonzero(counts >= counts[rare] * (10 if too_few[rare] else 100))
        label = dataset.classes[rare]
        alike = difflib.get_close_matches(label, [dataset.classes[i] for i in common], 1, 0.5)
        if counts[rare] and (too_few[rare] or alike):
            place = _place(dataset, dataset.y == rare)
            found.append({"label": label, "resembles": alike[0] if alike else None, **place})
    return found[:_LISTED]


def wild_cells(dataset: Dataset) -> list[Record]:
    """Find columns in which a few extreme values hold much of the variance.

    A numeric target is checked first, and then the features.
    """
    sample, found = dataset.x[_sample(dataset)], list[Record]()
    # To save time, examine a column closely only if its least or greatest value lies far outside
    # the 10th to 90th percentiles of a sample.
    ordered, present = np.sort(sample, axis=0), np.count_nonzero(~np.isnan(sample), axis=0)
    low, high = np.take_along_axis(ordered, np.outer([1, 9], present - 1) // 10, 0).astype(float)
    reach = np.fmax(np.fmax.reduce(dataset.x) - high, low - np.fmin.reduce(dataset.x))
    suspect = (high > low) & (reach > (high - low) * _WILD / 4)
    columns = [] if dataset.classes else [(dataset.target_name, dataset.y)]
    columns += [(dataset.feature_names[j], dataset.x[:, j]) for j in np.flatnonzero(suspect)]
    for name, values in columns:
        if len(found) < _LISTED and (wild := _wild(values.astype(float))) is not None:
            others = values[~wild]
            farthest = values[wild][np.abs(values[wild] - np.nanmedian(others)).argmax()]
            ends = [float(np.nanmin(others)), float(np.nanmax(others))]
            place = _place(dataset, values == farthest)
            found.append({"column": name, "value": float(str(farthest)), "others": ends, **place})
    return found


def leaking_columns(dataset: Dataset) -> list[str]:
    """Find the columns that each predict the target almost perfectly on their own.

    Rows are sorted by a column, and the disagreement between neighbours' targets is compared with
    that between any two rows. This is von Neumann's ratio, which assumes no form of dependence.
    """
    rows = _sample(dataset)
    x, y = dataset.x[rows], dataset.y[rows]
    if dataset.classes:
        counts = np.bincount(y)
        informative, spread = len(y) - counts.max(), 1 - np.square(counts / len(y)).sum()
        # Even a perfect column has neighbours that disagree where one class meets the next.
        limit, borders = 0.05 * spread, int(np.count_nonzero(counts)) - 1
    else:
        informative, limit, borders = np.sum(y != np.median(y)), 0.02 * 2 * y.var(), 0
    if len(dataset.schema.features) < 2 or informative < 15:
        return []
    found = []
    for feature, span in dataset.schema.spans:
        block = x[:, span]
        values = block[:, 0] if feature.categories is None else block @ np.arange(block.shape[1])
        order = np.argsort(values, kind="stable")
        steps = np.diff(y[order])
        disagreement = steps != 0 if dataset.classes else np.square(steps)
        if feature.categories is not None:
            # Categories have no order, so compare only neighbours that have the same label. Skip
            # the pooled rare labels, which share a column but are not the same label.
            labels = np.nan_to_num(values[order], nan=-1)
            pooled = feature.pooled & (labels[1:] == len(feature.categories))
            disagreement = disagreement[(np.diff(labels) == 0) & ~pooled]
        excess = disagreement.sum() - borders * (feature.categories is None)
        if 2 * len(disagreement) >= len(y) and excess <= limit * len(disagreement):
            found.append(feature.name)
    # Where most columns would do, the task is easy and no one column is to blame.
    return found if len(found) <= min(_LISTED, len(dataset.schema.features) - 1) else []


def summed_columns(dataset: Dataset) -> list[str]:
    """Find a few columns of which a numeric target is a weighted sum, such as a total's parts.

    Columns are added one at a time, each time the one that most reduces the least-squares error,
    until no more than `_SUM_ERROR` of the target's variance is left.
    """
    rows, numeric = _sample(dataset), dataset.schema.numeric
    if dataset.classes or len(rows) < 4 * _MOST_PARTS or len(numeric) < 2:
        return []
    x, y = dataset.x[rows][:, numeric].astype(float), dataset.y[rows]
    x = np.nan_to_num(x)  # A part that is missing is usually left out of its total.
    x, rest = x - x.mean(0), y - y.mean()
    whole, sizes, chosen = rest @ rest, np.square(x).sum(0), []
    for _ in range(min(_MOST_PARTS, len(numeric))):
        left = np.square(x).sum(0)
        gains = np.square(rest @ x) / np.where(left > 1e-12 * sizes, left, np.inf)
        if not gains.any():
            break
        chosen.append(int(gains.argmax()))
        unit = x[:, chosen[-1]] / np.sqrt(left[chosen[-1]])
        x, rest = x - np.outer(unit, unit @ x), rest - unit * (unit @ rest)
        if rest @ rest <= _SUM_ERROR * whole:
            return [dataset.feature_names[numeric[j]] for j in sorted(chosen)]
    return []


def _wild(values: np.ndarray) -> np.ndarray | None:
    """Mark the values that lie far beyond all the others, or return None if there are none.

    Distances from the median are sorted, and the top tenth is searched for a jump by a factor of
    `_WILD`. The values past the jump count only if they hold over a third of the squared distance.
    """
    distance = np.abs(values - np.nanmedian(values))
    ordered = np.sort(distance[~np.isnan(distance)])
    start = len(ordered) * 9 // 10 - 1
    if len(ordered) < 10 or ordered[start] == 0:
        return None
    gaps = start + np.flatnonzero(ordered[start + 1 :] > _WILD * ordered[start:-1])
    squares = np.square(ordered / ordered[-1])
    if len(gaps) and squares[gaps[0] + 1 :].sum() > squares.sum() / 3:
        return distance > ordered[gaps[0]]
    return None


def _too_few(counts: np.ndarray) -> np.ndarray:
    return (counts < 5) & (counts * 10 <= counts.max())


def _sample(dataset: Dataset) -> np.ndarray:
    """Rows in random order: all of a small table, and a bounded number of a large one."""
    rows, size = len(dataset.y), max(500, _SAMPLE_CELLS // max(dataset.x.shape[1], 50))
    return np.random.default_rng(0).choice(rows, min(rows, size), replace=False)


def _place(dataset: Dataset, chosen: np.ndarray) -> Record:
    return {"rows": dataset.source_rows[chosen][:5].tolist(), "count": int(chosen.sum())}
