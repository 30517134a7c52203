"""Typed records on disk, each with a format version: small ones as JSON, large ones as bytes."""

import re
import zlib
from pathlib import Path
from typing import Literal, Self, TypeVar

from pydantic import ValidationError

from oncofusion.errors import OncoFusionError
from oncofusion.record import Record, from_bytes, to_bytes
from oncofusion.storage import remove_partial_files, write_atomically

RecordT = TypeVar("RecordT", bound=Record)
_MOST_JSON_BYTES = 2**25
_MAGIC = b"oncofusion 1\n"


class Stored(Record):
    format_version: Literal[1] = 1

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, self.model_dump_json(indent=1).encode() + b"\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        if path.stat().st_size > _MOST_JSON_BYTES:
            raise OncoFusionError(f"{path}: larger than the limit of {_MOST_JSON_BYTES >> 20} MB.")
        try:
            return cls.model_validate_json(path.read_text("utf-8-sig", "replace"))
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["loc"] == ("format_version",):
                raise OncoFusionError(f"{path}: a newer OncoFusion wrote it. Upgrade.") from None
            place = ".".join(map(str, problem["loc"]))
            kind = re.sub("(?<=.)(?=[A-Z])", "-", cls.__name__).lower()
            raise OncoFusionError(
                f"{path}: damaged, or not the {kind} file that is needed here "
                f"({place and place + ': '}{problem['msg']})."
            ) from None

    @classmethod
    def find(cls, path: Path) -> Self | None:
        return cls.load(path) if path.exists() else None


class Shelf:
    """What lets a study survive a crash. With no folder, as in simulation, it keeps nothing."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        if folder:
            remove_partial_files(folder)

    def put(self, name: str, record: Record) -> None:
        if self._folder:
            content = to_bytes(record)
            self._folder.mkdir(parents=True, exist_ok=True)
            write_atomically(self._folder / f"{name}.bin", _header(content) + content)

    def get(self, name: str, kind: type[RecordT]) -> RecordT | None:
        if not (self._folder and (path := self._folder / f"{name}.bin").exists()):
            return None
        stored, start = path.read_bytes(), len(_header(b""))
        if stored[:start] != _header(stored[start:]):
            raise OncoFusionError(
                f"{path}: damaged, or written by a newer OncoFusion. The coordinator can start the "
                "study again with `oncofusion study resume --restart`."
            )
        return kind.model_validate(from_bytes(stored[start:]))


def _header(content: bytes) -> bytes:
    return _MAGIC + zlib.crc32(content).to_bytes(4)
