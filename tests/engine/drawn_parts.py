"""Awkward models, losses, optimizers, objectives and algorithms, for sweeps drawn at random."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

import perceptron_jax as pj


def exact_noise(key, shape):
    """Noise in [-2, 2). A float32 Gaussian's last bit depends on how XLA compiles it."""
    return 4 * jax.random.uniform(key, shape, jnp.float32) - 2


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


def normalised_init(key, features, outputs):
    return pj.Stateful(dense_init(key, features, outputs), {"mean": jnp.zeros(6), "steps": 0})


def normalised_apply(model, x):
    hidden = jnp.tanh(model.params["hidden"] @ x - model.state["mean"])
    return model.params["w"] @ hidden + model.params["b"]


def normalised_batch(model, x, key):
    """A padded row would change the batch's mean, and so every score."""
    inputs = x @ model.params["hidden"].T
    scores = jnp.tanh(inputs - inputs.mean(0)) @ model.params["w"].T + model.params["b"]
    mean = 0.7 * model.state["mean"] + 0.3 * inputs.mean(0)
    return scores, {"mean": mean, "steps": model.state["steps"] + 1}


def looping_apply(params, x):
    """An inner loop that reads the counter of the loop around it."""

    def repeat(outer, h):
        return jax.lax.fori_loop(0, 3, lambda inner, h: jnp.tanh(h + (inner ^ outer) / 4), h)

    return params["w"] @ jax.lax.fori_loop(0, 3, repeat, params["hidden"] @ x) + params["b"]


MODELS = {
    "layer": pj.Perceptron(),
    "random layer": pj.Perceptron(start="random"),
    "network": pj.Perceptron((5,)),
    "deep": pj.Perceptron((18, 3), "sigmoid", parametrisation="mup", base_width=4),
    "odd leaves": pj.Model(odd_init, odd_apply),
    "dropout": pj.Model(dense_init, dropout_apply),
    "mixed precision": pj.Model(dense_init, mixed_apply),
    "with state": pj.Model(normalised_init, normalised_apply, apply_batch=normalised_batch),
    "loops": pj.Model(dense_init, looping_apply),
    "tokens": pj.Model(token_init, token_apply),
}
OPTIMIZERS = [
    *(pj.OPTIMIZERS[name] for name in ("sgd", "sgd", "momentum", "adam", "adamw", "rmsprop")),
    *(waiting, noisy, sam, schedule_free),
]


# The objectives and algorithms take batches {"x": [rows, 3], "pair": (target, count)}.


def layer(key):
    return {"w": jax.random.normal(key, (3, 2)) / 2, "b": jnp.zeros(2)}


def residual(params, batch):
    return (batch["x"] @ params["w"] + params["b"]).sum(1) - batch["pair"][0]


def mean_square(params, batch):
    return jnp.mean(residual(params, batch) ** 2)


def regression(params, batch, key, strength=1.0):
    size = jnp.mean(jnp.abs(residual(params, batch)) * batch["pair"][1])
    return mean_square(params, batch) + strength * size, {"size": size}


def contrastive(params, batch, key, strength=1.0):
    """Every row is set against every other, with noise."""
    noise = exact_noise(key, (2, *batch["x"].shape))
    a, b = jnp.tanh((batch["x"] + 0.1 * noise) @ params["w"] + params["b"])
    return optax.softmax_cross_entropy(strength * a @ b.T, jnp.eye(len(a))).mean()


def centred(model, batch, key, training, strength=1.0):
    errors = residual(model.params, batch)
    centre = errors.mean() if training else model.state
    state = 0.5 * model.state + 0.5 * centre
    # Taking off the whole mean would leave the bias a gradient of rounding, for Adam to magnify.
    return jnp.mean((errors - strength * centre / 3) ** 2), {"state": state}


def normalised_steps(state, batch, key, learning_rate, strength=1.0):
    """The passive-aggressive rule for regression, with a count of the rows that it has met."""
    x, errors = batch["x"], residual(state, batch)
    sizes = learning_rate * errors / (strength + (x**2).sum(1))
    w = state["w"] - (sizes @ x)[:, None] / len(x)
    return state | {"w": w, "rows": state["rows"] + batch["pair"][1].sum()}


def random_search(state, batch, key, learning_rate, strength=1.0):
    direction = exact_noise(key, state["w"].shape)
    gain = mean_square(state, batch) - mean_square(state | {"w": state["w"] + direction}, batch)
    w = state["w"] + learning_rate * jnp.tanh(gain / strength) * direction
    return state | {"w": w, "rows": state["rows"] + len(batch["x"])}


OWN = {
    "regression": pj.Objective(layer, regression),
    "contrastive": pj.Objective(layer, contrastive),
    "centred": pj.Objective(lambda key: pj.Stateful(layer(key), 0.0), centred),
    "normalised": pj.Algorithm(lambda key: layer(key) | {"rows": 0}, normalised_steps),
    "search": pj.Algorithm(lambda key: layer(key) | {"rows": 0}, random_search),
}


def draw_tree(key, spread=1.0):
    x = spread * exact_noise(key, (3,))
    return {"x": x, "pair": (x[0] - x[1], (x[2] > 0) + 1)}


def draw_pair(key, spread=1.0):
    x = spread * exact_noise(key, (5,))
    return x, (x[0] > x[1]).astype(jnp.int32)
