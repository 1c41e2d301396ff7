"""A run depends on its own settings alone, and each setting has one meaning."""

import functools
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import perceptron_jax as pj
from perceptron_jax import cli

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(36, 3))
Y = X @ [1, -1, 0.5] + RANDOM.normal(size=36) > 0


def smoothed(rate, beta=0.9):
    return optax.chain(optax.ema(beta), optax.sgd(rate))


def soft_hinge(score, label, margin=1.0):
    return jnp.logaddexp(0, margin - label * score)


def gained(params, x, gain=1.0):
    return gain * (params["w"] @ x) + params["b"]


GAINED = pj.Model(lambda key, n, outputs: {"w": jnp.zeros(n), "b": 0.0}, gained)
PARTS = {
    "method": {"hinge": "hinge", "log": "log", "soft": soft_hinge},
    "model": {"layer": pj.Perceptron(start="random"), "gained": GAINED},
    "optimizer": {name: name for name in ("sgd", "momentum", "rmsprop", "adamw")}
    | {"mine": smoothed},
}
# Each setting's values, and the parts of which a run must have one to take it.
SETTINGS = {
    "momentum": ([0.5, 0.9], {"sgd", "momentum", "rmsprop"}),
    "mine__beta": ([0.0, 0.5], {"mine"}),
    "adamw__b1": ([0.5, 0.8], {"adamw"}),
    "margin": ([0.5, 2.0], {"soft"}),
    "gain": ([1, 2], {"gained"}),
    "weight_decay": ([0.0, 0.5], None),
    "l2": ([0.0, 0.1], None),
    "train_size": ([10, 16], None),
}


@pytest.mark.parametrize("number", range(5))
def test_any_cell_of_a_random_grid_equals_that_cell_run_alone(number):
    random = np.random.default_rng(number)

    def some(values, count):
        return [list(values)[place] for place in random.permutation(len(values))[:count]]

    def taken(labels):
        return [name for name, (_, takers) in SETTINGS.items() if not takers or takers & {*labels}]

    counts = {"method": 2, "model": 1, "optimizer": 2}
    parts = {kind: {n: PARTS[kind][n] for n in some(PARTS[kind], counts[kind])} for kind in PARTS}
    names = taken(label for each in parts.values() for label in each)
    names = [name for name in names if random.random() < (0.9 if SETTINGS[name][1] else 0.4)]
    grid = parts | {name: SETTINGS[name][0] for name in names} | {"learning_rate": [0.01, 0.1]}
    shared = {"epochs": 3, "batch_size": 8, "folds": 2, "scale": "standard", "eval_every": 0}
    runs = pj.run_sweep(X, Y, seeds=3, **grid, **shared)
    for optimizer in parts["optimizer"]:
        cell = {name: some(values, 1)[0] for name, values in grid.items()} | {
            "optimizer": optimizer
        }
        alone = {kind: {cell[kind]: PARTS[kind][cell[kind]]} for kind in PARTS}
        alone |= {
            n: cell[n] for n in ("learning_rate", *taken(cell[k] for k in PARTS)) if n in cell
        }
        expected = pj.run_sweep(X, Y, seeds=[2], **alone, **shared)
        found = runs.sel(seed=2, **cell)
        np.testing.assert_allclose(
            found.val_loss, expected.val_loss.ravel(), 1e-5, err_msg=str(cell)
        )
        assert found.status.tolist() == expected.status.ravel().tolist()


def test_momentum_does_the_same_to_sgd_whatever_stands_beside_it():
    one, other = (
        pj.run_sweep(X, Y, optimizer=["sgd", beside], momentum=0.9, epochs=9).sel(optimizer="sgd")
        for beside in ("adam", "momentum")
    )
    np.testing.assert_array_equal(one.train_loss, other.train_loss)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"optimizer": [smoothed, "muon"], "beta": 0.0}, "smoothed__beta"),
        (
            {"grids": [{"optimizer": smoothed}, {"optimizer": "muon"}], "beta": 0.0},
            "smoothed__beta",
        ),
        ({"optimizer": optax.adamw, "method": lambda f, y, eps: eps - f * y, "eps": 1.0}, "__eps"),
        (
            {"optimizer": "muon", "metrics": {"f": lambda s, y, beta: s * beta}, "beta": 2.0},
            "f__beta",
        ),
        (
            {"optimizer": ["adam", functools.partial(optax.adam, b1=0.5)], "b1": 0.1},
            "'adam 2__b1': ",
        ),
        (
            {"model": GAINED._replace(apply=lambda p, x, l2: l2 * p["w"] @ x), "l2": 1.0},
            "Model__l2",
        ),
        ({"optimizer": "adam", "mine__b1": 0.5}, "no model, method, optimizer, metric or probe"),
        ({"optimizer": "adam", "adam__weight_decay": 0.5}, "a grid of its own"),
    ],
)
def test_a_keyword_whose_owner_is_in_doubt_is_refused(options, remedy):
    with pytest.raises(pj.UsageError, match=remedy):
        pj.run_sweep(X, Y, **options)


