"""Cross-validation folds, stratified or in blocks of time, that never part related rows."""

from typing import NamedTuple

import numpy as np

from perceptron_jax.errors import UsageError, choose, option
from perceptron_jax.rows import limits
from perceptron_jax.rows.dataset import Dataset

MIN_ROWS, _QUANTILES = 10, 20


class Folds(NamedTuple):
    """Each row's fold, its unit, and its unit's time if the folds are blocks of time."""

    of_row: np.ndarray
    units: np.ndarray
    times: np.ndarray | None


def row_units(dataset: Dataset) -> np.ndarray:
    """Number, from 0, the sets of rows that are linked by being copies or of one group."""
    units = _copy_labels(dataset)
    if dataset.groups is not None:
        from scipy.sparse import coo_array, csgraph

        groups = np.unique(dataset.groups, return_inverse=True)[1] + len(units)
        links = coo_array((np.ones(len(units), bool), (units, groups)), shape=[2 * len(units)] * 2)
        units = csgraph.connected_components(links, directed=False)[1][units]
    return np.unique(units, return_inverse=True)[1]


def assign_folds(dataset: Dataset, folds: int, split: str = "auto") -> np.ndarray | None:
    """Each row's validation fold, from 0, or None if the data is too small for two folds."""
    made = make_folds(dataset, folds, split)
    return None if made is None else made.of_row


def make_folds(dataset: Dataset, folds: int, split: str = "auto") -> Folds | None:
    """Up to `folds` folds. `split` is "random", "time", or "auto": by time if there are dates."""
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
    """The greedy rule of scikit-learn's StratifiedGroupKFold, with light units dealt in bundles."""
    shuffled = np.random.RandomState(0).permutation(units.max() + 1)
    if len(shuffled) == len(units):  # On single rows that rule deals each stratum in turn.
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
    """A number for each row that only its copies share. The manual explains the rule."""
    x, y, rows = dataset.x, dataset.y, len(dataset.y)
    multipliers = np.random.RandomState(0).randint(2**64, size=2 * x.shape[1], dtype=np.uint64)
    hashes = _hashes(x, multipliers)
    if dataset.moments is not None:  # Rows from different times are different observations.
        hashes += np.unique(dataset.moments, return_inverse=True)[1].astype(np.uint64)
    _, first, sets, sizes = np.unique(hashes, True, True, True)
    if len(sizes) == rows:
        return sets
    # The twins that each distinct row would have if its columns were drawn independently.
    twins = np.full(len(sizes), float(rows))
    common = sizes >= max(20, rows / 20)
    for _, span in dataset.schema.spans:
        values = (_hashes(x[:, span], multipliers) >> (60 - rows.bit_length())).astype(int)
        twins *= np.bincount(values)[values[first]] / rows
        if twins[~common].max(initial=0) < 1e-4:
            break
    rare, by_chance = (twins < 3) & ~common, -np.expm1(-twins)
    # Copying shows as a lack of rows without a twin. Bayes' rule then judges each set.
    copied = 1 - np.sum(sizes[rare] == 1) / max(sizes[rare] @ (1 - by_chance[rare]), 1)
    copies = rare & (sizes > 1) & (copied > (1 - copied) * by_chance)
    # Large, uneven sets whose targets differ are categories that correlated columns describe.
    categories = copies & (sizes >= 8) & (np.bincount(sets, y != y[first][sets]) > 0)
    if sizes[categories].sum() > sizes[copies].sum() / 5 and np.gcd.reduce(sizes) == 1:
        return np.arange(rows)
    return np.where(copies[sets], first[sets], np.arange(rows))


def _hashes(x: np.ndarray, multipliers: np.ndarray) -> np.ndarray:
    """64 bits a row. A collision, one in about 2**64 pairs, only ties two rows together."""
    hashes = np.empty(len(x), np.uint64)
    for rows in limits.row_blocks(*x.shape):
        words = np.ascontiguousarray(x[rows]).view(np.uint32)
        # Round numbers differ only in their high bits, which a product would push out.
        hashes[rows] = (words ^ (words >> 16)).astype(np.uint64) @ multipliers[: words.shape[1]]
    return hashes
