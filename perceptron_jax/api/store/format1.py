"""Migrating a folder of format 1, whose only table is a `runs.csv` that users may re-save.

Its rows carry no number, so the order of `curves.npz` is worked out from `config.flags`, and then
confirmed against the last point of every curve.
"""

import contextlib
import csv
import itertools
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_jax.analysis.families import group
from perceptron_jax.api.store.arrays import read_arrays
from perceptron_jax.names import METRICS, STATUSES
from perceptron_jax.results.groups import Group
from perceptron_jax.results.results import Results, Scoring, Timeline
from perceptron_jax.rows.dataset import labels_from_names

_TEXT = ("method", "hidden", "activation", "optimizer")
_NUMBERS = ("batch_size", "learning_rate", "l2", "l1", "init_scale", "momentum")
_AXES = (*_TEXT, *_NUMBERS)
# The axes from the slowest to the fastest, within a group of methods that were trained together.
_NESTING = ("hidden", "optimizer", "batch_size", "activation", "method", *_NUMBERS[1:])
_PREFERENCE = {"log": 0, "softmax": 0, "hinge": 1, "mse": 1, "perceptron": 2, "trick": 3}


def upgrade_model(content: dict[str, Any]) -> dict[str, Any]:
    """The content of `model.json`, with what later formats state."""
    activation = content["setting"]["activation"].replace("none", "tanh")
    link = {"log": "sigmoid", "softmax": "softmax"}.get(content["setting"]["method"])
    return content | {
        "labels": labels_from_names(content["classes"]),
        "link": link,
        "model": {"name": "perceptron", "activation": activation},
        "example": None,
    }


def read_runs(folder: Path, summary: dict[str, Any], scoring: Scoring) -> Results:
    curves, params = read_arrays(folder / "curves.npz"), read_arrays(folder / "params.npz")
    epochs = curves.pop("epochs")
    columns = _read_columns(folder, summary, curves)
    shape = (len(columns["seed"]), 1, *columns["seed"].shape[1:])
    names, codes = np.unique(columns["status"], return_inverse=True)
    columns["status"] = np.array([STATUSES.index(name) for name in names], np.int8)[codes]
    results = [name for name in ("status", "epochs_run", *METRICS) if name in columns]
    arrays = {name: columns[name].reshape(shape) for name in results}
    arrays |= {f"curves/{name}": curve.reshape(*shape, -1) for name, curve in curves.items()}
    params = {name: array.reshape(*shape, *array.shape[1:]) for name, array in params.items()}
    settings = {name: columns[name][:, 0, 0] for name in _AXES}
    settings["model"] = settings["hidden"]
    if len(set(settings["activation"]) - {"none"}) > 1:
        named = np.char.add(np.char.add(settings["hidden"], " "), settings["activation"])
        settings["model"] = np.where(settings["hidden"] == "0", "0", named)

    is_trick, classes = settings["method"] == "trick", summary["data"]["classes"]
    outputs = np.where((classes > 2) | (settings["method"] == "softmax"), classes, 1)
    takes = dict.fromkeys(("method", "model", "optimizer", *_NUMBERS), np.ones(len(is_trick), bool))
    takes |= dict.fromkeys(("optimizer", "batch_size", "l2", "l1"), ~is_trick)
    takes["momentum"] = np.isin(settings["optimizer"], ("momentum", "nesterov"))
    axes, positions = {}, {}
    for name, taken in takes.items():
        if taken.any() and len((numbered := group([settings[name][taken]]))[1]) > 1:
            axes[name] = settings[name][taken][numbered[1]]
            positions[name] = np.full(len(taken), -1)
            positions[name][taken] = numbered[0]

    groups = []
    starts = group([outputs, *(settings[name] for name in ("model", "optimizer", "batch_size"))])[1]
    for first, end in zip(starts, [*starts[1:], len(is_trick)], strict=True):
        own = {name: array[first:end] for name, array in arrays.items()}
        hidden = [int(width) for width in settings["hidden"][first].split("x") if width != "0"]
        widths, weights = [summary["data"]["features"], *hidden, outputs[first]], 0
        for depth, (fan_in, fan_out) in enumerate(itertools.pairwise(widths)):
            own[f"params/{depth}/b"] = params[f"b{depth}"][first:end, ..., :fan_out]
            own[f"params/{depth}/w"] = params[f"w{depth}"][first:end, ..., :fan_out, :fan_in]
            weights += (fan_in + 1) * fan_out
        facts = {"weights": weights, "preference": _PREFERENCE, "contends": True}
        facts["seeds_differ"] = bool(np.ptp(own["train_loss"], axis=2).any())
        taken_here = {name: p[first:end] for name, p in positions.items() if p[first] >= 0}
        constants = {name: column[first].item() for name, column in settings.items()}
        groups.append(Group(constants, taken_here, own, facts))
    seeds, folds = columns["seed"][0, :, 0], np.arange(shape[3])
    axes |= {"seed": seeds, "fold": folds} if summary["sweep"]["folds"] else {"seed": seeds}
    repeats = {"dataset": np.arange(1), "seed": seeds, "fold": folds}
    return Results(axes, Timeline(epochs), repeats, groups, scoring)


