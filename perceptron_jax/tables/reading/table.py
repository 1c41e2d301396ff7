"""The form that every reader returns: named columns of numbers or of text."""

import dataclasses
import difflib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from perceptron_jax.errors import UsageError, option
from perceptron_jax.rows.dataset import Schema
from perceptron_jax.tables.reading import cells

Origin = Literal["cells", "strings", "categories"]
ColumnRef = str | int
"""A column's name, or its 0-based position."""


@dataclass(frozen=True)
class Numbers:
    """A column of numbers, NaN where missing, and the style and unit they were written in."""

    values: np.ndarray
    style: str = cells.PLAIN
    unit: str | None = None
    # For a duration, how many of the source's units make a second, and otherwise 0. The `values` of
    # a duration are always seconds.
    ticks_per_second: int = 0

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_duration(self) -> bool:
        return self.ticks_per_second > 0

    def missing(self) -> np.ndarray:
        """Which rows have no value."""
        return np.isnan(self.values)

    def present(self) -> np.ndarray:
        """The values that are not missing, as float64."""
        return self.values[~self.missing()].astype(np.float64)

    def take(self, rows: np.ndarray) -> "Numbers":
        """The column at the given rows."""
        return dataclasses.replace(self, values=self.values[rows])


@dataclass(frozen=True)
class Text:
    """A column of text: its distinct cells, and each row's index into them (-1 if missing).

    Attributes:
        origin: where the text came from. "cells" come from a file without types, in which NA and
            the like mean a missing value. "strings" come from a source that has real nulls.
            "categories" were declared as such, and are never read as numbers or dates.
    """

    levels: Sequence[str]
    codes: np.ndarray
    origin: Origin = "cells"

    @classmethod
    def of(cls, values: Iterable[str | None]) -> "Text":
        """Index the cells in order of first appearance."""
        seen: dict[str | None, int] = {}
        codes = np.array([seen.setdefault(value, len(seen)) for value in values], np.int32)
        return cls([level or "" for level in seen], codes)

    @classmethod
    def of_numbers(cls, column: Numbers) -> "Text":
        """Turn each distinct number into a label, in ascending order."""
        values, inverse = np.unique(column.values, return_inverse=True)  # Any NaN comes last.
        values, codes = values[~np.isnan(values)], np.where(column.missing(), -1, inverse)
        spell = cells.format_number if values.dtype.kind == "f" else lambda value: str(int(value))
        return cls(list(map(spell, values)), codes.astype(np.int32))

    def __len__(self) -> int:
        return len(self.codes)

    def missing(self) -> np.ndarray:
        """Which rows have no value."""
        return self.codes < 0

    def counts(self) -> np.ndarray:
        """How many rows hold each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def spread(self, per_level: np.ndarray, missing: float) -> np.ndarray:
        """Turn one value per level into one value per row."""
        return np.append(per_level, np.array(missing, per_level.dtype))[self.codes]

    def take(self, rows: np.ndarray) -> "Text":
        """The column at the given rows, without the levels that no longer occur."""
        taken = Text(self.levels, self.codes[rows], self.origin)
        return taken._only(taken.counts() > 0)

    def without(self, marks: Collection[str]) -> "Text":
        """The column with a gap wherever a cell is one of the lower-case `marks`."""
        return self._only(np.array([c.strip().lower() not in marks for c in self.levels], bool))

    def _only(self, wanted: np.ndarray) -> "Text":
        new_codes = np.where(wanted, np.cumsum(wanted) - 1, -1).astype(np.int32)
        levels = [self.levels[level] for level in np.flatnonzero(wanted).tolist()]
        return Text(levels, self.spread(new_codes, -1), self.origin)


Column = Numbers | Text


def is_declared_categories(column: Column) -> bool:
    """Whether the source's types say that a column holds categories."""
    return isinstance(column, Text) and column.origin == "categories"


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Most are keywords of `load`, and None means "detect it"."""

    keep_na: bool = False
    match_case: bool = False
    as_text: Sequence[ColumnRef] = ()  # Columns to read as text, even if they hold numbers.
    dtype: Any = "float32"  # The type of `x`.
    header: bool | None = None
    skip: int | None = None
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    # The target column. It is read as text if it may hold classes, so that a label such as 1.10
    # keeps its spelling.
    target: ColumnRef | None = None
    task: str | None = None
    like: Schema | None = None  # When reading new rows, the schema of the training data.
    labelled: bool = True  # Whether the rows must have a target. Rows to predict need none.

    def __post_init__(self) -> None:
        if not any(self.dtype in (t.__name__, t, np.dtype(t)) for t in (np.float32, np.float64)):
            raise UsageError(f"{option('dtype')} must be float32 or float64, not {self.dtype!r}.")
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"{option('decimal')} must be '.' or ',', not {self.decimal!r}.")
        if self.skip is not None and self.skip < 0:
            raise UsageError(f"{option('skip')} counts lines, so it cannot be {self.skip}.")


def check_layout(layout: Collection[str]) -> None:
    """Refuse a keyword that a reader's `**layout` took in, but that says nothing of a layout."""
    known = ("header", "skip", "separator", "decimal", "sheet", "encoding")
    if unknown := [name for name in layout if name not in known]:
        raise UsageError(
            f"Unknown keyword {unknown[0]!r}. Those for a file's layout are {', '.join(known)}."
        )


