"""The checks that name a cause, on tables with and without one."""

import numpy as np
import pytest
from sklearn import metrics

from perceptron_jax.data import load
from perceptron_jax.tables import causes
from perceptron_jax.tables.formats.builtin import BUILTIN_NAMES
from perceptron_jax.tables.winner import scores


def table(rows=400, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows))
    return {"a": a, "b": b, "y": a + b + random.normal(size=rows)}


@pytest.mark.parametrize("name", BUILTIN_NAMES)
def test_ordinary_tables_raise_no_alarm(name):
    data = load(name)
    assert causes.wild_cells(data) + causes.leaking_columns(data) + causes.odd_labels(data) == []


def test_long_tails_and_rare_indicators_are_not_wild():
    random = np.random.default_rng(0)
    x = np.c_[random.lognormal(size=(1000, 30)), random.random((1000, 5)) < 0.003]
    assert causes.wild_cells(load((x, random.lognormal(size=1000)))) == []


@pytest.mark.parametrize("rows", [20, 400, 60_000])
@pytest.mark.parametrize(("column", "value"), [("a", 99999), ("b", -999.9), ("y", 9999)])
def test_a_wild_cell_is_found(column, value, rows):
    columns = table(rows)
    columns["a"][0] = np.nan
    others = np.delete(columns[column], 6)
    columns[column][6] = value
    [cell] = causes.wild_cells(load(columns))
    assert (cell["column"], cell["value"], cell["rows"]) == (column, value, [7])
    assert cell["others"] == pytest.approx([np.nanmin(others), np.nanmax(others)])


def test_the_wild_cell_that_is_named_is_the_farthest_from_the_others():
    columns = table()
    columns["a"] += 2000
    columns["a"][[3, 8]] = [0, 3000]
    [cell] = causes.wild_cells(load(columns))
    assert (cell["value"], cell["rows"]) == (0, [4])


def test_a_code_for_gaps_is_found_in_many_rows():
    columns = table()
    columns["b"][::20] = -999
    [cell] = causes.wild_cells(load(columns))
    assert (cell["count"], cell["rows"]) == (20, [1, 21, 41, 61, 81])


@pytest.mark.parametrize(
    ("classes", "leak"),
    [
        (True, lambda y: np.where(y > 0, "open", "closed")),
        (True, lambda y: np.char.add("code", np.floor(3 * y).astype(int).astype(str))),
        (True, lambda y: 5 * y),
        (True, lambda y: np.where(y > 0, np.nan, np.cos(1e3 * y))),
        (True, lambda y: (y > 0) ^ (np.arange(len(y)) < 3)),
        (False, lambda y: np.exp(y)),
        (False, lambda y: y + 0.1 * np.cos(1e3 * y)),
        (False, lambda y: np.char.add("band", np.round(2 * y).astype(int).astype(str))),
    ],
)
def test_a_leaking_column_is_found(classes, leak):
    columns = table()
    y = columns.pop("y")
    target = {"y": y > 0 if classes else y}
    assert causes.leaking_columns(load(columns | {"z": leak(y)} | target)) == ["z"]
    assert causes.leaking_columns(load(columns | target)) == []


def test_a_sorted_target_does_not_make_columns_leak():
    columns = {"a": np.zeros(300), "b": np.arange(300) % 2, "y": np.arange(300) >= 150}
    columns["a"][:3] = 1
    assert causes.leaking_columns(load(columns)) == []


def test_odd_labels_are_rare_or_misspelled():
    y = ["cat"] * 900 + ["dog"] * 900 + ["emu"] * 8 + ["dgo"] * 7 + ["yak"]
    found = causes.odd_labels(load({"a": np.cos(np.arange(len(y))), "y": y}))
    assert [(odd["label"], odd["resembles"], odd["rows"][0]) for odd in found] == [
        ("yak", None, 1816),
        ("dgo", "dog", 1809),
    ]


def test_scores_match_sklearn_and_their_errors_match_repeated_draws():
    draws = [table(300, seed) for seed in range(200)]
    measured = np.array([scores.score_with_error(load(t), t["a"] + t["b"], None) for t in draws])
    a, b, y = draws[0].values()
    assert measured[0, 0] == pytest.approx(metrics.r2_score(y, a + b))
    assert measured[:, 1].mean() == pytest.approx(measured[:, 0].std(), rel=0.15)
    assert scores.auc(y > 0, a.round())[0] == pytest.approx(metrics.roc_auc_score(y > 0, a.round()))
