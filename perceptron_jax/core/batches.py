"""Sources of batches: which rows, or which fresh draws, a run meets at each step, and its keys.

All of these are pure functions of the seed and the step. So a seed gives the same run on every
device, and any part of a run can be computed alone, with no random state to carry or to save. The
order of rows is integer arithmetic, because `jax.random.permutation` is a sort, and would cost
more than the training.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from perceptron_jax.errors import UsageError, choose

# `source(update, seed, number)` gives `update(batch, key)` for the step of that number. It takes
# the function, and does not give the batch, since an epoch's last batch may have another shape.
Source = Callable[[Callable[[Any, Array], Any], ArrayLike, Array], Any]

ORDERS = ("shuffle", "fixed", "random")

# A row is left untouched with probability 2^-rounds, which this makes negligible.
_ROUNDS = 24
# These are folded into a seed's key for the draws of training, and for the sample that measures
# them. They are large, so that neither key is among those that `init` splits from the same one.
_TRAINING_DRAWS, _SAMPLE_DRAWS = 2**31 - 1, 2**31 - 2


def stored(data: Any, batch_size: int, order: str) -> Source:
    """Passes over a tree of rows. Each epoch ends with a short batch, if rows are left over."""
    choose("order", order, dict.fromkeys(ORDERS))
    data = jax.tree.map(jnp.asarray, data, is_leaf=is_nested_numbers)
    rows = count_rows(data)
    size = effective_size(batch_size, rows, order)
    full_batches, left_over = divmod(rows, size or rows)

    def source(update: Callable[[Any, Array], Any], seed: ArrayLike, number: Array) -> Any:
        if not size:
            return update(data, as_key(step_key(seed, number, 0)))
        epoch, index = jnp.divmod(number, full_batches + (left_over > 0))

        def on(count: int) -> Any:
            chosen = row_at(order, index * size + jnp.arange(count), rows, seed, epoch)
            key = as_key(step_key(seed, epoch, index * size))
            return update(jax.tree.map(lambda array: array[chosen], data), key)

        if not left_over:
            return on(size)
        return jax.lax.cond(index < full_batches, lambda: on(size), lambda: on(left_over))

    return source


def drawn(draw: Callable[[Array], Any], size: int) -> Source:
    """Fresh examples at every step, from a function that gives one for a key."""

    def source(update: Callable[[Any, Array], Any], seed: ArrayLike, number: Array) -> Any:
        return update(draw_batch(draw, seed, number, size), as_key(step_key(seed, number, 0)))

    return source


def draw_batch(draw: Callable[[Array], Any], seed: ArrayLike, number: Array, size: int) -> Any:
    """The examples that the step of this number meets, with their rows first."""
    key = jax.random.fold_in(jax.random.fold_in(first_key(seed), _TRAINING_DRAWS), number)
    return jax.vmap(draw)(jax.random.split(key, size))


def draw_sample(draw: Callable[[Array], Any], size: int) -> Any:
    """Examples that no run trains on, and which are the same for every seed."""
    return jax.vmap(draw)(jax.random.split(jax.random.fold_in(first_key(0), _SAMPLE_DRAWS), size))


def effective_size(batch_size: int, rows: int, order: str) -> int:
    """The rows to a step, or 0 if every step sees them all, so that their order means nothing."""
    return 0 if batch_size >= rows and order != "random" else min(batch_size, rows)


def count_rows(data: Any) -> int:
    """The length of the first axis, which all the arrays of a tree must share."""
    shapes = [np.shape(leaf) for leaf in jax.tree.leaves(data, is_nested_numbers)]
    lengths = {shape[0] if shape else 0 for shape in shapes}
    if len(lengths) != 1 or 0 in lengths:
        raise UsageError(
            "Every array of the data needs the same number of rows, at least one, on its first "
            f"axis. Their shapes are {', '.join(map(str, shapes)) or 'missing'}."
        )
    return lengths.pop()


def is_nested_numbers(node: Any) -> bool:
    """Whether this is an array that is written as lists, and not a list of arrays."""
    if not isinstance(node, list):
        return False
    while isinstance(node, list | tuple) and node:
        node = node[0]
    return isinstance(node, int | float)


def first_key(seed: ArrayLike) -> Array:
    """The key of a run's `init`. Its kind is fixed, whatever JAX's default may be."""
    return jax.random.key(seed, impl="threefry2x32")


def step_key(seed: ArrayLike, epoch: ArrayLike, position: ArrayLike) -> Array:
    """The data of the key of the step that starts at this position of an epoch, as [..., 2]."""
    seed, epoch, position = (jnp.asarray(value, jnp.uint32) for value in (seed, epoch, position))
    return jnp.stack(jnp.broadcast_arrays(_hash(_hash(~seed) + epoch), position), -1)


def as_key(data: Array) -> Array:
    return jax.random.wrap_key_data(data, impl="threefry2x32")


def row_keys(key: Array, rows: int) -> Array:
    """A key for each row of a batch. Counting on from the step's key is cheaper than a split."""
    data = jax.random.key_data(key)
    counts = np.outer(np.arange(rows), np.arange(data.size) == data.size - 1).astype(np.uint32)
    return jax.random.wrap_key_data(data[None] + counts, impl=jax.random.key_impl(key))


def row_at(
    order: str, position: ArrayLike, rows: ArrayLike, seed: ArrayLike, epoch: ArrayLike
) -> Array:
    """The row visited at `position` (from 0 to `rows` − 1) of an epoch. Arguments broadcast."""
    position, rows, seed, epoch = (
        jnp.asarray(value, jnp.uint32) for value in (position, rows, seed, epoch)
    )
    if order != "fixed":
        key = _hash(_hash(seed) + epoch)
        if order == "random":
            position = _hash(_hash(position) ^ key) % rows
        else:
            position = _swap_or_not(position, rows, key)
    return position.astype(jnp.int32)


def _swap_or_not(position: Array, rows: Array, key: Array) -> Array:
    """The swap-or-not shuffle of Hoang, Morris and Rogaway (2012), a permutation of any size.

    Each round pairs every place p with (pivot − p) mod rows, and a coin swaps each pair or not.
    """
    shape = jnp.broadcast_shapes(position.shape, rows.shape, key.shape)
    rounds = np.arange(_ROUNDS, dtype=np.uint32).reshape(-1, *[1] * len(shape))
    salts = _hash(_hash(rounds) ^ jnp.expand_dims(key, range(rounds.ndim - key.ndim)))
    pivots = _hash(salts) % jnp.expand_dims(rows, range(rounds.ndim - rows.ndim))

    def swap(place: Array, draws: tuple[Array, Array]) -> tuple[Array, None]:
        pivot, salt = draws
        partner = jnp.where(place <= pivot, pivot - place, pivot + rows - place)
        heads = _hash(jnp.maximum(place, partner) ^ salt) >> 31 == 1
        return jnp.where(heads, partner, place), None

    return jax.lax.scan(swap, jnp.broadcast_to(position, shape), (pivots, salts))[0]


def _hash(value: Array | np.ndarray) -> Array:
    """Mix 32 bits, one to one: MurmurHash3's finaliser, after an offset so that 0 moves too."""
    value = mix_bits(value + np.uint32(0x9E3779B9))
    return jnp.asarray(value ^ value >> 16)


def mix_bits(value: Any) -> Any:
    """The two multiplications of MurmurHash3's finaliser, after which the high bits look random."""
    value = (value ^ value >> 16) * np.uint32(0x85EBCA6B)
    return (value ^ value >> 13) * np.uint32(0xC2B2AE35)
