"""From the arrays and frames that a caller gives to checked `Dataset`s."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from perceptron_jax.core.models import Perceptron
from perceptron_jax.engine.devices import aligned
from perceptron_jax.errors import UsageError, option
from perceptron_jax.rows.dataset import Dataset, Feature, Schema, labels_from_names
from perceptron_jax.rows.foreign import is_frame
from perceptron_jax.sweep import arrays
from perceptron_jax.sweep.options import Options

# Past this many distinct numbers, with few rows to each, a target is not assumed to be classes.
_MANY_CLASSES = 20


class Examples(NamedTuple):
    """A sweep's rows, without those of weight 0. The `x` of an array keeps its shape and type.

    Attributes:
        labels: the user's own, by class index; empty in regression.
        is_table: the reader made `train`, which may then have gaps and categories.
        stacked: whether its `x`, and whether its `y`, has a first axis of data sets.
        fold_of_row: if the caller dealt the rows into folds.
    """

    train: Dataset
    validation: Dataset | None
    test: Dataset | None
    labels: np.ndarray
    is_table: bool
    stacked: tuple[bool, bool]
    fold_of_row: np.ndarray | None


class FrameReader(Protocol):
    """What turns a data frame into rows. The front door brings the one in `tables/intake.py`."""

    def read_frame(self, x: Any, y: Any, options: Options) -> tuple[Dataset, np.ndarray, int]:
        """The rows that it keeps, the user's own labels, and how many rows the frame has."""

    def read_like(self, train: Dataset, name: str, given: Any, dtype: str) -> Dataset:
        """A pair `(x, y)` of validation or test rows, read as the training rows were."""


def read(x: Any, y: Any, options: Options, reader: FrameReader) -> Examples:
    is_table, stacked = isinstance(x, Dataset) or is_frame(x), (False, False)
    is_scaled = any(grid.scale != "none" for grid in options.each_grid)
    if isinstance(x, Dataset):
        if y is not None or options.task not in (None, x.task):
            raise UsageError(f"What data.load gave has its own y, and its task is {x.task}.")
        train, labels = _private(x, options.dtype), labels_from_names(x.classes)
        arrays.check_resolution(x.x, options.dtype, is_scaled)
        positions, rows = np.arange(len(x.y)), len(x.y)
    elif y is None:
        raise UsageError("y is missing. Give the targets, or the name of a data frame's column.")
    elif isinstance(x, Mapping) and any(getattr(column, "ndim", 1) > 1 for column in x.values()):
        raise UsageError(
            "A model takes one array, or a frame whose columns hold one value a row. For a tree "
            f"of arrays, write an {option('objective')}."
        )
    elif is_table:
        train, labels, rows = reader.read_frame(x, y, options)
        train = dataclasses.replace(train, x=aligned(train.x))
        positions = train.source_rows - 1
    else:
        x, y = arrays.dense("x", x), arrays.targets(y)
        task = task_of(y, options)
        if task == "classification" and arrays.are_labels(x.shape, y, options.datasets):
            _check_labels_apart(options)
        else:
            stacked = arrays.find_stacked(x.shape, y.shape, task == "regression", options.datasets)
        positions = np.arange(rows := x.shape[stacked[0]])
        kept = _weighty(options.weights, rows)
        found = arrays.classes_of(_take(y, kept, stacked[1])) if task != "regression" else None
        train = _from_arrays(x, y, kept, stacked, found, options)
        if train.x.dtype.kind == "f":
            for own in x if stacked[0] else [x]:
                arrays.check_resolution(own[kept], options.dtype, is_scaled)
        labels, positions = np.array([]) if found is None else found, positions[kept]

    if options.weights is not None:
        weights = arrays.row_weights(options.weights, rows)[positions]
        weights = weights if train.weights is None else weights * train.weights
        train = subset(dataclasses.replace(train, weights=weights), weights > 0, stacked)
        positions = positions[weights > 0]
    examples = Examples(train, None, None, labels, is_table, stacked, None)
    # A splitter stratifies by the first data set, and by the first of several labels.
    strata = train.y[(0,) * stacked[1]]
    strata = strata[:, 0] if strata.ndim > 1 and train.classes else strata
    fold_of_row = arrays.given_folds(options.folds, rows, positions, strata, train.groups)
    return examples._replace(
        validation=_read_like(examples, "validation", options, reader),
        test=_read_like(examples, "test", options, reader),
        fold_of_row=fold_of_row,
    )


def subset(dataset: Dataset, rows: Any, stacked: tuple[bool, bool] = (False, False)) -> Dataset:
    """The rows where the mask `rows` is true."""
    if rows.all():
        return dataset
    others = {
        n: getattr(dataset, n) for n in ("weights", "groups", "source_rows", "times", "moments")
    }
    kept = {name: array[rows] for name, array in others.items() if array is not None}
    x, y = _take(dataset.x, rows, stacked[0]), _take(dataset.y, rows, stacked[1])
    return dataclasses.replace(dataset, x=x, y=y, **kept)


def joined(parts: list[Dataset], stacked: tuple[bool, bool]) -> Dataset:
    """The rows of several data sets, one after another."""
    weights = None
    if any(part.weights is not None for part in parts):
        each = [np.ones(len(p.source_rows)) if p.weights is None else p.weights for p in parts]
        weights = np.concatenate(each)
    return dataclasses.replace(
        parts[0],
        x=np.concatenate([part.x for part in parts], int(stacked[0])),
        y=np.concatenate([part.y for part in parts], int(stacked[1])),
        source_rows=np.concatenate([part.source_rows for part in parts]),
        weights=weights,
        groups=None,
        times=None,
        moments=None,
    )


