"""Every run ends with a true status, and stops only when nothing is left to learn."""

import numpy as np
import pytest

import perceptron_jax as pj

XOR = [0, 1, 1, 0]
LOSSES = ["perceptron", "hinge", "log"]


def test_the_trick_cycles_on_xor_and_is_never_frozen(gate):
    run = pj.run_sweep(gate, XOR, method="trick", learning_rate=1, order="fixed").sel(seed=0)
    assert (run.status, run.epochs_run) == ("cycling", 100)
    assert not run.params[0]["w"].any()


def test_cycling_needs_a_proof(gate):
    options = {"method": "trick", "learning_rate": 1, "order": "fixed"}
    assert pj.run_sweep(gate, XOR, inseparable=False, **options).status == "unfinished"
    narrow = [[0, 1], [1, 1], [1.0001, 1], [2, 1]]
    assert pj.run_sweep(narrow, [0, 0, 1, 1], epochs=50, **options).status == "unfinished"


def test_random_picks_only_delay_the_trick(gate):
    runs = pj.run_sweep(gate, [0, 0, 0, 1], method="trick", order="random", seeds=256, epochs=300)
    assert (runs.status == "separated").all()
    assert 1 < runs.epochs_run.min() < runs.epochs_run.max() < 300


def test_single_layers_on_xor(gate):
    model = pj.Perceptron(start="random")
    runs = pj.run_sweep(
        gate,
        XOR,
        method=LOSSES,
        model=model,
        learning_rate=[1e-9, 0.01, 0.5],
        seeds=16,
        epochs=2000,
    )
    crawling = runs.sel(method="log", learning_rate=1e-9)  # too slow to move a float32
    assert (crawling.status == "unfinished").all()
    assert (crawling.epochs_run == 2000).all()
    assert (runs.sel(method="perceptron", learning_rate=0.01).status == "collapsed").all()
    for method, least in (("hinge", 1), ("log", np.log(2))):
        settled = runs.sel(method=method, learning_rate=0.5)
        assert (settled.status == "converged").all()
        assert settled.epochs_run.max() < 2000
        np.testing.assert_allclose(settled.train_loss, least, rtol=1e-5)
    assert runs.train_score.max() <= 0.75


def test_a_hidden_layer_solves_xor(gate):
    runs = pj.run_sweep(
        gate,
        XOR,
        model=pj.Perceptron((8,)),
        optimizer="adam",
        learning_rate=0.03,
        seeds=32,
        epochs=1000,
    )
    assert (runs.status == "separated").all()
    assert (runs.epochs_run == 1000).all()  # log-loss is still learning


@pytest.mark.parametrize("method", ["trick", LOSSES])
def test_a_plateau_of_accuracy_stops_nothing(method):
    runs = pj.run_sweep([[1], [2], [3], [4]], [-1, -1, -1, 1], method=method, epochs=2000)
    assert (runs.status == "separated").all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exploding_rates_alone_diverge_however_slowly(table, dtype):
    x, y = table
    extended = np.column_stack([x, np.ones(len(x))])
    edge = 1 / np.linalg.eigvalsh(extended.T @ extended / len(x)).max()
    rates = edge * np.array([0.3, 0.99, 1.02, 3, 1e12])
    runs = pj.run_sweep(x, y, method="mse", learning_rate=rates, epochs=200, dtype=dtype).sel(
        seed=0
    )
    assert runs.status.tolist() == ["converged", "unfinished", "diverged", "diverged", "diverged"]
    assert runs.epochs_run[3:].max() < 20
    exact = np.linalg.lstsq(extended, y)[0]
    np.testing.assert_allclose(runs.params[0]["w"][0, 0], exact[:-1], atol=1e-4)


def test_a_large_but_bounded_loss_is_not_divergence(table):
    rates = np.geomspace(1e2, 1e8, 16)
    runs = pj.run_sweep(
        table[0],
        table[1] > 0,
        method=LOSSES,
        optimizer="momentum",
        learning_rate=rates,
        seeds=16,
        batch_size=4,
    )
    assert runs.train_loss.max() > 1e5
    assert (runs.status != "diverged").all()


def test_stopping_depends_on_neither_neighbours_nor_curves_and_changes_no_result(table):
    options = {"method": "mse", "epochs": 400, "dtype": "float64"}
    alone = pj.run_sweep(*table, learning_rate=0.25, eval_every=7, **options)
    crowded = pj.run_sweep(*table, learning_rate=[0.001, 0.25, 9], eval_every=0, **options).sel(
        learning_rate=0.25
    )
    unstopped = pj.run_sweep(*table, learning_rate=0.25, stop_early=False, **options)
    assert alone.epochs_run < unstopped.epochs_run == 400
    assert abs(alone.epochs_run - crowded.epochs_run) <= 2  # rounding differs between tile shapes
    assert alone.status == crowded.status == unstopped.status == "converged"
    np.testing.assert_allclose(alone.params[0]["w"], unstopped.params[0]["w"], rtol=1e-12)
    assert alone.epochs.tolist() == [*range(0, 400, 7), 400]
    assert alone.curves.train_loss[0, 0] == pytest.approx(np.mean(table[1] ** 2))
    assert alone.curves.train_loss[0, -2] == alone.train_loss[0]
