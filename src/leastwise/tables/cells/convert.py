"""Conversion of Arrow columns, typed or of text, to numbers or labels. Bad cells become faults."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.errors import quoted
from leastwise.messages import option
from leastwise.tables.buffers import from_numpy, from_strings, to_numpy, whole
from leastwise.tables.cells import dates
from leastwise.tables.cells.declared import is_text
from leastwise.tables.cells.formats import CellFormat, Markers
from leastwise.tables.cells.labels import as_typed, labels_of, zero_padded
from leastwise.tables.cells.mixed import MIXED, typed_values
from leastwise.tables.cells.numerals import CURRENCIES, SPACES, NumberFormat, is_number
from leastwise.tables.cells.zones import fixed_offset, in_zone
from leastwise.tables.table import NUMERIC_FORMS, Array, Block, Fault, Form, Labels, Notation

_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_BRACKETED = rf"^([{CURRENCIES}]?)\s*\(\s*([^-+()]*?)\s*\)$"
_UTC_OFFSET = r"(?:Z|[-+]\d\d(?::?\d\d)?)$"
# Databases write the dates 'infinity' and '-infinity' as ticks at the very ends of their type.
_ENDLESS_TICKS = {32: 2.147e9, 64: 9.222e18}


class Values(NamedTuple):
    """Numbers, or dates in days. Times also have the offsets that `zones.in_zone` takes."""

    numbers: Array
    offsets: Array | None = None


def convert(
    column: Any, name: str, form: Form, cells: CellFormat, markers: Markers, block: Block
) -> None:
    """A step that adds an Arrow column to a block in this form. Unreadable cells become faults."""
    array = whole(column)
    if pa.types.is_dictionary(array.type) and array.type.value_type == pa.string_view():
        array = array.cast(pa.dictionary(pa.int32(), pa.string()))  # Arrow cannot take from views
    if form not in NUMERIC_FORMS:
        block.columns[name] = _labels(array, form, cells, markers)
        return
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    kind = array.type
    if kind == MIXED:
        found = _from_mixed(array, name, form, cells, markers, block.faults)
    elif is_text(kind) or (form == "date" and _is_number_type(kind)):
        found = _from_text(array.cast(pa.string()), name, form, cells, markers, block.faults)
    elif pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        found = _from_moments(array, name, block.faults)
    else:
        found = Values(_from_typed(array, cells.legacy))
    numbers = found.numbers
    if form == "date" and not cells.legacy:
        numbers = _with_clock(found, name, getattr(kind, "tz", None) or "", cells.trained, block)
    add_numbers(numbers, name, cells, markers, block)


def _with_clock(found: Values, name: str, zone: str, trained: Notation, block: Block) -> Array:
    """Times as days in UTC. Their offsets from UTC are recorded in the block.

    The offsets are those of the zone that a model was trained in, or else of the column's `zone`,
    or else those that each cell was written with.
    """
    if not (trained.zone or zone) and found.offsets is None:
        return found.numbers
    days, offsets = in_zone(found.numbers, found.offsets, trained.zone or zone)
    if offsets is not None:
        block.utc_offsets[name] = offsets
    if trained.local and zone and fixed_offset(zone) == 0:
        if len(rows := np.flatnonzero(~np.isnan(days))):
            detail = (
                f"column {quoted(name)} is in UTC, and the model was fitted to local times. "
                "Convert it to their zone"
            )
            block.faults.append(Fault(rows, name, "not a local time", detail, False))
        return np.full(len(days), np.nan)
    return days


def add_numbers(
    values: Array, name: str, cells: CellFormat, markers: Markers, block: Block
) -> None:
    """A step that adds a column of numbers to a block, with NaN for the user's missing codes."""
    kind = np.dtype(np.float64)
    if is_narrow(values.dtype) and not cells.legacy:
        kind = block.float_types[name] = values.dtype
    elif cells.trained.float32:  # new rows may come as float64, as one row of a frame does
        kind = block.float_types[name] = np.dtype(np.float32)
    if numbers := markers.numbers:
        with np.errstate(over="ignore"):
            marked = np.isin(values.astype(kind), np.array(numbers).astype(kind))
        values = np.where(marked, np.nan, values)
    block.columns[name] = values


def is_narrow(dtype: Any) -> bool:
    """Whether a NumPy type is float32 or float16."""
    return bool(dtype.kind == "f" and dtype.itemsize < 8)


