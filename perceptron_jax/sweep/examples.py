"""From the arrays and frames that a caller gives to checked `Dataset`s."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.core.models import Perceptron
from perceptron_jax.engine.devices import aligned
from perceptron_jax.errors import UsageError, option, warn
from perceptron_jax.rows.dataset import Dataset, Feature, Schema
from perceptron_jax.rows.foreign import is_frame
from perceptron_jax.sweep import arrays
from perceptron_jax.sweep.options import Options
from perceptron_jax.tables.formats import frames
from perceptron_jax.tables.formats.arrays import with_target
from perceptron_jax.tables.reading.encoding import load_like
from perceptron_jax.tables.reading.loading import load
from perceptron_jax.tables.reading.table import Numbers, Text
from perceptron_jax.tables.winner.predictor import labels_from_names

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


def read(x: Any, y: Any, options: Options) -> Examples:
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
    elif is_table:
        train, labels, rows = _read_frame(x, y, options)
        train = dataclasses.replace(train, x=aligned(train.x))
        positions = train.source_rows - 1
    else:
        x, y = arrays.dense("x", x), arrays.targets(y)
        task = _task(y, options)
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
    fold_of_row = None
    if hasattr(options.folds, "get_n_splits"):
        fold_of_row = arrays.folds_of_splitter(
            options.folds, train.y[(0,) * stacked[1]], train.groups
        )
    elif np.ndim(options.folds):
        fold_of_row = arrays.folds(options.folds, rows, positions)
    return examples._replace(
        validation=_read_like(examples, "validation", options),
        test=_read_like(examples, "test", options),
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


def _task(y: np.ndarray, options: Options) -> str:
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


def _read_frame(x: Any, y: Any, options: Options) -> tuple[Dataset, np.ndarray, int]:
    """The rows as the reader decides, the user's own labels, and how many rows the frame has."""
    given = frames.columns_of(x)
    table = frames.read_frame("table", x, given)
    if isinstance(y, str):
        target = table.find(y, "y")
        y = list(given.values())[target]
    elif np.ndim(values := arrays.dense("y", y)) != 1 or len(values) != len(table):
        raise UsageError(
            f"y must have one value for each row of the frame; its shape is {values.shape}. For a "
            "target of several numbers, give x as an array."
        )
    else:
        target, table = len(given), with_target(table, y, str(getattr(y, "name", None) or "y"))
    rows, column = len(table), table.columns[target]
    task = _task(
        column.present() if isinstance(column, Numbers) else np.array(column.levels), options
    )
    if task == "classification" and isinstance(column, Text):
        # The labels are given back as predictions, so none is merged or taken for a gap.
        columns = list(table.columns)
        columns[target] = dataclasses.replace(column, origin="categories")
        table = dataclasses.replace(table, columns=columns)
    if options.weights is not None:
        table = table.drop(arrays.row_weights(options.weights, rows) == 0)
    dataset = load(table, target=target, task=task, dtype=options.dtype, **options.reading)
    if len(dataset.y) < len(table):
        warn(f"{dataset.notes[0]} The frame has {rows:,} rows.")
    first_rows = np.unique(dataset.y, return_index=True)[1][: len(dataset.classes)]
    return dataset, arrays.targets(arrays.dense("y", y)[dataset.source_rows[first_rows] - 1]), rows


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
    names = tuple(f"x{j + 1}" for j in range(x[(0,) * (1 + stacked[0])].size))
    classes = None if labels is None else tuple(map(_class_name, labels.tolist()))
    schema = Schema((*names, "y"), False, tuple(map(Feature, names)), Feature("y", classes))
    known = (schema.task, schema.classes, names, "y")
    return Dataset("arrays", x, y, *known, None, None, rows + 1, schema, (), sha256="")


def _class_name(label: Any) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def _read_like(examples: Examples, name: str, options: Options) -> Dataset | None:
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
        x, y = given
        if isinstance(y, str) and y != train.target_name:
            if y not in (columns := frames.columns_of(x) if is_frame(x) else {}):
                raise UsageError(f"The data frame has no column {y!r}.")
            y = columns[y]
        dataset = load_like(train.schema, x if isinstance(y, str) else (x, y), options.dtype)
        for note in dataset.notes[1:]:
            warn(f"{name}: {note}")
        return dataset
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
