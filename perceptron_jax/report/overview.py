"""`report.md`, and what the command prints, for a sweep of an objective or an algorithm."""

from pathlib import Path
from typing import Any

from perceptron_jax.analysis.families import FAMILY
from perceptron_jax.analysis.ranking import tuned_axes
from perceptron_jax.errors import option
from perceptron_jax.report import comparison
from perceptron_jax.report.comparison import Comparison
from perceptron_jax.report.text import markdown, markdown_table
from perceptron_jax.report.wording import number
from perceptron_jax.results.results import Results

_MEANINGS = {
    "diverged": "its numbers blew up, or are no longer finite",
    "converged": "its steps had shrunk to a ten-thousandth of their largest",
    "unfinished": "it ran for the whole budget",
    "pruned": "it was stopped early, because other settings were ahead",
}


def sentences(results: Results, summary: dict[str, Any]) -> list[str]:
    """What was run, and its best setting if anything ranks them."""
    sweep, best, unit = summary["sweep"], summary["best"], results.timeline.unit
    lines = [
        f"{sweep['runs']:,} runs: {sweep['settings']:,} settings, {sweep['seeds']:,} seeds and "
        f"{sweep['folds'] or 'no'} folds, for up to {sweep['shared'][f'{unit}s']:,} {unit}s."
    ]
    if not sweep["rank_by"]:
        return [
            *lines,
            f"Nothing ranks the settings. Name a metric or probe in {option('rank_by')}.",
        ]
    if best is None:
        return [*lines, "There is no best setting, because runs diverged at every one."]
    names = dict.fromkeys((sweep["kind"], *sweep["swept"]))
    setting = ", ".join(
        f"{name} {number(best[name])}" for name in names if best.get(name) is not None
    )
    measure = comparison.quantity(results, best["measure"])
    lines.append(f"Best: {setting}, with {measure} {best['score']:.4g}.")
    return [*lines, *filter(None, [comparison.ranking_caution(results)])]


def table(results: Results) -> Comparison | None:
    """Each family at its best, or in one family each setting; None if nothing is measured."""
    if not results.measures:
        return None
    swept = tuned_axes(results, ["learning_rate"])
    swept = [name for name in swept if name in FAMILY] or swept
    return comparison.compare(results, swept or [results.subject], None)


def write_report(
    folder: Path, results: Results, summary: dict[str, Any], captions: dict[str, str]
) -> None:
    """Write the report, and its table as LaTeX. `captions` names the figures drawn."""
    counts = summary["sweep"]["statuses"]
    lines = [*sentences(results, summary), *summary["data"]["notes"]]
    blocks = [
        f"# Sweep on {markdown(summary['data']['name'])}",
        "\n".join(f"- {markdown(line)}" for line in lines),
    ]
    if compared := table(results):
        blocks += ["## Families", compared.to_markdown()]
        (folder / "tables").mkdir(exist_ok=True)
        (folder / "tables" / "families.tex").write_text(compared.to_latex(), encoding="utf-8")
    statuses = [[name, str(count), _MEANINGS[name]] for name, count in counts.items()]
    blocks += ["## How the runs ended", markdown_table(["status", "runs", "meaning"], statuses)]
    (folder / "report.md").write_text(
        "\n\n".join([*blocks, *figure_blocks(captions)]) + "\n", encoding="utf-8"
    )


def figure_blocks(captions: dict[str, str]) -> list[str]:
    """The last section of any report: each figure in `figures/`, with its caption."""
    blocks = ["## Figures"] if captions else []
    for name, caption in captions.items():
        blocks += [f"![{name.split('.')[0]}](figures/{name})", markdown(caption)]
    return blocks
