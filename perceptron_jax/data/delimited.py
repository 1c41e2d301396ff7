"""Read delimited text: `layout` finds the table, and DuckDB parses it."""

import dataclasses
import gzip
import itertools
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from perceptron_jax.data import cells, duck, limits
from perceptron_jax.data.layout import SEPARATORS, SPACES, Layout, find_layout, spaces_to_tabs
from perceptron_jax.data.table import (
    Column,
    Numbers,
    ReadOptions,
    Table,
    column_names,
    counted,
    locate,
)
from perceptron_jax.errors import UsageError

_HEAD_LINES = 200
_HEAD_CHARACTERS = 2**18
_MIN_HEAD_LINES = 10
_NULLS = ("", "?", "NA", "N/A", "n/a", "null", "NULL", "#N/A")
_READ_CSV = """read_csv($path, auto_detect = false, hive_partitioning = false, columns = $columns,
    header = $header, delim = $separator, quote = '"', escape = '"', nullstr = $nulls,
    decimal_separator = $decimal, compression = $compression)"""


def is_gzip(path: Path) -> bool:
    """Whether the file is compressed, whatever its name."""
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_text(path: Path) -> TextIO:
    """Open a UTF-8 file, with or without gzip or a byte-order mark."""
    if is_gzip(path):
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def read_head(path: Path, skip: int = 0) -> list[str]:
    """The skipped lines, and enough lines after them to tell the file's layout."""
    with open_text(path) as file:
        lines = list(itertools.islice(file, skip + _MIN_HEAD_LINES))
        return lines + file.readlines(_HEAD_CHARACTERS)[: _HEAD_LINES - _MIN_HEAD_LINES]


def read_delimited(path: Path, name: str, head: Sequence[str], options: ReadOptions) -> Table:
    """Read the table in a text file whose first lines are `head`."""
    layout = find_layout(name, head, options)
    limits.check_size(name, _estimate_rows(path, head), layout.width, duck.BYTES_PER_CELL)
    commas = any(cells.has_decimal_comma(cell) for row in layout.sample for cell in row)
    decimal = options.decimal or ("," if commas else ".")
    # DuckDB cannot take one character as both marks; such numbers are quoted, and read as text.
    style = cells.COMMA if decimal == "," and layout.separator != "," else cells.PLAIN
    numeric = _plain_columns(layout, style, options, commas)
    columns = _parse(path, name, layout, numeric, style)

    separator = SEPARATORS.get(layout.separator, repr(layout.separator))
    found = [f"{separator}-separated", "no header" if layout.header is None else "with a header"]
    if any(line.strip() for line in head[: layout.skip]):
        found.append(f"{counted(layout.skip, 'line')} above the table skipped (--skip)")
    return Table.of(name, layout.header, columns, notes=[", ".join(found)], decimal_commas=commas)


def _estimate_rows(path: Path, head: Sequence[str]) -> int:
    size = path.stat().st_size
    if is_gzip(path):
        with path.open("rb") as file:
            file.seek(-4, 2)  # The trailer holds the unpacked size, modulo 4 GiB.
            size = max(size, int.from_bytes(file.read(), "little"))
    return size * len(head) // sum(map(len, head))


def _plain_columns(layout: Layout, style: str, options: ReadOptions, commas: bool) -> set[int]:
    """The columns that DuckDB may parse as numbers. The others are judged later, as text."""
    names = column_names(layout.header or [""] * layout.width)
    as_text = {locate(names, ref) for ref in options.as_text}
    target = None if options.target is None else locate(names, options.target)
    pattern = cells.STYLES[style].pattern
    thousands_points = commas or options.decimal == ","

    def is_plain(j: int) -> bool:
        sample = {row[j].strip() for row in layout.sample if j < len(row)} - {*_NULLS, "NaN", "nan"}
        if j == target and 2 * len(sample) <= max(len(layout.sample), _HEAD_LINES // 2):
            return False
        if thousands_points and any("." in cell for cell in sample):
            return False
        return all(pattern.fullmatch(cell) for cell in sample)

    return {j for j in range(layout.width) if j not in as_text and is_plain(j)}


def _parse(path: Path, name: str, layout: Layout, numeric: set[int], style: str) -> list[Column]:
    """Parse the file in place if DuckDB accepts it as it is, and a tidied copy if not."""
    import duckdb

    if layout.separator != SPACES and not layout.skip:
        try:
            return _query(path, layout, numeric, style)
        except duckdb.Error:
            pass  # Mixed line ends and lines of spaces are gone from the copy; real faults stay.
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "table.txt")
        _write_tidy_copy(path, copy, layout)
        try:
            return _query(copy, layout, numeric, style)
        except duckdb.Error as error:
            raise UsageError(_explain(str(error), name, layout)) from None


def _write_tidy_copy(path: Path, copy: Path, layout: Layout) -> None:
    """Copy the table's lines, with one kind of line end and aligned columns cut by tabs."""
    with open_text(path) as source, copy.open("w", encoding="utf-8", newline="\n") as out:
        for line in itertools.islice(source, layout.skip, None):
            if layout.separator == SPACES:
                out.write(spaces_to_tabs(line) + "\n")
            else:
                out.write("\n" if line.isspace() and layout.separator not in line else line)


def _query(path: Path, layout: Layout, numeric: set[int], style: str) -> list[Column]:
    """Run DuckDB's reader. A column with a stray word further down is read again as text."""
    import duckdb

    def parameters(doubles: set[int]) -> dict[str, object]:
        types = ["DOUBLE" if j in doubles else "VARCHAR" for j in range(layout.width)]
        return {
            "path": duck.literal_path(path),
            "columns": {f"c{j}": type_name for j, type_name in enumerate(types)},
            "header": layout.header is not None,
            "separator": "\t" if layout.separator == SPACES else layout.separator,
            "nulls": list(_NULLS),
            "decimal": cells.STYLES[style].decimal,
            "compression": "gzip" if is_gzip(path) else "none",
        }

    with duck.connect() as connection:
        try:
            columns = duck.fetch_columns(connection, f"FROM {_READ_CSV}", parameters(numeric))
        except duckdb.ConversionException:
            cell = "translate(c{}, ',.', '.,')" if style == cells.COMMA else "c{}"
            tests = ", ".join(
                f"count(c{j}) = count(try_cast({cell.format(j)} AS DOUBLE))"
                for j in sorted(numeric)
            )
            query = f"SELECT {tests} FROM {_READ_CSV}"
            [parses] = connection.execute(query, parameters(set())).fetchall()
            numeric = set(itertools.compress(sorted(numeric), parses))
            columns = duck.fetch_columns(connection, f"FROM {_READ_CSV}", parameters(numeric))
    return [dataclasses.replace(c, style=style) if isinstance(c, Numbers) else c for c in columns]


def _explain(message: str, name: str, layout: Layout) -> str:
    """Turn DuckDB's page-long report into a cause and a remedy."""
    line = re.search(r"Error on Line: (\d+)", message)
    place = f"{name}, line {int(line[1]) + layout.skip}" if line else name
    if found := re.search(r"Expected Number of Columns: \d+ Found: (\d+)", message):
        amount = "more" if int(found[1]) > layout.width else "fewer"
        return (
            f"{place} has {amount} fields than the table's {layout.width}. Mend that line "
            "(quote text that holds the separator), or set --separator or --skip."
        )
    if "unterminated quote" in message:
        return f"{place} has a quote that is not closed. Close it, or write it twice inside quotes."
    return f"{place} cannot be read as a table: {message.splitlines()[0]}"
