"""The winner: fitted to all the rows, with its predictions on rows that it had not seen."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from perceptron_jax.analysis.ranking import best_run
from perceptron_jax.api.runs import Runs
from perceptron_jax.engine.batches import in_split
from perceptron_jax.names import DIVERGED, STATUSES
from perceptron_jax.results.groups import Group
from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.rows.scaling import Scaling
from perceptron_jax.sweep.design import Design
from perceptron_jax.sweep.training import Sweep
from perceptron_jax.sweep.variants import Expansion, Variant
from perceptron_jax.tables.winner.forward import Forward, ShippedForward, shipped_models
from perceptron_jax.tables.winner.predictor import Member, Predictor

_REFIT_SEEDS = 4


class Winner(NamedTuple):
    """The best setting and its model.

    Attributes:
        row: its place in `Runs.settings`.
        run: the `seed`, `status` and `train_score` of the saved model, and its number of `members`.
        by_fold: for each fold, a model of this setting that has not seen its held-out rows.
        member_folds: the fold that each member of the predictor held out, if they are averaged.
    """

    row: int
    variant: Variant
    run: dict[str, Any]
    predictor: Predictor
    by_fold: list[Predictor]
    member_folds: np.ndarray


def find_winner(sweep: Sweep, runs: Runs, candidates: np.ndarray) -> Winner | None:
    """The first of these settings that gives a model which has not diverged, if there is one."""
    design, seeds = sweep.design, runs.repeats["seed"]
    sound_seeds = (runs.by_setting("status") != DIVERGED).all(2)
    for row in candidates[sound_seeds.any(1)[candidates]].tolist():
        setting, group = runs.setting(row), runs.group_of(row)
        variant = sweep.variants[group.facts["variant"]]
        final, last = sweep, group
        if design.has_folds and variant.refit:
            variant.learner.check_unchanged()
            final = _refit_plan(sweep, variant.at(setting), seeds[:_REFIT_SEEDS])
            last = final.train(name=f"refit{row}").groups[0]
        ends = [last.arrays[name].ravel() for name in ("status", "train_score", "train_loss")]
        if (place := best_run(*ends)) is None:
            continue
        places = [place] if variant.refit else np.flatnonzero(ends[0] != DIVERGED).tolist()
        members = [
            _member(final, variant, last, seeds, *divmod(p, final.design.folds)) for p in places
        ]
        predictor = _predictor(sweep, variant, setting, members)
        run = {
            "seed": int(seeds[places[0] // final.design.folds]),
            "members": len(members),
            "status": STATUSES[np.bincount(ends[0][places]).argmax()],
            "train_score": float(ends[1][places].mean()),
        }
        seed = int(sound_seeds[row].argmax())
        folds = range(design.folds) if design.has_folds else ()
        by_fold = [
            predictor.only(_member(sweep, variant, group, seeds, seed, fold)) for fold in folds
        ]
        return Winner(
            row,
            variant,
            run,
            predictor,
            by_fold or [predictor],
            np.array(places) % final.design.folds,
        )
    return None


def held_out_scores(design: Design, winner: Winner) -> np.ndarray:
    """[rows, outputs] of the rows that are held out; or of all the rows if none is."""
    x = design.held_rows()[0].x
    fold_of_row = np.zeros(len(x)) if design.held_out is None else design.held_out.of_row
    scores = np.empty((len(x), winner.variant.learner.outputs))
    for fold, predictor in enumerate(winner.by_fold):
        scores[fold_of_row == fold] = predictor.scores(x[fold_of_row == fold])
    return scores


def _refit_plan(sweep: Sweep, variant: Variant, seeds: np.ndarray) -> Sweep:
    """One setting on all the rows, on this host alone."""
    local = [device for device in sweep.devices if device.process_index == jax.process_index()]
    proved = variant.learner.is_trick and sweep.geometry.verdicts.separable is False
    options = sweep.options.but(
        seeds=seeds,
        eval_every=0,
        eval_at=None,
        metrics=(),
        probes=(),
        rank_by="score",
        prune=False,
        inseparable=proved and variant.train_size is None,
        keep_state=False,
        devices=local,
        layout=None,
    )
    refit = Sweep(sweep.design.without_folds(options), Expansion({}, [variant], []), is_refit=True)
    refit.checkpointer = sweep.checkpointer
    return refit


def _member(
    sweep: Sweep, variant: Variant, group: Group, seeds: np.ndarray, seed: int, fold: int
) -> Member:
    """One run of a group that holds one setting and these `seeds`, by its place among them."""
    weights = {
        name.removeprefix("params").lstrip("/"): group.arrays[name][0, 0, seed, fold, ...]
        for name in group.names("params")
    }
    scaling, shift, scale = sweep.preprocessing(variant, seeds[seed], fold)
    x, folds = sweep.design.dataset.x, sweep.design.fold_of_row
    if scaling is None and x.dtype.kind == "f":  # New rows may have gaps, though these had none.
        rows = True if folds is None else in_split("train", folds, fold)[:, None]
        mean = x.reshape(len(x), -1).mean(0, float, where=rows)
        scaling = Scaling(mean, np.zeros_like(mean), np.ones_like(mean))
    return Member(weights, scaling, np.asarray(shift), scale)


def _predictor(
    sweep: Sweep, variant: Variant, setting: dict[str, Any], members: list[Member]
) -> Predictor:
    examples, learner = sweep.design.examples, variant.learner
    x, loss = examples.train.x, variant.at(setting).learner.loss
    names = {kind: name for name, kind in shipped_models().items()}
    forward: Any
    if type(learner.model) in names:
        description = {"name": names[type(learner.model)], **vars(learner.model)}
        forward = ShippedForward(description)
    else:
        routes = (route for route in learner.routes if route.function in ("init", "apply"))
        arguments = {route.parameter: setting.get(route.setting) for route in routes}
        description = {"name": None, "arguments": arguments}
        numbers = {name: setting[name] for name in variant.traced if name != "method"}
        apply = functools.partial(learner.scores, settings=numbers)
        forward = Forward.of(apply, learner.params, learner.example, learner.dtype)
    example = None if examples.is_table else (x.shape[1:], x.dtype.name)
    known = (examples.train.schema, examples.labels, setting, loss.link, example)
    return Predictor(*known, members, description, forward, _ranges(examples.train))


def _ranges(rows: Dataset) -> np.ndarray | None:
    """`Predictor.ranges`. Images and tokens have none, since their numbers are not measurements."""
    if rows.x.ndim != 2 or rows.x.dtype.kind != "f":
        return None
    ends = np.array([np.fmin.reduce(rows.x), np.fmax.reduce(rows.x)], float)
    return np.nan_to_num(ends[:, rows.schema.numeric])
