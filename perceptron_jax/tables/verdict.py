"""What a sweep found, in sentences and tables. The terminal and the report both show these."""

from typing import Any

from perceptron_jax.errors import option
from perceptron_jax.report.wording import FAILED_KEY, easiest_data, mishaps, number, statuses

Summary = dict[str, Any]
Table = tuple[list[str], list[list[str]]]

_CAUTIONS = {
    "lowest": "The best rate is the lowest tried, at the grid's edge: try lower ones.",
    "highest": "The best rate is the highest tried, at the grid's edge: try higher ones.",
    "before_divergence": "The best rate is next to divergence: runs diverged at the next one up.",
}
_PENALTY_CAUTIONS = {
    "lowest": "The best l2 is the lowest tried, at the grid's edge: try lower ones.",
    "highest": "The best l2 is the highest tried, at the grid's edge: try higher ones.",
}


def ranking_table(summary: Summary) -> Table:
    sweep, axes = summary["sweep"], ["method", _network_column(summary), "learning_rate"]
    axes += [name for name in sweep["swept"] if name not in (*axes, "model")]
    rows = [
        [
            str(place),
            *(number(record[name]) for name in axes),
            _score(record["score"], 4),
            "–" if record["seed_sd"] is None else _score(record["seed_sd"], 4),
            statuses(record["statuses"]),
        ]
        for place, record in enumerate(summary["ranking"], 1)
    ]
    scored = "held-out" if sweep["folds"] or sweep.get("validation_rows") else "training"
    return ["rank", *axes, f"{scored} {sweep['metric']}", "seed sd", "status"], rows


def family_table(summary: Summary) -> Table:
    axes = ["method", _network_column(summary), "optimizer"]
    if "schedule" in summary["sweep"]["swept"] and not summary["sweep"]["is_default"]:
        axes.append("schedule")
    header = [*axes, "best rate", "score", "against leader", "steps", "failed"]
    rows = []
    for place, record in enumerate(summary["families"]):
        gap = "–" if record["difference"] is None else f"{record['difference']:+z.3f}"
        gap = gap if place else "leader"
        if interval := record["difference_interval"]:
            gap += f" ± {(interval[1] - interval[0]) / 2:.3f}"
        steps = record["steps_to_target"]
        row = [number(record[name] or None) for name in (*axes, "learning_rate")]
        row += [
            _score(record["score"], 4) + mishaps(record["own_statuses"]),
            gap,
            "–" if steps is None else str(steps),
        ]
        rows.append([*row, f"{record['failed']:.0%}", statuses(record["statuses"], most=2)])
    return [*header, "commonest status"], rows


def _network_column(summary: Summary) -> str:
    """`hidden`, unless the models have other names."""
    records = summary["families"]
    return "hidden" if all(r.get("model", r["hidden"]) == r["hidden"] for r in records) else "model"


def family_key(summary: Summary) -> str:
    return (
        "Each family is shown at its best setting. The difference is paired by seed, ± a 95% "
        "interval over seeds on these rows. Steps are those to a recorded score of "
        f"{summary['sweep']['target_score']:.3f} (median over seeds). {FAILED_KEY}"
    )


def sentences(summary: Summary, brief: bool = False) -> list[str]:
    """The verdict, most important first. If `brief`, the answer and its cautions alone."""
    sweep, lines = summary["sweep"], []
    if summary["best"] is None:
        remedy = f"Lower {option('learning_rate')}"
        if sweep["shared"]["scale"] == "none":
            remedy += f", or use {option('scale', 'standard')}"
        lines.append(f"No winner: runs diverged at every setting. {remedy}.")
        lines += _oddities(summary["data"])
    else:
        lines += _winner(summary)
    if of_draws := [name for name in sweep.get("draw_axes", ()) if name in sweep["swept"]]:
        lines.append(easiest_data(of_draws))
    if brief:
        return [*lines, *sweep["notes"]]
    lines += _separability(summary["data"])
    if flat := sweep["rate_only_rescales"]:
        names = " and ".join(
            "the trick" if name == "trick" else "the perceptron loss" for name in flat
        )
        lines.append(
            f"From zero weights the learning rate only rescales {names}, so that sweep is flat; "
            "any difference is rounding at ties."
        )
    if sweep["seeds"] > 1 and summary["ranking"][0]["seed_sd"] is None:
        lines.append("Seeds cannot differ for the top setting: its start and row order are fixed.")
    return [*lines, *sweep["notes"]]