@dataclass(frozen=True)
class Table:
    """Columns as they were read, before any is chosen as a target or a feature."""

    name: str
    names: Sequence[str]
    columns: Sequence[Column]
    row_numbers: np.ndarray  # 1-based, counting data rows of the source.
    has_header: bool = True
    notes: Sequence[str] = ()
    target: int | None = None  # The target's position, if the format itself declares one.
    # Whether the source is a ready-made feature matrix, in which case no column is left out and a
    # missing value is an error.
    matrix: bool = False
    decimal_commas: bool = False  # Some cell can only be a number with a decimal comma.
    weight: int | None = None  # The position of the row weights, if the format itself has them.
    amounts: Collection[int] = ()  # Columns that the format declares to be numbers, not classes.
    index: tuple[str, Numbers] | None = None  # A frame's index of dates: its name, and their ranks.
    # Advice to add to an error about the first row, in case that row is not data.
    skip_hint: str = ""
    toy: bool = False
    options: ReadOptions = ReadOptions()

    @classmethod
    def of(
        cls, name: str, header: list[str] | None, columns: Sequence[Column], **more: Any
    ) -> "Table":
        """Build a table, naming the columns that have no name and numbering the rows."""
        if not columns or not len(columns[0]):
            raise UsageError(f"{name} has no data rows.")
        names, numbers = column_names(header or [""] * len(columns)), np.arange(len(columns[0])) + 1
        more.setdefault("has_header", header is not None)
        return cls(name, names, columns, numbers, **more)

    def __len__(self) -> int:
        return len(self.row_numbers)

    def is_unnamed(self, position: int) -> bool:
        """Whether the source gave this column no name."""
        return self.names[position] == f"column_{position}"

    def filled_width(self) -> int:
        """The number of columns, less the empty ones that trailing separators leave."""
        width = len(self.columns)
        while width > 1 and self.is_unnamed(width - 1) and self.columns[width - 1].missing().all():
            width -= 1
        return width

    def drop(self, rows: np.ndarray, why: str = "") -> "Table":
        """The table without the rows where the mask is true. With `why`, a note counts them."""
        if not rows.any():
            return self
        notes = [*self.notes, f"{counted(int(rows.sum()), 'row')} {why}"] if why else self.notes
        columns, numbers = [column.take(~rows) for column in self.columns], self.row_numbers[~rows]
        index = self.index and (self.index[0], self.index[1].take(~rows))
        return dataclasses.replace(
            self, columns=columns, row_numbers=numbers, notes=notes, index=index
        )

    def find(self, ref: ColumnRef, keyword: str) -> int:
        """The position of the column that the user gave as `keyword`."""
        if (position := locate(self.names, ref)) is not None:
            return position
        close = difflib.get_close_matches(str(ref), self.names, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise UsageError(
            f"{option(keyword)}: {self.name} has no single column {ref!r}.{hint}\n"
            f"Give a position from 0 to {len(self.names) - 1}, or one of {listing(self.names, 20)}."
        )

    def refuse(self, position: int, rows: np.ndarray, problem: str) -> None:
        """If the mask is true anywhere, raise an error that quotes the first such cell."""
        if not rows.any():
            return
        row, column, cell = int(np.argmax(rows)), self.columns[position], "a gap"
        if isinstance(column, Numbers):
            cell = f"{column.values[row]:g}"
        elif (code := column.codes[row]) >= 0:
            cell = repr(column.levels[code][:40])
        place = f"{self.name}, row {self.row_numbers[row]}, column {self.names[position]!r}"
        raise UsageError(f"{place}: {cell} {problem}")


def column_names(header: Sequence[str]) -> list[str]:
    """Distinct names: a blank one becomes `column_POSITION`, a repeat `NAME_POSITION`."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header):
        name = " ".join(cell.split()) or f"column_{position}"
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    return list(names)


def locate(names: Sequence[str], ref: ColumnRef) -> int | None:
    """Find the position of the column that `ref` names, or None.

    A string of digits is tried as a name before it is taken as a position.
    """
    if isinstance(ref, str):
        if ref in names:
            return names.index(ref)
        similar = [j for j, name in enumerate(names) if cells.name_key(name) == cells.name_key(ref)]
        if len(similar) == 1:
            return similar[0]
        if not ref.strip().removeprefix("-").isdecimal():
            return None
    return int(ref) % len(names) if -len(names) <= int(ref) < len(names) else None


def listing(items: Sequence[str], limit: int = 8) -> str:
    """Join the first few items for a message, and count the rest."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + rest


def counted(count: int, noun: str) -> str:
    """A count with its noun: '1 row', '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
