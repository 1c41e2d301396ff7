"""Read delimited text: `layout` finds the table, and DuckDB parses it."""

import codecs
import contextlib
import csv
import dataclasses
import functools
import gzip
import itertools
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TextIO, cast

import duckdb

from perceptron_jax.errors import UsageError, option
from perceptron_jax.rows import limits
from perceptron_jax.tables.formats import duck
from perceptron_jax.tables.formats.layout import SPACES, FileLayout, find_layout, spaces_to_tabs
from perceptron_jax.tables.reading import cells
from perceptron_jax.tables.reading.table import (
    Column,
    ReadOptions,
    Table,
    column_names,
    counted,
    locate,
)

_HEAD_LINES = 1_000
_HEAD_CHARACTERS = 2**18
_MIN_HEAD_LINES = 10
# The common spellings of a missing value, which DuckDB is told to read as null.
_NULLS = ["", "?", "NA", "N/A", "n/a", "null", "NULL", "#N/A"]


def is_gzip(path: Path) -> bool:
    """Whether the file is compressed, whatever its name."""
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_text(path: Path, encoding: str | None) -> TextIO:
    """Open a text file, with or without gzip. UTF-8 may start with a byte-order mark."""
    opener = gzip.open if is_gzip(path) else open
    try:
        name = codecs.lookup(encoding or "utf-8").name
        return cast(TextIO, opener(path, "rt", encoding="utf-8-sig" if name == "utf-8" else name))
    except LookupError:
        raise UsageError(f"{option('encoding', encoding)} is not a text encoding.") from None


def read_head(path: Path, options: ReadOptions) -> list[str]:
    """Read the lines that `options.skip` skips, and enough more to work out the file's layout."""
    with open_text(path, options.encoding) as file:
        lines = list(itertools.islice(file, (options.skip or 0) + _MIN_HEAD_LINES))
        return lines + file.readlines(_HEAD_CHARACTERS)[: _HEAD_LINES - _MIN_HEAD_LINES]


def read_rows(name: str, rows: Iterable[Iterable[str]], options: ReadOptions, kind: str) -> Table:
    """Parse rows taken from another format, named by `kind`, as if they were delimited text.

    The rows pass through a temporary CSV file, so that every format follows the same rules.
    """
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "rows.csv")
        with copy.open("w", encoding="utf-8", newline="") as out:
            csv.writer(out, lineterminator="\n").writerows(rows)
        options = dataclasses.replace(options, separator=",", encoding=None)
        return read_delimited(copy, name, options, kind)


def read_delimited(path: Path, name: str, options: ReadOptions, kind: str = "") -> Table:
    """Read the table in a text file. `kind` names the format that it was converted from."""
    head = read_head(path, options)
    layout = find_layout(name, head, options)
    limits.check_size(name, layout.width, _estimate_rows(path, head), duck.BYTES_PER_CELL)
    commas = any(cells.has_decimal_comma(cell) for row in layout.sample for cell in row)
    decimal = options.decimal or ("," if commas else ".")
    # DuckDB cannot use the comma as both separator and decimal mark. In such a file the numbers are
    # quoted, so they are read as text here and converted later.
    style = cells.COMMA if decimal == "," and layout.separator != "," else cells.PLAIN
    numeric = _plain_columns(layout, style, options, commas)
    dialect = {
        "header": layout.header is not None,
        "separator": "\t" if layout.separator == SPACES else layout.separator,
        "decimal": cells.STYLES[style].decimal,
        "nulls": [""] if options.keep_na else _NULLS,
    }
    parse = functools.partial(duck.read_csv, layout.width, numeric, style, dialect)
    try:
        columns = _run(parse, path, layout, options.encoding)
    except duckdb.Error as error:
        raise UsageError(_explain(str(error), name, layout)) from None
    note = f"{kind or layout.kind}, {'no header' if layout.header is None else 'with a header'}"
    if any(line.strip() for line in head[: layout.skip]):
        note += f", {counted(layout.skip, 'line')} above the table skipped ({option('skip')})"
    fields = {"notes": [note], "decimal_commas": commas, "skip_hint": layout.skip_hint()}
    return Table.of(name, layout.header, columns, **fields)


def _estimate_rows(path: Path, head: Sequence[str]) -> int:
    size = path.stat().st_size
    if is_gzip(path):
        with path.open("rb") as file:
            file.seek(-4, 2)  # The trailer holds the unpacked size, modulo 4 GiB.
            size = max(size, int.from_bytes(file.read(), "little"))
    return size * len(head) // sum(map(len, head))


def _plain_columns(layout: FileLayout, style: str, options: ReadOptions, commas: bool) -> list[int]:
    """Choose the columns that DuckDB may parse as numbers. The rest are read as text for now.

    A target that may hold class labels stays text, so that the labels keep their spelling.
    """
    names = column_names(layout.header or [""] * layout.width)
    as_text = {locate(names, ref) for ref in options.as_text}
    target = locate(names, -1 if options.target is None else options.target)
    pattern = cells.STYLES[style].pattern
    thousands_points = commas or options.decimal == ","

    def is_plain(j: int) -> bool:
        sample = {row[j].strip() for row in layout.sample if j < len(row)} - {*_NULLS, "NaN", "nan"}
        is_labels = options.task == "classification" or 2 * len(sample) <= max(
            len(layout.sample), 100
        )
        if j == target and not options.like and is_labels:
            return False
        if thousands_points and any("." in cell for cell in sample):
            return False
        return all(pattern.fullmatch(cell) for cell in sample)

    return [j for j in range(layout.width) if j not in as_text and is_plain(j)]


def _run(parse: Callable, path: Path, layout: FileLayout, encoding: str | None) -> list[Column]:
    """Parse the file in place if DuckDB accepts it as it is, and a tidied copy if not."""
    if layout.separator != SPACES and not layout.skip and encoding is None:
        # DuckDB rejects mixed line endings and lines of only spaces, which the copy below removes.
        # If the file has a real fault, parsing the copy raises the error again.
        with contextlib.suppress(duckdb.Error):
            return parse(path, "gzip" if is_gzip(path) else "none")
    with tempfile.TemporaryDirectory() as folder, open_text(path, encoding) as source:
        copy = Path(folder, "table.txt")
        with copy.open("w", encoding="utf-8", newline="\n") as out:
            for line in itertools.islice(source, layout.skip, None):
                if layout.separator == SPACES:
                    line = spaces_to_tabs(line)
                out.write("\n" if line.isspace() and layout.separator not in line else line)
        return parse(copy, "none")


def _explain(message: str, name: str, layout: FileLayout) -> str:
    """Turn DuckDB's page-long report into a cause and a remedy."""
    line = int(found[1]) + layout.skip if (found := re.search(r"on Line: (\d+)", message)) else 0
    place = f"{name}, line {line}" if line else name
    if found := re.search(r"Expected Number of Columns: \d+ Found: (\d+)", message):
        amount = "more" if int(found[1]) > layout.width else "fewer"
        remedy = f"Mend it (quote text that holds the separator), or set {option('separator')}."
        remedy += layout.skip_hint(line)
        return f"{place} has {amount} fields than the table's {layout.width}. {remedy}"
    if "unterminated quote" in message:
        return f"{place} has a quote that is not closed. Close it, or write it twice inside quotes."
    return f"{place} cannot be read as a table: {message.splitlines()[0]}"
