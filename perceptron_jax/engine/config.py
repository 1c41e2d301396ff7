"""What a compiled program is specialised to."""

from typing import NamedTuple

from perceptron_jax.engine.contract import Learner, Monitor
from perceptron_jax.engine.tracing import Traced


class Batching(NamedTuple):
    """How a run's batches are made.

    Attributes:
        size: rows to a step, or 0 for all of them.
        order: of stored rows; one of `core.batches.ORDERS`.
        ragged: the folds differ in their steps, so the streams of a tile cannot all act alike.
        short: the sizes of any batches that are smaller than the rest. They are listed only for a
            learner that cannot be given padding, whose step is compiled once for each.
        draw: `(key, Data.draw_settings) -> Batch` of one fresh example, in place of stored rows.
        period: with a budget of steps, how many of them make an epoch. Otherwise 1.
    """

    size: int = 0
    order: str = "fixed"
    ragged: bool = False
    short: tuple[int, ...] = ()
    draw: Traced | None = None
    period: int = 1


class Criterion(NamedTuple):
    """The measurement, by name, whose least value picks the weights that a run reports."""

    name: str
    held_out: bool


class StaticConfig(NamedTuple):
    """Everything static about a run. One of these and one layout make one compiled program.

    Attributes:
        stop_early: freeze a run once it has diverged, or once no later step could move it.
        keep_least: if given, a run reports its best weights so far, and not its latest.
        bootstrap_blocks: into how many groups each fold's held-out errors are summed.
    """

    learner: Learner
    monitor: Monitor
    batching: Batching = Batching()
    stop_early: bool = False
    keep_least: Criterion | None = None
    bootstrap_blocks: int = 0

    @property
    def cross_fits(self) -> bool:
        """Whether epochs are chosen on held-out rows that must also give a fair score."""
        return bool(self.keep_least and self.keep_least.held_out and self.bootstrap_blocks)
