"""Deciding which of a run's functions is given each of the sweep's other keywords.

A keyword goes to every function that has a parameter of its name. `OWNER__NAME` goes to one part
alone, where the owner is that part's label, such as `adam`, or its kind, such as `optimizer`.
"""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from perceptron_jax.core.models import saved_name
from perceptron_jax.core.optimizers import OPTIMIZERS
from perceptron_jax.core.settings import ANY, keywords
from perceptron_jax.errors import UsageError, setting_option
from perceptron_jax.learners.parts import COMMON_SETTINGS, Parts, Route
from perceptron_jax.sweep.choices import EXACT, TRICK
from perceptron_jax.sweep.options import Options

# Functions of this package and of optax, whose parameters a user may never have seen.
_LIBRARIES = ("perceptron_jax.core.", "perceptron_jax.sweep.", "perceptron_jax.tables.", "optax.")


class Recipient(NamedTuple):
    """A function that may take settings.

    Attributes:
        role: its name in a `Route`.
        kind: the keyword that gave it, such as "model" or "optimizer"; or "metric", "probe" or
            "draw".
        label: that of the part which it belongs to.
        skip: how many of its parameters, from the first, are not for settings.
    """

    role: str
    kind: str
    label: str
    function: Callable[..., Any]
    skip: int

    def routes(self, given: Collection[str]) -> list[Route]:
        """For each of its parameters, the `given` keyword that names it most closely."""
        found = {}
        for prefix in ("", f"{self.kind}__", f"{self.label}__"):
            for name in (name for name in given if name.startswith(prefix)):
                if self._takes(name, parameter := name.removeprefix(prefix)):
                    found[parameter] = Route(self.role, parameter, name)
        return [found[parameter] for parameter in sorted(found)]

    def names(self, parameter: str) -> bool:
        """Whether its signature has a parameter of this name that a setting may fill."""
        told = ("key", "method", *["training"] * (self.kind == "objective"))
        return parameter in keywords(self.function, self.skip) and parameter not in told

    def _takes(self, setting: str, parameter: str) -> bool:
        # The sweep applies the common settings around an optimizer, and varies them within one
        # stream of draws, so neither is given them.
        is_common = setting in COMMON_SETTINGS
        if is_common and self.kind in ("optimizer", "draw"):
            return False
        may_take_any = self.kind in ("optimizer", "algorithm") or (
            self.kind in ("objective", "draw") and not is_common
        )
        takes_any = may_take_any and ANY in keywords(self.function, self.skip)
        return self.names(parameter) or (takes_any and "__" not in parameter)

    def is_users(self, parameter: str) -> bool:
        """Whether the user wrote this function, or bound this parameter of a library's."""
        function = self.function
        while isinstance(function, functools.partial) and parameter not in function.keywords:
            function = function.func
        return not is_shipped(function)


def is_shipped(function: Any) -> bool:
    """Whether a function is this package's or optax's, with nothing bound to it by the user."""
    # A function that a library makes to order, such as an optax schedule, holds the user's numbers.
    is_bound = "<locals>" in getattr(function, "__qualname__", "")
    is_from_library = str(getattr(function, "__module__", "")).startswith(_LIBRARIES)
    return function in OPTIMIZERS.values() or (is_from_library and not is_bound)


def has_own_code(parts: Parts) -> bool:
    """Whether the user wrote any of these parts."""
    functions = [parts.optimizer, parts.schedule, *(loss.function for loss in parts.losses)]
    return not saved_name(parts.model) or not all(is_shipped(f) for f in functions if f is not None)


def recipients(kind: str, label: str, part: Any) -> list[Recipient]:
    """The functions of one part of a sweep."""
    if part in (TRICK, EXACT) or kind == "schedule":
        return []
    if kind == "model":
        functions = [("init", part.init, 3), ("apply", part.apply, 2)]
    elif kind == "method":
        functions = [("loss", part.function, 2)]
    elif kind == "objective":
        functions = [("init", part.init, 1), ("loss", part.loss, 3)]
    elif kind == "algorithm":
        functions = [("init", part.init, 1), ("step", part.step, 3)]
    elif kind in ("optimizer", "draw"):
        functions = [(kind, part, 1)]
    else:
        functions = [(f"{kind} {label}", part, 2 if kind == "metric" else 1)]
    return [Recipient(role, kind, label, function, skip) for role, function, skip in functions]


