"""`config.flags`, the flagfile in a results folder that repeats its sweep."""

import csv
import io
from pathlib import Path
from typing import Any

from perceptron_jax.cli import code
from perceptron_jax.cli.sweep_flags import result_flags
from perceptron_jax.cli.values import NAMES, TABLE


def input_files(values: dict[str, Any]) -> list[Path]:
    """The files that a sweep's tables come from."""
    tables = [values[flag.name] for flag in result_flags() if flag.parser is TABLE]
    return [file for table in tables if table for file in _files_of(table)]


def flagfile(values: dict[str, Any]) -> str:
    """The text of a flagfile that repeats a sweep from any working directory."""
    lines = ["# perceptron-jax sweep --flagfile=config.flags --out=NEW"]
    for flag in result_flags():
        name, value = flag.name, values[flag.name]
        if isinstance(value, bool):
            lines.append(f"--{'' if value else 'no'}{name}")
        elif isinstance(value, dict):
            lines += [f"--{name}={key}={_spell(items)}" for key, items in value.items()]
        elif value not in (None, ()):
            if flag.parser is TABLE:
                value = _anchored(value)
            elif flag.parser is NAMES:
                value = tuple(_anchored(v) if code.is_reference(v) else v for v in value)
            lines.append(f"--{name}={_spell(value)}")
    return "\n".join(lines) + "\n"


def _spell(value: Any) -> str:
    """A flag's value as it is typed."""
    if not isinstance(value, tuple):
        return str(value)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(value)
    return line.getvalue()


def _files_of(reference: str) -> list[Path]:
    """The files behind a table or a reference to code. A built-in name has none."""
    from perceptron_jax.data import source_files

    if code.is_reference(reference):
        return [file] if (file := code.file_of(reference)) else []
    return source_files(reference)


def _anchored(reference: str) -> str:
    """A table or a reference to code, with its files written as full paths.

    A path inside the home folder starts with ~, so that shared results do not show the user's name.
    """
    home, files = Path.home(), [file.absolute() for file in _files_of(reference)]
    paths = ",".join(
        str(Path("~", f.relative_to(home)) if f.is_relative_to(home) else f) for f in files
    )
    if paths and code.is_reference(reference):
        return f"{paths}:{code.label(reference)}"
    return paths or reference
