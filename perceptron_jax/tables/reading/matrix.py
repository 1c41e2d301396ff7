"""Assemble decoded columns into `x`, a block of rows at a time, checking every value."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.errors import option
from perceptron_jax.rows import limits
from perceptron_jax.rows.dataset import Feature
from perceptron_jax.tables.reading.table import Table

_MIN_BLOCK_ROWS = 1_024


class Encoded(NamedTuple):
    """A feature's values in every row: numbers, or indices into its categories.

    An index of -1 means a missing value, and `len(categories)` means any label outside them.
    """

    feature: Feature
    position: int
    values: np.ndarray

    def missing(self, rows: slice = slice(None)) -> np.ndarray:
        """Which rows have no value."""
        values = self.values[rows]
        return np.isnan(values) if self.feature.categories is None else values < 0

    def other(self) -> np.ndarray | bool:
        """Which rows have a label without a column of its own."""
        return self.feature.categories is not None and self.values == len(self.feature.categories)


def build_matrix(
    table: Table, encoded: Sequence[Encoded], allow_gaps: bool, digest: Any = None
) -> np.ndarray:
    """Build the C-contiguous matrix [rows, features].

    If `digest`, a `hashlib` object, is given, it is updated with the values before they are rounded
    to the matrix's type.
    """
    dtype = np.dtype(table.options.dtype)
    edges = np.cumsum([0, *(len(column.feature.encoded_names) for column in encoded)]).tolist()
    cell_bytes = dtype.itemsize + 16 * min(len(table), _MIN_BLOCK_ROWS) // len(table)
    limits.check_size(f"{table.name}, encoded,", edges[-1], len(table), cell_bytes)
    largest = min(float(np.finfo(dtype).max), limits.MAX_MAGNITUDE)
    x = np.empty((len(table), edges[-1]), dtype)
    for rows in limits.row_blocks(len(x), edges[-1], at_least=_MIN_BLOCK_ROWS):
        block = np.empty((edges[-1], rows.stop - rows.start))
        for column, start, stop in zip(encoded, edges, edges[1:], strict=False):
            feature, _, values = column
            if feature.categories is None:
                block[start] = values[rows]
            else:
                block[start:stop] = values[rows] == np.arange(stop - start)[:, None]
            if feature.gaps:
                block[stop - 1] = column.missing(rows)
            elif feature.categories is not None:
                block[start:stop, column.missing(rows)] = np.nan

        # Turn -0.0 into 0.0 here, and every NaN into the same NaN below, so that equal rows have
        # equal bytes when they are hashed.
        block += 0.0
        if not (-largest <= block.min() and block.max() <= largest):
            if (np.abs(block) > largest).any() or not allow_gaps:
                for _, position, values in encoded:
                    check_finite(table, position, values, largest, allow_gaps)
            block[np.isnan(block)] = np.nan
        x[rows] = block.T
        if digest is not None:
            digest.update(block.data)
    return x


def check_finite(
    table: Table, position: int, values: np.ndarray, largest: float, allow_gaps: bool
) -> None:
    """Raise an error naming the first cell that is infinite, too large, or wrongly missing."""
    magnitudes = np.abs(values, dtype=np.float64)
    unusable = np.isinf(magnitudes) if allow_gaps else ~np.isfinite(magnitudes)
    table.refuse(position, unusable, "is not a finite number. Replace it or remove the row.")
    fits_float64 = not (magnitudes > limits.MAX_MAGNITUDE).any()
    remedy = f"Rescale it, or use {option('dtype', 'float64')}." if fits_float64 else "Rescale it."
    table.refuse(position, magnitudes > largest, f"is past the limit of {largest:.1e}. {remedy}")


def check_resolution(encoded: Sequence[Encoded], dtype: np.dtype) -> None:
    """Refuse a column whose variation was lost in rounding to float32, as in 1e9 + noise."""
    for feature, _, values in encoded:
        if not feature.categories:
            limits.check_column_resolution(f"Column {feature.name!r}", values, dtype)
