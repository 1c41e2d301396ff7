"""Sums and matrix products in the forms that XLA runs fastest.

A true product pays where the lanes form one wide matrix. A thin one is cheaper as
multiplications and a sum, which fuse with their neighbours.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

# The most terms of a sum that LLVM unrolls, and how many it unrolls with room to spare.
UNROLLED, _STAGE = 16, 8
# A contraction no longer than this is never worth a true product.
_SHORT = 4
# Nor, inside a small step, is one with fewer rows or terms than this.
_WIDE = 16


class Value(NamedTuple):
    """An array during `vmap_last`.

    Attributes:
        mapped: its last axis runs over the lanes.
        learned: it depends on what the function closes over, as activations do on weights.
    """

    array: Any
    mapped: bool
    learned: bool = False


def product(left: Value, right: Value, dimensions: Any, precision: Any) -> Array:
    """`lax.dot_general` with the lanes last."""
    shared = right if left.mapped else left
    length = _length(left, dimensions)
    # In a loop that XLA compiles whole, a true product is a plain nest of loops. It pays only
    # where it is large enough to keep its loop from being compiled so.
    if shared.mapped or length <= _SHORT or min(jnp.size(shared.array) // length, length) < _WIDE:
        return total(*_terms(left, right, dimensions))
    return _wide(left, right, dimensions, precision)


def layer_product(left: Value, right: Value, dimensions: Any, precision: Any) -> Array:
    """`product` over a batch. Above the first layer, the gradient keeps the batch last too."""
    (left_axes, right_axes), batched = dimensions
    if left.mapped and left.array.shape[:-2] == (1,) and left_axes == (1,) and not batched[0]:
        # A module that was written for batches is given a batch of one.
        row = left._replace(array=lax.squeeze(left.array, (0,)))
        return layer_product(row, right, (((0,), right_axes), batched), precision)[None]
    weights, axes, inputs = (right, right_axes, left) if left.mapped else (left, left_axes, right)
    is_layer = jnp.ndim(weights.array) == jnp.ndim(inputs.array) == 2 and len(axes) == 1
    if weights.mapped or _length(left, dimensions) <= _SHORT:
        return jnp.sum(*_terms(left, right, dimensions))
    if batched[0] or not is_layer or not inputs.learned:
        return _wide(left, right, dimensions, precision)
    matrix = weights.array if axes[0] == 1 else transpose(weights.array, (1, 0))
    return _upper_layer(matrix, inputs.array, precision)


def total(array: Array, axes: Sequence[int]) -> Array:
    """`array.sum(axes)`, where the last axis is not among them.

    On a CPU, LLVM vectorises such a sum across the lanes only if it can unroll it, and a long one
    runs several times slower. So a long one is done in stages of a few terms.
    """
    if math.prod(array.shape[axis] for axis in axes) <= UNROLLED or jax.default_backend() != "cpu":
        return array.sum(axes)
    *others, axis = sorted(axes)
    length = array.shape[axis]
    if length <= UNROLLED:
        return total(lax.optimization_barrier(array.sum(axis)), others)
    whole = length // _STAGE * _STAGE
    shape = (*array.shape[:axis], -1, _STAGE, *array.shape[axis + 1 :])
    stage = lax.slice_in_dim(array, 0, whole, axis=axis).reshape(shape).sum(axis + 1)
    result = total(lax.optimization_barrier(stage), axes)
    if whole < length:
        result += total(lax.slice_in_dim(array, whole, length, axis=axis), axes)
    return result


def transpose(array: Array, order: Any) -> Array:
    """A reshape if only axes of length 1 move; as a transpose that would cost XLA a copy."""
    long_axes = [axis for axis in order if array.shape[axis] > 1]
    if long_axes == sorted(long_axes):
        return lax.reshape(array, [array.shape[axis] for axis in order])
    return lax.transpose(array, order)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _upper_layer(w: Array, x: Array, precision: Any) -> Array:
    """w [outputs, inputs] times x [inputs, batch], where neither is shared among runs."""
    if len(w) <= 2:
        return total(w[:, :, None] * x[None], (1,))
    return jnp.matmul(w, x, precision=precision)


def _upper_layer_forward(w: Array, x: Array, precision: Any) -> tuple[Array, tuple[Array, Array]]:
    return _upper_layer.fun(w, x, precision), (w, x)


def _upper_layer_backward(
    precision: Any, saved: tuple[Array, Array], grad: Array
) -> tuple[Array, Array]:
    """JAX's own rule gives [batch, inputs] and transposes it, which costs more than the product."""
    w, x = saved
    if len(w) == 1:
        w_grad = (grad[:, None] * x[None]).sum(2)
    else:
        w_grad = lax.dot_general(grad, x, (((1,), (1,)), ((), ())), precision)
    if len(w) <= UNROLLED:
        return w_grad, total(w[:, :, None] * grad[:, None], (0,))
    return w_grad, jnp.matmul(w.T, grad, precision=precision)


_upper_layer.defvjp(_upper_layer_forward, _upper_layer_backward)


def _wide(left: Value, right: Value, dimensions: Any, precision: Any) -> Array:
    """A true product of a shared operand with a mapped one."""
    if right.mapped:
        return lax.dot_general(left.array, right.array, dimensions, precision)
    result = lax.dot_general(right.array, left.array, swapped(dimensions), precision)
    return unswap(result, right.array, dimensions, trailing=1)


def swapped(dimensions: Any) -> Any:
    """The dimension numbers of a product whose operands change places."""
    contracted, batched = dimensions
    return contracted[::-1], batched[::-1]


def unswap(result: Array, right: Array, dimensions: Any, trailing: int = 0) -> Array:
    """The result of a `swapped` product, in the original's order. `trailing` axes stay last."""
    contracted, batched = dimensions
    common, middle, end = len(batched[0]), right.ndim - len(contracted[1]), result.ndim - trailing
    order = (*range(common), *range(middle, end), *range(common, middle), *range(end, result.ndim))
    return transpose(result, order)


def _length(left: Value, dimensions: Any) -> int:
    return math.prod(jnp.shape(left.array)[axis] for axis in dimensions[0][0])


def _terms(left: Value, right: Value, dimensions: Any) -> tuple[Array, tuple[int, ...]]:
    a, b = (v.array if v.mapped else jnp.expand_dims(v.array, -1) for v in (left, right))
    return terms(a, b, dimensions, trailing=1)


def terms(
    left: Array, right: Array, dimensions: Any, trailing: int = 0
) -> tuple[Array, tuple[int, ...]]:
    """The terms of `lax.dot_general`, and the axes over which they add up to it.

    The last `trailing` axes of the operands broadcast against each other, and stay last.
    """
    arranged = []
    for array, contracted, batched in zip((left, right), *dimensions, strict=True):
        rest = [axis for axis in range(array.ndim) if axis not in (*contracted, *batched)]
        arranged.append(transpose(array, (*contracted, *batched, *rest)))
    a, b = arranged
    summed = len(dimensions[0][0])
    common = summed + len(dimensions[1][0])
    a_free, b_free = a.ndim - trailing - common, b.ndim - trailing - common
    a = lax.expand_dims(a, range(common + a_free, common + a_free + b_free))
    b = lax.expand_dims(b, range(common, common + a_free))
    return a * b, tuple(range(summed))
