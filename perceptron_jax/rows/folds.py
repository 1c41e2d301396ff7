"""Cross-validation folds, stratified or in blocks of time, that keep related rows together.

A "unit" is a set of rows that must share a fold, because they are copies of one row or belong to
one group. Splitting a unit would let a model be scored on rows that it has in effect trained on.
"""

from typing import NamedTuple

import numpy as np

from perceptron_jax.errors import UsageError, choose, option
from perceptron_jax.rows import limits
from perceptron_jax.rows.dataset import Dataset

MIN_ROWS, _QUANTILES = 10, 20


class Folds(NamedTuple):
    """A split of the rows into folds. Each array has one entry for each row.

    Attributes:
        of_row: the fold that holds the row out.
        units: the row's unit, as numbered by `row_units`.
        times: the rank in time of the earliest row of that unit, or None if the folds are random.
    """

    of_row: np.ndarray
    units: np.ndarray
    times: np.ndarray | None


def row_units(dataset: Dataset) -> np.ndarray:
    """Number the units from 0, and return each row's. Copies and rows of a group share a unit."""
    units = _copy_labels(dataset)
    if dataset.groups is not None:
        from scipy.sparse import coo_array, csgraph

        groups = np.unique(dataset.groups, return_inverse=True)[1] + len(units)
        links = coo_array((np.ones(len(units), bool), (units, groups)), shape=[2 * len(units)] * 2)
        units = csgraph.connected_components(links, directed=False)[1][units]
    return np.unique(units, return_inverse=True)[1]


def assign_folds(dataset: Dataset, folds: int, split: str = "auto") -> np.ndarray | None:
    """Assign each row to a cross-validation fold.

    The result is deterministic. Copies of a row share a fold, and so do the rows of one group.

    Args:
        dataset: the rows to split, as `load` returns them.
        folds: how many folds to make, at least 2, or 0 for no validation. There may be fewer if the
            data has too few rows, groups or distinct dates.
        split: "random" stratifies by class, or by quantiles of a numeric target. "time" cuts the
            rows into consecutive blocks of time, or of their own order if they have no times.
            "auto" splits by time if the dataset has times that allow it, and otherwise at random.

    Returns:
        An integer array [rows] with the fold, from 0, that holds each row out. It is None if
        `folds` is 0 or the data is too small to split, as it is with fewer than 10 rows.

    Raises:
        UsageError: if `folds` or `split` is invalid, or if `split` is "time" and the rows cannot be
            cut into blocks of time.

    Examples:
        >>> import numpy as np
        >>> import perceptron_jax as pj
        >>> folds = pj.data.assign_folds(pj.data.load("moons"), 5)
        >>> np.bincount(folds).tolist()
        [60, 60, 60, 60, 60]
    """
    made = make_folds(dataset, folds, split)
    return None if made is None else made.of_row


