"""Several grids as one sweep, whose axes hold the values of them all."""

import itertools

import numpy as np

from perceptron_jax.errors import UsageError
from perceptron_jax.learners.parts import COMMON_SETTINGS
from perceptron_jax.names import COLUMNS
from perceptron_jax.sweep import routing, settings, variants
from perceptron_jax.sweep.options import READER_KEYWORDS, Options
from perceptron_jax.sweep.variants import Designs, Expansion, Variant


def expand_grids(options: Options, designs: Designs) -> Expansion:
    """A setting is an axis if some grid gives a list of it, or if the grids differ in it."""
    routing.check_unambiguous(options)
    parts = [variants.expand(grid, designs) for grid in options.each_grid]
    _check_used(options, parts)
    listed = {name for grid in options.each_grid for name in settings.listed(grid)}
    found = [(part.axes, variant) for part in parts for variant in part.variants]
    if len(parts) == 1:
        values = parts[0].axes
    else:
        _check_labels(options)
        given = {name for _, variant in found for name in variant.places}
        found = [
            _with_defaults(part, variant, given) for part in parts for variant in part.variants
        ]
        labels: dict[str, list[np.ndarray]] = {name: [] for part in parts for name in part.axes}
        for axes, variant in found:
            for name, places in variant.places.items():
                labels[name].append(axes[name][places])
        joined = {name: np.concatenate(each) for name, each in labels.items() if each}
        values = {n: a[np.sort(np.unique(a, return_index=True)[1])] for n, a in joined.items()}
    whole = {name: axis for name, axis in values.items() if name in listed or len(axis) > 1}

    def among(name: str, own: np.ndarray, places: np.ndarray) -> np.ndarray:
        if own is whole[name]:
            return places
        order = np.argsort(whole[name])
        return order[np.searchsorted(whole[name], own[places], sorter=order)]

    merged = []
    for axes, variant in found:
        moved = {n: among(n, axes[n], p) for n, p in variant.places.items() if n in whole}
        constants = {n: v for n, v in variant.constants.items() if n != "schedule" or n in whole}
        merged.append(variant._replace(places=moved, constants=constants))
    if len(parts) > 1:
        _check_apart(merged)
    return Expansion(whole, merged, [note for part in parts for note in part.notes])


def _with_defaults(
    grid: Expansion, variant: Variant, given: set[str]
) -> tuple[dict[str, np.ndarray], Variant]:
    """A grid that leaves out a penalty, say, has its default value, and not every other grid's."""
    defaults = {name: COLUMNS[name] for name in ("l2", "l1", "init_scale")} | {"weight_decay": 0.0}
    omitted = {
        name: np.array([variant.constants.get(name, default)], float)
        for name, default in defaults.items()
        if name in given and not any(name in other.places for other in grid.variants)
    }
    places = variant.places | dict.fromkeys(omitted, np.zeros(1, int))
    return grid.axes | omitted, variant._replace(places=places)


def _check_used(options: Options, parts: list[Expansion]) -> None:
    given = {name for grid in options.each_grid for name in grid.settings}
    used = {route.setting for p in parts for v in p.variants for route in v.learner.parts.routes}
    if options.kind != "algorithm":
        used |= {*COMMON_SETTINGS}
    elif any(grid.learning_rate is not None for grid in options.each_grid):
        given.add("learning_rate")
    if unused := given - used:
        owner, _, parameter = (name := min(unused)).rpartition("__")
        if name in READER_KEYWORDS:
            raise UsageError(
                f"{name} is for reading a data frame. Give one, or pass it to data.load."
            )
        if owner and parameter in (*COMMON_SETTINGS, "learning_rate"):
            raise UsageError(
                f"{name} reaches nothing, since the sweep itself applies {parameter}. For a value "
                f"that only {owner} has, sweep it apart, or give it a grid of its own in grids=."
            )
        own = "model, method" if options.kind == "method" else options.kind
        if owner:
            raise UsageError(
                f"{name} reaches nothing: no {own}, optimizer, metric or probe called "
                f"{owner} has a parameter {parameter}."
            )
        if options.kind != "method":
            raise UsageError(
                f"{name} reaches nothing: no function of this {own} or sweep names it."
            )
        raise UsageError(
            f"{name} is neither an option of a sweep nor a parameter of its optimizer, loss, "
            "model or probes."
        )


def _check_labels(options: Options) -> None:
    known: dict[tuple[str, str], object] = {}
    for grid in options.each_grid:
        for kind, each in grid.parts.items():
            for label, value in zip(each.labels, each.values, strict=True):
                if known.setdefault((kind, label), value) != value:
                    raise UsageError(
                        f"Two grids have different values of {kind} that are both called {label}. "
                        f"Name them, as in {kind}={{'first': ...}}."
                    )


def _check_apart(variants: list[Variant]) -> None:
    """Two variants in one cell would hide each other's results."""
    for one, other in itertools.combinations((variant.places for variant in variants), 2):
        if all(np.isin(one[name], other[name]).any() for name in one.keys() & other.keys()):
            raise UsageError(
                "Two grids have a setting that no axis tells apart; scale and keep are not axes. "
                "Remove one, or name each grid's model, as in model={'scaled': pj.Perceptron()}."
            )
