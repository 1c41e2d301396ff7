"""Find how many cores and how much memory this process may use, and set up JAX to use them.

Importing this module changes no setting.
"""

import contextlib
import math
import os
import threading
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from perceptron_jax.errors import UsageError, warn

# XLA compiles a loop as a single kernel, instead of a sequence of kernels, if one iteration touches
# fewer bytes than this threshold. The default is too low for a training step of a few dozen runs.
_ONE_KERNEL = "xla_cpu_small_while_loop_byte_threshold=1000000"

_PROCESS = Path("/proc/self")
# For cgroups v2 and then v1: the file with the memory limit, the file with the memory in use, and
# the prefix of the page cache's entries in memory.stat.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
_QUOTA_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))

# An entry for each caller inside `one_blas_thread`. The first holds the limits to restore.
_BLAS_LIMITS: list[Any] = []
_BLAS_LOCK = threading.Lock()


def use_all_cores() -> None:
    """Set up JAX so that sweeps use every CPU core.

    By default JAX has a single CPU device. This gives it one for each core that the process may
    use, so that a sweep can spread its runs over them. It also adds an option to the environment
    variable `XLA_FLAGS` that lets XLA compile a small training loop as a single kernel.

    Call it before JAX first touches an array, because neither setting can change after that. If you
    have set the device count or `--xla_backend_extra_options` yourself, your value is kept.

    Warns:
        SweepWarning: if JAX is already in use, so that the device count cannot be set.

    Examples:
        >>> import perceptron_jax as pj
        >>> pj.use_all_cores()  # doctest: +SKIP
    """
    import jax

    flags = _xla_flags()
    if "xla_backend_extra_options" not in flags:
        os.environ["XLA_FLAGS"] = f"--xla_backend_extra_options={_ONE_KERNEL} {flags}".strip()
    if jax.config.values["jax_num_cpu_devices"] < 1 and "host_platform_device_count" not in flags:
        try:
            jax.config.update("jax_num_cpu_devices", cores())
        except RuntimeError:
            warn(
                "JAX is already in use, so it keeps one CPU device and its usual compiler options, "
                "and sweeps may take several times as long. Call use_all_cores() before JAX first "
                "touches an array."
            )


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS on one thread for as long as any thread of this process is inside the block.

    The limit is process-wide, so only the last caller to leave restores it. If each caller restored
    the value that it had found, two overlapping callers could leave it at one thread for good.
    """
    import threadpoolctl

    with _BLAS_LOCK:
        _BLAS_LIMITS.append(None if _BLAS_LIMITS else threadpoolctl.threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _BLAS_LOCK:
            if (first := _BLAS_LIMITS.pop()) is not None:
                first.restore_original_limits()


def cores() -> int:
    """How many cores this process may use, given its affinity, container and Slurm job."""
    has_affinity = hasattr(os, "sched_getaffinity")
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    limits += [_slurm("CPUS_PER_TASK"), _slurm("CPUS_ON_NODE")]
    for group in _control_groups("cpu"):
        for names in _QUOTA_FILES:
            # With no limit the file is absent, or holds "max" or -1.
            with contextlib.suppress(OSError, ValueError):
                quota, period = " ".join((group / name).read_text() for name in names).split()
                limits.append(math.ceil(int(quota) / int(period)))
    return min(limit for limit in limits if limit > 0)


def free_memory() -> int:
    """How many more bytes this process may use, given its host, container, job and ulimit."""
    import psutil

    free = [psutil.virtual_memory().available]
    if granted := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"):
        free.append(granted * 2**20 - psutil.Process().memory_info().rss)
    if hasattr(psutil, "RLIMIT_AS"):  # This is `ulimit -v`.
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(limit - process.memory_info().vms)
    for group in _control_groups("memory"):
        for limit_file, use_file, prefix in _MEMORY_FILES:
            with contextlib.suppress(OSError, ValueError):
                limit, used = (int((group / name).read_text()) for name in (limit_file, use_file))
                free.append(limit - used + _page_cache(group, prefix))
    return max(min(free), 0)


def _xla_flags() -> str:
    """Read the flags that `XLA_FLAGS` sets.

    If its value does not start with two dashes, XLA treats it as the name of a file of flags.
    """
    value = os.environ.get("XLA_FLAGS", "").strip()
    if not value or value.startswith("--"):
        return value
    try:
        return os.fsdecode(Path(value).read_bytes())
    except OSError as error:
        raise UsageError(
            f"XLA_FLAGS={value} holds neither flags nor the name of a file that can be read "
            f"({error.strerror}). Correct it, or unset it."
        ) from None


def _slurm(name: str) -> int:
    """Read the count in the variable `SLURM_<name>`, or 0 if there is none.

    These variables are needed because not every cluster enforces its limits through control groups.
    """
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _page_cache(group: Path, prefix: str) -> int:
    """The bytes of files that a control group has cached.

    They count as memory in use, but the kernel drops them to make room, so they are in effect free.
    """
    try:
        statistics = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    except OSError:
        return 0
    return sum(int(statistics.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))


def _control_groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's control group and its ancestors, which all limit it."""
    try:
        memberships, mounts = (
            os.fsdecode((_PROCESS / name).read_bytes()).splitlines()
            for name in ("cgroup", "mountinfo")
        )
    except OSError:  # This is not Linux.
        return
    paths = {}
    for _, controllers, path in (line.split(":", 2) for line in memberships):
        if not controllers or controller in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for fields in (line.split(" ") for line in mounts):
        (root, place), kind, options = fields[3:5], fields[-3], fields[-1].split(",")
        if kind in paths and (kind == "cgroup2" or controller in options):
            # A container may see only part of the tree, mounted as if it were the whole.
            own = paths[kind].relative_to(root) if paths[kind].is_relative_to(root) else Path()
            yield from (Path(place, group) for group in (own, *own.parents))
