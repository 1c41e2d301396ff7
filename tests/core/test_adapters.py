"""Flax and Equinox modules, against each library's own way to train them."""

import functools
import inspect
import subprocess
import sys

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn
from flax import nnx
from flax.training.train_state import TrainState

import perceptron_jax as pj
from perceptron_jax.api.run import plan_sweep
from perceptron_jax.api.store.identity import identify

RANDOM = np.random.default_rng(0)
Y = np.arange(24) % 3
ROWS = RANDOM.normal(size=(24, 5)).astype(np.float32) + Y[:, None]
IMAGES = RANDOM.normal(size=(24, 4, 4, 2)).astype(np.float32) + Y[:, None, None, None]
TOKENS = np.stack([Y, RANDOM.integers(7, size=24)], 1)
SEEDS, EPOCHS, RATE, L2, DECAY = [3, 8], 6, 0.05, 0.1, 0.5
KEY = jax.random.key(0)


@pytest.fixture(autouse=True)
def strict_and_precise():
    """In place of the folder's own: these libraries promote ranks, and start in float32."""


class CNN(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.tanh(nn.Conv(2, (2, 2), bias_init=nn.initializers.ones)(x))
        return nn.Dense(3)(x.reshape(len(x), -1))


class Embedded(nnx.Module):
    def __init__(self, rngs):
        self.embed = nnx.Embed(7, 4, rngs=rngs)
        self.out = nnx.Linear(8, 3, bias_init=nnx.initializers.ones, rngs=rngs)

    def __call__(self, tokens):
        return self.out(nnx.tanh(self.embed(tokens)).reshape(len(tokens), -1))


def mlp(key):
    return eqx.nn.MLP(5, 3, 12, 1, jnp.tanh, key=key)


def cross_entropy(scores, weights):
    penalty = L2 / 2 * sum((w**2).sum() for w in weights)
    return optax.softmax_cross_entropy_with_integer_labels(scores, Y).mean() + penalty


def muon(rate, is_transposed):
    """With decoupled decay of the matrices. Muon's default is [inputs, outputs]."""

    def numbers(params):
        sides = optax.contrib.MuonDimensionNumbers(int(is_transposed), int(not is_transposed))
        return jax.tree.map(lambda leaf: sides if leaf.ndim == 2 else None, params)

    return optax.contrib.muon(rate, weight_decay=DECAY, muon_weight_dimension_numbers=numbers)


@jax.jit
def linen_loop(key):
    def matrices(params):
        return jax.tree.map(lambda leaf: leaf.ndim > 1, params)

    def loss(params):
        kernels = [layer["kernel"] for layer in params.values()]
        return cross_entropy(CNN().apply({"params": params}, IMAGES), kernels)

    optimizer = optax.adamw(RATE, weight_decay=DECAY, mask=matrices)
    state = TrainState.create(apply_fn=None, params=CNN().init(key, IMAGES)["params"], tx=optimizer)
    state = jax.lax.fori_loop(
        0, EPOCHS, lambda _, s: s.apply_gradients(grads=jax.grad(loss)(s.params)), state
    )
    return state.params, CNN().apply({"params": state.params}, IMAGES)


@jax.jit
def nnx_loop(key):
    def loss(model):
        return cross_entropy(model(TOKENS), [model.embed.embedding[...], model.out.kernel[...]])

    def step(_, pair):
        model, optimizer = pair
        optimizer.update(model, nnx.grad(loss)(model))
        return pair

    model = Embedded(nnx.Rngs(key))
    optimizer = nnx.Optimizer(model, muon(RATE, False), wrt=nnx.Param)
    model, _ = nnx.fori_loop(0, EPOCHS, step, (model, optimizer))
    return nnx.to_pure_dict(nnx.state(model)), model(TOKENS)


@jax.jit
def equinox_loop(key):
    def loss(model):
        return cross_entropy(jax.vmap(model)(ROWS), [layer.weight for layer in model.layers])

    def step(_, pair):
        [params], state = pair
        grads = eqx.filter_grad(loss)(eqx.combine(params, static))
        updates, state = optimizer.update([grads], state, [params])
        return eqx.apply_updates([params], updates), state

    (params, static), optimizer = eqx.partition(mlp(key), eqx.is_array), muon(RATE, True)
    [params], _ = jax.lax.fori_loop(0, EPOCHS, step, ([params], optimizer.init([params])))
    return params, jax.vmap(eqx.combine(params, static))(ROWS)


CASES = {
    "linen": (lambda: pj.from_flax(CNN()), IMAGES, "adamw", linen_loop),
    "nnx": (lambda: pj.from_flax(Embedded), TOKENS, "muon", nnx_loop),
    "equinox": (lambda: pj.from_equinox(mlp), ROWS, "muon", equinox_loop),
}


@pytest.mark.parametrize("library", CASES)
def test_a_sweep_equals_the_librarys_own_loop_and_predicts_from_its_folder(library, tmp_path):
    make, x, optimizer, loop = CASES[library]
    options = {"learning_rate": RATE, "l2": L2, "weight_decay": DECAY, "epochs": EPOCHS}
    options |= {"method": "softmax", "optimizer": optimizer, "seeds": SEEDS, "eval_every": 0}
    runs = pj.run_sweep(x, Y, model=make(), out=tmp_path, figures=False, **options)
    probabilities = []
    for seed in SEEDS:
        params, scores = loop(jax.random.key(seed))
        probabilities.append(jax.nn.softmax(scores))
        same = functools.partial(np.testing.assert_allclose, atol=2e-4)
        jax.tree.map(same, runs.sel(seed=seed).params, params)
    loaded = pj.load(tmp_path, model=make()).predict_proba(x)
    assert min(abs(loaded - each).max() for each in probabilities) < 2e-4
    assert abs(probabilities[0] - probabilities[1]).max() > 1e-2


def linen_dropout(name, in_training):
    class ByArgument(nn.Module):
        @nn.compact
        def __call__(self, x, **mode):
            scale = self.param("scale", nn.initializers.ones, ())
            return nn.Dropout(0.5)(scale * x, deterministic=mode[name] != in_training)

    names = [inspect.Parameter(each, inspect.Parameter.POSITIONAL_OR_KEYWORD) for each in "sx"]
    names.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY))
    ByArgument.__call__.__signature__ = inspect.Signature(names)
    return pj.from_flax(ByArgument())


