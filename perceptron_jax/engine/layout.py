"""Where the runs of one tile sit in memory.

A tile is `streams` × `members` runs trained in step. The members of a stream see the same rows
in the same order, so they share each batch. Every array of a tile carries both axes, with
length 1 where its value is shared along one. An axis on which the whole tile has length 1 is
dropped during training, since XLA updates an array in place only if its shape never changes.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perceptron_jax.engine.keys import with_raw_keys
from perceptron_jax.engine.xla.lanes import vmap_last
from perceptron_jax.engine.xla.products import transpose


class Layout(NamedTuple):
    """The shape of a tile. It changes how fast a run is, never what it computes.

    Attributes:
        streams: how many sequences of batches the tile holds.
        members: how many runs share each.
        runs_last: arrays are [..., members, streams], which suits small steps. Otherwise they
            are [streams, members, ...], which suits large matrix products.
        gather_steps: how many batches are fetched at a time.
        slab_rows: how many rows a pass over the data takes at a time.
        fixed_loops: pad loops to a fixed length. A GPU reports to the host on every turn of a
            loop whose length it must compute.
        epoch_chunks: into how many pieces an epoch is cut, so that a long one can be saved partway.
        block_epochs: how many epochs pass between two looks at whether to go on, each of which
            makes a GPU wait for the host.
    """

    streams: int = 1
    members: int = 1
    runs_last: bool = False
    gather_steps: int = 1
    slab_rows: int = 1024
    fixed_loops: bool = False
    epoch_chunks: int = 1
    block_epochs: int = 1

    @property
    def lanes(self) -> int:
        return self.streams * self.members

    def tiles(self, streams: int, members: int) -> int:
        """How many it takes to cover a grid."""
        return -(-streams // self.streams) * -(-members // self.members)

    @property
    def rank(self) -> int:
        """How many axes of runs an array has during training."""
        return (self.streams > 1) + (self.members > 1)

    @property
    def own_axis(self) -> int:
        """Where the first axis of each run's own array is."""
        return 0 if self.runs_last else self.rank

    def map(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Turn a function of one run into a function of the tile."""
        function = with_raw_keys(function)
        for _ in range(self.rank):
            function = vmap_last(function) if self.runs_last else vmap_first(function)
        return function

    def share(self, array: Any) -> Array:
        """One value for all the runs."""
        return jnp.expand_dims(array, range(-self.rank, 0) if self.runs_last else range(self.rank))

    def arrange(self, tree: Any) -> Any:
        """From [streams, members, ...] to this layout."""

        def arrange(array: Array) -> Array:
            array = jnp.squeeze(array, self._dropped)
            order = (*range(self.rank, array.ndim), *reversed(range(self.rank)))
            return transpose(array, order) if self.runs_last else array

        return jax.tree.map(arrange, tree)

    def restore(self, tree: Any) -> Any:
        """The inverse of `arrange`, on the host, for arrays whose first axis runs over tiles."""

        def restore(array: np.ndarray) -> np.ndarray:
            if self.runs_last:
                array = np.moveaxis(array, range(-1, -1 - self.rank, -1), range(1, 1 + self.rank))
            return np.expand_dims(array, [axis + 1 for axis in self._dropped])

        return jax.tree.map(restore, tree)

    def pack(self, tree: Any) -> Any:
        """The inverse of `restore`."""

        def pack(array: np.ndarray) -> np.ndarray:
            array = np.squeeze(array, tuple(axis + 1 for axis in self._dropped))
            if self.runs_last:
                array = np.moveaxis(array, range(1, 1 + self.rank), range(-1, -1 - self.rank, -1))
            return np.ascontiguousarray(array)

        return jax.tree.map(pack, tree)

    def lift(self, scalars: Array, like: Array) -> Array:
        """Per-run scalars, ready to broadcast against the per-run arrays `like`."""
        return jnp.expand_dims(scalars, range(self.own_axis, self.own_axis + like.ndim - self.rank))

    def take(self, tree: Any, position: Array) -> Any:
        """`array[position]` for each run's arrays."""
        return jax.tree.map(
            lambda a: jax.lax.dynamic_index_in_dim(
                a, position, self.own_axis, keepdims=False, allow_negative_indices=False
            ),
            tree,
        )

    def select(self, chosen: Array, new: Any, old: Any) -> Any:
        """`new` for the chosen runs, `old` for the others.

        A value shared by runs that choose differently, such as Adam's step count, moves on.
        """

        def pick(a: Array, b: Array) -> Array:
            mask = self.lift(chosen, a)
            fits = jnp.broadcast_shapes(mask.shape, a.shape) == a.shape
            return jnp.where(mask, a, b) if fits else a

        return jax.tree.map(pick, new, old)

    @property
    def _dropped(self) -> tuple[int, ...]:
        return tuple(axis for axis, size in enumerate((self.streams, self.members)) if size == 1)


def cast_like(model: Any, tree: Any) -> Any:
    """`tree` with the shapes and types of `model`, as a loop's carry must keep."""
    return jax.tree.map(lambda m, a: jnp.broadcast_to(a, m.shape).astype(m.dtype), model, tree)


def vmap_first(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.vmap` over the first axis, which broadcasts as the last does in `vmap_last`."""

    def mapped(*args: Any) -> Any:
        leaves, structure = jax.tree.flatten(args)
        axes = [0 if leaf.shape[0] > 1 else None for leaf in leaves]
        leaves = [a if a.shape[0] > 1 else jax.lax.squeeze(a, (0,)) for a in leaves]
        size = max(
            leaf.shape[0] if axis == 0 else 1 for leaf, axis in zip(leaves, axes, strict=True)
        )

        def flat(*arrays: Array) -> Any:
            return function(*jax.tree.unflatten(structure, arrays))

        if size == 1:
            return jax.tree.map(lambda a: jnp.expand_dims(a, 0), flat(*leaves))
        return jax.vmap(flat, axes)(*leaves)

    return mapped
