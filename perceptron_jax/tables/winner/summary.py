"""Concluding a sweep: ranking it, finding the winner, and the plain data of `summary.json`."""

from typing import Any

import numpy as np

from perceptron_jax.analysis import blocks, families, intervals, leaders, ranking
from perceptron_jax.analysis.ranking import Ranking
from perceptron_jax.core.models import Perceptron
from perceptron_jax.core.optimizers import OPTIMIZERS
from perceptron_jax.engine.checkpoint import Checkpointer
from perceptron_jax.errors import UsageError
from perceptron_jax.results.results import Results
from perceptron_jax.sweep import digests, geometry, overview
from perceptron_jax.sweep.examples import as_table, subset
from perceptron_jax.sweep.model_design import ModelDesign
from perceptron_jax.sweep.plan import Plan
from perceptron_jax.sweep.variants import Variant
from perceptron_jax.tables import causes
from perceptron_jax.tables.winner import scores
from perceptron_jax.tables.winner.ensemble import averaging_gain
from perceptron_jax.tables.winner.findings import Findings
from perceptron_jax.tables.winner.importance import permutation_importance
from perceptron_jax.tables.winner.refit import Winner, find_winner, held_out_scores, model_design
from perceptron_jax.tables.winner.view import view_of

# How many of a single layer's coefficients a summary lists.
_COEFFICIENTS = 1000


def check_concludable(design: ModelDesign) -> None:
    if design.datasets:
        raise UsageError(
            "A winner, and so a results folder, belongs to one data set, and this sweep has an "
            "axis of them. Use compare, plot, table or to_xarray, or sweep one data set."
        )
    if not design.dataset.classes and not np.ptp(design.held_rows()[0].y, axis=0).any():
        raise UsageError("The target never changes, so no run can be better than another.")


def conclude(plan: Plan, runs: Results, checkpointer: Checkpointer | None) -> Findings:
    """The last stage of a model's sweep. The `checkpointer` lets a long refit be resumed."""
    check_concludable(model_design(plan.variants[0]))
    if not np.array_equal(runs.repeats["fold"], plan.repeats["fold"]):
        raise UsageError("A winner is chosen over all the folds, so do not select among them.")
    ranked = ranking.rank_runs(runs)
    winner = find_winner(plan, runs, ranked.order, checkpointer)
    design = model_design(winner.variant if winner else plan.variants[0])
    summary: dict[str, Any] = {"data": _describe_data(plan, design), "best": None}
    summary |= _describe_sweep(plan, design, runs, ranked)
    if winner is None:
        return Findings(summary, None, None, {})
    outputs = held_out_scores(design, winner)
    summary["best"] = _describe_winner(plan, runs, ranked, winner, outputs)
    summary["linear"] = _describe_linear(plan, runs, ranked, winner, checkpointer)
    predictor, (rows, weights), out_of_fold = winner.predictor, design.held_rows(), None
    if design.partition.held_out is not None:
        out_of_fold = {"row": rows.source_rows, "fold": design.partition.held_out.of_row}
        out_of_fold |= predictor.named("actual", rows.y) | predictor.columns(outputs)
        if design.examples.is_table and not predictor.is_single_layer:
            own = design.partition.held_out.of_row == 0
            summary["importance"] = permutation_importance(
                winner.by_fold[0], subset(rows, own), None if weights is None else weights[own]
            )
    return Findings(summary, predictor, out_of_fold, view_of(winner, rows, outputs))


def _describe_linear(
    plan: Plan, runs: Results, ranked: Ranking, winner: Winner, checkpointer: Checkpointer | None
) -> Any:
    """The entry `linear`: the winner if it is a single layer, and else the best solved one."""
    if not winner.predictor.is_single_layer:
        is_exact = np.array([variant.is_exact for variant in plan.variants])[runs.fact("variant")]
        candidates = ranked.order[is_exact[ranked.order]]
        if (solved := find_winner(plan, runs, candidates, checkpointer)) is None:
            return None
        winner = solved
    setting, weights = runs.setting(winner.row), winner.predictor.members[0].weights["0/w"]
    strongest = np.argsort(-np.abs(weights).max(0), kind="stable")[:_COEFFICIENTS]
    found, names = winner.predictor.coefficients(), winner.predictor.schema.feature_names
    found["coefficients"] = {names[j]: found["coefficients"][names[j]] for j in strongest}
    return {**setting, "score": float(ranked.score[winner.row]), **found}


def _describe_data(plan: Plan, design: ModelDesign) -> dict[str, Any]:
    dataset, labels = design.examples.train, design.coding.targets * design.coding.has_labels
    # Only the verdict on all the rows is reported, which any variant's rows can give.
    examined = geometry.of_entry(plan.entries[0])
    no_geometry = dict.fromkeys(("separable", "margin", "witness"))
    return {
        "name": "fresh draws" if design.draw else dataset.name,
        "rows": len(dataset.y),
        "features": len(dataset.feature_names),
        "classes": len(dataset.classes),
        "labels": labels,
        "task": dataset.task,
        "target": dataset.target_name,
        "feature_names": list(dataset.feature_names),
        "class_names": list(dataset.classes),
        "positive_class": dataset.classes[1] if len(dataset.classes) == 2 else None,
        "baseline": scores.baseline(*design.held_rows()),
        "sha256": digests.of_tables(plan.design)[0],
        "notes": list(dataset.notes),
        "odd_labels": [] if labels else causes.odd_labels(dataset),
        "wild_cells": causes.wild_cells(as_table(dataset)) if dataset.x.ndim == 2 else [],
        **(examined.describe() if examined else no_geometry),
    }


