"""The user's own code, named in a flag as `file.py:name` or `module:name`."""

import ast
import functools
import importlib
import re
import sys
import textwrap
import types
from pathlib import Path
from typing import Any

import perceptron_jax
from perceptron_jax.errors import UsageError, naming
from perceptron_jax.names import user_path

_REFERENCE = re.compile(r"(?P<place>.+\.py|[^\W\d][\w.]*):(?P<name>[^\W\d][\w.]*)")
_NEXT_LINE_OF_HELP = "\n" + " " * 27


def is_reference(text: str) -> bool:
    return _REFERENCE.fullmatch(text) is not None and not Path(text).exists()


def label(text: str) -> str:
    return text.rpartition(":")[2]


def file_of(text: str) -> Path | None:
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
            sys.path.append("")  # As under `python -m`, the working directory holds modules.
        module = (
            importlib.import_module(place)
            if file is None
            else _run(file.resolve(), file.read_bytes())
        )
        return functools.reduce(getattr, name.split("."), module)


@functools.cache
def _run(file: Path, source: bytes) -> types.ModuleType:
    """From its source, never from bytecode, which an edit within the same second leaves stale."""
    module = types.ModuleType(f"own_{file.stem}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    exec(compile(source, file, "exec"), vars(module))
    return module


def names_in(module: str, table: str) -> str:
    """The keys of a table in `core/`, read from its source so that help need not wait for JAX."""
    source = Path(perceptron_jax.__file__).with_name("core") / f"{module}.py"
    for node in ast.parse(source.read_bytes()).body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Dict(keys)) | ast.AnnAssign(
                ast.Name(name), _, ast.Dict(keys)
            ) if name == table:
                names = ", ".join(str(key.value) for key in keys if isinstance(key, ast.Constant))
                return _NEXT_LINE_OF_HELP.join(textwrap.wrap(names, 72))
    raise LookupError(table)
