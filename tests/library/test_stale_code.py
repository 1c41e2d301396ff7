"""A sweep computes what its functions compute when it is called, and goes on doing so."""

import dataclasses
import functools
import os
import subprocess
import sys
import types

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import perceptron_jax as pj
from perceptron_jax.engine.layout import Layout
from perceptron_jax.engine.tracing import trace

# What the functions below read, as they might a notebook's globals or a module of settings.
cfg = types.SimpleNamespace()
X = np.random.default_rng(0).normal(size=(60, 2))
Y = X @ [2.0, -1.0] + np.random.default_rng(1).normal(size=60)
QUICK = {"task": "regression", "epochs": 20}


@pytest.fixture(autouse=True)
def usual_values():
    vars(cfg).update(tau=0.5, gain=np.ones(1), activation=lambda h: h, slope=1.0, pace=1.0)


def pinball(prediction, target):
    return jnp.maximum(cfg.tau * (target - prediction), (cfg.tau - 1) * (target - prediction))


def paced(rate):
    return optax.chain(optax.sgd(rate), optax.scale(cfg.pace))


@jax.custom_vjp
def steepened(x):
    return x


steepened.defvjp(lambda x: (x, None), lambda _, gradient: (cfg.slope * gradient,))

MODEL = pj.Model(
    lambda key, features, outputs: {"w": jnp.full(features, 0.1), "b": 0.0},
    lambda params, x: cfg.activation(cfg.gain * (params["w"] @ x)) + params["b"],
)


def test_a_loop_over_a_global_gives_each_value_its_own_result(tmp_path):
    def by_hand():
        loss = lambda p: jax.vmap(pinball)(X @ p[:2] + p[2], Y).mean()  # noqa: E731
        step = lambda p, _: (p - 0.1 * jax.grad(loss)(p), None)  # noqa: E731
        return jax.lax.scan(step, jnp.zeros(3), length=20)[0]

    for cfg.tau in (0.1, 0.9):
        layer = pj.run_sweep(X, Y, method=pinball, **QUICK).params[0]
        np.testing.assert_allclose(np.append(layer["w"], layer["b"]), by_hand(), atol=1e-5)


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ({"model": MODEL}, lambda: setattr(cfg, "activation", jax.nn.relu)),
        ({"model": MODEL}, lambda: cfg.gain.fill(3)),
        ({"optimizer": paced}, lambda: setattr(cfg, "pace", 0.1)),
        ({"schedule": lambda progress: cfg.pace}, lambda: setattr(cfg, "pace", 0.1)),
        ({"method": pinball}, lambda: setattr(cfg, "tau", 0.9)),
    ],
    ids=["a helper", "an array in place", "an optimizer", "a schedule", "a loss"],
)
def test_a_change_reaches_the_next_sweep_and_never_an_earlier_one(part, change):
    options = {"method": "mse", "folds": 2, **QUICK} | part
    first, concluded_later = (pj.run_sweep(X, Y, **options) for _ in range(2))
    predicted = first.predict(X)
    change()
    assert not np.allclose(pj.run_sweep(X, Y, **options).train_loss, first.train_loss, rtol=1e-2)
    np.testing.assert_array_equal(concluded_later.predict(X), predicted)
    np.testing.assert_array_equal(first.predict(X), predicted)
    np.testing.assert_allclose(first.extend(seeds=2).train_loss[1], first.train_loss[0], 1e-5)


def test_code_that_no_trace_holds_is_noticed_before_it_is_used_again():
    method = lambda prediction, target: (steepened(prediction) - target) ** 2  # noqa: E731
    probes = {"pace": lambda run: cfg.pace}
    first = pj.run_sweep(X, Y, method=method, folds=2, probes=probes, **QUICK)
    cfg.pace = 2.0
    with pytest.raises(pj.UsageError, match="probe pace now computes something else"):
        first.extend(epochs=30)
    cfg.slope = 0.0
    still = pj.run_sweep(X, Y, method=method, folds=2, probes=probes, **QUICK)
    assert (still.pace == 2).all() and not still.params[0]["w"].any()
    with pytest.raises(pj.UsageError, match="has changed since these runs were trained"):
        first.predict(X)


def test_functions_made_anew_reuse_the_program_if_they_compute_the_same(compilations):
    for _ in range(2):
        compilations.clear()
        pj.run_sweep(
            X,
            Y,
            method=lambda f, y: (f - y) ** 4 / 99,
            optimizer=lambda rate: optax.sgd(rate),
            **QUICK,
        )
    assert not compilations


def test_a_model_that_is_given_again_is_traced_again(tmp_path):
    runs = pj.run_sweep(X, Y, method="mse", model=MODEL, out=tmp_path, figures=False, **QUICK)
    loaded = pj.load(tmp_path, model=MODEL)
    cfg.gain = np.full(1, 5.0)
    np.testing.assert_allclose(loaded.predict(X), runs.predict(X), 1e-6)
    with pytest.raises(pj.UsageError, match="not the model that was trained"):
        pj.load(tmp_path, model=MODEL)


