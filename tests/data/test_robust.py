import numpy as np
import pytest
from scipy import stats

from perceptron_jax.rows.scaling import fit_robust


def test_numbers_are_centred_on_the_median_of_the_training_rows():
    x = np.random.default_rng(0).lognormal(size=(300, 2))
    x[3], x[201:] = 1e30, -5
    scaling = fit_robust(x, np.arange(300) < 201, [0, 1])
    np.testing.assert_allclose(scaling.shift, np.median(x[:201], 0))
    np.testing.assert_allclose(2 / scaling.scale, 4 * stats.median_abs_deviation(x[:201]), 0.02)


def test_indicators_gaps_constants_and_mostly_zero_columns():
    x = np.array(
        [
            [0, 0, 0, 0, 1, 1, 1],
            [1, 2, 3, 4, 90, np.nan, np.nan],
            [0, 0, 0, 0, 1, 2, 50],
            [7] * 7,
            [np.nan] * 7,
            [0] * 7,
        ]
    ).T
    scaled = fit_robust(x, None, [1, 2, 3, 4]).apply(np.vstack([x, np.full(6, 3)]))
    np.testing.assert_array_equal(scaled[:7, 0], x[:, 0])
    np.testing.assert_array_equal(scaled[:7, 1], [-1, -0.5, 0, 0.5, 43.5, 0, 0])
    np.testing.assert_array_equal(scaled[:7, 2], x[:, 2] / 4)
    np.testing.assert_array_equal(scaled[:, 3:], 0)


def test_a_weight_counts_as_copies_of_its_row():
    rng = np.random.default_rng(1)
    x, copies = rng.normal(size=(50, 3)), rng.integers(0, 4, 50)
    weighted = fit_robust(x, None, [0, 2], copies.astype(float))
    np.testing.assert_allclose(weighted, fit_robust(x.repeat(copies, 0), None, [0, 2]))


def test_a_long_table_is_sampled_evenly_and_keeps_its_rare_values():
    x = np.zeros((400_000, 2))
    x[:, 0], x[7, 1] = np.arange(len(x)), 1000
    scaling = fit_robust(x, None, [0, 1])
    assert [scaling.shift[0], 1 / scaling.scale[0]] == pytest.approx([200_000] * 2, rel=0.03)
    assert scaling.apply(x[7])[1] > 0.4
