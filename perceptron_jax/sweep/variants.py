"""Splitting a grid into variants, each of which is one compiled program.

Numbers and losses are traced inside a program. Models, objectives, algorithms, optimizers,
schedules, sizes and options that cannot be traced each need their own.
"""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.core.models import Perceptron
from perceptron_jax.core.optimizers import OPTIMIZERS
from perceptron_jax.engine.precision import precision
from perceptron_jax.engine.tracing import afresh
from perceptron_jax.errors import UsageError, option
from perceptron_jax.exact.job import SOLVABLE
from perceptron_jax.learners.learner import BaseLearner, Shapes
from perceptron_jax.learners.own import AlgorithmLearner, ObjectiveLearner
from perceptron_jax.learners.parts import COMMON_SETTINGS, Parts
from perceptron_jax.learners.supervised import SupervisedLearner
from perceptron_jax.names import COLUMNS
from perceptron_jax.sweep import routing
from perceptron_jax.sweep.choices import EXACT, TRICK, Choices, hidden_label
from perceptron_jax.sweep.combinations import check_count, combinations
from perceptron_jax.sweep.design import Design
from perceptron_jax.sweep.options import USUAL_RATE, Options
from perceptron_jax.sweep.settings import (
    SIZES,
    are_integers,
    as_array,
    is_static,
    read_choices,
    value_at,
)

# Gives the rows, from the settings that the function which draws them is given, as (name, value).
Designs = Callable[[tuple[tuple[str, Any], ...]], Design]

_LEARNERS: dict[str, Callable[[Parts, Shapes], BaseLearner]] = {
    "method": SupervisedLearner.of,
    "objective": ObjectiveLearner.of,
    "algorithm": AlgorithmLearner.of,
}


class Variant(NamedTuple):
    """The runs that share one program.

    Attributes:
        constants: its value in each column of `runs.csv` that is the same for all its runs.
        places: for each axis that it takes, the positions on it that it covers.
        traced: the numbers that its program sweeps. They follow the labels of its methods, or the
            one label of its objective or algorithm.
    """

    learner: BaseLearner
    design: Design
    batch_size: int
    train_size: int | None
    keep: str
    scale: str
    refit: bool
    contends: bool
    constants: dict[str, Any]
    places: dict[str, np.ndarray]
    traced: dict[str, np.ndarray]

    @property
    def is_exact(self) -> bool:
        return self.learner.parts.is_solved

    @property
    def size(self) -> int:
        """How many settings it holds."""
        return math.prod(len(values) for values in self.traced.values())

    def positions(self) -> dict[str, np.ndarray]:
        """Each setting's position on each axis that it takes, in the engine's order."""
        shape = [len(values) for values in self.traced.values()]
        ranges = np.meshgrid(*map(np.arange, shape), indexing="ij", sparse=True)
        along = dict(zip(self.traced, ranges, strict=True))
        return {
            name: np.broadcast_to(places[along.get(name, 0)], shape).ravel()
            for name, places in self.places.items()
        }

    def at(self, setting: dict[str, Any]) -> "Variant":
        """A model's variant, narrowed to one of its settings."""
        parts = self.learner.parts
        loss = parts.losses[self.traced["method"].tolist().index(setting["method"])]
        learner = dataclasses.replace(
            self.learner, parts=dataclasses.replace(parts, losses=(loss,))
        )
        only = {name: np.array([setting[name]]) for name in self.traced}
        return self._replace(learner=learner, places={}, traced=only)


class Expansion(NamedTuple):
    """A grid's axes, its variants, and notes on what was left out because it means nothing."""

    axes: dict[str, np.ndarray]
    variants: list[Variant]
    notes: list[str]


