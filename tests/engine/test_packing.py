"""Frozen runs are left behind, and blocks of epochs spare waits."""

import jax
import numpy as np
import pytest

import perceptron_jax as pj
from perceptron_jax.api.run import plan_sweep
from perceptron_jax.engine import tuning
from perceptron_jax.engine.layout import Layout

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


def allow_packing(monkeypatch):
    """Has any job count as a long one, whose time all goes on its tiles."""
    monkeypatch.setattr(tuning, "PACKING_SECONDS", 0)
    monkeypatch.setattr(tuning, "PACKING_BYTES_A_SECOND", np.inf)
    monkeypatch.setattr(tuning, "WAVE_SECONDS", 0)


class Watch:
    """Notes how far a sweep had got whenever a lane of a tile was measured, frozen or not."""

    def __init__(self):
        self.shares, self.moments = [], []

        def note(rate):
            self.moments.append(sum(self.shares))

        def rate(run):
            jax.debug.callback(note, run.settings["learning_rate"])
            return run.settings["learning_rate"]

        self.probe = rate

    def sweep(self, *data, probes=(), **options):
        self.shares.clear()
        self.moments.clear()
        return pj.run_sweep(
            *data, **options, probes=[*probes, self.probe], progress=self.shares.append
        )

    def measurements(self, start, end):
        """How many were made in calls that began between these shares of the work."""
        return sum(start <= moment + 1e-6 < end for moment in self.moments)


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
    table, cpus, monkeypatch, layout, compile_seconds, change
):
    # A narrower tile saves time only if each run has enough arithmetic to do.
    table = np.pad(table[0], ((0, 0), (0, 200))), table[1]
    options, watch = GRID | change | {"layout": layout, "devices": cpus[:1]}, Watch()
    plain, longer = (watch.sweep(*table, **options | {"epochs": n}) for n in (27, 30))
    allow_packing(monkeypatch)
    monkeypatch.setattr(tuning, "COMPILE_SECONDS", compile_seconds)
    packed = watch.sweep(*table, **options)
    assert (plain.status == "diverged").mean() == 0.75
    # Every lane is measured at the start, and a quarter of them at the five points after epoch 9.
    lanes = watch.measurements(0, 1 / 27)
    assert watch.measurements(9 / 27, 1) == 5 * lanes / 4 > 0
    assert sum(watch.shares) == pytest.approx(1)
    assert_same(packed, plain)
    watch.moments.clear()
    extended = packed.extend(epochs=30)
    assert 0 < len(watch.moments) <= lanes
    np.testing.assert_allclose(extended.train_loss[::4], longer.train_loss[::4], 1e-4)


def test_runs_that_converged_keep_their_curves_and_their_epoch(cpus, monkeypatch):
    x = np.random.default_rng(0).normal(size=(40, 3))
    options = {
        "method": "hinge",
        "learning_rate": np.tile([1e-4, 30, 100, 300], 2) * np.arange(1, 9),
    }
    options |= {"epochs": 81, "eval_every": 20, "layout": Layout(1, 2, slab_rows=40)}
    options["devices"], y = cpus[:1], x[:, 0] > 0
    x[:, 0] += 4 * y - 2
    watch = Watch()
    plain = watch.sweep(x, y, **options)
    allow_packing(monkeypatch)
    assert_same(watch.sweep(x, y, **options), plain)
    assert (plain.epochs_run < 9).sum() == 6
    # The other two runs are alone in being measured at epochs 40, 60, 80 and 81.
    assert watch.measurements(27 / 81, 1) == 2 * 4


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
    programs = [plan_sweep(x, y, **options | change).jobs[0].lower() for change in changes]
    assert len(programs[0].devices) == 2
    assert len({(each.start.as_text(), each.advance.as_text()) for each in programs}) == 1


def test_a_checkpoint_from_other_devices_is_never_read_into_the_wrong_tiles(
    table, cpus, tmp_path, monkeypatch, interrupt
):
    """A wave of eight tiles holds the same runs on one device as on two, in another order."""
    options = {"method": "mse", "learning_rate": np.geomspace(1e-3, 0.1, 16), "epochs": 3}
    options |= {"eval_every": 0, "layout": Layout(), "figures": False}
    expected = pj.run_sweep(*table, **options, devices=cpus[:1])
    with pytest.raises(KeyboardInterrupt):
        pj.run_sweep(*table, **options, devices=cpus[:1], out=tmp_path, progress=interrupt(0.9))
    assert len(list(tmp_path.rglob("*.npz"))) == 1
    alone = expected.source.plan.jobs[0]
    monkeypatch.setattr(tuning, "WAVE_BYTES", 4 * alone.run_bytes)
    resumed = pj.run_sweep(*table, **options, devices=cpus, out=tmp_path)
    assert alone.waves.tiles == resumed.source.plan.jobs[0].waves.tiles == 8
    assert_same(resumed, expected)


def test_pruning_ends_its_progress_when_every_run_has_diverged(table):
    shares, options = [], {"method": "mse", "learning_rate": [1e12, 1e13], "folds": 2, "epochs": 27}
    runs = pj.run_sweep(*table, **options, prune=True, progress=shares.append)
    assert (runs.status == "diverged").all() and sum(shares) == pytest.approx(1)


def test_spare_points_never_multiply_a_large_job():
    x, y = np.zeros((1001, 3000), "f"), np.arange(1001) % 2
    options = {"probes": ["params"], "eval_at": [1, 2, 3], "learning_rate": np.arange(1, 41)}
    (job,) = plan_sweep(x, y, **options, epochs=3, grids=[{}]).jobs
    history = job.lower().start.out_info.history
    points = 1 + job.waves.layout.own_axis
    assert {array.shape[points] for array in jax.tree.leaves(history)} == {3}
