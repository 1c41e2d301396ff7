"""Reading the sizes and other settings of a sweep, and telling which of them can be traced."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from perceptron_jax.errors import UsageError
from perceptron_jax.learners.optimizer import STEP_SCHEDULES
from perceptron_jax.learners.parts import COMMON_SETTINGS
from perceptron_jax.names import RESULTS
from perceptron_jax.sweep.choices import Choices, is_list, whole
from perceptron_jax.sweep.options import USUAL_RATE, Options

SIZES = ("batch_size", "train_size")


def listed(options: Options) -> list[str]:
    """The keywords that were given as lists, or as dicts of names."""
    given = {name: options.keywords[name] for name in (*options.parts, *SIZES, "learning_rate")}
    given |= options.settings
    return [name for name, value in given.items() if is_list(value) or isinstance(value, Mapping)]


def read_choices(options: Options) -> dict[str, Choices]:
    """The values of every part, size and other setting of one grid, in the order of their axes."""
    found = dict(options.parts)
    for name, least in zip(SIZES, (0, 1), strict=True):
        if (given := getattr(options, name)) is not None:
            values = [whole(name, value, least) for value in (given if is_list(given) else [given])]
            found[name] = _choices(name, values)
    rate = USUAL_RATE if options.learning_rate is None else options.learning_rate
    for name, given in {"learning_rate": rate, **options.settings}.items():
        if name in ("hidden", "activation", "seed", "fold", "dataset", "steps_run", *RESULTS):
            raise UsageError(f"{name} cannot name a setting. See help(run_sweep) for its options.")
        if name == "learning_rate" and callable(given):
            raise UsageError(f"learning_rate takes numbers. {STEP_SCHEDULES}")
        if getattr(given, "ndim", None) == 1:
            values = given.tolist()
        else:
            values = [_hashable(value) for value in (given if is_list(given) else [given])]
        each = found[name] = _choices(name, values)
        if not is_static(name, each):
            _check_numbers(name, values, options.dtype)
        elif not all(isinstance(value, Hashable) for value in values):
            raise UsageError(f"{name} must be hashable. Or bind it with functools.partial.")
    return found


def _hashable(value: Any) -> Any:
    """The value with tuples for its lists, since a setting must be hashable."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(_hashable, value)) if type(value) is list else value


def _choices(name: str, values: list[Any]) -> Choices:
    if not values:
        raise UsageError(f"{name} needs at least one value.")
    is_float = name in COMMON_SETTINGS and all(type(value) in (int, float) for value in values)
    return Choices([*map(float, values)] if is_float else values, values)


def _check_numbers(name: str, values: list[Any], dtype: str) -> None:
    array = np.array([value if type(value) in (int, float) else np.nan for value in values], float)
    if not (abs(array) <= np.finfo(dtype).max).all():
        raise UsageError(f"{name} must be a finite {dtype} number, or a flat list of them.")
    if name == "learning_rate" and array.min() <= 0:
        raise UsageError(f"learning_rate must be positive, not {array.min():g}.")
    if name in COMMON_SETTINGS and array.min() < 0:
        raise UsageError(f"{name} must not be negative, and {array.min():g} is.")


def is_static(name: str, each: Choices) -> bool:
    """Whether a setting reaches its function as Python's own value. Floats are traced instead."""
    kinds = set(map(type, each.values))
    return name not in COMMON_SETTINGS and not (float in kinds and kinds <= {int, float})


def are_integers(each: Choices) -> bool:
    """Whether there are several values, all integers that float32 holds exactly."""
    return len(each.values) > 1 and all(type(v) is int and abs(v) < 2**24 for v in each.values)


def as_array(labels: list[Any]) -> np.ndarray:
    is_plain = set(map(type, labels)) <= {int, float, bool}
    return np.array(labels if is_plain else [getattr(v, "__name__", str(v)) for v in labels])


def value_at(name: str, each: Choices, place: int) -> Any:
    """One value of a setting. In a list of floats, a whole number is a float too."""
    return each.values[place] if is_static(name, each) else float(each.values[place])
