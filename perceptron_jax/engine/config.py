"""What a compiled program is specialised to."""

import contextlib
import dataclasses
from collections.abc import Iterator

import jax

from perceptron_jax.core.learner import Learner
from perceptron_jax.core.metrics import Metric
from perceptron_jax.core.optimizers import OPTIMIZERS
from perceptron_jax.core.probes import Probe

KEEPS = ("last", "average", "pocket", "best")


@dataclasses.dataclass(frozen=True)
class StaticConfig:
    """Everything static about a run. One of these and one layout make one compiled program.

    Attributes:
        batch_size: rows to a step, or 0 for all of them.
        keep: which weights a run reports; one of `KEEPS`.
        needs_objective: the optimizer calls the objective, so a batch must be in one piece.
        ragged: some folds take fewer steps to an epoch than others.
        bootstrap_blocks: into how many groups each fold's held-out errors are summed.
    """

    learner: Learner
    batch_size: int
    order: str
    keep: str
    stop_early: bool
    needs_objective: bool
    ragged: bool
    bootstrap_blocks: int
    metrics: tuple[tuple[str, Metric], ...] = ()
    probes: tuple[tuple[str, Probe], ...] = ()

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
    def cross_fits(self) -> bool:
        """Whether epochs are chosen on held-out rows that must also give a fair score."""
        return self.keep == "best" and self.bootstrap_blocks > 0

    @property
    def has_ties(self) -> bool:
        """Whether a row can have no loss and still move the weights, as at a margin of 0."""
        return any(loss.collapses for loss in self.learner.all_losses)


@contextlib.contextmanager
def precision(dtype: str) -> Iterator[None]:
    """A sweep's own precision, with no TF32 on a GPU, in this thread and for now alone."""
    with jax.enable_x64(dtype == "float64"), jax.default_matmul_precision("highest"):
        yield
