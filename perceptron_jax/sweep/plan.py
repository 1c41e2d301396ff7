"""The second stage of a sweep: a `Plan`, with a job for each variant. Nothing is compiled yet."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from perceptron_jax.core.losses import LOSSES
from perceptron_jax.engine import limits
from perceptron_jax.engine.config import Batching, Criterion, StaticConfig
from perceptron_jax.engine.data import Data
from perceptron_jax.engine.devices import Devices
from perceptron_jax.engine.grid import Grid
from perceptron_jax.engine.job import Job
from perceptron_jax.engine.request import Pruning, Request
from perceptron_jax.engine.tracing import afresh
from perceptron_jax.errors import UsageError, choose, option
from perceptron_jax.exact.job import ExactJob
from perceptron_jax.learners.means import MeanMonitor
from perceptron_jax.learners.monitor import BaseMonitor
from perceptron_jax.learners.scoring import ScoreMonitor
from perceptron_jax.results.groups import Group
from perceptron_jax.results.results import Scoring, Timeline
from perceptron_jax.sweep.design import Arranged, Design
from perceptron_jax.sweep.model_design import ModelDesign
from perceptron_jax.sweep.options import Options
from perceptron_jax.sweep.routing import is_shipped
from perceptron_jax.sweep.variants import Expansion, Variant

_CRITERIA = {"pocket": Criterion("train_error", False), "best": Criterion("val_loss", True)}


class Primer(Protocol):
    """A model's `primer` sets some of its starting weights, fold by fold, from a solved layer."""

    def solved_layer_for(self, network: Variant, variants: Sequence[Variant]) -> int | None:
        """The number of the variant that this one starts from, if there is one."""

    def blank(self, network: Variant, folds: int) -> dict[str, np.ndarray]:
        """Arrays in the shapes that `of_folds` gives, from which a program can be compiled."""

    def of_folds(
        self, network: Variant, own: Arranged, layer: Group, layers: Arranged
    ) -> dict[str, np.ndarray]:
        """Those weights by name, as [folds, ...], from the solved layer's runs and rows."""


class Entry(NamedTuple):
    """One variant of a plan, with its rows as the engine reads them, and the job that runs it."""

    variant: Variant
    arranged: Arranged
    monitor: BaseMonitor
    job: Job | ExactJob


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """A grid on some data, in which every mistake has been looked for.

    Attributes:
        axes: those of the settings.
        notes: on what was left out of the grid.
        repeats: the data sets, seeds and folds that each setting is run for.
        timeline: when the curves are to be recorded.
    """

    options: Options
    axes: dict[str, np.ndarray]
    notes: list[str]
    entries: list[Entry]
    repeats: dict[str, np.ndarray]
    timeline: Timeline
    scoring: Scoring
    devices: tuple[Any, ...]

    @property
    def variants(self) -> list[Variant]:
        return [entry.variant for entry in self.entries]

    @property
    def jobs(self) -> list[Job | ExactJob]:
        return [entry.job for entry in self.entries]

    @property
    def design(self) -> Design:
        """The rows of the first variant. The others have their own only if their draws differ."""
        return self.entries[0].variant.design

    @property
    def seeds(self) -> np.ndarray:
        return self.repeats["seed"]

    @property
    def settings(self) -> int:
        return sum(variant.size for variant in self.variants)

    @property
    def runs(self) -> int:
        return sum(job.request.grid.runs for job in self.jobs)

    @property
    def result_bytes(self) -> int:
        return sum(job.request.grid.runs * job.run_bytes for job in self.jobs)

    @property
    def is_union(self) -> bool:
        return bool(self.options.grids)


