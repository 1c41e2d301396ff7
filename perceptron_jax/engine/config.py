"""What a compiled program is specialised to."""

import dataclasses
from typing import Any

from perceptron_jax.core.metrics import Metric
from perceptron_jax.core.optimizers import OPTIMIZERS, PROPORTIONAL
from perceptron_jax.core.probes import Probe
from perceptron_jax.core.traced_learner import TracedLearner
from perceptron_jax.core.tracing import Traced

KEEPS = ("last", "average", "pocket", "best")


@dataclasses.dataclass(frozen=True, eq=False)
class StaticConfig:
    """Everything static about a run. One of these and one layout make one compiled program.

    Two are equal if they compute the same, whichever Python functions they were made from.

    Attributes:
        batch_size: rows to a step, or 0 for all of them.
        keep: which weights a run reports; one of `KEEPS`.
        ragged: some folds take fewer steps to an epoch than others.
        bootstrap_blocks: into how many groups each fold's held-out errors are summed.
        observers: the trace of each metric and probe, by such as "probe sharpness".
    """

    learner: TracedLearner
    batch_size: int
    order: str
    keep: str
    stop_early: bool
    ragged: bool
    bootstrap_blocks: int
    metrics: tuple[tuple[str, Metric], ...] = ()
    probes: tuple[tuple[str, Probe], ...] = ()
    observers: tuple[tuple[str, Traced], ...] = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StaticConfig) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple[Any, ...]:
        fields = (value for name, value in vars(self).items() if name not in ("metrics", "probes"))
        return *fields, self.may_rest, self.rests_where_flat

    @property
    def may_rest(self) -> bool:
        """Whether weights that have come to rest can be known to stay there.

        A mean goes on moving, and a schedule, noise or an unknown optimizer may move them later.
        """
        learner = self.learner
        is_steady = learner.schedule is None and not learner.is_random
        is_known = learner.is_trick or (is_steady and learner.optimizer in OPTIMIZERS.values())
        return self.stop_early and is_known and not learner.averages

    @property
    def rests_where_flat(self) -> bool:
        """Whether a flat gradient is enough to show that no later step could move a run.

        Rows' gradients may cancel in their mean but not in a batch, and rounding may hide a
        gradient from which an adaptive optimizer would leap.
        """
        return self.learner.optimizer in PROPORTIONAL and not self.batch_size

    @property
    def cross_fits(self) -> bool:
        """Whether epochs are chosen on held-out rows that must also give a fair score."""
        return self.keep == "best" and self.bootstrap_blocks > 0

    @property
    def has_ties(self) -> bool:
        """Whether a row can have no loss and still move the weights, as at a margin of 0."""
        return any(loss.collapses for loss in self.learner.all_losses)
