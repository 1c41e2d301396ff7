"""One contender on one workload. It makes a call, and reports it, for each line of its input."""

import importlib
import json
import resource
import sys
import time

import numpy as np

from bench import drawn

# Each contender's module and function, and the package that it needs.
CONTENDERS = {
    "ours": ("ours", "build", "jax"),
    "plain JAX": ("plain", "build", "jax"),
    "plain JAX, sharded": ("plain", "build_sharded", "jax"),
    "scikit-learn": ("others", "build_sklearn", "sklearn"),
    "torch.func": ("others", "build_torch", "torch"),
    "limit: Numba": ("others", "build_numba", "numba"),
    "limit: products": ("others", "build_matmul", "numpy"),
}


def main(contender: str, workload: str, file: str) -> None:
    module, function, _ = CONTENDERS[contender]
    build = getattr(importlib.import_module(f"bench.{module}"), function)
    with np.load(file) as data:
        run = build(drawn.find(workload), data["x"], data["y"])
    for _ in sys.stdin if run else ():
        began = time.perf_counter()
        score = run()
        seconds = time.perf_counter() - began
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        mib = peak / (2**20 if sys.platform == "darwin" else 2**10)
        print(json.dumps({"seconds": seconds, "score": score, "peak_mib": mib}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
