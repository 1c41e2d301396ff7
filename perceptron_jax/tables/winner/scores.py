"""Scores of one model's predictions, and how a test score stands to the expected one."""

from typing import Any

import numpy as np

from perceptron_jax.analysis.intervals import Z
from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.rows.scaling import balanced_weights


def baseline(dataset: Dataset, weights: np.ndarray | None) -> float:
    """The score of always giving the commonest class, or the mean."""
    if not dataset.classes:
        return 0.0
    if dataset.y.ndim > 1:  # Each of several labels is given its commoner value.
        ones = np.average(dataset.y, 0, weights)
        return float(np.maximum(ones, 1 - ones).mean())
    totals = np.bincount(dataset.y, weights)
    return float(totals.max() / totals.sum())


def score_with_error(
    dataset: Dataset, predicted: np.ndarray, weights: np.ndarray | None
) -> tuple[float, float] | None:
    """Accuracy or R², and its standard error. None if a constant target leaves R² undefined."""
    y = dataset.y
    share = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    if dataset.classes:
        right = np.average((predicted == y).reshape(len(y), -1).mean(1), weights=weights)
        # Agresti and Coull's two more of each outcome keep the error above 0 at a perfect score.
        rows = 1 / (share @ share)
        eased = (right * rows + 2) / (rows + 4)
        return float(right), float(np.sqrt(eased * (1 - eased) / rows))
    y, predicted = (array.reshape(len(y), -1) for array in (y, predicted))
    if not np.ptp(y, axis=0).any():
        return None
    error, worst = (share * np.square(y - guess).sum(1) for guess in (predicted, share @ y))
    ratio = error.sum() / worst.sum()
    return float(1 - ratio), float(np.linalg.norm((error - ratio * worst) / worst.sum()))


def auc(positive: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """The area under the ROC curve, and its standard error if the scores were noise."""
    _, value, counts = np.unique(scores, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts - 1) / 2)[value]
    ones = int(positive.sum())
    pairs = ones * (len(scores) - ones)
    area = (ranks[positive].sum() - ones * (ones + 1) / 2) / pairs
    return float(area), float(np.sqrt((len(scores) + 1) / (12 * pairs)))


def describe_test(
    test: Dataset, predicted: np.ndarray, best: dict[str, Any], trained_on: Dataset, balanced: bool
) -> dict[str, Any]:
    """The entries of `best` about test rows. `balanced`: its score weighs classes alike."""
    measured = score_with_error(test, predicted, test.weights)
    facts: dict[str, Any] = {
        "test_score": measured and measured[0],
        "test_rows": len(test.y),
        "test_is_weighted": test.weights is not None,
    }
    if balanced:
        measured = score_with_error(test, predicted, balanced_weights(test.y, test.weights))
    is_comparable = (test.weights is None) == (trained_on.weights is None)
    if measured and best["interval"] and is_comparable:
        score, error = measured
        end = float(np.clip(score, *best["interval"]))
        if end != score:
            reach = np.hypot(end - best["score"], Z * error)
            facts["test_outside"] = {
                "side": "below" if score < end else "above",
                "within_noise": bool(abs(score - best["score"]) <= reach),
                "score": score,
                "balanced": balanced,
            }
    return facts
