"""What reading a table gives: its arrays, and the decisions that read new rows the same way."""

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
    """A source column that the model uses."""

    name: str
    categories: tuple[str, ...] | None = None  # The labels of one-hot columns; None for numbers.
    style: str = PLAIN  # How the column wrote 1234.5, which settles 1,234 in new rows.
    lenient: bool = False  # A cell that is no number is a gap rather than an error.
    unit: str | None = None  # Such as % or $. Unlike None, "" allows the negatives (5) and 5-.
    pooled: bool = False  # Every label outside `categories` shares a column, `NAME (other)`.
    gaps: bool = False  # A last column, `NAME (missing)`, marks gaps. Else they are NaN throughout.

    @property
    def encoded_names(self) -> tuple[str, ...]:
        """The names of this feature's columns in `x`."""
        names = [f"{self.name}={category}" for category in self.categories or ()]
        extras = [f"{self.name} (other)"] * self.pooled + [f"{self.name} (missing)"] * self.gaps
        return (*([self.name] if self.categories is None else names), *extras)


@dataclass(frozen=True)
class Schema:
    """How a table becomes `x` and `y`."""

    columns: tuple[str, ...]  # Every column of the source in order, for files without a header.
    has_header: bool  # The source named those columns.
    features: tuple[Feature, ...]  # The columns that make up `x`, in order.
    target: Feature  # Its categories are the classes.
    weight: str | None = None  # The column of row weights.
    match_case: bool = False  # Labels that differ only by case are different labels.
    keep_na: bool = False  # NA and the like are labels rather than gaps.
    ticks_per_second: int = 1  # How `x` counts a duration; 0 for as its source stores it.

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
        """The positions in `x` of the numbers, which are not indicators."""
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
    """Features and a target, with the record of where they came from."""

    name: str  # The built-in name, or the file's name without its folder.
    x: np.ndarray = field(repr=False)  # C-contiguous [rows, features] in raw units; NaN for gaps.
    y: np.ndarray = field(repr=False)  # [rows] of int32 class indices, or of float64 targets.
    task: Task
    classes: tuple[str, ...]  # The user's labels by class index; of two, the second is positive.
    feature_names: tuple[str, ...] = field(repr=False)  # One per column of `x`, such as `Sex=male`.
    target_name: str
    weights: np.ndarray | None = field(repr=False)  # [rows] of float64.
    groups: np.ndarray | None = field(repr=False)  # [rows] of codes, equal for related rows.
    source_rows: np.ndarray = field(repr=False)  # Each row's number in the source, from 1.
    schema: Schema = field(repr=False)  # The decisions that read new rows the same way.
    notes: tuple[str, ...]  # A few lines for a person, on what was read and decided.
    sha256: str = field(repr=False)  # Of the decoded values, whatever the format and `dtype`.
    toy: bool = False  # A four-row teaching table, which is neither scaled nor folded.
    times: np.ndarray | None = field(default=None, repr=False)  # [rows], lowest for the earliest.
    time_name: str | None = None  # The column that those come from.
    # [rows], equal for rows of one date, even where the dates are not in order.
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
