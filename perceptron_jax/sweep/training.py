"""`Sweep`: a checked and planned call of `run_sweep`, and training it."""

import contextlib
import dataclasses
import functools
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np

from perceptron_jax.analysis.plateau import mark_plateaus
from perceptron_jax.analysis.ranking import Scoring
from perceptron_jax.api.runs import Findings, Runs
from perceptron_jax.core.losses import LOSSES
from perceptron_jax.core.tracing import afresh
from perceptron_jax.engine import limits, measure
from perceptron_jax.engine.checkpoint import Checkpointer
from perceptron_jax.engine.collect import Outcome
from perceptron_jax.engine.config import StaticConfig
from perceptron_jax.engine.devices import Devices
from perceptron_jax.engine.grid import Grid
from perceptron_jax.engine.job import Job, Snapshot
from perceptron_jax.engine.request import Request
from perceptron_jax.errors import UsageError, option
from perceptron_jax.exact.job import ExactJob
from perceptron_jax.names import CUT_SHORT, METRICS
from perceptron_jax.results import groups
from perceptron_jax.results.groups import Group
from perceptron_jax.runtime import cores
from perceptron_jax.sweep import examples, grids, variants
from perceptron_jax.sweep.design import Design, Preprocessing
from perceptron_jax.sweep.geometry import Geometry, examine
from perceptron_jax.sweep.options import Options
from perceptron_jax.sweep.routing import is_shipped
from perceptron_jax.sweep.variants import Variant
from perceptron_jax.tables import tails

_USUAL_STATE_BYTES = 2**26


class State(NamedTuple):
    """What lets runs train further: for each batch of seeds, each variant's last state."""

    epochs: int
    batches: list[tuple[np.ndarray, list[Snapshot | None]]]


