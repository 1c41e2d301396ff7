"""Cover's capacity curve.

Of the 2^N labellings of N points in general position in d dimensions, a plane through the origin
separates 2·Σ C(N − 1, k), summed over k < d (Cover 1965). That is all of them up to N = d and
half at N = 2d. Here a labelling counts as separable only if training separates it, so the
measured share can fall short of the truth but not exceed it.
"""

import math

import numpy as np
from numpy.typing import NDArray

import perceptron_jax as pj
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, shares
from perceptron_jax.report.figures.style import series_style


def separable_share(rows: int, dimensions: int) -> float:
    """Cover's formula, as a share of all labellings."""
    return sum(math.comb(rows - 1, k) for k in range(dimensions)) / 2 ** (rows - 1)


def run(config: Config) -> Numbers:
    random = np.random.RandomState(config.data_seed)
    sizes = np.outer(config.dimensions, config.rows_per_dimension).round().astype(int)
    groups = [
        (random.normal(size=(config.tables, n, d)), random.choice([-1, 1], (config.tables, n)))
        for d, counts in zip(config.dimensions, sizes, strict=True)
        for n in counts
    ]
    # Cover's count is exact for any one set of points in general position, so also train on every
    # labelling of a single set.
    d = min(config.dimensions)
    labellings = 2 * (np.arange(4**d)[:, None] >> np.arange(2 * d) & 1) - 1
    groups.append((np.tile(random.normal(size=(2 * d, d)), (4**d, 1, 1)), labellings))

    padded = [_pad(_whitened(x), y, sizes.max(), max(config.dimensions)) for x, y in groups]
    x, y = map(np.concatenate, zip(*padded, strict=True))
    runs = pj.run_sweep(
        x,
        y,
        method="log",
        model=pj.Perceptron(bias=False),
        optimizer="adam",
        learning_rate=config.learning_rate,
        epochs=config.epochs,
        eval_every=0,
    )
    sampled, exhaustive = np.split(runs.status[:, 0] == "separated", [-len(labellings)])
    return {
        "rows": sizes,
        "separated": sampled.reshape(*sizes.shape, config.tables),
        "every_labelling": exhaustive,
    }


def _whitened(x: NDArray) -> NDArray:
    """Decorrelate the features, and then scale each row to length 1.

    Neither step changes which labellings are separable, but they tend to widen the margins.
    """
    basis = np.linalg.qr(x).Q
    return basis / np.linalg.norm(basis, axis=-1, keepdims=True)


def _pad(x: NDArray, y: NDArray, rows: int, features: int) -> tuple[NDArray, NDArray]:
    """Pad tables to a common shape, so that one sweep can train tables of every size.

    The padding is repeated rows and all-zero features, neither of which changes separability.
    """
    again = np.arange(rows) % x.shape[1]
    return np.pad(x[:, again], [(0, 0), (0, 0), (0, features - x.shape[2])]), y[:, again]


def check(numbers: Numbers, config: Config) -> Claims:
    errors, tables = config.tolerance["standard_errors"], config.tables
    for d, rows, separated in zip(
        config.dimensions, numbers["rows"], numbers["separated"], strict=True
    ):
        share, theory = separated.mean(axis=1), np.array([separable_share(n, d) for n in rows])
        error = shares.standard_error(theory, tables)
        yield claims.every(f"d = {d}: tables with N ≤ d that are separated", separated[rows <= d])
        yield claims.at_most(
            f"d = {d}: largest gap from the formula",
            errors * error.max(),
            np.abs(share - theory).max(),
        )
        yield claims.close(
            f"d = {d}: share separated, over all N",
            theory.mean(),
            share.mean(),
            errors * float(np.linalg.norm(error)) / len(rows),
        )
    outcomes = numbers["every_labelling"]
    claim = f"separated among all {len(outcomes)} labellings of one set with N = 2d"
    yield claims.equal(claim, len(outcomes) // 2, outcomes.sum())


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    measured = numbers["separated"].mean(axis=-1)
    curves = list(zip(config.dimensions, numbers["rows"], measured, strict=True))
    sheet.table(
        f"Share of {config.tables} random tables that are separated, with 95% Wilson intervals.",
        ["d", "N", "measured", "formula"],
        [
            [d, n, shares.with_interval(share, config.tables), f"{separable_share(n, d):.1%}"]
            for d, rows, values in curves
            for n, share in zip(rows.tolist(), values, strict=True)
        ],
    )
    caption = (
        f"Lines are Cover's formula. Each marker is the share of {config.tables} tables, of "
        "Gaussian points with random labels, that a single layer with no bias separates. Bars "
        "are 95% Wilson intervals over those tables."
    )
    with sheet.figure(caption, aspect=0.42) as ax:
        for index, (d, rows, share) in enumerate(curves):
            style, every = series_style(index), np.arange(rows.min(), rows.max() + 1)
            theory = [separable_share(n, d) for n in every]
            ax.plot(every / d, theory, **style | {"marker": ""})
            bars = shares.error_bars(share, config.tables)
            ax.errorbar(rows / d, share, bars, elinewidth=0.7, **style | {"linestyle": "none"})
            ax.plot([], [], label=f"$d = {d}$", **style)
        ax.axvline(2, color="0.85", linewidth=0.5, zorder=0)
        ax.axhline(0.5, color="0.85", linewidth=0.5, zorder=0)
        ax.set(xlabel="rows for each dimension, $N/d$", ylabel="share separated")
        ax.legend(loc="upper right")