class ByField(nn.Module):
    training: bool = True

    @nn.compact
    def __call__(self, x):
        scale = self.param("scale", nn.initializers.ones, ())
        return nn.Dropout(0.5, deterministic=not self.training, rng_collection="own")(scale * x)


class HeldStream(nnx.Module):
    def __init__(self, *, rngs, rate=0.5):
        self.scale, self.dropout = nnx.Param(jnp.ones(())), nnx.Dropout(rate, rngs=rngs)

    def __call__(self, x):
        return self.dropout(self.scale * x)


class GivenStream(nnx.Module):
    def __init__(self, rngs):
        self.scale, self.dropout = nnx.Param(jnp.ones(())), nnx.Dropout(0.5)

    def __call__(self, x, rngs):
        return self.dropout(self.scale * x, rngs=rngs)


class GivenKey(eqx.Module):
    scale: jax.Array
    dropout: eqx.nn.Dropout

    def __init__(self, key, rate=0.5):
        self.scale, self.dropout = jnp.ones(()), eqx.nn.Dropout(rate)

    def __call__(self, x, *, key=None):
        return self.dropout(self.scale * x, key=key)


class SplitKey(GivenKey):
    def __call__(self, x, key):
        return self.dropout(self.scale * x, key=jax.random.split(key)[0])


DROPOUTS = {
    "train": linen_dropout("train", True),
    "training": linen_dropout("training", True),
    "deterministic": linen_dropout("deterministic", False),
    "a field": pj.from_flax(ByField()),
    "nnx, held": pj.from_flax(HeldStream),
    "nnx, given": pj.from_flax(GivenStream),
    "equinox": pj.from_equinox(GivenKey),
    "equinox, split": pj.from_equinox(SplitKey),
}


def for_rows(model, width=5):
    return model.for_example(jax.ShapeDtypeStruct((width,), np.float32))


@pytest.mark.parametrize("name", DROPOUTS)
def test_dropout_follows_the_key(name):
    model, x = for_rows(DROPOUTS[name], 400), np.ones(400, np.float32)

    @jax.jit
    def outcomes():
        params = model.init(KEY, 400, 400)
        each = jax.vmap(lambda key: model.apply(params, x, key=key))(jax.random.split(KEY))
        return *each, model.apply(params, x, key=None)

    first, second, measured = map(np.asarray, outcomes())
    assert (measured == 1).all()
    assert {*first, *second} == {0, 2}
    assert (first != second).mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("name", ["train", "nnx, held", "equinox"])
