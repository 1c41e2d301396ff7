"""`run_sweep`, the one front door. The `sweep` command is flags around it."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from perceptron_jax.api.runs import Runs
from perceptron_jax.core.metrics import Metric
from perceptron_jax.core.models import ModelLike
from perceptron_jax.core.optimizers import Optimizer, Schedule
from perceptron_jax.core.probes import Probe
from perceptron_jax.engine.layout import Layout
from perceptron_jax.rows.foreign import is_frame
from perceptron_jax.sweep.options import READER_KEYWORDS, Method, Options
from perceptron_jax.sweep.training import Sweep

Values = float | Sequence[float] | np.ndarray


def run_sweep(
    x: Any,
    y: Any = None,
    *,
    method: Method | list[Method] | Mapping[str, Method] = "log",
    model: ModelLike | Mapping[str, ModelLike] | None = None,
    optimizer: str | Optimizer | list[str | Optimizer] | Mapping[str, str | Optimizer] = "sgd",
    schedule: str | Schedule | list[str | Schedule] | Mapping[str, str | Schedule] = "constant",
    learning_rate: Values = 0.1,
    batch_size: int | Sequence[int] = 0,
    train_size: int | Sequence[int] | None = None,
    seeds: int | Sequence[int] = 1,
    epochs: int = 100,
    order: str = "shuffle",
    keep: str = "last",
    stop_early: bool = True,
    task: str | None = None,
    datasets: bool | None = None,
    weights: Any = None,
    class_weight: str = "none",
    scale: str = "none",
    folds: Any = None,
    split: str = "auto",
    validation: Any = None,
    test: Any = None,
    metrics: Mapping[str, Metric | str] | Sequence[Metric | str] = (),
    probes: Mapping[str, Probe | str] | Sequence[Probe | str] = (),
    eval_every: int | None = None,
    eval_at: Sequence[int] | None = None,
    rank_by: str | None = None,
    prune: bool = False,
    refit: bool = True,
    contends: bool = True,
    grids: Sequence[Mapping[str, Any]] = (),
    dtype: str = "float32",
    inseparable: Any = None,
    keep_state: bool | None = None,
    devices: Sequence[Any] | None = None,
    layout: Layout | None = None,
    progress: bool | Callable[[float], Any] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    extend: bool = False,
    figures: bool = True,
    style: str = "neurips",
    **settings: Any,
) -> Runs:
    """Train every combination of the settings given, with every seed and fold.

    A list, or a dict of names, makes a setting an axis of the result. After those come `dataset`
    if the data has that axis, `seed`, and `fold` if there are folds.

    Args:
        x: an array [rows, ...] of any type, a data frame, or what `data.load` gave.
        y: a label for each row, or numbers as [rows] or [rows, outputs]; or a frame's column.
            Of two labels, the one that sorts last is positive.
        method: "trick", a name in `LOSSES`, a `Loss`, or a function `(score, target) -> loss`.
        model: a `Perceptron` (by default a single layer from zero) or your own `Model`.
        optimizer: a name in `OPTIMIZERS`, or any factory `learning_rate -> transformation`.
            "exact" solves a single layer, and needs no rate, batches or epochs.
        schedule: a name in `SCHEDULES`, or a function from progress in [0, 1) to a rate factor.
        learning_rate: positive.
        batch_size: rows to a step, or 0 for all of them. The trick always takes one.
        train_size: how many training rows a run sees. Each seed draws its own, class by class.
        seeds: a count from 0, or the seeds themselves. A seed sets the start and the row order.
        epochs: passes over the training rows.
        order: "shuffle", "fixed", or "random" (with replacement).
        keep: report the "last" weights, their "average" over all steps, those of the epoch with
            the least training error ("pocket"), or with the least validation loss ("best").
        stop_early: freeze each run once it has diverged, or no later step could move it.
        task: "classification" or "regression". By default the loss, or labels of text, must say.
        datasets: whether `x` or `y` has a first axis of data sets, where its shape allows both.
        weights: a weight for each row.
        class_weight: "balanced" gives every class the same total weight.
        scale: "standard" standardises the features, and a regression's target, by each fold's
            training rows. "robust" uses medians, and leaves indicators as they are.
        folds: how many; or for each row, the fold that holds it out, from 0, with -1 for never;
            or a splitter of scikit-learn, such as `KFold(3)`.
        split: how a number of folds is made: "random", by "time", or "auto".
        validation: `(x, y)` to hold out, in place of folds.
        test: `(x, y)` on which every run is measured. They affect no choice.
        metrics: functions `(scores, y) -> number` of one example by name; or "auc", "top5".
        probes: functions `run -> array` by name; or names in `PROBES`.
        eval_every: epochs between points of the curves; 0 records the end alone.
        eval_at: the epochs of those points, in place of `eval_every`.
        rank_by: what chooses the winner: "score"; "loss", under which methods that give
            probabilities come first; or one of `metrics`, which is maximised, or minimised if a
            minus sign precedes its name. By default the score does, but a regression under one loss
            of your own is ranked by that loss.
        prune: after a ninth and a third of the epochs, stop the settings that are behind on
            held-out rows.
        refit: with folds, fit the winner anew on all the rows. If False, or with `keep="best"`,
            it is the average of its runs over the seeds and folds.
        contends: if False, these runs are only shown, and any others rank above them.
        grids: dicts that each change some of the keywords from `method` to `train_size`, `keep`,
            `scale`, `refit`, `contends` or other settings. The sweep is then their union.
        dtype: "float32" or "float64".
        inseparable: which training sets are known to be inseparable, as [data sets, folds].
            By default the trick on one data set has this decided by a linear program.
        keep_state: keep the optimizers' last states, so that `Runs.extend` repeats no work. By
            default they are kept if they take under 64 MiB.
        devices: by default all of `jax.devices()`.
        layout: overrides the planned shape of a tile.
        progress: True for a progress bar, or a function of each further share of the work done.
        out: a results folder. The same call resumes an interrupted sweep from it.
        overwrite: replace other results in `out`.
        extend: go on from the sweep in `out`, which differs only by fewer epochs or seeds.
        figures: draw the figures in `out`.
        style: theirs: "neurips", "icml" or "slides".
        **settings: `l2`, `l1`, `init_scale`, `weight_decay`, or any parameter that the optimizer,
            the loss, the model's functions, a metric or a probe names, such as `momentum`.
            `adam__b1` or `model__width` gives a parameter to one part alone. With a data frame, the
            keywords of `data.load` that decide about its columns come here too: `ignore`,
            `categorical`, `numeric`, `group`, `weight`, `time`, `positive`, `match_case`, and
            `keep` as a list.
    """
    given = dict(locals())
    sweep = plan_sweep(
        x, y, **{name: given[name] for name in _DEFAULTS.keywords if name in given}, **settings
    )
    if out is None:
        return sweep.train(progress)
    from perceptron_jax.api.store.saving import Writer

    return Writer(sweep, style if figures else None).train_into(out, progress, overwrite, extend)


_OUTPUT = ("progress", "out", "overwrite", "extend", "figures", "style")
_DEFAULTS = Options(
    {n: v for n, v in (run_sweep.__kwdefaults__ or {}).items() if n not in _OUTPUT}
    | {"reading": {}},
    {},
)


def plan_sweep(x: Any, y: Any = None, **keywords: Any) -> Sweep:
    """Check a call of `run_sweep` and plan its work, without compiling or training anything."""
    # The rows are copied as they are read, and may be too large to copy twice.
    copies = {
        name: _copied(v) for name, v in keywords.items() if name not in ("validation", "test")
    }
    keywords |= copies
    if is_frame(x):
        # The sweep's own `keep` is one word, and the reader's is a list of columns.
        names = [*READER_KEYWORDS, *["keep"] * isinstance(keywords.get("keep"), list | tuple)]
        reading = {name: keywords.pop(name) for name in names if name in keywords}
        keywords["reading"] = keywords.get("reading", {}) | reading
    return Sweep.plan(x, y, _DEFAULTS.but(**keywords))


def _copied(value: Any) -> Any:
    """A refit reads the keywords again, by when the caller may have edited a list or an array."""
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    if type(value) is dict:
        return {name: _copied(item) for name, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else value
