"""A lock between processes that also copes with file systems which do not support locking."""

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

import filelock

# The errors that `flock` gives where it is unsupported, as on some clusters' NFS or Lustre mounts.
_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextlib.contextmanager
def locked(path: Path, seconds: float) -> Iterator[bool]:
    """Hold a lock that ends with this process. Yields False if the file system has no locks.

    There is no fallback to a marker file, because a marker would outlive a killed process and block
    the next one.

    Raises:
        filelock.Timeout: if another process still holds the lock after `seconds`.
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
