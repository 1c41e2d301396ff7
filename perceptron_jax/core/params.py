"""Telling the leaves of a model's parameters apart: weights, biases, and those only carried."""

import re
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from perceptron_jax.errors import UsageError

Params = Any

_BIAS = re.compile(r"b|bias")
_VECTOR_BIAS = re.compile(r"(.*_)?(b|bias|biases)(\d*|_.*)")
# Flax nnx wraps each array in a variable, whose attribute ends the array's path.
_WRAPPERS = ("value", "raw_value")


class Stateful(NamedTuple):
    """Parameters with state beside them that no gradient trains, such as batch statistics.

    An objective whose `init` gives one of these is given it back, and its loss gives the next
    state as the entry `"state"` of its dict. Penalties, weight decay and averaging pass over the
    state. `from_flax` and `from_equinox` make one for a module that needs it.

    Attributes:
        params: the tree that is trained.
        state: the tree that each step replaces.

    Examples:
        >>> import jax.numpy as jnp, optax, perceptron_jax as pj
        >>> def loss(model, x, key):
        ...     return jnp.mean((x - model.params) ** 2), {"state": model.state + x.sum()}
        >>> summing = pj.Objective(lambda key: pj.Stateful(params=0.0, state=0.0), loss)
        >>> float(pj.train(pj.descent(summing, optax.sgd), jnp.ones(3), steps=2).params.state)
        6.0
    """

    params: Params
    state: Any


def is_float(leaf: Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jnp.floating)


def trainable(params: Params) -> Params:
    """The leaves that are trained, with None in place of state, integers, Booleans and keys."""
    if isinstance(params, Stateful):
        return Stateful(trainable(params.params), jax.tree.map(lambda _: None, params.state))
    return jax.tree.map(lambda leaf: leaf if is_float(leaf) else None, params)


def merge(trained: Params, params: Params) -> Params:
    """`params`, with the leaves that `trainable` picks taken from `trained`."""
    return jax.tree.map(lambda old, new: old if new is None else new, params, trained)


def cast_params(params: Params, dtype: Any = None) -> Params:
    """Floats in the working precision, if one is given, and other arrays as they are."""

    def is_inner_stateful(node: Any) -> bool:
        return isinstance(node, Stateful) and node is not params

    def cast(path: Any, leaf: Any) -> Array:
        if isinstance(leaf, Stateful):
            raise UsageError(
                f"The parameter {jax.tree_util.keystr(path)} is Stateful, which only the whole "
                "tree may be. Gather the states in one Stateful(params, state) around it all."
            )
        array = jnp.asarray(leaf) if isinstance(leaf, float) else leaf
        if not hasattr(array, "dtype") or jnp.issubdtype(array.dtype, jnp.complexfloating):
            raise UsageError(
                f"The parameter {jax.tree_util.keystr(path)} is {leaf!r:.40}. Real floats are "
                "trained, and arrays of integers, Booleans or keys are carried as they are. "
                "Write 0.0 for 0, split a complex number, and move anything else into apply."
            )
        return jnp.asarray(array, dtype if is_float(array) else None)

    if isinstance(params, Stateful):  # State may hold a count that starts as a plain 0.
        params = params._replace(state=jax.tree.map(jnp.asarray, params.state))
    return jax.tree.map_with_path(cast, params, is_leaf=is_inner_stateful)


def weight_mask(params: Params) -> Params:
    """True for what penalties and weight decay apply to: every float that is not a bias."""

    def is_weight(path: Any, leaf: Array) -> bool:
        while len(path) > 1 and getattr(path[-1], "name", None) in _WRAPPERS:
            path = path[:-1]
        if path and isinstance(path[-1], jax.tree_util.SequenceKey):
            raise UsageError(
                "A penalty or weight decay must tell weights from biases, and these parameters "
                "have no names. Keep them in dicts or NamedTuples, with each bias named b or bias."
            )
        name = jax.tree_util.keystr(path[-1:], simple=True)
        return is_float(leaf) and not (_BIAS if leaf.ndim > 1 else _VECTOR_BIAS).fullmatch(name)

    return jax.tree.map_with_path(is_weight, params)


def weights_of(params: Params) -> list[Array]:
    """The leaves that `weight_mask` marks, of those that are trained."""
    params = trainable(params)
    pairs = zip(jax.tree.leaves(params), jax.tree.leaves(weight_mask(params)), strict=True)
    return [leaf for leaf, is_weight in pairs if is_weight]
