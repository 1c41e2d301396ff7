"""The engine's weights against scikit-learn, plain optax loops and known values."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn import datasets, linear_model, metrics

import perceptron_jax as pj
from perceptron_jax.core.batches import row_at

EXACT = {"order": "fixed", "batch_size": 1, "dtype": "float64", "stop_early": False, "epochs": 3}
SKLEARN = {"shuffle": False, "tol": None, "max_iter": 3}
CONSTANT = {**SKLEARN, "learning_rate": "constant"}


def assert_same_layer(runs, fitted):
    layer = runs.sel(seed=0).params[0]
    np.testing.assert_allclose(layer["w"], np.atleast_2d(fitted.coef_), rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(layer["b"], fitted.intercept_, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), ("no", "yes")])
def test_the_trick_on_and_however_it_is_labelled(gate, labels):
    y = np.array(labels)[[0, 0, 0, 1]]
    run = pj.run_sweep(gate, y, method="trick", learning_rate=1, order="fixed").sel(seed=0)
    assert (run.params[0]["w"].tolist(), run.params[0]["b"].tolist()) == ([[3, 2]], [-4])
    assert (run.status, run.epochs_run) == ("separated", 9)


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine])
def test_the_trick_is_sklearns_perceptron(load):
    x, y = load(return_X_y=True)
    runs = pj.run_sweep(x, y, method="trick", learning_rate=1, **EXACT)
    fitted = linear_model.Perceptron(**SKLEARN).fit(x, y)
    assert_same_layer(runs, fitted)
    assert runs.train_score[0] == pytest.approx(fitted.score(x, y))


def test_each_loss_with_a_penalty_and_row_weights_is_sklearns_sgd(table):
    x, y = table[0], np.digitize(table[1], [-1, 1])
    weights = np.linspace(0.5, 1.5, len(y))
    names = {"perceptron": "perceptron", "hinge": "hinge", "log": "log_loss"}
    runs = pj.run_sweep(
        x, y, method=list(names), learning_rate=0.1, l2=[0, 0.05], weights=weights, **EXACT
    )
    for method, loss in names.items():
        for alpha in (0, 0.05):
            fitted = linear_model.SGDClassifier(loss, alpha=alpha, eta0=0.1, **CONSTANT)
            run = runs.sel(method=method, l2=alpha)
            assert_same_layer(run, fitted.fit(x, y, sample_weight=weights))
            assert run.train_score[0] == pytest.approx(fitted.score(x, y, weights))


def test_averaged_regression_is_sklearns_at_twice_the_rate(table):
    runs = pj.run_sweep(*table, method="mse", learning_rate=0.01, keep="average", **EXACT)
    fitted = linear_model.SGDRegressor(penalty=None, eta0=0.02, average=True, **CONSTANT).fit(
        *table
    )
    assert_same_layer(runs, fitted)
    assert runs.train_score[0] == pytest.approx(fitted.score(*table))
    assert runs.train_loss[0] == pytest.approx(
        metrics.mean_squared_error(table[1], fitted.predict(table[0]))
    )


def test_the_trick_is_batch_one_descent_on_the_perceptron_loss(table):
    x, y = table[0], table[1] > 0
    options = {**EXACT, "order": "random", "seeds": 3, "learning_rate": [0.25, 1]}
    trick, descent = (
        pj.run_sweep(x, y, method=m, **options).params[0] for m in ("trick", "perceptron")
    )
    np.testing.assert_allclose(trick["w"], descent["w"], atol=1e-12)
    np.testing.assert_array_equal(4 * trick["w"][0], trick["w"][1])  # the rate only rescales
    assert not np.allclose(trick["w"][0, 0], trick["w"][0, 1])


def plain_loop(x, y, model, optimizer, seed, batch_size, epochs=3, l1=0.0, scale=1.0):
    """Log-loss descent as a Python loop over optax, with the engine's start and row order."""

    def loss(params, x, y):
        hidden = x
        for layer in params[:-1]:
            hidden = jnp.tanh(hidden @ layer["w"].T + layer["b"][None])
        scores = hidden @ params[-1]["w"][0] + params[-1]["b"][0]
        penalty = sum(jnp.abs(layer["w"]).sum() for layer in params)
        return optax.sigmoid_binary_cross_entropy(scores, y).mean() + l1 * penalty

    @jax.jit
    def step(params, state, x, y):
        objective = functools.partial(loss, x=x, y=y)
        value, grads = jax.value_and_grad(objective)(params)
        update = optax.with_extra_args_support(optimizer).update
        updates, state = update(grads, state, params, value=value, grad=grads, value_fn=objective)
        return optax.apply_updates(params, updates), state

    with jax.enable_x64(True):
        params = model.init(jax.random.key(seed), x.shape[1], 1)
        params = jax.tree.map(lambda leaf: scale * leaf.astype(float), params)
        state = optimizer.init(params)
        for epoch in range(epochs):
            order = np.asarray(row_at("shuffle", np.arange(len(y)), len(y), seed, epoch))
            for rows in np.split(order, range(batch_size, len(y), batch_size)):
                params, state = step(params, state, x[rows], y[rows].astype(float))
        return jax.device_get(params)


