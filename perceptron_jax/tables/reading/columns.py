"""Read a whole column as numbers or as labels, and tell which of the two it is."""

import dataclasses
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import compress

import numpy as np

from perceptron_jax.errors import option
from perceptron_jax.rows.dataset import Feature
from perceptron_jax.tables.reading import cells
from perceptron_jax.tables.reading.table import Column, Numbers, Table, Text

FEW_VALUES = 20
CORRECT_IT = "Correct the cell."

_LEVELS_TO_JUDGE = 1_000
_FEW_PLACEHOLDERS = 3
_NOT_PLAIN = re.compile(r"\d[ ']\d|,|\.\d+\.")
_ID_WORDS = {"id", "idx", "index", "key", "no", "nr", "number", "uid", "row", "rownames", "serial"}


def to_numbers(
    table: Table, position: int, remedy: str | None = CORRECT_IT, like: Feature | None = None
) -> Numbers:
    """Read a column as numbers, in the unit and the style that fit the most cells.

    For new rows, `like` is the training column, whose unit they must have. A cell that is not a
    number in the column's unit raises an error whose message ends with `remedy`. If `remedy` is
    None, such a cell becomes a missing value instead.
    """
    column, decimal = table.columns[position], table.options.decimal
    if isinstance(column, Numbers):
        if like and like.unit == "%" and _may_be_fractions(column.values):
            problem = "may be a fraction, but training had percentages. Write it with its % sign."
            table.refuse(position, np.abs(column.values) > 0, problem)
        return column
    written, counts = [cells.clean(level) for level in column.levels], column.counts()
    if _are_booleans(written):
        written = [cells.BOOLEANS.get(level.lower(), level) for level in written]
    levels, unit = written, None
    if like is None or like.unit is not None:
        levels, unit = _strip_unit(written, counts, like.unit if like else None)
    style = like.style if like else None
    expects_commas = table.decimal_commas or decimal == "," or style not in (None, cells.PLAIN)
    in_doubt = expects_commas or unit or any(map(_NOT_PLAIN.search, levels))
    readings = {
        name: np.array([cells.parse_number(level, name) for level in levels], np.float64)
        for name in (cells.STYLES if in_doubt else [cells.PLAIN])
    }
    is_gap = np.array([level.lower() in cells.NO_NUMBER for level in written], bool)
    unread = {name: np.isnan(values) & ~is_gap for name, values in readings.items()}
    misses = {name: counts[unread[name]].sum() for name in readings}
    best = [name for name in readings if misses[name] == min(misses.values())]

    # If several styles fit equally well, prefer one with the decimal mark that the user gave, then
    # the style of the training column, and then the usual style for this unit and file.
    wanted = (style, _usual_style(unit, table.decimal_commas))
    preferred = [name for name in best if cells.STYLES[name].decimal == decimal]
    preferred += [name for name in wanted if name and name in best]
    values = np.array([readings[name] for name in best])
    disputed = column.spread(np.fmax.reduce(values) > np.fmin.reduce(values), False)
    if not preferred:
        marks = f"{option('decimal', ',')} or {option('decimal', '.')}"
        table.refuse(position, disputed, f"may have a decimal or a thousands mark. Use {marks}")
    chosen = preferred[0] if disputed.any() else best[0]
    if remedy is not None:
        bad = column.spread(unread[chosen], False)
        kind = f"a number in {unit}" if unit else "a number"
        others = f" (nor are {misses[chosen] - 1:,} more)" if misses[chosen] > 1 else ""
        remedy += table.skip_hint if bad[0] else ""
        table.refuse(position, bad, f"is not {kind}{others}.\n{remedy}")
    return Numbers(column.spread(readings[chosen], np.nan), chosen, unit)


def rough_numbers(table: Table, position: int) -> Numbers:
    """Read a column as numbers without ever raising, to help decide what kind of column it is."""
    options = dataclasses.replace(table.options, decimal=table.options.decimal or ".")
    return to_numbers(dataclasses.replace(table, options=options), position, remedy=None)


def _strip_unit(
    levels: list[str], counts: np.ndarray, unit: str | None
) -> tuple[list[str], str | None]:
    """Strip the unit from each level. Returns the stripped levels and the unit.

    The unit is the one given, or else the commonest. A level in any other unit becomes an empty
    string, which will fail to parse. So does a number without a unit where its meaning is in doubt,
    as with 300 beside 5k, or 0.5 beside 50%.
    """
    parts = [cells.split_unit(level) for level in levels]
    if unit is None and all(part[0] == level for part, level in zip(parts, levels, strict=True)):
        return levels, None
    rows: Counter[str] = Counter()
    for (_, found), count in zip(parts, counts.tolist(), strict=True):
        rows[found] += count
    bare = [cells.parse_number(number.replace(",", ".")) for number, found in parts if not found]
    # A currency or percent sign on even one cell sets the column's unit. Any other unit must be the
    # commonest, because a lone 5S among plain numbers is probably a typo.
    if unit is None:
        marked = [u for u in rows if cells.NUMBER_SIGN.fullmatch(u)]
        unit = max(marked or rows, key=rows.__getitem__)
    if unit == "%":
        bare_is_safe = not _may_be_fractions(np.array(bare, np.float64))
    else:
        bare_is_safe = bool(cells.CURRENCY.fullmatch(unit)) or not rows[unit] or not any(bare)
    units = (unit, "") if bare_is_safe else (unit,)
    return [number if found in units else "" for number, found in parts], unit


def _may_be_fractions(values: np.ndarray) -> bool:
    return bool(0 < np.fmax.reduce(np.abs(values), initial=0) <= 1)


