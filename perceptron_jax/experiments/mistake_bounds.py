"""Winnow against the trick, as irrelevant inputs grow.

The label is the OR of k among n inputs of 0 or 1. Winnow (Littlestone 1988) starts every weight at
1, and says yes when w·x ≥ n. On a mistake it doubles or halves the weights of the inputs that are
on, and it makes at most 2 + 3k(1 + log₂ n) mistakes on any sequence of rows. The trick adds where
Winnow multiplies. Novikoff's bound allows it (4k + 1)(n + 1) mistakes, and some sequences do force
a number in proportion to n (Kivinen, Warmuth and Auer 1997). Here random rows show both rates.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

import perceptron_jax as pj
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims
from perceptron_jax.report.figures.style import draw_range, method_style, series_style

_LABELS = {"winnow": "Winnow", "trick": "perceptron trick"}
Batch = tuple[Array, Array]


class WinnowState(NamedTuple):
    """What Winnow carries from row to row."""

    weights: Array
    mistakes: Array


def winnow_init(key: Array, inputs: int) -> WinnowState:
    return WinnowState(jnp.ones(inputs), jnp.int32(0))


def winnow_step(state: WinnowState, batch: Batch, key: Array, factor: Array) -> WinnowState:
    (x,), (y,) = batch
    is_mistake = says_yes(state.weights, x) != y
    changed = jnp.where(y, state.weights * factor, state.weights / factor)
    weights = jnp.where(is_mistake & (x == 1), changed, state.weights)
    return WinnowState(weights, state.mistakes + is_mistake)


def says_yes(weights: Array, x: Array) -> Array:
    return x @ weights >= len(weights)


def wrong(state: WinnowState, batch: Batch) -> Array:
    x, y = batch
    return jnp.mean(says_yes(state.weights, x) != y)


def draw(key: Array, inputs: int, relevant: int) -> Batch:
    """A row and its label, which is the OR of its first `relevant` inputs.

    Those are on just often enough for half of the labels to be 1. The others are fair coins.
    """
    is_relevant = jnp.arange(inputs) < relevant
    is_on = jax.random.bernoulli(key, jnp.where(is_relevant, 1 - 0.5 ** (1 / relevant), 0.5))
    return is_on.astype(float), jnp.any(is_on & is_relevant).astype(int)


def run(config: Config) -> Numbers:
    options: dict[str, Any] = {
        "inputs": config.inputs,
        "relevant": config.relevant,
        "steps": config.steps,
        "seeds": config.seeds,
        "eval_every": 0,
    }
    trick = pj.run_sweep(draw, method="trick", learning_rate=1, probes=["mistakes"], **options)
    winnow = pj.run_sweep(
        draw,
        algorithm=pj.Algorithm(winnow_init, winnow_step),
        factor=config.factor,
        probes={"mistakes": lambda run: run.params.mistakes},
        metrics={"wrong": wrong},
        **options,
    )
    # With drawn data, the training measures are taken on a sample that no run trains on.
    return {  # each as [inputs, seeds]
        "trick_mistakes": trick.mistakes,
        "trick_error": 1 - trick.train_score,
        "winnow_mistakes": winnow.mistakes,
        "winnow_error": winnow.train_wrong,
    }


def bound(rule: str, relevant: int, inputs: ArrayLike) -> NDArray:
    """The most mistakes that a rule can make on an OR of `relevant` among `inputs`."""
    n = np.asarray(inputs)
    if rule == "winnow":
        return 2 + 3 * relevant * (1 + np.log2(n))
    # Weights of 2 on the k relevant inputs and a bias of −1 give every row y·score ≥ 1, so
    # 1/γ² ≤ 4k + 1. With its constant 1, a row has R² ≤ n + 1.
    return (4 * relevant + 1) * (n + 1)


def exponent(inputs: ArrayLike, mistakes: NDArray) -> float:
    """The p for which nᵖ best fits the mean mistakes, on logarithmic axes."""
    return float(np.polyfit(np.log(inputs), np.log(mistakes.mean(axis=1)), 1)[0])


def check(numbers: Numbers, config: Config) -> Claims:
    for rule, label in _LABELS.items():
        most = bound(rule, config.relevant, config.inputs)
        within = numbers[f"{rule}_mistakes"] <= most[:, None]
        yield claims.every(f"{label}: runs within the bound on mistakes", within)
        yield claims.at_most(
            f"{label}: mean error at the end, at the worst n",
            config.tolerance["last_error"],
            numbers[f"{rule}_error"].mean(axis=1).max(),
        )
    yield claims.at_most(
        "Winnow: exponent of n in its mistakes",
        config.tolerance["winnow_exponent"],
        exponent(config.inputs, numbers["winnow_mistakes"]),
    )
    yield claims.close(
        "perceptron trick: exponent of n in its mistakes",
        1,
        exponent(config.inputs, numbers["trick_mistakes"]),
        config.tolerance["trick_exponent"],
    )


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    inputs, table = config.inputs, []
    for rule, label in _LABELS.items():
        mistakes = numbers[f"{rule}_mistakes"]
        rows = {
            "mean": mistakes.mean(axis=1),
            "most": mistakes.max(axis=1),
            "bound": bound(rule, config.relevant, inputs),
        }
        table += [[label, name, *(f"{value:.0f}" for value in row)] for name, row in rows.items()]
    sheet.table(
        f"Mistakes on {config.steps:,} fresh rows, labelled by the OR of {config.relevant} among "
        f"n inputs, in {config.seeds} runs.",
        ["rule", "mistakes", *(f"n = {n}" for n in inputs)],
        table,
    )
    caption = (
        f"Mistakes in learning the OR of {config.relevant} among n inputs. Marked lines are "
        f"medians of {config.seeds} seeds, and bands are their whole range."
    )
    styles = {"winnow": series_style(0), "trick": method_style("trick")}
    bounds = {"winnow": "Winnow's bound", "trick": "Novikoff's bound"}
    with sheet.figure(caption, aspect=0.46) as ax:
        for rule, style in styles.items():
            draw_range(ax, inputs, numbers[f"{rule}_mistakes"], label=_LABELS[rule], **style)
            thin = {"color": style["color"], "linestyle": "--", "linewidth": 0.7}
            ax.plot(inputs, bound(rule, config.relevant, inputs), label=bounds[rule], **thin)
        ax.set(xscale="log", yscale="log", xlabel="inputs, $n$", ylabel="mistakes")
        ax.set_xticks([], minor=True)
        ax.set_xticks(inputs, map(str, inputs))