def _labels(array: Any, form: Form, cells: CellFormat, markers: Markers) -> Labels:
    if array.type == MIXED:  # a marker may be the number behind a label
        marked = np.isin(typed_values(array, "number"), [] if cells.legacy else markers.numbers)
        array = array.field("text").take(from_numpy(np.arange(len(array)), valid=~marked))
    was_coded = pa.types.is_dictionary(array.type)
    if not was_coded:
        array = (array.cast(pa.string()) if is_text(array.type) else array).dictionary_encode()
    values = array.dictionary if was_coded and cells.legacy else as_typed(array.dictionary)
    if cells.trained.float32 and pa.types.is_float64(values.type):
        values = _as_typed_if_widened(values)
    codes = to_numpy(array.indices.cast(pa.int32()), -1)
    markers = markers.sparing_na if cells.na_is_level else markers
    labels = labels_of(codes, values, form, markers, cells.number.decimal)
    return zero_padded(labels, cells.code_width) if cells.code_width else labels


def _as_typed_if_widened(values: Any) -> Any:
    """Float64 values, with each that is exactly a float32 as it was typed: 0.1, not 0.100000001."""
    wide = to_numpy(values, np.nan)
    with np.errstate(over="ignore"):
        narrow = wide.astype(np.float32)
    return from_numpy(
        np.where(narrow == wide, to_numpy(as_typed(from_numpy(narrow)), np.nan), wide)
    )


def _from_mixed(
    array: Any, name: str, form: Form, cells: CellFormat, markers: Markers, faults: list[Fault]
) -> Values:
    """The values of a mixed column. Typed cells keep theirs, and the others are read as text."""
    values = typed_values(array, form)
    offsets = to_numpy(array.field("offset"), np.nan)
    if (untyped := np.isnan(values)).any():
        rest = array.field("text").take(from_numpy(np.arange(len(array)), valid=untyped))
        read = _from_text(rest, name, form, cells, markers, faults)
        values = np.where(untyped, read.numbers, values)
        offsets = offsets if read.offsets is None else np.where(untyped, read.offsets, offsets)
    return Values(values, offsets)


def _is_number_type(kind: Any) -> bool:
    """Whether an Arrow type is integer or floating. Dates such as 20231231 come as either."""
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _ticks(array: Any) -> Array:
    return to_numpy(array.view(pa.int32() if array.type.bit_width == 32 else pa.int64()), np.nan)


def in_days(array: Any) -> Array:
    """Typed dates, times of day or durations, in days."""
    kind = array.type
    per_day = 1.0 if pa.types.is_date32(kind) else _PER_DAY[getattr(kind, "unit", "ms")]
    return np.asarray(_ticks(array) / per_day)


def _from_moments(array: Any, name: str, faults: list[Fault]) -> Values:
    days = in_days(array)
    endless = np.abs(_ticks(array).astype(np.float64)) > _ENDLESS_TICKS[array.type.bit_width]
    if len(rows := np.flatnonzero(endless)):
        detail = f"column {quoted(name)} holds infinity, which is not a date. Make it missing"
        faults.append(Fault(rows, name, "not a date", detail))
        days[rows] = np.nan
    return Values(days, np.zeros(len(days)) if getattr(array.type, "tz", None) else None)


def days_of_months(months: Array) -> Array:
    """An interval's months as databases count them: 365.25 days a year, and 30 for each other."""
    return np.asarray(30.0 * months + 5.25 * np.trunc(months / 12))


def _from_typed(array: Any, legacy: bool) -> Array:
    kind = array.type
    if pa.types.is_interval(kind):
        fields = [("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")]
        spans = np.frombuffer(array.buffers()[1], fields, len(array), 16 * array.offset)
        months = 30.0 * spans["months"] if legacy else days_of_months(spans["months"])
        days = months + spans["days"] + spans["nanoseconds"] / _PER_DAY["ns"]
        return np.asarray(np.where(to_numpy(array.is_valid(), False), days, np.nan))
    if pa.types.is_temporal(kind):
        return in_days(array)
    if pa.types.is_decimal(kind):
        array = array.cast(pa.string()).cast(pa.float64())  # the direct cast does not round well
    elif pa.types.is_null(kind):
        return np.full(len(array), np.nan)
    values = to_numpy(array, np.nan)
    return values if values.dtype.kind == "f" else values.astype(np.float64)


