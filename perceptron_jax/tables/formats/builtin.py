"""Data sets that need no file: logic gates, shapes in the plane, and small real tables."""

import dataclasses

import numpy as np

from perceptron_jax.tables.formats.arrays import from_arrays
from perceptron_jax.tables.reading.table import Table

_POINTS_PER_CLASS = 150
_INPUTS = {"x1": [0, 0, 1, 1], "x2": [0, 1, 0, 1]}
_TOYS = {
    "and": {**_INPUTS, "y": [0, 0, 0, 1]},
    "or": {**_INPUTS, "y": [0, 1, 1, 1]},
    "xor": {**_INPUTS, "y": [0, 1, 1, 0]},
    "placement": {"cgpa": [3, -3, 5, -2], "iq": [8, 1, 1, 5], "placed": [-1, -1, 1, 1]},
}
_NOISE = {"blobs": 0.5, "moons": 0.15, "circles": 0.08, "spirals": 0.04}
_SCIKIT_LEARN = ("iris", "wine", "breast_cancer", "digits", "diabetes")

BUILTIN_NAMES = (*_TOYS, *_NOISE, *_SCIKIT_LEARN)


def builtin_table(name: str) -> Table:
    """The built-in table called `name`. Its target is its last column."""
    make = _shape if name in _NOISE else _scikit_learn
    table = from_arrays(name, _TOYS.get(name) or make(name))
    return dataclasses.replace(table, target=len(table.names) - 1, matrix=True, toy=name in _TOYS)


def _shape(name: str) -> dict[str, np.ndarray]:
    """Two classes of noisy points in the plane, built as complex numbers."""
    t = np.linspace(0, 1, _POINTS_PER_CLASS, endpoint=False)
    centre = np.full(_POINTS_PER_CLASS, 1.5 + 1.5j)
    arc = np.exp(1j * np.pi * t)
    spiral = (0.15 + 0.85 * t) * arc**3
    classes = {
        "blobs": (-centre, centre),
        "moons": (arc, 1 + 0.5j - arc),
        "circles": (arc**2, 0.5 * arc**2),
        "spirals": (spiral, -spiral),
    }
    points = np.concatenate(classes[name])
    # RandomState's stream, unlike Generator's, is the same in every version of NumPy.
    noise = np.random.RandomState(0).normal(scale=_NOISE[name], size=(2, len(points)))
    return {
        "x1": np.round(points.real + noise[0], 6),
        "x2": np.round(points.imag + noise[1], 6),
        "y": np.repeat([0, 1], _POINTS_PER_CLASS),
    }


def _scikit_learn(name: str) -> dict[str, np.ndarray]:
    from sklearn import datasets

    keywords = {"scaled": False} if name == "diabetes" else {}
    data = getattr(datasets, f"load_{name}")(**keywords)
    target = data.target_names[data.target] if "target_names" in data else data.target
    return {**dict(zip(data.feature_names, data.data.T, strict=True)), "target": target}
