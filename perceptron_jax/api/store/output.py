"""Write a command's files without losing anyone's work or mixing two sets of results.

Unless it is told to overwrite, a command replaces a file only if that file was made from the same
sources and has not been changed since. It never deletes a file that it did not write. A hidden file
in the folder, the "record" (see `record.py`), lists each written file with its hash.

New files are written to a draft folder and then moved into place. During the move the record lists
both their old and their new versions, so if the process is killed at any point, every file is still
recognised.
"""

import contextlib
import dataclasses
import itertools
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import filelock

from perceptron_jax.api.store import record
from perceptron_jax.api.store.record import Entry
from perceptron_jax.errors import UsageError, option
from perceptron_jax.locks import locked

_RECORD, _LOCK = ".perceptron-jax.json", ".perceptron-jax.lock"
# Each of these commands owns a whole folder, which can hold the results of only one of them. The
# file named here identifies a folder as that command's even if the record has been deleted.
_OWNERS = {"sweep": "summary.json", "reproduce": "claims.csv"}
_LOCK_SECONDS = 10


class Workspace(NamedTuple):
    """Where finished files gather, and where training saves so that it can be resumed."""

    draft: Path
    checkpoints: Path


@dataclasses.dataclass(frozen=True)
class Output:
    """One command's work in the folder `root`. Write through `whole`, `some` or `single`.

    Attributes:
        root: the folder to write to.
        command: the name of the command that writes, such as "sweep".
        sources: strings that identify what the files are made from, such as fingerprints of sweeps.
            An earlier file may be replaced if all of its sources are among these.
        overwrite: whether to replace files that were made from other sources or have been changed.
        inputs: files that are being read, which are not replaced even with `overwrite`.
        continues: the sources of earlier results that this work extends, and may therefore replace.
        record_name: the name of the record's file in `root`.
    """

    root: Path
    command: str
    sources: tuple[str, ...]
    overwrite: bool = False
    inputs: Sequence[Path] = ()
    continues: tuple[str, ...] = ()
    record_name: str = _RECORD

    @contextlib.contextmanager
    def whole(self, names: Sequence[str]) -> Iterator[Workspace]:
        """Lock the folder for a long job, and move the draft into place when the block ends.

        `names` are the files that may be written, which are checked before the job starts. The last
        name is moved into place last, so that file's presence shows that the folder is complete.
        """
        unfinished = self.root / ".unfinished"
        space = Workspace(unfinished / "draft", unfinished / "checkpoints")
        mark = unfinished / "fingerprint"
        with self._locked(0):
            self._check_path(".unfinished/fingerprint")
            resumes = self._check_unfinished(mark)
            self.check(names)
            unfinished.mkdir(exist_ok=True)
            _remove(space.draft)
            if not resumes:
                _remove(space.checkpoints)
                mark.unlink(missing_ok=True)
                mark.write_text(" ".join([self.command, *self.sources]), encoding="utf-8")
            space.draft.mkdir()
            try:
                yield space
                try:
                    self._publish(space.draft, names[-1])
                except UsageError as error:
                    raise self._set_aside(space.draft, names[-1]) from error
                _remove(space.checkpoints)
            finally:
                _remove(space.draft)
                if not space.checkpoints.exists():
                    mark.unlink(missing_ok=True)
                    _remove_if_empty(unfinished)

    @contextlib.contextmanager
    def some(self) -> Iterator[Path]:
        """Yield a draft folder, and move its files into `root` when the block ends."""
        with self._draft() as draft:
            yield draft
            with self._locked(_LOCK_SECONDS):
                self._publish(draft)

    @contextlib.contextmanager
    def single(self, name: str) -> Iterator[Path]:
        """Yield a draft path for one file, and move it to `root / name` when the block ends.

        The file gets a record of its own, so that processes which write other files in the same
        folder need no lock.
        """
        alone = dataclasses.replace(self, record_name=f".{name}{_RECORD}")
        alone.check([name])
        with self._draft() as draft:
            yield draft / name
            alone._publish(draft)

    def check(self, names: Sequence[str]) -> list[Entry]:
        """Raise a `UsageError` unless these files may be written. Return the record's entries."""
        entries = record.read(self.root / self.record_name)
        if self.command in _OWNERS:
            if not any(entry.command in _OWNERS for entry in entries):
                for command, mark in _OWNERS.items():
                    if (self.root / mark).is_file():
                        self._refuse_other(command, "other results")
            for entry in entries:
                is_other = entry.command != self.command or not self._is_mine(entry)
                if entry.command in _OWNERS and is_other and record.is_intact(self.root, entry):
                    self._refuse_other(entry.command, "other results")
        for name in names:
            self._check_path(name)
        for name in () if self.overwrite else names:
            path = self.root / name
            if not (path.is_symlink() or (path.exists() and path.stat().st_size)):
                continue
            known = [entry for entry in entries if entry.name == name]
            intact = [entry for entry in known if record.is_intact(self.root, entry)]
            if not any(map(self._is_mine, intact)):
                why = "has been changed since it was written" if known else "may be your own work"
                raise UsageError(
                    f"{path} {'was made from other results' if intact else why}. Move it, choose "
                    f"another {option('out')}, or add {option('overwrite', True)} to replace it."
                )
        return entries

    def has_record_of(self, command: str) -> bool:
        return any(entry.command == command for entry in record.read(self.root / self.record_name))

    def _publish(self, draft: Path, last: str = "") -> None:
        found = (path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file())
        names = sorted(found, key=lambda name: (name == last, name))
        entries = self.check(names)
        new = [Entry(n, record.sha256(draft / n), self.command, self.sources) for n in names]
        old = self._superseded(entries)
        record.write(self.root / self.record_name, [*entries, *new], draft)
        for entry in sorted(old, key=lambda entry: entry.name != last):
            if record.is_intact(self.root, entry) and not self._is_input(self.root / entry.name):
                (self.root / entry.name).unlink()
                for parent in Path(entry.name).parents[:-1]:
                    _remove_if_empty(self.root / parent)
        for name in names:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(self.root / name)
        kept = [entry for entry in entries if entry not in old and entry.name not in names]
        record.write(self.root / self.record_name, [*map(self._carried_on, kept), *new], draft)

    def _superseded(self, entries: list[Entry]) -> list[Entry]:
        """Choose the earlier files to remove before the new ones are moved in.

        Extending results removes the command's own earlier files. Overwriting a whole folder also
        removes other files, such as figures, that were made from the same sources.
        """
        own = [entry for entry in entries if entry.command == self.command]
        if self.continues:
            return own
        if not (self.overwrite and self.command in _OWNERS):
            return []
        earlier = {source for entry in own for source in entry.sources}
        return [entry for entry in entries if earlier.intersection(entry.sources)]

    def _carried_on(self, entry: Entry) -> Entry:
        """Update the sources of a kept file, such as a figure, to the results that extend them."""
        sources = [
            s for old in entry.sources for s in (self.sources if old in self.continues else [old])
        ]
        return entry._replace(sources=tuple(sources))

    def _set_aside(self, draft: Path, last: str) -> UsageError:
        """Publish in a new subfolder, because the folder changed while the job ran."""
        places = (self.root / f"finished-{number}" for number in itertools.count(1))
        place = next(place for place in places if not (place.exists() or place.is_symlink()))
        place.mkdir()
        dataclasses.replace(self, root=place)._publish(draft, last)
        _remove(draft.with_name("checkpoints"))
        return UsageError(
            f"Files in {self.root} were added or changed meanwhile, and are left as they are. "
            f"The finished results are in {place}."
        )

    def _check_unfinished(self, mark: Path) -> bool:
        """Raise if the folder holds a different unfinished job. Return whether this job can resume.

        `mark` is the file in which an unfinished job stores its command and sources.
        """
        words = mark.read_text("utf-8", "replace").split() if mark.is_file() else []
        if words and not (words[0] == self.command and set(words[1:]) <= set(self.sources)):
            if words[0] not in _OWNERS:
                self._refuse_other(self.command, "unfinished work that is damaged or too old")
            else:
                what = f"an unfinished {words[0]} with other settings, data or code"
                self._refuse_other(words[0], what)
        return words == [self.command, *self.sources]

    def _refuse_other(self, command: str, what: str) -> None:
        another = f"Choose another {option('out')}"
        if command != self.command:
            raise UsageError(f"{self.root} holds other results, those of {command}. {another}.")
        if not self.overwrite:
            raise UsageError(
                f"{self.root} holds {what}. {another}, or add {option('overwrite', True)}."
            )

    def _check_path(self, name: str) -> None:
        """Refuse a path that is unsafe to write even with `overwrite`."""
        path, another = self.root / name, f"Choose another {option('out')}."
        for folder in (self.root / parent for parent in Path(name).parents[:-1]):
            if folder.is_symlink() or (folder.exists() and not folder.is_dir()):
                raise UsageError(f"{folder} is a link or a file, where a folder belongs. {another}")
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a file. {another}")
        if self._is_input(path):
            raise UsageError(f"The results would replace {path}, which is the input. {another}")

    def _is_mine(self, entry: Entry) -> bool:
        return set(entry.sources) <= {*self.sources, *self.continues}

    def _is_input(self, path: Path) -> bool:
        return path.exists() and any(file.exists() and path.samefile(file) for file in self.inputs)

    @contextlib.contextmanager
    def _draft(self) -> Iterator[Path]:
        with self._writable():
            draft = tempfile.TemporaryDirectory(prefix=".draft-", dir=self.root)
        with draft as name:
            yield Path(name)

    @contextlib.contextmanager
    def _locked(self, seconds: float) -> Iterator[None]:
        """Hold the folder's lock, waiting up to `seconds` for it, if the file system has locks."""
        with contextlib.ExitStack() as held:
            with self._writable():
                held.enter_context(locked(self.root / _LOCK, seconds))
            yield

    @contextlib.contextmanager
    def _writable(self) -> Iterator[None]:
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            yield
        except filelock.Timeout:
            raise UsageError(
                f"Another process is writing to {self.root}. Wait, or choose another "
                f"{option('out')}."
            ) from None
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise UsageError(
                f"{self.root} cannot be a folder for results ({error.strerror}). Choose another "
                f"{option('out')}."
            ) from None


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()
