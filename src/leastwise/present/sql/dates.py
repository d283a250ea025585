"""Dates in SQL: their days since 1970, in UTC and on their own clock, and their parts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from leastwise.present.arithmetic.language import literal
from leastwise.present.sql.dialects.dialect import Dialect
from leastwise.tables.cells import dates, zones
from leastwise.tables.table import Notation

_FIELD_WIDTHS = {"%Y": 4, "%m": 2, "%d": 2, "%H": 2, "%M": 2, "%S": 2, "%q": 1, "%b": 3}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_BASIC_TIME = "%Y%m%dT%H%M%S"


class Days(NamedTuple):
    """A column of dates or times, as `Block.numbers` and `Block.on_clock` give it."""

    utc: str
    clock: str


def days(column: str, notation: Notation, dialect: Dialect) -> Days:
    """A column's days, by the pattern that training used, and else as ISO. See `zones.in_zone`."""
    text = dialect.moment_text(column)
    pattern = notation.date_format
    written = text
    if pattern in (dates.DAY_DIGITS, dates.MONTH_DIGITS):  # which a column of floats ends in .0
        written = dialect.shared(f"replace({text}, '.0', '')")
    iso = dialect.shared(_as_iso(written, pattern or _BASIC_TIME, text, dialect))
    read = dialect.days(iso)
    zone = notation.zone
    zoned = dialect.shared(f"({dialect.has_offset(iso)})")
    shown = dialect.clock_days(iso)  # which may fail unless the text is a date
    if pattern and (parsed := dialect.strptime(written, pattern)):
        read = f"COALESCE({parsed}, {read})"
        if "%z" in pattern:
            bare = f"trim(regexp_replace({written}, '(Z|[-+][0-9][0-9](:?[0-9][0-9])?)$', ''))"
            shown = (
                f"COALESCE({dialect.strptime(bare, pattern.replace('%z', '').strip())}, {shown})"
            )
            zoned = "TRUE"
    read = dialect.shared(read)
    if notation.local:  # a typed time in UTC cannot be put on the clock of the training rows
        is_local = f"{dialect.is_text(column)} OR NOT {zoned} OR {shown} != {read}"
        cases = f"WHEN {read} IS NULL THEN NULL WHEN {is_local} THEN {read}"
        read = dialect.shared(f"CASE {cases} END")
    if not zone:
        cases = f"WHEN {read} IS NULL THEN NULL WHEN {zoned} THEN {shown}"
        return Days(read, dialect.shared(f"CASE {cases} ELSE {read} END"))
    if (fixed := zones.fixed_offset(zone)) == 0:
        return Days(read, read)
    if fixed is None:
        guess = f"CASE WHEN {zoned} THEN {read} ELSE {read} - {dialect.utc_offset(read, zone)} END"
        offset = dialect.shared(dialect.utc_offset(guess, zone))
    else:
        offset = literal(fixed)
    utc = f"CASE WHEN {zoned} THEN {read} ELSE {read} - {offset} END"
    clock = f"CASE WHEN {zoned} THEN round(({read} + {offset}) * 86400e3) / 86400e3 ELSE {read} END"
    return Days(dialect.shared(utc), dialect.shared(clock))


def _as_iso(text: str, pattern: str, otherwise: str, dialect: Dialect) -> str:
    """ISO text from a pattern whose fields have fixed widths, which needs no parser."""
    fields = {}
    shape = ""
    position = 1
    for piece in re.findall("%.|.", pattern):
        if piece not in _FIELD_WIDTHS and (len(piece) > 1 or piece in "*?[]"):
            return otherwise
        width = _FIELD_WIDTHS.get(piece, 1)
        fields[piece] = f"substr({text}, {position}, {width})"
        shape += piece if len(piece) == 1 else ("[A-Za-z]" if piece == "%b" else "[0-9]") * width
        position += width
    if "%Y" not in fields:
        return otherwise
    month = fields.get("%m", "'01'")
    if "%q" in fields:
        month = _looked_up(fields["%q"], "1234", range(1, 13, 3))
    elif "%b" in fields:
        month = _looked_up(f"lower({fields['%b']})", _MONTHS.split(), range(1, 13))
    day = fields.get("%d", "'01'")
    hour, minute, second = (fields.get(field, "'00'") for field in ("%H", "%M", "%S"))
    iso = f"{fields['%Y']} || '-' || {month} || '-' || {day}"
    iso = f"{iso} || ' ' || {hour} || ':' || {minute} || ':' || {second}"
    return f"CASE WHEN {dialect.matches(text, shape)} THEN {iso} ELSE {otherwise} END"


def _looked_up(text: str, words: Sequence[str], months: range) -> str:
    """The two digits of the month that the text stands for, among `words`."""
    cases = (f"WHEN '{word}' THEN '{month:02}'" for word, month in zip(words, months, strict=True))
    return f"CASE {text} {' '.join(cases)} END"


def part(name: str, clock: str, dialect: Dialect) -> str:
    """A part of a date, such as its month, as the whole number of `expression.date_part`."""
    seconds = dialect.whole_seconds(clock)
    field = dialect.shared(dialect.date_field("month" if name == "quarter" else name, seconds))
    if name == "quarter":
        return f"CAST(floor(({field} + 2) / 3e0) AS INTEGER)"
    return f"(({field} + 6) % 7 + 1)" if name == "weekday" else field
