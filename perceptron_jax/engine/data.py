"""The data as the engine holds it, and how one stream of runs reads it.

There is one raw copy of the rows. A fold owns only its row indices and its fill, shift and scale,
which are applied to each batch as it is read.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from perceptron_jax.core.params import is_float
from perceptron_jax.engine.contract import Batch
from perceptron_jax.errors import UsageError

# In place of a fold's number: a row that every fold trains on, and one that none does.
NEVER_HELD_OUT, TEST = -1, -2


class Split(NamedTuple):
    """Which rows each fold trains on, and holds out. Short folds are padded at the end.

    Where each seed draws its own training rows, the engine has a copy of every fold for each seed,
    and counts those copies as folds.

    Attributes:
        held_rows: padded with -1.
        trains: marks the training rows too, where a fold trains on fewer than it may.
        original: with `trains`, the fold in `fold_of_row` that each is a copy of.
    """

    train_rows: Int[Array, "folds longest"]
    train_count: Int[Array, " folds"]
    held_rows: Int[Array, "folds most"]
    fold_of_row: Int[Array, " rows"]
    trains: Bool[Array, "folds rows"] | None
    original: Int[Array, " folds"] | None


class FoldScaling(NamedTuple):
    """A fold sees `(where(isnan(x), fill, x) - shift) * scale`, and its target likewise.

    `Data.y` has lost any large offset already. `target_mean` is the whole shift.
    """

    fill: Float[Array, "folds *features"]
    shift: Float[Array, "folds *features"]
    scale: Float[Array, "folds *features"]
    target_shift: Float[Array, "folds *targets"]
    target_scale: Float[Array, " folds"]
    target_mean: Float[Array, "folds *targets"]


def _static(default: Any) -> Any:
    return dataclasses.field(default=default, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Data:
    """Everything that the runs of a sweep read.

    Attributes:
        x: a tree of arrays with their rows first. Where batches are drawn, it is the sample on
            which runs are measured.
        y: another, or None.
        weights: a positive weight for each row.
        weight_scale: brings the mean weight of each fold's training rows to 1.
        block_of_row: groups held-out rows, whose errors are also summed by group for a bootstrap.
        by_fold: any arrays [folds, ...] of which a monitor wants each run's own fold's entry.
        draw_settings: the numbers that `Batching.draw` is given.
        stacked: whether `x`, and whether `y`, has a leading axis of data sets.
        splits: those of "train", "val" and "test" that have rows.
    """

    x: Any
    y: Any
    weights: Any = None
    weight_scale: Any = None
    split: Split | None = None
    scaling: FoldScaling | None = None
    block_of_row: Any = None
    by_fold: dict[str, Any] = dataclasses.field(default_factory=dict)
    draw_settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    stacked: tuple[bool, bool] = _static((False, False))
    splits: tuple[str, ...] = _static(("train",))
    dtype: str = _static("float32")

    @property
    def rows(self) -> int:
        return jax.tree.leaves(self.x)[0].shape[self.stacked[0]]

    @property
    def features(self) -> int:
        """How many numbers one row of `x` holds."""
        return sum(math.prod(a.shape[1 + self.stacked[0] :]) for a in jax.tree.leaves(self.x))

    @property
    def itemsize(self) -> int:
        return jnp.dtype(self.dtype).itemsize

    @property
    def longest(self) -> int:
        """The most rows that a fold trains on."""
        return self.rows if self.split is None else self.split.train_rows.shape[1]

    def first_fold(self) -> "Data":
        """The same rows with one fold alone, whose shapes are the same for any number of seeds."""
        names = ("weight_scale", "split", "scaling", "by_fold")
        tables = {name: getattr(self, name) for name in names}
        first = jax.tree.map(lambda table: table[:1], tables)
        if self.split is not None:
            first["split"] = first["split"]._replace(fold_of_row=self.split.fold_of_row)
        return dataclasses.replace(self, **first)


class Stream(NamedTuple):
    """What decides the batches that a run sees."""

    dataset: Array
    fold: Array
    seed: Array


class Reader(NamedTuple):
    """A stream with its fold's own numbers, which are looked up once."""

    stream: Stream
    train_count: Array
    weight_scale: Array | None
    scaling: FoldScaling | None
    of_fold: dict[str, Any]


