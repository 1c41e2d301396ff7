"""Does the reported score, with its 95% interval, hold for the saved model on fresh rows?

    python scripts/calibration.py [--repeats=60] [--kinds=plain,tiny] [--default]

Each repeat draws a table and fresh rows from one source, and runs `sweep` with the fresh rows as
test data. The result is the table in docs/validation.md.
"""

import argparse
import contextlib
import csv
import io
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from perceptron_jax import cli

Columns = dict[str, np.ndarray]

GRID = "--hidden=0,16 --learning_rate=0.01,0.03,0.1 --seeds=1 --epochs=40 --eval_every=0"
ROWS, FRESH = 400, 5000


class Kind(NamedTuple):
    """A source of tables. The first `rows` that `draw` gives are swept, and the rest are fresh."""

    draw: Callable[[Generator, int], Columns]
    classes: bool
    rows: int = ROWS
    fresh: int = FRESH
    flags: str = ""


def table(x: np.ndarray, y: np.ndarray, **more: np.ndarray) -> Columns:
    return {**more, **{f"x{j}": column for j, column in enumerate(x.T)}, "y": y}


def target(random: Generator, x: np.ndarray) -> np.ndarray:
    return x[:, 0] - x[:, 1] + x[:, 2] / 2 + random.normal(size=len(x))


def plain(random: Generator, rows: int, columns: int = 5) -> Columns:
    x = random.normal(size=(rows, columns))
    return table(x, target(random, x))


def wide(random: Generator, rows: int) -> Columns:
    return plain(random, rows, 150)


def noise(random: Generator, rows: int) -> Columns:
    return plain(random, rows) | {"y": random.normal(size=rows)}


def categorical(random: Generator, rows: int) -> Columns:
    town, shop = random.integers(12, size=rows), random.integers(3, size=rows)
    y = 1.5 * random.normal(size=12)[town] + shop - 1 + random.normal(size=rows)
    return table(np.char.add("c", np.c_[town, shop].astype(str)), y)


def duplicated(random: Generator, rows: int) -> Columns:
    """The swept rows are 100 records, each four times. Fresh rows are other records."""
    source = np.r_[np.arange(ROWS) % 100, ROWS:rows]
    return {name: column[source] for name, column in plain(random, rows, 20).items()}


def imbalanced(random: Generator, rows: int) -> Columns:
    columns = plain(random, rows)
    return columns | {"y": columns["y"] - 3}


def skewed(random: Generator, rows: int) -> Columns:
    x = random.lognormal(size=(rows, 5))
    return table(x, target(random, x))


def skewed_curved(random: Generator, rows: int) -> Columns:
    """The target follows the logarithms, so rare large values are predicted badly."""
    x = random.normal(size=(rows, 5))
    return table(np.exp(x), target(random, x))


def skewed_wave(random: Generator, rows: int) -> Columns:
    """A line along a long tail, and a wave that only a network can follow."""
    x = np.c_[random.lognormal(size=rows), random.uniform(-3, 3, rows)]
    return table(x, x[:, 0] + np.sin(2 * x[:, 1]) + 0.3 * random.normal(size=rows))


def lone_labels(random: Generator, rows: int) -> Columns:
    """Two classes, and three swept rows that each have a label of their own."""
    columns = plain(random, rows)
    labels = np.where(columns["y"] > 0, "yes", "no")
    labels[:3] = "a", "b", "c"
    return columns | {"y": labels}


def grouped(random: Generator, rows: int, size: int = 10) -> Columns:
    """Groups of `size` rows, which are alike in their features and share part of their noise."""
    group = np.arange(rows) // size
    x = random.normal(size=(rows, 5))[group] + 0.3 * random.normal(size=(rows, 5))
    return table(x, target(random, x) + random.normal(size=rows)[group], g=group)


def weighted(random: Generator, rows: int) -> Columns:
    return {"w": random.lognormal(size=rows)} | plain(random, rows)


