"""Choose the target column, the task, and the order of the classes."""

import re
from collections.abc import Collection

import numpy as np

from perceptron_jax.errors import UsageError, option
from perceptron_jax.rows import limits
from perceptron_jax.rows.dataset import Feature
from perceptron_jax.tables.reading import cells, columns, times
from perceptron_jax.tables.reading.matrix import check_finite
from perceptron_jax.tables.reading.table import (
    Numbers,
    Table,
    Text,
    is_declared_categories,
    listing,
)

_POSITIVE = re.compile(
    r"(?i)yes|y|true|t|positive|pos|\+|on|present|pass(ed)?|success|ja|oui|s[ií]|>.*"
)
_NEGATIVE = re.compile(r"(?i)no|n|false|negative|neg|-|off|absent|none|(no|not|non)[ _-].*")


def default_target(table: Table, taken: Collection[int]) -> int:
    """Choose the last column that is not `taken` as the target. Raise if it looks unsuitable."""
    if table.target is not None:
        return table.target
    free = [j for j in range(table.filled_width()) if j not in taken]
    if not free:
        raise UsageError("Every column is ignored or has another role. Leave one as the target.")
    if (objection := _objection(table, free[-1])) is None:
        return free[-1]
    likely = sorted((_distinct(table, j), j) for j in free if not _objection(table, j))
    candidates = [table.names[j] if table.has_header else str(j) for _, j in likely]
    raise UsageError(
        f"The last column of {table.name}, {table.names[free[-1]]!r}, {objection}, so it may "
        f"not be the target.\nName the target with {option('target')}. Candidates: "
        f"{listing(candidates, 12) or 'none'}."
    )


def _distinct(table: Table, position: int) -> int:
    column = table.columns[position]
    return len(column.levels if isinstance(column, Text) else np.unique(column.values))


def _objection(table: Table, position: int) -> str | None:
    """Why a column is an unlikely target, if it is."""
    column = table.columns[position]
    if column.missing().any():
        return "has gaps"
    if _distinct(table, position) == 1:
        return "is constant, with one class only"
    if isinstance(column, Text) and not columns.means_numbers(column):
        if times.is_dates(column):
            return "holds dates"
        return "is free text" if columns.is_free_text(columns.to_labels(table, position)) else None
    numbers = columns.rough_numbers(table, position)
    if columns.is_identifier(table, position, numbers):
        return "is an identifier"
    values = numbers.values
    is_year = columns.is_whole(values) and values.min() >= 1800 and values.max() <= 2100
    return "holds years" if is_year or table.names[position].lower() == "year" else None


def target_numbers(table: Table, position: int, task: str | None, lenient: bool) -> Numbers | None:
    """The target column as numbers, or None if it holds text labels."""
    if lenient or columns.means_numbers(table.columns[position]):
        remedy = f"Correct the cell, or name the column in {option('numeric')} to drop such rows."
    elif task == "regression":
        remedy = f"Regression needs numbers. For labels, use {option('task', 'classification')}."
    else:
        return None
    return columns.to_numbers(table, position, None if lenient else remedy)


def drop_unlabelled(table: Table, position: int, numbers: Numbers | None) -> Table:
    """Leave out the rows without a target, and note how many.

    `numbers` is the target column read as numbers, or None if it holds labels.
    """
    why = "without a target left out"
    column = table.columns[position]
    if numbers is None and isinstance(column, Text) and column.origin == "cells":
        why += f" (if NA is a class, use {option('keep_na', True)})"
    elif numbers is not None:
        check_finite(table, position, numbers.values, limits.MAX_MAGNITUDE, not table.matrix)
    gaps = (column if numbers is None else numbers).missing()
    if gaps.all():
        raise UsageError(f"The target {table.names[position]!r} is empty in all of {table.name}.")
    return table.drop(gaps, why)


