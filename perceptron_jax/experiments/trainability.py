"""A map of trainability.

One start, scaled up or down, trained at one rate: each pixel is a run, and its colour is how the
run ended. Too small a start lingers on the saddle at zero, flat enough to be called converged; too
large a start saturates the units; and too large a rate diverges. Theory draws one line on the map:
gradient descent at rate η can settle only in a minimum whose sharpest curvature is under 2/η. The
output's bias alone gives the squared loss a curvature of 2, so nothing settles above η = 1.
"""

import numpy as np
from matplotlib.colors import ListedColormap

import perceptron_jax as pj
from perceptron_jax.experiments.harness import Claims, Config, Numbers, Sheet, claims, common
from perceptron_jax.report.figures.style import STATUS_COLOURS


def run(config: Config) -> Numbers:
    x, y = common.two_classes("xor")
    runs = pj.run_sweep(
        x,
        y,
        method="mse",
        task="classification",
        model=pj.Perceptron((config.width,), "tanh"),
        learning_rate=common.log_grid(config.learning_rates),
        init_scale=common.log_grid(config.init_scales),
        seeds=[config.seed],
        epochs=config.epochs,
        eval_at=[config.epochs - config.tolerance["settling_epochs"], config.epochs],
        probes=["sharpness"],
    ).sel(seed=config.seed)
    fitted = (runs.curves.train_loss < config.tolerance["fitted"]).all(axis=-1)
    return {
        "rates": runs.axes["learning_rate"],
        "scales": runs.axes["init_scale"],
        # `status_code`, `loss` and `sharpness` are [rates, scales].
        "status_code": runs.status_code,
        "loss": runs.train_loss,
        "sharpness": np.where(fitted, runs.sharpness, np.nan),
    }


def check(numbers: Numbers, config: Config) -> Claims:
    status, rates = np.array(pj.STATUSES)[numbers["status_code"]], numbers["rates"]
    fitted = np.isfinite(numbers["sharpness"])
    relative = (numbers["sharpness"] * rates[:, None] / 2)[fitted]
    yield claims.every("runs that fit XOR and are called separated", status[fitted] == "separated")
    yield claims.close(
        "the sharpest minimum reached is at the limit: curvature × η/2",
        1,
        relative.max(initial=0),
        config.tolerance["sharpness"],
    )
    settled = fitted | (status == "converged")
    yield claims.equal("runs that settle at a rate above 1", 0, settled[rates > 1].sum())
    yield claims.every("runs that diverge at the largest rate", status[-1] == "diverged")
    finite = np.isfinite(numbers["loss"][status != "diverged"])
    yield claims.every("runs not called diverged whose loss is finite", finite)


def show(numbers: Numbers, config: Config, sheet: Sheet) -> None:
    codes, rates, scales = numbers["status_code"], numbers["rates"], numbers["scales"]
    counts = {name: np.sum(codes == code) for code, name in enumerate(pj.STATUSES)}
    counts = {name: count for name, count in counts.items() if count}
    sheet.table(
        f"How {codes.size:,} runs end after {config.epochs:,} epochs.",
        ["status", "runs", "share"],
        [[name, f"{count:,}", f"{count / codes.size:.1%}"] for name, count in counts.items()],
    )
    caption = (
        f"{len(rates)} × {len(scales)} runs of a tanh network of width {config.width} on XOR, all "
        f"from one draw of the weights. Left: the status after {config.epochs:,} epochs. Right: "
        "for the runs that fit XOR, the sharpest curvature of their minimum as a share of the "
        "limit 2/η. The dashed line is η = 1."
    )
    with sheet.figure(caption, 1, 2, aspect=1.0, sharex=True, sharey=True) as (left, right):
        # Rasterise the meshes, because so many cells as vector shapes would make the PDF huge.
        colours = ListedColormap([STATUS_COLOURS[name] for name in pj.STATUSES])
        ends = {"vmin": -0.5, "vmax": colours.N - 0.5}
        left.pcolormesh(rates, scales, codes.T, cmap=colours, rasterized=True, **ends)
        relative, ends = numbers["sharpness"].T * rates / 2, {"vmin": 0, "vmax": 1}
        mesh = right.pcolormesh(rates, scales, relative, cmap="viridis_r", rasterized=True, **ends)
        right.figure.colorbar(mesh, label=r"curvature $\times\ \eta/2$")
        for ax in (left, right):
            ax.axvline(1, color="0.6", linestyle="--", linewidth=0.7)
            ax.set(xscale="log", yscale="log", xlabel=r"learning rate $\eta$")
        left.set_ylabel("scale of the start")
        for name in counts:
            left.fill([], [], color=STATUS_COLOURS[name], label=name)
