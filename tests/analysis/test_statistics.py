"""Ranking and intervals, on made-up outcomes whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from perceptron_jax.analysis import families, intervals, ranking
from perceptron_jax.analysis.projection import decision_plane
from perceptron_jax.names import COLLAPSED, CONVERGED, DIVERGED, SEPARATED


def search(chances, rows, random):
    """One sweep in which each setting is right on each row with its own chance."""
    wrong = random.random((len(chances), 1, 1, rows)) > np.array(chances)[:, None, None, None]
    runs = {"status": np.full(wrong.shape[:3], CONVERGED), "val_loss": np.ones(wrong.shape[:3])}
    parts = ranking.held_out_blocks(wrong.astype(float), np.ones((1, rows)), runs["status"])
    ranked = ranking.rank(np.zeros(len(chances)), np.ones(len(chances)), runs, parts)
    return ranked, intervals.after_search(parts, ranked, ranked.order[0])


def test_the_search_does_not_flatter_the_winner_on_random_labels():
    random = np.random.default_rng(0)
    trials = [search([0.5] * 300, 100, random) for _ in range(40)]
    assert np.mean([ranked.score.max() for ranked, _ in trials]) > 0.62
    assert np.mean([estimate.score for _, estimate in trials]) == pytest.approx(0.5, abs=0.02)
    assert sum(e.interval[0] <= 0.5 <= e.interval[1] for _, e in trials) >= 38


def test_a_real_winner_keeps_its_score_and_has_no_rival():
    ranked, estimate = search([0.5] * 50 + [0.9], 200, np.random.default_rng(1))
    assert ranked.order[0] == 50
    assert estimate.score == pytest.approx(ranked.score[50], abs=0.01)
    assert estimate.rivals == 0


def test_errors_count_where_the_baseline_makes_none_and_where_they_overflow():
    error = np.array([[1, 2, 0, 1], [np.inf, 0, 0, 0], [np.nan] * 4], np.float32)[:, None, None]
    status = np.array([CONVERGED, CONVERGED, DIVERGED])[:, None, None]
    parts = ranking.held_out_blocks(error, np.array([[6.0, 0, 0, 2]]), status)
    runs = {"status": status, "val_loss": np.ones(status.shape)}
    ranked = ranking.rank(np.zeros(3), np.ones(3), runs, parts)
    assert ranked.score[0] == 0.5 and ranked.score[1] < -1e30 and ranked.score[2] == 0
    assert np.isfinite(intervals.after_search(parts, ranked, 0).interval).all()


def test_only_errors_that_run_in_streaks_widen_the_interval_of_blocks():
    random = np.random.default_rng(0)
    streaks = np.repeat(random.exponential(size=10), 20) * random.uniform(0.8, 1.2, 200)
    widths = []
    for error in (random.permutation(streaks), streaks):
        status, error = np.full((1, 1, 5), CONVERGED), error.reshape(1, 1, 5, 40)
        parts = ranking.held_out_blocks(error, np.full((5, 40), 4.0), status)
        runs = {"status": status, "val_loss": np.ones(status.shape)}
        ranked = ranking.rank(np.zeros(1), np.ones(1), runs, parts)
        blocks = intervals.expected_score(ranked, 0, None, 1 - error[0, 0].mean(1) / 4)
        widths.append(np.ptp(blocks.interval) / np.ptp(intervals.after_search(parts, ranked, 0)[1]))
    assert widths[0] == 1 and widths[1] > 3


def test_the_interval_covers_the_truth_with_only_five_parts():
    random, status, covered = np.random.default_rng(0), np.full((1, 1, 5), CONVERGED), 0
    runs = {"status": status, "val_loss": np.ones(status.shape)}
    for error in random.normal(0.3, 0.03, (200, 1, 1, 5, 1)):
        parts = ranking.held_out_blocks(error, np.ones((5, 1)), status)
        ranked = ranking.rank(np.zeros(1), np.ones(1), runs, parts)
        low, high = intervals.expected_score(ranked, 0).interval
        covered += low <= 0.7 <= high
    assert covered >= 190


def test_failures_rank_last_and_ties_go_to_the_simpler_model():
    settings = [  # method, size, the two seeds' statuses, score
        ("log", 3, (SEPARATED, DIVERGED), 1.0),
        ("perceptron", 3, (COLLAPSED, COLLAPSED), 0.75),
        ("log", 99, (CONVERGED, CONVERGED), 0.4),
        ("hinge", 3, (CONVERGED, CONVERGED), 0.4),
        ("log", 3, (CONVERGED, CONVERGED), 0.4),
    ]
    methods, sizes, status, score = map(np.array, zip(*settings, strict=True))
    score = np.broadcast_to(score[:, None, None], (5, 2, 1))
    runs = {"status": status[..., None], "train_score": score, "train_loss": score}
    preference = np.array([["log", "hinge", "perceptron"].index(method) for method in methods])
    ranked = ranking.rank(preference, sizes, runs, None)
    assert ranked.order.tolist() == [4, 3, 2, 1, 0]
    assert ranked.score[0] == 0.5


def test_intervals_match_scipy():
    assert intervals.wilson(0.9, 40) == pytest.approx(
        tuple(stats.binomtest(36, 40).proportion_ci(method="wilson"))
    )
    values = np.array([0.1, 0.3, 0.25, 0.05])
    assert intervals.mean_interval(values) == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )
    assert intervals.mean_interval(values[:1]) is None


@pytest.mark.parametrize(
    ("winner", "expected"), [(1, ["lowest"]), (0, ["before_divergence"]), (3, [])]
)
def test_cautions_about_the_best_rate(winner, expected):
    settings = {
        "method": np.array(["a", "a", "a", "b"]),
        "learning_rate": np.array([0.1, 0.01, 1, 5]),
    }
    status = np.array([CONVERGED, CONVERGED, DIVERGED, CONVERGED])[:, None, None]
    assert families.rate_cautions(settings, status, winner) == expected


def test_arrival_is_the_median_seeds_first_epoch_at_the_target():
    curves, epochs = np.array([[0, 0.9, 0.9], [0, 0.1, 0.9], [0, 0.1, 0.2]]), np.array([0, 10, 20])
    assert families.first_arrival(curves, epochs, 0.8) == 20
    assert families.first_arrival(curves, epochs, 0.95) is None


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_plane_holds_all_that_a_single_layer_uses(outputs):
    random = np.random.default_rng(0)
    x, w = random.normal(size=(50, 7)), random.normal(size=(outputs, 7))
    basis = decision_plane(x, w)
    np.testing.assert_allclose(basis @ basis.T, np.eye(2), atol=1e-12)
    differences = w if outputs == 1 else np.diff(w, axis=0)
    np.testing.assert_allclose(x @ basis.T @ basis @ differences.T, x @ differences.T, atol=1e-12)


@pytest.mark.parametrize(("shape", "variance"), [("lognormal", np.e**2 - np.e), ("normal", 1)])
def test_the_interval_of_r2_covers_the_truth_even_if_the_target_has_a_long_tail(shape, variance):
    random, status, found = np.random.default_rng(0), np.full((1, 1, 5), CONVERGED), []
    runs = {"status": status, "val_loss": np.ones(status.shape)}
    for _ in range(100):
        noise = random.normal(0, 0.3, (5, 40, 2))
        y = getattr(random, shape)(size=noise.shape) + noise
        error, worst = (np.square(values).sum(2) for values in (noise, y - y.mean()))
        parts = ranking.held_out_blocks(error[None, None], worst, status)
        found.append(
            intervals.expected_score(ranking.rank(np.zeros(1), np.ones(1), runs, parts), 0)
        )
    truth = variance / (variance + 0.3**2)
    assert sum(each.interval[0] <= truth <= each.interval[1] for each in found) >= 93
    tails = sum(each.long_tail for each in found)
    assert tails <= 5 if shape == "normal" else tails >= 95
