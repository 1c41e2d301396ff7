"""Contenders outside JAX. Each gives None for a workload that it has no way to run."""

import itertools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.workloads import Workload

Run = Callable[[], float] | None


def build_sklearn(work: Workload, x: Any, y: Any) -> Run:
    """A fit for each run, on all the cores. On XOR its Python loop would take most of an hour."""
    if work.rows == 4:
        return None
    from joblib import Parallel, delayed

    runs = list(itertools.product(work.learning_rates, range(work.seeds)))
    pool = Parallel(-1 if len(runs) > 1 else 1)
    batches = [runs[start::16] for start in range(min(16, len(runs)))]
    return lambda: float(
        np.mean(np.concatenate(pool(delayed(_fit)(work, x, y, batch) for batch in batches)))
    )


def _fit(work: Workload, x: Any, y: Any, runs: list[tuple[float, int]]) -> list[float]:
    from sklearn import config_context
    from sklearn.linear_model import SGDClassifier
    from sklearn.neural_network import MLPClassifier

    def model(rate: float, seed: int) -> Any:
        shared = {"max_iter": work.epochs, "random_state": seed}
        if work.method == "hinge":
            return SGDClassifier(
                penalty=None, learning_rate="constant", eta0=rate, tol=None, **shared
            )
        return MLPClassifier(
            work.hidden, work.activation, solver=work.optimizer, learning_rate_init=rate, alpha=0,
            batch_size=work.batch, momentum=0, n_iter_no_change=work.epochs, **shared,
        )  # fmt: skip

    with warnings.catch_warnings(action="ignore"), config_context(assume_finite=True):
        return [model(*run).fit(x, y).score(x, y) for run in runs]


def build_torch(work: Workload, x: Any, y: Any) -> Run:
    """`torch.func.vmap` over rates and seeds. Batch 1 would only time Python's overhead."""
    if work.batch == 1:
        return None
    import torch
    from torch.func import grad, vmap
    from torch.nn import functional

    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, y = torch.as_tensor(x, device=device), torch.as_tensor(y, device=device)
    rates = torch.tensor(work.learning_rates, dtype=x.dtype, device=device)

    def scores(params: list[Any], x: Any) -> Any:
        for w, b in zip(params[:-2:2], params[1:-2:2], strict=True):
            x = getattr(torch, work.activation)(x @ w + b)
        return x @ params[-2] + params[-1]

    def loss(params: list[Any], x: Any, y: Any) -> Any:
        if work.method == "softmax":
            return functional.cross_entropy(scores(params, x), y)
        return functional.softplus((1 - 2 * y) * scores(params, x)[:, 0]).mean()

    def accuracy(params: list[Any]) -> Any:
        out = scores(params, x)
        return ((out[:, 0] >= 0 if out.shape[1] == 1 else out.argmax(1)) == y).float().mean()

    gradients = vmap(vmap(grad(loss), (0, None, None)), 0 if work.batch else (0, None, None))

    def run() -> float:
        torch.manual_seed(0)
        params = []
        for fan_in, fan_out in itertools.pairwise(work.sizes):
            reach = (6 / (fan_in + fan_out)) ** 0.5 if work.hidden else 0
            w = (2 * torch.rand(work.seeds, 1, fan_in, fan_out, device=device) - 1) * reach
            params += [w.repeat(1, work.rates, 1, 1), w.new_zeros(work.seeds, work.rates, fan_out)]
        means, squares = ([torch.zeros_like(p) for p in params] for _ in range(2))
        step = 0
        for _ in range(work.epochs):
            batches: Any = [slice(None)]
            if work.batch:
                orders = [torch.randperm(len(y), device=device) for _ in range(work.seeds)]
                batches = torch.stack(orders).split(work.batch, dim=1)
            for rows in batches:
                step += 1
                for p, g, mean, square in zip(
                    params, gradients(params, x[rows], y[rows]), means, squares, strict=True
                ):
                    rate = rates.view(-1, *[1] * (p.ndim - 2))
                    if work.optimizer == "adam":
                        mean.lerp_(g, 0.1)
                        square.mul_(0.999).addcmul_(g, g, value=0.001)
                        g = mean / square.div(1 - 0.999**step).sqrt_().add_(1e-8)
                        rate = rate / (1 - 0.9**step)
                    p.addcmul_(g, rate, value=-1)
        return float(vmap(vmap(accuracy))(params).mean())

    return run


def build_numba(work: Workload, x: Any, y: Any) -> Run:
    """A limit and not a peer: a kernel that can do hinge loss at batch 1, and nothing else."""
    if (work.method, work.batch, work.classes) != ("hinge", 1, 2) or work.rates == 1:
        return None
    import numba

    @numba.njit(parallel=True, fastmath=True)
    def kernel(x: Any, signs: Any, rates: Any, orders: Any) -> Any:
        weights = np.zeros((len(orders), x.shape[1], len(rates)), np.float32)
        for seed in numba.prange(len(orders)):
            w, push = weights[seed], np.empty(len(rates), np.float32)
            for row in orders[seed]:
                push[:] = 0
                for feature in range(x.shape[1]):
                    for run in range(len(rates)):
                        push[run] += w[feature, run] * x[row, feature]
                for run in range(len(rates)):
                    push[run] = rates[run] * signs[row] * (push[run] * signs[row] <= 1)
                for feature in range(x.shape[1]):
                    for run in range(len(rates)):
                        w[feature, run] += push[run] * x[row, feature]
        return weights

    extended = np.column_stack([x, np.ones(len(x), np.float32)])
    signs, rates = (2 * y - 1).astype(np.float32), work.learning_rates.astype(np.float32)

    def run() -> float:
        rows = np.tile(np.arange(len(y), dtype=np.int32), (work.seeds, work.epochs, 1))
        orders = np.random.default_rng(0).permuted(rows, axis=2).reshape(work.seeds, -1)
        return float(
            ((extended @ kernel(extended, signs, rates, orders) >= 0) == y[:, None]).mean()
        )

    return run


def build_matmul(work: Workload, x: Any, y: Any) -> Run:
    """A limit and not a peer: the workload's multiplications alone, as large NumPy products."""
    if work.method != "softmax":
        return None
    layers = [a * b for a, b in itertools.pairwise(work.sizes)]
    each_row = work.epochs * (3 * sum(layers) - layers[0]) + sum(layers)
    count = round(each_row * work.rows * work.rates * work.seeds / 1024**3)
    a, b, out = np.ones((3, 1024, 1024), np.float32)

    def run() -> float:
        for _ in range(count):
            np.matmul(a, b, out)
        return float("nan")

    return run
