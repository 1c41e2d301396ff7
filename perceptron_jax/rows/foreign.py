"""Telling what other libraries' objects are, and turning their columns into NumPy arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from perceptron_jax.errors import UsageError


def is_frame(source: object) -> bool:
    """Whether `source` is a mapping of columns, or a pandas, polars or Arrow table."""
    return isinstance(source, Mapping) or hasattr(type(source), "columns")


def to_numpy(values: Any, what: str) -> np.ndarray:
    """Any column or array, with NaN, NaT or None for each null.

    `np.asarray` would give the nulls of an Arrow dictionary the value of a real category.
    """
    if (series := as_series(values)) is not None:
        dtype = series.dtype
        if dtype.is_numeric() or dtype.is_temporal():
            return series.to_numpy().astype(float) if dtype.is_decimal() else series.to_numpy()
        items = np.fromiter(series.to_list(), object, len(series))
        items[series.is_null().to_numpy()] = None
        return items
    if np.ma.is_masked(values):
        return np.ma.filled(values.astype(float if values.dtype.kind in "iuf" else object), np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise UsageError(f"{what} has rows of different lengths; make it rectangular.") from None
    is_text = array.dtype.kind in "US" and not isinstance(values, np.ndarray)
    return np.asarray(values, object) if is_text else array  # NumPy would make a word of NaN.


def is_null(value: Any) -> bool:
    """Whether a Python object stands for a gap, as None, NaN, NaT and pandas's NA do."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "<NA>", "NaT")


def as_series(values: Any) -> Any:
    """A narwhals series, or None for what no library of frames made."""
    library = type(values).__module__.partition(".")[0]
    if library not in ("narwhals", "pandas", "polars", "pyarrow") or is_frame(values):
        return None
    import narwhals as nw

    if library == "pandas":  # It may be an index or a bare `Categorical`.
        values = nw.dependencies.get_pandas().Series(values)
    elif library == "pyarrow":
        values = nw.dependencies.get_pyarrow().chunked_array(values)
    return nw.from_native(values, series_only=True)
