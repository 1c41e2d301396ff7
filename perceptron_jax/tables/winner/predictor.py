"""The winner with its preprocessing, applied to rows in the data's own units."""

import dataclasses
from collections.abc import Callable
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax.errors import UsageError, option, warn
from perceptron_jax.rows.dataset import Dataset, Schema
from perceptron_jax.rows.foreign import is_frame
from perceptron_jax.rows.scaling import Scaling
from perceptron_jax.tables.reading.table import counted, listing

_BLOCK_CELLS = 2**21
# A number is far outside the training range if it passes an end by this share of the range.
_FAR = 0.25


class Member(NamedTuple):
    """One trained network. In regression it gives `(y - target_shift) * target_scale`.

    Attributes:
        weights: its parameters by path, such as `0/w`, which act on scaled features.
    """

    weights: dict[str, np.ndarray]
    scaling: Scaling | None
    target_shift: np.ndarray
    target_scale: float


@dataclasses.dataclass(frozen=True)
class Predictor:
    """A model whose scores are the mean of its members'.

    Attributes:
        labels: the user's own, by class index; empty in regression.
        setting: its value in each column of `runs.csv`.
        link: "sigmoid" or "softmax", if its loss gives probabilities.
        example: the shape and type of one row of an array; None if it was trained on a table.
        model: the `name` of a shipped model, with its fields; or, for one of the user's own, the
            `arguments` that its functions were given.
        forward: from a member's weights and scaled rows to scores. It is None for a model of the
            user's own that was loaded without its code.
        ranges: the least and greatest training value of each of `schema.numeric`, as [2, numbers].
            Folders of formats 1 and 2 lack them.
    """

    schema: Schema
    labels: np.ndarray
    setting: dict[str, Any]
    link: str | None
    example: tuple[tuple[int, ...], str] | None
    members: list[Member]
    model: dict[str, Any]
    forward: Callable[[dict[str, np.ndarray], np.ndarray], np.ndarray] | None
    ranges: np.ndarray | None = None

    @property
    def has_labels(self) -> bool:
        """Whether a row has several labels of 0 and 1, each with a score of its own."""
        return bool(self.schema.classes) and self.members[0].target_shift.ndim > 0

    @property
    def is_single_layer(self) -> bool:
        """Whether it is a `Perceptron` with no hidden layer, whose weights are coefficients."""
        return self.model["name"] == "perceptron" and "1/w" not in self.members[0].weights

    def predict(self, x: Any) -> np.ndarray:
        decided = self.decide(self.scores(self.encode(x)))
        return self.labels[decided] if self.schema.classes else decided

    def predict_proba(self, x: Any) -> np.ndarray:
        if self.link is None or not self.schema.classes:
            raise UsageError(
                f"The winner's method, {self.setting['method']}, gives no probabilities. Use "
                "log or softmax, or select them: runs.sel(method='log').predict_proba(x)."
            )
        return self.probabilities(self.scores(self.encode(x)))

    def encode(self, x: Any, note: Callable[[str], Any] = warn, **layout: Any) -> np.ndarray:
        """Rows as the training rows were, from an array, a frame, a file or a `Dataset`.

        `note` is given a sentence on any rows that are unlike those that were trained on.
        """
        rows = self._encode(x, note=note, **layout)
        self.note_far_rows(rows, note)
        return rows

    def note_far_rows(self, x: np.ndarray, note: Callable[[str], Any] = warn) -> None:
        """Count the encoded rows that lie far outside the training range, if there are any."""
        if self.ranges is None:
            return
        (low, high), numeric, names = self.ranges, self.schema.numeric, self.schema.feature_names
        margin = np.where(high > low, _FAR * (high - low), np.inf)
        numbers = x if len(numeric) == x.shape[1] else x[:, numeric]
        is_far = (numbers < low - margin) | (numbers > high + margin)
        if (counts := is_far.sum(0)).any():
            columns = [
                f"{names[numeric[j]]} (trained on {low[j]:.6g} to {high[j]:.6g})"
                for j in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            ]
            note(
                f"Far outside the training range, where a prediction is a guess: "
                f"{is_far.any(1).sum():,} of {counted(len(x), 'row')}, in {listing(columns, 4)}."
            )

    def _encode(self, x: Any, **options: Any) -> np.ndarray:
        from perceptron_jax.tables.reading.encoding import encode

        if isinstance(x, Dataset):
            if x.feature_names != self.schema.feature_names:
                raise UsageError("These rows have other features. Read them with data.load_like.")
            return x.x
        if self.example is None:
            return encode(self.schema, x, "float64", **options)
        from perceptron_jax.sweep import arrays

        if is_frame(x) or isinstance(x, str | PathLike):
            return encode(self.schema, x, "float64", **options).reshape(-1, *self.example[0])
        x, (shape, dtype) = arrays.dense("x", x), self.example
        if x.shape[1:] != shape:
            raise UsageError(f"x must have shape {('rows', *shape)}, and it has {x.shape}.")
        return arrays.features(x, "float64", as_floats=np.dtype(dtype).kind == "f")

    def scores(self, x: np.ndarray) -> np.ndarray:
        """[rows, outputs] for encoded rows, which may have gaps. In regression, the predictions."""
        if self.forward is None:
            raise UsageError(
                f"The winner is a model of your own, and a results folder holds no code. Give it "
                f"again with {option('model')}."
            )
        widest = max(x[:1].size, *(n for w in self.members[0].weights.values() for n in w.shape), 1)
        # Blocks of one size share one compilation.
        size = int(np.clip(_BLOCK_CELLS // widest, 1, 1024 if x.ndim == 2 else 128))
        blocks = []
        for start in range(0, len(x) or 1, size):
            rows = x[start : start + size]
            padded = np.resize(rows, (size, *x.shape[1:]))
            each = [self._member_scores(member, padded) for member in self.members]
            blocks.append(np.mean(each, axis=0)[: len(rows)])
        return np.concatenate(blocks)

    def only(self, member: Member) -> "Predictor":
        return dataclasses.replace(self, members=[member])

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Class indices, or numbers in regression."""
        if not self.schema.classes:
            return scores.reshape(len(scores), *self.members[0].target_shift.shape)
        if self.has_labels:
            return (scores >= 0).astype(int)
        return (scores[:, 0] >= 0).astype(int) if scores.shape[1] == 1 else scores.argmax(1)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """The sigmoids of classes are scaled to sum to 1. Those of several labels are not."""
        if self.has_labels:
            return np.exp(-np.logaddexp(0, -scores))
        both = np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
        logits = -np.logaddexp(0, -both) if self.link == "sigmoid" else both
        return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))

    def columns(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        """`prediction` in the user's labels or units, then probabilities if the loss gives them."""
        columns = self.named("prediction", self.decide(scores))
        if self.link and self.schema.classes:
            names = range(scores.shape[1]) if self.has_labels else self.schema.classes
            pairs = zip(names, self.probabilities(scores).T, strict=True)
            columns |= {f"probability_{name}": shares for name, shares in pairs}
        return columns

    def named(self, name: str, y: np.ndarray) -> dict[str, np.ndarray]:
        """Class indices or targets as columns of a table."""
        if self.schema.classes:
            y = np.array(self.schema.classes, object)[y]
        return {name: y} if y.ndim == 1 else {f"{name}_{k}": column for k, column in enumerate(y.T)}

    def coefficients(self) -> dict[str, Any]:
        """A single layer's `coefficients` and `intercept` in the data's own units, else nothing."""
        if not self.is_single_layer:
            return {}
        layers = []
        for weights, scaling, shift, scale in self.members:
            w = weights["0/w"].astype(float) / scale
            b = weights.get("0/b", np.zeros(len(w))).astype(float) / scale + shift
            if scaling is not None:
                w = w * scaling.scale
                b = b - w @ scaling.shift
            layers.append(np.column_stack([w, b]))
        mean = np.mean(layers, axis=0)
        w, b = mean[:, :-1], mean[:, -1]
        if len(b) == 1:
            w, b = w[0], b[0]
        named = dict(zip(self.schema.feature_names, w.T.tolist(), strict=True))
        return {"coefficients": named, "intercept": b.tolist()}

    def _member_scores(self, member: Member, x: np.ndarray) -> np.ndarray:
        assert self.forward is not None
        if member.scaling is not None:
            x = member.scaling.apply(x.reshape(len(x), -1)).reshape(x.shape)
        elif self.example is not None:
            x = x.astype(self.example[1], copy=False)
        scores = self.forward(member.weights, x).reshape(len(x), -1).astype(float)
        return scores / member.target_scale + member.target_shift.reshape(-1)
