"""The claims must fail when the mathematics is wrong, or they would be worth nothing."""

import jax.numpy as jnp
import optax

import perceptron_jax as pj
from perceptron_jax.core import trick
from perceptron_jax.core.models import dense
from perceptron_jax.experiments import boolean, kernel, mistake_bounds, online, placement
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


def test_an_adatron_that_steps_half_as_far_is_caught():
    # AdaTron's error at rate η tends to 1 / ((η − η²/3)·α), so a rate of 2 would pass for 1.
    failed = failures(online, read_config("online", rate=0.5))
    assert "AdaTron at α = 100: test error, against its equations" in failed


def test_online_rules_whose_steps_are_far_too_short_are_caught():
    failed = failures(online, read_config("online", rate=0.01))
    assert sum("against its equations" in claim for claim in failed) == 9


def test_a_winnow_that_multiplies_by_too_little_is_caught():
    config = read_config("mistake_bounds", inputs=[16, 128], steps=8000, factor=1.1)
    assert failures(mistake_bounds, config) == ["Winnow: runs within the bound on mistakes"]


def test_a_kernel_without_its_constant_is_caught():
    # The kernel (x·z)² gives the row (0, 0) a score of zero, whatever the counts.
    failed = failures(kernel, read_config("kernel", offset=0.0))
    assert sum("explicit features" in claim for claim in failed) == 4
    assert "quadratic kernel: most mistakes, against Novikoff's bound" in failed
