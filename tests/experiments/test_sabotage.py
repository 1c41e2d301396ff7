"""The claims must fail when the mathematics is wrong, or they would be worth nothing."""

import jax.numpy as jnp
import optax

import perceptron_jax as pj
from perceptron_jax.core import trick
from perceptron_jax.core.models import dense
from perceptron_jax.experiments import boolean, placement
from perceptron_jax.experiments.harness.common import read_config


def failures(module, config):
    return [check.claim for check in module.check(module.run(config), config) if not check.holds]


def test_a_trick_that_lets_ties_pass_is_caught(monkeypatch):
    monkeypatch.setattr(trick, "mistakes", lambda layer, x, labels: labels * dense(layer, x) < 0)
    assert len(failures(boolean, read_config("boolean", inputs=2))) == 3


def test_a_trick_with_the_wrong_sign_is_caught(monkeypatch):
    update = trick.update
    monkeypatch.setattr(trick, "update", lambda layer, x, y, rate: update(layer, x, y, -rate))
    assert len(failures(boolean, read_config("boolean", inputs=2))) == 3


def test_a_loss_with_half_a_gradient_at_a_tie_is_caught(monkeypatch):
    halved = pj.LOSSES["perceptron"]._replace(function=lambda f, y: jnp.maximum(0, -y * f))
    monkeypatch.setitem(pj.LOSSES, "perceptron", halved)
    (claim,) = failures(placement, read_config("placement"))
    assert "every row ties" in claim


def test_descent_with_the_tutorials_sign_is_caught(monkeypatch):
    monkeypatch.setitem(pj.OPTIMIZERS, "sgd", optax.scale)
    failed = failures(placement, read_config("placement"))
    assert "the loss after a step of 0.1 against the gradient" in failed
