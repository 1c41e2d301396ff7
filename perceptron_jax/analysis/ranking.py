"""Ranking the settings of a sweep across its seeds and folds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from perceptron_jax.errors import UsageError
from perceptron_jax.names import DIVERGED, FAILED, METRICS, PRUNED, SEPARATED, STATUSES
from perceptron_jax.results.results import Results

# Under `rank_by="loss"`, a larger model must be better by this share of the loss to win.
_CLEARLY = 0.01


class Blocks(NamedTuple):
    """Held-out errors, summed over small sets of rows that a bootstrap can treat as independent.

    Attributes:
        error: [settings, seeds, blocks].
        worst: [blocks], the error that scores 0: every row wrong, or the mean predicted.
        fold: [blocks], the fold that holds each out.
    """

    error: np.ndarray
    worst: np.ndarray
    fold: np.ndarray


class Ranking(NamedTuple):
    """Arrays over the settings.

    Attributes:
        by_seed: [settings, seeds], the score over all folds, with a diverged run scoring 0. In a
            sweep that has no score, it is the measurement that ranks the settings.
        order: the settings, best first.
        contenders: the settings that could have won, in an order that ignores their scores.
    """

    by_seed: np.ndarray
    order: np.ndarray
    contenders: np.ndarray
    blocks: Blocks | None = None

    @property
    def score(self) -> np.ndarray:
        return self.by_seed.mean(1)


def held_out_blocks(block_error: np.ndarray, worst: np.ndarray, status: np.ndarray) -> Blocks:
    """Join the folds' blocks: [settings, seeds, folds, blocks], with `worst` as [folds, blocks]."""
    # An error that overflowed is huge, and must stay finite to be summed.
    huge = min(float(np.finfo(block_error.dtype).max), 1e150)
    error = np.where(np.isfinite(block_error), block_error, huge)
    error = np.where((status == DIVERGED)[..., None], worst.astype(error.dtype), error)
    # Rows whose target is the mean cost the baseline nothing, but their errors count.
    filled = (worst > 0) | error.any((0, 1))
    return Blocks(error[:, :, filled], worst[filled], np.nonzero(filled)[0])


def default_metric(runs: Results) -> str:
    """What is shown unless another is asked for. Losses of several methods cannot be compared."""
    name = criterion(runs, None)[0]
    if not runs.scoring.name:
        if not runs.measures:
            raise UsageError(
                "Nothing was measured that is one number a run. Give metrics or probes."
            )
        held_out = (each for each in runs.measures if each.startswith("val_"))
        return name or next(held_out, runs.measures[0])
    has_one_loss = len(np.unique(runs.settings["method"])) == 1 and not runs.is_union
    return name.replace("loss", "score") if name in METRICS and not has_one_loss else name


def criterion(runs: Results, metric: str | None) -> tuple[str, int]:
    """What chooses the settings at which `metric` is shown, and 1 if it is to be high, else -1.

    A loss or a score chooses for itself. Test rows never choose, and other metrics and probes do
    only if they rank the sweep. The name is empty if nothing can choose.
    """
    if metric in METRICS:
        return metric, -1 if metric.endswith("_loss") else 1
    name, measures = runs.scoring.rank_by.lstrip("-"), runs.measures
    found = (each for each in (f"val_{name}", f"train_{name}", name) if each in measures)
    return next(found, ""), runs.scoring.sign


def tuned_axes(runs: Results, keys: Sequence[str]) -> list[str]:
    """The settings, beside these, that have several values."""
    return [name for name in runs.settings if name not in keys and len(runs.axes.get(name, ())) > 1]


def undecided_axes(runs: Results, metric: str | None, keys: Sequence[str]) -> list[str]:
    """Those of `tuned_axes` whose best value nothing can choose, so that each must be shown."""
    chooser = criterion(runs, metric)[0]
    of_loss = runs.scoring.loss_axes if chooser.endswith("_loss") else ()
    apart = (*of_loss, *runs.scoring.draw_axes)
    return [name for name in tuned_axes(runs, keys) if not chooser or name in apart]


def by_seed(runs: Results, metric: str) -> np.ndarray:
    """[settings, seeds]: the mean over folds, or NaN where a run diverged."""
    diverged = runs.by_setting("status") == DIVERGED
    return np.where(diverged, np.nan, runs.by_setting(metric)).mean(2, float)


