"""Settings: keyword arguments, such as `learning_rate`, that go to any function naming them."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

# A run's settings by name. The numbers among them may be traced.
Settings = dict[str, Any]
# What `keywords` gives for a function with `**kwargs`, which takes a setting of any name.
ANY = "**"


def keywords(function: Callable[..., Any], skip: int) -> set[str]:
    """The names of a function's parameters after the first `skip`, with `ANY` for `**kwargs`."""
    parameters = list(inspect.signature(function).parameters.values())
    return {
        ANY if p.kind == p.VAR_KEYWORD else p.name
        for place, p in enumerate(parameters)
        if p.kind != p.VAR_POSITIONAL and (place >= skip or p.kind > p.VAR_POSITIONAL)
    }


def call(function: Callable[..., Any], args: tuple[Any, ...], settings: Mapping[str, Any]) -> Any:
    """`function(*args)`, with those of the settings that it names as keyword arguments."""
    names = keywords(function, len(args))
    return function(*args, **{n: v for n, v in settings.items() if n in names or ANY in names})


def declare(function: Any, names: Iterable[str]) -> None:
    """Show in its signature which names a function's `**settings` stands for.

    A function that only passes settings on can then be told a misspelt one, as any other can.
    """
    if ANY in (names := set(names)):
        return
    *own, _ = inspect.signature(function).parameters.values()
    passed_on = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=...)
        for name in sorted(names - {parameter.name for parameter in own})
    ]
    function.__signature__ = inspect.Signature([*own, *passed_on])
