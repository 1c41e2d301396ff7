"""The trick solves XOR with a kernel.

From zero, the trick's weights are the sum of y·x over its mistakes. So it can keep a count cᵢ of
its mistakes on each row in their place, and give x the score Σ cᵢ·yᵢ·K(xᵢ, x). The kernel
K(x, z) = 1 + x·z gives the ordinary trick, which cycles on XOR. The kernel (1 + x·z)² gives the
trick on all products of two of (1, x₁, x₂), where a plane does separate XOR. Both are checked
against the trick on those features, written out.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

import perceptron_jax as pj
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, common
from perceptron_jax.report.figures.regions import draw_regions
from perceptron_jax.report.figures.style import draw_range, series_style

_KERNELS = {1: "linear kernel", 2: "quadratic kernel"}  # by degree


def kernel_perceptron(x: NDArray, y: NDArray, offset: float) -> pj.Algorithm:
    """Its state counts the mistakes on each of these rows, and a batch holds one row's number."""
    products, labels = jnp.asarray(x @ x.T), jnp.asarray(y)

    def step(counts: Array, batch: Array, key: Array, degree: int) -> Array:
        (row,) = batch
        score = (counts * labels) @ (offset + products[row]) ** degree
        return counts.at[row].add(labels[row] * score <= 0)

    return pj.Algorithm(lambda key: jnp.zeros(len(y), int), step)


def features(x: NDArray, degree: int) -> NDArray:
    """Rows whose dot products are (1 + x·z) to the power of 1 or 2.

    A mixed product appears twice, where once times √2 would do, so that whole numbers stay whole.
    """
    extended = np.column_stack([np.ones(len(x)), x])
    if degree == 1:
        return extended
    return np.einsum("ri,rj->rij", extended, extended).reshape(len(x), -1)


def mistake_bound(x: NDArray, y: NDArray) -> float:
    """Novikoff's (R/γ)² on the quadratic features, for the plane that scores each row exactly y."""
    rows = features(x, 2)
    w = np.linalg.pinv(rows) @ y
    return float(np.square(rows).sum(axis=1).max() * (w @ w))


def run(config: Config) -> Numbers:
    x, y = common.two_classes("xor")
    rule, rows = kernel_perceptron(x, y, config.offset), np.arange(len(y))
    options: dict = {"seeds": config.seeds, "epochs": config.epochs, "eval_every": 1}
    runs = pj.run_sweep(
        rows,
        algorithm=rule,
        degree=list(_KERNELS),
        batch_size=1,
        probes={"mistakes": lambda run: run.params.sum()},
        **options,
    )
    steps = config.epochs * len(rows)
    numbers: Numbers = {
        "x": x,
        "y": y,
        "fixed_order_counts": pj.train(
            rule, rows, steps=steps, batch_size=1, order="fixed", degree=1
        ),
    }
    for degree in _KERNELS:
        dual = runs.sel(degree=degree)
        explicit = pj.run_sweep(
            features(x, degree),
            y,
            method="trick",
            model=pj.Perceptron(bias=False),
            learning_rate=1,
            probes=["mistakes"],
            **options,
        )
        numbers |= {
            f"counts_{degree}": dual.params,  # [seeds, rows]
            f"mistakes_{degree}": dual.curves.mistakes,  # [seeds, epochs + 1]
            f"explicit_mistakes_{degree}": explicit.curves.mistakes,
            f"explicit_weights_{degree}": explicit.params[0]["w"][:, 0],
        }
    return numbers


def _weights(numbers: Numbers, degree: int) -> NDArray:
    """The weights on the explicit features that each seed's counts stand for."""
    return (numbers[f"counts_{degree}"] * numbers["y"]) @ features(numbers["x"], degree)


def _is_solved(numbers: Numbers, degree: int) -> NDArray:
    scores = _weights(numbers, degree) @ features(numbers["x"], degree).T
    return np.all(numbers["y"] * scores > 0, axis=1)


def check(numbers: Numbers, config: Config) -> Claims:
    for degree, name in _KERNELS.items():
        yield claims.every(
            f"{name}: runs whose mistakes by every epoch are those on the explicit features",
            np.all(numbers[f"mistakes_{degree}"] == numbers[f"explicit_mistakes_{degree}"], axis=1),
        )
        yield claims.every(
            f"{name}: runs whose counts give the weights on the explicit features",
            np.all(_weights(numbers, degree) == numbers[f"explicit_weights_{degree}"], axis=1),
        )
    yield claims.every(
        "linear kernel: runs with a mistake in every epoch",
        np.all(np.diff(numbers["mistakes_1"]) > 0, axis=1),
    )
    # XOR's four rows y·(1, x) sum to zero, so equal counts are the zero weights of the start.
    yield claims.equal(
        "linear kernel in fixed order: each epoch errs on every row, and ends where it began",
        [config.epochs] * len(numbers["y"]),
        numbers["fixed_order_counts"],
    )
    yield claims.every("quadratic kernel: runs that solve XOR", _is_solved(numbers, 2))
    yield claims.at_most(
        "quadratic kernel: most mistakes, against Novikoff's bound",
        mistake_bound(numbers["x"], numbers["y"]),
        numbers["mistakes_2"].max(),
    )


def _span(values: NDArray) -> str:
    low, high = values.min(), values.max()
    return f"{low} to {high}" if low < high else str(low)


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    table = []
    for degree, name in _KERNELS.items():
        mistakes = numbers[f"mistakes_{degree}"]
        last_epoch = np.argmax(mistakes == mistakes[:, -1:], axis=1)
        solved = _is_solved(numbers, degree).sum()
        table.append([name, solved, _span(mistakes[:, -1]), _span(last_epoch)])
    sheet.table(
        f"The kernel perceptron on XOR, in {config.seeds} runs of {config.epochs} shuffled epochs.",
        ["kernel", "runs that solve it", "mistakes", "epoch of the last mistake"],
        table,
    )
    caption = (
        f"The kernel perceptron on XOR. Left: the median and the whole range of {config.seeds} "
        "row orders. Right: the classes that the first of those runs predicts with the quadratic "
        "kernel."
    )
    with sheet.figure(caption, 1, 2, aspect=0.8) as (left, right):
        epochs = np.arange(1, config.epochs + 1)
        for index, (degree, name) in enumerate(_KERNELS.items()):
            style = series_style(index + 2) | {"marker": "", "label": name}
            draw_range(left, epochs, numbers[f"mistakes_{degree}"][:, 1:].T, **style)
        left.set(xscale="log", yscale="log", xlabel="epoch", ylabel="mistakes so far")
        w = _weights(numbers, 2)[0]
        draw_regions(right, lambda points: features(points, 2) @ w, numbers["x"], numbers["y"] > 0)
        right.set(xlabel="$x_1$", ylabel="$x_2$", xticks=(0, 1), yticks=(0, 1), aspect="equal")