def test_arguments_that_are_edited_after_the_call_change_nothing():
    dataset = pj.data.load((X, Y))
    held_out = dataclasses.replace(dataset, x=dataset.x.copy(), y=dataset.y.copy())
    seeds, rates = np.array([3, 4]), [0.01, 0.1]
    options = {"method": "mse", "learning_rate": rates, "seeds": seeds, "folds": 2, "epochs": 20}
    first, edited = (pj.run_sweep(dataset, test=held_out, **options) for _ in range(2))
    best = first.best
    dataset.x[:], dataset.y[:], held_out.y[:], seeds[:], rates[:] = 0, 1, 2, 9, [5.0]
    assert edited.axes["seed"].tolist() == [3, 4] and edited.best == best


@pytest.mark.parametrize("runs_last", [False, True])
def test_a_check_inside_a_loss_fires_only_on_what_it_forbids(runs_last):
    def checked(prediction, target):
        return (eqx.error_if(prediction, jnp.abs(target) > 100, "Too large.") - target) ** 2

    options = {"learning_rate": [0.01, 0.1], "batch_size": 4, "epochs": 2, "task": "regression"}
    options["layout"] = Layout(1, 2, runs_last, slab_rows=60)
    ours, plain = (pj.run_sweep(X, Y, method=m, **options) for m in (checked, "mse"))
    np.testing.assert_allclose(ours.train_loss, plain.train_loss, 1e-5)
    with pytest.raises(Exception, match="Too large"):
        pj.run_sweep(X, 100 * Y, method=checked, **options)


def with_rule(slope):
    function = jax.custom_jvp(lambda x: x)
    function.defjvp(lambda primals, tangents: (primals[0], slope * tangents[0]))
    return function


def calling(value):
    return lambda x: jax.pure_callback(lambda x: np.float32(value) * x, x, x)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: lambda x: x * n,
        lambda n: lambda x: x**n,
        lambda n: lambda x: x * (np.arange(3000) != n).cumsum(),
        lambda n: jax.jit(lambda x: x * np.array([1, n])),
        lambda n: lambda x: x * jax.random.normal(jax.random.key(n)),
        lambda n: functools.partial(lambda key, x: x * jax.random.normal(key), jax.random.key(n)),
        lambda n: lambda x: jax.lax.fori_loop(0, n, lambda _, y: y * x, x),
        lambda n: lambda x: jax.lax.cond(x > 0, lambda: x, lambda: n * x),
        lambda n: jax.checkpoint(lambda x: x * n),
        lambda n: lambda x: (x, 2 * x, 3 * x, 4 * x)[n],
        with_rule,
    ],
)
def test_traces_are_equal_exactly_when_they_compute_the_same(make):
    one, again, other = (trace(make(n), np.float32(0), differentiable=True) for n in (2, 2, 3))
    assert one == again != other and one.digest == again.digest != other.digest


def test_a_trace_that_calls_python_equals_only_itself():
    one, other = (trace(calling(n), np.float32(0)) for n in (2, 3))
    assert one == one != other


def test_a_digest_is_the_same_in_another_process():
    code = (
        "import jax, jax.numpy as jnp; from perceptron_jax.engine.tracing import trace; "
        "noise = lambda: jax.random.normal(jax.random.key(1), (2,)); "
        "f = lambda x: jax.nn.relu(x) * jnp.linalg.solve(jnp.eye(2), noise()); "
        "digest = trace(f, jnp.zeros(2), differentiable=True).digest"
    )
    exec(code, here := {})
    command = [sys.executable, "-c", f"{code}; print(digest)"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "5"}, text=True)
    assert printed.strip() == here["digest"]


def gained(h):
    return cfg.gain * h


def gained_step(h, _):
    return gained(h), None


JITTED = jax.jit(gained)
NESTED = {
    "plain": gained,
    "jit": JITTED,
    "cond": lambda h: jax.lax.cond(h.sum() > 0, gained, gained, h),
    "scan": lambda h: jax.lax.scan(gained_step, h, length=1)[0],
    "checkpoint": jax.checkpoint(gained),
}


@pytest.mark.parametrize("shape", [(), (1,)])
@pytest.mark.parametrize("within", NESTED)
def test_a_value_that_is_read_at_any_depth_is_fresh_and_then_fixed(within, shape):
    """One step from zero moves the scores by the square of the gain."""
    model = pj.Model(lambda *_: jnp.zeros((1, 2)), lambda w, x: NESTED[within](w @ x))
    for gain in (1.0, 2.0):
        cfg.gain = np.full(shape, gain, np.float32)
        runs = pj.run_sweep(X, Y, model=model, method="mse", epochs=1, learning_rate=0.05)
        cfg.gain *= -5
        step = np.asarray(jax.grad(lambda s: pj.LOSSES["mse"].function(s, 1.0))(0.0))
        expected = -0.05 * step * gain**2 * X @ (X.T @ Y) / len(Y)
        np.testing.assert_allclose(runs.predict(X), expected, rtol=1e-4, atol=1e-6)


def test_only_the_parameters_need_a_gradient():
    def swept(prepare):
        model = MODEL._replace(apply=lambda p, x: jax.nn.relu(p["w"] @ prepare(x)) + p["b"])
        return pj.run_sweep(X, Y, model=model, method="mse", **QUICK).train_loss

    without_gradient = swept(lambda x: jnp.nextafter(x, 0))
    np.testing.assert_allclose(without_gradient, swept(lambda x: x), rtol=1e-5)
