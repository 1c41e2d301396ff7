"""A run depends on its own settings and seed alone, and the library takes a user's own parts."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perceptron_jax as pj
from perceptron_jax.api.run import plan_sweep
from perceptron_jax.engine import tiling
from perceptron_jax.engine.grid import Grid
from perceptron_jax.engine.layout import Layout

NETWORK = {"model": pj.Perceptron((5,)), "optimizer": "adam", "batch_size": 8, "epochs": 4}
GRID = {"learning_rate": [0.01, 0.02, 0.05], "seeds": 5}


def network_sweep(table, **options):
    return pj.run_sweep(table[0], table[1] > 0, **{**NETWORK, **GRID, **options})


@pytest.mark.parametrize(
    "options",
    [
        {"layout": Layout(2, 2, runs_last=False, gather_steps=3, slab_rows=20)},
        {"layout": Layout(4, 3, runs_last=True, gather_steps=4, slab_rows=53, fixed_loops=True)},
        {"devices": jax.devices()[:1], "seeds": [3], "learning_rate": [0.02]},
    ],
    ids=["small tiles", "as on an accelerator", "alone on one device"],
)
def test_tiles_devices_and_neighbours_change_only_rounding(table, options):
    usual, other = (
        network_sweep(table, **o).sel(learning_rate=0.02, seed=3) for o in ({}, options)
    )
    for ours, theirs in zip(
        *(jax.tree.leaves((r.params, dict(r.curves))) for r in (usual, other)), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_waves_and_calls_change_no_bit(table, brief_calls):
    layout = Layout(2, 2, runs_last=False, gather_steps=3, slab_rows=20)
    whole = network_sweep(table, layout=layout)
    brief_calls()
    shares = []
    pieces = network_sweep(table, layout=layout, progress=shares.append)
    assert len(shares) == 3 * 4  # three waves of one tile a device, an epoch at a time
    assert sum(shares) == pytest.approx(1)
    jax.tree.map(
        np.testing.assert_array_equal,
        (whole.params, dict(whole.curves)),
        (pieces.params, dict(pieces.curves)),
    )


@pytest.mark.parametrize("keep", ["average", "pocket"])
def test_an_epoch_cut_into_chunks_gives_the_same_runs(table, brief_calls, keep):
    layout = Layout(2, 2, gather_steps=2, slab_rows=20)
    options = {"keep": keep, "schedule": "cosine", "folds": np.arange(53) % 3, "seeds": 1}
    options |= {"optimizer": "sgd", "method": "mse", "task": "classification"}
    options |= {"learning_rate": [0.01, 1e4]}
    whole = network_sweep(table, layout=layout, **options)
    brief_calls()
    shares = []
    cut = network_sweep(
        table, layout=layout._replace(epoch_chunks=5), progress=shares.append, **options
    )
    assert len(shares) == 4 * 5
    assert (cut.status == whole.status).all() and "diverged" in cut.status
    np.testing.assert_array_equal(cut.epochs_run, whole.epochs_run)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a[0], b[0], atol=1e-6),
        *((runs.params, dict(runs.curves)) for runs in (whole, cut)),
    )


def test_a_few_long_epochs_are_cut_and_many_are_not():
    rows = np.arange(200_000)
    options = {"model": pj.Perceptron((200, 200)), "batch_size": 32}
    few, many = (plan_sweep(rows[:, None], rows % 2, epochs=n, **options).jobs[0] for n in (2, 100))
    assert 2 * few.waves.layout.epoch_chunks >= 20 and many.waves.layout.epoch_chunks == 1


def test_your_own_model_loss_and_optimizer_are_compiled_once(table, compilations):
    def apply(params, x):
        return params["gain"] * (x @ params["w"]) + params["bias"]

    model = pj.Model(lambda key, n, outputs: {"w": jnp.zeros(n), "gain": 1.0, "bias": 0.0}, apply)

    def huber(prediction, target):
        return optax.huber_loss(prediction, target, delta=100.0)

    def clipped(learning_rate, limit):
        return optax.apply_if_finite(optax.chain(optax.clip(limit), optax.sgd(learning_rate)), 3)

    options = {"method": huber, "model": model, "optimizer": clipped, "task": "regression"}
    runs = pj.run_sweep(*table, learning_rate=[0.02, 0.05], limit=[1e-6, 1], epochs=800, **options)
    count = len(compilations)
    pj.run_sweep(*table, learning_rate=[0.3, 0.4], limit=[2, 3], seeds=[7], epochs=400, **options)
    assert len(compilations) == count > 0

    assert list(runs.axes) == ["learning_rate", "limit", "seed"]
    fitted = runs.sel(learning_rate=0.05, limit=1, seed=0).params
    exact = np.linalg.lstsq(np.column_stack([table[0], np.ones(53)]), table[1])[0]
    np.testing.assert_allclose([*fitted["gain"] * fitted["w"], fitted["bias"]], exact, atol=1e-3)
    assert runs.sel(limit=1e-6).train_score.max() < 0.01
    assert runs.table()["limit"].tolist() == [1e-6, 1, 1e-6, 1]


def test_data_as_an_axis_counts_the_separable_functions_of_three_inputs():
    x = (np.arange(8)[:, None] >> np.arange(3)) & 1
    y = (np.arange(256)[:, None] >> np.arange(8)) & 1
    runs = pj.run_sweep(x, y, method="trick", learning_rate=1)
    assert np.count_nonzero(runs.status == "separated") == 104


def test_stacked_features_match_their_own_sweeps(table):
    x, y = table
    stacked = pj.run_sweep(
        np.stack([x, 2 * x[::-1]]),
        np.stack([y, y]),
        datasets=True,
        method="mse",
        learning_rate=0.01,
    )
    alone = pj.run_sweep(2 * x[::-1], y, method="mse", learning_rate=0.01)
    np.testing.assert_allclose(stacked.sel(dataset=1).train_score, alone.train_score, atol=1e-5)


@given(
    st.integers(1, 9000),
    st.integers(1, 9),
    st.integers(1, 3),
    st.integers(1, 70),
    st.integers(1, 70),
    st.booleans(),
)
def test_tiles_cover_each_run_once(seeds, rates, folds, streams, members, shuffled):
    axes = {
        "learning_rate": np.arange(1.0, rates + 1),
        "seed": np.arange(seeds),
        "fold": np.arange(folds),
    }
    grid, layout = Grid(axes, shuffled), Layout(streams, members)
    cut, numbers = grid.cut(
        layout, np.arange(layout.tiles(grid.streams, grid.members) + 1), "float64"
    )
    np.testing.assert_array_equal(np.sort(numbers[numbers >= 0]), np.arange(grid.runs))
    expected = ((cut.settings["learning_rate"] - 1) * seeds + cut.seed) * folds + cut.stream.fold
    assert ((numbers == expected) | (numbers < 0)).all()


def test_a_tile_does_not_grow_with_the_grid():
    sizes = tiling.Sizes(10**3, 10**3, 1000, 1000, 30, 32, 2000, 40, 4)
    for planner in (lambda s: tiling.for_cpu(s, 8), lambda s: tiling.for_accelerator(s, 2, 2**33)):
        large, vast = (planner(sizes._replace(streams=count)) for count in (10**3, 10**6))
        assert vast.streams * vast.members <= 2 * large.streams * large.members


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_programs_lower_for_accelerators_in_full_precision(table, platform):
    arguments = (table[0], table[1] > 0)
    options = {**NETWORK, "learning_rate": [0.1, 0.2], "seeds": 4, "batch_size": 16}
    layout = tiling.for_accelerator(
        plan_sweep(*arguments, **options).jobs[0].request.sizes, 2, 2**33
    )
    text = plan_sweep(*arguments, **options, layout=layout).jobs[0].lower(platform)[1].as_text()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [[0], [1], [1], [0]]}, "Flatten a column"),
        ({"y": [1, 1, 1, 1]}, "one class only"),
        ({"y": [0.5, 1, 2, 3]}, "fractions"),
        ({"x": [[0, 0], [0, np.nan], [1, 0], [1, 1]]}, r"x\[1, 1\] is nan"),
        ({"x": [[0, 0], [0, 1e300], [1, 0], [1, 1]]}, "inf in float32"),
        ({"learning_rate": [0.1, 0]}, "must be positive"),
        ({"method": "trick", "optimizer": "adam"}, "no optimizer"),
        ({"method": "trick", "model": pj.Perceptron((2,))}, "single layer"),
        ({"optimizer": optax.adam(0.1)}, "factory"),
        ({"epoch": 5}, "neither an option"),
        ({"weights": [1, -1, 1, 1]}, "negative"),
        ({"folds": [0, 0, 0, 0]}, "every row"),
        ({"seeds": 10**9}, "limit is"),
        ({"seeds": 10**6, "model": pj.Perceptron((9999, 9999))}, "GiB of memory"),
        ({"model": pj.Model(lambda key, n, k: jnp.ones(n), lambda w, x: w * x)}, r"shape \(2,\)"),
        ({"model": pj.Perceptron(start=(1, 2))}, "each weight, then the bias"),
    ],
)
def test_mistakes_are_named(gate, change, message):
    with pytest.raises(pj.UsageError, match=message):
        pj.run_sweep(**{"x": gate, "y": [0, 1, 1, 0], **change})


def test_importing_and_sweeping_change_no_global_setting():
    code = """
