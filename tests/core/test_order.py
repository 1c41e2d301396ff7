import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from perceptron_jax.core.batches import row_at

shuffled = jax.jit(lambda *args: row_at("shuffle", *args))


@given(st.integers(1, 300), st.integers(0, 2**32 - 1), st.integers(0, 10**6))
def test_a_shuffle_is_a_permutation(rows, seed, epoch):
    order = shuffled(np.minimum(np.arange(300), rows - 1), rows, np.uint32(seed), epoch)
    assert sorted(order[:rows].tolist()) == list(range(rows))


@pytest.mark.parametrize("varied", ["seed", "epoch"])
def test_all_orders_of_four_rows_are_equally_likely(varied):
    many = np.arange(24_000)[:, None]
    orders = shuffled(np.arange(4)[None], 4, *((many, 0) if varied == "seed" else (0, many)))
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 0.001


def test_neighbours_in_a_long_shuffle_are_unrelated():
    order = np.asarray(shuffled(np.arange(100_000), 100_000, 3, 7))
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.01
    assert abs(np.corrcoef(order, np.arange(100_000))[0, 1]) < 0.01
    assert np.count_nonzero(abs(np.diff(order)) == 1) < 12


def test_random_picks_miss_a_share_of_one_over_e():
    picks = row_at("random", np.arange(50_000), 50_000, 1, 2)
    assert len(np.unique(picks)) / 50_000 == pytest.approx(1 - 1 / np.e, abs=0.005)


def test_fixed_order_ignores_the_seed():
    assert row_at("fixed", np.arange(5), 5, 9, 9).tolist() == [0, 1, 2, 3, 4]
