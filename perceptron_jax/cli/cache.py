"""The command's cache of compiled programs, in a folder that only this user can touch.

JAX's own cache is asked only once a function has been traced and lowered, which takes about half as
long as compiling it. So where all the code is this package's, a program is kept under a digest of
its recipe instead. A process uses one cache alone: a program that came from JAX's cache loses its
machine code if it is serialised again.
"""

import contextlib
import functools
import logging
import os
import pickle
import platform
import re
import sys
import tempfile
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chex
import jax
import jaxlib
import numpy as np
import optax
import psutil
from jax.experimental import serialize_executable
from jax.experimental.compilation_cache import compilation_cache

from perceptron_jax.engine import program
from perceptron_jax.sweep.store.fingerprint import fingerprint

_PACKAGE = Path(__file__).parents[1]
_CACHE_BYTES = 2**30
_MOST_PROGRAMS = 256


def use(by_recipe: bool) -> None:
    """Turn a cache on. `by_recipe` says that none of the user's own code will be compiled."""
    own = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "perceptron_jax"
    # If another program has called the command, it may have patched any of our code.
    script = Path(sys.argv[0])
    by_recipe &= script.stem == "perceptron-jax" or script == _PACKAGE / "__main__.py"
    by_recipe &= jax.process_count() == 1 and jax.default_backend() == "cpu"
    if given := jax.config.values["jax_compilation_cache_dir"]:
        _use_jax_cache(Path(given))
    elif not _is_private(own):
        return
    elif by_recipe and _is_private(own / "programs"):
        program.recall = functools.partial(_recall, own / "programs")
    else:
        compilation_cache.set_cache_dir(str(own))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        compilation_cache.reset_cache()  # The user's code may have compiled something already.
        _use_jax_cache(own)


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
    began = psutil.Process().create_time() - 1
    if any(source.stat().st_mtime >= began for source in _PACKAGE.rglob("*.py")):
        return
    if any("lapack_" in each.as_text() for each in programs):  # Only lowering loads that library.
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
    versions = [library.__version__ for library in (jax, jaxlib, optax, chex, np)]
    machine = platform.node(), np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    settings = repr(jax.config.values), os.environ.get("XLA_FLAGS"), platform.python_version()
    return versions, machine, settings
