"""Concluding a sweep: ranking it, finding the winner, and the plain data of `summary.json`."""

from typing import Any

import numpy as np

from perceptron_jax.analysis import blocks, families, intervals, ranking
from perceptron_jax.analysis.ranking import Ranking
from perceptron_jax.api.runs import Findings, Runs
from perceptron_jax.core.models import Perceptron
from perceptron_jax.core.optimizers import OPTIMIZERS
from perceptron_jax.errors import UsageError
from perceptron_jax.sweep import digests
from perceptron_jax.sweep.examples import as_table, subset
from perceptron_jax.sweep.training import Sweep
from perceptron_jax.sweep.variants import Variant
from perceptron_jax.tables import causes
from perceptron_jax.tables.winner import scores
from perceptron_jax.tables.winner.ensemble import averaging_gain
from perceptron_jax.tables.winner.importance import permutation_importance
from perceptron_jax.tables.winner.refit import Winner, find_winner, held_out_scores
from perceptron_jax.tables.winner.view import view_of

_LISTED, _COEFFICIENTS = 10, 1000


def check_concludable(sweep: Sweep) -> None:
    if any(sweep.design.examples.stacked):
        raise UsageError(
            "A winner, and so a results folder, belongs to one data set, and this sweep has an "
            "axis of them. Use compare, plot, table or to_xarray, or sweep one data set."
        )
    if not np.ptp(sweep.design.held_rows()[0].y, axis=0).any() and not len(sweep.classes):
        raise UsageError("The target never changes, so no run can be better than another.")


def conclude(sweep: Sweep, runs: Runs) -> Findings:
    check_concludable(sweep)
    design = sweep.design
    if not np.array_equal(runs.repeats["fold"], sweep.repeats["fold"]):
        raise UsageError("A winner is chosen over all the folds, so do not select among them.")
    ranked = ranking.rank_runs(runs)
    summary = {"data": _describe_data(sweep), "best": None, **_describe_sweep(sweep, runs, ranked)}
    if (winner := find_winner(sweep, runs, ranked.order)) is None:
        return Findings(summary, None, None, {})
    outputs = held_out_scores(design, winner)
    summary["best"] = _describe_winner(sweep, runs, ranked, winner, outputs)
    summary["linear"] = _describe_linear(sweep, runs, ranked, winner)
    predictor, (rows, weights), out_of_fold = winner.predictor, design.held_rows(), None
    if design.held_out is not None:
        out_of_fold = {"row": rows.source_rows, "fold": design.held_out.of_row}
        out_of_fold |= predictor.named("actual", rows.y) | predictor.columns(outputs)
        if design.examples.is_table and predictor.setting["hidden"] != "0":
            own = design.held_out.of_row == 0
            summary["importance"] = permutation_importance(
                winner.by_fold[0], subset(rows, own), None if weights is None else weights[own]
            )
    return Findings(summary, predictor, out_of_fold, view_of(winner, rows, outputs))


def _describe_linear(sweep: Sweep, runs: Runs, ranked: Ranking, winner: Winner) -> Any:
    """The entry `linear`: the winner if it is a single layer, and else the best solved one."""
    if winner.predictor.setting["hidden"] != "0":
        is_exact = np.array([variant.is_exact for variant in sweep.variants])[runs.fact("variant")]
        if (solved := find_winner(sweep, runs, ranked.order[is_exact[ranked.order]])) is None:
            return None
        winner = solved
    setting, weights = runs.setting(winner.row), winner.predictor.members[0].weights["0/w"]
    strongest = np.argsort(-np.abs(weights).max(0), kind="stable")[:_COEFFICIENTS]
    found, names = winner.predictor.coefficients(), sweep.design.dataset.feature_names
    found["coefficients"] = {names[j]: found["coefficients"][names[j]] for j in strongest}
    return {**setting, "score": float(ranked.score[winner.row]), **found}


def _describe_data(sweep: Sweep) -> dict[str, Any]:
    dataset = sweep.design.examples.train
    no_geometry = dict.fromkeys(("separable", "margin", "witness"))
    return {
        "name": dataset.name,
        "rows": len(dataset.y),
        "features": len(dataset.feature_names),
        "classes": len(dataset.classes),
        "task": dataset.task,
        "target": dataset.target_name,
        "feature_names": list(dataset.feature_names),
        "class_names": list(dataset.classes),
        "positive_class": dataset.classes[1] if len(dataset.classes) == 2 else None,
        "baseline": scores.baseline(*sweep.design.held_rows()),
        "sha256": digests.of_rows(dataset),
        "notes": list(dataset.notes),
        "odd_labels": causes.odd_labels(dataset),
        "wild_cells": causes.wild_cells(as_table(dataset)) if dataset.x.ndim == 2 else [],
        **(sweep.geometry.describe() if dataset.classes else no_geometry),
    }


