"""Parsers for the kinds of flag value that absl lacks, to be passed to `flags.DEFINE`."""

import csv
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from absl import flags

from perceptron_jax.names import user_path

# Whole numbers have at most 18 digits, so that they fit in 64 bits.
LARGEST_INTEGER = 10**18 - 1
_MOST_VALUES = 1_000_000


class Parser(flags.ArgumentParser[Any]):
    """An absl parser that reads a flag's text with a function.

    Args:
        placeholder: the word that stands for the value in a help page, as in `--out=PATH`.
        convert: turns the text into the value, or raises a ValueError that gives the remedy.
    """

    def __init__(self, placeholder: str, convert: Callable[[str], Any]) -> None:
        self.syntactic_help = placeholder
        self._convert = convert

    def parse(self, argument: Any) -> Any:
        # absl also passes each default through its parser, and a default such as () is not text.
        return self._convert(argument) if isinstance(argument, str) else argument


def whole_number_remedy(least: int) -> str:
    return f"give a whole number, {least} or more, of at most 18 digits"


def _text(value: str) -> str:
    """One line of text without its outer blanks, since `config.flags` can record only that."""
    if len(value.strip().splitlines()) != 1:
        raise ValueError("give one line of text; a column can also be named by its position")
    return value.strip()


def _whole(least: int) -> Callable[[str], int]:
    def parse(value: str) -> int:
        if not re.fullmatch(r"\+?\d{1,18}", value.strip()) or int(value) < least:
            raise ValueError(whole_number_remedy(least))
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
    """A comma list of whole numbers. The values of a `log:` range are rounded."""
    if "log:" in value:
        if any(0 < size < 1 for size in _numbers(value)):
            raise ValueError("a range of whole numbers starts from 1 or more")
        return tuple(dict.fromkeys(round(size) for size in _numbers(value)))
    return _list_of(_whole(0))(value)


def _expand(item: str) -> list[float]:
    """The numbers that one item of a list stands for: itself, or the values of its range."""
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
    """The name and the values in `NAME=VALUES`.

    Whole numbers and Booleans are not made floats, because the function that receives them may
    need their type, as for a number of layers.
    """
    name, _, items = (part.strip() for part in value.partition("="))
    if not name.isidentifier() or not items:
        raise ValueError("write NAME=VALUES, such as b1=0.8,0.9")
    words = items.replace(" ", "").lower().split(",")
    if {*words} <= {"true", "false"}:
        return name, tuple(dict.fromkeys(word == "true" for word in words))
    are_whole = all(re.fullmatch(r"[+-]?\d{1,18}", word) for word in words)
    return name, tuple(dict.fromkeys(map(int, words))) if are_whole else _numbers(items)


def _path(value: str) -> Path:
    return user_path(_text(value))


def _separator(value: str) -> str:
    """A space or a tab becomes its name, because a flagfile's lines lose their outer blanks."""
    return {" ": "space", "\t": "tab"}.get(value) or _text(value)


def _factors(value: str) -> tuple[float, ...]:
    """A comma list with one number for each layer, so repeats are kept."""
    return tuple(map(_number, value.split(",")))


# These parsers give one value. Text uses them in place of `DEFINE_string`, which would accept an
# empty value or several lines.
NAME = Parser("NAME", _text)
COLUMN = Parser("COLUMN", _text)
TABLE = Parser("TABLE", _text)
CODE = Parser("CODE", _text)
ADDRESS = Parser("HOST:PORT", _text)
PATH = Parser("PATH", _path)
START = Parser("START", _init)
MARK = Parser("MARK", _separator)
ASSIGNMENT = Parser("NAME=VALUES", _assignment)

# These parsers read a comma list and give a tuple.
NAMES = Parser("NAMES", _list_of(_text))
COLUMNS = Parser("COLUMNS", _list_of(_text))
PATHS = Parser("PATHS", _list_of(_path))
WIDTHS = Parser("WIDTHS", _list_of(_hidden))
NUMBERS = Parser("NUMBERS", _numbers)
SIZES = Parser("SIZES", _sizes)
FACTORS = Parser("FACTORS", _factors)
