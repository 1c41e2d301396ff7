"""The edge of stability.

Sharpness is the largest eigenvalue of the loss's Hessian. On a quadratic, descent at rate η
diverges if that exceeds 2/η. A network instead grows sharper as it trains until it meets that
limit, and then stays at it while the loss goes on falling (Cohen et al. 2021). So the rate
chooses the sharpness.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import perceptron_jax as pj
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims
from perceptron_jax.report.figures.style import draw_range, series_style


def run(config: Config) -> Numbers:
    def init(key: Array, features: int, outputs: int) -> list[dict[str, Array]]:
        """Weights and hidden biases uniform in ±1/√fan-in, for one input and one output."""
        w, b, v = jax.random.uniform(key, (3, config.width), minval=-1, maxval=1)
        return [{"w": w[:, None], "b": b}, {"w": v[None] / config.width**0.5, "b": jnp.zeros(1)}]

    x = np.linspace(-1, 1, config.points)
    runs = pj.run_sweep(
        x[:, None],
        np.polynomial.Chebyshev.basis(4)(x),
        method="mse",
        model=pj.Model(init, pj.Perceptron((config.width,), "tanh").apply),
        learning_rate=[config.small_rate, *config.large_rates],
        seeds=config.seeds,
        epochs=config.epochs,
        probes=["sharpness"],
        eval_every=config.eval_every,
    )
    return {
        "rates": runs.axes["learning_rate"],
        "steps": runs.epochs,
        "sharpness": runs.curves.sharpness,  # `sharpness` and `loss` are [rates, seeds, steps].
        "loss": runs.curves.train_loss,
    }


def check(numbers: Numbers, config: Config) -> Claims:
    rates, steps, tolerance = numbers["rates"].tolist(), numbers["steps"], config.tolerance
    shares = np.median(numbers["sharpness"], axis=1) * numbers["rates"][:, None] / 2
    for rate, step, share in config.reference:
        claim = f"η = {rate}, step {step:,}: median sharpness × η/2, against the reference"
        measured = shares[rates.index(rate), steps.searchsorted(step)]
        yield claims.close(claim, share, measured, tolerance["reference"])
    half = len(steps) // 2
    for rate, share, loss in zip(rates[1:], shares[1:, half:], numbers["loss"][1:], strict=True):
        claim = f"η = {rate}: its least and greatest over the second half"
        yield claims.close(claim, 1, (share.min(), share.max()), tolerance["edge"])
        claim = f"η = {rate}: median loss in each quarter of training, from the last"
        # The loss spikes from step to step, so compare medians over quarters of the training.
        quarters = np.array_split(loss, 4, axis=1)[::-1]
        yield claims.ascending(claim, [np.median(quarter) for quarter in quarters])


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    rates, steps = numbers["rates"], numbers["steps"]
    sharpness, loss = (np.median(numbers[name], axis=1) for name in ("sharpness", "loss"))
    sheet.table(
        f"Sharpness at the start and after {steps[-1]:,} steps: medians of {config.seeds} starts.",
        ["η", "2/η", "start", "end", "end × η/2", "loss"],
        [
            [rate, *(f"{v:.2f}" for v in (2 / rate, s[0], s[-1], s[-1] * rate / 2)), f"{end:.1e}"]
            for rate, s, end in zip(rates, sharpness, loss[:, -1], strict=True)
        ],
    )
    caption = (
        f"Full-batch descent of a tanh network of width {config.width} on {config.points} points "
        f"of the Chebyshev polynomial T₄. Lines are medians of {config.seeds} random starts, and "
        f"bands are their range. Thin lines are 2/η; for the least rate it is {2 / rates[0]:g}."
    )
    with sheet.figure(caption, 1, 2, aspect=0.78) as (left, right):
        for index, rate in enumerate(rates):
            style = series_style(index) | {"marker": "", "label": rf"$\eta = {rate}$"}
            draw_range(left, steps, numbers["sharpness"][index].T, **style)
            draw_range(right, steps, numbers["loss"][index].T, **style)
        for limit in 2 / rates[1:]:
            left.axhline(limit, color="0.3", linewidth=0.5, zorder=1)
        limits = left.secondary_yaxis("right")
        limits.set_yticks(2 / rates[1:], [f"2/{rate}" for rate in rates[1:]])
        limits.spines["right"].set_visible(False)
        left.set(ylabel="sharpness", ylim=(0, None))
        right.set(ylabel="loss", yscale="log")
        for ax in (left, right):
            ax.set(xlabel="step", xlim=(0, steps[-1]), xticks=np.linspace(0, steps[-1], 3))
