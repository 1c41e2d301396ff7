"""DuckDB, set up to read local files only, and the queries that read CSV and Parquet."""

import dataclasses
import glob
import itertools
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from perceptron_jax.errors import UsageError
from perceptron_jax.rows import limits
from perceptron_jax.tables.reading import cells
from perceptron_jax.tables.reading.table import Column, Numbers, Table, Text

BYTES_PER_CELL = 16  # A float64 in DuckDB's result, and its copy in NumPy.

# SQL templates that convert a Parquet column, by its type. Integers need no conversion.
_INTEGERS = dict.fromkeys(("tinyint", "smallint", "integer", "bigint"), "{}")
_CASTS = _INTEGERS | dict.fromkeys(("float", "double", "decimal"), "{}::DOUBLE")
_CASTS |= {"interval": "epoch({})"}  # A duration, in seconds.
_TICKS_PER_SECOND = {"SECOND": 1, "MILLI": 10**3, "MICRO": 10**6, "NANO": 10**9}
_CSV = """read_csv($path, auto_detect = false, hive_partitioning = false, columns = $columns,
    header = $header, delim = $separator, quote = '"', escape = '"', nullstr = $nulls,
    decimal_separator = $decimal, compression = $compression)"""


def _connect() -> Any:
    """An in-memory database that downloads nothing, prints nothing and writes nothing."""
    config: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config=config | {"temp_directory": ""})
    connection.execute("SET enable_progress_bar = false")
    return connection


def _literal(path: Path) -> str:
    """Make the path absolute and escape it, so that DuckDB reads it as neither a glob nor a URL."""
    return glob.escape(str(path.absolute()))


def _fetch(result: Any, style: str = cells.PLAIN) -> list[Column]:
    """Convert each column of a query's result to `Numbers` or `Text`."""
    arrays, columns = result.fetchnumpy(), list[Column]()
    for array in map(arrays.pop, list(arrays)):
        if np.ma.is_masked(array) and array.dtype != object:
            array = np.ma.filled(array.astype(np.float64, copy=False), np.nan)
        is_text = array.dtype == object
        columns.append(Text.of(array.tolist()) if is_text else Numbers(np.asarray(array), style))
    return columns


def read_csv(
    width: int, numeric: list[int], style: str, dialect: dict, path: Path, compression: str
) -> list[Column]:
    """Read a CSV file, with the columns at the positions `numeric` as numbers and others as text.

    A `numeric` column that turns out to hold a cell that is not a number is read as text too.
    """
    given = dialect | {"path": _literal(path), "compression": compression}

    def run(select: str, doubles: list[int]) -> Any:
        types = {f"c{j}": "VARCHAR" for j in range(width)} | {f"c{j}": "DOUBLE" for j in doubles}
        return connection.execute(f"SELECT {select} FROM {_CSV}", given | {"columns": types})

    with _connect() as connection:
        try:
            return _fetch(run("*", numeric), style)
        except duckdb.ConversionException:
            cell = "translate(c{}, ',.', '.,')" if style == cells.COMMA else "c{}"
            tests = (f"count(c{j}) = count(try_cast({cell.format(j)} AS DOUBLE))" for j in numeric)
            [parses] = run(", ".join(tests), []).fetchall()
            return _fetch(run("*", list(itertools.compress(numeric, parses))), style)


def read_parquet(path: Path) -> Table:
    """Read a Parquet file. Columns that are not numbers are read as text."""
    source, parameters = "read_parquet(?, hive_partitioning = false)", [_literal(path)]
    with _connect() as connection:
        try:
            fields = connection.execute(f"FROM {source} LIMIT 0", parameters).description
            [(rows,)] = connection.execute(f"SELECT count(*) FROM {source}", parameters).fetchall()
            limits.check_size(path.name, len(fields), rows, BYTES_PER_CELL)
            casts = [_CASTS.get(field[1].id.removeprefix("u"), "{}::VARCHAR") for field in fields]
            # Select columns by position, so that a column's name can never be interpreted as SQL.
            selected = ", ".join(
                f"{cast.format(f'#{j + 1}')} AS c{j}" for j, cast in enumerate(casts)
            )
            columns = _fetch(connection.execute(f"SELECT {selected} FROM {source}", parameters))
            declared = _arrow_fields(connection, path) or [None] * len(columns)
        except duckdb.Error as error:
            reason = str(error).splitlines()[0]
            raise UsageError(f"{path.name} cannot be read as Parquet: {reason}") from None
    typed = list(map(_as_declared, columns, declared))
    return Table.of(path.name, [field[0] for field in fields], typed)


def _arrow_fields(connection: Any, path: Path) -> list[Any]:
    """Read the Arrow column types from a Parquet file's metadata, or [] if it has none.

    pandas, polars and Arrow store these types in the file, but DuckDB ignores them.
    """
    import nanoarrow

    query = "SELECT from_base64(decode(value)) FROM parquet_kv_metadata(?) WHERE key = ?"
    found = connection.execute(query, [_literal(path), b"ARROW:schema"]).fetchone()
    return list(nanoarrow.ArrayStream.from_readable(found[0]).schema.fields) if found else []


def _as_declared(column: Column, field: Any) -> Column:
    """Restore a column's type from its Arrow `field`, which is None if the file has no such types.

    Parquet itself stores durations as plain integers, and categories as their plain values.
    """
    kind = None if field is None else field.type.name
    if kind == "DICTIONARY":
        text = column if isinstance(column, Text) else Text.of_numbers(column)
        return dataclasses.replace(text, origin="categories").without({""})
    if isinstance(column, Text):
        return dataclasses.replace(column, origin="strings").without({""})
    if kind == "DURATION":
        ticks = _TICKS_PER_SECOND[field.unit.name]
        return Numbers(column.values / ticks, ticks_per_second=ticks)
    return column
