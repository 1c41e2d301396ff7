"""Watching how far each epoch moves a run's weights, to see it explode or come to rest."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perceptron_jax.core.params import Params, trainable

# Updates this many times the first are past recovery. Below it a network's loss can spike
# geometrically and come back, so the run goes on.
EXPLODED = 1e8


class ConvergenceState(NamedTuple):
    """A run's history in a few numbers. An update norm is how far one epoch moved the weights.

    Attributes:
        growth: the share by which the latest update norm passed the largest before it.
        streak: how many epochs in a row that growth has been geometric.
        resting: the latest epoch moved the weights by no more than rounding.
        stationary: the monitor has found the run at a stationary point.
        frozen: the run is trained no further.
        time: the epochs, or the steps, that it has trained for.
    """

    update_norm: Array
    first_update_norm: Array
    max_update_norm: Array
    growth: Array
    streak: Array
    resting: Array
    stationary: Array
    frozen: Array
    time: Array


def init(dtype: Any) -> ConvergenceState:
    zero, count, no = jnp.zeros((), dtype), jnp.int32(0), jnp.array(False)
    return ConvergenceState(zero, zero, zero, zero, count, no, no, no, count)


def observe(
    may_stop: bool,
    may_rest: bool,
    state: ConvergenceState,
    before: Params,
    after: Params,
    rate: Array,
) -> ConvergenceState:
    """Take note of one epoch. A run that rests is frozen later, if the monitor agrees."""
    norm = _l1_norm(jax.tree.map(jnp.subtract, trainable(after), trainable(before)))
    growth = norm / state.max_update_norm - 1
    # Polynomial growth slows from epoch to epoch, and cannot keep doubling.
    geometric = (growth >= 1) | ((growth > 1e-3) & (growth >= 0.99 * state.growth))
    is_first = (state.first_update_norm == 0) & (norm > 0)
    state = state._replace(
        update_norm=norm,
        first_update_norm=jnp.where(is_first, jnp.maximum(norm, rate), state.first_update_norm),
        max_update_norm=jnp.maximum(norm, state.max_update_norm),
        growth=growth,
        streak=jnp.where(geometric & ~is_first, state.streak + 1, 0),
    )
    if may_rest:
        state = state._replace(resting=moved_less(state, after, jnp.finfo(norm.dtype).eps))
    return state._replace(frozen=has_exploded(state)) if may_stop else state


def settle(state: ConvergenceState, stationary: Array, frozen: Array) -> ConvergenceState:
    """Record what was found out about the resting runs."""
    return state._replace(
        stationary=state.stationary | stationary,
        frozen=state.frozen | frozen,
        resting=jnp.zeros_like(state.resting),
    )


def moved_less(state: ConvergenceState, params: Params, share: Any) -> Array:
    return state.update_norm <= share * jnp.maximum(_l1_norm(params), state.max_update_norm)


def has_exploded(state: ConvergenceState) -> Array:
    """True of weights that are no longer finite too, since their update is not."""
    norm = state.update_norm
    return ~(norm / EXPLODED <= state.first_update_norm) | (norm == np.inf)


def _l1_norm(params: Params) -> Array:
    """Unlike a sum of squares, it does not overflow early."""
    sums = [jnp.abs(leaf).sum() for leaf in jax.tree.leaves(trainable(params))]
    return sum(sums[1:], sums[0])
