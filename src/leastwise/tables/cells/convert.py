"""Arrow columns, typed or of text, as numbers or labels, with the cells that are neither."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.errors import quoted
from leastwise.tables.buffers import from_numpy, from_strings, to_numpy, whole
from leastwise.tables.cells import dates
from leastwise.tables.cells.formats import CellFormat, Markers
from leastwise.tables.cells.labels import labels_of, zero_padded
from leastwise.tables.cells.mixed import MIXED, typed_values
from leastwise.tables.cells.numerals import CURRENCIES, SPACES, NumberFormat, is_number
from leastwise.tables.table import NUMERIC_FORMS, Array, Column, Fault, Form

_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}
_BRACKETED = rf"^([{CURRENCIES}]?)\s*\(\s*([^-+()]*?)\s*\)$"


def is_text(kind: Any) -> bool:
    """Whether this is one of Arrow's types for strings."""
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def convert(
    column: Any, name: str, form: Form, cells: CellFormat, markers: Markers, faults: list[Fault]
) -> Column:
    """Read an Arrow column in the given form. Cells that will not go become faults, and NaN."""
    array = whole(column)
    if array.type == MIXED:
        return _from_mixed(array, name, form, cells, markers, faults)
    if pa.types.is_dictionary(array.type) and array.type.value_type == pa.string_view():
        array = array.cast(pa.dictionary(pa.int32(), pa.string()))  # Arrow cannot take from views
    if form not in NUMERIC_FORMS:
        if pa.types.is_float32(array.type):  # 0.1, as it was typed, and not 0.10000000149
            array = array.cast(pa.string()).cast(pa.float64())
        if not pa.types.is_dictionary(array.type):
            array = (array.cast(pa.string()) if is_text(array.type) else array).dictionary_encode()
        codes = to_numpy(array.indices.cast(pa.int32()), -1)
        markers = markers.sparing_na if cells.na_is_level else markers
        labels = labels_of(codes, array.dictionary, form, markers, cells.number.decimal)
        return zero_padded(labels, cells.code_width) if cells.code_width else labels
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if is_text(array.type) or (form == "date" and _is_number_type(array.type)):
        values = _from_text(array.cast(pa.string()), name, form, cells, markers, faults)
    else:
        values = _from_typed(array)
    return without_markers(values, markers)


def _from_mixed(
    array: Any, name: str, form: Form, cells: CellFormat, markers: Markers, faults: list[Fault]
) -> Column:
    """Typed cells keep their values, and only the others are read as text."""
    text = array.field("text")
    if form not in NUMERIC_FORMS:
        return convert(text, name, form, cells, markers, faults)
    values = typed_values(array, form)
    untyped = np.isnan(values)
    if untyped.any():
        rest = text.take(from_numpy(np.arange(len(text)), valid=untyped))
        values = np.where(untyped, _from_text(rest, name, form, cells, markers, faults), values)
    return without_markers(values, markers)


def _is_number_type(kind: Any) -> bool:
    """Dates such as 20231231 come as integers, or as the floats that pandas makes of them."""
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def without_markers(values: Array, markers: Markers) -> Array:
    """The values, with NaN for the numbers that the user said mean 'missing'."""
    numbers = markers.numbers
    return np.where(np.isin(values, numbers), np.nan, values) if numbers else values


def _from_typed(array: Any) -> Array:
    kind = array.type
    if pa.types.is_date32(kind):
        return to_numpy(array.view(pa.int32()), np.nan).astype(np.float64)
    if pa.types.is_interval(kind):  # with a month as 30 days, as databases count it
        fields = [("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")]
        spans = np.frombuffer(array.buffers()[1], fields, len(array), 16 * array.offset)
        days = 30.0 * spans["months"] + spans["days"] + spans["nanoseconds"] / _PER_DAY["ns"]
        return np.where(to_numpy(array.is_valid(), False), days, np.nan)
    if pa.types.is_temporal(kind):
        ticks = array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
        return np.asarray(to_numpy(ticks, np.nan) / _PER_DAY[getattr(kind, "unit", "ms")])
    if pa.types.is_decimal(kind):
        array = array.cast(pa.string()).cast(pa.float64())  # the direct cast does not round well
    elif pa.types.is_null(kind):
        return np.full(len(array), np.nan)
    return np.asarray(to_numpy(array, np.nan), dtype=np.float64)


def _from_text(
    text: Any, name: str, form: Form, cells: CellFormat, markers: Markers, faults: list[Fault]
) -> Array:
    text = pc.utf8_trim_whitespace(text)
    present = ~to_numpy(pc.is_in(text, value_set=from_strings(markers.in_numbers)), True)
    present &= to_numpy(text.is_valid(), False)
    filled = text if present.all() else text.take(from_numpy(np.flatnonzero(present)))
    values = np.full(len(text), np.nan)
    if cells.form == "boolean":
        filled = pc.replace_substring_regex(filled, "(?i)^true$", "1")
        filled = pc.replace_substring_regex(filled, "(?i)^false$", "0")
    if form == "date":
        values[present] = _dates(filled, cells.date.pattern)
    else:
        values[present] = _numbers(filled, cells.number)
    if len(bad := np.flatnonzero(present & np.isnan(values))):
        detail = _complaint(name, text[int(bad[0])].as_py(), form, cells.number)
        # Where the cells are sound numbers in another notation, skipping them would bias a fit.
        skippable = form == "date" or not is_number(text[int(bad[0])].as_py())
        faults.append(Fault(bad, name, f"not a {form}", detail, advise_skipping=skippable))
    return values


def _complaint(name: str, cell: str, form: Form, number: NumberFormat) -> str:
    start = f"column {quoted(name)} holds {quoted(cell)}, which is not"
    if form == "date" and is_number(cell):
        return (
            f"{start} a date like the others. Mend it, list it in --na-values if it means "
            "'missing', or add --numeric if the column holds no dates"
        )
    if form == "date":
        return f"{start} a date like the others. Mend it, or give --date-format"
    if cell.lstrip("+-").lower() in ("inf", "infinity"):
        return f"{start} a finite number. Mend it"
    if signs := set(cell).intersection(CURRENCIES).difference(number.currency):
        if number.currency:
            return f"{start} in {number.currency} like the others. Convert the {min(signs)} amounts"
    if is_number(cell) and re.search(f"[.,'{SPACES}]", cell):
        return f"{start} written like the other numbers. Mend it, or give --decimal and --thousands"
    return (
        f"{start} a number. Mend it, list it in --na-values if it means 'missing', "
        "or add --categorical if the column holds codes"
    )


def _dates(text: Any, pattern: str) -> Array:
    if pattern == dates.ISO:
        for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
            try:
                return _from_typed(text.cast(kind))
            except pa.ArrowInvalid:
                continue
    distinct = text.dictionary_encode()
    values = [dates.days(cell, pattern) for cell in distinct.dictionary.to_pylist()]
    return np.asarray(np.array(values, dtype=np.float64)[to_numpy(distinct.indices, -1)])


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
