"""`vmap_last`: a `vmap` that keeps the mapped axis last in every intermediate value.

With the run axis last, each weight of 64 runs is one short vector, and a step of training is a
few vector instructions. `jax.vmap(f, in_axes=-1)` starts there but does not stay: as soon as a
per-run scalar meets an array, it moves the axis to the front, and every step pays for
transposes. This module walks the function's jaxpr and gives the common primitives a rule that
leaves the axis where it is. Any other primitive goes through `jax.vmap`, so every function
works, and a user's model, loss and optimizer get the layout without knowing of it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend import core

_ELEMENTWISE = frozenset(
    """abs add add_any and clamp convert_element_type copy cos div eq erf erfc exp expm1 ge gt
    integer_pow is_finite le log log1p logistic lt max min mul ne neg not one_minus_square or
    pow rsqrt select_n sign sin sqrt square stop_gradient sub tanh xor""".split()  # noqa: SIM905
)
# These name the axes that they act on, so one more axis at the end changes nothing.
_BY_AXIS = frozenset({"reduce_and", "reduce_max", "reduce_min", "reduce_or", "reduce_sum"})
# A contraction this short is cheaper as multiplications that fuse with their neighbours.
_SHORT = 4


class _Value(NamedTuple):
    array: Any
    mapped: bool


def vmap_last(function: Callable[..., Any]) -> Callable[..., Any]:
    """Map `function` over the last axis of every array in its arguments.

    That axis broadcasts: an array whose last axis has length 1 is shared, and so is a result
    that depends on shared arrays alone.
    """

    def mapped(*args: Any) -> Any:
        leaves = jax.tree.leaves(args)
        if all(leaf.shape[-1] == 1 for leaf in leaves):
            return jax.tree.map(_append_axis, function(*jax.tree.map(_drop_axis, args)))
        single = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[:-1], a.dtype), args)
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*single)
        inputs = [
            _Value(a, True) if a.shape[-1] > 1 else _Value(_drop_axis(a), False) for a in leaves
        ]
        outputs = [
            a if is_mapped else _append_axis(a) for a, is_mapped in _evaluate(program, inputs)
        ]
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return mapped


def transpose(array: Array, order: Sequence[int]) -> Array:
    """A reshape if only axes of length 1 move; as a transpose that would cost XLA a copy."""
    long_axes = [axis for axis in order if array.shape[axis] > 1]
    if long_axes == sorted(long_axes):
        return lax.reshape(array, [array.shape[axis] for axis in order])
    return lax.transpose(array, order)


def _drop_axis(array: Array) -> Array:
    return lax.squeeze(array, (array.ndim - 1,))


def _append_axis(array: Any) -> Array:
    return lax.expand_dims(array, (jnp.ndim(array),))


def _evaluate(program: Any, inputs: Sequence[_Value]) -> list[_Value]:
    jaxpr = program.jaxpr
    known = {var: _Value(c, False) for var, c in zip(jaxpr.constvars, program.consts, strict=True)}
    known.update(zip(jaxpr.invars, inputs, strict=True))

    def read(var: Any) -> _Value:
        return _Value(var.val, False) if isinstance(var, core.Literal) else known[var]

    for equation in jaxpr.eqns:
        results = _apply(equation, [read(var) for var in equation.invars])
        known.update(zip(equation.outvars, results, strict=True))
    return [read(var) for var in jaxpr.outvars]


def _apply(equation: Any, inputs: list[_Value]) -> list[_Value]:
    """One primitive on its inputs, with the mapped axis last in each result."""
    primitive, params = equation.primitive, equation.params
    if primitive.name == "jit":
        return _evaluate(params["jaxpr"], inputs)

    def bind(*arrays: Any) -> list[Array]:
        results = primitive.bind(*arrays, **primitive.get_bind_params(params))
        return results if primitive.multiple_results else [results]

    arrays = [value.array for value in inputs]
    if not any(value.mapped for value in inputs):
        return [_Value(result, False) for result in bind(*arrays)]

    lanes = next(value.array.shape[-1] for value in inputs if value.mapped)
    shape = (*equation.outvars[0].aval.shape, lanes) if equation.outvars else ()
    last = len(shape) - 1
    match primitive.name:
        case name if name in _ELEMENTWISE:
            results = bind(*(_broadcast(value, shape) for value in inputs))
        case name if name in _BY_AXIS:
            results = bind(*arrays)
        case "broadcast_in_dim":
            dimensions = (*params["broadcast_dimensions"], last)
            results = [lax.broadcast_in_dim(arrays[0], shape, dimensions)]
        case "reshape" | "squeeze" if (
            params.get("dimensions") is None or primitive.name == "squeeze"
        ):
            results = [lax.reshape(arrays[0], shape)]
        case "transpose":
            results = [transpose(arrays[0], (*params["permutation"], last))]
        case "slice" if params["strides"] is None:
            first, limit = params["start_indices"], params["limit_indices"]
            results = [lax.slice(arrays[0], (*first, 0), (*limit, lanes))]
        case "dot_general":
            product = _product(inputs[0], inputs[1], params)
            results = [product.astype(equation.outvars[0].aval.dtype)]
        case _:
            axes = [-1 if value.mapped else None for value in inputs]
            results = jax.vmap(bind, in_axes=axes, out_axes=-1)(*arrays)
    return [_Value(result, True) for result in results]


def _broadcast(value: _Value, shape: tuple[int, ...]) -> Array:
    """An operand of an elementwise primitive, which is a scalar or has the result's rank."""
    rank = jnp.ndim(value.array) - value.mapped
    dimensions = [*range(rank), len(shape) - 1] if value.mapped else range(rank)
    return lax.broadcast_in_dim(value.array, shape, dimensions)


def _product(left: _Value, right: _Value, params: dict[str, Any]) -> Array:
    """`dot_general`, as one wide product where an operand is shared, else multiply and sum."""
    contracted, batched = params["dimension_numbers"]
    free = [
        [axis for axis in range(jnp.ndim(value.array) - value.mapped) if axis not in (*c, *b)]
        for value, c, b in zip((left, right), contracted, batched, strict=True)
    ]
    length = math.prod(jnp.shape(left.array)[axis] for axis in contracted[0])
    common, a_free, b_free = len(batched[0]), len(free[0]), len(free[1])
    if length > _SHORT and not left.mapped:
        return lax.dot_general(left.array, right.array, (contracted, batched), params["precision"])
    if length > _SHORT and not right.mapped:
        swapped = (contracted[::-1], batched[::-1])
        product = lax.dot_general(right.array, left.array, swapped, params["precision"])
        ours, theirs = range(common, common + b_free), range(common + b_free, product.ndim - 1)
        return transpose(product, (*range(common), *theirs, *ours, product.ndim - 1))
    a, b = (
        transpose(array, (*c, *batch, *f, array.ndim - 1))
        for array, c, batch, f in zip(
            (value.array if value.mapped else _append_axis(value.array) for value in (left, right)),
            contracted, batched, free, strict=True,
        )
    )  # fmt: skip
    common += len(contracted[0])
    a = lax.expand_dims(a, range(common + a_free, common + a_free + b_free))
    b = lax.expand_dims(b, range(common, common + a_free))
    return (a * b).sum(range(len(contracted[0])))
