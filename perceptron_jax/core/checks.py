"""Tracing a learner's parts one by one, so that a misfit is named before anything trains."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from perceptron_jax.core import reference
from perceptron_jax.core.learner import Learner
from perceptron_jax.core.losses import LOSSES, Loss
from perceptron_jax.core.models import specialised
from perceptron_jax.core.optimizers import SCHEDULES
from perceptron_jax.core.params import Params, trainable
from perceptron_jax.core.traced_learner import TracedLearner
from perceptron_jax.core.tracing import Traced, trace
from perceptron_jax.errors import UsageError, naming

STEP_SCHEDULES = (
    "An optax schedule counts steps, so it belongs in the optimizer, with a peak of 1: "
    "optimizer=lambda rate: optax.chain(optax.adam(rate), optax.scale_by_schedule(schedule))."
)
_SHIPPED_LOSSES = tuple(LOSSES.values())
# What an `update` may want beside the gradient. Some refuse the names that they do not know.
_EXTRA_ARGS = (
    ("value", "grad", "value_fn"),
    ("value", "grad", "value_fn", "obj_fn"),
    ("grad_fn",),
    (),
)


def check(learner: Learner, x: jax.ShapeDtypeStruct, traced: tuple[str, ...]) -> TracedLearner:
    """Trace `learner` on examples like `x`, with the settings `traced` as traced numbers."""
    number = jax.ShapeDtypeStruct((), learner.dtype)
    settings: Any = dict.fromkeys(("learning_rate", *traced), number)
    with naming(f"The model, on one example of shape {x.shape},"):
        learner = dataclasses.replace(learner, model=specialised(learner.model, x))
    traces: dict[Any, Traced] = _trace_model(learner, x, settings)
    traces |= {loss: _trace_loss(learner, loss, settings) for loss in learner.all_losses}
    if learner.schedule is not None:
        with naming("The schedule"):
            traces["schedule"] = trace(learner.rate_factor, number)
        if learner.schedule not in SCHEDULES.values():
            is_from_optax = getattr(learner.schedule, "__module__", "").startswith("optax.")
            _check_schedule(traces["schedule"], is_from_optax)
    # L-BFGS is known to call the objective, so the slow trace that would find that out is skipped.
    needs_objective = learner.optimizer is optax.lbfgs
    if not (learner.is_trick or needs_objective):
        params = trainable(traces["init"].result)
        traces["optimizer init"] = init = _trace_optimizer_init(learner, params, settings)
        learner, traces["optimizer update"], needs_objective = _trace_optimizer_update(
            learner, params, init.result, settings
        )
    if needs_objective and getattr(learner.model, "scales_by_layer", False):
        raise UsageError("A line search sets its own steps, so it cannot take rates by layer.")
    return TracedLearner(
        **vars(learner),
        example=x,
        traced_settings=tuple(settings),
        traces=traces,
        needs_objective=needs_objective,
    )


def _trace_model(learner: Learner, x: jax.ShapeDtypeStruct, settings: Any) -> dict[str, Traced]:
    def init(seed: Any, settings: Any) -> Params:
        return learner.init_params(seed, x.size, settings)

    with naming("The model's init"):
        traces = {"init": trace(init, jax.ShapeDtypeStruct((), jnp.uint32), settings)}
    params = traces["init"].result
    if not jax.tree.leaves(trainable(params)):
        raise UsageError("The model has no floating-point parameter to train.")
    keys: dict[str, Any] = {"apply": None}
    if learner.is_random:
        keys["apply with key"] = jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32"))
    with naming(f"The model's apply, on one example of shape {x.shape},"):
        for name, key in keys.items():
            traces[name] = trace(learner.scores, params, x, settings, key, differentiable=True)
    return traces


def _trace_loss(learner: Learner, loss: Loss, settings: Any) -> Traced:
    scores = jax.ShapeDtypeStruct((learner.outputs,), learner.dtype)
    remedy = (
        "A loss takes one score and one target. For all the scores and a one-hot target at once, "
        "use pj.Loss(function, joint=True)."
    )
    with naming("The loss", remedy):
        value = functools.partial(learner.loss_value, loss)
        traced = trace(value, scores, scores, settings, differentiable=True)
    # A loss that calls Python may check its inputs, and would object to made-up ones.
    if learner.classes and not loss.joint and loss not in _SHIPPED_LOSSES and traced.is_complete:
        _check_labels(traced, scores, tuple(settings))
    return traced


@functools.lru_cache(maxsize=256)
def _check_labels(loss: Traced, outputs: jax.ShapeDtypeStruct, settings: tuple[str, ...]) -> None:
    """Refuse a loss that treats a label of 0 as the negative class, and −1 as something else."""

    def value(score: jax.Array, label: jax.Array) -> jax.Array:
        scores, labels = (jnp.full(outputs.shape, number) for number in (score, label))
        return loss(scores, labels, dict.fromkeys(settings, 1))

    scores, labels = np.array([[-12, 12, -12], [0, 0, -1]], outputs.dtype)
    right, wrong, at_minus_one = np.asarray(jax.jit(jax.vmap(value))(scores, labels))
    if abs(right) < 1e-3 * wrong and not abs(at_minus_one) < 1e-2 * wrong:
        raise UsageError(
            "This loss expects labels of 0 and 1, and a loss is given −1 and 1. Convert them: "
            "method=lambda score, label: your_loss(score, (label + 1) / 2)."
        )


@functools.lru_cache(maxsize=256)
def _check_schedule(schedule: Traced, is_from_optax: bool) -> None:
    """Refuse a function of the step count, where one of the share of training is expected."""
    points = np.array([0, 0.25, 0.5, 0.75, 1, *np.geomspace(2, 1e7, 32)], np.float32)
    values = np.asarray(jax.jit(jax.vmap(lambda point: schedule(point)))(points))
    within, beyond = values[:5], values[5:]
    hardly_moves = np.ptp(within) <= 0.02 * np.abs(within).max()
    if (is_from_optax or hardly_moves) and not np.allclose(beyond, within[-1], rtol=0.02, atol=0):
        raise UsageError(
            f"A schedule is a function of the share of training done, from 0 to 1. {STEP_SCHEDULES}"
        )


def _trace_optimizer_init(learner: Learner, params: Params, settings: Any) -> Traced:
    def init(rate: Any, settings: Any, params: Params) -> optax.OptState:
        return learner.transformation(settings | {"learning_rate": rate}).init(params)

    remedy = f"Its rate and other numbers are traced, so Python cannot test them. {STEP_SCHEDULES}"
    with naming("The optimizer", remedy):
        traced = trace(init, settings["learning_rate"], settings, params)
    if learner.schedule is not None and traced.depends_on(0):
        raise UsageError(
            "This optimizer keeps its learning rate in its state, where a schedule cannot reach "
            "it. Drop optax.inject_hyperparams, which a sweep does not need, or drop the schedule."
        )
    return traced


def _trace_optimizer_update(
    learner: Learner, params: Params, state: optax.OptState, settings: Any
) -> tuple[Learner, Traced, bool]:
    """The learner with the `extra_args` that work, the update, and whether it calls any of them."""
    calls: list[None] = []

    def objective(trained: Params) -> jax.Array:
        calls.append(None)
        return optax.tree.norm(trained, squared=True)

    def update(
        learner: Learner, grads: Params, state: Any, params: Params, value: Any, settings: Any
    ) -> Any:
        extra = reference.extra_args(learner, value, grads, objective)
        return learner.transformation(settings).update(grads, state, params, **extra)

    errors, shapes = [], (params, state, params, settings["learning_rate"], settings)
    for names in _EXTRA_ARGS:
        candidate = dataclasses.replace(learner, extra_args=names)
        try:
            traced = trace(functools.partial(update, candidate), *shapes)
            jax.eval_shape(optax.apply_updates, params, traced.result[0])
        except Exception as error:
            errors.append(error)
            continue
        if _outline(traced.result[1]) != _outline(state):
            raise UsageError(
                "The optimizer's update must give a state with the structure, shapes and kinds of "
                "number that its init gave. Start a float at 0.0, and an array at its full shape."
            )
        return candidate, traced, bool(calls)
    with naming("The optimizer's update"):
        raise errors[0]


def _outline(tree: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(a.shape, jnp.issubdtype(a.dtype, jnp.floating)) for a in leaves]
