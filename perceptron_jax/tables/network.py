"""A multilayer perceptron for tables, with its optimizer and a recipe that follows their size.

The smooth clipping, the learned scale of each input and the layers W·x / √inputs come from RealMLP
(Holzmüller, Grinsztajn and Steinwart 2024), and the periodic features of each number from
Gorishniy, Rubachev and Babenko (2022). It expects numbers scaled by `rows.scaling.fit_robust`.

Such a network is level wherever its inputs are clipped, and arbitrary beyond the rows that it saw.
So a linear path runs beside it. With c the numbers x clipped to the training range, the scores are

    network(c) + slope · (x − c) + slope · (gain * (c − clip(c, −3, 3))),

where `slope` is that of a single layer solved on the same rows. Outside the range, the scores
change as that layer's do. The last term serves the long tail of a skewed feature. Its `gain` is
learned from 0, because a line through the bulk of the rows is often far too steep for their tail.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from perceptron_jax.core import optimizers
from perceptron_jax.core.batches import mix_bits
from perceptron_jax.errors import UsageError

Params = dict[str, Array]

# The most that one run may spend, as its weights times the examples that it sees.
_MOST_WORK = 5e11
# The size up to which the network tells scaled numbers apart.
_CLIP = 3
# The parameters that are not trained: the training range, and the solved layer's slopes.
GIVEN = ("low", "high", "slope")


@dataclasses.dataclass(frozen=True)
class Tabular:
    """A network of SiLU units that sees each number both as it is and through learned waves.

    Attributes:
        numeric: the positions of the features that are numbers, and not indicators.
        hidden: the width of each hidden layer.
        waves: how many periodic features each number gives.
        frequency: the standard deviation of their frequencies at the start.
        dropout: the share of hidden units that `apply` silences when it is given a key.
    """

    numeric: tuple[int, ...] = ()
    hidden: tuple[int, ...] = (64, 64, 64)
    waves: int = 8
    frequency: float = 0.3
    dropout: float = 0.0

    saved_as: ClassVar[str] = "tabular"

    def __post_init__(self) -> None:
        for name in ("numeric", "hidden"):
            object.__setattr__(self, name, tuple(map(int, getattr(self, name))))
        if min(self.hidden, default=0) < 1:
            raise UsageError(f"Give at least one hidden width, each positive, not {self.hidden}.")
        if not 0 <= self.dropout < 1:
            raise UsageError(f"dropout must be at least 0 and below 1, not {self.dropout}.")

    @property
    def primer(self) -> Any:
        """What gives each fold its training range and slopes; see `sweep.plan.Primer`."""
        from perceptron_jax.tables import tails

        return tails

    def init(self, key: Array, features: int, outputs: int) -> Params:
        waves = (self.waves, len(self.numeric))
        widths = (features + math.prod(waves), *self.hidden)
        draws = {"frequency": (waves, self.frequency), "phase": (waves, 1.0)}
        draws |= {f"w{i}": ((b, a), 0.5) for i, (a, b) in enumerate(itertools.pairwise(widths))}
        # One draw serves every array, because each costs a tenth of a second to compile.
        ends = np.cumsum([math.prod(shape) for shape, _ in draws.values()])
        parts = jnp.split(jax.random.normal(key, (ends[-1],), jnp.float32), ends[:-1])
        params = {
            name: deviation * part.reshape(shape)
            for (name, (shape, deviation)), part in zip(draws.items(), parts, strict=True)
            if part.size
        }
        params |= {f"b{i}": jnp.zeros(width) for i, width in enumerate(self.hidden)}
        last = {"output": jnp.zeros((outputs, widths[-1])), "bias": jnp.zeros(outputs)}
        if self.numeric:  # Until a sweep puts a fold's own in their place, the path is off.
            ones = jnp.ones(len(self.numeric))
            params |= {"low": -1e4 * ones, "high": 1e4 * ones, "gain": 0 * ones}
            params["slope"] = jnp.zeros((outputs, len(self.numeric)))
        return params | last | {"scale": jnp.ones(widths[0])}

    def apply(
        self, params: Params, x: Float[Array, " features"], key: Array | None = None
    ) -> Float[Array, " outputs"]:
        chex.assert_rank(x, 1)
        if "slope" not in params:  # It has no numbers, or is from a folder of format 2.
            return self._network(params, x, key)
        low, high, slope = (jax.lax.stop_gradient(params[name]) for name in GIVEN)
        numeric, unbounded = np.array(self.numeric), jnp.full_like(x, jnp.inf)
        inside = jnp.clip(x, (-unbounded).at[numeric].set(low), unbounded.at[numeric].set(high))
        outside, tail = (x - inside)[numeric], (inside - jnp.clip(inside, -_CLIP, _CLIP))[numeric]
        return self._network(params, inside, key) + slope @ (outside + params["gain"] * tail)

    def _network(self, params: Params, x: Array, key: Array | None) -> Array:
        x = jnp.clip(x, -1e4, 1e4)  # Its square must not overflow.
        x = x * jax.lax.rsqrt(1 + jnp.square(x / _CLIP))
        if "phase" in params:
            turns = params["frequency"] * x[np.array(self.numeric)][None] + params["phase"]
            x = jnp.concatenate([x, wave(turns).reshape(-1) / 2])
        # Scaling the first layer's weights is cheaper than scaling every example.
        params = params | {"w0": params["w0"] * params["scale"][None]}
        for i in range(len(self.hidden)):
            x = jax.nn.silu((params[f"w{i}"] / len(x) ** 0.5) @ x + params[f"b{i}"])
            if key is not None and self.dropout:
                x = jnp.where(_kept(key, i, len(x), self.dropout), x / (1 - self.dropout), 0)
        return (params["output"] / len(x) ** 0.5) @ x + params["bias"]


def wave(turns: Array) -> Array:
    """−sin(2π·turns) to within 0.06, from two parabolas. A true sine triples the time of a step."""
    offset = turns - jnp.floor(turns) - 0.5
    return offset * (8 - 16 * jnp.abs(offset))


def _kept(key: Array, layer: int, units: int, dropout: float) -> Array:
    """Which units survive. MurmurHash3's mixing steps cost far less than `jax.random`'s bits."""
    bits = jax.random.key_data(key).sum(dtype=jnp.uint32)
    bits += (np.arange(units, dtype=np.uint32) + np.uint32(layer << 16)) * np.uint32(0x9E3779B1)
    return mix_bits(bits) >= np.uint32(dropout * 2**32)


def orthogonalise(matrix: Array) -> Array:
    """`matrix` with its singular values brought near each other, and a root mean square of 1.

    These are three of Muon's Newton–Schulz steps (Jordan and others 2024).
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    x = matrix * jax.lax.rsqrt(jnp.square(matrix).sum() + 1e-20)
    for _ in range(3):
        gram = x @ x.T
        x = (3.4445 * np.eye(len(x), dtype=x.dtype) - 4.775 * gram + 2.0315 * gram @ gram) @ x
    return x * jax.lax.rsqrt(jnp.square(x).mean() + 1e-20)


