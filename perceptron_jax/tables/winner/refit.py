"""The winner: fitted to all the rows, with its predictions on rows that it had not seen."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np

from perceptron_jax.analysis.ranking import best_run
from perceptron_jax.core.models import saved_name
from perceptron_jax.engine.checkpoint import Checkpointer
from perceptron_jax.engine.data import in_split
from perceptron_jax.learners.supervised import SupervisedLearner
from perceptron_jax.names import DIVERGED, STATUSES
from perceptron_jax.results.groups import Group
from perceptron_jax.results.results import Results
from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.rows.scaling import Scaling
from perceptron_jax.sweep import geometry
from perceptron_jax.sweep.execute import execute
from perceptron_jax.sweep.model_design import ModelDesign
from perceptron_jax.sweep.plan import Entry, Plan, make_plan
from perceptron_jax.sweep.variants import Expansion, Variant
from perceptron_jax.tables.winner.forward import Forward, ShippedForward
from perceptron_jax.tables.winner.predictor import Member, Predictor

# A refit trains so many of the sweep's seeds, and keeps the best by its training rows.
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


def model_design(variant: Variant) -> ModelDesign:
    assert isinstance(variant.design, ModelDesign)
    return variant.design


def find_winner(
    plan: Plan, runs: Results, candidates: np.ndarray, checkpointer: Checkpointer | None
) -> Winner | None:
    """The first of these settings that gives a model which has not diverged, if there is one."""
    partition, seeds = plan.design.partition, runs.repeats["seed"]
    sound_seeds = (runs.by_setting("status") != DIVERGED).all(2)
    for row in candidates[sound_seeds.any(1)[candidates]].tolist():
        setting, group = runs.setting(row), runs.group_of(row)
        entry = plan.entries[group.facts["variant"]]
        variant, final, last = entry.variant, entry, group
        if partition.has_folds and variant.refit:
            variant.learner.check_unchanged()
            refit = _refit_plan(plan, entry, setting, seeds[:_REFIT_SEEDS])
            [last] = execute(refit, checkpointer=checkpointer, name=f"refit{row}").results.groups
            [final] = refit.entries
        ends = [last.arrays[name].ravel() for name in ("status", "train_score", "train_loss")]
        if (place := best_run(*ends)) is None:
            continue
        places = [place] if variant.refit else np.flatnonzero(ends[0] != DIVERGED).tolist()
        folds = final.variant.design.partition.folds
        members = [_member(final, last, seeds, *divmod(place, folds)) for place in places]
        predictor = _predictor(variant, setting, members)
        run = {
            "seed": int(seeds[places[0] // folds]),
            "members": len(members),
            "status": STATUSES[np.bincount(ends[0][places]).argmax()],
            "train_score": float(ends[1][places].mean()),
        }
        seed = int(sound_seeds[row].argmax())
        held = range(partition.folds) if partition.has_folds else ()
        by_fold = [predictor.only(_member(entry, group, seeds, seed, fold)) for fold in held]
        return Winner(
            row, variant, run, predictor, by_fold or [predictor], np.array(places) % folds
        )
    return None


def held_out_scores(design: ModelDesign, winner: Winner) -> np.ndarray:
    """[rows, outputs] of the rows that are held out; or of all the rows if none is."""
    x, held_out = design.held_rows()[0].x, design.partition.held_out
    fold_of_row = np.zeros(len(x)) if held_out is None else held_out.of_row
    scores = np.empty((len(x), winner.variant.learner.parts.coding.outputs))
    for fold, predictor in enumerate(winner.by_fold):
        scores[fold_of_row == fold] = predictor.scores(x[fold_of_row == fold])
    return scores


def _refit_plan(plan: Plan, entry: Entry, setting: dict[str, Any], seeds: np.ndarray) -> Plan:
    """One setting on all the rows, on this host alone."""
    local = [device for device in plan.devices if device.process_index == jax.process_index()]
    variant, design = entry.variant.at(setting), model_design(entry.variant).without_folds()
    sizes = design.batch_sizes(variant.batch_size, variant.train_size, plan.options.order)
    variant = variant._replace(design=design, learner=variant.learner.for_batches(sizes["train"]))
    is_whole_trick = variant.learner.parts.is_trick and variant.train_size is None
    examined = geometry.of_entry(entry) if is_whole_trick else None
    options = plan.options.but(
        seeds=seeds,
        eval_every=0,
        eval_at=None,
        metrics=(),
        probes=(),
        rank_by="score",
        prune=False,
        inseparable=examined is not None and examined.verdicts.separable is False,
        keep_state=False,
        devices=local,
        layout=None,
    )
    return make_plan(Expansion({}, [variant], []), options, spare_compiling=True)


def _member(entry: Entry, group: Group, seeds: np.ndarray, seed: int, fold: int) -> Member:
    """One run of a group that holds one setting and these `seeds`, by its place among them."""
    weights = {
        name.removeprefix("params").lstrip("/"): group.arrays[name][0, 0, seed, fold, ...]
        for name in group.names("params")
    }
    design, copy = model_design(entry.variant), 0
    if (grid := entry.job.request.grid).seed_sets_rows:  # Each seed has its own copy of the folds.
        copy = grid.axes["seed"].tolist().index(seeds[seed])
    scaling, shift, scale = entry.arranged.preprocessing[copy * design.partition.folds + fold]
    x, folds = design.dataset.x, design.partition.fold_of_row
    if scaling is None and x.dtype.kind == "f":  # New rows may have gaps, though these had none.
        rows = True if folds is None else in_split("train", folds, fold)[:, None]
        mean = x.reshape(len(x), -1).mean(0, float, where=rows)
        scaling = Scaling(mean, np.zeros_like(mean), np.ones_like(mean))
    return Member(weights, scaling, np.asarray(shift), scale)


def _predictor(variant: Variant, setting: dict[str, Any], members: list[Member]) -> Predictor:
    examples, learner = model_design(variant).examples, variant.at(setting).learner
    x, parts = examples.train.x, learner.parts
    forward: Any
    if name := saved_name(parts.model):
        description = {"name": name, **vars(parts.model)}
        forward = ShippedForward(description)
    else:
        assert isinstance(learner, SupervisedLearner)
        routes = (route for route in parts.routes if route.function in ("init", "apply"))
        arguments = {route.parameter: setting.get(route.setting) for route in routes}
        description = {"name": None, "arguments": arguments}
        numbers = {name: setting[name] for name in variant.traced if name != "method"}
        apply = functools.partial(learner.scores, settings=numbers)
        forward = Forward.of(apply, learner.params, learner.shapes.x, parts.dtype)
    example = None if examples.is_table else (x.shape[1:], x.dtype.name)
    known = (examples.train.schema, examples.labels, setting, parts.losses[0].link, example)
    return Predictor(*known, members, description, forward, _ranges(examples.train))


def _ranges(rows: Dataset) -> np.ndarray | None:
    """`Predictor.ranges`. Images and tokens have none, since their numbers are not measurements."""
    if rows.x.ndim != 2 or rows.x.dtype.kind != "f":
        return None
    ends = np.array([np.fmin.reduce(rows.x), np.fmax.reduce(rows.x)], float)
    return np.nan_to_num(ends[:, rows.schema.numeric])
