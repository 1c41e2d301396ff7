"""Double descent: more rows can hurt.

Least squares learns y = β·x + noise from n Gaussian rows of d features, with ‖β‖ = 1 and noise
of variance σ². Descent from zero ends at the shortest weights that fit best. Their mean test error
is 1 − n/d + σ²(1 + n/(d − n − 1)) for n ≤ d − 2, and σ²(1 + d/(n − d − 1)) for n ≥ d + 2. Near
n = d the weights must be huge to fit the noise, and the mean is infinite.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import stats

import perceptron_jax as pj
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, shares
from perceptron_jax.report.figures.style import method_style


def mean_test_error(n: float, d: int, noise_variance: float) -> float:
    """The expected test error with n rows and d features, where n and d differ by more than 1."""
    return max(1 - n / d, 0) + noise_variance * (1 + min(n, d) / (abs(n - d) - 1))


def variance_of_test_error(n: int, d: int, noise_variance: float) -> float:
    """The exact variance of the test error from one random table to another.

    A formula is used because the error's tail is so heavy that a sample's variance is usually too
    small. The error has two independent parts. The fitted noise is σ² times a ratio of two χ²
    variables, and the part of β that the rows do not span has a beta distribution.
    """
    fitted = stats.betaprime.var(min(n, d) / 2, (abs(n - d) + 1) / 2, scale=noise_variance)
    return fitted + (stats.beta.var((d - n) / 2, n / 2) if n < d else 0)


def risk(run: Any, noise_variance: Array) -> Array:
    """The exact error on new rows, ‖w − β‖² + σ², where the true weights β are (1, 0, ..., 0)."""
    (w,) = run.params[0]["w"]
    return jnp.square(w.at[0].add(-1)).sum() + noise_variance


def run(config: Config) -> Numbers:
    random = np.random.RandomState(config.data_seed)
    x = random.normal(size=(config.tables, max(config.rows), config.features))
    y = x[..., 0] + config.noise_variance**0.5 * random.normal(size=x.shape[:2])
    # Zero the unused rows instead of dropping them. That changes no solution, and tables of all
    # sizes then have one shape and need one compilation.
    kept = np.arange(x.shape[1]) < np.array(config.rows)[:, None, None]
    x, y = np.concatenate(x * kept[..., None]), np.concatenate(y * kept)
    runs = pj.run_sweep(
        x,
        y,
        datasets=True,
        method="mse",
        model=pj.Perceptron(bias=False),
        probes={"risk": risk},
        noise_variance=config.noise_variance,
        eval_every=0,
        **config.descent,
    ).sel(seed=0)
    shortest = np.linalg.pinv(x) @ y[..., None]
    return {
        # `risk` and `train_loss` are [sizes, tables].
        "risk": runs.risk.reshape(-1, config.tables),
        "train_loss": runs.train_loss.reshape(-1, config.tables) / kept.mean(axis=-1),
        "gap": np.abs(runs.params[0]["w"] - shortest.mT).max(),
    }


def check(numbers: Numbers, config: Config) -> Claims:
    claim = "descent against the pseudo-inverse: largest gap in a weight"
    yield claims.close(claim, 0, numbers["gap"], config.tolerance["weights"])
    for n, values in zip(config.rows, numbers["risk"], strict=True):
        case = (n, config.features, config.noise_variance)
        error = (variance_of_test_error(*case) / config.tables) ** 0.5
        claim = f"n = {n}: mean test error, against the formula"
        tolerance = config.tolerance["standard_errors"] * error
        yield claims.close(claim, mean_test_error(*case), values.mean(), tolerance)
    means = numbers["risk"].mean(axis=1)
    under = means[np.less(config.rows, config.features)]
    yield claims.ascending(
        "test error with most rows, at its least for n < d, and just under n = d",
        (means[-1], under.min(), under[-1]),
    )


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    d, noise, rows = config.features, config.noise_variance, config.rows
    means, bars = numbers["risk"].mean(axis=1), 2 * shares.mean_error(numbers["risk"])
    sheet.table(
        f"Test error with d = {d} and σ² = {noise}: means of {config.tables} tables, with two "
        "standard errors.",
        ["n", "measured", "formula"],
        [
            [n, f"{mean:.3f} ± {bar:.3f}", f"{mean_test_error(n, d, noise):.3f}"]
            for n, mean, bar in zip(rows, means, bars, strict=True)
        ],
    )
    caption = (
        f"Least squares on {d} features. Markers are means of {config.tables} random tables, and "
        "bars are two standard errors. Left of n = d every training row is fitted exactly."
    )
    with sheet.figure(caption, aspect=0.46) as ax:
        for side in (np.linspace(0, d - 1.1, 200), np.linspace(d + 1.1, rows[-1] + 2, 200)):
            theory = [mean_test_error(n, d, noise) for n in side]
            (formula,) = ax.plot(side, theory, color="0.45", linewidth=0.8)
        dots = method_style("mse") | {"linestyle": "none"}
        test = ax.errorbar(rows, means, bars, elinewidth=0.7, **dots)
        (train,) = ax.plot(rows, numbers["train_loss"].mean(axis=1), "s", fillstyle="none")
        floor = ax.axhline(noise, color="0.45", linestyle=":", linewidth=0.8)
        ax.axvline(d, color="0.85", linewidth=0.5, zorder=0)
        ax.set(xlabel=f"training rows, $n$ (with $d = {d}$)", ylabel="mean squared error")
        ax.set(xlim=(0, rows[-1] + 2), ylim=(-0.08, 1.5 * means.max()))
        labels = ["formula", "test", "training", r"noise, $\sigma^2$"]
        ax.legend([formula, test, train, floor], labels, loc="upper right")
