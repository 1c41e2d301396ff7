"""Reading the data frames that are given to `run_sweep`. This is the sweep's `FrameReader`.

The reading of tables is imported only once there is a frame, so a sweep of arrays does without it.
"""

import dataclasses
from typing import Any

import numpy as np

from perceptron_jax.errors import UsageError, warn
from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.rows.foreign import is_frame
from perceptron_jax.sweep import arrays
from perceptron_jax.sweep.examples import task_of
from perceptron_jax.sweep.options import Options


def read_frame(x: Any, y: Any, options: Options) -> tuple[Dataset, np.ndarray, int]:
    """The rows as the reader decides, the user's own labels, and how many rows the frame has."""
    from perceptron_jax.tables.formats import frames
    from perceptron_jax.tables.formats.arrays import with_target
    from perceptron_jax.tables.reading.loading import load
    from perceptron_jax.tables.reading.table import Numbers, Text

    given = frames.columns_of(x)
    table = frames.read_frame("table", x, given)
    if isinstance(y, str):
        target = table.find(y, "y")
        y = list(given.values())[target]
    elif np.ndim(values := arrays.dense("y", y)) != 1 or len(values) != len(table):
        raise UsageError(
            f"y must have one value for each row of the frame; its shape is {values.shape}. For a "
            "target of several numbers, give x as an array."
        )
    else:
        target, table = len(given), with_target(table, y, str(getattr(y, "name", None) or "y"))
    rows, column = len(table), table.columns[target]
    task = task_of(
        column.present() if isinstance(column, Numbers) else np.array(column.levels), options
    )
    if task == "classification" and isinstance(column, Text):
        # The labels are given back as predictions, so none is merged or taken for a gap.
        columns = list(table.columns)
        columns[target] = dataclasses.replace(column, origin="categories")
        table = dataclasses.replace(table, columns=columns)
    if options.weights is not None:
        table = table.drop(arrays.row_weights(options.weights, rows) == 0)
    dataset = load(table, target=target, task=task, dtype=options.dtype, **options.reading)
    if len(dataset.y) < len(table):
        warn(f"{dataset.notes[0]} The frame has {rows:,} rows.")
    first_rows = np.unique(dataset.y, return_index=True)[1][: len(dataset.classes)]
    return dataset, arrays.targets(arrays.dense("y", y)[dataset.source_rows[first_rows] - 1]), rows


def read_like(train: Dataset, name: str, given: Any, dtype: str) -> Dataset:
    """The validation or test rows `(x, y)`, where `y` may name a column of `x`."""
    from perceptron_jax.tables.formats import frames
    from perceptron_jax.tables.reading.encoding import load_like

    x, y = given
    if isinstance(y, str) and y != train.target_name:
        if y not in (columns := frames.columns_of(x) if is_frame(x) else {}):
            raise UsageError(f"The data frame has no column {y!r}.")
        y = columns[y]
    dataset = load_like(train.schema, x if isinstance(y, str) else (x, y), dtype)
    for note in dataset.notes[1:]:
        warn(f"{name}: {note}")
    return dataset
