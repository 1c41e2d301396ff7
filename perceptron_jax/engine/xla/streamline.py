"""`streamline`: the same function, in the forms that XLA compiles best for a CPU.

XLA's choices suit large arrays. On the small ones of a training step it makes four poor ones,
which this transformation takes out of its hands. Results change by rounding alone.

1. It fuses a chain of cheap operations into each reader, even one that reads every element many
   times. Such a value is computed once, and held in memory.
2. It divides an array by a scalar element by element. Multiplying by the reciprocal spares two
   of Adam's three divisions.
3. It calls a library for every matrix product. A thin one is quicker as multiplications and a
   sum, and then its whole loop can be compiled as one kernel.
4. That library transposes a table on every step, to multiply it by a few columns. If the table
   comes `with_transpose`, that is used.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend import core
from jax.interpreters import mlir

from perceptron_jax.engine.xla import jaxprs, products

# A chain of this many operations is worth holding, if each element is read twice or more.
_CHAIN = 2
# A join or a staged sum of this many numbers vectorises only apart from the chain before it.
_LARGE = 2048
# A product is thin if one of its three sizes is no more than this, or if it has few terms.
_THIN, _FEW_TERMS = 4, 8192
# Against this many columns, transposing a table is a small part of the product.
_FEW_COLUMNS = 48
# An operand of up to this many numbers stays in the cache between readings.
_CACHED = 2**18
# XLA itself never computes these twice.
_COSTLY = frozenset({"div", "exp", "log", "log1p", "logistic", "rsqrt", "sqrt", "tanh"})
_VIEWS = frozenset({"broadcast_in_dim", "reshape", "squeeze", "transpose"})
# Loops and branches, with the parameter that holds their bodies.
_BODIES = {"while": "body_jaxpr", "scan": "jaxpr", "cond": "branches"}


@dataclasses.dataclass
class _Value:
    """An array, and what XLA will make of it.

    Attributes:
        cost: how many operations a reader repeats to get one element.
        equation: the view that it is of `source`, if it is one.
        twin: of a table or its transpose, a copy in which each column lies together in memory.
    """

    array: Any
    cost: int = 0
    equation: Any = None
    source: Any = None
    twin: Any = None

    def is_a(self, name: str) -> bool:
        return self.equation is not None and self.equation.primitive.name == name


_with_transpose = core.Primitive("with_transpose")
_with_transpose.def_abstract_eval(lambda table, transposed: table)
mlir.register_lowering(_with_transpose, lambda context, table, transposed: [table])


def with_transpose(table: Array, transposed: Array) -> Array:
    """`table`, whose transpose was made ahead of the loop that reads it. It is not square."""
    return _with_transpose.bind(table, transposed)


def streamline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Apply it last: what it returns is not meant to be differentiated or mapped."""

    def streamlined(*args: Any) -> Any:
        program, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        outputs = _run(program, *jax.tree.leaves(args))
        return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

    return streamlined


def _run(program: Any, *arrays: Array) -> list[Array]:
    return [v.array for v in jaxprs.evaluate(program, [*map(_Value, arrays)], _apply, _Value)]


def _rewritten(program: Any) -> Any:
    if isinstance(program, tuple):
        return tuple(map(_rewritten, program))
    return jax.make_jaxpr(lambda *arrays: _run(program, *arrays))(*program.in_avals)


def _apply(equation: Any, operands: list[_Value]) -> list[_Value]:
    name, is_ordinary = equation.primitive.name, jaxprs.is_ordinary(equation)
    if equation.primitive is _with_transpose:
        return [_Value(operands[0].array, twin=operands[1].array)]
    if is_ordinary and name == "dot_general" and jaxprs.is_precise(equation):
        return [_Value(_product(equation, *operands))]
    if is_ordinary and (name in jaxprs.ELEMENTWISE or name in _VIEWS):
        return [_elementwise(equation, operands)]
    if is_ordinary and name in ("concatenate", "optimization_barrier"):
        for value in operands:
            if jnp.size(value.array) >= _LARGE and (value.cost >= _CHAIN or name != "concatenate"):
                _hold(value)
    bodies = {key: _rewritten(equation.params[key])} if (key := _BODIES.get(name)) else {}
    results = jaxprs.bind(equation, *(value.array for value in operands), **bodies)
    # XLA fuses a gather too, and then fetches the rows anew for each reader.
    return [_Value(array, _CHAIN if name == "gather" else 0) for array in results]