import os, sys, perceptron_jax as pj
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values), os.environ.get("XLA_FLAGS")
runs = pj.run_sweep([[0], [1]], [0, 1], dtype="float64", epochs=1)
assert all((jax.config.values[name] == value) for name, value in before[0].items())
assert before[1] == os.environ.get("XLA_FLAGS") and runs.params[0]["w"].dtype == "float64"
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("options", "differ"),
    [
        ({}, False),
        ({"batch_size": 8, "order": "fixed"}, False),
        ({"batch_size": 8}, True),
        ({"model": pj.Perceptron(start="random")}, True),
    ],
)
def test_seeds_that_cannot_differ_are_trained_once_and_all_reported(table, options, differ):
    options = {"learning_rate": [0.1, 0.2], "epochs": 3, "folds": np.arange(53) % 2, **options}
    x, y = table[0], table[1] > 0
    trained = plan_sweep(x, y, seeds=3, **options).jobs[0].request.grid.distinct.runs
    many, alone = (pj.run_sweep(x, y, seeds=seeds, **options) for seeds in (3, [2]))
    assert trained == (3 if differ else 1) * alone.status.size
    assert many.shape == (2, 3, 2)
    assert np.ptp(many.val_loss, axis=1).any() == differ
    np.testing.assert_allclose(many.val_loss[:, 2:], alone.val_loss, atol=1e-6)
