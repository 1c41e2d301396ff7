"""How sure a score is: a bootstrap that repeats the search, and intervals over seeds."""

from typing import NamedTuple

import numpy as np

from perceptron_jax.analysis.ranking import Parts, Ranking

RESAMPLES = 1000
_Z = 1.959964  # the normal quantile of a 95% interval


class Estimate(NamedTuple):
    """The score to expect from the winner on new rows, with a 95% interval.

    Attributes:
        rivals: how many other settings these rows cannot tell from the winner.
    """

    score: float
    interval: tuple[float, float]
    rivals: int


def after_search(parts: Parts, ranking: Ranking, winner: int) -> Estimate:
    """Bootstrap bias-corrected cross-validation (Tsamardinos, Greasidou and Borboudakis 2018).

    The best of many held-out scores is flattered by luck. So draw the parts with replacement,
    choose a winner on those drawn, and score it on those left out, many times over.
    """
    error, worst = parts.error.mean(1, dtype=float), parts.worst
    count = len(worst)
    draws = np.random.RandomState(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    draws = draws[(draws == 0).any(1)].astype(float)
    left_out = draws == 0
    contenders = error[ranking.contenders]
    blocks = np.array_split(draws, 1 + len(contenders) // 10_000)
    chosen = np.concatenate([(block @ contenders.T).argmin(1) for block in blocks])
    errors, worsts = (contenders[chosen] * left_out).sum(1), left_out @ worst
    score = min(1 - errors.sum() / worsts.sum(), ranking.score[winner])
    low, high = np.quantile(1 - errors / worsts, [0.025, 0.975])

    gaps = contenders - error[winner]
    noise = gaps.std(1, ddof=1) * np.sqrt(count)
    rivals = np.count_nonzero((gaps.sum(1) <= _Z * noise) & (ranking.contenders != winner))
    return Estimate(float(score), (float(min(low, score)), float(max(high, score))), int(rivals))


def wilson(share: float, trials: float) -> tuple[float, float]:
    """Wilson's 95% interval for a proportion. Unlike a bootstrap it has width at 0 and at 1."""
    pull = _Z**2 / trials
    reach = _Z * np.sqrt(max(share * (1 - share), 0) / trials + pull / (4 * trials))
    low, high = ((share + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return max(float(low), 0.0), min(float(high), 1.0)


def mean_interval(values: np.ndarray) -> tuple[float, float] | None:
    """Student's 95% interval for the mean, or None of a single value."""
    if len(values) < 2:
        return None
    from scipy.special import stdtrit

    reach = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - reach), float(values.mean() + reach)