def rank_runs(runs: Results, metric: str | None = None) -> Ranking:
    """Order the settings by the `criterion` for a metric."""
    if not runs.scoring.name:
        return _rank_without_score(runs, *criterion(runs, metric))
    ends = {name: runs.by_setting(name) for name in ("status", *METRICS) if name in runs.scalars}
    worst, blocks, merit = runs.scoring.worst, None, None
    if worst is not None:
        error = runs.by_setting("held_out/error")
        blocks = held_out_blocks(error, worst[runs.repeats["fold"]], ends["status"])
    name, sign = criterion(runs, metric)
    if name != ("val_score" if "val_score" in ends else "train_score"):
        is_fair = name == "val_loss" and metric is None and blocks is not None
        name = "held_out/loss" if is_fair else name
        merit = np.nan_to_num(sign * runs.by_setting(name).mean((1, 2), float), nan=-np.inf)
    liking = {m: p for group in runs.groups for m, p in group.facts["preference"].items()}
    methods, which = np.unique(runs.settings["method"], return_inverse=True)
    preference = np.array([liking[method] for method in methods])[which]
    sizes, is_shown_only = runs.fact("weights"), ~runs.fact("contends")
    if metric is None and runs.scoring.rank_by == "loss" and merit is not None:
        # Only proper losses are on one scale, and a larger model must be clearly better.
        is_shown_only |= preference > preference.min()
        merit = merit - np.where(sizes > sizes.min(), _CLEARLY * np.abs(merit), 0)
    return rank(preference, sizes, ends, blocks, merit, is_shown_only & (metric is None))


def _rank_without_score(runs: Results, name: str, sign: int) -> Ranking:
    """By one measurement, or else as they were given. Settings that fail or were pruned go last."""
    status = runs.by_setting("status")
    values = by_seed(runs, name) if name else np.zeros(status.shape[:2])
    merit = np.nan_to_num(sign * values.mean(1), nan=-np.inf)
    counts = count_statuses(status.reshape(len(status), -1))
    order = np.lexsort((-merit, counts[:, PRUNED] > 0, tiers(counts)))
    return Ranking(values, order, np.sort(order))


def rank(
    preference: np.ndarray,
    sizes: np.ndarray,
    runs: dict[str, np.ndarray],
    blocks: Blocks | None,
    merit: np.ndarray | None = None,
    is_shown_only: np.ndarray | bool = False,
) -> Ranking:
    """Order the settings by held-out score, or by training score where no rows are held out.

    Equal scores go to the setting that separates more often (if nothing is held out), then to the
    smaller model, the preferred method and the lower loss. A pruned setting cannot win, but stays
    a contender, since it was part of the search.

    Args:
        preference: of each setting's method; the lowest is preferred.
        sizes: each setting's number of weights.
        runs: `status` and the final metrics, as [settings, seeds, folds].
        blocks: the held-out errors, if they are known.
        merit: orders the settings in place of the score.
        is_shown_only: true of settings that rank below all others that do not diverge.
    """
    status, split = runs["status"], "val" if blocks or "val_score" in runs else "train"
    diverged = status == DIVERGED
    if blocks is None:
        by_seed = np.where(diverged, 0, runs[f"{split}_score"]).mean(2)
    else:
        with np.errstate(all="ignore"):
            by_seed = np.nan_to_num(1 - blocks.error.sum(2, dtype=float) / blocks.worst.sum())
    counts = count_statuses(status.reshape(len(status), -1))
    tier, separated = tiers(counts), counts[:, SEPARATED] * (split == "train")
    tier = np.maximum(tier, 1.5 * is_shown_only)
    mean_loss = np.where(diverged, np.inf, runs[f"{split}_loss"]).mean((1, 2))
    score = by_seed.mean(1).round(6)
    merit = score if merit is None else np.where(is_shown_only, score, merit)
    order = np.lexsort(
        (mean_loss, preference, sizes, -separated, -merit, counts[:, PRUNED] > 0, tier)
    )
    simplest = np.lexsort((preference, sizes))
    return Ranking(by_seed, order, simplest[tier[simplest] == tier.min()], blocks)


def count_statuses(status: np.ndarray) -> np.ndarray:
    """How many runs along the last axis ended each way, as [..., statuses]."""
    return np.stack([(status == code).sum(-1, np.int32) for code in range(len(STATUSES))], -1)


def tiers(counts: np.ndarray) -> np.ndarray:
    """A setting that ever diverges ranks below all others, and one that mostly fails next."""
    diverged, total = counts[:, DIVERGED], counts.sum(1)
    return np.select(
        [diverged == total, diverged > 0, 2 * counts[:, FAILED].sum(1) > total], [3, 2, 1]
    )


def best_run(status: np.ndarray, score: np.ndarray, loss: np.ndarray) -> int | None:
    """Which of one setting's seeds to keep, judged on training rows; None if all diverged."""
    keys = loss, status != SEPARATED, -score, np.isin(status, FAILED), status == DIVERGED
    best = np.lexsort(keys)[0]
    return None if status[best] == DIVERGED else int(best)
