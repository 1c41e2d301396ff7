"""`Objective`, a loss to minimise, and `descent`, the algorithm that follows its gradient."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from perceptron_jax.core.algorithm import Algorithm
from perceptron_jax.core.params import Params, Stateful, cast_params, merge, trainable
from perceptron_jax.core.settings import Settings, call, declare, keywords
from perceptron_jax.errors import UsageError


class Objective(NamedTuple):
    """A loss of a whole batch, with the parameters that it starts from.

    `loss` gives a number, or a number and a dict of other numbers, which a sweep records beside
    it. A batch has its rows first, and holds real rows alone. Any further parameter of either
    function is a setting, but for `training`: a `loss` that names it is told True in a step and
    False when it is measured. Floats in the parameters are trained, and other arrays are carried.
    `Stateful` carries floats too.

    Attributes:
        init: `(key, **settings) -> params`.
        loss: `(params, batch, key, **settings) -> loss` or `(loss, {name: number})`.

    Examples:
        >>> import jax.numpy as jnp, optax, perceptron_jax as pj
        >>> def loss(w, batch, key, ridge):
        ...     x, y = batch
        ...     error = jnp.mean((x @ w - y) ** 2)
        ...     return error + ridge * w @ w, {"error": error}
        >>> ridge_regression = pj.Objective(lambda key: jnp.zeros(1), loss)
        >>> x, y = jnp.ones((4, 1)), jnp.ones(4)
        >>> runs = pj.run_sweep(x, y, objective=ridge_regression, ridge=[0.0, 1.0])
        >>> [round(float(error), 3) for error in runs.train_error[:, 0]]
        [0.0, 0.25]
    """

    init: Callable[..., Params]
    loss: Callable[..., Any]


class DescentState(NamedTuple):
    """What `descent` carries from step to step."""

    params: Params
    optimizer_state: optax.OptState


def descent(
    objective: Objective, optimizer: Callable[..., optax.GradientTransformation]
) -> Algorithm:
    """Gradient descent on an objective: `jax.grad` of its loss, then an optax update.

    Args:
        objective: what to minimise.
        optimizer: a function from the learning rate to an optax transformation, such as
            `optax.adam`. Its update is also given `value`, `grad` and `value_fn`, if it takes them.

    Returns:
        An `Algorithm` whose state has `.params` and `.optimizer_state`. Its settings are
        `learning_rate`, which is 0.1 by default, and those of the objective and the optimizer.

    Examples:
        >>> import jax.numpy as jnp, optax, perceptron_jax as pj
        >>> mean = pj.Objective(lambda key: 0.0, lambda m, x, key: jnp.mean((x - m) ** 2))
        >>> rule = pj.descent(mean, optax.sgd)
        >>> float(pj.train(rule, jnp.array([1.0, 3.0]), steps=1, learning_rate=0.5).params)
        2.0
    """
    if not callable(optimizer):
        raise UsageError("optimizer must be a factory such as optax.adam, not optax.adam(0.1).")
    own = (keywords(objective.init, 1) | keywords(objective.loss, 3)) - {"training"}
    theirs = keywords(optimizer, 1)

    def transformation(settings: Settings) -> optax.GradientTransformation:
        if shared := own & theirs & settings.keys():
            raise UsageError(
                f"{min(shared)} would reach both the objective and the optimizer. Rename the "
                "objective's parameter, or bind it with functools.partial."
            )
        rest = {name: v for name, v in settings.items() if name not in {"learning_rate", *own}}
        return call(optimizer, (settings["learning_rate"],), rest)

    def init(key: Array, /, learning_rate: Any = 0.1, **settings: Any) -> DescentState:
        settings["learning_rate"] = learning_rate
        params = cast_params(call(objective.init, (key,), settings))
        return DescentState(params, transformation(settings).init(trainable(params)))

    def step(
        state: DescentState, batch: Any, key: Array, /, learning_rate: Any = 0.1, **settings: Any
    ) -> DescentState:
        settings["learning_rate"] = learning_rate

        def loss(trained: Params) -> tuple[Array, dict[str, Any]]:
            params = merge(trained, state.params)
            return evaluate(objective, params, batch, key, settings, training=True)

        (value, others), grads = jax.value_and_grad(loss, has_aux=True)(trainable(state.params))
        params, optimizer_state = apply_gradient(
            transformation(settings), state, value, grads, lambda trained: loss(trained)[0]
        )
        if isinstance(params, Stateful):
            params = params._replace(state=others["state"])
        return DescentState(params, optimizer_state)

    declare(init, own | theirs)
    declare(step, own | theirs)
    return Algorithm(init, step)


def evaluate(
    objective: Objective,
    params: Params,
    batch: Any,
    key: Array,
    settings: Settings,
    training: bool,
) -> tuple[Array, dict[str, Any]]:
    """The objective's loss on a batch, and the dict of whatever else it gives."""
    mode = {"training": training} if "training" in keywords(objective.loss, 3) else {}
    result = call(objective.loss, (params, batch, key), settings | mode)
    value, others = result if isinstance(result, tuple) and len(result) == 2 else (result, {})
    if isinstance(value, tuple | Mapping) or jnp.ndim(value) or not isinstance(others, Mapping):
        raise UsageError(
            "An objective's loss must give one number for the whole batch, such as a mean, or "
            "that number and a dict of others."
        )
    if not jnp.issubdtype(jnp.result_type(value), jnp.floating):
        raise UsageError("An objective's loss must be a float. A count has no gradient to descend.")
    if training and isinstance(params, Stateful) and "state" not in others:
        raise UsageError("These parameters are Stateful, so the loss must give {'state': ...} too.")
    return value, dict(others)


def apply_gradient(
    optimizer: optax.GradientTransformation,
    state: DescentState,
    value: Array,
    grads: Params,
    value_fn: Callable[[Params], Array] | None = None,
) -> DescentState:
    """The optax update. A line search calls `value_fn`, the loss of the trained parameters."""
    trained = trainable(state.params)
    offered = {"value": value, "grad": grads, "value_fn": value_fn}
    updates, optimizer_state = call(
        optimizer.update, (grads, state.optimizer_state, trained), offered
    )
    return DescentState(merge(optax.apply_updates(trained, updates), state.params), optimizer_state)
