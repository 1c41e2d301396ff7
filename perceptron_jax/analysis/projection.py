"""Choose a plane in feature space on which to draw a classifier's decisions."""

import numpy as np


def decision_plane(x: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Find two orthonormal directions that span the plane, as an array [2, features].

    The directions in which the differences between scores change most are chosen first. A single
    layer with two or three classes depends on no other direction, so its picture is exact. If there
    are fewer than two such directions, those of most remaining variance in `x` are added.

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
