"""The best learning rate, from a narrow network to a wide one.

Adam moves every weight by about the rate, so the change in a unit's input grows with the number
of weights that feed it. Under the standard parametrisation the best rate therefore falls as the
network widens. The maximal-update parametrisation scales each layer's start and rate to undo that,
and a rate that was tuned on a narrow network serves a wide one.
"""

import numpy as np
from numpy.typing import NDArray

import perceptron_jax as pj
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, common
from perceptron_jax.report.figures.style import draw_range, series_style

_TITLES = {"standard": "standard", "mup": "maximal update"}


def run(config: Config) -> Numbers:
    random = np.random.RandomState(config.data_seed)
    x = random.normal(size=(config.rows, config.features))
    y = np.sin(x @ random.normal(size=(config.features, config.sines)) / config.features**0.5)
    models = {
        f"{name} {n}": pj.Perceptron(
            (n, n), "relu", parametrisation=name, base_width=config.widths[0]
        )
        for name in _TITLES
        for n in config.widths
    }
    runs = pj.run_sweep(
        x,
        y.sum(axis=1) / y.sum(axis=1).std(),
        method="mse",
        model=models,
        learning_rate=common.log_grid(config.learning_rates),
        eval_every=0,
        **config.training,
    )
    losses = np.split(runs.train_loss, len(_TITLES))  # each [widths, rates, seeds]
    return {"rates": runs.axes["learning_rate"], **dict(zip(_TITLES, losses, strict=True))}


def check(numbers: Numbers, config: Config) -> Claims:
    standard, mup = (_medians(numbers[name]) for name in _TITLES)
    best = np.stack([standard, mup]).argmin(axis=-1)
    octaves, narrow = np.log2(numbers["rates"])[best].round(6), best[0, 0]
    yield claims.every("best rates inside the grid", (best > 0) & (best < mup.shape[1] - 1))
    yield claims.at_least(
        "standard: halvings of the best rate from the narrowest to the widest",
        config.tolerance["moves"],
        octaves[0, 0] - octaves[0, -1],
    )
    claim = "maximal update: the range of the best rates, in factors of 2"
    yield claims.at_most(claim, config.tolerance["holds"], np.ptp(octaves[1]))
    claim = "maximal update: loss at the narrowest's best rate, from the widest down"
    yield claims.ascending(claim, mup[::-1, narrow])
    claim = "the widest's loss at that rate: maximal update, standard"
    yield claims.ascending(claim, (mup[-1, narrow], standard[-1, narrow]))


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    rates, seeds = numbers["rates"], config.training["seeds"]
    medians = {name: _medians(numbers[name]) for name in _TITLES}
    narrow = medians["standard"][0].argmin()
    sheet.table(
        f"The best of {len(rates)} rates, by the median training loss of {seeds} seeds.",
        ["parametrisation", "width", "best rate", "its loss", f"loss at {rates[narrow]:.2g}"],
        [
            [title, n, f"{rates[loss.argmin()]:.2g}", f"{loss.min():.2g}", f"{loss[narrow]:.2g}"]
            for name, title in _TITLES.items()
            for n, loss in zip(config.widths, medians[name], strict=True)
        ],
    )
    caption = (
        "Training loss of a ReLU network with two hidden layers, after "
        f"{config.training['epochs']} epochs of Adam at a rate that decays to 0. Lines are medians "
        f"of {seeds} seeds, bands are their whole range, and a marker is each width's best rate."
    )
    with sheet.figure(caption, 1, 2, aspect=0.82, sharey=True) as axes:
        for ax, (name, title) in zip(axes, _TITLES.items(), strict=True):
            for index, n in enumerate(config.widths):
                best = {"markevery": [medians[name][index].argmin()], "markersize": 5}
                style = series_style(index) | best
                draw_range(ax, rates, numbers[name][index], label=f"width {n}", **style)
            ax.set(title=title.capitalize(), xscale="log", yscale="log", xlabel="learning rate")
        axes[0].set(ylabel="training loss", ylim=(None, 2))


def _medians(losses: NDArray) -> NDArray:
    """The median loss over the seeds, with a run that overflowed to NaN counted as the worst."""
    return np.median(np.where(np.isnan(losses), np.inf, losses), axis=-1)