def as_table(dataset: Dataset) -> Dataset:
    """With rows of floats and one target, as the rules for tables need."""
    x = dataset.x.reshape(len(dataset.x), -1)
    y = dataset.y.reshape(len(x), -1)[:, 0]
    return dataclasses.replace(dataset, x=x if x.dtype.kind == "f" else x.astype(np.float32), y=y)


def _private(dataset: Dataset, dtype: str) -> Dataset:
    """A copy in the working precision, which the caller's later edits cannot reach."""
    fields = ((name, value) for name, value in vars(dataset).items() if name != "x")
    copies = {name: value.copy() for name, value in fields if isinstance(value, np.ndarray)}
    return dataclasses.replace(dataset, x=aligned(dataset.x, dtype), **copies)  # type: ignore[arg-type]


def task_of(y: np.ndarray, options: Options) -> str:
    """What the caller said, or what the losses are for. Numbers that fit both are refused."""
    if options.task is not None:
        return options.task
    tasks = {loss.task or ("classification" if loss.joint else None) for loss in options.losses}
    if y.dtype.kind not in "iuf" and tasks != {"regression"}:
        return "classification"
    if "regression" in tasks and "classification" not in tasks:
        return "regression"
    distinct = len(np.unique(y))
    is_sparse = distinct > _MANY_CLASSES and 4 * distinct > y.shape[-1]
    if distinct <= 2 or ("classification" in tasks and not (is_sparse and (y % 1 == 0).all())):
        return "classification"
    raise UsageError(
        f"y holds {distinct:,} distinct numbers, which could be classes or amounts. Say which: "
        f"{option('task', 'classification')}, or {option('task', 'regression')} with a loss such "
        "as mse."
    )


def _from_arrays(
    x: np.ndarray,
    y: np.ndarray,
    kept: Any,
    stacked: tuple[bool, bool],
    labels: np.ndarray | None,
    options: Options,
) -> Dataset:
    rows = np.arange(x.shape[stacked[0]])[kept]
    x, y = _take(x, kept, stacked[0]), _take(y, kept, stacked[1])
    models = (model for grid in options.each_grid for model in grid.parts["model"].values)
    as_floats = all(isinstance(model, Perceptron) for model in models)
    as_floats |= any(grid.scale != "none" for grid in options.each_grid)
    x = arrays.features(x, options.dtype, as_floats)
    y = arrays.numbers(y, options.dtype) if labels is None else arrays.class_indices(y, labels)
    classes = None if labels is None else tuple(map(_class_name, labels.tolist()))
    return unnamed(x, y, rows, x[(0,) * (1 + stacked[0])].size, classes)


def unnamed(
    x: np.ndarray, y: np.ndarray, rows: np.ndarray, features: int, classes: tuple[str, ...] | None
) -> Dataset:
    """A data set of arrays, whose features are called x1, x2 and so on. `rows` count from 0."""
    names = tuple(f"x{j + 1}" for j in range(features))
    schema = Schema((*names, "y"), False, tuple(map(Feature, names)), Feature("y", classes))
    known = (schema.task, schema.classes, names, "y")
    return Dataset("arrays", x, y, *known, None, None, rows + 1, schema, (), sha256="")


def _check_labels_apart(options: Options) -> None:
    if any(loss.joint for loss in options.losses):
        raise UsageError(
            "y has several columns of 0 and 1, which softmax and other joint losses cannot take. "
            "If they are one-hot, give y.argmax(1). For several labels to a row, use log."
        )


def _class_name(label: Any) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def _read_like(
    examples: Examples, name: str, options: Options, reader: FrameReader
) -> Dataset | None:
    """The validation or test rows, read as the training rows were."""
    given, train, stacked = getattr(options, name), examples.train, examples.stacked
    if given is None:
        return None
    if isinstance(given, Dataset):
        if (given.feature_names, given.classes) != (train.feature_names, train.classes):
            raise UsageError(f"{name} has other features or classes. Read it with data.load_like.")
        return _private(given, options.dtype)
    if not (isinstance(given, tuple | list) and len(given) == 2):
        raise UsageError(f"{name} must be a pair (x, y).")
    if examples.is_table or is_frame(given[0]):
        return reader.read_like(train, name, given, options.dtype)
    pair, given = [], (arrays.dense(name, given[0]), arrays.targets(given[1]))
    for array, known, has_sets in zip(given, (train.x, train.y), stacked, strict=True):
        if has_sets and array.ndim == known.ndim - 1:  # The data sets share these rows.
            array = np.broadcast_to(array, (len(known), *array.shape))
        shapes = [a.shape[:has_sets] + a.shape[has_sets + 1 :] for a in (array, known)]
        if array.ndim != known.ndim or shapes[0] != shapes[1]:
            raise UsageError(
                f"{name} has an array of shape {array.shape}, which does not match the training "
                f"array of shape {known.shape}."
            )
        pair.append(array)
    counts = [array.shape[has_sets] for array, has_sets in zip(pair, stacked, strict=True)]
    if counts[0] != counts[1] or not counts[0]:
        raise UsageError(f"{name} has {counts[0]} rows of x and {counts[1]} of y.")
    labels = examples.labels if train.classes else None
    dataset = _from_arrays(pair[0], pair[1], slice(None), stacked, labels, options)
    if dataset.x.dtype != train.x.dtype:
        raise UsageError(f"{name} holds {dataset.x.dtype}, and the training rows {train.x.dtype}.")
    return dataset


def _weighty(weights: Any, rows: int) -> Any:
    """An index of the rows that count."""
    positive = np.True_ if weights is None else arrays.row_weights(weights, rows) > 0
    return slice(None) if positive.all() else positive


def _take(array: np.ndarray, rows: Any, stacked: bool) -> np.ndarray:
    return array[:, rows] if stacked else array[rows]
