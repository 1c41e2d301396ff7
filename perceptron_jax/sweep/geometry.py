"""Whether a line can separate the classes: the margin if so, and the rows that prove it if not."""

import weakref
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.analysis.separability.decision import FoldVerdicts, decide_folds
from perceptron_jax.analysis.separability.margins import max_margin
from perceptron_jax.engine.data import Data, training_rows
from perceptron_jax.rows.dataset import Dataset
from perceptron_jax.rows.scaling import fit_scaling
from perceptron_jax.sweep.examples import as_table
from perceptron_jax.sweep.model_design import ModelDesign
from perceptron_jax.sweep.plan import Entry, Plan


class Geometry(NamedTuple):
    """The verdicts on a table of classes, whose gaps are filled in `x`, and on each fold."""

    dataset: Dataset
    x: np.ndarray
    verdicts: FoldVerdicts

    @property
    def inseparable(self) -> Any:
        """For each fold, or for the whole if there are none."""
        folds = self.verdicts.inseparable
        return folds if len(folds) else self.verdicts.separable is False

    def describe(self) -> dict[str, Any]:
        """The entries of `summary.json`."""
        dataset, verdicts = self.dataset, self.verdicts
        facts: dict[str, Any] = {"separable": verdicts.separable, "margin": None, "witness": None}
        positives = [1] if len(dataset.classes) == 2 else range(len(dataset.classes))
        proofs = [
            (len(verdict.witness), positive, verdict.witness)
            for positive, verdict in zip(positives, verdicts.whole, strict=True)
            if verdict.witness is not None
        ]
        if proofs:
            _, positive, witness = min(proofs, key=lambda proof: proof[:2])
            rows = np.sort(dataset.source_rows[witness])
            facts["witness"] = {"class": dataset.classes[positive], "rows": rows.tolist()}
        elif verdicts.separable:
            facts["margin"] = _narrowest_margin(self.x, dataset.y, positives)
        return facts


_DECIDED: weakref.WeakKeyDictionary[ModelDesign, dict[Any, Geometry]] = weakref.WeakKeyDictionary()


def inseparable(plan: Plan, entry: Entry) -> Any:
    """Which of a model's training sets are known to be inseparable, as [data sets, folds].

    Only the trick's status depends on that, so nothing is decided for other methods.
    """
    if (given := plan.options.inseparable) is not None:
        shape = (len(plan.repeats["dataset"]), len(plan.repeats["fold"]))
        return np.tile(np.broadcast_to(given, shape), len(entry.arranged.preprocessing) // shape[1])
    found = of_entry(entry) if entry.variant.learner.parts.is_trick else None
    return False if found is None else found.inseparable


def of_entry(entry: Entry) -> Geometry | None:
    """The verdicts on a variant's rows, if they are one stored table with a class to each row."""
    design, data = entry.variant.design, entry.arranged.data
    has_classes = design.coding.classes and not design.coding.has_labels
    if not (isinstance(design, ModelDesign) and has_classes) or design.draw or design.datasets:
        return None
    # A linear program is slow, and the trick, the refit and the summary may each ask for it.
    known, size = _DECIDED.setdefault(design, {}), entry.variant.train_size
    key = (size, tuple(entry.job.request.grid.axes["seed"]) if size else None)
    if key not in known:
        known[key] = _examine(design.examples.train, data)
    return known[key]


def _examine(dataset: Dataset, data: Data) -> Geometry:
    """Decide separability for all the rows, and for those that each fold trains on."""
    dataset = as_table(dataset)
    x, scaling = dataset.x, data.scaling
    gaps = np.isnan(x) if np.isnan(x.min()) else None

    def fill(values: Any) -> np.ndarray:
        return np.where(gaps, values.astype(x.dtype), x)  # type: ignore[arg-type]

    whole = x if gaps is None else fill(fit_scaling(x, None, False, dataset.weights).fill)

    def filled(fold: int | None) -> np.ndarray:
        return whole if gaps is None or fold is None or not scaling else fill(scaling.fill[fold])

    folds = training_rows(data) if data.split else []
    return Geometry(dataset, whole, decide_folds(filled, dataset.y, len(dataset.classes), folds))


def _narrowest_margin(x: np.ndarray, y: np.ndarray, positives: Any) -> float | None:
    """The widest margin, in the data's units, of the class that has least room."""
    margins = []
    for positive in positives:
        if (plane := max_margin(x, np.where(y == positive, 1, -1))) is None:
            return None
        margins.append(float(plane.margin))
    return min(margins)
