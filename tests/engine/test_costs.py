"""What a sweep compiles, holds and fetches. These are counts and sizes, so they need no GPU."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import perceptron_jax as pj
from perceptron_jax.api.run import plan_sweep
from perceptron_jax.engine import limits, tiling, tuning, waves
from perceptron_jax.engine.devices import Devices
from perceptron_jax.engine.layout import Layout


@pytest.mark.parametrize("batch_size", [0, 8])
def test_a_brief_sweep_compiles_nothing_for_other_epochs_seeds_or_rates(
    table, cpus, compilations, batch_size
):
    options = {"method": "mse", "model": pj.Perceptron((4,)), "batch_size": batch_size}
    options |= {"learning_rate": np.geomspace(1e-3, 0.1, 8), "seeds": 8, "epochs": 30}
    options |= {"devices": cpus}
    first = pj.run_sweep(*table, **options)
    compilations.clear()
    for change in ({"epochs": 77}, {"learning_rate": np.geomspace(1e-3, 0.1, 19)}, {"seeds": 11}):
        other = pj.run_sweep(*table, **options | change)
    assert compilations == []
    np.testing.assert_array_equal(other.curves.train_loss[:, :8], first.curves.train_loss)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "lbfgs"])
def test_a_tile_for_an_accelerator_fits_its_memory_and_donates_its_state(optimizer):
    x, y, memory = np.zeros((256, 100), "f"), np.arange(256) % 10, 2**28
    options = {"method": "softmax", "model": pj.Perceptron((64,)), "optimizer": optimizer}
    options |= {"learning_rate": np.geomspace(0.01, 1, 16), "seeds": 256, "batch_size": 32}
    job = plan_sweep(x, y, **options).jobs[0].request
    state_bytes = limits.state_bytes(job.config, job.data, job.grid)
    layout = tiling.for_accelerator(job.sizes._replace(state_bytes=state_bytes), 1, memory)
    options |= {"seeds": layout.streams, "learning_rate": np.geomspace(0.01, 1, layout.members)}
    used = plan_sweep(x, y, **options, layout=layout).jobs[0].compile().advance.memory_analysis()
    assert used.alias_size_in_bytes >= layout.lanes * state_bytes * 0.99
    assert memory / 16 < used.argument_size_in_bytes + used.temp_size_in_bytes < memory / 2


def test_the_state_is_fetched_once_when_nothing_is_saved(table, monkeypatch, brief_calls):
    fetches, shares, get = [], [], jax.device_get
    monkeypatch.setattr(jax, "device_get", lambda tree: fetches.append(1) or get(tree))
    brief_calls()
    pj.run_sweep(*table, method="mse", epochs=20, progress=shares.append)
    assert (len(shares), len(fetches)) == (20, 1)


def test_an_accelerator_starts_with_one_chunk_and_no_chunk_is_empty():
    class Card:
        platform, process_index = "gpu", 0

        def memory_stats(self):
            return {"bytes_limit": 2**36}

    card = Devices((Card(),))
    sizes = tiling.Sizes(4, 16, 60_000, 60_000, 784, 128, 7850, 10, 4, state_bytes=31_400)
    found = waves.fitted(sizes, card, np.array([0, 2]), 32_000, None)
    assert found.first_call == 1
    assert found.layout.epoch_chunks <= -(-sizes.steps // found.layout.gather_steps)
    brief = waves.fitted(sizes._replace(batch=0), card, np.array([0, 500, 1000]), 32_000, None)
    assert (found.layout.block_epochs, brief.layout.block_epochs) == (1, 25)


def test_float64_is_refused_on_a_tpu(table):
    device = types.SimpleNamespace(platform="tpu")
    with pytest.raises(pj.UsageError, match="no float64"):
        pj.run_sweep(*table, method="mse", dtype="float64", devices=[device])


def test_code_that_calls_lapack_runs_on_one_device_where_it_cannot_hang(cpus):
    def top(run):
        w = run.params[0]["w"]
        return jnp.linalg.eigvalsh(w @ w.T)[-1]

    options = {"model": pj.Perceptron((17,)), "seeds": 512, "epochs": 20, "probes": [top]}
    options |= {"devices": cpus, "layout": Layout(1, 256, slab_rows=4)}
    (job,) = plan_sweep(np.eye(4), [0, 1, 1, 0], **options).jobs
    assert (len(job.waves.devices), len(job.compile().devices)) == (2, 1)
    runs = pj.run_sweep(np.eye(4), [0, 1, 1, 0], **options)
    expected = np.linalg.norm(runs.params[0]["w"], 2, (1, 2)) ** 2
    np.testing.assert_allclose(runs.top, expected, rtol=1e-4)


def test_a_loop_over_shapes_makes_jax_forget_its_traces(table, monkeypatch):
    cleared = []
    monkeypatch.setattr(jax, "clear_caches", lambda: cleared.append(None))
    monkeypatch.setattr(tuning, "COMPILATIONS_BETWEEN_CLEARS", 2)
    for rows in (21, 22, 23, 24, 21):
        pj.run_sweep(table[0][:rows], table[1][:rows], method="mse", epochs=1)
    assert len(cleared) == 2
