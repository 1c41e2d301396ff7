"""What `load` decides about targets and features, and the keywords that override it."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from perceptron_jax.data import encode, load, load_like
from perceptron_jax.errors import UsageError

ROWS = 40
PEOPLE = {
    "PassengerId": np.arange(ROWS),
    "Survived": [0, 1] * 20,
    "Name": [f"Person {i}" for i in range(ROWS)],
    "Ticket": [str(1000 + i) if i % 4 else f"PC {i}" for i in range(ROWS)],
    "Sex": ["male", "female", " Male", "male."] * 10,
    "Amount paid": np.arange(ROWS)[::-1] * 3,
    "Boarded": ["31/01/2024", "1 Feb 2024"] * 20,
    "Ship": ["Titanic"] * ROWS,
    "Class": [1, 2, 3, 3] * 10,
    "Port": ["S", "C", "?", "S"] * 10,
}


def with_target(labels, **keywords):
    x = np.arange(len(labels)) + 0.5
    return load({"x": x, "z": -x, "y": labels}, **keywords)


def test_columns_that_cannot_help_are_left_out_and_named():
    data = load(PEOPLE, target="survived")
    names = ("Sex=female", "Sex=male", "Amount paid", "Class", "Port=C", "Port=S")
    assert data.feature_names == (*names, "Port (missing)")
    assert_array_equal(data.x[1:3], [[1, 0, 114, 2, 1, 0, 0], [0, 1, 111, 3, 0, 0, 1]])
    assert data.notes[-2:] == (
        "Left out (keep=): PassengerId (identifier), Boarded (dates), Ship (constant).",
        "Left out, as free text, names and dates are not supported as features: "
        "Name (identifier or free text), Ticket (identifier or free text).",
    )


def test_keywords_override_the_choice_of_features():
    data = load(
        PEOPLE,
        target=1,
        ignore=["sex", "amount_paid", "9"],
        keep=["PassengerId", "Ship"],
        categorical="Class",
        numeric=["Ticket"],
    )
    names = ("PassengerId", "Ticket", "Ticket (missing)", "Ship=Titanic")
    assert data.feature_names == (*names, "Class=1", "Class=2", "Class=3")
    assert_array_equal(data.x[:2], [[0, np.nan, 1, 1, 1, 0, 0], [1, 1001, 0, 1, 0, 1, 0]])


@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        ("id", [7, 3, 9, 4], False),
        ("Unnamed: 0", [0, 1, 2, 3], False),
        ("USERID", [1, 2, 3, 4], False),
        ("store_id", [1, 1, 2, 2], True),
        ("paid", [7, 3, 9, 4], True),
        ("x", [1000, 1500, 2000, 2500], True),
        ("index", [0.5, 1.5, 2.5, 3.5], True),
    ],
)
def test_an_identifier_needs_distinct_integers_and_a_telling_name(name, values, kept):
    data = load({name: values, "z": [1, 2, 2, 1], "y": [0, 1, 0, 1]})
    assert (name in data.feature_names) == kept


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (PEOPLE["Port"], "has gaps"),
        (PEOPLE["Name"], "is free text"),
        (PEOPLE["Boarded"], "holds dates"),
        (PEOPLE["PassengerId"], "is an identifier"),
        (PEOPLE["Ship"], "is constant"),
        ([2007, 2008] * 20, "holds years"),
    ],
)
def test_an_unlikely_last_column_stops_with_candidates(last, reason):
    table = {"Class": PEOPLE["Class"], "Survived": PEOPLE["Survived"], "last_id": last}
    with pytest.raises(UsageError, match=f"{reason}.*\n.*Candidates: Survived, Class.$"):
        load(table)


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        ("0", "1"),
        ("-1", "+1"),
        ("0.0", "1.0"),
        ("9", "10"),
        ("No", "yes"),
        ("FALSE", "TRUE"),
        ("-", "+"),
        ("not admitted", "admitted"),
        ("<b>", "=1+1"),
        ("$x_1$", "a|b"),
    ],
)
def test_two_classes_keep_their_spelling_and_put_the_positive_last(write, negative, positive):
    data = load(write(f"x,y\n1,{positive}\n2,{negative}\n3,{positive}\n4,{negative}\n"))
    assert data.classes == (negative, positive)
    assert data.y.tolist() == [1, 0, 1, 0] and data.y.dtype == np.int32


def test_the_positive_class_and_letter_case_can_be_chosen():
    assert with_target(["M", "R", "R", "M"], positive="m").y.tolist() == [1, 0, 0, 1]
    assert with_target(["a", "A", "a", "b"]).classes == ("a", "b")
    assert with_target(["a", "A", "a", "b"], match_case=True).classes == ("A", "a", "b")


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [
        ([0, 0, 0, 1], None, ("0", "1")),
        ([10.0, 2.0, 3.0] * 2, None, ("2", "3", "10")),
        ([10, 2, 3] * 2, "regression", ()),
        ([200, 300, 400, 500], None, ()),
        ([0, 1, 2] * 10 + [11], None, ("0", "1", "2", "11")),
        ([0, 1, 2] * 10 + [3], None, ("0", "1", "2", "3")),
        ([0, 1] * 10 + [0.1], None, ("0", "0.1", "1")),
        ([0] * 40 + [1] * 20 + [2] * 8 + [3] * 2 + [4], None, ()),
        (list(range(21)) * 2, None, ()),
        ([0.5, 1.5] * 2, None, ()),
        ([0.5, 1.5] * 2, "classification", ("0.5", "1.5")),
    ],
)
def test_the_task(labels, task, classes):
    data = with_target(labels, task=task)
    assert data.classes == classes
    assert data.task == ("classification" if classes else "regression")
    assert data.task in data.notes[1]
    if not classes:
        assert data.y.tolist() == labels and data.y.dtype == np.float64


def test_rows_without_a_target_are_left_out_and_counted():
    table = {"c": ["a", "only here", "b", "a", "b"], "y": ["u", None, "v", "NA", "v"]}
    data = load(table, target="y")
    assert data.source_rows.tolist() == [1, 3, 5]
    assert data.feature_names == ("c=a", "c=b")
    assert "2 rows without a target" in data.notes[0]


def test_rows_of_weight_zero_decide_nothing():
    table = {"x": ["1", "2", "3", "oops"], "c": list("abac"), "y": ["u", "v", "u", "w"]}
    data = load({**table, "w": [1, 2, 1, 0]}, weight="w")
    assert (data.feature_names, data.classes) == (("x", "c=a", "c=b"), ("u", "v"))
    assert "1 row of weight 0 left out" in data.notes[0]


def test_weights_and_groups_are_not_features(write):
    long_id = 10**18
    path = write(f"x,y,w,g\n1,0,0.5,{long_id}\n2,1,2,{long_id + 1}\n3,0,1,{long_id}\n")
    data = load(path, weight="w", group="g")
    assert (data.feature_names, data.target_name) == (("x",), "y")
    assert (data.weights.tolist(), data.groups.tolist()) == ([0.5, 2, 1], [0, 1, 0])


@pytest.mark.parametrize(
    ("labels", "keywords", "message"),
    [
        (["yes", "Yes "], {}, "one class only"),
        ([1.5, 1.5], {"target": "y"}, "1.5 in every row"),
        (["0", "1", "l", "0"], {}, "row 3, column 'y': 'l' is not a number"),
        (["a", "b"], {"task": "regression"}, "Regression needs numbers"),
        (["a", "b", "c"], {"target": "y"}, "hardly repeats"),
        ([1.5, np.inf], {}, "row 2, column 'y': inf is not"),
        (["a", "b"], {"positive": "c"}, "positive='c'"),
        ([0, 1], {"target": "yy"}, "Did you mean 'y'"),
        ([0, 1], {"target": 3}, "from 0 to 2"),
        ([0, 1], {"target": "y", "ignore": ["y"]}, "both target= and ignore="),
        ([0, 1], {"ignore": ["x", "z"]}, "no column to learn from"),
        ([1, -1], {"target": "x", "weight": "y"}, "row 2, column 'y': -1 is not a weight"),
        (["a", None], {"target": "x", "group": "y"}, "row 2, column 'y': a gap is not a group"),
        ([0, 1], {"task": "ranking"}, "task="),
        ([0, 1], {"dtype": "float16"}, "dtype="),
    ],
)
def test_mistakes_name_their_cause(labels, keywords, message):
    with pytest.raises(UsageError, match=message):
        with_target(labels, **keywords)


def test_variation_that_float32_would_erase_is_refused():
    table = {"time": 1e9 + np.arange(40), "y": [0, 1] * 20}
    with pytest.raises(UsageError, match=r"'time'.*dtype='float64'"):
        load(table)
    assert_array_equal(load(table, dtype="float64").x[:, 0], table["time"])
    assert len(np.unique(load({**table, "time": 1.7e9 + 86_400 * np.arange(40)}).x)) == 40


def test_a_mistyped_keyword_is_named():
    schema = load("iris").schema
    for read in (load, functools.partial(encode, schema), functools.partial(load_like, schema)):
        with pytest.raises(UsageError, match="Unknown keyword 'seperator'"):
            read("iris", seperator=";")
