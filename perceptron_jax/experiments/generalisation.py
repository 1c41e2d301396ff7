"""Learning from a teacher perceptron.

Gaussian rows are labelled by a hidden plane through the origin, and a student sees α rows for
each input. Its chance of being wrong on a new row is its angle to the teacher, over π. Hebb's
rule, w = Σ y·x, has the test error arccos(√(2α / (2α + π))) / π, which falls only as 1/√α because
the rule never looks at its mistakes. The trick, the hinge loss and log-loss do, and overtake it.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

import perceptron_jax as pj
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, shares
from perceptron_jax.report.figures.style import method_label, method_style

_RIVALS = ("trick", "hinge", "log")
_LABELS = {"hebb": "Hebb's rule"} | {name: method_label(name) for name in _RIVALS}


def hebb(score: Array, label: Array) -> Array:
    """The gradient of this loss is −y·x wherever the weights are, so descent is Hebb's rule."""
    return -label * score


def hebb_error(rows_per_input: ArrayLike) -> NDArray:
    alpha = np.asarray(rows_per_input)
    return np.arccos(np.sqrt(2 * alpha / (2 * alpha + np.pi))) / np.pi


def angle(run: Any) -> Array:
    """The angle between a run's weights and the teacher's, divided by π.

    No learner favours any direction, so the teacher can be (1, 0, ..., 0) with no loss of
    generality.
    """
    (w,) = run.params[0]["w"]
    return jnp.arccos(w[0] / jnp.linalg.norm(w)) / jnp.pi


def run(config: Config) -> Numbers:
    random = np.random.RandomState(config.data_seed)
    sizes = [round(alpha * config.features) for alpha in config.rows_per_input]
    x, test_x = (
        random.normal(size=(config.tables, rows, config.features))
        for rows in (max(sizes), config.test_rows)
    )
    runs = pj.run_sweep(
        x,
        x[..., 0] > 0,
        test=(test_x, test_x[..., 0] > 0),
        method={"hebb": hebb} | {name: name for name in _RIVALS},
        model=pj.Perceptron(bias=False),
        train_size=sizes,
        learning_rate=config.learning_rate,
        epochs=config.epochs,
        probes={"angle": angle},
        eval_every=0,
    ).sel(seed=0)
    return {"error": 1 - runs.test_score, "angle": runs.angle}  # [methods, sizes, tables]


def check(numbers: Numbers, config: Config) -> Claims:
    errors, alphas = config.tolerance["standard_errors"], config.rows_per_input
    error = dict(zip(_LABELS, numbers["error"], strict=True))
    for alpha, values in zip(alphas, error["hebb"], strict=True):
        tolerance = errors * shares.mean_error(values) + config.tolerance["finite_size"]
        claim = f"Hebb's rule at α = {alpha}: test error, against the formula"
        yield claims.close(claim, hebb_error(alpha), values.mean(), tolerance)
    gaps = (numbers["error"] - numbers["angle"]).mean(axis=(0, 1))
    claim = "test error less the angle over π, over all runs"
    yield claims.close(claim, 0, gaps.mean(), errors * shares.mean_error(gaps))
    for name in _RIVALS:
        label, lead = _LABELS[name], error["hebb"][-1] - error[name][-1]
        yield claims.ascending(f"{label}: test error as α falls", error[name].mean(axis=1)[::-1])
        claim = f"{label}: lead over Hebb's rule at α = {alphas[-1]}"
        yield claims.at_least(claim, errors * shares.mean_error(lead), lead.mean())


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    alphas, means = config.rows_per_input, numbers["error"].mean(axis=-1)
    sheet.table(
        f"Test error with {config.features} inputs: means of {config.tables} tables.",
        ["α", "Hebb's formula", *_LABELS.values()],
        [
            [alpha, *(f"{value:.3f}" for value in (hebb_error(alpha), *row))]
            for alpha, row in zip(alphas, means.T, strict=True)
        ],
    )
    caption = (
        f"Error on {config.test_rows} new rows after at most {config.epochs} epochs, with "
        f"{config.features} inputs. Markers are means of {config.tables} random tables, and bars "
        "are two standard errors."
    )
    with sheet.figure(caption, aspect=0.46) as ax:
        smooth = np.geomspace(alphas[0], alphas[-1])
        ax.plot(smooth, hebb_error(smooth), color="0.55", linewidth=0.8, label="Hebb's formula")
        for name, marker, values in zip(_LABELS, "Ds^o", numbers["error"], strict=True):
            style = method_style(name) | {"marker": marker, "label": _LABELS[name]}
            style |= {"linestyle": "none"} if name == "hebb" else {}
            bars = 2 * shares.mean_error(values)
            ax.errorbar(alphas, values.mean(axis=1), bars, elinewidth=0.7, **style)
        ax.set(xscale="log", yscale="log", xlabel=r"rows per input, $\alpha$", ylabel="test error")
        ax.minorticks_off()
        for axis, ticks in ((ax.xaxis, alphas), (ax.yaxis, (0.05, 0.1, 0.2, 0.4))):
            axis.set_ticks(ticks, map(str, ticks))
