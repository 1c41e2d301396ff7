"""Probes: functions `f(run)` of a whole run, which may give any array or tree of arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from perceptron_jax.core.params import Params, merge, trainable, weights_of


class Run(NamedTuple):
    """What a probe sees.

    Attributes:
        params: the weights that the run reports; or for an `Algorithm`, its state.
        settings: its learning rate, before any schedule, and its other numbers, by name.
        loss: from parameters to the mean training loss, without penalties. It can be
            differentiated to any order, forwards or backwards.
        mistakes: the count that the probe of that name gives. It is kept only for that probe.
    """

    params: Params
    optimizer_state: optax.OptState
    settings: dict[str, Any]
    loss: Callable[[Params], Array]
    mistakes: Array | None = None


Probe = Callable[..., Any]


def params(run: Run) -> Params:
    return run.params


def mistakes(run: Run) -> Array | None:
    """How many training rows the run got wrong when it met them. A row on the boundary counts."""
    return run.mistakes


def weight_norm(run: Run) -> Array:
    """The Euclidean norm of the weights, biases left out."""
    return optax.tree.norm(weights_of(run.params))


def grad_norm(run: Run) -> Array:
    """The Euclidean norm of the training loss's gradient."""
    point, loss = _flat_loss(run)
    return jnp.linalg.norm(jax.grad(loss)(point))


def sharpness(run: Run, lanczos_steps: int = 32) -> Array:
    """The largest eigenvalue of the training loss's Hessian, by Lanczos's iteration.

    It needs only Hessian-vector products, and three vectors of memory. Unlike the power method
    it is not misled by a negative eigenvalue of greater size.
    """
    point, loss = _flat_loss(run)
    times_hessian = jax.linearize(jax.grad(loss), point)[1]

    def step(carry: tuple[Array, Array, Array], _: None) -> tuple[Any, tuple[Array, Array]]:
        previous, vector, beta = carry
        product = times_hessian(vector)
        alpha = product @ vector
        rest = product - alpha * vector - beta * previous
        beta = jnp.linalg.norm(rest)
        # Once the vectors span all that the Hessian can reach, only rounding is left.
        is_new = beta > 32 * jnp.finfo(point.dtype).eps * jnp.linalg.norm(product)
        beta = jnp.where(is_new, beta, 0)
        return (vector, jnp.where(is_new, rest / beta, 0), beta), (alpha, beta)

    start = jax.random.normal(jax.random.key(0), point.shape, point.dtype)
    carry = (jnp.zeros_like(point), start / jnp.linalg.norm(start), jnp.zeros((), point.dtype))
    alphas, betas = jax.lax.scan(step, carry, length=min(lanczos_steps, point.size))[1]
    is_reached = jnp.append(True, betas[:-1] > 0)
    diagonal, last = jnp.where(is_reached, alphas, alphas[0]), len(alphas) - 1
    # By bisection. A large batch of LAPACK's `eigvalsh` on every core at once never returns.
    return jax.scipy.linalg.eigh_tridiagonal(
        diagonal, betas[:-1], eigvals_only=True, select="i", select_range=(last, last)
    )[0]


def _flat_loss(run: Run) -> tuple[Array, Callable[[Array], Array]]:
    point, unravel = ravel_pytree(trainable(run.params))
    return point, lambda vector: run.loss(merge(unravel(vector), run.params))


PROBES: dict[str, Probe] = {
    "weight_norm": weight_norm,
    "grad_norm": grad_norm,
    "sharpness": sharpness,
    "params": params,
    "mistakes": mistakes,
}
