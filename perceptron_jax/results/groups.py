"""How runs are held: a group for each compiled program, with its arrays by name."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from perceptron_jax.errors import UsageError

# Every array of a group starts with an axis of settings, and then these.
REPEATS = ("dataset", "seed", "fold")


@dataclasses.dataclass(frozen=True, eq=False)
class Group:
    """Runs whose arrays have the same shapes, as [settings, data sets, seeds, folds, ...].

    Attributes:
        constants: its value in the columns that are no axis.
        positions: each setting's position on each axis that it takes.
        arrays: such as `status`, `val_loss`, `curves/val_loss` and `params/0/w`. A tree has an
            entry for each leaf.
        facts: `weights`, `steps` to an epoch, whether `seeds_differ`, the `preference` among
            equals of each method, and the number of its `variant`.
        structures: of the trees, where they are known; a results folder does not keep them.
    """

    constants: dict[str, Any]
    positions: dict[str, np.ndarray]
    arrays: dict[str, np.ndarray]
    facts: dict[str, Any]
    structures: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.arrays["status"])

    def names(self, tree: str) -> list[str]:
        """The entries that make up one array or tree."""
        return [name for name in self.arrays if name == tree or name.startswith(f"{tree}/")]

    def take(self, axis: int, index: Any) -> "Group":
        """Some of the settings (axis 0), data sets, seeds or folds."""
        arrays = {name: a[(slice(None),) * axis + (index,)] for name, a in self.arrays.items()}
        positions = {name: p if axis else p[index] for name, p in self.positions.items()}
        return dataclasses.replace(self, arrays=arrays, positions=positions)

    def rebuild(self, tree: str, leaves: Mapping[str, Any]) -> Any:
        """The tree with these leaves: as it was made, or else as dicts and lists."""
        if tree not in self.structures:
            return nest({name[len(tree) + 1 :]: leaf for name, leaf in leaves.items()})
        import jax

        from perceptron_jax.engine.keys import from_raw

        return from_raw(jax.tree.unflatten(self.structures[tree], list(leaves.values())))


def flatten(name: str, tree: Any) -> tuple[dict[str, Any], Any]:
    """A tree's leaves by their paths below `name`, and its structure."""
    import jax

    leaves, structure = jax.tree.flatten_with_path(tree)
    spell = functools.partial(jax.tree_util.keystr, simple=True, separator="/")
    found = {f"{name}/{spell(path)}".rstrip("/"): leaf for path, leaf in leaves}
    if len(found) < len(leaves):
        raise UsageError(f"Two leaves of {name} have the same path. Use keys without a slash.")
    return found, structure


def nest(leaves: Mapping[str, Any]) -> Any:
    """Dicts and lists from paths such as `0/w`."""
    if list(leaves) == [""]:
        return leaves[""]
    branches: dict[str, dict[str, Any]] = {}
    for path, leaf in leaves.items():
        head, _, rest = path.partition("/")
        branches.setdefault(head, {})[rest] = leaf
    nested = {head: nest(branch) for head, branch in branches.items()}
    is_list = list(nested) == [str(place) for place in range(len(nested))]
    return list(nested.values()) if is_list else nested


def cell_index(axes: Mapping[str, np.ndarray], groups: list[Group]) -> np.ndarray:
    """For each cell of the grid of settings, its row among all the groups' rows, or -1.

    A group covers every value of an axis that it does not take.
    """
    names = [name for name in axes if name not in REPEATS]
    index, first = np.full([len(axes[name]) for name in names], -1), 0
    for group in groups:
        taken = [place for place, name in enumerate(names) if name in group.positions]
        rows = np.arange(first, first + len(group)).reshape(-1, *[1] * (len(names) - len(taken)))
        cells: Any = (*(group.positions[names[place]] for place in taken), ...)
        np.moveaxis(index, taken, range(len(taken)))[cells] = rows if taken else rows[0]
        first += len(group)
    return index
