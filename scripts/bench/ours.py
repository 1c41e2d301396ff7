"""This project, through the very calls that `perceptron-jax sweep` makes."""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import perceptron_jax as pj
from bench.workloads import Workload


def flags(work: Workload) -> list[str]:
    values = {
        "method": work.method,
        "hidden": "x".join(map(str, work.hidden)) or "0",
        "activation": work.activation,
        "optimizer": work.optimizer,
        "learning_rate": "log:{}:{}:{}".format(*work.rate_range, work.rates),
        "seeds": work.seeds,
        "epochs": work.epochs,
        "batch_size": work.batch,
        "eval_every": int(work.curves),
        "folds": work.folds,
        "dtype": work.dtype,
        "scale": "none",
    }
    return [
        *(f"--{name}={value}" for name, value in values.items()),
        "--nostop_early",
        "--nofigures",
    ]


def build(work: Workload, x: Any, y: Any) -> Callable[[], float]:
    pj.use_all_cores()
    from perceptron_jax.api.run import plan_sweep
    from perceptron_jax.api.trained import run_plan
    from perceptron_jax.engine.checkpoint import Checkpointer

    measures: dict[str, Any] = {"eval_every": int(work.curves)}
    if work.probes:
        every = work.epochs // work.probes
        points = range(every, work.epochs + 1, every)
        measures = {"eval_at": points, "probes": ["weight_norm", "grad_norm"]}
    plan = plan_sweep(
        x,
        y,
        method=work.method,
        model=_model(work),
        optimizer=work.optimizer,
        learning_rate=work.learning_rates,
        seeds=work.seeds,
        epochs=work.epochs,
        batch_size=work.batch,
        folds=work.folds,
        dtype=work.dtype,
        stop_early=False,
        **measures,
    )

    def run() -> float:
        with tempfile.TemporaryDirectory() as folder:
            runs = run_plan(plan, checkpointer=Checkpointer(Path(folder)))
            return float(runs.train_score.mean())

    return run


def _model(work: Workload) -> Any:
    """Ours, or the plain script's own module, or its `init` and `apply`."""
    from bench import plain

    if work.flax:
        return pj.from_flax(plain.flax_module(work))
    if not (work.own_model or work.dropout):
        return pj.Perceptron(work.hidden, work.activation)
    apply = functools.partial(plain.apply, work.activation, work.dropout)
    return pj.Model(
        init=lambda key, features, outputs: plain.init(work.sizes, key),
        apply=apply if work.dropout else lambda params, x: apply(params, x),
    )
