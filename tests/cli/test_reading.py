"""Each remedy that a message about a table offers is followed, as typed, and must work."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest

from perceptron_jax import cli, data
from perceptron_jax.cli.command import defined
from perceptron_jax.cli.shared_flags import define_layout
from perceptron_jax.cli.sweep_flags import define_columns
from perceptron_jax.errors import SPELL_AS_FLAGS, UsageError

FLAGS = {*defined([define_columns, define_layout]), "dtype"}


def table(header="a,b,y", row="{i}.5,{j},{k}", end="", rows=30):
    lines = (row.format(i=i, j=i % 7, k=i % 2, na=["NA", "EU", "AS"][i % 3]) for i in range(rows))
    return "\n".join([header, *lines, end])


def attempt(keywords):
    """The data set, if there is one, and all that was said, with options spelled as flags."""
    token = SPELL_AS_FLAGS.set(True)
    try:
        dataset = data.load("table.csv", **keywords)
        return dataset, "\n".join(dataset.notes)
    except UsageError as error:
        return None, str(error)
    finally:
        SPELL_AS_FLAGS.reset(token)


def offered(said, name, value):
    """The keyword for a flag that was offered, with its value if it came with one."""
    found = re.search(rf"--(no)?{name}\b(=[\w-]+|=[,.])?", said)
    assert found and name in FLAGS, said
    if value is not None or not found[2]:
        return {name: not found[1] if value is None else value}
    [text] = shlex.split(found[2][1:])
    return {name: int(text) if text.isdecimal() else text}


# The file, what was given, the flag that is offered, the user's value if the message has none,
# and the rows, features and classes that following it gives.
REMEDIES = [
    (table("°C,b,y").encode("cp1252"), {}, "encoding", None, (30, 2, 2)),
    (table(end="1,é,0").encode("cp1252"), {"ignore": "b"}, "encoding", None, (31, 1, 2)),
    (table().encode("utf-16"), {}, "encoding", "utf-16", (30, 2, 2)),
    (table("By Ann, Bo, and Cy\na,b,y"), {}, "skip", None, (30, 2, 2)),
    (
        table("one two\nthree\nfour\nfive 6 7 8", "{i}.5 {j} {k}"),
        {"skip": 0},
        "skip",
        None,
        (30, 2, 2),
    ),
    (
        table("a:b:y", "{i}.5:{j}:{k}"),
        {"target": 0, "task": "classification"},
        "separator",
        ":",
        (30, 2, 30),
    ),
    (table(row='"1,2{j}{k}",{j},{k}'), {}, "decimal", None, (30, 2, 2)),
    (table("2019,2020,kind", "{i},{j},c{k}"), {}, "header", None, (30, 2, 2)),
    (table(end="oops,1,1"), {}, "numeric", "a", (31, 2, 2)),
    (table(end="oops,1,1"), {}, "ignore", "a", (31, 1, 2)),
    (table(end="1,oops,1"), {}, "categorical", "b", (31, 8, 2)),
    (table(end="1,1,l"), {}, "numeric", "y", (30, 2, 2)),
    (table(row="{j},{k},{i}.5", end="1,1,2..5"), {}, "numeric", "y", (30, 2, 0)),
    (table(row="{i}.5,{j},c{k}"), {"task": "regression"}, "task", None, (30, 2, 2)),
    (table(row="{i}.5,{j},c{i}"), {"target": "y"}, "task", None, (30, 2, 30)),
    (table(row="{k},{j},{i}", rows=1001), {"task": "classification"}, "task", None, (1001, 2, 0)),
    (table(row="{i}.5,{k},{j}"), {}, "task", None, (30, 2, 0)),
    (table(row="{k},{j},{i}"), {}, "task", None, (30, 2, 30)),
    (table(row="{i}.5,{j},{na}"), {}, "target", "b", (30, 4, 7)),
    (table(row="{i}.5,{j},{na}"), {"target": "y"}, "keep_na", None, (30, 2, 3)),
    (table(row="{i}.5,{j},c{k}", end="1,1,C1"), {}, "match_case", None, (31, 2, 3)),
    (table("id,y", "{i},{k}"), {}, "keep", "id", (30, 1, 2)),
    (table(row="2024-01-1{j},{j},{k}"), {}, "keep", "a", (30, 8, 2)),
    (table(row="1000000000.{i},{j},{k}"), {}, "dtype", None, (30, 2, 2)),
    (table(end="1e39,1,1"), {}, "dtype", None, (31, 2, 2)),
]


@pytest.mark.parametrize(
    ("content", "given", "name", "value", "shape"), REMEDIES, ids=[case[2] for case in REMEDIES]
)
def test_following_a_remedy(content, given, name, value, shape):
    Path("table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    dataset, said = attempt(given | offered(attempt(given)[1], name, value))
    assert dataset is not None, said
    assert (*dataset.x.shape, len(dataset.classes)) == shape


def test_the_encoding_and_the_label_na_reach_test_data_and_predictions(sweep):
    Path("t.csv").write_bytes(table("°C,b,y", "{i}.5,{j},{na}").encode("cp1252"))
    quick = "--hidden=0 --method=softmax --learning_rate=0.1 --seeds=1 --folds=0 --epochs=2"
    sweep(f"--data=t.csv --test_data=t.csv --encoding=cp1252 --keep_na {quick}")
    flags = ["--results=out", "--data=t.csv", "--encoding=cp1252", "--out=p.csv"]
    assert cli.run(["predict", *flags]) == 0
    predictions = pd.read_csv("p.csv")
    assert len(predictions) == 30 and "probability_NA" in predictions
