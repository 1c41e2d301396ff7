"""How large a job is, and refusing one that is too large before anything is allocated."""

from typing import Any

import jax

from perceptron_jax.core import reference
from perceptron_jax.core.precision import precision
from perceptron_jax.engine.batches import Data
from perceptron_jax.engine.config import StaticConfig
from perceptron_jax.engine.grid import Grid
from perceptron_jax.engine.keys import to_raw
from perceptron_jax.engine.plan import Sizes
from perceptron_jax.errors import UsageError, option
from perceptron_jax.runtime import free_memory

MAX_RUNS = 50_000_000
MAX_EPOCHS = 1_000_000_000
MAX_POINTS = 1_000_000


def measure(data: Data, config: StaticConfig, grid: Grid) -> Sizes:
    leaves = jax.tree.leaves(config.learner.params)
    side = 0 if getattr(config.learner.model, "transposed", False) else -1
    units = sum(leaf.shape[side] for leaf in leaves if leaf.ndim > 1)
    return Sizes(
        streams=grid.streams,
        members=grid.members,
        rows=data.rows,
        longest=data.longest,
        features=data.example.size,
        batch=config.batch_size,
        weights=sum(leaf.size for leaf in leaves),
        units=max(units, config.learner.outputs),
        itemsize=data.itemsize,
        needs_objective=config.learner.needs_objective and not config.batch_size,
    )


def state_bytes(config: StaticConfig, data: Data, grid: Grid) -> int:
    """The size of one run's weights, kept weights and optimizer state."""

    def init(number: jax.Array) -> Any:
        settings = dict.fromkeys(grid.settings, number)
        state = reference.init_state(config.learner, 0, data.example.size, settings)
        return to_raw((state, state.params if config.keep in ("pocket", "best") else None))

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
    step_rows = sizes.rows if sizes.needs_objective else sizes.batch or min(sizes.rows, 128)
    needed = results + sizes.itemsize * (16 * sizes.weights + 4 * step_rows * sizes.units)
    if needed > 2**27 and needed > (free := free_memory()):
        remedy = "smaller probes" if has_probes else "narrower hidden layers"
        raise UsageError(
            f"This sweep needs about {needed / 2**30:,.1f} GiB of memory and {free / 2**30:,.1f} "
            f"GiB is free. Use fewer seeds or values, {remedy}, or fewer points to a curve "
            f"({option('eval_every')} or {option('eval_at')})."
        )
