"""The weights that a run reports, where those are an average and not the latest."""

from typing import Any, NamedTuple

import jax
import optax
from jax import Array

from perceptron_jax.core.optimizers import is_schedule_free
from perceptron_jax.core.params import Params, merge, trainable
from perceptron_jax.errors import UsageError


class Average(NamedTuple):
    """A mean over steps, or the average that a schedule-free optimizer keeps for itself.

    Attributes:
        remainder: of a mean over steps, what rounding has left out of it so far (Kahan 1965).
            Without it a float32 mean stops moving after a few million steps.
    """

    params: Params
    remainder: Params | None


def start(params: Params, state: optax.OptState, over_steps: bool) -> Average | None:
    if over_steps:
        return Average(params, optax.tree.zeros_like(trainable(params)))
    return Average(params, None) if _schedule_free(state) else None


def update(average: Average, params: Params, state: optax.OptState, count: Array) -> Average:
    """Take in the result of the `count`-th step."""
    latest = trainable(params)
    for part in _schedule_free(state):
        if len(jax.tree.leaves(part.z)) != len(jax.tree.leaves(latest)):
            raise UsageError("A schedule-free optimizer must train every parameter, not a part.")
        latest = optax.contrib.schedule_free_eval_params(part, latest)
    if average.remainder is None:
        return Average(merge(latest, params), None)
    old = trainable(average.params)
    change = jax.tree.map(lambda x, m, r: (x - m - r) / count + r, latest, old, average.remainder)
    new = optax.tree.add(old, change)
    return Average(merge(new, params), optax.tree.sub(change, optax.tree.sub(new, old)))


def _schedule_free(state: optax.OptState) -> list[Any]:
    return [node for node in jax.tree.leaves(state, is_schedule_free) if is_schedule_free(node)]
