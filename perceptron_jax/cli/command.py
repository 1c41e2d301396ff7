"""A command with absl flags of its own, which its help page declares.

A flag is a line `  --name=KIND` or `  --[no]name`, with any further lines indented more deeply.
`values.py` has the kinds. `[default: x]` gives a flag its value, and a default in round brackets
is only told to the reader, because it depends on the data or on other flags.
"""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from perceptron_jax.cli import values
from perceptron_jax.errors import UsageError
from perceptron_jax.names import user_path

_FLAG = re.compile(r"^  --(?:\[no\](\w+)|(\w+)=(\S+))(.*(?:\n   .*)*)", re.MULTILINE)
_DEFAULT = re.compile(r"\[default: (\S+)\]")


class Flag(NamedTuple):
    """A Boolean flag has an empty `kind`."""

    name: str
    kind: str
    default: str | None


def declared(page: str) -> list[Flag]:
    """The flags in a help page, or in part of one."""
    return [
        Flag(switch or name, kind, next(iter(_DEFAULT.findall(about)), None))
        for switch, name, kind, about in _FLAG.findall(page)
    ]


@dataclasses.dataclass(frozen=True)
class Command:
    """`action` takes the flags' values by name, and the words that are not flags as `words`."""

    name: str
    page: str
    action: Callable[[dict[str, Any]], int]
    required: Sequence[str] = ()
    takes_words: bool = False

    def parse(self, arguments: Sequence[str]) -> dict[str, Any]:
        defined, given = declared(self.page), flags.FlagValues()
        for name, kind, default in defined:
            define: Any = flags.DEFINE_string if kind else flags.DEFINE_boolean
            if "=" in kind:  # It may be repeated.
                define = flags.DEFINE_multi_string
            define(name, default, "", flag_values=given)
        try:
            words = given([self.name, *_with_flagfiles(arguments)])[1:]
        except flags.Error as error:
            cause = str(error).removeprefix("ERROR:: ").rstrip(".?")
            stop = "?" if "?" in str(error) else "."
            raise UsageError(f"{cause}{stop} See perceptron-jax {self.name} --help.") from None
        if words and not self.takes_words:
            raise UsageError(f"Unexpected {words[0]!r}. Flags are written --name=value.")
        parsed = {flag.name: _value(flag, given[flag.name].value) for flag in defined}
        if missing := " and ".join(f"--{name}" for name in self.required if not parsed[name]):
            [example] = re.findall("Example: (.*)", self.page)
            raise UsageError(f"{self.name} needs {missing}. For example: {example}")
        return parsed | {"words": words}

    def help(self) -> str:
        page = _DEFAULT.sub(r"(default: \1)", self.page)
        return f"{page}\n  --flagfile=PATH          read more flags from a file, one to a line"


def _value(flag: Flag, given: Any) -> Any:
    try:
        if "=" in flag.kind:
            return dict(values.parse(flag.kind, item) for item in given or ())
        if given is None:
            return () if flag.kind in values.LISTS else None
        return values.parse(flag.kind, given) if flag.kind else given
    except ValueError as error:
        raise UsageError(f"--{flag.name} cannot be {given!r}: {error}.") from None


def _with_flagfiles(arguments: Sequence[str], reading: tuple[Path, ...] = ()) -> Iterator[str]:
    """Put each flagfile's lines in its place. absl would read them in the locale's encoding."""
    words = iter(arguments)
    for word in words:
        flag, equals, name = word.partition("=")
        if flag not in ("--flagfile", "-flagfile"):
            yield word
            continue
        if not equals and not (name := next(words, "")):
            raise UsageError("--flagfile needs the name of a file.")
        if not name:
            continue
        path = user_path(name).absolute()
        if path in reading:
            raise UsageError(f"The flagfile {name} includes itself.")
        try:
            lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").split("\n")]
        except UnicodeDecodeError:
            raise UsageError(f"The flagfile {name} is not UTF-8. Save it as UTF-8.") from None
        except (OSError, ValueError) as error:
            raise UsageError(f"Unable to open flagfile: {error}.") from None
        kept = [line for line in lines if line and not line.startswith(("#", "//"))]
        yield from _with_flagfiles(kept, (*reading, path))
