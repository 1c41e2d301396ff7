"""From the flags of `sweep` to the arguments of `run_sweep`, with defaults that suit the data."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax import data
from perceptron_jax.cli import code, shared_flags, sweep_flags
from perceptron_jax.cli.command import among
from perceptron_jax.core.models import ACTIVATIONS, Perceptron
from perceptron_jax.errors import UsageError, choose, naming
from perceptron_jax.sweep.choices import hidden_label, loss_of
from perceptron_jax.tables import defaults

Values = dict[str, Any]

_SAME_NAME = (
    *("epochs", "eval_every", "stop_early", "dtype", "rank_by"),
    *("scale", "folds", "split", "class_weight", "keep_state", "prune"),
)
_NUMBERS = sweep_flags.numeric_axes()
# Any of these flags asks for the textbook grid in place of the default sweep.
_HOW = (
    *(*_NUMBERS, "activation", "model", "optimizer", "schedule", "set", "order", "init"),
    *("parametrisation", "layer_rates", "keep_weights", "trace", "prune"),
)
_DEFAULT_POINTS = 12


class Rows(NamedTuple):
    """The data as keywords of `run_sweep`, and what the defaults need to know of it."""

    keywords: dict[str, Any]
    length: int
    classes: int
    is_table: bool
    is_toy: bool


def read_rows(values: Values) -> Rows:
    tasks = {loss_of(code.resolve(method)).task for method in values["method"]}
    task = values["task"] or next((t for t in ("classification", "regression") if t in tasks), None)
    source = _source(values["data"])
    splits = [name for name in ("validation", "test") if values[f"{name}_data"]]
    others = {name: _source(values[f"{name}_data"]) for name in splits}
    if isinstance(source, tuple):
        source = dict(zip(("x", "y"), source, strict=False))
    if isinstance(source, Mapping) and np.ndim(source.get("x", 0)) > 1:
        y = np.asarray(source.get("y"))
        task = task or ("regression" if y.dtype.kind == "f" else "classification")
        classes = len(np.unique(y)) if task == "classification" else 0
        return Rows({**source, **others, "task": task}, len(source["x"]), classes, False, False)
    layout = among(values, shared_flags.define_layout) | {"dtype": values["dtype"]}
    columns: Values = among(values, sweep_flags.define_columns) | {"task": task}
    dataset = data.load(source, **columns, **layout)
    others = {name: data.load_like(dataset.schema, each, **layout) for name, each in others.items()}
    return Rows({"x": dataset, **others}, len(dataset.y), len(dataset.classes), True, dataset.toy)


def settle(values: Values, rows: Rows) -> tuple[Values, dict[str, Any]]:
    """The flags with their open choices settled for this data, and the call that they spell."""
    is_default = _is_default(values, rows)
    # Someone who gives the weights, or follows them, thinks in the table's own units.
    by_hand = values["trace"] or values["init"] not in (None, "random", "zeros")
    values = _filled(
        values,
        scale="standard" if rows.is_table and not (rows.is_toy or by_hand) else "none",
        folds=0 if values["trace"] or "validation" in rows.keywords else 5,
        epochs=max(values["eval_at"], default=0) or None,
    )
    if is_default:
        own = _default_sweep(values, rows)
        values = _filled(values, **{name: own.pop(name) for name in ("epochs", "seeds", "rank_by")})
        if not values["eval_at"]:
            values = _filled(values, eval_every=-(-values["epochs"] // _DEFAULT_POINTS))
    else:
        values = _filled(values, **_textbook(values, rows, by_hand))
        own = _grid(values)
    found = own | {name: values[name] for name in _SAME_NAME} | rows.keywords
    found |= {name: _named(values[name]) for name in ("metrics", "probes")}
    found["eval_at"] = values["eval_at"] or None
    found["seeds"] = range(values["first_seed"], values["first_seed"] + values["seeds"])
    for name, numbers in values["set"].items():
        if name in found or name in values:
            raise UsageError(f"--set is for other settings than those with a flag. Use --{name}.")
        found[name] = _axis(numbers)
    return values, found


def _is_default(values: Values, rows: Rows) -> bool:
    """Whether a table was given with no word on what to compare or how to train."""
    if not rows.is_table or rows.is_toy or any(values[name] for name in _HOW):
        return False
    is_usual = values["method"] in ((), (defaults.proper_loss(rows.classes),))
    return is_usual and values["hidden"] in ((), ("0",))


def _default_sweep(values: Values, rows: Rows) -> dict[str, Any]:
    dataset = rows.keywords["x"]
    held_out = "validation" in rows.keywords
    held_out |= data.assign_folds(dataset, values["folds"], values["split"]) is not None
    is_scaled = values["scale"] != "none"
    network = is_scaled and not values["hidden"]
    lesson = values["method"] or None
    return defaults.default_sweep(
        dataset, held_out=held_out, network=network, lesson=lesson, standardised=is_scaled
    )


def _textbook(values: Values, rows: Rows, by_hand: bool) -> Values:
    """Plain descent on each method, with and without a hidden layer, over six rates."""
    optimizers, is_traced = values["optimizer"] or ("sgd",), values["trace"]
    is_exact = optimizers == ("exact",)
    is_layer = by_hand or values["init"] == "zeros" or is_exact
    usual = ("0",) if is_layer else ("0", "8" if rows.is_toy else "16")
    hidden = values["hidden"] or (() if values["model"] else usual)
    # The trick has no hidden layer, optimizer or penalty, so it joins only a grid that has none.
    is_plain = "0" in hidden and "sgd" in optimizers
    is_plain &= all(0 in (values[name] or (0,)) for name in ("l2", "l1", "weight_decay"))
    methods = (*["trick"] * is_plain, "perceptron", "hinge", defaults.proper_loss(rows.classes))
    if not rows.classes or is_exact:
        methods = methods[-1:]
    return {
        "method": methods[:1] if is_traced else methods,
        "hidden": hidden,
        "activation": ("tanh",),
        "optimizer": optimizers,
        "schedule": ("constant",),
        "batch_size": (1 if is_traced else 32,),
        "learning_rate": () if is_exact else (0.003, 0.01, 0.03, 0.1, 0.3, 1.0),
        "init_scale": (1.0,),
        "order": "shuffle",
        "keep_weights": "last",
        "parametrisation": "glorot",
        "seeds": 1 if is_exact else 16 if rows.is_toy else 3,
        "epochs": defaults.textbook_epochs(rows.length),
    }


def _grid(values: Values) -> dict[str, Any]:
    """A flag with several values becomes an axis."""
    takes_momentum = any(o in ("momentum", "nesterov") or ":" in o for o in values["optimizer"])
    if values["momentum"] and not takes_momentum:
        raise UsageError("--momentum does nothing here. Add --optimizer=momentum or nesterov.")
    if values["init_scale"] != (1.0,) and values["init"] == "zeros":
        raise UsageError("--init_scale does nothing to a start at zero. Add --init=random.")
    found = {name: _axis(values[name]) for name in _NUMBERS if values[name]}
    if values["momentum"]:  # optax's sgd and rmsprop take a momentum, but the flag is not for them.
        found |= {f"{o}__momentum": None for o in values["optimizer"] if o in ("sgd", "rmsprop")}
    found |= {name: _axis(_named(values[name])) for name in ("method", "optimizer", "schedule")}
    found["model"] = _axis(_perceptrons(values) | _named(values["model"]))
    return found | {"keep": values["keep_weights"], "order": values["order"]}


def _filled(values: Values, **usual: Any) -> Values:
    return values | {name: value for name, value in usual.items() if values[name] in (None, ())}


def _source(text: str) -> Any:
    """A file, a built-in name, or what the user's code gives."""
    source = code.resolve(text)
    with naming(text):
        return source() if callable(source) else source


