"""`Runs`, the one result of a sweep, whether it was just trained or was loaded from a folder."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from perceptron_jax.errors import UsageError, choose
from perceptron_jax.names import COLUMNS, METRICS, STATUSES
from perceptron_jax.report.text import terminal
from perceptron_jax.results.groups import REPEATS, Group, cell_index

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from perceptron_jax.api.store.loading import Saved
    from perceptron_jax.report.comparison import Comparison
    from perceptron_jax.sweep.training import Sweep
    from perceptron_jax.tables.winner.predictor import Predictor


class Findings(NamedTuple):
    """What is concluded from the runs. With no winner there is no predictor."""

    summary: dict[str, Any]
    predictor: "Predictor | None"
    out_of_fold: dict[str, np.ndarray] | None
    view: dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Runs:
    """The runs of a sweep. Every array starts with one axis for each of `axes`, in that order.

    `train_loss`, `train_score`, `val_*`, `test_*` and each probe are attributes, measured on the
    final weights. A score is accuracy, or R² in regression. Losses are means without the penalty.
    A cell that cannot exist, such as the trick with a hidden layer, is NaN and `skipped`.

    Attributes:
        axes: each axis's name and values.
        epochs: when the curves were recorded.
        repeats: the data sets, seeds and folds that are held, whether or not they are axes.
        source: the plan that was trained, or the folder that was loaded.
        is_whole: nothing was left out by `sel`.
    """

    axes: dict[str, np.ndarray]
    epochs: np.ndarray
    repeats: dict[str, np.ndarray]
    groups: list[Group]
    source: "Sweep | Saved"
    is_whole: bool = True

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.axes.values())

    @property
    def classes(self) -> np.ndarray:
        """Your labels, in the order of the model's outputs; empty in regression."""
        return self.source.classes

    @property
    def notes(self) -> list[str]:
        """What the reader decided about a table, and what the sweep left out."""
        return self.source.all_notes

    @property
    def status_code(self) -> np.ndarray:
        """Indices into `STATUSES`."""
        return self.array("status")

    @property
    def status(self) -> np.ndarray:
        return np.array([*STATUSES, "skipped"])[self.status_code]

    @property
    def params(self) -> Any:
        """The model's own tree. With several models, select one first."""
        return self.array("params")

    @property
    def curves(self) -> "Curves":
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

    def sel(self, **values: Any) -> "Runs":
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
        for name in axes.keys() - values.keys() if self.source.is_union else ():
            if taken := [g.positions[name] for g in groups if name in g.positions]:
                places = np.unique(np.concatenate(taken))
                groups = [_narrow(g, name, axes[name], places, True) for g in groups]
                axes[name] = axes[name][places]
        return Runs(axes, self.epochs, repeats, groups, self.source, self.is_whole and not values)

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
        """`table`, with every setting whether or not it is an axis."""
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
            if name.count("/") == 1:
                array, label = self.array(name), f"{name.removeprefix('curves/')}_curve"
                own = [f"{label}_{place}" for place in range(array.ndim - len(self.axes) - 1)]
                variables[label] = ([*self.axes, "epoch", *own], array)
        return xarray.Dataset(variables, {**self.axes, "epoch": self.epochs})

    @functools.cached_property
    def findings(self) -> Findings:
        return self.source.conclude(self)

    @property
    def best(self) -> dict[str, Any] | None:
        """The winner, as in `summary.json`; None if runs diverged at every setting.

        With folds, the first use refits it on all the rows.
        """
        return self.findings.summary["best"]

    def predict(self, x: Any) -> np.ndarray:
        """The winner's predictions, in your labels or units."""
        return self._predictor.predict(x)

    def predict_proba(self, x: Any) -> np.ndarray:
        """The winner's probabilities as [rows, classes], in the order of `classes`."""
        return self._predictor.predict_proba(x)

    def compare(self, axis: str | Sequence[str], metric: str | None = None) -> "Comparison":
        """Each value of an axis at its best setting, against the leader, paired by seed."""
        from perceptron_jax.report.comparison import compare

        return compare(self, [axis] if isinstance(axis, str) else list(axis), metric)

    def plot(
        self,
        kind: str = "curves",
        *,
        metric: str | None = None,
        by: str | Sequence[str] = (),
        style: str = "neurips",
    ) -> "Figure":
        """A figure to show, edit or save.

        Args:
            kind: "curves", "rates" or "status"; or the winner's "regions", "confusion" or
                "residuals".
            metric: the name of a curve; by default the one that ranks the settings.
            by: the settings that tell lines apart. Each line is the best of the others.
            style: "neurips", "icml" or "slides".
        """
        from perceptron_jax.report.figures.gallery import draw

        return draw(self, kind, metric, [by] if isinstance(by, str) else by, style)

    def save(
        self,
        folder: str | PathLike[str],
        *,
        overwrite: bool = False,
        figures: bool = True,
        style: str = "neurips",
    ) -> None:
        """Write a results folder, which `load` and the commands open."""
        from perceptron_jax.api.store import saving

        saving.save(folder, self, overwrite, style if figures else None)

    def extend(self, epochs: int | None = None, seeds: Any = None, **again: Any) -> "Runs":
        """The runs of the same call with these totals, without repeating the work done.

        A folder holds no data or code, so runs that were loaded need `x`, `y` and any functions
        of your own `again`.
        """
        if not self.is_whole:
            raise UsageError("A selection cannot be extended. Extend the sweep, and then select.")
        totals = {name: n for name, n in (("epochs", epochs), ("seeds", seeds)) if n is not None}
        return self.source.extend(self, again | totals)

    def __repr__(self) -> str:
        axes = ", ".join(f"{name}: {len(values)}" for name, values in self.axes.items())
        counts = np.bincount(self.rows("status").ravel(), minlength=len(STATUSES))
        ends = ", ".join(f"{n} {name}" for name, n in zip(STATUSES, counts, strict=True) if n)
        return "\n".join([f"Runs({axes}; {ends})", *map(terminal, self.notes)])

    def _repr_html_(self) -> str:
        from perceptron_jax.report.comparison import leaderboard

        return leaderboard(self)

    @property
    def scalars(self) -> list[str]:
        """The names of the results that are one number a run."""
        return [
            name
            for name in self.groups[0].arrays
            if "/" not in name and name != "params"
            if all(name in g.arrays and g.arrays[name].ndim == 4 for g in self.groups)
        ]

    def rows(self, name: str) -> np.ndarray:
        """A result as [settings, data sets, seeds, folds, ...], in the order of `settings`."""
        found = [group.arrays.get(name) for group in self.groups]
        if any(array is None or array.shape[1:] != found[0].shape[1:] for array in found):  # type: ignore[union-attr]
            raise UsageError(f"These runs do not all have one {name}. Select one model or method.")
        return _join(found)

    def by_setting(self, name: str) -> np.ndarray:
        """The same as [settings, seeds, folds, ...], with data sets counted as further folds."""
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
            raise UsageError(f"The models differ in their {name}. Select one: runs.sel(model=...).")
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

    @property
    def _predictor(self) -> "Predictor":
        if self.findings.predictor is None:
            raise UsageError(
                "Runs diverged at every setting, so there is no model. Lower the rate."
            )
        return self.findings.predictor


class Curves:
    """Histories by name, with an axis along `Runs.epochs` after those of the grid.

    The curve of a run that has come to rest stays level. After a run has diverged or been pruned,
    its curve is NaN.
    """

    def __init__(self, runs: Runs) -> None:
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


def _column(runs: Runs, group: Group, name: str) -> np.ndarray:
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
