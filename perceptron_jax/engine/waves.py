"""Dealing a job's tiles into waves, and its epochs into chunks. Only speed depends on either.

A wave is as many tiles as one call handles. Its size is bounded, so working memory does not grow
with the grid, and it has room to spare, so a few more tiles need no new program.
"""

from typing import NamedTuple

import numpy as np

from perceptron_jax.engine import tiling, tuning
from perceptron_jax.engine.devices import Devices
from perceptron_jax.engine.layout import Layout
from perceptron_jax.engine.tiling import Sizes


class Waves(NamedTuple):
    """The shape of a job's calls.

    Attributes:
        depth: how many tiles of a wave each device has room for.
        first_call: how many chunks to try in it. Later calls go by the time that it took.
    """

    layout: Layout
    devices: Devices
    depth: int
    first_call: float

    @property
    def tiles(self) -> int:
        return self.depth * len(self.devices)

    def seconds(self, sizes: Sizes, tiles: int, duration: float) -> float:
        """About how long a CPU takes over so many tiles."""
        in_turn, waves = (-(-tiles // size) for size in (len(self.devices), self.tiles))
        return (
            in_turn * duration * tiling.unit_seconds(sizes, self.layout)
            + waves * tuning.WAVE_SECONDS
        )


def fitted(
    sizes: Sizes, devices: Devices, points: np.ndarray, run_bytes: int, given: Layout | None
) -> Waves:
    """Tiles and waves that suit this very grid, which is measured at the times `points`."""
    is_cpu = devices.platform == "cpu"
    with_history = sizes._replace(state_bytes=sizes.state_bytes + run_bytes)
    layout = given or (
        tiling.for_cpu(sizes, len(devices))
        if is_cpu
        else tiling.for_accelerator(with_history, len(devices), devices.memory())
    )
    tiles = layout.tiles(sizes.streams, sizes.members)
    devices, seconds = (
        devices.at_most(tiles),
        tuning.ESTIMATE_MARGIN * tiling.unit_seconds(sizes, layout),
    )
    each = -(-tiles // len(devices))
    # A loop over tiles takes a third longer to compile, which only many brief tiles repay.
    has_loop = (
        is_cpu
        and each > 6
        and seconds * points[-1] < tuning.ESTIMATE_MARGIN * 10 * tuning.WAVE_SECONDS
    )
    # Only a few depths are used, far apart, so that a somewhat larger grid keeps its program.
    wanted = 1 if not has_loop else 8 if each <= 24 else 64 if each <= 192 else 512
    most = min(tuning.WAVE_BYTES // (layout.lanes * run_bytes), int(tuning.CALL_SECONDS / seconds))
    depth = max(min(wanted, most), 1)
    seconds *= min(each, depth)
    may_regroup = given is None and sizes.period == 1  # A budget of steps has a step to a chunk.
    if may_regroup and sizes.batch and seconds > tuning.CALL_SECONDS / 2:
        gathers, turns = -(-sizes.steps // layout.gather_steps), -(-each // depth) * int(points[-1])
        layout = layout._replace(epoch_chunks=min(-(-tuning.LEAST_CHUNKS // turns), gathers))
    if may_regroup and not is_cpu and layout.epoch_chunks == 1:
        spacing = int(np.diff(points, prepend=0).max())
        layout = layout._replace(
            block_epochs=max(
                min(tuning.BLOCK_STEPS // sizes.steps, spacing, tuning.BLOCK_EPOCHS), 1
            )
        )
    # The estimate is a CPU's. An accelerator may spend far longer launching small kernels.
    first_call = tuning.CALL_SECONDS / seconds * layout.epoch_chunks if is_cpu else 1
    return Waves(layout, devices, depth, first_call)


def choose(
    sizes: Sizes, devices: Devices, points: np.ndarray, run_bytes: int, given: Layout | None
) -> Waves:
    """For a brief job on a CPU, shapes that stay the same with other epochs, seeds or rates."""
    own = fitted(sizes, devices, points, run_bytes, given)
    is_local = devices.platform == "cpu" and not devices.spans_hosts
    runs = sizes.streams * sizes.members
    # The standard tile is small. That is slow if each tile must read a long table again, or if
    # the runs' states are large.
    is_heavy = sizes.outgrows_cache or runs * sizes.weights * sizes.itemsize > tuning.WAVE_BYTES
    if given or not is_local or runs == 1 or is_heavy:
        return own
    layout = tiling.standard(sizes)
    depth = max(min(8, tuning.WAVE_BYTES // 4 // (layout.lanes * run_bytes)), 1)
    first_call = tuning.CALL_SECONDS / (
        tuning.ESTIMATE_MARGIN * depth * tiling.unit_seconds(sizes, layout)
    )
    standard = Waves(layout, devices.at_most(4), depth, first_call)
    measuring = len(points) * sizes.period / 3  # A measurement takes about a third of an epoch.
    seconds, least = (
        each.seconds(sizes, each.layout.tiles(*sizes[:2]), points[-1] + measuring)
        for each in (standard, own)
    )
    return standard if seconds <= min(tuning.BRIEF_SECONDS, least + tuning.SPARE_SECONDS) else own


def narrowed(waves: Waves, sizes: Sizes, members: int) -> Waves:
    """The same waves, with tiles that so few members fill."""
    layout = tiling.narrowed(waves.layout, sizes._replace(members=members), len(waves.devices))
    return waves._replace(layout=layout)