class Sweep:
    """A grid on some data. Making one finds every mistake, and compiles nothing.

    Attributes:
        axes: those of the settings.
        state: after training, what `extend` goes on from.
        seconds: how long each stage took.
    """

    def __init__(self, design: Design, grid: variants.Expansion, is_refit: bool = False) -> None:
        self._is_refit = is_refit
        self.design, self.options = design, design.options
        self.axes, self.variants, self.notes = grid
        self.seeds = self.options.seed_values()
        self.devices = tuple(self.options.devices or jax.devices())
        if self.options.dtype == "float64" and self.devices[0].platform == "tpu":
            raise UsageError(f"A TPU has no float64. Use {option('dtype', 'float32')}, or the CPU.")
        x, y, stacked = design.dataset.x, design.dataset.y, design.examples.stacked
        self.repeats = {
            "dataset": np.arange(len(x) if stacked[0] else len(y) if stacked[1] else 1),
            "seed": self.seeds,
            "fold": np.arange(design.folds),
        }
        self.settings = sum(variant.size for variant in self.variants)
        self.runs = self.settings * len(self.seeds) * design.folds * len(self.repeats["dataset"])
        limits.check_runs(self.runs)
        self.eval_points = self.options.eval_points(self.runs)
        self.arranged = functools.cache(design.arrange)
        self.jobs = [self._job(variant) for variant in self.variants]
        self.check_memory(sum(job.request.grid.runs * job.run_bytes for job in self.jobs))
        self.state = State(0, [])
        self.checkpointer = Checkpointer(None)
        self.seconds: dict[str, float] = {}

    @classmethod
    def plan(cls, x: Any, y: Any, options: Options) -> "Sweep":
        began, rows = time.perf_counter(), examples.read(x, y, options)
        sweep = cls(Design.make(rows, options), grids.expand(options, rows))
        sweep.seconds["preparing"] = time.perf_counter() - began
        return sweep

    def but(self, **changes: Any) -> "Sweep":
        """The same grid on the same rows, for other epochs, seeds or points of the curves."""
        design = dataclasses.replace(self.design, options=self.options.but(**changes))
        return Sweep(design, variants.Expansion(self.axes, self.variants, self.notes))

    @property
    def classes(self) -> np.ndarray:
        return self.design.examples.labels

    @property
    def all_notes(self) -> list[str]:
        return [*self.design.dataset.notes, *self.notes]

    @property
    def is_union(self) -> bool:
        return bool(self.options.grids)

    @functools.cached_property
    def rank_by(self) -> str:
        """By default the score. But R² says little of a regression under the user's own loss.

        Under a pinball loss, say, it would prefer a run that is still on its way to the quantile.
        So that loss decides, if every run has the same one and measures it in the same unit.
        """
        learners = [variant.learner for variant in self.variants]
        loss, *others = {loss for learner in learners for loss in learner.all_losses}
        routes = (route for learner in learners for route in learner.routes)
        varies = any(r.function == "loss" and len(self.axes.get(r.setting, ())) > 1 for r in routes)
        # A target is standardised by the rows that a run trains on.
        varies |= len({v.scale != "none" and (v.train_size,) for v in self.variants}) > 1
        is_own = not self.design.dataset.classes and loss not in LOSSES.values()
        return self.options.rank_by or ("loss" if is_own and not (others or varies) else "score")

    @functools.cached_property
    def scoring(self) -> Scoring:
        design = self.design
        name = "accuracy" if design.dataset.classes else "R²"
        if design.weights is not None:
            name = "balanced accuracy" if design.dataset.weights is None else f"weighted {name}"
        return Scoring(name, self.rank_by, design.worst_by_block())

    @functools.cached_property
    def geometry(self) -> Geometry:
        return self._examine(None, self.variants[0].scale)

    def check_memory(self, result_bytes: int) -> None:
        sizes = max((job.request.sizes for job in self.jobs), key=lambda sizes: sizes.weights)
        limits.check_memory(result_bytes, sizes, bool(self.options.own_probes))

    def _job(self, variant: Variant) -> Job | ExactJob:
        problem, options = self.arranged(variant.train_size, variant.scale)[0], self.options
        batch_size, data = variant.batch_size, problem.data
        if (
            batch_size >= data.longest
            and options.order != "random"
            and not variant.learner.is_trick
        ):
            batch_size = 0
        steps = data.split and batch_size and -(-data.split.train_count // batch_size)
        config = StaticConfig(
            variant.learner,
            batch_size=min(batch_size, data.longest),
            order=options.order if batch_size else "fixed",
            keep=variant.keep,
            stop_early=bool(options.stop_early),
            ragged=bool(isinstance(steps, np.ndarray) and np.ptp(steps)),
            bootstrap_blocks=0 if data.block_of_row is None else int(data.block_of_row.max()) + 1,
            metrics=tuple(options.own_metrics.items()),
            probes=tuple(options.own_probes.items()),
        )
        sets_rows = self.design.seed_sets_rows(variant.train_size)
        sets_batches = sets_rows or config.order != "fixed" or variant.learner.is_random
        axes = variant.traced | self.repeats
        grid = Grid(axes, sets_batches, sets_batches or variant.learner.seed_sets_start, sets_rows)
        sign = -1 if self.rank_by == "loss" or self.rank_by.startswith("-") else 1
        with afresh(not all(is_shipped(f) for _, f in (*config.metrics, *config.probes))):
            config = measure.with_observers(config, data)
        request = Request(
            problem,
            config,
            grid,
            options.epochs,
            self.eval_points,
            Devices(self.devices),
            options.layout,
            prune_by=(f"val_{self.rank_by.lstrip('-')}", sign) if options.prune else None,
            spare_compiling=self._is_refit or self.is_union,
            start={}
            if tails.solved_layer_for(variant, self.variants) is None
            else tails.blank(variant, problem.folds),
        )
        return (ExactJob if variant.is_exact else Job)(request)

    def preprocessing(self, variant: Variant, seed: int, fold: int) -> Preprocessing:
        """What the training rows of the run with this seed and fold taught."""
        if self.design.seed_sets_rows(variant.train_size):
            fold += self.design.folds * self.seeds.tolist().index(seed)
        return self.arranged(variant.train_size, variant.scale)[1][fold]

    def train(
        self, progress: Any = None, resume: Sequence[Snapshot | None] | None = None, name: str = ""
    ) -> Runs:
        """Train every run. `progress` is as in `run_sweep`, and `name` prefixes the checkpoints."""
        began, keep_state = time.perf_counter(), self.options.keep_state
        state_bytes = _USUAL_STATE_BYTES if keep_state is None else 2**62 * keep_state
        work = sum(job.work for job in self.jobs)
        results = sum(job.request.grid.runs * job.run_bytes for job in self.jobs)
        found: list[Any] = [None] * len(self.jobs)
        snapshots = list(resume or found)
        with _naming_memory(), _reporter(progress) as report, _compiling(self.jobs) as ready:
            for number in ready:
                job, variant = self.jobs[number], self.variants[number]
                outcome, snapshots[number] = job.run(
                    functools.partial(_report, report, job.work / work),
                    self.checkpointer,
                    f"{name}{number}",
                    self._inseparable(variant),
                    snapshots[number],
                    state_bytes * job.request.grid.runs * job.run_bytes // results,
                    self._tails(variant, found),
                )
                found[number] = _group(variant, number, job, outcome)
        self.state = State(self.options.epochs, [(self.seeds, snapshots)])
        self.seconds["training"] = time.perf_counter() - began
        return self.runs_of(found)

    def runs_of(self, found: list[Group]) -> Runs:
        is_axis = {"dataset": any(self.design.examples.stacked), "fold": self.design.has_folds}
        repeats = {name: values for name, values in self.repeats.items() if is_axis.get(name, True)}
        return Runs(self.axes | repeats, self.eval_points, self.repeats, found, self)

    def conclude(self, runs: Runs) -> Findings:
        from perceptron_jax.tables.winner import summary

        return summary.conclude(self, runs)

    def extend(self, runs: Runs, changes: dict[str, Any]) -> Runs:
        from perceptron_jax.sweep import extension

        longer = extension.longer(self, changes)
        extension.check_same_code(self, longer)
        return extension.plan(longer, runs, self.state)()

    def _tails(self, variant: Variant, found: list[Group]) -> dict[str, np.ndarray] | None:
        if (number := tails.solved_layer_for(variant, self.variants)) is None:
            return None
        own, layers = (
            self.arranged(v.train_size, v.scale) for v in (variant, self.variants[number])
        )
        return tails.of_folds(variant, own, found[number], layers)

    def _inseparable(self, variant: Variant) -> Any:
        if self.options.inseparable is not None:
            folds = self.arranged(variant.train_size, variant.scale)[0].folds
            shape = (len(self.repeats["dataset"]), self.design.folds)
            return np.tile(np.broadcast_to(self.options.inseparable, shape), folds // shape[1])
        if not variant.learner.is_trick or any(self.design.examples.stacked):
            return False
        if variant.train_size is None:
            return self.geometry.inseparable
        return self._examine(variant.train_size, variant.scale).inseparable

    def _examine(self, train_size: int | None, scale: str) -> Geometry:
        return examine(self.design.examples.train, self.arranged(train_size, scale)[0])


@contextlib.contextmanager
def _compiling(jobs: list[Job | ExactJob]) -> Iterator[Iterator[int]]:
    """The jobs' numbers, each once it is compiled. Threads compile those to come.

    Solved layers come first, since a network may need their slopes, and then the largest.
    """
    order = sorted(range(len(jobs)), key=lambda n: (isinstance(jobs[n], Job), -jobs[n].work))
    if len(jobs) == 1:
        yield iter(order)
        return
    pool = ThreadPoolExecutor(min(cores(), 8))
    try:

        def compiled(number: int) -> int:
            jobs[number].compile()
            return number

        yield pool.map(compiled, order)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextlib.contextmanager
def _naming_memory() -> Iterator[None]:
    """The estimate of memory can fall short, and the allocator's own error names no remedy."""
    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        is_memory = re.search("RESOURCE_EXHAUSTED|Out of memory", str(error))
        if not (is_memory or isinstance(error, MemoryError)):
            raise
        raise UsageError(
            "This sweep ran out of memory. Use a smaller model or batch, or fewer seeds or values."
        ) from error


@contextlib.contextmanager
def _reporter(progress: Any) -> Iterator[Callable[[float], Any]]:
    if not progress or callable(progress):
        yield progress or (lambda share: None)
        return
    from tqdm import tqdm

    class Bar(tqdm):
        """tqdm's own lock is a semaphore between processes, which a quick exit would leak."""

    Bar.set_lock(threading.RLock())
    look = "{percentage:3.0f}% {bar:40} {elapsed}<{remaining}"
    hidden = None if progress == "terminal" else False
    with Bar(total=1 + 1e-6, disable=hidden, leave=False, bar_format=look) as bar:
        yield bar.update


def _report(progress: Callable[[float], Any], weight: float, share: float) -> None:
    progress(weight * share)


def _group(variant: Variant, number: int, job: Job | ExactJob, outcome: Outcome) -> Group:
    """The engine's arrays by name, with its axes of settings as one."""
    measured = sorted(outcome.final, key=lambda name: (*METRICS, name).index(name))
    status = outcome.status
    if not variant.refit:
        status = mark_plateaus(status, outcome.curves.get("val_loss"), job.request.shown)
    trees: dict[str, Any] = {"status": status, "epochs_run": outcome.epochs_run}
    trees |= {name: outcome.final[name] for name in measured if name != "params"}
    curves = _ended(outcome, job.request.shown)
    trees |= {f"curves/{name}": curves[name] for name in measured}
    trees |= {"params": outcome.params, "held_out": outcome.held_out}
    arrays, structures = dict[str, np.ndarray](), {}
    for name, tree in trees.items():
        leaves, structures[name] = groups.flatten(name, tree)
        arrays |= {
            n: a.reshape(variant.size, *a.shape[len(variant.traced) :]) for n, a in leaves.items()
        }
    learner = variant.learner
    # Among equals, prefer a method that gives probabilities, then one that keeps a margin.
    preference = {
        str(label): 3 if learner.is_trick else 2 if loss.collapses else 0 if loss.link else 1
        for label, loss in zip(variant.traced["method"], learner.all_losses, strict=True)
    }
    facts = {
        "variant": number,
        "weights": job.request.sizes.weights,
        "steps": job.request.sizes.steps,
        "seeds_differ": bool(job.request.grid.seeds_differ),
        "contends": variant.contends,
        "preference": preference,
    }
    return Group(variant.constants, variant.positions(), arrays, facts, structures)


def _ended(outcome: Outcome, epochs: np.ndarray) -> dict[str, Any]:
    """The curves, with NaN after a run diverged or was pruned. Left level, they show a plateau."""
    is_cut = np.isin(outcome.status, CUT_SHORT)
    if not is_cut.any():
        return outcome.curves
    is_after = is_cut[..., None] & (epochs > outcome.epochs_run[..., None])

    def end(curve: np.ndarray) -> np.ndarray:
        mask = np.expand_dims(is_after, tuple(range(is_after.ndim, curve.ndim)))
        return np.where(mask, np.nan, curve) if curve.dtype.kind == "f" else curve

    return jax.tree.map(end, outcome.curves)
