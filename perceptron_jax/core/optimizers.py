"""Optimizers and schedules by name.

An optimizer here is a factory: it takes the learning rate, which is a traced number, and gives
an optax transformation. A schedule scales that rate, and is a function of the share of training
done, from 0 to 1, because optax's schedules reject a traced peak or length.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from perceptron_jax.core.params import Params, weight_mask

Optimizer = Callable[..., optax.GradientTransformation]
Schedule = Callable[[Array], Array]


def heavy_ball(learning_rate: Array, momentum: Array | float = 0.9) -> optax.GradientTransformation:
    """Gradient descent with momentum (Polyak 1964)."""
    return optax.sgd(learning_rate, momentum)


def nesterov(learning_rate: Array, momentum: Array | float = 0.9) -> optax.GradientTransformation:
    """Gradient descent with Nesterov's momentum."""
    return optax.sgd(learning_rate, momentum, nesterov=True)


def with_weight_decay(
    optimizer: optax.GradientTransformation, amount: Array
) -> optax.GradientTransformationExtraArgs:
    """Add decoupled weight decay (Loshchilov and Hutter 2019) to any optimizer.

    Beside the optimizer's own update, each step subtracts `amount` times every weight. Biases are
    spared.

    Args:
        optimizer: any optax transformation.
        amount: the learning rate times the weight decay.

    Returns:
        A transformation with the same state as `optimizer`.

    Examples:
        >>> params = {"w": jnp.ones(1), "b": jnp.ones(1)}
        >>> decaying = with_weight_decay(optax.set_to_zero(), 0.25)
        >>> updates, _ = decaying.update(params, decaying.init(params), params)
        >>> float(updates["w"][0]), float(updates["b"][0])
        (-0.25, 0.0)
    """
    inner = optax.with_extra_args_support(optimizer)

    def decayed(values: Params, params: Params) -> Params:
        return jax.tree.map(
            lambda value, param, is_weight: value - amount * param if is_weight else value,
            values,
            params,
            weight_mask(params),
        )

    def decay_copy(node: Any) -> Any:
        """A schedule-free optimizer has its own copy of the weights, which would undo the decay."""
        return node._replace(z=decayed(node.z, node.z)) if is_schedule_free(node) else node

    def update(grads: Any, state: Any, params: Any = None, **extra_args: Any) -> tuple[Any, Any]:
        updates, state = inner.update(grads, state, params, **extra_args)
        return decayed(updates, params), jax.tree.map(decay_copy, state, is_leaf=is_schedule_free)

    return optax.GradientTransformationExtraArgs(inner.init, update)


def is_schedule_free(state: Any) -> bool:
    """Whether this is the state of one of `optax.contrib`'s schedule-free optimizers."""
    return isinstance(state, optax.contrib.ScheduleFreeState)


def _sparing_biases(factory: Optimizer) -> Optimizer:
    """For a factory that decays by default: optax decays every parameter unless given a mask."""
    return functools.partial(factory, mask=weight_mask)


def outputs_by_inputs(params: Params) -> Params:
    """Tells Muon that matrices are [outputs, inputs]. Its default is the transpose."""
    numbers = optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=0)
    return jax.tree.map(lambda leaf: numbers if leaf.ndim == 2 else None, params)


OPTIMIZERS: dict[str, Optimizer] = {
    "sgd": optax.sgd,
    "momentum": heavy_ball,
    "nesterov": nesterov,
    "adam": optax.adam,
    "adamw": _sparing_biases(optax.adamw),
    "adamax": optax.adamax,
    "nadam": optax.nadam,
    "radam": optax.radam,
    "amsgrad": optax.amsgrad,
    "adabelief": optax.adabelief,
    "adagrad": optax.adagrad,
    "adadelta": optax.adadelta,
    "rmsprop": optax.rmsprop,
    "lion": _sparing_biases(optax.lion),
    "yogi": optax.yogi,
    "muon": optax.contrib.muon,
    "lbfgs": optax.lbfgs,
}
# The optimizers whose steps shrink with the gradient, so that a run at a flat point stays there.
# An adaptive optimizer can leap from such a point.
PROPORTIONAL = (optax.sgd, heavy_ball, nesterov, optax.lbfgs)


def linear(progress: Array) -> Array:
    """From the full rate down to zero in a straight line."""
    return 1 - progress


def cosine(progress: Array) -> Array:
    """From the full rate down to zero along half a cosine (Loshchilov and Hutter 2017)."""
    return (1 + jnp.cos(jnp.pi * progress)) / 2


def warmup_cosine(progress: Array) -> Array:
    """Up from zero over the first tenth of training, then `cosine` over the rest."""
    return jnp.where(progress < 0.1, progress / 0.1, cosine((progress - 0.1) / 0.9))


SCHEDULES: dict[str, Schedule | None] = {
    "constant": None,
    "linear": linear,
    "cosine": cosine,
    "warmup_cosine": warmup_cosine,
}
