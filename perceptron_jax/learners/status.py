"""What the sums of `scoring.py` mean: each run's losses and scores, and how it ended."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from perceptron_jax.engine.collect import Outcome, Records
from perceptron_jax.engine.convergence import ConvergenceState, has_exploded
from perceptron_jax.engine.grid import Grid
from perceptron_jax.learners.scoring import SPREAD, ScoreMonitor
from perceptron_jax.learners.task import Task
from perceptron_jax.names import (
    COLLAPSED,
    CONVERGED,
    CYCLING,
    DEAD,
    DIVERGED,
    SEPARATED,
    UNFINISHED,
)

# Growth counts as geometric after this many record updates in a row that do not slow down.
_STREAK = 4
# A regression has diverged if it ends with this many times the error of its start and of the mean.
_FAR_BEHIND = 10
# A run is at chance while it has this share of the training error of guessing, or more.
_AT_CHANCE = 0.9
# Scores count as constant if they differ from row to row by less than this share of their size.
_CONSTANT = 1e-5


def judge(
    task: Task,
    monitor: ScoreMonitor,
    grid: Grid,
    inseparable: Any,
    numbers: np.ndarray,
    records: Records,
) -> Outcome:
    """With its first four arguments bound, the engine's `Judge` for a model and a method.

    `inseparable` says which training sets were proved so, as [data sets, folds].
    """
    parts, data, sets = monitor.learner.parts, task.data, (task.datasets or 1, task.folds)
    dataset, method = (grid.index_on(axis, numbers) for axis in ("dataset", "method"))
    fold = grid.fold_of(numbers)
    sums = dict(zip(monitor.names, records.history.measured.T, strict=True))
    # `worst` is the error of the trivial model: all rows wrong, or the mean predicted.
    total = worst = task.total_weight[fold].T
    if task.variance is not None:
        worst = total * np.broadcast_to(task.variance, (*sets, len(total)))[dataset, fold].T
    collapses, degree = np.array([(loss.collapses, loss.degree) for loss in parts.losses]).T
    status = classify(
        records.convergence,
        {name: curve[0] for name, curve in sums.items()},
        {name: curve[-1] for name, curve in sums.items()},
        np.broadcast_to(task.guess_error, sets)[dataset, fold],
        is_regression=not task.classes,
        can_collapse=(collapses[method] > 0) & (not parts.is_trick),
        must_cycle=np.broadcast_to(inseparable, sets)[dataset, fold] & parts.is_trick,
    )

    unit, means = 1 / task.target_scale[fold], {}
    # A fold that saw none of its held-out classes has a loss of 0 there, for every setting.
    judged = np.maximum(task.loss_weight[fold].T, np.finfo(float).tiny)
    for split, weight, loss_weight, baseline in zip(data.splits, total, judged, worst, strict=True):
        own = {name: curve for name, curve in sums.items() if name.startswith(f"{split}_")}
        loss, error = own.pop(f"{split}_loss"), own.pop(f"{split}_error")
        means[f"{split}_loss"] = loss * unit ** degree[method] / loss_weight
        means[f"{split}_score"] = np.where(baseline > 0, (baseline - error) / baseline, np.nan)
        means |= {name: curve / weight for name, curve in own.items()}
    curves = {name: curve.T for name, curve in means.items()} | records.history.probes
    final = jax.tree.map(lambda curve: curve[:, -1], curves)
    curves |= {name: curves[name].astype(data.dtype) for name in means}
    held_out = {}
    if (block_error := records.block_error) is not None:
        loss = final["val_loss"]
        if (cross_fit := records.cross_fit) is not None:
            loss = cross_fit.loss.sum(1) * unit ** degree[method] / judged[1]
            block_error = np.asarray(cross_fit.error)
        weight_scale = 1 if data.weight_scale is None else data.weight_scale[fold]
        factor = (unit**2 / weight_scale)[:, None]
        held_out = {"error": block_error * factor if (factor != 1).any() else block_error}
        held_out["loss"] = loss
    return Outcome(
        records.params, status, np.asarray(records.convergence.time), final, curves, held_out
    )


def runs_away(state: ConvergenceState, excess: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Whether a run is blowing up, given by how much its loss exceeds one of a `usual` size.

    Its updates have exploded; or they grow steadily while the loss is too high; or they and the
    loss have both grown a thousandfold.
    """
    steady = (state.streak >= _STREAK) & (excess > 0)
    erratic = (state.update_norm > 1e3 * state.first_update_norm) & (excess > 1e3 * usual)
    return np.asarray(has_exploded(state) | steady | erratic)


def classify(
    state: ConvergenceState,
    first: Mapping[str, np.ndarray],
    last: Mapping[str, np.ndarray],
    guess_error: Any,
    is_regression: bool,
    can_collapse: Any,
    must_cycle: Any,
) -> np.ndarray:
    """Each run's index into `STATUSES`, on the host: the first status that holds.

    Args:
        state: at the end of training.
        first: the sums at the start; needed only in regression, and where `can_collapse`.
        last: the sums on the final weights.
        guess_error: the training error of always giving the commonest class, or the mean.
        is_regression: the error is then a sum of squares, which has no bound.
        can_collapse: true of runs on the perceptron loss.
        must_cycle: true of the trick on training rows that were proved inseparable.
    """
    with np.errstate(all="ignore"):
        # The user's own loss may be negative, so losses are compared by their difference.
        excess, usual = (
            last["train_loss"] - last["zero_score_loss"],
            np.abs(last["zero_score_loss"]),
        )
        # A loss may rightly lead far from the least squared error, as one on logits does.
        behind = last["train_error"] > _FAR_BEHIND * np.maximum(first["train_error"], guess_error)
        behind &= is_regression & (guess_error > 0) & (last["train_loss"] > first["train_loss"])
        is_constant = last.get(SPREAD, np.inf) <= _CONSTANT * last["score_size"]
        is_dead = ((excess > usual) & (usual > 0)) | is_constant
        is_dead &= (last["train_error"] >= _AT_CHANCE * guess_error) & (guess_error > 0)
        overflowed = ~np.isfinite(last["train_loss"] + last["score_size"])
        # The perceptron loss is the scores' size times a scale-free measure of the errors.
        # Ask which of the two did more to bring it down.
        shrinkage = last["score_size"] / first["score_size"]
        learning = last["train_loss"] / first["train_loss"] / shrinkage
        shrank = (last["score_size"] == 0) | ((shrinkage < 0.5) & (shrinkage < learning))
    tests = {
        DIVERGED: overflowed | runs_away(state, excess, usual) | behind,
        SEPARATED: last["margin_violations"] == 0,
        CYCLING: must_cycle,
        COLLAPSED: can_collapse & shrank,
        DEAD: is_dead,
        CONVERGED: state.stationary,
    }
    return np.select(np.broadcast_arrays(*tests.values()), list(tests), UNFINISHED).astype(np.int8)
