"""SQL that reads a column as leastwise does: as a number, as days, or as the name of a level."""

import unicodedata
from collections.abc import Mapping
from typing import Any

from leastwise.design.design import Input
from leastwise.present.arithmetic.expressions import as_float32
from leastwise.present.arithmetic.language import literal
from leastwise.present.sql import dates as sql_dates
from leastwise.present.sql.dialects.dialect import Dialect
from leastwise.tables.cells import dates
from leastwise.tables.cells.formats import Markers
from leastwise.tables.cells.labels import level_name
from leastwise.tables.cells.numerals import SPACES, is_plain
from leastwise.tables.table import Notation

# DuckDB reads a CSV column of these as booleans.
_BOOLEAN_WORDS = {"yes": "true", "t": "true", "no": "false", "f": "false"}
_NAN = "-nan"  # DuckDB writes the NaN that arithmetic gives with its sign


def numeric_value(
    source: Input, dialect: Dialect, markers: Markers, on_clock: bool, truths: bool, legacy: bool
) -> str:
    """A number or a date, with its fill or NULL for a gap.

    Times are in UTC unless they are to be `on_clock`. With `truths`, the column may be boolean.
    `legacy` is as in `ReadOptions`.
    """
    name = dialect.name(source.name)
    notation = source.notation or Notation()
    if source.form == "date":
        days = sql_dates.days(name, notation, dialect)
        value = days.clock if on_clock and not legacy else days.utc
    else:
        value = dialect.shared(_number(name, notation, dialect, truths))
    cases = []
    fill = "NULL" if source.fill is None else literal(float(source.fill))
    for marker in markers.numbers:
        marked = f"{value} = {literal(marker)}"
        if (
            not legacy
            and (single := float32_test([source], dialect))
            and (twin := as_float32(marker)) != marker
        ):
            marked += f" OR {single} AND {value} = {literal(twin)}"
        cases.append(f"WHEN {marked} THEN {fill}")
    if source.fill is not None:  # only a cell that is no number is looked at as text
        words = ", ".join(map(dialect.string, [*markers.in_numbers, _NAN]))
        text = dialect.trimmed(f"CAST({name} AS TEXT)")
        cases.append(f"WHEN {value} IS NOT NULL THEN {value}")
        cases.append(f"WHEN COALESCE({text}, '') IN ({words}) THEN {fill}")
    return dialect.shared(f"CASE {' '.join(cases)} ELSE {value} END") if cases else value


def float32_test(sources: list[Input], dialect: Dialect) -> str | None:
    """The condition that these columns are float32, or were in training; None if they cannot be."""
    tests = []
    for source in sources:
        notation = source.notation or Notation()
        if source.form == "date" or source.derived:
            return None
        test = "TRUE" if notation.float32 else dialect.float32_test(dialect.name(source.name))
        if test is None:
            return None
        tests.append(test)
    return " AND ".join(dict.fromkeys(tests))


def _number(name: str, notation: Notation, dialect: Dialect, truths: bool) -> str:
    """A column's number, read in the notation of the training rows, such as $1,200 or 1.200,5."""
    if notation.duration:
        return f"COALESCE({dialect.exact_number(name)}, {dialect.duration(name)})"
    if notation.money:
        return dialect.money(name)
    plain = dialect.number_or_truth(name) if truths else dialect.number(name)
    if not (
        notation.decimal == "," or notation.thousands or notation.currency or notation.accounting
    ):
        return plain
    text = dialect.trimmed(f"CASE WHEN {dialect.is_text(name)} THEN CAST({name} AS TEXT) END")
    marks = SPACES if notation.thousands.isspace() else notation.thousands.strip(".")
    for old, new in [*((mark, "") for mark in marks + notation.currency), ("(", "-"), (")", "")]:
        text = f"replace({text}, {dialect.string(old)}, '{new}')"
    text = dialect.shared(text)
    text = dialect.shared(
        f"CASE WHEN {text} LIKE '%-' THEN '-' || rtrim({text}, '-') ELSE {text} END"
    )
    if notation.decimal == ",":  # but 1.5 and 0.125 show by themselves that their point is decimal
        grouped = dialect.matches(text, "*[0-9].[0-9][0-9][0-9]")
        grouped += " AND NOT " + dialect.matches(f"ltrim({text}, '-')", "0.*")
        converted = f"replace(replace({text}, '.', ''), ',', '.')"
        text = f"CASE WHEN {text} LIKE '%,%' OR ({grouped}) THEN {converted} ELSE {text} END"
    written = dialect.parsed(f"trim({text})")
    return f"CASE WHEN {dialect.is_text(name)} THEN {written} ELSE {plain} END"


def label(source: Input, dialect: Dialect) -> str:
    """The text to match with `spellings`. Fractions and moments are matched by value first."""
    name = dialect.name(source.name)
    levels = source.levels or ()
    text = dialect.text(name)
    if source.form == "boolean":
        text = f"lower({text})"
    elif source.form != "text":
        values = {float(v): v for v in levels if is_plain(v) and level_name(float(v), "code") == v}
        if source.notation and source.notation.float32:  # as a database without that type has them
            values = {as_float32(value): level for value, level in values.items()} | values
        value = dialect.exact_number(name)
        text = _by_value(value, values, dialect.matches(text, "*[.eE]*"), text, dialect)
    elif levels and all(dates.days(level, dates.ISO) is not None for level in levels):
        moments = {round((dates.days(v, dates.ISO) or 0.0) * 86_400e3): v for v in levels}
        if len(moments) == len(levels):
            value = f"round({dialect.days(dialect.moment_text(name))} * 86400e3)"
            text = _by_value(value, moments, f"{name} IS NOT NULL", text, dialect)
    if words := {_BOOLEAN_WORDS[v.lower()]: v for v in levels if v.lower() in _BOOLEAN_WORDS}:
        text = dialect.shared(text)
        cases = " ".join(f"WHEN '{truth}' THEN {dialect.string(v)}" for truth, v in words.items())
        typed = f"CASE WHEN NOT ({dialect.is_text(name)}) THEN CASE {text} {cases} END END"
        text = f"COALESCE({typed}, {text})"
    return dialect.subject(text if source.fill is None else f"COALESCE({text}, '')")


def _by_value(
    value: str, levels: Mapping[Any, str], when: str, otherwise: str, dialect: Dialect
) -> str:
    """The name of the level that has this value, if `when` holds; and else `otherwise`."""
    if not levels:
        return otherwise
    cases = " ".join(f"WHEN {literal(v)} THEN {dialect.string(n)}" for v, n in levels.items())
    value = dialect.subject(value)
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
