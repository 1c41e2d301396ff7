"""Online learning, against its differential equations.

At each step a student meets a new Gaussian row x of N inputs, with the label y = sign(B·x) of a
teacher of length 1, and adds F·x / N to its weights. Hebb's rule has F = y. The trick has F = y on
a mistake, and AdaTron has F = −w·x on a mistake, which takes that row's score to about zero. For
large N, the overlap R = w·B and the squared length Q = w·w follow differential equations in
α = steps / N, and the test error is arccos(R / √Q) / π. In the end it falls as 1/√α under Hebb's
rule, as 1/∛α under the trick, and as 1/α under AdaTron.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from numpy.typing import ArrayLike, NDArray
from scipy.integrate import solve_ivp

import perceptron_jax as pj
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, shares
from perceptron_jax.report.figures.style import method_style, series_style

_LABELS = {"hebb": "Hebb's rule", "trick": "perceptron trick", "adatron": "AdaTron"}
Batch = tuple[Array, Array]


def draw(features: int, key: Array) -> Batch:
    """A row and its label. No rule favours any direction, so the teacher can be (1, 0, ..., 0)."""
    x = jax.random.normal(key, (features,))
    return x, jnp.where(x[0] > 0, 1, -1)


def hebb(w: Array, batch: Batch, key: Array, learning_rate: Array) -> Array:
    x, y = batch
    return w + learning_rate * y @ x


def adatron(w: Array, batch: Batch, key: Array, learning_rate: Array) -> Array:
    x, y = batch
    score = x @ w
    push = jnp.where(y * score <= 0, -score, 0)
    return w + learning_rate * push @ x


def rules(features: int) -> dict[str, pj.Algorithm]:
    """All three start from w = (0, 1, 0, ..., 0), where R = 0 and Q = 1."""
    start = np.eye(features)[1]
    layer = pj.Perceptron(start=tuple(start), bias=False)
    return {
        "hebb": pj.Algorithm(lambda key: jnp.asarray(start), hebb),
        "trick": pj.trick(features, model=layer),
        "adatron": pj.Algorithm(lambda key: jnp.asarray(start), adatron),
    }


def weights(state: Any) -> Array:
    """Any rule's weights as a vector. The trick keeps its own in a list of layers."""
    return ravel_pytree(state)[0]


def angle(run: Any) -> Array:
    """The angle between a run's weights and the teacher's, over π, which is its test error."""
    w = weights(run.params)
    return jnp.arctan2(jnp.linalg.norm(w[1:]), w[0]) / jnp.pi


def wrong(state: Any, batch: Batch) -> Array:
    x, y = batch
    return jnp.mean(y * (x @ weights(state)) <= 0)


def run(config: Config) -> Numbers:
    steps = [alpha * config.features for alpha in config.steps_per_input]
    random = np.random.RandomState(config.data_seed)
    test_x = random.normal(size=(config.test_rows, config.features))
    runs = pj.run_sweep(
        functools.partial(draw, config.features),
        test=(test_x, np.where(test_x[:, 0] > 0, 1, -1)),
        algorithm=rules(config.features),
        learning_rate=config.rate / config.features,
        seeds=config.seeds,
        steps=steps[-1],
        eval_at=steps,
        probes={"angle": angle},
        metrics={"wrong": wrong},
    )
    return {
        "error": runs.curves.angle.swapaxes(1, 2),  # [rules, α, seeds]
        "counted_error": runs.test_wrong,  # [rules, seeds]
    }


