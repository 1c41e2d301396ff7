"""The decisions made about a table, kept so that new rows are read the same way."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from perceptron_jax.data import cells

Task = Literal["classification", "regression"]


@dataclass(frozen=True)
class Feature:
    """A source column that the model uses.

    Attributes:
        name: The column's name.
        categories: The labels that become one-hot columns, or None for numbers.
        style: How the column wrote 1234.5, which settles cells such as 1,234 in new rows.
        lenient: Whether a cell that is no number is a gap rather than an error.
    """

    name: str
    categories: tuple[str, ...] | None = None
    style: str = cells.PLAIN
    lenient: bool = False

    @property
    def encoded_names(self) -> tuple[str, ...]:
        """The names of this feature's columns in `x`."""
        if self.categories is None:
            return (self.name,)
        return tuple(f"{self.name}={category}" for category in self.categories)


@dataclass(frozen=True)
class Schema:
    """How a table becomes `x` and `y`.

    Attributes:
        columns: Every column of the source in order, for files that have no header.
        has_header: Whether the source named those columns.
        features: The columns that make up `x`, in order.
        target: The column that makes up `y`. Its categories are the classes.
        weight: The column of row weights, if any.
        match_case: Whether labels that differ only by case are different labels.
    """

    columns: tuple[str, ...]
    has_header: bool
    features: tuple[Feature, ...]
    target: Feature
    weight: str | None = None
    match_case: bool = False

    @property
    def task(self) -> Task:
        """Whether the target is a class or a number."""
        return "regression" if self.target.categories is None else "classification"

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels in order of class index; empty in regression."""
        return self.target.categories or ()

    @property
    def target_name(self) -> str:
        """The name of the target column."""
        return self.target.name

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of the columns of `x`."""
        return tuple(name for feature in self.features for name in feature.encoded_names)

    def to_json(self) -> dict[str, Any]:
        """The schema as plain data for `json.dump`."""
        return {
            "columns": list(self.columns),
            "has_header": self.has_header,
            "features": [_feature_to_json(feature) for feature in self.features],
            "target": _feature_to_json(self.target),
            "weight": self.weight,
            "match_case": self.match_case,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Schema":
        """The inverse of `to_json`."""
        return cls(
            columns=tuple(data["columns"]),
            has_header=data["has_header"],
            features=tuple(_feature_from_json(feature) for feature in data["features"]),
            target=_feature_from_json(data["target"]),
            weight=data["weight"],
            match_case=data["match_case"],
        )


def _feature_to_json(feature: Feature) -> dict[str, Any]:
    """The fields that differ from their defaults."""
    return {
        field.name: list(value) if isinstance(value, tuple) else value
        for field in dataclasses.fields(feature)
        if (value := getattr(feature, field.name)) != field.default
    }


def _feature_from_json(data: dict[str, Any]) -> Feature:
    categories = tuple(data["categories"]) if "categories" in data else None
    return Feature(**{**data, "categories": categories})
