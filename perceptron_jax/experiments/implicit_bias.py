"""Log-loss finds the widest margin without being asked.

On separable data log-loss has no minimum, and gradient descent goes on for ever. Soudry et al.
(2018) showed where: w(t) ≈ ŵ·ln t, where ŵ is the hard-margin support vector machine, of length
1/γ. So the line turns to the widest margin γ, and at rate η the mean loss falls as 1/(η·γ²·t).
The perceptron and hinge losses reach 0 and stop, at a line that depends on the start.
"""

import numpy as np
from numpy.typing import NDArray

import perceptron_jax as pj
from perceptron_jax.analysis.separability.margins import max_margin
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, common
from perceptron_jax.report.figures.regions import draw_line, draw_regions
from perceptron_jax.report.figures.style import draw_range, method_label, method_style

_METHODS = ["perceptron", "hinge", "log"]
_LOG = _METHODS.index("log")


def run(config: Config) -> Numbers:
    positives = np.array(config.support + config.others)
    x, y = np.concatenate([positives, -positives]), np.repeat([1, -1], len(positives))
    runs = pj.run_sweep(
        x,
        y,
        method=[*_METHODS],
        model=pj.Perceptron(start="random", bias=False),
        learning_rate=config.learning_rate,
        seeds=config.seeds,
        epochs=config.steps["high"],
        eval_at=common.log_grid(config.steps).tolist(),
        probes=["params"],
        dtype="float64",
    )
    widest = max_margin(x, y, bias=False)
    if widest is None:
        raise pj.UsageError("implicit_bias needs rows that a line through the origin separates.")
    return {
        "x": x,
        "y": y,
        "steps": runs.epochs,
        "weights": np.moveaxis(runs.curves.params[0]["w"][..., 0, :], 2, 0),
        "loss": np.moveaxis(runs.curves.train_loss, 2, 0),  # [steps, methods, seeds]
        "widest": widest.weights,
        "margin": widest.margin,
    }


def check(numbers: Numbers, config: Config) -> Claims:
    steps, margin, tolerance = numbers["steps"], numbers["margin"], config.tolerance["rate"]
    loss, angles = numbers["loss"][:, _LOG], _angles(numbers)
    norm = np.linalg.norm(numbers["weights"][:, _LOG], axis=-1)
    late = steps >= steps[-1] / 10

    def worst(claim: str, expected: float, values: NDArray) -> claims.Claim:
        furthest = values[np.abs(values - expected).argmax()]
        return claims.close(f"{claim} (worst seed)", expected, furthest, tolerance * expected)

    def slope(values: NDArray) -> NDArray:
        return (values[-1] - values[late][0]) / np.log(steps[-1] / steps[late][0])

    yield claims.close("the widest line's normal, (1, 1)/√2", 0.5**0.5, numbers["widest"], 1e-6)
    yield claims.at_most(
        "degrees between log-loss's line and it (worst seed)",
        config.tolerance["degrees"],
        angles[-1, _LOG].max(),
    )
    yield worst("slope of ‖w‖ against ln t, 1/γ", 1 / margin, slope(norm))
    yield worst("the loss falls as 1/t to this power", 1, -slope(np.log(loss)))
    yield worst(
        "η·γ²·t·loss at the end", 1, config.learning_rate * margin**2 * steps[-1] * loss[-1]
    )
    others = np.delete(numbers["weights"][late], _LOG, axis=1)
    still = (others == others[0]).all(axis=(0, -1))
    yield claims.every("perceptron and hinge runs that have stopped by the last decade", still)


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    steps, margin, angles = numbers["steps"], numbers["margin"], _angles(numbers)
    norms = np.linalg.norm(numbers["weights"], axis=-1)
    ends = [np.median(values[-1], axis=-1) for values in (angles, norms, numbers["loss"])]
    sheet.table(
        f"After {steps[-1]:,} steps: medians of {config.seeds} random starts.",
        ["method", "degrees from the widest line", "‖w‖", "loss"],
        [
            [method_label(name), f"{angle:.2f}", f"{norm:.2f}", f"{loss:.2g}"]
            for name, angle, norm, loss in zip(_METHODS, *ends, strict=True)
        ],
    )
    caption = (
        "Full-batch descent with no bias and no penalty. Top left: the last line from each of "
        f"{config.seeds} random starts. Elsewhere lines are medians and bands are the whole range "
        "of those starts; the angle is to the widest line. Theory is a slope of 1/γ, at an "
        "arbitrary height, and 1/(η·γ²·t). The last panel omits the losses that reach 0."
    )
    with sheet.figure(caption, 2, 2, aspect=0.66) as ((plane, turn), (grow, fall)):
        theory = {"color": "0.45", "linewidth": 0.6, "label": "theory"}
        draw_regions(plane, None, numbers["x"], numbers["y"])
        plane.set(xlabel="$x_1$", ylabel="$x_2$")
        for index, name in enumerate(_METHODS):
            style = method_style(name) | {"marker": "", "label": method_label(name)}
            for weights in numbers["weights"][-1, index]:
                draw_line(plane, weights, 0, **style | {"label": None})
            panels = [(turn, angles), (grow, norms), (fall, numbers["loss"])]
            for ax, values in panels if index == _LOG else panels[:2]:
                draw_range(ax, steps, values[:, index], **style)
                ax.set(xscale="log", xlabel="step $t$")
        late = steps[len(steps) // 3 :]
        grow.plot(late, np.log(late) / margin + 0.5, **theory)
        fall.plot(steps, 1 / (config.learning_rate * margin**2 * steps), **theory)
        turn.set(ylabel="angle (degrees)", ylim=(0, None))
        grow.set(ylabel=r"$\Vert w \Vert$")
        fall.set(ylabel="loss", yscale="log")


def _angles(numbers: Numbers) -> NDArray:
    """Degrees between each run's weights and the widest line's."""
    direction = (numbers["weights"] @ [1, 1j]) / (numbers["widest"] @ [1, 1j])
    return np.abs(np.angle(direction, deg=True))
