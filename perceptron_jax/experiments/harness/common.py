"""Configs, data and models that several experiments use."""

import functools
import tomllib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

import perceptron_jax as pj
from perceptron_jax.data import load
from perceptron_jax.experiments.harness import Config
from perceptron_jax.shipped import configs_folder


def read_config(name: str, **changes: Any) -> Config:
    """An experiment's TOML file, with its keys as attributes."""
    path = configs_folder() / "experiments" / f"{name}.toml"
    return Config(**tomllib.loads(path.read_text(encoding="utf-8")) | changes)


def two_classes(name: str) -> tuple[NDArray, NDArray]:
    """A built-in table's features, and its labels as ±1."""
    data = load(name, dtype="float64")
    return data.x, 2 * data.y - 1


def layers(params: Any) -> list[NDArray]:
    """A `Perceptron`'s layers as [..., outputs, inputs + 1]: the weights, then the bias."""
    return [np.concatenate([layer["w"], layer["b"][..., None]], axis=-1) for layer in params]


def scorer(*layers: ArrayLike) -> Callable[[NDArray], Array]:
    """The tanh `Perceptron` with such layers, from points [n, inputs] to scores [n, outputs]."""
    params = [{"w": a[:, :-1], "b": a[:, -1]} for a in map(np.atleast_2d, layers)]
    model = pj.Perceptron(tuple(len(layer["b"]) for layer in params[:-1]), "tanh")
    return functools.partial(_scores, model, params)


@functools.partial(jax.jit, static_argnums=0)
def _scores(model: pj.Perceptron, params: Any, points: Array) -> Array:
    return jax.vmap(model.apply, (None, 0))(params, points)


def log_grid(span: dict[str, Any]) -> NDArray:
    """A config's `{ low, high, count }` as values evenly spaced in their logarithm."""
    return np.geomspace(span["low"], span["high"], span["count"])
