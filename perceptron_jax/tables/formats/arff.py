"""Read Weka's ARFF: a list of attributes, and then rows of values."""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from perceptron_jax.errors import UsageError
from perceptron_jax.tables.formats.delimited import open_text, read_rows
from perceptron_jax.tables.formats.layout import Row
from perceptron_jax.tables.reading.columns import rough_numbers
from perceptron_jax.tables.reading.table import Column, ReadOptions, Table, Text

_NUMERIC = ("numeric", "real", "integer")
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}]+""")


def is_arff(path: Path, head: Sequence[str]) -> bool:
    """Whether the file's name or its first lines say that it is ARFF."""
    return path.suffix == ".arff" or any(line.lower().startswith("@relation") for line in head)


def read_arff(path: Path, options: ReadOptions) -> Table:
    """Read dense or sparse rows, with their weights, as the header declares them."""
    with open_text(path, options.encoding) as file:
        lines = ((n, tokens) for n, line in enumerate(file, 1) if (tokens := _tokens(line)))
        header = itertools.takewhile(lambda line: line[1][0].lower() != "@data", lines)
        attributes = [t[1:] for _, t in header if t[0].lower() == "@attribute" and len(t) > 2]
        nominal = {j for j, tokens in enumerate(attributes) if tokens[1] == "{" != tokens[-1]}
        amounts = {j for j, tokens in enumerate(attributes) if tokens[1].lower() in _NUMERIC}
        zeros = [tokens[2] if j in nominal else "0" for j, tokens in enumerate(attributes)]
        names = [tokens[0] for tokens in attributes]
        as_text = [*options.as_text, *(names[j] for j in nominal)]
        layout: Any = {"header": True, "skip": 0, "decimal": ".", "keep_na": True}
        options = dataclasses.replace(options, as_text=as_text, **layout)
        rows = itertools.chain([[*names, "row weight"]], _rows(path.name, lines, zeros))
        table = read_rows(path.name, rows, options, "ARFF")
    columns: list[Column] = [
        dataclasses.replace(c, origin="categories" if j in nominal else "strings").without({""})
        if isinstance(c, Text)
        else c
        for j, c in enumerate(table.columns)
    ]
    table = dataclasses.replace(table, columns=columns, amounts=amounts, weight=len(names))
    if (rough_numbers(table, len(names)).values != 1).any():
        return table
    return dataclasses.replace(table, names=table.names[:-1], columns=columns[:-1], weight=None)


def _tokens(line: str) -> list[str]:
    """Split a line into values, names and braces, dropping quotes and any % comment.

    ARFF's mark for a missing value, ?, becomes an empty string.
    """
    tokens = ("''" if token == "?" else token for token in _TOKEN.findall(line) if token[0] != "%")
    return [re.sub(r"\\(.)", r"\1", t[1:-1]) if t[0] in "'\"" else t for t in tokens]


def _rows(name: str, lines: Iterable[tuple[int, Row]], zeros: Row) -> Iterator[Row]:
    """Yield each row's values followed by its weight. A sparse row is filled in from `zeros`."""
    blank = {str(j): zero for j, zero in enumerate(zeros)}
    for number, row in lines:
        has_weight = len(row) > 3 and (row[-3], row[-1]) == ("{", "}")  # It is written as {5}.
        row, weight = (row[:-3], row[-2]) if has_weight else (row, "1")
        if row[0] == "{" and len(row) % 2 == 0:  # A sparse row: {index value, index value}.
            row = list((blank | dict(zip(row[1:-1:2], row[2::2], strict=True))).values())
        if len(row) != len(zeros):
            raise UsageError(f"{name}, line {number} needs one value for each @attribute. Mend it.")
        yield [*row, weight]
