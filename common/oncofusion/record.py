"""Typed, immutable records that may hold arrays, and their form as bytes."""

from typing import Annotated, Any, Self

import msgpack
import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator
from pydantic_core import core_schema

Array = NDArray[Any]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def changed(self, **changes: object) -> Self:
        """A copy with other values, which are checked as any are."""
        return type(self)(**(dict(self) | changes))


class Name(str):
    """Text with parts. A subclass reads them once, when it is made, and it is stored as text."""

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())


def _array_of(dtype: DTypeLike) -> PlainValidator:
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

    return PlainValidator(validate)


_AS_IS = PlainSerializer(lambda array: array)
Floats = Annotated[Array, _array_of(np.float32), _AS_IS]
Doubles = Annotated[Array, _array_of(np.float64), _AS_IS]
Integers = Annotated[Array, _array_of(np.int32), _AS_IS]
Words = Annotated[Array, _array_of(np.uint32), _AS_IS]
LongWords = Annotated[Array, _array_of(np.uint64), _AS_IS]


class ShapeError(ValueError):
    pass


def require_shapes(shape: tuple[int, ...], **arrays: Array) -> None:
    for name, array in arrays.items():
        if array.shape != shape:
            raise ShapeError(f"{name} has shape {array.shape}, not {shape}")


def to_bytes(record: BaseModel) -> bytes:
    return msgpack.packb(record.model_dump(), default=_pack_array)


def from_bytes(content: bytes) -> Any:
    """Plain data for a record to validate. Raises ValueError on bytes that are not a record."""
    return msgpack.unpackb(content)


def _pack_array(array: Array) -> dict[str, object]:
    return {"shape": array.shape, "bytes": array.reshape(-1).view(np.uint8).data}
