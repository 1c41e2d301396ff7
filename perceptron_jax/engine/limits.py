"""How large a job is, and refusing one that is too large before anything is allocated."""

from typing import Any

import jax
import jax.numpy as jnp

from perceptron_jax.engine.config import StaticConfig
from perceptron_jax.engine.data import Data
from perceptron_jax.engine.grid import Grid
from perceptron_jax.engine.keys import to_raw
from perceptron_jax.engine.precision import precision
from perceptron_jax.engine.tiling import Sizes
from perceptron_jax.errors import UsageError, option
from perceptron_jax.runtime import free_memory

MAX_RUNS = 50_000_000
MAX_DURATION = 1_000_000_000
MAX_POINTS = 1_000_000


def state_bytes(config: StaticConfig, data: Data, grid: Grid) -> int:
    """The size of one run's weights, kept weights and optimizer state."""

    def init(number: jax.Array) -> Any:
        settings = dict.fromkeys(grid.settings, number)
        state = config.learner.init(jnp.uint32(0), settings)
        return to_raw((state, state.params if config.keep_least else None))

    with precision(data.dtype):
        return size_in_bytes(jax.eval_shape(init, jax.ShapeDtypeStruct((), data.dtype)))


def size_in_bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def check_runs(runs: int) -> None:
    if runs > MAX_RUNS:
        raise UsageError(
            f"This grid has {runs:,} runs, and the limit is {MAX_RUNS:,}. "
            "Use fewer seeds, folds or values."
        )


def check_memory(results: int, sizes: Sizes, has_probes: bool) -> None:
    """Refuse `results` bytes, and the work on runs of these sizes, if they cannot fit."""
    step_rows = sizes.rows if sizes.in_one_piece else sizes.batch or min(sizes.rows, 128)
    needed = results + sizes.itemsize * (16 * sizes.weights + 4 * step_rows * sizes.units)
    if needed > 2**27 and needed > (free := free_memory()):
        remedy = "smaller probes" if has_probes else "narrower hidden layers"
        raise UsageError(
            f"This sweep needs about {needed / 2**30:,.1f} GiB of memory and {free / 2**30:,.1f} "
            f"GiB is free. Use fewer seeds or values, {remedy}, or fewer points to a curve "
            f"({option('eval_every')} or {option('eval_at')})."
        )
