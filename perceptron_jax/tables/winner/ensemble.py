"""How much better an average of runs may score than the single runs that were scored."""

import itertools

import numpy as np

from perceptron_jax.sweep.model_design import ModelDesign
from perceptron_jax.tables.winner.refit import Winner

_MOST_ROWS = 2048


def averaging_gain(design: ModelDesign, winner: Winner, outputs: np.ndarray) -> float:
    """What is added to the upper end of an average's interval, in accuracy or R².

    Args:
        design: the rows and their folds.
        winner: whose predictor has several members.
        outputs: its scores on the held-out rows, each from a run that had not seen it.
    """
    sample = np.random.RandomState(0).permutation(len(outputs))[:_MOST_ROWS]
    if np.bincount(winner.member_folds).max() > 1:
        return _gain_within_folds(design, winner, sample)
    return 0.0 if design.dataset.classes else _removable_variance(design, winner, sample, outputs)


def _gain_within_folds(design: ModelDesign, winner: Winner, sample: np.ndarray) -> float:
    """The score of the average of a fold's seeds less their own, on the rows that it held out."""
    assert design.partition.held_out is not None
    (rows, weights), predictor = design.held_rows(), winner.predictor
    weights = np.ones(len(rows.y)) if weights is None else weights

    def error(scores: np.ndarray, own: np.ndarray) -> float:
        guess, y = predictor.decide(scores), rows.y[own]
        if rows.classes:
            return weights[own] @ (guess != y).reshape(len(y), -1).mean(1)
        return weights[own] @ np.square(guess - y).reshape(len(y), -1).sum(1)

    gain = 0.0
    for fold in np.intersect1d(winner.member_folds, design.partition.held_out.of_row[sample]):
        own = sample[design.partition.held_out.of_row[sample] == fold]
        members = itertools.compress(predictor.members, winner.member_folds == fold)
        each = np.array([predictor.only(member).scores(rows.x[own]) for member in members])
        gain += np.mean([error(scores, own) for scores in each]) - error(each.mean(0), own)
    worst = weights[sample].sum() * (1 if rows.classes else rows.y.var(0).sum())
    return max(float(gain / worst), 0)


def _removable_variance(
    design: ModelDesign, winner: Winner, sample: np.ndarray, outputs: np.ndarray
) -> float:
    """How much squared error an average of the runs removes: the variance between those runs.

    With one seed each row is held out by a single run, so the average has no held-out score of its
    own. The variance is doubled, since runs differ less on rows that most of them have seen. Runs
    that memorise their rows differ more there. So it is capped at the part of the held-out
    predictions that is unrelated to the target, which is all that an average could remove.
    """
    rows, predictor = design.held_rows()[0], winner.predictor
    y = rows.y.reshape(outputs.shape)
    each = np.array([predictor.only(member).scores(rows.x[sample]) for member in predictor.members])
    among_runs = 2 * each.var(0, ddof=1).sum(1).mean()
    covariance = ((outputs - outputs.mean(0)) * (y - y.mean(0))).mean(0)
    unrelated = outputs.var(0).sum() - (covariance**2 / np.maximum(y.var(0), 1e-300)).sum()
    return float(min(among_runs, unrelated) / y.var(0).sum())
