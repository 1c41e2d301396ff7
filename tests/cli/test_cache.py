"""Programs kept between commands serve a changed table, and never stale or damaged code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import perceptron_jax

FLAGS = ["--hidden=0", "--epochs=5", "--folds=0", "--nofigures"]


@pytest.fixture
def home(tmp_path):
    """A copy of the package that a test may edit, as if it had been installed long ago."""
    shutil.copytree(Path(perceptron_jax.__file__).parent, tmp_path / "perceptron_jax")
    for source in tmp_path.rglob("*.py"):
        os.utime(source, (1e9, 1e9))
    return tmp_path


def loss_of(home, rows, *flags):
    """The command's training loss over that of least squares, and the programs kept so far."""
    table = np.random.default_rng(0).normal(size=(120, 3))[:rows]
    np.savetxt(home / "table.csv", table, delimiter=",")
    command = [sys.executable, "-m", "perceptron_jax", "sweep", "--data=table.csv", *FLAGS, *flags]
    environment = os.environ | {"XDG_CACHE_HOME": str(home / "cache")}
    subprocess.run([*command, "--out=out", "--overwrite"], cwd=home, env=environment, check=True)
    least = (
        np.linalg.lstsq(np.column_stack([table[:, :2], np.ones(rows)]), table[:, 2])[1][0] / rows
    )
    ratio = perceptron_jax.load(home / "out").train_loss.min() / least
    return ratio, sorted(home.glob("cache/perceptron_jax/programs/*"))


def test_kept_programs_are_reused_mended_and_never_stale(home):
    ratio, kept = loss_of(home, 120)
    assert ratio == pytest.approx(1, 1e-4) and len(kept) == 4
    assert os.name != "posix" or kept[0].parent.stat().st_mode & 0o77 == 0
    kept[0].write_bytes(kept[0].read_bytes()[:500])
    untouched = kept[1].stat().st_ino
    assert loss_of(home, 117) == (pytest.approx(1, 1e-4), kept)
    assert kept[0].stat().st_size > 500 and kept[1].stat().st_ino == untouched
    mended = perceptron_jax.load(home / "out").train_loss
    assert loss_of(home, 117) == (pytest.approx(1, 1e-4), kept)
    np.testing.assert_array_equal(perceptron_jax.load(home / "out").train_loss, mended)

    source = home / "perceptron_jax/core/losses.py"
    source.write_text(
        source.read_text("utf8").replace("return jnp.square(p", "return 3 * jnp.square(p"), "utf8"
    )
    assert loss_of(home, 120)[0] == pytest.approx(3, 1e-4)


def test_nothing_is_kept_once_the_users_code_has_run(home):
    (home / "mine.py").write_text("def size(run):\n    return abs(run.params[0]['w']).sum()\n")
    assert loss_of(home, 120, "--probes=mine.py:size") == (pytest.approx(1, 1e-4), [])
