"""A loss buys convergence; a hidden layer buys the solution.

No line separates XOR. The trick never finds that out, and cycles. Descent on a loss does settle,
but no loss makes a single layer right: the hinge loss stops at 1, log-loss at ln 2, and the
perceptron loss falls towards 0 only because the weights do. One hidden layer solves it. AND and
OR, which a line does separate, are the controls.
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

import perceptron_jax as pj
from perceptron_jax.analysis.intervals import wilson
from perceptron_jax.experiments import learners
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, common
from perceptron_jax.experiments.learners import GATES, LEARNERS, XOR, draw_gate
from perceptron_jax.report.figures.regions import draw_line
from perceptron_jax.report.figures.style import draw_band

_LAST_UPDATES = 40


def run(config: Config) -> Numbers:
    numbers = learners.gate_tables() | {"rates": common.log_grid(config.learning_rates)}
    results = learners.sweep(
        numbers,
        config.width,
        trick_start="random",
        learning_rate=numbers["rates"],
        seeds=config.seeds,
        epochs=config.epochs,
        eval_every=config.eval_every,
    )
    for name, runs in results.items():
        shown = runs.sel(learning_rate=config.rate[name], dataset=XOR)
        numbers |= {
            "epochs": runs.epochs,
            # The status, loss and accuracy are each [rates, gates, seeds].
            f"{name}_status": runs.status,
            f"{name}_loss": runs.train_loss,
            f"{name}_accuracy": runs.train_score,
            f"{name}_band": np.quantile(shown.curves.train_loss, (0.05, 0.5, 0.95), axis=0),
        }
    network = results["network"].sel(learning_rate=config.rate["network"], dataset=XOR, seed=0)
    numbers["hidden"], numbers["output"] = common.layers(network.params)

    x, y, rate = numbers["x"], numbers["y"][XOR], config.rate["trick"]
    wander = pj.trace_updates(x, y, start="random", learning_rate=rate, epochs=config.epochs)
    cycle = pj.trace_updates(x, y, order="fixed", learning_rate=1, epochs=config.epochs)
    return numbers | {
        "last_lines": wander.weights[1:][wander.moved][-_LAST_UPDATES:],
        "cycle_mistakes": np.bincount(cycle.epoch, cycle.moved)[1:],
        "cycle_ends": cycle.weights[len(x) :: len(x)],
    }


def check(numbers: Numbers, config: Config) -> Claims:
    def shown(name: str, what: str) -> np.ndarray:
        return numbers[f"{name}_{what}"][_rate_index(numbers, config, name)]

    tolerance = config.tolerance
    for name in LEARNERS:
        solved = np.delete(shown(name, "status"), XOR, axis=0) == "separated"
        yield claims.every(f"{learners.label(name, config.width)}: solves AND and OR", solved)
    best = max(numbers[f"{name}_accuracy"][:, XOR].max() for name in LEARNERS[:-1])
    yield claims.at_most("best accuracy of a single layer on XOR, at any rate", 0.75, best)
    cycling = numbers["trick_status"][:, XOR] == "cycling"
    yield claims.every("the trick cycles on XOR, at every rate", cycling)
    yield claims.every(
        "from zero in fixed order, an epoch makes 4 mistakes and ends at zero weights",
        (numbers["cycle_mistakes"] == 4) & ~numbers["cycle_ends"].any(axis=1),
    )
    yield claims.at_most(
        "the perceptron loss falls to nearly 0 on XOR (worst seed)",
        tolerance["collapsed_loss"],
        shown("perceptron", "loss")[XOR].max(),
    )
    status = _commonest(shown("perceptron", "status")[XOR])[0]
    yield claims.equal("its commonest status there", "collapsed", status)
    for name, least, words in (("hinge", 1.0, "1"), ("log", np.log(2), "ln 2")):
        loss = shown(name, "loss")[XOR]
        claim = f"the {name} loss settles at {words} on XOR (worst seed)"
        yield claims.close(claim, least, loss[np.abs(loss - least).argmax()], tolerance["loss"])
    converged = shown("log", "status")[XOR] == "converged"
    yield claims.every("log-loss on XOR is reported as converged, not solved", converged)
    yield claims.at_least(
        "share of seeds with which the hidden layer solves XOR",
        1 - tolerance["network_failures"],
        np.mean(shown("network", "status")[XOR] == "separated"),
    )


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    rates, seeds = numbers["rates"], config.seeds
    sheet.table(
        f"Share of {seeds} seeds that solve each gate in {config.epochs:,} epochs, at one rate "
        f"and at the best of {len(rates)}. The loss is the median.",
        ["learner", "rate", *GATES, "XOR, best rate", "XOR loss", "XOR status"],
        [_table_row(numbers, config, name) for name in LEARNERS],
    )
    story = (
        f"Top: XOR after {config.epochs:,} epochs from seed 0. The trick's last {_LAST_UPDATES} "
        "lines are drawn. Log-loss has no line to draw: its minimum is at zero weights, where "
        "any boundary is rounding residue. Second row: those lines' weights, offset; and the "
        f"losses on XOR at the table's rates, as the median and 5th to 95th percentile of {seeds} "
        "random starts. Losses are descended on the full batch, by gradient descent for single "
        "layers and by Adam for the tanh network."
    )
    sweep = (
        f"The share of {seeds} seeds, which set the start and the trick's row order, that end "
        f"with every row strictly on its side, at each of {len(rates)} rates. Bands are 95% Wilson "
        "intervals over those seeds."
    )
    # Three rows of panels are too tall for a slide, so on slides the last row is a separate figure.
    is_slide = sheet.style == "slides"
    rows, caption = (2, story) if is_slide else (3, f"{story} Bottom: {sweep}")
    with sheet.figure(caption, rows, 3, aspect=0.86) as axes:
        _draw_planes(axes[0], numbers)
        _draw_curves(axes[1], numbers)
        if not is_slide:
            _draw_shares(axes[2], numbers, config)
        axes[0, 0].figure.align_ylabels()
        _add_keys(axes[0, 0], LEARNERS[1:] if is_slide else LEARNERS, config.width)
    if is_slide:
        with sheet.figure(sweep, 1, 3, "rates", aspect=1.3) as axes:
            _draw_shares(axes, numbers, config)
            _add_keys(axes[0], LEARNERS, config.width)


def _add_keys(ax: Axes, names: Sequence[str], width: int) -> None:
    for name in names:
        ax.plot([], [], label=learners.label(name, width), **learners.style(name))


def _table_row(numbers: Numbers, config: Config, name: str) -> list[object]:
    at = _rate_index(numbers, config, name)
    solved = (numbers[f"{name}_status"] == "separated").mean(axis=-1)
    status, share = _commonest(numbers[f"{name}_status"][at, XOR])
    return [
        learners.label(name, config.width),
        config.rate[name],
        *(f"{value:.0%}" for value in (*solved[at], solved[:, XOR].max())),
        "–" if name == "trick" else f"{np.median(numbers[f'{name}_loss'][at, XOR]):.4f}",
        f"{status} ({share:.0%})",
    ]


def _draw_planes(axes: np.ndarray, numbers: Numbers) -> None:
    x, y = numbers["x"], numbers["y"][XOR]
    draw_gate(axes[0], x, y)
    for line in numbers["last_lines"]:
        draw_line(axes[0], line[:2], line[2], color="black", alpha=0.4, linewidth=0.6)
    draw_gate(axes[1], x, y, note="no boundary:\n$p = 0.5$ everywhere")
    draw_gate(axes[2], x, y, numbers["hidden"], numbers["output"])
    titles = ("Trick: cycles", "Loss: settles, wrong", "Hidden layer: solves")
    for ax, title in zip(axes, titles, strict=True):
        ax.set_title(title, fontweight="bold")
        ax.set_xlabel("$x_1$", labelpad=-6)
    axes[0].set_ylabel("$x_2$")


def _draw_curves(axes: np.ndarray, numbers: Numbers) -> None:
    epochs, weights = numbers["epochs"], numbers["last_lines"]
    lanes = -1.4 * np.ptp(weights, axis=0).max() * np.arange(3)
    centred = weights - (weights.min(axis=0) + weights.max(axis=0)) / 2
    axes[0].plot(centred + lanes, color="black", linewidth=0.7, drawstyle="steps-mid")
    axes[0].set_yticks(lanes, ["$w_1$", "$w_2$", "$b$"])
    axes[0].set(xlabel=f"last {_LAST_UPDATES} updates", ylabel="weight", xlim=(0, _LAST_UPDATES))
    for name in LEARNERS[1:]:
        ax, style = axes[2 if name == "network" else 1], learners.style(name) | {"marker": ""}
        low, median, high = numbers[f"{name}_band"]
        draw_band(ax, epochs, median, (low, high), **style)
    for ax in axes[1:]:
        ax.set(xlabel="epoch", xlim=(0, epochs[-1]), xticks=np.linspace(0, epochs[-1], 3))
        ax.set(ylabel="loss", ylim=(-0.05, 1.2))
        ax.set_yticks([0, np.log(2), 1], ["0", "ln 2", "1"])
    axes[1].text(epochs[-1], 0.1, r"collapsed: $w \to 0$", ha="right", fontsize="small")


def _draw_shares(axes: np.ndarray, numbers: Numbers, config: Config) -> None:
    rates = numbers["rates"]
    for gate, ax in enumerate(axes):
        for place, name in enumerate(LEARNERS):
            solved = (numbers[f"{name}_status"][:, gate] == "separated").mean(axis=-1)
            band = 100 * np.array(wilson(solved, config.seeds))
            # Stagger the markers along the curves, so that curves which coincide can all be seen.
            marks = {"markevery": (place, len(LEARNERS)), "zorder": 1.5 if name == "network" else 2}
            draw_band(ax, rates, 100 * solved, band, **marks, **learners.style(name))
        ax.set(xscale="log", xlabel="learning rate", ylim=(-6, 106), yticks=(0, 50, 100))
        ax.set_title(GATES[gate] + ("" if gate == XOR else " (control)"))
        ax.minorticks_off()
    axes[0].set_ylabel("solved (%)")


def _rate_index(numbers: Numbers, config: Config, name: str) -> int:
    return int(np.abs(numbers["rates"] - config.rate[name]).argmin())


def _commonest(statuses: np.ndarray) -> tuple[str, float]:
    names, counts = np.unique(statuses, return_counts=True)
    return str(names[counts.argmax()]), counts.max() / statuses.size
