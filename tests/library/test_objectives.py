"""A sweep of an objective or an algorithm gives the same `Runs` as a sweep of a model."""

import csv
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import perceptron_jax as pj
from perceptron_jax import cli
from perceptron_jax.engine import tuning
from perceptron_jax.engine.layout import Layout

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(30, 3))
Y = X @ [1, -2, 0.5]


def squared_error(params, batch, key, ridge=0.0):
    x, y = batch
    errors = x @ params["w"] - y
    return jnp.mean(errors**2) + ridge * params["w"] @ params["w"], {"gap": jnp.abs(errors).mean()}


def widrow_hoff(w, batch, key, learning_rate=0.02):
    x, y = batch
    return w + learning_rate * (y - x @ w) @ x


def draw(key, noise=0.0):
    x, error = jnp.split(jax.random.normal(key, (4,)), [3])
    return x, x @ jnp.array([1, -2, 0.5]) + noise * error[0]


def square(w, batch):
    return jnp.mean((batch[0] @ w - batch[1]) ** 2)


REGRESSION = pj.Objective(lambda key: {"w": jnp.zeros(3)}, squared_error)
DELTA = pj.Algorithm(lambda key: jnp.zeros(3), widrow_hoff)
RIDGE = {"objective": REGRESSION, "ridge": [0.0, 0.5], "batch_size": 8, "folds": 3, "seeds": 2}
ONLINE = {"algorithm": DELTA, "metrics": [square], "learning_rate": [0.01, 0.1], "seeds": 2}


@pytest.fixture(scope="module")
def ridge():
    return pj.run_sweep(X, Y, **RIDGE, steps=40, eval_every=10)


def test_an_objective_records_its_loss_and_its_other_numbers_on_each_split():
    runs = pj.run_sweep(
        X[:20], Y[:20], objective=REGRESSION, validation=(X[20:25], Y[20:25]), test=(X[25:], Y[25:])
    )
    errors = X @ runs.params["w"][0] - Y
    for split, rows in {"train": slice(20), "val": slice(20, 25), "test": slice(25, 30)}.items():
        np.testing.assert_allclose(runs.curves[f"{split}_gap"][0, 0], np.abs(Y[rows]).mean(), 1e-5)
        found = getattr(runs, f"{split}_loss")
        np.testing.assert_allclose(found, np.mean(errors[rows] ** 2), atol=1e-8)
    assert runs.status == "converged" and runs.train_score is None


def test_an_objective_solves_ridge_regression_with_its_own_penalty_or_the_sweeps():
    def penalised(params, batch, key, l2):
        return squared_error(params, batch, key, l2 / 2)

    expected = np.linalg.solve(X.T @ X / 30 + 0.25 * np.eye(3), X.T @ Y / 30)
    for objective in (REGRESSION, REGRESSION._replace(loss=penalised)):
        runs = pj.run_sweep(X, Y, objective=objective, l2=0.5, eval_every=0)
        np.testing.assert_allclose(runs.params["w"][0], expected, atol=1e-4)


def test_an_objective_has_the_folds_and_the_batches_of_a_model(ridge):
    options = {name: RIDGE[name] for name in ("batch_size", "folds", "seeds")}
    model = pj.Perceptron(bias=False)
    runs = pj.run_sweep(X, Y, method="mse", model=model, steps=40, eval_every=10, **options)
    np.testing.assert_allclose(ridge.curves.val_loss[0], runs.curves.val_loss, 1e-3, 1e-7)


def test_no_batch_holds_padding_and_each_epoch_holds_each_training_row_once():
    def step(counts, rows, key):
        return counts.at[rows].add(1)

    def repeats(counts, rows):
        return (rows[:, None] == rows).sum() - len(rows)

    folds = np.repeat([0, 1, 2], [3, 5, 9])
    options = {"algorithm": pj.Algorithm(lambda key: jnp.zeros(17, int), step), "folds": folds}
    runs = pj.run_sweep(np.arange(17), **options, batch_size=[0, 5], epochs=3, metrics=[repeats])
    expected = 3 * (folds != np.arange(3)[:, None])
    np.testing.assert_array_equal(runs.params[:, 0], [expected, expected])
    assert not runs.curves.train_repeats.any() and not runs.curves.val_repeats.any()


