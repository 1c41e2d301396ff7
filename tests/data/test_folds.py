"""Folds and the units that they never split."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from perceptron_jax.data import assign_folds, load
from perceptron_jax.errors import UsageError
from perceptron_jax.rows.folds import make_folds, row_units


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
    assert_array_equal(folds, assign_folds(data, 5))


def test_each_fold_spans_the_range_of_a_numeric_target():
    y = np.random.default_rng(0).permutation(200) + 0.5
    assert_array_equal(counts(assign_folds(dataset(y), 5), (y // 20).astype(int)), 4)
    assert sorted(np.bincount(assign_folds(dataset(y[:16]), 5))) == [3, 3, 3, 3, 4]


def test_a_rare_class_costs_no_folds_and_only_tiny_tables_have_none():
    for rare in (1, 3):
        assert sorted(set(assign_folds(dataset([0] * 30 + [1] * rare), 5))) == [0, 1, 2, 3, 4]
    assert assign_folds(dataset([0, 1] * 4), 5) is None
    assert assign_folds(load("xor"), 5) is None
    assert assign_folds(dataset([0, 1] * 50), 0) is None
    with pytest.raises(UsageError, match="folds"):
        assign_folds(dataset([0, 1] * 50), 1)


def numbers(x, random, dtype="float32"):
    """A table of these features with random labels."""
    columns = {f"x{j}": column for j, column in enumerate(np.asarray(x, float).T)}
    return load({**columns, "y": random.integers(2, size=len(x))}, dtype=dtype)


def shared(random, columns, noise):
    return random.normal(size=(1000, 1)) + noise * random.normal(size=(1000, columns))


CHANCE = {
    "a grid with gaps": lambda r: r.choice([0.0, -0.0, 1, -1, 2, np.nan], size=(9000, 6)),
    "a sparsely filled grid": lambda r: r.integers(3, size=(1000, 8)),
    "rounded values": lambda r: r.normal(size=(1000, 2)).round(1),
    "correlated indicators": lambda r: shared(r, 10, 0.5) > 0,
    "places with coordinates": lambda r: r.normal(size=(150, 3))[r.integers(150, size=2000)],
    "a default record": lambda r: np.r_[-np.ones((300, 12)), r.normal(size=(700, 12))],
}


@pytest.mark.parametrize("kind", CHANCE)
def test_rows_that_coincide_by_chance_are_independent(kind):
    random = np.random.default_rng(0)
    data = numbers(CHANCE[kind](random), random)
    assert len(np.unique(np.nan_to_num(data.x, nan=9), axis=0)) < 0.97 * len(data.y)
    assert len(set(row_units(data))) == len(data.y)


def test_a_one_hot_block_counts_as_one_column():
    random = np.random.default_rng(0)
    table = {name: random.choice(list("abcdefghij"), 600) for name in ("p", "q", "r")}
    assert len(set(row_units(load({**table, "y": ["no", "yes"] * 300})))) == 600


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("times", [2, 3, 12])
@pytest.mark.parametrize("levels", [4, 10_000])
def test_a_pasted_table_keeps_its_copies_together_whatever_their_labels(levels, times, dtype):
    random = np.random.default_rng(0)
    x = random.integers(levels, size=(200, 7))
    folds = assign_folds(numbers(np.tile(x, (times, 1)), random, dtype), 5).reshape(times, -1)
    assert (folds == folds[0]).all()
    assert np.ptp(np.bincount(folds[0])) <= 8


def test_a_few_copies_and_oversampled_rows_are_found_exactly():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(5000, 4)), (np.arange(5000) < 30).astype(int)
    source = np.r_[np.arange(5000), 4000, 4001, random.integers(30, size=900)]
    data = load((x[source], y[source]))
    assert_array_equal(row_units(data), source)
    folds = assign_folds(data, 5)
    assert_array_equal(folds, folds[source])
    assert np.ptp(np.bincount(folds)) < 30


def test_copies_chain_groups_together():
    x = np.random.default_rng(0).normal(size=(40, 3))
    x[1], x[3] = x[2], x[4]
    table = {"g": np.arange(40) // 2, **dict(zip("abc", x.T, strict=True)), "y": [0, 1] * 20}
    assert row_units(load(table, group="g"))[:8].tolist() == [0, 0, 0, 0, 0, 0, 1, 1]


def dated(times, groups=None):
    data = dataset([0, 1] * (len(times) // 2), groups=groups)
    return dataclasses.replace(data, times=np.asarray(times), time_name="day")


def test_dated_rows_fall_in_blocks_that_keep_each_date_whole():
    days = np.random.default_rng(0).permutation(np.arange(300) // 3)
    assert_array_equal(assign_folds(dated(days), 5), days // 20)
    assert_array_equal(assign_folds(dated(days // 34), 5), days // 34)
    plain = dataset([0, 1] * 150)
    assert_array_equal(assign_folds(dated(days), 5, "random"), assign_folds(plain, 5))
    assert_array_equal(assign_folds(plain, 5, "time"), np.arange(300) // 60)


def test_groups_stay_whole_in_blocks_of_time_or_rule_them_out():
    rows = np.arange(300)
    visits = make_folds(dated(rows, groups=rows // 7), 5)
    assert visits.times is not None and (np.diff(visits.of_row) >= 0).all()
    assert_array_equal((counts(visits.of_row, rows // 7) > 0).sum(axis=0), 1)

    for data, cause in [(dated(rows // 10, rows % 10), "overlap"), (dated(rows * 0), "one time")]:
        assert make_folds(data, 5).times is None
        with pytest.raises(UsageError, match=cause):
            make_folds(data, 5, "time")


@pytest.mark.parametrize("seed", range(20))
def test_uneven_groups_stay_whole_and_every_training_fold_sees_every_class(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(25), rng.geometric(0.12, 25))
    y = rng.permutation(np.r_[[2] * 4, rng.integers(2, size=len(groups) - 4)])
    folds = assign_folds(dataset(y, groups=groups), 5)
    assert_array_equal((counts(folds, groups) > 0).sum(axis=0), 1)
    table = counts(folds, y)
    assert len(table) == 5
    assert table.sum(axis=1).min() > 0 and (table.sum(axis=0) - table).min() > 0
