"""Dealing a job's tiles into waves, and its epochs into chunks. Only speed depends on either.

A wave is as many tiles as one call handles. Its size is bounded, so working memory does not grow
with the grid, and it has room to spare, so a few more tiles need no new program.
"""

from typing import NamedTuple

import numpy as np

from perceptron_jax.engine import plan
from perceptron_jax.engine.devices import Devices
from perceptron_jax.engine.layout import Layout
from perceptron_jax.engine.plan import Sizes

# After each call the host shows progress, saves, and hears Ctrl-C.
CALL_SECONDS = 0.5
_WAVE_BYTES = 2**22
# What a wave costs on the host, and how many times its estimate an unknown model may take.
_WAVE_SECONDS, _MARGIN = 2e-3, 8
# A job with long epochs is cut into this many chunks or more, so that a kill costs a small share.
_CHUNKS = 50
# An accelerator waits for the host after a block of epochs, which has up to so many steps.
_BLOCK_STEPS = 256
# A job this brief gains more from reusing a program than from one that fits it, if it loses little.
_BRIEF_SECONDS, _SPARE_SECONDS = 0.25, 0.025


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

    def seconds(self, sizes: Sizes, tiles: int, epochs: float) -> float:
        """About how long a CPU takes over so many tiles."""
        in_turn, waves = (-(-tiles // size) for size in (len(self.devices), self.tiles))
        return in_turn * epochs * plan.epoch_seconds(sizes, self.layout) + waves * _WAVE_SECONDS


def fitted(
    sizes: Sizes, devices: Devices, points: np.ndarray, run_bytes: int, given: Layout | None
) -> Waves:
    """Tiles and waves that suit this very grid, which is measured at the epochs `points`."""
    is_cpu = devices.platform == "cpu"
    with_history = sizes._replace(state_bytes=sizes.state_bytes + run_bytes)
    layout = given or (
        plan.for_cpu(sizes, len(devices))
        if is_cpu
        else plan.for_accelerator(with_history, len(devices), devices.memory())
    )
    tiles = layout.tiles(sizes.streams, sizes.members)
    devices, seconds = devices.at_most(tiles), _MARGIN * plan.epoch_seconds(sizes, layout)
    each = -(-tiles // len(devices))
    # A loop over tiles takes a third longer to compile, which only many brief tiles repay.
    has_loop = is_cpu and each > 6 and seconds * points[-1] < _MARGIN * 10 * _WAVE_SECONDS
    # Depths are few and far apart, so that a grid seldom outgrows its own in three waves.
    wanted = 1 if not has_loop else 8 if each <= 24 else 64 if each <= 192 else 512
    most = min(_WAVE_BYTES // (layout.lanes * run_bytes), int(CALL_SECONDS / seconds))
    depth = max(min(wanted, most), 1)
    seconds *= min(each, depth)
    if given is None and sizes.batch and seconds > CALL_SECONDS / 2:
        gathers, turns = -(-sizes.steps // layout.gather_steps), -(-each // depth) * int(points[-1])
        layout = layout._replace(epoch_chunks=min(-(-_CHUNKS // turns), gathers))
    if given is None and not is_cpu and layout.epoch_chunks == 1:
        spacing = int(np.diff(points, prepend=0).max())
        layout = layout._replace(block_epochs=max(min(_BLOCK_STEPS // sizes.steps, spacing, 25), 1))
    # The estimate is a CPU's. An accelerator may spend far longer launching small kernels.
    first_call = CALL_SECONDS / seconds * layout.epoch_chunks if is_cpu else 1
    return Waves(layout, devices, depth, first_call)


def choose(
    sizes: Sizes, devices: Devices, points: np.ndarray, run_bytes: int, given: Layout | None
) -> Waves:
    """For a brief job on a CPU, shapes that stay the same with other epochs, seeds or rates."""
    own = fitted(sizes, devices, points, run_bytes, given)
    is_local = devices.platform == "cpu" and not devices.spans_hosts
    runs = sizes.streams * sizes.members
    # Small tiles would each read a long table again, and many of them copy large states slowly.
    is_heavy = sizes.outgrows_cache or runs * sizes.weights * sizes.itemsize > _WAVE_BYTES
    if given or not is_local or runs == 1 or is_heavy:
        return own
    layout = plan.standard(sizes)
    depth = max(min(8, _WAVE_BYTES // 4 // (layout.lanes * run_bytes)), 1)
    first_call = CALL_SECONDS / (_MARGIN * depth * plan.epoch_seconds(sizes, layout))
    standard = Waves(layout, devices.at_most(4), depth, first_call)
    # A measurement takes about a third of an epoch.
    seconds, least = (
        each.seconds(sizes, each.layout.tiles(*sizes[:2]), points[-1] + len(points) / 3)
        for each in (standard, own)
    )
    return standard if seconds <= min(_BRIEF_SECONDS, least + _SPARE_SECONDS) else own


def narrowed(waves: Waves, sizes: Sizes, members: int) -> Waves:
    """The same waves, with tiles that so few members fill."""
    layout = plan.narrowed(waves.layout, sizes._replace(members=members), len(waves.devices))
    return waves._replace(layout=layout)
