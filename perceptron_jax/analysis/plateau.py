"""Telling a run that more training would help from one whose held-out loss has levelled off."""

import numpy as np

from perceptron_jax.names import PLATEAUED, UNFINISHED

# A run is still improving if the last quarter of its training lowered the loss by this share.
_GAIN = 0.05


def mark_plateaus(status: np.ndarray, losses: np.ndarray | None, epochs: np.ndarray) -> np.ndarray:
    """Change the status of unfinished runs to plateaued if their held-out loss has levelled off.

    `status` is [..., folds], and `losses` is [..., folds, points], measured at `epochs`. The losses
    are averaged over the folds before they are judged, because a single fold's loss is noisy.
    """
    earlier = (epochs > 0) & (epochs <= 0.75 * epochs[-1])
    if losses is None or not earlier.any():
        return status
    curve = losses.mean(-2, keepdims=True)
    is_level = curve[..., -1] >= (1 - _GAIN) * curve[..., earlier].min(-1)
    return np.where((status == UNFINISHED) & is_level, PLATEAUED, status).astype(status.dtype)
