"""`report.md`: the verdict, the tables and the figures of one sweep."""

from pathlib import Path
from typing import Any

import numpy as np

from perceptron_jax.report.overview import figure_blocks
from perceptron_jax.report.text import latex_table, markdown, markdown_table
from perceptron_jax.report.wording import MEANINGS
from perceptron_jax.tables import verdict

_MOST_COEFFICIENTS = 40


def write_report(folder: Path, summary: dict[str, Any], captions: dict[str, str]) -> None:
    """Write the report, and its two tables as LaTeX. `captions` names the figures drawn."""
    sweep = summary["sweep"]
    units, duration = verdict.budget(sweep)
    tables = {"ranking": verdict.ranking_table(summary), "families": verdict.family_table(summary)}
    statuses = [[name, str(n), MEANINGS[name]] for name, n in sweep["statuses"].items()]
    blocks = [
        f"# Sweep on {markdown(summary['data']['name'])}",
        _bullets(verdict.sentences(summary)),
        "## Data",
        _bullets(summary["data"]["notes"]),
        "## Best settings",
        f"{sweep['runs']:,} runs: {sweep['settings']:,} settings, {sweep['seeds']:,} seeds and "
        f"{sweep['folds'] or 'no'} folds, for up to {duration:,} {units}. "
        "A diverged run scores 0. These scores are not corrected for the search.",
        markdown_table(*tables["ranking"]),
        "## Families",
        markdown_table(*tables["families"]),
        verdict.family_key(summary),
        "## How the runs ended",
        markdown_table(["status", "runs", "meaning"], statuses),
    ]
    for title, (key, table) in explanations(summary, _MOST_COEFFICIENTS).items():
        blocks += [f"## {title}", markdown(key), markdown_table(*table)]
    blocks += figure_blocks(captions)
    (folder / "report.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    (folder / "tables").mkdir(exist_ok=True)
    for name, table in tables.items():
        (folder / "tables" / f"{name}.tex").write_text(latex_table(*table) + "\n", encoding="utf-8")


def explanations(summary: dict[str, Any], most: int) -> dict[str, tuple[str, verdict.Table]]:
    """What the models rest on, as a sentence and a table of at most so many rows, by title."""
    found = {}
    if importance := summary.get("importance"):
        metric = "accuracy" if summary["data"]["classes"] else "R²"
        rows = [[record["column"], f"{record['drop']:z.3f}"] for record in importance[:most]]
        key = "Shuffling one column of a fold's held-out rows costs the winner this much."
        found["Columns that matter"] = key, (["column", f"drop in {metric}"], rows)
    if summary.get("linear"):
        found["Coefficients"] = _coefficient_key(summary, most), _coefficient_table(summary, most)
    return found


def _coefficient_table(summary: dict[str, Any], most: int) -> verdict.Table:
    """The strongest features in the table's order, then the intercept."""
    linear, data = summary["linear"], summary["data"]
    shown = set(list(linear["coefficients"])[:most])
    lines = [
        (name, linear["coefficients"][name]) for name in data["feature_names"] if name in shown
    ]
    rows = [
        [name, *(f"{number:.6g}" for number in np.atleast_1d(numbers))]
        for name, numbers in [*lines, ("(intercept)", linear["intercept"])]
    ]
    classes = [] if data.get("labels") else data["class_names"]
    outputs = classes or [f"output {k}" for k in range(len(rows[0]) - 1)]
    return ["feature", *(outputs if len(rows[0]) > 2 else ["coefficient"])], rows


def _coefficient_key(summary: dict[str, Any], most: int) -> str:
    linear, data = summary["linear"], summary["data"]
    key = "The single layer's coefficients are in the data's own units"
    if linear["optimizer"] == "exact":
        scaled = " on standardised features" * (summary["sweep"]["shared"]["scale"] != "none")
        key += f", and minimise {linear['method']} with {verdict.penalties(linear)}{scaled}"
    if not data["classes"]:
        key += f". They predict {data['target']}."
    elif data.get("labels"):
        key += ". A score of 0 or more predicts that its label applies."
    elif np.ndim(linear["intercept"]) == 0:
        key += f". A score of 0 or more predicts the positive class, {data['positive_class']}."
    else:
        key += ". The class with the highest score is predicted."
    if data["features"] > most:
        key += f" These are the {most} strongest of {data['features']:,}."
    return key


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {markdown(line)}" for line in lines)
