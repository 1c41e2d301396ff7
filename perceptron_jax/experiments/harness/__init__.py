"""What the experiments share: their configs, claims and report, and the runner."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from perceptron_jax.experiments.harness.claims import Claim
from perceptron_jax.experiments.harness.sheet import Sheet

__all__ = ["Claims", "Config", "Numbers", "Sheet"]

Config = SimpleNamespace
Numbers = dict[str, Any]  # arrays by name, or values that NumPy can save as arrays
Claims = Iterator[Claim]