def optimizer(
    learning_rate: Array | float, matrix_decay: Array | float = 0.3, wave_rate: Array | float = 0.25
) -> optax.GradientTransformation:
    """Muon for the hidden layers' weights and Adam for the rest, each kind at its own rate.

    Args:
        learning_rate: the root mean square of a step of the hidden weights.
        matrix_decay: decoupled weight decay of the layers' matrices. Unlike a sweep's
            `weight_decay`, it spares the inputs' scales and the waves.
        wave_rate: the rate of frequencies and phases, as a multiple of `learning_rate`.
    """
    rates = {"scale": 3.75, "output": 1.25, "gain": 0.5, "frequency": wave_rate, "phase": wave_rate}

    def at_own_rates(updates: Any, _: Any) -> Params:
        return {
            name: update * rates.get(name, 1 if name[0] == "w" else 0.125)
            for name, update in updates.items()
        }

    def rule(name: str) -> str:
        return "fixed" if name in GIVEN else "muon" if name[0] == "w" else "adam"

    muon = optax.chain(
        optax.trace(0.9, nesterov=True),
        optax.stateless_with_tree_map(lambda update, _: orthogonalise(update)),
    )
    return optax.chain(
        optax.partition(
            {
                "muon": muon,
                "adam": optax.flatten(optax.scale_by_adam(b2=0.95)),
                "fixed": optax.set_to_zero(),
            },
            lambda params: {name: rule(name) for name in params},
        ),
        optax.add_decayed_weights(
            matrix_decay, lambda params: {name: name[0] in "wo" for name in params}
        ),
        optax.stateless(at_own_rates),
        optax.scale_by_learning_rate(learning_rate),
    )


schedule = optimizers.warmup_cosine


def recipe(rows: int, features: int, numeric: Sequence[int], classes: int) -> dict[str, Any]:
    """The keywords of `run_sweep` that train the network on five folds of a table.

    Args:
        rows: how many the table has.
        features: its number of columns once categories are one-hot.
        numeric: the positions of those that are numbers.
        classes: how many there are, or 0 in regression.
    """
    is_large = rows >= 10_000
    model = Tabular(
        numeric=tuple(numeric),
        hidden=(128 if is_large else 64,) * 3,
        waves=min(8, 512 // max(len(numeric), 1)),
        frequency=0.3 if classes else 0.6,
        dropout=(0.1 if is_large else 0.2) if classes else 0.02,
    )
    training = math.ceil(0.8 * rows)
    batches = math.ceil(training / (1024 if rows >= 100_000 else 512 if is_large else 256))
    # A long table needs fewer passes, a short one enough steps, and a wide one a limit on work.
    epochs = max(100 * min(1, (10_000 / rows) ** 0.5), 800 / batches)
    widths = (features + model.waves * len(numeric), *model.hidden, max(classes, 1))
    weights = sum(a * b for a, b in itertools.pairwise(widths))
    epochs = math.ceil(min(epochs, _MOST_WORK / (weights * training)))
    rate = 0.07 if is_large else 0.04
    return {
        "method": "softmax" if classes > 2 else "log" if classes else "mse",
        "model": model,
        "optimizer": optimizer,
        "schedule": schedule,
        "learning_rate": rate,
        # At the full rate, decay forgets the weights within a twentieth of training.
        "matrix_decay": float(f"{20 / (rate * max(epochs * batches, 800)):.2g}"),
        "wave_rate": 0.25 if classes else 1.0,
        # Batches of equal size leave no short, noisy one at the end of an epoch.
        "batch_size": math.ceil(training / batches),
        "epochs": epochs,
        "seeds": 1 if is_large else 3,
        "keep": "best",
    }
