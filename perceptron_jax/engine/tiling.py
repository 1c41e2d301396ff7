"""Choosing the shape of a tile from the sizes of the job. Only speed depends on the choice."""

from typing import NamedTuple

from perceptron_jax.engine import tuning
from perceptron_jax.engine.layout import Layout


class Sizes(NamedTuple):
    """What the choice rests on.

    Attributes:
        batch: rows to a step, or 0 for all of them.
        longest: the most rows that a fold trains on.
        weights: the number of parameters of one run.
        units: the number of its activations for one row.
        in_one_piece: the batch is all the rows, and cannot be cut into slabs.
        searches: each step also evaluates that batch many times, as a line search does.
        period: how many units of the job's duration make an epoch; above 1 if they are steps.
        state_bytes: what one run carries between steps, where the plan needs to know.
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
    in_one_piece: bool = False
    searches: bool = False
    period: int = 1
    state_bytes: int = 0

    @property
    def steps(self) -> int:
        return -(-self.longest // self.batch) if self.batch else 1

    @property
    def outgrows_cache(self) -> bool:
        """Whether each step reads a full batch that no core's own cache holds."""
        return (
            not self.batch and self.itemsize * self.rows * self.features > tuning.LARGE_BATCH_BYTES
        )

    @property
    def step_bytes(self) -> int:
        """What a step of one run keeps in the cache."""
        return self.itemsize * (self.weights + min(self.batch or self.rows, 256) * self.units)


def for_cpu(sizes: Sizes, cores: int) -> Layout:
    """Tiles that stay in one core's cache and fill its vector registers."""
    # A line search gets a tile to itself. Under `vmap` it would copy the rows for each run, and
    # every run would wait for the slowest.
    if sizes.searches:
        return _with_slabs(sizes, Layout(), tuning.CACHE_BYTES)
    # Putting the runs last lets them fill the vector registers, which pays where neither the rows
    # of a batch nor the inputs of a layer are enough to do so.
    if (sizes.batch or sizes.rows) < 16 and sizes.weights < min(2048, 64 * sizes.units):
        layout = _runs_last(sizes, cores)
        if (layout.streams if layout.streams > 1 else layout.members) >= 16:
            return layout
    return _runs_first(sizes, cores)


def standard(sizes: Sizes) -> Layout:
    """A small tile for one core, whose shape does not depend on the length of the grid."""

    def tile(lanes: int) -> Layout:
        streams, members = (lanes, 1) if sizes.members == 1 else (1, lanes)
        return for_cpu(sizes._replace(streams=streams, members=members), 1)

    step = (sizes.batch or sizes.rows) * sizes.weights
    if (widest := tile(16)).runs_last or step < 2**12:
        return widest
    return tile(8 if step < 2**14 else 1 if sizes.members == 1 else 4)


def narrowed(layout: Layout, sizes: Sizes, devices: int) -> Layout:
    """The same layout, for a grid that has lost members."""
    vector = (
        tuning.VECTOR_BYTES // sizes.itemsize if layout.runs_last and layout.streams == 1 else 1
    )
    members = _share(sizes.members, layout.members, _devices_for_members(sizes, devices), vector)
    return layout._replace(members=members)


def unit_seconds(sizes: Sizes, layout: Layout) -> float:
    """About how long a core takes over one tile's epoch, or step, to within a few times."""
    arithmetic = sizes.longest * (sizes.weights + 8 * sizes.units) * 4e-11
    updates = sizes.steps * sizes.weights * 1e-10
    reading = sizes.longest * (1e-8 * bool(sizes.batch) + sizes.features * 3e-10)
    launches = sizes.steps * (1e-7 if layout.runs_last or layout.lanes == 1 else 1e-6)
    epoch = layout.lanes * (arithmetic + updates) + layout.streams * reading + launches
    return epoch / sizes.period


