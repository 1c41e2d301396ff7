"""What made a results folder. It names no host and no user."""

import importlib.metadata
import json
import platform
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import perceptron_jax


def versions() -> dict[str, str]:
    """Of the packages that the numbers depend on."""
    found = {name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "optax", "numpy")}
    return {"perceptron_jax": perceptron_jax.__version__, **found}


def describe(
    devices: Sequence[Any], summary: dict[str, Any], seconds: dict[str, float]
) -> dict[str, Any]:
    return {
        "versions": {**versions(), "python": platform.python_version()},
        "commit": _commit(),
        "device": {
            "platform": devices[0].platform,
            "kind": devices[0].device_kind,
            "count": len(devices),
            "processes": len({device.process_index for device in devices}),
            "machine": platform.machine(),
        },
        "precision": {"dtype": summary["sweep"]["shared"]["dtype"], "matmul": "highest"},
        "data_sha256": summary["data"]["sha256"],
        "own_code": summary["sweep"]["code"],
        "seconds": {stage: round(time, 3) for stage, time in seconds.items()},
    }


def _commit() -> str | None:
    """The checkout's commit, or the one that pip installed; None for a plain wheel."""
    root = Path(perceptron_jax.__file__).parent.parent
    try:
        if (root / ".git").exists():
            command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40"]
            return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
        origin = importlib.metadata.distribution("perceptron-jax").read_text("direct_url.json")
    except (OSError, importlib.metadata.PackageNotFoundError):
        return None
    return json.loads(origin or "{}").get("vcs_info", {}).get("commit_id")
