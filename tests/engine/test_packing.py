"""Frozen runs are left behind, and blocks of epochs spare waits."""

import jax
import numpy as np
import pytest

import perceptron_jax as pj
from perceptron_jax.api.run import plan_sweep
from perceptron_jax.api.trained import train
from perceptron_jax.engine import tiling as plan
from perceptron_jax.engine import tuning
from perceptron_jax.engine.checkpoint import Checkpointer
from perceptron_jax.engine.layout import Layout
from perceptron_jax.engine.runner import Runner

# Three rates in four diverge at once, and they are spread over every tile.
RATES = np.geomspace(1e-3, 0.03, 16) * np.tile([1, 1e5, 1e6, 1e7], 4)
GRID = {"method": "mse", "learning_rate": RATES, "epochs": 27, "eval_every": 5, "seeds": 2}


def assert_same(one, other, tolerance=1e-5):
    np.testing.assert_array_equal(one.status, other.status)
    np.testing.assert_array_equal(one.epochs_run, other.epochs_run)
    sound = one.status != "diverged"
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a[sound], b[sound], 1e-4, tolerance),
        *((runs.params, dict(runs.curves)) for runs in (one, other)),
    )
    np.testing.assert_allclose(*(r.curves.train_score[~sound][:, 0] for r in (one, other)), 1e-4)


@pytest.fixture
def lanes(monkeypatch):
    """Has any job count as a long one, and notes the lanes of each stage that is trained."""
    monkeypatch.setattr(tuning, "PACKING_SECONDS", 0)
    monkeypatch.setattr(tuning, "PACKING_BYTES_A_SECOND", np.inf)
    monkeypatch.setattr(plan, "unit_seconds", lambda sizes, layout: layout.lanes * 1e-3)
    found, stage = {}, Runner.train

    def noting(runner, epochs, begun):
        found[epochs] = runner.tiles * runner.waves.layout.lanes
        return stage(runner, epochs, begun)

    monkeypatch.setattr(Runner, "train", noting)
    return found


@pytest.mark.parametrize(
    ("layout", "compile_seconds", "change"),
    [
        (Layout(1, 4, slab_rows=53), np.inf, {"batch_size": 8, "folds": 2, "keep": "best"}),
        (Layout(1, 16, slab_rows=53), 0, {"batch_size": 8, "probes": ["weight_norm"]}),
        (Layout(2, 4, True, 2, 53, epoch_chunks=2), np.inf, {"batch_size": 4, "keep": "average"}),
    ],
    ids=["fewer tiles", "a narrower tile", "runs last"],
)
def test_runs_that_go_on_are_packed_together(
    table, cpus, request, monkeypatch, layout, compile_seconds, change
):
    options = GRID | change | {"layout": layout, "devices": cpus[:1]}
    plain, longer = (pj.run_sweep(*table, **options | {"epochs": n}) for n in (27, 30))
    lanes = request.getfixturevalue("lanes")
    monkeypatch.setattr(tuning, "COMPILE_SECONDS", compile_seconds)
    shares = []
    packed = pj.run_sweep(*table, **options, progress=shares.append)
    assert (plain.status == "diverged").mean() == 0.75
    assert lanes[9, 27] == lanes[0, 1] // 4 and sum(shares) == pytest.approx(1)
    assert_same(packed, plain)
    lanes.clear()
    extended = packed.extend(epochs=30)
    assert min(lanes)[0] == 27
    np.testing.assert_allclose(extended.train_loss[::4], longer.train_loss[::4], 1e-4)


def test_runs_that_converged_keep_their_curves_and_their_epoch(cpus, request):
    x = np.random.default_rng(0).normal(size=(40, 3))
    options = {
        "method": "hinge",
        "learning_rate": np.tile([1e-4, 30, 100, 300], 2) * np.arange(1, 9),
    }
    options |= {"epochs": 81, "eval_every": 20, "layout": Layout(1, 2, slab_rows=40)}
    options["devices"], y = cpus[:1], x[:, 0] > 0
    x[:, 0] += 4 * y - 2
    plain = pj.run_sweep(x, y, **options)
    lanes = request.getfixturevalue("lanes")
    assert_same(pj.run_sweep(x, y, **options), plain)
    assert (plain.epochs_run < 9).sum() == 6 and lanes[27, 81] == 2


@pytest.mark.parametrize("method", ["trick", "hinge", "mse"])
def test_blocks_of_epochs_end_each_run_at_the_same_epoch(method):
    x, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 0, 0, 1])
    options = {"method": method, "task": "classification", "batch_size": 1, "epochs": 61}
    options |= {"learning_rate": [0.01, 0.1, 1, 30], "seeds": 3, "eval_every": 25}
    one, blocked = (
        pj.run_sweep(x, y, **options, layout=Layout(3, 4, True, 4, 4, True, block_epochs=n))
        for n in (1, 8)
    )
    assert len(np.unique(one.epochs_run)) > 2
    assert_same(blocked, one)


def test_a_longer_sweep_needs_no_other_program_for_more_epochs_or_seeds(cpus):
    x, y = np.zeros((1800, 64), "f"), np.arange(1800) % 10
    options = {"method": "softmax", "model": pj.Perceptron((32,)), "batch_size": 32, "seeds": 8}
    options |= {"learning_rate": np.geomspace(0.01, 1, 16), "epochs": 30, "devices": cpus}
    changes = ({}, {"epochs": 45}, {"seeds": 11})
    jobs = [plan_sweep(x, y, **options | change).jobs[0] for change in changes]
    assert len(jobs[0].waves.devices) == 2
    assert len({each._specification(each.waves) for each in jobs}) == 1


def test_a_checkpoint_from_other_devices_is_never_read_into_the_wrong_tiles(
    table, cpus, tmp_path, monkeypatch
):
    monkeypatch.setattr("perceptron_jax.engine.tuning.SECONDS_BETWEEN_CHECKPOINTS", 0)
    options = {"method": "mse", "learning_rate": np.geomspace(1e-3, 0.1, 8), "epochs": 3}
    found = []
    for devices, depth in ((1, 8), (2, 4)):
        sweep = plan_sweep(*table, **options, layout=Layout(), devices=cpus[:devices])
        sweep.jobs[0].waves = sweep.jobs[0].waves._replace(depth=depth)
        found.append(train(sweep, checkpointer=Checkpointer(tmp_path)))
    assert_same(*found)


def test_pruning_ends_its_progress_when_every_run_has_diverged(table):
    shares, options = [], {"method": "mse", "learning_rate": [1e12, 1e13], "folds": 2, "epochs": 27}
    runs = pj.run_sweep(*table, **options, prune=True, progress=shares.append)
    assert (runs.status == "diverged").all() and sum(shares) == pytest.approx(1)


def test_spare_points_never_multiply_a_large_job():
    x, y = np.zeros((1001, 3000), "f"), np.arange(1001) % 2
    options = {"probes": ["params"], "eval_at": [1, 2, 3], "learning_rate": np.arange(1, 41)}
    planned = plan_sweep(x, y, **options, epochs=3, grids=[{}]).jobs[0]
    assert len(planned._points) == 3
