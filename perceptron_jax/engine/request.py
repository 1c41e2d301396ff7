"""What a job is asked to do, whether the engine trains it or the exact solver solves it."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import numpy as np

from perceptron_jax.engine import limits
from perceptron_jax.engine.config import StaticConfig
from perceptron_jax.engine.data import Data
from perceptron_jax.engine.devices import Devices
from perceptron_jax.engine.grid import Grid
from perceptron_jax.engine.layout import Layout
from perceptron_jax.engine.tiling import Sizes


class Pruning(NamedTuple):
    """The curve by which settings are pruned, and its sign: 1 if it is to be high, else −1.

    Attributes:
        apart: axes, beside the grid's first, across whose values settings do not compete.
    """

    name: str
    sign: int
    apart: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class Request:
    """One static configuration over a grid.

    Attributes:
        duration: the epochs to train for, or the steps if the budget is in steps. Every time that
            a job is given or gives is in that unit.
        shown: the times of the curves' points.
        layout: overrides the planned one.
        spare_compiling: compiling is most of the wait, so XLA is asked to optimise less.
        start: the shapes of any parameters that `Job.run` is to be given for each fold.
    """

    data: Data
    config: StaticConfig
    grid: Grid
    duration: int
    shown: np.ndarray
    devices: Devices
    layout: Layout | None = None
    prune_by: Pruning | None = None
    spare_compiling: bool = False
    start: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def sizes(self) -> Sizes:
        data, grid, (learner, _, batching, *_) = self.data, self.grid.distinct, self.config
        return Sizes(
            streams=grid.streams,
            members=grid.members,
            rows=data.rows,
            longest=data.longest,
            features=data.features,
            batch=batching.size,
            weights=max(sum(leaf.size for leaf in jax.tree.leaves(learner.params)), 1),
            units=learner.units,
            itemsize=data.itemsize,
            in_one_piece=not batching.size and (learner.searches or not learner.sums_over_rows),
            searches=learner.searches and not batching.size,
            period=batching.period,
        )

    def result_bytes(self, points: int) -> int:
        """The size of one run's results, with so many points to a curve."""
        numbers = self.sizes.weights + self.config.bootstrap_blocks
        return self.data.itemsize * numbers + 64 + self._point_bytes * points

    @functools.cached_property
    def _point_bytes(self) -> int:
        monitor = self.config.monitor
        return self.data.itemsize * len(monitor.names) + limits.size_in_bytes(monitor.probe_shapes)
