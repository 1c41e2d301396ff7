"""A folder that was saved in each released format still opens, whole."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from perceptron_jax import Algorithm, UsageError, cli, data, load
from perceptron_jax.api.store import folder

SAVED = Path(__file__).parent / "formats"


@pytest.mark.parametrize("version", range(1, folder.FORMAT_VERSION + 1))
def test_it_predicts_redraws_and_its_flags_parse(version, tmp_path):
    saved = SAVED / f"v{version}"
    assert (
        cli.run(["predict", f"--results={saved}", "--data=moons", f"--out={tmp_path}/p.csv"]) == 0
    )
    model = json.loads((saved / "model.json").read_bytes())
    scores = data.load("moons").x @ list(model["coefficients"].values()) + model["intercept"]
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "p.csv").prediction, scores >= 0)

    runs, rows = load(saved), pd.read_csv(saved / "runs.csv")
    assert runs.best == json.loads((saved / "summary.json").read_bytes())["best"]
    np.testing.assert_array_equal(runs.predict(data.load("moons").x), scores >= 0)
    assert list(runs.axes) == ["method", "learning_rate", "seed", "fold"]
    np.testing.assert_array_equal(runs.status.ravel(), rows.status)
    np.testing.assert_allclose(runs.val_loss.ravel(), rows.val_loss)
    np.testing.assert_allclose(runs.curves.val_loss[..., -1], runs.val_loss, rtol=1e-6)
    np.testing.assert_array_equal(
        runs.params[0]["w"].ravel(), np.load(saved / "params.npz")["w0"].ravel()
    )
    assert [record["method"] for record in runs.compare("method")] == ["log", "trick"]
    assert cli.run(["plot", f"--results={saved}", f"--out={tmp_path}"]) == 0
    assert len(list(tmp_path.glob("*.pdf"))) == 5
    assert cli.run(["sweep", f"--flagfile={saved}/config.flags", f"--out={tmp_path}/again"]) == 0
    grid = list(rows.columns[:10])
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "again/runs.csv")[grid], rows[grid])
    np.testing.assert_allclose(load(tmp_path / "again").val_loss, runs.val_loss, rtol=1e-4)


def test_a_newer_or_damaged_folder_is_named(tmp_path):
    copy = shutil.copytree(SAVED / "v1", tmp_path / "copy")
    (copy / "curves.npz").write_bytes(b"cut")
    with pytest.raises(UsageError, match="missing or was changed"):
        load(copy)
    (copy / "summary.json").write_text('{"format_version": 99}')
    with pytest.raises(UsageError, match="Upgrade"):
        load(copy)


def hebb(w, batch, key, learning_rate):
    x, y = batch
    return w + learning_rate * y @ x


def length(w, batch):
    return (w @ w) ** 0.5


def test_a_saved_sweep_of_an_algorithm_opens_and_is_extended():
    runs = load(SAVED / "v4_algorithm")
    x, y = np.eye(2), np.array([3.0, 4.0])
    assert list(runs.axes) == ["learning_rate", "seed"] and runs.steps.tolist() == [0, 1, 2]
    np.testing.assert_array_equal(runs.params[:, 0], [[3, 4], [6, 8]])
    np.testing.assert_allclose(runs.curves.train_length[:, 0], [[0, 2.5, 5], [0, 5, 10]])
    assert runs.best["learning_rate"] == 1
    rule = Algorithm(lambda key: np.zeros(2), hebb)
    with warnings.catch_warnings(action="ignore"):  # Another version trains the runs again.
        longer = runs.extend(x=x, y=y, algorithm=rule, metrics=[length], steps=4)
    np.testing.assert_array_equal(longer.params[:, 0], [[6, 8], [12, 16]])