def _from_text(
    text: Any, name: str, form: Form, cells: CellFormat, markers: Markers, faults: list[Fault]
) -> Values:
    text = pc.utf8_trim_whitespace(text)
    present = ~to_numpy(pc.is_in(text, value_set=from_strings(markers.in_numbers)), True)
    present &= to_numpy(text.is_valid(), False)
    filled = text if present.all() else text.take(from_numpy(np.flatnonzero(present)))
    values = np.full(len(text), np.nan)
    offsets = None
    if cells.form == "boolean":
        filled = pc.replace_substring_regex(filled, "(?i)^true$", "1")
        filled = pc.replace_substring_regex(filled, "(?i)^false$", "0")
    if form == "date":
        values[present], written = _dates(filled, cells.date.pattern)
        if written is not None:
            offsets = np.full(len(text), np.nan)
            offsets[present] = written
    else:
        values[present] = _numbers(filled, cells.number)
    if len(bad := np.flatnonzero(present & np.isnan(values))):
        detail = _complaint(name, text[int(bad[0])].as_py(), form, cells.number)
        # Where the cells are sound numbers in another notation, skipping them would bias a fit.
        skippable = form == "date" or not is_number(text[int(bad[0])].as_py())
        faults.append(Fault(bad, name, f"not a {form}", detail, advise_skipping=skippable))
    return Values(values, offsets)


def _complaint(name: str, cell: str, form: Form, number: NumberFormat) -> str:
    """The detail of a fault: why a cell is no number or date, and what the user can do."""
    start = f"column {quoted(name)} holds {quoted(cell)}, which is not"
    if form == "date" and is_number(cell):
        return (
            f"{start} a date like the others. Mend it, list it in "
            + option("na_values")
            + " if it means 'missing', or add "
            + option("numeric")
            + " if the column holds no dates"
        )
    if form == "date":
        return f"{start} a date like the others. Mend it, or give " + option("date_format")
    if cell.lstrip("+-").lower() in ("inf", "infinity"):
        return f"{start} a finite number. Mend it"
    if signs := set(cell).intersection(CURRENCIES).difference(number.currency):
        if number.currency:
            return f"{start} in {number.currency} like the others. Convert the {min(signs)} amounts"
    if is_number(cell) and re.search(f"[.,'{SPACES}]", cell):
        return (
            f"{start} written like the other numbers. Mend it, or give "
            + option("decimal")
            + " and "
            + option("thousands")
        )
    return (
        f"{start} a number. Mend it, list it in "
        + option("na_values")
        + " if it means 'missing', or add "
        + option("categorical")
        + " if the column holds codes"
    )


def _dates(text: Any, pattern: str) -> Values:
    if pattern == dates.ISO:
        with suppress(pa.ArrowInvalid):
            return Values(in_days(text.cast(pa.timestamp("us"))))
        with suppress(pa.ArrowInvalid):
            moments = text.cast(pa.timestamp("us", "UTC"))
            clocks = pc.replace_substring_regex(text, _UTC_OFFSET, "").cast(pa.timestamp("us"))
            return Values(in_days(moments), (_ticks(clocks) - _ticks(moments)) / _PER_DAY["us"])
    distinct = text.dictionary_encode()
    pairs = [dates.days_and_offset(cell, pattern) for cell in distinct.dictionary.to_pylist()]
    return Values(*np.array(pairs).reshape(-1, 2)[to_numpy(distinct.indices, -1)].T)


def _numbers(text: Any, number: NumberFormat) -> Array:
    text = pc.replace_substring(text, "−", "-")
    if pc.any(pc.or_(pc.ends_with(text, ")"), pc.ends_with(text, "-"))).as_py():
        # Accounts write -12.50 as (12.50), $(12.50), ($12.50) or 12.50-.
        text = pc.replace_substring_regex(text, _BRACKETED, r"-\1\2")
        text = pc.replace_substring_regex(text, r"^([^-+]*\d)\s*-$", r"-\1")
    if number.currency:
        sign = f"[{number.currency}]"
        text = pc.replace_substring_regex(text, f"^([-+]?){sign}[{SPACES}]?", r"\1")
        text = pc.replace_substring_regex(text, f"[{SPACES}]?{sign}$", "")
    mark = f"[{number.decimal or '.,'}]"
    group = f"[{SPACES if number.thousands in SPACES else re.escape(number.thousands)}]"
    digits = (
        rf"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})" if number.thousands else r"\d+"
    )
    pattern = rf"^[-+]?({digits}({mark}\d*)?|{mark}\d+)([eE][-+]?\d+)?$"
    valid = pc.match_substring_regex(text, pattern)
    if not number.decimal:
        valid = pc.and_not(valid, pc.match_substring_regex(text, r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"))
    text = text.filter(valid)
    if number.thousands:
        text = pc.replace_substring_regex(text, group, "")
    values = np.full(len(valid), np.nan)
    plain = pc.replace_substring(text, ",", ".").cast(pa.float64())
    values[to_numpy(valid, False).astype(bool)] = to_numpy(plain, np.nan)
    return values
