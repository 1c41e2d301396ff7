"""Each cell of the engine equals `core.reference`, on sweeps that are drawn at random.

`DRAWS=100:400 pytest tests/engine/test_differential.py` runs more than the usual few.
"""

import functools
import itertools
import os
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import perceptron_jax as pj
from perceptron_jax.core import reference
from perceptron_jax.core.learner import Learner, Route
from perceptron_jax.engine.layout import Layout

DRAWS = range(*map(int, os.environ.get("DRAWS", "0:12").split(":")))


def exponential(score, label):
    return jnp.exp(-label * score)


def huber(score, target, delta=1.0):
    return optax.huber_loss(score, target, delta=delta)


def odd_init(key, features, outputs):
    """Beside its weights it carries a permutation, a mask and a key."""
    first, second, third = jax.random.split(key, 3)
    return {
        "w": jax.random.normal(first, (features, outputs)) / 4,
        "bias": jnp.zeros(outputs),
        "order": jax.random.permutation(second, features),
        "mask": jnp.arange(features) != 1,
        "key": third,
    }


def odd_apply(params, x):
    signs = jax.random.rademacher(params["key"], x.shape, x.dtype)
    return jnp.where(params["mask"], x[params["order"]] * signs, 0) @ params["w"] + params["bias"]


def dense_init(key, features, outputs):
    first, second = jax.random.split(key)
    hidden = jax.random.normal(first, (6, features)) / features**0.5
    return {
        "hidden": hidden,
        "w": jax.random.normal(second, (outputs, 6)) / 3,
        "b": jnp.zeros(outputs),
    }


def dropout_apply(params, x, key=None, rate=0.25):
    h = jnp.tanh(params["hidden"] @ x)
    if key is not None:
        h = jnp.where(jax.random.uniform(key, h.shape, jnp.float32) < rate, 0, h / (1 - rate))
    return params["w"] @ h + params["b"]


def mixed_apply(params, x):
    """Products whose terms would wrap or overflow in the type of their operands."""
    small = jnp.where(x > 0, 100, -100).astype(jnp.int8)
    large = small.astype(jnp.float16) * 4
    count = jnp.dot(small, jnp.abs(small), preferred_element_type=jnp.int32) / 1e4
    size = jnp.dot(large, jnp.abs(large), preferred_element_type=jnp.float32) / 16e4
    return params["w"] @ jnp.tanh(params["hidden"] @ x + (count + size) / x.size) + params["b"]


def token_init(key, features, outputs):
    return {"table": jax.random.normal(key, (5, 3)), "w": jnp.full((features, 3, outputs), 0.1)}


def token_apply(params, x):
    return jnp.einsum("te,teo->o", params["table"][x.ravel()], params["w"])


class Countdown(NamedTuple):
    left: jax.Array


def waiting(learning_rate, wait):
    """Its integer state starts from a swept setting."""

    def update(grads, state, params=None):
        rate = jnp.where(state.left > 0, 0, learning_rate)
        return optax.tree.scale(-rate, grads), Countdown(state.left - 1)

    return optax.GradientTransformation(lambda _: Countdown(jnp.asarray(wait, jnp.int32)), update)


def noisy(learning_rate):
    return optax.noisy_sgd(learning_rate, key=jax.random.key(3))


def sam(learning_rate):
    ascent = optax.chain(optax.contrib.normalize(), optax.sgd(0.05))
    return optax.contrib.sam(optax.sgd(learning_rate), ascent)


def schedule_free(learning_rate):
    return optax.contrib.schedule_free_sgd(learning_rate)


def error_size(scores, y):
    return jnp.abs(scores).sum() + jnp.sum(y)


def loss_and_slope(run):
    """Forward mode through the loss."""

    def scaled(t):
        is_float = lambda leaf: jnp.issubdtype(leaf.dtype, jnp.floating)  # noqa: E731
        return jax.tree.map(lambda leaf: leaf * t if is_float(leaf) else leaf, run.params)

    one = jnp.ones_like(run.settings["learning_rate"])
    return jnp.stack(jax.jvp(lambda t: run.loss(scaled(t)), (one,), (one,)))


MODELS = {
    "layer": pj.Perceptron(),
    "random layer": pj.Perceptron(start="random"),
    "network": pj.Perceptron((5,)),
    "deep": pj.Perceptron((18, 3), "sigmoid", parametrisation="mup", base_width=4),
    "odd leaves": pj.Model(odd_init, odd_apply),
    "dropout": pj.Model(dense_init, dropout_apply),
    "mixed precision": pj.Model(dense_init, mixed_apply),
    "tokens": pj.Model(token_init, token_apply),
}
OPTIMIZERS = [
    *(pj.OPTIMIZERS[name] for name in ("sgd", "sgd", "momentum", "adam", "adamw", "rmsprop")),
    *(waiting, noisy, sam, schedule_free),
]


