"""Read LIBSVM text: a label, then `index:value` for each feature that is not zero."""

import re
from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from perceptron_jax.data import limits
from perceptron_jax.data.delimited import open_text
from perceptron_jax.data.table import Column, Numbers, Table, Text
from perceptron_jax.errors import UsageError

_LINE = re.compile(r"[^\s:;]+\s+(qid:\d+\s+)?-?\d+:[^\s:,;]+(\s+[^\s:]+:[^\s:]+)*")


def is_libsvm(head: Sequence[str]) -> bool:
    """Whether most of a file's first lines are in LIBSVM's form, and none is a header."""
    lines = [content for line in head if len((content := _content(line)).split()) > 1]
    matches = [_LINE.fullmatch(line) is not None for line in lines]
    return bool(lines) and matches[0] and 2 * sum(matches) > len(lines)


def read_libsvm(path: Path) -> Table:
    """Read the file into dense columns, named `x1`, `x2`, ... after their indices."""
    labels, lengths = [], []
    indices, values = array("q"), array("d")
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if tokens := _content(line).split():
                pairs = _pairs(tokens, f"{path.name}, line {number}")
                labels.append(tokens[0])
                lengths.append(len(pairs))
                indices.extend(pairs)
                values.extend(pairs.values())

    index = np.asarray(indices)
    first, last = int(index.min(initial=1)), int(index.max(initial=1))
    limits.check_size(path.name, len(labels), last + 1 - first, bytes_per_cell=12)
    dense = np.zeros((last + 1 - first, len(labels)))
    dense[index - first, np.repeat(np.arange(len(labels)), lengths)] = values
    names = [*(f"x{j}" for j in range(first, last + 1)), "label"]
    columns: list[Column] = [*map(Numbers, dense), Text.of(labels)]
    return Table.of(
        path.name, names, columns, notes=["LIBSVM"], target=len(dense), matrix=True, sparse=True
    )


def _content(line: str) -> str:
    return line.partition("#")[0].strip()


def _pairs(tokens: Sequence[str], place: str) -> dict[int, float]:
    """The features of one line, given as its label and the tokens after it."""
    if ":" in tokens[0] or "," in tokens[0]:
        raise UsageError(f"{place} starts with {tokens[0]!r}. Start each line with one label.")
    pairs: dict[int, float] = {}
    for token in tokens[1:]:
        index_text, _, value_text = token.partition(":")
        if index_text == "qid":
            continue
        try:
            index, value = int(index_text), float(value_text)
        except ValueError:
            raise UsageError(f"{place}: {token!r} is not index:value. Mend that line.") from None
        if not 0 <= index <= limits.MAX_COLUMNS or index in pairs:
            raise UsageError(
                f"{place}: index {index} is repeated or outside the limits of 0 to "
                f"{limits.MAX_COLUMNS:,}. Renumber the features."
            )
        pairs[index] = value
    return pairs
