import numpy as np
import pytest

import perceptron_jax as pj


@pytest.fixture
def solve():
    """Solves a layer in float64, and gives its runs without the axes that have one value."""

    def solve(x, y, method, **options):
        options = {"dtype": "float64", "optimizer": "exact", "method": method} | options
        is_regression = np.asarray(y).dtype.kind == "f"
        task = "regression" if is_regression else "classification"
        runs = pj.run_sweep(x, y, task=task, **options)
        return runs.sel(**{name: axis[0] for name, axis in runs.axes.items() if len(axis) == 1})

    return solve
