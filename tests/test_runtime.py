"""The limits of containers and Slurm jobs, on made-up trees, and settings from the environment."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from perceptron_jax import UsageError, cli, runtime, use_all_cores
from perceptron_jax.cli.sweep import COMMAND

GIB = 2**30


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A host of 64 cores and 512 GiB. Call it with its control groups."""

    def read_bytes(path, usual=Path.read_bytes):
        return usual(tmp_path / path.name if path.parent == Path("/proc/self") else path)

    monkeypatch.setattr(Path, "read_bytes", read_bytes)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=512 * GIB))
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def make(memberships, mounts, files):
        lines = [
            f"1 1 0:1 {root} {tmp_path / at} rw shared:9 - {kind}" for root, at, kind in mounts
        ]
        for name, text in (files | {"cgroup": memberships, "mountinfo": "\n".join(lines)}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return make


def test_without_control_groups_the_host_is_the_limit(host):
    assert (runtime.cores(), runtime.free_memory()) == (64, 512 * GIB)


def test_the_tightest_of_nested_v2_groups_holds_and_cached_files_are_free(host):
    files = {
        "v2/job/memory.max": 8 * GIB,
        "v2/job/memory.current": 7 * GIB,
        "v2/job/memory.stat": f"file {5 * GIB}\nactive_file {GIB}\ninactive_file {3 * GIB}",
        "v2/job/cpu.max": "250000 100000",
        "v2/job/step/memory.max": 16 * GIB,
        "v2/job/step/memory.current": GIB,
        "v2/job/step/cpu.max": "800000 100000",
        "v2/job/step/task/memory.max": "max",
        "v2/job/step/task/cpu.max": "max 100000",
        "v2/neighbour/cpu.max": "100000 100000",
    }
    host("0::/job/step/task", [("/", "v2", "cgroup2 cgroup2 rw")], files)
    assert (runtime.cores(), runtime.free_memory()) == (3, 5 * GIB)


@pytest.mark.parametrize(("root", "below"), [("/", "docker/abc/"), ("/docker/abc", "")])
def test_v1_groups_are_found_from_outside_and_inside_a_container(host, root, below):
    files = {
        "memory/memory.limit_in_bytes": 2**63 - 4096,
        "memory/memory.usage_in_bytes": 100 * GIB,
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100000,
    } | {
        f"memory/{below}memory.limit_in_bytes": 4 * GIB,
        f"memory/{below}memory.usage_in_bytes": 3 * GIB,
        f"memory/{below}memory.stat": f"inactive_file 0\ntotal_inactive_file {GIB}",
        f"cpu/{below}cpu.cfs_quota_us": 50000,
        f"cpu/{below}cpu.cfs_period_us": 100000,
    }
    mounts = [
        (root, "memory", "cgroup cgroup rw,memory"),
        (root, "cpu", "cgroup cgroup rw,cpu,cpuacct"),
    ]
    host("4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n2:cpuset:/\n0::/", mounts, files)
    assert (runtime.cores(), runtime.free_memory()) == (1, 2 * GIB)


@pytest.mark.parametrize("memory", [("MEM_PER_NODE", 8192), ("MEM_PER_CPU", 1024)])
def test_a_slurm_job_keeps_to_what_it_was_granted(host, monkeypatch, memory):
    used = SimpleNamespace(rss=GIB)
    monkeypatch.setattr("psutil.Process.memory_info", lambda self: used)
    for name, value in [("CPUS_PER_TASK", 4), ("CPUS_ON_NODE", 8), memory]:
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (runtime.cores(), runtime.free_memory()) == (4, 7 * GIB)


@pytest.mark.parametrize(("visible", "expected"), [("0", [0]), ("GPU-a1", [0]), ("0,1,2,3", [2])])
def test_a_slurm_task_takes_a_gpu_that_it_can_see(monkeypatch, visible, expected):
    asked = {}

    def initialize(*arguments, **options):
        asked.update(options)
        raise UsageError("That is far enough.")

    monkeypatch.setattr("jax.distributed.initialize", initialize)
    step = {"SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_LOCALID": "2"}
    for name, value in (step | {"CUDA_VISIBLE_DEVICES": visible}).items():
        monkeypatch.setenv(name, value)
    assert cli.run(["sweep", "--slurm", "--nocache"]) == 2
    assert asked["local_device_ids"] == expected


def output_of(code, **environment):
    return subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment)


def test_xla_flags_may_name_a_file(tmp_path, monkeypatch):
    (tmp_path / "xla").write_text("\n--xla_force_host_platform_device_count=5\n")
    code = "import jax, perceptron_jax as pj; pj.use_all_cores(); print(len(jax.devices('cpu')))"
    assert int(output_of(code, XLA_FLAGS=str(tmp_path / "xla"))) == 5
    monkeypatch.setenv("XLA_FLAGS", str(tmp_path / "absent"))
    with pytest.raises(UsageError, match="XLA_FLAGS"):
        use_all_cores()


def test_flagfiles_are_utf8_in_any_locale(tmp_path):
    inner, outer = tmp_path / "inner", tmp_path / "outer"
    inner.write_bytes("--target=größe\r\n--seeds=2\r\n".encode("utf-8-sig"))
    outer.write_bytes(f"# naïve\n--flagfile={inner}\n--seeds=7".encode("utf-8-sig"))
    code = (
        "from perceptron_jax.cli.sweep import COMMAND\n"
        f"values = COMMAND.parse(['--flagfile', {str(outer)!r}])\n"
        "print(ascii(values['target']), values['seeds'])"
    )
    plain = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert output_of(code, **plain).split() == [rb"'gr\xf6\xdfe'", b"7"]
    for content, message in [(b"--target=gr\xf6", "UTF-8"), (outer.read_bytes(), "itself")]:
        inner.write_bytes(content)
        with pytest.raises(UsageError, match=message):
            COMMAND.parse([f"--flagfile={outer}"])


def test_the_optax_that_cannot_be_imported_is_ruled_out():
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
    needs = map(Requirement, project["project"]["dependencies"])
    (optax,) = (need.specifier for need in needs if need.name == "optax")
    assert "0.2.7" not in optax and "0.2.9" in optax
