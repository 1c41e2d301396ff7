"""The kinds of value that flags take. Each parser raises ValueError with the remedy."""

import csv
import math
import re
from collections.abc import Callable
from typing import Any

from perceptron_jax.names import user_path

_MOST_VALUES = 1_000_000


def _text(value: str) -> str:
    """Text that a flagfile can hold as it is."""
    if len(value.strip().splitlines()) != 1:
        raise ValueError("give one line of text; a column can also be named by its position")
    return value.strip()


def _whole(least: int) -> Callable[[str], int]:
    def parse(value: str) -> int:
        if not re.fullmatch(r"\+?\d{1,18}", value.strip()) or int(value) < least:
            raise ValueError(f"give a whole number, {least} or more, of at most 18 digits")
        return int(value)

    return parse


def _number(value: str) -> float:
    try:
        if math.isfinite(parsed := float(value)):
            return parsed
    except ValueError:
        pass
    raise ValueError(f"{value!r} is not a finite number")


def _list_of(parse: Callable[[str], Any]) -> Callable[[str], tuple[Any, ...]]:
    """A comma list, quoted as in CSV where an item holds a comma. Repeats count once."""
    return lambda value: tuple(
        dict.fromkeys(parse(item.strip()) for item in next(csv.reader([_text(value)])))
    )


def _numbers(value: str) -> tuple[float, ...]:
    """A comma list, whose items may be `log:LOW:HIGH:COUNT`."""
    return tuple(dict.fromkeys(n for item in value.split(",") for n in _expand(item.strip())))


def _sizes(value: str) -> tuple[int, ...]:
    """As `_numbers`, for whole numbers. A logarithmic range is rounded."""
    if "log:" in value:
        if any(0 < size < 1 for size in _numbers(value)):
            raise ValueError("a range of whole numbers starts from 1 or more")
        return tuple(dict.fromkeys(round(size) for size in _numbers(value)))
    return _list_of(_whole(0))(value)


def _expand(item: str) -> list[float]:
    if not item.startswith("log:"):
        return [_number(item)]
    if item.count(":") != 3:
        raise ValueError("write a range as log:LOW:HIGH:COUNT")
    _, first, last, length = item.split(":")
    low, high, count = _number(first), _number(last), _whole(1)(length)
    if min(low, high) <= 0 or count > _MOST_VALUES:
        raise ValueError(f"a range needs positive ends and at most {_MOST_VALUES:,} values")
    steps = (low * (high / low) ** (i / max(count - 1, 1)) for i in range(count))
    return [float(f"{step:.12g}") for step in steps]


def _hidden(value: str) -> str:
    if not re.fullmatch(r"0|[1-9]\d{0,8}(x[1-9]\d{0,8})*", value):
        raise ValueError("write 0 for a single layer, or widths such as 8 or 64x32")
    return value


def _init(value: str) -> str:
    if value in ("zeros", "random"):
        return value
    try:
        return ",".join(str(_number(item)) for item in value.split(","))
    except ValueError:
        raise ValueError("give zeros, random, or the weights and then the bias: 2,1,-2") from None


def _assignment(value: str) -> tuple[str, tuple[Any, ...]]:
    """`NAME=VALUES`. Whole numbers and Booleans keep their type, which an option may need."""
    name, _, items = (part.strip() for part in value.partition("="))
    if not name.isidentifier() or not items:
        raise ValueError("write NAME=VALUES, such as b1=0.8,0.9")
    words = items.replace(" ", "").lower().split(",")
    if {*words} <= {"true", "false"}:
        return name, tuple(dict.fromkeys(word == "true" for word in words))
    are_whole = all(re.fullmatch(r"[+-]?\d{1,18}", word) for word in words)
    return name, tuple(dict.fromkeys(map(int, words))) if are_whole else _numbers(items)


# By the word that stands for them in a help page. A list that is not given is empty.
LISTS: dict[str, Callable[[str], Any]] = {
    "NAMES": _list_of(_text),
    "COLUMNS": _list_of(_text),
    "PATHS": _list_of(lambda item: user_path(_text(item))),
    "WIDTHS": _list_of(_hidden),
    "NUMBERS": _numbers,
    "SIZES": _sizes,
    "FACTORS": lambda value: tuple(map(_number, value.split(","))),
}
_KINDS: dict[str, Callable[[str], Any]] = {
    **LISTS,
    **dict.fromkeys(("NAME", "COLUMN", "TABLE", "CODE", "HOST:PORT"), _text),
    "N": _whole(0),
    "COUNT": _whole(1),
    "PATH": lambda value: user_path(_text(value)),
    "START": _init,
    "MARK": lambda value: {" ": "space", "\t": "tab"}.get(value) or _text(value),
    "NAME=VALUES": _assignment,
}


def parse(kind: str, value: str) -> Any:
    """A kind is one of the words above, or choices such as `none|balanced`."""
    if "|" not in kind:
        return _KINDS[kind](value)
    if value not in kind.split("|"):
        raise ValueError(f"choose from {kind.replace('|', ', ')}")
    return value
