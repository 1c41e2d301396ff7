"""`load`, which runs the steps from a source to a `Dataset` in order."""

import dataclasses
import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from perceptron_jax.errors import UsageError, option
from perceptron_jax.rows.dataset import Dataset, Schema
from perceptron_jax.tables.formats import Source, read_table
from perceptron_jax.tables.reading import rows, times
from perceptron_jax.tables.reading.cells import BOOLEANS
from perceptron_jax.tables.reading.features import choose_features
from perceptron_jax.tables.reading.matrix import Encoded, build_matrix, check_resolution
from perceptron_jax.tables.reading.table import (
    ColumnRef,
    ReadOptions,
    Table,
    Text,
    check_layout,
    counted,
)
from perceptron_jax.tables.reading.target import (
    default_target,
    drop_unlabelled,
    read_target,
    target_numbers,
)

ColumnRefs = ColumnRef | Sequence[ColumnRef]


def load(
    source: Source,
    *,
    target: ColumnRef | None = None,
    ignore: ColumnRefs = (),
    categorical: ColumnRefs = (),
    numeric: ColumnRefs = (),
    keep: ColumnRefs = (),
    task: str | None = None,
    group: ColumnRef | None = None,
    weight: ColumnRef | None = None,
    time: ColumnRef | None = None,
    positive: str | None = None,
    match_case: bool = False,
    keep_na: bool = False,
    dtype: DTypeLike = "float32",
    **layout: Any,
) -> Dataset:
    """Read a table, choose its target and features, and encode them as arrays.

    Every decision has a default that is worked out from the data, and each keyword overrides one of
    them, as the command-line flag of the same name does. docs/data.md gives the rules in full. A
    column is named by its name or its 0-based position.

    Args:
        source: a built-in name such as "iris", a path, two `.npy` paths (features and labels), a
            pandas, polars or Arrow table, a mapping of columns, or an `(x, y)` pair of arrays.
        target: the column to predict. By default it is the last one.
        ignore: columns to leave out.
        categorical: columns to read as labels, even if they hold numbers.
        numeric: columns to read as numbers, with any other cell taken as missing.
        keep: columns to use although they would be left out, for example as identifiers.
        task: "classification" or "regression". By default the target's values decide.
        group: a column whose equal values mark rows that must share a fold.
        weight: a column of row weights.
        time: a column of dates or numbers that puts the rows in order of time. By default it is the
            first column of dates that is in order down the rows, if there is one.
        positive: the label of the positive class, if there are two classes.
        match_case: whether labels that differ only by case are different labels.
        keep_na: whether NA, N/A, null and ? are labels, instead of missing values.
        dtype: the type of `x`, float32 or float64.
        **layout: how a file is laid out. `header` says whether a row names the columns, `skip`
            counts the lines above the table, `separator` divides the cells, `decimal` is "." or
            ",", and `sheet` names a sheet of a workbook. These are detected by default. `encoding`
            names the text encoding, which is UTF-8 by default.

    Returns:
        A `Dataset`. Its `notes` say what was read and decided.

    Raises:
        UsageError: if the source cannot be read or learned from. The message says what to change.

    Examples:
        >>> import perceptron_jax as pj
        >>> pj.data.load("iris").x.shape
        (150, 4)
        >>> table = {"paid": ["no", "yes", "yes"], "city": ["Oslo", "Rome", "Oslo"]}
        >>> data = pj.data.load(table, target="paid")
        >>> data.feature_names, data.classes, data.y.tolist()
        (('city=Oslo', 'city=Rome'), ('no', 'yes'), [0, 1, 1])
    """
    if task not in (None, "classification", "regression"):
        raise UsageError(f"{option('task')} must be classification or regression, not {task!r}.")
    check_layout(layout)
    as_text = [*_as_list(categorical), *_as_list(group)]
    options = ReadOptions(keep_na, match_case, as_text, dtype, target=target, task=task, **layout)
    table = rows.drop_non_data(read_table(source, options))
    roles = _find_columns(table, target=target, ignore=ignore, group=group, weight=weight)
    named = roles | _find_columns(table, categorical=categorical, numeric=numeric)
    named |= _find_columns(table, keep=keep, ignore=ignore)
    named |= _find_columns(table, time=time, target=target)
    if table.weight is not None and not roles["weight"]:
        roles["weight"] = named["weight"] = [table.weight]
    taken = {position for positions in roles.values() for position in positions}
    weight_at, group_at, time_at = (next(iter(named[k]), None) for k in ("weight", "group", "time"))
    table = rows.drop_weightless(table, weight_at)

    [position] = named["target"] or [default_target(table, {*taken, *named["time"]})]
    numbers = None
    if task == "regression" or position not in named["categorical"]:
        numbers = target_numbers(table, position, task, position in named["numeric"])
    table = drop_unlabelled(table, position, numbers)
    goal, y, task_note = read_target(table, position, numbers, task, positive)

    others = [j for j in range(table.filled_width()) if j != position]
    free = [j for j in others if j not in taken and (j != time_at or j in named["keep"])]
    encoded, notes = choose_features(table, free, named)
    schema = Schema(
        columns=tuple(table.names[: table.filled_width()]),
        has_header=table.has_header,
        features=tuple(column.feature for column in encoded),
        target=goal,
        weight=None if weight_at is None else table.names[weight_at],
        match_case=match_case,
        keep_na=keep_na,
    )
    dataset = assemble(table, schema, encoded, y, [task_note, *notes], weight_at, group_at)
    check_resolution(encoded, dataset.x.dtype)
    if time_at is None:
        time_name, when = times.find_times(table, others)
    else:
        time_name, when = table.names[time_at], times.read_times(table, time_at)
    moments = times.find_moments(table, others) if when is None else when
    return dataclasses.replace(dataset, times=when, time_name=time_name, moments=moments)


