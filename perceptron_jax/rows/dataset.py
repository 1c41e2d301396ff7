"""`Dataset`, the arrays read from a table, and `Schema`, which reads new rows the same way."""

import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Task = Literal["classification", "regression"]
# The style of a column whose numbers have a decimal point and no separator of thousands.
PLAIN = "1234.5"


@dataclass(frozen=True)
class Feature:
    """A column of the source that the model uses, and how it is encoded as columns of `x`.

    Attributes:
        name: the column's name in the source.
        categories: the labels that each get a one-hot column, or None for a numeric column.
        style: how the column writes numbers, shown by an example: "1234.5", "1234,5", "1,234.5" or
            "1.234,5". It decides how an ambiguous cell such as 1,234 is read in new rows.
        lenient: whether a cell that is not a number is read as missing, instead of being an error.
        unit: the unit that is stripped from each number, such as "%" or "$". It is None for plain
            numbers, and "" for numbers that have no unit but may write -5 as (5) or 5-.
        pooled: whether all labels outside `categories` share one more column, `NAME (other)`.
        gaps: whether a last column, `NAME (missing)`, marks the missing values. Without it, a
            missing value is NaN in all of the feature's columns.
    """

    name: str
    categories: tuple[str, ...] | None = None
    style: str = PLAIN
    lenient: bool = False
    unit: str | None = None
    pooled: bool = False
    gaps: bool = False

    @property
    def encoded_names(self) -> tuple[str, ...]:
        """The names of this feature's columns in `x`."""
        names = [f"{self.name}={category}" for category in self.categories or ()]
        extras = [f"{self.name} (other)"] * self.pooled + [f"{self.name} (missing)"] * self.gaps
        return (*([self.name] if self.categories is None else names), *extras)


@dataclass(frozen=True)
class Schema:
    """The decisions that turned a table into `x` and `y`.

    `encode` and `load_like` take a schema, and read new rows by the same decisions.

    Attributes:
        columns: the name of every column of the source, in order. A file without a header is
            matched against them by position.
        has_header: whether the source named its columns.
        features: the columns that make up `x`, in order.
        target: the column to predict. In classification its `categories` are the classes.
        weight: the name of the column of row weights, if there is one.
        match_case: whether labels that differ only by case are different labels.
        keep_na: whether NA, N/A, null and ? are labels, instead of missing values.
        ticks_per_second: the unit of durations in `x`, where 1 means seconds. Results saved in
            older formats have 10**9 for nanoseconds, or 0 for the unit that the source stores.
    """

    columns: tuple[str, ...]
    has_header: bool
    features: tuple[Feature, ...]
    target: Feature
    weight: str | None = None
    match_case: bool = False
    keep_na: bool = False
    ticks_per_second: int = 1

    @property
    def task(self) -> Task:
        """Whether the target is a class or a number."""
        return "regression" if self.target.categories is None else "classification"

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels in order of class index; empty in regression."""
        return self.target.categories or ()

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the columns of `x`."""
        return tuple(name for feature in self.features for name in feature.encoded_names)

    @property
    def spans(self) -> list[tuple[Feature, slice]]:
        """Each feature, with its columns of `x`."""
        edges = itertools.accumulate((len(f.encoded_names) for f in self.features), initial=0)
        spans = itertools.starmap(slice, itertools.pairwise(edges))
        return list(zip(self.features, spans, strict=True))

    @property
    def numeric(self) -> list[int]:
        """The positions in `x` of the numeric features, which excludes indicator columns."""
        return [span.start for feature, span in self.spans if feature.categories is None]

    def to_json(self) -> dict[str, Any]:
        """The schema as plain data for `json.dump`."""
        return json.loads(json.dumps(vars(self), default=_feature_to_json))

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Schema":
        """The inverse of `to_json`."""
        features = tuple(_feature_from_json(feature) for feature in data["features"])
        parts = {"columns": tuple(data["columns"]), "target": _feature_from_json(data["target"])}
        return cls(**{**data, **parts, "features": features})


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and a target as arrays, with a record of where they came from.

    `load` and `load_like` return one, and `run_sweep` accepts one in place of `x` and `y`.

    Attributes:
        name: the built-in name, or the file's name without its folder.
        x: the features, a C-contiguous array [rows, features]. They are not scaled, and a missing
            value is NaN.
        y: the target [rows], as int32 class indices or as float64 values.
        task: "classification" or "regression".
        classes: the labels in order of class index, and empty in regression. Of two classes, the
            second is the positive one.
        feature_names: a name for each column of `x`, such as `Age` or `Sex=male`.
        target_name: the name of the target column.
        weights: a float64 weight for each row, or None.
        groups: an integer for each row, equal for rows that must share a fold, or None.
        source_rows: each row's number in the source, counting data rows from 1.
        schema: the decisions needed to read new rows the same way.
        notes: a few sentences that tell a person what was read and decided.
        sha256: a digest of the decoded values, which depends on neither the file format nor the
            `dtype` of `x`.
        toy: whether this is a built-in four-row teaching table, which is never scaled or split into
            folds.
        times: a number for each row that is lowest for the earliest, or None if the rows have no
            known order in time.
        time_name: the name of the column that `times` comes from.
        moments: a number for each row, equal for rows of the same date, or None if there are no
            dates. Unlike `times`, it is set even if the dates are out of order. Identical rows with
            different dates are not treated as copies when folds are made.
    """

    name: str
    x: np.ndarray = field(repr=False)
    y: np.ndarray = field(repr=False)
    task: Task
    classes: tuple[str, ...]
    feature_names: tuple[str, ...] = field(repr=False)
    target_name: str
    weights: np.ndarray | None = field(repr=False)
    groups: np.ndarray | None = field(repr=False)
    source_rows: np.ndarray = field(repr=False)
    schema: Schema = field(repr=False)
    notes: tuple[str, ...]
    sha256: str = field(repr=False)
    toy: bool = False
    times: np.ndarray | None = field(default=None, repr=False)
    time_name: str | None = None
    moments: np.ndarray | None = field(default=None, repr=False)


def labels_from_names(names: Sequence[str]) -> np.ndarray:
    """A file's labels: as integers if that is how all of them were written."""
    are_integers = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in names)
    return np.array([int(name) if are_integers else name for name in names])


def _feature_to_json(feature: Feature) -> dict[str, Any]:
    """The fields that differ from their defaults."""
    return {k: value for k, value in vars(feature).items() if value != getattr(Feature, k, None)}


def _feature_from_json(data: dict[str, Any]) -> Feature:
    categories = tuple(data["categories"]) if "categories" in data else None
    return Feature(**{**data, "categories": categories})
