"""A folder that was saved in each released format still opens, whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from perceptron_jax import UsageError, cli, data, load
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
