"""The first stage of a sweep: from the `x` and `y` of a call to a `Design`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from perceptron_jax.core.batches import draw_sample
from perceptron_jax.core.params import is_float
from perceptron_jax.engine.contract import Batch
from perceptron_jax.engine.precision import precision
from perceptron_jax.engine.tracing import Traced, afresh, trace
from perceptron_jax.errors import UsageError, naming
from perceptron_jax.learners.learner import key_shape
from perceptron_jax.sweep import examples
from perceptron_jax.sweep.design import Design, Draw
from perceptron_jax.sweep.examples import FrameReader
from perceptron_jax.sweep.model_design import ModelDesign
from perceptron_jax.sweep.options import Options
from perceptron_jax.sweep.settings import read_choices
from perceptron_jax.sweep.tree_design import TreeDesign
from perceptron_jax.sweep.variants import Designs

# Drawn data is measured on a sample of so many examples, which tells an error rate of 10% to within
# a twentieth of itself. Large examples get fewer, down to the least, to stay within the numbers.
SAMPLE_ROWS, _LEAST_SAMPLE_ROWS, _SAMPLE_NUMBERS = 4096, 256, 2**24


def prepare(x: Any, y: Any, options: Options, reader: FrameReader) -> Designs:
    """Check and divide the rows. Drawn data has a design for each setting of its draws."""
    if options.draw is None:
        design = _stored(x, y, options, reader)
        return lambda settings: design
    if y is not None:
        raise UsageError("A function that draws the data gives y too, so leave y out.")
    return functools.cache(functools.partial(_drawn, options, reader))


def _stored(x: Any, y: Any, options: Options, reader: FrameReader) -> Design:
    if options.kind == "method":
        return ModelDesign.make(examples.read(x, y, options, reader), options)
    return TreeDesign.make(x, y, options)


def _drawn(options: Options, reader: FrameReader, settings: tuple[tuple[str, Any], ...]) -> Design:
    """A sample as the rows, with the draws beside it. Their floats are traced."""
    numbers = {name: np.asarray(v, options.dtype) for name, v in settings if type(v) is float}

    def example(key: Array, numbers: dict[str, Any]) -> Any:
        assert options.draw is not None
        drawn = jax.tree.map(jnp.asarray, options.draw(key, **dict(settings) | numbers))
        return jax.tree.map(lambda a: a.astype(options.dtype) if is_float(a) else a, drawn)

    with precision(options.dtype):
        with afresh(), naming("The function that draws an example"):
            traced = trace(example, key_shape(), numbers)
        if not traced.depends_on(0):
            raise UsageError(
                "The function that draws an example ignores its key, so all its draws would be "
                "one and the same. Draw with jax.random, not with NumPy."
            )
        sample = jax.device_get(_sampler(traced, _sample_rows(traced, options))(numbers))
        if options.kind != "method":
            design = _stored(sample, None, options, reader)
        elif isinstance(sample, tuple | list) and [*map(np.ndim, sample)][1:] in ([1], [2]):
            design = _stored(sample[0], sample[1], options.but(datasets=False), reader)
        else:
            raise UsageError("For a model, the function must draw one example as a pair (x, y).")
        as_batch = trace(functools.partial(_as_batch, design, traced), key_shape(), numbers)
    return dataclasses.replace(design, draw=Draw(as_batch, numbers))


def _sample_rows(example: Traced, options: Options) -> int:
    size = sum(leaf.size for leaf in jax.tree.leaves(example.result))
    largest_batch = max(max(read_choices(g)["batch_size"].values) for g in options.each_grid)
    return max(min(SAMPLE_ROWS, _SAMPLE_NUMBERS // max(size, 1)), _LEAST_SAMPLE_ROWS, largest_batch)


@functools.lru_cache(maxsize=16)
def _sampler(example: Traced, rows: int) -> Callable[[dict[str, Any]], Any]:
    return jax.jit(lambda numbers: draw_sample(lambda key: example(key, numbers), rows))


def _as_batch(design: Design, example: Traced, key: Array, numbers: dict[str, Any]) -> Batch:
    """One fresh example in the form that the design gave to those of its sample."""
    drawn, weight = example(key, numbers), jnp.ones((), float)
    if isinstance(design, ModelDesign):
        x, y = drawn
        if len(labels := design.examples.labels):
            # A label that the sample lacks has no output. It makes the run diverge, and so show.
            is_own = y[..., None] == np.expand_dims(labels, tuple(range(y.ndim)))
            y, weight = is_own.argmax(-1), jnp.where(is_own.any(-1).all(), weight, jnp.nan)
        drawn = x, y
    else:
        drawn = drawn, None
    x, y = jax.tree.map(lambda array, like: array.astype(like.dtype), drawn, design.example)
    return Batch(x, y, weight)
