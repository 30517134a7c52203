"""Locks that need no write, so that they work on a full or a read-only disk.

The system drops a lock when its process ends, however that happens. These are the locks that
`filelock` takes, so each kind sees the other.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def holding(path: Path, shared: bool = False) -> Iterator[None]:
    """Lock a file or a folder. If it is missing, or its file system has no locks, go on without."""
    with ExitStack() as stack:
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


def is_held(path: Path) -> bool:
    """Whether someone has the exclusive lock on `path`."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        os.close(descriptor)
    return False


class Flag:
    """One bit that a process can show to others when it cannot write. `is_held` reads it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock: ExitStack | None = None

    def show(self, raised: bool) -> None:
        if raised and self._lock is None:
            self._lock = ExitStack()
            self._lock.enter_context(holding(self._folder))
        elif not raised and self._lock is not None:
            self._lock.close()
            self._lock = None
