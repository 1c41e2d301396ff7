"""The pure pieces, against loops written out in NumPy and optax."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import perceptron_jax as pj

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(10, 3)).astype("f")
Y = X @ np.array([1, -2, 0.5], "f")


def squared_error(w, batch, key, ridge=0.0):
    x, y = batch
    return jnp.mean((x @ w - y) ** 2) + ridge * w @ w


REGRESSION = pj.Objective(lambda key: jnp.zeros(3), squared_error)


def visits(state, rows, key):
    counts, sizes = state
    return counts.at[rows].add(1), sizes.at[len(rows)].add(1)


COUNTING = pj.Algorithm(lambda key: (jnp.zeros(10, int), jnp.zeros(11, int)), visits)


def test_descent_is_the_optax_loop():
    adam, w = optax.adam(0.05, b1=0.5), jnp.zeros(3)
    state = adam.init(w)
    for rows in (slice(0, 4), slice(4, 8), slice(8, 10), slice(0, 4)):
        updates, state = adam.update(
            jax.grad(squared_error)(w, (X[rows], Y[rows]), None, 0.1), state
        )
        w = w + updates
    plan = {"steps": 4, "batch_size": 4, "order": "fixed", "learning_rate": 0.05}
    found = pj.train(pj.descent(REGRESSION, optax.adam), (X, Y), **plan, b1=0.5, ridge=0.1)
    np.testing.assert_allclose(found.params, w, rtol=1e-5)


def test_a_line_search_is_given_the_loss():
    found = pj.train(pj.descent(REGRESSION, optax.lbfgs), (X, Y), steps=12, learning_rate=1.0)
    np.testing.assert_allclose(found.params, [1, -2, 0.5], atol=1e-3)


def test_an_epoch_meets_each_row_once_and_ends_with_a_short_batch():
    counts, sizes = pj.train(COUNTING, np.arange(10), steps=6, batch_size=4, seed=3)
    assert counts.tolist() == [2] * 10
    assert {size: int(n) for size, n in enumerate(sizes) if n} == {2: 2, 4: 4}


def test_jit_vmap_and_grad_apply_to_a_run():
    def last_loss(rate, seed):
        rule = pj.descent(REGRESSION, optax.sgd)
        w = pj.train(rule, (X, Y), steps=7, batch_size=4, seed=seed, learning_rate=rate).params
        return squared_error(w, (X, Y), None)

    rates, seeds = jnp.array([0.049, 0.05, 0.051]), jnp.arange(2)
    both = jax.vmap(jax.vmap(jax.value_and_grad(last_loss), (None, 0)), (0, None))
    losses, slopes = jax.jit(both)(rates, seeds)
    np.testing.assert_allclose(slopes[1], (losses[2] - losses[0]) / 0.002, rtol=0.01)
    assert losses[1, 0] != losses[1, 1]


def test_every_step_has_a_fresh_key_and_fresh_draws():
    def step(state, batch, key):
        done, seen = state
        return done + 1, seen.at[done].set(jnp.append(batch, jax.random.uniform(key)))

    def draw(key, low):
        return low + jax.random.uniform(key)

    noting = pj.Algorithm(lambda key: (0, jnp.zeros((50, 3))), step)
    seen = np.array(
        [pj.train(noting, draw, steps=50, batch_size=2, seed=s, low=5.0)[1] for s in (0, 1)]
    )
    assert len(np.unique(seen % 1)) == seen.size
    assert seen[..., :2].mean() == pytest.approx(5.5, abs=0.07)


def test_a_state_that_starts_as_a_plain_zero_becomes_a_float():
    summing = pj.Algorithm(lambda key: 0, lambda total, batch, key: total + batch.sum())
    assert pj.train(summing, np.full(3, 0.25), steps=2) == 1.5


@pytest.mark.parametrize("classes", [2, 3])
def test_the_trick_is_rosenblatts_loop(classes):
    y = np.arange(10) % classes
    labels = 2 * (y[:, None] == (1 if classes == 2 else np.arange(3))) - 1
    w = np.zeros((labels.shape[1], 4))
    for row, label in list(zip(np.column_stack([X, np.ones(10)]), labels, strict=True)) * 3:
        w += 0.5 * np.outer(label * (label * (w @ row) <= 0), row)
    [layer] = pj.train(pj.trick(3, classes), (X, y), steps=3, learning_rate=0.5)
    np.testing.assert_allclose(np.column_stack([layer["w"], layer["b"]]), w, atol=1e-5)


def test_a_model_and_a_method_make_the_objective_that_optax_describes():
    model, y = pj.Perceptron((4,)), np.arange(10) % 3
    objective = pj.supervised(X[0], "softmax", model, classes=3)
    params = objective.init(jax.random.key(0))
    scores = jax.vmap(model.apply, (None, 0))(params, X)
    expected = optax.softmax_cross_entropy_with_integer_labels(scores, y).mean()
    assert objective.loss(params, (X, y), None)[0] == pytest.approx(float(expected), rel=1e-5)


def with_epsilon(w, batch, key, eps):
    return jnp.sqrt(w @ w + eps)


def descend(init=lambda key: jnp.zeros(3), loss=lambda params, x, key: 0.0):
    return pj.train(pj.descent(pj.Objective(init, loss), optax.sgd), X, steps=1)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: pj.train(REGRESSION, (X, Y), steps=1), r"descent\(objective, optimizer\)"),
        (lambda: pj.descent(REGRESSION, optax.adam(0.1)), "must be a factory"),
        (lambda: pj.train(COUNTING, np.arange(10), steps=1.5), "steps must be a plain whole"),
        (lambda: pj.train(COUNTING, (X, Y[:5]), steps=1), r"\(10, 3\), \(5,\)"),
        (lambda: pj.train(pj.descent(REGRESSION, optax.sgd), (X, Y), steps=1, rigde=1), "ridge"),
        (
            lambda: pj.train(
                pj.descent(REGRESSION._replace(loss=with_epsilon), optax.adam), X, steps=1, eps=0.1
            ),
            "both the objective and the optimizer",
        ),
        (
            lambda: pj.train(
                pj.descent(REGRESSION._replace(loss=lambda w, x, key: x @ w), optax.sgd), X, steps=1
            ),
            "one number for the whole batch",
        ),
        (lambda: descend(lambda key: {"w": 0.0, "b": 0}), "Write 0.0 for 0"),
        (lambda: descend(lambda key: {"part": pj.Stateful(0.0, 1.0)}), "only the whole tree"),
        (lambda: descend(loss=lambda w, x, key: (x @ w > 0).sum()), "must be a float"),
        (lambda: descend(loss=lambda w, x, key, steps=9: w @ w), "steps is train's own"),
        (lambda: pj.trick(X[0]), "number of features"),
    ],
)
def test_a_mistake_is_named(call, words):
    with pytest.raises(pj.UsageError, match=words):
        call()


def test_a_loss_of_regression_fits_numbers_unless_it_is_told_of_classes():
    y = X @ np.array([1.0, 2.0, 3.0])
    state = pj.train(pj.descent(pj.supervised(X[0], "mse"), optax.sgd), (X, y), steps=2000)
    np.testing.assert_allclose(state.params[0]["w"], [[1, 2, 3]], atol=1e-3)


@pytest.mark.parametrize("method", ["trick", "perceptron", "hinge", "log", "softmax"])
def test_two_classes_may_be_signs_and_a_label_that_is_no_class_shows(method):
    def weights(y):
        if method == "trick":
            return pj.train(pj.trick(3), (X, y), steps=3)[0]["w"]
        rule = pj.descent(pj.supervised(X[0], method), optax.sgd)
        return pj.train(rule, (X, y), steps=3).params[0]["w"]

    is_positive = X[:, 0] > 0
    expected = weights(is_positive)
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(weights(2 * is_positive - 1), expected)
    for stray in (2, 0.5):
        assert np.isnan(weights(np.append(is_positive[1:], stray))).all()


def test_the_counts_may_be_numpys_integers():
    counting = pj.Algorithm(lambda key: 0, lambda count, x, key: count + len(x))
    assert pj.train(counting, X, steps=np.int64(2), batch_size=np.int64(3)) == 6
