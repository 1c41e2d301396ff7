"""The winner as `model.json` and `model.npz`. Neither holds code."""

import dataclasses
import datetime
import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_jax.api.store.arrays import read_arrays, weight_name, write_arrays
from perceptron_jax.errors import UsageError, naming
from perceptron_jax.results.groups import flatten
from perceptron_jax.rows.dataset import Schema
from perceptron_jax.rows.scaling import Scaling
from perceptron_jax.tables.winner.forward import Forward, ShippedForward
from perceptron_jax.tables.winner.predictor import Member, Predictor

# A perceptron with more weights than this keeps them in `model.npz`, as any other model does.
_MOST_INLINE = 20_000


def describe(predictor: Predictor, folder: Path) -> dict[str, Any]:
    """The content of `model.json`. Weights that are not in it are written to `model.npz`.

    With several members, every array has a first axis over them.
    """
    members, is_perceptron = predictor.members, predictor.model["name"] == "perceptron"

    def stacked(arrays: Iterable[Any]) -> np.ndarray:
        return np.stack([*arrays])[0 if len(members) == 1 else slice(None), ...]

    weights, scalings, shifts, scales = zip(*members, strict=True)
    arrays = {
        weight_name(path) if is_perceptron else path or "/": stacked(own[path] for own in weights)
        for path in weights[0]
    }
    is_inline = is_perceptron and sum(array.size for array in arrays.values()) <= _MOST_INLINE
    if not is_inline:
        write_arrays(folder / "model.npz", arrays.items())
    fields = scalings[0] and zip(Scaling._fields, zip(*scalings, strict=True), strict=True)
    return {
        "setting": predictor.setting,
        "classes": predictor.schema.classes,
        **predictor.coefficients(),
        **_describe_labels(predictor),
        "link": predictor.link,
        "model": predictor.model,
        "members": len(members),
        "schema": predictor.schema.to_json(),
        "example": predictor.example,
        "scaling": fields and {name: stacked(each).tolist() for name, each in fields},
        "ranges": None if predictor.ranges is None else predictor.ranges.tolist(),
        "target_shift": stacked(shifts).tolist(),
        "target_scale": stacked(scales).tolist(),
        "weights": {name: a.tolist() for name, a in arrays.items()} if is_inline else None,
        "check": None if predictor.model["name"] else _sample_scores(predictor).tolist(),
    }


def read(folder: Path, content: dict[str, Any], again: dict[str, Any]) -> Predictor:
    """From the `content` of a `model.json`. `again` has the code of a model of the user's own."""
    arrays, model = content["weights"] or read_arrays(folder / "model.npz"), content["model"]
    fields = content["scaling"]
    count, is_perceptron = content.get("members", 1), model["name"] == "perceptron"

    def member(place: int) -> Member:
        def own(values: Any, dtype: Any = float) -> np.ndarray:
            array = np.asarray(values, dtype)
            return array[place, ...] if count > 1 else array

        weights = {
            f"{name[1:]}/{name[0]}" if is_perceptron else name.strip("/"): own(array, None)
            for name, array in arrays.items()
        }
        scaling = fields and Scaling(**{name: own(values) for name, values in fields.items()})
        shift, scale = own(content["target_shift"]), own(content["target_scale"])
        return Member(weights, scaling, shift, float(scale))

    example = content["example"] and (tuple(content["example"][0]), content["example"][1])
    known = (_read_labels(content), content["setting"], content["link"], example)
    members = [member(place) for place in range(count)]
    ranges = None if content.get("ranges") is None else np.array(content["ranges"], float)
    forward = ShippedForward(model) if model["name"] else None
    predictor = Predictor(
        Schema.from_json(content["schema"]), *known, members, model, forward, ranges
    )
    if is_perceptron:
        _check_layers(predictor)
    if forward is None and "model" in again:
        return _with_code(predictor, np.array(content["check"]), again)
    return predictor


def _describe_labels(predictor: Predictor) -> dict[str, Any]:
    """`labels` as JSON can hold them, and the `label_type` of any that it holds only as text."""
    labels = predictor.labels
    if labels.dtype.kind in "biuf":
        return {"labels": labels.tolist()}
    if labels.dtype.kind == "S":
        return {"labels": np.char.decode(labels, "latin-1").tolist(), "label_type": "bytes"}
    if labels.dtype.kind in "mM":
        return {"labels": labels.astype(np.int64).tolist(), "label_type": labels.dtype.name}
    if labels.size and isinstance(labels[0], datetime.date):
        kind = "datetime" if isinstance(labels[0], datetime.datetime) else "date"
        return {"labels": [label.isoformat() for label in labels], "label_type": kind}
    return {"labels": labels.tolist() if labels.dtype.kind == "U" else predictor.schema.classes}


