"""How wide must the hidden layer be?

Two units can represent XOR, but descent often misses that solution; spare units are spare
chances. For f = Σ relu(wᵢ·x) − relu(uᵢ·x), with k units on each side and ±1 inputs, the chance
is known. The two positive rows are opposite points, and a unit w only ever learns the one that
it faces at the start. Both are learned unless all k face the same way, which has probability
2^(1−k), and likewise for u and the negative rows. So descent succeeds with probability
(1 − 2^(1−k))².
"""

import dataclasses
import functools

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

import perceptron_jax as pj
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, common
from perceptron_jax.experiments.harness.shares import error_bars, standard_error, with_interval
from perceptron_jax.report.figures.style import method_style, series_style

_ACTIVATIONS = ("tanh", "relu")


@dataclasses.dataclass(frozen=True)
class TwoSided:
    """The network f = Σ relu(wᵢ·x) − Σ relu(uᵢ·x), with `k` units in each sum.

    It is a custom model, which can be any hashable object with an `init` method and an `apply`
    method for one example.
    """

    k: int

    def init(self, key: Array, features: int, outputs: int) -> dict[str, Array]:
        return {"w": jax.random.uniform(key, (2 * self.k, features), minval=-1, maxval=1)}

    def apply(self, params: dict[str, Array], x: Array) -> Array:
        units = jax.nn.relu(pj.dense(params, x))
        return units[: self.k].sum() - units[self.k :].sum()


def chance(k: ArrayLike) -> NDArray:
    """The probability that descent solves XOR with the network `TwoSided(k)`."""
    return (1 - 2.0 ** (1 - np.asarray(k))) ** 2


def run(config: Config) -> Numbers:
    x, y = common.two_classes("xor")
    sweep = functools.partial(pj.run_sweep, y=y, seeds=config.seeds, eval_every=0)
    models = {f"{a} {n}": pj.Perceptron((n,), a) for a in _ACTIVATIONS for n in config.widths}
    standard = sweep(x, model=models, method="log", optimizer="adam", **config.standard)
    sides = {f"k = {k}": TwoSided(k) for k in config.sides}
    two_sided = sweep(2 * x - 1, model=sides, method="hinge", **config.two_sided)
    tanh, relu = np.split(standard.status == "separated", 2)  # each [widths, seeds]
    return {"tanh": tanh, "relu": relu, "two_sided": two_sided.status == "separated"}


def check(numbers: Numbers, config: Config) -> Claims:
    errors, ours, theirs = config.tolerance["standard_errors"], config.seeds, config.reference
    for name in _ACTIVATIONS:
        measured = numbers[name].mean(axis=1)
        yield claims.ascending(f"{name}: share solved as the width grows", measured)
        for width, share, expected in zip(config.widths, measured, theirs[name], strict=True):
            # The reference is a sample too, so use the standard error of the difference between two
            # shares. The extra 0.005 allows for the reference's rounding.
            pooled = np.average([share, expected], weights=[ours, theirs["seeds"]])
            error = standard_error(pooled, 1 / (1 / ours + 1 / theirs["seeds"]))
            claim = f"{name}, width {width}: share solved, against the reference"
            yield claims.close(claim, expected, share, errors * float(error) + 0.005)
    for k, share in zip(config.sides, numbers["two_sided"].mean(axis=1), strict=True):
        tolerance = errors * float(standard_error(chance(k), ours))
        claim = f"two-sided, k = {k}: share solved, against the formula"
        yield claims.close(claim, chance(k), share, tolerance)


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    seeds, sides = config.seeds, np.array(config.sides)
    solved = {name: numbers[name].mean(axis=1) for name in (*_ACTIVATIONS, "two_sided")}
    groups = [(name, config.widths, config.reference[name], "reference") for name in _ACTIVATIONS]
    groups.append(("two_sided", 2 * sides, chance(sides), "formula"))
    sheet.table(
        f"Share of {seeds:,} seeds that solve XOR, with 95% Wilson intervals.",
        ["network", "hidden units", "solved", "expected", "from"],
        [
            [name.replace("_", "-"), n, with_interval(share, seeds), f"{p:.1%}", source]
            for name, widths, expected, source in groups
            for n, share, p in zip(widths, solved[name], expected, strict=True)
        ],
    )
    caption = (
        f"The share of {seeds:,} random starts that solve XOR, with 95% Wilson intervals over "
        "those starts. Left: one hidden layer, log-loss and Adam. Right: the two-sided ReLU "
        "network, the hinge loss and gradient descent."
    )
    with sheet.figure(caption, 1, 2, aspect=0.72, sharey=True) as (left, right):
        bars = {name: error_bars(share, seeds) for name, share in solved.items()}
        for index, name in enumerate(_ACTIVATIONS):
            style = series_style(index)
            left.errorbar(config.widths, solved[name], bars[name], label=name, **style)
        left.set(xlabel="hidden units", ylabel="share solved", ylim=(0, 1.04), xticks=config.widths)
        k = np.linspace(1, sides.max() + 0.5)
        right.plot(k, chance(k), color="0.45", linewidth=0.8, label="$(1 - 2^{1-k})^2$")
        dots = method_style("hinge") | {"linestyle": "none", "label": "measured"}
        right.errorbar(sides, solved["two_sided"], bars["two_sided"], **dots)
        right.set(xlabel="units on each side, $k$", xticks=range(1, sides.max() + 1))
        for ax in (left, right):
            ax.legend(loc="lower right")
