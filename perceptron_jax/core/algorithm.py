"""`Algorithm`, the contract that every way of learning keeps, and `train`, which runs one."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from perceptron_jax.core import batches
from perceptron_jax.core.settings import ANY, call, keywords
from perceptron_jax.errors import UsageError

State = Any


class Algorithm(NamedTuple):
    """An update rule for one run, as two pure functions.

    The state is any tree of arrays, and `step` must keep its structure and shapes. A batch has its
    rows first, even when it has only one, and holds real rows alone: an epoch's last batch may be
    shorter than the others. Each step has a fresh key. Any further parameter of either function
    is a setting, such as `learning_rate`, which `train` and `run_sweep` give to it by name.

    Attributes:
        init: `(key, **settings) -> state`.
        step: `(state, batch, key, **settings) -> state`.

    Examples:
        Hebb's rule adds each row times its label, whether or not the row was a mistake.

        >>> import jax.numpy as jnp, perceptron_jax as pj
        >>> def step(w, batch, key, learning_rate):
        ...     x, y = batch
        ...     return w + learning_rate * y @ x
        >>> hebb = pj.Algorithm(lambda key: jnp.zeros(2), step)
        >>> rows = jnp.eye(2), jnp.array([1.0, -1.0])
        >>> pj.train(hebb, rows, steps=4, batch_size=1, learning_rate=0.5).tolist()
        [1.0, -1.0]
    """

    init: Callable[..., State]
    step: Callable[..., State]


def train(
    algorithm: Algorithm,
    data: Any,
    *,
    steps: int,
    batch_size: int = 0,
    seed: ArrayLike = 0,
    order: str = "shuffle",
    **settings: Any,
) -> State:
    """Run an algorithm once: a `scan` of its step over batches.

    It is pure, so `jax.jit`, `jax.vmap` and `jax.grad` apply to the data, the seed and the
    settings. `run_sweep` gives each of its runs the very batches and keys that this does.

    Args:
        algorithm: the update rule.
        data: a tree of arrays with their rows first, such as `(x, y)`. Or a function
            `draw(key, **settings)` that gives one fresh example, as such a tree without that axis.
        steps: how many to take. Stored rows are passed over as often as that needs.
        batch_size: rows to a step. 0 is all the stored rows, or one that is drawn.
        seed: sets the key of `init`, the order of the rows, the draws and the steps' keys.
        order: of stored rows in each epoch: "shuffle", "fixed", or "random" with replacement.
        **settings: each goes to whichever of `init`, `step` and `draw` names it.

    Returns:
        The last state.

    Examples:
        A sweep over rates is a `vmap`.

        >>> import jax, jax.numpy as jnp, optax, perceptron_jax as pj
        >>> mean = pj.Objective(lambda key: 0.0, lambda m, x, key: jnp.mean((x - m) ** 2))
        >>> def run(rate):
        ...     rule = pj.descent(mean, optax.sgd)
        ...     return pj.train(rule, jnp.array([1.0, 3.0]), steps=2, learning_rate=rate).params
        >>> jax.vmap(run)(jnp.array([0.25, 0.5])).tolist()
        [1.5, 2.0]
    """
    _check_arguments(algorithm, data, steps, batch_size, settings)
    if callable(data):
        source = batches.drawn(lambda key: call(data, (key,), settings), batch_size or 1)
    else:
        source = batches.stored(data, batch_size, order)

    def step(state: State, number: Array) -> State:
        def update(batch: Any, key: Array) -> State:
            return call(algorithm.step, (state, batch, key), settings)

        return source(update, seed, number)

    start = call(algorithm.init, (batches.first_key(seed),), settings)
    start = with_lasting_types(start, functools.partial(step, number=jnp.int32(0)))
    return jax.lax.fori_loop(0, steps, lambda number, state: step(state, jnp.int32(number)), start)


def with_lasting_types(state: State, step: Callable[[State], State]) -> State:
    """The state as arrays, with each plain Python number in the type that a step makes of it.

    A loop needs one type throughout, and a sum that starts at `0` should not stay an integer.
    """
    state = jax.tree.map(jnp.asarray, state)
    if not any(jax.typeof(leaf).weak_type for leaf in jax.tree.leaves(state)):
        return state
    after = jax.eval_shape(step, state)
    if len({jax.tree.structure(after), jax.tree.structure(state)}) > 1:
        return state  # The loop that comes next refuses this, and says why.

    def promote(leaf: Array, later: Any) -> Array:
        if not jax.typeof(leaf).weak_type:
            return leaf
        return jax.lax.convert_element_type(leaf, later.dtype)

    return jax.tree.map(promote, state, after)


def _check_arguments(
    algorithm: Algorithm, data: Any, steps: Any, batch_size: Any, settings: dict[str, Any]
) -> None:
    if not hasattr(algorithm, "step"):
        raise UsageError(
            "train takes an Algorithm. Make one of an Objective with descent(objective, optimizer)."
        )
    for name, count in (("steps", steps), ("batch_size", batch_size)):
        is_traced = isinstance(count, jax.core.Tracer)
        if is_traced or not hasattr(count, "__index__") or count < 0:
            raise UsageError(f"{name} must be a plain whole number of 0 or more, not {count!r}.")
    known = keywords(algorithm.init, 1) | keywords(algorithm.step, 3)
    known |= keywords(data, 1) if callable(data) else set()
    if clashes := known & ({"steps", "batch_size"} if batch_size else {"steps"}):
        raise UsageError(f"{min(clashes)} is train's own, and reaches no function. Rename yours.")
    if ANY not in known and (unknown := settings.keys() - known):
        raise UsageError(
            f"Nothing in this run has a parameter {min(unknown)}. Its settings are: "
            f"{', '.join(sorted(known)) or 'none'}."
        )
