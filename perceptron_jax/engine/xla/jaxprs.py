"""Walking a traced function one primitive at a time, which is how a transformation is written.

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
# Primitives that only call another jaxpr. Opening a custom one loses its own derivative.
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
        rule: gives an equation's results from its operands.
        constant: makes a value of a literal, or of an array that the function closed over.
        opened: the calls to step into, which `rule` then never sees.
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
    """Whether an equation is one that a rule may be sure of: on plain numbers, none empty."""
    avals = [var.aval for var in (*equation.invars, *equation.outvars)]
    return all(isinstance(getattr(a, "dtype", None), np.dtype) and a.size for a in avals)


def is_precise(equation: Any) -> bool:
    """Whether it may be rearranged: all in float32 or all in float64, by no named algorithm.

    Integers, narrower floats and mixed precision would wrap or round differently.
    """
    dtypes = {var.aval.dtype for var in (*equation.invars, *equation.outvars)}
    is_one_wide_type = dtypes in ({np.dtype("float32")}, {np.dtype("float64")})
    return is_one_wide_type and isinstance(equation.params.get("precision"), tuple | None)


def bind(equation: Any, *arrays: Any, **changes: Any) -> list[Array]:
    """The equation's primitive on these arrays, with any changes to its parameters."""
    primitive = equation.primitive
    results = primitive.bind(*arrays, **primitive.get_bind_params(equation.params | changes))
    return results if primitive.multiple_results else [results]
