"""Novikoff's bound on the trick's mistakes.

If the rows, extended by the constant 1, have length at most R and a plane through the origin
separates them with margin γ, then from zero weights the trick makes at most (R/γ)² mistakes, in
any order. The bound cannot be improved: m orthonormal rows, with no bias, take exactly m.
"""

import numpy as np
from numpy.typing import NDArray

import perceptron_jax as pj
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, common
from perceptron_jax.report.figures.style import class_style, draw_range, method_style

_SQUARED_RADIUS = 2  # of a unit row extended by the constant 1


def planted(
    random: np.random.RandomState, margin: float, rows: int, features: int
) -> tuple[NDArray, NDArray]:
    """Rows of length 1 and their labels, whose widest margin is exactly `margin`.

    The first feature separates them. Rows 0 and 1 differ in it alone and lie on the margin, so
    no other plane does better. The rest crowd towards the margin, where mistakes are made.
    """
    y = np.resize([1, -1], rows)
    height = margin ** random.uniform(size=rows)
    across = random.normal(size=(rows, features - 1))
    height[:2], across[1] = margin, across[0]
    across *= (np.sqrt(1 - height**2) / np.linalg.norm(across, axis=1))[:, None]
    return np.column_stack([y * height, across]), y


def run(config: Config) -> Numbers:
    random = np.random.RandomState(config.data_seed)
    margins = common.log_grid(config.margins)
    tables = [
        planted(random, margin, config.rows, config.features)
        for margin in np.repeat(margins, config.tables_per_margin)
    ]
    x, y = map(np.stack, zip(*tables, strict=True))
    bounds = _SQUARED_RADIUS / margins**2
    # Every unfinished epoch has a mistake, so this is enough for a run to break the bound.
    epochs = int(bounds.max()) + 2
    trick: dict = {"method": "trick", "learning_rate": 1, "probes": ["mistakes"], "eval_every": 0}
    runs = pj.run_sweep(x, y, epochs=epochs, seeds=config.seeds, **trick)

    # Repeating rows gives every m the same shape, and changes neither R nor γ.
    sizes = np.array(config.orthonormal_rows)
    index = np.arange(sizes.max()) % sizes[:, None]
    worst_case = pj.run_sweep(
        np.eye(sizes.max())[index],
        (-1) ** index,
        model=pj.Perceptron(bias=False),
        epochs=2,
        **trick,
    )
    return {
        "margins": margins,
        "bounds": bounds,
        "mistakes": runs.mistakes.reshape(len(margins), -1),
        "status": runs.status.reshape(len(margins), -1),
        "orthonormal_mistakes": worst_case.mistakes[:, 0],
    }


def check(numbers: Numbers, config: Config) -> Claims:
    within = numbers["mistakes"] <= numbers["bounds"][:, None]
    yield claims.every("runs that end separated", numbers["status"] == "separated")
    yield claims.every("runs with at most (R/γ)² mistakes", within)
    yield claims.equal(
        "m orthonormal rows take m mistakes",
        config.orthonormal_rows,
        numbers["orthonormal_mistakes"],
    )


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    bounds, mistakes = numbers["bounds"], numbers["mistakes"]
    median, most = np.quantile(mistakes, (0.5, 1), axis=1)
    columns = zip(numbers["margins"], bounds, median, most, strict=True)
    sheet.table(
        f"Mistakes in {mistakes.shape[1]} runs at each margin, on {config.rows} rows of "
        f"{config.features} features.",
        ["margin γ", "(R/γ)²", "median", "most", "most / bound"],
        [[f"{g:.3f}", f"{b:.1f}", f"{m:g}", f"{w:g}", f"{w / b:.2f}"] for g, b, m, w in columns],
    )
    caption = (
        "The trick's mistakes against Novikoff's bound. At each margin the line is the median and "
        f"the band is the whole range of {config.tables_per_margin} random tables × "
        f"{config.seeds} row orders."
    )
    with sheet.figure(caption, aspect=0.42) as ax:
        ends = np.array([min(config.orthonormal_rows), bounds.max()])
        ax.plot(ends, ends, color="0.4", linewidth=0.8, label="the bound")
        draw_range(ax, bounds, mistakes, label="random tables", **method_style("trick"))
        ax.plot(
            config.orthonormal_rows,
            numbers["orthonormal_mistakes"],
            linestyle="none",
            markersize=5,
            label="orthonormal rows",
            **class_style(1),
        )
        ax.set(xscale="log", yscale="log", xlabel=r"$(R/\gamma)^2$", ylabel="mistakes")
