"""Solving every penalty on each fold of each data set. No fold learns from another."""

import contextlib
import dataclasses
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any

import numpy as np

from perceptron_jax.core.supervised import Coding
from perceptron_jax.engine.data import Data, training_rows
from perceptron_jax.engine.precision import precision
from perceptron_jax.exact import basis
from perceptron_jax.exact.basis import Basis
from perceptron_jax.exact.objective import Derivatives, MeanLoss, Part
from perceptron_jax.exact.path import TOLERANCES, Path, Solution
from perceptron_jax.runtime import one_blas_thread

# Tried in turn on separable rows, as multiples of the features' mean variance.
_STAND_INS = 0.01 ** np.arange(2, 16)


@dataclasses.dataclass(frozen=True)
class Solver:
    """What all the folds share.

    Attributes:
        coding: that of the whole layer.
        part: the outputs of one path.
        penalties: each run's l2 and l1, as [runs, 2].
    """

    data: Data
    coding: Coding
    part: Part
    bias: bool
    slab_rows: int
    penalties: np.ndarray

    @contextlib.contextmanager
    def solving(self, derivatives: Derivatives, known: list[Any], threads: int) -> Iterator[Any]:
        """An iterator of the results for each data set and fold. Those not `known` are solved."""
        rows, stop = training_rows(self.data), Event()

        def solve(number: int) -> list[np.ndarray]:
            dataset, fold = divmod(number, len(rows))
            with precision(self.part.dtype):
                return known[number] or self._solve(derivatives, dataset, fold, rows[fold], stop)

        # The threads of BLAS spin while they wait, which on a busy machine makes these small
        # products many times slower. With one, results do not depend on the cores either.
        with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
            try:
                yield pool.map(solve, range(len(known)))
            finally:
                stop.set()
                pool.shutdown(cancel_futures=True)

    def _solve(
        self, derivatives: Derivatives, dataset: int, fold: int, rows: np.ndarray, stop: Event
    ) -> list[np.ndarray]:
        """Each run's iterations, whether it converged, its weights, and any bias."""
        found = {}
        for is_smooth in set(self.penalties[:, 1] == 0):
            slabs = basis.read(self.data, dataset, fold, rows, self.slab_rows)
            own = basis.change(slabs, self.data, fold, self.bias, is_smooth, self.part.dtype)
            paths, offsets = self._paths(derivatives, own)
            wanted = {(l1, l2) for l2, l1 in self.penalties if (l1 == 0) == is_smooth}
            for l1, l2 in sorted(wanted, reverse=True):
                if stop.is_set():
                    return []
                parts = [path.solve(l2, l1) for path in paths]
                may_run_away = self.part.loss.link and not (l1 or l2)
                if may_run_away and all(path.separates() for path in paths):
                    parts = _stand_in(own, paths) or parts
                layer = own.layer(np.vstack([part.point.weights for part in parts]))
                if self.bias:
                    layer["b"] += offsets - (layer["b"].mean() if self.part.loss.joint else 0)
                iterations = np.int32(max(part.iterations for part in parts))
                arrays = (array.astype(self.data.dtype) for array in layer.values())
                converged = all(part.converged for part in parts)
                converged &= _is_resolved(own, paths, parts, layer["w"], l2)
                found[l2, l1] = iterations, converged, *arrays
            del slabs, own, paths
        runs = (found[l2, l1] for l2, l1 in self.penalties)
        return [np.array(column) for column in zip(*runs, strict=True)]

    def _paths(self, derivatives: Derivatives, own: Basis) -> tuple[list[Path], np.ndarray]:
        """A path for each part of the outputs, and the mean that was taken from its target."""
        coding, paths = self.coding, []
        offsets = np.zeros(coding.outputs // self.part.coding.outputs)
        if self.bias and not coding.classes:
            offsets += sum(y @ weight for _, y, weight in own.slabs)
        for k, offset in enumerate(offsets):
            slabs = []
            for x, y, weight in own.slabs:
                if coding.classes and not coding.has_labels:
                    target = y[0] == k if len(offsets) > 1 else y[0]
                else:
                    target = y[k] - offset
                slabs.append(basis.Rows(x, target.astype(x.dtype), weight))
            tolerance = TOLERANCES[self.data.dtype]
            paths.append(
                Path(MeanLoss(derivatives, slabs), own, self.part.coding.outputs, tolerance)
            )
        return paths, offsets


def _is_resolved(
    own: Basis, paths: list[Path], parts: list[Solution], w: np.ndarray, l2: float
) -> bool:
    """Whether the stored type is fine enough for this minimum to be that of the user's own rows.

    It is not if rounding hid a direction of the features, or if the weights are so large and so
    opposed that the rounding of their products raises the loss.
    """
    noise = np.square(np.abs(w) @ own.rounding).sum()
    losses = (
        max(part.point.loss, 1e-4 * path.first_loss)
        for path, part in zip(paths, parts, strict=True)
    )
    return bool(l2 >= 100 * own.unresolved and noise <= 1e-3 * sum(losses))


def _stand_in(own: Basis, paths: list[Path]) -> list[Solution] | None:
    """Separable rows have no minimum. Gives one under a slight penalty that keeps them apart."""
    for path in paths:
        path.restart()
    iterations = 0
    for l2 in _STAND_INS * own.variance:
        parts = [path.solve(l2, 0) for path in paths]
        iterations += max(part.iterations for part in parts)
        if all(path.separates() for path in paths):
            return [part._replace(iterations=iterations) for part in parts]
    return None
