"""The built-in data sets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets

from perceptron_jax.data import assign_folds, load


@pytest.mark.parametrize(
    ("name", "gate"), [("and", np.logical_and), ("or", np.logical_or), ("xor", np.logical_xor)]
)
def test_gates(name, gate):
    data = load(name)
    assert_array_equal(data.x, [[0, 0], [0, 1], [1, 0], [1, 1]])
    assert_array_equal(data.y, gate(*data.x.T))
    assert (data.feature_names, data.classes, data.toy) == (("x1", "x2"), ("0", "1"), True)
    assert assign_folds(data, 5) is None


def test_placement():
    data = load("placement")
    assert_array_equal(data.x, [[3, 8], [-3, 1], [5, 1], [-2, 5]])
    assert [data.classes[index] for index in data.y] == ["-1", "-1", "1", "1"]


@pytest.mark.parametrize("name", ["blobs", "moons", "circles", "spirals"])
def test_shapes_are_learnable_and_only_blobs_by_a_line(name):
    data = load(name)
    distances = np.linalg.norm(data.x[:, None] - data.x, axis=-1) + 99 * np.eye(300)
    assert np.mean(data.y[distances.argmin(axis=1)] == data.y) > 0.95
    inputs = np.c_[data.x, np.ones(300)]
    line = np.linalg.lstsq(inputs, 2 * data.y - 1)[0]
    assert np.array_equal(inputs @ line > 0, data.y) == (name == "blobs")
    assert not data.toy and data.sha256 == load(name).sha256


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_real_sets_agree_with_scikit_learn(name):
    data = load(name, dtype="float64")
    if name == "diabetes":
        expected = datasets.load_diabetes(scaled=False)
        assert_array_equal(data.y, expected.target)
    else:
        expected = getattr(datasets, f"load_{name}")()
        labels = expected.target_names[expected.target].astype(str)
        assert_array_equal(np.array(data.classes)[data.y], labels)
    assert_allclose(data.x, expected.data, rtol=1e-15)
    assert data.feature_names == tuple(expected.feature_names)
