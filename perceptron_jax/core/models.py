"""Single-layer and multilayer perceptrons, written for one example.

A model is a pair of pure functions: `init(key, features, outputs)` gives its parameters and
`apply(params, x)` gives raw scores. The output function (step, sigmoid, softmax or linear)
belongs to the loss, because a loss needs the raw score.
"""

import dataclasses
import itertools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from perceptron_jax.core.params import Params
from perceptron_jax.errors import UsageError, choose

Layer = dict[str, Array]

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
    "sigmoid": jax.nn.sigmoid,
}
PARAMETRISATIONS = ("glorot", "standard", "mup")


class ModelLike(Protocol):
    """What the engine asks of a model. It must be hashable, since it keys a compilation."""

    @property
    def init(self) -> Callable[..., Params]: ...

    @property
    def apply(self) -> Callable[..., Array]: ...


class Model(NamedTuple):
    """Your own model. Penalties spare the parameters named `b` or `bias`.

    Attributes:
        init: `(key, features, outputs) -> params`; `features` counts the numbers in one example.
        apply: `(params, x) -> scores` for one example. If it has a parameter `key`, that is a
            fresh key for each example and step, and None when the model is measured.
        transposed: its matrices are [outputs, inputs], as for `dense`. Muon needs to know.
        for_example: gives the model to use in this one's place, from the shape and type of one
            example. It is for a model that must know more of the data than `features`.
        apply_batch: for a model with state, whose `init` gives `Stateful` parameters:
            `(params, x, key) -> (scores, state)` on a whole batch. It trains, and `apply` measures.

    Examples:
        >>> import jax.numpy as jnp, perceptron_jax as pj
        >>> model = pj.Model(
        ...     init=lambda key, features, outputs: {"w": jnp.zeros((outputs, features))},
        ...     apply=lambda params, x: params["w"] @ x,
        ... )
        >>> pj.run_sweep([[-1.0], [1.0]], [0, 1], model=model).status.tolist()
        ['separated']
    """

    init: Callable[..., Params]
    apply: Callable[..., Array]
    transposed: bool = False
    for_example: "Callable[[jax.ShapeDtypeStruct], Model] | None" = None
    apply_batch: Callable[..., tuple[Array, Any]] | None = None


def saved_name(model: Any) -> str | None:
    """The name by which a results folder knows a shipped model. A user's subclass has none."""
    return vars(type(model)).get("saved_as")


def specialised(model: ModelLike, example: jax.ShapeDtypeStruct) -> ModelLike:
    """The model that is trained on examples of this shape and type."""
    for_example = getattr(model, "for_example", None)
    return model if for_example is None else for_example(example)


def dense(layer: Layer, x: Float[Array, " inputs"]) -> Float[Array, " outputs"]:
    """One layer on one example: w·x + b.

    Args:
        layer: a dict with `w` as [outputs, inputs], and `b` as [outputs] if it has a bias.
        x: one example.

    Returns:
        A score for each output.

    Examples:
        >>> import jax.numpy as jnp, perceptron_jax as pj
        >>> pj.dense({"w": jnp.array([[2.0, 1.0]]), "b": jnp.array([-2.0])}, jnp.ones(2)).tolist()
        [1.0]
    """
    chex.assert_shape(x, layer["w"].shape[1:])
    product = layer["w"] @ x
    return product + layer["b"] if "b" in layer else product


