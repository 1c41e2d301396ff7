"""Turning on JAX's persistent cache of compiled programs, which is keyed by what they compute."""

import logging
import os
from pathlib import Path

import jax
from jax.experimental.compilation_cache import compilation_cache

from perceptron_jax.locks import locked

_CACHE_BYTES = 2**30


def use() -> None:
    """Turn the cache on.

    If the user has given JAX a cache folder, that folder is used and its size is not limited here.
    Otherwise the cache is a folder that only this user can read or write.
    """
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        # By default JAX keeps only programs that took a second to compile, and most here take less.
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    own = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "perceptron_jax"
    if jax.config.values["jax_compilation_cache_dir"] or not _prepare(own):
        return
    logging.getLogger("filelock").setLevel(logging.ERROR)
    compilation_cache.set_cache_dir(str(own))
    jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
    # JAX decides at its first compilation whether it has a cache. The user's code may have compiled
    # something already, so JAX is made to decide again.
    compilation_cache.reset_cache()


def _prepare(folder: Path) -> bool:
    """Make the folder, and return whether it can hold the cache.

    The cache holds machine code that will be run, so nobody else may write to the folder. Its file
    system must also support locks, which JAX needs to limit the size of the cache.
    """
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if os.name == "posix" and folder.stat().st_uid != os.getuid():
            return False
        folder.chmod(0o700)
        with locked(folder / ".trial.lock", 1) as has_locks:
            return has_locks
    except OSError:
        return False
