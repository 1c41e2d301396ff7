"""A sweep's optimizer and schedule: building them, and tracing them so that a misfit is named."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from perceptron_jax.core import optimizers
from perceptron_jax.core.models import Perceptron
from perceptron_jax.core.params import Params
from perceptron_jax.core.settings import Settings, keywords
from perceptron_jax.engine.tracing import Traced, trace
from perceptron_jax.errors import UsageError, naming
from perceptron_jax.learners.parts import Parts

STEP_SCHEDULES = (
    "An optax schedule counts steps, so it belongs in the optimizer, with a peak of 1: "
    "optimizer=lambda rate: optax.chain(optax.adam(rate), optax.scale_by_schedule(schedule))."
)
# The sets of names that an `update` may want beside the gradient, in the order that they are tried.
# One set cannot serve them all, because some optimizers refuse a name that they do not know.
_EXTRA_ARGS = (
    ("value", "grad", "value_fn"),
    ("value", "grad", "value_fn", "obj_fn"),
    ("grad_fn",),
    (),
)


class TracedOptimizer(NamedTuple):
    """An optimizer as it was when it was traced.

    Attributes:
        extra_args: the names that its update is given beside the gradient.
        searches: its update calls the loss again, as a line search does. That loss differs with
            each batch, so such an update cannot be held as a trace, and runs as Python.
    """

    init: Traced | None = None
    update: Traced | None = None
    extra_args: tuple[str, ...] = _EXTRA_ARGS[0]
    searches: bool = False

    @property
    def is_stateless(self) -> bool:
        """Whether it remembers nothing, so that weights which it leaves alone once stay there."""
        return self.init is not None and not jax.tree.leaves(self.init.result)

    def at(self, parts: Parts, numbers: Settings) -> optax.GradientTransformationExtraArgs:
        """The transformation for a run with these traced numbers."""
        traced_init, traced_update = self.init, self.update
        if self.searches or traced_init is None or traced_update is None:
            return _taking(self.extra_args, transformation(parts, numbers))

        def init(params: Params) -> optax.OptState:
            return traced_init(numbers["learning_rate"], numbers, params)

        def update(grads: Any, state: Any, params: Any = None, **extra_args: Any) -> Any:
            return traced_update(grads, state, params, extra_args["value"], numbers)

        return optax.GradientTransformationExtraArgs(init, update)


def transformation(parts: Parts, settings: Settings) -> optax.GradientTransformation:
    """The optimizer at a run's rate, with weight decay and the model's rates by layer."""
    assert parts.optimizer is not None
    rate, named = settings["learning_rate"], keywords(parts.optimizer, 1)
    given, decay = (
        parts.arguments("optimizer", settings),
        parts.applied(settings).get("weight_decay"),
    )
    if "weight_decay" in settings and "weight_decay" in named:
        given["weight_decay"] = 0.0  # Factories differ in what they decay, so the sweep does it.
    if "muon_weight_dimension_numbers" in named and getattr(parts.model, "transposed", False):
        given.setdefault("muon_weight_dimension_numbers", optimizers.outputs_by_inputs)
    result = parts.optimizer(rate, **given)
    if isinstance(parts.model, Perceptron) and parts.model.scales_by_layer:
        result = parts.model.scale_by_layer(result)
    return result if decay is None else optimizers.with_weight_decay(result, rate * decay)


def trace_optimizer(parts: Parts, params: Params, numbers: Settings) -> TracedOptimizer:
    """Trace the optimizer on trained parameters and numbers of these shapes."""
    if parts.optimizer is None:
        return TracedOptimizer()
    # L-BFGS is known to call the loss, so the slow trace that would find that out is skipped.
    traced = TracedOptimizer(searches=True)
    if parts.optimizer is not optax.lbfgs:
        traced = _trace_update(parts, params, _trace_init(parts, params, numbers), numbers)
    if traced.searches and getattr(parts.model, "scales_by_layer", False):
        raise UsageError("A line search sets its own steps, so it cannot take rates by layer.")
    return traced


def trace_schedule(parts: Parts) -> Traced | None:
    """Trace the factor on the rate, as a function of the share of training done."""
    if (schedule := parts.schedule) is None:
        return None
    with naming("The schedule"):
        progress = jax.ShapeDtypeStruct((), parts.dtype)
        traced = trace(lambda share: jnp.asarray(schedule(share), parts.dtype), progress)
    if schedule not in optimizers.SCHEDULES.values():
        _check_schedule(traced, getattr(schedule, "__module__", "").startswith("optax."))
    return traced


def _taking(
    names: tuple[str, ...], optimizer: optax.GradientTransformation
) -> optax.GradientTransformationExtraArgs:
    """The optimizer, with what `descent` offers it passed on under the names that it takes."""
    inner = optax.with_extra_args_support(optimizer)

    def update(grads: Any, state: Any, params: Any = None, **offered: Any) -> Any:
        loss: Callable[[Params], jax.Array] = offered["value_fn"]
        offered |= {"obj_fn": loss, "grad_fn": lambda params, _: jax.grad(loss)(params)}
        return inner.update(grads, state, params, **{name: offered[name] for name in names})

    return optax.GradientTransformationExtraArgs(inner.init, update)


def _trace_init(parts: Parts, params: Params, numbers: Settings) -> Traced:
    def init(rate: Any, numbers: Settings, params: Params) -> optax.OptState:
        return transformation(parts, numbers | {"learning_rate": rate}).init(params)

    remedy = f"Its rate and other numbers are traced, so Python cannot test them. {STEP_SCHEDULES}"
    with naming("The optimizer", remedy):
        traced = trace(init, numbers["learning_rate"], numbers, params)
    if parts.schedule is not None and traced.depends_on(0):
        raise UsageError(
            "This optimizer keeps its learning rate in its state, where a schedule cannot reach "
            "it. Drop optax.inject_hyperparams, which a sweep does not need, or drop the schedule."
        )
    return traced


def _trace_update(parts: Parts, params: Params, init: Traced, numbers: Settings) -> TracedOptimizer:
    """Find the extra arguments with which the update works, and see whether it calls the loss."""
    calls: list[None] = []

    def loss(trained: Params) -> jax.Array:
        calls.append(None)
        return optax.tree.norm(trained, squared=True)

    def update(
        names: tuple[str, ...], grads: Params, state: Any, params: Params, value: Any, numbers: Any
    ) -> Any:
        optimizer = _taking(names, transformation(parts, numbers))
        return optimizer.update(grads, state, params, value=value, grad=grads, value_fn=loss)

    errors, shapes = [], (params, init.result, params, numbers["learning_rate"], numbers)
    for names in _EXTRA_ARGS:
        try:
            traced = trace(functools.partial(update, names), *shapes)
            jax.eval_shape(optax.apply_updates, params, traced.result[0])
        except Exception as error:
            errors.append(error)
            continue
        if outline(traced.result[1]) != outline(init.result):
            raise UsageError(
                "The optimizer's update must give a state with the structure, shapes and kinds of "
                "number that its init gave. Start a float at 0.0, and an array at its full shape."
            )
        return TracedOptimizer(init, traced, names, searches=bool(calls))
    with naming("The optimizer's update"):
        raise errors[0]


def outline(tree: Any) -> Any:
    """What a loop's state must keep from step to step: its structure, shapes and kinds."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, [(a.shape, jnp.issubdtype(a.dtype, jnp.floating)) for a in leaves]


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
