"""Stratified cross-validation folds that never split identical or related rows."""

import numpy as np

from perceptron_jax.data import limits
from perceptron_jax.data.dataset import Dataset
from perceptron_jax.errors import UsageError

MIN_ROWS = 10

_QUANTILES = 20
_PLACED_ONE_BY_ONE = 2_000


def row_units(dataset: Dataset) -> np.ndarray:
    """Number the sets of rows that must stay together, from 0, in order of first appearance.

    Rows are together if they have identical features or the same group, directly or through a
    chain of other rows.
    """
    units = _renumber(_row_hashes(dataset.x))
    if dataset.groups is None:
        return units
    from scipy.sparse import coo_array, csgraph

    groups = _renumber(dataset.groups) + units.max() + 1
    nodes = int(groups.max()) + 1
    links = coo_array((np.ones(len(units), bool), (units, groups)), shape=(nodes, nodes))
    return _renumber(csgraph.connected_components(links, directed=False)[1][units])


def assign_folds(
    dataset: Dataset, folds: int, units: np.ndarray | None = None
) -> np.ndarray | None:
    """Each row's validation fold, from 0, or None if the data is too small for two folds.

    There are fewer than `folds` if some class occurs in fewer units. Classes, or quantiles of a
    numeric target, are spread evenly. `units` is `row_units(dataset)`, if already computed.
    """
    if folds < 0 or folds == 1:
        raise UsageError(f"--folds must be 0 (train on every row) or at least 2, not {folds}.")
    if folds == 0 or dataset.toy or len(dataset.y) < MIN_ROWS:
        return None
    units = row_units(dataset) if units is None else units
    folds = min(folds, _most_folds(dataset, units))
    if folds < 2:
        return None
    strata = dataset.y if dataset.task == "classification" else _quantiles(dataset.y, folds)
    return _spread_units(units, strata, folds)[units]


def _row_hashes(x: np.ndarray) -> np.ndarray:
    """64 bits a row. A collision, one in about 2**64 pairs, only ties two rows together."""
    words_per_row = x.shape[1] * x.itemsize // 4
    multipliers = np.random.RandomState(0).randint(2**64, size=words_per_row, dtype=np.uint64)
    hashes = np.empty(len(x), np.uint64)
    for rows in limits.row_blocks(*x.shape):
        words = np.ascontiguousarray(x[rows]).view(np.uint32)
        # Round numbers differ only in their high bits, which a product would push out.
        hashes[rows] = (words ^ (words >> 16)).astype(np.uint64) @ multipliers
    return hashes


def _renumber(labels: np.ndarray) -> np.ndarray:
    """Replace labels by 0, 1, 2, ... in order of first appearance."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    is_first = np.zeros(len(labels), bool)
    is_first[first] = True
    return (np.cumsum(is_first) - 1)[first][inverse]


def _most_folds(dataset: Dataset, units: np.ndarray) -> int:
    """The most folds that leave each with every class, or with two rows in regression."""
    count = int(units.max()) + 1
    if dataset.groups is None and count < MIN_ROWS:
        return 0  # A truth table, however often its rows repeat.
    if dataset.task == "regression":
        return min(count, len(units) // 2)
    pairs = np.sort(dataset.y.astype(np.int64) * count + units)
    distinct = pairs[np.append(True, pairs[1:] != pairs[:-1])]
    return int(np.unique(distinct // count, return_counts=True)[1].min())


def _quantiles(y: np.ndarray, folds: int) -> np.ndarray:
    """Cut the rows by rank into equal strata, each large enough to reach every fold."""
    ranks = np.empty(len(y), np.int64)
    ranks[np.argsort(y, kind="stable")] = np.arange(len(y))
    return ranks * min(_QUANTILES, len(y) // folds) // len(y)


def _spread_units(units: np.ndarray, strata: np.ndarray, folds: int) -> np.ndarray:
    """Each unit's fold: the weighty units one by one, then the rest in bulk to even things out."""
    sizes, totals = np.bincount(units), np.maximum(np.bincount(strata), 1)
    shuffled = np.random.RandomState(0).permutation(len(sizes))
    fold_of = np.full(len(sizes), -1, np.int32)
    counts = np.zeros((folds, len(totals)), np.int64)

    shares = np.bincount(units, weights=1 / totals[strata])
    several = shuffled[sizes[shuffled] > 1]
    weighty = several[np.argsort(-shares[several], kind="stable")[:_PLACED_ONE_BY_ONE]]
    for unit, content in zip(weighty, _contents(weighty, units, strata), strict=True):
        # This choice minimises the sum of squared shares of each stratum held by each fold.
        crowding = counts @ (content / totals**2)
        fold_of[unit] = np.lexsort((counts.sum(axis=1), crowding))[0]
        counts[fold_of[unit]] += content

    stratum_of = np.empty(len(sizes), np.int64)
    stratum_of[units] = strata  # A light unit that spans strata counts towards one of them.
    rest = shuffled[fold_of[shuffled] < 0]
    rest = rest[np.argsort(stratum_of[rest].astype(np.int16), kind="stable")]
    ends = np.cumsum(np.bincount(stratum_of[rest], minlength=len(totals)))
    for stratum, members in enumerate(np.split(rest, ends[:-1])):
        quotas = _quotas(int(sizes[members].sum()), counts[:, stratum], counts.sum(axis=1))
        starts = np.cumsum(sizes[members]) - sizes[members]
        fold_of[members] = np.searchsorted(np.cumsum(quotas), starts, side="right")
        counts[:, stratum] += quotas
    return fold_of


def _contents(chosen: np.ndarray, units: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """How many rows each chosen unit has in each stratum: [chosen, strata]."""
    slot = np.full(units.max() + 1, -1)
    slot[chosen] = np.arange(len(chosen))
    inside = slot[units] >= 0
    contents = np.zeros((len(chosen), strata.max() + 1), np.int64)
    np.add.at(contents, (slot[units[inside]], strata[inside]), 1)
    return contents


def _quotas(rows: int, held: np.ndarray, fold_sizes: np.ndarray) -> np.ndarray:
    """Share `rows` of a stratum so as to level what the folds hold; spares go to small folds."""
    filling = np.arange(1, len(held) + 1)
    level = int(np.min((rows + np.cumsum(np.sort(held))) // filling))
    quotas = np.maximum(level - held, 0)
    neediest = np.lexsort((fold_sizes, held + quotas))
    quotas[neediest[: rows - quotas.sum()]] += 1
    return quotas
