"""The record of which files in a folder this package wrote, and what they held."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    """One version of one file.

    Attributes:
        name: the file's path relative to the folder, with forward slashes.
        sha256: the hash of the content that was written.
        command: the command that wrote the file.
        sources: what the file was made from, such as the fingerprints of sweeps.
    """

    name: str
    sha256: str
    command: str
    sources: tuple[str, ...]


def read(path: Path) -> list[Entry]:
    """Read a record. A missing or damaged one is empty, so that every file counts as the user's."""
    try:
        return [
            Entry(str(name), str(sha256), str(command), tuple(map(str, sources)))
            for name, sha256, command, sources in json.loads(path.read_bytes())
            if not Path(name).is_absolute()
        ]
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, RecursionError):
        return []


def write(path: Path, entries: Iterable[Entry], scratch: Path) -> None:
    """Replace the record atomically, by writing it in the folder `scratch` and then renaming it."""
    lines = ",\n".join(json.dumps(entry) for entry in sorted(set(entries)))
    (scratch / path.name).write_text(f"[\n{lines}\n]\n", encoding="utf-8")
    (scratch / path.name).replace(path)


def is_intact(root: Path, entry: Entry) -> bool:
    """Whether the file lies inside `root`, behind no link, and still holds what was written."""
    path = root.resolve() / entry.name
    is_inside = path.is_file() and path.resolve() == path and path.is_relative_to(root.resolve())
    return is_inside and sha256(path) == entry.sha256


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