def read_target(
    table: Table, position: int, numbers: Numbers | None, task: str | None, positive: str | None
) -> tuple[Feature, np.ndarray, str]:
    """Decide the task. Returns the target's `Feature`, the array `y` and a note for the user."""
    name, column = table.names[position], table.columns[position]
    if numbers is not None and task != "classification":
        y = numbers.present()
        is_amount = position in table.amounts or numbers.is_duration
        if task == "regression" or is_amount or not _are_classes(y):
            feature = Feature(name, style=numbers.style, unit=numbers.unit)
            return feature, y, _regression_note(name, y, positive)

    labels = columns.to_labels(table, position)
    is_declared = is_declared_categories(column)
    if task is None and numbers is None and not is_declared and columns.is_free_text(labels):
        raise UsageError(
            f"The target {name!r} is text that hardly repeats, so it holds no classes. "
            f"Choose another {option('target')}, or insist with {option('task', 'classification')}."
        )
    if len(labels.levels) < 2:
        raise UsageError(
            f"The target {name!r} has one class only, {labels.levels[0]!r}. "
            f"Add rows of another class, or choose another {option('target')}."
        )
    if len(labels.levels) > limits.MAX_CLASSES:
        other = "" if numbers is None else f", or {option('task', 'regression')}"
        raise UsageError(
            f"The target {name!r} has {len(labels.levels):,} classes; the limit is "
            f"{limits.MAX_CLASSES:,}. Choose another {option('target')}{other}."
        )
    if _should_swap(name, labels, positive, table.options.match_case):
        labels = Text(labels.levels[::-1], 1 - labels.codes)

    sizes = [f"{label} ({n:,})" for label, n in zip(labels.levels, labels.counts(), strict=True)]
    note = f"Task: classification of {name} into {listing(sizes, 10)}"
    if len(sizes) == 2:
        note += f"; the positive class is {labels.levels[1]} ({option('positive')})"
    elif numbers is not None and task is None:
        note += f"; {option('task', 'regression')} reads it as a number"
    if isinstance(column, Text) and len(column.levels) > len(labels.levels):
        note += f"; spellings of one label are merged ({option('match_case', True)})"
    return Feature(name, tuple(labels.levels)), labels.codes, note + "."


def _are_classes(values: np.ndarray) -> bool:
    """Whether numbers stand for classes: two integers, or a few that each repeat.

    A few values that occur once are tolerated as typing mistakes, but only if every class is well
    filled. That excludes a target of counts, whose larger values grow gradually rarer.
    """
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= 2:
        return columns.is_whole(distinct)
    classes, sizes = distinct[counts > 1], counts[counts > 1]
    if not (2 <= len(classes) <= columns.FEW_VALUES and columns.is_whole(classes)):
        return False
    strays = len(distinct) - len(classes)
    well_filled = sizes.min() >= np.clip(len(values) // 50 if len(classes) > 2 else 0, 3, 10)
    return not strays or bool(well_filled and strays <= np.clip(len(values) // 50, 1, 3))


def _regression_note(name: str, y: np.ndarray, positive: str | None) -> str:
    if positive is not None:
        raise UsageError(f"{option('positive')} needs classes, but {name!r} is read as a number.")
    if y.min() == y.max():
        raise UsageError(f"The target {name!r} is {y[0]:g} in every row. Choose another.")
    note = f"Task: regression of {name}, from {y.min():g} to {y.max():g}"
    if columns.is_whole(y):
        note += f"; {option('task', 'classification')} reads it as classes"
    return note + "."


def _should_swap(name: str, labels: Text, positive: str | None, match_case: bool) -> bool:
    """Whether the first of two sorted labels is the positive one."""
    keys = [cells.label_key(label, match_case) for label in labels.levels]
    if positive is not None:
        wanted = cells.label_key(str(positive), match_case)
        if len(keys) != 2 or wanted not in keys:
            raise UsageError(
                f"{option('positive', positive)} must name one of two classes, but {name!r} has "
                f"{listing(labels.levels)}."
            )
        return wanted == keys[0]
    tone = [bool(_POSITIVE.fullmatch(key)) - bool(_NEGATIVE.fullmatch(key)) for key in keys]
    return len(keys) == 2 and tone[0] > tone[1]
