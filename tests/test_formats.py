"""A folder that was saved in each released format still opens, whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from perceptron_jax import UsageError, cli, data
from perceptron_jax.cli.sweep import COMMAND
from perceptron_jax.results import folder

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

    losses = folder.read_results(saved).tables.runs["val_loss"]
    np.testing.assert_allclose(losses.ravel(), pd.read_csv(saved / "runs.csv").val_loss)
    assert cli.run(["plot", f"--results={saved}", f"--out={tmp_path}"]) == 0
    assert len(list(tmp_path.glob("*.pdf"))) == 5
    assert COMMAND.parse([f"--flagfile={saved}/config.flags"])["data"] == "moons"


def test_a_newer_or_damaged_folder_is_named(tmp_path):
    copy = shutil.copytree(SAVED / "v1", tmp_path / "copy")
    (copy / "curves.npz").write_bytes(b"cut")
    with pytest.raises(UsageError, match="missing or was changed"):
        folder.read_results(copy)
    (copy / "summary.json").write_text('{"format_version": 99}')
    with pytest.raises(UsageError, match="Upgrade"):
        folder.read_results(copy)
