"""Checks of a caller's arrays, each of which names what is wrong."""

from typing import Any

import numpy as np

from perceptron_jax.engine.data import NEVER_HELD_OUT
from perceptron_jax.engine.devices import aligned
from perceptron_jax.errors import UsageError, naming, option
from perceptron_jax.rows import foreign
from perceptron_jax.rows.limits import check_column_resolution


def dense(name: str, values: Any) -> np.ndarray:
    if hasattr(values, "toarray") or hasattr(values, "todense"):
        raise UsageError(f"{name} is a sparse matrix. Make it dense with its toarray().")
    if np.ma.is_masked(values):
        raise UsageError(f"{name} is a masked array. Fill its gaps, or leave those rows out.")
    return foreign.to_numpy(values, name)


def targets(values: Any) -> np.ndarray:
    """Labels or numbers, none of them missing."""
    y = dense("y", values)
    if y.dtype.kind in "OmM":
        items = y.ravel().tolist()
        for row, item in enumerate(items):
            if foreign.is_null(item):
                raise UsageError(
                    f"y[{row}] is missing ({item}). Fill it in, or leave that row out."
                )
        y = np.array(items).reshape(y.shape) if y.dtype.kind == "O" else y
    if y.dtype.kind == "f":
        _check_finite("y", y)
    return y


def are_labels(x: tuple[int, ...], y: np.ndarray, datasets: bool | None) -> bool:
    """Whether `y` holds several labels of 0 and 1 for each row of an array of shape `x`.

    Where the shapes could also mean data sets they do, unless `datasets` is False.
    """
    fits = y.ndim == 2 and len(x) >= 2 and len(y) == x[0] and y.shape[1] > 1
    if not fits or datasets or (datasets is None and y.shape[1] in x[: 1 + (len(x) > 2)]):
        return False
    return y.dtype.kind in "biuf" and bool(np.isin(y, (0, 1)).all())


def find_stacked(
    x: tuple[int, ...], y: tuple[int, ...], regression: bool, datasets: bool | None
) -> tuple[bool, bool]:
    """Whether arrays of these shapes have a first axis of data sets. It is never a guess."""
    if len(x) < 2 or 0 in x:
        raise UsageError(f"x must be [rows, features] and not empty; its shape is {x}.")

    def fits(x_has: bool, y_has: bool) -> bool:
        own_x, own_y = x[x_has:], y[y_has:]
        is_target = len(own_y) == 1 or (len(own_y) == 2 and regression)
        same_sets = x[0] == y[0] if x_has and y_has and y else True
        return len(own_x) >= 2 and is_target and own_x[0] == own_y[0] and same_sets

    readings = [(a, b) for a in (False, True) for b in (False, True) if fits(a, b)]
    readings = [reading for reading in readings if datasets in (None, any(reading))]
    if not readings:
        raise UsageError(
            f"x has shape {x} and y has shape {y}, but y must have one value for each row of x. "
            "Flatten a column with y.ravel(), and write several labels to a row as 0 and 1."
        )
    if len({any(reading) for reading in readings}) > 1:
        raise UsageError(
            f"With x of shape {x} and y of shape {y}, the first axis could be rows or data sets. "
            f"Say which: {option('datasets', False)} or {option('datasets', True)}."
        )
    if len(readings) > 1 and (True, True) not in readings:
        raise UsageError("x or y could hold the data sets. Give both a first axis of them.")
    return readings[-1]


def features(x: np.ndarray, dtype: str, as_floats: bool) -> np.ndarray:
    """A private copy, with floats in the working precision and integers as JAX holds them."""
    if x.dtype.kind in "USMmc":
        raise UsageError(
            f"x holds {x.dtype}, not real numbers. Give text and dates in a data frame."
        )
    if x.dtype.kind in "iub" and not as_floats:
        return integers("x", x)
    try:
        with np.errstate(over="ignore"):
            x = aligned(x, dtype)
    except (TypeError, ValueError) as error:
        raise UsageError(f"x must hold numbers ({error}). Give text in a data frame.") from None
    _check_finite("x", x)
    return x


def integers(name: str, array: np.ndarray) -> np.ndarray:
    """A private copy of integers or Booleans, in at most the 32 bits that JAX holds by default."""
    narrow = np.dtype(f"{array.dtype.kind}{min(array.itemsize, 4)}")
    if narrow != array.dtype and not np.array_equal(array, array.astype(narrow)):
        raise UsageError(f"{name} holds integers of over 32 bits. Give floats, or smaller tokens.")
    return aligned(array, narrow)