def make_plan(grid: Expansion, options: Options, spare_compiling: bool = False) -> Plan:
    """Plan a job for each of the grid's variants.

    With `spare_compiling`, and in a union of grids, brief jobs are compiled with less effort.
    """
    devices, design = tuple(options.devices or jax.devices()), grid.variants[0].design
    if options.dtype == "float64" and devices[0].platform == "tpu":
        raise UsageError(f"A TPU has no float64. Use {option('dtype', 'float32')}, or the CPU.")
    repeats = {
        "dataset": np.arange(design.datasets or 1),
        "seed": options.seed_values(),
        "fold": np.arange(design.partition.folds),
    }
    runs = sum(v.size for v in grid.variants) * np.prod([*map(len, repeats.values())], dtype=object)
    limits.check_runs(runs)
    timeline = Timeline(options.eval_points(runs), options.unit)

    @functools.cache
    def arrange(design: Design, train_size: int | None, scale: str) -> Arranged:
        arranged = design.arrange(train_size, scale, options)
        drawn = design.draw.settings if design.draw else {}
        return arranged._replace(data=dataclasses.replace(arranged.data, draw_settings=drawn))

    rows = [arrange(v.design, v.train_size, v.scale) for v in grid.variants]
    configs = [_config(v, own.data, options) for v, own in zip(grid.variants, rows, strict=True)]
    monitors: list[Any] = [config.monitor for config in configs]
    scoring = _scoring(grid, options, monitors)
    if design.partition.held_out is None:  # A validation set judges all the draws alike.
        scoring = scoring._replace(draw_axes=_axes_of("draw", grid))
    prune_by = _prune_by(scoring, design, options, monitors[0]) if options.prune else None
    entries: list[Entry] = []
    for variant, arranged, config in zip(grid.variants, rows, configs, strict=True):
        request = Request(
            arranged.data,
            config,
            _grid(variant, config, repeats),
            options.duration,
            timeline.points,
            Devices(devices),
            options.layout,
            prune_by,
            spare_compiling or bool(options.grids),
            _blank_start(variant, grid.variants, arranged),
        )
        entries.append(Entry(variant, arranged, monitors[len(entries)], _job(variant, request)))
    plan = Plan(options, grid.axes, grid.notes, entries, repeats, timeline, scoring, devices)
    check_memory(plan, plan.result_bytes)
    return plan


def replan(plan: Plan, **changes: Any) -> Plan:
    """The same grid on the same rows, for another duration, other seeds or other points."""
    return make_plan(Expansion(plan.axes, plan.variants, plan.notes), plan.options.but(**changes))


def check_memory(plan: Plan, result_bytes: int) -> None:
    """Refuse a plan whose work would not fit in memory beside results of this size."""
    sizes = max((job.request.sizes for job in plan.jobs), key=lambda sizes: sizes.weights)
    limits.check_memory(result_bytes, sizes, bool(plan.options.own_probes))


def primer_of(variant: Variant, variants: Sequence[Variant]) -> tuple[Primer, int] | None:
    """What sets part of this variant's start, and the number of the variant that it reads."""
    primer = getattr(variant.learner.parts.model, "primer", None)
    number = primer and primer.solved_layer_for(variant, variants)
    return None if primer is None or number is None else (primer, number)


def _config(variant: Variant, data: Data, options: Options) -> StaticConfig:
    learner: Any = variant.learner
    batching = _batching(variant, data, options)
    blocks = 0 if data.block_of_row is None else int(data.block_of_row.max()) + 1
    observers = (*options.own_metrics.values(), *options.own_probes.values())
    shared: dict[str, Any] = {
        "learner": learner,
        "batching": batching,
        "splits": data.splits,
        "metrics": tuple(options.own_metrics.items()),
        "probes": tuple(options.own_probes.items()),
    }
    monitor: Any
    if options.kind == "method":
        monitor = ScoreMonitor(
            **shared, blocks=blocks, halves=variant.keep == "best" and blocks > 0
        )
    else:
        counts = variant.design.partition.counts(variant.train_size)
        monitor = MeanMonitor(**shared, counts=tuple(counts.values()))
        given = [*monitor.names, *options.own_probes]
        if twice := {name for name in given if given.count(name) > 1}:
            raise UsageError(
                f"Two things that are measured would both be {min(twice)}. Rename one."
            )
    with afresh(not all(map(is_shipped, observers))):
        monitor = monitor.with_observers(data)
    stop_early = bool(options.stop_early) and monitor.watches_weights
    return StaticConfig(learner, monitor, batching, stop_early, _CRITERIA.get(variant.keep), blocks)


