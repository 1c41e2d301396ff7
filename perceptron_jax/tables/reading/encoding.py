"""Read new rows the way the training table was read."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from perceptron_jax.errors import UsageError
from perceptron_jax.rows.dataset import Dataset, Feature, Schema
from perceptron_jax.tables.formats import Source, read_table
from perceptron_jax.tables.reading import cells, columns, rows
from perceptron_jax.tables.reading.features import note_rows
from perceptron_jax.tables.reading.loading import assemble
from perceptron_jax.tables.reading.matrix import Encoded, build_matrix
from perceptron_jax.tables.reading.table import (
    Numbers,
    ReadOptions,
    Table,
    Text,
    check_layout,
    listing,
)
from perceptron_jax.tables.reading.target import drop_unlabelled


def encode(
    schema: Schema,
    source: Source,
    dtype: DTypeLike = "float32",
    *,
    note: Callable[[str], object] | None = None,
    **layout: Any,
) -> np.ndarray:
    """Turn new rows into a feature matrix, by the decisions made for the training data.

    Columns are matched by name, or by position if there is no header, and columns that the schema
    does not use are ignored. The rows need no target.

    Args:
        schema: the `schema` of the training `Dataset`.
        source: the new rows, in any form that `load` accepts.
        dtype: the type of the result, float32 or float64.
        note: a function, such as `print`, that is called with one sentence if any rows hold a
            category that training did not see, or saw too seldom to give it a column.
        **layout: `header`, `skip`, `separator`, `decimal`, `sheet` or `encoding`, as in `load`.

    Returns:
        An array [rows, features] with every row of the source, in order. Its columns are those of
        `schema.feature_names`. It is not scaled, and a missing value is NaN.

    Raises:
        UsageError: if the source cannot be read, lacks a feature or has an unusable cell.

    Examples:
        >>> import perceptron_jax as pj
        >>> table = {"age": [31, 45, 27], "city": ["Oslo", "Rome", "Oslo"], "paid": [0, 1, 1]}
        >>> schema = pj.data.load(table).schema
        >>> schema.feature_names
        ('age', 'city=Oslo', 'city=Rome')
        >>> pj.data.encode(schema, {"city": ["Rome"], "age": [52]}).tolist()
        [[52.0, 0.0, 1.0]]
    """
    table = _read(schema, source, dtype, layout, labelled=False)
    positions = _match(schema, table)
    encoded, notes = _encode_features(schema, _as_trained(schema, table, positions), positions)
    if note is not None and notes:
        note(*notes)
    return build_matrix(table, encoded, allow_gaps=True)


def load_like(
    schema: Schema, source: Source, dtype: DTypeLike = "float32", **layout: Any
) -> Dataset:
    """Load labelled rows, such as test data, with the features and classes of the training data.

    Columns are matched as in `encode`. Unlike `encode`, this reads the target too, and leaves out
    the rows that `load` would, such as those without a target.

    Args:
        schema: the `schema` of the training `Dataset`.
        source: the rows to load, in any form that `load` accepts.
        dtype: the type of `x`, float32 or float64.
        **layout: `header`, `skip`, `separator`, `decimal`, `sheet` or `encoding`, as in `load`.

    Returns:
        A `Dataset` whose columns and class indices mean the same as those of the training data.

    Raises:
        UsageError: if the source cannot be read, lacks a feature or the target, has an unusable
            cell, or holds a class that the training data does not.

    Examples:
        >>> import perceptron_jax as pj
        >>> train = pj.data.load({"age": [31, 45, 27], "paid": ["no", "yes", "yes"]})
        >>> test = pj.data.load_like(train.schema, {"age": [52, 19], "paid": ["YES", "no"]})
        >>> test.classes, test.y.tolist()
        (('no', 'yes'), [1, 0])
    """
    table = rows.drop_non_data(_read(schema, source, dtype, layout, labelled=True))
    positions = _match(schema, table)
    table = _as_trained(schema, table, positions)
    if schema.target.name not in positions:
        raise UsageError(f"{table.name} has no column {schema.target.name!r}, the target. Add it.")
    position, weight_at = positions[schema.target.name], positions.get(schema.weight or "")
    table = rows.drop_weightless(table, weight_at)
    if schema.task == "regression":
        numbers = columns.to_numbers(table, position, like=schema.target)
        table, y = drop_unlabelled(table, position, numbers), numbers.present()
    else:
        table = drop_unlabelled(table, position, None)
        y = _read_like(schema.target, table, position)
        problem = f"is not a class of the training data ({listing(schema.classes)})."
        table.refuse(position, y == len(schema.classes), f"{problem} Correct or remove that row.")
    encoded, notes = _encode_features(schema, table, positions)
    return assemble(table, schema, encoded, y, notes, weight_at)


def _read(
    schema: Schema, source: Source, dtype: DTypeLike, layout: dict[str, Any], labelled: bool
) -> Table:
    check_layout(layout)
    used = (*schema.features, schema.target)
    as_text = [f.name for f in used if f.categories is not None or f.style != cells.PLAIN]
    keep_na = schema.keep_na or any(_gap_marks(feature) != cells.MISSING for feature in used)
    options = ReadOptions(
        keep_na, schema.match_case, as_text, dtype, like=schema, labelled=labelled, **layout
    )
    return read_table(source, options)


def _gap_marks(feature: Feature) -> frozenset[str]:
    """The spellings of a missing value, such as NA, except any that is a category of this feature.

    A frame has real nulls, so a model that was trained on one may have NA as a label.
    """
    return cells.MISSING - {label.strip().lower() for label in feature.categories or ()}


def _as_trained(schema: Schema, table: Table, positions: dict[str, int]) -> Table:
    """Read missing values and durations as training did, whatever this source's format."""
    found = list(table.columns)
    for feature in (f for f in (*schema.features, schema.target) if f.name in positions):
        column = found[position := positions[feature.name]]
        if isinstance(column, Text) and not schema.keep_na:
            found[position] = column.without(_gap_marks(feature))
        elif isinstance(column, Numbers) and column.is_duration:
            ticks = schema.ticks_per_second or column.ticks_per_second
            found[position] = Numbers(column.values * ticks)
    return dataclasses.replace(table, columns=found)