def test_it_is_ranked_compared_and_drawn(ridge):
    with pytest.warns(pj.SweepWarning, match="changes its meaning with ridge"):
        best = ridge.best
    assert (best["ridge"], best["measure"]) == (0, "val_loss") and "hidden" not in best
    assert best["score"] == pytest.approx(ridge.val_loss[0].mean())
    assert [record["ridge"] for record in ridge.compare("ridge", "val_gap")] == [0, 0.5]
    [ax] = ridge.plot(by="ridge").axes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("step", "held-out loss")
    assert ridge.steps.tolist() == [0, 10, 20, 30, 40] and ridge.epochs is None
    assert "step" in ridge.to_xarray().coords and "held-out loss" in ridge._repr_html_()


def test_a_loss_never_chooses_among_the_values_of_its_own_setting():
    options = {"objective": REGRESSION, "learning_rate": np.geomspace(1e-3, 0.1, 12), "steps": 27}
    runs = pj.run_sweep(X, Y, **options, ridge=[0.0, 2.0], prune=True)
    assert (runs.status != "pruned").sum(0).ravel().tolist() == [4, 4]
    assert [record["ridge"] for record in runs.compare("optimizer")] == [0, 2]
    by_gap = pj.run_sweep(X, Y, **options, ridge=[0.0, 2.0], rank_by="-gap")
    assert [record["ridge"] for record in by_gap.compare("optimizer")] == [0]


def test_it_is_saved_and_extended_to_the_runs_of_the_longer_call(ridge, tmp_path):
    shorter = pj.run_sweep(X, Y, **RIDGE | {"seeds": 1}, steps=20, eval_every=10, out=tmp_path)
    loaded = pj.load(tmp_path)
    assert (
        loaded.sel(ridge=0.5).best == shorter.sel(ridge=0.5).best
        and (tmp_path / "figures/curves.pdf").is_file()
    )
    assert pd.read_csv(tmp_path / "runs.csv").steps_run.tolist() == [20] * 6
    with pytest.raises(pj.UsageError, match="these again: objective"):
        loaded.extend(steps=40, x=X, y=Y)
    with pytest.raises(pj.UsageError, match="Only steps and seeds"):
        shorter.extend(epochs=40)
    again = {"x": X, "y": Y, "objective": REGRESSION}
    for longer in (shorter.extend(steps=40, seeds=2), loaded.extend(steps=40, seeds=2, **again)):
        np.testing.assert_allclose(longer.curves.val_gap, ridge.curves.val_gap, 1e-4, 1e-6)
    edited = REGRESSION._replace(loss=lambda *args, ridge: squared_error(*args, 2 * ridge))
    with pytest.raises(pj.UsageError, match="not the sweep that was saved"):
        loaded.extend(steps=40, **again | {"objective": edited})


