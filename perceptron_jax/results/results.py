"""`Results`: the arrays of a sweep with their axes, whether just trained or loaded."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from perceptron_jax.errors import UsageError, choose
from perceptron_jax.names import COLUMNS, METRICS, STATUSES
from perceptron_jax.results.groups import REPEATS, Group, cell_index


class Timeline(NamedTuple):
    """When the curves were recorded, counted in a `unit` of "epoch" or "step"."""

    points: np.ndarray
    unit: str = "epoch"

    @property
    def units(self) -> str:
        return f"{self.unit}s"

    @property
    def run_column(self) -> str:
        """The name of the result that says how long each run trained."""
        return f"{self.unit}s_run"


class Scoring(NamedTuple):
    """How a sweep is judged.

    Attributes:
        name: of its score, such as accuracy. It is empty for an objective or an algorithm.
        rank_by: what orders its settings, as in `run_sweep`. It is empty if nothing does.
        worst: [folds, blocks], the held-out error that scores 0, where that is known.
        loss_axes: the settings that change what an objective's loss means, such as a temperature,
            if the loss ranks the runs only by default. It cannot choose among their values.
        draw_axes: the settings of the draws on which the runs are measured, such as their noise.
            Nothing chooses among their values, since the best would only be the easiest problem.
    """

    name: str
    rank_by: str
    worst: np.ndarray | None
    loss_axes: tuple[str, ...] = ()
    draw_axes: tuple[str, ...] = ()

    @property
    def sign(self) -> int:
        """1 if what ranks the settings is to be high, and −1 if low."""
        return -1 if self.rank_by == "loss" or self.rank_by.startswith("-") else 1


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The numbers of a sweep, which tables and figures are made from. `Runs` adds the rest.

    Attributes:
        axes: each axis's name and values.
        repeats: the data sets, seeds and folds that are held, whether or not they are axes.
        is_union: the sweep joined several grids.
        is_whole: nothing was left out by `sel`.
    """

    axes: dict[str, np.ndarray]
    timeline: Timeline
    repeats: dict[str, np.ndarray]
    groups: list[Group]
    scoring: Scoring
    is_union: bool = False
    is_whole: bool = True

    @property
    def epochs(self) -> np.ndarray | None:
        """The epochs at which the curves were recorded; None if the budget was in steps."""
        return self.timeline.points if self.timeline.unit == "epoch" else None

    @property
    def steps(self) -> np.ndarray | None:
        """The steps at which the curves were recorded; None if the budget was in epochs."""
        return self.timeline.points if self.timeline.unit == "step" else None

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each of `axes`."""
        return tuple(len(values) for values in self.axes.values())

    @property
    def status_code(self) -> np.ndarray:
        """Indices into `STATUSES`."""
        return self.array("status")

    @property
    def status(self) -> np.ndarray:
        """How each run ended: a name in `STATUSES`, or "skipped" for a cell that cannot exist."""
        return np.array([*STATUSES, "skipped"])[self.status_code]

    @property
    def params(self) -> Any:
        """The parameters of the model or the objective, or an algorithm's state.

        It is their own tree, with the axes of the sweep first in each leaf. If the sweep has
        several such trees, select one first.
        """
        return self.array("params")

    @property
    def curves(self) -> "Curves":
        """Each measurement along one more axis, as in `runs.curves.val_loss`.

        `epochs` or `steps` says when the points were recorded. A curve is NaN after its run
        diverged or was pruned.
        """
        return Curves(self)

    def __getattr__(self, name: str) -> Any:
        if "groups" in vars(self) and not name.startswith("_") and self.groups[0].names(name):
            return self.array(name)
        if name in METRICS:
            return None
        raise AttributeError(f"Runs has no attribute {name!r}")

    def axis(self, name: str) -> int:
        """The position of a named axis, as in `runs.train_score.mean(runs.axis("seed"))`."""
        return choose("axis", name, {name: place for place, name in enumerate(self.axes)})

    def sel(self, **values: Any) -> Self:
        """The runs at these values of their axes. One value drops its axis, and a list keeps it.

        Where grids were joined, the other axes lose the values that none of these runs has.
        """
        axes, repeats, groups = dict(self.axes), dict(self.repeats), self.groups
        for name, value in values.items():
            known = choose("axis", name, axes)
            places = np.array([_find(name, known, one) for one in np.ravel(value).tolist()], int)
            if len(set(places)) != len(places) or not len(places):
                raise UsageError(f"Select at least one value of {name}, and none twice.")
            if name in REPEATS:
                repeats[name] = known[places]
                groups = [group.take(1 + REPEATS.index(name), places) for group in groups]
            else:
                narrowed = (_narrow(g, name, known, places, np.ndim(value) > 0) for g in groups)
                if not (groups := [group for group in narrowed if len(group)]):
                    raise UsageError("No run has all these values; runs.table() lists the runs.")
            axes[name] = known[places]
            if np.ndim(value) == 0:
                del axes[name]
        for name in axes.keys() - values.keys() if self.is_union else ():
            if taken := [g.positions[name] for g in groups if name in g.positions]:
                places = np.unique(np.concatenate(taken))
                groups = [_narrow(g, name, axes[name], places, True) for g in groups]
                axes[name] = axes[name][places]
        is_whole = self.is_whole and not values
        return dataclasses.replace(
            self, axes=axes, repeats=repeats, groups=groups, is_whole=is_whole
        )

    @functools.cached_property
    def settings(self) -> dict[str, np.ndarray]:
        """A column for each setting, with a row for each combination that was trained."""
        names = [*COLUMNS, *(name for g in self.groups for name in (*g.positions, *g.constants))]
        return {
            name: _join([_column(self, g, name) for g in self.groups])
            for name in dict.fromkeys(names)
        }

    def table(self) -> dict[str, np.ndarray]:
        """A row for each run that was trained, as columns: `pandas.DataFrame(runs.table())`."""
        columns = self.columns()
        return {name: columns[name] for name in (*self.axes, "status", *self.scalars[1:])}

    def columns(self) -> dict[str, np.ndarray]:
        """The columns of `table`, with every setting whether or not it is an axis."""
        shape = (-1, *(len(self.repeats[name]) for name in REPEATS))
        blocks = {name: column.reshape(-1, 1, 1, 1) for name, column in self.settings.items()}
        blocks |= dict(zip(REPEATS, np.ix_(*(self.repeats[name] for name in REPEATS)), strict=True))
        blocks |= {name: self.rows(name).reshape(shape) for name in self.scalars}
        blocks["status"] = np.array(STATUSES, object)[blocks["status"]]
        whole = blocks["status"].shape
        return {name: np.broadcast_to(block, whole).reshape(-1) for name, block in blocks.items()}

    def to_xarray(self) -> Any:
        """The final values and the curves as an `xarray.Dataset`, which needs xarray."""
        import xarray

        variables = {name: (list(self.axes), self.array(name)) for name in self.scalars}
        variables["status"] = (list(self.axes), self.status)
        for name in self.groups[0].names("curves"):
            if name.count("/") == 1 and all(name in group.arrays for group in self.groups):
                array, label = self.array(name), f"{name.removeprefix('curves/')}_curve"
                own = [f"{label}_{place}" for place in range(array.ndim - len(self.axes) - 1)]
                variables[label] = ([*self.axes, self.timeline.unit, *own], array)
        return xarray.Dataset(variables, {**self.axes, self.timeline.unit: self.timeline.points})

    @property
    def scalars(self) -> list[str]:
        """The names of the results that are one number a run."""
        return [
            name
            for name in self.groups[0].arrays
            if "/" not in name and name != "params"
            if all(name in g.arrays and g.arrays[name].ndim == 4 for g in self.groups)
        ]

    @property
    def is_drawn(self) -> bool:
        """Whether the runs trained on fresh draws, so that `train_*` is measured on other ones."""
        return self.groups[0].facts.get("is_drawn", False)

    @property
    def subject(self) -> str:
        """The column that names what was trained: "objective", "algorithm" or "model"."""
        return next((name for name in ("objective", "algorithm") if name in self.settings), "model")

    @property
    def measures(self) -> list[str]:
        """The names of the losses, scores, metrics and probes that are one number a run."""
        return [name for name in self.scalars if name not in ("status", self.timeline.run_column)]

    def rows(self, name: str) -> np.ndarray:
        """A result as [settings, data sets, seeds, folds, ...], in the order of `settings`."""
        found = [group.arrays.get(name) for group in self.groups]
        if any(array is None or array.shape[1:] != found[0].shape[1:] for array in found):  # type: ignore[union-attr]
            raise UsageError(f"These runs do not all have one {name}. Select one model or method.")
        return _join(found)

    def by_setting(self, name: str) -> np.ndarray:
        """A result as [settings, seeds, folds, ...], with data sets counted as further folds."""
        array = np.moveaxis(self.rows(name), 1, 2)
        return array.reshape(*array.shape[:2], -1, *array.shape[4:])

    def setting(self, row: int) -> dict[str, Any]:
        """One row of `settings`, with None for a number that does not apply."""
        values = {name: column[row].item() for name, column in self.settings.items()}
        return {name: value if value == value else None for name, value in values.items()}

    def group_of(self, row: int) -> Group:
        """The runs of one row of `settings`."""
        for group in self.groups:
            if row < len(group):
                return group.take(0, slice(row, row + 1))
            row -= len(group)
        raise IndexError(row)

    def fact(self, name: str) -> np.ndarray:
        """One of the groups' facts, for each setting."""
        return np.repeat([g.facts[name] for g in self.groups], [len(g) for g in self.groups])

    def array(self, name: str) -> Any:
        """A result, or a tree of them, with an axis for each of `axes`."""
        first = self.groups[0]
        if any(group.names(name) != first.names(name) for group in self.groups):
            axis = self.subject
            raise UsageError(
                f"The {axis}s differ in their {name}. Select one: runs.sel({axis}=...)."
            )
        leaves = {leaf: self._spread(self.rows(leaf)) for leaf in first.names(name)}
        return first.rebuild(name, leaves)

    def _spread(self, rows: np.ndarray) -> np.ndarray:
        index, in_order = self._cells
        if not in_order:
            rows = rows[index]
            rows[index < 0] = {"f": np.nan, "i": -1}.get(rows.dtype.kind, 0)
        return rows.reshape(self.shape + rows.shape[4:])

    @functools.cached_property
    def _cells(self) -> tuple[np.ndarray, bool]:
        index = cell_index(self.axes, self.groups).ravel()
        return index, np.array_equal(index, np.arange(sum(map(len, self.groups))))


