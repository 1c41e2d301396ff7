"""Exact solvers from scikit-learn and NumPy, restated for this project's objective.

That objective is the mean loss plus α·½‖w‖² or α·‖w‖₁, with the bias unpenalised. Each function
gives [outputs, features + 1]: the weights, then the bias. They are only ever compared with.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import Lasso, LogisticRegression, Perceptron
from sklearn.svm import SVC


def perceptron(x: NDArray, y: NDArray, epochs: int) -> NDArray:
    """Rosenblatt's rule at rate 1, from zero and in fixed order."""
    return _layer(Perceptron(shuffle=False, tol=None, max_iter=epochs).fit(x, y))


def support_vector_machine(x: NDArray, y: NDArray, l2: float) -> NDArray:
    """The minimum of the hinge loss."""
    return _layer(SVC(kernel="linear", tol=1e-9).fit(x, y, _row_weights(y, l2)))


def logistic_regression(x: NDArray, y: NDArray, l2: float) -> NDArray:
    """The minimum of log-loss, or of the softmax loss if there are more than two classes."""
    return _layer(LogisticRegression(solver="newton-cg", tol=1e-10).fit(x, y, _row_weights(y, l2)))


def ridge(x: NDArray, y: NDArray, l2: float) -> NDArray:
    """The minimum of the squared loss, from the normal equations."""
    rows = np.column_stack([x, np.ones(len(y))])
    penalty = np.diag([l2] * x.shape[1] + [0])
    return np.linalg.solve(2 * rows.T @ rows / len(y) + penalty, 2 * rows.T @ y / len(y))[None]


def lasso(x: NDArray, y: NDArray, l1: float) -> NDArray:
    """The minimum of the squared loss under an L1 penalty.

    scikit-learn's squared loss is half of this project's, so the penalty is halved to match.
    """
    return _layer(Lasso(alpha=l1 / 2, tol=1e-12, max_iter=100_000).fit(x, y))


def _row_weights(y: NDArray, l2: float) -> NDArray:
    """Row weights that make scikit-learn's objective equal this project's divided by `l2`.

    By default scikit-learn minimises ½‖w‖² plus the weighted sum of the rows' losses.
    """
    return np.full(len(y), 1 / (l2 * len(y)))


def _layer(fitted: Any) -> NDArray:
    return np.column_stack([np.atleast_2d(fitted.coef_), np.atleast_1d(fitted.intercept_)])
