"""Read LIBSVM text: a label, then `index:value` for each feature that is not zero."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

from perceptron_jax.errors import UsageError
from perceptron_jax.rows import limits
from perceptron_jax.rows.dataset import Schema
from perceptron_jax.tables.formats.delimited import open_text
from perceptron_jax.tables.reading.table import Column, Numbers, ReadOptions, Table, Text

_LINE = re.compile(r"[^\s:;]+\s+(qid:\d+\s+)?-?\d+:[^\s:,;]+(\s+[^\s:]+:[^\s:]+)*")


def is_libsvm(head: Sequence[str]) -> bool:
    """Whether most of a file's first lines are in LIBSVM's form, and none is a header."""
    lines = [content for line in head if len((content := _content(line)).split()) > 1]
    matches = [_LINE.fullmatch(line) is not None for line in lines]
    return bool(lines) and matches[0] and 2 * sum(matches) > len(lines)


def read_libsvm(path: Path, options: ReadOptions) -> Table:
    """Read the file into dense columns, named `x1`, `x2`, ... after their indices."""
    from sklearn.datasets import load_svmlight_file

    labels, features = [], io.BytesIO()
    with open_text(path, options.encoding) as file:
        for line in file:  # Labels are set aside, since scikit-learn would lose their spelling.
            label, *rest = _content(line).split(maxsplit=1) or [""]
            labels += [label] if label else []
            stand_in = label if not label or ":" in label or "," in label else "0"
            features.write(" ".join([stand_in, *rest, "\n"]).encode())
    features.seek(0)
    try:
        x, _ = load_svmlight_file(features, zero_based=True)
    except (ValueError, OverflowError) as error:
        number = features.getvalue().count(b"\n", 0, features.tell())
        raise UsageError(
            f"{path.name}, line {number}: {error}\nWrite one label and then index:value pairs, "
            f"with indices that rise and stay within {limits.MAX_COLUMNS:,}."
        ) from None
    first, stop = _indices(path.name, range(x.indices.min(initial=1), x.shape[1]), options.like)
    limits.check_size(path.name, stop - first, len(labels), bytes_per_cell=12)
    x.resize(len(labels), stop)
    names = [*(f"x{j}" for j in range(first, stop)), "label"]
    columns: list[Column] = [*map(Numbers, x.T[first:].toarray(order="C")), Text.of(labels)]
    return Table.of(path.name, names, columns, notes=["LIBSVM"], target=stop - first, matrix=True)


def _indices(name: str, found: range, like: Schema | None) -> tuple[int, int]:
    """Widen the range of feature indices `found` to cover those of the training data, `like`.

    LIBSVM omits zeros, so a feature that a file never mentions is zero in every row. Returns the
    start and stop of the range, and refuses a file whose numbering is off by one from training.
    """
    if not like or not all(re.fullmatch(r"x\d+", feature.name) for feature in like.features):
        return found.start, found.stop
    known = [int(feature.name[1:]) for feature in like.features]
    is_lower = found.start == 0 and min(known) == 1
    if is_lower or (min(known) < found.start and found.stop == max(known) + 2):
        raise UsageError(
            f"{name} numbers its features from {found.start}, but the training data from "
            f"{1 - found.start}. {'Add 1 to' if is_lower else 'Subtract 1 from'} every index."
        )
    return min(found.start, *known), max(found.stop, max(known) + 1)


def _content(line: str) -> str:
    return line.partition("#")[0].strip()
