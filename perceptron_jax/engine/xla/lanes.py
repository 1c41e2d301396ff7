"""`vmap_last`: a `vmap` that keeps the mapped axis last in every intermediate value.

With the run axis last, each weight of 64 runs is one short vector, and a step of training is a
few vector instructions. `jax.vmap(f, in_axes=-1)` starts there but does not stay: as soon as a
per-run scalar meets an array, it moves the axis to the front, and every step pays for
transposes. This module walks the function's jaxpr and gives the common primitives a rule that
leaves the axis where it is. Any other primitive goes through `jax.vmap`, so every function
works, and a user's model, loss and optimizer get the layout without knowing of it.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from perceptron_jax.engine.xla import jaxprs
from perceptron_jax.engine.xla.products import Value, layer_product, product, total, transpose

# These reductions list their axes by number, so an extra last axis needs no change to them.
_BY_AXIS = frozenset({"reduce_and", "reduce_max", "reduce_min", "reduce_or", "reduce_sum"})


def vmap_last(function: Callable[..., Any], differentiable: bool = False) -> Callable[..., Any]:
    """Map `function` over the last axis of every array in its arguments.

    An array whose last axis has length 1 is shared by all positions along the mapped axis. A result
    that depends only on shared arrays also has a last axis of length 1. Set `differentiable` if the
    mapped function will itself be differentiated, as a loss mapped over a batch is. Gradients that
    are taken inside `function` do not need it.
    """

    def mapped(*args: Any) -> Any:
        leaves = jax.tree.leaves(args)
        if all(leaf.shape[-1] == 1 for leaf in leaves):
            return jax.tree.map(_append_axis, function(*jax.tree.map(_drop_axis, args)))
        single = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[:-1], a.dtype), args)
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*single)
        if jaxprs.calls_python(program.jaxpr):
            return _plain_vmap_last(function, args)
        inputs = [
            Value(a, True) if a.shape[-1] > 1 else Value(_drop_axis(a), False) for a in leaves
        ]
        rule = functools.partial(_follow, differentiable=differentiable)
        opened = jaxprs.PLAIN_CALLS if differentiable else jaxprs.ALL_CALLS
        results = jaxprs.evaluate(program, inputs, rule, _constant, opened)
        outputs = [a if is_mapped else _append_axis(a) for a, is_mapped, _ in results]
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return mapped


def vmap_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.vmap` over rows, with the rows last inside so that small layers still vectorise.

    The function must give scalars. The result can be differentiated once, in reverse mode.
    """

    def mapped(*args: Any) -> Any:
        rows_last = jax.tree.map(lambda array: jnp.moveaxis(array, 0, -1), args)
        return vmap_last(function, differentiable=True)(*rows_last)

    return mapped


def _plain_vmap_last(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """Do what `vmap_last` does with a single `jax.vmap`, for a function that calls back to Python.

    `jax.vmap` knows when the branch that holds a callback must not run, and `equinox.error_if`
    relies on that. If the function were mapped one primitive at a time, the check would always
    fire.
    """
    leaves, structure = jax.tree.flatten(args)
    axes = [-1 if leaf.shape[-1] > 1 else None for leaf in leaves]
    leaves = [leaf if leaf.shape[-1] > 1 else _drop_axis(leaf) for leaf in leaves]
    return jax.vmap(lambda *flat: function(*jax.tree.unflatten(structure, flat)), axes, -1)(*leaves)


def _drop_axis(array: Array) -> Array:
    return lax.squeeze(array, (array.ndim - 1,))


def _append_axis(array: Any) -> Array:
    return lax.expand_dims(array, (jnp.ndim(array),))


def _constant(array: Any) -> Value:
    return Value(array, mapped=False, learned=jnp.ndim(array) > 0)


def _follow(equation: Any, inputs: list[Value], differentiable: bool) -> list[Value]:
    mapped, learned = any(v.mapped for v in inputs), any(v.learned for v in inputs)
    return [Value(a, mapped, learned) for a in _apply(equation, inputs, differentiable)]


def _apply(equation: Any, inputs: list[Value], differentiable: bool) -> list[Array]:
    """One primitive on its inputs, with the mapped axis last in each result."""
    primitive, params = equation.primitive, equation.params
    bind = functools.partial(jaxprs.bind, equation)
    arrays = [value.array for value in inputs]
    if not any(value.mapped for value in inputs):
        return bind(*arrays)

    lanes = next(value.array.shape[-1] for value in inputs if value.mapped)
    shape = (*equation.outvars[0].aval.shape, lanes) if equation.outvars else ()
    last = len(shape) - 1
    match primitive.name if jaxprs.is_ordinary(equation) else None:
        case name if name in jaxprs.ELEMENTWISE:
            return bind(*(_broadcast(value, shape) for value in inputs))
        case "reduce_sum" if not differentiable and jaxprs.is_precise(equation):
            return [total(arrays[0], params["axes"])]
        case name if name in _BY_AXIS:
            return bind(*arrays)
        case "concatenate" | "stack":
            shapes = [(*var.aval.shape, lanes) for var in equation.invars]
            return bind(*map(_broadcast, inputs, shapes))
        case "broadcast_in_dim":
            dimensions = (*params["broadcast_dimensions"], last)
            return [lax.broadcast_in_dim(arrays[0], shape, dimensions)]
        case "reshape" | "squeeze" if (
            params.get("dimensions") is None or primitive.name == "squeeze"
        ):
            return [lax.reshape(arrays[0], shape)]
        case "transpose":
            return [transpose(arrays[0], (*params["permutation"], last))]
        case "slice" if params["strides"] is None:
            first, limit = params["start_indices"], params["limit_indices"]
            return [lax.slice(arrays[0], (*first, 0), (*limit, lanes))]
        case "dot_general" if jaxprs.is_precise(equation):
            multiply = layer_product if differentiable else product
            result = multiply(
                inputs[0], inputs[1], params["dimension_numbers"], params["precision"]
            )
            return [result]
        case _:
            axes = [-1 if value.mapped else None for value in inputs]
            return jax.vmap(bind, in_axes=axes, out_axes=-1)(*arrays)


def _broadcast(value: Value, shape: tuple[int, ...]) -> Array:
    """Broadcast an elementwise operand, a scalar or an array of the result's rank, to `shape`."""
    rank = jnp.ndim(value.array) - value.mapped
    dimensions = [*range(rank), len(shape) - 1] if value.mapped else range(rank)
    return lax.broadcast_in_dim(value.array, shape, dimensions)