def assert_same_params(ours, theirs):
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-7, atol=1e-9), ours, theirs)


@pytest.mark.parametrize("name", pj.OPTIMIZERS)
def test_a_cell_of_a_sweep_is_a_plain_optax_loop(table, name):
    x, y, model = table[0][:12], table[1][:12] > 0, pj.Perceptron(start="random")
    factory = {
        "momentum": functools.partial(optax.sgd, momentum=0.9),
        "nesterov": functools.partial(optax.sgd, momentum=0.9, nesterov=True),
        "adamw": functools.partial(optax.adamw, mask=[{"w": True, "b": False}]),
        "lion": functools.partial(optax.lion, mask=[{"w": True, "b": False}]),
        "muon": functools.partial(
            optax.contrib.muon,
            muon_weight_dimension_numbers=[
                {"w": optax.contrib.MuonDimensionNumbers(1, 0), "b": None}
            ],
        ),
    }.get(name) or getattr(optax, name)
    runs = pj.run_sweep(
        x, y, model=model, optimizer=name, learning_rate=np.linspace(0.02, 0.16, 8), seeds=2,
        epochs=8, dtype="float64", stop_early=False,
    )  # fmt: skip
    expected = plain_loop(x, y, model, factory(0.06), seed=1, batch_size=12, epochs=8)
    assert_same_params(runs.sel(learning_rate=0.06, seed=1).params, expected)


def test_a_network_with_a_short_last_batch_a_schedule_and_traced_numbers(table):
    x, y, model = table[0], table[1] > 0, pj.Perceptron((6, 3))
    runs = pj.run_sweep(
        x, y, model=model, optimizer="momentum", momentum=[0.5, 0.8], l1=0.01, init_scale=[1, 2],
        schedule="cosine", seeds=[4, 9], batch_size=16, epochs=3, dtype="float64",
    )  # fmt: skip
    optimizer = optax.sgd(
        lambda count: 0.05 * (1 + jnp.cos(jnp.pi * count.astype(float) / 12)), 0.8
    )
    expected = plain_loop(x, y, model, optimizer, seed=9, batch_size=16, l1=0.01, scale=2)
    assert_same_params(runs.sel(momentum=0.8, init_scale=2, seed=9).params, expected)


@pytest.mark.parametrize("batch_size", [3, 20])
def test_a_fold_is_a_run_on_its_own_rows_and_padding_changes_nothing(table, batch_size):
    x, y, model = table[0], table[1] > 0, pj.Perceptron(start="random")
    folds = np.repeat([0, 1, -1], [30, 5, 18])
    runs = pj.run_sweep(
        x, y, model=model, optimizer="adam", folds=folds, seeds=16, batch_size=batch_size, epochs=3,
        dtype="float64",
    )  # fmt: skip
    for fold in (0, 1):
        held, run = folds == fold, runs.sel(seed=5, fold=fold)
        expected = plain_loop(x[~held], y[~held], model, optax.adam(0.1), 5, batch_size)
        assert_same_params(run.params, expected)
        scores = x[held] @ expected[0]["w"][0] + expected[0]["b"]
        assert run.val_score == pytest.approx(np.mean((scores >= 0) == y[held]))
        assert run.val_loss == pytest.approx(
            metrics.log_loss(y[held], 1 / (1 + np.exp(-scores)), labels=[0, 1])
        )


