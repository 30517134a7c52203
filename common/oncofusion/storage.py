"""Writing files so that a crash or a mistake loses nothing."""

import csv
import io
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from oncofusion.errors import OncoFusionError

_OUTPUT_MARK = ".oncofusion-output"
_PARTIAL = ".partial-"


def write_atomically(path: Path, content: bytes, durable: bool = True) -> None:
    """Replace `path` whole or not at all. Only its owner can read it."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=_PARTIAL, delete=False) as file:
        file.write(content)
        file.flush()
        if durable:
            os.fsync(file.fileno())
    Path(file.name).replace(path)
    if durable:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def remove_partial_files(folder: Path) -> None:
    """Those that a killed process left behind."""
    for path in folder.glob(f"{_PARTIAL}*"):
        path.unlink()


def make_home(folder: Path) -> None:
    """A new folder for keys and state, which only its owner can enter."""
    if folder.exists() and any(path.name != "lost+found" for path in folder.iterdir()):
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
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell


@contextmanager
def output_folder(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a staging folder that becomes `path` once the work has succeeded."""
    target = path.resolve()
    _check_replaceable(path, overwrite)
    for source in inputs:
        if source.resolve().is_relative_to(target) or target.is_relative_to(source.resolve()):
            raise OncoFusionError(f"{path} overlaps the input {source}. Choose another --out.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}-") as scratch:
        staging = Path(scratch, "new")
        staging.mkdir()
        yield staging
        _check_replaceable(path, overwrite)
        target.mkdir(exist_ok=True)
        names = sorted(entry.name for entry in staging.iterdir())
        # Only what an earlier run wrote is replaced: the user's own files there stay.
        mark = target / _OUTPUT_MARK
        earlier = json.loads(mark.read_bytes()) if mark.exists() else []
        for old in list(target.iterdir()):
            if old.name in earlier or old.name in names:
                shutil.move(old, Path(scratch, f"old-{old.name}"))
        mark.write_text(json.dumps(names))
        for name in names:
            shutil.move(staging / name, target / name)


def _check_replaceable(path: Path, overwrite: bool) -> None:
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not (path / _OUTPUT_MARK).exists():
        raise OncoFusionError(
            f"{path} already exists, and OncoFusion did not write it. Choose another --out."
        )
    if not overwrite:
        raise OncoFusionError(f"{path} already exists. Choose another --out, or add --overwrite.")
