"""The arguments of `run_sweep` that decide its results, and reading those that name things."""

import functools
import math
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.core import metrics, probes
from perceptron_jax.core.losses import LOSSES, Loss
from perceptron_jax.core.models import Perceptron
from perceptron_jax.core.optimizers import OPTIMIZERS, SCHEDULES
from perceptron_jax.core.order import ORDERS
from perceptron_jax.engine import limits
from perceptron_jax.engine.config import KEEPS
from perceptron_jax.errors import UsageError, choose, option
from perceptron_jax.names import COLUMNS, RESULTS
from perceptron_jax.results.groups import REPEATS

Method = str | Loss | Callable[..., Any]
TRICK, EXACT = "trick", "exact"
# The keywords, beside other settings, in which the grids of one sweep may differ.
_OF_A_GRID = (
    *("method", "model", "optimizer", "schedule", "learning_rate", "batch_size", "train_size"),
    *("keep", "scale", "refit", "contends"),
)
# The keywords of `data.load` that `run_sweep` passes on for a data frame, in `Options.reading`.
READER_KEYWORDS = (
    *("ignore", "categorical", "numeric", "group", "weight", "time"),
    *("positive", "match_case", "keep_na"),
)
_OTHER_NAMES = ("model", "schedule", "train_size", "epochs", "curves", "held_out", "notes")


class Choices(NamedTuple):
    """A setting's values, with their labels."""

    labels: list[Any]
    values: list[Any]


class Options(types.SimpleNamespace):
    """The `keywords` that `run_sweep` names, each also an attribute, and its other `settings`."""

    def __init__(self, keywords: dict[str, Any], settings: dict[str, Any]) -> None:
        super().__init__(**keywords, keywords=keywords, settings=settings)
        allowed = {
            "order": ORDERS,
            "keep": KEEPS,
            "dtype": ("float32", "float64"),
            "scale": ("none", "standard", "robust"),
            "class_weight": ("none", "balanced"),
        }
        for name, values in allowed.items():
            choose(name, str(getattr(self, name)), dict.fromkeys(values))
        if self.rank_by is not None:
            signed = (sign + name for name in self.own_metrics for sign in ("", "-"))
            choose("rank_by", str(self.rank_by), dict.fromkeys(("score", "loss", *signed)))
        if self.task is not None:
            choose("task", self.task, dict.fromkeys(("classification", "regression")))
        self.dtype: str = str(self.dtype)
        self.epochs: int = whole("epochs", self.epochs, 1, limits.MAX_EPOCHS)
        keywords.update(dtype=self.dtype, epochs=self.epochs)
        taken = {f"{s}_{m}" for s in ("train", "val", "test") for m in self.own_metrics}
        if clashes := taken & self.own_probes.keys():
            raise UsageError(f"{min(clashes)} would name both a probe and a metric. Rename one.")

    def but(self, /, **changes: Any) -> "Options":
        """With these keywords or settings changed."""
        keywords = {name: changes.pop(name, value) for name, value in self.keywords.items()}
        return Options(keywords, self.settings | changes)

    @functools.cached_property
    def each_grid(self) -> list["Options"]:
        for grid in self.grids:
            if shared := grid.keys() & self.keywords.keys() - {*_OF_A_GRID}:
                raise UsageError(f"The grids of a sweep share one {min(shared)}. Give it outside.")
        return [self.but(**grid, grids=()) for grid in self.grids] or [self]

    @functools.cached_property
    def parts(self) -> dict[str, Choices]:
        """The methods, models, optimizers and schedules, with names looked up."""
        model = Perceptron() if self.model is None else self.model
        return {
            "method": _labelled("method", self.method, _as_method),
            "model": _labelled("model", model, _as_model),
            "optimizer": _labelled("optimizer", self.optimizer, _as_optimizer),
            "schedule": _labelled("schedule", self.schedule, _as_schedule),
        }

    @property
    def losses(self) -> list[Loss]:
        return [loss_of(m) for grid in self.each_grid for m in grid.parts["method"].values]

    @functools.cached_property
    def own_metrics(self) -> dict[str, Any]:
        return _named("metric", self.metrics, metrics.by_name, ("loss", "score", "error"))

    @functools.cached_property
    def own_probes(self) -> dict[str, Any]:
        by_name = functools.partial(choose, "probe", options=probes.PROBES)
        reserved = (*COLUMNS, *RESULTS, *REPEATS, *_OTHER_NAMES, *self.settings)
        return _named("probe", self.probes, by_name, reserved)

    def seed_values(self) -> np.ndarray:
        if isinstance(self.seeds, range):
            limits.check_runs(len(self.seeds))
            seeds = np.arange(self.seeds.start, self.seeds.stop, self.seeds.step)
        elif np.ndim(self.seeds) == 0:
            limits.check_runs(count := whole("seeds", self.seeds, 1))
            seeds = np.arange(count)
        else:
            seeds = np.array(self.seeds)
        is_whole = seeds.ndim == 1 and seeds.size and seeds.dtype.kind in "iu"
        if not is_whole or seeds.min() < 0 or seeds.max() >= 2**32:
            raise UsageError("Give at least one seed, each a whole number from 0 to 2³² − 1.")
        return seeds

    def eval_points(self, runs: int) -> np.ndarray:
        """By default about 50, and fewer on a grid so large that they would fill memory."""
        epochs, every = self.epochs, self.eval_every
        if self.eval_at is not None:
            given = np.asarray(self.eval_at, float)
            if (within := given[(given > 0) & (given < 1)]).size:
                raise UsageError(
                    f"{option('eval_at')} counts whole epochs, so {within[0]:g} is no point at "
                    "which a run can be measured. Start from 1."
                )
            points = np.unique(np.rint(given))
            if every is not None or not points.size or not 0 <= points[0] <= points[-1] <= epochs:
                raise UsageError(
                    f"{option('eval_at')} takes epochs from 0 to {option('epochs', epochs)}, and "
                    f"stands in place of {option('eval_every')}."
                )
            return points.astype(np.int32)
        if every is None:
            every = math.ceil(epochs / min(50, max(1, 5_000_000 // runs)))
        if whole("eval_every", every, 0) and epochs // every > limits.MAX_POINTS:
            raise UsageError(
                f"eval_every must be 0 (the end alone) or give up to {limits.MAX_POINTS:,} points."
            )
        return np.append(np.arange(0, epochs, every) if every else [], epochs).astype(np.int32)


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
    for inner in ("function", "func"):
        value = getattr(value, inner, value)
    name = value if isinstance(value, str) else getattr(value, "__name__", type(value).__name__)
    return str(name).strip("<>")


def _as_method(method: Any) -> Any:
    if isinstance(method, str):
        return choose("method", method, {TRICK: TRICK, **LOSSES})
    if not (isinstance(method, Loss) or callable(method)):
        raise UsageError("method must be a name, a Loss, a function, or a list or dict of those.")
    shipped = (loss for loss in LOSSES.values() if loss.function is method)
    return method if isinstance(method, Loss) else next(shipped, Loss(method))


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


def _named(
    what: str, given: Any, by_name: Callable[[str], Any], reserved: Sequence[str]
) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        items = [given] if isinstance(given, str) or callable(given) else given or ()
        given = {_label(item): item for item in items}
    for name in given:
        if not str(name).isidentifier() or name in reserved or name.startswith("_"):
            raise UsageError(f"{name!r} cannot name a {what}. Choose another identifier.")
    return {name: f if callable(f) else by_name(f) for name, f in given.items()}