def predicted_error(rule: str, alphas: ArrayLike) -> NDArray:
    """The test error that a rule's equations give at increasing α, from R = 0 and Q = 1.

    It shares no code with training, so it is an independent check.
    """
    c = 1 / np.sqrt(2 * np.pi)

    def slopes(alpha: float, point: NDArray) -> tuple[float, float]:
        """dR/dα and dQ/dα."""
        overlap, length = point[0], np.sqrt(point[1])
        # The solver's trial points may overshoot to R > √Q, which has no angle.
        theta = np.arccos(min(overlap / length, 1))
        sin, cos = np.sin(theta), np.cos(theta)
        if rule == "hebb":
            return 2 * c, 4 * c * overlap + 1
        if rule == "trick":
            return c * (1 - cos), theta / np.pi - 2 * c * length * (1 - cos)
        return length * (sin - theta * cos) / np.pi, -(length**2) * (theta - sin * cos) / np.pi

    # The angle comes from the small gap between R and √Q, so both are needed to many digits.
    times = np.asarray(alphas, float)
    path = solve_ivp(slopes, (0, times[-1]), [0, 1], t_eval=times, rtol=1e-11, atol=1e-13)
    return np.arccos(path.y[0] / np.sqrt(path.y[1])) / np.pi


def check(numbers: Numbers, config: Config) -> Claims:
    errors, alphas = config.tolerance["standard_errors"], config.tolerance["checked_at"]
    error = dict(zip(_LABELS, numbers["error"], strict=True))
    for rule, label in _LABELS.items():
        theory = predicted_error(rule, alphas)
        for place, alpha in enumerate(alphas):
            values = error[rule][config.steps_per_input.index(alpha)]
            finite_size = config.tolerance["finite_size"][rule][place] * theory[place]
            tolerance = errors * shares.mean_error(values) + finite_size
            claim = f"{label} at α = {alpha}: test error, against its equations"
            yield claims.close(claim, theory[place], values.mean(), tolerance)
    yield claims.ascending(
        "last test error of AdaTron, Hebb's rule, the trick",
        [error[rule][-1].mean() for rule in ("adatron", "hebb", "trick")],
    )
    # All runs share the test rows, so averaging over runs may not lessen the noise of those rows.
    expected, counted = numbers["error"][:, -1].mean(), numbers["counted_error"].mean()
    tolerance = errors * float(shares.standard_error(expected, config.test_rows))
    claim = "share of test rows wrong at the end, against the angle over π"
    yield claims.close(claim, expected, counted, tolerance)


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    alphas, means = config.steps_per_input, numbers["error"].mean(axis=-1)
    table = []
    for (rule, label), measured in zip(_LABELS.items(), means, strict=True):
        for source, row in (("equations", predicted_error(rule, alphas)), ("measured", measured)):
            table.append([label, source, *(f"{value:.4f}" for value in row)])
    sheet.table(
        f"Test error after α steps for each of {config.features} inputs: means of "
        f"{config.seeds} seeds.",
        ["rule", "source", *(f"α = {alpha}" for alpha in alphas)],
        table,
    )
    caption = (
        f"Test error on fresh Gaussian rows of {config.features} inputs. Lines solve the "
        f"differential equations. Markers are means of {config.seeds} seeds, and bars are two "
        "standard errors."
    )
    styles = series_style(0), method_style("trick") | {"marker": "s"}, series_style(1)
    with sheet.figure(caption, aspect=0.46) as ax:
        smooth = np.geomspace(alphas[0], alphas[-1])
        for rule, style, values in zip(_LABELS, styles, numbers["error"], strict=True):
            ax.plot(smooth, predicted_error(rule, smooth), **style | {"marker": ""})
            bars, dots = 2 * shares.mean_error(values), style | {"linestyle": "none"}
            ax.errorbar(alphas, values.mean(axis=1), bars, elinewidth=0.7, **dots)
            ax.plot([], [], label=_LABELS[rule], **style)
        ax.set(xscale="log", yscale="log", xlabel=r"steps per input, $\alpha$", ylabel="test error")
        ax.minorticks_off()
        for axis, ticks in ((ax.xaxis, alphas), (ax.yaxis, (0.02, 0.05, 0.1, 0.2, 0.4))):
            axis.set_ticks(ticks, map(str, ticks))