def test_a_setting_goes_to_the_owner_that_it_names_from_flags_too(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(
        "import optax\ndef mine(rate, beta=0.9):\n    return optax.sgd(rate, beta)\n"
    )
    command = "sweep --data=moons --method=log --hidden=0 --learning_rate=0.1 --seeds=1 --folds=0"
    command += " --epochs=2 --nofigures --optimizer=mine.py:mine,muon"

    def losses(flags, out):
        assert cli.run([*command.split(), *flags.split(), f"--out={out}"]) == 0
        return pd.read_csv(f"{out}/runs.csv").train_loss.tolist()

    assert cli.run([*command.split(), "--set=beta=0.0"]) == 2
    assert "--set=mine__beta=" in capsys.readouterr().err
    (usual, muon), (changed, same, untouched) = (
        losses("", "a"),
        losses("--set=mine__beta=0,0.9", "b"),
    )
    assert untouched == muon and same == pytest.approx(usual) != changed


def own_decay(rate, weight_decay=0.0):
    return optax.adamw(rate, weight_decay=weight_decay)


ONES = pj.Model(
    lambda key, n, outputs: {
        "kernel": jnp.ones((2, 2, 2)),
        "w": jnp.ones((2, 2)),
        "bias": jnp.ones((2, 2)),
    },
    lambda params, x: 0 * sum(leaf.sum() for leaf in params.values()),
)


@pytest.mark.parametrize(
    "optimizer",
    [
        "sgd",
        "muon",
        "adadelta",
        "adamw",
        "lion",
        optax.adamw,
        own_decay,
        optax.contrib.schedule_free_adamw,
    ],
)
def test_weight_decay_shrinks_every_weight_alike_and_no_bias(optimizer):
    params = pj.run_sweep(X, Y, model=ONES, optimizer=optimizer, weight_decay=0.5, epochs=10).params
    np.testing.assert_allclose([*params["kernel"].flat, *params["w"].flat], 0.95**10, 1e-5)
    np.testing.assert_allclose(params["bias"], 1, 1e-5)


def test_a_factory_still_gets_a_weight_decay_that_is_named_as_its_own():
    runs = pj.run_sweep(
        X, Y, model=ONES, optimizer=own_decay, own_decay__weight_decay=0.5, epochs=10
    )
    np.testing.assert_allclose(runs.params["bias"], 0.95**10, 1e-5)


def test_a_regression_is_judged_and_ranked_by_its_own_loss():
    shares = np.asarray(jnp.exp(3 * X) / jnp.exp(3 * X).sum(1, keepdims=True))
    loss = pj.Loss(optax.softmax_cross_entropy, joint=True)
    options = {"task": "regression", "datasets": False, "learning_rate": [0.001, 1.0], "folds": 3}
    runs = pj.run_sweep(X, shares, method=loss, **options)
    assert (runs.train_score[1] < -10).all() and (runs.train_loss[1] < 0.6).all()
    assert not np.isin(runs.status, ["diverged", "dead"]).any()
    assert runs.best["learning_rate"] == runs.compare("method").records[0]["learning_rate"] == 1


def test_a_negative_loss_that_keeps_falling_has_not_diverged():
    shifted = lambda prediction, target: -1 - (prediction * target) ** 2 - prediction  # noqa: E731
    runs = pj.run_sweep(
        X, X[:, 0], method=shifted, task="regression", learning_rate=0.01, epochs=30
    )
    assert runs.status == "unfinished" and runs.train_loss < -1


def test_a_point_inside_the_first_epoch_is_refused():
    with pytest.raises(pj.UsageError, match="whole epochs"):
        pj.run_sweep(X, Y, eval_at=[0.1, 0.5, 1])
    assert cli.run(["sweep", "--eval_at=log:0.1:10:5"]) == 2