def make_folds(dataset: Dataset, folds: int, split: str = "auto") -> Folds | None:
    """Make the folds that `assign_folds` describes, and return each row's unit and time too."""
    by_time = choose("split", split, dict(auto=dataset.times is not None, random=False, time=True))
    if folds < 0 or folds == 1:
        raise UsageError(f"{option('folds')} must be 0 (no validation) or at least 2, not {folds}.")
    y, rows = dataset.y, len(dataset.y)
    if folds == 0 or dataset.toy or rows < MIN_ROWS:
        return None
    units = row_units(dataset)
    if units.max() + 1 < (MIN_ROWS if dataset.groups is None else 2):
        return None
    folds = min(folds, int(units.max()) + 1, rows if dataset.classes else rows // 2)
    if by_time:
        times = np.arange(rows) if dataset.times is None else dataset.times
        starts = np.full(units.max() + 1, rows)
        np.minimum.at(starts, units, np.unique(times, return_inverse=True)[1])
        blocks = _blocks(starts[units], folds)
        apart = dataset.groups is None or np.mean(blocks == _blocks(times, folds)) > 2 / 3
        if apart and blocks.max() >= (1 if split == "time" else min(2, folds - 1)):
            return Folds(blocks, units, starts[units])
        if split == "time":
            cause = "nearly all rows share one time" if apart else "the groups overlap in time"
            raise UsageError(f"No blocks of time exist: {cause}. Use {option('split', 'random')}.")
    if not dataset.classes:
        y = np.argsort(np.argsort(y, kind="stable")) * min(_QUANTILES, rows // folds) // rows
    return Folds(_deal(units, y, folds), units, None)


def _blocks(times: np.ndarray, folds: int) -> np.ndarray:
    """Cut the rows into stretches of about equal size. Equal times stay together."""
    _, moment, counts = np.unique(times, return_inverse=True, return_counts=True)
    middles = np.cumsum(counts) - counts / 2
    return np.unique(middles * folds // len(times), return_inverse=True)[1][moment]


def _deal(units: np.ndarray, strata: np.ndarray, folds: int) -> np.ndarray:
    """Assign whole units to folds so that each stratum is spread evenly. Returns each row's fold.

    This is the greedy rule of scikit-learn's StratifiedGroupKFold. To bound the length of its loop,
    the units beyond the 1,000 largest are merged into bundles, which are assigned whole.
    """
    shuffled = np.random.RandomState(0).permutation(units.max() + 1)
    # If every unit is a single row, the rule reduces to dealing each stratum's rows to the folds in
    # turn.
    if len(shuffled) == len(units):
        order = shuffled[np.argsort(strata[shuffled], kind="stable")]
        turns = np.sort(strata[order] * folds + np.arange(len(order)) % folds) % folds
        return turns[np.argsort(order)]
    totals, most = np.maximum(np.bincount(strata), 1), max(1000, folds)
    shares = np.bincount(units, 1 / totals[strata])[shuffled]
    place = np.argsort(shuffled[np.argsort(-shares, kind="stable")])
    bundles = np.where(place < most, place, most + place % most)[units]
    contents = np.zeros((bundles.max() + 1, len(totals)), int)
    np.add.at(contents, (bundles, strata), 1)
    fold_of, counts = np.empty(len(contents), np.int32), np.zeros((folds, len(totals)), int)
    for bundle, content in enumerate(contents):
        # This choice minimises the sum of squared shares of each stratum held by each fold.
        fold_of[bundle] = np.lexsort((counts.sum(1), counts @ (content / totals**2)))[0]
        counts[fold_of[bundle]] += content
    return fold_of[bundles]


def _copy_labels(dataset: Dataset) -> np.ndarray:
    """Give each row a number that it shares only with its copies.

    Identical rows are not always copies, because a table with few distinct values repeats rows by
    chance. "Identical rows" in docs/validation.md explains how the two cases are told apart.
    """
    x, y, rows = dataset.x, dataset.y, len(dataset.y)
    multipliers = np.random.RandomState(0).randint(2**64, size=2 * x.shape[1], dtype=np.uint64)
    hashes = _hashes(x, multipliers)
    if dataset.moments is not None:  # Rows from different times are different observations.
        hashes += np.unique(dataset.moments, return_inverse=True)[1].astype(np.uint64)
    _, first, sets, sizes = np.unique(hashes, True, True, True)
    if len(sizes) == rows:
        return sets
    # For each distinct row, estimate how many identical rows ("twins") would occur by chance if the
    # columns were independent.
    twins = np.full(len(sizes), float(rows))
    common = sizes >= max(20, rows / 20)
    for _, span in dataset.schema.spans:
        values = (_hashes(x[:, span], multipliers) >> (60 - rows.bit_length())).astype(int)
        twins *= np.bincount(values)[values[first]] / rows
        if twins[~common].max(initial=0) < 1e-4:
            break
    rare, by_chance = (twins < 3) & ~common, -np.expm1(-twins)
    # Estimate the share of the table that was copied, from how many fewer rows lack a twin than
    # chance predicts. Bayes' rule then decides whether each set of identical rows was copied.
    copied = 1 - np.sum(sizes[rare] == 1) / max(sizes[rare] @ (1 - by_chance[rare]), 1)
    copies = rare & (sizes > 1) & (copied > (1 - copied) * by_chance)
    # Large sets whose targets differ are more likely categories described by correlated columns,
    # such as towns with their coordinates. If they are common, treat no row as a copy, unless all
    # the sets' sizes share a factor, as they do in a table that was pasted several times.
    categories = copies & (sizes >= 8) & (np.bincount(sets, y != y[first][sets]) > 0)
    if sizes[categories].sum() > sizes[copies].sum() / 5 and np.gcd.reduce(sizes) == 1:
        return np.arange(rows)
    return np.where(copies[sets], first[sets], np.arange(rows))


def _hashes(x: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """Hash each row to 64 bits. A rare collision does no more than keep two rows in one fold."""
    hashes = np.empty(len(x), np.uint64)
    for rows in limits.row_blocks(*x.shape):
        words = np.ascontiguousarray(x[rows]).view(np.uint32)
        # Round floats differ only in their high bits, which can be lost when a product overflows,
        # so mix the high bits into the low ones first.
        hashes[rows] = (words ^ (words >> 16)).astype(np.uint64) @ multipliers[: words.shape[1]]
    return hashes