OWNERS = {"wait": "optimizer", "delta": "loss", "rate": "apply"}


def draw(number):
    """Data, and keywords of `run_sweep`."""
    random = np.random.default_rng(number)

    def pick(*values):
        return values[random.integers(len(values))]

    # The first draws take the awkward parts in turn, so that a short run meets them all.
    name = list(MODELS)[number % len(MODELS)]
    rows, features, classes = pick(9, 23, 40), pick(2, 5, 17), pick(0, 0, 2, 2, 3)
    x = random.normal(size=(rows, features))
    y = np.arange(rows) % classes if classes else random.normal(size=pick((rows,), (rows, 2)))
    if name == "tokens":
        x = random.integers(5, size=(rows, 2, 2))
    losses = ["mse", huber] if not classes else ["hinge", "log", "softmax", "mse", exponential]
    methods = [losses[place] for place in random.permutation(len(losses))[: pick(1, 2, 3)]]
    options = {
        "task": "classification" if classes else "regression",
        "method": methods,
        "model": MODELS[name],
        "optimizer": OPTIMIZERS[number % len(OPTIMIZERS) if number < 20 else random.integers(10)],
        "learning_rate": np.geomspace(0.005, 0.05, pick(1, 2, 17)),
        "seeds": pick([4], [0, 7], range(5)),
        "epochs": pick(1, 3, 4),
        "batch_size": pick(0, 0, 1, 4, 16),
        "order": pick("shuffle", "fixed", "random"),
        "schedule": pick("constant", "constant", "cosine"),
        "keep": pick("last", "last", "average", "pocket", "best"),
        "stop_early": pick(True, False),
        "dtype": pick("float32", "float64", "float64"),
        "eval_every": 1,
        "datasets": False,
    }
    if classes and name.endswith("layer") and random.random() < 0.4:
        options |= {"method": ["trick"], "optimizer": pj.OPTIMIZERS["sgd"], "batch_size": 1}
    else:
        options |= pick({}, {}, {"l2": [0.0, 0.1]}, {"l1": 0.01}, {"weight_decay": [0.0, 0.5]})
    options |= {"wait": [0, 2]} if options["optimizer"] is waiting else {}
    options |= {"delta": [0.3, 2.0]} if huber in options["method"] else {}
    options |= {"rate": [0.1, 0.5]} if name == "dropout" and random.random() < 0.5 else {}
    if random.random() < 0.4:
        options["weights"] = random.uniform(0.2, 2, rows) * (np.arange(rows) != 5)
        x[5] = 4 if name == "tokens" else 1e30
    if options["keep"] == "best" or random.random() < 0.5:
        options["folds"] = np.where(np.arange(rows) < 7, np.arange(rows) % 2, pick(-1, 0))
        if name != "tokens" and exponential in methods:
            x[0] *= 500  # It overflows the loss of the fold that trains on it, and no other.
    if random.random() < 0.3:
        options["test"] = (x[6:9], y[6:9])
    if random.random() < 0.4:
        options |= {"metrics": {"size": error_size}, "probes": {"slope": loss_and_slope}}
    if random.random() < 0.6:
        tile = (
            pick(1, 2, 3),
            pick(1, 2, 5),
            pick(True, False),
            pick(1, 3),
            pick(4, 8),
            pick(True, False),
        )
        chunks = pick(1, 3) if options["batch_size"] == 1 else 1
        blocks = 3 if tile[-1] and chunks == 1 else 1
        options["layout"] = Layout(*tile, epoch_chunks=chunks, block_epochs=blocks)
    return x, y, options


