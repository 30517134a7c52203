"""Unfinished files and folders. They may hold patients' rows, so none may outlive its work.

An exception removes them as it passes, and SIGTERM and SIGHUP are turned into one. After SIGKILL,
the next run removes them: it knows them by their name, and by the lock that their owner has lost.
"""

import fcntl
import os
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

# Long enough that no other program's file has it, since a user's own folders are swept too.
PARTIAL = ".partial-oncofusion-"
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_SHELL_SIGNAL_STATUS = 128  # a shell reports this plus the number of the signal
_in_use: set[Path] = set()  # by any thread of this process
os.register_at_fork(after_in_child=_in_use.clear)


@contextmanager
def partial_folder(parent: Path | None = None) -> Iterator[Path]:
    """A hidden folder that only its owner can enter. By default, among the system's own."""
    parent = parent or Path(tempfile.gettempdir())
    with tidy_on_signals(), _claimed(parent, lambda path: path.mkdir(0o700)) as folder:
        yield folder


@contextmanager
def partial_file(parent: Path) -> Iterator[Path]:
    """A hidden, empty file that only its owner can read. Rename it to keep it."""
    with _claimed(parent, lambda path: path.touch(0o600, exist_ok=False)) as file:
        yield file


def remove_abandoned(paths: Iterable[Path]) -> None:
    """Those of `paths` whose owner has ended. Any that cannot be told or removed are left."""
    for path in list(paths):
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                if os.fstat(descriptor).st_uid == os.getuid():
                    _remove(path)
            finally:
                os.close(descriptor)


@contextmanager
def tidy_on_signals() -> Iterator[None]:
    """Let SIGTERM and SIGHUP unwind the block before they end the process.

    A signal that the caller handles or ignores is left alone, and no handler stays behind.
    """
    received: list[int] = []

    def unwind(number: int, _: FrameType | None) -> None:
        if not received:  # a second signal must not cut the tidying short
            received.append(number)
            raise SystemExit(_SHELL_SIGNAL_STATUS + number)

    taken = []
    if threading.current_thread() is threading.main_thread():  # no other may set a handler
        taken = [number for number in _ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, unwind)
        yield
    finally:
        if received:
            for path in list(_in_use):  # other threads do not unwind
                _remove(path)
        for number in taken:
            if signal.getsignal(number) is unwind:
                signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def _claimed(parent: Path, create: Callable[[Path], None]) -> Iterator[Path]:
    remove_abandoned(parent.glob(f"{PARTIAL}*"))
    path = parent / f"{PARTIAL}{secrets.token_hex(8)}"
    descriptor = None
    _in_use.add(path)
    try:
        while descriptor is None:
            create(path)
            descriptor = _lock(path)
        yield path
    finally:
        _remove(path)
        _in_use.discard(path)
        if descriptor is not None:
            os.close(descriptor)


def _lock(path: Path) -> int | None:
    """None if another run took `path` for abandoned, in the moment before it was locked."""
    try:
        # NFS locks only a file that is open for writing.
        descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_WRONLY)
    except FileNotFoundError:
        return None
    with suppress(OSError):  # where there are no locks, nothing counts as abandoned either
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    if path.exists():
        return descriptor
    os.close(descriptor)
    return None


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()
