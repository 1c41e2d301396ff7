"""Splitting a grid into variants, each of which is one compiled program.

Numbers and losses are traced inside a program. Models, optimizers, schedules, sizes and options
that cannot be traced each need their own.
"""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from perceptron_jax.core import checks, metrics
from perceptron_jax.core.learner import COMMON_SETTINGS, Learner
from perceptron_jax.core.losses import LOSSES
from perceptron_jax.core.models import Perceptron
from perceptron_jax.core.optimizers import OPTIMIZERS
from perceptron_jax.core.precision import precision
from perceptron_jax.core.traced_learner import TracedLearner
from perceptron_jax.core.tracing import afresh
from perceptron_jax.errors import UsageError, option
from perceptron_jax.exact.job import SOLVABLE
from perceptron_jax.names import COLUMNS
from perceptron_jax.sweep import routing
from perceptron_jax.sweep.examples import Examples
from perceptron_jax.sweep.options import EXACT, TRICK, Choices, Options, hidden_label, loss_of
from perceptron_jax.sweep.settings import SIZES, are_integers, as_array, is_static, read_choices

_MOST_VARIANTS = 2000
_COMPILED = ("model", "optimizer", "schedule", *SIZES)


def _solved(learning_rate: Any) -> Any:
    """Stands for the optimizer of a layer that is solved, which a probe sees with no state."""
    return optax.identity()


class Variant(NamedTuple):
    """The runs that share one program.

    Attributes:
        constants: its value in each column of `runs.csv` that is the same for all its runs.
        places: for each axis that it takes, the positions on it that it covers.
        traced: the numbers that its program sweeps, `method` first.
    """

    learner: TracedLearner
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
        return self.learner.optimizer is _solved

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
        """This variant narrowed to one of its settings."""
        loss = self.learner.all_losses[self.traced["method"].tolist().index(setting["method"])]
        learner = dataclasses.replace(self.learner, loss=loss, alternatives=())
        only = {name: np.array([setting[name]]) for name in self.traced}
        return self._replace(learner=learner, places={}, traced=only)


class Expansion(NamedTuple):
    """A grid's axes, its variants, and notes on what was left out because it means nothing."""

    axes: dict[str, np.ndarray]
    variants: list[Variant]
    notes: list[str]


def expand(options: Options, examples: Examples) -> Expansion:
    """One grid, with an axis for every setting, even one of a single value."""
    train, stacked = examples.train, examples.stacked
    classes, targets = len(train.classes), train.y[(0,) * (1 + stacked[1])].size
    example = jax.ShapeDtypeStruct(train.x.shape[1 + stacked[0] :], train.x.dtype)
    for label, loss in zip(options.parts["method"].labels, options.losses, strict=True):
        if not classes and loss.task == "classification":
            raise UsageError(f"{label} is for classes. Regression needs mse or your own loss.")
    for name, metric in options.own_metrics.items():
        if not classes and (metric is metrics.auc or isinstance(metric, metrics.TopK)):
            raise UsageError(f"The metric {name} is for classes, and this is regression.")
    choices = read_choices(options)
    shared = {"dtype": options.dtype, "averages": options.keep == "average"}
    blank = Learner(Perceptron(), LOSSES["log"], None, classes, targets, **shared)
    variants: dict[Any, Variant] = {}

    @functools.cache  # Variants that differ only in their sizes share one trace.
    def check(learner: Learner, traced: tuple[str, ...]) -> TracedLearner:
        with afresh(routing.has_own_code(learner)):
            return checks.check(learner, example, traced)

    with precision(options.dtype):
        for picked, learner in _learners(choices, blank):
            for variant in _variants(choices, picked, learner, check, options):
                key = tuple(
                    (name, tuple(places))
                    for name, places in variant.places.items()
                    if name == "method" or name not in variant.traced
                )
                variants.setdefault(key, variant)
            _check_count(len(variants))
    notes = _check_coverage(choices, list(variants.values()))
    axes = {name: as_array(each.labels) for name, each in choices.items()}
    return Expansion(axes, list(variants.values()), notes)


def _learners(
    choices: dict[str, Choices], blank: Learner
) -> Iterator[tuple[dict[str, Any], Learner]]:
    """Each combination of parts, with its positions. Losses that can share a program do."""
    kinds: dict[Any, list[int]] = {}
    for place, method in enumerate(choices["method"].values):
        kind: Any = place
        if method != TRICK:  # A joint loss gives two classes a score each, and others one in all.
            [loss] = routing.recipients("method", choices["method"].labels[place], method)
            kind = (method.joint and blank.classes == 2, *loss.routes(choices))
        kinds.setdefault(kind, []).append(place)
    losses = [loss_of(method) for method in choices["method"].values]
    names = [name for name in _COMPILED if name in choices]
    _check_count(math.prod(len(choices[name].values) for name in names))
    ranges = [range(len(choices[name].values)) for name in names]
    for methods, *places in itertools.product(kinds.values(), *ranges):
        picked = dict(zip(names, places, strict=True)) | {"method": methods}
        model, optimizer, schedule = (choices[name].values[picked[name]] for name in names[:3])
        is_layer = isinstance(model, Perceptron) and not (model.hidden or model.scales_by_layer)
        sharing = [methods]
        if choices["method"].values[methods[0]] == TRICK:
            optimizer = None
            del picked["optimizer"], picked["batch_size"]
        elif optimizer == EXACT:
            optimizer, schedule = _solved, None
            sharing = [[place] for place in methods if losses[place] in map(loss_of, SOLVABLE)]
            del picked["schedule"], picked["batch_size"]
        if optimizer in (None, _solved) and not is_layer:
            continue
        for own in sharing:
            first, *others = (losses[place] for place in own)
            parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
            learner = dataclasses.replace(blank, loss=first, alternatives=(*others,), **parts)
            yield picked | {"method": own}, learner