def shared(options: Options) -> list[Recipient]:
    """The functions that every run has: the metrics, the probes, and any that draws the data."""
    draw = {"draw": options.draw} if options.draw else {}
    return list(_each({"metric": options.own_metrics, "probe": options.own_probes, "draw": draw}))


def routes_of(parts: list[Recipient], given: Collection[str]) -> tuple[Route, ...]:
    """The routes of one run. `**kwargs` gets only what no other part that trains names."""
    found = [(part, route) for part in parts for route in part.routes(given)]
    named = {
        (part.kind, route.setting)
        for part, route in found
        if part.names(route.parameter) and part.kind not in ("metric", "probe")
    }
    return tuple(
        route
        for part, route in found
        if part.names(route.parameter)
        or not any(setting == route.setting and kind != part.kind for kind, setting in named)
    )


def check_unambiguous(options: Options) -> None:
    """Refuse a keyword that would reach both the user's code and a library's.

    A `beta` that is meant for the user's optimizer would otherwise also set Muon's momentum.
    """
    _check_received(options)
    reached: dict[tuple[int | None, str], list[tuple[Recipient, bool]]] = {}
    budget = ["steps"] * (options.steps is not None)
    for number, grid in enumerate(options.each_grid):
        parts = {kind: dict(zip(*each, strict=True)) for kind, each in grid.parts.items()}
        own = options.grids[number] if options.grids else ()
        for part in (*_each(parts), *shared(options)):
            for _, parameter, name in part.routes([*grid.settings, *options.reading, *budget]):
                is_passed_on = part.kind == "optimizer" and name in grid.settings
                if name == parameter and (is_passed_on or part.names(name)):
                    place = number if name in own else None
                    reached.setdefault((place, name), []).append((part, part.is_users(name)))
    for (_, name), found in reached.items():
        users = [part for part, is_users in found if is_users]
        others = [f"the {part.kind} {part.label}" for part, is_users in found if not is_users]
        if name in COMMON_SETTINGS:
            # A metric or a probe may read these, since it changes no run. An objective or an
            # algorithm that names one applies it in the sweep's place.
            users = [part for part in users if part.kind in ("model", "method")]
            others = [f"the sweep's own {name}"]
        if name == "steps":
            others = ["the sweep's budget"]
        if name in options.reading:
            others = ["the reader of the frame"]
        if users and others:
            kind, label = users[0].kind, users[0].label
            raise UsageError(
                f"{name} would reach both your {kind} {label} and {others[0]}. To give it to "
                f"yours alone, write {_spelled(f'{label}__{name}')} instead."
            )


def _check_received(options: Options) -> None:
    """Refuse a keyword that a function of whole batches or of draws names, and would not get.

    That function would go on with its own default, as if it had been given nothing.
    """
    for grid in options.each_grid:
        own = {kind: dict(zip(*each, strict=True)) for kind, each in grid.parts.items()}
        own = {kind: own[kind] for kind in own.keys() & {"objective", "algorithm"}}
        given = [*filter(grid.is_given, grid.keywords), *grid.settings]
        for part in _each(own | {"draw": {"draw": options.draw} if options.draw else {}}):
            settings = ["learning_rate", *grid.settings]
            received = {route.parameter for route in part.routes(settings)}
            for name in (name for name in given if part.names(name) and name not in received):
                raise UsageError(
                    f"{name} is the sweep's own, and does not reach your {part.kind}. To give it a "
                    f"value, write {_spelled(f'{part.kind}__{name}')} too."
                )


def _spelled(keyword: str) -> str:
    """How to give a keyword, which Python takes only in a dict if a label has a space, say."""
    usual = setting_option(keyword)
    return usual if keyword.isidentifier() or usual.startswith("--") else f"**{{{keyword!r}: ...}}"


def _each(parts: Mapping[str, Mapping[str, Any]]) -> Iterator[Recipient]:
    for kind, by_label in parts.items():
        for label, part in by_label.items():
            yield from recipients(kind, label, part)
