"""A command, and the parsing of its arguments with absl flags of its own."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from perceptron_jax.cli import help_page
from perceptron_jax.cli.values import whole_number_remedy
from perceptron_jax.errors import UsageError
from perceptron_jax.names import user_path

# A function that adds some flags to a `FlagValues`, with absl's `DEFINE_*` calls.
Define = Callable[[flags.FlagValues], None]


def defined(definitions: Iterable[Define]) -> flags.FlagValues:
    """A new `FlagValues` that holds the flags of these functions, in the order of definition."""
    flag_values = flags.FlagValues()
    for define in definitions:
        define(flag_values)
    return flag_values


def among(values: Mapping[str, Any], define: Define) -> dict[str, Any]:
    """Those of a command's values that belong to the flags of one function."""
    return {name: values[name] for name in defined([define])}


@dataclasses.dataclass(frozen=True)
class Command:
    """One of the commands of `perceptron-jax`.

    Attributes:
        name: the word that selects the command.
        summary: the text that opens the help page.
        example: a whole command line, for the help page and the message about a missing flag.
        sections: the functions that define the flags, by the title of their section in the help.
        action: does the work and returns the exit status. It takes the result of `parse`.
        required: the names of the flags that must be given.
        takes_words: whether the command accepts arguments that are not flags.
    """

    name: str
    summary: str
    example: str
    sections: Mapping[str, Sequence[Define]]
    action: Callable[[dict[str, Any]], int]
    required: Sequence[str] = ()
    takes_words: bool = False

    def flag_values(self) -> flags.FlagValues:
        """The command's flags, defined afresh so that one parse cannot affect the next."""
        return defined(itertools.chain.from_iterable(self.sections.values()))

    def parse(self, arguments: Sequence[str]) -> dict[str, Any]:
        """The value of every flag by its name, and the other arguments under the key `words`."""
        flag_values = self.flag_values()
        try:
            words = flag_values([self.name, *_with_flagfiles(arguments)])[1:]
        except flags.IllegalFlagValueError as error:
            raise UsageError(_refusal(error, flag_values)) from None
        except (flags.Error, ValueError) as error:  # absl raises ValueError for --noflag=value.
            cause = str(error).removeprefix("ERROR:: ").rstrip(".?")
            stop = "?" if "?" in str(error) else "."
            raise UsageError(f"{cause}{stop} See perceptron-jax {self.name} --help.") from None
        if words and not self.takes_words:
            raise UsageError(f"Unexpected {words[0]!r}. Flags are written --name=value.")
        values = {name: _value(flag_values[name]) for name in flag_values}
        if missing := " and ".join(f"--{name}" for name in self.required if not values[name]):
            raise UsageError(f"{self.name} needs {missing}. For example: {self.example}")
        return values | {"words": words}

    def help(self) -> str:
        sections = {title: defined(section) for title, section in self.sections.items()}
        return help_page.page(self.summary, self.example, sections)


def _value(flag: flags.Flag) -> Any:
    """A flag's value. A flag that may be repeated gathers NAME=VALUES pairs, so it gives a dict."""
    if isinstance(flag, flags.MultiFlag):
        return dict(flag.value or ())
    return flag.value


def _refusal(error: flags.IllegalFlagValueError, flag_values: flags.FlagValues) -> str:
    """The message for a value that a flag's parser refused, with the remedy.

    absl's error has no fields for the flag or the value. Its text is "flag --NAME=VALUE: CAUSE",
    where the cause is the parser's own exception, which Python keeps as the error's context.
    """
    cause = str(error.__context__)
    typed = str(error).removeprefix("flag --").removesuffix(f": {cause}")
    name, _, value = typed.partition("=")
    match flag_values[name].parser:
        case flags.BooleanParser():
            remedy = f"write --{name} or --no{name}"
        case flags.EnumParser(enum_values=choices):
            remedy = f"choose from {', '.join(choices)}"
        case flags.IntegerParser(lower_bound=int(least)):
            remedy = whole_number_remedy(least)
        case _:
            remedy = cause
    return f"--{name} cannot be {value!r}: {remedy}."


def _with_flagfiles(arguments: Sequence[str], reading: tuple[Path, ...] = ()) -> Iterator[str]:
    """The arguments, with each `--flagfile` replaced by the lines of its file.

    absl can do this too, but it reads in the locale's encoding, and flagfiles are always UTF-8.
    `reading` holds the files that led to this one, so that a file that includes itself is noticed.
    """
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
