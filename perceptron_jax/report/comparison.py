"""The table of `Runs.compare`, as text, HTML, Markdown and LaTeX."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from perceptron_jax.analysis import families, ranking
from perceptron_jax.errors import choose
from perceptron_jax.names import DIVERGED
from perceptron_jax.report import text, wording

if TYPE_CHECKING:
    from perceptron_jax.api.runs import Runs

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
        return f"{text.markdown_table(self.header, self.rows)}\n\n{text.markdown(self.caption)}"

    def to_latex(self) -> str:
        r"""A `tabular` that needs `\usepackage{booktabs}`, below the caption as a comment."""
        return f"% {text.latex(self.caption)}\n{text.latex_table(self.header, self.rows)}\n"


def quantity(runs: "Runs", metric: str) -> str:
    """A metric in words, such as "held-out accuracy"."""
    split, _, kind = metric.partition("_")
    rows = {"train": "training", "val": "held-out", "test": "test"}.get(split)
    name = runs.source.scoring.name if kind == "score" else kind
    return f"{rows} {name}" if rows and kind else metric.replace("_", " ")


def by_seed(runs: "Runs", metric: str) -> np.ndarray:
    """[settings, seeds]: the mean over folds, or NaN where a run diverged."""
    diverged = runs.by_setting("status") == DIVERGED
    return np.where(diverged, np.nan, runs.by_setting(metric)).mean(2, float)


def compare(runs: "Runs", keys: list[str], metric: str | None) -> Comparison:
    for key in keys:
        choose("axis", key, runs.settings)
    metric = metric or ranking.default_metric(runs)
    choose("metric", metric, dict.fromkeys(runs.scalars[1:]))
    ranked, chooser = ranking.rank_runs(runs, metric), ranking.criterion(runs, metric)[0]
    is_ranked = metric == chooser and metric.endswith("_score")
    compared = ranked.by_seed if is_ranked else by_seed(runs, metric)
    records = [record for _, record in families.compare(runs, keys, ranked, compared)]
    tuned = [n for n in runs.settings if n not in keys and len(runs.axes.get(n, ())) > 1]
    rows = []
    for place, record in enumerate(records):
        is_edge = bool({"lowest", "highest"} & set(record["rate_cautions"]))
        record["at_edge"] = is_edge = is_edge and "learning_rate" in tuned
        marks = {"learning_rate": _EDGE * is_edge}
        cells = [wording.number(record[name]) + marks.get(name, "") for name in (*keys, *tuned)]
        score = _with_interval(record["score"], record["interval"], "", metric.endswith("_score"))
        gap = _with_interval(record["difference"], record["difference_interval"], "+")
        score += wording.mishaps(record["own_statuses"])
        rows.append([*cells, score, gap if place else "leader", f"{record['failed']:.0%}"])
    seeds = len(runs.repeats["seed"])
    caption = (
        f"Each at its best setting by {quantity(runs, chooser)}, which is not corrected for that "
        f"search. Means over {seeds:,} seed{'s' * (seeds > 1)} ± a 95% interval; differences are "
        f"paired by seed. {_seeds_vary(runs)} {wording.FAILED_KEY}"
    )
    if any(record["pruned"] for record in records):
        caption += (
            " A pruned setting is shown where it stopped, is not set against the leader, and does "
            "not count as failed."
        )
    if any(record["at_edge"] for record in records):
        caption += f" {_EDGE} The best rate is at the edge of the grid."
    best = [f"best {name.removeprefix('learning_')}" for name in tuned]
    header = [*keys, *best, quantity(runs, metric), "against leader", "failed"]
    return Comparison(records, header, rows, caption)


def leaderboard(runs: "Runs", most: int = 10) -> str:
    """The best settings as HTML, for a notebook."""
    ranked, status = ranking.rank_runs(runs), runs.by_setting("status")
    names = [name for name in runs.settings if name in runs.axes] or ["method"]
    rows = [
        [
            *(wording.number(runs.setting(row)[name]) for name in names),
            f"{ranked.score[row]:.4f}",
            wording.statuses(families.status_counts(status[row])),
        ]
        for row in ranked.order[:most]
    ]
    score = quantity(runs, "val_score" if "val_score" in runs.scalars else "train_score")
    return text.html_table([*names, score, "status"], rows, repr(runs))


def _seeds_vary(runs: "Runs") -> str:
    if "train_size" in runs.settings:
        return "A seed sets the training rows, the start and the row order."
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
