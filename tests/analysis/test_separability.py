"""Verdicts of separability, against known counts, constructions and brute force."""

import itertools
from math import comb

import numpy as np
import pytest

from perceptron_jax.analysis.separability import certificates
from perceptron_jax.analysis.separability.decision import decide, decide_folds

XOR = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([-1, 1, 1, -1])


def labellings(count):
    return np.array(list(itertools.product([-1, 1], repeat=count)))


def decide_without_bias(x, y):
    """A plane through the origin exists just when one parts the points y·x from the origin."""
    return decide(np.vstack([x * y[:, None], 0 * x[0]]), [1] * len(y) + [-1])


def planted(rows, features, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features))
    return x, np.where(x @ rng.normal(size=features) + 0.3 > 0, 1, -1)


@pytest.mark.parametrize(("inputs", "expected"), [(1, 4), (2, 14), (3, 104)])
def test_counts_the_separable_boolean_functions(inputs, expected):
    x = (labellings(inputs) + 1) / 2
    answers = [decide(x, y).separable for y in labellings(2**inputs)]
    assert answers.count(True) == expected
    assert None not in answers


def test_counts_covers_dichotomies_without_a_bias():
    x = np.random.default_rng(0).normal(size=(6, 3))
    answers = [decide_without_bias(x, y).separable for y in labellings(6)]
    assert answers.count(True) == answers.count(False) == 2 * sum(comb(5, k) for k in range(3))


def test_the_tutorials_four_rows_are_their_own_witness():
    verdict = decide([[3, 8], [-3, 1], [5, 1], [-2, 5]], [-1, -1, 1, 1])
    assert verdict.separable is False
    assert verdict.witness.tolist() == [0, 1, 2, 3]


def test_agrees_with_trying_every_direction_on_a_small_grid():
    # On a 4 × 4 grid, the sum of two neighbouring edge normals has entries of at most 6.
    directions = np.array(list(itertools.product(range(-6, 7), repeat=2)))

    def brute_force(x, y):
        scores = directions @ x.T
        return bool(np.any(scores[:, y > 0].min(axis=1) > scores[:, y < 0].max(axis=1)))

    rng = np.random.default_rng(0)
    for _ in range(150):
        x = rng.integers(4, size=(rng.integers(2, 8), 2))
        y = np.append([-1, 1], rng.choice([-1, 1], len(x) - 2))
        verdict = decide(x, y)
        assert verdict.separable is brute_force(x, y)
        if verdict.separable:
            assert np.all(y * (x @ verdict.weights + verdict.bias) > 0)
        else:
            assert not brute_force(x[verdict.witness], y[verdict.witness])


@pytest.mark.parametrize(("scale", "shift"), [(1e-200, 0), (1e200, 0), ([1e-9, 1e9], 0), (1, 2e9)])
def test_units_do_not_matter(scale, shift):
    x = XOR[0] * scale + shift
    assert decide(x, XOR[1]).separable is False
    y = np.array([-1, -1, -1, 1])
    verdict = decide(x, y)
    assert np.all(y * (x @ verdict.weights + verdict.bias) > 0)


@pytest.mark.parametrize("gap", [1e-6, 1e-9, 1e-12, 1e-15])
def test_a_tiny_gap_or_overlap_is_never_misjudged(gap):
    y = [-1, -1, -1, 1, 1]
    apart, crossing = (
        decide([[0, 1], [2, 1], [1, 0], [0.7, 1 + offset], [1, 2]], y).separable
        for offset in (gap, -gap)
    )
    assert apart is not False
    assert crossing is not True
    if gap >= 1e-9:
        assert (apart, crossing) == (True, False)


def test_a_row_with_both_labels_is_a_witness():
    x, y = planted(20, 40)
    verdict = decide(np.vstack([x, x[7]]), np.append(y, -y[7]))
    assert verdict.witness.tolist() == [7, 20]


