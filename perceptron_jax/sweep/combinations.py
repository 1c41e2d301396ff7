"""Which combinations of a grid's parts can exist, and which of its methods share a program."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import optax

from perceptron_jax.core import metrics, probes
from perceptron_jax.core.supervised import Coding
from perceptron_jax.errors import UsageError, option
from perceptron_jax.exact.job import SOLVABLE
from perceptron_jax.learners.parts import Parts
from perceptron_jax.sweep import routing
from perceptron_jax.sweep.choices import EXACT, TRICK, Choices, loss_of
from perceptron_jax.sweep.options import Options
from perceptron_jax.sweep.settings import SIZES

_MOST_VARIANTS = 2000
_COMPILED = ("model", "optimizer", "schedule", *SIZES)


def combinations(
    choices: dict[str, Choices], options: Options, coding: Coding
) -> Iterator[tuple[dict[str, Any], Parts]]:
    """Each combination of parts that can exist, with its positions among the choices."""
    counts_mistakes = probes.mistakes in options.own_probes.values()
    if counts_mistakes and options.kind != "method":
        raise UsageError(
            f"The probe mistakes needs a model and classes. An {options.kind} can count its own "
            "in its state, and give the count to a probe."
        )
    blank = Parts(
        dtype=options.dtype, averages=options.keep == "average", counts_mistakes=counts_mistakes
    )
    names = [name for name in _COMPILED if name in choices]
    check_count(math.prod(len(choices[name].values) for name in names))
    ranges = [range(len(choices[name].values)) for name in names]
    sharing = [[place] for place in range(len(choices[options.kind].values))]
    if options.kind == "method":
        _check_task(choices, options, coding)
        sharing, blank = (
            _sharing_a_program(choices, coding),
            dataclasses.replace(blank, coding=coding),
        )
    for own, *places in itertools.product(sharing, *ranges):
        picked: dict[str, Any] = dict(zip(names, places, strict=True)) | {options.kind: own}
        code = {
            n: choices[n].values[np.ravel(picked[n])[0]] for n in options.parts if n != "method"
        }
        parts = dataclasses.replace(blank, **code)
        if options.kind == "method":
            yield from _with_methods(choices["method"], picked, parts)
        elif parts.optimizer == EXACT:
            raise UsageError(f"{option('optimizer', EXACT)} solves a layer, and not an objective.")
        else:
            yield picked, parts


def _sharing_a_program(choices: dict[str, Choices], coding: Coding) -> list[list[int]]:
    """The positions of the methods, in sets that have the same outputs and the same settings."""
    sets: dict[Any, list[int]] = {}
    for place, (label, method) in enumerate(zip(*choices["method"], strict=True)):
        key: Any = place
        if method != TRICK:
            [loss] = routing.recipients("method", label, method)
            key = (coding._replace(joint=method.joint).outputs, *loss.routes(choices))
        sets.setdefault(key, []).append(place)
    return list(sets.values())


def _with_methods(
    methods: Choices, picked: dict[str, Any], parts: Parts
) -> Iterator[tuple[dict[str, Any], Parts]]:
    """The parts with their losses. The trick and the solver take fewer parts, and one layer."""
    losses, sets = [*map(loss_of, methods.values)], [picked["method"]]
    if methods.values[picked["method"][0]] == TRICK:
        parts = dataclasses.replace(parts, optimizer=None)
        picked = {n: place for n, place in picked.items() if n not in ("optimizer", "batch_size")}
    elif parts.optimizer == EXACT:
        if parts.counts_mistakes:
            raise UsageError("A solved layer meets no rows, so it has no mistakes to count.")
        parts = dataclasses.replace(parts, optimizer=_solved, is_solved=True, schedule=None)
        sets = [[place] for place in sets[0] if losses[place] in map(loss_of, SOLVABLE)]
        picked = {n: place for n, place in picked.items() if n not in ("schedule", "batch_size")}
    for own in sets if parts.is_single_layer or not (parts.is_trick or parts.is_solved) else ():
        chosen = tuple(losses[place] for place in own)
        coding = parts.coding._replace(joint=chosen[0].joint)
        yield picked | {"method": own}, dataclasses.replace(parts, losses=chosen, coding=coding)


def _solved(learning_rate: Any) -> Any:
    """Stands for the optimizer of a layer that is solved, which a probe sees with no state."""
    return optax.identity()


def _check_task(choices: dict[str, Choices], options: Options, coding: Coding) -> None:
    """Refuse a loss, a metric or a probe that is for another task."""
    for label, method in zip(*choices["method"], strict=True):
        if not coding.classes and loss_of(method).task == "classification":
            raise UsageError(f"{label} is for classes. Regression needs mse or your own loss.")
    for name, metric in options.own_metrics.items():
        if not coding.classes and (metric is metrics.auc or isinstance(metric, metrics.TopK)):
            raise UsageError(f"The metric {name} is for classes, and this is regression.")
        if coding.has_labels and isinstance(metric, metrics.TopK):
            raise UsageError(f"The metric {name} needs one class to a row, not several labels.")
    if not coding.classes and probes.mistakes in options.own_probes.values():
        raise UsageError("The probe mistakes is for classes, and this is regression.")


def check_count(variants: int) -> None:
    if variants > _MOST_VARIANTS:
        raise UsageError(
            f"This grid needs {variants:,} compilations or more; the limit is {_MOST_VARIANTS:,}. "
            "Use fewer models, optimizers, schedules or batch sizes."
        )
