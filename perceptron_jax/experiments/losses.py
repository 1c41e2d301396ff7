"""One layer, four outputs: the table of losses.

The same w·x + b is a perceptron, a support vector machine, logistic regression, softmax
regression or linear regression, according to its loss. Each is trained here by gradient descent
and compared, weight by weight, with a solver made for that problem alone. The perceptron loss is
the odd one: zero weights always minimise it, so on inseparable data it falls while nothing is
learned.
"""

from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

import perceptron_jax as pj
from perceptron_jax.data import load
from perceptron_jax.experiments import solvers
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, common
from perceptron_jax.report.figures.regions import draw_regions
from perceptron_jax.report.figures.style import method_label, method_style

# For each comparison: the loss, its output, the data, the solver, and which tolerance applies.
_MATCHES = {
    "perceptron": ("perceptron", "step", "blobs, moons", "Rosenblatt's rule", "same_steps"),
    "hinge": ("hinge + L2", "step", "moons", "support vector machine", "kinked"),
    "log": ("log + L2", "sigmoid", "moons", "logistic regression", "smooth"),
    "softmax": ("softmax + L2", "softmax", "iris petals", "multinomial regression", "smooth"),
    "mse": ("squared", "linear", "diabetes", "least squares", "smooth"),
    "ridge": ("squared + L2", "linear", "diabetes", "ridge regression", "smooth"),
    "lasso": ("squared + L1", "linear", "diabetes", "lasso", "kinked"),
}
_COMPARED = ["perceptron", "hinge", "log"]


def run(config: Config) -> Numbers:
    return _online(config) | _binary(config) | _softmax(config) | _regression(config)


def _online(config: Config) -> Numbers:
    x, y = _shapes("blobs", "moons")
    epochs = config.online_epochs
    runs = _train(
        x, y, method="perceptron", learning_rate=1, epochs=epochs, batch_size=1, order="fixed"
    )
    return {
        "blobs_x": x[0],
        "blobs_y": y[0],
        "perceptron": _layers(runs),
        "perceptron_exact": [solvers.perceptron(a, b, epochs) for a, b in zip(x, y, strict=True)],
    }


def _binary(config: Config) -> Numbers:
    x, y = _shapes("moons", "circles")
    model, l2 = pj.Perceptron(start="random"), config.l2
    runs = _train(
        x, y, method=_COMPARED, model=model, l2=[0, l2], schedule="cosine", **config.binary
    )
    moons, circles = runs.sel(dataset=0, l2=l2), runs.sel(dataset=1, l2=0)
    collapsed = circles.sel(method="perceptron")
    margins = np.linspace(-2, 2, 81)
    functions = [jax.jit(pj.LOSSES[name].function) for name in _COMPARED]
    return {
        "margins": margins,
        "row_losses": [function(margins, np.ones_like(margins)) for function in functions],
        "moons_x": x[0],
        "moons_y": y[0],
        "hinge": _layers(moons.sel(method="hinge")),
        "hinge_exact": solvers.support_vector_machine(x[0], y[0], l2),
        "log": _layers(moons.sel(method="log")),
        "log_exact": solvers.logistic_regression(x[0], y[0], l2),
        "circles_methods": _COMPARED,
        "circles_epochs": runs.epochs,
        "circles_loss": circles.curves.train_loss,
        "circles_accuracy": circles.curves.train_score,
        "collapsed": _layers(collapsed),
        "collapsed_status": collapsed.status,
    }


def _softmax(config: Config) -> Numbers:
    iris = load("iris", dtype="float64")
    x, y = _standard(iris.x[:, 2:]), iris.y
    runs = _train(x, y, method="softmax", optimizer="momentum", l2=config.l2, **config.softmax)
    exact = solvers.logistic_regression(x, y, config.l2)
    # Adding one number to every bias does not change softmax. Gradient descent from zero keeps the
    # sum of the biases at zero, so centre the solver's biases to match.
    exact[:, -1] -= exact[:, -1].mean()
    return {"iris_x": x, "iris_y": y, "softmax": _layers(runs), "softmax_exact": exact}


def _regression(config: Config) -> Numbers:
    diabetes = load("diabetes", dtype="float64")
    x, y = _standard(diabetes.x), _standard(diabetes.y)
    strengths = common.log_grid(config.penalties)
    options = {"method": "mse", "optimizer": "momentum", "schedule": "cosine", **config.regression}
    ridge = _layers(_train(x, y, l2=[0, *strengths], **options))
    return {
        "diabetes_x": x,
        "diabetes_y": y,
        "strengths": strengths,
        "mse": ridge[0],
        "mse_exact": solvers.ridge(x, y, 0),
        "ridge": ridge[1:],
        "ridge_exact": [solvers.ridge(x, y, strength) for strength in strengths],
        "lasso": _layers(_train(x, y, l1=strengths, **options)),
        "lasso_exact": [solvers.lasso(x, y, strength) for strength in strengths],
    }


