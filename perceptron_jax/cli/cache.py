"""The command's cache of compiled programs, in a folder that only this user can touch.

JAX's own cache is asked only once a function has been traced and lowered, which takes about as
long as compiling it. So a program made of this package's code alone is also kept under a digest
of what it was made from.
"""

import contextlib
import functools
import logging
import os
import pickle
import platform
import re
import tempfile
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import psutil
from jax.experimental import serialize_executable

from perceptron_jax.cli import code
from perceptron_jax.engine import program

_CACHE_BYTES = 2**30
_MOST_PROGRAMS = 256


def use(is_own_process: bool) -> None:
    """Turn the cache on. In another program's process, any of our code may have been patched."""
    own = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "perceptron_jax"
    if given := jax.config.values["jax_compilation_cache_dir"]:
        _use_jax_cache(Path(given))
    elif _is_private(own):
        jax.config.update("jax_compilation_cache_dir", str(own))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        _use_jax_cache(own)
        if is_own_process and _is_private(own / "programs"):
            program.recall = functools.partial(_recall, own / "programs")


def _is_private(folder: Path) -> bool:
    """Make it so, since what it holds is run."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if os.name == "posix" and folder.stat().st_uid != os.getuid():
            return False
        folder.chmod(0o700)
    except OSError:
        return False
    return True


def _use_jax_cache(folder: Path) -> None:
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    logging.getLogger("filelock").setLevel(logging.ERROR)
    show = warnings.showwarning

    def repair(message: Any, *rest: Any) -> None:
        """A kill or a full disk can cut an entry short, and JAX would never replace it."""
        found = re.match(
            r"Error \w+ing persistent compilation cache entry for '(\w+)'", str(message)
        )
        if not found:
            return show(message, *rest)
        for entry in folder.glob(f"{found[1]}-*"):
            entry.unlink(missing_ok=True)

    warnings.filterwarnings("always", r"Error \w+ing persistent compilation cache")
    warnings.showwarning = repair  # type: ignore[assignment]


def _recall(folder: Path, build: Callable[[], list[Any]], *recipe: Any) -> list[Any]:
    """`program.recall`. An entry that cannot be read, or written, is as good as none."""
    from perceptron_jax.sweep.store.fingerprint import fingerprint

    if code.LOADED or jax.process_count() > 1 or jax.default_backend() != "cpu":
        return build()
    path = folder / fingerprint(recipe, _surroundings())
    with contextlib.suppress(Exception):
        entries = pickle.loads(zlib.decompress(path.read_bytes()))  # zlib checks its own sum.
        path.touch()
        load = serialize_executable.deserialize_and_load
        return [
            load(data, takes, gives, "cpu", jax.devices()[:n]) for data, takes, gives, n in entries
        ]
    built = build()
    with contextlib.suppress(Exception):
        _keep(path, built)
    return built


def _keep(path: Path, programs: list[Any]) -> None:
    # A file edited since this process began may differ from the code that is running.
    began, package = psutil.Process().create_time() - 1, Path(__file__).parents[1]
    if any(source.stat().st_mtime >= began for source in package.rglob("*.py")):
        return
    entries = [
        (*serialize_executable.serialize(each), len(each.runtime_executable().local_devices()))
        for each in programs
    ]
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(zlib.compress(pickle.dumps(entries), 1))
    Path(draft.name).replace(path)
    for old in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-_MOST_PROGRAMS]:
        old.unlink()


def _surroundings() -> Any:
    """All else that machine code depends on. A home folder may be shared by unlike machines."""
    import chex
    import jaxlib
    import numpy
    import optax

    versions = [library.__version__ for library in (jax, jaxlib, optax, chex, numpy)]
    machine = platform.node(), numpy._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    settings = repr(jax.config.values), os.environ.get("XLA_FLAGS"), platform.python_version()
    return versions, machine, settings
