"""Knowing a function by what it computes.

A Python function can change its behaviour and stay the same object: it may read a global, call a
helper that is then redefined, or close over an array that is then edited. Its jaxpr, with copies of
its constants, cannot. So a sweep traces each function once, runs the trace from then on, and tells
two functions apart by a digest of their traces.
"""

import contextlib
import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

_CUSTOM_RULES = {"custom_jvp_call", "custom_vjp_call"}
# What a digest holds in place of Python code that a trace calls and does not contain.
_UNSEEN = b"unseen code"
# JAX's caches of traces take this number as part of their key. It is 0 outside `afresh`.
_OCCASION = jax.make_user_context(default_value=0)
_occasions = itertools.count(1)


@dataclasses.dataclass(frozen=True, eq=False)
class Traced:
    """A function as it was when it was traced. Two are equal if they compute the same.

    Attributes:
        program: its jaxpr, which takes the leaves of its arguments.
        result: the shapes of what it gives, as a tree.
        digest: a SHA-256 of its operations and constants, which is the same in every process.
        is_complete: it calls no Python code while it runs, as `jax.pure_callback` does. Nothing
            shows what such code computes, so an incomplete trace equals only itself.
    """

    program: core.ClosedJaxpr
    result: Any
    digest: str
    is_complete: bool

    def __call__(self, *args: Any) -> Any:
        pairs = zip(jax.tree.leaves(args), self.program.in_avals, strict=True)
        leaves = [
            a if getattr(a, "dtype", None) == b.dtype else jnp.asarray(a, b.dtype) for a, b in pairs
        ]
        # A constant may come back as a plain Python value, which has no dtype.
        outputs = [jnp.asarray(a) for a in core.jaxpr_as_fun(self.program)(*leaves)]
        return jax.tree.unflatten(jax.tree.structure(self.result), outputs)

    def __eq__(self, other: object) -> bool:
        if not (self.is_complete and isinstance(other, Traced)):
            return self is other
        mine, theirs = ((each.digest, jax.tree.structure(each.result)) for each in (self, other))
        return mine == theirs

    def __hash__(self) -> int:
        return hash(self.digest)

    def depends_on(self, position: int) -> bool:
        """Whether the result may depend on the leaf at this position among the arguments."""
        jaxpr = self.program.jaxpr
        reached = {id(jaxpr.invars[position])}
        for equation in jaxpr.eqns:
            if any(id(var) in reached for var in equation.invars):
                reached.update(map(id, equation.outvars))
        return any(id(var) in reached for var in jaxpr.outvars)


def afresh(is_needed: bool = True) -> contextlib.AbstractContextManager[Any]:
    """A context for tracing the user's code, which may have been edited since it was last traced.

    JAX remembers the body of a `jit`, `cond`, `scan` or `checkpoint` by the function's identity,
    and holds NumPy arrays by reference. In this context every body is traced again and every array
    is copied. That doubles the time of a trace, so it is left out where it is not needed.
    """
    return _OCCASION(next(_occasions)) if is_needed else contextlib.nullcontext()


def trace(function: Callable[..., Any], *args: Any, differentiable: bool = False) -> Traced:
    """Trace a function on arguments of the given shapes.

    Args:
        function: takes and gives trees of arrays.
        *args: trees of arrays, or of `jax.ShapeDtypeStruct`.
        differentiable: its gradient by its first argument will be taken, so any rule of its own
            for that counts too.

    Returns:
        A function that goes on computing what `function` computes now.

    Examples:
        >>> scale = 2.0
        >>> double = trace(lambda x: scale * x, jnp.zeros(()))
        >>> scale = 3.0
        >>> float(double(1.0)), double == trace(lambda x: scale * x, jnp.zeros(()))
        (2.0, False)
    """
    shapes = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), args)
    # JAX remembers a trace by the function's identity, so it is given a new function each time.
    program, result = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*shapes)
    if _OCCASION.value:
        program = _with_copies(program)
    words = list(_describe(program))
    if differentiable and any(name.encode() in words for name in _CUSTOM_RULES):
        words += _describe(_with_gradient(program, len(jax.tree.leaves(shapes[0]))))
    digest = hashlib.sha256(b"\0".join(words)).hexdigest()
    return Traced(program, result, digest, _UNSEEN not in words)


