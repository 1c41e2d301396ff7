"""Training in stages, and packing the runs that go on into fewer or narrower tiles between them.

A tile costs the same however many of its runs are frozen or pruned, until all of them are.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from perceptron_jax.engine import by_run, tuning, waves
from perceptron_jax.engine.collect import Collector
from perceptron_jax.engine.pruning import Pruner
from perceptron_jax.engine.runner import Runner, Tiles, join
from perceptron_jax.engine.state import TileState
from perceptron_jax.engine.tiling import Sizes


def train(
    runner: Runner,
    stops: list[int],
    begun: TileState | None,
    collector: Collector,
    pruner: Pruner | None,
    sizes: Sizes,
    recompiled: Callable[[waves.Waves], Runner],
) -> Iterator[Tiles]:
    """Train from the first of the times `stops` to the last, and give the results to `collector`.

    Unless runs were pruned, this yields the parts of their last state, for `by_run.gather`.
    """
    held: list[Tiles] = []
    end = stops[-1]
    for stage in itertools.pairwise(stops[:-1]):
        runs, begun = tiles = join(runner.train(stage, begun))
        live = (runs >= 0) & ~begun.run.convergence.frozen
        # As [tiles of streams, tiles of members, streams, members].
        grid = live.reshape(-(-runner.grid.streams // live.shape[1]), -1, *live.shape[1:])
        going = runner.members[grid.any((0, 2)).ravel()[: len(runner.members)]]
        left = end - stage[1]
        if not pruner:
            as_it_is = runner.waves.seconds(sizes, live.any((1, 2)).sum(), left)
            if (
                _cheapest(runner.waves, sizes, len(going), left)[1]
                >= tuning.PACKING_GAIN * as_it_is
            ):
                continue
        ended = _ended(runner, tiles, (stage[1], end))
        collector.add_tiles(ended, runs, pruned=live)
        # The frozen runs' curves are now complete, and the others will overwrite theirs.
        held = [by_run.gather([*held, Tiles(runs, ended._replace(run=begun.run))])]
        if pruner and not len(going := np.intersect1d(going, pruner.judge(collector, stage[1]))):
            runner.progress(left)
            return
        plan = _cheapest(runner.waves, sizes, len(going), left)[0]
        runner = dataclasses.replace(
            runner if plan is runner.waves else recompiled(plan), members=going
        )
        begun = by_run.packed(held[0].state, runner)
    yield from () if pruner else held
    for tiles in runner.train((stops[-2], end), begun):
        collector.add_tiles(tiles.state, tiles.runs)
        if not pruner:
            yield tiles


def _cheapest(
    plan: waves.Waves, sizes: Sizes, members: int, duration: int
) -> tuple[waves.Waves, float]:
    """These waves or narrower ones, for so many members; and the seconds that they will take."""
    options = [(plan, 0.0)]
    if plan.devices.platform == "cpu" and members:
        options.append((waves.narrowed(plan, sizes, members), tuning.COMPILE_SECONDS))
    costs = [
        (own, extra + own.seconds(sizes, own.layout.tiles(sizes.streams, members), duration))
        for own, extra in options
    ]
    return min(costs, key=lambda cost: cost[1])


def _ended(runner: Runner, tiles: Tiles, span: tuple[int, int]) -> TileState:
    """The last state if every run froze now. That takes one measurement, and no training."""
    quiet = Runner(runner.program, runner.waves, runner.shared, runner.grid, runner.members)
    return join(quiet.train(span, by_run.freeze(tiles.state, True))).state
