"""Measuring anything, bringing any small model, and extending a sweep."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from scipy import special
from sklearn import datasets, metrics

import perceptron_jax as pj
from perceptron_jax import cli
from perceptron_jax.analysis.blocks import assign_blocks
from perceptron_jax.engine.layout import Layout


@pytest.fixture(scope="module")
def splits():
    x, y = datasets.make_classification(150, 6, n_informative=4, n_classes=4, random_state=0)
    return [(x[rows], y[rows]) for rows in np.split(np.arange(150), [70, 110])]


@pytest.fixture(scope="module")
def measured(splits):
    return pj.run_sweep(
        *splits[0],
        validation=splits[1],
        test=splits[2],
        method="softmax",
        learning_rate=[0.03, 0.3],
        epochs=12,
        eval_at=[0, 1, 10],
        metrics={"auc": "auc", "top2": "top2", "own": lambda scores, y: scores[y]},
        probes=["params", "weight_norm", "grad_norm", "sharpness"],
        rank_by="auc",
        dtype="float64",
        layout=Layout(1, 2, slab_rows=32),
    )


def scores_of(layer, x):
    return x @ layer["w"].T + layer["b"]


def test_metrics_on_each_split_are_scikit_learns(measured, splits):
    assert measured.epochs.tolist() == [0, 1, 10] and list(measured.axes) == [
        "learning_rate",
        "seed",
    ]
    run = measured.sel(learning_rate=0.3, seed=0)
    layer = jax.tree.map(lambda path: path[2], run.curves.params[0])
    for name, (x, y) in zip(("train", "val", "test"), splits, strict=True):
        scores = scores_of(layer, x)
        chances = special.softmax(scores, 1)
        expected = {
            "loss": metrics.log_loss(y, chances),
            "score": np.mean(scores.argmax(1) == y),
            "auc": metrics.roc_auc_score(y, chances, multi_class="ovr"),
            "top2": metrics.top_k_accuracy_score(y, scores, k=2),
            "own": scores[np.arange(len(y)), y].mean(),
        }
        assert {k: run.curves[f"{name}_{k}"][2] for k in expected} == pytest.approx(expected)
    assert run.curves.val_auc[0] == 0.5  # Every score ties.


def test_the_built_in_probes_are_those_of_the_whole_hessian(measured, splits):
    run, (x, y) = measured.sel(learning_rate=0.3, seed=0), splits[0]
    layer = run.params[0]
    chances, extended = special.softmax(scores_of(layer, x), 1), np.column_stack([x, np.ones(70)])
    gradient = (chances - np.eye(4)[y]).T @ extended / 70
    blocks = [
        np.kron(np.diag(p) - np.outer(p, p), np.outer(row, row))
        for p, row in zip(chances, extended, strict=True)
    ]
    assert run.weight_norm == pytest.approx(np.linalg.norm(layer["w"]))
    assert run.grad_norm == pytest.approx(np.linalg.norm(gradient))
    assert run.sharpness == pytest.approx(np.linalg.eigvalsh(np.mean(blocks, 0))[-1], rel=1e-6)


def test_they_are_saved_drawn_and_compared_and_choose_the_winner(measured, splits, tmp_path):
    assert measured.best["learning_rate"] == [0.03, 0.3][measured.val_auc.argmax()]
    assert measured.best["test_score"] == np.mean(measured.predict(splits[2][0]) == splits[2][1])
    measured.save(tmp_path, figures=False)
    saved = pj.load(tmp_path)
    jax.tree.map(np.testing.assert_array_equal, dict(saved.curves), dict(measured.curves))
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "runs.csv").test_top2, measured.test_top2[:, 0]
    )
    [line] = saved.plot(metric="sharpness").axes[0].lines
    np.testing.assert_allclose(
        line.get_ydata(), measured.curves.sharpness[measured.val_auc.argmax(), 0]
    )
    assert (
        saved.compare("method", "test_auc").records[0]["score"]
        == measured.test_auc[measured.val_auc.argmax(), 0]
    )


def test_test_rows_affect_no_choice_and_the_best_epoch_is_kept(splits):
    options = {
        "validation": splits[1],
        "method": "softmax",
        "learning_rate": [0.1, 3],
        "scale": "standard",
        "epochs": 40,
    }
    wild = (1e3 * splits[2][0], splits[2][1][::-1])
    one, other = (
        pj.run_sweep(*splits[0], test=t, keep="best", **options) for t in (splits[2], wild)
    )
    np.testing.assert_array_equal(one.params[0]["w"], other.params[0]["w"])
    assert [one.best[k] for k in ("learning_rate", "score")] == [
        other.best[k] for k in ("learning_rate", "score")
    ]
    last = pj.run_sweep(*splits[0], **options)
    np.testing.assert_allclose(one.val_loss, last.curves.val_loss[..., 1:].min(-1), rtol=1e-5)
    assert (one.val_loss < last.val_loss - 1e-3).any()


def test_each_half_of_the_held_out_rows_is_scored_at_the_epoch_that_the_other_chose():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(120, 10)), random.random(120) < 0.5
    options = {"validation": (x[80:], y[80:]), "learning_rate": 1.0, "batch_size": 4, "seeds": 8}
    options |= {"method": "log", "epochs": 40, "probes": {"layer": lambda run: run.params[0]}}
    best, last = (pj.run_sweep(x[:80], y[:80], keep=keep, **options) for keep in ("best", "last"))
    w, b = last.curves.layer["w"][:, 1:, 0], last.curves.layer["b"][:, 1:]
    margins = (w @ x[80:].T + b) * np.where(y[80:], 1, -1)
    losses = np.logaddexp(0, -margins)
    is_odd = assign_blocks(best.source.plan.design.partition.held_out) % 2 == 1
    wrong = loss = 0
    for half in (is_odd, ~is_odd):
        chosen = (np.arange(8), losses[..., ~half].sum(-1).argmin(1))
        wrong += (margins[chosen][:, half] < 0).mean() * half.mean()
        loss += losses[chosen][:, half].sum(-1) / 40
    assert best.best["uncorrected_score"] == pytest.approx(1 - wrong)
    np.testing.assert_allclose(best.held_out["loss"], loss, rtol=1e-4)
    assert best.val_score.mean() > best.best["score"] + 0.05


def test_validation_rows_have_no_say_in_whether_the_training_rows_are_separable(gate):
    runs = pj.run_sweep(gate, [0, 0, 0, 1], validation=(gate, [0, 1, 1, 0]), method="trick")
    assert runs.findings.summary["data"]["separable"] is True


def test_train_size_shows_a_run_that_many_rows_and_the_larger_set_holds_the_smaller():
    x, y = np.eye(12), np.arange(12) % 2
    runs = pj.run_sweep(x, y, train_size=[3, 8], model=pj.Perceptron(bias=False), epochs=5)
    small, large = runs.params[0]["w"][:, 0, 0] != 0
    assert (small.sum(), large.sum()) == (3, 8) and large[small].all()
    assert (runs.train_score == 1).all()


def test_a_vector_target_on_images_reaches_least_squares():
    random = np.random.default_rng(0)
    x = random.integers(0, 255, (60, 2, 3), np.uint8)
    y = x.reshape(60, 6) @ random.normal(size=(6, 3)) + 1000 + random.normal(size=(60, 3))
    options = {
        "method": "mse",
        "folds": 3,
        "scale": "standard",
        "learning_rate": 0.3,
        "epochs": 300,
    }
    runs = pj.run_sweep(x, y, metrics={"off": lambda s, y: jnp.square(s - y).sum()}, **options)
    extended = np.column_stack([x.reshape(60, 6), np.ones(60)])
    np.testing.assert_allclose(
        runs.predict(x), extended @ np.linalg.lstsq(extended, y)[0], atol=1e-2
    )
    np.testing.assert_allclose(runs.val_off, runs.val_loss, rtol=1e-3)
    assert 0.999 < runs.best["score"] < 1


def test_a_key_is_fresh_for_each_example_step_and_seed_and_absent_when_measured():
    def apply(params, x, key=None):
        return 0 * params["w"][0] if key is None else params["w"] @ x * jax.random.normal(key)

    model = pj.Model(lambda key, n, k: {"w": jnp.zeros(n)}, apply)
    options = {
        "method": lambda score, y: -score,
        "task": "regression",
        "learning_rate": 6,
        "seeds": 2,
    }
    runs = pj.run_sweep(
        np.eye(6), np.arange(6), model=model, epochs=50, probes=["params"], **options
    )
    draws = np.diff(runs.curves.params["w"], axis=1)  # Each weight sums one example's draws.
    assert (
        len(np.unique(draws)) > 0.99 * draws.size
        and abs(draws.mean()) < 0.15
        and abs(draws.std() - 1) < 0.1
    )
    assert not runs.curves.train_loss.any()


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_under_mup_a_step_moves_the_hidden_units_alike_at_any_width(table, optimizer):
    """The coordinate check of Yang et al. (2022)."""

    def units(run):
        first, second, _ = run.params
        return jax.vmap(lambda x: pj.dense(second, jnp.tanh(pj.dense(first, x))))(table[0])

    models = {
        str(n): pj.Perceptron((n, n), parametrisation="mup", base_width=32) for n in (32, 512)
    }
    options = {
        "method": "mse",
        "optimizer": optimizer,
        "learning_rate": 0.01,
        "epochs": 2,
        "seeds": 4,
    }
    runs = pj.run_sweep(*table, model=models, probes=[units], **options)
    narrow, wide = (
        np.abs(np.diff(runs.sel(model=name).curves.units, axis=1)).mean() for name in models
    )
    assert 0.6 < wide / narrow < 1.6


def test_a_layer_with_a_rate_of_zero_stays_as_it_started(table):
    model = pj.Perceptron((3,), layer_rates=(0, 1))
    first, second = pj.run_sweep(*table, method="mse", model=model, probes=["params"]).curves.params
    assert not np.ptp(first["w"], axis=1).any() and np.ptp(second["w"], axis=1).all()


EXTENDED = {"method": "mse", "model": pj.Perceptron((3,)), "optimizer": "adam", "batch_size": 8}


def test_extending_gives_the_longer_call(table, tmp_path):
    options = {**EXTENDED, "learning_rate": [0.01, 0.1], "folds": 2, "keep": "average"}
    longer = pj.run_sweep(*table, epochs=9, seeds=4, **options)
    short = pj.run_sweep(*table, epochs=4, seeds=2, out=tmp_path, figures=False, **options)
    loaded = pj.load(tmp_path).extend(epochs=9, seeds=4, x=table[0], y=table[1])
    for runs in (loaded, short.extend(seeds=4).extend(epochs=9)):
        assert runs.epochs.tolist() == longer.epochs.tolist() and (runs.epochs_run == 9).all()
        ours, theirs = ((r.params, dict(r.curves)) for r in (runs, longer))
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), ours, theirs)
    with pytest.raises(pj.UsageError, match="not the sweep that was saved"):
        pj.load(tmp_path).extend(epochs=9, x=table[0], y=-table[1])
    with pytest.raises(pj.UsageError, match="totals"):
        short.extend(epochs=2)


def test_extending_repeats_no_epoch(table, tmp_path):
    measurements = []

    def noted(run):
        jax.debug.callback(lambda: measurements.append(None))
        return run.settings["learning_rate"]

    options = {"method": "mse", "batch_size": 8, "probes": [noted], "layout": Layout(slab_rows=53)}
    pj.run_sweep(*table, **options, epochs=4, out=tmp_path, figures=False)
    assert len(measurements) == 5
    measurements.clear()
    pj.load(tmp_path).extend(epochs=9, seeds=2, x=table[0], y=table[1], probes=[noted])
    # The old seed is measured after epochs 5 to 9, and the new one after 0 to 9.
    assert len(measurements) == 5 + 10


def test_a_schedule_cannot_be_extended(table):
    with pytest.raises(pj.UsageError, match="ties the rate"):
        pj.run_sweep(*table, method="mse", schedule="linear", epochs=2).extend(epochs=4)


OWN = """
from pathlib import Path
import jax, jax.numpy as jnp, numpy as np, optax
import perceptron_jax as pj