def _describe_sweep(
    plan: Plan, design: ModelDesign, runs: Results, ranked: Ranking
) -> dict[str, Any]:
    """The entries `sweep`, `ranking` and `families`."""
    held_out, facts = design.partition.held_out, overview.facts(plan, runs)
    target = families.target_score(ranked, scores.baseline(*design.held_rows()))
    curve = "curves/train_score" if held_out is None else "curves/val_score"
    variants = [plan.variants[number] for number in np.unique(runs.fact("variant"))]
    models = (variant.learner.parts.model for variant in variants)
    starts = {model.start for model in models if isinstance(model, Perceptron) and not model.hidden}
    facts["shared"]["init"] = ",".join(sorted(map(str, starts - {"zeros"}))) or None
    is_dealt = design.partition.is_dealt
    facts |= {
        "split": blocks.describe_split(design.dataset, held_out) if held_out and is_dealt else None,
        "contenders": len(ranked.contenders),
        "target_score": target,
        "rate_only_rescales": sorted({m for v in variants for m in _only_rescaled(v)}),
    }
    keys = [name for name in families.FAMILY if name in runs.settings]
    compared = []
    for row, record in families.compare(runs, keys, ranked):
        group = runs.group_of(row)
        curves, steps = group.arrays[curve][0, 0].mean(1), None
        arrival = families.first_arrival(curves, runs.timeline.points, target)
        if arrival is not None and record["learning_rate"]:
            steps = arrival * (group.facts["steps"] if runs.timeline.unit == "epoch" else 1)
        compared.append(record | {"steps_to_target": steps})
    return {"sweep": facts, "ranking": leaders.best_settings(runs, ranked), "families": compared}


def _describe_winner(
    plan: Plan, runs: Results, ranked: Ranking, winner: Winner, outputs: np.ndarray
) -> dict[str, Any]:
    """The entry `best`."""
    design, row, predictor = model_design(winner.variant), winner.row, winner.predictor
    dataset, weights = design.held_rows()
    best = {**runs.setting(row), **winner.run}
    if ranked.blocks is None or design.partition.held_out is None:
        rounded = ranked.score[ranked.contenders].round(6)
        rivals = int((rounded == ranked.score[row].round(6)).sum()) - 1
        best |= {"score": best["train_score"], "score_kind": "training", "interval": None}
    else:
        score, interval, rivals, drifts, long_tail = intervals.expected_score(
            ranked,
            row,
            blocks.effective_rows(design.partition.held_out.units, weights)
            if dataset.classes
            else None,
            None
            if design.partition.held_out.times is None
            else runs.by_setting("val_score")[row].mean(0),
        )
        if len(predictor.members) > 1:
            interval = (interval[0], min(interval[1] + averaging_gain(design, winner, outputs), 1))
        kind = "cross-validated" if design.partition.has_folds else "validation"
        best |= {"score": score, "score_kind": kind, "interval": list(interval), "drifts": drifts}
        best |= {"uncorrected_score": float(ranked.score[row]), "long_tail": long_tail}
    best["rivals"] = max(rivals, 0)
    is_flat = best["method"] in _only_rescaled(winner.variant)
    status = runs.by_setting("status")
    best["rate_cautions"] = [] if is_flat else families.rate_cautions(runs.settings, status, row)
    if winner.variant.is_exact and best["l2"] and not plan.options.is_default_sweep:
        edges = families.rate_cautions(runs.settings, status, row, "l2")
        best["penalty_cautions"] = [edge for edge in edges if edge in ("lowest", "highest")]
    predicted = predictor.decide(outputs)
    if dataset.y.ndim == 1:
        best |= causes.explain(as_table(dataset), weights, best, outputs, predicted)
    if (test := design.examples.test) is not None:
        predicted, balanced = (
            predictor.decide(predictor.scores(test.x)),
            plan.options.class_weight != "none",
        )
        best |= scores.describe_test(test, predicted, best, dataset, balanced)
    return best


def _only_rescaled(variant: Variant) -> list[str]:
    """The methods for which every rate gives the same predictions, if several rates were tried."""
    parts, traced = variant.learner.parts, variant.traced
    linear = (None, *(OPTIMIZERS[name] for name in ("sgd", "momentum", "nesterov")))
    starts_at_zero = getattr(parts.model, "start", None) == "zeros"
    is_plain = starts_at_zero and not {"l1", "l2", "weight_decay"} & {*traced}
    if not (parts.optimizer in linear and is_plain and len(traced.get("learning_rate", ())) > 1):
        return []
    labelled = zip(traced["method"], parts.losses, strict=True)
    return [str(label) for label, loss in labelled if loss.collapses]
