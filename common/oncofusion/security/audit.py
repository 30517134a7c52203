"""An append-only log. Each line holds the hash of the one before, so an edit breaks the chain."""

import hashlib
import json
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock

from oncofusion.errors import OncoFusionError
from oncofusion.storage import write_atomically

FORMAT_VERSION = 1
_LONGEST_LINE = 2**20
Entry = dict[str, Any]


class AuditLog:
    """A second file names the last line, so that lines cut from the end are missed too."""

    def __init__(self, path: Path, durable: bool = True) -> None:
        self.path, self._durable = path, durable
        self._head = path.with_suffix(".head")
        self._lock = FileLock(path.with_name(f".{path.stem}.lock"))

    def record(self, event: str, **details: object) -> None:
        with self._lock, self.path.open("a+b") as file:
            number, previous = self._noted_head()
            last = _last_line(file)
            if last and _parse(last).get("previous") == previous:  # a crash came between the two
                number, previous = number + 1, _hash(last)
                self._note_head(number, previous)
            entry = {
                "format_version": FORMAT_VERSION,
                "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
                "event": event,
                **details,
                "previous": previous,
            }
            line = json.dumps(entry).encode()
            file.write(line + b"\n")
            file.flush()
            if self._durable:
                os.fsync(file.fileno())
            self._note_head(number + 1, _hash(line))

    def _note_head(self, number: int, digest: str) -> None:
        write_atomically(self._head, f"{number} {digest}\n".encode(), self._durable)

    def entries(self) -> Iterator[Entry]:
        """Each entry, with its own `hash`. Raises at the first break in the chain."""
        with self._lock:
            noted = self._noted_head()
            size = self.path.stat().st_size if self.path.exists() else 0
        number, previous, reached = 0, "", not noted[0]
        for number, line in enumerate(self._lines(size), start=1):
            entry = _parse(line)
            if entry.get("previous") != previous:
                raise OncoFusionError(
                    f"{self.path}, line {number}: the chain breaks here. This line or the one "
                    "before was edited, or lines were removed."
                )
            previous = _hash(line)
            reached |= (number, previous) == noted
            yield entry | {"hash": previous}
        if not reached or number > noted[0] + 1:
            raise OncoFusionError(
                f"{self.path}: its end does not match {self._head.name}, which notes {noted[0]} "
                f"lines where the log has {number}. One of the two was cut short or edited."
            )

    def _lines(self, size: int) -> Iterator[bytes]:
        if size:
            with self.path.open("rb") as file:
                while file.tell() < size and (line := file.readline()).endswith(b"\n"):
                    yield line[:-1]

    def _noted_head(self) -> tuple[int, str]:
        if not self._head.exists():
            return 0, ""
        number, _, digest = self._head.read_text("ascii", "replace").strip().partition(" ")
        if not number.isdecimal():
            raise OncoFusionError(f"{self._head}: damaged. Restore it from a backup.")
        return int(number), digest


def _last_line(file: BinaryIO) -> bytes:
    """Also drops a line that a crash left unfinished. Nothing was released under it."""
    size = file.seek(0, os.SEEK_END)
    for reach in (2**12, _LONGEST_LINE):
        start = file.seek(max(0, size - reach))
        *lines, unfinished = file.read().split(b"\n")
        if len(lines) > 1 or not start:
            break
    if unfinished:
        file.truncate(size - len(unfinished))
    return lines[-1] if lines else b""


def _parse(line: bytes) -> Entry:
    try:
        entry = json.loads(line)
    except ValueError:
        return {}
    return entry if isinstance(entry, dict) else {}


def _hash(line: bytes) -> str:
    return hashlib.sha256(line).hexdigest()
