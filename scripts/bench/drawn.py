"""Workloads drawn at random, so that there are always shapes that nobody has tuned to."""

import dataclasses
import itertools
import math
import random

from bench.workloads import WORKLOADS, Workload

# Each draw is cut to about this many multiply-adds in its forward passes.
_WORK = 3e9
# Beyond its arithmetic, what one row of one run costs in those units, and what one step costs.
_ROW, _STEP = 100, 10_000


def find(name: str) -> Workload:
    """A workload by its name, or a draw by its number."""
    return draw(int(name)) if name.isdecimal() else WORKLOADS[name]


def draw(number: int) -> Workload:
    """The same number always gives the same workload. Sizes are uniform in their logarithm."""
    source = random.Random(number)
    while True:
        work = _candidate(source)
        weights = sum(math.prod(pair) for pair in itertools.pairwise(work.sizes))
        # From zero weights on full batches every seed is the same run, which is trained once.
        seeds = work.seeds if work.batch or work.hidden else 1
        runs = work.rates * seeds * max(work.folds, 1)
        steps = math.ceil(work.rows / (work.batch or work.rows))
        cost = runs * (work.rows * (weights + _ROW) + 10 * steps * weights) + steps * _STEP
        # Plain JAX holds every run's activations on all the rows at once.
        held = max(work.rows * work.features, runs * work.rows * sum(work.sizes[1:]))
        fewest = 2 if work.batch else 20
        if (
            fewest <= _WORK / cost <= 2000
            and held < 5e7
            and max(work.batch, work.classes) < work.rows // 2
        ):
            return dataclasses.replace(work, epochs=int(_WORK / cost))


def describe(work: Workload) -> str:
    parts = [
        f"{work.rows} rows",
        "-".join(map(str, work.sizes)),
        work.method,
        work.optimizer,
        f"batch {work.batch or 'full'}",
        f"{work.epochs} epochs",
        f"{work.rates} × {work.seeds}",
        *["float64"] * (work.dtype == "float64"),
        *["curves"] * work.curves,
        *["folds"] * bool(work.folds),
    ]
    return ", ".join(parts)


def _candidate(source: random.Random) -> Workload:
    def size(low: int, high: int) -> int:
        return round(math.exp(source.uniform(math.log(low), math.log(high))))

    classes = source.choice([2, 2, 3, size(4, 30)])
    return Workload(
        rows=5 * size(4, 200_000),
        features=size(1, 5000),
        method=source.choice(["hinge", "log", "softmax"]),
        batch=source.choice([0, 1, size(2, 32), size(16, 512)]),
        epochs=1,
        rates=size(1, 128),
        seeds=size(1, 64),
        classes=classes,
        hidden=tuple(size(2, 256) for _ in range(source.choice([0, 0, 0, 1, 1, 2, 4]))),
        activation=source.choice(["relu", "tanh"]),
        optimizer=source.choice(["sgd", "sgd", "momentum", "adam", "adam", "rmsprop"]),
        rate_range=(1e-3, 1e-2),
        dtype=source.choice(["float32"] * 4 + ["float64"]),
        folds=source.choice([0, 0, 0, 5]),
        curves=source.random() < 0.3,
    )