def _read_columns(
    folder: Path, summary: dict[str, Any], curves: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The columns of `runs.csv` as [settings, seeds, folds], in the order of `curves`."""
    rows = _read_rows(folder / "runs.csv", [*_NUMBERS, "seed", "fold", "epochs_run", *curves])
    sweep = summary["sweep"]
    if len(rows) != sweep["runs"]:
        raise ValueError(f"runs.csv has {len(rows):,} of the sweep's {sweep['runs']:,} runs")
    for order in _orders(folder, rows, summary["data"]["classes"]):
        block = rows[order].reshape(-1, sweep["seeds"], max(sweep["folds"], 1))
        is_block = all((block[name] == block[name][:, :1, :1]).all() for name in _AXES)
        if is_block and all(_agree(block[name].ravel(), curves[name][:, -1]) for name in curves):
            kinds = dict.fromkeys(_TEXT, str) | dict.fromkeys(("batch_size", "seed"), int)
            kinds |= {"epochs_run": int, "status": str}
            return {name: block[name].astype(kinds.get(name, float)) for name in rows.dtype.names}
    raise ValueError("the rows of runs.csv do not match curves.npz")


def _read_rows(path: Path, numbers: list[str]) -> Any:
    with path.open(encoding="utf-8-sig") as file, warnings.catch_warnings(action="ignore"):
        first = file.readline()
        separator = max(",;\t", key=first.count)
        header = next(csv.reader([first], delimiter=separator))
        texts = [*_TEXT, "status"]
        return np.loadtxt(
            (line for line in file if line.strip(",;\t\n")),
            [*((name, "O") for name in texts), *((name, "f8") for name in numbers)],
            comments=None,
            delimiter=separator,
            quotechar='"',
            usecols=[header.index(name) for name in (*texts, *numbers)],
            converters={header.index(name): _number for name in numbers},
            ndmin=1,
        )


def _number(cell: str) -> float:
    return float(cell.replace(",", ".") or "nan")


def _orders(folder: Path, rows: Any, classes: int) -> Iterator[np.ndarray]:
    """The order that `config.flags` implies, and then the present one, in case that was edited."""
    with contextlib.suppress(OSError, ValueError):
        text = (folder / "config.flags").read_text(encoding="utf-8-sig")
        listed = dict(re.findall(r"^--(\w+)=(.+)$", text, re.MULTILINE))
        group = np.select(
            [rows["method"] == "trick", (rows["method"] == "softmax") & (classes == 2)], [-1, 1]
        )
        places = [_places(rows[name], listed.get(name, "0").split(",")) for name in _NESTING]
        yield np.lexsort([rows["fold"], rows["seed"], *reversed(places), group])
    yield np.arange(len(rows))


def _places(column: np.ndarray, listed: list[str]) -> np.ndarray:
    """Each value's place in a flag's list, or for a rounded number that of the nearest."""
    values, which = np.unique(column, return_inverse=True)
    if column.dtype == object:
        return np.array([listed.index(v) if v in listed else 0 for v in values])[which]
    numbers = np.array(listed, float)
    rising = np.argsort(numbers)
    middles = (numbers[rising][1:] + numbers[rising][:-1]) / 2
    return rising[np.searchsorted(middles, values)][which]


def _agree(final: np.ndarray, last: np.ndarray) -> bool:
    finite = np.isfinite(last)
    return np.allclose(final[finite], last[finite], rtol=1e-4, atol=1e-6)
