"""`run_sweep`, the one front door. The `sweep` command is flags around it."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from perceptron_jax.api.runs import Runs
from perceptron_jax.api.trained import run_plan
from perceptron_jax.core.algorithm import Algorithm
from perceptron_jax.core.metrics import Metric
from perceptron_jax.core.models import ModelLike
from perceptron_jax.core.objective import Objective
from perceptron_jax.core.optimizers import Optimizer, Schedule
from perceptron_jax.core.probes import Probe
from perceptron_jax.engine.layout import Layout
from perceptron_jax.rows.foreign import is_frame
from perceptron_jax.sweep.choices import Method
from perceptron_jax.sweep.grids import expand_grids
from perceptron_jax.sweep.options import READER_KEYWORDS, Options
from perceptron_jax.sweep.plan import Plan, make_plan
from perceptron_jax.sweep.prepare import prepare
from perceptron_jax.tables import intake

Values = float | Sequence[float] | np.ndarray


def run_sweep(
    x: Any,
    y: Any = None,
    *,
    method: Method | list[Method] | Mapping[str, Method] = Options.method,
    model: ModelLike | Mapping[str, ModelLike] | None = Options.model,
    objective: Objective | list[Objective] | Mapping[str, Objective] | None = Options.objective,
    algorithm: Algorithm | list[Algorithm] | Mapping[str, Algorithm] | None = Options.algorithm,
    optimizer: str
    | Optimizer
    | list[str | Optimizer]
    | Mapping[str, str | Optimizer] = Options.optimizer,
    schedule: str
    | Schedule
    | list[str | Schedule]
    | Mapping[str, str | Schedule] = Options.schedule,
    learning_rate: Values | None = Options.learning_rate,
    batch_size: int | Sequence[int] = Options.batch_size,
    train_size: int | Sequence[int] | None = Options.train_size,
    seeds: int | Sequence[int] = Options.seeds,
    epochs: int | None = Options.epochs,
    steps: int | None = Options.steps,
    order: str = Options.order,
    keep: str = Options.keep,
    stop_early: bool = Options.stop_early,
    task: str | None = Options.task,
    datasets: bool | None = Options.datasets,
    weights: Any = Options.weights,
    class_weight: str = Options.class_weight,
    scale: str = Options.scale,
    folds: Any = Options.folds,
    split: str = Options.split,
    validation: Any = Options.validation,
    test: Any = Options.test,
    metrics: Mapping[str, Metric | str] | Sequence[Metric | str] = Options.metrics,
    probes: Mapping[str, Probe | str] | Sequence[Probe | str] = Options.probes,
    eval_every: int | None = Options.eval_every,
    eval_at: Sequence[int] | None = Options.eval_at,
    rank_by: str | None = Options.rank_by,
    prune: bool = Options.prune,
    refit: bool = Options.refit,
    contends: bool = Options.contends,
    grids: Sequence[Mapping[str, Any]] = Options.grids,
    dtype: str = Options.dtype,
    inseparable: Any = Options.inseparable,
    keep_state: bool | None = Options.keep_state,
    devices: Sequence[Any] | None = Options.devices,
    layout: Layout | None = Options.layout,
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
        x: an array [rows, ...] of any type, a data frame, or what `data.load` gave. For an
            objective or an algorithm it may be any tree of arrays with their rows first. Or a
            function `draw(key)` that gives one fresh example, as `(x, y)` for a model. The
            `train_*` curves are then measured on up to 4,096 other draws, on which no run trains.
        y: a label for each row; 0 and 1 as [rows, labels]; numbers as [rows] or [rows, outputs];
            or a frame's column. Of two labels, the one that sorts last is positive. An objective
            or an algorithm gets batches `(x, y)` if `y` is given, and otherwise batches of `x`.
        method: "trick", a name in `LOSSES`, a `Loss`, or a function `(score, target) -> loss`.
        model: a `Perceptron` (by default a single layer from zero) or your own `Model`.
        objective: an `Objective` to descend, in place of `model` and `method`.
        algorithm: an `Algorithm` to run, in place of those and of `optimizer`.
        optimizer: a name in `OPTIMIZERS`, or any factory `learning_rate -> transformation`.
            "exact" solves a single layer, and needs no rate, batches or epochs.
        schedule: a name in `SCHEDULES`, or a function from progress in [0, 1) to a rate factor.
        learning_rate: positive. It is 0.1 by default, unless an algorithm has its own default.
        batch_size: rows to a step, or 0 for all of them. The trick always takes one, and
            for drawn data 0 means one.
        train_size: how many training rows a run sees. Each seed draws its own, class by class.
        seeds: a count from 0, or the seeds themselves. A seed sets the start and the row order.
        epochs: passes over the training rows; 100 by default.
        steps: a budget of steps, in place of `epochs`. `eval_every` and `eval_at` then count steps.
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
        validation: rows to hold out in place of folds, as `(x, y)`, or as `x` if there is no `y`.
        test: rows in the same form, on which every run is measured. They affect no choice.
        metrics: functions `(scores, y) -> number` of one example, or "auc" or "top5", in a list or
            a dict of names. For an objective or an algorithm they are
            functions `(params, batch) -> number`.
        probes: functions `run -> array`, or names in `PROBES`, in a list or a dict of names. A
            `run` has `params`, `optimizer_state`, `settings` and the function `loss`.
        eval_every: epochs between points of the curves; 0 records the end alone.
        eval_at: the epochs of those points, in place of `eval_every`.
        rank_by: what chooses the winner: "score"; "loss", under which methods that give
            probabilities come first; or a metric, a probe or a number that an objective gives,
            which is maximised, or minimised if a minus sign precedes its name. By default the
            score does, but an objective is ranked by its loss, as is a regression under one loss
            of your own. Nothing ranks an algorithm by default.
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
            the loss, any function of yours, a metric or a probe names, such as `momentum`.
            `adam__b1` or `model__width` gives a parameter to one part alone. With a data frame, the
            keywords of `data.load` that decide about its columns come here too: `ignore`,
            `categorical`, `numeric`, `group`, `weight`, `time`, `positive`, `match_case`, and
            `keep` as a list.

    Returns:
        The `Runs`, whose arrays have an axis for each list, and then for the seeds and any folds.

    Examples:
        >>> import perceptron_jax as pj
        >>> x, xor = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
        >>> pj.run_sweep(x, xor, method=["trick", "log"]).status.tolist()
        [['cycling'], ['converged']]
    """
    plan = plan_sweep(
        x,
        y,
        method=method,
        model=model,
        objective=objective,
        algorithm=algorithm,
        optimizer=optimizer,
        schedule=schedule,
        learning_rate=learning_rate,
        batch_size=batch_size,
        train_size=train_size,
        seeds=seeds,
        epochs=epochs,
        steps=steps,
        order=order,
        keep=keep,
        stop_early=stop_early,
        task=task,
        datasets=datasets,
        weights=weights,
        class_weight=class_weight,
        scale=scale,
        folds=folds,
        split=split,
        validation=validation,
        test=test,
        metrics=metrics,
        probes=probes,
        eval_every=eval_every,
        eval_at=eval_at,
        rank_by=rank_by,
        prune=prune,
        refit=refit,
        contends=contends,
        grids=grids,
        dtype=dtype,
        inseparable=inseparable,
        keep_state=keep_state,
        devices=devices,
        layout=layout,
        **settings,
    )
    if out is None:
        return run_plan(plan, progress=progress)
    from perceptron_jax.api.store.saving import Writer

    return Writer(plan, style if figures else None).train_into(out, progress, overwrite, extend)


def plan_sweep(x: Any, y: Any = None, **keywords: Any) -> Plan:
    """Check a call of `run_sweep` and plan its work, without compiling or training anything."""
    # The rows are copied as they are read, and may be too large to copy twice.
    rows = ("validation", "test")
    keywords = {name: v if name in rows else _copied(v) for name, v in keywords.items()}
    if is_frame(x) and keywords.get("objective") is None and keywords.get("algorithm") is None:
        # The sweep's own `keep` is one word, and the reader's is a list of columns.
        names = [*READER_KEYWORDS, *["keep"] * isinstance(keywords.get("keep"), list | tuple)]
        reading = {name: keywords.pop(name) for name in names if name in keywords}
        keywords["reading"] = keywords.get("reading", {}) | reading
    options = Options.of_call(keywords, draw=x if callable(x) else None)
    return make_plan(expand_grids(options, prepare(x, y, options, intake)), options)


def _copied(value: Any) -> Any:
    """A refit reads the keywords again, by when the caller may have edited a list or an array."""
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    if type(value) is dict:
        return {name: _copied(item) for name, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else value
