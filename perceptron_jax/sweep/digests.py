"""Digests of plain values and arrays, and of the code that a sweep was given."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from perceptron_jax.core.models import Perceptron, saved_name
from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.sweep import routing
from perceptron_jax.sweep.design import Design
from perceptron_jax.sweep.model_design import ModelDesign
from perceptron_jax.sweep.plan import Entry, Plan
from perceptron_jax.sweep.tree_design import TreeDesign


def digest(*values: Any) -> str:
    """The SHA-256 of numbers, text and arrays, in any nest of lists, tuples and dicts."""
    return _hash(values).hex()


def of_rows(dataset: Dataset) -> str:
    """The `sha256` in `summary.json`. Saved sweeps are matched by it, so it must never change."""
    return dataset.sha256 or digest(dataset.x, dataset.y, dataset.weights)


def of_tables(design: Design) -> list[str | None]:
    """The same for the training, the validation and the test rows. A tree's are all in one."""
    if isinstance(design, ModelDesign):
        return [of_rows(each) if each else None for each in design.examples[:3]]
    assert isinstance(design, TreeDesign)
    leaves = jax.tree.leaves_with_path((design.x, design.y))
    return [digest({jax.tree_util.keystr(path): leaf for path, leaf in leaves}), None, None]


def of_design(design: Design) -> str:
    """A digest of the rows as they are encoded, with their weights and their folds."""
    rows: Any = of_tables(design), design.partition.test_rows
    if isinstance(design, ModelDesign):
        rows = [
            each
            and (each.x, each.y, each.weights, each.source_rows, each.feature_names, each.classes)
            for each in design.examples[:3]
        ]
    return digest(rows, design.partition.fold_of_row)


def conditions(plan: Plan) -> str:
    """A digest of what changes a setting's results and has no column of its own in `runs.csv`.

    `plot` pools two sweeps only if this agrees.
    """
    design, held = plan.design, []
    if isinstance(design, ModelDesign):
        held = [each and (each.x, each.y, each.weights) for each in design.examples[1:3]]
    unshown = set()
    for variant in plan.variants:
        fields = {"keep": variant.keep, "scale": variant.scale}
        if type(model := variant.learner.parts.model) is Perceptron:
            usual = vars(Perceptron(model.hidden, model.activation))
            fields |= {name: value for name, value in vars(model).items() if value != usual[name]}
        unshown.add(repr(fields))
    return digest(held, design.partition.fold_of_row, plan.options.prune, sorted(unshown))


def own_code(plan: Plan) -> dict[str, str]:
    """A digest of what each part that the user wrote computes, by its kind and label."""
    found: dict[str, set[str]] = {}
    for entry in plan.entries:
        for name, is_own, content in code_of(entry):
            if is_own:
                found.setdefault(name, set()).add(content)
    return {name: digest(*sorted(each)) for name, each in found.items()}


def code_of(entry: Entry) -> Iterator[tuple[str, bool, str]]:
    """For each part of a variant: its name, whether the user wrote it, and what it is.

    The user's part is the digest of its traces. A library's is its name and fields, which stay the
    same when an upgrade changes how it computes.
    """
    variant, monitor, learner = entry.variant, entry.monitor, entry.variant.learner
    parts, labels = learner.parts, variant.constants
    kind = next(name for name in ("model", "objective", "algorithm") if getattr(parts, name))
    main = [traced.digest for key, traced in learner.traces.items() if key not in parts.losses]
    is_own = not saved_name(parts.model)
    yield f"{kind} {labels[kind]}", is_own, digest(main) if is_own else repr(parts.model)
    if variant.design.draw:
        yield "draw", True, variant.design.draw.example.digest

    functions: list[tuple[str, Any, Any]] = [
        (f"method {label}", loss.function, [learner.traces[loss]])
        for label, loss in zip(variant.traced.get("method", ()), parts.losses, strict=True)
    ]
    if parts.optimizer is not None:
        functions.append(
            (f"optimizer {labels['optimizer']}", parts.optimizer, learner.optimizer[:2])
        )
    if parts.schedule is not None:
        name = f"schedule {labels.get('schedule', '')}".strip()
        functions.append((name, parts.schedule, [learner.schedule]))
    observed = (*monitor.metrics, *monitor.probes)
    for (_, function), (name, traced) in zip(observed, monitor.observers, strict=True):
        functions.append((name, function, [traced]))
    for name, function, traces in functions:
        if routing.is_shipped(function):
            yield name, False, getattr(function, "__qualname__", "")
        else:
            yield name, True, digest([traced.digest for traced in traces])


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
