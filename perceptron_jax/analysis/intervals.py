"""Confidence intervals for scores: a bootstrap that repeats the search, and means over seeds.

The bootstrap draws blocks, the small sets of held-out rows that `analysis/blocks.py` defines.
"""

from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.analysis.blocks import merge_streaks
from perceptron_jax.analysis.ranking import Blocks, Ranking

RESAMPLES = 1000
# With fewer blocks than this, an interval is widened by Student's t, and no long tail is reported.
_FEW_PARTS = 30
Z = 1.959964  # the normal quantile of a 95% interval
# An event that was seen once may have an expected count as high as this. It is the upper end of
# Garwood's 95% interval for a Poisson count of 1.
_SEEN_ONCE = 5.572


class Estimate(NamedTuple):
    """The score to expect from the winner on new rows, with a 95% interval.

    Attributes:
        rivals: how many other settings score too close to the winner to be told apart from it.
        drifts: whether the winner's errors run in streaks through time.
        long_tail: whether a few rows hold much of the variance that the winner explains.
    """

    score: float
    interval: tuple[float, float]
    rivals: int
    drifts: bool = False
    long_tail: bool = False


def expected_score(
    ranking: Ranking, winner: int, trials: float | None = None, by_period: np.ndarray | None = None
) -> Estimate:
    """Estimate the winner's score by `after_search`, and widen the interval if it is overconfident.

    Args:
        ranking: the ranked settings, with their held-out errors.
        winner: the index of the setting that was chosen.
        trials: the effective number of independent rows if the score is an accuracy, else None.
        by_period: the winner's score in each fold if the folds are stretches of time, else None.
    """
    blocks = ranking.blocks
    assert blocks is not None
    merged = blocks if by_period is None else merge_streaks(blocks, winner)
    score, (low, high), rivals, *_ = after_search(merged, ranking, winner)
    if 1 < (count := len(merged.worst)) < _FEW_PARTS:
        # With few blocks the spread is itself uncertain, so use Student's quantile, not the normal.
        stretch = _student(count) / Z
        low, high = score - stretch * (score - low), score + stretch * (high - score)
    drifts = len(merged.worst) < len(blocks.worst)
    if drifts and by_period is not None:
        # The errors drift over time, so new rows are like one more period. Widen the interval to
        # predict a single period's score, and cap the estimate at the mean of the periods.
        periods = by_period[np.isfinite(by_period)]
        if len(periods) > 1:
            least, most = _next_period(periods, is_accuracy=trials is not None)
            score = min(score, float(periods.mean()))
            low, high = min(low, least, score), max(high, most)
    tail = _tail_share(blocks, winner) if trials is None else 0
    # A bootstrap cannot draw extreme rows that the table happens to lack. New data may hold several
    # times as many of them, which would add to the variance that R² divides by, so raise the upper
    # end.
    high += (1 - high) * (1 - 1 / (1 + (_SEEN_ONCE - 1) * tail))
    if trials is not None:
        ends = wilson(score, trials)
        low, high = max(min(low, ends[0]), 0), max(high, ends[1])
    return Estimate(score, (float(low), float(min(high, 1))), rivals, drifts, tail > 0)


def _tail_share(blocks: Blocks, winner: int) -> float:
    """The largest share of the target's variance that the winner explains within a single block.

    It is 0 unless that share is extreme. Among n blocks of a normally distributed target, the
    largest seldom holds more than 2 ln n times the mean.
    """
    count, explained = len(blocks.worst), blocks.worst - blocks.error[winner].mean(0, dtype=float)
    share = float(explained.max() / blocks.worst.sum())
    return share if count >= _FEW_PARTS and share > 2 * np.log(count) / count else 0


def _next_period(scores: np.ndarray, is_accuracy: bool) -> np.ndarray:
    """Student's 95% prediction interval for the score of one more period, from the past `scores`.

    For R² the interval is computed on log(1 − R²), because 1 − R² is a ratio of variances.
    """
    values = scores if is_accuracy else np.log(np.maximum(1 - scores.astype(float), 1e-12))
    reach = (np.array(mean_interval(values)) - values.mean()) * np.sqrt(len(values) + 1)
    ends = values.mean() + reach
    return ends if is_accuracy else 1 - np.exp(np.minimum(ends[::-1], 700))


def after_search(blocks: Blocks, ranking: Ranking, winner: int) -> Estimate:
    """Bootstrap bias-corrected cross-validation (Tsamardinos, Greasidou and Borboudakis 2018).

    The best of many held-out scores is too high on average, because luck helped it to win. So draw
    blocks with replacement, choose a winner on the blocks that were drawn, score it on those that
    were left out, and repeat that many times.
    """
    error, worst = blocks.error.mean(1, dtype=float), blocks.worst
    count = len(worst)
    draws = np.random.RandomState(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    draws = draws[(draws == 0) @ worst > 0].astype(float)
    if not len(draws):
        return Estimate(float(ranking.score[winner]), (min(float(ranking.score[winner]), 0), 1), 0)
    left_out = draws == 0
    contenders = error[ranking.contenders]
    batches = np.array_split(draws, 1 + len(contenders) // 10_000)
    chosen = np.concatenate([(batch @ contenders.T).argmin(1) for batch in batches])
    errors, worsts = (contenders[chosen] * left_out).sum(1), left_out @ worst
    score = min(1 - errors.sum() / worsts.sum(), ranking.score[winner])
    low, high = np.quantile(1 - errors / worsts, [0.025, 0.975])

    gaps = contenders - error[winner]
    noise = gaps.std(1, ddof=1) * np.sqrt(count)
    rivals = np.count_nonzero((gaps.sum(1) <= Z * noise) & (ranking.contenders != winner))
    return Estimate(float(score), (float(min(low, score)), float(max(high, score))), int(rivals))


def wilson(share: Any, trials: float) -> tuple[Any, Any]:
    """Wilson's 95% interval for a proportion, or for each of an array of them.

    Unlike a bootstrap interval, it does not shrink to a point when the proportion is 0 or 1.
    """
    pull = Z**2 / trials
    reach = Z * np.sqrt(np.maximum(share * (1 - share), 0) / trials + pull / (4 * trials))
    low, high = ((share + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return np.maximum(low, 0), np.minimum(high, 1)


def mean_interval(values: np.ndarray) -> tuple[float, float] | None:
    """Student's 95% interval for the mean, or None if there are fewer than two values."""
    if len(values) < 2:
        return None
    reach = _student(len(values)) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - reach), float(values.mean() + reach)


def _student(count: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 0.975))