class Curves:
    """Histories by name, with an axis along the recorded points after those of the grid.

    The curve of a run that has come to rest stays level. After a run has diverged or been pruned,
    its curve is NaN.
    """

    def __init__(self, runs: Results) -> None:
        self._runs = runs

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name in self.keys():
            return self._runs.array(f"curves/{name}")
        if name in METRICS:
            return None
        raise AttributeError(f"There is no curve {name!r}")

    def __getitem__(self, name: str) -> Any:
        return getattr(self, choose("curve", name, {key: key for key in self.keys()}))

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def keys(self) -> list[str]:
        paths = self._runs.groups[0].names("curves")
        return list(dict.fromkeys(path.split("/")[1] for path in paths))

    def __repr__(self) -> str:
        return f"Curves({', '.join(self.keys())})"


def _column(runs: Results, group: Group, name: str) -> np.ndarray:
    """A setting that a group does not take shows a neutral value."""
    if name in group.positions:
        return runs.axes[name][group.positions[name]]
    neutral = COLUMNS.get(name, 0.0 if name == "weight_decay" else None)
    if neutral is None:
        others = runs.axes.get(name, [g.constants.get(name, 0) for g in runs.groups])
        neutral = np.nan if np.asarray(others).dtype.kind in "iuf" else "none"
    return np.broadcast_to(group.constants.get(name, neutral), len(group))


def _join(arrays: list[Any]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _find(name: str, axis: np.ndarray, value: Any) -> int:
    found = axis == (str(value) if axis.dtype.kind == "U" else value)
    if axis.dtype.kind == "f" and not found.any() and not isinstance(value, str):
        found = np.isclose(axis, value, rtol=1e-6, atol=0)
    if not found.any():
        raise UsageError(f"The axis {name} has no value {value}.")
    return int(found.argmax())


def _narrow(group: Group, name: str, axis: np.ndarray, places: np.ndarray, keeps: bool) -> Group:
    if name not in group.positions:
        return group
    renumbered = np.full(len(axis), -1)
    renumbered[places] = np.arange(len(places))
    group = group.take(0, renumbered[group.positions[name]] >= 0)
    positions, constants = dict(group.positions), dict(group.constants)
    if keeps:
        positions[name] = renumbered[positions[name]]
    else:
        del positions[name]
        constants[name] = axis[places[0]].item()
    return dataclasses.replace(group, positions=positions, constants=constants)
