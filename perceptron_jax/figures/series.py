"""Joining saved sweeps on the same data, and dividing their runs into the lines of a figure."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from perceptron_jax.analysis.families import group
from perceptron_jax.errors import UsageError, choose
from perceptron_jax.figures.style import method_label, method_style, plain, series_style
from perceptron_jax.names import AXES, DIVERGED, METRICS, STATUSES
from perceptron_jax.results.folder import Results

MOST_SERIES = 12


@dataclasses.dataclass(frozen=True)
class Series:
    """The runs that share the values of the `by` axes.

    Attributes:
        rates: the learning rates tried, rising. At each, the best of any other axes is shown.
        middle: the metric's median over seeds at each rate, NaN if all runs diverged there.
        band: its 10th and 90th percentiles, as [2, rates].
        diverged: whether any run diverged at each rate.
        statuses: how many runs ended each way, as [rates, statuses], over all the other axes.
        best_rate: the rate of the best setting, whose history `curve` and `curve_band` give.
    """

    label: str
    style: dict[str, Any]
    rates: np.ndarray
    middle: np.ndarray
    band: np.ndarray
    diverged: np.ndarray
    statuses: np.ndarray
    best_rate: float
    merit: float
    epochs: np.ndarray
    curve: np.ndarray
    curve_band: np.ndarray


def default_metric(sweeps: Sequence[Results]) -> str:
    return (
        "val_score" if all("val_score" in sweep.tables.runs for sweep in sweeps) else "train_score"
    )


def split(sweeps: Sequence[Results], metric: str, by: Sequence[str] = ()) -> list[Series]:
    """One series for each combination of the `by` axes; by default, for each family.

    Sweeps that agree in everything but their grids and seeds are pooled. Others are kept apart
    under their folders' names.
    """
    _check(sweeps, metric, by)
    kinds = [
        repr((s.summary["sweep"]["shared"], s.summary["sweep"]["folds"], s.tables.epochs.tolist()))
        for s in sweeps
    ]
    settings = {name: np.concatenate([s.tables.settings[name] for s in sweeps]) for name in AXES}
    sizes = [len(sweep.tables.settings["method"]) for sweep in sweeps]
    settings["sweep"] = np.repeat([kinds.index(kind) for kind in kinds], sizes)
    setting_of_row, first_rows = group(list(settings.values()))
    settings = {name: column[first_rows] for name, column in settings.items()}

    # A trial is one setting with one seed, averaged over its folds.
    seeds = [len(sweep.tables.seeds) for sweep in sweeps]
    setting = np.repeat(setting_of_row, np.repeat(seeds, sizes))
    seed = np.concatenate([np.tile(s.tables.seeds, n) for s, n in zip(sweeps, sizes, strict=True)])
    status = [sweep.tables.runs["status"] for sweep in sweeps]
    value = np.concatenate([s.tables.runs[metric].mean(2).ravel() for s in sweeps])
    ends = np.concatenate([_count(codes) for codes in status])
    value[ends[:, DIVERGED] > 0] = np.nan
    trials = np.unique(setting * 2**32 + seed, return_index=True)[1]  # by setting, without repeats
    starts = np.searchsorted(setting[trials], np.arange(len(first_rows)))
    statuses = np.add.reduceat(ends[trials], starts, dtype=np.int64)
    sign = 1 if metric.endswith("score") else -1
    merit = np.add.reduceat(np.nan_to_num(sign * value[trials], nan=-1e30), starts)
    merit /= np.diff([*starts, len(trials)])
    offsets = np.cumsum([0, *np.multiply(sizes, seeds)])

    def trials_of(index: int) -> np.ndarray:
        return trials[starts[index] : starts[index + 1] if index + 1 < len(starts) else None]

    def history(trial: int) -> np.ndarray:
        number = np.searchsorted(offsets, trial, "right") - 1
        return (
            sweeps[number]
            .tables.curves[metric][divmod(trial - offsets[number], seeds[number])]
            .mean(0)
        )

    keys = [*(by or ("method", "hidden", "optimizer")), "sweep"]
    member = group([settings[name] for name in keys])[0]
    ranked = np.argsort(-merit, kind="stable")
    leaders = np.sort(
        ranked[np.sort(np.unique(member[ranked], return_index=True)[1])][:MOST_SERIES]
    )
    series = []
    for place, best in enumerate(leaders[np.argsort(member[leaders])]):
        rows = ranked[member[ranked] == member[best]]
        rates, first, rate_of = np.unique(settings["learning_rate"][rows], True, True)
        shown = _thinned(len(rates))
        spread = np.array([_spread(value[trials_of(row)]) for row in rows[first[shown]]]).T
        by_rate = np.zeros((len(rates), len(STATUSES)), int)
        np.add.at(by_rate, rate_of, statuses[rows])
        chosen = trials_of(best)[:1000]
        curve = _spread(np.array([history(trial) for trial in chosen]))
        values = {name: settings[name][best].item() for name in keys}
        source = sweeps[values["sweep"]]
        label = _label(values, settings, source.name if len(set(kinds)) > 1 else None)
        is_family = (
            not by and len(set(kinds)) == 1 and len(set(settings["optimizer"]) - {"none"}) < 2
        )
        style = series_style(place)
        if is_family or (list(by) == ["method"] and len(set(kinds)) == 1):
            style = method_style(values["method"], values.get("hidden", "0"))
        series.append(
            Series(
                *(label, style, rates[shown], spread[1], spread[::2]),
                *(by_rate[shown, DIVERGED] > 0, by_rate[shown]),
                *(float(settings["learning_rate"][best]), float(merit[best])),
                *(source.tables.epochs, curve[1], curve[::2]),
            )
        )
    return series


def _check(sweeps: Sequence[Results], metric: str, by: Sequence[str]) -> None:
    choose("metric", metric, dict.fromkeys(METRICS))
    for name in by:
        choose("axis", name, dict.fromkeys(AXES))
    for sweep in sweeps:
        if sweep.summary["data"]["sha256"] != sweeps[0].summary["data"]["sha256"]:
            raise UsageError(
                f"{sweeps[0].name} and {sweep.name} are sweeps on different data. Plot them apart."
            )
        if metric not in sweep.tables.runs:
            raise UsageError(
                f"{sweep.name} had no folds, so it has no {metric}. Use a train_ metric."
            )


def _count(status: np.ndarray) -> np.ndarray:
    """[trials, statuses] from [settings, seeds, folds]."""
    counts = [(status == code).sum(2, dtype=np.int32).ravel() for code in range(len(STATUSES))]
    return np.stack(counts, axis=1)


def _thinned(count: int, most: int = 128) -> np.ndarray:
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def _spread(values: np.ndarray) -> np.ndarray:
    """The 10th, 50th and 90th percentiles over the seeds, the first axis, that stayed finite."""
    values = values[np.isfinite(values).reshape(len(values), -1).all(1)]
    if not len(values):
        return np.full((3, *values.shape[1:]), np.nan)
    return np.percentile(values, [10, 50, 90], axis=0)


def _label(values: dict[str, Any], settings: dict[str, np.ndarray], sweep: str | None) -> str:
    parts = []
    if "method" in values:
        parts.append(method_label(values["method"], values.get("hidden", "0")))
    for name, value in values.items():
        if name == "optimizer" and "method" in values:
            is_told = value == "none" or len(set(settings[name]) - {"none"}) < 2
            parts += [] if is_told else [value]
        elif name not in ("method", "sweep") and not (name == "hidden" and "method" in values):
            parts.append(f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}")
    return ", ".join(parts) + ("" if sweep is None else f" ({plain(sweep, 16)})")
