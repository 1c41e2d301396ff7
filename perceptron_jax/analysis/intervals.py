"""How sure a score is: a bootstrap that repeats the search, and intervals over seeds."""

from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.analysis.blocks import merge_streaks
from perceptron_jax.analysis.ranking import Blocks, Ranking

RESAMPLES = 1000
_FEW_PARTS = 30
Z = 1.959964  # the normal quantile of a 95% interval
# What was seen once may be expected this many times: the top of Garwood's 95% interval for a count.
_SEEN_ONCE = 5.572


class Estimate(NamedTuple):
    """The score to expect from the winner on new rows, with a 95% interval.

    Attributes:
        rivals: how many other settings these rows cannot tell from the winner.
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
    """`after_search`, with its interval widened where a bootstrap of the blocks is too sure.

    Args:
        ranking: of the settings, with their held-out errors.
        winner: the setting that was chosen.
        trials: for an accuracy, the effective number of independent rows.
        by_period: if the folds are stretches of time, the winner's score in each.
    """
    blocks = ranking.blocks
    assert blocks is not None
    merged = blocks if by_period is None else merge_streaks(blocks, winner)
    score, (low, high), rivals, *_ = after_search(merged, ranking, winner)
    if 1 < (count := len(merged.worst)) < _FEW_PARTS:
        # A few blocks leave the spread itself uncertain, as Student's quantile allows for.
        stretch = _student(count) / Z
        low, high = score - stretch * (score - low), score + stretch * (high - score)
    drifts = len(merged.worst) < len(blocks.worst)
    if drifts and by_period is not None:
        # New rows are one more period, so they score as the periods do, each about its own mean.
        periods = by_period[np.isfinite(by_period)]
        if len(periods) > 1:
            least, most = _next_period(periods, is_accuracy=trials is not None)
            score = min(score, float(periods.mean()))
            low, high = min(low, least, score), max(high, most)
    tail = _tail_share(blocks, winner) if trials is None else 0
    # A bootstrap cannot draw the extreme rows that the table happens to lack. New rows may hold
    # several times as many, which add to the variance that R² divides by.
    high += (1 - high) * (1 - 1 / (1 + (_SEEN_ONCE - 1) * tail))
    if trials is not None:
        ends = wilson(score, trials)
        low, high = max(min(low, ends[0]), 0), max(high, ends[1])
    return Estimate(score, (float(low), float(min(high, 1))), rivals, drifts, tail > 0)


def _tail_share(blocks: Blocks, winner: int) -> float:
    """The greatest share of the target's variance that is explained in one block, if it is extreme.

    Of n blocks of a normal target, the largest seldom holds 2 ln n times the mean.
    """
    count, explained = len(blocks.worst), blocks.worst - blocks.error[winner].mean(0, dtype=float)
    share = float(explained.max() / blocks.worst.sum())
    return share if count >= _FEW_PARTS and share > 2 * np.log(count) / count else 0


def _next_period(scores: np.ndarray, is_accuracy: bool) -> np.ndarray:
    """Student's 95% prediction interval. 1 − R² is a ratio, so its logarithm is predicted."""
    values = scores if is_accuracy else np.log(np.maximum(1 - scores.astype(float), 1e-12))
    reach = (np.array(mean_interval(values)) - values.mean()) * np.sqrt(len(values) + 1)
    ends = values.mean() + reach
    return ends if is_accuracy else 1 - np.exp(np.minimum(ends[::-1], 700))


def after_search(blocks: Blocks, ranking: Ranking, winner: int) -> Estimate:
    """Bootstrap bias-corrected cross-validation (Tsamardinos, Greasidou and Borboudakis 2018).

    The best of many held-out scores is flattered by luck. So draw the blocks with replacement,
    choose a winner on those drawn, and score it on those left out, many times over.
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

    Unlike a bootstrap it has width at 0 and at 1.
    """
    pull = Z**2 / trials
    reach = Z * np.sqrt(np.maximum(share * (1 - share), 0) / trials + pull / (4 * trials))
    low, high = ((share + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return np.maximum(low, 0), np.minimum(high, 1)


def mean_interval(values: np.ndarray) -> tuple[float, float] | None:
    """Student's 95% interval for the mean, or None of a single value."""
    if len(values) < 2:
        return None
    reach = _student(len(values)) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - reach), float(values.mean() + reach)


def _student(count: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 0.975))
