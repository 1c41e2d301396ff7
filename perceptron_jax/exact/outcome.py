"""Measuring solved runs with the engine's own passes, so that the results mean the same."""

import functools
from typing import Any

import jax
import numpy as np

from perceptron_jax.core.params import Params
from perceptron_jax.engine import program
from perceptron_jax.engine.collect import Records
from perceptron_jax.engine.contract import TrainState
from perceptron_jax.engine.convergence import ConvergenceState
from perceptron_jax.engine.data import Data, open_reader
from perceptron_jax.engine.devices import EVERYWHERE
from perceptron_jax.engine.layout import Layout
from perceptron_jax.engine.state import History, RunInputs
from perceptron_jax.engine.tile import Tile


@functools.lru_cache(maxsize=64)
def measurer(specification: program.Specification) -> Any:
    """A compiled function that measures one tile, whose arrays are [1, members, ...]."""
    config, layout, devices, level, structure, shapes = specification

    def measure(data: Data, inputs: RunInputs, params: Params) -> Any:
        inputs, params = layout.arrange((inputs, params))
        reader = layout.map(functools.partial(open_reader, data))(inputs.stream)
        tile = Tile(config, layout, data, reader, inputs.settings, inputs.seed)
        state = TrainState(params, (), None, None)
        return config.monitor.measure(tile, params), config.monitor.probe(tile, params, state)

    function = jax.jit(measure, compiler_options=program.options(devices.platform, level))
    arguments = program.abstract(jax.tree.unflatten(structure, shapes), devices, EVERYWHERE)
    return function.lower(*arguments).compile()


def records(
    layout: Layout, params: Params, measured: Any, iterations: np.ndarray, converged: np.ndarray
) -> Records:
    """The records of a measured tile's runs, whose history is one point and which never moved."""

    def by_run(array: np.ndarray) -> np.ndarray:
        own = array.shape[layout.rank :]
        return np.broadcast_to(array, (layout.members, *own))

    (sums, block_error), probes = jax.tree.map(by_run, jax.device_get(measured))
    history = jax.tree.map(lambda array: array[:, None], History(sums, probes))
    ending: Any = ConvergenceState._make([np.zeros(layout.members)] * len(ConvergenceState._fields))
    ending = ending._replace(stationary=converged.ravel(), time=iterations.ravel())
    return Records(jax.tree.map(lambda array: array[0], params), ending, history, block_error, None)
