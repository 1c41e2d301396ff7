"""Flax and Equinox modules as models. Each library is imported only when it is used."""

import abc
import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from perceptron_jax.core.models import Model
from perceptron_jax.core.params import Params, Stateful
from perceptron_jax.core.settings import keywords
from perceptron_jax.errors import UsageError

# The usual names of a module's mode, with their values in training.
_MODES = {
    **dict.fromkeys(("train", "training", "is_training"), True),
    **dict.fromkeys(("deterministic", "inference", "use_running_average"), False),
}


def from_flax(module: Any) -> Model:
    """A Flax module as a model.

    It is called in training mode with fresh random streams when it is trained, and in evaluation
    mode when it is measured. The mode goes to an argument or field named `train`, `training`,
    `is_training`, `deterministic`, `inference` or `use_running_average`, and to nnx's `train()`
    and `eval()`. A module sees a batch of one example, unless it has state such as BatchNorm's.
    Then it trains on whole batches, and its parameters are `Stateful`.

    Args:
        module: a linen module, or a function that builds an nnx module from `nnx.Rngs`.

    Returns:
        A `Model`, whose parameters are nested dicts of arrays.

    Examples:
        >>> import perceptron_jax as pj
        >>> from flax import linen as nn
        >>> runs = pj.run_sweep([[-1.0], [1.0]], [0, 1], model=pj.from_flax(nn.Dense(1)))
        >>> runs.status.tolist(), sorted(runs.params)
        (['separated'], ['bias', 'kernel'])
    """
    from flax import linen

    if isinstance(module, linen.Module):
        return _Linen(module).model()
    from flax import nnx  # Only now, since linen runs on releases of JAX that nnx does not.

    is_linen_class = isinstance(module, type) and issubclass(module, linen.Module)
    if is_linen_class or isinstance(module, nnx.Module) or not callable(module):
        raise UsageError(
            "from_flax takes a linen module, as in from_flax(MLP()), or a function that builds an "
            "nnx module, so that each seed has its own start: from_flax(lambda rngs: MLP(rngs))."
        )
    return _Nnx(module).model()


def from_equinox(build: Callable[..., Any]) -> Model:
    """An Equinox module as a model.

    It is called on one example, with a fresh `key` when it is trained, and in inference mode when
    it is measured. A module with state such as BatchNorm's is called as `module(x, state)` and
    gives `(scores, state)`. It trains under a `vmap` over the batch, with the axis name that its
    layers have, and its parameters are `Stateful`.

    Args:
        build: a function that builds the module from a key, or the module and its state as
            `eqx.nn.make_with_state` does.

    Returns:
        A `Model`, whose parameters are `eqx.filter(module, eqx.is_array)`.

    Examples:
        >>> import equinox as eqx, perceptron_jax as pj
        >>> model = pj.from_equinox(lambda key: eqx.nn.Linear(1, 1, key=key))
        >>> pj.run_sweep([[-1.0], [1.0]], [0, 1], model=model).status.tolist()
        ['separated']
    """
    import equinox as eqx

    if isinstance(build, eqx.Module) or not callable(build):
        raise UsageError(
            "from_equinox takes a function that builds the module, so that each seed has its own "
            "start: from_equinox(lambda key: MLP(key))."
        )
    return _Equinox(build).model()


