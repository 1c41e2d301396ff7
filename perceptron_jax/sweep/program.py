"""`train.start` and `train.advance`, mapped over tiles, sharded over devices and compiled."""

import functools
from typing import Any, NamedTuple

import jax
from jax import Array, lax

from perceptron_jax import train
from perceptron_jax.batches import Data
from perceptron_jax.epoch import Recipe
from perceptron_jax.layout import Layout
from perceptron_jax.sweep.devices import EVERYWHERE, TILES, Devices


class Program(NamedTuple):
    """Two jitted functions on a wave of tiles, whose first axis is split among the devices."""

    start: Any
    advance: Any


@functools.lru_cache(maxsize=256)
def build(recipe: Recipe, layout: Layout, devices: Devices) -> Program:
    def start_wave(data: Data, course: train.Course, inputs: train.Inputs) -> train.State:
        return jax.vmap(functools.partial(train.start, recipe, layout, data, course))(inputs)

    def advance_wave(
        data: Data, course: train.Course, span: Array, inputs: train.Inputs, state: train.State
    ) -> train.State:
        # One tile after another, so that each stays in the cache for all its epochs.
        advance = functools.partial(train.advance, recipe, layout, data, course, span)
        return lax.map(lambda tile: advance(*tile), (inputs, state))

    def compiled(function: Any, shared: int, split: int, options: dict[str, Any]) -> Any:
        specs = (EVERYWHERE,) * shared + (TILES,) * split
        sharded = jax.shard_map(
            function, mesh=devices.mesh, in_specs=specs, out_specs=TILES, check_vma=False
        )
        return jax.jit(sharded, compiler_options=options)

    return Program(
        compiled(start_wave, 2, 1, {"xla_backend_optimization_level": 1}),
        compiled(advance_wave, 3, 2, _options(devices.platform, layout)),
    )


def _options(platform: str, layout: Layout) -> dict[str, Any]:
    """Compiler options for these programs alone."""
    if platform == "gpu":
        return {"xla_gpu_deterministic_ops": True}
    if platform != "cpu":
        return {}
    import json
    import os

    return {
        "xla_cpu_prefer_vector_width": 512,
        "xla_cpu_experimental_ynn_fusion_type": ""
        if layout.runs_last
        else "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
        **json.loads(os.environ.get("OPTS", "{}")),
    }
