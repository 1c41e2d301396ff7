"""`streamline`: the same function, in the forms that XLA compiles best for a CPU.

XLA's choices suit large arrays. On the small arrays of a training step it makes four poor choices,
which this transformation overrides. Results change only by rounding.

1. XLA fuses a chain of cheap operations into every operation that reads its result, and so repeats
   the chain if an element is read many times. Here such a value is "held": it is computed once and
   stored in memory.
2. XLA divides an array by a scalar element by element. Here the array is multiplied by the
   reciprocal, which saves two of Adam's three divisions.
3. XLA calls a library for every matrix product. Here a thin product becomes multiplications and a
   sum, which is quicker and lets the whole loop around it be compiled as one kernel.
4. That library transposes the table of features on every step, to multiply it by a few columns.
   Here a transpose that was made in advance is used, if `with_transpose` supplies one.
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

# Hold the result of a chain of at least this many operations, if its elements are read repeatedly.
_CHAIN = 2
# Hold an input of this many numbers or more before a concatenation or a stage of a long sum (see
# `products.total`). These vectorise only if they are not fused with the operations before them.
_LARGE = 2048
# A product is "thin" if its rows, columns or summed length number at most `_THIN`, or if it takes
# at most `_FEW_TERMS` multiplications.
_THIN, _FEW_TERMS = 4, 8192
# When a table is multiplied by at least this many columns, transposing it is a small part of the
# cost, so a transpose made in advance is not used.
_FEW_COLUMNS = 48
# An operand of up to this many numbers stays in the CPU's cache from one read to the next.
_CACHED = 2**18
# XLA never repeats these costly operations when it fuses, so their results need not be held.
_COSTLY = frozenset({"div", "exp", "log", "log1p", "logistic", "rsqrt", "sqrt", "tanh"})
_VIEWS = frozenset({"broadcast_in_dim", "reshape", "squeeze", "transpose"})
# Loops and branches, with the parameter that holds their bodies.
_BODIES = {"while": "body_jaxpr", "scan": "jaxpr", "cond": "branches"}


@dataclasses.dataclass
class _Value:
    """An array, with what is known about how XLA will compute it.

    Attributes:
        array: the array itself.
        cost: how many fused operations each reader would repeat to get one element.
        equation: the broadcast, reshape, squeeze or transpose that made it, if one did.
        source: the operand of `equation`.
        twin: if it is a table from `with_transpose`, or a view of one, the copy of that table in
            which each column is contiguous in memory.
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
    """Return `table`, and tell `streamline` that `transposed` is a ready-made transpose of it.

    The table must not be square, because its two axes are told apart by their lengths.
    """
    return _with_transpose.bind(table, transposed)


def streamline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Rewrite `function` as the module's docstring describes.

    Apply this transformation last. Its result is not meant to be differentiated or mapped.
    """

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
    # XLA also fuses a gather into each of its readers, and so fetches the rows repeatedly. Give it
    # the cost of a chain, so that it is held if it is reread.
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
        # Swap the operands so that the large one, the table, comes first. The library then reads
        # each of its rows once and copies none.
        turned = {"dimension_numbers": products.swapped(dimensions)}
        _hold(result := _Value(jaxprs.bind(equation, right.array, left.array, **turned)[0]))
        return products.unswap(result.array, right.array, dimensions)
    # LLVM vectorises a sum over a contiguous axis, or a short sum over any axis. Other sums must be
    # done in stages, so they replace the product only if an operand is a vector.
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
    """Return an operand and its summed axes, using its `twin` if the sum runs along its rows."""
    if value.twin is None or value.array.ndim != 2 or len(axes) != 1:
        return value.array, axes
    is_along_rows = value.array.shape[axes[0]] == len(value.twin)
    return (value.twin, (0,)) if is_along_rows else (value.array, axes)


def _ends_in(value: _Value, axes: tuple[int, ...]) -> bool:
    """Whether the axis that is contiguous in memory is one of `axes`."""
    shape = value.array.shape
    order = value.equation.params["permutation"] if value.is_a("transpose") else range(len(shape))
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    return not long_axes or max(long_axes, key=order.__getitem__) in axes


def _hold_if_reread(value: _Value, reads: int) -> None:
    size = jnp.size(value.array)
    if value.cost >= _CHAIN and 1 < size < reads:
        _hold(value)


def _hold(value: _Value) -> None:
    # Make XLA store the value, by passing it through a call that may not be inlined.
    # `lax.optimization_barrier` would not do, because jax 0.10 removes it before fusing.
    with set_xla_metadata(inlineable="false"):
        value.array = _identity(value.array)
    value.cost, value.equation = 0, None


@jax.jit
def _identity(array: Array) -> Array:
    return array
