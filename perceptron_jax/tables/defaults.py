"""The default sweep on a table: the lesson, the solved single layer, and a network."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.rows.scaling import fit_scaling
from perceptron_jax.runtime import one_blas_thread
from perceptron_jax.tables.network import recipe

PENALTIES = (1e-6, 1e-5, 1e-4, 1e-3, 0.003, 0.01, 0.03, 0.1, 1.0, 10.0)
# With fewer rows, held-out losses are too noisy to show that a network is better.
_NETWORK_ROWS = 64


def proper_loss(classes: int) -> str:
    """The loss whose minimum is the true probability, or the true mean."""
    return "softmax" if classes > 2 else "log" if classes else "mse"


def textbook_epochs(rows: int) -> int:
    """A tiny table takes one step to an epoch; a large one needs few epochs."""
    return 1000 if rows <= 32 else min(100, max(5, 50_000 // rows // 5 * 5))


def penalty_path(dataset: Dataset, standardised: bool = True) -> list[float]:
    """`PENALTIES`, extended at either end for as long as that could change the solved layer.

    A penalty shrinks each direction of the features whose variance is not well above it. A fare
    that follows the difference of two odometer readings lies along a direction of tiny variance,
    which every usual penalty erases. Held-out losses need not show that, since they are level until
    the penalty nears that variance, so the variances themselves set the ends.
    """
    rows, features = dataset.x.shape
    sample = dataset.x[np.random.RandomState(0).permutation(rows)[: max(2048, 4 * features)]]
    x = fit_scaling(sample, None, standardised).apply(sample)
    x -= x.mean(0)
    with one_blas_thread():
        variances = np.linalg.eigvalsh(x.T @ x if features <= len(x) else x @ x.T) / len(x)
    # Anything less is only the rounding of features that are redundant.
    variances = variances[variances > 1e-13 * variances.max()]
    least, most = variances.min(initial=1), variances.max(initial=1)
    lower = range(math.floor(math.log10(least)) - 3, -6) if least < 100 * PENALTIES[0] else ()
    higher = range(2, math.ceil(math.log10(3 * most)) + 1)
    # Only squared error always has a minimum with no penalty at all.
    none = [0.0] if lower and not dataset.classes else []
    return [
        *none,
        *(10.0**power for power in lower),
        *PENALTIES,
        *(10.0**power for power in higher),
    ]


def default_sweep(
    dataset: Dataset,
    *,
    held_out: bool = True,
    network: bool = True,
    lesson: Sequence[str] | None = None,
    standardised: bool = True,
) -> dict[str, Any]:
    """Keywords of `run_sweep`, to which the caller adds the data, its folds and its scaling.

    Args:
        held_out: some rows will be. Otherwise nothing could choose a penalty or a network.
        network: whether to try one.
        lesson: the methods that are trained by plain descent, to be seen side by side. They
            cannot win, since the solved layer is where the best of them is heading.
        standardised: the features will be, which decides how strong a penalty is.
    """
    rows, classes = len(dataset.y), len(dataset.classes)
    loss = proper_loss(classes)
    if lesson is None:
        lesson = ("trick", "perceptron", "hinge", loss) if classes else (loss,)
    rates = [0.01, 0.1, 1.0] if classes else [0.001, 0.01, 0.1]
    plain = {"method": list(lesson), "learning_rate": rates, "batch_size": 32, "contends": False}
    penalties = penalty_path(dataset, standardised) if held_out else 0
    grids = [*[plain] * bool(lesson), {"method": loss, "optimizer": "exact", "l2": penalties}]
    shared = {"epochs": textbook_epochs(rows), "seeds": 1}
    if network and held_out and rows >= _NETWORK_ROWS:
        own = recipe(rows, len(dataset.feature_names), dataset.schema.numeric, classes)
        shared = {name: own.pop(name) for name in shared}
        plain["batch_size"] = own["batch_size"]
        named = {"model": {"tabular": own["model"]}, "optimizer": {"muon+adam": own["optimizer"]}}
        grids.append(own | named | {"scale": "robust", "refit": False})
    return shared | {"grids": grids, "rank_by": "loss", "is_default_sweep": True}