def _winner(summary: Summary) -> list[str]:
    best, sweep, data = summary["best"], summary["sweep"], summary["data"]
    metric = sweep["metric"]
    lines = [f"Winner: {_describe(best, sweep)}. The saved model is {best['status']}."]
    trivial = "the commonest class" if data["classes"] else "the mean"
    baseline = f"Baseline, always predicting {trivial}: {data['baseline']:.3f}."
    if best["interval"] is None:
        score = f"Training {metric} {_score(best['score'])}; no rows were held out."
        if sweep.get("is_drawn"):
            score = f"On {data['rows']:,} draws of its own, {metric} is {_score(best['score'])}."
        lines.append(f"{score} {baseline}")
    else:
        (low, high), choices = best["interval"], sweep.get("contenders", sweep["settings"])
        corrected = f", corrected for choosing among {choices:,} settings"
        lines.append(
            f"Expected {metric} on new rows {_score(best['score'])} (95% interval {_score(low)} "
            f"to {_score(high)}){corrected if choices > 1 else ''}. {baseline}"
        )
        if low <= data["baseline"]:
            lines.append(_near_baseline(best, high < data["baseline"]))
        lines += _long_tail(best)
    if (best["optimizer"], best["status"]) == ("exact", "unfinished"):
        lines.append(
            "The solver could not confirm its minimum, which happens when features are nearly "
            f"redundant. Use {option('dtype', 'float64')}, or subtract any large offset from them."
        )
    lines += _network(summary)
    lines += _oddities(data) + _causes(best, data)
    lines += _split(sweep.get("split"), best.get("drifts", False))
    if "balanced_accuracy" in best:
        lines.append(
            f"The classes are skewed; balanced accuracy is {_score(best['balanced_accuracy'])}."
        )
    if best.get("test_score") is not None:
        plain = "weighted " * best["test_is_weighted"] + ("accuracy" if data["classes"] else "R²")
        lines.append(
            f"On the {best['test_rows']:,} test rows, {plain} is {_score(best['test_score'])}."
        )
        lines += _test_remark(best.get("test_outside"), best.get("members", 1) > 1)
    if best.get("leaks"):
        return lines
    if (rivals := best["rivals"]) and not sweep["is_default"]:
        others = "1 other setting" if rivals == 1 else f"{rivals:,} other settings"
        lines.append(f"The top settings cannot be told apart: {others} did as well, within noise.")
    lines += [_CAUTIONS[caution] for caution in best["rate_cautions"]]
    return lines + [_PENALTY_CAUTIONS[edge] for edge in best.get("penalty_cautions", ())]


def _describe(best: Summary, sweep: Summary) -> str:
    if best["optimizer"] == "exact":
        return f"{best['method']} with a single layer, solved with {penalties(best)}"
    own = "your model" if best.get("model") == "Model" else f"the {best.get('model')} model"
    networks = {"0": "a single layer", "none": own}
    network = networks.get(best["hidden"], f"{best['hidden']} hidden {best['activation']} units")
    described = ("method", "model", "hidden", "activation", "learning_rate")
    more = [name for name in sweep["swept"] if name not in described and not sweep["is_default"]]
    given = [name for name in ("learning_rate", *more) if best[name] is not None]
    settings = ", ".join(f"{name} {number(best[name])}" for name in given)
    members = f", as the average of {count} runs" if (count := best.get("members", 1)) > 1 else ""
    return f"{best['method']} with {network}, {settings}{members}"


def budget(sweep: Summary) -> tuple[str, int]:
    """The word "epochs" or "steps", and how many of them the runs were given."""
    units = "steps" if "steps" in sweep["shared"] else "epochs"
    return units, sweep["shared"][units]


def penalties(setting: Summary) -> str:
    given = [f"{name} {number(setting[name])}" for name in ("l2", "l1") if setting[name]]
    return " and ".join(given) or "no penalty"


def _network(summary: Summary) -> list[str]:
    """How a network stands to the solved single layer, and whether more training would help it."""
    best, sweep, linear = summary["best"], summary["sweep"], summary.get("linear")
    if not linear or not sweep["is_default"]:
        return []
    if best["hidden"] == "0":
        others = any(record["hidden"] != "0" for record in summary["families"])
        return ["The network was not clearly better on held-out loss."] * others
    units, duration = budget(sweep)
    more = option(units, 2 * duration)
    progress = {
        "plateaued": " The network's held-out loss had stopped improving.",
        "unfinished": f" The network's held-out loss was still falling: run again with {more}.",
    }
    return [
        f"The best single layer scores {_score(linear['score'])}."
        + progress.get(best["status"], "")
    ]


def _near_baseline(best: Summary, is_worse: bool) -> str:
    fact = "Even the winner is worse than" if is_worse else "That interval reaches"
    fact += " the baseline"
    if "auc" in best:
        return f"{fact}, but the model does rank the classes: its AUC is {best['auc']:.3f}."
    return f"{fact}." if is_worse else f"{fact}: the winner may have learned nothing."