def assemble(
    table: Table,
    schema: Schema,
    encoded: Sequence[Encoded],
    y: np.ndarray,
    notes: Sequence[str],
    weight_at: int | None,
    group_at: int | None = None,
) -> Dataset:
    """Build `x`, compute the SHA-256 of the decoded values, and return the finished `Dataset`."""
    feature_names = schema.feature_names
    weights = None if weight_at is None else rows.read_weights(table, weight_at)
    groups = None if group_at is None else rows.read_groups(table, group_at)
    digested = [_as_digested(table, column) for column in encoded]
    width = sum(len(column.feature.encoded_names) for column in digested)
    digest = hashlib.sha256(f"{schema.task} {len(table)} {width}".encode())
    x = build_matrix(table, digested, allow_gaps=not table.matrix, digest=digest)
    if width != len(feature_names):
        x = build_matrix(table, encoded, allow_gaps=not table.matrix)
    for part in (y, weights, groups):
        digest.update(b"none" if part is None else np.add(part, 0.0, dtype=np.float64).data)
    shape = f"{counted(len(table), 'row')}, {counted(len(feature_names), 'feature')}"
    return Dataset(
        name=table.name,
        x=x,
        y=y,
        task=schema.task,
        classes=schema.classes,
        feature_names=feature_names,
        target_name=schema.target.name,
        weights=weights,
        groups=groups,
        source_rows=table.row_numbers,
        schema=schema,
        notes=(f"Read {table.name}: {'; '.join([shape, *table.notes])}.", *notes),
        sha256=digest.hexdigest(),
        toy=table.toy,
    )


def _as_digested(table: Table, encoded: Encoded) -> Encoded:
    """Return a feature in the form in which it is hashed for `Dataset.sha256`.

    A column of true and false is one column of `x`, but is hashed as two categories. Saved sweeps
    are matched to their data by a digest of that form, so it must not change.
    """
    feature, position, values = encoded
    column = table.columns[position]
    if feature.categories is not None or not isinstance(column, Text):
        return encoded
    if {level.strip().lower() for level in column.levels[:100]} != set(BOOLEANS):
        return encoded
    labels = dataclasses.replace(feature, categories=tuple(BOOLEANS))
    return Encoded(labels, position, np.nan_to_num(values, nan=-1).astype(np.int32))


def _as_list(refs: ColumnRefs | None) -> list[ColumnRef]:
    if refs is None:
        return []
    return [refs] if isinstance(refs, str | int | np.integer) else list(refs)


def _find_columns(table: Table, **keywords: ColumnRefs | None) -> dict[str, list[int]]:
    """The positions that each keyword names. No column may be named by two of these keywords."""
    found = {key: [table.find(ref, key) for ref in _as_list(keywords[key])] for key in keywords}
    for one, other in itertools.combinations(found, 2):
        if shared := set(found[one]) & set(found[other]):
            raise UsageError(
                f"Column {table.names[min(shared)]!r} is named by both {option(one)} and "
                f"{option(other)}. Remove it from one."
            )
    return found
