"""`Runs` as files: `runs.csv` for people, and `runs.npz`, `curves.npz` and `params.npz`."""

import json
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_jax.names import METRICS, STATUSES
from perceptron_jax.report.text import write_csv
from perceptron_jax.sweep.groups import Group
from perceptron_jax.sweep.runs import Runs

FILES = ("runs.npz", "curves.npz", "params.npz")


def write_runs(folder: Path, runs: Runs) -> None:
    """Each array has a row for each run, in the order of `runs.csv`."""
    columns = runs.columns()
    first = [*runs.settings, "seed", "fold", "status", "epochs_run", *METRICS]
    empty = np.broadcast_to(np.nan, len(columns["status"]))
    write_csv(folder / "runs.csv", {n: columns.get(n, empty) for n in (*first, *runs.scalars)})
    del columns

    blocks: dict[tuple[str, str], dict[int, np.ndarray]] = {}
    described, count = [], 0
    for number, group in enumerate(runs.groups):
        entries = {}
        for name, array in group.arrays.items():
            file, stored = place_of(name, group.constants.get("hidden") is not None)
            rows = array.reshape(-1, *array.shape[4:])
            others = blocks.get((file, stored), {}).values()
            if any((a.ndim, a.dtype.kind) != (rows.ndim, rows.dtype.kind) for a in others):
                stored += f"@{number}"
            blocks.setdefault((file, stored), {})[count] = rows
            entries[name] = (stored, rows.shape[1:])
        positions = list(group.positions)
        described.append(
            {
                "settings": len(group),
                "constants": group.constants,
                "facts": group.facts,
                "positions": positions,
                "arrays": entries,
            }
        )
        count += group.arrays["status"].size
    layout = {"axes": list(runs.axes), "statuses": STATUSES, "groups": described}
    heads: dict[str, dict[str, Any]] = {file: {} for file in FILES}
    heads["curves.npz"]["epochs"] = runs.epochs
    heads["runs.npz"] = {
        ".layout": json.dumps(layout),
        **{f".axis/{name}": values for name, values in (runs.axes | runs.repeats).items()},
        **{
            f".positions/{n}/{name}": p
            for n, g in enumerate(runs.groups)
            for name, p in g.positions.items()
        },
    }
    if runs.source.scoring.worst is not None:
        heads["runs.npz"][".worst"] = runs.source.scoring.worst
    for file, head in heads.items():
        own = (
            (name, _padded(parts, count)) for (home, name), parts in blocks.items() if home == file
        )
        write_arrays(folder / file, head.items(), own)


def read_runs(folder: Path, source_for: Any) -> Runs:
    """`source_for(worst)` gives their `source`."""
    files = {file: read_arrays(folder / file) for file in FILES}
    head = files["runs.npz"]
    layout = json.loads(head[".layout"].item())
    repeats = {name: head[f".axis/{name}"] for name in ("dataset", "seed", "fold")}
    head["status"] = np.array([STATUSES.index(name) for name in layout["statuses"]], np.int8)[
        head["status"]
    ]
    groups, first = [], 0
    for number, entry in enumerate(layout["groups"]):
        shape = (entry["settings"], *map(len, repeats.values()))
        rows = slice(first, first := first + int(np.prod(shape)))
        arrays = {
            name: files[place_of(name, False)[0]][stored][(rows, *map(slice, own))].reshape(
                *shape, *own
            )
            for name, (stored, own) in entry["arrays"].items()
        }
        positions = {name: head[f".positions/{number}/{name}"] for name in entry["positions"]}
        groups.append(Group(entry["constants"], positions, arrays, entry["facts"]))
    _check_length(folder / "runs.csv", first)
    axes = {name: head[f".axis/{name}"] for name in layout["axes"]}
    return Runs(
        axes, files["curves.npz"]["epochs"], repeats, groups, source_for(head.get(".worst"))
    )


def place_of(name: str, is_perceptron: bool) -> tuple[str, str]:
    """The file that holds an array, and its name there."""
    head, _, rest = name.partition("/")
    if head == "params":
        return "params.npz", weight_name(rest) if is_perceptron else rest or head
    return ("curves.npz", rest) if head == "curves" else ("runs.npz", name)


def weight_name(path: str) -> str:
    """A perceptron's `0/w` is saved as `w0`."""
    return re.sub(r"(\d+)/([wb])", r"\2\1", path)


def write_arrays(path: Path, *named: Iterable[tuple[str, Any]]) -> None:
    """As `np.savez`, but under any names, and holding one array at a time."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in (pair for pairs in named for pair in pairs):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asarray(array), allow_pickle=False)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
            return dict(saved)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # zipfile and NumPy have many ways to say that bytes are wrong.
        raise ValueError(f"{path.name} is damaged") from error


def _padded(blocks: dict[int, np.ndarray], count: int) -> np.ndarray:
    """One array from blocks of rows by their first row, with NaN where a block is smaller."""
    first = next(iter(blocks.values()))
    if len(first) == count:
        return first
    widest = np.max([block.shape[1:] for block in blocks.values()], axis=0).astype(int)
    dtype = np.result_type(*blocks.values())
    padded = np.full((count, *widest), np.nan if dtype.kind == "f" else 0, dtype)
    for start, block in blocks.items():
        padded[(slice(start, start + len(block)), *map(slice, block.shape[1:]))] = block
    return padded


def _check_length(path: Path, runs: int) -> None:
    """Someone who deleted rows must not take the figures for those of the rows that are left."""
    with path.open(encoding="utf-8", errors="replace") as file:
        rows = max(sum(1 for line in file if line.strip(",;\t\n")) - 1, 0)
    if rows < runs:
        raise ValueError(f"runs.csv has {rows:,} of the sweep's {runs:,} runs")
