"""Margins, against closed forms and a constructed optimum."""

import numpy as np
import pytest

from perceptron_jax.analysis.separability.margins import geometric_margin, max_margin

SQUARE = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
AND = np.array([-1, -1, -1, 1])


def test_geometric_margin_is_a_signed_distance_over_leading_axes():
    w = np.array([[[3.0, 2], [6, 4]], [[1, 1], [3, 4]], [[0, 0], [2, 2]]])
    b = np.array([[-4, -8], [-1.5, 0], [1, -3]])
    expected = [[13**-0.5, 13**-0.5], [8**-0.5, -0.8], [np.nan, 8**-0.5]]
    np.testing.assert_allclose(geometric_margin(w, b, SQUARE, AND), expected)


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_the_widest_plane_for_and(scale):
    w, b, margin = max_margin(SQUARE * scale, AND)
    np.testing.assert_allclose(
        [*w, b / scale, margin / scale], np.array([1, 1, -1.5, 0.5]) / 2**0.5
    )


def test_without_a_bias_on_the_support_vectors_of_soudry_et_al():
    x = np.array([[0.5, 1.5], [1.5, 0.5], [-0.5, -1.5], [-1.5, -0.5], [4, 1], [-1, -6]])
    w, b, margin = max_margin(x, [1, 1, -1, -1, 1, -1], bias=False)
    np.testing.assert_allclose([*w, b, margin], [0.5**0.5, 0.5**0.5, 0, 2**0.5])


@pytest.mark.parametrize("gap", [1.0, 1e-3, 1e-6])
def test_recovers_a_planted_margin(gap):
    # Two slabs whose faces overlap when seen along the first axis, then rotated and moved.
    rng = np.random.default_rng(0)
    y = np.tile([-1, 1], 200)
    x = rng.normal(size=(400, 10))
    x[:, 0] = y * (gap + np.abs(x[:, 0]) * (np.arange(400) >= 80))
    rotation = np.linalg.qr(rng.normal(size=(10, 10)))[0]
    w, b, margin = max_margin(x @ rotation + 5, y)
    np.testing.assert_allclose([*w, b], [*rotation[0], -5 * rotation[0].sum()], atol=1e-6)
    assert margin == pytest.approx(gap, rel=1e-6)


def test_there_is_no_widest_plane():
    rng = np.random.default_rng(0)
    assert max_margin(SQUARE, [-1, 1, 1, -1]) is None
    assert max_margin(rng.normal(size=(100, 5)), rng.choice([-1, 1], 100)) is None
    assert max_margin(SQUARE, [1, 1, 1, 1]) is None
    assert max_margin(SQUARE, AND, bias=False) is None


def test_gives_up_on_a_table_that_takes_too_much_work():
    y = np.tile([-1.0, 1.0], 30_000)
    x = np.broadcast_to(y[:, None], (60_000, 784))
    assert max_margin(x[:10], y[:10]).margin == pytest.approx(28)
    assert max_margin(x, y) is None
