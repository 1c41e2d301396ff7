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
from perceptron_jax.results.groups import REPEATS, Group
from perceptron_jax.results.results import Results, Scoring, Timeline

FILES = ("runs.npz", "curves.npz", "params.npz")


def write_runs(folder: Path, runs: Results) -> None:
    """Each array has a row for each run, in the order of `runs.csv`."""
    columns = runs.columns()
    first = [*runs.settings, "seed", "fold", "status", runs.timeline.run_column, *METRICS]
    empty = np.broadcast_to(np.nan, len(columns["status"]))
    write_csv(folder / "runs.csv", {n: columns.get(n, empty) for n in (*first, *runs.scalars)})
    del columns

    # For each file and name in it, each group's rows by the number of its first run.
    blocks: dict[str, dict[str, dict[int, np.ndarray]]] = {file: {} for file in FILES}
    head = {f".axis/{name}": values for name, values in (runs.axes | runs.repeats).items()}
    described, count = [], 0
    for number, group in enumerate(runs.groups):
        entries, runs_in_group = {}, group.arrays["status"].size
        for name, array in group.arrays.items():
            # NumPy's format has no bfloat16 or float8, which float32 holds exactly.
            array = array.astype(np.float32) if array.dtype.kind == "V" else array
            file, stored = _place_of(name, "hidden" in group.constants)
            rows, others = (
                array.reshape(runs_in_group, *array.shape[4:]),
                blocks[file].get(stored, {}),
            )
            if any((a.ndim, a.dtype.kind) != (rows.ndim, rows.dtype.kind) for a in others.values()):
                stored += f"@{number}"
            blocks[file].setdefault(stored, {})[count] = rows
            entries[name] = (stored, rows.shape[1:])
        head |= {f".positions/{number}/{name}": p for name, p in group.positions.items()}
        about = {"settings": len(group), "constants": group.constants, "facts": group.facts}
        described.append(about | {"positions": list(group.positions), "arrays": entries})
        count += runs_in_group
    if runs.scoring.worst is not None:
        head[".worst"] = runs.scoring.worst
    layout = json.dumps({"axes": list(runs.axes), "statuses": STATUSES, "groups": described})
    heads: Any = ({".layout": layout, **head}, {runs.timeline.units: runs.timeline.points}, {})
    for file, own in zip(FILES, heads, strict=True):
        padded = ((name, _padded(parts, count)) for name, parts in blocks[file].items())
        write_arrays(folder / file, own.items(), padded)


def read_runs(folder: Path, scoring: Scoring, is_union: bool) -> Results:
    """The arrays of a folder of format 2 or later. `runs.npz` completes the `scoring`."""
    files = {file: read_arrays(folder / file) for file in FILES}
    head = files["runs.npz"]
    layout = json.loads(head[".layout"].item())
    repeats = {name: head[f".axis/{name}"] for name in REPEATS}
    codes = np.array([STATUSES.index(name) for name in layout["statuses"]], np.int8)
    head["status"] = codes[head["status"]]
    groups, first = [], 0
    for number, entry in enumerate(layout["groups"]):
        shape, arrays = (entry["settings"], *map(len, repeats.values())), {}
        rows = slice(first, first := first + int(np.prod(shape)))
        for name, (stored, own) in entry["arrays"].items():
            padded = files[_place_of(name, False)[0]][stored]
            arrays[name] = padded[rows, *map(slice, own)].reshape(*shape, *own)
        positions = {name: head[f".positions/{number}/{name}"] for name in entry["positions"]}
        groups.append(Group(entry["constants"], positions, arrays, entry["facts"]))
    _check_length(folder / "runs.csv", first)
    axes = {name: head[f".axis/{name}"] for name in layout["axes"]}
    unit = "epoch" if "epochs" in files["curves.npz"] else "step"
    timeline = Timeline(files["curves.npz"][f"{unit}s"], unit)
    scoring = scoring._replace(worst=head.get(".worst"))
    return Results(axes, timeline, repeats, groups, scoring, is_union)


def _place_of(name: str, is_perceptron: bool) -> tuple[str, str]:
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
