"""Dates and times: their spellings, and the column that puts the rows in order of time."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from perceptron_jax.errors import UsageError
from perceptron_jax.tables.reading import cells, columns
from perceptron_jax.tables.reading.table import Column, Numbers, Table, Text

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY, _YEAR, _GAP = r"\d\d?(?:st|nd|rd|th)?", r"(?:1[6-9]|2[01])\d\d", r"[-/., ]*"
_DATE = re.compile(
    rf"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\ )?
    (?P<date>\d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\ ?\d\d?[-/.]\ ?(?:\d\d)?\d\d
      | (?:{_DAY}{_GAP}{_MONTH} | {_MONTH}{_GAP}(?:{_DAY}[-/., ]+)?){_GAP}(?:\d\d)?\d\d
      | {_YEAR}(?:(?:[-/]|[- ]?[mqw])\d\d? | {_GAP}{_MONTH}(?:{_GAP}{_DAY})?)
      | (?:\d\d?[-/]|q\d[-/ ]){_YEAR})?
    (?:(?:^|[t, ]+)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?
      \ ?(?P<half>[ap]m)?\ ?(?:z|utc|gmt|[ecmp][sd]t|ces?t)?(?:[+-]\d\d(?::?\d\d)?)?)?""",
    re.VERBOSE,
)
_FIELD = re.compile(rf"\d+|{'|'.join(_MONTHS)}")
_TIME_NAME = re.compile(r"(?i:(^|[ _.])(date|(date)?time|timestamp|ts|day))$|[a-z](Date|Time)$")
_LEVELS_TO_JUDGE = 3_000


def _readings(cell: str) -> tuple[float, ...]:
    """Convert a date to three sortable numbers, reading it day first, month first and year first.

    A reading that is impossible is NaN, and all three are NaN if the cell is not a date or a time.
    """
    text = cells.clean(cell).lower()
    if not text or not (match := _DATE.fullmatch(text)):
        return (np.nan,) * 3
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "pm")
    clock = 3600 * hour + 60 * int(match["minute"] or 0) + float(match["second"] or 0)
    fields = _FIELD.findall(match["date"] or "")
    if not fields:
        return (clock,) * 3

    def read(order: str) -> float:
        parts = dict(zip(order, fields, strict=True))
        year, month, day = parts["y"], parts["m"], parts.get("d", "1")
        if len(year) not in (2, 4) or not (year + day).isdecimal():
            return np.nan
        m = int(month) if month.isdecimal() else _MONTHS.index(month) + 1
        if m > (53 if "w" in text and len(fields) == 2 else 12) or int(day) > 31:
            return np.nan
        y = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100
        return ((54 * (y - 2000) + m) * 32 + int(day)) * 86_400 + clock

    return tuple(map(read, ("dmy", "mdy", "ymd") if len(fields) == 3 else ("my", "my", "ym")))


def is_dates(column: Column, periods: bool = False) -> bool:
    """Whether a column mostly holds dates or times.

    With `periods`, a year with only a month, a quarter or a week counts as a date too.
    """
    is_text = isinstance(column, Text) and column.origin != "categories"
    levels = column.levels[:200] if is_text else ()  # type: ignore[union-attr]
    dates = [match for level in levels if (match := _DATE.fullmatch(cells.clean(level).lower()))]
    days = [match for match in dates if len(_FIELD.findall(match["date"] or "")) != 2]
    return 2 * len(dates if periods else days) > len(levels)


def _best_readings(levels: Iterable[str]) -> list[np.ndarray]:
    """Try reading the day, month or year first, and keep the readings that parse most dates."""
    readings = np.array([_readings(level) for level in levels]).T
    unread = np.isnan(readings).sum(axis=1)
    return list(readings[unread == unread.min()])


def _steps(times: np.ndarray) -> tuple[int, int]:
    """Count the steps from row to row that go against the majority's direction, and with it."""
    steps = np.diff(times[~np.isnan(times)])
    against, along = sorted((int((steps < 0).sum()), int((steps > 0).sum())))
    return against, along


def _in_order(times: np.ndarray) -> bool:
    against, along = _steps(times)
    few_strays = against <= max(min(2, along // 8), along // 100)
    return along > 1 and few_strays and np.isnan(times).sum() <= max(2, len(times) // 20)


def _row_times(column: Text) -> np.ndarray | None:
    """Read each row's time from a column of dates.

    If there are very many distinct dates, only a sample is parsed, and the result is None unless
    that sample is in order.
    """
    stride = len(column.levels) // _LEVELS_TO_JUDGE + 1
    readings = _best_readings(column.levels[::stride])
    if stride == 1:
        return min((column.spread(reading, np.nan) for reading in readings), key=_steps)
    sample = min(readings, key=_steps)
    if not _in_order(sample):
        return None
    # The sample is in order, and levels are numbered as they first appear, so a level's number can
    # stand in for its time.
    direction = np.sign(np.nansum(np.sign(np.diff(sample))))
    return column.spread(direction * np.arange(len(column.levels)), np.nan)


def find_times(table: Table, positions: Iterable[int]) -> tuple[str | None, np.ndarray | None]:
    """The first column of dates that is in order down the rows: its name, and each row's time."""
    for name, times in _candidates(table, positions):
        if times is not None and _in_order(times):
            known = np.flatnonzero(~np.isnan(times))
            return name, np.interp(np.arange(len(times)), known, times[known])
    return None, None


def find_moments(table: Table, positions: Iterable[int]) -> np.ndarray | None:
    """Number the rows so that those of the same date are equal, or return None without dates.

    The dates come from a frame's index or else the first column of dates, and may be in any order.
    """
    if table.index:
        return np.nan_to_num(table.index[1].values, nan=-1)
    dated = (table.columns[j] for j in positions if is_dates(table.columns[j]))
    return next((column.codes for column in dated if isinstance(column, Text)), None)


def _candidates(table: Table, positions: Iterable[int]) -> Iterator[tuple[str, np.ndarray | None]]:
    """The name and times of a frame's index, and then of each column that may hold dates."""
    if table.index:
        yield table.index[0], table.index[1].values
    for position in () if table.matrix else positions:
        name, column = table.names[position], table.columns[position]
        if isinstance(column, Text):
            yield name, _row_times(column) if is_dates(column, periods=True) else None
        elif _TIME_NAME.search(name) and np.fmin.reduce(column.values) > 20_000:
            # A number this large under such a name is taken for a spreadsheet's serial day, a date
            # written like 20240131, or Unix time.
            yield name, column.values.astype(np.float64)


def read_times(table: Table, position: int) -> np.ndarray:
    """Each row's time from a column of dates or numbers, in any order."""
    column = table.columns[position]
    if isinstance(column, Numbers) or not is_dates(column, periods=True):
        readings = [columns.to_numbers(table, position).values.astype(np.float64)]
    else:
        readings = [column.spread(r, np.nan) for r in _best_readings(column.levels)]
    times = min(readings, key=_steps)
    table.refuse(position, ~np.isfinite(times), "is not a date or a number. Give the row its time.")
    order = np.argsort(times)
    if not _in_order(times) and any((np.diff(other[order]) < 0).any() for other in readings):
        raise UsageError(
            f"The dates in column {table.names[position]!r} may have the day or the month first. "
            "Write them like 2024-01-31, or sort the rows by time."
        )
    return times
