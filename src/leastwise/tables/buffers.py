"""Conversions between Arrow and NumPy arrays through their raw buffers.

Arrow's own conversions import pandas, which is slow to load.
"""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def whole(column: Any) -> Any:
    """An Arrow column as one contiguous array, even if it came in chunks."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _bits(buffer: Any, array: Any) -> Array:
    bits = np.unpackbits(
        np.frombuffer(buffer, np.uint8), count=array.offset + len(array), bitorder="little"
    )
    return bits[array.offset :].view(bool)


def to_numpy(array: Any, null: float) -> Array:
    """A numeric or boolean Arrow array as a NumPy array, with `null` in place of its nulls."""
    if len(array) == 0:
        return np.zeros(0, type(null))
    validity, data = array.buffers()
    if pa.types.is_boolean(array.type):
        values = _bits(data, array)
    else:
        kind = "f" if pa.types.is_floating(array.type) else "i"
        kind = "u" if pa.types.is_unsigned_integer(array.type) else kind
        dtype = np.dtype(f"{kind}{array.type.bit_width // 8}")
        values = np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize)
    return np.where(_bits(validity, array), values, null) if array.null_count else values


def from_numpy(values: Array, valid: Array | None = None) -> Any:
    """A numeric NumPy array as an Arrow array, which is null where `valid` is false."""
    validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def from_offsets(data: bytes, offsets: Array) -> Any:
    """The strings data[offsets[i]:offsets[i + 1]], without a copy."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def from_strings(texts: list[str] | tuple[str, ...]) -> Any:
    """An Arrow array of these texts."""
    encoded = [text.encode() for text in texts]
    return from_offsets(b"".join(encoded), np.cumsum([0, *map(len, encoded)]))
