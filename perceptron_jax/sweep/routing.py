"""Deciding which of a run's functions is given each of the sweep's other keywords.

A keyword goes to every function that has a parameter of its name. `OWNER__NAME` goes to one part
alone, where the owner is that part's label, such as `adam`, or its kind, such as `optimizer`.
"""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from perceptron_jax.core.learner import COMMON_SETTINGS, Learner, Route, keywords
from perceptron_jax.core.optimizers import OPTIMIZERS
from perceptron_jax.errors import UsageError, setting_option
from perceptron_jax.sweep.options import EXACT, TRICK, Options
from perceptron_jax.tables.winner.forward import shipped_models

# Functions of this package and of optax, whose parameters a user may never have seen.
_LIBRARIES = ("perceptron_jax.core.", "perceptron_jax.sweep.", "perceptron_jax.tables.", "optax.")


class Recipient(NamedTuple):
    """A function that may take settings.

    Attributes:
        role: its name in a `Route`.
        kind: "model", "method", "optimizer", "metric" or "probe".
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
        named = keywords(self.function, self.skip) - {"key", "method"}
        takes_any = "**" in named and self.kind == "optimizer"
        found = {}
        for prefix in ("", f"{self.kind}__", f"{self.label}__"):
            for name in (name for name in given if name.startswith(prefix)):
                parameter = name.removeprefix(prefix)
                is_taken = parameter in named or (takes_any and "__" not in parameter)
                # The learner applies the common settings around an optimizer, not through it.
                if is_taken and not (self.kind == "optimizer" and name in COMMON_SETTINGS):
                    found[parameter] = Route(self.role, parameter, name)
        return [found[parameter] for parameter in sorted(found)]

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


def has_own_code(learner: Learner) -> bool:
    """Whether the user wrote a learner's model, optimizer or schedule, or one of its losses."""
    functions = [learner.optimizer, learner.schedule, *(f.function for f in learner.all_losses)]
    is_own_model = type(learner.model) not in shipped_models().values()
    return is_own_model or not all(is_shipped(f) for f in functions if f is not None)


def recipients(kind: str, label: str, part: Any) -> list[Recipient]:
    """The functions of one model, method, optimizer, metric or probe."""
    if part in (TRICK, EXACT) or kind == "schedule":
        return []
    if kind == "model":
        functions = [("init", part.init, 3), ("apply", part.apply, 2)]
    elif kind == "method":
        functions = [("loss", part.function, 2)]
    elif kind == "optimizer":
        functions = [("optimizer", part, 1)]
    else:
        functions = [(f"{kind} {label}", part, 2 if kind == "metric" else 1)]
    return [Recipient(role, kind, label, function, skip) for role, function, skip in functions]


def observers(options: Options) -> list[Recipient]:
    """The metrics and probes, which every run has."""
    return list(_each({"metric": options.own_metrics, "probe": options.own_probes}))


def routes_of(parts: list[Recipient], given: Collection[str]) -> tuple[Route, ...]:
    """The routes of one run. An optimizer's `**kwargs` gets what its model and loss do not take."""
    found = [(part, route) for part in parts for route in part.routes(given)]
    taken = {route.setting for part, route in found if part.kind in ("model", "method")}
    return tuple(
        route
        for part, route in found
        if route.setting not in taken or route.parameter in keywords(part.function, part.skip)
    )


def check_unambiguous(options: Options) -> None:
    """Refuse a keyword that would reach both the user's code and a library's.

    A `beta` that is meant for the user's optimizer would otherwise also set Muon's momentum.
    """
    reached: dict[tuple[int | None, str], list[tuple[Recipient, bool]]] = {}
    for number, grid in enumerate(options.each_grid):
        parts = {kind: dict(zip(*each, strict=True)) for kind, each in grid.parts.items()}
        own = options.grids[number] if options.grids else ()
        for part in (*_each(parts), *observers(options)):
            for _, parameter, name in part.routes([*grid.settings, *options.reading]):
                if name == parameter and (
                    name in grid.settings or name in keywords(part.function, part.skip)
                ):
                    place = number if name in own else None
                    reached.setdefault((place, name), []).append((part, part.is_users(name)))
    for (_, name), found in reached.items():
        users = [part for part, is_users in found if is_users]
        others = [f"the {part.kind} {part.label}" for part, is_users in found if not is_users]
        if name in COMMON_SETTINGS:  # A metric or a probe may read these, since it changes no run.
            users = [part for part in users if part.kind in ("model", "method")]
            others = [f"the sweep's own {name}"]
        if name in options.reading:
            others = ["the reader of the frame"]
        if users and others:
            kind, label = users[0].kind, users[0].label
            raise UsageError(
                f"{name} would reach both your {kind} {label} and {others[0]}. To give it to "
                f"yours alone, write {_spelled(f'{label}__{name}')} instead."
            )


def _spelled(keyword: str) -> str:
    """How to give a keyword, which Python takes only in a dict if a label has a space, say."""
    usual = setting_option(keyword)
    return usual if keyword.isidentifier() or usual.startswith("--") else f"**{{{keyword!r}: ...}}"


def _each(parts: Mapping[str, Mapping[str, Any]]) -> Iterator[Recipient]:
    for kind, by_label in parts.items():
        for label, part in by_label.items():
            yield from recipients(kind, label, part)
