"""`Runs`, the one result of a sweep, whether it was just trained or was loaded from a folder."""

import dataclasses
import functools
from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from perceptron_jax.errors import UsageError, choose, option, warn
from perceptron_jax.names import STATUSES
from perceptron_jax.report.text import terminal
from perceptron_jax.results.results import Results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from perceptron_jax.api.store.loading import Saved
    from perceptron_jax.api.trained import Trained
    from perceptron_jax.report.comparison import Comparison
    from perceptron_jax.tables.winner.findings import Findings
    from perceptron_jax.tables.winner.predictor import Predictor


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Runs(Results):
    """The runs of a sweep. Every array starts with one axis for each of `axes`, in that order.

    `train_loss`, `train_score`, `val_*`, `test_*` and each probe are attributes, measured on the
    final weights. A score is accuracy, or R² in regression. Losses are means without the penalty.
    A cell that cannot exist, such as the trick with a hidden layer, is NaN and `skipped`.
    `epochs_run`, or `steps_run`, says how long each run trained.

    Attributes:
        axes: each axis's name and values.

    Examples:
        >>> import perceptron_jax as pj
        >>> runs = pj.run_sweep([[-1.0], [1.0]], [0, 1], learning_rate=[0.1, 1.0], seeds=3)
        >>> list(runs.axes), runs.train_score.shape, runs.curves.train_loss.shape
        (['learning_rate', 'seed'], (2, 3), (2, 3, 51))
        >>> runs.sel(learning_rate=1.0).predict([[0.5]]).tolist()
        [1]
    """

    source: "Trained | Saved"

    @classmethod
    def of(cls, results: Results, source: "Trained | Saved") -> "Runs":
        """These results, with the plan that was trained or the folder that was loaded."""
        fields = {field.name: getattr(results, field.name) for field in dataclasses.fields(Results)}
        return cls(**fields, source=source)

    @property
    def classes(self) -> np.ndarray:
        """Your labels, in the order of the model's outputs; empty in regression."""
        return self.source.classes

    @property
    def notes(self) -> list[str]:
        """What the reader decided about a table, and what the sweep left out."""
        return self.source.notes

    @functools.cached_property
    def findings(self) -> "Findings":
        return self.source.conclude(self)

    @property
    def best(self) -> dict[str, Any] | None:
        """The winner, as in `summary.json`; None if runs diverged at every setting.

        With folds, the first use refits a model on all the rows. For an objective or an algorithm
        it is the best setting, with the `score` of the `measure` that ranks them.
        """
        if not self.scoring.rank_by:
            raise UsageError(
                f"Nothing ranks these runs, so none is best. Name a metric or a probe in "
                f"{option('rank_by')}, with a minus sign if it is to be low."
            )
        from perceptron_jax.analysis.leaders import best_setting
        from perceptron_jax.report.comparison import ranking_caution

        if caution := ranking_caution(self):
            warn(caution)
        return self.findings.summary["best"] if self.subject == "model" else best_setting(self)

    def predict(self, x: Any) -> np.ndarray:
        """The winner's predictions, in your labels or units."""
        return self._predictor.predict(x)

    def predict_proba(self, x: Any) -> np.ndarray:
        """The winner's probabilities as [rows, classes], in the order of `classes`."""
        return self._predictor.predict_proba(x)

    def compare(self, axis: str | Sequence[str], metric: str | None = None) -> "Comparison":
        """Each value of an axis at its best setting, against the leader, paired by seed.

        Args:
            axis: its name, or several names to compare each combination of their values.
            metric: the result to show, such as "test_score"; by default the one that ranks the
                settings. Test rows are only shown, and never choose a setting.

        Returns:
            A `Comparison`, which prints as a table.
        """
        from perceptron_jax.report.comparison import compare

        return compare(self, [axis] if isinstance(axis, str) else list(axis), metric)

    def plot(
        self,
        kind: str = "curves",
        *,
        metric: str | None = None,
        by: str | Sequence[str] = (),
        style: str = "neurips",
    ) -> "Figure":
        """A figure to show, edit or save.

        Args:
            kind: "curves", "rates" or "status"; or the winner's "regions", "confusion" or
                "residuals".
            metric: the name of a curve; by default the one that ranks the settings.
            by: the settings that tell lines apart. Each line is the best of the others.
            style: "neurips", "icml" or "slides".
        """
        from perceptron_jax.report.figures import gallery
        from perceptron_jax.tables.winner import figures

        choose("figure", kind, {**gallery.COMPARISONS, **figures.FIGURES})
        if kind in figures.FIGURES:
            return figures.draw(self.findings, kind, style)
        return gallery.draw(self, kind, metric, [by] if isinstance(by, str) else by, style)

    def save(
        self,
        folder: str | PathLike[str],
        *,
        overwrite: bool = False,
        figures: bool = True,
        style: str = "neurips",
    ) -> None:
        """Write a results folder, which `load` and the commands open.

        Args:
            folder: where to write it.
            overwrite: replace other results in that folder.
            figures: draw the figures too.
            style: theirs: "neurips", "icml" or "slides".
        """
        from perceptron_jax.api.store import saving

        saving.save(folder, self, overwrite, style if figures else None)

    def extend(
        self,
        epochs: int | None = None,
        seeds: Any = None,
        *,
        steps: int | None = None,
        **again: Any,
    ) -> "Runs":
        """The runs of the same call with these totals, without repeating the work done.

        Args:
            epochs: how many in all, counting those already trained.
            seeds: how many in all, or the seeds themselves.
            steps: in place of `epochs`, for a sweep whose budget was in steps.
            **again: `x`, `y` and any functions of your own, for runs that were loaded. A folder
                holds no data or code.
        """
        if not self.is_whole:
            raise UsageError("A selection cannot be extended. Extend the sweep, and then select.")
        totals = {"epochs": epochs, "steps": steps, "seeds": seeds}
        return self.source.extend(self, again | {k: n for k, n in totals.items() if n is not None})

    def __repr__(self) -> str:
        axes = ", ".join(f"{name}: {len(values)}" for name, values in self.axes.items())
        counts = np.bincount(self.rows("status").ravel(), minlength=len(STATUSES))
        ends = ", ".join(f"{n} {name}" for name, n in zip(STATUSES, counts, strict=True) if n)
        return "\n".join([f"Runs({axes}; {ends})", *map(terminal, self.notes)])

    def _repr_html_(self) -> str:
        from perceptron_jax.report.comparison import leaderboard

        return leaderboard(self, repr(self))

    @property
    def _predictor(self) -> "Predictor":
        if not self.scoring.name:
            raise UsageError(
                "Only a sweep of a model can predict. Apply your own function to runs.params."
            )
        if self.findings.predictor is None:
            raise UsageError(
                "Runs diverged at every setting, so there is no model. Lower the rate."
            )
        return self.findings.predictor