def _usual_style(unit: str | None, decimal_commas: bool) -> str | None:
    """Choose the style in which to read ambiguous cells such as 1,234, or None if none is safe.

    Money seldom has three decimals, so the mark in such an amount may well separate thousands. A
    style is then assumed only for currency signs that are usually written with a decimal point.
    """
    if unit and cells.CURRENCY.fullmatch(unit):
        return cells.POINT if unit[-1] in "$£¥₹" and unit != "R$" and not decimal_commas else None
    return cells.COMMA if decimal_commas else cells.PLAIN


def means_numbers(column: Column) -> bool:
    """Whether a column is meant as numbers, even if some cells are mistyped or carry units.

    Such a column is read as numbers or refused, and never becomes a great many categories.
    """
    if isinstance(column, Numbers):
        return True
    if column.origin == "categories":
        return False
    levels, counts = column.levels[:_LEVELS_TO_JUDGE], column.counts()[:_LEVELS_TO_JUDGE]
    is_filled = np.array([level.strip().lower() not in cells.NO_NUMBER for level in levels], bool)
    levels, counts = list(compress(levels, is_filled)), counts[is_filled]
    if not levels or _are_booleans(levels):
        return bool(levels)
    plain = np.array([cells.is_number(level) for level in levels], bool)
    numbers, others = counts[plain].sum(), counts[~plain].sum()
    # A few non-numbers among many numbers are taken for typing mistakes.
    if numbers > others and others <= max(2, 0.05 * numbers):
        return True
    [(usual, _)] = Counter(cells.split_unit(cells.clean(c))[1] for c in levels).most_common(1)
    alike = plain | np.array([cells.resembles_number(level, usual) for level in levels])
    if alike.sum() <= FEW_VALUES:  # A few values that recur, such as 1st and 2nd, are labels.
        return bool(alike.all() and 2 * len(levels) > counts.sum())
    # A few distinct words among many distinct numbers are placeholders such as "unknown", however
    # many rows hold them.
    if (~alike).sum() <= _FEW_PLACEHOLDERS:
        return True
    # The column is numeric if most cells look like numbers, unless it holds codes such as ticket
    # numbers. In that case the other cells contain letters, and the column's values hardly repeat.
    words = counts[~alike].sum()
    codes = sum(any(map(str.isalpha, level)) for level in compress(levels, ~alike))
    return bool(counts[alike].sum() > words and not (2 * codes > words and is_free_text(column)))


def _are_booleans(levels: Iterable[str]) -> bool:
    """Whether every cell is true, false, 1, 0 or a gap."""
    allowed = {*cells.BOOLEANS, *cells.BOOLEANS.values(), *cells.NO_NUMBER}
    return all(level.strip().lower() in allowed for level in levels)


def to_labels(table: Table, position: int, exact: bool = False) -> Text:
    """Read a column as sorted labels.

    Different spellings of a label are merged into the commonest one, unless `exact` is set or the
    source declares the column to be categorical.
    """
    column, match_case = table.columns[position], table.options.match_case
    if isinstance(column, Numbers):
        return Text.of_numbers(column)

    exact = exact or column.origin == "categories"
    values = column.levels
    if not (exact or match_case) and _are_booleans(values):  # TRUE and 1 spell one label.
        values = [cells.BOOLEANS.get(level.strip().lower(), level) for level in values]
    pairs = zip(values, column.levels, strict=True)
    keys = [(cells.label_key(value, match_case), level * exact) for value, level in pairs]
    spelling: dict[tuple[str, str], str] = {}
    for level in np.argsort(-column.counts(), kind="stable").tolist():
        tidy = unicodedata.normalize("NFC", column.levels[level].strip())
        spelling.setdefault(keys[level], column.levels[level] if exact else tidy)
    ordered = sorted(spelling, key=lambda key: (_numbers_first(key[0]), key[1]))
    index = {key: code for code, key in enumerate(ordered)}
    codes = column.spread(np.array([index[key] for key in keys], np.int32), -1)
    return Text([spelling[key] for key in index], codes, column.origin)


def _numbers_first(key: str) -> tuple[bool, float, str]:
    value = cells.parse_number(key.replace(",", "."))
    return value is None, value or 0.0, key


def is_whole(values: np.ndarray) -> bool:
    """Whether every value is an integer."""
    return values.dtype.kind != "f" or bool(np.all(values == np.rint(values)))


def is_free_text(column: Text) -> bool:
    """Whether a column's labels hardly repeat, as with names, codes and comments."""
    distinct, present = len(column.levels), int(column.counts().sum())
    return distinct == present > 2 or (distinct > FEW_VALUES and 2 * distinct > present)


def is_identifier(table: Table, position: int, numbers: Numbers) -> bool:
    """Whether a column holds distinct integers under a blank or id-like header."""
    name = table.names[position]
    words = re.findall(r"[a-z]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower())
    blank = table.has_header and (table.is_unnamed(position) or name.startswith(("Unnamed:", "__")))
    id_like = blank or name == "#" or bool(words and (words[-1] in _ID_WORDS or words[0] == "id"))
    if not id_like and not name.lower().endswith("id"):
        return False
    values = numbers.values[~numbers.missing()]
    if len(values) < 2 or not is_whole(values) or len(np.unique(values)) < len(values):
        return False
    # A name that merely ends in "id" may be PASSENGERID or "paid", so it marks an identifier only
    # if the values also rise down the rows.
    return id_like or bool(np.all(values[1:] > values[:-1]))
