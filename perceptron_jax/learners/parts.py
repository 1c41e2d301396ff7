"""The parts that a user chose for some runs, and which of their functions gets which setting."""

import dataclasses
from typing import Any, NamedTuple

from perceptron_jax.core.algorithm import Algorithm
from perceptron_jax.core.losses import Loss
from perceptron_jax.core.models import Perceptron
from perceptron_jax.core.objective import Objective
from perceptron_jax.core.optimizers import Optimizer, Schedule
from perceptron_jax.core.settings import Settings
from perceptron_jax.core.supervised import Coding

# The settings that a sweep applies itself. Any other needs a `Route` to have an effect.
COMMON_SETTINGS = ("learning_rate", "l2", "l1", "init_scale", "weight_decay", "method")


class Route(NamedTuple):
    """Says that one of a run's functions is given a setting.

    Attributes:
        function: "init", "apply", "loss", "step", "optimizer" or "draw"; or such as "metric top2"
            and "probe size".
        parameter: the function's own name for it.
        setting: its name among the run's traced numbers, or among the `options` of its parts.
    """

    function: str
    parameter: str
    setting: str


@dataclasses.dataclass(frozen=True)
class Parts:
    """A model with losses, or an objective, or an algorithm; and what goes around it.

    Attributes:
        losses: those that the setting `method` picks from by position. Runs that differ only in
            their loss share one compilation and every batch. The trick only reports its loss.
        optimizer: a factory of optax transformations, or None for the trick and for an algorithm.
        is_solved: a single layer is solved exactly, so the optimizer only stands in.
        schedule: gives a factor on the rate from the share of training done.
        averages: report the mean of the weights over all steps.
        counts_mistakes: keep the count that the probe `mistakes` gives.
        options: settings that cannot be traced, such as Booleans and counts, as (name, value).
    """

    model: Any = None
    losses: tuple[Loss, ...] = ()
    coding: Coding = dataclasses.field(default=Coding(0))
    objective: Objective | None = None
    algorithm: Algorithm | None = None
    optimizer: Optimizer | None = None
    is_solved: bool = False
    schedule: Schedule | None = None
    dtype: str = "float32"
    averages: bool = False
    counts_mistakes: bool = False
    options: tuple[tuple[str, Any], ...] = ()
    routes: tuple[Route, ...] = ()

    @property
    def is_trick(self) -> bool:
        return self.model is not None and self.optimizer is None

    @property
    def is_single_layer(self) -> bool:
        """Whether the model is a `Perceptron` with no hidden layer, and one rate."""
        model = self.model
        return isinstance(model, Perceptron) and not (model.hidden or model.scales_by_layer)

    def arguments(self, function: str, settings: Settings) -> dict[str, Any]:
        """The keyword arguments that the `routes` give to one of the run's functions."""
        known = dict(self.options) | settings
        return {r.parameter: known[r.setting] for r in self.routes if r.function == function}

    def applied(self, settings: Settings) -> Settings:
        """The settings that the sweep may apply. An objective that names `l2` applies it itself."""
        if self.algorithm is not None:
            return {}
        own = {r.setting for r in self.routes if r.function in ("init", "loss")}
        return {name: value for name, value in settings.items() if name not in own}
