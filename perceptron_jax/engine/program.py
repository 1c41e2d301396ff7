"""`state.start` and `train.advance`, mapped over tiles, sharded over devices and compiled."""

import enum
import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax

from perceptron_jax.engine import train, tuning
from perceptron_jax.engine.config import StaticConfig
from perceptron_jax.engine.data import Data
from perceptron_jax.engine.devices import EVERYWHERE, TILES, Devices
from perceptron_jax.engine.layout import Layout
from perceptron_jax.engine.state import RunInputs, SharedInputs, TileState, start
from perceptron_jax.engine.xla.streamline import streamline


class Optimisation(enum.Enum):
    """How a CPU program trades time to compile against time to run."""

    NONE = enum.auto()  # a third of the compilation, and a run 15 times as long
    LIGHT = enum.auto()  # no slower than FULL on small, simple kernels
    FULL = enum.auto()


class Program(NamedTuple):
    """Two functions on a wave of tiles, whose first axis is split among the devices."""

    start: Any
    advance: Any
    devices: Devices


class Specification(NamedTuple):
    """All that a program depends on. `shapes` are the leaves of its data and its inputs."""

    config: StaticConfig
    layout: Layout
    devices: Devices
    optimisation: Optimisation
    structure: Any
    shapes: tuple[jax.ShapeDtypeStruct, ...]


def specify(
    config: StaticConfig,
    layout: Layout,
    devices: Devices,
    optimisation: Optimisation,
    arguments: tuple[Any, ...],
) -> Specification:
    leaves, structure = jax.tree.flatten(arguments)
    shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
    return Specification(config, layout, devices, optimisation, structure, shapes)


@functools.lru_cache(maxsize=64)
def compiled(specification: Specification) -> Program:
    """Only the latest programs outlive their jobs, so a loop over many shapes stays small."""
    if compiled.cache_info().misses % tuning.COMPILATIONS_BETWEEN_CLEARS == 0:
        jax.clear_caches()
    start, advance, devices = lower(specification)
    # A program that calls LAPACK gets one device. LAPACK waits for free threads, and would hang if
    # every thread were busy as a device.
    is_shared = devices.platform == "cpu" and len(devices) > 1
    if is_shared and any("@lapack_" in function.as_text() for function in (start, advance)):
        start, advance, devices = lower(specification._replace(devices=devices.at_most(1)))
    return Program(start.compile(), advance.compile(), devices)


def lower(specification: Specification, platform: str | None = None) -> Program:
    config, layout, devices, optimisation, structure, shapes = specification
    functions = _jitted(config, layout, devices, optimisation)
    *common, inputs = jax.tree.unflatten(structure, shapes)
    data, shared = abstract(common, devices, EVERYWHERE)
    bounds = np.zeros((len(inputs.seed), 2), np.int32)
    bounds, inputs = abstract((bounds, inputs), devices, TILES)
    start = functions.start.trace(data, shared, inputs)
    state = abstract(start.out_info, devices, TILES)
    advance = functions.advance.trace(data, shared, bounds, inputs, state)
    target = {"lowering_platforms": None if platform is None else (platform,)}
    return Program(start.lower(**target), advance.lower(**target), devices)


def abstract(tree: Any, devices: Devices, spec: Any) -> Any:
    """The shapes of arrays, as they will be placed."""
    sharding = devices.sharding(spec)
    return jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=sharding), tree)


def _jitted(
    config: StaticConfig, layout: Layout, devices: Devices, optimisation: Optimisation
) -> Program:
    def start_wave(data: Data, shared: SharedInputs, inputs: RunInputs) -> TileState:
        return jax.vmap(functools.partial(start, config, layout, data, shared))(inputs)

    def advance_wave(
        data: Data,
        shared: SharedInputs,
        bounds: Array,
        inputs: RunInputs,
        state: TileState,
    ) -> TileState:
        # One tile after another, so that each stays in the cache for all its epochs.
        advance: Any = functools.partial(train.advance, config, layout, data, shared)
        if devices.platform == "cpu" and optimisation is not Optimisation.NONE:
            advance = streamline(advance)
        return lax.map(lambda tile: advance(*tile), (bounds, inputs, state))

    def jitted(function: Any, specs: Any, effort: Optimisation, level: int, donated: Any) -> Any:
        if len(devices) > 1:
            function = jax.shard_map(
                function, mesh=devices.mesh, in_specs=specs, out_specs=TILES, check_vma=False
            )
        chosen = options(devices.platform, effort, level, layout.runs_last)
        # Left to itself, JAX would not split an empty array of the state as the next call expects.
        placed = devices.sharding(TILES)
        return jax.jit(
            function, out_shardings=placed, compiler_options=chosen, donate_argnums=donated
        )

    # The start is optimised lightly, or LLVM can spend seconds unrolling its random draws.
    lighter = Optimisation.LIGHT if optimisation is Optimisation.FULL else optimisation
    return Program(
        jitted(start_wave, (EVERYWHERE, EVERYWHERE, TILES), lighter, 1, ()),
        jitted(advance_wave, (EVERYWHERE, EVERYWHERE, *[TILES] * 3), optimisation, 2, (4,)),
        devices,
    )


def options(
    platform: str, optimisation: Optimisation, level: int = 2, runs_last: bool = False
) -> dict[str, Any]:
    """Compiler options for these programs alone.

    Do not add `xla_cpu_copy_insertion_use_region_analysis`, which would spare some copies. Before
    jax 0.12 it lets a loop overwrite its counter before an inner loop has read it.
    """
    if platform == "gpu":
        return {"xla_gpu_deterministic_ops": True}
    if platform != "cpu":
        return {}
    chosen = {
        # Level 3 unrolls a loop over 32 rows whole, and then fails to vectorise it.
        "xla_backend_optimization_level": 0 if optimisation is Optimisation.NONE else level,
        "xla_cpu_prefer_vector_width": 512,
        # Sums here are short already, and splitting them only adds slow kernels.
        "xla_disable_hlo_passes": "tree_reduction_rewriter",
        # YNNPACK has the best large products, but a call costs more than a whole small step.
        "xla_cpu_experimental_ynn_fusion_type": (
            "" if runs_last else "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
        ),
    }
    if optimisation is not Optimisation.FULL and jax.__version_info__ < (0, 11):
        # The older code generator is twice as quick, but does not vectorise Adam's square root.
        chosen |= {"xla_cpu_use_fusion_emitters": False, "xla_cpu_parallel_codegen_split_count": 1}
    return chosen
