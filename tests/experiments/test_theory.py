"""What the claims are measured against, each held to an oracle of its own."""

import itertools

import numpy as np
import pytest
from scipy.stats import binomtest

import perceptron_jax as pj
from perceptron_jax.analysis.intervals import wilson
from perceptron_jax.analysis.separability.decision import decide
from perceptron_jax.analysis.separability.margins import max_margin
from perceptron_jax.experiments import (
    cover,
    double_descent,
    generalisation,
    kernel,
    mistake_bounds,
    novikoff,
    online,
    random_picks,
)
from perceptron_jax.experiments.harness import claims, common
from perceptron_jax.experiments.xor_width import chance


@pytest.mark.parametrize("successes", [0, 1, 115, 256])
def test_wilson_intervals_match_scipy(successes):
    expected = binomtest(successes, 256).proportion_ci(method="wilson")
    np.testing.assert_allclose(
        np.ravel(wilson(np.array([successes / 256]), 256)), expected, atol=1e-7
    )


@pytest.mark.parametrize(
    "check",
    [
        claims.equal("", (1, 2), (1, 3)),
        claims.equal("", (1, 1), 1),
        claims.close("", (0, 0), (0, 0.2), 0.1),
        claims.close("", 0, np.nan, 0.1),
        claims.close("", 0, 1, 0),
        claims.at_most("", 1, np.nan),
        claims.at_least("", 1, np.nan),
        claims.every("", [True, False]),
        claims.every("", []),
        claims.ascending("", (1, 2, 2)),
    ],
)
def test_a_wrong_or_missing_measurement_does_not_hold(check):
    assert check.holds is False


def test_the_tally_counts_what_a_plain_loop_counts():
    x, y = common.two_classes("xor")
    signed = y[:, None] * np.column_stack([x, np.ones(4)])
    weights, expected = np.zeros(3), 0
    for row in np.tile(signed, (25, 1)):
        if row @ weights <= 0:  # a tie at the first row of every epoch
            weights, expected = weights + row, expected + 1
    runs = pj.run_sweep(
        x, y, method="trick", probes=["mistakes"], order="fixed", epochs=25, eval_every=0
    )
    assert runs.mistakes.tolist() == [expected] == [100]


def test_the_chain_on_two_orthogonal_rows_is_the_coupon_collector():
    # Extended by the constant 1, these rows are (1, 1) and (1, −1): each needs one pick.
    x, y = np.array([[1], [-1]]), np.array([1, -1])
    unfinished, updates = random_picks.exact_chain(x, y, "random", 3)
    assert unfinished.tolist() == [1, 1 / 2, 1 / 8, 1 / 32]
    assert updates.tolist() == [0, 2 - 1 / 2, 2 - 1 / 8, 2 - 1 / 32]
    assert random_picks.exact_chain(x, y, "shuffle", 2)[0].tolist() == [1, 0, 0]


def test_a_planted_margin_is_the_widest():
    x, y = novikoff.planted(np.random.RandomState(1), 0.05, rows=40, features=5)
    np.testing.assert_allclose(np.linalg.norm(x, axis=1), 1)
    widest = max_margin(np.column_stack([x, np.ones(40)]), y, bias=False)
    assert widest.margin == pytest.approx(0.05, rel=1e-6)


def test_covers_formula_counts_what_a_linear_program_counts():
    x = np.random.default_rng(0).normal(size=(7, 3))
    labellings = itertools.product([-1, 1], repeat=7)
    # A plane through the origin exists just when one parts the points y·x from the origin.
    signed = (np.vstack([x * np.array(y)[:, None], np.zeros(3)]) for y in labellings)
    separable = [decide(points, [1] * 7 + [-1]).separable for points in signed]
    assert np.mean(separable) == cover.separable_share(7, 3) == 22 / 64


def test_the_two_sided_chance_counts_the_starts_that_face_every_row():
    faces = np.array(list(itertools.product([0, 1], repeat=6))).reshape(-1, 2, 3)
    assert chance(3) == (np.ptp(faces, axis=-1) == 1).all(axis=-1).mean()


def test_hebbs_formula_is_the_error_of_summing_the_rows():
    random = np.random.default_rng(0)
    x, teacher = random.normal(size=(200, 200, 100)), random.normal(size=100)
    w = (np.sign(x @ teacher)[..., None] * x).sum(axis=1)
    new = random.normal(size=(100, 5000))
    error = np.mean((w @ new > 0) != (teacher @ new > 0))
    assert error == pytest.approx(generalisation.hebb_error(2), abs=0.01)


@pytest.mark.parametrize("rows", [5, 40])
def test_the_double_descent_formulas_are_the_errors_of_the_pseudo_inverse(rows):
    random = np.random.default_rng(0)
    x, beta = random.normal(size=(4000, rows, 20)), np.full((20, 1), 20**-0.5)
    w = np.linalg.pinv(x) @ (x @ beta + 0.5 * random.normal(size=(4000, rows, 1)))
    errors, case = np.square(w - beta).sum(axis=1) + 0.25, (rows, 20, 0.25)
    assert errors.mean() == pytest.approx(double_descent.mean_test_error(*case), rel=0.01)
    assert errors.var() == pytest.approx(double_descent.variance_of_test_error(*case), rel=0.15)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("hebb", [0.1254, 0.0727, 0.0399, 0.0230]),
        ("trick", [0.1253, 0.0877, 0.0597, 0.0415]),
        ("adatron", [0.1290, 0.0479, 0.0148, 0.0050]),
    ],
)
def test_the_online_equations_give_the_values_of_a_separate_integration(rule, expected):
    found = online.predicted_error(rule, [10, 30, 100, 300])
    np.testing.assert_allclose(found, expected, rtol=0, atol=5e-5)


@pytest.mark.parametrize(
    ("rule", "factor", "power"),
    [("hebb", (2 * np.pi) ** -0.5, 1 / 2), ("trick", 0.278, 1 / 3), ("adatron", 1.5, 1)],
)
def test_the_online_equations_end_in_their_power_laws(rule, factor, power):
    (error,) = online.predicted_error(rule, [3000])
    assert error == pytest.approx(factor / 3000**power, rel=0.01)


def test_winnow_doubles_on_a_miss_and_halves_on_a_false_alarm():
    # The scores are 2, 4, 4 and 3, and the threshold is 4. Only the first and third are mistakes.
    x = np.array([[1, 1, 0, 0], [1, 1, 0, 0], [0, 1, 1, 1], [1, 1, 0, 0]], float)
    rule = pj.Algorithm(mistake_bounds.winnow_init, mistake_bounds.winnow_step)
    rows = x, np.array([1, 1, 0, 0])
    state = pj.train(rule, rows, steps=4, batch_size=1, order="fixed", inputs=4, factor=2.0)
    assert (state.weights.tolist(), state.mistakes) == ([2, 1, 0.5, 0.5], 2)


@pytest.mark.parametrize("degree", [1, 2])
def test_the_explicit_features_have_the_kernel_as_their_dot_product(degree):
    x = np.random.default_rng(0).normal(size=(5, 2))
    rows = kernel.features(x, degree)
    np.testing.assert_allclose(rows @ rows.T, (1 + x @ x.T) ** degree)


def test_the_bound_for_the_quadratic_kernel_is_that_of_the_widest_margin():
    x, y = common.two_classes("xor")
    widest = max_margin(kernel.features(x, 2), y, bias=False)
    squared_radius = 9  # of the row (1, 1)
    assert kernel.mistake_bound(x, y) == pytest.approx(squared_radius / widest.margin**2)
