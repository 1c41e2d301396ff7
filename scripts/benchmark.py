"""Time the engine beside its peers, each in a process of its own and one at a time.

    python scripts/benchmark.py                 # the five headline workloads, every contender
    python scripts/benchmark.py shapes          # many other shapes, against plain JAX
    python scripts/benchmark.py online "deep"   # chosen workloads

Run nothing beside it. It fails if the contenders' final accuracies disagree.
"""

import argparse
import importlib
import importlib.util
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from bench.workloads import HEADLINE, SHAPES, WORKLOADS

# Each contender's module and function, and the package that it needs.
CONTENDERS = {
    "ours": ("ours", "build", "jax"),
    "plain JAX": ("plain", "build", "jax"),
    "plain JAX, sharded": ("plain", "build_sharded", "jax"),
    "scikit-learn": ("others", "build_sklearn", "sklearn"),
    "torch.func": ("others", "build_torch", "torch"),
    "limit: Numba": ("others", "build_numba", "numba"),
    "limit: products alone": ("others", "build_matmul", "numpy"),
}
# A contender is timed at least three times, and up to --repeats while that takes less than this.
_PATIENCE_SECONDS = 10


def work(contender: str, workload: str, file: Path, repeats: int) -> None:
    """In a worker process: one call that includes any compilation, then the timed ones."""
    module, function, _ = CONTENDERS[contender]
    with np.load(file) as data:
        build = getattr(importlib.import_module(f"bench.{module}"), function)
        run = build(WORKLOADS[workload], data["x"], data["y"])
    seconds: list[float] = []
    score = None
    while (
        run
        and len(seconds) <= repeats
        and (len(seconds) <= 3 or sum(seconds[1:]) < _PATIENCE_SECONDS)
    ):
        began = time.perf_counter()
        score = run()
        seconds.append(time.perf_counter() - began)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )
    print(json.dumps({"seconds": seconds, "score": score, "peak_mib": peak}))


def launch(command: list[str], **environment: str) -> tuple[str, float]:
    began = time.perf_counter()
    output = subprocess.run(
        [sys.executable, *command],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        check=True,
        text=True,
    )
    return output.stdout, time.perf_counter() - began


def measure(
    workload: str, contenders: list[str], repeats: int, whole: bool
) -> dict[str, dict[str, Any]]:
    from bench.ours import flags

    results: dict[str, dict[str, Any]] = {}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "data.npz")
        x, y = WORKLOADS[workload].make_data()
        np.savez(file, x=x, y=y)
        worker = [__file__, workload, f"--file={file}"]
        for name in contenders:
            result = json.loads(launch([*worker, f"--worker={name}", f"--repeats={repeats}"])[0])
            if result["seconds"]:
                first, *rest = result["seconds"]
                median = statistics.median(rest)
                result |= {
                    "median": median,
                    "spread": (max(rest) - min(rest)) / 2,
                    "compile": max(first - median, 0),
                }
                results[name] = result
                print(
                    f"{workload}, {name}: {median:.3g} s, accuracy {result['score']:.3f}",
                    file=sys.stderr,
                )
        if whole:
            trials = []
            for trial in range(3):
                sweep = [
                    "-m",
                    "perceptron_jax",
                    "sweep",
                    f"--data={file}",
                    *flags(WORKLOADS[workload]),
                ]
                cache = f"{folder}/cache{trial}"
                ours = [
                    launch([*sweep, f"--out={folder}/{trial}{turn}"], XDG_CACHE_HOME=cache)[1]
                    for turn in "ab"
                ]
                trials.append([*ours, launch([*worker, "--worker=plain JAX", "--repeats=0"])[1]])
            medians = np.median(trials, axis=0).tolist()
            results["ours"]["process"], results["plain JAX"]["process"] = medians[:2], medians[2:]
    return results


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", help=f"shapes, or any of: {', '.join(WORKLOADS)}")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument(
        "--quick", action="store_true", help="only ours and plain JAX, and no whole processes"
    )
    parser.add_argument("--out", type=Path, help="a folder for the numbers and the plot")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    parser.add_argument("--file", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        work(options.worker, options.workloads[0], options.file, options.repeats)
        return 0
    from bench import report

    names = list(SHAPES) if options.workloads == ["shapes"] else options.workloads or list(HEADLINE)
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"unknown workloads: {', '.join(unknown)}")
    installed = [
        name for name, (*_, package) in CONTENDERS.items() if importlib.util.find_spec(package)
    ]
    measured = {}
    for name in names:
        is_full = name in HEADLINE and not options.quick
        measured[name] = measure(
            name, installed if is_full else installed[:2], max(options.repeats, 1), is_full
        )
    print(report.tables(measured))
    if options.out:
        report.plot(measured, options.out / "benchmark")
        (options.out / "benchmark.json").write_text(json.dumps(measured, indent=1))
    problems = report.disagreements(measured)
    print("", *problems or ["All final accuracies agree."], sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
