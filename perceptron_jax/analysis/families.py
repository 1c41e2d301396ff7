"""Comparing families of settings: each method, network and optimizer at its best."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from perceptron_jax.analysis.intervals import mean_interval
from perceptron_jax.analysis.ranking import Ranking
from perceptron_jax.names import COLLAPSED, DIVERGED, STATUSES

FAMILY = ("method", "hidden", "optimizer")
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
    settings: dict[str, np.ndarray],
    status: np.ndarray,
    ranking: Ranking,
    arrival_steps: Any,
    seeds_differ: np.ndarray,
) -> list[dict[str, Any]]:
    """A record for each family, best first.

    Args:
        settings: a column for each axis.
        status: [settings, seeds, folds].
        ranking: of those settings.
        arrival_steps: gives a setting's steps to the target score, or None if it falls short.
        seeds_differ: for each setting, whether a seed changes anything.
    """
    family = group([settings[name] for name in FAMILY])[0]
    leader = ranking.order[0]
    places = np.sort(np.unique(family[ranking.order], return_index=True)[1])
    records = []
    for best in ranking.order[places]:
        ends = status[family == family[best]]
        difference = ranking.by_seed[best] - ranking.by_seed[leader]
        has_spread = best != leader and (seeds_differ[best] or seeds_differ[leader])
        records.append(
            {
                **{name: settings[name][best].item() for name in (*FAMILY, "learning_rate")},
                "score": float(ranking.score[best]),
                "steps_to_target": arrival_steps(best),
                "failed": float(np.isin(ends, (DIVERGED, COLLAPSED)).mean()),
                "statuses": status_counts(ends),
                "difference": float(difference.mean()),
                "difference_interval": mean_interval(difference) if has_spread else None,
            }
        )
    return records


def first_arrival(curves: np.ndarray, epochs: np.ndarray, target: float) -> int | None:
    """The median over seeds of the first recorded epoch at `target`; curves are [seeds, points]."""
    arrived = curves >= target - 1e-6
    when = np.where(arrived.any(1), epochs[arrived.argmax(1)], np.inf)
    median = np.sort(when)[(len(when) - 1) // 2]
    return int(median) if np.isfinite(median) else None


def rate_cautions(settings: dict[str, np.ndarray], status: np.ndarray, winner: int) -> list[str]:
    """Where the winner's rate lies among those tried: `lowest`, `highest`, `before_divergence`."""
    alike = np.ones(len(status), bool)
    for name, column in settings.items():
        if name != "learning_rate":
            alike &= column == column[winner]
    rows = np.flatnonzero(alike)
    rows = rows[np.argsort(settings["learning_rate"][rows])]
    place = int(np.flatnonzero(rows == winner)[0])
    cautions = {
        "lowest": len(rows) > 1 and place == 0,
        "highest": len(rows) > 1 and place == len(rows) - 1,
        "before_divergence": (status[rows[place + 1 : place + 2]] == DIVERGED).any(),
    }
    return [name for name, holds in cautions.items() if holds]
