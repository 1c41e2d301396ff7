"""Reading a keyword's values, which may be one, a list or a dict, and giving each a label."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.core.algorithm import Algorithm
from perceptron_jax.core.losses import LOSSES, Loss, as_loss
from perceptron_jax.core.models import Perceptron
from perceptron_jax.core.objective import Objective
from perceptron_jax.core.optimizers import OPTIMIZERS, SCHEDULES
from perceptron_jax.errors import UsageError, choose

Method = str | Loss | Callable[..., Any]
TRICK, EXACT = "trick", "exact"


class Choices(NamedTuple):
    """A setting's values, with their labels."""

    labels: list[Any]
    values: list[Any]


def read_parts(kind: str, given: Any) -> Choices:
    """The methods, models, objectives, algorithms, optimizers or schedules that were given."""
    readers = {
        "method": _as_method,
        "model": _as_model,
        "objective": _as_objective,
        "algorithm": _as_algorithm,
        "optimizer": _as_optimizer,
        "schedule": _as_schedule,
    }
    given = Perceptron() if kind == "model" and given is None else given
    return _labelled(kind, given, readers[kind])


def named(
    what: str, given: Any, by_name: Callable[[str], Any], reserved: Sequence[str]
) -> dict[str, Any]:
    """Metrics or probes by name, from a dict, a list or one alone."""
    if not isinstance(given, Mapping):
        items = [given] if isinstance(given, str) or callable(given) else given or ()
        given = {_label(item): item for item in items}
    for name in given:
        if not str(name).isidentifier() or name in reserved or name.startswith("_"):
            raise UsageError(f"{name!r} cannot name a {what}. Choose another identifier.")
    return {name: f if callable(f) else by_name(f) for name, f in given.items()}


def whole(name: str, value: Any, least: int, most: float = math.inf) -> int:
    number = np.asarray(value)
    is_number = number.ndim == 0 and number.dtype.kind in "iuf"
    if not (is_number and least <= number <= most and number % 1 == 0):
        limit = f"from {least} to {most:,}" if most < math.inf else f"of {least} or more"
        raise UsageError(f"{name} must be a whole number {limit}, not {value!r}.")
    return int(number)


def is_list(value: Any) -> bool:
    return type(value) in (list, tuple, range) or getattr(value, "ndim", 0) > 0


def loss_of(method: Any) -> Loss:
    """What a method descends, or in the trick's case reports."""
    return _as_method("perceptron" if method == TRICK else method)


def hidden_label(model: Perceptron) -> str:
    return "x".join(map(str, model.hidden)) or "0"


def _labelled(name: str, given: Any, read: Callable[[Any], Any]) -> Choices:
    if isinstance(given, Mapping):
        labels, values = [str(label) for label in given], list(given.values())
    else:
        values = list(given) if is_list(given) else [given]
        labels = [_label(value) for value in values]
        labels = [
            label if label not in labels[:place] else f"{label} {labels[:place].count(label) + 1}"
            for place, label in enumerate(labels)
        ]
    if not values:
        raise UsageError(f"{name} needs at least one value.")
    return Choices(labels, [*map(read, values)])


def _label(value: Any) -> str:
    if isinstance(value, Perceptron):
        return hidden_label(value)
    if isinstance(value, Objective | Algorithm):  # It is called after its loss, or its step.
        value = value[1]
    for inner in ("function", "func"):
        value = getattr(value, inner, value)
    name = value if isinstance(value, str) else getattr(value, "__name__", type(value).__name__)
    return str(name).strip("<>")


def _as_method(method: Any) -> Any:
    if isinstance(method, str):
        return choose("method", method, {TRICK: TRICK, **LOSSES})
    return as_loss(method)


def _as_objective(objective: Any) -> Objective:
    if not all(callable(getattr(objective, name, None)) for name in ("init", "loss")):
        raise UsageError(
            "objective must be a pj.Objective(init, loss), or a list or dict of those."
        )
    return Objective(objective.init, objective.loss)


def _as_algorithm(algorithm: Any) -> Algorithm:
    if not all(callable(getattr(algorithm, name, None)) for name in ("init", "step")):
        raise UsageError(
            "algorithm must be a pj.Algorithm(init, step), or a list or dict of those."
        )
    return Algorithm(algorithm.init, algorithm.step)


def _as_model(model: Any) -> Any:
    if not all(callable(getattr(model, name, None)) for name in ("init", "apply")):
        raise UsageError(
            "model must be a Perceptron, or a Model(init, apply). Wrap a module in pj.from_flax "
            "or pj.from_equinox."
        )
    if hasattr(model, "init_with_output"):
        raise UsageError("Wrap a Flax module as pj.from_flax(module).")
    return model


def _as_optimizer(optimizer: Any) -> Any:
    if isinstance(optimizer, str):
        return choose("optimizer", optimizer, {**OPTIMIZERS, EXACT: EXACT})
    if not callable(optimizer):
        raise UsageError("optimizer must be a factory such as optax.adam, not optax.adam(0.1).")
    return optimizer


def _as_schedule(schedule: Any) -> Any:
    return schedule if callable(schedule) else choose("schedule", str(schedule), SCHEDULES)
