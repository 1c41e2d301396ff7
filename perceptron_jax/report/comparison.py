"""The table of `Runs.compare`, as text, HTML, Markdown and LaTeX."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from perceptron_jax.analysis import families, ranking
from perceptron_jax.errors import choose, option
from perceptron_jax.report import text, wording
from perceptron_jax.results.results import Results

_EDGE = "†"


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """Each value of an axis at its best setting, best first.

    Attributes:
        records: a dict for each: its settings; `score`, the mean of the metric over seeds, and its
            `interval`; the `difference` from the leader and its `difference_interval`; the share
            of runs that `failed`; and whether its rate is `at_edge` of those tried.
            `own_statuses` counts how the runs of that very setting ended. If it was `pruned`, its
            score is from an earlier epoch, and it has no difference.
        caption: says what the table shows.
    """

    records: list[dict[str, Any]]
    header: list[str]
    rows: list[list[str]]
    caption: str

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.records)

    def __repr__(self) -> str:
        return f"{text.plain_table(self.header, self.rows)}\n{text.terminal(self.caption)}"

    def _repr_html_(self) -> str:
        return text.html_table(self.header, self.rows, self.caption)

    def to_markdown(self) -> str:
        """A Markdown table, with the caption below it."""
        return f"{text.markdown_table(self.header, self.rows)}\n\n{text.markdown(self.caption)}"

    def to_latex(self) -> str:
        r"""A `tabular` that needs `\usepackage{booktabs}`, below the caption as a comment."""
        return f"% {text.latex(self.caption)}\n{text.latex_table(self.header, self.rows)}\n"


def quantity(runs: Results, metric: str) -> str:
    """A metric in words, such as "held-out accuracy"."""
    split, _, kind = metric.partition("_")
    rows = {"train": "training", "val": "held-out", "test": "test"}.get(split)
    name = runs.scoring.name if kind == "score" and runs.scoring.name else kind
    if split == "train" and kind and runs.is_drawn:
        return f"fresh-sample {name}"
    return f"{rows} {name}" if rows and kind else metric.replace("_", " ")


def compare(runs: Results, keys: list[str], metric: str | None) -> Comparison:
    for key in keys:
        choose("axis", key, runs.settings)
    metric = metric or ranking.default_metric(runs)
    choose("metric", metric, dict.fromkeys(runs.scalars[1:]))
    ranked, chooser = ranking.rank_runs(runs, metric), ranking.criterion(runs, metric)[0]
    is_ranked = metric == chooser and metric.endswith("_score")
    compared = ranked.by_seed if is_ranked else ranking.by_seed(runs, metric)
    keys = [*keys, *ranking.undecided_axes(runs, metric, keys)]
    records = [record for _, record in families.compare(runs, keys, ranked, compared)]
    tuned, first = ranking.tuned_axes(runs, keys), "leader" if chooser else "first"
    rows = []
    for place, record in enumerate(records):
        is_edge = bool({"lowest", "highest"} & set(record["rate_cautions"]))
        record["at_edge"] = is_edge = is_edge and "learning_rate" in tuned
        marks = {"learning_rate": _EDGE * is_edge}
        cells = [wording.number(record[name]) + marks.get(name, "") for name in (*keys, *tuned)]
        score = _with_interval(record["score"], record["interval"], "", metric.endswith("_score"))
        gap = _with_interval(record["difference"], record["difference_interval"], "+")
        score += wording.mishaps(record["own_statuses"])
        rows.append([*cells, score, gap if place else first, f"{record['failed']:.0%}"])
    seeds = len(runs.repeats["seed"])
    choice = "Nothing ranks these settings, so each is shown."
    if chooser:
        choice = (
            f"Each at its best setting by {quantity(runs, chooser)}, which is not corrected for "
            "that search."
        )
    caption = (
        f"{choice} Means over {seeds:,} seed{'s' * (seeds > 1)} ± a 95% interval; differences are "
        f"paired by seed. {_seeds_vary(runs)} {wording.FAILED_KEY}"
    )
    if (metric.endswith("_loss") or runs.scoring.draw_axes) and (caution := ranking_caution(runs)):
        caption += f" {caution}"
    if any(record["pruned"] for record in records):
        caption += (
            " A pruned setting is shown where it stopped, is not set against the leader, and does "
            "not count as failed."
        )
    if any(record["at_edge"] for record in records):
        caption += f" {_EDGE} The best rate is at the edge of the grid."
    best = [f"best {name.removeprefix('learning_')}" for name in tuned]
    header = [*keys, *best, quantity(runs, metric), f"against {first}", "failed"]
    return Comparison(records, header, rows, caption)


def ranking_caution(runs: Results) -> str | None:
    """Why the leader need not be the best, if the settings differ in what is measured."""
    axes = ranking.undecided_axes(runs, None, ()) if runs.scoring.rank_by else []
    if of_draws := [name for name in axes if name in runs.scoring.draw_axes]:
        return wording.easiest_data(of_draws)
    if axes:
        return (
            f"The loss changes its meaning with {' and '.join(axes)}, so the lowest need not be "
            f"the best. Choose by a metric or a probe, with {option('rank_by')}."
        )
    return None


def leaderboard(runs: Results, caption: str, most: int = 10) -> str:
    """The best settings as HTML, for a notebook."""
    ranked, status = ranking.rank_runs(runs), runs.by_setting("status")
    names = [name for name in runs.settings if name in runs.axes]
    names = names or ["method" if runs.subject == "model" else runs.subject]
    measure = ranking.criterion(runs, None)[0]
    if runs.scoring.name:
        measure = "val_score" if "val_score" in runs.scalars else "train_score"
    rows = [
        [
            *(wording.number(runs.setting(row)[name]) for name in names),
            *([f"{ranked.score[row]:.4f}"] if measure else []),
            wording.statuses(families.status_counts(status[row])),
        ]
        for row in ranked.order[:most]
    ]
    header = [*names, *([quantity(runs, measure)] if measure else []), "status"]
    return text.html_table(header, rows, caption)


def _seeds_vary(runs: Results) -> str:
    if "train_size" in runs.settings:
        return "A seed sets the training rows, the start and the row order."
    if runs.is_drawn:
        return "A seed sets the start and the draws."
    return "A seed sets the start and the row order, so the interval is for these rows alone."


def _with_interval(mean: float | None, interval: Any, sign: str, is_score: bool = False) -> str:
    """Four decimals, or three significant digits for a number that they would not suit."""
    if mean is None or not np.isfinite(mean):
        return "–"
    reach = 0 if interval is None else (interval[1] - interval[0]) / 2
    size = max(abs(mean), reach)  # Digits far below the interval's would say nothing.
    least = 0 if is_score else 1e-4 if sign else 1e-3
    form = ".4f" if size == 0 or least <= size < 1e4 else ".3g"
    text = f"{mean:z{form}}"
    signed = f"{mean:{sign}{form}}" if float(text) else text
    return signed if interval is None else f"{signed} ± {reach:{form}}"
