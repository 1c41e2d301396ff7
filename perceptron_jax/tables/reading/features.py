"""Decide for each column whether it is numbers, categories, or best left out."""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from perceptron_jax.errors import UsageError, option
from perceptron_jax.rows import limits
from perceptron_jax.rows.dataset import Feature
from perceptron_jax.tables.reading import cells, columns, times
from perceptron_jax.tables.reading.matrix import Encoded
from perceptron_jax.tables.reading.table import Column, Numbers, Table, Text, counted, listing

Named = Mapping[str, Collection[int]]
"""For each keyword of `load` that names columns, such as `keep`, the positions of those columns."""

# In a table with fewer rows than this, even a label that occurs once gets a column of its own.
_TINY_TABLE = 20
_NO_TEXT = "free text, names and dates are not supported as features"


def choose_features(
    table: Table, positions: Sequence[int], named: Named
) -> tuple[list[Encoded], list[str]]:
    """Read the columns at `positions` that can help a model, and describe the choice."""
    insisted = {*named["keep"], *named["categorical"], *named["numeric"]}
    encoded, optional, useless = [], list[str](), list[str]()
    for position in positions:
        column = _read_column(table, position, named)
        result = _encode(table, position, column, position in named["numeric"])
        reason = None if table.matrix else _reason_to_leave_out(table, column, result)
        is_usable = result.feature.categories != () or result.feature.gaps
        if reason is None or (position in insisted and is_usable):
            encoded.append(result)
        elif position in insisted:
            raise UsageError(
                f"No label recurs enough to learn from in column {table.names[position]!r}, and "
                f"{_NO_TEXT}. Leave it out."
            )
        else:
            group = optional if is_usable or reason == "empty" else useless
            group.append(f"{table.names[position]} ({reason})")
    left_out = _note(f"Left out ({option('keep')})", optional)
    left_out += _note(f"Left out, as {_NO_TEXT}", useless)
    if not encoded:
        cause = " ".join(left_out) or f"Check {option('separator')} and {option('ignore')}."
        raise UsageError(f"{table.name} has no column to learn from beside the target.\n{cause}")
    return encoded, [] if table.matrix else _describe(encoded) + left_out


def _read_column(table: Table, position: int, named: Named) -> Column:
    column, lenient = table.columns[position], position in named["numeric"]
    is_free_text = isinstance(column, Text) and columns.is_free_text(column)
    if position in named["categorical"] or not (lenient or columns.means_numbers(column)):
        # Skip merging the spellings of a huge free-text column. It would be slow, and the column
        # will be left out anyway.
        is_huge = isinstance(column, Text) and len(column.levels) > 10 * limits.MAX_CATEGORIES
        as_it_is = is_huge and is_free_text and position not in named["keep"]
        return column if as_it_is else columns.to_labels(table, position)
    others = option("ignore") if is_free_text else f"{option('categorical')} or {option('ignore')}"
    remedy = f"Correct it, or name the column in {option('numeric')} (a gap there) or {others}."
    numbers = columns.to_numbers(table, position, None if lenient else remedy)
    if lenient and numbers.missing().all():
        raise UsageError(f"{option('numeric')}: column {table.names[position]!r} holds no number.")
    return numbers


def _encode(table: Table, position: int, column: Column, lenient: bool) -> Encoded:
    """Decide how a column becomes columns of `x`.

    A numeric column stays one column. Otherwise each common label gets a column, and the rare
    labels share one. Either kind gets one more column to mark missing values, if it has several.
    """
    name, enough = table.names[position], 2 if len(table) >= _TINY_TABLE else 1
    gaps = not table.matrix and 2 <= int(column.missing().sum()) < len(table)
    if isinstance(column, Numbers):
        feature = Feature(name, None, column.style, lenient, column.unit, gaps=gaps)
        return Encoded(feature, position, column.values)
    counts = column.counts()
    commonest = np.argsort(-counts, kind="stable")[: limits.MAX_CATEGORIES]
    common = np.sort(commonest[counts[commonest] >= enough])
    indices = np.full(len(counts), len(common), np.int32)
    indices[common] = np.arange(len(common))
    categories = tuple(column.levels[level] for level in common)
    pooled = int(counts.sum() - counts[common].sum()) >= enough
    feature = Feature(name, categories, pooled=pooled, gaps=gaps)
    return Encoded(feature, position, column.spread(indices, -1))


def _reason_to_leave_out(table: Table, column: Column, encoded: Encoded) -> str | None:
    if column.missing().all():
        return "empty"
    if isinstance(column, Numbers):
        low, high = np.fmin.reduce(column.values), np.fmax.reduce(column.values)
        if low == high and np.isfinite(low) and not encoded.feature.gaps:
            return "constant"
        return "identifier" if columns.is_identifier(table, encoded.position, column) else None
    if len(column.levels) > 1 and times.is_dates(column):
        return "dates"
    if len(encoded.feature.encoded_names) < 2 and encoded.feature.categories:
        return "constant" if len(column.levels) == 1 else "one common label"
    is_text = columns.is_free_text(column) or len(encoded.feature.encoded_names) < 2
    return "identifier or free text" if is_text else None


def _describe(encoded: Sequence[Encoded]) -> list[str]:
    features = [column.feature for column in encoded]
    sizes = [f"{f.name} ({len(f.categories)})" for f in features if f.categories is not None]
    units = [f"{f.name} ({f.unit})" for f in features if f.unit]
    commas = [(f, values) for f, _, values in encoded if cells.STYLES[f.style].decimal == ","]
    marked, filled = ([c for c in encoded if c.feature.gaps == gaps] for gaps in (True, False))
    return [
        *_note("One-hot categories", sizes),
        *note_rows("Rare categories, pooled", encoded, Encoded.other),
        *_note("Numbers read without their unit", units),
        *_note("Decimal commas", [f.name for f, values in commas if not columns.is_whole(values)]),
        *note_rows("Gaps, marked by a feature of their own", marked, Encoded.missing),
        *note_rows("Gaps, filled with the training mean", filled, Encoded.missing),
    ]


def note_rows(title: str, encoded: Sequence[Encoded], test: Callable) -> list[str]:
    """Make a note that counts, for each column, the rows that pass `test`, or [] if none does."""
    counts = {column.feature.name: int(np.sum(test(column))) for column in encoded}
    return _note(title, [f"{name} ({counted(n, 'row')})" for name, n in counts.items() if n])


def _note(title: str, items: Sequence[str]) -> list[str]:
    return [f"{title}: {listing(items)}."] if items else []