def _with_copies(value: Any) -> Any:
    """A jaxpr, or a part of one, with a copy of every NumPy array that it holds at any depth."""
    if isinstance(value, core.ClosedJaxpr):
        constants = _with_copies(tuple(value.consts))
        return core.ClosedJaxpr(_equations_with_copies(value.jaxpr), list(constants))
    if isinstance(value, core.Jaxpr):
        return _equations_with_copies(value)
    if isinstance(value, core.Literal):
        return core.Literal(_with_copies(value.val), value.aval)
    if type(value) is tuple:
        return tuple(map(_with_copies, value))
    is_mutable = hasattr(value, "__array__") and not isinstance(
        value, jax.Array | np.generic | type
    )
    return np.array(value) if is_mutable else value


def _equations_with_copies(jaxpr: core.Jaxpr) -> core.Jaxpr:
    equations = [
        equation.replace(
            invars=list(map(_with_copies, equation.invars)),
            params={name: _with_copies(value) for name, value in equation.params.items()},
        )
        for equation in jaxpr.eqns
    ]
    return jaxpr.replace(eqns=equations, outvars=list(map(_with_copies, jaxpr.outvars)))


def _with_gradient(program: core.ClosedJaxpr, varied: int) -> core.ClosedJaxpr:
    """The program's gradient by its first `varied` inputs. The others need not have one."""

    def pull_back(*leaves: Any) -> Any:
        def function(*first: Any) -> Any:
            return core.jaxpr_as_fun(program)(*first, *leaves[varied:])

        outputs, transposed = jax.vjp(function, *leaves[:varied])
        return transposed(outputs)

    shapes = (jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in program.in_avals)
    return jax.make_jaxpr(pull_back)(*shapes)


def _describe(value: Any) -> Iterator[bytes]:
    """Words that spell out a jaxpr or one of its parameters, with no name or address in them."""
    if isinstance(value, (core.Jaxpr, core.ClosedJaxpr)):
        yield from _describe(tuple(getattr(value, "consts", ())))
        yield from _describe_equations(value if isinstance(value, core.Jaxpr) else value.jaxpr)
    elif isinstance(value, tuple | list):
        yield b"%d items" % len(value)
        for item in value:
            yield from _describe(item)
    elif isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        yield from _describe(jax.random.key_data(value))
    elif hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        yield f"{array.dtype}{array.shape}".encode() + hashlib.sha256(array.tobytes()).digest()
    else:
        text = repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)
        is_code = value is _UNSEEN or " at 0x" in text  # A function prints as its address.
        yield _UNSEEN if is_code else text.encode()


def _describe_equations(jaxpr: core.Jaxpr) -> Iterator[bytes]:
    numbers: dict[Any, int] = {}

    def variables(listed: Any) -> Iterator[bytes]:
        for var in listed:
            if isinstance(var, core.Literal):
                yield str(var.aval).encode()
                yield from _describe(np.asarray(var.val))
            else:
                yield f"{numbers.setdefault(var, len(numbers))}: {var.aval}".encode()

    yield from variables([*jaxpr.constvars, *jaxpr.invars])
    for equation in jaxpr.eqns:
        yield equation.primitive.name.encode()
        yield from _describe(sorted(_parameters(equation).items()))
        yield from variables([*equation.invars, *equation.outvars])
    yield b"gives"
    yield from variables(jaxpr.outvars)


def _parameters(equation: Any) -> dict[str, Any]:
    """Those of an operation's parameters that decide what it gives."""
    name, params = equation.primitive.name, dict(equation.params)
    if name in _CUSTOM_RULES:  # The others are the rule for its gradient, which is traced apart.
        return {"call_jaxpr": params["call_jaxpr"]}
    if "callback" in name:
        params["callback"] = _UNSEEN
    if "impl" in params:  # A random number generator is a tuple of functions, and has a name.
        params["impl"] = str(params["impl"])
    # A function's name, and which values `jax.checkpoint` saves, change no result.
    return {key: value for key, value in params.items() if key not in ("name", "policy")}