def test_dropout_is_fresh_for_each_example_and_step_and_off_when_measured(name):
    """With the score as the loss, a step lowers the scale by the mean of its rows' masks."""
    rows, steps = 64, 100
    runs = pj.run_sweep(
        np.ones((rows, 1)),
        RANDOM.normal(size=rows),
        model=DROPOUTS[name],
        method=lambda score, target: score,
        task="regression",
        learning_rate=1,
        epochs=steps,
        eval_every=1,
        probes=["params"],
        stop_early=False,
    )
    [scale] = jax.tree.leaves(runs.curves.params)
    means = -np.diff(scale.ravel())
    assert means.mean() == pytest.approx(1, abs=4 / np.sqrt(rows * steps))
    assert means.std() == pytest.approx(1 / np.sqrt(rows), rel=0.3)
    np.testing.assert_allclose(runs.curves.train_loss, scale, atol=1e-4)


class NoDropout(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        return nn.Dropout(0.0, deterministic=not train)(nn.Dense(3)(x))


@pytest.mark.parametrize(
    "model",
    [
        pj.from_flax(NoDropout()),
        pj.from_flax(nn.Sequential([nn.Dense(4), nn.relu, nn.Dense(3)])),
        pj.from_flax(functools.partial(nnx.Linear, 5, 3)),
        pj.from_flax(functools.partial(HeldStream, rate=0.0)),
        pj.from_equinox(lambda k: eqx.nn.Sequential([mlp(k), eqx.nn.Lambda(jnp.tanh)])),
        pj.from_equinox(functools.partial(SplitKey, rate=0.0)),
    ],
)
def test_a_module_that_draws_nothing_takes_no_key(model):
    assert model in {model}
    assert list(inspect.signature(for_rows(model).apply).parameters) == ["params", "x"]


def test_l2_spares_the_bias_of_an_nnx_module_wrapped_by_hand():
    def init(key, features, outputs):
        return nnx.state(nnx.Linear(features, outputs, rngs=nnx.Rngs(key)))

    graph = nnx.graphdef(nnx.Linear(5, 1, rngs=nnx.Rngs(0)))
    model = pj.Model(init, lambda state, x: nnx.merge(graph, state)(x))
    x = ROWS - ROWS.mean(0)
    y = x @ np.arange(5) + 100
    runs = pj.run_sweep(x, y, model=model, method="mse", l2=1.0, epochs=400, learning_rate=0.05)
    assert np.asarray(runs.params["bias"][...]) == pytest.approx(100, abs=0.01)
    assert np.linalg.norm(runs.params["kernel"][...]) < 0.95 * np.linalg.norm(np.arange(5))


class AlwaysLearning(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.BatchNorm(use_running_average=False)(nn.Dense(3)(x))


class AlwaysRandom(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dropout(0.5, deterministic=False)(nn.Dense(3)(x))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: pj.from_flax(AlwaysLearning()), "changes its state"),
        (lambda: pj.from_flax(AlwaysRandom()), "even when it is measured"),
        (lambda: pj.from_flax(CNN), r"from_flax\(MLP\(\)\)"),
        (lambda: pj.from_flax(Embedded(nnx.Rngs(0))), "each seed has its own start"),
        (lambda: pj.from_equinox(mlp(KEY)), "each seed has its own start"),
        (lambda: pj.from_flax(lambda rngs: CNN()), "must build an nnx module, not CNN"),
        (lambda: pj.from_flax(functools.partial(nnx.Linear, 6, 3)), r"example of shape \(5,\)"),
        (lambda: pj.from_flax(nn.Dense(4)), r"shape \(4,\).*need \(3,\)"),
    ],
)
def test_what_cannot_work_is_refused_by_name(make, words):
    with pytest.raises(pj.UsageError, match=words):
        plan_sweep(ROWS, Y, model=make(), method="softmax")


@pytest.mark.parametrize(
    "make",
    [
        lambda width: pj.from_flax(nn.Sequential([nn.Dense(width), nn.Dense(3)])),
        lambda width: pj.from_flax(lambda rngs: nnx.Linear(5, 3, use_bias=width > 4, rngs=rngs)),
        lambda width: pj.from_equinox(lambda key: eqx.nn.MLP(5, 3, width, 1, key=key)),
    ],
)
def test_a_module_made_again_resumes_its_sweep_and_another_does_not(make):
    first, again, other = (
        identify(plan_sweep(ROWS, Y, model=make(width), method="softmax")) for width in (4, 4, 5)
    )
    assert first == again != other


def test_neither_library_is_imported_until_it_is_used():
    code = "import sys, perceptron_jax as pj; pj.from_flax; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "perceptron_jax.core.adapters" in modules
    assert not {"flax", "equinox"} & set(modules)
