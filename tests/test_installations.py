"""The package in the places where people run it: clusters, notebooks, threads and new Pythons."""

import errno
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import jax
import pytest
import threadpoolctl

import perceptron_jax as pj

ROOT = Path(__file__).parent.parent
SWEEP = "sweep --data=moons --method=hinge --hidden=0 --epochs=2 --folds=0 --nofigures"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It sets Linux's own limits.")


def in_new_process(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_setup_says_which_python_to_use(tmp_path):
    for name in ("scripts", "requirements.txt", "pyproject.toml"):
        (shutil.copytree if name == "scripts" else shutil.copy)(ROOT / name, tmp_path / name)
    newer = tmp_path / "python"
    newer.write_text(
        f"#!{sys.executable}\nimport sys\nsys.version_info = (3, 15, 0)\n"
        "exec(sys.argv[2]) if sys.argv[1] == '-c' else print('Python 3.15.0')\n"
    )
    newer.chmod(0o755)
    environment = os.environ | {"PYTHON": str(newer)}
    result = subprocess.run(
        tmp_path / "scripts/setup.sh", env=environment, capture_output=True, text=True
    )
    assert result.returncode == 1 and "3.11 to 3.14, and this is Python 3.15.0" in result.stderr


def test_the_manual_installs_the_project_by_its_path():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    assert not [p.name for p in pages if re.search("install .?perceptron", p.read_text("utf-8"))]


def test_a_clean_exit_that_leaves_a_shared_cache_as_it_was(tmp_path):
    """Under `spawn`, with a read-only cache that holds another program's entry."""
    cache = tmp_path / "cache"
    cache.mkdir()
    code = "import multiprocessing; multiprocessing.set_start_method('spawn')\n"
    code += "from perceptron_jax import cli; cli.main()"

    def sweep():
        arguments = [*SWEEP.split(), f"--out={tmp_path}/out"]
        return in_new_process(code, *arguments, JAX_COMPILATION_CACHE_DIR=str(cache))

    first = sweep()
    assert (first.returncode, first.stderr) == (0, "")
    other, ours = cache / "jit_advance_wave-0-cache", list(cache.glob("jit_advance_wave-*"))
    for entry in (other, *ours):
        entry.write_bytes(b"cut short")
    cache.chmod(0o555)
    try:
        assert ours and sweep().returncode == 0 and other.read_bytes() == b"cut short"
    finally:
        cache.chmod(0o755)


def test_use_all_cores_warns_once_jax_is_in_use():
    result = in_new_process("import jax, perceptron_jax as pj; jax.devices(); pj.use_all_cores()")
    assert result.returncode == 0 and "<string>:1: SweepWarning: JAX is already" in result.stderr


@on_linux
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_takes_results(number, table, tmp_path, monkeypatch):
    import fcntl

    def flock(descriptor, operation, usual=fcntl.flock):
        if Path(f"/proc/self/fd/{descriptor}").resolve().is_relative_to(tmp_path):
            raise OSError(number, os.strerror(number))
        usual(descriptor, operation)

    (tmp_path / ".perceptron-jax.lock").touch()  # A process that was killed left this.
    monkeypatch.setattr("fcntl.flock", flock)
    runs = pj.run_sweep(*table, method="mse", epochs=2, out=tmp_path, figures=False)
    assert pj.load(tmp_path).best == runs.best


def test_two_fits_that_overlap_leave_blas_as_it_was(table):
    """The first to start is the first to end, while the second is still solving."""
    started, first_ended = [threading.Event(), threading.Event()], threading.Event()

    def fit(number, awaited):
        def progress(share):
            started[number].set()
            awaited.wait(60)

        pj.run_sweep(*table, method="mse", optimizer="exact", progress=progress)
        first_ended.set()

    def blas_threads():
        return {info["filepath"]: info["num_threads"] for info in threadpoolctl.threadpool_info()}

    before = blas_threads()
    threads = [threading.Thread(target=fit, args=a) for a in enumerate([started[1], first_ended])]
    for thread, event in zip(threads, started, strict=True):
        thread.start()
        assert event.wait(60)
    for thread in threads:
        thread.join()
    assert before.items() <= blas_threads().items()


def test_dir_lists_every_public_name_before_it_is_imported():
    code = "import perceptron_jax as pj; print(*dir(pj))"
    assert {*pj.__all__, "data"} <= set(in_new_process(code).stdout.split())


def test_a_sweep_runs_where_jit_is_disabled(table):
    options = {"method": "mse", "folds": 2, "epochs": 2}
    with jax.disable_jit():
        predicted = pj.run_sweep(*table, **options).predict(table[0])
    assert predicted.tolist() == pj.run_sweep(*table, **options).predict(table[0]).tolist()


@on_linux
def test_a_model_too_large_for_the_ulimit_gets_a_message():
    code = """
import resource, jax, psutil, perceptron_jax as pj
sweep, model = pj.run_sweep, pj.Perceptron((8000, 8000))
jax.devices()
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30,) * 2)
sweep([[0.0], [1.0]], [0, 1], model=model, optimizer="adam", epochs=1)
"""
    assert "UsageError: This sweep needs about" in in_new_process(code).stderr.splitlines()[-1]
