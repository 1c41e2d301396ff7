"""Which of two separating lines is better?

The trick cannot say, since it moves neither. Nor can the perceptron loss, which is 0 for every
separating line. The geometric margin can, and so can the hinge loss and log-loss once the
weights have equal length. The trick stops at the first separating line that it meets, so its
margin is a matter of the order of the rows.
"""

import jax
import numpy as np

import perceptron_jax as pj
from perceptron_jax.analysis.separability.margins import geometric_margin, max_margin
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, common
from perceptron_jax.report.figures.regions import draw_line, draw_regions

_LOSSES = ("perceptron", "hinge", "log")
_DASHES = ("-", "--")
_LINES_DRAWN = 40


def run(config: Config) -> Numbers:
    x, y = common.two_classes(config.data)
    lines = np.array(config.lines)
    lines /= np.linalg.norm(lines[:, :2], axis=1, keepdims=True)
    scores = np.transpose(common.scorer(lines)(x))
    labels = np.broadcast_to(y, scores.shape)
    losses = {name: jax.jit(pj.LOSSES[name].function)(scores, labels) for name in _LOSSES}

    runs = pj.run_sweep(
        x, y, method="trick", seeds=config.seeds, epochs=config.epochs, eval_every=0
    )
    found = common.layers(runs.params)[0][:, 0]
    widest = max_margin(x, y)
    return {
        "x": x,
        "y": y,
        "lines": lines,
        "updates": [pj.trace_updates(x, y, start=line, epochs=1).moved.sum() for line in lines],
        "margins": geometric_margin(lines[:, :2], lines[:, 2], x, y),
        **{name: np.mean(np.asarray(values), axis=1) for name, values in losses.items()},
        "trick_lines": found,
        "trick_status": runs.status,
        "trick_loss": runs.train_loss,
        "trick_margins": geometric_margin(found[:, :2], found[:, 2], x, y),
        "widest_margin": np.nan if widest is None else widest.margin,
    }


def check(numbers: Numbers, config: Config) -> Claims:
    yield claims.equal("updates that the trick makes to each line", (0, 0), numbers["updates"])
    yield claims.equal("the perceptron loss of each line", (0, 0), numbers["perceptron"])
    yield claims.ascending("0, line 2's margin, line 1's", (0, *numbers["margins"][::-1]))
    yield claims.ascending("the hinge loss of line 1, of line 2", numbers["hinge"])
    yield claims.ascending("the log-loss of line 1, of line 2", numbers["log"])
    yield claims.every(
        "the trick's own lines separate, with a perceptron loss of 0",
        (numbers["trick_status"] == "separated") & (numbers["trick_loss"] == 0),
    )
    margins, widest = numbers["trick_margins"], numbers["widest_margin"]
    bound = widest + config.tolerance["margin"]
    yield claims.at_most("none has a margin beyond the widest possible", bound, margins.max())
    yield claims.ascending(
        "yet their margins differ: 5th, 50th and 95th percentile",
        np.quantile(margins, (0.05, 0.5, 0.95)),
    )


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    sheet.table(
        "Two separating lines, each scaled to ‖w‖ = 1.",
        ["line", "trick's updates", "perceptron loss", "hinge loss", "log-loss", "margin"],
        [
            [line + 1, updates, *(f"{numbers[name][line]:.4f}" for name in (*_LOSSES, "margins"))]
            for line, updates in enumerate(numbers["updates"])
        ],
    )
    caption = (
        "Left: two lines with a perceptron loss of 0. Middle: the lines at which the trick stops "
        f"for the first {_LINES_DRAWN} seeds, which set the order of the rows. Right: the margins "
        f"of all {config.seeds:,} seeds, beside those of the two lines and the widest possible."
    )
    with sheet.figure(caption, 1, 3, aspect=1.08) as (two, many, spread):
        for ax, title in ((two, "Two lines"), (many, "The trick's lines")):
            draw_regions(ax, None, numbers["x"], numbers["y"])
            ax.set(title=title, xlabel="$x_1$", ylabel="$x_2$")
        for line in numbers["trick_lines"][:_LINES_DRAWN]:
            draw_line(many, line[:2], line[2], color="black", alpha=0.3, linewidth=0.4)
        widest = numbers["widest_margin"]
        spread.hist(numbers["trick_margins"], np.linspace(0, widest, 25), color="0.75")
        for number, (line, dash) in enumerate(zip(numbers["lines"], _DASHES, strict=True)):
            style = {"color": "black", "linestyle": dash, "linewidth": 1.0}
            draw_line(two, line[:2], line[2], **style)
            spread.axvline(numbers["margins"][number], label=f"line {number + 1}", **style)
        spread.axvline(widest, color="black", linestyle=":", label="widest possible")
        spread.set(title="The trick's margins", xlabel="margin", ylabel="seeds")