def check_resolution(x: np.ndarray, dtype: str, is_scaled: bool) -> None:
    """Refuse a feature of `x` [rows, ...] whose variation is lost in rounding, as a table's is."""
    if x.dtype.kind not in "iuf" or np.can_cast(x.dtype, dtype):
        return
    columns = x.reshape(len(x), -1)
    # A sample clears nearly every feature. The others are read whole.
    sample = columns[:: -(-len(x) // 64)].astype(float)
    size, span = np.fmax.reduce(np.abs(sample)), np.fmax.reduce(sample) - np.fmin.reduce(sample)
    for j in np.flatnonzero(span < 1e-4 * size):
        # What float64 itself rounds is no variation, and a slight one matters only once scaled up.
        least = 1e-12 * size[j] if is_scaled else 1e-3
        check_column_resolution(f"Feature {j} of x", columns[:, j], dtype, least)


def numbers(y: np.ndarray, dtype: str) -> np.ndarray:
    if y.dtype.kind not in "biuf":
        raise UsageError(
            f"Regression needs numbers, and y holds labels. Use {option('task', 'classification')}."
        )
    with np.errstate(over="ignore"):
        _check_finite("y", y.astype(dtype))
    return y.astype(float)


def classes_of(y: np.ndarray) -> np.ndarray:
    classes = np.unique(y)
    if len(classes) < 2:
        raise UsageError(f"y has one class only ({classes[0]}), so there is nothing to separate.")
    if y.dtype.kind == "f" and (classes % 1).any():
        raise UsageError("y holds fractions, which are not classes. For regression use mse.")
    return classes


def class_indices(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    indices = np.minimum(np.searchsorted(classes, y), len(classes) - 1)
    if (unknown := classes[indices] != y).any():
        raise UsageError(f"{y[unknown][0].item()!r} is not a class of the training rows.")
    return indices.astype(np.int32)


def row_weights(values: Any, rows: int) -> np.ndarray:
    weights = _per_row("weights", values, rows).astype(float)
    _check_finite("weights", weights)
    if weights.min() < 0 or not weights.any():
        raise UsageError("Row weights must not be negative, nor all zero.")
    return weights


def given_folds(
    given: Any, rows: int, kept: np.ndarray, y: np.ndarray, groups: np.ndarray | None
) -> np.ndarray | None:
    """The fold of each of the `kept` rows, from an array or a splitter; None for a mere count."""
    if hasattr(given, "get_n_splits"):
        return _folds_of_splitter(given, y, groups)
    return _folds(given, rows, kept) if np.ndim(given) else None


def _folds(values: Any, rows: int, kept: np.ndarray) -> np.ndarray:
    """The fold that holds out each of the `kept` rows."""
    fold_of_row = _per_row("folds", values, rows)
    if fold_of_row.dtype.kind == "b":
        raise UsageError(
            "folds takes fold numbers, not a mask. To hold out the rows of a mask, give "
            "folds=np.where(mask, 0, -1), or use validation= or test=."
        )
    fold_of_row = fold_of_row[kept]
    found = np.unique(fold_of_row[fold_of_row != NEVER_HELD_OUT])
    if not len(found) or not np.array_equal(found, np.arange(len(found))):
        raise UsageError(
            "folds must number the folds 0, 1, 2, ... with -1 for 'never held out', and each "
            "needs a row of positive weight."
        )
    return fold_of_row.astype(np.int32)


def _folds_of_splitter(splitter: Any, y: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The fold that holds out each row, from a splitter of scikit-learn such as `KFold`."""
    fold_of_row, rows = np.full(len(y), NEVER_HELD_OUT, np.int32), np.zeros((len(y), 1))
    with naming(f"folds={type(splitter).__name__}"):
        for fold, (train, held) in enumerate(splitter.split(rows, y, groups)):
            if len(train) + len(held) != len(y) or (fold_of_row[held] >= 0).any():
                raise UsageError(
                    f"Each fold trains on all the rows that it does not hold out, and no row is "
                    f"held out twice, so {type(splitter).__name__} does not fit. Give a number of "
                    f"folds, with {option('split', 'time')} for blocks of time."
                )
            fold_of_row[held] = fold
    return fold_of_row


def _per_row(name: str, values: Any, rows: int) -> np.ndarray:
    array = dense(name, values)
    if array.shape != (rows,):
        raise UsageError(f"{name} must have one value for each of {rows} rows, not {array.shape}.")
    return array


def _check_finite(name: str, array: np.ndarray) -> None:
    flat = array.reshape(-1)
    with np.errstate(all="ignore"):
        # One quick pass with no temporary array clears nearly all data.
        if np.isfinite(np.einsum("i->", flat)) or np.isfinite(flat).all():
            return
    place = np.unravel_index(np.isfinite(flat).argmin(), array.shape)
    raise UsageError(
        f"{name}[{', '.join(map(str, place))}] is {array[place]} in {array.dtype}. "
        "Fill it in, or leave that row out."
    )
