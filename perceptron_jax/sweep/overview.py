"""The plain data of `summary.json` that any kind of sweep has.

That is the whole summary of an objective or an algorithm. `tables/winner/` adds to it for a model.
"""

from typing import Any

from perceptron_jax.analysis import families, leaders, ranking
from perceptron_jax.results.results import Results
from perceptron_jax.sweep import digests
from perceptron_jax.sweep.choices import read_parts
from perceptron_jax.sweep.plan import Plan


def summarise(plan: Plan, results: Results) -> dict[str, Any]:
    """The summary of a sweep that has no model, and so no winner but its best setting."""
    ranked, design = ranking.rank_runs(results), plan.design
    data = {
        "name": "fresh draws" if design.draw else design.name,
        "rows": design.partition.rows,
        "sha256": digests.of_tables(design)[0],
        "notes": list(design.notes),
    }
    best, listed = leaders.best_setting(results), leaders.best_settings(results, ranked)
    return {"data": data, "best": best, "sweep": facts(plan, results), "ranking": listed}


def facts(plan: Plan, results: Results) -> dict[str, Any]:
    """The entry `sweep`: what was run."""
    options, partition, status = plan.options, plan.design.partition, results.by_setting("status")
    shared: dict[str, Any] = {f"{options.unit}s": options.duration}
    shared |= {name: getattr(options, name) for name in ("order", "scale", "class_weight", "dtype")}
    shared["keep_weights"] = options.keep
    shared["schedule"] = ",".join(read_parts("schedule", options.schedule).labels)
    held = partition.counts(None).get("val", (None,))
    return {
        "kind": options.kind,
        "is_drawn": plan.design.draw is not None,
        "runs": status.size,
        "settings": len(status),
        "seeds": status.shape[1],
        "folds": partition.folds if partition.has_folds else 0,
        "validation_rows": None if partition.has_folds else held[0],
        "shared": shared,
        "code": digests.own_code(plan),
        "conditions": digests.conditions(plan),
        "metric": plan.scoring.name,
        "rank_by": plan.scoring.rank_by,
        "loss_axes": list(plan.scoring.loss_axes),
        "draw_axes": list(plan.scoring.draw_axes),
        "is_union": plan.is_union,
        "is_default": options.is_default_sweep,
        "statuses": families.status_counts(status),
        "swept": [name for name in results.settings if len(results.axes.get(name, ())) > 1],
        "notes": plan.notes,
    }