def _variants(
    choices: dict[str, Choices],
    picked: dict[str, Any],
    learner: Learner,
    check: Callable[[Learner, tuple[str, ...]], TracedLearner],
    options: Options,
) -> Iterator[Variant]:
    """One variant, or one for each value of the options that cannot be traced."""
    settings = ("learning_rate", *options.settings)
    parts = routing.observers(options)
    for kind in (kind for kind in ("model", "method", "optimizer") if kind in picked):
        place = np.ravel(picked[kind])[0]  # Losses that share a program have the same routes.
        parts += routing.recipients(kind, choices[kind].labels[place], choices[kind].values[place])
    learner = dataclasses.replace(learner, routes=routing.routes_of(parts, settings))
    taken = {name: choices[name] for name in settings if _takes(learner, name, choices[name])}
    static = [name for name, each in taken.items() if is_static(name, each)]

    def checked(static: list[str], fixed: dict[str, Any]) -> TracedLearner:
        values = tuple((name, taken[name].values[fixed.get(name, 0)]) for name in static)
        traced = tuple(name for name in taken if name not in static)
        return check(dataclasses.replace(learner, options=values), traced)

    for name in [name for name in static if are_integers(taken[name])]:
        # Integers are traced like any number, unless the code needs them to be Python's.
        fewer = [other for other in static if other != name]
        with contextlib.suppress(UsageError):
            checked(fewer, {})
            static = fewer
    _check_count(math.prod(len(taken[name].values) for name in static))
    methods = np.array(choices["method"].labels)[picked["method"]]
    numbers = {name: np.asarray(taken[name].values, float) for name in taken if name not in static}
    for places in itertools.product(*(range(len(taken[name].values)) for name in static)):
        fixed = picked | dict(zip(static, places, strict=True))
        covered = {name: np.atleast_1d(place) for name, place in fixed.items()}
        covered |= {name: np.arange(len(values)) for name, values in numbers.items()}
        constants = _descriptions(learner) | {
            name: as_array(choices[name].labels[places[0] :][:1]).item()
            for name, places in covered.items()
            if len(places) == 1 and choices[name].values[places[0]] is not None
        }
        yield Variant(
            checked(static, fixed),
            constants["batch_size"],
            constants.get("train_size"),
            options.keep,
            options.scale,
            options.refit and options.keep != "best",
            options.contends,
            constants,
            covered,
            {"method": methods, **numbers},
        )


def _takes(learner: Learner, name: str, given: Choices) -> bool:
    """Whether a setting changes this learner's runs, and so is worth training for."""
    if any(route.setting == name for route in learner.routes):
        return True
    if name in ("l2", "l1", "init_scale") and np.all(np.equal(given.values, COLUMNS[name])):
        return False
    if learner.optimizer is _solved:
        return name in ("l2", "l1")
    if name == "init_scale":
        return getattr(learner.model, "start", None) != "zeros"
    if learner.is_trick:
        return name == "learning_rate"
    if name == "weight_decay":  # The factory's own decay, if it is asked for, takes its place.
        return not any(route[:2] == ("optimizer", name) for route in learner.routes)
    return name in COMMON_SETTINGS


def _descriptions(learner: Learner) -> dict[str, Any]:
    """The columns that describe a network, and an optimizer's defaults that change a result."""
    found: dict[str, Any] = {"batch_size": int(learner.is_trick)}
    if type(model := learner.model) is Perceptron:
        found["hidden"] = hidden_label(model)
        found["activation"] = model.activation if model.hidden else "none"
    parameters = inspect.signature(learner.optimizer).parameters if learner.optimizer else {}
    given = {route.parameter for route in learner.routes if route.function == "optimizer"}
    for name in sorted({"momentum", "weight_decay"} & parameters.keys() - given):
        if isinstance(default := parameters[name].default, float) and default:
            found[name] = default
    return found


def _check_coverage(choices: dict[str, Choices], variants: list[Variant]) -> list[str]:
    """Refuse a trick or a solver that nothing suits. Note a trick that had to be left out."""
    methods, optimizers = choices["method"].values, choices["optimizer"].values
    has_trick = any(variant.learner.is_trick for variant in variants)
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


def _check_count(variants: int) -> None:
    if variants > _MOST_VARIANTS:
        raise UsageError(
            f"This grid needs {variants:,} compilations or more; the limit is {_MOST_VARIANTS:,}. "
            "Use fewer models, optimizers, schedules or batch sizes."
        )
