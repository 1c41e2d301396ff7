"""A plane through many features on which a classifier's decisions can be seen."""

import numpy as np


def decision_plane(x: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Two orthonormal directions, as [2, features].

    First come the directions in which the differences between scores change most. A single layer
    with two or three classes depends on nothing else, so its picture is exact. If that leaves
    room, the direction of most remaining variance fills it.

    Args:
        x: centred rows, [rows, features].
        slopes: the scores' slopes along each feature, [outputs, features].
    """
    if len(slopes) > 1:
        slopes = slopes - slopes.mean(0)
    _, strengths, directions = np.linalg.svd(slopes, full_matrices=False)
    basis = directions[strengths > 1e-6 * strengths.max()][:2]
    if len(slopes) == 1 and len(basis):
        basis = basis * np.sign(basis @ slopes[0])
    if len(basis) < 2:
        rest = x - x @ basis.T @ basis
        spread = np.linalg.svd(rest[:256], full_matrices=False)[2]
        basis = np.concatenate([basis, spread[: 2 - len(basis)]])
    return basis
