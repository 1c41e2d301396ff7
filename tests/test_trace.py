import numpy as np
import pytest
from PIL import Image

import perceptron_jax as pj
from perceptron_jax.api.trace import trace_updates
from perceptron_jax.report.figures.animation import animate_line

GATE = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
AND, XOR = np.array([0, 0, 0, 1]), np.array([0, 1, 1, 0])
PLACEMENT = np.array([[3, 8], [-3, 1], [5, 1], [-2, 5]]), np.array([-1, -1, 1, 1])


@pytest.mark.parametrize(
    ("start", "options"),
    [
        ("zeros", {"method": "trick", "order": "random", "weights": np.arange(1.0, 12.0)}),
        ("random", {"method": "log", "batch_size": 4, "optimizer": "adam", "schedule": "cosine"}),
        ((2, 1, -2), {"method": "mse", "batch_size": 0, "l2": 0.1, "init_scale": 0.5}),
    ],
)
def test_a_trace_ends_at_the_engines_weights(start, options):
    x = np.random.default_rng(0).normal(size=(11, 2))
    y = np.arange(11) % 2  # inseparable, so that the trick moves to the end
    options = {**options, "learning_rate": 0.05, "epochs": 7, "dtype": "float64"}
    trace = trace_updates(x, y, start=start, seed=3, **options)
    runs = pj.run_sweep(x, y, model=pj.Perceptron(start=start), seeds=[3], **options)
    expected = np.append(runs.params[0]["w"], runs.params[0]["b"])
    np.testing.assert_allclose(trace.weights[-1], expected, rtol=1e-10)
    assert trace.epoch[-1] == 7
    assert not trace.truncated


def test_the_first_update_of_the_tutorials_table():
    trace = trace_updates(*PLACEMENT, start=(2, 1, -2), learning_rate=0.5, order="fixed", limit=5)
    first = {name: column[0] for name, column in trace.columns(["cgpa", "iq"]).items()}
    assert first == {
        **{"update": 1, "epoch": 1, "row": 0, "score": 12, "loss": 12},
        **{"gradient_w_cgpa": 3, "gradient_w_iq": 8, "gradient_b": 1},
        **{"w_cgpa": 0.5, "w_iq": -3, "b": -2.5},
    }
    assert trace.row.tolist() == [0, 1, 2, 3, 0]
    assert trace.epoch.tolist() == [1, 1, 1, 1, 2]
    assert trace.truncated


def test_a_finished_trace_ends_after_one_clean_pass():
    trace = trace_updates(GATE, AND, learning_rate=1, order="fixed", epochs=10**6, limit=100)
    assert trace.weights[-1].tolist() == [3, 2, -4]
    assert trace.moved[-5:].tolist() == [True, False, False, False, False]
    assert not trace.truncated
    np.testing.assert_array_equal(np.diff(trace.weights, axis=0), -trace.gradient)


def test_a_trace_ends_where_the_weights_overflow():
    trace = trace_updates(*PLACEMENT, method="mse", learning_rate=100, batch_size=0)
    assert np.isfinite(trace.weights[:-1]).all()
    assert not np.isfinite(trace.weights[-1]).all()
    assert (trace.row == -1).all()
    assert np.isnan(trace.score).all()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 1, 2, 0], {}, "one line"),
        (AND, {"method": "softmax"}, "one line"),
        (AND, {"learning_rate": [0.1, 1]}, "one run"),
        (AND, {"limit": 0}, "1 or more"),
        (AND, {"start": (1, 2)}, "2 numbers"),
    ],
)
def test_what_cannot_be_traced_is_refused(y, options, message):
    with pytest.raises(pj.UsageError, match=message):
        trace_updates(GATE, y, **options)


def frames_of(path):
    with Image.open(path) as gif:
        return [gif.seek(n) or np.asarray(gif.convert("RGB")) for n in range(gif.n_frames)]


def test_an_animation_is_thinned_and_keeps_both_ends(tmp_path):
    weights = np.random.default_rng(0).normal(size=(500, 3))
    names = {"feature_names": ("$\\bad{$", "x"), "class_names": ("_no", "$yes$")}
    count = animate_line(tmp_path / "all.gif", GATE, XOR, weights, max_frames=5, **names)
    frames = frames_of(tmp_path / "all.gif")
    assert count == len(frames) == 5

    # The same ends with nothing between them, at the same update numbers.
    weights[1:-1] = weights[0]
    assert animate_line(tmp_path / "ends.gif", GATE, XOR, weights, **names) == 2
    for frame, end in zip((frames[0], frames[-1]), frames_of(tmp_path / "ends.gif"), strict=True):
        assert np.abs(frame.astype(int) - end).mean() < 2
    assert np.abs(frames[0].astype(int) - frames[-1]).mean() > 4


@pytest.mark.parametrize("weights", [[[0, 0, 0]], [[1, 1, 0], [np.inf, np.nan, 1]]])
@pytest.mark.parametrize("regression", [False, True])
def test_weights_that_make_no_line_are_still_animated(tmp_path, weights, regression):
    animate_line(tmp_path / "line.gif", GATE, AND, weights, regression=regression)
    assert len(frames_of(tmp_path / "line.gif")) == len(weights)
