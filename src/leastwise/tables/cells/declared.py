"""Arrow's rarer types as the plain ones that they declare: numbers, dates and text."""

import json
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.tables.buffers import from_numpy, from_offsets, to_numpy, whole

_PERIOD = "pandas.period"


def is_text(kind: Any) -> bool:
    """Whether this is one of Arrow's types for strings."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_flat(kind: Any) -> bool:
    """Whether an Arrow type holds one plain value a cell: no list, object or extension."""
    return not (pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType))


def is_money(field: Any) -> bool:
    """Whether a column is PostgreSQL's money, which its driver gives as whole cents."""
    names = (field.metadata or {}).items()
    typed = (b"POSTGRESQL:type", b"money") in names
    return pa.types.is_int64(field.type) and (
        typed or (b"ADBC:postgresql:typname", b"money") in names
    )


def plain_table(table: Any, legacy: bool = False) -> Any:
    """An Arrow table with `plain` columns. Some types are declared only in a field's metadata."""
    for at, field in enumerate(table.schema):
        notes = {} if legacy else field.metadata or {}
        column = given = table.column(at)
        if notes.get(b"ARROW:extension:name") == _PERIOD.encode() and field.type == pa.int64():
            column = _periods(whole(column), notes[b"ARROW:extension:metadata"])
        elif notes and is_money(field):
            cents = to_numpy(whole(column), np.nan)
            column = from_numpy(cents / 100, valid=~np.isnan(cents))
        elif notes.get(b"ARROW:extension:name") == b"arrow.uuid":
            column = _uuids(whole(column))
        if (column := plain(column)) is not given:
            table = table.set_column(at, field.name, column)
    return table


def plain(column: Any) -> Any:
    """A column in a plain type that leastwise reads. One that has no such type stays as it is."""
    kind = column.type
    if pa.types.is_run_end_encoded(kind):
        return plain(pc.run_end_decode(column))
    if pa.types.is_dictionary(kind) and isinstance(kind.value_type, pa.BaseExtensionType):
        return plain(whole(column).dictionary_decode()).dictionary_encode()
    if not isinstance(kind, pa.BaseExtensionType):
        return column
    storage = whole(column).storage
    name = getattr(kind, "type_name", kind.extension_name)  # an opaque type has a database's name
    if name == _PERIOD:
        return _periods(storage, kind.__arrow_ext_serialize__())
    if name in ("arrow.uuid", "uuid") and not is_text(storage.type):
        return _uuids(storage)
    if name == "numeric" and is_text(storage.type):
        return storage.cast(pa.float64())
    if name == "arrow.bool8":
        return storage.cast(pa.bool_())
    if is_text(storage.type):
        return storage
    if pa.types.is_binary(storage.type) and getattr(kind, "vendor_name", "") == "PostgreSQL":
        return _enum_labels(storage) or column
    return column


def _periods(ordinals: Any, declaration: bytes) -> Any:
    """Each period's first moment. Only pandas, which wrote them, knows all of their calendars."""
    if find_spec("pandas") is None:
        return pa.opaque(pa.int64(), _PERIOD, "pandas").wrap_array(ordinals)
    import pandas

    numbers = to_numpy(ordinals, np.iinfo(np.int64).min)  # which is pandas' NaT
    periods = pandas.PeriodIndex.from_ordinals(numbers, freq=json.loads(declaration)["freq"])
    return pa.array(periods.to_timestamp(), from_pandas=True)


def _uuids(values: Any) -> Any:
    """UUIDs of sixteen bytes each as text, in the usual groups of 8-4-4-4-12 hexadecimal digits."""
    fixed = values.cast(pa.binary(16))
    data = memoryview(fixed.buffers()[1] or b"")[16 * fixed.offset :][: 16 * len(fixed)]
    digits = np.frombuffer(data.hex().encode(), np.uint8).reshape(-1, 32)
    spelt = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).tobytes()
    rows = np.arange(len(fixed) + 1)
    valid = to_numpy(fixed.is_valid(), False).astype(bool)
    return from_offsets(spelt, 36 * rows).take(from_numpy(rows[:-1], valid))


def _enum_labels(sent: Any) -> Any:
    """The text of an enum that the driver does not know; None for the bytes of any other type."""
    if pc.any(pc.match_substring_regex(sent, r"[\x00-\x08]")).as_py():
        return None
    try:
        return sent.cast(pa.string())
    except pa.ArrowInvalid:
        return None
