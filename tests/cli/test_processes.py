"""Real processes: interrupted, killed, out of disk, doubled, and spread over two "hosts"."""

import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from perceptron_jax import cli

FLAGS = [
    *("sweep", "--data=moons", "--method=hinge", "--hidden=0", "--batch_size=1", "--folds=0"),
    *("--learning_rate=0.001,0.002", "--seeds=4", "--epochs=60", "--nofigures", "--device=cpu"),
]
# A pause after every epoch, so that the sweep lasts long enough on any machine.
SLOWLY = """
import signal, time
from perceptron_jax.engine import checkpoint, tuning
signal.signal(signal.SIGINT, signal.default_int_handler)
tuning.CALL_SECONDS = 1e-9
is_due = checkpoint.Checkpointer.is_due.fget
checkpoint.Checkpointer.is_due = property(lambda self: time.sleep(0.1) or is_due(self))
"""
# The host has nothing free, and the results are made to seem large enough to be checked.
NO_MEMORY = """
from perceptron_jax.engine import limits
limits.free_memory, limits.size_in_bytes = lambda: 0, lambda tree: 2**27
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))"


@pytest.fixture
def launch():
    started = []

    def start(*flags, prelude=""):
        program = ["-c", f"{prelude}\nfrom perceptron_jax import cli; cli.main()"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, *program, *FLAGS, *flags], **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    subprocess.run([sys.executable, "-m", "perceptron_jax", *FLAGS, f"--out={out}"], check=True)
    return out


def saved_epoch():
    files = list(Path("out/.unfinished/checkpoints").glob("0-*.npz"))
    return int(np.load(files[0])["arr_0"]) if files else 0


def wait_for_progress(process):
    start = saved_epoch()
    while saved_epoch() == start:
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)


def finish(process):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    return output + errors


def test_a_sweep_survives_ctrl_c_a_kill_and_a_full_disk(launch, unbroken, capsys):
    first = launch("--out=out", prelude=SLOWLY)
    wait_for_progress(first)
    assert cli.run([*FLAGS, "--out=out"]) == 2
    assert "Another process is writing" in capsys.readouterr().err
    first.send_signal(signal.SIGINT)
    assert first.communicate()[1] == "Interrupted. The same command resumes the sweep.\n"
    assert first.returncode == 130

    reached = saved_epoch()
    second = launch("--out=out", prelude=SLOWLY)
    wait_for_progress(second)
    second.kill()
    second.wait()
    assert 0 < reached < saved_epoch() < 60

    assert cli.run([*FLAGS, "--out=out", "--seeds=5"]) == 2
    assert "unfinished sweep with other settings" in capsys.readouterr().err

    full = launch("--out=out", prelude=FULL_DISK)
    errors = full.communicate()[1]
    assert (full.returncode, len(errors.splitlines())) == (1, 1), errors
    assert not Path("out/summary.json").exists()

    assert "Resuming" in finish(launch("--out=out"))
    for name in ("runs.csv", "summary.json", "model.json"):
        assert Path("out", name).read_bytes() == (unbroken / name).read_bytes()
    assert not Path("out/.unfinished").exists()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def test_under_slurm_a_terminated_first_task_stops_both(launch, monkeypatch):
    port = free_port()
    step = {"SLURM_JOB_ID": 1, "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": 2}
    loopback = {"JAX_COORDINATOR_PORT": port, "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}"}
    tasks = []
    for number in (0, 1):
        own = {"SLURM_PROCID": number, "SLURM_LOCALID": number}
        for name, value in (step | loopback | own).items():
            monkeypatch.setenv(name, str(value))
        tasks.append(launch("--slurm", "--out=out", prelude=SLOWLY))
    wait_for_progress(tasks[0])
    tasks[0].terminate()
    assert "in 2 processes" in tasks[0].communicate(timeout=120)[0]
    assert tasks[0].returncode == -signal.SIGTERM
    assert "died" in tasks[1].communicate(timeout=120)[1]
    assert tasks[1].returncode != 0


def start_hosts(launch, *preludes):
    flags = (f"--coordinator=127.0.0.1:{free_port()}", "--num_processes=2", "--out=out")
    return [launch(*flags, f"--process_id={n}", prelude=code) for n, code in enumerate(preludes)]


@pytest.mark.parametrize("failing", [0, 1])
def test_what_stops_one_host_is_told_to_the_other(launch, failing):
    preludes = ["", ""]
    if failing == 0:
        Path("out").mkdir()
        Path("out/report.md").write_text("mine")
    else:
        preludes[1] = NO_MEMORY
    for host in start_hosts(launch, *preludes):
        errors = host.communicate(timeout=60)[1]
        assert host.returncode == 2, errors
        assert ["report.md", "GiB is free"][failing] in errors


def test_unequal_hosts_match_one_and_resume_after_one_dies(launch, unbroken):
    def pair(prelude=""):
        devices = "import jax; jax.config.update('jax_num_cpu_devices', {})\n"
        return start_hosts(launch, *(devices.format(count) + prelude for count in (2, 1)))

    first, second = pair(prelude=SLOWLY)
    wait_for_progress(first)
    second.kill()
    errors = first.communicate(timeout=120)[1]
    assert first.returncode == 1
    assert "Another process of this sweep has died" in errors and "Traceback" not in errors

    output = "".join(map(finish, pair()))
    assert "3 × CPU core in 2 processes" in output and "Resuming" in output
    pd.testing.assert_frame_equal(
        pd.read_csv("out/runs.csv"), pd.read_csv(unbroken / "runs.csv"), atol=1e-4
    )
