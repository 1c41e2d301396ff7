"""Telling the default network, for each fold, how to go on where that fold's rows end.

A network learns nothing of rows beyond those that it saw, and its clipped inputs hide how far into
a long tail a number lies. There it follows the slopes of the solved layer; see `network.py`.
"""

from collections.abc import Sequence

import numpy as np

from perceptron_jax.engine.data import training_rows
from perceptron_jax.results.groups import Group
from perceptron_jax.sweep.design import Arranged
from perceptron_jax.sweep.variants import Variant
from perceptron_jax.tables.network import GIVEN, Tabular


def solved_layer_for(network: Variant, variants: Sequence[Variant]) -> int | None:
    """The number of the variant whose slopes this one follows, if it is a network that does."""
    # Only a network that keeps its best epoch is primed. Any other is refitted, and a refit has no
    # solved layer beside it.
    is_default = (network.keep, network.scale) == ("best", "robust")
    if not (is_default and "slope" in network.learner.params):
        return None
    for number, other in enumerate(variants):
        has_same_loss = other.learner.parts.losses == network.learner.parts.losses
        if other.is_exact and has_same_loss and other.train_size == network.train_size:
            return number
    return None


def blank(network: Variant, folds: int) -> dict[str, np.ndarray]:
    """Arrays in the shapes that `of_folds` gives, from which a program can be compiled."""
    params = network.learner.params
    return {name: np.zeros((folds, *params[name].shape), params[name].dtype) for name in GIVEN}


def of_folds(
    network: Variant, own: Arranged, layer: Group, layers: Arranged
) -> dict[str, np.ndarray]:
    """Each fold's values of the network's `GIVEN` parameters.

    Args:
        network: the variant that is about to train.
        own: its rows, and the preprocessing of each fold.
        layer: the runs of the solved layer. The penalty with the least held-out loss is used.
        layers: that layer's rows and preprocessing.
    """
    model = network.learner.parts.model
    assert isinstance(model, Tabular)
    data, numeric, found = own.data, np.array(model.numeric), blank(network, len(own.preprocessing))
    losses = layer.arrays.get("val_loss", layer.arrays["train_loss"]).mean((1, 2, 3))
    weights = layer.arrays["params/0/w"][np.nan_to_num(losses, nan=np.inf).argmin(), 0]
    # One layer for each seed and fold. If all seeds train on the same rows, only the first is read.
    weights = weights.reshape(-1, *weights.shape[2:])
    for fold, rows in enumerate(training_rows(data)):
        mine, theirs = own.preprocessing[fold], layers.preprocessing[fold]
        assert mine.features is not None
        stretch = 1 if theirs.features is None else theirs.features.scale[numeric]
        scaling = type(mine.features)(*(array[numeric] for array in mine.features))
        in_own_units = weights[fold][:, numeric] * stretch / theirs.target_scale
        slope = (
            in_own_units * mine.target_scale / np.where(scaling.scale > 0, scaling.scale, np.inf)
        )
        numbers = scaling.apply(data.x[np.ix_(rows, numeric)])
        found["low"][fold], found["high"][fold] = numbers.min(0), numbers.max(0)
        found["slope"][fold] = slope
    return found
