"""The best settings of a sweep, as plain data."""

from typing import Any

import numpy as np

from perceptron_jax.analysis import families, ranking
from perceptron_jax.analysis.ranking import Ranking
from perceptron_jax.results.results import Results

# How many of the best settings a summary lists.
_LISTED = 10


def best_settings(results: Results, ranked: Ranking) -> list[dict[str, Any]]:
    """The entry `ranking` of a summary, which is empty if nothing ranks the runs."""
    status = results.by_setting("status")
    differ = results.fact("seeds_differ") & (status.shape[1] > 1)
    return [
        {
            **results.setting(row),
            "score": _finite(ranked.score[row]),
            "seed_sd": _finite(ranked.by_seed[row].std(ddof=1)) if differ[row] else None,
            "statuses": families.status_counts(status[row]),
        }
        for row in (ranked.order[:_LISTED] if results.scoring.rank_by else ())
    ]


def best_setting(results: Results) -> dict[str, Any] | None:
    """The entry `best` of a sweep that has no model. It holds only the settings that apply."""
    ranked = ranking.rank_runs(results)
    listed = best_settings(results, ranked)
    if not listed or listed[0]["score"] is None:
        return None
    group = results.group_of(ranked.order[0])
    unused = results.settings.keys() - group.constants.keys() - group.positions.keys()
    best = {name: value for name, value in listed[0].items() if name not in unused}
    return best | {"measure": ranking.criterion(results, None)[0]}


def _finite(value: Any) -> float | None:
    """JSON has no NaN."""
    return float(value) if np.isfinite(value) else None
