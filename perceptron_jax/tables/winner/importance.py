"""Which columns matter to a model, by how much shuffling each one raises its held-out error."""

from typing import Any

import numpy as np

from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.tables.winner.predictor import Predictor

_MOST_ROWS, _MOST_CELLS, _MOST_COLUMNS, _LISTED = 2048, 2**24, 500, 40


def permutation_importance(
    predictor: Predictor, held_out: Dataset, weights: np.ndarray | None
) -> list[dict[str, Any]]:
    """The columns that matter most, each with the `drop` in accuracy or R² (Breiman 2001).

    A category's one-hot columns, and a number and its gap marker, are shuffled together.
    """
    features, random = held_out.schema.features, np.random.RandomState(0)
    if not 1 < len(features) <= _MOST_COLUMNS:
        return []
    count = min(_MOST_ROWS, max(200, _MOST_CELLS // (len(features) * held_out.x.shape[1])))
    rows = np.resize(random.permutation(len(held_out.y)), min(count, 8 * len(held_out.y)))
    x, y = held_out.x[rows], held_out.y[rows]
    shares = None if weights is None else weights[rows]

    def error(x: np.ndarray) -> float:
        guess = predictor.decide(predictor.scores(x))
        return float(np.average(guess != y if held_out.classes else (guess - y) ** 2, 0, shares))

    worst = 1 if held_out.classes else np.average((y - np.average(y, 0, shares)) ** 2, 0, shares)
    usual, found = error(x), list[dict[str, Any]]()
    for feature, own in held_out.schema.spans:
        shuffled = x.copy()
        shuffled[:, own] = x[random.permutation(len(x)), own]
        found.append(
            {"column": feature.name, "drop": (error(shuffled) - usual) / float(worst or 1)}
        )
    return sorted(found, key=lambda record: -record["drop"])[:_LISTED]