def _batching(variant: Variant, data: Data, options: Options) -> Batching:
    design, asked = variant.design, (variant.batch_size, variant.train_size, options.order)
    size, counts = design.step_rows(*asked), design.partition.counts(variant.train_size)["train"]
    steps = {-(-count // size) if size else 1 for count in counts}
    period = max(steps) if options.unit == "step" else 1
    if design.draw:
        return Batching(size, draw=design.draw.example, period=period)
    order = options.order if size else "fixed"
    if variant.learner.sums_over_rows:
        return Batching(size, order, ragged=len(steps) > 1, period=period)
    short = design.batch_sizes(*asked)["train"][1:]
    return Batching(size, order, ragged=len(counts) > 1, short=short, period=period)


def _grid(variant: Variant, config: StaticConfig, repeats: dict[str, np.ndarray]) -> Grid:
    learner, batching = variant.learner, config.batching
    sets_rows = variant.design.partition.seed_sets_rows(variant.train_size)
    is_random = batching.order != "fixed" or batching.draw is not None or learner.is_random
    sets_batches = sets_rows or is_random
    differ = sets_batches or learner.seed_sets_start
    return Grid(variant.traced | repeats, sets_batches, differ, sets_rows)


def _job(variant: Variant, request: Request) -> Job | ExactJob:
    if not variant.is_exact:
        return Job(request)
    if variant.design.draw:
        raise UsageError(f"{option('optimizer', 'exact')} needs stored rows, not fresh draws.")
    parts = variant.learner.parts
    return ExactJob(request, parts.losses[0], parts.coding, parts.model.bias)


def _blank_start(variant: Variant, variants: list[Variant], own: Arranged) -> dict[str, np.ndarray]:
    primed = primer_of(variant, variants)
    return primed[0].blank(variant, len(own.preprocessing)) if primed else {}


def _scoring(grid: Expansion, options: Options, monitors: list[Any]) -> Scoring:
    """What the runs' score is called, and what ranks them."""
    design, numbers = grid.variants[0].design, [*options.own_metrics]
    if options.kind != "method":
        numbers = [n for n in monitors[0].quantities if all(n in m.quantities for m in monitors)]
    for name in options.own_probes:
        if all(getattr(monitor.probe_shapes[name], "shape", None) == () for monitor in monitors):
            numbers.append(name)
    if options.rank_by is not None:
        signed = (sign + name for name in numbers if name != "loss" for sign in ("", "-"))
        usual = {"method": ("score", "loss"), "objective": ("loss",)}.get(options.kind, ())
        if not (usual or numbers):
            raise UsageError(
                f"{option('rank_by')} needs a metric, or a probe that gives one number."
            )
        choose("rank_by", str(options.rank_by), dict.fromkeys((*usual, *signed)))
    if not isinstance(design, ModelDesign):
        if options.rank_by or options.kind == "algorithm":
            return Scoring("", options.rank_by or "", None)
        objectives = [name for name in grid.axes if name == "objective"]
        return Scoring("", "loss", None, (*objectives, *_axes_of("loss", grid)))
    name = "accuracy" if design.dataset.classes else "R²"
    if design.weights is not None:
        name = "balanced accuracy" if design.dataset.weights is None else f"weighted {name}"
    rank_by = options.rank_by or ("loss" if _has_one_own_loss(grid, design) else "score")
    return Scoring(name, rank_by, design.worst_by_block())


def _axes_of(function: str, grid: Expansion) -> tuple[str, ...]:
    """The axes, other than the learning rate, that reach this function of the user's."""
    routes = (route for variant in grid.variants for route in variant.learner.parts.routes)
    settings = {route.setting for route in routes if route.function == function}
    return tuple(name for name in grid.axes if name in settings - {"learning_rate"})


def _has_one_own_loss(grid: Expansion, design: ModelDesign) -> bool:
    """Whether this is a regression whose runs all have one loss of the user's, in one unit.

    That loss should then rank them. Under a pinball loss, say, R² would prefer a run that is still
    on its way to the quantile.
    """
    each = [variant.learner.parts for variant in grid.variants]
    loss, *others = {loss for parts in each for loss in parts.losses}
    routes = (route for parts in each for route in parts.routes)
    varies = any(r.function == "loss" and len(grid.axes.get(r.setting, ())) > 1 for r in routes)
    # A target is standardised by the rows that a run trains on, which changes the loss's unit.
    varies |= len({v.scale != "none" and (v.train_size,) for v in grid.variants}) > 1
    return not (design.dataset.classes or loss in LOSSES.values() or others or varies)


def _prune_by(scoring: Scoring, design: Design, options: Options, monitor: BaseMonitor) -> Pruning:
    """The curve on which settings are pruned."""
    if not scoring.rank_by:
        raise UsageError(
            f"Pruning needs {option('rank_by')}, to say which metric or probe is best."
        )
    name, sign = scoring.rank_by.lstrip("-"), scoring.sign
    apart = (*scoring.loss_axes, *scoring.draw_axes)
    if name in options.own_probes and name not in options.own_metrics:
        return Pruning(name, sign, apart)
    if "val" in monitor.splits:
        return Pruning(f"val_{name}", sign, apart)
    # Drawn data is measured on a sample that no run trains on, and an objective may have no more.
    if design.draw or options.kind != "method":
        return Pruning(f"train_{name}", sign, apart)
    raise UsageError("Pruning needs a validation set or folds, on which to judge settings.")
