"""What the text of one cell means: a gap, a number, a date or a label."""

import re
import unicodedata
from typing import NamedTuple

from perceptron_jax.rows.dataset import PLAIN

BLANKS = frozenset({"", "nan", "<na>", "#n/a"})
MISSING = BLANKS | {"?", "na", "n/a", "null"}
_SPREADSHEET_ERRORS = {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
# These cells are missing values in a numeric column, but may be real labels in a text column.
NO_NUMBER = MISSING | _SPREADSHEET_ERRORS | {"none", "-", "--", "."}
BOOLEANS = {"false": "0", "true": "1"}


class NumberStyle(NamedTuple):
    """One way of writing numbers."""

    decimal: str
    pattern: re.Pattern[str]
    to_plain: dict[int, str | None]


def _style(decimal: str, thousands: str) -> NumberStyle:
    mark = re.escape(decimal)
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+|\d+)" if thousands else r"\d+"
    if "," in thousands:  # In India, 425000 is written 4,25,000.
        whole = rf"(?:[1-9]\d?(?:,\d\d)+,\d{{3}}|{whole})"
    pattern = rf"[+-]?(?:(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:e[+-]?\d+)?|inf|infinity)"
    to_plain = {ord(decimal): ".", **dict.fromkeys(map(ord, thousands))}
    return NumberStyle(decimal, re.compile(pattern, re.IGNORECASE | re.ASCII), to_plain)


COMMA = "1234,5"
POINT = "1,234.5"
STYLES = {
    PLAIN: _style(".", ""),
    COMMA: _style(",", ""),
    POINT: _style(".", ", '"),
    "1.234,5": _style(",", ". '"),
}

CURRENCY = re.compile(
    r"[A-Z]{0,3}[$¢£¥฿\u20a0-\u20c0]|(?:kr|Rs|Fr)\.?|zł|Kč|Ft|円|元"
    r"|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|INR|CNY|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR"
)
# Units that mark a cell as a number beyond doubt.
NUMBER_SIGN = re.compile(f"%|{CURRENCY.pattern}")
_SHORT_UNIT = re.compile(rf"{NUMBER_SIGN.pattern}|‰|°?[^\W\d]{{1,6}}")
_LONG_UNIT = r"[^\W\d][^\d()]{0,19}(?:(?<=[^\W\d])[23])?"  # km/h, sq ft, m², kilometres
_QUANTITY = re.compile(
    rf"""(?P<sign>[-+(]?)\ ?(?P<before>{CURRENCY.pattern})?\ ?(?P<inner_sign>[-+(]?)\ ?
    (?P<digits>[.,]?\d(?:[\d.,'\ ]*\d)?(?:[eE][+-]?\d+)?|-)(?P<end>[-)]?)
    \ ?(?P<after>{_SHORT_UNIT.pattern}|(?<=\ ){_LONG_UNIT})?(?P<outer_end>\)?)""",
    re.VERBOSE,
)
_GROUPED = re.compile(r"[+-]?\d+(?:[,'’_]\d+)+(?:\.\d+)?")


def clean(cell: str) -> str:
    """Undo differences that a reader cannot see: spaces, Unicode forms, the kind of minus."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    return " ".join(cell.split())


def parse_number(cell: str, style: str = PLAIN) -> float | None:
    """The value of a cleaned cell written in `style`, or None if it is no such number."""
    _, pattern, to_plain = STYLES[style]
    return float(cell.translate(to_plain)) if pattern.fullmatch(cell) else None


def split_unit(cell: str) -> tuple[str, str]:
    """A cleaned cell's number and unit: -5 and $ from -$5, $-5, 5-$ or ($5)."""
    match = _QUANTITY.fullmatch(cell)
    if match is None or (match["before"] and match["after"]):
        return cell, ""
    unit = match["before"] or match["after"] or ""
    signs = "".join(match.group("sign", "inner_sign", "end", "outer_end"))
    if match["digits"] == "-":  # Accountants write zero as a dash.
        return ("0", unit) if CURRENCY.fullmatch(unit) and not signs else (cell, "")
    if signs not in ("", "+", "-", "()"):
        return cell, ""
    return ("-" if signs in ("-", "()") else "") + match["digits"], unit


def is_number(cell: str, any_unit: bool = False) -> bool:
    """Whether the cell is a number in any style, a percentage or an amount of money.

    With `any_unit`, a number with another short unit, such as 5 kg, counts too.
    """
    number, unit = split_unit(cell := clean(cell))
    digits = number if (_SHORT_UNIT if any_unit else NUMBER_SIGN).fullmatch(unit) else cell
    return any(style.pattern.fullmatch(digits) for style in STYLES.values())


def resembles_number(cell: str, usual_unit: str) -> bool:
    """Whether the cell is meant as a number, even if its unit or digit grouping cannot be read.

    A long word after a number may be part of an address, such as 12 Downing Street, so it counts as
    a unit only if it is the column's `usual_unit`.
    """
    number, unit = split_unit(clean(cell))
    if unit not in ("", usual_unit) and not _SHORT_UNIT.fullmatch(unit):
        return False
    return is_number(number) or bool(_GROUPED.fullmatch(number))


def has_decimal_comma(cell: str) -> bool:
    """Whether the cell can only be a number with a decimal comma: 6,8 but not 1,234."""
    is_candidate = "," in cell and is_number(cell)
    return is_candidate and parse_number(split_unit(clean(cell))[0], POINT) is None


def format_number(value: float) -> str:
    """The shortest spelling of a number: 3 rather than 3.0."""
    return repr(float(value) + 0.0).removesuffix(".0")


def label_key(cell: str, match_case: bool = False) -> str:
    """A key that is equal for all spellings of a label, such as ' Yes.' and 'yes', or '+1' and '1'.

    A fraction keeps its spelling, because 1.1 and 1.10 may be different version or section numbers.
    """
    cell = clean(cell)
    # Leave cells of over 15 characters as text, because float64 could merge two such long codes.
    if len(cell) <= 15 and (value := parse_number(cell)) is not None and value.is_integer():
        return format_number(value)
    if cell.endswith(".") and cell[-2:-1].isalpha():
        cell = cell[:-1]
    return cell if match_case else cell.casefold()


def value_key(cell: str) -> str:
    """A key that is equal for labels of equal value, such as '0.50' and '.5', or 'True' and '1'."""
    cell = BOOLEANS.get((cell := clean(cell)).lower(), cell)
    value = parse_number(cell) if len(cell) <= 15 else None
    return cell if value is None else format_number(value)


def name_key(name: str) -> str:
    """A key that is equal for all spellings of a name, such as 'Body mass' and 'body_mass'."""
    return re.sub(r"[ _]", "", clean(name).casefold())