def test_an_interrupted_sweep_of_draws_resumes_from_inside_an_epoch(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "CALL_SECONDS", 1e-9)
    monkeypatch.setattr(tuning, "CHECKPOINT_SHARE_OF_TIME", np.inf)
    monkeypatch.setattr(tuning, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    options, shares = ONLINE | {"steps": 40, "noise": 1.0, "out": tmp_path, "figures": False}, []

    def interrupt(share):
        shares.append(share)
        if sum(shares) > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pj.run_sweep(draw, **options, progress=interrupt)
    shares.clear()
    resumed = pj.run_sweep(draw, **options, progress=shares.append)
    assert sum(shares) == pytest.approx(1) and shares[0] >= 0.5
    alone = pj.train(DELTA, draw, steps=40, seed=1, learning_rate=0.1, noise=1.0)
    np.testing.assert_allclose(resumed.params[1, 1], alone, atol=1e-5)


def test_the_runs_of_a_seed_share_their_draws_and_are_measured_on_others():
    def step(state, batch, key, learning_rate):
        return state[0] + batch.sum(), batch[0]

    def is_last(state, batch):
        return (batch == state[1]).mean()

    def uniform(key, width):
        return width * jax.random.uniform(key)

    summing = pj.Algorithm(lambda key: (0.0, -1.0), step)
    options = {"learning_rate": [1, 2], "width": [1.0, 4.0], "seeds": 3, "eval_every": 1}
    runs = pj.run_sweep(uniform, algorithm=summing, steps=20, metrics=[is_last], **options)
    totals = runs.params[0]
    np.testing.assert_array_equal(totals[0], totals[1])
    np.testing.assert_allclose(4 * totals[:, 0], totals[:, 1], rtol=1e-6)
    assert len(set(totals[0, 0])) == 3 and not runs.curves.train_is_last.any()


@pytest.mark.parametrize(
    "ranked", [{"algorithm": DELTA, "metrics": [square], "rank_by": "-square"}, {"method": "mse"}]
)
def test_nothing_chooses_among_the_settings_of_the_draws(ranked, tmp_path):
    options = ranked | {"noise": [0.0, 3.0], "learning_rate": np.geomspace(0.001, 0.1, 12)}
    runs = pj.run_sweep(draw, steps=270, prune=True, out=tmp_path, figures=False, **options)
    assert (runs.status != "pruned").sum((0, 2)).tolist() == [4, 4]
    for each in (runs, pj.load(tmp_path)):
        assert [record["noise"] for record in each.compare("batch_size")] == [0, 3]
        assert len(each.plot().legends[0].texts) == 2
        with pytest.warns(pj.SweepWarning, match="changes with noise"):
            assert each.best["noise"] == 0
    assert "changes with noise" in (tmp_path / "report.md").read_text(encoding="utf-8")
    judged_alike = pj.run_sweep(draw, steps=270, validation=(X, Y), **options)
    assert [record["noise"] for record in judged_alike.compare("batch_size")] == [0]


def test_a_state_that_is_not_finite_has_no_metrics_and_a_rule_without_a_rate_no_rates():
    def error(w, batch):
        return jnp.mean(batch[1] * (batch[0] @ w) <= 0)

    exploding = pj.Algorithm(DELTA.init, lambda w, batch, key: 1e9 * w + batch[1] @ batch[0])
    runs = pj.run_sweep(X, Y, algorithm=exploding, metrics=[error], epochs=8, eval_at=[1, 8])
    assert runs.status.tolist() == ["diverged"]
    assert np.isnan(runs.curves.train_error).tolist() == [[False, True]]
    assert np.isnan(runs.train_error).all()
    with pytest.raises(pj.UsageError, match="no learning rate"):
        runs.plot("rates")


def test_extending_a_loaded_sweep_names_what_is_missing_or_differs(tmp_path):
    given = {"algorithm": {"mine": DELTA}, "metrics": [square], "validation": (X[:9], Y[:9])}
    rates = jnp.array([0.01, 0.02])
    pj.run_sweep(X, Y, epochs=2, learning_rate=rates, out=tmp_path, figures=False, **given)
    saved = pj.load(tmp_path)
    with pytest.raises(pj.UsageError, match="again: x and any y, algorithm, validation, metrics"):
        saved.extend(epochs=3)
    with pytest.raises(pj.UsageError, match=r"axis algorithm with \['mine'\]"):
        saved.extend(epochs=3, x=X, y=Y, **given | {"algorithm": DELTA})
    assert saved.extend(epochs=3, x=X, y=Y, **given).epochs[-1] == 3


def test_an_infinity_that_goes_does_not_hide_one_that_comes():
    def step(state, batch, key, factor):
        return {"w": factor * state["w"], "least": jnp.minimum(state["least"], state["w"])}

    rule = pj.Algorithm(lambda key: {"w": 1.0, "least": jnp.inf}, step)
    runs = pj.run_sweep(X, algorithm=rule, factor=[2.0, 1e9], steps=9)
    assert runs.status.tolist() == [["unfinished"], ["diverged"]]


def test_a_state_of_unusual_arrays_is_measured_saved_and_extended(tmp_path):
    def init(key):
        return {"is_odd": False, "count": jnp.zeros((), jnp.bfloat16), "empty": jnp.zeros(0)}

    def step(state, batch, key):
        return state | {"is_odd": ~state["is_odd"], "count": state["count"] + 1}

    given = {"algorithm": pj.Algorithm(init, step), "metrics": {"n": lambda s, batch: s["count"]}}
    pj.run_sweep(X, steps=3, out=tmp_path, figures=False, **given)
    saved = pj.load(tmp_path)
    assert saved.params["count"].tolist() == [3] and saved.params["empty"].shape == (1, 0)
    longer = saved.extend(x=X, steps=5, **given)
    assert longer.train_n == pytest.approx([5]) and longer.params["is_odd"].tolist() == [True]


def test_a_state_without_floats_and_with_an_empty_array_is_split_among_devices():
    def count(state, x, key):
        return state[0] + len(x), state[1]

    counting = pj.Algorithm(lambda key: (0, jnp.zeros(0, int)), count)
    options = {
        "epochs": 3,
        "batch_size": 10,
        "seeds": 4,
        "layout": Layout(1, 1, False, 1, 8, False),
    }
    assert pj.run_sweep(X, algorithm=counting, **options).params[0].tolist() == [90] * 4


def test_the_old_end_of_an_extended_sweep_is_no_candidate_for_its_best_weights():
    # The weight passes the validation target of 2 at the second step, and moves on.
    def loss(w, x, key, training):
        return -w if training else jnp.mean((w - x) ** 2)

    options = {"objective": pj.Objective(lambda key: 0.0, loss), "validation": np.full(2, 2.0)}
    options |= {"learning_rate": 1.0, "batch_size": 1, "keep": "best", "eval_every": 5}
    shorter = pj.run_sweep(Y, steps=2, **options)
    assert shorter.params.tolist() == [2]
    assert shorter.extend(steps=7).params == pj.run_sweep(Y, steps=7, **options).params != 2


def test_objectives_that_give_different_numbers_share_those_that_all_have():
    plain = REGRESSION._replace(loss=lambda params, batch, key: square(params["w"], batch))
    runs = pj.run_sweep(X, Y, objective={"with": REGRESSION, "plain": plain}, steps=3)
    assert {*runs.to_xarray()} == {"status", "steps_run", "train_loss", "train_loss_curve"}


def test_an_algorithm_keeps_its_own_default_rate_and_is_never_frozen():
    def double(state, batch, key, learning_rate=3.0):
        return {"w": state["w"] * 2, "rate": learning_rate, "least": state["least"]}

    start = {"w": 1.0, "rate": 0.0, "least": jnp.inf}
    rule = pj.Algorithm(lambda key: start, double)
    runs = pj.run_sweep(X, algorithm=rule, steps=100)
    assert (runs.params["w"], runs.params["rate"], runs.status) == (2.0**100, 3, "unfinished")
    assert runs.extend(steps=200).status == "diverged"


def test_what_nothing_ranks_is_shown_whole_and_a_metric_can_rank_and_prune_it(tmp_path):
    runs = pj.run_sweep(draw, **ONLINE, steps=27, out=tmp_path)
    assert [record["learning_rate"] for record in runs.compare("algorithm")] == [0.01, 0.1]
    assert len(runs.plot().legends[0].texts) == 2
    assert "Nothing ranks" in (tmp_path / "report.md").read_text(encoding="utf-8")
    with pytest.raises(pj.UsageError, match="rank_by"):
        runs.best  # noqa: B018
    with pytest.raises(pj.UsageError, match="Only a sweep of a model can predict"):
        pj.load(tmp_path).predict(X)

    rates = np.geomspace(1e-4, 0.1, 18)
    options = ONLINE | {"learning_rate": rates, "steps": 81, "rank_by": "-square"}
    pruned = pj.run_sweep(draw, **options, prune=True)
    assert pruned.best["learning_rate"] == 0.1 and (pruned.status == "pruned").mean() > 0.7
    assert set(pruned.steps_run.ravel()) == {9, 27, 81}


def test_several_algorithms_are_an_axis_and_take_only_the_settings_that_they_name():
    rules = {"delta": DELTA, "adam": pj.descent(REGRESSION, optax.adam)}
    runs = pj.run_sweep(X, Y, algorithm=rules, b1=[0.0, 0.9], steps=5, learning_rate=0.01)
    assert list(runs.axes) == ["algorithm", "b1", "seed"] and len(runs.table()["status"]) == 3
    alone = pj.train(rules["adam"], (X, Y), steps=5, learning_rate=0.01, b1=0.0)
    found = runs.sel(algorithm="adam", b1=0.0, seed=0).params
    np.testing.assert_allclose(found.params["w"], alone.params["w"], rtol=1e-5)


def test_a_later_edit_to_a_loss_that_only_a_long_batch_shows_is_noticed():
    def loss(w, x, key):
        return jnp.sum((w - x[:head]) ** 2)

    found = []
    for head in (2, 4):  # noqa: B007
        runs = pj.run_sweep(np.arange(8.0), objective=pj.Objective(lambda key: 0.0, loss))
        found.append(runs.params.item())
    assert found == pytest.approx([0.5, 1.5])


def test_a_flagfile_sweeps_an_objective_and_repeats_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    flags = [f"--objective={__file__}:REGRESSION", f"--data={__file__}:draw", "--steps=50"]
    flags += ["--set=noise=0.0,1.0", "--learning_rate=0.01,0.1", "--batch_size=4", "--nofigures"]
    assert cli.run(["sweep", *flags, "--out=a"]) == 0
    assert "Best: objective REGRESSION, learning_rate 0.1, noise 0" in capsys.readouterr().out
    assert cli.run(["sweep", "--flagfile=a/config.flags", "--out=b"]) == 0
    assert Path("a/runs.csv").read_bytes() == Path("b/runs.csv").read_bytes()
    with Path("a/runs.csv").open(encoding="utf-8") as file:
        noisy = [row for row in csv.DictReader(file) if float(row["noise"])]
    assert 0.9 < min(float(row["train_loss"]) for row in noisy) < 1.3
    assert cli.run(["plot", "--results=a", "--metric=train_gap"]) == 0
    assert cli.run(["predict", "--results=a", "--data=xor", "--out=p.csv"]) == 2
    assert "a sweep of an objective, not a model" in capsys.readouterr().err
    assert cli.run(["sweep", *flags, "--hidden=4"]) == 2


def grows(w, batch, key):
    return jnp.append(w, 0)


def sized(w, batch, key, batch_size=7):
    return w + batch_size


def rounds(count, batch, key):
    return count + batch[1].sum()


@pytest.mark.parametrize(
    ("x", "options", "words"),
    [
        (X, {"objective": REGRESSION, "algorithm": DELTA}, "not both"),
        (X, {"objective": REGRESSION, "method": "mse"}, "method= does not apply to an objective"),
        (X, {"objective": REGRESSION, "scale": "standard"}, "scale= does not apply"),
        (X, {"objective": REGRESSION, "optimizer": "exact"}, "solves a layer"),
        (X, {"objective": REGRESSION, "keep": "pocket"}, "no training error"),
        (X, {"objective": REGRESSION, "rigde": 1.0}, "rigde reaches nothing"),
        (X, {"objective": REGRESSION, "metrics": ["auc"]}, r"\(params, batch\)"),
        (X, {"objective": REGRESSION, "probes": ["mistakes"]}, "can count its own"),
        (X, {"objective": REGRESSION, "rank_by": "score"}, "Choose from: loss, gap, -gap"),
        (X, {"objective": squared_error}, r"pj.Objective\(init, loss\)"),
        (X, {"algorithm": DELTA, "optimizer": "adam"}, "optimizer= does not apply"),
        (X, {"algorithm": DELTA, "l2": 0.1}, "l2 reaches nothing"),
        (X, {"algorithm": DELTA, "probes": ["grad_norm"]}, "has no loss"),
        (X, {"algorithm": DELTA, "prune": True}, "Pruning needs rank_by"),
        (X, {"algorithm": DELTA, "validation": (X[:, :2], Y)}, "A row of validation"),
        (X, {"algorithm": DELTA._replace(step=grows)}, r"float32\[3\], and becomes float32\[4\]"),
        (X, {"algorithm": pj.Algorithm(lambda key: np.int32(0), rounds)}, "kinds of number"),
        (X, {"algorithm": DELTA, "rank_by": "error"}, "needs a metric"),
        (X, {"algorithm": DELTA, "validation": draw}, "takes stored rows"),
        (X, {"algorithm": DELTA._replace(step=sized), "batch_size": 2}, "algorithm__batch_size="),
        (lambda key, l2=1.0: draw(key), {"objective": REGRESSION, "steps": 5, "l2": 2}, "draw__l2"),
        (lambda key: (X[0], Y[0]), {"algorithm": DELTA, "steps": 5}, "ignores its key"),
        (jax.random.split(jax.random.key(0), 30), {"algorithm": DELTA}, "holds keys"),
        (X[:5], {"algorithm": DELTA}, "same number of rows"),
        (pd.DataFrame(X), {"algorithm": DELTA}, "holds a data frame"),
        (draw, {"algorithm": DELTA}, "give steps="),
        (draw, {"algorithm": DELTA, "steps": 5, "folds": 3}, "folds= does not apply"),
        (X, {"algorithm": DELTA, "steps": 5, "epochs": 100}, "not both"),
    ],
)
def test_what_cannot_apply_gets_one_sentence(x, options, words):
    with pytest.raises(pj.UsageError, match=words):
        pj.run_sweep(x, None if callable(x) else Y, **options)