@dataclasses.dataclass(frozen=True)
class Perceptron:
    """A perceptron with the given hidden widths; with none it is a single layer.

    Attributes:
        hidden: the width of each hidden layer.
        activation: a name in `ACTIVATIONS`, applied to the hidden layers.
        start: "zeros"; "random", uniform weights and zero biases; or a single layer's weights
            followed by its bias. By default a single layer starts at zero and a network at random.
        bias: whether the layers have a bias.
        layer_rates: a factor on the learning rate for each layer, the output layer last.
        parametrisation: "glorot"; "standard", whose random weights have variance 1 / fan in; or
            "mup", the maximal-update parametrisation (Yang et al. 2022), under which the best
            rate of SGD or Adam holds as the hidden layers widen.
        base_width: the width at which "mup" equals "standard".

    Examples:
        >>> import jax, jax.numpy as jnp, perceptron_jax as pj
        >>> model = pj.Perceptron(hidden=(8,))
        >>> params = model.init(jax.random.key(0), features=2, outputs=1)
        >>> [layer["w"].shape for layer in params], model.apply(params, jnp.ones(2)).shape
        ([(8, 2), (1, 8)], (1,))
    """

    hidden: tuple[int, ...] = ()
    activation: str = "tanh"
    start: str | tuple[float, ...] | None = None
    bias: bool = True
    layer_rates: tuple[float, ...] = ()
    parametrisation: str = "glorot"
    base_width: int = 64

    transposed: ClassVar[bool] = True
    saved_as: ClassVar[str] = "perceptron"

    def __post_init__(self) -> None:
        start = self.start if self.start is not None else "random" if self.hidden else "zeros"
        object.__setattr__(self, "start", start if isinstance(start, str) else tuple(start))
        object.__setattr__(self, "hidden", tuple(np.atleast_1d(self.hidden).tolist()))
        object.__setattr__(self, "layer_rates", tuple(self.layer_rates))
        choose("parametrisation", self.parametrisation, dict.fromkeys(PARAMETRISATIONS))
        if len(self.layer_rates) not in (0, len(self.hidden) + 1):
            raise UsageError(f"layer_rates needs {len(self.hidden) + 1} factors, one a layer.")
        choose("activation", self.activation, ACTIVATIONS)
        if isinstance(start, str):
            choose("init", start, dict.fromkeys(("zeros", "random")))
        if min(self.hidden, default=1) < 1:
            raise UsageError(f"Hidden widths must be at least 1, not {self.hidden}.")
        if self.hidden and start != "random":
            raise UsageError(
                "Hidden layers need a random start: from zeros their units never differ, and "
                "given weights describe a single layer. Use init=random, or no hidden layer."
            )

    def init(self, key: Array, features: int, outputs: int) -> list[Layer]:
        sizes = list(itertools.pairwise((features, *self.hidden, outputs)))
        if self.start == "random":
            weights = _uniform(key, sizes, self._variances(sizes))
        else:
            weights = [jnp.zeros((outputs, features))]
        biases = [jnp.zeros(fan_out) for _, fan_out in sizes]
        if isinstance(self.start, tuple):
            if outputs != 1 or len(self.start) != features + self.bias:
                raise UsageError(
                    f"init gives {len(self.start)} numbers, but this layer has {outputs} output(s) "
                    f"and {features} feature(s). It suits one output: each weight, then the bias."
                )
            given = jnp.array(self.start, float)
            weights, biases = [given[None, :features]], [given[features:]]
        return [
            {"w": w, "b": b} if self.bias else {"w": w}
            for w, b in zip(weights, biases, strict=True)
        ]

    def apply(self, params: list[Layer], x: Array) -> Float[Array, " outputs"]:
        x = x.reshape(-1)
        for layer in params[:-1]:
            x = ACTIVATIONS[self.activation](dense(layer, x))
        return dense(params[-1], x)

    @property
    def scales_by_layer(self) -> bool:
        return bool(self.layer_rates) or self.parametrisation == "mup"

    def scale_by_layer(self, inner: optax.GradientTransformation) -> optax.GradientTransformation:
        """An optimizer with this model's rate for each layer.

        Under "mup", a layer's gradient is multiplied by the growth of its fan out, which Adam
        ignores and SGD needs, and the update of its weights is divided by that of its fan in.
        """
        growth = self._growth()
        rates = self.layer_rates or (1.0,) * (len(self.hidden) + 1)
        before = [{"w": m, "b": m} for m in growth[1:]]
        after = [{"w": rate / m, "b": rate} for rate, m in zip(rates, growth[:-1], strict=True)]
        return optax.chain(_scale_layers(before), inner, _scale_layers(after))

    def _growth(self) -> list[float]:
        """Under "mup", how many times the base width each layer of units is."""
        is_mup = self.parametrisation == "mup"
        return [1.0, *(width / self.base_width if is_mup else 1.0 for width in self.hidden), 1.0]

    def _variances(self, sizes: list[tuple[int, int]]) -> list[float]:
        if self.parametrisation == "glorot":  # Glorot and Bengio (2010)
            return [2 / (fan_in + fan_out) for fan_in, fan_out in sizes]
        *lower, last = (1 / fan_in for fan_in, _ in sizes)
        return [*lower, last / self._growth()[-2]]


def _scale_layers(factors: list[dict[str, float]]) -> optax.GradientTransformation:
    return optax.stateless(
        lambda updates, _: [
            {name: factor[name] * update for name, update in layer.items()}
            for factor, layer in zip(factors, updates, strict=True)
        ]
    )


def _uniform(key: Array, sizes: list[tuple[int, int]], variances: list[float]) -> list[Array]:
    """Each layer's weights, uniform about zero with the given variance.

    One float32 draw serves every layer: each draw costs a tenth of a second to compile, and
    a seed then starts from the same weights in either precision.
    """
    counts = [fan_in * fan_out for fan_in, fan_out in sizes]
    draws = jax.random.uniform(key, (sum(counts),), jnp.float32, -1, 1)
    parts = jnp.split(draws, np.cumsum(counts)[:-1])
    return [
        part.reshape(fan_out, fan_in) * (3 * variance) ** 0.5
        for part, (fan_in, fan_out), variance in zip(parts, sizes, variances, strict=True)
    ]


def step(score: Array) -> Array:
    """The perceptron's output: 1 where the score is at least 0, else 0."""
    return (score >= 0).astype(score.dtype)


def linear(score: Array) -> Array:
    """The output of regression: the score itself."""
    return score