class Slab(NamedTuple):
    """Some rows of the table, with their weight in each split; that is 0 in all but one."""

    x: Array
    y: Array
    weights: tuple[Float[Array, " rows"], ...]
    block: Int[Array, " rows"] | None


def in_split(split: str, fold_of_row: Any, fold: Any) -> Any:
    """Which rows are in a fold's "train", "val" or "test" split."""
    if split == "train":
        return (fold_of_row != fold) & (fold_of_row >= NEVER_HELD_OUT)
    return fold_of_row == (fold if split == "val" else TEST)


def splits_of(fold_of_row: np.ndarray | None) -> tuple[str, ...]:
    """Those of "train", "val" and "test" that have rows."""
    if fold_of_row is None:
        return ("train",)
    has_val, has_test = bool(fold_of_row.max() >= 0), bool(fold_of_row.min() == TEST)
    return ("train", *["val"] * has_val, *["test"] * has_test)


def training_rows(data: Data) -> list[np.ndarray]:
    """The rows that each fold trains on."""
    split: Any = data.split
    if split is None:
        return [np.arange(data.rows)]
    return [row[:count] for row, count in zip(split.train_rows, split.train_count, strict=True)]


def split_rows(fold_of_row: np.ndarray, training: Sequence[np.ndarray] | None = None) -> Any:
    """A `Split` from each row's fold. `training` masks the rows that runs see, if those are few."""
    folds = range(max(fold_of_row.max(), 0) + 1)
    trains = training or [in_split("train", fold_of_row, fold) for fold in folds]
    counts = np.array([np.count_nonzero(chosen) for chosen in trains], np.int32)
    if not counts.all():
        raise UsageError("A fold holds out every row, which leaves it none to train on.")
    held = [in_split("val", fold_of_row, fold) for fold in folds]
    original = np.arange(len(trains), dtype=np.int32) % len(folds)
    marks = (np.array(training), original) if training else (None, None)
    indices = _padded(trains, 0), counts, _padded(held, -1)[original]
    arrays: tuple[Any, ...] = (*indices, fold_of_row.astype(np.int32), *marks)
    return Split(*arrays)


def _padded(masks: Sequence[np.ndarray], padding: int) -> np.ndarray:
    """The indices that each mask picks, as the rows of one array."""
    most = max(int(mask.sum()) for mask in masks)
    found = np.full((len(masks), max(most, 1)), padding, np.int32)
    for row, mask in zip(found, masks, strict=True):
        row[: np.count_nonzero(mask)] = np.flatnonzero(mask)
    return found


def open_reader(data: Data, stream: Stream) -> Reader:
    split = data.split
    tables = (split and split.train_count, data.weight_scale, data.scaling, data.by_fold)
    count, *others = jax.tree.map(lambda table: _take(table, stream.fold), tables)
    return Reader(stream, jnp.int32(data.rows) if count is None else count, *others)


def gather(data: Data, reader: Reader, places: Int[Array, "steps size"], real: Array) -> Batch:
    """Batches of the fold's training rows at `places`, of which only the `real` ones count.

    A batch's weights are divided by its real size, so a short last batch is a true mean too.
    """
    shares = real.astype(data.dtype)
    if places.shape[1] > 1:
        shares /= jnp.maximum(shares.sum(1, keepdims=True), 1)
    batch = _training_rows(data, reader, places.ravel(), shares.ravel())
    return jax.tree.map(lambda array: array.reshape(places.shape + array.shape[1:]), batch)