def _read_labels(content: dict[str, Any]) -> np.ndarray:
    labels, kind = content["labels"], content.get("label_type")
    if kind == "bytes":
        return np.char.encode(labels, "latin-1")
    if kind in ("date", "datetime"):
        return np.array([getattr(datetime, kind).fromisoformat(label) for label in labels])
    return np.array(labels, kind)


def _with_code(predictor: Predictor, check: np.ndarray, again: dict[str, Any]) -> Predictor:
    """Give saved weights the structure that the model's `init` makes, and see that they agree."""
    import jax

    from perceptron_jax.core.models import specialised
    from perceptron_jax.core.params import cast_params
    from perceptron_jax.core.settings import keywords
    from perceptron_jax.engine.keys import to_raw
    from perceptron_jax.engine.precision import precision
    from perceptron_jax.engine.tracing import afresh

    model, weights = again["model"], predictor.members[0].weights
    if isinstance(model, dict):
        model = model.get(predictor.setting["model"])
    saved = predictor.model["arguments"]  # One that was not a number was saved by its name.
    settings = {n: again.get(n, v) if isinstance(v, str) else v for n, v in saved.items()}
    dtype = np.result_type(*(a for a in weights.values() if a.dtype.kind == "f")).name
    shape, kind = _example(predictor)
    example = jax.ShapeDtypeStruct(shape, dtype if np.dtype(kind).kind == "f" else kind)

    def bound(function: Any, skip: int) -> Any:
        given = settings | {"key": None} if skip == 2 else settings
        return functools.partial(
            function, **{n: given[n] for n in keywords(function, skip) & given.keys()}
        )

    with precision(dtype), naming(f"The model that was given for {predictor.setting['model']!r}"):
        model = specialised(model, example)
        init, sizes = bound(model.init, 3), (len(predictor.schema.feature_names), check.shape[1])
        params = jax.eval_shape(lambda: cast_params(init(jax.random.key(0), *sizes), dtype))
        leaves = flatten("", jax.eval_shape(to_raw, params))[0]
        outline = [(name.strip("/"), leaf.shape) for name, leaf in leaves.items()]
        if outline == [(name, array.shape) for name, array in weights.items()]:
            with afresh():
                forward = Forward.of(bound(model.apply, 2), params, example, dtype)
            predictor = dataclasses.replace(predictor, forward=forward)
            found, size = _sample_scores(predictor), np.abs(check).max()
            if found.shape == check.shape and np.allclose(found, check, 1e-2, 1e-3 * size):
                return predictor
    raise UsageError("This is not the model that was trained: it gives other weights or scores.")


def _example(predictor: Predictor) -> tuple[tuple[int, ...], str]:
    return predictor.example or ((len(predictor.schema.feature_names),), "float32")


def _sample_scores(predictor: Predictor) -> np.ndarray:
    """On made-up rows, so that code which is given again can be seen to be the same."""
    shape, dtype = _example(predictor)
    x = np.random.RandomState(0).uniform(0, 2, (4, *shape))
    if (scaling := predictor.members[0].scaling) is not None:
        spread = np.where(scaling.scale > 0, scaling.scale, 1)
        x = x / spread.reshape(shape) + scaling.shift.reshape(shape)
    return np.nan_to_num(predictor.scores(x if np.dtype(dtype).kind == "f" else x.astype(dtype)))


def _check_layers(predictor: Predictor) -> None:
    """Raise unless the parts fit together, as they may not in a file that was edited."""
    weights, scaling, *_ = predictor.members[0]
    width = len(predictor.schema.feature_names)
    fits = all(array.shape == (width,) for array in scaling or ())
    for depth in range(sum(path.endswith("w") for path in weights) or 1):
        w = weights[f"{depth}/w"]
        fits &= w.shape == (len(weights.get(f"{depth}/b", w)), width)
        width = len(w)
    if not fits or len(predictor.labels) != len(predictor.schema.classes):
        raise ValueError("the weights do not fit the features")
    if not isinstance(predictor.setting["activation"], str):
        raise ValueError("the activation has no name")
    for array in weights.values():
        np.isfinite(array)  # This raises for anything but numbers.
    predictor.columns(np.zeros((1, width)))
