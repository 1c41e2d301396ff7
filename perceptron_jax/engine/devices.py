"""The devices that a sweep runs on, and moving arrays to and from them across hosts."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding, make_single_device_sharding

# An array is either split among the devices along its first axis, or copied whole to each.
TILES, EVERYWHERE = PartitionSpec("tiles"), PartitionSpec()


@dataclasses.dataclass(frozen=True)
class Devices:
    """Devices of one kind, on this host or on several."""

    members: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self.members)

    @property
    def platform(self) -> str:
        return self.members[0].platform

    @property
    def spans_hosts(self) -> bool:
        return len({device.process_index for device in self.members}) > 1

    @functools.cached_property
    def mesh(self) -> Mesh:
        return Mesh(np.array(self.members), ("tiles",))

    def memory(self) -> int:
        """The bytes that the smallest of these accelerators may use."""
        return _least_memory(self)

    def at_most(self, count: int) -> "Devices":
        """Keep the first `count` devices. Across hosts keep all, since each host must take part."""
        return self if self.spans_hosts else Devices(self.members[:count])

    def sharding(self, spec: PartitionSpec) -> Sharding:
        if len(self) == 1:  # This spares the compiler its partitioning passes.
            return make_single_device_sharding(self.members[0])
        return NamedSharding(self.mesh, spec)

    def put(self, tree: Any, spec: PartitionSpec) -> Any:
        """Copy arrays to the devices, laid out by `spec`. Every host must hold them in full."""
        sharding = self.sharding(spec)
        if self.spans_hosts:
            return jax.tree.map(
                lambda a: jax.make_array_from_callback(a.shape, sharding, a.__getitem__), tree
            )
        if self.platform == "cpu" and spec == EVERYWHERE:
            tree = jax.tree.map(aligned, tree)
        return jax.device_put(tree, sharding)

    def get(self, tree: Any) -> Any:
        """Fetch arrays whole, on every host."""
        if self.spans_hosts:
            from jax.experimental import multihost_utils

            return multihost_utils.process_allgather(tree, tiled=True)
        return jax.device_get(tree)

    def agree(self, value: Any) -> Any:
        """The first host's value, on every host."""
        if not self.spans_hosts:
            return value
        value = np.asarray(value)
        is_first = self.members[0].process_index == jax.process_index()
        return self._combine(_total, value if is_first else np.zeros_like(value))

    def gather(self, value: Any) -> np.ndarray:
        """Every host's value, along a new first axis, on every host."""
        return self._combine(_each, np.asarray(value)) if self.spans_hosts else np.array([value])

    def _combine(self, function: Any, value: np.ndarray) -> np.ndarray:
        """Stack one value from each host, apply `function`, and give every host the result.

        This uses one device of each host, because `multihost_utils` would need every host to have
        the same number of devices.
        """
        leaders = Devices(tuple({d.process_index: d for d in self.members}.values()))
        stacked = jax.make_array_from_callback(
            (len(leaders), *value.shape), leaders.sharding(TILES), lambda index: value[None]
        )
        result = jax.jit(function, out_shardings=leaders.sharding(EVERYWHERE))(stacked)
        return np.asarray(result.addressable_data(0))


def _total(stacked: jax.Array) -> jax.Array:
    return stacked.sum(0, dtype=stacked.dtype)


def _each(stacked: jax.Array) -> jax.Array:
    return stacked


@functools.cache
def _least_memory(devices: Devices) -> int:
    """Find the smallest memory limit, in bytes, among the devices of all hosts.

    The result is cached so that the hosts communicate only on the first call. After that, each host
    can make a plan, or fail, without waiting for the others.
    """
    local = [d for d in devices.members if d.process_index == jax.process_index()]
    least = min((device.memory_stats() or {}).get("bytes_limit", 2**32) for device in local)
    return int(devices.gather(least >> 20).min()) << 20


def aligned(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """Return the array with its data at a 64-byte boundary, copying it if necessary.

    CPU devices share an array that is aligned so, where otherwise each would make its own copy. If
    `dtype` is given, the result is always a copy.
    """
    if dtype is None and array.flags.c_contiguous and array.ctypes.data % 64 == 0:
        return array
    dtype = np.dtype(dtype or array.dtype)
    size = array.size * dtype.itemsize
    space = np.empty(size + 64, np.uint8)
    moved = space[-space.ctypes.data % 64 :][:size].view(dtype).reshape(array.shape)
    moved[...] = array
    return moved
