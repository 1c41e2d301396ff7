"""Time what a user waits for beside the steps: compiling, calling again, and runs that cannot win.

    python scripts/benchmark_waits.py

Run nothing beside it. Every trial starts with empty caches. The short waits are medians of three
trials, and each search is run once.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from sklearn import datasets

import perceptron_jax as pj
from perceptron_jax.report.text import markdown_table


def timed(function: Callable[..., Any], *args: Any, **keywords: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = function(*args, **keywords)
    return time.perf_counter() - began, result


def in_new_process(*arguments: str, cache: str = "") -> tuple[float, bytes]:
    environment = os.environ | ({"XDG_CACHE_HOME": cache} if cache else {})
    return timed(subprocess.check_output, [sys.executable, *arguments], env=environment)


def calling_again() -> list[float]:
    """A small network on iris: the first call, then other epochs, more seeds and more rates."""
    pj.use_all_cores()
    x, y = datasets.load_iris(return_X_y=True)
    call: dict[str, Any] = {"method": "softmax", "model": pj.Perceptron((8,)), "optimizer": "adam"}
    call |= {"learning_rate": np.geomspace(1e-3, 1, 8), "seeds": 8, "batch_size": 32}
    changes: list[Any] = [{}, {"epochs": 150}, {"seeds": 10}]
    changes.append({"learning_rate": np.geomspace(1e-3, 1, 11)})
    return [timed(pj.run_sweep, x, y, **call | change)[0] for change in changes]


def default_sweep() -> list[float]:
    """Importing the libraries, a first sweep of 1,500 rows, its repeat, and five rows fewer."""
    x, y = datasets.make_classification(1500, 10, n_informative=6, random_state=0)
    seconds = [in_new_process("-c", "import jax, optax, chex")[0]]
    with tempfile.TemporaryDirectory() as folder:
        for number, rows in enumerate((1500, 1500, 1495)):
            table, out = Path(folder, f"{number}.csv"), Path(folder, str(number))
            np.savetxt(table, np.column_stack([x, y])[:rows], "%.5g", ",")
            command = ("-m", "perceptron_jax", "sweep", f"--data={table}", f"--out={out}")
            seconds.append(in_new_process(*command, cache=folder)[0])
    return seconds


def diverging(stop_early: str) -> list[float]:
    """Seconds for 32 rates of a network, of which three in four diverge, and how many did."""
    pj.use_all_cores()
    x, y = datasets.load_digits(return_X_y=True)
    call: dict[str, Any] = {"method": "mse", "model": pj.Perceptron((32,), "relu"), "seeds": 8}
    call |= {"batch_size": 32, "epochs": 500, "eval_every": 0, "stop_early": stop_early == "stop"}
    # The sound rates are spread out, so that no tile freezes as a whole.
    rates = np.geomspace(1e-4, 3e-3, 32) * np.tile([1, 1e7, 1e8, 1e9], 8)
    seconds, runs = timed(pj.run_sweep, x / 16, y, **call, learning_rate=rates)
    return [seconds, float(np.mean(runs.status == "diverged"))]


def many_shapes() -> list[float]:
    """MiB in use after sweeps of 200, 400 and 600 different shapes."""
    found = []
    for rows in range(8, 608):
        pj.run_sweep(np.eye(rows, 2), np.arange(rows) % 2, method="trick", epochs=2)
        found.append(psutil.Process().memory_info().rss / 2**20)
    return found[199::200]


def searching(how: str, epochs: str) -> list[float]:
    """Seconds to the best of 216 settings of a network on digits, and its accuracy on new rows."""
    pj.use_all_cores()
    x, y = datasets.load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    (x, new), (y, truth) = (np.split(array[order], [1200]) for array in (x / 16, y))
    rates, penalties = np.geomspace(1e-4, 0.3, 27), np.geomspace(1e-6, 0.1, 8)
    if how == "scikit-learn":
        from sklearn.experimental import enable_halving_search_cv  # noqa: F401
        from sklearn.model_selection import HalvingGridSearchCV
        from sklearn.neural_network import MLPClassifier

        # Its penalty is divided by the batch size. Its rungs are ours, and it never stops early.
        grid, most = {"learning_rate_init": rates, "alpha": 64 * penalties}, int(epochs)
        model = MLPClassifier((64,), "tanh", batch_size=64, n_iter_no_change=most, random_state=0)
        rungs = {"resource": "max_iter", "min_resources": most // 9, "max_resources": most}
        search = HalvingGridSearchCV(model, grid, cv=5, n_jobs=-1, **rungs)
        seconds, predicted = timed(lambda: search.fit(x, y).predict(new))
    else:
        call: dict[str, Any] = {"model": pj.Perceptron((64,)), "optimizer": "adam", "folds": 5}
        call |= {"learning_rate": rates, "l2": penalties, "batch_size": 64, "epochs": int(epochs)}
        call |= {"method": "softmax", "eval_every": 0, "prune": how == "pruned"}
        seconds, predicted = timed(lambda: pj.run_sweep(x, y, **call).predict(new))
    return [seconds, float(np.mean(predicted == truth))]


def main() -> None:
    def trials(*arguments: str, count: int = 3) -> np.ndarray:
        found = [in_new_process("-W", "ignore", __file__, *arguments)[1] for _ in range(count)]
        return np.median([json.loads(output) for output in found], 0)

    first, *again = trials("calling_again")
    rows = [["run_sweep on iris, the first call", f"{first:.2f}", ""]]
    for change, seconds in zip(("other epochs", "more seeds", "more rates"), again, strict=True):
        rows.append([f"again, with {change}", f"{seconds:.2f}", f"{seconds / first:.2f} of it"])
    importing, *sweeps = trials("default_sweep")
    names = ("default sweep of 1,500 rows, with figures", "again", "again, with five rows fewer")
    for name, seconds in zip(names, sweeps, strict=True):
        rows.append([name, f"{seconds:.1f}", f"{seconds / importing:.1f} imports of JAX"])
    (whole, share), (stopped, _) = (trials("diverging", how) for how in ("go on", "stop"))
    rows.append([f"256 runs, {share:.0%} diverging, with stop_early=False", f"{whole:.1f}", ""])
    rows.append(["by default", f"{stopped:.1f}", f"{whole / stopped:.1f}× as fast"])
    for epochs, peers in (("90", ["scikit-learn"]), ("540", [])):
        names = (f"the best of 216 settings, {epochs} epochs", "pruned", "HalvingGridSearchCV")
        found = [trials("searching", how, epochs, count=1) for how in ("whole", "pruned", *peers)]
        for name, (seconds, accuracy) in zip(names, found, strict=False):
            remark = f"{found[0][0] / seconds:.2f}× as fast; test accuracy {accuracy:.3f}"
            rows.append([name, f"{seconds:.1f}", remark])
    print(markdown_table(["Wait", "Seconds", "Which is"], rows))
    print(
        "\nMiB after 200, 400 and 600 shapes:", *trials("many_shapes", count=1).round().astype(int)
    )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
    else:
        main()
