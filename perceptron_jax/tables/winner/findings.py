"""`Findings`: what is concluded from a sweep's runs, and what a results folder gives back."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from perceptron_jax.tables.winner.predictor import Predictor


class Findings(NamedTuple):
    """There is a predictor only if the sweep has a model, and some setting did not diverge.

    Attributes:
        summary: the plain data of `summary.json`.
        out_of_fold: the columns of `out_of_fold.csv`.
        view: the arrays from which the winner's figures are drawn.
    """

    summary: dict[str, Any]
    predictor: "Predictor | None"
    out_of_fold: dict[str, np.ndarray] | None
    view: dict[str, np.ndarray]