def _runs_first(sizes: Sizes, cores: int) -> Layout:
    # Where reading a full batch takes longer than the arithmetic, one tile reads it for all the
    # runs, and XLA's threads share out its rows.
    is_thin = sizes.streams == 1 and sizes.members * sizes.units <= 16 and sizes.features >= 128
    if is_thin and sizes.outgrows_cache and sizes.rows * sizes.features <= 2**26:
        return Layout(1, sizes.members, slab_rows=sizes.rows)
    lanes = max(1, tuning.CACHE_BYTES // sizes.step_bytes, 256 // sizes.units)
    members = _share(sizes.members, lanes, _devices_for_members(sizes, cores))
    batches = tuning.CACHE_BYTES // (sizes.itemsize * (sizes.batch or sizes.rows) * sizes.features)
    streams = _share(sizes.streams, max(1, min(lanes // members, batches, 16)), cores)
    layout = _with_slabs(sizes, Layout(streams, members), tuning.CACHE_BYTES)
    # A small table is best taken whole: no rows are copied, and there is less to compile.
    is_small = sizes.rows <= min(2**14, 2**24 // _pass_bytes(sizes, layout))
    return layout._replace(slab_rows=sizes.rows) if is_small else layout


def _runs_last(sizes: Sizes, cores: int) -> Layout:
    vector = tuning.VECTOR_BYTES // sizes.itemsize
    lanes = vector * min(max(tuning.L1_CACHE_BYTES // sizes.step_bytes // vector, 1), 4)
    if sizes.members >= vector or sizes.streams < 4 * cores:
        streams = 1
        members = _share(sizes.members, lanes, _devices_for_members(sizes, cores), vector)
    else:
        members = sizes.members
        streams = _share(sizes.streams, vector * max(lanes // members // vector, 1), cores, vector)
    layout = _with_slabs(sizes, Layout(streams, members, runs_last=True), tuning.CACHE_BYTES)
    return layout._replace(slab_rows=_with_slabs(sizes, layout, tuning.SLAB_BYTES).slab_rows)


def for_accelerator(sizes: Sizes, devices: int, memory: int) -> Layout:
    """As many runs at once as fit in a share of the device's `memory` (bytes)."""
    step_rows = sizes.batch or (sizes.rows if sizes.in_one_piece else min(sizes.rows, 4096))
    # A run holds its state twice, a gradient and an update, its activations, and its own batch.
    run_bytes = 2 * sizes.state_bytes + sizes.itemsize * (
        4 * sizes.weights + step_rows * (4 * sizes.units + sizes.features)
    )
    lanes = max(1, int(memory * tuning.TILE_SHARE_OF_MEMORY) // run_bytes)
    members = _share(sizes.members, lanes, _devices_for_members(sizes, devices))
    streams = _share(sizes.streams, max(1, lanes // members), devices)
    is_small_step = step_rows < 16 and step_rows * sizes.weights <= 1024
    layout = Layout(streams, members, runs_last=is_small_step, fixed_loops=True)
    return _with_slabs(sizes, layout, int(memory * tuning.PASS_SHARE_OF_MEMORY))


def _devices_for_members(sizes: Sizes, devices: int) -> int:
    """The devices take different streams if there are enough, and otherwise different members."""
    return devices if sizes.streams < devices else 1


def _with_slabs(sizes: Sizes, layout: Layout, budget: int) -> Layout:
    """Size the gathers and the slabs of a pass so that each takes about `budget` bytes."""
    row_bytes = _row_bytes(sizes, layout)
    gather_steps = _share(sizes.steps, max(1, budget // (row_bytes * max(sizes.batch, 1))))
    if sizes.period > 1:
        gather_steps = min(gather_steps, tuning.MOST_GATHERED_STEPS)
    slab_rows = _share(sizes.rows, max(128, budget // _pass_bytes(sizes, layout)))
    return layout._replace(
        gather_steps=gather_steps, slab_rows=sizes.rows if sizes.in_one_piece else slab_rows
    )


def _row_bytes(sizes: Sizes, layout: Layout) -> int:
    """One row of each stream, with its target and weight."""
    return sizes.itemsize * layout.streams * (sizes.features + 2)


def _pass_bytes(sizes: Sizes, layout: Layout) -> int:
    """What one row takes in a pass over the data."""
    activations = sizes.itemsize * layout.streams * layout.members * sizes.units
    return _row_bytes(sizes, layout) + activations


def _share(total: int, most: int, n_devices: int = 1, multiple: int = 1) -> int:
    """The size of equal pieces of `total`, about `most` at most, that `n_devices` share evenly."""
    pieces = -(-total // (most * n_devices)) * n_devices
    size = -(-total // pieces)
    return size if size < multiple // 2 else -(-size // multiple) * multiple