def expand(options: Options, designs: Designs) -> Expansion:
    """One grid, with an axis for every setting, even one of a single value."""
    choices, kind = read_choices(options), options.kind
    variants: dict[Any, Variant] = {}

    @functools.cache  # A model's variants that differ only in their sizes share one trace.
    def learner_of(parts: Parts, shapes: Shapes) -> BaseLearner:
        with afresh(routing.has_own_code(parts)):
            return _LEARNERS[kind](parts, shapes)

    with precision(options.dtype):
        coding = designs(_first_draw(choices, options)).coding
        for picked, parts in combinations(choices, options, coding):
            for variant in _variants(choices, picked, parts, options, designs, learner_of):
                key = tuple(
                    (name, tuple(places))
                    for name, places in variant.places.items()
                    if name == kind or name not in variant.traced
                )
                variants.setdefault(key, variant)
            check_count(len(variants))
    notes = _check_coverage(choices, list(variants.values())) if kind == "method" else []
    axes = {name: as_array(each.labels) for name, each in choices.items()}
    return Expansion(axes, list(variants.values()), notes)


def _variants(
    choices: dict[str, Choices],
    picked: dict[str, Any],
    parts: Parts,
    options: Options,
    designs: Designs,
    learner_of: Callable[[Parts, Shapes], BaseLearner],
) -> Iterator[Variant]:
    """One variant, or one for each value of the options that cannot be traced."""
    settings, recipients = ("learning_rate", *options.settings), routing.shared(options)
    for kind in (kind for kind in options.parts if kind in picked):
        place = np.ravel(picked[kind])[0]  # Losses that share a program have the same routes.
        label, part = choices[kind].labels[place], choices[kind].values[place]
        recipients += routing.recipients(kind, label, part)
    parts = dataclasses.replace(parts, routes=routing.routes_of(recipients, settings))
    if parts.algorithm is not None:
        choices = choices | _rate_of_algorithm(parts, options)
    taken = {name: choices[name] for name in settings if _takes(parts, name, choices[name])}
    # Runs share their draws only if they share the settings of the draws, so those are static too.
    drawn = [route.setting for route in parts.routes if route.function == "draw"]
    static = [name for name, each in taken.items() if is_static(name, each) or name in drawn]
    sizes = {name: choices[name].values[picked[name]] for name in SIZES if name in picked}
    batch_size, train_size = sizes.get("batch_size", int(parts.is_trick)), sizes.get("train_size")

    def traced(static: list[str], fixed: dict[str, Any]) -> tuple[BaseLearner, Design]:
        values = tuple((name, value_at(name, taken[name], fixed.get(name, 0))) for name in static)
        own = dataclasses.replace(parts, options=values)
        design = designs(tuple(own.arguments("draw", {}).items()))
        if design.coding[:2] != parts.coding[:2]:
            raise UsageError("The draws must have the same classes or targets at every setting.")
        numbers = [name for name in taken if name not in static]
        numbers += ["learning_rate"] * parts.is_solved  # Its stand-in optimizer takes one.
        shapes = Shapes(*design.example, tuple(numbers))
        cut = design.batch_sizes(batch_size, train_size, options.order)
        if options.kind != "method":
            measured = tuple(sorted({size for each in cut.values() for size in each}))
            shapes = dataclasses.replace(shapes, trained=cut["train"], measured=measured)
        return learner_of(own, shapes).for_batches(cut["train"]), design

    for name in [name for name in static if are_integers(taken[name]) and name not in drawn]:
        # Integers are traced like any number, unless the code needs them to be Python's.
        fewer = [other for other in static if other != name]
        with contextlib.suppress(UsageError):
            traced(fewer, {})
            static = fewer
    check_count(math.prod(len(taken[name].values) for name in static))
    labels = np.array(choices[options.kind].labels)[picked[options.kind]]
    numbers = {name: np.asarray(taken[name].values, float) for name in taken if name not in static}
    for places in itertools.product(*(range(len(taken[name].values)) for name in static)):
        fixed = picked | dict(zip(static, places, strict=True))
        covered = {name: np.atleast_1d(place) for name, place in fixed.items()}
        covered |= {name: np.arange(len(values)) for name, values in numbers.items()}
        constants = _descriptions(parts) | {
            name: as_array(choices[name].labels[places[0] :][:1]).item()
            for name, places in covered.items()
            if len(places) == 1 and choices[name].values[places[0]] is not None
        }
        yield Variant(
            *traced(static, fixed),
            batch_size,
            train_size,
            options.keep,
            options.scale,
            options.refit and options.keep != "best",
            options.contends,
            constants,
            covered,
            {options.kind: labels, **numbers},
        )


