"""Requests and replies as bytes, and those bytes in a Flower message.

One bytes value carries everything, because Flower spends two HTTP requests on each tensor.
"""

from typing import Any

from flwr.app import ConfigRecord, Message, RecordDict
from pydantic import Field, TypeAdapter

from oncofusion.messages.replies import Reply
from oncofusion.messages.requests import Request
from oncofusion.record import Record, from_bytes
from oncofusion.spec import STUDY_ID

PROTOCOL_VERSION = 1
MOST_MESSAGE_BYTES = 2**30
_KEY = "oncofusion"
_REPLY: TypeAdapter[Reply] = TypeAdapter(Reply)


class ProtocolMismatchError(ValueError):
    pass


class Envelope(Record):
    protocol: int = PROTOCOL_VERSION
    study: str = Field(pattern=STUDY_ID)
    spec_digest: bytes = Field(max_length=32)
    request: Request


def read_envelope(content: bytes) -> Envelope:
    """Raises ValueError on anything but a well-formed request of this protocol version."""
    plain = _parse(content)
    version = plain.get("protocol") if isinstance(plain, dict) else None
    if isinstance(version, int) and version != PROTOCOL_VERSION:
        raise ProtocolMismatchError(
            f"The coordinator speaks protocol version {version}, and this site speaks "
            f"{PROTOCOL_VERSION}. Install the same OncoFusion release on both."
        )
    return Envelope.model_validate(plain)


def read_reply(content: bytes) -> Reply:
    """Raises ValueError on anything but a well-formed reply."""
    return _REPLY.validate_python(_parse(content))


def _parse(content: bytes) -> Any:
    if len(content) > MOST_MESSAGE_BYTES:
        raise ValueError(f"larger than the limit of {MOST_MESSAGE_BYTES >> 20} MB")
    return from_bytes(content)


def wrap(content: bytes) -> RecordDict:
    return RecordDict({_KEY: ConfigRecord({_KEY: content})})


def unwrap(message: Message) -> bytes:
    """Empty, and so malformed, if the message is not one of ours."""
    record = message.content.config_records.get(_KEY) if message.has_content() else None
    content = record.get(_KEY) if record else None
    return content if isinstance(content, bytes) else b""
