"""Pruning stops settings that are behind, and changes nothing about the others."""

import json

import jax
import numpy as np
import pytest
from sklearn import datasets

import perceptron_jax as pj
from perceptron_jax import cli
from perceptron_jax.engine import pruning
from perceptron_jax.engine.layout import Layout

GRID = {"method": "softmax", "learning_rate": np.geomspace(1e-5, 3, 18), "l2": [0, 0.01, 1]}
GRID |= {"optimizer": "adam", "folds": 3, "scale": "standard", "epochs": 27, "eval_every": 3}


@pytest.fixture(scope="module")
def rows():
    return datasets.make_classification(200, 12, n_informative=6, n_classes=3, random_state=0)


@pytest.mark.parametrize(
    "change",
    [
        {"batch_size": 32, "schedule": "warmup_cosine", "keep": "best"},
        {"batch_size": 0, "model": pj.Perceptron((4,)), "seeds": 2},
        {"batch_size": 19, "layout": Layout(2, 4, runs_last=True, slab_rows=200)},
    ],
    ids=["schedule", "seeds share batches", "runs last"],
)
def test_survivors_are_unchanged_and_the_winner_is_as_good(rows, change):
    whole, pruned = (pj.run_sweep(*rows, **GRID | change, prune=prune) for prune in (False, True))
    finished = (pruned.epochs_run == 27).all((2, 3))
    assert finished.sum() == 5 and set(np.unique(pruned.epochs_run)) == {3, 9, 27}
    assert (pruned.status[~finished] == "pruned").all() and "pruned" not in pruned.status[finished]
    np.testing.assert_allclose(
        pruned.curves.val_loss[finished], whole.curves.val_loss[finished], rtol=1e-3
    )
    # A pruned run reports what the whole run had reached by then.
    reached = np.take_along_axis(whole.curves.val_loss, pruned.epochs_run[..., None] // 3, -1)
    np.testing.assert_allclose(pruned.val_loss, reached[..., 0], rtol=1e-3)
    winner = pruned.sel(**{name: pruned.best[name] for name in ("learning_rate", "l2")})
    assert "pruned" not in winner.status
    assert pruned.best["uncorrected_score"] > whole.best["uncorrected_score"] - 0.025


def test_a_slow_starter_goes_on_beside_the_leaders():
    merit = np.linspace(0.9, 0.6, 12)
    earlier = np.where(np.arange(12) == 10, 0.3, merit - 0.01)
    assert pruning.survivors(merit, earlier, 2).tolist() == [0, 1, 2, 10]
    wide = np.linspace(0.9, 0.6, 216)
    assert pruning.survivors(wide, wide, 2).tolist() == list(range(54))


def test_each_method_keeps_its_best_even_beside_runs_that_have_frozen(rows):
    options = GRID | {"method": ["mse", "hinge"], "task": "classification", "optimizer": "sgd"}
    options |= {"learning_rate": np.geomspace(1e-3, 1e8, 12), "l2": 0}
    whole, pruned = (pj.run_sweep(*rows, **options, prune=prune) for prune in (False, True))
    finished = pruned.status != "pruned"
    assert "diverged" in pruned.status and (pruned.epochs_run == 27).any((1, 2, 3)).all()
    np.testing.assert_array_equal(pruned.status[finished], whole.status[finished])


def test_random_labels_still_score_chance():
    scores = []
    for seed in range(30):
        random = np.random.default_rng(seed)
        x, y = random.normal(size=(90, 20)), random.permutation(90) % 2
        options = GRID | {"method": "log", "batch_size": 8, "refit": False}
        runs = pj.run_sweep(x, y, **options, prune=True)
        scores.append([runs.best[name] for name in ("score", "uncorrected_score")])
    corrected, lucky = np.mean(scores, 0)
    assert abs(corrected - 0.5) < 0.025 < lucky - 0.5


def test_an_interrupted_sweep_resumes_and_cannot_be_extended(rows, tmp_path, interrupt):
    options = GRID | {"prune": True, "figures": False}
    with pytest.raises(KeyboardInterrupt):
        pj.run_sweep(*rows, **options, out=tmp_path, progress=interrupt(0.5))
    assert any(tmp_path.rglob("*.npz"))
    resumed = pj.run_sweep(*rows, **options, out=tmp_path)
    direct = pj.run_sweep(*rows, **options)
    jax.tree.map(np.testing.assert_array_equal, resumed.params, direct.params)
    np.testing.assert_array_equal(pj.load(tmp_path).status, direct.status)
    with pytest.raises(pj.UsageError, match="pruned sweep cannot be extended"):
        direct.extend(seeds=2)
    with pytest.raises(pj.UsageError, match="needs a validation set or folds"):
        pj.run_sweep(*rows, prune=True)


def test_the_command_says_what_was_pruned(tmp_path, capsys):
    flags = "--data=wine --method=softmax --hidden=0 --learning_rate=log:1e-5:1:12 --seeds=1"
    assert cli.run(["sweep", *flags.split(), "--prune", f"--out={tmp_path}"]) == 0
    statuses = json.loads((tmp_path / "summary.json").read_bytes())["sweep"]["statuses"]
    assert statuses["pruned"] == 8 * 5
    assert "pruned: stopped early" in capsys.readouterr().out