Path("ran").touch()


def tokens():
    x = np.arange(60)[:, None] % np.array([5, 3])
    return x, x[:, 0] > 2


def init(key, features, outputs, width=2):
    return {"table": jax.random.normal(key, (5, width)), "w": jnp.ones(width)}


net = pj.Model(init, lambda params, x: params["table"][x[0]] @ params["w"])


def clipped(learning_rate, limit=1.0):
    return optax.chain(optax.clip(limit), optax.sgd(learning_rate))


def size(run):
    return jnp.abs(run.params["w"]).sum() + 0
"""


def test_a_flagfile_names_your_code_which_opening_never_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(OWN)
    flags = (
        "data=own.py:tokens model=own.py:net optimizer=own.py:clipped probes=own.py:size method=log"
    )
    flags += (
        " set=width=2,3 set=limit=1e-9,1 learning_rate=0.5 seeds=1 folds=2 epochs=100 nofigures"
    )
    Path("paper.flags").write_text("".join(f"--{flag}\n" for flag in flags.split()))
    assert cli.run(["sweep", "--flagfile=paper.flags", "--out=out"]) == 0
    runs = pd.read_csv("out/runs.csv").groupby(["width", "limit"]).first()
    assert (
        runs["size"][:, 1e-9].tolist() == pytest.approx([2, 3])
        and (runs.val_score[:, 1] == 1).all()
    )
    code = json.loads(Path("out/provenance.json").read_text())["own_code"]
    assert code.keys() == {"model net", "optimizer clipped", "probe size"}

    assert (
        cli.run(["sweep", "--flagfile=out/config.flags", "--out=out", "--epochs=120", "--extend"])
        == 0
    )
    Path("ran").unlink()
    Path("own.py").write_text(OWN.replace("+ 0", "+ 1"))
    assert pj.load("out").epochs[-1] == 120 and not Path("ran").exists()
    assert cli.run(["sweep", "--flagfile=out/config.flags", "--out=out"]) == 2
    assert "other results" in capsys.readouterr().err

    Path("new.csv").write_text("4,0\n1,2\n")
    assert (
        cli.run(["predict", "--results=out", "--data=new.csv", "--out=p.csv", "--model=own.py:net"])
        == 0
    )
    assert pd.read_csv("p.csv").prediction.tolist() == [True, False]
    for reference, cause in (
        ("absent.py:net", "no file"),
        ("own.py:nett", "nett"),
        ("nowhere:net", "nowhere"),
    ):
        assert cli.run(["sweep", f"--model={reference}"]) == 2
        assert cause in (error := capsys.readouterr().err) and len(error.splitlines()) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probes": {"huge": lambda run: jnp.zeros((10**5, 10**5))}}, "GiB of memory"),
        (
            {"probes": {"broken": lambda run: run.weights}},
            "The probe broken failed with AttributeError",
        ),
        ({"probes": {"status": "weight_norm"}}, "cannot name a probe"),
        ({"metrics": {"wide": lambda scores, y: jnp.ones(2)}}, "one number an example"),
        ({"metrics": {"broken": lambda scores, y: scores[0, 0]}}, "The metric broken failed"),
        ({"metrics": ["auc"], "method": "mse"}, "for classes"),
        ({"validation": (np.ones((2, 3)), [0, 1])}, "does not match"),
        ({"validation": (np.ones((2, 2)), [0, 2])}, "not a class"),
        ({"x": np.ones((4, 4, 2))}, "datasets=True"),
        ({"eval_at": [5, 500]}, "from 0 to"),
        ({"keep": "best"}, "needs a validation set"),
        ({"train_size": 9}, "4 rows to train on"),
        ({"model": pj.Model(lambda *_: jnp.ones(3), jnp.dot)}, "apply, on one example"),
        (
            {
                "optimizer": lambda r: optax.GradientTransformation(
                    lambda p: 0, lambda g, s, p: (g, s + 0.5)
                )
            },
            "Start a float",
        ),
    ],
)
def test_a_mistake_is_named_before_training(gate, options, message, compilations):
    shares = []
    with pytest.raises(pj.UsageError, match=message):
        pj.run_sweep(**{"x": gate, "y": [0, 1, 1, 1], **options}, progress=shares.append)
    assert shares == compilations == []