def check(numbers: Numbers, config: Config) -> Claims:
    for name, (loss, _, _, solver, kind) in _MATCHES.items():
        claim = f"{loss} against {solver}: largest gap in a weight"
        yield claims.close(claim, 0, _gap(numbers, name), config.tolerance[kind])
    yield claims.close(
        "on circles the perceptron loss takes the weights to zero",
        (0, 0, 0),
        numbers["collapsed"][0],
        config.tolerance["collapsed"],
    )
    yield claims.equal("and its status says so", "collapsed", numbers["collapsed_status"])


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    sheet.table(
        "Gradient descent against exact solvers: the largest gap in any weight or bias. The last "
        f"two rows cover {len(numbers['strengths'])} strengths of the penalty.",
        ["loss", "output", "data", "solver", "gap"],
        [[*match[:4], f"{_gap(numbers, name):.1g}"] for name, match in _MATCHES.items()],
    )
    _draw_fits(numbers, sheet)
    _draw_penalties(numbers, sheet)
    _draw_collapse(numbers, sheet)


def _draw_fits(numbers: Numbers, sheet: Sheet) -> None:
    caption = (
        "The four rows of the table, as trained here: the perceptron loss on blobs, log-loss on "
        "moons (dotted lines are probabilities of 0.1 and 0.9), the softmax loss on the length "
        "and width of iris petals, and the squared loss on diabetes. All are standardised."
    )
    with sheet.figure(caption, 1, 4, aspect=1.1) as (step, sigmoid, softmax, linear):
        for ax, layer, data in (
            (step, numbers["perceptron"][0], "blobs"),
            (sigmoid, numbers["log"], "moons"),
            (softmax, numbers["softmax"], "iris"),
        ):
            points, labels = numbers[f"{data}_x"], numbers[f"{data}_y"]
            draw_regions(ax, common.scorer(layer), points, labels, resolution=80)
            ax.set(xlabel="$x_1$", ylabel="$x_2$")
        corners = np.stack(np.meshgrid(sigmoid.get_xlim(), sigmoid.get_ylim()), axis=-1)
        sigmoid.contour(
            *np.moveaxis(corners, -1, 0),
            common.scorer(numbers["log"])(corners.reshape(4, 2)).reshape(2, 2),
            levels=np.log([1 / 9, 9]),
            colors="0.2",
            linestyles=":",
            linewidths=0.7,
        )
        predicted = common.scorer(numbers["mse"])(numbers["diabetes_x"])
        linear.plot(predicted, numbers["diabetes_y"], ".", markersize=2, markeredgewidth=0)
        linear.axline((0, 0), slope=1, color="0.2", linewidth=0.7)
        linear.set(xlabel="prediction", ylabel="target")
        titles = {"Step": step, "Sigmoid": sigmoid, "Softmax": softmax, "Linear": linear}
        for title, ax in titles.items():
            ax.set(title=title, xticks=(), yticks=())


def _draw_penalties(numbers: Numbers, sheet: Sheet) -> None:
    caption = (
        "The ten weights of the diabetes regression as each penalty grows. Circles are gradient "
        "descent and lines join the exact solutions. L2 shrinks every weight; L1 sends them to "
        "zero one after another."
    )
    with sheet.figure(caption, 1, 2, "penalties", aspect=0.7, sharey=True) as axes:
        strengths, colour = numbers["strengths"], method_style("mse")["color"]
        for ax, name, title in zip(axes, ("ridge", "lasso"), ("L2", "L1"), strict=True):
            ax.plot(strengths, numbers[f"{name}_exact"][:, 0, :-1], color="0.3", linewidth=0.6)
            ax.plot(strengths, numbers[name][:, 0, :-1], "o", color=colour, markersize=2.5)
            ax.set(title=title, xscale="log", xlabel=r"strength $\alpha$")
        axes[0].set_ylabel("weight")


def _draw_collapse(numbers: Numbers, sheet: Sheet) -> None:
    caption = (
        "Left: the loss of one row. The perceptron loss alone is 0 at a margin of 0, so zero "
        "weights minimise it. Middle and right: one run of each on circles, which no line "
        "separates, at a rate that decays to 0. The perceptron loss vanishes with the weights, "
        "and its accuracy does not improve."
    )
    with sheet.figure(caption, 1, 3, "collapse", aspect=1.0) as (shape, loss, score):
        epochs = numbers["circles_epochs"]
        for index, name in enumerate(numbers["circles_methods"]):
            style = method_style(name) | {"marker": "", "label": method_label(name)}
            shape.plot(numbers["margins"], numbers["row_losses"][index], **style)
            loss.plot(epochs, numbers["circles_loss"][index], **style)
            score.plot(epochs, numbers["circles_accuracy"][index], **style)
        shape.set(xlabel="margin $y f$", ylabel="loss of one row")
        loss.set(xlabel="epoch", ylabel="mean loss", yscale="log")
        score.set(xlabel="epoch", ylabel="accuracy", ylim=(0, 1))


def _train(x: NDArray, y: NDArray, **options: Any) -> pj.Runs:
    return pj.run_sweep(x, y, dtype="float64", stop_early=False, **options).sel(seed=0)


def _shapes(*names: str) -> tuple[NDArray, NDArray]:
    xs, ys = zip(*map(common.two_classes, names), strict=True)
    return np.stack([_standard(x) for x in xs]), np.stack(ys)


def _standard(values: NDArray) -> NDArray:
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _layers(runs: pj.Runs) -> NDArray:
    return common.layers(runs.params)[0]


def _gap(numbers: Numbers, name: str) -> float:
    return float(np.abs(numbers[name] - numbers[f"{name}_exact"]).max())