@dataclasses.dataclass(frozen=True)
class _Network(abc.ABC):
    """A module, or its builder. Each library's subclass says how to start it and to call it.

    Attributes:
        example: the shape and type of one. Until that is known, rows are taken to be flat.
        needs_key: it must have a key even when it is measured, though it draws nothing then.
    """

    source: Any
    example: tuple[tuple[int, ...], str] | None = None
    needs_key: bool = False
    transposed: ClassVar[bool] = False

    @abc.abstractmethod
    def start(self, key: Array, example: Array) -> Params: ...

    @abc.abstractmethod
    def call(self, params: Params, x: Array, key: Array | None, training: bool) -> tuple[Any, Any]:
        """The scores of a batch `x`, and the next state if there is any."""

    def call_on_one(self, params: Params, x: Array, key: Array | None, training: bool) -> Array:
        scores = self.call(params, x[None], key, training)[0]
        return scores[0] if jnp.ndim(scores) > 1 and len(scores) == 1 else scores

    def init(self, key: Array, features: int, outputs: int) -> Params:
        return self.start(key, jnp.zeros(*self.example or (features, float)))

    def apply(self, params: Params, x: Array) -> Array:
        return self.call_on_one(params, x, jax.random.key(0) if self.needs_key else None, False)

    def apply_with_key(self, params: Params, x: Array, key: Array | None = None) -> Array:
        return self.apply(params, x) if key is None else self.call_on_one(params, x, key, True)

    def apply_batch(self, params: Params, x: Array, key: Array) -> tuple[Array, Any]:
        return self.call(params, x, key, True)

    def model(self) -> Model:
        return Model(self.init, self.apply_with_key, self.transposed, self.for_example)

    def for_example(self, example: jax.ShapeDtypeStruct) -> Model:
        """A module that computes the same in both modes takes no key, since keys cost time."""
        network = dataclasses.replace(self, example=(example.shape, example.dtype.name))
        params = jax.eval_shape(lambda: network.init(jax.random.key(0), example.size, 0))

        def program(training: bool, seed: int | None) -> str:
            def scores(params: Params, x: Array) -> Array:
                return self.call_on_one(
                    params, x, None if seed is None else jax.random.key(seed), training
                )

            return jax.jit(scores).lower(params, example).as_text()  # Unused code is left out.

        has_state = isinstance(params, Stateful)
        in_training = None if has_state else program(True, 0)
        try:
            measured = program(False, None)
        except Exception:  # It may split a key that it then leaves unused.
            measured, network = program(False, 0), dataclasses.replace(network, needs_key=True)
        if network.needs_key and measured != program(False, 1):
            raise UsageError(
                "This module draws random numbers even when it is measured. Give it an argument "
                "such as train, and turn its dropout or noise off when that is false."
            )
        if has_state:
            return Model(network.init, network.apply, self.transposed, None, network.apply_batch)
        apply = network.apply if in_training == measured else network.apply_with_key
        return Model(network.init, apply, self.transposed)


class _Linen(_Network):
    def start(self, key: Array, example: Array) -> Params:
        module, mode = self._in_mode(True)
        streams = {"params": key, "dropout": jax.random.fold_in(key, 1)}
        variables = dict(module.init(streams, example[None], **mode))
        params = variables.pop("params", {})
        return Stateful(params, variables) if variables else params

    def call(self, params: Params, x: Array, key: Array | None, training: bool) -> tuple[Any, Any]:
        from flax.errors import ModifyScopeVariableError

        module, mode = self._in_mode(training)
        # Flax draws from "params" for any stream that it was not given.
        streams = None if key is None else {"dropout": key, "params": jax.random.fold_in(key, 1)}
        weights, state = _apart(params, {})
        apply = functools.partial(module.apply, {"params": weights, **state}, x, rngs=streams)
        if training and state:
            return apply(**mode, mutable=list(state))
        try:
            return apply(**mode), state
        except ModifyScopeVariableError as error:
            raise UsageError(
                "This module changes its state even when it is measured. Give it an argument such "
                "as train, and write nn.BatchNorm(use_running_average=not train)."
            ) from error

    def _in_mode(self, training: bool) -> tuple[Any, dict[str, bool]]:
        """Flax refuses a mode that is both a field and an argument, so the argument wins."""
        arguments = _mode(keywords(self.source.__call__, 1), training)
        fields = _mode(set(self.source.__dataclass_fields__), training)
        return self.source.clone(**fields | dict.fromkeys(fields.keys() & arguments)), arguments


class _Nnx(_Network):
    def start(self, key: Array, example: Array) -> Params:
        from flax import nnx

        module = _build(self.source, "rngs", nnx.Rngs(key), nnx.Module)
        params, _, others = nnx.state(module, nnx.Param, nnx.RngState, ...)
        weights, state = nnx.to_pure_dict(params), nnx.to_pure_dict(others)
        return Stateful(weights, state) if state else weights

    def call(self, params: Params, x: Array, key: Array | None, training: bool) -> tuple[Any, Any]:
        from flax import nnx

        outline = nnx.eval_shape(lambda: _build(self.source, "rngs", nnx.Rngs(0), nnx.Module))
        graph, *states = nnx.split(outline, nnx.Param, nnx.RngState, ...)
        # With no key its streams are emptied, so that drawing from one fails.
        leaves = enumerate(jax.tree.leaves(states[1]), 1)
        streams = [None if key is None else _fresh(leaf, key, number) for number, leaf in leaves]
        weights, state = map(jax.tree.leaves, _apart(params, {}))
        module = nnx.merge(graph, *_like(states, [*weights, *streams, *state]))
        module.train() if training else module.eval()
        names = keywords(module.__call__, 1)
        given: dict[str, Any] = _mode(names, training)
        if "rngs" in names:
            given["rngs"] = None if key is None else nnx.Rngs(jax.random.fold_in(key, 0))
        if "key" in names:
            given["key"] = key
        scores = module(x, **given)
        return scores, nnx.to_pure_dict(nnx.state(module, nnx.Param, nnx.RngState, ...)[2])


