"""Writing files so that a crash or a mistake loses nothing."""

import csv
import errno
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from oncofusion.errors import OncoFusionError
from oncofusion.storage.scratch import PARTIAL, partial_file, partial_folder, remove_abandoned
from oncofusion.storage.swap import OUTPUT_MARK, mark_output, swap_in, undo_killed_swap

_FILE_SYSTEM_FOLDER = "lost+found"  # an empty file system has it
_ONLY_WRITES_FAIL_WITH = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class WriteError(OSError):
    """A file could not be written. The same write may succeed later."""


_FORMULA_STARTS = tuple("=+-@\t\r")


def is_write_failure(error: BaseException) -> bool:
    return isinstance(error, WriteError) or (
        isinstance(error, OSError) and error.errno in _ONLY_WRITES_FAIL_WITH
    )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Blame a failure on `path`. The system names no file, or else a temporary one."""
    try:
        yield
    except OSError as error:
        raise WriteError(error.errno, error.strerror or str(error), str(path)) from None


def write_atomically(path: Path, content: bytes, durable: bool = True) -> None:
    """Replace `path` whole or not at all. Only its owner can read it."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial_file(path.parent) as partial:
            partial.write_bytes(content)
            if durable:
                sync(partial)
            partial.replace(path)
        if durable:
            sync(path.parent)


def sync(*paths: Path) -> None:
    """Wait until these files and folders would survive a power cut."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def make_home(folder: Path) -> None:
    """A new folder for keys and state, which only its owner can enter."""
    if folder.exists() and any(path.name != _FILE_SYSTEM_FOLDER for path in folder.iterdir()):
        raise OncoFusionError(f"{folder} already holds files. Choose another --home.")
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_atomically(path, table_bytes(header, rows))


def table_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """A CSV in which no text can run as a spreadsheet formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)
    return text.getvalue().encode()


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def as_given(cell: str) -> str:
    """The text that `table_bytes` wrote this cell for."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell


@contextmanager
def output_folder(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a staging folder that becomes `path` once the work has succeeded."""
    target = path.resolve()
    undo_killed_swap(target)
    for folder in (target, target.parent):
        remove_abandoned(folder.glob(f"{PARTIAL}*"))
    _check_replaceable(path, overwrite)
    for source in inputs:
        if source.resolve().is_relative_to(target) or target.is_relative_to(source.resolve()):
            raise OncoFusionError(f"{path} overlaps the input {source}. Choose another --out.")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        # A folder that exists may be a mount point, and no rename leads into one.
        with partial_folder(target if target.is_dir() else target.parent) as scratch:
            staging = scratch / "new"
            staging.mkdir()
            yield staging
            _check_replaceable(path, overwrite)
            mark_output(staging)
            if target.exists():
                sync(*staging.rglob("*"))  # some file systems report a full disk only now
                swap_in(staging, target)
            else:
                staging.rename(target)
    except OSError as error:
        if not is_write_failure(error):
            raise
        raise OncoFusionError(
            f"{path} could not be written, and is as it was: {error.strerror}. Make room on its "
            "disk, or choose another --out."
        ) from None


def _check_replaceable(path: Path, overwrite: bool) -> None:
    if not path.exists() or (path.is_dir() and _is_unused(path)):
        return
    if not (path / OUTPUT_MARK).exists():
        raise OncoFusionError(
            f"{path} already exists, and OncoFusion did not write it. Choose another --out."
        )
    if not overwrite:
        raise OncoFusionError(f"{path} already exists. Choose another --out, or add --overwrite.")


def _is_unused(folder: Path) -> bool:
    return all(
        entry.name == _FILE_SYSTEM_FOLDER or entry.name.startswith(PARTIAL)
        for entry in folder.iterdir()
    )
