"""A saved sweep outlives an upgrade, and is never extended by other code or on other rows."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import perceptron_jax as pj
from perceptron_jax import cli

SWEEP = "sweep --data=moons --hidden=0 --learning_rate=0.1 --seeds=1 --folds=2 --nofigures"
OWN = """
import jax.numpy as jnp
import own_settings as cfg

def helper(settings, margin):
    return jnp.maximum(0, settings.MARGIN - margin)

def loss(score, label):
    return helper(cfg, label * score)
"""


def run(flags, out="out"):
    return cli.run([*SWEEP.split(), *flags.split(), f"--out={out}"])


def assert_same_runs(one, other):
    np.testing.assert_allclose(pj.load(one).val_loss, pj.load(other).val_loss, 1e-5)


def test_an_edit_to_what_a_loss_reads_is_refused_and_a_comment_is_not(monkeypatch, capsys):
    Path("mine.py").write_text(OWN)
    Path("own_settings.py").write_text("MARGIN = 1.0")
    assert run("--method=mine.py:loss --epochs=2") == 0
    Path("mine.py").write_text(f"# A comment.\n{OWN}")
    assert run("--method=mine.py:loss --epochs=3 --extend") == 0
    before = Path("out/runs.csv").read_bytes()
    monkeypatch.setattr("own_settings.MARGIN", 2.0)
    assert run("--method=mine.py:loss --epochs=4 --extend") == 2
    said = capsys.readouterr()
    assert "your method loss now computes something else" in said.err and "again" not in said.out
    assert Path("out/runs.csv").read_bytes() == before


@pytest.mark.parametrize("is_upgraded", [False, True])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("--data=blobs", "rows"),
        ("--test_data=moons", "rows"),
        ("--l2=0.1,1", "differ"),
        ("--weight_decay=0.1", "differ"),
    ],
)
def test_other_rows_or_settings_are_named(change, cause, is_upgraded, monkeypatch, capsys):
    assert run("--method=log --epochs=2") == 0
    if is_upgraded:
        monkeypatch.setattr(pj, "__version__", "99")
    assert run(f"--method=log --epochs=3 --extend {change}") == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("upgrade", ["version", "code"])
def test_after_an_upgrade_every_run_is_trained_again(upgrade, monkeypatch, capsys):
    assert run("--method=hinge --epochs=2") == 0
    if upgrade == "version":
        monkeypatch.setattr(pj, "__version__", "99")
    else:
        monkeypatch.setattr(jax.numpy, "multiply", lambda a, b: 2 * a * b)
    with pytest.warns(pj.SweepWarning, match="trained again"):
        loaded = pj.load("out").extend(epochs=4, x=pj.data.load("moons"))
    assert run("--method=hinge --epochs=4 --extend") == run("--method=hinge --epochs=4", "new") == 0
    assert "trained again from its start" in capsys.readouterr().out
    assert_same_runs("out", "new")
    np.testing.assert_allclose(loaded.val_loss, pj.load("new").val_loss, 1e-5)


def test_a_folder_of_format_2_is_extended(capsys):
    shutil.copytree(Path(__file__).parent.parent / "formats" / "v2", "out")
    # The saved copy has no list of the files that the sweep wrote, so it needs --overwrite.
    again = ["sweep", "--flagfile=out/config.flags", "--seeds=3"]
    for change in ("--weight_decay=0.1", "--test_data=moons"):
        assert cli.run([*again, change, "--out=out", "--extend", "--overwrite"]) == 2
    assert cli.run([*again, "--out=out", "--extend", "--overwrite"]) == 0
    assert "trained again" in capsys.readouterr().out and cli.run([*again, "--out=new"]) == 0
    assert_same_runs("out", "new")


def test_where_the_libraries_lie_and_their_comments_change_nothing(tmp_path):
    """Another process has a copy of this package with a new comment, and JAX outside its home."""
    Path("mine.py").write_text("import jax\ndef loss(f, y):\n    return jax.nn.softplus(-f * y)\n")
    assert run("--method=mine.py:loss --epochs=2") == 0
    identity = json.loads(Path("out/summary.json").read_bytes())["identity"]
    shutil.copytree(Path(pj.__file__).parent, "perceptron_jax")
    with Path("perceptron_jax/core/losses.py").open("a") as file:
        file.write("# A comment.\n")
    Path("jax").symlink_to(Path(jax.__file__).parent)
    command = [sys.executable, "-m", "perceptron_jax", *SWEEP.split(), "--method=mine.py:loss"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    said = subprocess.check_output(
        [*command, "--epochs=3", "--out=out", "--extend"], env=environment, text=True
    )
    assert "Extending" in said and "trained again" not in said
    assert json.loads(Path("out/summary.json").read_bytes())["identity"] == identity
