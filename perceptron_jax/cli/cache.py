"""Turning on JAX's persistent cache of compiled programs, which is keyed by what they compute."""

import logging
import os
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

_CACHE_BYTES = 2**30


def use() -> None:
    """Use the folder that JAX was given, as it is, or else one that only this user can touch."""
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        # By default JAX keeps only programs that took a second to compile, and most here take less.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    own = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "perceptron_jax"
    if jax.config.values["jax_compilation_cache_dir"] or not _make_private(own):
        return
    logging.getLogger("filelock").setLevel(logging.ERROR)
    compilation_cache.set_cache_dir(str(own))
    jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
    compilation_cache.reset_cache()  # The user's code may have compiled something already.


def _make_private(folder: Path) -> bool:
    """Gives whether that worked. The cache holds machine code, so nobody else may write to it."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if os.name == "posix" and folder.stat().st_uid != os.getuid():
            return False
        folder.chmod(0o700)
    except OSError:
        return False
    return True
