"""Padding a small table to sizes that it shares with its neighbours, so that they share programs.

The true counts are traced, and no padded row is trained on or measured.
"""

import dataclasses
from typing import Any

import numpy as np

from perceptron_jax.engine.batches import NEVER_HELD_OUT, PADDING, Data, Split
from perceptron_jax.engine.config import StaticConfig
from perceptron_jax.engine.inputs import split_rows

# Past these sizes, the padding and its copy would cost more than the compiling that they save.
_MOST_ROWS, _MOST_BYTES = 4096, 2**22
# With more steps to an epoch than this, a few rows could change their number, so it is padded too.
_FEW_STEPS = 16


def shared_size(size: int) -> int:
    """The next of 4, 5, 6, 7, 8, 10, 12, 14, 16, 20 and so on. It adds less than a quarter."""
    unit = 1 << max((size - 1).bit_length() - 3, 0)
    return -(-size // unit) * unit


def pad(data: Data, config: StaticConfig) -> tuple[Data, StaticConfig]:
    """The same job, in shapes that a few rows more or fewer seldom change."""
    if data.rows > _MOST_ROWS or data.x.nbytes > _MOST_BYTES or any(data.stacked):
        return data, config
    rows, longest, true_size = shared_size(data.rows), shared_size(data.longest), None
    if config.batch_size:
        steps = -(-data.longest // config.batch_size)
        is_long, true_size = steps > _FEW_STEPS, np.array(config.batch_size, np.int32)
        padded = shared_size(config.batch_size)
        longest = (shared_size(steps) if is_long else steps) * padded
        config = dataclasses.replace(config, batch_size=padded, ragged=config.ragged or is_long)

    def longer(array: Any, size: int = rows, axis: int = 0, value: int | None = None) -> Any:
        if array is None:
            return None
        widths = [(0, (size - n) * (place == axis)) for place, n in enumerate(array.shape)]
        fill: Any = {"mode": "edge"} if value is None else {"constant_values": value}
        return np.pad(array, widths, **fill)

    old = data.split or split_rows(np.full(data.rows, NEVER_HELD_OUT), None)
    split = Split(
        longer(old.train_rows, longest, 1),
        old.train_count,
        longer(old.held_rows, shared_size(old.held_rows.shape[1]), 1, -1),
        longer(old.fold_of_row, value=PADDING),
        longer(old.trains, axis=1, value=0),
    )
    columns = {name: longer(getattr(data, name)) for name in ("x", "y", "weights", "block_of_row")}
    return dataclasses.replace(data, **columns, split=split, true_batch_size=true_size), config
