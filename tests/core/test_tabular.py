import dataclasses
import json

import jax
import numpy as np
import optax
import pytest
from scipy import special

import perceptron_jax as pj
from perceptron_jax.errors import UsageError
from perceptron_jax.tables import network as tabular

MODEL = tabular.Tabular(numeric=(0, 2), hidden=(6, 5), waves=3, dropout=0.25)


def random_params(model, features, outputs, seed=0):
    shapes = jax.eval_shape(lambda key: model.init(key, features, outputs), jax.random.key(0))
    rng = np.random.default_rng(seed)
    return {name: rng.normal(size=a.shape).astype("float32") for name, a in shapes.items()}


def test_scores_match_the_formula_in_numpy():
    p, x = random_params(MODEL, 4, 3), np.array([0.5, 1, -7, 0], "float32")
    p |= {"low": np.array([-1, -5], "float32"), "high": np.array([0.25, 9], "float32")}
    inside = np.array([0.25, 1, -5, 0])
    z = inside / np.sqrt(1 + (inside / 3) ** 2)
    waves = np.asarray(tabular.wave(p["frequency"] * z[None, [0, 2]] + p["phase"]))
    h = np.append(z, waves / 2) * p["scale"]
    for i in "01":
        h = p["w" + i] @ h / np.sqrt(len(h)) + p["b" + i]
        h *= special.expit(h)
    expected = p["output"] @ h / np.sqrt(5) + p["bias"]
    expected += p["slope"] @ ([0.25, -2] + p["gain"] * [0, -2])
    np.testing.assert_allclose(jax.jit(MODEL.apply)(p, x), expected, atol=1e-5)


def test_a_wave_is_nearly_a_sine():
    turns = np.linspace(-3, 3, 601)
    np.testing.assert_allclose(tabular.wave(turns), -np.sin(2 * np.pi * turns), atol=0.06)


@pytest.mark.parametrize("has_path", [True, False], ids=["with level slopes", "as in format 2"])
def test_extreme_values_are_clipped(has_path):
    p, apply = random_params(MODEL, 4, 1), jax.jit(MODEL.apply)
    p["slope"] *= 0
    p = {
        name: value for name, value in p.items() if has_path or name not in (*tabular.GIVEN, "gain")
    }
    far, farther = (apply(p, np.array([size, 0, -size, 1], "float32")) for size in (1e4, 1e30))
    np.testing.assert_allclose(farther, far, equal_nan=False)


def test_dropout_is_unbiased_and_independent_between_units():
    model = tabular.Tabular(hidden=(16,), dropout=0.25)
    p = random_params(model, 2, 16) | {"output": np.eye(16), "bias": np.zeros(16)}
    x, keys = np.ones(2), jax.random.split(jax.random.key(0), 20_000)
    ratios = jax.jit(jax.vmap(lambda key: model.apply(p, x, key) / model.apply(p, x)))(keys)
    ratios = np.asarray(ratios)
    np.testing.assert_allclose((ratios == 0).mean(0), 0.25, atol=0.015)
    np.testing.assert_allclose(ratios.mean(0), 1, atol=0.02)
    np.testing.assert_allclose(np.corrcoef(ratios.T), np.eye(16), atol=0.04)


def test_a_model_is_rebuilt_from_json():
    model = tabular.Tabular(numeric=np.arange(3))
    assert {tabular.Tabular(**json.loads(json.dumps(dataclasses.asdict(model))))} == {model}


@pytest.mark.parametrize("fields", [{"hidden": ()}, {"hidden": (4, 0)}, {"dropout": 1}])
def test_impossible_models_are_refused(fields):
    with pytest.raises(UsageError, match=next(iter(fields))):
        tabular.Tabular(**fields)


@pytest.mark.parametrize("shape", [(4, 9), (9, 4)])
def test_orthogonalise_keeps_the_singular_vectors_and_evens_the_values(shape):
    rng = np.random.default_rng(0)
    u, _, vt = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    orthogonalise = jax.jit(tabular.orthogonalise)
    result = np.asarray(orthogonalise(u * [20, 8, 3, 1] @ vt))
    values = np.diag(u.T @ result @ vt.T)
    np.testing.assert_allclose(u * values @ vt, result, atol=1e-4)
    assert 0 < values.max() < 2 * values.min()
    assert np.square(result).mean() == pytest.approx(1, abs=1e-4)
    np.testing.assert_array_equal(orthogonalise(np.zeros(shape)), 0)


def test_only_weights_decay():
    p, optimizer = random_params(MODEL, 4, 1), tabular.optimizer(0.1, matrix_decay=2.0)
    zeros = jax.tree.map(np.zeros_like, p)
    new = jax.jit(
        lambda p: optax.apply_updates(p, optimizer.update(zeros, optimizer.init(p), p)[0])
    )(p)
    for name, value in new.items():
        factor = {"w0": 0.8, "w1": 0.8, "output": 0.75}.get(name, 1)
        np.testing.assert_allclose(value, factor * p[name], rtol=1e-5)


@pytest.mark.parametrize("rows", [5, 100, 9_999, 10_000, 10**6])
@pytest.mark.parametrize(("features", "numbers"), [(1, 1), (30, 30), (5000, 0), (784, 784)])
def test_the_recipe_bounds_its_work(rows, features, numbers):
    recipe = tabular.recipe(rows, features, range(numbers), 10)
    shapes = jax.eval_shape(lambda key: recipe["model"].init(key, features, 10), jax.random.key(0))
    epoch = 0.8 * rows * sum(a.size for a in shapes.values())
    assert epoch <= recipe["epochs"] * epoch < 5.2e11 + epoch
    assert 1 <= recipe["batch_size"] <= rows
    assert 0 < recipe["learning_rate"] * recipe["matrix_decay"] < 0.03


def test_the_recipe_learns_a_ripple_down_to_its_noise():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.uniform(-1, 1, (400, 2)), rng.integers(0, 2, 400)])
    y = np.sin(9 * x[:, 0]) + x[:, 1] * x[:, 2] + rng.normal(0, 0.1, 400)
    recipe = tabular.recipe(300, 3, [0, 1], 0) | {"seeds": 1}
    runs = pj.run_sweep(x[:300], y[:300], validation=(x[300:], y[300:]), **recipe)
    assert runs.val_loss.item() < 2 * 0.1**2
