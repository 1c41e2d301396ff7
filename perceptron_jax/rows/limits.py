"""Checks that refuse data which is too large to allocate, or too fine for float32 to resolve."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_jax.errors import UsageError, option
from perceptron_jax.runtime import free_memory

MAX_CELLS = 4_000_000_000
MAX_COLUMNS = 100_000  # Also the largest LIBSVM index, since the matrix is dense.
# The most one-hot columns for one feature. Rarer labels share one more column.
MAX_CATEGORIES = 1_000
MAX_CLASSES = 1_000
MAX_MAGNITUDE = 1e150  # Sums of squares must stay finite in float64.

_BLOCK_CELLS = 2**17
# An allocation of up to this many bytes is allowed without checking the free memory.
_ALWAYS_FITS = 2**26
# A column must span this many float32 values, or rounding would distort it.
_MIN_STEPS = 100


def check_size(what: str, columns: int, rows: int = 0, bytes_per_cell: int = 0) -> None:
    """Refuse a table that is past the stated limits or cannot fit in free memory."""
    if columns > MAX_COLUMNS:
        raise UsageError(
            f"{what} has {columns:,} columns; the limit is {MAX_COLUMNS:,}. Use fewer."
        )
    shape = f"{what} has about {rows:,} rows by {columns:,} columns"
    if rows * columns > MAX_CELLS:
        raise UsageError(f"{shape}; the limit is {MAX_CELLS:,} cells. Use fewer rows or columns.")
    check_memory(shape, rows * columns * bytes_per_cell)


def check_archive(path: Path) -> None:
    """Refuse a zip archive whose content cannot fit in free memory."""
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    check_memory(f"{path.name} unpacks to {unpacked:,} bytes", 2 * unpacked)


def check_memory(description: str, needed: int) -> None:
    """Refuse to allocate `needed` bytes if the machine does not have them free."""
    if needed > _ALWAYS_FITS and needed > (free := free_memory()):
        raise UsageError(
            f"{description}, which needs {needed / 2**30:.1f} GiB of memory; "
            f"{free / 2**30:.1f} GiB is free. Use fewer rows or columns."
        )


def row_blocks(rows: int, columns: int, at_least: int = 1) -> list[slice]:
    """Cut the rows into blocks that fit in cache, so that no step copies a whole matrix."""
    step = max(at_least, _BLOCK_CELLS // max(columns, 1))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def check_column_resolution(name: str, values: np.ndarray, dtype: Any, least: float = 0) -> None:
    """Refuse a column whose range is so narrow that rounding to `dtype` would distort it.

    A range of `least` or less is accepted.
    """
    if np.dtype(dtype) == np.float64 or np.can_cast(values.dtype, dtype):
        return
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    step = float(np.spacing(np.float32(max(abs(low), abs(high)))))
    is_coarse = least < high - low < _MIN_STEPS * max(step, float(np.finfo(np.float32).tiny))
    if is_coarse and not np.array_equal(values.astype(np.float32), values, equal_nan=True):
        raise UsageError(
            f"{name} varies by only {high - low:.3g} around {low:.6g}, which float32 cannot "
            f"resolve. Use {option('dtype', 'float64')}, or subtract the offset."
        )
