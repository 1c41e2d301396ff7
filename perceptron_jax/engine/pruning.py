"""Successive halving (Jamieson and Talwalkar 2016): settings that are behind stop at a rung."""

import math

import numpy as np

from perceptron_jax.engine.collect import Collector
from perceptron_jax.engine.grid import Grid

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
    """Which settings are still in the race, by the result `name` times `sign`.

    Each value on the grid's first axis is a family, and settings compete only within their own.
    """

    def __init__(self, grid: Grid, duration: int, name: str, sign: int) -> None:
        self._duration, self._name, self._sign, self._last = (
            duration,
            name,
            sign,
            rungs(duration)[0],
        )
        self._alive = np.ones((grid.shape[0], math.prod(grid.shape[1 : len(grid.settings)])), bool)
        self._members = np.arange(grid.members).reshape(*self._alive.shape, -1)

    def judge(self, collector: Collector, time: int) -> np.ndarray:
        """The members of the grid that go on from this rung."""
        curves = np.array([collector.at(self._name, at) for at in (time, self._last)])
        means = self._sign * curves.reshape(2, *self._alive.shape, -1).mean(3)
        (merit, earlier), self._last = np.nan_to_num(means, nan=-np.inf), time
        left = round(math.log(self._duration / time, FACTOR))
        for family, own in enumerate(self._alive):
            going = np.flatnonzero(own)
            kept = going[survivors(merit[family, going], earlier[family, going], left)]
            own[np.setdiff1d(going, kept)] = False
        return self._members[self._alive].ravel()
