"""Trying a learner's parts on shapes alone, so that a misfit is named before anything trains."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from perceptron_jax.core import reference
from perceptron_jax.core.learner import COMMON_SETTINGS, Learner
from perceptron_jax.core.losses import LOSSES
from perceptron_jax.core.models import Perceptron, specialised
from perceptron_jax.core.optimizers import OPTIMIZERS, SCHEDULES
from perceptron_jax.core.params import Params, trainable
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


class Checked(NamedTuple):
    """A learner that is known to trace, and what tracing it showed.

    Attributes:
        params: the shapes of its parameters.
        needs_objective: its optimizer calls the objective again, as a line search does.
    """

    learner: Learner
    params: Params
    seed_sets_start: bool
    needs_objective: bool


@functools.lru_cache(maxsize=256)
def check(learner: Learner, x: jax.ShapeDtypeStruct, traced: tuple[str, ...]) -> Checked:
    """Check `learner` on examples like `x`, with the settings `traced` as traced numbers."""
    number = jax.ShapeDtypeStruct((), learner.dtype)
    settings: Any = dict.fromkeys(traced, number)
    seed = jax.ShapeDtypeStruct((), jnp.uint32)
    with naming(f"The model, on one example of shape {x.shape},"):
        learner = dataclasses.replace(learner, model=specialised(learner.model, x))

    def init(seed: Any, settings: Any) -> Params:
        return learner.init_params(seed, x.size, settings)

    with naming("The model's init"):
        params, seed_sets_start = _trace_with_dependence(init, seed, settings)
    if not jax.tree.leaves(trainable(params)):
        raise UsageError("The model has no floating-point parameter to train.")
    if not isinstance(learner.model, Perceptron):
        with naming(f"The model's apply, on one example of shape {x.shape},"):
            for key in (None, jax.eval_shape(jax.random.key, 0))[: 1 + learner.is_random]:
                jax.eval_shape(learner.scores, params, x, settings, key)
    if any(loss not in _SHIPPED_LOSSES for loss in learner.all_losses):
        _check_losses(learner, settings)
    if learner.schedule not in SCHEDULES.values():
        _check_schedule(learner.schedule)
    needs_objective = learner.optimizer is optax.lbfgs
    is_usual = not learner.options and {*traced} <= {*COMMON_SETTINGS}
    if not learner.is_trick and not (is_usual and learner.optimizer in OPTIMIZERS.values()):
        learner, needs_objective = _check_optimizer(learner, params, settings)
    if needs_objective and getattr(learner.model, "scales_by_layer", False):
        raise UsageError("A line search sets its own steps, so it cannot take rates by layer.")
    return Checked(learner, params, seed_sets_start, needs_objective)


def _trace_with_dependence(
    function: Callable[..., Any], first: Any, *rest: Any
) -> tuple[Any, bool]:
    """The shapes of a function's result, and whether it depends on the first argument."""
    program, shapes = jax.make_jaxpr(function, return_shape=True)(first, *rest)
    reached = {id(program.jaxpr.invars[0])}
    for equation in program.jaxpr.eqns:
        if any(id(var) in reached for var in equation.invars):
            reached.update(map(id, equation.outvars))
    return shapes, any(id(var) in reached for var in program.jaxpr.outvars)


def _check_losses(learner: Learner, settings: Any) -> None:
    scores = jax.ShapeDtypeStruct((learner.outputs,), learner.dtype)
    remedy = (
        "A loss takes one score and one target. For all the scores and a one-hot target at once, "
        "use pj.Loss(function, joint=True)."
    )
    with naming("The loss", remedy):
        jax.eval_shape(learner.example_loss, scores, scores, settings)
    for loss in learner.all_losses:
        if learner.classes and not loss.joint and loss not in _SHIPPED_LOSSES:
            ones = {name: np.ones((), learner.dtype) for name in settings}
            _check_labels(learner.bind(loss.function, 2, ones), learner.dtype)  # type: ignore[arg-type]


def _check_labels(function: Callable[..., Any], dtype: str) -> None:
    """Refuse a loss that treats a label of 0 as the negative class, and −1 as something else."""
    scores, labels = np.array([[-12, 12, -12], [0, 0, -1]], dtype)
    right, wrong, at_minus_one = np.asarray(jax.jit(jax.vmap(function))(scores, labels))
    if abs(right) < 1e-3 * wrong and not abs(at_minus_one) < 1e-2 * wrong:
        raise UsageError(
            "This loss expects labels of 0 and 1, and a loss is given −1 and 1. Convert them: "
            "method=lambda score, label: your_loss(score, (label + 1) / 2)."
        )


def _check_schedule(schedule: Any) -> None:
    """Refuse a function of the step count, where one of the share of training is expected."""
    points = np.array([0, 0.25, 0.5, 0.75, 1, *np.geomspace(2, 1e7, 32)], np.float32)
    with naming("The schedule"):
        values = np.asarray(jax.jit(jax.vmap(schedule))(points))
    within, beyond = values[:5], values[5:]
    is_from_optax = getattr(schedule, "__module__", "").startswith("optax.")
    hardly_moves = np.ptp(within) <= 0.02 * np.abs(within).max()
    if (is_from_optax or hardly_moves) and not np.allclose(beyond, within[-1], rtol=0.02, atol=0):
        raise UsageError(
            f"A schedule is a function of the share of training done, from 0 to 1. {STEP_SCHEDULES}"
        )


def _check_optimizer(learner: Learner, params: Params, settings: Any) -> tuple[Learner, bool]:
    """The learner with the extra arguments that its optimizer takes, and whether it calls them."""

    def init(rate: Any, settings: Any, params: Params) -> optax.OptState:
        return learner.transformation(settings | {"learning_rate": rate}).init(trainable(params))

    remedy = f"Its rate and other numbers are traced, so Python cannot test them. {STEP_SCHEDULES}"
    with naming("The optimizer", remedy):
        state, holds_rate = _trace_with_dependence(
            init, settings["learning_rate"], settings, params
        )
    if holds_rate and learner.schedule is not None:
        raise UsageError(
            "This optimizer keeps its learning rate in its state, where a schedule cannot reach "
            "it. Drop optax.inject_hyperparams, which a sweep does not need, or drop the schedule."
        )
    calls: list[None] = []

    def objective(trained: Params) -> jax.Array:
        calls.append(None)
        return optax.tree.norm(trained, squared=True)

    def update(learner: Learner, params: Params, state: Any, settings: Any) -> optax.OptState:
        start, value = reference.TrainState(params, state, None), settings["learning_rate"]
        gradient, clock = (value, trainable(params)), reference.Clock(value, value)
        return reference.apply_gradient(learner, start, gradient, settings, clock, objective)[1]

    errors = []
    for names in _EXTRA_ARGS:
        candidate = dataclasses.replace(learner, extra_args=names)
        try:
            after = jax.eval_shape(functools.partial(update, candidate), params, state, settings)
        except Exception as error:
            errors.append(error)
            continue
        if _outline(after) != _outline(state):
            raise UsageError(
                "The optimizer's update must give a state with the structure, shapes and kinds of "
                "number that its init gave. Start a float at 0.0, and an array at its full shape."
            )
        return candidate, bool(calls)
    with naming("The optimizer's update"):
        raise errors[0]


def _outline(tree: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(a.shape, jnp.issubdtype(a.dtype, jnp.floating)) for a in leaves]