def _match(schema: Schema, table: Table) -> dict[str, int]:
    """Where each of the schema's columns is in the table. Every feature must be there."""
    positions = _match_by_name(schema, table) if table.has_header else {}
    if absent := [repr(f.name) for f in schema.features if f.name not in positions]:
        if table.has_header and schema.has_header:
            raise UsageError(
                f"{table.name} lacks the column {listing(absent)}, which the model needs.\n"
                f"Add or rename it; the columns there are {listing(table.names, 12)}."
            )
        positions = _match_by_position(schema, table)
    if table.target is not None:
        positions[schema.target.name] = table.target
    return positions


def _match_by_name(schema: Schema, table: Table) -> dict[str, int]:
    """Match equal names, and then names that differ only by case or spaces, if just one does."""
    spare = {name: position for position, name in enumerate(table.names)}
    positions = {name: spare.pop(name) for name in schema.columns if name in spare}
    similar = defaultdict(list)
    for name, position in spare.items():
        similar[cells.name_key(name)].append(position)
    for name in schema.columns:
        if name not in positions and len(similar[cells.name_key(name)]) == 1:
            positions[name] = similar[cells.name_key(name)].pop()
    return positions


def _match_by_position(schema: Schema, table: Table) -> dict[str, int]:
    """Match the columns of a table without usable names by position.

    Its width decides whether it holds all the training columns, all but the target, or only the
    features.
    """
    inputs = [name for name in schema.columns if name != schema.target.name]
    orders: list[Sequence[str]] = [inputs, [feature.name for feature in schema.features]]
    if table.target is None and not table.matrix:
        orders.insert(0, schema.columns)
    width = len(table.columns) - (table.target is not None)
    by_width = {len(order): order for order in reversed(orders)}
    if order := by_width.get(width) or by_width.get(min(width, table.filled_width())):
        return {name: position for position, name in enumerate(order)}
    raise UsageError(
        f"{table.name} has {width} columns to match by position, but the model needs "
        f"{len(inputs)}, with or without the target: {listing(inputs)}."
    )


def _encode_features(
    schema: Schema, table: Table, positions: dict[str, int]
) -> tuple[list[Encoded], list[str]]:
    """Encode each feature, and note how many rows hold a category that has no column of its own."""
    places = [(feature, positions[feature.name]) for feature in schema.features]
    encoded = [Encoded(feature, j, _read_like(feature, table, j)) for feature, j in places]
    title = "Categories that training did not see, or saw too seldom"
    return encoded, note_rows(title, [c for c in encoded if c.feature.categories], Encoded.other)


def _read_like(feature: Feature, table: Table, position: int) -> np.ndarray:
    """A column's numbers, or its indices among the feature's categories, as in `Encoded`."""
    if feature.categories is None:
        remedy = None if feature.lenient else columns.CORRECT_IT
        return columns.to_numbers(table, position, remedy, like=feature).values
    labels, other = columns.to_labels(table, position, exact=True), len(feature.categories)
    indices = np.full(len(labels.levels), other, np.int32)
    # Match each label by its exact text first, then by its normalised spelling, and last by its
    # numeric value.
    spelling = functools.partial(cells.label_key, match_case=table.options.match_case)
    keys: list[Callable[[str], str]] = [str, spelling, cells.value_key]
    for key in keys:
        if len(unmatched := np.flatnonzero(indices == other)):
            known = {key(label): index for index, label in enumerate(feature.categories)}
            indices[unmatched] = [
                known.get(key(labels.levels[j]), other) for j in unmatched.tolist()
            ]
    return labels.spread(indices, -1)
