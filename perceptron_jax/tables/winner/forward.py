"""A model as a function of saved weights and rows. JAX is imported only when it is called."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from perceptron_jax.results.groups import nest

if TYPE_CHECKING:
    from perceptron_jax.engine.tracing import Traced

Weights = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Forward:
    """The user's model as it was traced, from the leaves of its weights and one row to scores."""

    apply: "Traced"
    dtype: str

    def __call__(self, weights: Weights, x: np.ndarray) -> np.ndarray:
        from perceptron_jax.engine.precision import precision

        with precision(self.dtype):
            return np.asarray(
                _over_rows(self.apply)(*_rounded(list(weights.values()), x, self.dtype))
            )

    @classmethod
    def of(cls, apply: Any, params: Any, example: Any, dtype: str) -> "Forward":
        """Trace `apply(params, x)` on the shapes of the parameters and of one example."""
        import jax

        from perceptron_jax.engine.keys import from_raw, to_raw
        from perceptron_jax.engine.precision import precision
        from perceptron_jax.engine.tracing import trace

        with precision(dtype):
            leaves, structure = jax.tree.flatten(jax.eval_shape(to_raw, params))
            traced = trace(
                lambda flat, x: apply(from_raw(jax.tree.unflatten(structure, flat)), x),
                leaves,
                example,
            )
        return cls(traced, dtype)


class ShippedForward:
    """A shipped model, from its `name` and fields as `model.json` holds them.

    It is traced when it is first called. A trace cannot be pickled, so a copy makes its own.
    """

    def __init__(self, description: dict[str, Any]) -> None:
        self._description = description
        self._forward: Forward | None = None

    def __call__(self, weights: Weights, x: np.ndarray) -> np.ndarray:
        if self._forward is None:
            fields = dict(self._description)
            name = fields.pop("name")
            model = shipped_models()[name](**fields)
            dtype = "float64" if name == "perceptron" else "float32"
            leaves, example = _rounded(list(weights.values()), x[0].astype(float), dtype)

            def apply(leaves: list[Any], x: Any) -> Any:
                return model.apply(nest(dict(zip(weights, leaves, strict=True))), x)

            self._forward = Forward.of(apply, leaves, example, dtype)
        return self._forward(weights, x)

    def __reduce__(self) -> tuple[Any, ...]:
        return ShippedForward, (self._description,)


def shipped_models() -> dict[str, Any]:
    from perceptron_jax.core.models import Perceptron
    from perceptron_jax.tables.network import Tabular

    return {model.saved_as: model for model in (Perceptron, Tabular)}


def _rounded(leaves: list[np.ndarray], x: np.ndarray, dtype: str) -> tuple[list[Any], Any]:
    x, *leaves = (a.astype(dtype) if a.dtype.kind == "f" else a for a in (x, *leaves))
    return leaves, x


@functools.lru_cache(maxsize=16)
def _over_rows(apply: "Traced") -> Any:
    import jax

    return jax.jit(jax.vmap(lambda leaves, x: apply(leaves, x), in_axes=(None, 0)))
