"""An append-only log. Each line holds the hash of the one before, so an edit breaks the chain."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock

from oncofusion.errors import OncoFusionError
from oncofusion.storage.files import write_atomically, writing
from oncofusion.storage.locks import holding

FORMAT_VERSION = 1
SET_ASIDE = "log set aside"  # the first event of a log that follows a damaged one
_LONGEST_LINE = 2**20
Entry = dict[str, Any]
_Stamp = list[tuple[int, ...] | None]


class BrokenLogError(OncoFusionError):
    pass


class AuditLog:
    """A second file names the last line, so that lines cut from the end are missed too."""

    def __init__(self, path: Path, durable: bool = True, role: str = "site") -> None:
        self.path = path
        self._durable = durable
        self._role = role  # whose command mends this log
        self._head = path.with_suffix(".head")
        self._lock_file = path.with_name(f".{path.stem}.lock")
        self._lock = FileLock(self._lock_file)
        self._verified: _Stamp | None = None

    def record(self, event: str, **details: object) -> None:
        """Also after a break, which stays evident: a withdrawal must not wait for a repair."""
        with writing(self.path), self._lock:
            verified = self.is_verified()
            self._append(event, details)
            if verified:
                self._verified = self._stamp()

    def entries(self) -> Iterator[Entry]:
        """Each entry, with its own `hash`. Raises at the first break in the chain."""
        with holding(self._lock_file, shared=True):
            noted = self._noted_head()
            stamp = self._stamp()
            size = self.path.stat().st_size if self.path.exists() else 0
        number = 0
        previous = ""
        reached = not noted[0]
        for number, line in enumerate(self._lines(size), start=1):
            entry = _parse(line)
            if entry.get("previous") != previous:
                raise self._broken(
                    f"{self.path}, line {number}: the chain breaks here. This line or the one "
                    "before was edited, or lines were removed."
                )
            previous = _hash(line)
            reached |= (number, previous) == noted
            yield entry | {"hash": previous}
        if not reached or number > noted[0] + 1:
            raise self._broken(
                f"{self.path}: its end does not match {self._head.name}, which notes {noted[0]} "
                f"lines where the log has {number}. One of the two was cut short or edited."
            )
        if not number:  # a home's log begins when the home is made
            raise self._broken(f"{self.path}: missing or empty.")
        self._verified = stamp

    def is_verified(self) -> bool:
        """Whether `entries` found the chain intact, and only this object has written since."""
        return self._verified is not None and self._verified == self._stamp()

    def fault(self) -> str | None:
        """Why the chain is not intact, if it is not."""
        try:
            for _ in self.entries():
                pass
        except BrokenLogError as error:
            return str(error)
        return None

    def legible_entries(self) -> Iterator[Entry]:
        """What can still be read of a damaged log. None of it is verified."""
        size = self.path.stat().st_size if self.path.exists() else 0
        return filter(None, map(_parse, self._lines(size)))

    def set_aside(self, carried: Iterable[Entry] = ()) -> None:
        """Keep a damaged log in a folder beside it, and start one that says so.

        `carried` are the events that the new log must hold as well. It appears with all of them or
        not at all, so this can be run again after a crash.
        """
        if not self.fault():
            raise OncoFusionError(f"{self.path} is intact, so it stays.")
        folder = self.path.with_name(f"damaged-audit-{datetime.now(UTC):%Y%m%dT%H%M%S%f}")
        with self._lock:
            digests = {}
            for path in filter(Path.exists, (self.path, self._head)):
                content = path.read_bytes()
                write_atomically(folder / path.name, content)
                digests[path.name] = _hash(content)
            lines = [_line({"event": SET_ASIDE, "folder": folder.name, "sha256": digests}, "")]
            for entry in carried:
                lines.append(_line(entry, _hash(lines[-1])))
            write_atomically(self.path, b"\n".join(lines) + b"\n")
            self._note_head(len(lines), _hash(lines[-1]))

    def _append(self, event: str, details: Entry) -> None:
        with self.path.open("a+b") as file:
            number, previous = self._noted_head()
            last = _last_line(file)
            if last and _parse(last).get("previous") == previous:  # a crash came between the two
                number = number + 1
                previous = _hash(last)
                self._note_head(number, previous)
            line = _line({"event": event, **details}, previous)
            file.write(line + b"\n")
            file.flush()
            if self._durable:
                os.fsync(file.fileno())
            self._note_head(number + 1, _hash(line))

    def _note_head(self, number: int, digest: str) -> None:
        write_atomically(self._head, f"{number} {digest}\n".encode(), self._durable)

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
            raise self._broken(f"{self._head}: damaged.")
        return int(number), digest

    def _stamp(self) -> _Stamp:
        """Changes with any write to either file. No program can set a file's ctime back."""
        stats = (path.stat() if path.exists() else None for path in (self.path, self._head))
        return [stat and (stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats]

    def _broken(self, fault: str) -> BrokenLogError:
        return BrokenLogError(
            f"{fault} To keep what is left as evidence and start a new log, run "
            f"`oncofusion {self._role} audit --set-aside`."
        )


def _line(entry: Entry, previous: str) -> bytes:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    whole = {"format_version": FORMAT_VERSION, "time": time, **entry, "previous": previous}
    return json.dumps(whole).encode()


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