def _describe_sweep(sweep: Sweep, runs: Runs, ranked: Ranking) -> dict[str, Any]:
    """The entries `sweep`, `ranking` and `families`."""
    design, options, status = sweep.design, sweep.options, runs.by_setting("status")
    target = families.target_score(ranked, scores.baseline(*design.held_rows()))
    curve = "curves/train_score" if design.held_out is None else "curves/val_score"
    variants = [sweep.variants[number] for number in np.unique(runs.fact("variant"))]
    starts = {
        v.learner.model.start
        for v in variants
        if isinstance(v.learner.model, Perceptron) and not v.learner.model.hidden
    }
    shared = {
        name: getattr(options, name)
        for name in ("epochs", "order", "scale", "class_weight", "dtype")
    }
    shared["keep_weights"] = options.keep
    shared["schedule"] = ",".join(options.parts["schedule"].labels)
    shared["init"] = ",".join(sorted(map(str, starts - {"zeros"}))) or None
    facts = {
        "runs": status.size,
        "settings": len(status),
        "seeds": status.shape[1],
        "folds": design.folds if design.has_folds else 0,
        "validation_rows": design.examples.validation and len(design.examples.validation.y),
        "split": blocks.describe_split(design.dataset, design.held_out)
        if design.held_out and design.is_dealt
        else None,
        "shared": shared,
        "code": digests.own_code(sweep),
        "conditions": _conditions(sweep),
        "metric": sweep.scoring.name,
        "rank_by": sweep.rank_by,
        "contenders": len(ranked.contenders),
        "is_union": bool(options.grids),
        "target_score": target,
        "statuses": families.status_counts(status),
        "swept": [name for name in runs.settings if len(runs.axes.get(name, ())) > 1],
        "rate_only_rescales": sorted({m for v in variants for m in _only_rescaled(v)}),
        "notes": sweep.notes,
    }
    differ = runs.fact("seeds_differ") & (status.shape[1] > 1)
    listed = [
        {
            **runs.setting(row),
            "score": float(ranked.score[row]),
            "seed_sd": float(ranked.by_seed[row].std(ddof=1)) if differ[row] else None,
            "statuses": families.status_counts(status[row]),
        }
        for row in ranked.order[:_LISTED]
    ]
    keys = [name for name in families.FAMILY if name in runs.settings]
    compared = []
    for row, record in families.compare(runs, keys, ranked):
        group = runs.group_of(row)
        epoch = families.first_arrival(group.arrays[curve][0, 0].mean(1), runs.epochs, target)
        steps = (
            None if epoch is None or not record["learning_rate"] else epoch * group.facts["steps"]
        )
        compared.append(record | {"steps_to_target": steps})
    return {"sweep": facts, "ranking": listed, "families": compared}


def _conditions(sweep: Sweep) -> str:
    """A digest of what changes a setting's results and has no column of its own in `runs.csv`.

    `plot` pools two sweeps only if this agrees.
    """
    examples = sweep.design.examples
    held = [
        each and (each.x, each.y, each.weights) for each in (examples.validation, examples.test)
    ]
    unshown = set()
    for variant in sweep.variants:
        fields = {"keep": variant.keep, "scale": variant.scale}
        if type(model := variant.learner.model) is Perceptron:
            usual = vars(Perceptron(model.hidden, model.activation))
            fields |= {name: value for name, value in vars(model).items() if value != usual[name]}
        unshown.add(repr(fields))
    return digests.digest(held, sweep.design.fold_of_row, sweep.options.prune, sorted(unshown))


def _describe_winner(
    sweep: Sweep, runs: Runs, ranked: Ranking, winner: Winner, outputs: np.ndarray
) -> dict[str, Any]:
    """The entry `best`."""
    design, row, predictor = sweep.design, winner.row, winner.predictor
    dataset, weights = design.held_rows()
    best = {**runs.setting(row), **winner.run}
    if ranked.blocks is None or design.held_out is None:
        rounded = ranked.score[ranked.contenders].round(6)
        rivals = int((rounded == ranked.score[row].round(6)).sum()) - 1
        best |= {"score": best["train_score"], "score_kind": "training", "interval": None}
    else:
        score, interval, rivals, drifts, long_tail = intervals.expected_score(
            ranked,
            row,
            blocks.effective_rows(design.held_out.units, weights) if dataset.classes else None,
            None if design.held_out.times is None else runs.by_setting("val_score")[row].mean(0),
        )
        if len(predictor.members) > 1:
            interval = (interval[0], min(interval[1] + averaging_gain(design, winner, outputs), 1))
        kind = "cross-validated" if design.has_folds else "validation"
        best |= {"score": score, "score_kind": kind, "interval": list(interval), "drifts": drifts}
        best |= {"uncorrected_score": float(ranked.score[row]), "long_tail": long_tail}
    best["rivals"] = max(rivals, 0)
    is_flat = best["method"] in _only_rescaled(winner.variant)
    status = runs.by_setting("status")
    best["rate_cautions"] = [] if is_flat else families.rate_cautions(runs.settings, status, row)
    if winner.variant.is_exact and best["l2"] and not sweep.is_union:
        edges = families.rate_cautions(runs.settings, status, row, "l2")
        best["penalty_cautions"] = [edge for edge in edges if edge in ("lowest", "highest")]
    predicted = predictor.decide(outputs)
    if dataset.y.ndim == 1:
        best |= causes.explain(as_table(dataset), weights, best, outputs, predicted)
    if (test := design.examples.test) is not None:
        predicted, balanced = (
            predictor.decide(predictor.scores(test.x)),
            sweep.options.class_weight != "none",
        )
        best |= scores.describe_test(test, predicted, best, dataset, balanced)
    return best


def _only_rescaled(variant: Variant) -> list[str]:
    """The methods for which every rate gives the same predictions, if several rates were tried."""
    learner, traced = variant.learner, variant.traced
    is_linear = learner.optimizer in (
        None,
        *(OPTIMIZERS[n] for n in ("sgd", "momentum", "nesterov")),
    )
    is_plain = getattr(learner.model, "start", None) == "zeros" and not {
        "l1",
        "l2",
        "weight_decay",
    } & {*traced}
    if not (is_linear and is_plain and len(traced.get("learning_rate", ())) > 1):
        return []
    return [
        str(m)
        for m, loss in zip(traced["method"], learner.all_losses, strict=True)
        if loss.collapses
    ]
