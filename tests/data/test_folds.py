"""Folds and the units that they never split."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from perceptron_jax.data import assign_folds, load, row_units
from perceptron_jax.errors import UsageError


def dataset(y, x=None, groups=None):
    table = {"x": np.arange(len(y)) if x is None else x, "y": y}
    return load(table) if groups is None else load({"g": groups, **table}, group="g")


def counts(folds, strata):
    table = np.zeros((folds.max() + 1, strata.max() + 1), int)
    np.add.at(table, (folds, strata), 1)
    return table


@pytest.mark.parametrize("sizes", [(50, 50, 50), (5, 7, 101), (6,) * 9])
def test_classes_and_fold_sizes_differ_by_one_at_most(sizes):
    data = dataset(np.repeat(np.arange(len(sizes)), sizes))
    folds = assign_folds(data, 5)
    table = counts(folds, data.y)
    assert len(table) == 5
    assert np.ptp(table, axis=0).max() <= 1 and np.ptp(table.sum(axis=1)) <= 1
    assert_array_equal(folds, assign_folds(data, 5, units=row_units(data)))


def test_each_fold_spans_the_range_of_a_numeric_target():
    y = np.random.default_rng(0).permutation(200) + 0.5
    assert_array_equal(counts(assign_folds(dataset(y), 5), (y // 20).astype(int)), 4)
    assert sorted(np.bincount(assign_folds(dataset(y[:16]), 5))) == [3, 3, 3, 3, 4]


def test_folds_shrink_to_the_rarest_class_and_vanish_on_tiny_tables():
    assert assign_folds(dataset([0] * 30 + [1] * 3), 5).max() == 2
    assert assign_folds(dataset([0] * 30 + [1]), 5) is None
    assert assign_folds(dataset([0, 1] * 4), 5) is None
    assert assign_folds(dataset([0, 1] * 50, x=[1, 2, 3, 4] * 25), 5) is None
    assert assign_folds(dataset([0, 1] * 50), 0) is None
    with pytest.raises(UsageError, match="--folds"):
        assign_folds(dataset([0, 1] * 50), 1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_units_are_exactly_the_distinct_rows(dtype):
    x = np.random.default_rng(0).choice([0.0, -0.0, 1, -1, 2, np.nan], size=(30_000, 6))
    data = load({**dict(zip("abcdef", x.T, strict=True)), "y": [0, 1] * 15_000}, dtype=dtype)
    seen = {}
    expected = [seen.setdefault(tuple(row), len(seen)) for row in np.nan_to_num(x, nan=9).tolist()]
    assert_array_equal(row_units(data), expected)
    table = counts(assign_folds(data, 5), data.y)
    assert np.abs(table - 3000).max() < 60


def test_identical_rows_chain_groups_together():
    data = dataset([0, 1] * 3, x=[1, 2, 2, 3, 3, 4], groups=list("aabbcd"))
    assert row_units(data).tolist() == [0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize("seed", range(20))
def test_uneven_groups_stay_whole_and_every_training_fold_sees_every_class(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(25), rng.geometric(0.12, 25))
    y = rng.permutation(np.r_[[2] * 4, rng.integers(2, size=len(groups) - 4)])
    folds = assign_folds(dataset(y, groups=groups), 5)
    assert_array_equal((counts(folds, groups) > 0).sum(axis=0), 1)
    table = counts(folds, y)
    assert len(table) == len(set(groups[y == 2]))
    assert table.sum(axis=1).min() > 0 and (table.sum(axis=0) - table).min() > 0
