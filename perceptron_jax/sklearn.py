"""The default sweep as scikit-learn estimators."""

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import perceptron_jax as pj
from perceptron_jax import data
from perceptron_jax.rows.folds import assign_folds
from perceptron_jax.tables.defaults import default_sweep


class _SweepEstimator(BaseEstimator):
    """Solve a single layer along a path of penalties, train a network, and keep the better.

    Args:
        folds: of the cross-validation that chooses between them.
        network: whether to try the network.
        random_state: the first seed of the network, or a `RandomState` that draws it.

    Attributes:
        best_: the winner and its expected score, as `Runs.best`.
    """

    def __init__(self, folds: int = 5, network: bool = True, random_state: Any = 0) -> None:
        self.folds, self.network, self.random_state = folds, network, random_state

    def _fit(self, x: np.ndarray, y: np.ndarray, task: str) -> Self:
        self._centre = np.median(x, 0)  # Removed in float64, so that float32 resolves the rest.
        dataset = data.load((x - self._centre, y), task=task)
        has_folds = assign_folds(dataset, self.folds) is not None
        keywords = default_sweep(dataset, held_out=has_folds, network=self.network, lesson=())
        seed = self.random_state or 0
        seed = seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed
        keywords["seeds"] = np.arange(keywords["seeds"]) + seed
        runs = pj.run_sweep(dataset, folds=self.folds, scale="standard", eval_every=0, **keywords)
        self.best_, predictor = runs.best, runs.findings.predictor
        if predictor is None:
            raise ValueError("Every run diverged.")
        self._predictor = dataclasses.replace(predictor, ranges=np.array([x.min(0), x.max(0)]))
        return self

    def _scores(self, x: Any) -> np.ndarray:
        check_is_fitted(self)
        x = validate_data(self, x, reset=False, dtype=float)
        self._predictor.note_far_rows(x)
        return self._predictor.scores(x - self._centre)


class SweepClassifier(ClassifierMixin, _SweepEstimator):
    __doc__ = _SweepEstimator.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        """Sweep on `X` as [rows, features] and a label for each row, and keep the winner.

        Examples:
            >>> from sklearn.datasets import load_wine
            >>> from perceptron_jax.sklearn import SweepClassifier
            >>> x, y = load_wine(return_X_y=True)
            >>> SweepClassifier(network=False).fit(x, y).predict(x[[0, 100, 170]]).tolist()
            [0, 1, 2]
        """
        x, y = validate_data(self, X, y, dtype=float, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        return self._fit(x, indices, "classification")

    def predict(self, X: Any) -> np.ndarray:
        """A label for each row."""
        scores = self._scores(X)
        return self.classes_[self._predictor.decide(scores)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities as [rows, classes], in the order of `classes_`."""
        scores = self._scores(X)
        return self._predictor.probabilities(scores)


class SweepRegressor(RegressorMixin, _SweepEstimator):
    __doc__ = _SweepEstimator.__doc__

    def fit(self, X: Any, y: Any) -> Self:
        """Sweep on `X` as [rows, features] and a number for each row, and keep the winner."""
        x, y = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        return self._fit(x, y, "regression")

    def predict(self, X: Any) -> np.ndarray:
        """A number for each row, in the units of `y`."""
        return self._scores(X)[:, 0]
