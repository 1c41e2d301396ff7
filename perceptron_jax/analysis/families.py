"""Comparing families of settings: each method, network and optimizer at its best."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from perceptron_jax.analysis.intervals import mean_interval
from perceptron_jax.analysis.ranking import Ranking
from perceptron_jax.names import DIVERGED, FAILED, PRUNED, STATUSES
from perceptron_jax.results.results import Results

FAMILY = ("method", "model", "objective", "algorithm", "optimizer", "schedule")
# A run has arrived once it has come this share of the way from the baseline to the leader.
ARRIVAL = 0.95


def group(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Number distinct rows by first appearance. Gives each row's number, and each first row."""
    key = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if (column != column[0]).any():
            values, codes = np.unique(column, return_inverse=True)
            key = np.unique(key * len(values) + codes, return_inverse=True)[1]
    first = np.unique(key, return_index=True)[1]
    return np.argsort(np.argsort(first))[key], np.sort(first)


def status_counts(status: np.ndarray) -> dict[str, int]:
    """The statuses that occur, commonest first."""
    counts = np.bincount(status.ravel(), minlength=len(STATUSES))
    return {STATUSES[i]: int(counts[i]) for i in np.argsort(-counts, kind="stable") if counts[i]}


def target_score(ranking: Ranking, baseline: float) -> float:
    return baseline + ARRIVAL * max(float(ranking.score[ranking.order[0]]) - baseline, 0)


def compare(
    runs: Results, keys: Sequence[str], ranking: Ranking, by_seed: np.ndarray | None = None
) -> list[tuple[int, dict[str, Any]]]:
    """For each combination of the columns `keys`, best first: its best setting, and a record.

    `by_seed` is what is compared, as [settings, seeds]; by default the ranking's score.
    """
    settings, status, differ = runs.settings, runs.by_setting("status"), runs.fact("seeds_differ")
    by_seed = ranking.by_seed if by_seed is None else by_seed
    family, leader = group([settings[name] for name in keys])[0], ranking.order[0]
    places = np.sort(np.unique(family[ranking.order], return_index=True)[1])
    records = []
    for best in ranking.order[places].tolist():
        ends, difference = status[family == family[best]], by_seed[best] - by_seed[leader]
        # A difference that is only rounding, as between two orders of a sum, is none.
        difference = np.where(np.abs(difference) <= 1e-12 * np.abs(by_seed[leader]), 0, difference)
        # A pruned setting was measured at an earlier epoch, and cannot be set against the leader.
        is_pruned = bool((status[best] == PRUNED).any())
        has_spread = best != leader and (differ[best] or differ[leader]) and not is_pruned
        record = {
            **runs.setting(best),
            "score": float(by_seed[best].mean()),
            "interval": mean_interval(by_seed[best]) if differ[best] else None,
            "failed": float(np.isin(ends, FAILED).mean()),
            "statuses": status_counts(ends),
            "own_statuses": status_counts(status[best]),
            "pruned": is_pruned,
            "difference": None if is_pruned else float(difference.mean()),
            "difference_interval": mean_interval(difference) if has_spread else None,
            "rate_cautions": rate_cautions(settings, status, best),
        }
        records.append((best, record))
    return records


def first_arrival(curves: np.ndarray, epochs: np.ndarray, target: float) -> int | None:
    """The median over seeds of the first recorded epoch at `target`; curves are [seeds, points]."""
    arrived = curves >= target - 1e-6
    when = np.where(arrived.any(1), epochs[arrived.argmax(1)], np.inf)
    median = np.sort(when)[(len(when) - 1) // 2]
    return int(median) if np.isfinite(median) else None


def rate_cautions(
    settings: dict[str, np.ndarray], status: np.ndarray, winner: int, axis: str = "learning_rate"
) -> list[str]:
    """Where the winner's value lies among those tried: `lowest`, `highest`, `before_divergence`."""
    alike = np.ones(len(status), bool)
    for name, column in settings.items():
        if name != axis and column[winner] == column[winner]:
            alike &= column == column[winner]
    rows = np.flatnonzero(alike)
    rows = rows[np.argsort(settings[axis][rows])]
    place = int(np.flatnonzero(rows == winner)[0])
    cautions = {
        "lowest": len(rows) > 1 and place == 0,
        "highest": len(rows) > 1 and place == len(rows) - 1,
        "before_divergence": (status[rows[place + 1 : place + 2]] == DIVERGED).any(),
    }
    return [name for name, holds in cautions.items() if holds]
