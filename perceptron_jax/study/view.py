"""The few numbers from which the winner's figures are drawn, so that `plot` needs no data."""

import numpy as np

from perceptron_jax.analysis.projection import decision_plane
from perceptron_jax.data import Dataset
from perceptron_jax.study.winner import Winner

_POINTS, _RESOLUTION, _MOST_CLASSES = 1500, 100, 30


def view_of(winner: Winner, dataset: Dataset) -> dict[str, np.ndarray]:
    """The arrays of `view.npz`."""
    predicted = winner.model.decide(winner.scores)
    sample = np.sort(np.random.RandomState(0).permutation(len(dataset.y))[:_POINTS])
    classes = len(dataset.classes)
    if not classes:
        return {"actual": dataset.y[sample], "predicted": predicted[sample]}
    if classes > _MOST_CLASSES:
        return {}
    confusion = np.bincount(dataset.y * classes + predicted, minlength=classes**2)
    return {"confusion": confusion.reshape(classes, classes), **_regions(winner, dataset, sample)}


def _regions(winner: Winner, dataset: Dataset, sample: np.ndarray) -> dict[str, np.ndarray]:
    """The rows in a plane, and the model's scores on a grid over it."""
    model, features = winner.model, dataset.x.shape[1]
    raw = np.where(np.isnan(dataset.x[sample]), model.scaling.fill, dataset.x[sample])
    x = model.scaling.apply(raw)
    scores = model.raw_scores(x)
    if features <= 2:
        points = np.column_stack([raw, np.zeros(len(raw))])[:, :2]
        origin, basis = (
            -model.scaling.shift * model.scaling.scale,
            np.eye(2, features) * model.scaling.scale,
        )
    else:
        origin = x.mean(0)
        slopes = model.layers[0]["w"].astype(float)
        if len(model.layers) > 1:
            slopes = np.linalg.lstsq(x[:256] - origin, scores[:256] - scores.mean(0), 1e-2)[0].T
        basis = decision_plane(x - origin, slopes)
        points = (x - origin) @ basis.T
    border = np.maximum(np.ptp(points, axis=0) * (0.25 if len(points) <= 8 else 0.08), 1e-9)
    limits = np.stack([points.min(0) - border, points.max(0) + border], axis=1)
    view = {"points": points, "labels": dataset.y[sample], "limits": limits}

    # Scores that have shrunk to nothing leave a boundary of rounding residue.
    status = winner.run["status"]
    if status == "collapsed" or np.abs(scores).max() <= (1e-2 if status == "converged" else 0):
        return view
    across, up = np.meshgrid(*(np.linspace(low, high, _RESOLUTION) for low, high in limits))
    grid = model.raw_scores(np.column_stack([across.ravel(), up.ravel()]), plane=(origin, basis))
    return {**view, "grid": grid.reshape(_RESOLUTION, _RESOLUTION, -1).astype(np.float32)}
