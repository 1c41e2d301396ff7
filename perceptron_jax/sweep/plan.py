"""Choosing the shape of a tile from the sizes of the job. Only speed depends on the choice."""

from typing import NamedTuple

from perceptron_jax.layout import Layout

_KIB = 1024


class Sizes(NamedTuple):
    """What the choice rests on.

    Attributes:
        batch: rows to a step, or 0 for all of them.
        longest: the most rows that a fold trains on.
        weights: the number of parameters of one run.
        units: the number of its activations for one row.
        whole_batch: the optimizer must see a full batch in one piece.
    """

    streams: int
    members: int
    rows: int
    longest: int
    features: int
    batch: int
    weights: int
    units: int
    itemsize: int
    whole_batch: bool = False

    @property
    def steps(self) -> int:
        return -(-self.longest // self.batch) if self.batch else 1


def for_cpu(sizes: Sizes, cores: int) -> Layout:
    """Tiles that stay in one core's cache and fill its vector registers."""
    vector = 64 // sizes.itemsize
    step_rows = sizes.batch or sizes.rows
    runs_each = -(-sizes.streams * sizes.members // cores)
    run_bytes = sizes.itemsize * (sizes.weights + min(step_rows, 256) * sizes.units)
    runs_last = step_rows < 16 and sizes.weights <= 1024 and runs_each >= 8
    if runs_last:
        lanes = max(vector, min(4 * vector, 32 * _KIB // run_bytes // vector * vector))
        if sizes.members >= vector or sizes.streams < 8 * cores:
            streams, members = (
                1,
                _share(sizes.members, lanes, cores if sizes.streams < cores else 1, vector),
            )
        else:
            members = sizes.members
            streams = _share(
                sizes.streams, max(vector, lanes // members // vector * vector), cores, vector
            )
    else:
        lanes = max(1, 256 * _KIB // run_bytes, 256 // sizes.units)
        members = _share(sizes.members, lanes, cores if sizes.streams < cores else 1)
        streams = _share(sizes.streams, max(1, min(lanes // members, 16)), cores)
    return _with_blocks(sizes, Layout(streams, members, runs_last), 256 * _KIB)


def for_accelerator(sizes: Sizes, devices: int, memory: int) -> Layout:
    """As many runs at once as fit in a share of the device's `memory` (bytes)."""
    step_rows = sizes.batch or (sizes.rows if sizes.whole_batch else min(sizes.rows, 4096))
    # Weights, gradient, optimizer state and their copies; activations, and a batch of its own.
    run_bytes = sizes.itemsize * (
        12 * sizes.weights + step_rows * (4 * sizes.units + sizes.features)
    )
    lanes = max(1, memory // 4 // run_bytes)
    members = _share(sizes.members, lanes, devices if sizes.streams < devices else 1)
    streams = _share(sizes.streams, max(1, lanes // members), devices)
    layout = Layout(streams, members, step_rows < 16 and sizes.weights <= 1024, fixed_loops=True)
    return _with_blocks(sizes, layout, memory // 32)


def _with_blocks(sizes: Sizes, layout: Layout, budget: int) -> Layout:
    """Size the gathers and the blocks of a pass so that each takes about `budget` bytes."""
    row_bytes = sizes.itemsize * layout.streams * (sizes.features + 2)
    gather_steps = _share(sizes.steps, max(1, budget // (row_bytes * max(sizes.batch, 1))))
    pass_bytes = row_bytes + sizes.itemsize * layout.streams * layout.members * sizes.units
    fewest = 16 if layout.runs_last else 128
    block_rows = _share(sizes.rows, max(fewest, budget // pass_bytes))
    return layout._replace(
        gather_steps=gather_steps, block_rows=sizes.rows if sizes.whole_batch else block_rows
    )


def _share(total: int, most: int, hands: int = 1, multiple: int = 1) -> int:
    """The size of equal pieces of `total`, about `most` at most, that `hands` share evenly."""
    pieces = -(-total // (most * hands)) * hands
    size = -(-total // pieces)
    return size if size < multiple // 2 else -(-size // multiple) * multiple
