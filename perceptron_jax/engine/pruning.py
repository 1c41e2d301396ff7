"""Successive halving (Jamieson and Talwalkar 2016): settings that are behind stop at a rung."""

import math

import numpy as np

from perceptron_jax.engine.collect import Collector
from perceptron_jax.engine.grid import Grid
from perceptron_jax.engine.request import Pruning

# Each rung is this many times as late as the last, and keeps one setting in as many.
FACTOR = 3
# At least 4 settings of each family always go on. Of 48 or more, a rung keeps one in four.
_FEWEST, _MANY = 4, 48


def rungs(duration: int) -> list[int]:
    """The times at which runs are judged. The first only shows how fast they are improving."""
    return [math.ceil(duration / FACTOR**power) for power in (3, 2, 1)]


def survivors(merit: np.ndarray, earlier: np.ndarray, rungs_left: int) -> np.ndarray:
    """The positions of the settings that go on, from their merits now and at the last rung.

    Three places in four go to the leaders. The rest go to slow starters: those that would lead if
    they gained as much at each later rung as at this one.
    """
    places = max(math.ceil(len(merit) / (FACTOR + (len(merit) >= _MANY))), _FEWEST)
    with np.errstate(invalid="ignore"):
        promise = np.nan_to_num(merit + rungs_left * (merit - earlier), nan=-np.inf)
    leaders = np.argsort(-merit, kind="stable")[: places - places // 4]
    promise[leaders] = np.inf
    return np.sort(np.argsort(-promise, kind="stable")[:places])


class Pruner:
    """Which settings are still in the race. They compete only with those of their own family."""

    def __init__(self, grid: Grid, duration: int, by: Pruning) -> None:
        self._duration, self._by, self._last = duration, by, rungs(duration)[0]
        shape = grid.shape[: len(grid.settings)]
        self._alive = np.ones(math.prod(shape), bool)
        self._members = np.arange(grid.members).reshape(len(self._alive), -1)
        # A family is a value of the first axis, with a value of each axis that is kept apart.
        apart = [k for k, name in enumerate(grid.settings) if k == 0 or name in by.apart]
        settings = np.moveaxis(np.arange(len(self._alive)).reshape(shape), apart, range(len(apart)))
        self._families = settings.reshape(math.prod(shape[k] for k in apart), -1)

    def judge(self, collector: Collector, time: int) -> np.ndarray:
        """The members of the grid that go on from this rung."""
        curves = np.array([collector.at(self._by.name, at) for at in (time, self._last)])
        means = self._by.sign * curves.reshape(2, len(self._alive), -1).mean(2)
        (merit, earlier), self._last = np.nan_to_num(means, nan=-np.inf), time
        left = round(math.log(self._duration / time, FACTOR))
        for family in self._families:
            going = family[self._alive[family]]
            kept = going[survivors(merit[going], earlier[going], left)]
            self._alive[np.setdiff1d(going, kept)] = False
        return self._members[self._alive].ravel()
