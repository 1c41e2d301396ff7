"""Read typed columns from NumPy, or from pandas, polars and Arrow by way of narwhals.

The types that a source declares are trusted. Categories stay categories even if they look like
numbers, and a duration becomes a number of seconds. In a frame, only a null or an empty string is a
missing value, and text such as NA is a label.
"""

import dataclasses
from collections.abc import Mapping
from datetime import timedelta
from itertools import filterfalse
from typing import Any

import numpy as np

from perceptron_jax.errors import UsageError
from perceptron_jax.rows import limits
from perceptron_jax.rows.foreign import as_series, is_null, to_numpy
from perceptron_jax.tables.reading import cells
from perceptron_jax.tables.reading.table import Column, Numbers, Origin, Table, Text


def columns_of(frame: Any) -> dict[Any, Any]:
    """A frame's columns by name. A lazy frame is computed first."""
    if isinstance(frame, Mapping):
        return dict(frame)
    import narwhals as nw

    if type(frame).__name__ == "RecordBatch":  # Narwhals takes only whole Arrow tables.
        frame = nw.dependencies.get_pyarrow().table(frame)
    try:
        wrapped = nw.from_native(frame)
    except (TypeError, nw.exceptions.DuplicateError) as error:
        raise UsageError(
            f"This {type(frame).__name__} cannot be read: {error}\nGive a pandas, polars or Arrow "
            "table whose columns have distinct names."
        ) from None
    eager = wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped
    return {column.name: column for column in eager.iter_columns()}


def read_frame(name: str, frame: Any, given: Mapping[Any, Any] | None = None) -> Table:
    """Convert a frame to a `Table`. Pass `columns_of(frame)` as `given` to save recomputing it."""
    given = columns_of(frame) if given is None else given
    limits.check_size(name, len(keys := list(given)))
    columns = [read_column(values, f"Column {key!r}") for key, values in given.items()]
    for key, column in zip(keys, columns, strict=True):
        if len(column) != len(columns[0]):
            raise UsageError(
                f"Column {key!r} has {len(column)} rows but {keys[0]!r} has {len(columns[0])}. "
                "Give every column the same length."
            )
    return Table.of(name, [str(key) for key in keys], columns, index=_dates_of_index(frame))


def read_column(values: Any, what: str) -> Column:
    """Convert one series or array to `Numbers` or `Text`. Errors refer to it as `what`."""
    series = as_series(values)
    array = to_numpy(values if series is None else series, what)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or array.dtype.kind == "c":
        raise UsageError(
            f"{what} is {array.dtype} of shape {array.shape}. Give one real number or label a row."
        )
    if (origin := _origin(series)) == "categories":
        return _text(array, origin)
    if array.dtype == object and isinstance(next(filterfalse(is_null, array), None), timedelta):
        array = np.array([None if is_null(value) else value for value in array], "m8[us]")
    if array.dtype.kind == "m":
        second, tick = np.timedelta64(1, "s"), np.ones((), array.dtype)
        return Numbers(array / second, ticks_per_second=max(int(second // tick), 1))
    return Numbers(array) if array.dtype.kind in "iuf" else _text(array, origin)


def _origin(series: Any) -> Origin:
    if series is None:  # A list or a NumPy array of text has no nulls of its own.
        return "cells"
    import narwhals as nw

    return "categories" if series.dtype in (nw.Categorical, nw.Enum) else "strings"


def _text(array: np.ndarray, origin: Origin) -> Text:
    def spelled(value: Any) -> str | None:
        if isinstance(value, bytes):
            return value.decode(errors="backslashreplace")
        if is_null(value):
            return None
        return cells.format_number(value) if isinstance(value, float) else str(value)

    if array.dtype.kind == "M":
        array = np.where(np.isnat(array), None, array.astype(str))  # type: ignore[call-overload]
    return dataclasses.replace(Text.of(map(spelled, array.tolist())), origin=origin).without({""})


def _dates_of_index(frame: Any) -> tuple[str, Numbers] | None:
    """Find the first level of a pandas index that holds dates, and rank the rows by it.

    Returns the level's name and the ranks, or None if there is no such level.
    """
    index = getattr(frame, "index", None)
    for level in range(getattr(index, "nlevels", 0)):
        values = index.get_level_values(level)  # type: ignore[union-attr]
        if values.inferred_type in ("datetime64", "datetime", "date", "period"):
            ranks = values.factorize(sort=True)[0]
            return str(values.name or "the index"), Numbers(np.where(ranks < 0, np.nan, ranks))
    return None
