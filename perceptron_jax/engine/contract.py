"""All that the engine asks of what it trains: a `Learner` to step, and a `Monitor` to measure.

`learners/` has one of each for a model with a method, for an `Objective` and for an `Algorithm`.
Both are compared by what they compute, since they are part of the key of a compiled program.
"""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from jaxtyping import Array, Bool, Float, UInt32

from perceptron_jax.core.averaging import Average
from perceptron_jax.core.params import Params
from perceptron_jax.core.settings import Settings

if TYPE_CHECKING:
    from perceptron_jax.engine.state import RunState
    from perceptron_jax.engine.tile import Tile

# The data of a step's key, or None for a learner that draws no random numbers.
KeyData = UInt32[Array, " 2"] | None


class Batch(NamedTuple):
    """Rows, each with its share of the batch's mean. A row that only pads the batch has 0."""

    x: Any
    y: Any
    weight: Float[Array, " rows"]


class Clock(NamedTuple):
    """How many steps have been taken, and how many there are in all."""

    step: Array
    steps: Array


class TrainState(NamedTuple):
    """What a step changes.

    Attributes:
        params: the weights, or the whole state of an algorithm that has no optimizer.
        average: is there if the run reports other weights than its latest.
        tally: anything that the learner adds up over the rows that it meets.
    """

    params: Params
    optimizer_state: Any
    average: Average | None
    tally: Array | None

    @property
    def result(self) -> Params:
        return self.params if self.average is None else self.average.params


class Gradient(NamedTuple):
    """What some rows add to a step. Those of the pieces of a batch add up to that of the whole."""

    value: Array
    grads: Params
    tally: Array | None = None


class Learner(Hashable, Protocol):
    """An `Algorithm`, and the facts by which the engine plans its work. Methods are for one run."""

    @property
    def params(self) -> Params:
        """The shapes of `TrainState.params`."""

    @property
    def units(self) -> int:
        """About how many numbers it computes for each row."""

    @property
    def layers(self) -> int:
        """How many of its weights are matrices."""

    @property
    def is_random(self) -> bool:
        """Whether a step uses its key."""

    @property
    def is_plain(self) -> bool:
        """Whether a step only adds to the weights, so that XLA need not optimise it fully."""

    @property
    def sums_over_rows(self) -> bool:
        """Whether a step is a weighted sum over rows, so that a batch may be padded or cut up.

        Any other learner is given whole batches of real rows.
        """

    @property
    def searches(self) -> bool:
        """Whether a step evaluates its batch again and again, as a line search does."""

    def init(self, seed: Array, settings: Settings) -> TrainState: ...

    def step(
        self, state: TrainState, batch: Batch, key: KeyData, settings: Settings, clock: Clock
    ) -> TrainState: ...

    def gradient(
        self, params: Params, batch: Batch, key: KeyData, settings: Settings, pieces: int
    ) -> Gradient:
        """The first half of a step, on one of so many pieces of a batch that `sums_over_rows`."""

    def apply_gradient(
        self, state: TrainState, gradient: Gradient, settings: Settings, clock: Clock
    ) -> TrainState:
        """The second half of a step, for a learner that has an optimizer."""

    def init_optimizer(self, params: Params, settings: Settings) -> Any: ...


class Monitor(Hashable, Protocol):
    """How runs are measured, and when they may stop. Methods are for a whole tile."""

    @property
    def names(self) -> tuple[str, ...]:
        """Those of the numbers that `measure` gives, in their order."""

    @property
    def probe_shapes(self) -> dict[str, Any]:
        """The shapes of what `probe` gives for one run."""

    @property
    def needs_start(self) -> bool:
        """Whether a run's end is judged against its start, which must then be measured."""

    @property
    def watches_weights(self) -> bool:
        """Whether it means anything how far the weights move in an epoch."""

    @property
    def may_rest(self) -> bool:
        """Whether weights that have stopped moving can be shown to stay where they are."""

    @property
    def measures_resting(self) -> bool:
        """Whether `settle` needs a fresh measurement to show that."""

    def measure(
        self, tile: "Tile", params: Params, held_out: bool = False
    ) -> tuple[Array, Array | None]:
        """The numbers in `names`, and any held-out error by bootstrap block.

        With `held_out`, only the numbers of the held-out rows are wanted.
        """

    def probe(self, tile: "Tile", params: Params, state: TrainState) -> dict[str, Any]:
        """Arrays of any shape, by name. `params` are the weights that are reported."""

    def settle(
        self, tile: "Tile", run: "RunState", measured: Array, is_over: Array
    ) -> tuple[Bool[Array, "..."], Bool[Array, "..."]]:
        """Which runs are at a stationary point, and which of the resting ones may be frozen."""
