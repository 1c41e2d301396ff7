"""One fold's training rows, in coordinates that make the minimum easy to find."""

from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.engine.data import Data, scaled

# Whitening drops directions in which the rows barely vary. If the variance along one is at most
# this many machine epsilons of the largest variance, it is only rounding among redundant features.
# Above that, real variation may have been lost, and `Basis.unresolved` reports it. This happens
# only to features with a large offset, such as a year and its powers.
_REDUNDANT = 1e-6


class Rows(NamedTuple):
    """A "slab": a fixed number of training rows, with the row axis last.

    Rows that pad the last slab have weight 0, and the weights of all slabs together sum to 1.
    """

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray


class Basis(NamedTuple):
    """The training rows in new coordinates, and what is needed to convert weights back.

    If the layer has a bias, the last new feature is a constant 1.

    Attributes:
        slabs: the rows, with the new features.
        axes: the model's weights that correspond to a weight of 1 on each new feature, as
            orthogonal rows. It is None if the features were rescaled but not whitened.
        lengths: the norm of each row of `axes`, or each feature's scale if `axes` is None, and 0
            for the bias. They convert a penalty on the model's weights to these coordinates.
        mean: what was subtracted from the features, or None if there is no bias to absorb it.
        variance: the mean variance of the original features.
        rounding: for each original feature, how much storing it in the data's type may round it.
        unresolved: the largest variance along a direction that was dropped although the rows may
            really vary along it. Dropping it is harmless under a penalty far above this, which
            would have kept its weight near 0 anyway.
    """

    slabs: list[Rows]
    axes: np.ndarray | None
    lengths: np.ndarray
    mean: np.ndarray | None
    variance: float
    rounding: np.ndarray
    unresolved: float

    def layer(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """Convert weights [outputs, new features] to the parameters of the model's layer."""
        own = slice(len(self.lengths) - (self.mean is not None))
        w = (point * self.lengths)[:, own] if self.axes is None else point[:, own] @ self.axes
        return {"w": w} if self.mean is None else {"w": w, "b": point[:, -1] - w @ self.mean}


def read(data: Data, dataset: int, fold: int, rows: np.ndarray, size: int) -> list[Rows]:
    """Read the given rows, scaled as this fold scales them, into float64 slabs of `size` rows."""
    x, y = (a[dataset] if has else a for a, has in zip((data.x, data.y), data.stacked, strict=True))
    scaling = data.scaling and type(data.scaling)(*(table[fold] for table in data.scaling))
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows].astype(float)
    padding = (0, -len(rows) % size)
    rows, weights = np.pad(rows, padding, "edge"), np.pad(weights / weights.sum(), padding)
    slabs = []
    for own, weight in zip(rows.reshape(-1, size), weights.reshape(-1, size), strict=True):
        seen = scaled(scaling, x.take(own, axis=0).astype(float), y[own])
        features, targets = (array.reshape(size, -1).T for array in seen)
        slabs.append(Rows(features, targets, weight))
    return slabs


def change(slabs: list[Rows], data: Data, fold: int, bias: bool, whiten: bool, dtype: str) -> Basis:
    """Centre the slabs if there is a bias, and whiten or only standardise them, all in place.

    Whitening drops the directions in which the rows do not vary. If many weights minimise the loss,
    the minimum found without those directions is the one of least norm.
    """
    mean = np.zeros(len(slabs[0].x))
    if bias:
        # Subtract the first row before averaging, so that a constant feature becomes exactly 0.
        first = slabs[0].x[:, :1].copy()
        offset: Any = sum(np.subtract(x, first, out=x) @ weight for x, _, weight in slabs)
        for slab in slabs:
            np.subtract(slab.x, offset[:, None], out=slab.x)
        mean = first[:, 0] + offset
    spread = np.sqrt(sum(np.einsum("fr,fr,r->f", x, x, weight) for x, _, weight in slabs))
    spread[spread < 1e-15 * spread.max()] = 0
    lengths, axes = np.divide(1, spread, np.zeros_like(spread), where=spread > 0), None
    half_step, unresolved = float(np.finfo(data.dtype).eps) / 2, 0.0
    if whiten:
        shift = 0 if data.scaling is None else (data.scaling.shift * data.scaling.scale)[fold]
        as_given = np.abs(mean + np.ravel(shift)) + spread
        axes, unresolved = _whitening(slabs, lengths, half_step * as_given, 2 * half_step)
        lengths = np.linalg.norm(axes, axis=1)
    for place, (x, y, weight) in enumerate(slabs):
        new = np.ones((len(lengths) + bias, len(weight)), dtype)
        new[: len(lengths)] = x * lengths[:, None] if axes is None else axes @ x
        slabs[place] = Rows(new, y, weight.astype(dtype))
    variance = float(np.square(spread).mean())
    lengths, rounding = np.pad(lengths, (0, int(bias))), half_step * (np.abs(mean) + spread)
    return Basis(slabs, axes, lengths, mean if bias else None, variance, rounding, unresolved)


def _whitening(
    slabs: list[Rows], scale: np.ndarray, rounding: np.ndarray, eps: float
) -> tuple[np.ndarray, float]:
    """Return the principal axes, each divided by the deviation along it, and `Basis.unresolved`.

    The rank is decided on features times `scale`, so that their units do not matter. A direction is
    kept if it varies by more than the `rounding` of the stored numbers could explain.
    """
    varies = scale > 0
    are_alike = scale.max() <= 10 * scale.min(where=varies, initial=np.inf)
    scale = scale.max() * varies if are_alike else scale
    parts, noise = (x * np.sqrt(weight) for x, _, weight in slabs), np.square(rounding * scale)
    is_wide = len(scale) > len(slabs) * len(slabs[0].weight)
    # With more features than rows, decompose the smaller matrix: the rows' inner products.
    if is_wide:
        x = np.hstack(list(parts)) * scale[:, None]
        variances, vectors = np.linalg.eigh(x.T @ x)
        root, noise = x @ vectors, noise.mean()
    else:
        variances, vectors = np.linalg.eigh(sum(x @ x.T for x in parts) * np.outer(scale, scale))
        root, noise = vectors * np.sqrt(np.abs(variances)), noise @ np.square(vectors)
    counts = variances > np.maximum(noise, 1e-14 * variances.max())
    # Eigenvalues are accurate only to about 10⁻¹⁶ of the largest, so measure the variance along
    # each dropped direction from the rows themselves.
    left_out = (root if is_wide else vectors)[:, ~counts]
    lengths = np.linalg.norm(left_out, axis=0)
    if is_wide:
        measured, units = lengths**2, left_out / np.where(lengths > 0, lengths, 1) * scale[:, None]
    else:
        units = left_out * scale[:, None]
        measured = sum(np.square(units.T @ x) @ weight for x, _, weight in slabs)
    is_lost = measured > _REDUNDANT * eps * variances.max()
    unresolved = float(np.max(measured[is_lost] / np.square(units[:, is_lost]).sum(0), initial=0))
    # `root` times its transpose is the covariance matrix of the features that vary.
    root = root[varies][:, counts] / scale[varies, None]
    # If all features share one scale, the columns of `root` are orthogonal already.
    if not are_alike:
        root = np.multiply(*np.linalg.svd(root, full_matrices=False)[:2])
    root = root[:, root.any(0)]
    axes = np.zeros((root.shape[1], len(scale)))
    axes[:, varies] = (root / np.square(root).sum(0)).T
    return axes, unresolved
