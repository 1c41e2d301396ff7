"""The perceptron and its loss functions in JAX.

Importing this package changes no JAX setting, and imports JAX only when a name needs it.
"""

import importlib
from typing import TYPE_CHECKING, Any

from perceptron_jax.errors import SweepWarning, UsageError
from perceptron_jax.names import STATUSES
from perceptron_jax.runtime import use_all_cores

if TYPE_CHECKING:
    from perceptron_jax.api.run import run_sweep
    from perceptron_jax.api.runs import Runs
    from perceptron_jax.api.store.loading import load
    from perceptron_jax.api.trace import trace_updates
    from perceptron_jax.core.adapters import from_equinox, from_flax
    from perceptron_jax.core.algorithm import Algorithm, train
    from perceptron_jax.core.losses import LOSSES, Loss
    from perceptron_jax.core.models import Model, Perceptron, dense
    from perceptron_jax.core.objective import Objective, descent
    from perceptron_jax.core.optimizers import OPTIMIZERS, SCHEDULES
    from perceptron_jax.core.params import Stateful
    from perceptron_jax.core.probes import PROBES
    from perceptron_jax.core.supervised import supervised
    from perceptron_jax.core.trick import trick

__version__ = "0.4.0"

_HOMES = {
    "core.algorithm": ("Algorithm", "train"),
    "core.objective": ("Objective", "descent"),
    "core.params": ("Stateful",),
    "core.supervised": ("supervised",),
    "core.trick": ("trick",),
    "core.adapters": ("from_equinox", "from_flax"),
    "core.losses": ("LOSSES", "Loss"),
    "core.models": ("Model", "Perceptron", "dense"),
    "core.optimizers": ("OPTIMIZERS", "SCHEDULES"),
    "core.probes": ("PROBES",),
    "api.run": ("run_sweep",),
    "api.runs": ("Runs",),
    "api.store.loading": ("load",),
    "api.trace": ("trace_updates",),
}

__all__ = [
    "LOSSES",
    "OPTIMIZERS",
    "PROBES",
    "SCHEDULES",
    "STATUSES",
    "Algorithm",
    "Loss",
    "Model",
    "Objective",
    "Perceptron",
    "Runs",
    "Stateful",
    "SweepWarning",
    "UsageError",
    "dense",
    "descent",
    "from_equinox",
    "from_flax",
    "load",
    "run_sweep",
    "supervised",
    "trace_updates",
    "train",
    "trick",
    "use_all_cores",
]


def __getattr__(name: str) -> Any:
    if name == "data":
        return importlib.import_module(f"{__name__}.data")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    """The names that are imported lazily too, so that `dir`, `help` and completion show them."""
    return sorted({*globals(), *__all__, "data"})
