"""Dividing the runs of sweeps into the lines of a figure."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.analysis import ranking
from perceptron_jax.analysis.families import FAMILY, group
from perceptron_jax.analysis.ranking import by_seed
from perceptron_jax.errors import UsageError, choose
from perceptron_jax.names import CUT_SHORT, PRUNED, STATUSES
from perceptron_jax.report.figures import style
from perceptron_jax.results.results import Results, Timeline

MOST_SERIES, _MOST_RATES = 12, 128


@dataclasses.dataclass(frozen=True)
class Series:
    """The runs that share the values of the `by` axes.

    Attributes:
        rates: the learning rates tried, rising. At each, the best of any other axes is shown.
        middle: the metric's median over seeds at each rate, NaN if all runs diverged there.
        band: its 10th and 90th percentiles, as [2, rates].
        pruned: whether the setting at each rate was, so that its value is from an earlier epoch.
        statuses: how many runs ended each way, as [rates, statuses], over all the other axes.
        best_rate: the rate of the best setting, whose history `curve` and `curve_band` give.
            They are NaN once all its runs have diverged or been pruned.
        best_statuses: how many runs of that setting ended each way, by the status's name.
    """

    label: str
    style: dict[str, Any]
    rates: np.ndarray
    middle: np.ndarray
    band: np.ndarray
    pruned: np.ndarray
    statuses: np.ndarray
    best_rate: float
    timeline: Timeline
    curve: np.ndarray
    curve_band: np.ndarray
    best_statuses: dict[str, int]


class Origin(NamedTuple):
    """What is known of a sweep that is drawn beside others.

    Attributes:
        data: a digest of its rows, which they must all share.
        conditions: whatever else decides its results. Only sweeps that agree in it are pooled.
    """

    name: str = "This sweep"
    data: str = ""
    conditions: Any = None


class _Pool(NamedTuple):
    """The distinct settings of some sweeps. A trial is one setting with one seed, over its folds.

    Sweeps that differ only in their grids and seeds are pooled, and a trial that two of them
    share counts once. Others are kept apart by a further column, `sweep`.

    Attributes:
        trials: for each, its sweep, its row in that sweep and its seed's place; sorted by setting.
        edges: where each setting's trials start.
        statuses: how many runs of each setting ended each way, as [settings, statuses].
        order: the settings, best first.
    """

    settings: dict[str, np.ndarray]
    trials: np.ndarray
    edges: np.ndarray
    statuses: np.ndarray
    order: np.ndarray


def split(
    sweeps: Sequence[Results], metric: str, by: Sequence[str] = (), origins: Sequence[Origin] = ()
) -> list[Series]:
    """One series for each combination of the `by` columns; by default, for each family."""
    origins = origins or [Origin()] * len(sweeps)
    names = [origin.name for origin in origins]
    _check(sweeps, origins, metric, by)
    pool = _pooled(sweeps, origins, metric)
    settings = pool.settings
    keys = by or _family_keys(settings)
    member = group([settings[name] for name in (*keys, "sweep")])[0]
    leaders = pool.order[np.sort(np.unique(member[pool.order], return_index=True)[1])][:MOST_SERIES]
    finals = [by_seed(runs, metric) for runs in sweeps]
    series = []
    for place, number in enumerate(np.sort(member[leaders])):
        rows = pool.order[member[pool.order] == number]
        values = {name: settings[name][rows[0]].item() for name in keys}
        if values.get("model") == settings["hidden"][rows[0]]:
            values["hidden"] = values.pop("model")
        label, look = _label(values), style.series_style(place)
        if settings["sweep"].any():
            label += f" ({style.plain(names[settings['sweep'][rows[0]]], 16)})"
        elif values.get("method") in style.METHODS and values.keys() <= {"method", "hidden"}:
            look = style.method_style(values["method"], values.get("hidden", "0"))
        series.append(_series(sweeps, metric, finals, pool, rows, label, look))
    return series


def _family_keys(settings: dict[str, np.ndarray]) -> list[str]:
    """The columns that tell the families apart."""
    keys = [name for name in FAMILY if len({*np.unique(settings.get(name, ()))} - {"none"}) > 1]
    columns = [settings[name] for name in FAMILY if name in settings]
    if "schedule" in keys and len(group(columns[:-1])[1]) == len(group(columns)[1]):
        keys.remove("schedule")  # It follows from the others.
    if subjects := {"objective", "algorithm"} & settings.keys():
        return keys or [*subjects]
    return keys if {*keys} - {"method", "model"} else ["method", "model"]


def line_keys(runs: Results, metric: str, by: Sequence[str]) -> list[str]:
    """The settings that tell lines apart: `by` or the family, and any that nothing can choose."""
    keys = [*(by or _family_keys(runs.settings))]
    if not by and runs.subject != "model" and all(len(runs.axes.get(k, ())) < 2 for k in keys):
        # One objective or algorithm is no comparison, so its own settings make the lines.
        keys = ranking.tuned_axes(runs, ["learning_rate"]) or keys
    return [*keys, *ranking.undecided_axes(runs, metric, keys)]


def _pooled(sweeps: Sequence[Results], origins: Sequence[Origin], metric: str) -> _Pool:
    counts = [len(runs.settings["method"]) for runs in sweeps]
    kinds = [
        (origin.conditions, runs.timeline.points.tolist())
        for origin, runs in zip(origins, sweeps, strict=True)
    ]
    names = dict.fromkeys(name for runs in sweeps for name in runs.settings)
    columns = {
        name: np.concatenate(
            [r.settings.get(name, np.full(n, "none")) for r, n in zip(sweeps, counts, strict=True)]
        )
        for name in names
    }
    columns["sweep"] = np.repeat([kinds.index(kind) for kind in kinds], counts)
    setting, firsts = group(list(columns.values()))
    keys, trials, ends, merits = [], [], [], []
    for number, runs in enumerate(sweeps):
        own = setting[sum(counts[:number]) :][: counts[number]]
        keys.append((own[:, None] * 2**32 + runs.repeats["seed"]).ravel())
        places = np.indices((len(own), len(runs.repeats["seed"])), np.int32).reshape(2, -1)
        trials.append(np.vstack([np.full(places.shape[1], number, np.int32), places]).T)
        ends.append(ranking.count_statuses(runs.by_setting("status")).reshape(-1, len(STATUSES)))
        name, sign = ranking.criterion(runs, metric)
        values = by_seed(runs, name).ravel() if name else np.zeros(places.shape[1])
        merits.append(np.nan_to_num(sign * values, nan=-1e30))
    distinct, kept = np.unique(np.concatenate(keys), return_index=True)
    edges = np.searchsorted(distinct >> 32, np.arange(len(firsts) + 1))
    statuses = np.add.reduceat(np.concatenate(ends)[kept], edges[:-1], dtype=np.int64)
    if len(sweeps) == 1 and len(firsts) == counts[0]:
        order = ranking.rank_runs(sweeps[0], metric).order
    else:
        merit = np.add.reduceat(np.concatenate(merits)[kept], edges[:-1]) / np.diff(edges)
        order = np.lexsort((-merit, statuses[:, PRUNED] > 0, ranking.tiers(statuses)))
    settings = {name: column[firsts] for name, column in columns.items()}
    return _Pool(settings, np.concatenate(trials)[kept], edges, statuses, order)


def _series(
    sweeps: Sequence[Results],
    metric: str,
    finals: list[np.ndarray],
    pool: _Pool,
    rows: np.ndarray,
    label: str,
    look: dict[str, Any],
) -> Series:
    """From the settings `rows`, which come best first."""

    def over_trials(setting: int, read: Any) -> np.ndarray:
        trials = pool.trials[pool.edges[setting] : pool.edges[setting + 1]]
        parts = (trials[trials[:, 0] == number] for number in np.unique(trials[:, 0]))
        return _spread(np.concatenate([read(*part[0, :2])[part[:, 2]] for part in parts]))

    def history(number: int, row: int) -> np.ndarray:
        arrays, timeline = sweeps[number].group_of(row).arrays, sweeps[number].timeline
        # Folders of formats 1 and 2 hold the curve of a run that was cut short as a level line.
        is_cut = np.isin(arrays["status"], CUT_SHORT)[..., None]
        is_after = is_cut & (timeline.points > arrays[timeline.run_column][..., None])
        return np.where(is_after, np.nan, arrays[f"curves/{metric}"])[0].mean((0, 2))

    tried = pool.settings["learning_rate"][rows]
    rates, best_at, rate_of = np.unique(tried, return_index=True, return_inverse=True)
    statuses = np.zeros((len(rates), len(STATUSES)), int)
    np.add.at(statuses, rate_of, pool.statuses[rows])
    shown = np.linspace(0, len(rates) - 1, min(len(rates), _MOST_RATES)).round().astype(int)
    ends = np.array([over_trials(r, lambda n, row: finals[n][row]) for r in rows[best_at[shown]]]).T
    curve = over_trials(rows[0], history)
    return Series(
        label=label,
        style=look,
        rates=rates[shown],
        middle=ends[1],
        band=ends[::2],
        pruned=pool.statuses[rows[best_at[shown]], PRUNED] > 0,
        statuses=statuses[shown],
        best_rate=float(tried[0]),
        timeline=sweeps[pool.settings["sweep"][rows[0]]].timeline,
        curve=curve[1],
        curve_band=curve[::2],
        best_statuses={
            STATUSES[code]: int(n) for code, n in enumerate(pool.statuses[rows[0]]) if n
        },
    )


def _check(
    sweeps: Sequence[Results], origins: Sequence[Origin], metric: str, by: Sequence[str]
) -> None:
    for (name, data, _), runs in zip(origins, sweeps, strict=True):
        both = f"{origins[0].name} and {name}"
        if data != origins[0].data:
            raise UsageError(f"{both} are sweeps on different data. Plot them apart.")
        if runs.timeline.unit != sweeps[0].timeline.unit:
            raise UsageError(f"{both} count epochs and steps. Plot them apart.")
        if metric.startswith("val_") and not any(n.startswith("val_") for n in runs.measures):
            raise UsageError(f"{name} had no folds, so it has no {metric}. Use a train_ metric.")
        choose("metric", metric, dict.fromkeys(runs.measures))
        for axis in by:
            choose("axis", axis, runs.settings)


def _spread(values: np.ndarray) -> np.ndarray:
    """The 10th, 50th and 90th percentiles over the seeds, which are the first axis.

    Seeds that stayed finite are used alone. If there are none, each counts until it ends.
    """
    is_finite = np.isfinite(values)
    if (is_whole := is_finite.reshape(len(values), -1).all(1)).any():
        return np.percentile(values[is_whole], [10, 50, 90], axis=0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # All may be NaN.
        return np.nanpercentile(np.where(is_finite, values, np.nan), [10, 50, 90], axis=0)


def _label(values: dict[str, Any]) -> str:
    rest, parts = dict(values), []
    if "method" in rest:
        parts.append(style.method_label(rest.pop("method"), rest.pop("hidden", "0")))
    for name, value in rest.items():
        if name in (*FAMILY, "activation"):
            parts += [] if value == "none" and parts else [style.plain(value)]
        else:
            shown = f"{value:g}" if isinstance(value, float) else value
            parts.append(style.plain(f"{name} {shown}"))
    return ", ".join(parts)
