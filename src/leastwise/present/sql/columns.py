"""SQL that reads a column as leastwise does: as a number, as days, or as the name of a level."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from leastwise.design.design import Input
from leastwise.present.sql.dialects import Dialect, literal
from leastwise.tables.cells import dates
from leastwise.tables.cells.formats import Markers
from leastwise.tables.cells.labels import level_name
from leastwise.tables.cells.numerals import SPACES, is_plain
from leastwise.tables.table import Notation

# DuckDB reads a CSV column of these as booleans.
_BOOLEAN_WORDS = {"yes": "true", "t": "true", "no": "false", "f": "false"}
_FIELD_WIDTHS = {"%Y": 4, "%m": 2, "%d": 2, "%H": 2, "%M": 2, "%S": 2, "%q": 1, "%b": 3}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_BASIC_TIME = "%Y%m%dT%H%M%S"
_NAN = "-nan"  # DuckDB writes the NaN that arithmetic gives with its sign


def numeric_value(source: Input, dialect: Dialect, markers: Markers) -> str:
    """A number or a date, with its fill or NULL for a gap."""
    name, notation = dialect.name(source.name), source.notation or Notation()
    if source.form == "date":
        value = _days(name, notation.date_format, dialect)
    else:
        value = _number(name, notation, dialect)
    missing = [f"{value} = {literal(marker)}" for marker in markers.numbers]
    if source.fill is not None:
        words = ", ".join(map(dialect.string, [*markers.in_numbers, _NAN]))
        missing.append(f"COALESCE({dialect.text(name)}, '') IN ({words})")
    fill = "NULL" if source.fill is None else literal(float(source.fill))
    return f"CASE WHEN {' OR '.join(missing)} THEN {fill} ELSE {value} END" if missing else value


def _number(name: str, notation: Notation, dialect: Dialect) -> str:
    plain = dialect.number(name)
    if notation.duration:
        return f"COALESCE({plain}, {dialect.duration(name)})"
    if not (
        notation.decimal == "," or notation.thousands or notation.currency or notation.accounting
    ):
        return plain
    text = dialect.text(name)
    marks = SPACES if notation.thousands.isspace() else notation.thousands.strip(".")
    for old, new in [*((mark, "") for mark in marks + notation.currency), ("(", "-"), (")", "")]:
        text = f"replace({text}, {dialect.string(old)}, '{new}')"
    text = f"CASE WHEN {text} LIKE '%-' THEN '-' || rtrim({text}, '-') ELSE {text} END"
    if notation.decimal == ",":  # but 1.5 and 0.125 show by themselves that their point is decimal
        grouped = dialect.matches(text, "*[0-9].[0-9][0-9][0-9]")
        grouped += " AND NOT " + dialect.matches(f"ltrim({text}, '-')", "0.*")
        converted = f"replace(replace({text}, '.', ''), ',', '.')"
        text = f"CASE WHEN {text} LIKE '%,%' OR ({grouped}) THEN {converted} ELSE {text} END"
    written = dialect.number(f"trim({text})")
    return f"CASE WHEN {dialect.is_text(name)} THEN {written} ELSE {plain} END"


def _days(name: str, pattern: str, dialect: Dialect) -> str:
    """By the pattern that training used, and else as the database reads dates."""
    text = dialect.text(name)
    if pattern in (dates.DAY_DIGITS, dates.MONTH_DIGITS):  # which a column of floats ends in .0
        text = f"replace({text}, '.0', '')"
    readings = [_by_position(text, pattern or _BASIC_TIME, dialect)]
    if pattern:
        readings.append(dialect.strptime(text, pattern))
    return f"COALESCE({', '.join(readings)}, {dialect.days(name)})"


def _by_position(text: str, pattern: str, dialect: Dialect) -> str:
    """Days from a pattern whose fields have fixed widths, which needs no parser."""
    fields, shape, position = {}, "", 1
    for piece in re.findall("%.|.", pattern):
        if piece not in _FIELD_WIDTHS and (len(piece) > 1 or piece in "*?[]"):
            return "NULL"
        width = _FIELD_WIDTHS.get(piece, 1)
        fields[piece] = f"substr({text}, {position}, {width})"
        shape += piece if len(piece) == 1 else ("[A-Za-z]" if piece == "%b" else "[0-9]") * width
        position += width
    if "%Y" not in fields:
        return "NULL"
    month = fields.get("%m", "'01'")
    if "%q" in fields:
        month = _looked_up(fields["%q"], "1234", range(1, 13, 3))
    elif "%b" in fields:
        month = _looked_up(f"lower({fields['%b']})", _MONTHS.split(), range(1, 13))
    day = fields.get("%d", "'01'")
    hour, minute, second = (fields.get(field, "'00'") for field in ("%H", "%M", "%S"))
    iso = f"{fields['%Y']} || '-' || {month} || '-' || {day}"
    iso = f"({iso} || ' ' || {hour} || ':' || {minute} || ':' || {second})"
    return f"CASE WHEN {dialect.matches(text, shape)} THEN {dialect.utc_days(iso)} END"


def _looked_up(text: str, words: Sequence[str], months: range) -> str:
    cases = (f"WHEN '{word}' THEN '{month:02}'" for word, month in zip(words, months, strict=True))
    return f"CASE {text} {' '.join(cases)} END"


def label(source: Input, dialect: Dialect) -> str:
    """The text to match with `spellings`. Fractions and moments are matched by value first."""
    name, levels = dialect.name(source.name), source.levels or ()
    text = dialect.text(name)
    if source.form == "boolean":
        text = f"lower({text})"
    elif source.form != "text":
        values = {float(v): v for v in levels if is_plain(v) and level_name(float(v), "code") == v}
        value = dialect.exact_number(name)
        text = _by_value(value, values, dialect.matches(text, "*[.eE]*"), text, dialect)
    elif levels and all(dates.days(level, dates.ISO) is not None for level in levels):
        moments = {round((dates.days(v, dates.ISO) or 0.0) * 86_400e3): v for v in levels}
        if len(moments) == len(levels):
            value = f"round({dialect.days(name)} * 86400e3)"
            text = _by_value(value, moments, f"{name} IS NOT NULL", text, dialect)
    if words := {_BOOLEAN_WORDS[v.lower()]: v for v in levels if v.lower() in _BOOLEAN_WORDS}:
        cases = " ".join(f"WHEN '{truth}' THEN {dialect.string(v)}" for truth, v in words.items())
        typed = f"CASE WHEN NOT ({dialect.is_text(name)}) THEN CASE {text} {cases} END END"
        text = f"COALESCE({typed}, {text})"
    return text if source.fill is None else f"COALESCE({text}, '')"


def _by_value(
    value: str, levels: Mapping[Any, str], when: str, otherwise: str, dialect: Dialect
) -> str:
    if not levels:
        return otherwise
    cases = " ".join(f"WHEN {literal(v)} THEN {dialect.string(n)}" for v, n in levels.items())
    return f"COALESCE(CASE WHEN {when} THEN CASE {value} {cases} END END, {otherwise})"


def gap_words(source: Input, markers: Markers) -> list[str]:
    """The texts from `label` that stand for a missing value."""
    markers = markers.sparing_na if source.notation and source.notation.na_is_level else markers
    return ["", *(markers.in_text if source.form == "text" else (*markers.in_numbers, _NAN))]


def spellings(source: Input, markers: Markers) -> dict[str, str]:
    """The level that each text from `label` stands for."""
    spelt = {level: level for level in source.levels or ()}
    for level in source.levels or ():
        for other in _other_spellings(level, source):
            spelt.setdefault(other, level)
    if source.fill is not None:
        for marker in gap_words(source, markers):
            spelt.setdefault(marker, level_name(source.fill, "text"))
    return spelt


def _other_spellings(level: str, source: Input) -> list[str]:
    if source.form == "boolean":
        return {"true": ["1"], "false": ["0"]}.get(level, [])
    if source.notation and source.notation.code_width:
        return [level.lstrip("0") or "0"]
    return [unicodedata.normalize("NFD", level)]
