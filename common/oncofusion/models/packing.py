"""Several arrays in the one flat vector that messages carry."""

import math
from collections.abc import Sequence

import numpy as np

from oncofusion.record import Array, ShapeError

_BASE = 2**12  # a length travels as two digits, since float32 counts exactly only to 2^24


def pack(arrays: Sequence[Array]) -> Array:
    parts: list[Array] = [np.zeros(0)]
    for array in arrays:
        digits = [digit for length in array.shape for digit in divmod(length, _BASE)]
        parts += [np.array([array.ndim, *digits]), array.ravel()]
    return np.concatenate(parts, dtype=np.float32, casting="unsafe")


def unpack(vector: Array) -> list[Array]:
    arrays, at = [], 0
    while at < len(vector):
        start = at + 1 + 2 * int(vector[at])
        if not at < start <= min(len(vector), at + 17):
            raise ShapeError("not packed arrays")
        shape = [
            int(high) * _BASE + int(low) for high, low in vector[at + 1 : start].reshape(-1, 2)
        ]
        at = start + math.prod(shape)
        if min(shape, default=0) < 0 or at > len(vector):
            raise ShapeError("not packed arrays")
        arrays.append(vector[start:at].reshape(shape))
    return arrays