def _elementwise(equation: Any, operands: list[_Value]) -> _Value:
    name, result = equation.primitive.name, equation.outvars[0].aval
    for value in operands:
        _hold_if_reread(value, result.size)
    arrays, cost = [value.array for value in operands], max(value.cost for value in operands)
    if name in _VIEWS:
        before, after = ([n for n in s if n > 1] for s in (jnp.shape(arrays[0]), result.shape))
        twin = operands[0].twin if name == "transpose" or before == after else None
        return _Value(jaxprs.bind(equation, *arrays)[0], cost, equation, arrays[0], twin)
    if name == "div" and jaxprs.is_precise(equation):
        divisor = operands[1]
        is_spread = divisor.is_a("broadcast_in_dim")
        distinct = divisor.source if is_spread else divisor.array
        if jnp.size(distinct) < result.size:
            inverse = lax.div(jnp.ones_like(distinct), distinct)
            inverse = jaxprs.bind(divisor.equation, inverse)[0] if is_spread else inverse
            return _Value(lax.mul(arrays[0], inverse), operands[0].cost + 1)
    return _Value(jaxprs.bind(equation, *arrays)[0], 0 if name in _COSTLY else cost + 1)


def _product(equation: Any, left: _Value, right: _Value) -> Array:
    dimensions = summed, common = equation.params["dimension_numbers"]
    length, count = (math.prod(left.array.shape[a] for a in axes[0]) for axes in (summed, common))
    rows, columns = (value.array.size // (length * count) for value in (left, right))
    is_contiguous = _ends_in(left, summed[0]) and _ends_in(right, summed[1])
    is_long = columns * length > _CACHED and right.twin is None
    if is_contiguous and is_long and count == 1 and 1 < rows <= min(products.UNROLLED, columns):
        # With the table first, the library fetches each of its rows once, and copies none.
        turned = {"dimension_numbers": products.swapped(dimensions)}
        _hold(result := _Value(jaxprs.bind(equation, right.array, left.array, **turned)[0]))
        return products.unswap(result.array, right.array, dimensions)
    # LLVM vectorises a sum along memory, or a short one across it. Any other is done in stages.
    if is_contiguous or length <= products.UNROLLED:
        is_thin = min(rows, columns, length) <= _THIN or rows * columns * length <= _FEW_TERMS
    else:
        is_thin = min(rows, columns) == 1
    if not is_thin:
        if common[0] or min(rows, columns) >= _FEW_COLUMNS:
            return jaxprs.bind(equation, left.array, right.array)[0]
        arrays, over = zip(*map(_by_columns, (left, right), summed), strict=True)
        return jaxprs.bind(equation, *arrays, dimension_numbers=(over, common))[0]
    for value in (left, right):
        _hold_if_reread(value, count * rows * columns * length)
    terms, axes = products.terms(jnp.asarray(left.array), jnp.asarray(right.array), dimensions)
    return terms.sum(axes) if is_contiguous else products.total(terms, axes)


def _by_columns(value: _Value, axes: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
    """An operand and its summed axes; its twin, if it is a table that is summed along each row."""
    if value.twin is None or value.array.ndim != 2 or len(axes) != 1:
        return value.array, axes
    is_along_rows = value.array.shape[axes[0]] == len(value.twin)
    return (value.twin, (0,)) if is_along_rows else (value.array, axes)


def _ends_in(value: _Value, axes: tuple[int, ...]) -> bool:
    """Whether neighbours in memory lie along one of these axes."""
    shape = value.array.shape
    order = value.equation.params["permutation"] if value.is_a("transpose") else range(len(shape))
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    return not long_axes or max(long_axes, key=order.__getitem__) in axes


def _hold_if_reread(value: _Value, reads: int) -> None:
    size = jnp.size(value.array)
    if value.cost >= _CHAIN and 1 < size < reads:
        _hold(value)


def _hold(value: _Value) -> None:
    # Not `lax.optimization_barrier`, which jax 0.10 removes before it fuses.
    with set_xla_metadata(inlineable="false"):
        value.array = _identity(value.array)
    value.cost, value.equation = 0, None


@jax.jit
def _identity(array: Array) -> Array:
    return array
