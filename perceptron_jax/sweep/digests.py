"""Digests of plain values and arrays, and of the code that a sweep was given."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.sweep import routing
from perceptron_jax.sweep.training import Sweep
from perceptron_jax.tables.winner.forward import shipped_models


def digest(*values: Any) -> str:
    """The SHA-256 of numbers, text and arrays, in any nest of lists, tuples and dicts."""
    return _hash(values).hex()


def of_rows(dataset: Dataset) -> str:
    """The `sha256` in `summary.json`. Saved sweeps are matched by it, so it must never change."""
    return dataset.sha256 or digest(dataset.x, dataset.y, dataset.weights)


def own_code(sweep: Sweep) -> dict[str, str]:
    """A digest of what each part that the user wrote computes, by its kind and label."""
    found: dict[str, set[str]] = {}
    for name, is_own, content in code_of(sweep):
        if is_own:
            found.setdefault(name, set()).add(content)
    return {name: digest(*sorted(each)) for name, each in found.items()}


def code_of(sweep: Sweep) -> Iterator[tuple[str, bool, str]]:
    """For each part of each variant: its name, whether the user wrote it, and what it is.

    The user's part is the digest of its traces. A library's is its name and fields, which stay the
    same when an upgrade changes how it computes.
    """
    for variant, job in zip(sweep.variants, sweep.jobs, strict=True):
        learner, config = variant.learner, job.request.config
        traces: dict[Any, Any] = {**learner.traces, **dict(config.observers)}
        labels = variant.constants
        is_own = type(learner.model) not in shipped_models().values()
        model = [
            traces[name].digest for name in ("init", "apply", "apply with key") if name in traces
        ]
        yield f"model {labels['model']}", is_own, digest(model) if is_own else repr(learner.model)

        functions: list[tuple[str, Any, list[Any]]] = [
            (f"method {label}", loss.function, [loss])
            for label, loss in zip(variant.traced["method"], learner.all_losses, strict=True)
        ]
        if not learner.is_trick:
            both = ["optimizer init", "optimizer update"]
            functions.append((f"optimizer {labels['optimizer']}", learner.optimizer, both))
        if learner.schedule is not None:
            functions.append(
                (f"schedule {labels.get('schedule', '')}".strip(), learner.schedule, ["schedule"])
            )
        for kind, each in (("metric", config.metrics), ("probe", config.probes)):
            functions += [(f"{kind} {name}", f, [f"{kind} {name}"]) for name, f in each]
        for name, function, keys in functions:
            if routing.is_shipped(function):
                yield name, False, getattr(function, "__qualname__", "")
            else:
                yield name, True, digest([traces[key].digest for key in keys])


def _hash(value: Any) -> bytes:
    parts: tuple[Any, ...]
    if isinstance(value, np.ndarray | np.generic):
        content = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        parts = ("array", str(value.dtype), value.shape, hashlib.sha256(content).digest())
    elif isinstance(value, list | tuple):
        parts = ("tuple", *value)
    elif isinstance(value, Mapping):
        parts = ("dict", *value.keys(), *value.values())
    else:
        return hashlib.sha256(ascii(value).encode()).digest()
    return hashlib.sha256(b"".join(map(_hash, parts))).digest()
