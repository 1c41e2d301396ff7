"""Measuring solved runs with the engine's own passes, so that the results mean the same."""

import functools
from typing import Any

import jax
import numpy as np

from perceptron_jax.core.params import Params
from perceptron_jax.core.reference import TrainState
from perceptron_jax.engine import program
from perceptron_jax.engine.batches import Data, open_reader
from perceptron_jax.engine.convergence import ConvergenceState
from perceptron_jax.engine.devices import EVERYWHERE
from perceptron_jax.engine.layout import Layout
from perceptron_jax.engine.state import History, RunInputs, RunState, TileState
from perceptron_jax.engine.tile import Tile


@functools.lru_cache(maxsize=64)
def measurer(specification: program.Specification) -> Any:
    """A compiled function that measures one tile, whose arrays are [1, members, ...]."""
    config, layout, devices, level, structure, shapes = specification

    def measure(data: Data, inputs: RunInputs, params: Params) -> Any:
        inputs, params = layout.arrange((inputs, params))
        reader = layout.map(functools.partial(open_reader, data))(inputs.stream)
        tile = Tile(config, layout, data, reader, inputs.settings, inputs.seed)
        return tile.measure(params), tile.probe(params, ())

    function = jax.jit(measure, compiler_options=program.options(devices.platform, level))
    arguments = program.abstract(jax.tree.unflatten(structure, shapes), devices, EVERYWHERE)
    return function.lower(*arguments).compile()


def as_state(
    layout: Layout, params: Params, measured: Any, iterations: np.ndarray, converged: np.ndarray
) -> TileState:
    """A measured tile as a `Collector` takes it, with a history of one point."""
    lanes = (1, 1, layout.members)

    def spread(array: np.ndarray) -> np.ndarray:
        return np.broadcast_to(array, lanes + array.shape[layout.rank :])

    (sums, block_error), probes = jax.tree.map(spread, jax.device_get(measured))
    history = jax.tree.map(lambda array: array[:, :, :, None], History(sums, probes))
    ending: Any = ConvergenceState._make([np.zeros(lanes)] * len(ConvergenceState._fields))
    ending = ending._replace(
        stationary=converged.reshape(lanes), epochs_run=iterations.reshape(lanes)
    )
    train = TrainState(jax.tree.map(lambda array: array[None], params), (), None)
    return TileState(RunState(train, None, None, ending, None), history, block_error)
