"""BatchNorm in a sweep does what it does in a loop written for its own library."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn
from flax import nnx

import perceptron_jax as pj

X = (3 + 2 * np.random.default_rng(0).normal(size=(22, 4))).astype("f")
Y = np.arange(22) % 3
BATCHES = [slice(0, 8), slice(8, 16), slice(16, 22)]
OPTIONS = {"method": "softmax", "batch_size": 8, "order": "fixed", "epochs": 1, "eval_every": 0}


def loss_of(scores, rows):
    return optax.softmax_cross_entropy_with_integer_labels(scores, Y[rows]).mean()


def descended(params, grads):
    return jax.tree.map(lambda p, g: p - 0.1 * g, params, grads)


class Linen(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.5)(nn.Dense(5)(x))
        return nn.Dense(3)(nn.relu(x))


class Nnx(nnx.Module):
    def __init__(self, rngs):
        self.first, self.last = nnx.Linear(4, 5, rngs=rngs), nnx.Linear(5, 3, rngs=rngs)
        self.norm = nnx.BatchNorm(5, momentum=0.5, rngs=rngs)

    def __call__(self, x):
        return self.last(nnx.relu(self.norm(self.first(x))))


class Equinox(eqx.Module):
    layers: list

    def __init__(self, key):
        first, last = jax.random.split(key)
        norm = eqx.nn.BatchNorm(5, "rows", momentum=0.5, mode="batch")
        self.layers = [eqx.nn.Linear(4, 5, key=first), norm, eqx.nn.Linear(5, 3, key=last)]

    def __call__(self, x, state):
        x, state = self.layers[1](self.layers[0](x), state)
        return self.layers[2](jax.nn.relu(x)), state


@jax.jit
def by_linen(key):
    variables = Linen().init(key, X, True)
    params, state = variables["params"], {"batch_stats": variables["batch_stats"]}

    def loss(params, rows):
        scores, after = Linen().apply({"params": params} | state, X[rows], True, mutable=[*state])
        return loss_of(scores, rows), after

    for rows in BATCHES:
        grads, state = jax.grad(loss, has_aux=True)(params, rows)
        params = descended(params, grads)
    return Linen().apply({"params": params} | state, X, False)


@jax.jit
def by_nnx(key):
    module = Nnx(nnx.Rngs(key))
    for rows in BATCHES:
        grads = nnx.grad(lambda module, rows=rows: loss_of(module(X[rows]), rows))(module)
        nnx.update(module, descended(nnx.state(module, nnx.Param), grads))
    module.eval()
    return module(X)


@jax.jit
def by_equinox(key):
    module, state = eqx.nn.make_with_state(Equinox)(key)

    def loss(module, rows):
        scores, after = jax.vmap(module, (0, None), (0, None), axis_name="rows")(X[rows], state)
        return loss_of(scores, rows), after

    for rows in BATCHES:
        grads, state = eqx.filter_grad(loss, has_aux=True)(module, rows)
        module = eqx.apply_updates(module, jax.tree.map(lambda g: -0.1 * g, grads))
    return jax.vmap(eqx.nn.inference_mode(module), (0, None))(X, state)[0]


@pytest.mark.parametrize(
    ("model", "loop"),
    [
        (pj.from_flax(Linen()), by_linen),
        (pj.from_flax(Nnx), by_nnx),
        (pj.from_equinox(Equinox), by_equinox),
        (pj.from_equinox(eqx.nn.make_with_state(Equinox)), by_equinox),
    ],
    ids=["linen", "nnx", "equinox", "equinox with its state"],
)
def test_it_trains_is_measured_and_predicts_from_a_folder(model, loop, tmp_path):
    runs = pj.run_sweep(X, Y, model=model, **OPTIONS, seeds=[7], out=tmp_path, figures=False)
    with jax.enable_x64(False):  # Equinox draws its start in the default precision.
        scores = loop(jax.random.key(7))
    assert runs.train_loss == pytest.approx(float(loss_of(scores, slice(None))), rel=1e-4)
    found = pj.load(tmp_path, model=model).predict_proba(X)
    np.testing.assert_allclose(found, jax.nn.softmax(scores), atol=1e-5)


def test_no_held_out_row_reaches_the_statistics_and_the_winner_is_refitted_on_all():
    model, folds = pj.from_flax(Linen()), np.where(np.arange(22) < 17, -1, 0)
    options = OPTIONS | {"model": model, "weight_decay": 0.5, "seeds": [7]}
    held, alone = (
        pj.run_sweep(X, Y, **options, folds=folds),
        pj.run_sweep(X[:17], Y[:17], **options),
    )
    for ours, theirs in zip(*(jax.tree.leaves(r.params.state) for r in (held, alone)), strict=True):
        np.testing.assert_allclose(ours[:, 0], theirs, rtol=1e-5)
    whole = pj.run_sweep(X, Y, **options)
    np.testing.assert_allclose(held.predict_proba(X), whole.predict_proba(X), atol=1e-5)


def test_the_pure_run_carries_the_same_state():
    objective = pj.supervised(X[0], "softmax", pj.from_flax(Linen()), classes=3)
    plan = {"steps": 3, "batch_size": 8, "order": "fixed", "seed": 7}
    params = pj.train(pj.descent(objective, optax.sgd), (X, jnp.array(Y)), **plan).params
    scores = Linen().apply({"params": params.params} | params.state, X, False)
    np.testing.assert_allclose(scores, by_linen(jax.random.key(7)), atol=1e-5)
