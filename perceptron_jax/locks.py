"""Locks on files, which some file systems lack."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

import filelock

# How `flock` fails on a file system without it, such as NFS or Lustre as some clusters mount them.
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextlib.contextmanager
def locked(path: Path, seconds: float) -> Iterator[bool]:
    """Hold a lock that dies with this process. Gives False if the file system has no locks.

    A marker file is no stand-in for one: it would outlive a kill, and bar the next process.

    Raises:
        filelock.Timeout: if another process still holds the lock after so many seconds.
    """
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(filelock.FileLock(path, seconds, fallback_to_soft=False))
            has_locks = True
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            has_locks = False
        yield has_locks
