"""Typed, immutable records that may hold arrays, and their form as bytes."""

import hashlib
from collections.abc import Callable
from typing import Annotated, Any, Self

import msgpack
import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator
from pydantic_core import core_schema

Array = NDArray[Any]
# An array, or a record's fields as plain data. Only the model that made it knows its form.
Nested = Any
_MAX_DEPTH = 8


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def changed(self, **changes: object) -> Self:
        """A copy with other values, which are checked as any are."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return type(self)(**(fields | changes))


class Name(str):
    """Text with parts. A subclass reads them once, when it is made, and it is stored as text."""

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())


def _array_of(dtype: DTypeLike) -> Callable[[Any], Array]:
    little_endian = np.dtype(dtype).newbyteorder("<")

    def validate(value: Any) -> Array:
        try:
            if isinstance(value, dict):
                value = np.frombuffer(value["bytes"], little_endian).reshape(value["shape"])
            array = np.ascontiguousarray(value, little_endian)
        except (KeyError, TypeError, OverflowError) as error:
            raise ValueError("not an array") from error
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError("holds a value that is not finite")
        return array

    return validate


_floats = _array_of(np.float32)


def in_single_precision(value: Nested, depth: int = 0) -> Nested:
    """As it would come out of a message or a checkpoint."""
    if depth > _MAX_DEPTH:
        raise ValueError("nested too deeply")
    if isinstance(value, int | str):
        return value
    if isinstance(value, list):
        return [in_single_precision(item, depth + 1) for item in value]
    if isinstance(value, dict) and not isinstance(value.get("bytes"), bytes):
        return {key: in_single_precision(item, depth + 1) for key, item in value.items()}
    return _floats(value)


_AS_IS = PlainSerializer(lambda array: array)
Floats = Annotated[Array, PlainValidator(_array_of(np.float32)), _AS_IS]
Doubles = Annotated[Array, PlainValidator(_array_of(np.float64)), _AS_IS]
Integers = Annotated[Array, PlainValidator(_array_of(np.int32)), _AS_IS]
Words = Annotated[Array, PlainValidator(_array_of(np.uint32)), _AS_IS]
LongWords = Annotated[Array, PlainValidator(_array_of(np.uint64)), _AS_IS]
NestedField = Annotated[Nested, PlainValidator(in_single_precision), _AS_IS]


class ShapeError(ValueError):
    pass


def require_shapes(shape: tuple[int, ...], **arrays: Nested) -> None:
    for name, array in arrays.items():
        found = getattr(array, "shape", None)
        if found != shape:
            raise ShapeError(f"{name} has shape {found}, not {shape}")


def to_bytes(record: BaseModel) -> bytes:
    return msgpack.packb(record.model_dump(), default=_pack_array)


def digest_of(value: Nested) -> bytes:
    is_array = isinstance(value, np.ndarray)
    content = value.data if is_array else msgpack.packb(value, default=_pack_array)
    return hashlib.sha256(content).digest()


def from_bytes(content: bytes) -> Any:
    """Plain data for a record to validate. Raises ValueError on bytes that are not a record."""
    return msgpack.unpackb(content)


def _pack_array(array: Array) -> dict[str, object]:
    return {"shape": array.shape, "bytes": array.reshape(-1).view(np.uint8).data}