def expected(x, y, options, method, settings, seed, fold):
    """One cell's reported weights after each epoch, and its curves, from the reference alone."""
    classes = len(np.unique(y)) if options["task"] == "classification" else 0
    loss = pj.LOSSES.get("perceptron" if method == "trick" else method) or pj.Loss(method)
    learner = Learner(
        options["model"],
        loss,
        None if method == "trick" else options["optimizer"],
        classes,
        targets=y[0].size,
        dtype=options["dtype"],
        schedule=pj.SCHEDULES[options["schedule"]],
        averages=options["keep"] == "average",
        routes=tuple(Route(OWNERS[name], name, name) for name in settings if name in OWNERS),
        extra_args=(),
    )
    weights = options.get("weights", np.ones(len(y)))
    held = options.get("folds", np.full(len(y), -1)) == fold
    as_float = lambda a: jnp.asarray(a, options["dtype"] if a.dtype.kind == "f" else None)  # noqa: E731
    splits = {
        name: tuple(as_float(array[rows & (weights > 0)]) for array in (x, y, weights))
        for name, rows in (("train", ~held), ("val", held))
        if rows.any()
    }
    if "test" in options:
        splits["test"] = (*map(as_float, options["test"]), jnp.ones(3))
    x, y, weights = splits["train"]
    size = options["batch_size"]
    # A batch that holds the largest fold is a full batch, unless it is drawn with replacement.
    folds = options.get("folds", np.full(len(held), -1))[options.get("weights", 1 + held) > 0]
    longest = max(np.sum(folds != number) for number in range(max(folds.max(), 0) + 1))
    size = 0 if size >= longest and options["order"] != "random" else min(size, longest)
    plan = {"epochs": options["epochs"], "batch_size": size, "order": options["order"]}

    def measure(params):
        found = {}
        for name, (x, y, weights) in splits.items():
            scores = jax.vmap(lambda x: learner.scores(params, x, settings))(x)
            losses = jax.vmap(lambda s, y: learner.example_loss(s, learner.target(y), settings))
            values = {"loss": losses(scores, y), "size": jax.vmap(error_size)(scores, y)}
            if classes:
                guess = scores[:, 0] >= 0 if scores.shape[1] == 1 else scores.argmax(1)
                values["error"] = guess != y
            else:
                values["error"] = jnp.square(scores - y.reshape(scores.shape)).sum(1)
            found |= {f"{name}_{k}": jnp.average(v, weights=weights) for k, v in values.items()}
        return found

    @functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
    def follow():
        record = lambda before, rows, batch, after: after.result  # noqa: E731
        path = reference.train_run(
            learner, x, y, settings, seed, weights=weights, record=record, **plan
        )[1]
        steps = -(-len(y) // (size or len(y)))
        path = jax.tree.map(lambda leaf: leaf[steps - 1 :: steps], path)
        return path, jax.vmap(measure)(path)

    path, curves = follow()
    kept = np.arange(options["epochs"])
    if options["keep"] in ("pocket", "best"):
        judged = np.asarray(
            curves["train_error" if options["keep"] == "pocket" else "val_loss"], float
        )
        gaps = np.abs(judged[:, None] - judged) / (np.abs(judged) + 1e-30)
        if (
            (gaps < 1e-4) & ((gaps > 0) | ("weights" in options)) & ~np.eye(len(kept), dtype=bool)
        ).any() or not np.isfinite(judged).all():
            return None  # Rounding decides which epoch is kept.
        kept = np.array([end - np.argmin(judged[end::-1]) for end in kept])
    return jax.tree.map(lambda leaf: leaf[kept[-1]], path), {
        k: np.asarray(v)[kept] for k, v in curves.items()
    }


def numbers(tree):
    is_key = lambda leaf: jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)  # noqa: E731
    return [np.asarray(jax.random.key_data(a) if is_key(a) else a) for a in jax.tree.leaves(tree)]


@pytest.mark.parametrize("number", DRAWS)
def test_the_engine_equals_the_reference(number):
    x, y, options = draw(number)
    with jax.numpy_rank_promotion("allow"):
        runs = pj.run_sweep(x, y, **options)
        cells = list(itertools.product(*(range(size) for size in runs.shape)))
        # A value that runs wrongly shared would be the first run's, so the last is always tried.
        for cell in dict.fromkeys([cells[number * 7 % len(cells)], cells[-1]]):
            at = {
                name: axis[place]
                for (name, axis), place in zip(runs.axes.items(), cell, strict=True)
            }
            with jax.enable_x64(options["dtype"] == "float64"):
                compare(runs.sel(**at), x, y, options, options["method"][cell[0]], at)


def compare(run, x, y, options, method, at):
    names = ("learning_rate", "l2", "l1", "weight_decay", "wait", "delta", "rate")
    taken = [n for n in names if n in options and (n != "delta" or method is huber)]
    settings = {n: jnp.asarray(at.get(n, options[n]), options["dtype"]) for n in taken}
    found = expected(x, y, options, method, settings, int(at["seed"]), at.get("fold", 0))
    if found is None:
        return
    params, curves = found
    if not all(np.isfinite(leaf).all() for leaf in (*numbers(params), curves["train_loss"])):
        assert run.status == "diverged"
        return
    if run.status == "diverged":  # It may have been frozen on its way.
        assert curves["train_loss"].max() > 10
        return
    tolerance = (
        {"rtol": 1e-7, "atol": 1e-9}
        if options["dtype"] == "float64"
        else {"rtol": 2e-3, "atol": 2e-4}
    )
    for ours, theirs in zip(numbers(run.params), numbers(params), strict=True):
        np.testing.assert_allclose(ours, theirs, **tolerance)
    for name in curves.keys() & set(run.curves):
        np.testing.assert_allclose(run.curves[name][1:], curves[name], **tolerance, err_msg=name)
    if "probes" in options:
        np.testing.assert_allclose(run.curves.slope[1:, 0], curves["train_loss"], **tolerance)
