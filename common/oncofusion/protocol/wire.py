"""Requests and replies as bytes, and those bytes in a Flower message.

One bytes value carries everything, because Flower spends two HTTP requests on each tensor.
"""

from collections.abc import Mapping
from typing import Any

from flwr.app import ConfigRecord, Message, RecordDict
from pydantic import Field, SerializeAsAny, field_validator

from oncofusion.errors import OncoFusionError
from oncofusion.protocol.exchange import Reply, Request
from oncofusion.protocol.menu import REPLIES, REQUESTS
from oncofusion.record import Record, from_bytes, to_bytes
from oncofusion.study.spec import NAME, StudySpec

PROTOCOL_VERSION = 2
PROTOCOL_HEADER = "oncofusion-protocol"
MAX_MESSAGE_BYTES = 2**29
MAX_BODY_BYTES = MAX_MESSAGE_BYTES + 2**16  # with Flower's wrapping
_KEY = "oncofusion"


class ProtocolMismatchError(OncoFusionError):
    def __init__(self, theirs: object) -> None:
        super().__init__(
            f"The coordinator speaks protocol version {theirs!r:.20}, and this site speaks "
            f"{PROTOCOL_VERSION}. Install the same OncoFusion release on both."
        )


class Envelope(Record):
    protocol: int = PROTOCOL_VERSION
    study: str = Field(pattern=NAME)
    spec_digest: bytes = Field(max_length=32)
    request: SerializeAsAny[Request]

    @field_validator("request", mode="before")
    @classmethod
    def _of_its_kind(cls, given: Any) -> Request:
        return given if isinstance(given, Request) else _by_kind(REQUESTS, given)


def encode_request(spec: StudySpec, request: Request) -> bytes:
    content = to_bytes(Envelope(study=spec.id, spec_digest=spec.digest, request=request))
    if len(content) > MAX_MESSAGE_BYTES:
        raise OncoFusionError(
            f"A {request.kind} request would pass the limit of {MAX_MESSAGE_BYTES >> 20} MB. "
            "Plan fewer markers, models or ensemble members."
        )
    return content


def read_envelope(content: bytes) -> Envelope:
    """Raises ValueError on anything but a well-formed request."""
    plain = _parse(content)
    version = plain.get("protocol") if isinstance(plain, dict) else None
    if isinstance(version, int) and version != PROTOCOL_VERSION:
        raise ProtocolMismatchError(version)
    return Envelope.model_validate(plain)


def read_reply(content: bytes) -> Reply:
    """Raises ValueError on anything but a well-formed reply."""
    return _by_kind(REPLIES, _parse(content))


def _by_kind[RecordT: Record](known: Mapping[str, type[RecordT]], plain: Any) -> RecordT:
    kind = plain.get("kind") if isinstance(plain, dict) else None
    if not isinstance(kind, str) or kind not in known:
        raise ValueError("not a kind of message that is on the menu")
    return known[kind].model_validate(plain)


def _parse(content: bytes) -> Any:
    if len(content) > MAX_MESSAGE_BYTES:
        raise ValueError(f"larger than the limit of {MAX_MESSAGE_BYTES >> 20} MB")
    return from_bytes(content)


def wrap(content: bytes) -> RecordDict:
    return RecordDict({_KEY: ConfigRecord({_KEY: content})})


def unwrap(message: Message) -> bytes:
    """Empty, and so malformed, if the message is not one of ours."""
    record = message.content.config_records.get(_KEY) if message.has_content() else None
    content = record.get(_KEY) if record else None
    return content if isinstance(content, bytes) else b""
