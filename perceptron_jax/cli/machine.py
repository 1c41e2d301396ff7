"""Setting up JAX for a command: its devices, and the other hosts that share its work."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from perceptron_jax.errors import UsageError
from perceptron_jax.runtime import use_all_cores

_HEARTBEAT_SECONDS = 20
_MESSAGE_BYTES = 1024


def start(values: dict[str, Any]) -> list[Any]:
    """Configure JAX from a command's flags, and return the devices of all its hosts."""
    import jax

    device = values["device"]
    use_all_cores()
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    _join_hosts(values)
    try:
        devices = jax.devices(None if device == "auto" else device)
    except RuntimeError:
        raise UsageError(
            f"JAX finds no {device.upper()} here. Install the build of JAX for it (for NVIDIA, "
            "this package's cuda extra), or use --device=cpu."
        ) from None
    jax.config.update("jax_default_device", local(devices)[0])
    return devices


def local(devices: Sequence[Any]) -> list[Any]:
    """Those of the devices that belong to this process."""
    import jax

    return [device for device in devices if device.process_index == jax.process_index()]


def describe(devices: Sequence[Any]) -> str:
    hosts = len({device.process_index for device in devices})
    kind = "CPU core" if devices[0].platform == "cpu" else devices[0].device_kind
    return f"{len(devices)} × {kind}" + (f" in {hosts} processes" if hosts > 1 else "")


class Hosts:
    """The processes of a sweep, which all start training or all say why they cannot.

    Each host makes its own checks inside `with Hosts(devices) as hosts`, and trains inside
    `with hosts.together(fingerprint)`. A check can fail on one host alone, as when it lacks memory
    or cannot use the output folder. That host tells the others, which would otherwise wait for it.
    """

    def __init__(self, devices: Sequence[Any]) -> None:
        from perceptron_jax.engine.devices import Devices

        self._devices = Devices(tuple(devices))
        self._are_waiting = self._devices.spans_hosts

    def __enter__(self) -> "Hosts":
        if self._are_waiting and self._devices.platform != "cpu":
            # Measuring the accelerators' memory takes every host. It is done before the checks,
            # because a host that had failed one would never take part.
            with _noticing_deaths():
                self._devices.memory()
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        if self._are_waiting and isinstance(error, Exception):
            with contextlib.suppress(UsageError, ConnectionError):
                self._confer(f"!{error}")

    @contextlib.contextmanager
    def together(self, fingerprint: str) -> Iterator[None]:
        """Check that any other hosts have the same sweep, run the block, and then disconnect."""
        import jax

        if not self._devices.spans_hosts:
            yield
            return
        self._confer(fingerprint)
        with _noticing_deaths():
            yield
        jax.distributed.shutdown()

    def _confer(self, message: str) -> None:
        """Send a message to every host, and raise a UsageError unless all of them can start.

        A host that is ready sends the fingerprint of its sweep. A host that is not sends an
        exclamation mark and then its reason.
        """
        import jax
        import numpy as np

        self._are_waiting = False
        padded = message.encode(errors="replace")[:_MESSAGE_BYTES].ljust(_MESSAGE_BYTES)
        with _noticing_deaths():
            rows = self._devices.gather(np.frombuffer(padded, np.uint8))
        said = [row.tobytes().decode(errors="replace").rstrip() for row in rows]
        reasons = [
            f"Process {n} cannot start. {text[1:]}" for n, text in enumerate(said) if text[0] == "!"
        ]
        if len(set(said)) > 1:
            reasons.append("The processes differ in their flags, data or code. Start them alike.")
        if reasons:
            jax.distributed.shutdown()
            raise UsageError(reasons[0])


@contextlib.contextmanager
def _noticing_deaths() -> Iterator[None]:
    """Turn the errors that JAX raises when another host has died into one ConnectionError."""
    import jax

    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if not re.search("gloo|nccl|coordination|UNAVAILABLE", str(error), re.IGNORECASE):
            raise
        raise ConnectionError(
            "Another process of this sweep has died; it can be resumed"
        ) from error


def _join_hosts(values: dict[str, Any]) -> None:
    """Connect to the other hosts that the flags name. Without such flags, no network is used."""
    import jax

    address, count, number = (
        values.get(name) for name in ("coordinator", "num_processes", "process_id")
    )
    if values.get("slurm"):
        if "SLURM_STEP_NODELIST" not in os.environ:
            raise UsageError("--slurm works only inside a job step. Start the command with srun.")
        options: dict[str, Any] = {"cluster_detection_method": "slurm", **_slurm_gpu()}
    elif (address, count, number) == (None, None, None):
        return
    elif (
        address is None
        or count is None
        or number is None
        or number >= count
        or not re.fullmatch(r".+:\d+", address)
    ):
        raise UsageError(
            "Several hosts need --coordinator=HOST:PORT, --num_processes=N and a --process_id "
            "from 0 to N − 1."
        )
    else:
        options = {"cluster_detection_method": "deactivate", "coordinator_bind_address": address}
    # JAX's preemption service catches SIGTERM, so with it neither `kill` nor `scancel` would stop
    # the sweep.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        address, count, number, heartbeat_timeout_seconds=_HEARTBEAT_SECONDS, **options
    )


def _slurm_gpu() -> dict[str, list[int]]:
    """The option of `jax.distributed.initialize` that gives this Slurm task a GPU that it can see.

    By default JAX takes GPU number SLURM_LOCALID. Under `srun --gpus-per-task` a task sees only its
    own GPUs, numbered from 0, so that number may not exist.
    """
    visible = os.environ.get("CUDA_VISIBLE_DEVICES") or os.environ.get("ROCR_VISIBLE_DEVICES")
    if not visible or "JAX_LOCAL_DEVICE_IDS" in os.environ:
        return {}
    return {"local_device_ids": [int(os.environ.get("SLURM_LOCALID", 0)) % len(visible.split(","))]}
