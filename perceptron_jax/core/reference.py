"""The whole idea: a run is a `scan` of gradient steps, and a sweep is `vmap(vmap(run))`.

This page specifies the engine, which calls the same `train_step` (or `apply_gradient`, for a full
batch that it reads in pieces) and only arranges it to run faster. A test holds the two equal.

    learner = Learner(Perceptron((8,)), LOSSES["log"], optax.adam, classes=2)
    states, _ = sweep(learner, x, y, jnp.array([0.01, 0.1]), jnp.arange(4), epochs=1000)
    states.result  # the weights, as [rates, seeds, ...]
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from perceptron_jax.core import averaging, trick
from perceptron_jax.core.learner import Batch, Learner, Settings
from perceptron_jax.core.order import example_keys, row_at
from perceptron_jax.core.params import Params, merge, trainable


class TrainState(NamedTuple):
    """What a step changes. `average` is there if a run reports other weights than its latest."""

    params: Params
    optimizer_state: optax.OptState
    average: averaging.Average | None

    @property
    def result(self) -> Params:
        return self.params if self.average is None else self.average.params


class Clock(NamedTuple):
    """How many steps have been taken, and how many there are in all."""

    step: Array
    steps: Array


def sweep(
    learner: Learner, x: Array, y: Array, learning_rates: Array, seeds: Array, **options: Any
) -> tuple[TrainState, Any]:
    """`train_run` at every rate and seed. Every array gains the axes [rates, seeds]."""

    def run(rate: Array, seed: Array) -> tuple[TrainState, Any]:
        return train_run(learner, x, y, {"learning_rate": rate}, seed, **options)

    return jax.vmap(jax.vmap(run, (None, 0)), (0, None))(learning_rates, seeds)


def train_run(
    learner: Learner,
    x: Array,
    y: Array,
    settings: Settings,
    seed: Array | int,
    *,
    epochs: int,
    batch_size: int = 0,
    order: str = "shuffle",
    weights: Array | None = None,
    record: Callable[[TrainState, Array, Batch, TrainState], Any] = lambda *_: None,
    max_steps: int | None = None,
) -> tuple[TrainState, Any]:
    """One run. Gives its last state, and `record(before, rows, batch, after)` of every step.

    `y` holds class indices, or the numbers to predict. A `batch_size` of 0 is all the rows, and
    the trick needs 1.
    """
    count = len(y)
    size, order = (batch_size, order) if batch_size else (count, "fixed")
    steps_per_epoch = -(-count // size)
    steps = epochs * steps_per_epoch
    x, y = jnp.asarray(x), jnp.asarray(y)
    weight = jnp.ones(count) if weights is None else jnp.asarray(weights) / jnp.mean(weights)

    def step(state: TrainState, number: Array) -> tuple[TrainState, Any]:
        epoch, index = jnp.divmod(number, steps_per_epoch)
        places = index * size + jnp.arange(size)
        real = places < count  # An epoch's last batch may be short.
        rows = row_at(order, jnp.minimum(places, count - 1), count, seed, epoch)
        keys = example_keys(seed, epoch, places) if learner.is_random else None
        shares = (weight[rows] * real / real.sum()).astype(learner.dtype)
        batch = Batch(x[rows], y[rows], shares, keys)
        clock = Clock(number.astype(learner.dtype), jnp.asarray(float(steps), learner.dtype))
        after = train_step(learner, state, batch, settings, clock)
        return after, record(state, rows, batch, after)

    start = init_state(learner, seed, x[0].size, settings)
    return jax.lax.scan(step, start, jnp.arange(min(steps, max_steps or steps), dtype=jnp.int32))


def init_state(
    learner: Learner, seed: Array | int, features: int, settings: Settings
) -> TrainState:
    params = learner.init_params(seed, features, settings)
    if "init_scale" in settings:
        params = merge(optax.tree.scale(settings["init_scale"], trainable(params)), params)
    state = () if learner.is_trick else learner.transformation(settings).init(trainable(params))
    return TrainState(params, state, averaging.start(params, state, learner.averages))


def train_step(
    learner: Learner,
    state: TrainState,
    batch: Batch,
    settings: Settings,
    clock: Clock,
    vmap: Callable[..., Any] = jax.vmap,
) -> TrainState:
    """Learn from one batch. `vmap` maps the loss over its rows."""
    if learner.is_trick:
        x, y, weight = (array.reshape(array.shape[1:]) for array in batch[:3])
        rate = _rate(learner, settings, clock) * weight
        layer = trick.update(state.params[0], x.reshape(-1), learner.target(y), rate)
        return _moved(state, [layer], (), clock)

    def objective(trained: Params, vmap: Callable[..., Any] = jax.vmap) -> Array:
        params = merge(trained, state.params)
        return learner.batch_loss(params, batch, settings, vmap) + learner.penalty(params, settings)

    value, grads = jax.value_and_grad(objective)(trainable(state.params), vmap)
    return apply_gradient(learner, state, (value, grads), settings, clock, lambda p: objective(p))


def apply_gradient(
    learner: Learner,
    state: TrainState,
    value_and_grad: tuple[Array, Params],
    settings: Settings,
    clock: Clock,
    objective: Any = None,
) -> TrainState:
    """The optax update. A line search, and the like, may call the `objective` again."""
    (value, grads), trained = value_and_grad, trainable(state.params)
    optimizer = learner.transformation(
        settings | {"learning_rate": _rate(learner, settings, clock)}
    )
    extra = extra_args(learner, value, grads, objective)
    updates, optimizer_state = optimizer.update(grads, state.optimizer_state, trained, **extra)
    params = merge(optax.apply_updates(trained, updates), state.params)
    return _moved(state, params, optimizer_state, clock)


def extra_args(learner: Learner, value: Array, grads: Params, objective: Any) -> dict[str, Any]:
    """What the learner's optimizer takes beside the gradient, under the names that optax uses."""
    offered = {"value": value, "grad": grads, "value_fn": objective, "obj_fn": objective}
    offered["grad_fn"] = lambda params, _: jax.grad(objective)(params)
    return {name: offered[name] for name in learner.extra_args}


def _rate(learner: Learner, settings: Settings, clock: Clock) -> Array:
    if learner.schedule is None:
        return settings["learning_rate"]
    return settings["learning_rate"] * learner.rate_factor(clock.step / clock.steps)


def _moved(old: TrainState, params: Params, state: optax.OptState, clock: Clock) -> TrainState:
    average = old.average and averaging.update(old.average, params, state, clock.step + 1)
    return TrainState(params, state, average)
