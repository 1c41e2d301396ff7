"""The one exception that means "your input, not our bug"."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class UsageError(ValueError):
    """A mistake the user can put right. Its message names the cause and the remedy."""


def choose(what: str, name: str, options: Mapping[str, T]) -> T:
    """`options[name]`, or an error that lists the options."""
    if name not in options:
        raise UsageError(f"Unknown {what} {name!r}. Choose from: {', '.join(options)}.")
    return options[name]
