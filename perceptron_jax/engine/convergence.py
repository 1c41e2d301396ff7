"""How a run ended, and the evidence that is gathered for that while it trains."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perceptron_jax.core.params import Params, trainable
from perceptron_jax.engine.measure import SPREAD
from perceptron_jax.names import (
    COLLAPSED,
    CONVERGED,
    CYCLING,
    DEAD,
    DIVERGED,
    SEPARATED,
    UNFINISHED,
)

# A run is stationary when no component of its gradient exceeds this share of its usual size.
FLAT = 1e-4
# The gradient is looked at only if the last epoch moved the weights by less than this share.
SLOW = 1e-2
# Updates this many times the first are past recovery. Below it a network's loss can spike
# geometrically and come back, so the run goes on.
EXPLODED = 1e8
# Growth counts as geometric after this many record updates in a row that do not slow down.
STREAK = 4
# A regression has diverged if it ends with this many times the error of its start and of the mean.
FAR_BEHIND = 10
# A run is at chance while it has this share of the training error of guessing, or more.
AT_CHANCE = 0.9
# Scores count as constant if they differ from row to row by less than this share of their size.
CONSTANT = 1e-5


class ConvergenceState(NamedTuple):
    """A run's history in a few numbers. An update norm is how far one epoch moved the weights."""

    update_norm: Array
    first_update_norm: Array
    max_update_norm: Array
    growth: Array
    streak: Array
    resting: Array
    stationary: Array
    frozen: Array
    epochs_run: Array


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
    """Take note of one epoch. A run that rests is frozen later, if its gradient agrees."""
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
        epochs_run=state.epochs_run + 1,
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


def largest(grads: Params) -> Array:
    """The largest absolute value, or infinity if one is not a number."""
    sizes = [jnp.where(g == g, jnp.abs(g), jnp.inf).max(initial=0) for g in jax.tree.leaves(grads)]
    return jnp.stack(sizes).max()


def _l1_norm(params: Params) -> Array:
    """Unlike a sum of squares, it does not overflow early."""
    sums = [jnp.abs(leaf).sum() for leaf in jax.tree.leaves(trainable(params))]
    return sum(sums[1:], sums[0])


def classify(
    state: ConvergenceState,
    first: Mapping[str, np.ndarray],
    last: Mapping[str, np.ndarray],
    guess_error: Any,
    is_regression: bool,
    can_collapse: Any,
    must_cycle: Any,
) -> np.ndarray:
    """Each run's index into `STATUSES`, on the host: the first status that holds.

    Args:
        state: at the end of training.
        first: the sums at the start; needed only in regression, and where `can_collapse`.
        last: the sums on the final weights.
        guess_error: the training error of always giving the commonest class, or the mean.
        is_regression: the error is then a sum of squares, which has no bound.
        can_collapse: true of runs on the perceptron loss.
        must_cycle: true of the trick on training rows that were proved inseparable.
    """
    with np.errstate(all="ignore"):
        # The user's own loss may be negative, so losses are compared by their difference.
        excess, usual = (
            last["train_loss"] - last["zero_score_loss"],
            np.abs(last["zero_score_loss"]),
        )
        steady = (state.streak >= STREAK) & (excess > 0)
        erratic = (state.update_norm > 1e3 * state.first_update_norm) & (excess > 1e3 * usual)
        # A loss may rightly lead far from the least squared error, as one on logits does.
        behind = last["train_error"] > FAR_BEHIND * np.maximum(first["train_error"], guess_error)
        behind &= is_regression & (guess_error > 0) & (last["train_loss"] > first["train_loss"])
        is_constant = last.get(SPREAD, np.inf) <= CONSTANT * last["score_size"]
        is_dead = ((excess > usual) & (usual > 0)) | is_constant
        is_dead &= (last["train_error"] >= AT_CHANCE * guess_error) & (guess_error > 0)
        overflowed = has_exploded(state) | ~np.isfinite(last["train_loss"] + last["score_size"])
        # The perceptron loss is the scores' size times a scale-free measure of the errors.
        # Ask which of the two did more to bring it down.
        shrinkage = last["score_size"] / first["score_size"]
        learning = last["train_loss"] / first["train_loss"] / shrinkage
        shrank = (last["score_size"] == 0) | ((shrinkage < 0.5) & (shrinkage < learning))
    tests = {
        DIVERGED: overflowed | steady | erratic | behind,
        SEPARATED: last["margin_violations"] == 0,
        CYCLING: must_cycle,
        COLLAPSED: can_collapse & shrank,
        DEAD: is_dead,
        CONVERGED: state.stationary,
    }
    return np.select(np.broadcast_arrays(*tests.values()), list(tests), UNFINISHED).astype(np.int8)
