"""Starting the contenders' processes, and timing them."""

import contextlib
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from bench import drawn
from bench.ours import flags

_SCRIPTS = Path(__file__).parent.parent
# A slow contender stops after three timed calls, once those have taken this long.
_PATIENCE_SECONDS = 20
# Long enough for the last contender's threads to stop spinning.
_PAUSE_SECONDS = 0.2


def save_data(workload: str, file: Path) -> None:
    """In another process, since a worker's peak memory starts from that of its parent."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_save_data, workload, file).result()


def _save_data(workload: str, file: Path) -> None:
    x, y = drawn.find(workload).make_data()
    np.savez(file, x=x, y=y)


def in_turns(
    workload: str, file: Path, contenders: list[str], repeats: int
) -> dict[str, dict[str, Any]]:
    """Each contender's first call, which includes any compilation, then `repeats` rounds."""
    with contextlib.ExitStack() as stack:
        workers, calls = {}, {}
        for name in contenders:
            command = [sys.executable, *_worker(name, workload, file)]
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            worker = stack.enter_context(subprocess.Popen(command, cwd=_SCRIPTS, **pipes))
            if first := _call(worker):
                workers[name], calls[name] = worker, [first]
        for turn in range(repeats):
            for name, worker in workers.items():
                if turn < 3 or sum(call["seconds"] for call in calls[name][1:]) < _PATIENCE_SECONDS:
                    calls[name].append(_call(worker))
    return {name: _summary(made) for name, made in calls.items()}


def whole_processes(workload: str, file: Path) -> tuple[list[float], list[float]]:
    """Medians of three: our first `sweep` and its repeat; and the plain script."""

    def seconds(*arguments: str, **environment: str) -> float:
        began = time.perf_counter()
        options: Any = {"input": b"\n", "stdout": subprocess.DEVNULL, "cwd": _SCRIPTS}
        subprocess.run(
            [sys.executable, *arguments], env=os.environ | environment, check=True, **options
        )
        return time.perf_counter() - began

    sweep = ("-m", "perceptron_jax", "sweep", f"--data={file}", *flags(drawn.find(workload)))
    trials = []
    for trial in (file.with_name(f"trial{number}") for number in range(3)):
        ours = [
            seconds(*sweep, f"--out={trial / turn}", XDG_CACHE_HOME=str(trial)) for turn in "ab"
        ]
        trials.append([*ours, seconds(*_worker("plain JAX", workload, file))])
    medians = [statistics.median(column) for column in zip(*trials, strict=True)]
    return medians[:2], medians[2:]


def _worker(contender: str, workload: str, file: Path) -> tuple[str, ...]:
    return "-m", "bench.worker", contender, workload, str(file)


def _call(worker: Any) -> dict[str, Any]:
    """Empty if the contender has no way to run this workload."""
    time.sleep(_PAUSE_SECONDS)
    with contextlib.suppress(BrokenPipeError):
        worker.stdin.write(b"\n")
    if line := worker.stdout.readline():
        return json.loads(line)
    if worker.wait():
        raise subprocess.CalledProcessError(worker.returncode, worker.args)
    return {}


def _summary(calls: list[dict[str, Any]]) -> dict[str, Any]:
    first, *rest = (call["seconds"] for call in calls)
    median = statistics.median(rest)
    spread, compiling = (max(rest) - min(rest)) / 2, max(first - median, 0)
    return calls[-1] | {"seconds": rest, "median": median, "spread": spread, "compile": compiling}
