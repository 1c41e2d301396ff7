"""Counting the Boolean functions that a perceptron can learn.

Each truth table is one data set of a single sweep. A function of fewer inputs is one that
ignores the rest, so the same sweep counts those too. The counts are sequence A000609 of the
OEIS, and the functions themselves are compared with a search over whole-number weights.
"""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

import perceptron_jax as pj
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims

_A000609 = (4, 14, 104, 1882)


def truth_tables(inputs: int) -> tuple[NDArray, NDArray]:
    """Return every row of ±1 inputs, and every function's outputs as [functions, rows].

    The output of function number f on row r is bit r of f.
    """
    rows = np.arange(2**inputs)
    x = 2 * (rows[:, None] >> np.arange(inputs) & 1) - 1
    return x, np.arange(2 ** len(rows))[:, None] >> rows & 1


def run(config: Config) -> Numbers:
    x, y = truth_tables(config.inputs)
    runs = pj.run_sweep(
        x, y, method="trick", learning_rate=1, epochs=config.epochs, order="fixed", eval_every=0
    ).sel(seed=0)

    values = range(-config.largest_weight, config.largest_weight + 1)
    planes = np.array(list(itertools.product(values, repeat=config.inputs + 1)))
    scores = planes[:, :-1] @ x.T + planes[:, -1:]
    outputs = scores[(scores != 0).all(axis=1)] > 0
    return {
        "separated": runs.status == "separated",
        "epochs_run": runs.epochs_run,
        "found_by_search": np.unique(outputs @ 2 ** np.arange(len(x))),
    }


def check(numbers: Numbers, config: Config) -> Claims:
    for inputs, count in enumerate(_counts(numbers, config), 1):
        claim = f"separable functions among the {2**2**inputs:,} of {inputs} input(s)"
        yield claims.equal(claim, _A000609[inputs - 1], count)
    differ = np.setxor1d(np.flatnonzero(numbers["separated"]), numbers["found_by_search"])
    yield claims.equal("functions on which the trick and the search disagree", 0, len(differ))


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    sheet.table(
        "Boolean functions that the trick separates.",
        ["inputs", "functions", "separated", "A000609", "share"],
        [
            [n, f"{2**2**n:,}", f"{count:,}", f"{_A000609[n - 1]:,}", f"{count / 2**2**n:.1%}"]
            for n, count in enumerate(_counts(numbers, config), 1)
        ],
    )
    separated, rows = numbers["separated"], 2**config.inputs
    ones = np.arange(rows + 1)
    caption = (
        f"All {len(separated):,} functions of {config.inputs} inputs. Left: how many there are "
        "with each number of rows whose output is 1, and how many the trick separates. Right: the "
        "epochs that those take in fixed order, counting the last pass, which finds no mistake."
    )
    with sheet.figure(caption, 1, 2, aspect=0.75) as (left, right):
        left.bar(ones, [math.comb(rows, k) for k in ones], color="0.8", label="all functions")
        solved = np.bincount(np.bitwise_count(np.flatnonzero(separated)), minlength=rows + 1)
        left.bar(ones, solved, label="separated")
        left.set(xlabel="rows with output 1", ylabel="functions", yscale="log", xticks=ones[::4])
        right.bar(*np.unique(numbers["epochs_run"][separated], return_counts=True))
        right.set(xlabel="epochs", ylabel="functions")
        right.locator_params(axis="x", integer=True)


def _counts(numbers: Numbers, config: Config) -> list[int]:
    """For each n from 1, count the separated functions that depend only on the first n inputs."""
    tables = truth_tables(config.inputs)[1][numbers["separated"]]
    rows = np.arange(tables.shape[1])
    return [
        int((tables == tables[:, rows % 2**n]).all(axis=1).sum())
        for n in range(1, config.inputs + 1)
    ]
