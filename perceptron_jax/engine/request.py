"""What a job is asked to do, whether the engine trains it or the exact solver solves it."""

import dataclasses
import functools

import numpy as np

from perceptron_jax.engine import limits, measure
from perceptron_jax.engine.config import StaticConfig
from perceptron_jax.engine.devices import Devices
from perceptron_jax.engine.grid import Grid
from perceptron_jax.engine.inputs import Problem
from perceptron_jax.engine.layout import Layout
from perceptron_jax.engine.plan import Sizes


@dataclasses.dataclass(eq=False)
class Request:
    """One static configuration over a grid.

    Attributes:
        shown: the epochs of the curves.
        layout: overrides the planned one.
        prune_by: the result by which settings are pruned, and 1 if it is to be high, else -1.
        spare_compiling: compiling is most of the wait, so XLA is asked to optimise less.
        start: the shapes of any parameters that `Job.run` is to be given for each fold.
    """

    problem: Problem
    config: StaticConfig
    grid: Grid
    epochs: int
    shown: np.ndarray
    devices: Devices
    layout: Layout | None = None
    prune_by: tuple[str, int] | None = None
    spare_compiling: bool = False
    start: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def sizes(self) -> Sizes:
        return limits.measure(self.problem.data, self.config, self.grid.distinct)

    def result_bytes(self, points: int) -> int:
        """The size of one run's results, with so many points to a curve."""
        numbers = self.sizes.weights + self.config.bootstrap_blocks
        return self.problem.data.itemsize * numbers + 64 + self._point_bytes * points

    @functools.cached_property
    def _point_bytes(self) -> int:
        config, data = self.config, self.problem.data
        probes = measure.probe_shapes(config)
        return data.itemsize * len(measure.mean_names(config, data)) + limits.size_in_bytes(probes)
