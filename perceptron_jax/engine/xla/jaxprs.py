"""Helpers for interpreting a jaxpr one primitive at a time, for `vmap_last` and `streamline`.

JAX's tutorial "Writing custom Jaxpr interpreters" explains the pattern.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np
from jax import Array
from jax.extend import core

V = TypeVar("V")

ELEMENTWISE = frozenset(
    """abs add add_any and clamp convert_element_type copy cos div eq erf erfc exp expm1 ge gt
    integer_pow is_finite le log log1p logistic lt max min mul ne neg not one_minus_square or
    pow rsqrt select_n sign sin sqrt square stop_gradient sub tanh xor""".split()  # noqa: SIM905
)
# Primitives that only call another jaxpr. Stepping into a custom_jvp or custom_vjp call discards
# its derivative rule, so code that will be differentiated steps into `PLAIN_CALLS` only.
PLAIN_CALLS = ("jit",)
ALL_CALLS = ("jit", "custom_jvp_call", "custom_vjp_call")


def evaluate(
    program: Any,
    inputs: Sequence[V],
    rule: Callable[[Any, list[V]], list[V]],
    constant: Callable[[Any], V],
    opened: Collection[str] = ALL_CALLS,
) -> list[V]:
    """Run a closed jaxpr on values of any kind.

    Args:
        program: the closed jaxpr.
        inputs: a value for each of its inputs.
        rule: computes an equation's results from the equation and its operands.
        constant: converts a literal, or an array that the function closed over, to a value.
        opened: the names of the call primitives to step into. `rule` never sees these calls.
    """
    jaxpr = program.jaxpr
    known = dict(zip(jaxpr.constvars, map(constant, program.consts), strict=True))
    known.update(zip(jaxpr.invars, inputs, strict=True))

    def read(var: Any) -> V:
        return constant(var.val) if isinstance(var, core.Literal) else known[var]

    for equation in jaxpr.eqns:
        name, operands = equation.primitive.name, [read(var) for var in equation.invars]
        if name in opened:
            inner = equation.params["jaxpr" if name == "jit" else "call_jaxpr"]
            results = evaluate(inner, operands, rule, constant, opened)
        else:
            results = rule(equation, operands)
        known.update(zip(equation.outvars, results, strict=True))
    return [read(var) for var in jaxpr.outvars]


def calls_python(jaxpr: core.Jaxpr) -> bool:
    """Whether a jaxpr, or any inside it, calls back to Python while it runs."""
    return any(
        "callback" in equation.primitive.name
        or any(map(calls_python, core.jaxprs_in_params(equation.params)))
        for equation in jaxpr.eqns
    )


def is_ordinary(equation: Any) -> bool:
    """Whether all of an equation's inputs and outputs are non-empty arrays with NumPy dtypes.

    The rewriting rules handle only such equations, and not, for example, those on PRNG keys.
    """
    avals = [var.aval for var in (*equation.invars, *equation.outvars)]
    return all(isinstance(getattr(a, "dtype", None), np.dtype) and a.size for a in avals)


def is_precise(equation: Any) -> bool:
    """Whether an equation's arithmetic may be reordered with no effect beyond rounding.

    Its arrays must be all float32 or all float64, and its `precision` must not name a particular
    algorithm. Integers, narrower floats and mixed precision would wrap or round differently.
    """
    dtypes = {var.aval.dtype for var in (*equation.invars, *equation.outvars)}
    is_one_wide_type = dtypes in ({np.dtype("float32")}, {np.dtype("float64")})
    return is_one_wide_type and isinstance(equation.params.get("precision"), tuple | None)


def bind(equation: Any, *arrays: Any, **changes: Any) -> list[Array]:
    """Apply the equation's primitive to `arrays`, with `changes` overriding its parameters."""
    primitive = equation.primitive
    results = primitive.bind(*arrays, **primitive.get_bind_params(equation.params | changes))
    return results if primitive.multiple_results else [results]
