"""The rows of an objective or an algorithm: any tree of arrays, to which nothing is done."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from perceptron_jax.core.batches import count_rows, is_nested_numbers
from perceptron_jax.engine.data import Data, split_rows, splits_of
from perceptron_jax.engine.devices import aligned
from perceptron_jax.errors import UsageError
from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.rows.folds import make_folds
from perceptron_jax.rows.foreign import is_frame
from perceptron_jax.sweep import arrays
from perceptron_jax.sweep.design import Arranged, Design, Partition
from perceptron_jax.sweep.examples import unnamed
from perceptron_jax.sweep.options import Options


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class TreeDesign(Design):
    """Every array holds the training rows, then any validation rows, and then any test rows.

    Attributes:
        table: what `data.load` gave, if the rows came from it.
    """

    x: Any
    y: Any
    table: Dataset | None = None

    @classmethod
    def make(cls, x: Any, y: Any, options: Options) -> "TreeDesign":
        table = x if isinstance(x, Dataset) else None
        if table is not None and y is not None:
            raise UsageError("What data.load gave has its own y.")
        train = _read("x", table or (x, y), options.dtype)
        others = [_read_like(train, name, options) for name in ("validation", "test")]
        counts: Any = [count_rows(each) if each else 0 for each in (train, *others)]
        labels, groups = _labels(train[1]), table.groups if table else None
        strata = np.zeros(counts[0]) if labels is None else labels
        partition = Partition.make(
            counts,
            arrays.given_folds(options.folds, counts[0], np.arange(counts[0]), strata, groups),
            lambda folds: make_folds(table or _flattened(*train), folds, options.split),
            options,
        )
        if given := [each for each in others if each]:
            train = jax.tree.map(lambda *each: aligned(np.concatenate(each)), train, *given)
        return cls(partition=partition, x=train[0], y=train[1], table=table)

    @property
    def name(self) -> str:
        return self.table.name if self.table else "arrays"

    @property
    def notes(self) -> tuple[str, ...]:
        return self.table.notes if self.table else ()

    @property
    def example(self) -> tuple[Any, Any]:
        return _row_shapes((self.x, self.y))

    def arrange(self, train_size: int | None, scale: str, options: Options) -> Arranged:
        fold_of_row, split = self.partition.with_test_rows(train_size), None
        if fold_of_row is not None:
            training = self.partition.training(train_size, options.seed_values(), _labels(self.y))
            split = split_rows(fold_of_row, training if train_size else None)
        splits = splits_of(fold_of_row)
        return Arranged(Data(self.x, self.y, split=split, splits=splits, dtype=options.dtype))


def _read(name: str, given: Any, dtype: str) -> tuple[Any, Any]:
    """Private copies of `(x, y)`, with floats in the working precision."""
    if isinstance(given, Dataset):
        if np.isnan(given.x).any() or given.weights is not None:
            raise UsageError(
                "This table has gaps or row weights, which only a sweep of a model deals with. "
                "Fill the gaps, and give an objective or an algorithm plain arrays."
            )
        given = given.x, given.y

    def copy(values: Any) -> np.ndarray:
        if is_frame(values):
            raise UsageError(
                f"{name} holds a data frame, and an objective or an algorithm takes arrays. Give "
                "frame.to_numpy(), a dict of its columns, or what data.load makes of it."
            )
        if isinstance(values, jax.Array) and jax.dtypes.issubdtype(
            values.dtype, jax.dtypes.prng_key
        ):
            raise UsageError(f"{name} holds keys. Give jax.random.key_data of them.")
        array = arrays.dense(name, values)
        if array.dtype.kind in "iub":
            return arrays.integers(name, array)
        if not jax.numpy.issubdtype(array.dtype, np.floating):
            raise UsageError(f"{name} holds {array.dtype}, and a batch can hold only real numbers.")
        return aligned(array, dtype)

    def is_array(node: Any) -> bool:
        return is_nested_numbers(node) or (is_frame(node) and not isinstance(node, Mapping))

    rows = jax.tree.map(copy, tuple(given), is_leaf=is_array)
    count_rows(rows)
    return rows


def _read_like(train: tuple[Any, Any], name: str, options: Options) -> tuple[Any, Any] | None:
    """The validation or test rows, which have the structure of a batch."""
    if (given := getattr(options, name)) is None:
        return None
    if train[1] is None:
        given = given, None
    elif not (isinstance(given, Dataset) or (isinstance(given, tuple | list) and len(given) == 2)):
        raise UsageError(f"{name} must be a pair (x, y).")
    rows = _read(name, given, options.dtype)
    if _row_shapes(rows) != _row_shapes(train):
        spell = functools.partial(jax.tree.map, lambda a: f"{a.dtype}{list(a.shape[1:])}")
        found, wanted = (spell(x if y is None else (x, y)) for x, y in (rows, train))
        raise UsageError(f"A row of {name} is {found}, where a training row is {wanted}.")
    return rows


def _row_shapes(rows: Any) -> Any:
    return jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape[1:], array.dtype), rows)


def _labels(y: Any) -> np.ndarray | None:
    """Class indices, if `y` is one whole number to a row and repeats as classes do."""
    if not (isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind in "iub"):
        return None
    classes, indices = np.unique(y, return_inverse=True)
    return indices if 2 * len(classes) <= len(y) else None


def _flattened(x: Any, y: Any) -> Dataset:
    """The rows as a table, so that folds keep copies together and balance `y`, as a model's do."""
    columns = [leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves(x)]
    features = np.concatenate(columns, 1, dtype=np.float32, casting="unsafe")
    rows, labels = np.arange(len(features)), _labels(y)
    if labels is not None:
        return unnamed(features, labels, rows, features.shape[1], tuple(map(str, set(labels))))
    target = y.reshape(len(y), -1)[:, 0] if isinstance(y, np.ndarray) else np.zeros(len(rows))
    return unnamed(features, target.astype(float), rows, features.shape[1], None)
