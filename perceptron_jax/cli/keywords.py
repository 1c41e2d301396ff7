"""From the flags of `sweep` to the arguments of `run_sweep`, with defaults that suit the data."""

import inspect
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from perceptron_jax import data
from perceptron_jax.cli import code, shared_flags, sweep_flags
from perceptron_jax.cli.command import among
from perceptron_jax.core.batches import count_rows
from perceptron_jax.core.models import ACTIVATIONS, Perceptron
from perceptron_jax.errors import UsageError, choose, naming
from perceptron_jax.sweep.choices import hidden_label, loss_of
from perceptron_jax.tables import defaults

Values = dict[str, Any]

_SAME_NAME = (
    *("epochs", "steps", "eval_every", "stop_early", "dtype", "rank_by"),
    *("scale", "folds", "split", "class_weight", "keep_state", "prune"),
)
_NUMBERS = sweep_flags.numeric_axes()
# Any of these flags asks for the textbook grid in place of the default sweep.
_HOW = (
    *(*_NUMBERS, "activation", "model", "optimizer", "schedule", "set", "order", "init"),
    *("parametrisation", "layer_rates", "keep_weights", "trace", "prune"),
    *("objective", "algorithm", "steps"),
)
# These flags describe a model, so they cannot stand beside --objective or --algorithm.
_OF_A_MODEL = ("method", "model", "hidden", "activation", "init", "parametrisation", "layer_rates")
_USUAL_RATES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
# The default sweep's curves have so many points, since each costs a pass over the table.
_DEFAULT_POINTS = 12


class Rows(NamedTuple):
    """The data as keywords of `run_sweep`, and what the defaults need to know of it."""

    keywords: dict[str, Any]
    length: int
    classes: int
    is_table: bool
    is_toy: bool

    @property
    def is_drawn(self) -> bool:
        return callable(self.keywords["x"])


def read_rows(values: Values) -> Rows:
    tasks = {loss_of(code.resolve(method)).task for method in values["method"]}
    task = values["task"] or next((t for t in ("classification", "regression") if t in tasks), None)
    source = _source(values["data"])
    splits = [name for name in ("validation", "test") if values[f"{name}_data"]]
    others = {name: _source(values[f"{name}_data"]) for name in splits}
    if callable(source):
        if not (values["method"] or _own_kind(values)):
            raise UsageError("Drawn data does not show its task, so give --method.")
        return Rows({"x": source, **others, "task": values["task"]}, 0, 0, False, False)
    if _own_kind(values) and not (isinstance(source, str) or hasattr(source, "columns")):
        # A dict with an `x` holds keywords, as it does for a model. Any other tree is the rows.
        given = source if isinstance(source, Mapping) and "x" in source else {"x": source}
        return Rows({**given, **others}, count_rows(given["x"]), 0, False, False)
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
    is_plain = bool(_own_kind(values)) or rows.is_drawn
    units = "steps" if values["steps"] or (rows.is_drawn and not values["epochs"]) else "epochs"
    values = _filled(
        values,
        scale="standard" if rows.is_table and not (rows.is_toy or by_hand or is_plain) else "none",
        folds=0 if values["trace"] or "validation" in rows.keywords or is_plain else 5,
        **{units: max(values["eval_at"], default=0) or None},
    )
    if is_default:
        own = _default_sweep(values, rows)
        values = _filled(values, **{name: own.pop(name) for name in ("epochs", "seeds", "rank_by")})
        if not values["eval_at"]:
            values = _filled(values, eval_every=-(-values["epochs"] // _DEFAULT_POINTS))
    else:
        usual = _of_own_code(values) if _own_kind(values) else _textbook(values, rows, by_hand)
        values = _filled(values, **_of_any_grid(values, rows) | usual)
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
        "learning_rate": () if is_exact else _USUAL_RATES,
        "init_scale": (1.0,),
        "parametrisation": "glorot",
        "seeds": 1 if is_exact else 16 if rows.is_toy else 3,
    }


def _of_own_code(values: Values) -> Values:
    """An objective is descended over six rates. An algorithm is given only what the flags say."""
    kind = _own_kind(values)
    if given := [name for name in _OF_A_MODEL if values[name]]:
        raise UsageError(f"--{given[0]} describes a model, so it cannot stand beside --{kind}.")
    if kind == "algorithm":
        return {"seeds": 3, "batch_size": (1,)}
    return {"seeds": 3, "optimizer": ("sgd",), "learning_rate": _USUAL_RATES}


def _of_any_grid(values: Values, rows: Rows) -> Values:
    has_epochs = not (values["steps"] or rows.is_drawn)
    return {
        "schedule": ("constant",),
        "batch_size": (1 if values["trace"] or rows.is_drawn else 32,),
        "order": "shuffle",
        "keep_weights": "last",
        "epochs": defaults.textbook_epochs(rows.length) if has_epochs else None,
    }


def _own_kind(values: Values) -> str | None:
    """The flag that stands in place of a model and a method, if one does."""
    return next((name for name in ("objective", "algorithm") if values[name]), None)


def _grid(values: Values) -> dict[str, Any]:
    """A flag with several values becomes an axis."""
    takes_momentum = any(o in ("momentum", "nesterov") or ":" in o for o in values["optimizer"])
    if values["momentum"] and not (takes_momentum or values["algorithm"]):
        raise UsageError("--momentum does nothing here. Add --optimizer=momentum or nesterov.")
    if values["init_scale"] != (1.0,) and values["init"] == "zeros":
        raise UsageError("--init_scale does nothing to a start at zero. Add --init=random.")
    found = {name: _axis(values[name]) for name in _NUMBERS if values[name]}
    if values["momentum"]:  # optax's sgd and rmsprop take a momentum, but the flag is not for them.
        found |= {f"{o}__momentum": None for o in values["optimizer"] if o in ("sgd", "rmsprop")}
    for name in ("method", "objective", "algorithm", "optimizer", "schedule"):
        if values[name]:
            found[name] = _axis(_named(values[name]))
    if not _own_kind(values):
        found["model"] = _axis(_perceptrons(values) | _named(values["model"]))
    return found | {"keep": values["keep_weights"], "order": values["order"]}


def _filled(values: Values, **usual: Any) -> Values:
    return values | {name: value for name, value in usual.items() if values[name] in (None, ())}


def _source(text: str) -> Any:
    """A file, a built-in name, what the user's code gives, or a function that draws an example.

    A function that draws is told from one that loads by its needing an argument, the key.
    """
    source = code.resolve(text)
    with naming(text):
        if not callable(source):
            return source
        parameters = inspect.signature(source).parameters.values()
        takes_key = any(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters)
        return source if takes_key else source()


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
