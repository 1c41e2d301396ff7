"""`Options`: the arguments of `run_sweep` that decide its results, as one checked record."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from perceptron_jax.core import metrics, probes
from perceptron_jax.core.batches import ORDERS
from perceptron_jax.core.losses import Loss
from perceptron_jax.engine import limits
from perceptron_jax.engine.layout import Layout
from perceptron_jax.errors import UsageError, choose, option
from perceptron_jax.names import COLUMNS, RESULTS
from perceptron_jax.results.groups import REPEATS
from perceptron_jax.sweep import choices
from perceptron_jax.sweep.choices import Choices, whole

KEEPS = ("last", "average", "pocket", "best")
USUAL_EPOCHS, USUAL_RATE = 100, 0.1
# The keywords of `data.load` that `run_sweep` passes on for a data frame, in `Options.reading`.
READER_KEYWORDS = (
    *("ignore", "categorical", "numeric", "group", "weight", "time"),
    *("positive", "match_case", "keep_na"),
)
# The keywords, beside other settings, in which the grids of one sweep may differ.
_OF_A_GRID = (
    *("method", "model", "objective", "algorithm", "optimizer", "schedule", "learning_rate"),
    *("batch_size", "train_size", "keep", "scale", "refit", "contends"),
)
# What else `Runs` or its table calls by these names, so that a probe cannot have one.
_TAKEN_NAMES = (
    *("model", "objective", "algorithm", "schedule", "train_size"),
    *("epochs", "steps", "steps_run", "curves", "held_out", "notes"),
)
# The keywords that mean nothing to a sweep of an objective, of an algorithm, or of drawn data.
_OF_A_MODEL = ("method", "model", "task", "weights", "class_weight", "scale", "inseparable")
_NOT_FOR = {
    "objective": ("an objective, which decides itself what a batch means", _OF_A_MODEL),
    "algorithm": ("an algorithm, whose step is the whole rule", (*_OF_A_MODEL, "optimizer")),
    "draw": (
        "data that is drawn afresh, which has no rows",
        ("epochs", "folds", "train_size", "weights", "class_weight", "scale", "inseparable"),
    ),
}


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """`run_sweep` explains each keyword, and takes its default from here.

    Attributes:
        settings: the keywords that `run_sweep` does not name, such as `l2` or `momentum`.
        reading: the keywords for the reader of a data frame.
        is_default_sweep: the grids are those that `tables/defaults.py` chose, and not the user's,
            so a report does not dwell on their settings.
        draw: the function that was given in place of `x`, if the data is drawn afresh.
    """

    method: Any = "log"
    model: Any = None
    objective: Any = None
    algorithm: Any = None
    optimizer: Any = "sgd"
    schedule: Any = "constant"
    learning_rate: Any = None
    batch_size: int | Sequence[int] = 0
    train_size: int | Sequence[int] | None = None
    seeds: Any = 1
    epochs: int | None = None
    steps: int | None = None
    order: str = "shuffle"
    keep: str = "last"
    stop_early: bool = True
    task: str | None = None
    datasets: bool | None = None
    weights: Any = None
    class_weight: str = "none"
    scale: str = "none"
    folds: Any = None
    split: str = "auto"
    validation: Any = None
    test: Any = None
    metrics: Any = ()
    probes: Any = ()
    eval_every: int | None = None
    eval_at: Any = None
    rank_by: str | None = None
    prune: bool = False
    refit: bool = True
    contends: bool = True
    grids: Sequence[Mapping[str, Any]] = ()
    dtype: str = "float32"
    inseparable: Any = None
    keep_state: bool | None = None
    devices: Sequence[Any] | None = None
    layout: Layout | None = None
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    reading: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    is_default_sweep: bool = False
    draw: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", str(self.dtype))
        allowed = {
            "order": ORDERS,
            "keep": KEEPS,
            "dtype": ("float32", "float64"),
            "scale": ("none", "standard", "robust"),
            "class_weight": ("none", "balanced"),
        }
        for name, values in allowed.items():
            choose(name, str(getattr(self, name)), dict.fromkeys(values))
        if self.task is not None:
            choose("task", self.task, dict.fromkeys(("classification", "regression")))
        for one, other in (("objective", "algorithm"), ("epochs", "steps")):
            if self.is_given(one) and self.is_given(other):
                raise UsageError(f"Give {option(one)} or {option(other)}, not both.")
        for name in ("validation", "test"):
            if callable(getattr(self, name)):
                raise UsageError(
                    f"{option(name)} takes stored rows. Draw them with jax.vmap first."
                )
        self._refuse_what_cannot_apply()
        taken = {f"{s}_{m}" for s in ("train", "val", "test") for m in self.own_metrics}
        if clashes := taken & self.own_probes.keys():
            raise UsageError(f"{min(clashes)} would name both a probe and a metric. Rename one.")

    @classmethod
    def of_call(cls, given: Mapping[str, Any], draw: Callable[..., Any] | None) -> "Options":
        """From a call's keywords. A name that is no field is one of the `settings`."""
        fields = {field.name for field in dataclasses.fields(cls)} - {"settings", "draw"}
        named = {name: value for name, value in given.items() if name in fields}
        settings = {name: value for name, value in given.items() if name not in fields}
        return cls(**named, settings=settings, draw=draw)

    def but(self, /, **changes: Any) -> "Options":
        """With these keywords or settings changed."""
        return self.of_call({**self.keywords, **self.settings, **changes}, self.draw)

    @property
    def keywords(self) -> dict[str, Any]:
        """Those that a call names. The `settings`, and the function that draws, are not."""
        names = (field.name for field in dataclasses.fields(self))
        return {name: getattr(self, name) for name in names if name not in ("settings", "draw")}

    @property
    def kind(self) -> str:
        """The keyword that says what is trained: "objective", "algorithm" or "method"."""
        given = {**self.keywords, **(self.grids[0] if self.grids else {})}
        return next((k for k in ("objective", "algorithm") if given[k] is not None), "method")

    @property
    def unit(self) -> str:
        """What the budget and the points of the curves count: "epoch" or "step"."""
        return "epoch" if self.steps is None else "step"

    @property
    def duration(self) -> int:
        """The budget, in that unit."""
        given = next((n for n in (self.steps, self.epochs) if n is not None), USUAL_EPOCHS)
        return whole(f"{self.unit}s", given, 1, limits.MAX_DURATION)

    @functools.cached_property
    def each_grid(self) -> list["Options"]:
        for grid in self.grids:
            if shared := grid.keys() & self.keywords.keys() - {*_OF_A_GRID}:
                raise UsageError(f"The grids of a sweep share one {min(shared)}. Give it outside.")
        each = [self.but(**grid, grids=()) for grid in self.grids] or [self]
        if len({grid.kind for grid in each}) > 1:
            raise UsageError(
                "The grids of a sweep must all train models, objectives or algorithms."
            )
        return each

    @functools.cached_property
    def parts(self) -> dict[str, Choices]:
        """The values of each keyword that takes code, with names looked up, in the axes' order."""
        names = {"method": ("model", "optimizer"), "objective": ("optimizer",), "algorithm": ()}
        kinds = (self.kind, *names[self.kind], "schedule")
        return {kind: choices.read_parts(kind, getattr(self, kind)) for kind in kinds}

    @property
    def losses(self) -> list[Loss]:
        methods = (method for grid in self.each_grid for method in grid.parts["method"].values)
        return [choices.loss_of(method) for method in methods]

    @functools.cached_property
    def own_metrics(self) -> dict[str, Any]:
        def no_names(name: str) -> Any:
            raise UsageError(
                f"The metric {name} needs a model's scores. A metric of an {self.kind} is a "
                "function (params, batch) -> number."
            )

        if self.kind == "method":
            return choices.named(
                "metric", self.metrics, metrics.by_name, ("loss", "score", "error")
            )
        return choices.named(
            "metric", self.metrics, no_names, ["loss"] * (self.kind == "objective")
        )

    @functools.cached_property
    def own_probes(self) -> dict[str, Any]:
        by_name = functools.partial(choose, "probe", options=probes.PROBES)
        reserved = (*COLUMNS, *RESULTS, *REPEATS, *_TAKEN_NAMES, *self.settings)
        return choices.named("probe", self.probes, by_name, reserved)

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
        end, units, every = self.duration, f"{self.unit}s", self.eval_every
        if self.eval_at is not None:
            given = np.asarray(self.eval_at, float)
            if (within := given[(given > 0) & (given < 1)]).size:
                finer = f", or give {option('steps')} to measure inside an epoch" * (not self.steps)
                raise UsageError(
                    f"{option('eval_at')} counts whole {units}, so {within[0]:g} is no point at "
                    f"which a run can be measured. Start from 1{finer}."
                )
            points = np.unique(np.rint(given))
            if every is not None or not points.size or not 0 <= points[0] <= points[-1] <= end:
                raise UsageError(
                    f"{option('eval_at')} takes {units} from 0 to {option(units, end)}, and "
                    f"stands in place of {option('eval_every')}."
                )
            return points.astype(np.int32)
        if every is None:
            every = math.ceil(end / min(50, max(1, 5_000_000 // runs)))
        if whole("eval_every", every, 0) and end // every > limits.MAX_POINTS:
            raise UsageError(
                f"eval_every must be 0 (the end alone) or give up to {limits.MAX_POINTS:,} points."
            )
        return np.append(np.arange(0, end, every) if every else [], end).astype(np.int32)

    def is_given(self, name: str) -> bool:
        """Whether a keyword differs from its default. No folds may also be written 0."""
        value, default = getattr(self, name), getattr(Options, name, {})
        is_no_folds = name == "folds" and type(value) is int and value == 0
        return not (is_no_folds or (type(value) is type(default) and value == default))

    def _refuse_what_cannot_apply(self) -> None:
        for case in filter(self.is_given, _NOT_FOR):
            what, names = _NOT_FOR[case]
            for name in filter(self.is_given, names):
                remedy = f" Give {option('steps')} in its place." * (name == "epochs")
                raise UsageError(f"{option(name)} does not apply to {what}.{remedy}")
        if self.draw and self.steps is None:
            raise UsageError(f"Data that is drawn afresh has no epochs, so give {option('steps')}.")
        if self.datasets and (self.draw or self.kind != "method"):
            raise UsageError("An axis of data sets needs stored rows, a model and a method.")
        keeps = {"objective": ("last", "average", "best"), "algorithm": ("last", "average")}
        if self.keep not in keeps.get(self.kind, KEEPS):
            judge = "training error" if self.keep == "pocket" else "loss"
            raise UsageError(f"An {self.kind} has no {judge} by which to keep {self.keep} weights.")
