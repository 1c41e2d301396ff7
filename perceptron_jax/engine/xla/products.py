"""Sums and matrix products in the forms that XLA runs fastest.

A product can be computed in two ways. A true matrix product (`lax.dot_general`) is faster for wide
matrices. For thin ones, elementwise multiplications followed by a sum are faster, because XLA fuses
them with the neighbouring operations.

The "lanes" are the positions along the axis that `vmap_last` maps, such as runs or a batch's rows.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

# `UNROLLED` is the longest sum that LLVM unrolls. `total` splits a longer sum into stages of
# `_STAGE` terms, which is safely below that limit.
UNROLLED, _STAGE = 16, 8
# A product that sums this many terms or fewer is always done as multiplications and a sum.
_SHORT = 4
# `product` also avoids a true matrix product if the operand that all lanes share has fewer rows
# than this, or if fewer terms than this are summed.
_WIDE = 16


class Value(NamedTuple):
    """An array during `vmap_last`.

    Attributes:
        array: the array itself.
        mapped: whether its last axis runs over the lanes. If not, all lanes share it.
        learned: whether it depends on an array that the function closes over, as a hidden layer's
            activations depend on the weights.
    """

    array: Any
    mapped: bool
    learned: bool = False


def product(left: Value, right: Value, dimensions: Any, precision: Any) -> Array:
    """`lax.dot_general` with the lanes last."""
    shared = right if left.mapped else left
    length = _length(left, dimensions)
    # When XLA compiles a loop as one kernel, a true matrix product inside it becomes plain nested
    # loops, with no gain in speed. So use one only if it is too large for such a kernel.
    if shared.mapped or length <= _SHORT or min(jnp.size(shared.array) // length, length) < _WIDE:
        return total(*_terms(left, right, dimensions))
    return _wide(left, right, dimensions, precision)


def layer_product(left: Value, right: Value, dimensions: Any, precision: Any) -> Array:
    """The version of `product` for a function that is mapped over a batch and differentiated.

    Layers above the first use `_upper_layer`, whose gradient also keeps the batch axis last.
    """
    (left_axes, right_axes), batched = dimensions
    if left.mapped and left.array.shape[:-2] == (1,) and left_axes == (1,) and not batched[0]:
        # A module that expects batches is called on a batch of one row. Drop that axis for the
        # product, and restore it afterwards.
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
    """Transpose an array, by a reshape if only axes of length 1 move, which saves XLA a copy."""
    long_axes = [axis for axis in order if array.shape[axis] > 1]
    if long_axes == sorted(long_axes):
        return lax.reshape(array, [array.shape[axis] for axis in order])
    return lax.transpose(array, order)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _upper_layer(w: Array, x: Array, precision: Any) -> Array:
    """Multiply w [outputs, inputs] by x [inputs, batch], for a layer above the first.

    Unlike the first layer's input, `x` differs from run to run, and needs a gradient of its own.
    """
    if len(w) <= 2:
        return total(w[:, :, None] * x[None], (1,))
    return jnp.matmul(w, x, precision=precision)


def _upper_layer_forward(w: Array, x: Array, precision: Any) -> tuple[Array, tuple[Array, Array]]:
    return _upper_layer.fun(w, x, precision), (w, x)


def _upper_layer_backward(
    precision: Any, saved: tuple[Array, Array], grad: Array
) -> tuple[Array, Array]:
    """Compute the gradients of `_upper_layer`, with that of `x` directly as [inputs, batch].

    JAX's own rule computes [batch, inputs] and transposes it, which costs more than the product.
    """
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
    """A true matrix product of an operand that all lanes share with a mapped one, lanes last."""
    if right.mapped:
        return lax.dot_general(left.array, right.array, dimensions, precision)
    result = lax.dot_general(right.array, left.array, swapped(dimensions), precision)
    return unswap(result, right.array, dimensions, trailing=1)


def swapped(dimensions: Any) -> Any:
    """The dimension numbers of a product whose operands change places."""
    contracted, batched = dimensions
    return contracted[::-1], batched[::-1]


def unswap(result: Array, right: Array, dimensions: Any, trailing: int = 0) -> Array:
    """Reorder the axes of a `swapped` product's result to match the original product's.

    `right` is the original right operand. The last `trailing` axes stay last.
    """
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
    """Return the elementwise terms of `lax.dot_general`, and the axes to sum them over.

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
