"""The rows of a model's sweep: their weights, and what each fold learns about scaling them."""

import dataclasses
from typing import Any

import jax
import numpy as np

from perceptron_jax.analysis import blocks
from perceptron_jax.core.supervised import Coding
from perceptron_jax.errors import UsageError, option
from perceptron_jax.learners import task
from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.rows.folds import make_folds
from perceptron_jax.rows.scaling import Scaling, balanced_weights, fit_robust, fit_scaling
from perceptron_jax.sweep.design import Arranged, Design, Partition, Preprocessing
from perceptron_jax.sweep.examples import Examples, as_table, joined, subset
from perceptron_jax.sweep.options import Options


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ModelDesign(Design):
    """Rows of features, each with a class, several labels, or numbers to predict.

    Attributes:
        dataset: the training rows, then any validation rows.
        weights: those by which they are trained and scored.
    """

    examples: Examples
    dataset: Dataset
    weights: np.ndarray | None
    dtype: str

    @classmethod
    def make(cls, examples: Examples, options: Options) -> "ModelDesign":
        train, stacked = examples.train, examples.stacked
        is_dealing = examples.fold_of_row is None and bool(options.folds)
        is_scaled = any(grid.scale != "none" for grid in options.each_grid)
        if any(stacked) and (is_dealing or is_scaled or options.class_weight != "none"):
            raise UsageError(
                "With an axis of data sets, scale and weigh the rows yourself, and give folds as "
                "an array."
            )
        counts: Any = [len(each.source_rows) if each else 0 for each in examples[:3]]
        partition = Partition.make(
            counts,
            examples.fold_of_row,
            lambda folds: make_folds(as_table(train), folds, options.split),
            options,
        )
        dataset = joined([train, examples.validation], stacked) if examples.validation else train
        return cls(
            partition=partition,
            examples=examples,
            dataset=dataset,
            weights=_weights(dataset, options, partition.fold_of_row),
            dtype=options.dtype,
        )

    @property
    def name(self) -> str:
        return self.dataset.name

    @property
    def notes(self) -> tuple[str, ...]:
        return self.dataset.notes

    @property
    def datasets(self) -> int | None:
        arrays = zip((self.dataset.x, self.dataset.y), self.examples.stacked, strict=True)
        return next((len(array) for array, has_sets in arrays if has_sets), None)

    @property
    def example(self) -> tuple[Any, Any]:
        (x_has, y_has), x, y = self.examples.stacked, self.dataset.x, self.dataset.y
        y_type = np.int32 if self.dataset.classes else self.dtype
        shaped = jax.ShapeDtypeStruct
        return shaped(x.shape[1 + x_has :], x.dtype), shaped(y.shape[1 + y_has :], y_type)

    @property
    def coding(self) -> Coding:
        return Coding(len(self.dataset.classes), self.example[1].size)

    def without_folds(self) -> "ModelDesign":
        """For refitting the winner on all the rows."""
        examples = self.examples._replace(test=None)
        return dataclasses.replace(
            self, examples=examples, partition=Partition(self.partition.rows)
        )

    def held_rows(self) -> tuple[Dataset, np.ndarray | None]:
        """The rows that are scored out of fold, or all if none is; and their weights."""
        if self.partition.fold_of_row is None:
            return self.dataset, self.weights
        held = self.partition.fold_of_row >= 0
        return subset(self.dataset, held), None if self.weights is None else self.weights[held]

    def worst_by_block(self) -> np.ndarray | None:
        """[folds, blocks]: the held-out error that scores 0."""
        if self.partition.held_out is None or self.datasets:
            return None
        return blocks.worst_by_block(*self.held_rows(), self.partition.held_out)

    def arrange(self, train_size: int | None, scale: str, options: Options) -> Arranged:
        dataset, partition, weights = self.dataset, self.partition, self.weights
        test, stacked = self.examples.test, self.examples.stacked
        fold_of_row, block_of_row = partition.with_test_rows(train_size), None
        if partition.held_out is not None and fold_of_row is not None and not self.datasets:
            block_of_row = np.zeros(len(fold_of_row), np.int32)
            block_of_row[fold_of_row >= 0] = blocks.assign_blocks(partition.held_out)
        # A subset keeps the classes in proportion, where each row has just one class.
        labels = dataset.y if dataset.classes and dataset.y.ndim == 1 else None
        training = partition.training(train_size, options.seed_values(), labels)

        scalings, standardise = None, scale != "none"
        if standardise or self.examples.is_table or partition.is_dealt:
            without_test = training and [mask[: partition.rows] for mask in training]
            scalings = _scalings(dataset, without_test, scale)
        needs_scaling = standardise or (scalings and _needs_mending(scalings, dataset, test))
        if test is not None:
            test = dataclasses.replace(test, weights=_weights(test, options))
            dataset = joined([dataclasses.replace(dataset, weights=weights), test], stacked)
            weights = dataset.weights
        made = task.arrange(
            dataset.x,
            dataset.y,
            classes=len(dataset.classes),
            dtype=options.dtype,
            stacked=stacked,
            weights=weights,
            folds=fold_of_row,
            training=training if train_size else None,
            scalings=scalings if needs_scaling else None,
            scale_target=standardise,
            blocks=block_of_row,
        )
        features: list[Any] = [*scalings] if scalings else [None] * made.folds
        each = zip(features, made.target_shift, made.target_scale, strict=True)
        learned = tuple(Preprocessing(own, shift, float(factor)) for own, shift, factor in each)
        return Arranged(made.data, made, learned)


def _scalings(
    dataset: Dataset, training: list[np.ndarray] | None, scale: str
) -> list[Scaling] | None:
    if dataset.x.dtype.kind != "f":
        return None
    x = dataset.x.reshape(len(dataset.x), -1)
    folds: list[Any] = [*training] if training else [None]
    if scale == "robust":
        return [fit_robust(x, own, dataset.schema.numeric, dataset.weights) for own in folds]
    return [fit_scaling(x, own, scale == "standard", dataset.weights) for own in folds]


def _needs_mending(scalings: list[Scaling], *datasets: Dataset | None) -> bool:
    """Unscaled rows can be read as they are, unless they have gaps or a fold drops a column."""
    has_gaps = any(dataset is not None and np.isnan(dataset.x.min()) for dataset in datasets)
    return has_gaps or not all(scaling.scale.all() for scaling in scalings)


def _weights(
    dataset: Dataset, options: Options, fold_of_row: np.ndarray | None = None
) -> np.ndarray | None:
    """Rows that are never held out are balanced among themselves, and so are the others."""
    if options.class_weight == "none":  # At most 1, so that float32 holds them.
        return None if dataset.weights is None else dataset.weights / dataset.weights.max()
    if not dataset.classes:
        raise UsageError(f"{option('class_weight')} needs classes, and this is regression.")
    if dataset.y.ndim > 1:
        raise UsageError(f"{option('class_weight')} needs one class to a row, not several labels.")
    is_held = np.zeros(len(dataset.y), bool) if fold_of_row is None else fold_of_row >= 0
    weights = np.empty(len(is_held))
    for rows in (part for part in (is_held, ~is_held) if part.any()):
        own = None if dataset.weights is None else dataset.weights[rows]
        weights[rows] = balanced_weights(dataset.y[rows], own)
    return weights
