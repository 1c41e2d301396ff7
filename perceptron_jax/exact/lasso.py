"""Steps under an L1 penalty: proximal Newton (Lee, Sun and Saunders 2014) on a working set."""

import numpy as np

from perceptron_jax.exact.newton import damped
from perceptron_jax.exact.objective import MeanLoss

# The working set doubles at each step, or grows by this many weights if that is more.
_GROWTH = 32


def lasso_step(
    objective: MeanLoss, weights: np.ndarray, gradient: np.ndarray, l2: np.ndarray, l1: np.ndarray
) -> np.ndarray:
    """Compute one proximal Newton step from `weights`.

    Only a working set of weights moves: those that are nonzero or unpenalised, and the zero weights
    whose gradients most exceed their penalty. `gradient` includes the L2 penalty but not the L1.
    `l2` and `l1` are the penalties' strengths for each feature.
    """
    step = np.zeros_like(gradient)
    l2, l1 = (np.broadcast_to(penalty, step.shape) for penalty in (l2, l1))
    chosen = (weights != 0) | ((l1 == 0) & (gradient != 0))
    excess = np.where(chosen, 0, np.abs(gradient) - l1).ravel()
    entering = np.argsort(-excess)[: max(_GROWTH, chosen.sum())]
    chosen.flat[entering[excess[entering] > 0]] = True
    hessian = damped(objective.hessian(weights, chosen), step.dtype) + np.diag(l2[chosen])
    step[chosen] = _minimise(hessian, gradient[chosen], weights[chosen], l1[chosen])
    return step


def _minimise(
    hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray, l1: np.ndarray
) -> np.ndarray:
    """The step from `start` to the minimum of a quadratic plus the penalty, by an active set.

    With each weight's sign fixed the problem is a linear system. A weight that would change its
    sign stops at exactly 0, and one at 0 is freed if its slope outweighs its penalty.
    """

    def value(w: np.ndarray) -> float:
        return (gradient + hessian @ (w - start) / 2) @ (w - start) + l1 @ (abs(w) - abs(start))

    w, signs = start, np.sign(start)
    for _ in range(100 + 4 * len(w)):
        free, step = (signs != 0) | (l1 == 0), np.zeros_like(w)
        slope = gradient + hessian @ (w - start) + l1 * signs
        step[free] = -np.linalg.solve(hessian[np.ix_(free, free)], slope[free])
        crosses = (l1 > 0) & (signs * (w + step) < 0)
        reach = np.divide(-w, step, np.full_like(w, np.inf), where=crosses)
        if crosses.any():
            # Stopping where the first weight reaches zero always lowers the objective. Also try
            # longer steps, which can set many weights to zero at once, and take the best.
            lengths = [reach.min(), *(t for t in 0.5 ** np.arange(8) if 0 < reach.min() < t)]
            trials = [(np.where(reach <= t, 0, w + t * step), t) for t in lengths]
            w, length = min(trials, key=lambda trial: value(trial[0]))
            signs[reach <= length] = 0
            continue
        w = w + step
        slope = gradient + hessian @ (w - start)
        entering = ~free & (np.abs(slope) > l1 * (1 + 1e-9))
        if not entering.any():
            break
        signs[entering] = -np.sign(slope[entering])
    return w - start