def dated(random: Generator, rows: int) -> Columns:
    return {"day": np.datetime64("2000-01-01") + np.arange(rows)} | plain(random, rows)


def series(random: Generator, rows: int, memory: float) -> Columns:
    """Features and noise that each keep `memory` of their value from one day to the next."""
    values = random.normal(size=(rows, 6))
    for day in range(1, rows):
        values[day] += memory * values[day - 1]
    x = values[:, :5]
    return dated(random, rows) | table(x, target(random, x) + values[:, 5])


KINDS = {
    "plain": Kind(plain, True),
    "plain_regression": Kind(plain, False),
    "random_labels": Kind(noise, True),
    "categorical": Kind(categorical, True),
    "duplicated": Kind(duplicated, True, fresh=2000),
    "imbalanced": Kind(imbalanced, True),
    "skewed": Kind(skewed, False),
    "skewed_curved": Kind(skewed_curved, False),
    "skewed_wave": Kind(skewed_wave, False),
    "lone_labels": Kind(lone_labels, True, rows=60),
    "tiny": Kind(plain, True, rows=30),
    "tiny_regression": Kind(plain, False, rows=30),
    "wide": Kind(wide, True, rows=100, fresh=1000),
    "grouped": Kind(grouped, False, flags="--group=g"),
    "eight_groups": Kind(lambda random, rows: grouped(random, rows, 50), False, flags="--group=g"),
    "weighted": Kind(weighted, False, flags="--weight=w"),
    "dated": Kind(dated, False),
    "autocorrelated": Kind(lambda random, rows: series(random, rows, 0.9), False),
    "random_walks": Kind(lambda random, rows: series(random, rows, 1), False, fresh=ROWS // 5),
}


def repeat(
    kind: Kind, seed: int, folder: Path, is_default: bool
) -> tuple[float, float, float, float]:
    """The reported score, the ends of its interval, and the score on fresh rows."""
    columns = kind.draw(np.random.default_rng(seed), kind.rows + kind.fresh)
    if kind.classes and columns["y"].dtype == float:
        columns["y"] = np.where(columns["y"] > 0, "yes", "no")
    cells = [(c.round(5) if c.dtype == float else c).tolist() for c in columns.values()]
    lines = list(zip(*cells, strict=True))
    for name, rows in (("table", lines[: kind.rows]), ("fresh", lines[kind.rows :])):
        with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(columns), *rows])
    grid = "" if is_default else f"--method={'hinge,log' if kind.classes else 'mse'} {GRID}"
    flags = f"{grid} {kind.flags}".split()
    files = [f"--data={folder}/table.csv", f"--test_data={folder}/fresh.csv", f"--out={folder}/out"]
    with contextlib.redirect_stdout(io.StringIO()):
        if status := cli.run(["sweep", "--nofigures", "--overwrite", *flags, *files]):
            raise SystemExit(status)
    best = json.loads((folder / "out" / "summary.json").read_bytes())["best"]
    return best["score"], best["interval"][0], best["interval"][1], best["test_score"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=60)
    parser.add_argument("--kinds", default=",".join(KINDS))
    parser.add_argument("--default", action="store_true", help="use the default sweep")
    arguments = parser.parse_args()
    print("| Kind | Score | Repeats | Reported | Fresh | Width | Coverage | Fresh below |")
    print("|---" * 8 + "|")
    for name in arguments.kinds.split(","):
        kind = KINDS[name]
        with tempfile.TemporaryDirectory() as folder:
            outcomes = [
                repeat(kind, seed, Path(folder), arguments.default)
                for seed in range(arguments.repeats)
            ]
        score, low, high, fresh = np.array(outcomes).T
        print(
            f"| `{name}` | {'accuracy' if kind.classes else 'R²'} | {len(score)} | "
            f"{score.mean():.3f} | {fresh.mean():.3f} | {np.median(high - low):.3f} | "
            f"{np.mean((low <= fresh) & (fresh <= high)):.0%} | {np.mean(fresh < low):.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
