"""The cast that `gates` and `xor` share: the trick, three losses and a network, on three gates."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

import perceptron_jax as pj
from perceptron_jax.analysis.separability.decision import decide
from perceptron_jax.experiments.harness import Numbers
from perceptron_jax.experiments.harness.common import scorer, two_classes
from perceptron_jax.report.figures.regions import draw_regions
from perceptron_jax.report.figures.style import method_label, method_style

GATES = ("AND", "OR", "XOR")
XOR = GATES.index("XOR")
LOSSES = ["perceptron", "hinge", "log"]
LEARNERS = ("trick", *LOSSES, "network")

_VIEW = ((-0.4, 1.4), (-0.4, 1.4))


def gate_tables() -> Numbers:
    """The rows `x`, each gate's labels `y`, and whether it is proved `inseparable`."""
    (x, *_), y = zip(*(two_classes(gate.lower()) for gate in GATES), strict=True)
    inseparable = [decide(x, labels).separable is False for labels in y]
    return {"x": x, "y": np.stack(y), "inseparable": np.array(inseparable)}


def sweep(tables: Numbers, width: int, trick_start: str, **options: Any) -> dict[str, pj.Runs]:
    """Train every learner on every gate, and return the runs by the learner's name.

    The gates and the losses are axes of a sweep, so three compilations are enough.
    """
    x, y, inseparable = tables["x"], tables["y"], tables["inseparable"][:, None]
    layer, trick_layer = pj.Perceptron(start="random"), pj.Perceptron(start=trick_start)
    trick = pj.run_sweep(
        x, y, method="trick", model=trick_layer, inseparable=inseparable, **options
    )
    losses = pj.run_sweep(x, y, method=[*LOSSES], model=layer, **options)
    hidden = pj.Perceptron((width,), "tanh")
    network = pj.run_sweep(x, y, method="log", model=hidden, optimizer="adam", **options)
    return {"trick": trick, **{n: losses.sel(method=n) for n in LOSSES}, "network": network}


def label(name: str, width: int) -> str:
    return method_label("log", str(width)) if name == "network" else method_label(name)


def style(name: str) -> dict[str, Any]:
    """A learner's line style. The network gets a thick, light blue line so that it stands out."""
    if name == "network":
        return {"color": "#56B4E9", "linewidth": 2.0, "marker": "D", "markeredgecolor": "black"}
    return method_style(name)


def draw_gate(ax: Axes, x: NDArray, y: NDArray, *layers: NDArray, note: str = "") -> None:
    """Draw a gate's four rows, with the decision regions of any `layers` and a central `note`."""
    draw_regions(ax, scorer(*layers) if layers else None, x, y, limits=_VIEW, resolution=60)
    ax.set(xticks=(0, 1), yticks=(0, 1))
    if note:
        ax.text(0.5, 0.5, note, ha="center", va="center", fontsize="small", linespacing=1.1)
