"""Drop rows that are not examples, and read the columns of row weights and of groups."""

import numpy as np

from perceptron_jax.errors import UsageError, option
from perceptron_jax.tables.reading import cells, columns
from perceptron_jax.tables.reading.table import Table, Text

_TOTAL_LABELS = {"total", "totals", "grand total", "sum"}


def drop_non_data(table: Table) -> Table:
    """Leave out empty rows, and a last row of totals."""
    if table.matrix:
        return table
    filled = np.zeros(len(table), bool)
    for column in table.columns:
        filled |= ~column.missing()
        if filled.all():
            break
    if not filled.any():
        raise UsageError(f"{table.name} has no data rows.")
    table = table.drop(~filled)
    is_last = table.row_numbers == table.row_numbers[-1]
    return table.drop(is_last & _ends_with_totals(table), "of totals left out")


def _ends_with_totals(table: Table) -> bool:
    """Whether the last row is labelled as a total and holds the sum of some column."""
    labelled = any(
        cells.label_key(column.levels[column.codes[-1]]).rstrip(":") in _TOTAL_LABELS
        for column in table.columns
        if isinstance(column, Text) and column.codes[-1] >= 0
    )
    numbers = (columns.rough_numbers(table, j).values for j in range(len(table.columns)))
    return labelled and any(
        values[-1] and np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-3, atol=0)
        for values in numbers
    )


def drop_weightless(table: Table, position: int | None) -> Table:
    """Leave out the rows whose weight, in the column at `position`, is 0, and note how many."""
    if position is None:
        return table
    zero = columns.rough_numbers(table, position).values == 0
    if zero.all():
        raise UsageError(f"The weight {table.names[position]!r} is zero in every row.")
    return table.drop(zero, "of weight 0 left out")


def read_weights(table: Table, position: int) -> np.ndarray:
    """Read a column of row weights, refusing any that is missing, infinite or negative."""
    weights = columns.to_numbers(table, position).values.astype(np.float64)
    bad = ~(np.isfinite(weights) & (weights >= 0))
    table.refuse(position, bad, "is not a weight. Give every row a finite number, zero or more.")
    return weights


def read_groups(table: Table, position: int) -> np.ndarray:
    """A column of group labels as integer codes."""
    groups = columns.to_labels(table, position)
    table.refuse(position, groups.missing(), "is not a group. Give every row a label.")
    if len(groups.levels) < 2:
        raise UsageError(f"{option('group')}: column {table.names[position]!r} has one group only.")
    return groups.codes