def _first_draw(choices: dict[str, Choices], options: Options) -> tuple[tuple[str, Any], ...]:
    """The first value of each setting that the draws take."""
    routes = routing.routes_of(routing.shared(options), options.settings)
    own = (route for route in routes if route.function == "draw")
    return tuple(
        (route.parameter, value_at(route.setting, choices[route.setting], 0)) for route in own
    )


def _rate_of_algorithm(parts: Parts, options: Options) -> dict[str, Choices]:
    """If the sweep gives no rate, the default that the algorithm's step has for one."""
    assert parts.algorithm is not None
    if parts.schedule is not None and ("step", "learning_rate") not in (
        r[::2] for r in parts.routes
    ):
        raise UsageError(
            "A schedule scales learning_rate, which this algorithm's step does not take."
        )
    if options.learning_rate is not None:
        return {}
    parameter = inspect.signature(parts.algorithm.step).parameters.get("learning_rate")
    default = parameter and parameter.default
    rate = float(default) if isinstance(default, int | float) else USUAL_RATE
    return {"learning_rate": Choices([rate], [rate])}


def _takes(parts: Parts, name: str, given: Choices) -> bool:
    """Whether a setting changes the runs of these parts, and so is worth training for."""
    if any(route.setting == name for route in parts.routes):
        return True
    if parts.algorithm is not None:
        return False
    if name in ("l2", "l1", "init_scale") and np.all(np.equal(given.values, COLUMNS[name])):
        return False
    if parts.is_solved:
        return name in ("l2", "l1")
    if name == "init_scale":
        return getattr(parts.model, "start", None) != "zeros"
    if parts.is_trick:
        return name == "learning_rate"
    if name == "weight_decay":  # The factory's own decay, if it is asked for, takes its place.
        return not any(route[:2] == ("optimizer", name) for route in parts.routes)
    return name in COMMON_SETTINGS


def _descriptions(parts: Parts) -> dict[str, Any]:
    """The columns that describe a network, and an optimizer's defaults that change a result."""
    found: dict[str, Any] = {"batch_size": int(parts.is_trick)}
    if type(model := parts.model) is Perceptron:
        found["hidden"] = hidden_label(model)
        found["activation"] = model.activation if model.hidden else "none"
    parameters = inspect.signature(parts.optimizer).parameters if parts.optimizer else {}
    given = {route.parameter for route in parts.routes if route.function == "optimizer"}
    for name in sorted({"momentum", "weight_decay"} & parameters.keys() - given):
        if isinstance(default := parameters[name].default, float) and default:
            found[name] = default
    return found


def _check_coverage(choices: dict[str, Choices], variants: list[Variant]) -> list[str]:
    """Refuse a trick or a solver that nothing suits. Note a trick that had to be left out."""
    methods, optimizers = choices["method"].values, choices["optimizer"].values
    has_trick = any(variant.learner.parts.is_trick for variant in variants)
    if set(methods) == {TRICK}:
        if not has_trick:
            raise UsageError(
                "The trick trains a single layer, and has no hidden layers. Those need a loss, "
                "such as log."
            )
        penalties = [choices[name] for name in ("l2", "l1", "weight_decay") if name in choices]
        if OPTIMIZERS["sgd"] not in optimizers or any(0 not in each.values for each in penalties):
            raise UsageError(
                f"The trick has no optimizer and no penalty. Use {option('method', 'perceptron')}."
            )
    elif EXACT in optimizers and not any(variant.is_exact for variant in variants):
        raise UsageError(
            f"{option('optimizer', EXACT)} solves a single layer under {', '.join(SOLVABLE)}. "
            "Other models and losses need another optimizer."
        )
    is_left_out = TRICK in methods and not has_trick
    return ["The trick is left out: it has no hidden layers."] if is_left_out else []
