"""Boundaries on AND, OR and XOR.

Every method finds a line for AND and for OR, though the perceptron loss stops as soon as the
last row is barely across it. For XOR there is no line to find, and each single layer fails in
its own way.
"""

import numpy as np

import perceptron_jax as pj
from perceptron_jax.experiments import learners
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, common
from perceptron_jax.experiments.learners import GATES, LEARNERS, XOR, draw_gate
from perceptron_jax.report.figures.animation import heading, ring, write_gif
from perceptron_jax.report.figures.style import styled

# Weights start at about 1. If all end below this they have collapsed towards zero, and the position
# of their line is an accident, so it is not drawn.
_RESIDUE = 0.05


def run(config: Config) -> Numbers:
    numbers = learners.gate_tables()
    frames, rates = config.animation["frames"], sorted({*config.rate.values()})
    stops = config.animation["network_epochs_per_frame"] * np.arange(1, frames + 1)
    options = {"learning_rate": rates, "order": "fixed", "eval_at": stops, "probes": ["params"]}
    results = learners.sweep(numbers, config.width, "zeros", epochs=config.epochs, **options)
    for name, every_rate in results.items():
        runs = every_rate.sel(learning_rate=config.rate[name], seed=0)
        numbers |= {name: common.layers(runs.params)[-1][:, 0], f"{name}_status": runs.status}
        if name == "network":
            numbers["hidden"] = common.layers(runs.params)[0]
            film = common.layers(runs.sel(dataset=XOR).curves.params)

    x, y, rate = numbers["x"], numbers["y"][XOR], config.animation["trick_rate"]
    trace = pj.trace_updates(x, y, start="random", learning_rate=rate, epochs=frames)
    moves = np.flatnonzero(trace.moved)[:frames]
    return numbers | {
        "film_hidden": film[0],
        "film_network": film[1],
        "film_epochs": stops,
        "film_lines": trace.weights[moves + 1],
        "film_rows": trace.row[moves],
    }


def check(numbers: Numbers, config: Config) -> Claims:
    proved = numbers["inseparable"]
    yield claims.equal("AND, OR, XOR are proved inseparable", (False, False, True), proved)
    yield claims.equal("the trick's (w₁, w₂, b) for AND", (3, 2, -4), numbers["trick"][0])
    on_xor = {"trick": "cycling", "perceptron": "collapsed", "network": "separated"}
    for name in LEARNERS:
        yield claims.equal(
            f"{learners.label(name, config.width)} on AND, OR, XOR",
            ("separated", "separated", on_xor.get(name, "converged")),
            numbers[f"{name}_status"],
        )


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    x, y = numbers["x"], numbers["y"]
    caption = (
        f"One run of each method after {config.epochs:,} epochs, with its status. Each input is "
        "0 or 1, and triangles are the rows whose output is 1. Where the weights have come back "
        "or shrunk to nearly zero no boundary is drawn, since its place would be an accident."
    )
    with sheet.figure(caption, len(GATES), len(LEARNERS), aspect=1.15) as axes:
        for column, name in zip(axes.T, LEARNERS, strict=True):
            title = learners.label(name, config.width).replace(", ", ",\n")
            column[0].set_title(title.replace("perceptron ", "perceptron\n"), linespacing=1.0)
            for gate, ax in enumerate(column):
                if name == "network":
                    draw_gate(ax, x, y[gate], numbers["hidden"][gate], numbers[name][gate])
                elif np.abs(numbers[name][gate]).max() < _RESIDUE:
                    draw_gate(ax, x, y[gate], note=r"$w \approx 0$")
                else:
                    draw_gate(ax, x, y[gate], numbers[name][gate])
                ax.set(xticks=(), yticks=())
                ax.spines[:].set_visible(True)
                ax.set_xlabel(numbers[f"{name}_status"][gate], fontsize="small")
        for ax, title in zip(axes[:, 0], GATES, strict=True):
            ax.set_ylabel(title)
    _animate(numbers, sheet)


def _animate(numbers: Numbers, sheet: Sheet) -> None:
    x, y, lines = numbers["x"], numbers["y"][XOR], numbers["film_lines"]
    path = sheet.animation(
        "On XOR the trick (left) moves its line for the ringed row, and always leaves another "
        "row wrong, while the network (right) settles."
    )
    with styled(sheet.style, 1, 2, aspect=1) as (figure, ((left, right),)):
        for ax in (left, right):
            draw_gate(ax, x, y)
            ax.set(xlabel="$x_1$", ylabel="$x_2$", title=" ")

        def draw_frame(frame: int) -> None:
            draw_gate(left, x, y, lines[frame])
            ring(left, x[numbers["film_rows"][frame]])
            heading(left, f"perceptron trick, update {frame + 1}")
            draw_gate(right, x, y, numbers["film_hidden"][frame], numbers["film_network"][frame])
            heading(right, f"hidden layer, epoch {numbers['film_epochs'][frame]}")

        write_gif(path, figure, draw_frame, len(lines), pause_ms=300)
