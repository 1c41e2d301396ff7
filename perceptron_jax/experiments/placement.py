"""The tutorial's table, row by row.

Four students, two features, and the line (w₁, w₂, b) = (2, 1, −2). The tutorial adds the gradient
to the weights, which climbs the loss; subtracting it descends. It also gives a tie no gradient,
with which zero weights would never move. No line separates these four rows.
"""

import functools

import jax
import numpy as np
import optax
from jax import Array

import perceptron_jax as pj
from perceptron_jax.analysis.separability.decision import decide
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, common
from perceptron_jax.report.figures.regions import draw_regions
from perceptron_jax.report.figures.style import method_style


def climb(learning_rate: Array) -> optax.GradientTransformation:
    """The tutorial's update, w + η·∂L/∂w."""
    return optax.scale(learning_rate)


def run(config: Config) -> Numbers:
    x, y = common.two_classes("placement")
    follow = functools.partial(
        pj.trace_updates,
        x,
        y,
        method="perceptron",
        learning_rate=config.learning_rate,
        epochs=config.steps,
        batch_size=0,
        dtype="float64",
    )
    down, up = follow(start=config.start), follow(start=config.start, optimizer=climb)
    scores = np.ravel(common.scorer(config.start)(x))
    loss = pj.LOSSES["perceptron"]
    least = pj.run_sweep(
        x,
        y,
        method=["hinge", "log"],
        optimizer="adam",
        schedule="cosine",
        dtype="float64",
        **config.minimise,
    )
    return {
        "x": x,
        "y": y,
        "scores": scores,
        "outputs": jax.jit(loss.output)(scores),
        "row_losses": jax.jit(loss.function)(scores, y),
        "gradient": down.gradient[0],
        "down_losses": down.loss,
        "up_losses": up.loss,
        "step_from_zero": follow(start="zeros").weights[1],
        "inseparable": decide(x, y).separable is False,
        "least_losses": least.train_loss[:, 0],
    }


def check(numbers: Numbers, config: Config) -> Claims:
    exact, near = config.tolerance["arithmetic"], config.tolerance["minimum"]
    down, up = numbers["down_losses"], numbers["up_losses"]
    yield claims.equal("the step function's outputs", (1, 0, 1, 0), numbers["outputs"])
    yield claims.equal("each row's perceptron loss", (12, 0, 0, 1), numbers["row_losses"])
    yield claims.close("their mean", 3.25, down[0], exact)
    yield claims.close("its gradient", (1.25, 0.75, 0), numbers["gradient"], exact)
    yield claims.close("the loss after a step of 0.1 against the gradient", 3.0375, down[1], exact)
    yield claims.close("the loss after a step with the tutorial's sign", 3.4625, up[1], exact)
    yield claims.close(
        "at zero weights every row ties, and the step is η times the mean of y·(x, 1)",
        (0.075, -0.075, 0),
        numbers["step_from_zero"],
        exact,
    )
    yield claims.equal("the rows are proved inseparable", True, numbers["inseparable"])
    hinge, log = numbers["least_losses"]
    yield claims.close("the least hinge loss, 73/112", 73 / 112, hinge, near)
    yield claims.close("the least log-loss", 0.624416, log, near)


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    x, y = numbers["x"], numbers["y"]
    columns = (*x.T, y, numbers["scores"], 2 * numbers["outputs"] - 1, numbers["row_losses"])
    sheet.table(
        f"The rows at (w₁, w₂, b) = {claims.text(config.start)}. The mean loss is "
        f"{numbers['down_losses'][0]:g} and its gradient is {claims.text(numbers['gradient'])}.",
        ["CGPA", "IQ", "placed, y", "score, f", "predicted", "max(0, −y·f)"],
        [[claims.text(value) for value in row] for row in zip(*columns, strict=True)],
    )
    caption = (
        "Left: the starting line, with each row's loss beside it. Triangles are the students who "
        "were placed. Right: the mean loss under each sign of the update, at rate "
        f"{config.learning_rate}."
    )
    with sheet.figure(caption, 1, 2, aspect=0.72) as (plane, curves):
        draw_regions(plane, common.scorer(config.start), x, y)
        for point, loss in zip(x, numbers["row_losses"], strict=True):
            offset = {"xytext": (-6, 0), "textcoords": "offset points"}
            plane.annotate(f"{loss:g}", point, ha="right", va="center", **offset)
        plane.set(xlabel="CGPA", ylabel="IQ")
        up_label, down_label = (rf"$w {sign} \eta\,\partial L/\partial w$" for sign in "+-")
        curves.plot(numbers["up_losses"], "^-", color="0.45", label=f"{up_label} (tutorial)")
        curves.plot(numbers["down_losses"], label=down_label, **method_style("perceptron"))
        curves.set(xlabel="step", ylabel="mean perceptron loss", ylim=(0, 8))
        curves.legend(loc="upper left")
