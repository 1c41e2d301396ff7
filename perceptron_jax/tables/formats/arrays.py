"""Tables from arrays and data frames in memory."""

import dataclasses
from typing import Any

from perceptron_jax.errors import UsageError
from perceptron_jax.rows import limits
from perceptron_jax.rows.foreign import is_frame, to_numpy
from perceptron_jax.tables.formats.frames import read_column, read_frame
from perceptron_jax.tables.reading.table import Numbers, Table, column_names


def from_arrays(name: str, x: Any, y: Any = None, names: list[str] | None = None) -> Table:
    """Build a table from a frame or an array [rows, ...], with the target `y` [rows] if given."""
    table = read_frame(name, x) if is_frame(x) else _from_matrix(name, x, names)
    return table if y is None else with_target(table, y, "y")


def with_target(table: Table, y: Any, name: str) -> Table:
    """Append `y` to the table as a column called `name`, and mark it as the target."""
    target = read_column(y, f"{table.name}: y")
    if len(target) != len(table):
        raise UsageError(
            f"{table.name}: x has {len(table)} rows but y has {len(target)}. Make them equal."
        )
    names, columns = column_names([*table.names, name]), [*table.columns, target]
    return dataclasses.replace(table, names=names, columns=columns, target=len(table.columns))


def _from_matrix(name: str, x: Any, names: list[str] | None) -> Table:
    if hasattr(x, "toarray"):
        limits.check_size(name, x.shape[1], x.shape[0], x.dtype.itemsize)
        x = x.toarray()
    x = to_numpy(x, "x")
    if x.ndim == 0 or x.size == 0:
        raise UsageError(f"{name}: x has shape {x.shape}; it must be [rows, features].")
    x = x.reshape(len(x), -1)
    limits.check_size(name, x.shape[1], len(x), bytes_per_cell=4)
    if names is not None and len(names) != x.shape[1]:
        raise UsageError(f"{name} has {len(names)} feature names for {x.shape[1]} columns.")
    matrix = x.dtype.kind in "biuf"
    columns = [Numbers(values) if matrix else read_column(values, "x") for values in x.T]
    header = names or [f"x{j + 1}" for j in range(x.shape[1])]
    return Table.of(name, header, columns, has_header=names is not None, matrix=matrix)
