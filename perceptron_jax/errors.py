"""The one exception that means "your input, not our bug", and the one warning."""

import contextlib
import contextvars
import inspect
import shlex
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

T = TypeVar("T")

# The command line sets this, so that messages name its flags and not the library's keywords.
SPELL_AS_FLAGS = contextvars.ContextVar("spell_as_flags", default=False)


class UsageError(ValueError):
    """A mistake the user can put right. Its message names the cause and the remedy."""


class SweepWarning(UserWarning):
    """Something that the command would print, and that a caller of the library should not miss."""


def warn(message: str) -> None:
    """Raise a `SweepWarning` at the line of the user's code that called the library."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("perceptron_jax."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, SweepWarning, stacklevel=level)


def option(name: str, value: Any = None) -> str:
    """An option as its user would type it: `decimal=","` in Python, `--decimal=,` in a shell."""
    if not SPELL_AS_FLAGS.get():
        return f"{name}=" if value is None else f"{name}={value!r}"
    if isinstance(value, bool):
        return f"--{'' if value else 'no'}{name}"
    return f"--{name}" if value is None else f"--{name}={shlex.quote(str(value))}"


def setting_option(name: str) -> str:
    """Likewise for a setting that has no flag of its own."""
    return f"--set={name}=..." if SPELL_AS_FLAGS.get() else f"{name}=..."


def choose(what: str, name: str, options: Mapping[str, T]) -> T:
    """`options[name]`, or an error that lists the options."""
    if name not in options:
        raise UsageError(f"Unknown {what} {name!r}. Choose from: {', '.join(options)}.")
    return options[name]


@contextlib.contextmanager
def naming(part: str, remedy: str = "") -> Iterator[None]:
    """Turn whatever the user's code raises into one message. The cause stays attached."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}".rstrip(".")
        raise UsageError(f"{part} failed with {cause}. {remedy}".strip()) from error
