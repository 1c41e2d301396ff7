"""The user's own code, named in a flag as `file.py:name` or `module:name`."""

import functools
import importlib
import re
import sys
import types
from pathlib import Path
from typing import Any

from perceptron_jax.errors import UsageError, naming
from perceptron_jax.names import user_path

_REFERENCE = re.compile(r"(?P<place>.+\.py|[^\W\d][\w.]*):(?P<name>[^\W\d][\w.]*)")


def is_reference(text: str) -> bool:
    """Whether the text names code. An existing file with a colon in its name is not code."""
    return _REFERENCE.fullmatch(text) is not None and not Path(text).exists()


def label(text: str) -> str:
    """The name after a reference's colon, or the whole of a built-in name."""
    return text.rpartition(":")[2]


def file_of(text: str) -> Path | None:
    """The file in a reference of the form `file.py:name`, and None for any other text."""
    place = text.rpartition(":")[0]
    return user_path(place) if is_reference(text) and place.endswith(".py") else None


def resolve(text: str) -> Any:
    """The object that a reference names. Any other text is a built-in name, and stays as it is."""
    if not is_reference(text):
        return text
    place, _, name = text.rpartition(":")
    file = file_of(text)
    if file is not None and not file.is_file():
        raise UsageError(f"There is no file {place}, which {text} names.")
    with naming(f"Importing {text}"):
        if file is None and "" not in sys.path:
            # `python -m` finds modules in the working directory, and the script should too.
            sys.path.append("")
        module = (
            importlib.import_module(place)
            if file is None
            else _run(file.resolve(), file.read_bytes())
        )
        return functools.reduce(getattr, name.split("."), module)


@functools.cache
def _run(file: Path, source: bytes) -> types.ModuleType:
    """Run a file as a module, once for each version of its source.

    An ordinary import could use cached bytecode, which misses an edit made within the same second.
    """
    module = types.ModuleType(f"own_{file.stem}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    exec(compile(source, file, "exec"), vars(module))
    return module
