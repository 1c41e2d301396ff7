"""`sweep` on cases with known answers, and on mistakes."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets, linear_model

from perceptron_jax import OPTIMIZERS, cli
from perceptron_jax.api.run import plan_sweep
from perceptron_jax.cli import keywords
from perceptron_jax.cli.sweep import COMMAND
from perceptron_jax.shipped import configs_folder


def model():
    return json.loads(Path("out/model.json").read_bytes())


def test_with_no_flags_it_tells_the_story_of_xor(sweep, capsys):
    summary, runs = sweep("")
    single = runs[runs.hidden == 0].groupby("method").status.agg(set).to_dict()
    assert single == {
        "trick": {"cycling"},
        "perceptron": {"collapsed"},
        "hinge": {"converged"},
        "log": {"converged"},
    }
    best = summary["best"]
    assert (best["hidden"], best["score"], best["interval"], best["status"]) == (
        "8",
        1,
        None,
        "separated",
    )
    assert summary["data"]["witness"]["rows"] == [1, 2, 3, 4]
    assert "only rescales" in capsys.readouterr().out
    assert np.isnan(np.load("out/params.npz")["w1"][runs.hidden == 0]).all()

    assert cli.run(["predict", "--results=out", "--data=xor", "--out=p.csv"]) == 0
    predicted = pd.read_csv("p.csv")
    assert predicted.prediction.tolist() == predicted.probability_1.round().tolist() == [0, 1, 1, 0]
    np.testing.assert_allclose(predicted.probability_0 + predicted.probability_1, 1)


def test_the_trick_on_a_headerless_file_gives_sklearns_weights(sweep):
    x, y = datasets.load_iris(return_X_y=True)
    x, y = x[50:], y[50:]
    np.savetxt("iris.csv", np.column_stack([x, y]), "%g", ",")
    flags = "--method=trick --learning_rate=1 --order=fixed --scale=none --folds=0 --epochs=3"
    summary, runs = sweep(f"--data=iris.csv {flags} --dtype=float64")
    fitted = linear_model.Perceptron(shuffle=False, tol=None, max_iter=3).fit(x, y)
    np.testing.assert_allclose(list(model()["coefficients"].values()), fitted.coef_[0])
    assert model()["intercept"] == fitted.intercept_[0]
    assert (summary["data"]["separable"], set(runs.status)) == (False, {"cycling"})
    assert summary["ranking"][0]["seed_sd"] is None


def test_regression_speaks_in_the_users_units(sweep):
    Path("price.csv").write_text("size,price\n1000,200\n1500,300\n2000,400\n2500,500\n")
    summary, runs = sweep("--data=price.csv --hidden=0 --learning_rate=1e-5,0.1,3 --figures")
    assert model()["coefficients"]["size"] == pytest.approx(0.2, rel=1e-5)
    assert model()["intercept"] == pytest.approx(0, abs=1e-2)
    by_rate = runs.groupby("learning_rate").first()
    assert by_rate.status.tolist() == ["unfinished", "converged", "diverged"]
    assert by_rate.train_loss.iloc[0] == pytest.approx(12_500 * (1 - 2e-5) ** 2000, rel=1e-4)
    assert summary["best"]["rate_cautions"] == ["before_divergence"]
    assert cli.run(["plot", "--results=out", "--metric=train_loss"]) == 0


def test_an_ill_conditioned_regression_reaches_least_squares(sweep):
    random = np.random.default_rng(0)
    trend = np.linspace(0, 1, 30)[:, None]
    x = (trend + 0.01 * random.normal(size=(30, 4))) * [1, 1e5, 30, 1e-2] + [0, 2e5, 1950, 0]
    y = x @ [15, -0.03, 1800, 40] + 1e9 + random.normal(size=30)
    np.savez("ill.npz", x=x, y=y)
    summary, _ = sweep(
        "--data=ill.npz --hidden=0 --optimizer=lbfgs --learning_rate=1 --batch_size=0 "
        "--dtype=float64 --epochs=100 --seeds=1"
    )
    exact = linear_model.LinearRegression(tol=1e-14).fit(x / x.std(0), y)
    np.testing.assert_allclose(
        list(model()["coefficients"].values()), exact.coef_ / x.std(0), rtol=1e-5
    )
    held = pd.read_csv("out/out_of_fold.csv")
    r2 = 1 - np.square(held.actual - held.prediction).sum() / np.square(y - y.mean()).sum()
    assert summary["best"]["uncorrected_score"] == pytest.approx(r2, abs=1e-9)


def test_if_every_run_diverges_there_is_no_winner(sweep, capsys):
    summary, _ = sweep("--data=xor --method=mse --hidden=0 --learning_rate=1e30 --figures")
    assert summary["best"] is None
    assert cli.run(["predict", "--results=out", "--data=xor", "--out=p.csv"]) == 2
    assert "diverged" in capsys.readouterr().err
    assert cli.run(["plot", "--results=out"]) == 0


def test_hundreds_of_settings_on_random_labels_find_nothing(sweep):
    random = np.random.default_rng(0)
    np.savez("noise.npz", x=random.normal(size=(100, 20)), y=np.arange(100) % 2)
    grid = "--learning_rate=log:0.01:30:30 --l2=0,0.001,0.003,0.01,0.03 --method=perceptron,hinge"
    summary, _ = sweep(f"--data=noise.npz --hidden=0 {grid} --seeds=1 --epochs=10")
    best = summary["best"]
    assert best["interval"][0] < 0.5 < best["interval"][1]
    assert best["score"] < best["uncorrected_score"] - 0.03


def test_balanced_weights_rank_by_balanced_accuracy_and_groups_stay_together(sweep):
    random = np.random.default_rng(0)
    rare = np.arange(200) % 10 == 0
    frame = pd.DataFrame(
        {"x": random.normal(size=200) + rare, "clinic": np.arange(200) // 10, "y": rare}
    )
    frame.to_csv("skewed.csv", index=False)
    summary, _ = sweep(
        "--data=skewed.csv --group=clinic --class_weight=balanced --method=log --hidden=0 "
        "--seeds=1 --learning_rate=0.1 --epochs=20"
    )
    held = pd.read_csv("out/out_of_fold.csv")
    assert held.groupby(frame.clinic).fold.nunique().max() == 1
    recall = (held.actual == held.prediction).groupby(held.actual).mean()
    assert recall.min() > 0.5
    assert summary["best"]["uncorrected_score"] == pytest.approx(recall.mean())
    assert summary["best"]["balanced_accuracy"] == pytest.approx(recall.mean())


def test_six_rare_rows_cannot_make_balanced_accuracy_certain(sweep):
    rare = np.arange(600) < 6
    np.savez("rare.npz", x=(np.linspace(0, 1, 600) + 9 * rare)[:, None], y=rare)
    flags = "--method=log --hidden=0 --seeds=1 --learning_rate=0.1 --epochs=5"
    best = sweep(f"--data=rare.npz --class_weight=balanced {flags}")[0]["best"]
    assert best["score"] == 1
    assert best["interval"][0] < 0.9


def test_a_trace_of_the_tutorials_step(sweep):
    sweep(
        "--data=placement --trace --init=2,1,-2 --method=perceptron --learning_rate=0.1 "
        "--batch_size=0 --epochs=2 --figures"
    )
    trace = pd.read_csv("out/trace.csv")
    assert trace.loss.tolist() == pytest.approx([3.25, 3.0375])
    assert trace.filter(like="gradient").iloc[0].tolist() == [1.25, 0.75, 0]
    assert trace.iloc[-1, -3:-1].tolist() == pytest.approx(list(model()["coefficients"].values()))
    assert Path("out/figures/trace.gif").read_bytes().startswith(b"GIF")


def test_a_trace_allows_a_setting_that_only_a_metric_takes(sweep):
    Path("own.py").write_text("def sure(scores, y, least=1.0): return abs(scores).max() > least")
    sweep("--data=placement --trace --epochs=1 --metrics=own.py:sure --set=least=0.5")
    assert sorted(pd.read_csv("out/trace.csv").row) == [1, 2, 3, 4]


def test_a_default_in_the_help_is_the_flags_value_unless_it_depends_on_the_data():
    values = COMMAND.parse([])
    assert (values["data"], values["first_seed"], values["split"]) == ("xor", 0, "auto")
    assert (values["stop_early"], values["keep_na"], values["header"]) == (True, False, None)
    assert (values["folds"], values["order"], values["batch_size"]) == (None, None, ())


def planned(*flags):
    values = COMMAND.parse(flags)
    rows = keywords.read_rows(values)
    return plan_sweep(**keywords.settle(values, rows)[1])


def test_meaningless_combinations_are_left_out_and_not_trained_twice():
    study = planned(
        "--method=trick,log",
        "--hidden=0,4",
        "--activation=tanh,relu",
        "--optimizer=sgd,adam",
        "--l2=0,0.1",
    )
    names = ("method", "hidden", "activation", "optimizer")
    kinds = [(*(v.constants.get(name) for name in names), v.size) for v in study.variants]
    assert [kind for kind in kinds if kind[0] == "trick"] == [("trick", "0", "none", None, 6)]
    assert len(kinds) == len(set(kinds)) == 1 + 2 * 3
    assert "trick is left out" in planned("--method=trick,log", "--hidden=4").notes[0]
    assert "trick" not in planned("--optimizer=adam").axes["method"]


@pytest.mark.parametrize(
    "config", sorted(configs_folder().glob("*.flags")), ids=lambda path: path.name
)
def test_each_shipped_config_loads(config):
    assert config.read_text(encoding="utf-8").startswith(
        f"# perceptron-jax sweep --flagfile=configs/{config.name}"
    )
    assert planned(f"--flagfile={config}").runs > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("swept", "Unknown command"),
        ("sweep --learning_rat=1", "Did you mean"),
        ("sweep --learning_rate=fast", "not a finite number"),
        ("sweep --learning_rate=nan", "not a finite number"),
        ("sweep --learning_rate=-1", "positive"),
        ("sweep --learning_rate=log:0:1:5", "positive ends"),
        ("sweep --method=hing", "Choose from"),
        ("sweep --method=trick --hidden=8", "no hidden layers"),
        ("sweep --method=trick --optimizer=adam", "no optimizer"),
        ("sweep --hidden=8 --init=zeros", "random start"),
        ("sweep --init=1,2", "then the bias"),
        ("sweep --momentum=0.5", "--optimizer=momentum"),
        ("sweep --epochs=0", "1 or more"),
        ("sweep --seeds=99999999", "limit"),
        ("sweep --hidden=99999x99999", "GiB"),
        ("sweep --data=absent.csv", "absent.csv"),
        ("sweep --data=~$absent.xlsx", "absent.xlsx"),
        ("sweep --flagfile=~absent.flags", "absent.flags"),
        ("plot --results=~draft", "no finished results"),
        ("sweep --data=one.csv", "one class"),
        ("sweep --data=inf.csv", "inf"),
        ("sweep --data=iris --trace", "two features"),
        ("sweep --data=diabetes --task=regression --method=log", "for classes"),
        ("sweep --flagfile=absent.flags", "absent.flags"),
        ("sweep --device=tpu", "no TPU"),
        ("sweep --process_id=0", "--coordinator"),
        ("sweep --out=one.csv", "cannot be a folder"),
        ("sweep xor", "--name=value"),
        ("predict --data=xor", "--results"),
        ("plot --results=.", "no finished results"),
        ("reproduce xorr", "Unknown experiment"),
    ],
)
def test_a_mistake_gets_two_lines_and_status_two(arguments, cause, capsys):
    Path("one.csv").write_text("a,y\n1,no\n2,no\n3,no\n")
    Path("inf.csv").write_text("a,y\n1,0\ninf,1\n3,0\n4,1\n")
    assert cli.run(arguments.split()) == 2
    error = capsys.readouterr().err
    assert cause in error
    assert len(error.splitlines()) <= 2
    assert not Path("results").exists()


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_help_shows_only_its_own_flags_and_needs_jax_only_for_sweep(command):
    code = f"import sys; from perceptron_jax import cli; cli.run(['{command}', '--help'])"
    if command != "sweep":
        code += "; assert 'jax' not in sys.modules"
    text = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True, text=True
    ).stdout
    assert f"Example: perceptron-jax {command}" in text
    assert ("  --learning_rate" in text) == (command == "sweep")
    assert command != "sweep" or all(name in text for name in OPTIMIZERS)
