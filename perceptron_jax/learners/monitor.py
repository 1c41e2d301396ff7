"""What every monitor shares: the user's metrics and probes, and knowing them by their traces."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perceptron_jax.core.metrics import Metric
from perceptron_jax.core.params import Params
from perceptron_jax.core.probes import Probe, Run
from perceptron_jax.core.settings import Settings
from perceptron_jax.engine.contract import TrainState
from perceptron_jax.engine.data import Data, Reader, Stream, open_reader
from perceptron_jax.engine.keys import to_raw
from perceptron_jax.engine.precision import precision
from perceptron_jax.engine.tile import Tile
from perceptron_jax.engine.tracing import Traced, trace
from perceptron_jax.errors import naming
from perceptron_jax.learners.learner import BaseLearner


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class BaseMonitor(abc.ABC):
    """What the three kinds of sweep share of the engine's `Monitor`.

    Two are equal if they measure the same of equal learners.

    Attributes:
        splits: those of "train", "val" and "test" that have rows.
        observers: the trace of each metric and probe, under a name such as "probe sharpness".
    """

    learner: BaseLearner
    splits: tuple[str, ...]
    metrics: tuple[tuple[str, Metric], ...] = ()
    probes: tuple[tuple[str, Probe], ...] = ()
    observers: tuple[tuple[str, Traced], ...] = ()

    @abc.abstractmethod
    def training_loss(
        self, data: Data, slab_rows: int, reader: Reader, settings: Settings, params: Params
    ) -> Array:
        """One run's mean loss on its training rows, which a probe may differentiate."""

    @abc.abstractmethod
    def try_metrics(self, data: Data, params: Params, reader: Reader, settings: Settings) -> Any:
        """Call the metrics as one run's measurement would."""

    @property
    @abc.abstractmethod
    def traits(self) -> tuple[Any, ...]:
        """Whatever decides its program, beside its learner, its splits and its observers."""

    def probe(self, tile: Tile, params: Params, state: TrainState) -> dict[str, Any]:
        of_run = functools.partial(self.probe_run, tile.data, tile.layout.slab_rows)
        return tile.layout.map(of_run)(params, state, tile.unordered_reader, tile.settings)

    def probe_run(
        self,
        data: Data,
        slab_rows: int,
        params: Params,
        state: TrainState,
        reader: Reader,
        settings: Settings,
    ) -> dict[str, Any]:
        """One run's probes, by name."""
        parts, labels = self.learner.parts, ("method", "objective", "algorithm")
        visible = {n: v for n, v in (dict(parts.options) | settings).items() if n not in labels}
        loss = functools.partial(self.training_loss, data, slab_rows, reader, settings)
        run = Run(params, state.optimizer_state, visible, loss, state.tally)
        found = {
            name: function(run, **parts.arguments(f"probe {name}", settings))
            for name, function in self.probes
        }
        return jax.tree.map(jnp.asarray, found)

    @property
    def probe_shapes(self) -> dict[str, Any]:
        return {name: tree for _, each in self.observers for name, tree in each.result[1].items()}

    def with_observers(self, data: Data) -> Self:
        """This monitor with a trace of each metric and probe. This also names any that fails."""

        def observe(alone: BaseMonitor, data: Data, settings: Settings, zero: Array) -> Any:
            state = self.learner.init(zero, settings)
            reader = open_reader(data, Stream(zero, zero, zero))
            measured = alone.metrics and alone.try_metrics(data, state.params, reader, settings)
            probed = alone.probe_run(data, data.rows, state.params, state, reader, settings)
            return measured, to_raw(probed)

        only = functools.partial(dataclasses.replace, self, metrics=(), probes=())
        each = {f"metric {metric[0]}": only(metrics=(metric,)) for metric in self.metrics}
        each |= {f"probe {probe[0]}": only(probes=(probe,)) for probe in self.probes}
        names, observers = ("method", *self.learner.shapes.numbers), {}
        arguments = data.first_fold(), dict.fromkeys(names, np.zeros((), data.dtype)), np.int32(0)
        for name, alone in each.items():
            with precision(data.dtype), naming(f"The {name}"):
                observers[name] = trace(functools.partial(observe, alone), *arguments)
        return dataclasses.replace(self, observers=tuple(observers.items()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseMonitor) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[Any, ...]:
        return self.learner, self.splits, self.observers, self.traits


def over_slabs(function: Callable[[Array], Any], count: int) -> Any:
    """The function's results for each slab, stacked. A derivative stores one slab at a time."""
    if count == 1:
        return jax.tree.map(lambda array: array[None], function(jnp.int32(0)))
    return jax.lax.map(jax.checkpoint(function), jnp.arange(count, dtype=jnp.int32))
