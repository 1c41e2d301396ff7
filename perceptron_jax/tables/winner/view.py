"""The few numbers from which the winner's figures are drawn, so that `plot` needs no data."""

import numpy as np

from perceptron_jax.analysis.projection import decision_plane
from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.tables.winner.refit import Winner

_POINTS, _RESOLUTION, _MOST_CLASSES, _GRID_CELLS = 1500, 100, 30, 2**23


def view_of(winner: Winner, dataset: Dataset, scores: np.ndarray) -> dict[str, np.ndarray]:
    """The arrays of `view.npz`, from some rows and the winner's `scores` on them."""
    predicted = winner.predictor.decide(scores)
    sample = np.sort(np.random.RandomState(0).permutation(len(dataset.y))[:_POINTS])
    classes = len(dataset.classes)
    if not classes:
        return {"actual": dataset.y[sample].ravel(), "predicted": predicted[sample].ravel()}
    if classes > _MOST_CLASSES or dataset.y.ndim > 1:
        return {}
    confusion = np.bincount(dataset.y * classes + predicted, minlength=classes**2)
    is_table = dataset.x.ndim == 2 and dataset.x.dtype.kind == "f"
    regions = _regions(winner, dataset, sample) if is_table else {}
    return {"confusion": confusion.reshape(classes, classes), **regions}


def _regions(winner: Winner, dataset: Dataset, sample: np.ndarray) -> dict[str, np.ndarray]:
    """The rows in a plane, and the model's scores on a grid over it."""
    predictor, features = winner.predictor, dataset.x.shape[1]
    weights, scaling, *_ = predictor.members[0]
    assert scaling is not None
    raw = np.where(np.isnan(dataset.x[sample]), scaling.fill, dataset.x[sample])
    scores = predictor.scores(raw)
    if features <= 2:
        points = np.column_stack([raw, np.zeros(len(raw))])[:, :2]
        origin, basis = np.zeros(features), np.eye(2, features)
    else:
        origin = raw.mean(0)
        x = (raw - origin) * scaling.scale
        if predictor.is_single_layer:
            slopes = weights["0/w"].astype(float)
        else:
            slopes = np.linalg.lstsq(x[:256], scores[:256] - scores.mean(0), 1e-2)[0].T
        basis = decision_plane(x, slopes)
        points, basis = x @ basis.T, basis / np.where(scaling.scale > 0, scaling.scale, np.inf)
    border = np.maximum(np.ptp(points, axis=0) * (0.25 if len(points) <= 8 else 0.08), 1e-9)
    limits = np.stack([points.min(0) - border, points.max(0) + border], axis=1)
    view = {"points": points, "labels": dataset.y[sample], "limits": limits}

    # Scores that have shrunk to nothing leave a boundary of rounding residue.
    status = winner.run["status"]
    if status == "collapsed" or np.abs(scores).max() <= (1e-2 if status == "converged" else 0):
        return view
    cells = _GRID_CELLS / max(features, 200) / len(predictor.members)
    steps = int(np.clip(cells**0.5, 10, _RESOLUTION))
    across, up = np.meshgrid(*(np.linspace(low, high, steps) for low, high in limits))
    grid = predictor.scores(origin + np.column_stack([across.ravel(), up.ravel()]) @ basis)
    return {**view, "grid": grid.reshape(steps, steps, -1).astype(np.float32)}