def _named(references: tuple[str, ...]) -> dict[str, Any]:
    labels = [code.label(text) for text in references]
    if len(set(labels)) < len(labels):
        raise UsageError(f"Two of {', '.join(references)} have one name. Rename one.")
    return dict(zip(labels, map(code.resolve, references), strict=True))


def _axis(values: Any) -> Any:
    """Several values as an axis, and one as it is. Code of the user's own keeps its name."""
    if not isinstance(values, dict):
        return list(values) if len(values) > 1 else values[0]
    [(name, first), *others] = values.items()
    is_perceptron = type(first) is Perceptron and name == hidden_label(first)
    return first if (is_perceptron or isinstance(first, str)) and not others else values


def _perceptrons(values: Values) -> dict[str, Perceptron]:
    start = values["init"] or ("random" if values["init_scale"] != (1.0,) else None)
    if start not in (None, "zeros", "random"):
        start = tuple(float(number) for number in start.split(","))
    own = {"parametrisation": values["parametrisation"], "layer_rates": values["layer_rates"]}
    models = {}
    for hidden, activation in itertools.product(values["hidden"], values["activation"]):
        choose("activation", activation, ACTIVATIONS)
        if hidden == "0":
            models[hidden] = Perceptron(start=start, **own)
        else:
            name = f"{hidden} {activation}" if len(values["activation"]) > 1 else hidden
            models[name] = Perceptron(tuple(map(int, hidden.split("x"))), activation, start, **own)
    return models
