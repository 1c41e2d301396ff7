"""Data sets that need no file: logic gates, shapes in the plane, and small real tables."""

import dataclasses
import importlib.util
from pathlib import Path

import numpy as np

from perceptron_jax.data.arrays import from_frame
from perceptron_jax.data.table import Table
from perceptron_jax.errors import UsageError

_POINTS_PER_CLASS = 150
_INPUTS = {"x1": [0, 0, 1, 1], "x2": [0, 1, 0, 1]}
_TOYS = {
    "and": {**_INPUTS, "y": [0, 0, 0, 1]},
    "or": {**_INPUTS, "y": [0, 1, 1, 1]},
    "xor": {**_INPUTS, "y": [0, 1, 1, 0]},
    "placement": {"cgpa": [3, -3, 5, -2], "iq": [8, 1, 1, 5], "placed": [-1, -1, 1, 1]},
}
_NOISE = {"blobs": 0.5, "moons": 0.15, "circles": 0.08, "spirals": 0.04}

_IRIS = [f"{part} {size} (cm)" for part in ("sepal", "petal") for size in ("length", "width")]
_WINE = (
    "alcohol,malic_acid,ash,alcalinity_of_ash,magnesium,total_phenols,flavanoids,"
    "nonflavanoid_phenols,proanthocyanins,color_intensity,hue,od280/od315_of_diluted_wines,proline"
)
_NUCLEUS = (
    "radius,texture,perimeter,area,smoothness,compactness,concavity,concave points,symmetry,"
    "fractal dimension"
)
_CANCER = [
    statistic.format(trait)
    for statistic in ("mean {}", "{} error", "worst {}")
    for trait in _NUCLEUS.split(",")
]
_PIXELS = [f"pixel_{row}_{column}" for row in range(8) for column in range(8)]
_DIABETES = ["age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6"]
# The file, its feature names, and its class names if it has any.
_SCIKIT_LEARN: dict[str, tuple[str, list[str], list[str]]] = {
    "iris": ("iris.csv", _IRIS, ["setosa", "versicolor", "virginica"]),
    "wine": ("wine_data.csv", _WINE.split(","), ["class_0", "class_1", "class_2"]),
    "breast_cancer": ("breast_cancer.csv", _CANCER, ["malignant", "benign"]),
    "digits": ("digits.csv.gz", _PIXELS, []),
    "diabetes": ("diabetes_data_raw.csv.gz", _DIABETES, []),
}

BUILTIN_NAMES = (*_TOYS, *_NOISE, *_SCIKIT_LEARN)


def builtin_table(name: str) -> Table:
    """The built-in table called `name`. Its target is its last column."""
    if name in _TOYS:
        table = from_frame(_TOYS[name], name)
    else:
        table = from_frame(_shape(name) if name in _NOISE else _scikit_learn(name), name)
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
    """Read one of the files that scikit-learn ships. Importing it would take over a second."""
    package = importlib.util.find_spec("sklearn")
    if package is None or package.origin is None:
        raise UsageError(f"The {name} data comes with scikit-learn: pip install scikit-learn.")
    file, names, classes = _SCIKIT_LEARN[name]
    path = Path(package.origin).parent / "datasets" / "data" / file
    if name == "diabetes":
        x, y = np.loadtxt(path), np.loadtxt(path.with_name("diabetes_target.csv.gz"))
    else:
        rows = np.loadtxt(path, delimiter=",", skiprows=1 if classes else 0)
        x, y = rows[:, :-1], rows[:, -1]
    target = np.array(classes)[y.astype(int)] if classes else y
    return {**dict(zip(names, x.T, strict=True)), "target": target}
