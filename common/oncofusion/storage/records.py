"""Typed records on disk, each with a format version: small ones as JSON, large ones as bytes."""

import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import ValidationError

from oncofusion.errors import OncoFusionError
from oncofusion.record import Record, from_bytes, to_bytes
from oncofusion.storage.files import write_atomically

_MAX_JSON_BYTES = 2**25
_MAGIC = b"oncofusion 1\n"


class UnreadableError(OncoFusionError):
    """A file of OncoFusion's own is damaged, or from a newer release."""


class Stored(Record):
    format_version: Literal[1] = 1
    remedy: ClassVar[str] = ""  # for a damaged file. {name} is its stem, and {folder} its folder's

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json(indent=1).encode() + b"\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        if path.stat().st_size > _MAX_JSON_BYTES:
            raise UnreadableError(f"{path}: larger than the limit of {_MAX_JSON_BYTES >> 20} MB.")
        try:
            return cls.model_validate_json(path.read_text("utf-8-sig", "replace"))
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["loc"] == ("format_version",):
                raise UnreadableError(f"{path}: a newer OncoFusion wrote it. Upgrade.") from None
            place = ".".join(map(str, problem["loc"]))
            kind = re.sub("(?<=.)(?=[A-Z])", "-", cls.__name__).lower()
            remedy = cls.remedy.format(name=path.stem, folder=path.parent.name)
            raise UnreadableError(
                f"{path}: damaged, or not the {kind} file that is needed here "
                f"({place and place + ': '}{problem['msg']}).{remedy and ' ' + remedy}"
            ) from None

    @classmethod
    def find(cls, path: Path) -> Self | None:
        return cls.load(path) if path.exists() else None

    @classmethod
    def if_readable(cls, path: Path) -> Self | None:
        """For a file that the caller can do without."""
        try:
            return cls.load(path)
        except UnreadableError, OSError:
            return None


class CheckpointStore:
    """What lets a study survive a crash. With no folder, as in simulation, it keeps nothing."""

    def __init__(self, folder: Path | None = None, study: str = "STUDY") -> None:
        self._folder = folder
        self._study = study

    def put(self, name: str, record: Record) -> None:
        if self._folder:
            content = to_bytes(record)
            write_atomically(self._folder / f"{name}.bin", _header(content) + content)

    def get[RecordT: Record](self, name: str, kind: type[RecordT]) -> RecordT | None:
        if not (self._folder and (path := self._folder / f"{name}.bin").exists()):
            return None
        stored = path.read_bytes()
        content = stored[len(_header(b"")) :]
        if stored.startswith(_header(content)):
            with suppress(ValueError):
                return kind.model_validate(from_bytes(content))
        raise UnreadableError(
            f"{path}: damaged, or written by another release of OncoFusion. "
            + restart_advice(self._study)
        )


def restart_advice(study: str) -> str:
    return (
        f"The coordinator can start again with `oncofusion study resume {study} --restart`. A "
        "private study that has begun cannot, and needs `oncofusion study start` under a new name."
    )


def _header(content: bytes) -> bytes:
    return _MAGIC + zlib.crc32(content).to_bytes(4)