def test_full_batch_softmax_in_blocks_reaches_logistic_regression():
    x, y = datasets.make_classification(3001, 6, n_informative=4, n_classes=3, random_state=0)
    runs = pj.run_sweep(
        x,
        y,
        method="softmax",
        learning_rate=np.linspace(0.3, 0.6, 16),
        l2=0.1,
        epochs=500,
        dtype="float64",
    )
    fitted = linear_model.LogisticRegression(C=1 / (0.1 * len(y)), tol=1e-10).fit(x, y)
    run = runs.sel(learning_rate=0.6, seed=0)
    np.testing.assert_allclose(run.params[0]["w"], fitted.coef_, atol=1e-5)
    assert run.train_loss == pytest.approx(metrics.log_loss(y, fitted.predict_proba(x)), abs=1e-6)
    assert run.status == "converged"


def test_the_tutorials_rows_reach_their_least_losses():
    x, y = [[3, 8], [-3, 1], [5, 1], [-2, 5]], [-1, -1, 1, 1]
    options = {"learning_rate": 0.1, "schedule": "linear", "epochs": 20_000, "dtype": "float64"}
    runs = pj.run_sweep(x, y, method=["hinge", "log"], **options)
    np.testing.assert_allclose(runs.train_loss[:, 0], [73 / 112, 0.624416], atol=1e-4)
    pocket = pj.run_sweep(x, y, method="trick", keep="pocket", seeds=8)
    assert (pocket.train_score == 0.75).all()
    assert (pocket.status == "cycling").all()
    assert (np.diff(pocket.curves.train_score[:, 1:]) >= 0).all()


@pytest.mark.parametrize("rates", [2, 32])
def test_a_model_with_loops_constants_and_its_own_derivative_matches_a_plain_loop(table, rates):
    """Every transformation of the engine must leave such a model's meaning alone."""
    mixing = np.random.default_rng(1).normal(size=(2, 5, 5)) / 3

    @jax.custom_vjp
    def straight_through(h):
        return jnp.clip(h, -1, 1)

    straight_through.defvjp(lambda h: (jnp.clip(h, -1, 1), None), lambda _, slope: (slope,))

    @jax.jit
    def mixed(h):
        return jax.lax.scan(lambda h, m: (jnp.tanh(m @ h) + h @ mixing[0], None), h, mixing)[0]

    def apply(params, x):
        h = jax.checkpoint(mixed)(params["gain"] * x)
        h = jax.lax.cond(x[0] > 0, lambda: h / jnp.linalg.norm(h), lambda: h)
        return params["w"] @ straight_through(h)

    model = pj.Model(lambda key, n, k: {"gain": jnp.ones(n), "w": jnp.full(n, 0.1)}, apply)
    options = {"method": "mse", "batch_size": 4, "order": "fixed", "epochs": 1, "dtype": "float64"}
    rate = np.linspace(0.01, 0.02, rates)
    runs = pj.run_sweep(*table, model=model, optimizer="adam", learning_rate=rate, **options)

    with jax.enable_x64():
        slope = jax.jit(
            jax.grad(lambda p, x, y: jnp.mean((jax.vmap(apply, (None, 0))(p, x) - y) ** 2))
        )
        params, adam = model.init(None, 5, 1), optax.adam(0.02)
        state = adam.init(params)
        for first in range(0, 53, 4):
            grads = slope(params, *(array[first : first + 4] for array in table))
            updates, state = adam.update(grads, state)
            params = optax.apply_updates(params, updates)
    for name, expected in params.items():
        np.testing.assert_allclose(runs.params[name][-1, 0], expected, rtol=1e-9)