@pytest.mark.parametrize("kind", ["one-hot", "standardised one-hot", "rounded sums"])
def test_collinear_columns_are_decided(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 30))
    if kind == "rounded sums":
        x = np.column_stack([x, x[:, 0] + x[:, 1], x @ rng.normal(size=30)])
    else:
        x = np.hstack([x, *(np.eye(k)[rng.integers(k, size=600)] for k in (2, 5, 9))])
    if kind == "standardised one-hot":
        x = (x - x.mean(axis=0)) / x.std(axis=0)
    verdict = decide(x, rng.choice([-1, 1], 600))
    assert verdict.separable is False
    assert len(verdict.witness) <= x.shape[1] + 2


def test_finds_the_one_wrong_row_of_a_tall_table():
    x, y = planted(50_000, 8)
    verdict = decide(x, y)
    assert np.all(y * (x @ verdict.weights + verdict.bias) > 0)
    x[31_337], y[31_337] = x[y > 0].mean(axis=0), -1
    assert 31_337 in decide(x, y).witness


def test_one_class_is_separable_and_a_zero_row_needs_a_bias():
    assert decide(XOR[0], [1, 1, 1, 1]).separable is True
    assert decide_without_bias(XOR[0], np.ones(4)).witness.tolist() == [0, 4]


def test_gives_up_on_large_tables_and_spent_budgets():
    assert decide(np.broadcast_to(0.0, (60_000, 784)), np.tile([-1, 1], 30_000)).separable is None
    assert decide(*planted(5000, 200)).separable is None


@pytest.mark.parametrize("y", [[0, 1, 1, 0], [[1], [1], [1], [1]], [1, -1]])
def test_rejects_labels_of_the_wrong_kind(y):
    with pytest.raises(ValueError, match=r"Labels must|Expected x"):
        decide(XOR[0], y)


def test_certificates_refuse_what_is_only_nearly_true():
    def balances(x, y):
        return certificates.balances(certificates.exact_rows(np.array(x), np.array(y)))

    assert balances([[0.0, 0], [1, 3], [2, 6]], [1, -1, 1])
    assert not balances([[0.0, 0], [1, np.nextafter(3, 4)], [2, 6]], [1, -1, 1])
    assert not balances([[0.0], [1], [2]], [1, 1, -1])
    # Floating point scores this row as 1, but its true score is −2.
    x = np.array([[1e17, -3, -1e17]])
    assert not certificates.separates(np.ones(3), 1.0, x, np.ones(1))


def test_folds_agree_with_deciding_each_alone():
    rng = np.random.default_rng(0)
    labels = np.arange(18) % 3
    x = 2.5 * np.eye(3, 2)[labels] + rng.normal(size=(18, 2))
    folds = [rng.permutation(18)[:size] for size in range(3, 19)]
    result = decide_folds(lambda fold: x, labels, 3, folds)
    expected = [
        any(not decide(x[rows], np.where(labels[rows] == k, 1, -1)).separable for k in range(3))
        for rows in folds
    ]
    assert result.inseparable.tolist() == expected
    assert set(expected) == {True, False}
    assert (len(result.whole), result.separable) == (3, False)


def test_two_classes_are_one_problem_with_class_one_positive():
    result = decide_folds(lambda fold: np.c_[[0.0, 1, 2]], np.array([0, 0, 1]), 2, [[0, 2], [1, 2]])
    (verdict,) = result.whole
    assert verdict.weights[0] > 0
    assert result.separable is True
    assert result.inseparable.tolist() == [False, False]


@pytest.mark.parametrize(("whole_fill", "separable"), [(0.5, False), (3.0, True)])
def test_a_proof_is_not_reused_where_a_fold_fills_a_gap_differently(whole_fill, separable):
    fills = {None: whole_fill, 0: 2.0, 1: 0.25}
    labels = np.array([0, 0, 1])
    result = decide_folds(lambda fold: np.c_[[0, 1, fills[fold]]], labels, 2, [[0, 1, 2]] * 2)
    assert result.separable is separable
    assert result.inseparable.tolist() == [False, True]


def test_folds_claim_nothing_where_proof_takes_too_much_work():
    def xor_with_zero_columns(count):
        x = np.pad(XOR[0], ((0, 0), (0, count)))
        result = decide_folds(lambda fold: x, XOR[1] > 0, 2, [[0, 1, 2, 3]])
        return result.separable, result.inseparable.tolist()

    assert xor_with_zero_columns(1) == (False, [True])
    assert xor_with_zero_columns(2 * 10**6) == (None, [False])
