"""`--trace`: the winner of a sweep, update by update, as a table and an animation."""

from pathlib import Path

import numpy as np

from perceptron_jax.api.runs import Runs
from perceptron_jax.api.trace import trace_updates
from perceptron_jax.errors import UsageError
from perceptron_jax.report.text import plain_table, write_csv
from perceptron_jax.sweep.model_design import ModelDesign
from perceptron_jax.sweep.plan import Plan
from perceptron_jax.tables.winner.refit import model_design

_SHOWN = 12
# Metrics and probes are not traced, but they may be all that takes one of the settings.
_SHARED = ("epochs", "steps", "order", "dtype", "metrics", "probes")
_FEATURES = {"standard": ", on standardised features", "robust": ", on scaled features", "none": ""}


def check_traceable(plan: Plan) -> None:
    if not isinstance(plan.design, ModelDesign) or plan.design.draw:
        raise UsageError("--trace follows a single layer on a table. Leave it out.")
    dataset = plan.design.dataset
    if len(dataset.feature_names) != 2 or len(dataset.classes) > 2:
        raise UsageError(
            f"--trace needs two features and two classes (or a number); this table has "
            f"{len(dataset.feature_names)} and {len(dataset.classes)}. Drop columns with --ignore."
        )
    for variant in plan.variants:
        parts = variant.learner.parts
        is_line = parts.is_single_layer and parts.coding.outputs == 1
        if not is_line or variant.train_size or variant.is_exact:
            raise UsageError(
                "--trace follows one line on all the rows. Use --hidden=0, a method other than "
                "softmax, an optimizer that takes steps, and no --train_size."
            )


def write_trace(folder: Path, plan: Plan, runs: Runs, style: str | None) -> tuple[str, str]:
    """Write `trace.csv` and, given a style, the animation. Return its first lines and a caption.

    It follows the winner, or the first setting if there is none.
    """
    run = runs.best or {**runs.setting(0), "seed": int(plan.seeds[0])}
    row = next(r for r in range(plan.settings) if runs.setting(r).items() <= run.items())
    variant, options = plan.variants[runs.fact("variant")[row]].at(run), plan.options
    design = model_design(variant)
    design = design.without_folds() if design.partition.has_folds else design
    dataset, parts = design.examples.train, variant.learner.parts
    scaling, shift, scale = design.arrange(None, variant.scale, options).preprocessing[0]
    x = dataset.x if scaling is None else scaling.apply(dataset.x)
    y = dataset.y if dataset.classes else (dataset.y - shift) * scale
    trace = trace_updates(
        x,
        y,
        # The labels stay, since a setting such as `adam__b1` finds its owner by them.
        method={run["method"]: "trick" if parts.is_trick else parts.losses[0]},
        model={run["model"]: parts.model},
        optimizer={run["optimizer"]: parts.optimizer or "sgd"},
        schedule=parts.schedule or "constant",
        seed=run["seed"],
        batch_size=variant.batch_size,
        task=dataset.task,
        weights=None if design.weights is None else design.weights[: len(y)],
        **{name: getattr(options, name) for name in _SHARED},
        **{name: run[name] for name in variant.traced if name != "method"},
        **dict(parts.options),
    )
    columns = trace.columns(dataset.feature_names)
    columns["row"] = np.where(trace.row < 0, "batch", dataset.source_rows[trace.row].astype(str))
    write_csv(folder / "trace.csv", columns)
    if style is not None:
        from perceptron_jax.report.figures.animation import animate_line

        animate_line(
            *(folder / "figures" / "trace.gif", x, y, trace.weights),
            rows=trace.row,
            feature_names=dataset.feature_names,
            class_names=dataset.classes or None,
            regression=not dataset.classes,
            style=style,
        )
    lines = zip(*(column[:_SHOWN].tolist() for column in columns.values()), strict=True)
    rows = [[f"{c:.5g}" if isinstance(c, float) else str(c) for c in cells] for cells in lines]
    caption = (
        f"The line after each update of {run['method']} at rate {run['learning_rate']:g}, seed "
        f"{run['seed']}{_FEATURES[options.scale]}. "
        f"trace.csv has {'the first' if trace.truncated else 'all'} {len(trace.row):,} updates."
    )
    return plain_table(list(columns), rows), caption
