"""Saving a sweep as it goes, so that the same command can resume it."""

import io
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from perceptron_jax.engine import tuning
from perceptron_jax.engine.devices import Devices


class Checkpointer:
    """Named lists of arrays in a folder. A sweep that ends within a second writes nothing.

    Each file appears whole or not at all. With several hosts only the first has a folder, and
    it passes on what it reads.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._waiting: dict[str, list[np.ndarray]] = {}
        self._next_write = time.monotonic() + tuning.SECONDS_BETWEEN_CHECKPOINTS

    @property
    def is_due(self) -> bool:
        return self._folder is not None and time.monotonic() >= self._next_write

    def record(self, name: str, fetch: Callable[[], list[np.ndarray]]) -> None:
        """Take the newest arrays of this name, and write what is waiting if it is time."""
        began = time.monotonic()
        arrays = fetch()  # Every host takes part in this.
        if self._folder is None:
            return
        self._waiting[name] = arrays
        if not self.is_due:
            return
        self._folder.mkdir(exist_ok=True)
        for name, arrays in self._waiting.items():
            draft = self._folder / "draft.npz"
            np.savez(draft, *arrays)
            draft.replace(self._folder / f"{name}.npz")
        self._waiting.clear()
        now = time.monotonic()
        affordable = (now - began) / tuning.CHECKPOINT_SHARE_OF_TIME
        self._next_write = now + max(tuning.SECONDS_BETWEEN_CHECKPOINTS, affordable)

    def read(self, name: str, devices: Devices) -> list[np.ndarray] | None:
        """What an earlier process recorded. A file that a power cut damaged counts as absent."""
        path = None if self._folder is None else self._folder / f"{name}.npz"
        content = np.fromfile(path, np.uint8) if path and path.exists() else np.zeros(0, np.uint8)
        size = int(devices.agree(content.size))
        if not size:
            return None
        content = devices.agree(content if content.size else np.zeros(size, np.uint8))
        try:
            with np.lib.npyio.NpzFile(io.BytesIO(content.tobytes())) as arrays:
                return list(arrays.values())
        except zipfile.BadZipFile:
            return None
