"""The site's record of every request and release. Each line holds the hash of the one before."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path

FORMAT_VERSION = 1


class AuditLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._previous = ""

    def record(self, event: str, **details: object) -> None:
        entry = {
            "format_version": FORMAT_VERSION,
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "event": event,
            **details,
            "previous": self._previous,
        }
        line = json.dumps(entry).encode()
        with self.path.open("ab") as file:
            file.write(line + b"\n")
        self._previous = hashlib.sha256(line).hexdigest()