def train_slab(data: Data, reader: Reader, index: Array, size: int) -> tuple[Batch, Array]:
    """The `index`-th `size` training rows with their shares of the whole mean.

    This also gives the position of the first of them. No held-out row is read, since a weight of 0
    would not cancel a gradient that overflows.
    """
    count = reader.train_count
    if data.split is None:
        x, y, (weight,), _ = slab(data, reader, index, size)
        first = jnp.minimum(index * size, data.rows - size)
        return Batch(x, y, weight / count.astype(data.dtype)), first
    places = index * size + jnp.arange(size)
    shares = (places < count) / count.astype(data.dtype)
    return _training_rows(data, reader, jnp.minimum(places, count - 1), shares), index * size


def slab(data: Data, reader: Reader, index: Array, size: int) -> Slab:
    """The `index`-th `size` rows. The last slab overlaps its neighbour, with weight 0 there."""
    stream, start = reader.stream, jnp.minimum(index * size, data.rows - size)

    def cut(tree: Any, stacked: bool = False) -> Any:
        def of_array(array: Array) -> Array:
            if size < data.rows:
                array = jax.lax.dynamic_slice_in_dim(
                    array, start, size, int(stacked), allow_negative_indices=False
                )
            return _take(array, stream.dataset) if stacked else array

        return jax.tree.map(of_array, tree)

    x, y = scaled(reader.scaling, *map(cut, (data.x, data.y), data.stacked))
    weight = jnp.ones(size, data.dtype)
    if data.rows % size:
        weight = (start + jnp.arange(size) >= index * size).astype(data.dtype)
    if data.weights is not None and reader.weight_scale is not None:
        weight *= cut(data.weights) * reader.weight_scale
    if data.split is None:
        return Slab(x, y, (weight,), None)
    fold = cut(data.split.fold_of_row)
    own = stream.fold if data.split.original is None else _take(data.split.original, stream.fold)
    members = [in_split(name, fold, own) for name in data.splits]
    if data.split.trains is not None:
        members[0] = cut(_take(data.split.trains, stream.fold))
    weights = tuple(jnp.where(member, weight, 0) for member in members)
    return Slab(x, y, weights, None if data.block_of_row is None else cut(data.block_of_row))


def held_slab(data: Data, reader: Reader, index: Array, size: int) -> Slab:
    """The `index`-th `size` rows that the fold holds out."""
    assert data.split is not None
    places, most = index * size + jnp.arange(size), data.split.held_rows.shape[1]
    rows = _take(data.split.held_rows, reader.stream.fold, jnp.minimum(places, most - 1))
    real, rows = (places < most) & (rows >= 0), jnp.maximum(rows, 0)
    batch = read_rows(data, reader, rows, real.astype(data.dtype))
    weights = tuple(batch.weight * (name == "val") for name in data.splits)
    block = None if data.block_of_row is None else _take(data.block_of_row, rows)
    return Slab(batch.x, batch.y, weights, block)


def _training_rows(data: Data, reader: Reader, places: Array, shares: Array) -> Batch:
    if data.split is not None:
        places = _take(data.split.train_rows, reader.stream.fold, places)
    return read_rows(data, reader, places, shares)


def read_rows(data: Data, reader: Reader, rows: Array, shares: Array) -> Batch:
    """These rows as the reader's fold sees them. Each weighs its share times its own weight."""

    def of_tree(tree: Any, stacked: bool) -> Any:
        index = (reader.stream.dataset, rows) if stacked else (rows,)
        return jax.tree.map(lambda array: _take(array, *index), tree)

    x, y = map(of_tree, (data.x, data.y), data.stacked)
    if data.weights is not None and reader.weight_scale is not None:
        shares *= _take(data.weights, rows) * reader.weight_scale
    return Batch(*scaled(reader.scaling, x, y), shares)


def _take(array: Array, *index: Array) -> Array:
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def scaled(fold: FoldScaling | None, x: Any, y: Any) -> tuple[Any, Any]:
    """Rows as a fold sees them. NumPy arrays stay on the host."""
    if fold is None:
        return x, y
    xp = np if isinstance(x, np.ndarray) else jnp
    x = (xp.where(xp.isnan(x), fold.fill[None], x) - fold.shift[None]) * fold.scale[None]
    return x, (y - fold.target_shift[None]) * fold.target_scale if is_float(y) else y