def _long_tail(best: Summary) -> list[str]:
    if not best.get("long_tail") or best["activation"] not in ("tanh", "sigmoid"):
        return []
    return [
        f"The target has a long tail, and {best['activation']} units level off beyond their "
        "training rows. New rows that are more extreme will pull the score below the interval. "
        f"Try {option('activation', 'relu')}, or a single layer."
    ]


def _split(split: Summary | None, drifts: bool) -> list[str]:
    if split is None:
        return []
    if split["kind"] == "time":
        order = "the rows' own order" if split["time"] is None else split["time"]
        line = (
            f"The folds are blocks of time, by {order}; {option('split', 'random')} treats the "
            "rows as independent."
        )
    else:
        line = f"The folds are random{', with each group kept whole' * split['grouped']}."
        if split["time"] is not None:
            line += f" They ignore {split['time']}, so the score may not hold for later rows."
    if copies := split["copies"]:
        rows = "1 row looks like a copy" if copies == 1 else f"{copies:,} rows look like copies"
        line += f" {rows}; copies share a fold."
    drift = (
        "The errors run in streaks through time, so the score is that of one more such block. "
        "Rows far beyond the last may score lower still."
    )
    return [line, drift] if drifts else [line]


def _causes(best: Summary, data: Summary) -> list[str]:
    lines = []
    if leaks := best.get("leaks"):
        subject, only = f"Each of the columns {', '.join(leaks)}", None
        if len(leaks) == 1:
            subject, only = f"The column {leaks[0]} alone", leaks[0]
        elif best.get("leak_is_sum"):
            subject = f"A weighted sum of the columns {', '.join(leaks)}"
        lines.append(
            f"{subject} gives {data['target']} away. If it would not be known when you predict, "
            f"the score means nothing: leave it out with {option('ignore', only)}."
        )
    if imbalance := best.get("imbalance"):
        lines.append(
            f"Class imbalance decides this result: the winner predicts {imbalance['class']} for "
            f"{imbalance['missed']:.0%} of the rows of other classes. If those matter, use "
            f"{option('class_weight', 'balanced')}."
        )
    return lines


def _test_remark(outside: Summary | None, is_average: bool) -> list[str]:
    if outside is None:
        return []
    subject = (
        f"Their balanced score, {_score(outside['score'])}," if outside["balanced"] else "That"
    )
    fact = f"{subject} is {outside['side']} the interval"
    if outside["within_noise"]:
        return [f"{fact}, but by no more than chance explains with that number of rows."]
    if is_average and outside["side"] == "above":
        return [f"{fact}, which was measured on single runs. Their average is often better."]
    causes = {
        "below": "come from another time, place or group, that a few of them hold extreme values, "
        "or that related training rows were split among the folds",
        "above": "repeat training rows, are easier cases, or hold fewer extreme values",
    }
    return [f"{fact}. The usual causes are that the test rows {causes[outside['side']]}."]


def _oddities(data: Summary) -> list[str]:
    lines = []
    for cell in data.get("wild_cells", ()):
        lines.append(
            f"{cell['column']} is {cell['value']:.9g} in {_rows(cell)}, while its other values lie "
            f"from {cell['others'][0]:.4g} to {cell['others'][1]:.4g}. That sets the column's "
            "scale and can decide the result. If it is a mistake or stands for a gap, empty the "
            "cell or remove the row."
        )
    for odd in data.get("odd_labels", ()):
        guess = (
            "which is too few to learn from"
            if odd["resembles"] is None
            else f"and may be a misspelling of {odd['resembles']!r}"
        )
        lines.append(f"The label {odd['label']!r} occurs only in {_rows(odd)}, {guess}.")
    return lines


def _rows(record: Summary) -> str:
    rows, more = record["rows"], record["count"] - len(record["rows"])
    listed = f"data row{'s' * (len(rows) > 1)} {', '.join(map(str, rows))}"
    return f"{listed} and {more:,} more" if more else listed


def _separability(data: Summary) -> list[str]:
    if not data["classes"]:
        return []
    if data["separable"] is None:
        return ["Whether the classes are linearly separable was not decided."]
    if data["separable"]:
        line = "The classes are linearly separable"
        if (margin := data["margin"]) is not None:
            line += f", with a widest margin of {margin:.3g} in the data's units"
        return [f"{line}."]
    rows = [str(row) for row in data["witness"]["rows"]]
    listed = ", ".join(rows[:16]) + (f" and {len(rows) - 16} more" if len(rows) > 16 else "")
    return [
        f"The classes are not linearly separable: no line parts class {data['witness']['class']} "
        f"from the rest even among data rows {listed}."
    ]


def _score(value: float, digits: int = 3) -> str:
    return f"{value:z.{digits}f}" if abs(value) < 1000 else f"{value:.3g}"