class _Equinox(_Network):
    transposed = True

    def start(self, key: Array, example: Array) -> Params:
        import equinox as eqx

        module, state = self._with_state(key)
        params, leaves = eqx.filter(module, eqx.is_array), jax.tree.leaves(state)
        return Stateful(params, leaves) if leaves else params

    def call(self, params: Params, x: Array, key: Array | None, training: bool) -> tuple[Any, Any]:
        layers = jax.tree.leaves(self._outline()[0], lambda node: hasattr(node, "axis_name"))
        axes = {layer.axis_name for layer in layers if hasattr(layer, "axis_name")}
        if len(axes) > 1:
            raise UsageError("Give every BatchNorm of the module the same axis_name.")
        keys = None if key is None else jax.random.split(key, len(x))
        on_row = functools.partial(self._on_row, params, training=training)
        return jax.vmap(on_row, 0, (0, None), axis_name=next(iter(axes), None))(x, keys)

    def call_on_one(self, params: Params, x: Array, key: Array | None, training: bool) -> Array:
        return self._on_row(params, x, key, training)[0]

    def _on_row(self, params: Params, x: Array, key: Array | None, training: bool) -> Any:
        import equinox as eqx

        (outline, blank), (weights, state) = self._outline(), _apart(params, [])
        shapes, rest = eqx.partition(outline, lambda leaf: isinstance(leaf, jax.ShapeDtypeStruct))
        module = eqx.combine(_like(shapes, jax.tree.leaves(weights)), rest)
        module = eqx.nn.inference_mode(module, not training)
        names = keywords(type(module).__call__, 2)
        given = _mode(names, training) | ({"key": key} if "key" in names else {})
        if not state:
            return module(x, **given), state
        scores, after = module(x, _like(blank, state), **given)
        return scores, jax.tree.leaves(after)

    def _outline(self) -> tuple[Any, Any]:
        """The module and its state, with shapes in place of their arrays."""
        import equinox as eqx

        return eqx.filter_eval_shape(lambda: self._with_state(jax.random.key(0)))

    def _with_state(self, key: Array) -> tuple[Any, Any]:
        import equinox as eqx

        built = _build(self.source, "key", key, (eqx.Module, tuple))
        return built if isinstance(built, tuple) else eqx.nn.make_with_state(lambda: built)()


def _apart(params: Params, no_state: Any) -> tuple[Params, Any]:
    return params if isinstance(params, Stateful) else (params, no_state)


def _fresh(leaf: jax.ShapeDtypeStruct, key: Array, number: int) -> Array:
    """An nnx stream's key or count, as if the stream were new."""
    if not jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return jnp.zeros(leaf.shape, leaf.dtype)
    key = jax.random.fold_in(key, number)
    return jax.random.split(key, leaf.shape) if leaf.shape else key


def _build(build: Callable[..., Any], name: str, randomness: Any, kind: Any) -> Any:
    """A class, or a partial one, often takes its `rngs` or `key` by keyword alone."""
    inner: Any = build.func if isinstance(build, functools.partial) else build
    names = keywords(inner.__init__ if inspect.isclass(inner) else inner, 0)
    module = build(**{name: randomness}) if name in names else build(randomness)
    if not isinstance(module, kind):
        library = "an nnx" if name == "rngs" else "an Equinox"
        raise UsageError(f"The function must build {library} module, not {type(module).__name__}.")
    return module


def _mode(names: set[str], training: bool) -> dict[str, bool]:
    return {name: value == training for name, value in _MODES.items() if name in names}


def _like(tree: Any, leaves: list[Any]) -> Any:
    return jax.tree.unflatten(jax.tree.structure(tree), leaves)
