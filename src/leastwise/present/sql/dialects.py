"""What each database calls the few operations that a prediction needs."""

import re
import unicodedata
from abc import ABC, abstractmethod

from leastwise.errors import UsageError, quoted
from leastwise.present.text import safe

_SPACES = " \t\r\n\u00a0\u2009\u202f\u3000"
_FUNCTIONS = {
    "log": "ln({})",
    "log1p": "ln(1e0 + {})",
    "sqrt": "sqrt({})",
    "exp": "exp({})",
    "expm1": "(exp({}) - 1e0)",
    "positive_part": "(0.5e0 * ({0} + abs({0})))",
}


def literal(value: float) -> str:
    """With an exponent, a number is a double: never an integer or a decimal."""
    text = repr(float(value))
    text = text if "e" in text else f"{text}e0"
    return f"({text})" if text.startswith("-") else text


class Dialect(ABC):
    """What differs between databases. Each method takes SQL text and gives SQL text."""

    quote: str
    character: str
    greatest, null = "greatest", "NULL"
    functions = _FUNCTIONS

    def name(self, column: str) -> str:
        """A column's name, quoted. SQL has no escapes there, so a control character is refused."""
        if safe(column, keep="\t\r\n") != column:
            raise UsageError(
                f"Column {quoted(column)} has a control character in its name, which SQL cannot "
                "escape. Rename it and refit."
            )
        return self.quote + column.replace(self.quote, self.quote * 2) + self.quote

    def string(self, text: str) -> str:
        """Text as a literal, with control characters by their numbers."""
        pieces = ["'"]
        for char in text:
            control = unicodedata.category(char) == "Cc"
            pieces.append(f"' || {self.character}({ord(char)}) || '" if control else char)
            if char == "'":
                pieces.append("'")
        return "".join(pieces) + "'"

    def text(self, column: str) -> str:
        """Any column as text, without the spaces that leastwise trims."""
        return f"trim(CAST({column} AS TEXT), {self.string(_SPACES)})"

    def matches(self, text: str, glob: str) -> str:
        """Whether text fits a pattern of plain characters, [ranges] and *."""
        return f"{text} GLOB {self.string(glob)}"

    def power(self, base: str, exponent: str) -> str:
        """Anything but an error, where it has no real value."""
        return f"pow({base}, {exponent})"

    def double(self, value: str) -> str:
        """A number as a double, where the database would leave it a decimal."""
        return value

    def strptime(self, text: str, pattern: str) -> str:
        """The days of text in this pattern, or NULL, where the database can parse it."""
        return "NULL"

    def exact_number(self, column: str) -> str:
        """A number as it was typed, to match a level by."""
        return self.number(column)

    def utc_days(self, text: str) -> str:
        """`days`, of ISO text that is known to have no time zone."""
        return self.days(text)

    def date_field(self, name: str, seconds: str) -> str:
        """The year, month, hour or weekday (from 0 on Sunday) of seconds since 1970."""
        moment = f"TIMESTAMP '1970-01-01' + {seconds} * INTERVAL '1 second'"
        return f"CAST(extract({'dow' if name == 'weekday' else name} FROM {moment}) AS INTEGER)"

    @abstractmethod
    def is_text(self, column: str) -> str:
        """Whether a value is stored as text."""

    @abstractmethod
    def number(self, column: str) -> str:
        """A finite double, or NULL."""

    @abstractmethod
    def days(self, column: str) -> str:
        """A date, a timestamp or ISO text, as days since 1970 in UTC."""

    @abstractmethod
    def duration(self, column: str) -> str:
        """A span or a time of day, in days."""

    @abstractmethod
    def finite(self, value: str) -> str:
        """The value, or NULL for infinity and NaN."""


class _DuckDB(Dialect):
    quote, character = '"', "chr"
    # Outside their domain ln and sqrt are errors, which would end the whole query.
    functions = _FUNCTIONS | {
        "log": "ln(NULLIF(greatest({}, 0e0), 0e0))",
        "log1p": "ln(NULLIF(greatest(1e0 + {}, 0e0), 0e0))",
        "sqrt": "pow({}, 0.5e0)",
    }

    def number(self, column: str) -> str:
        return self.finite(f"TRY_CAST({column} AS DOUBLE)")

    def days(self, column: str) -> str:
        zoned, plain = (
            f"epoch(TRY_CAST({self.text(column)} AS TIMESTAMP{tz}))" for tz in ("TZ", "")
        )
        has_zone = f"regexp_matches({self.text(column)}, ':[0-9.]+ ?(Z|UTC|[-+][0-9:]+)$')"
        return f"(CASE WHEN {has_zone} THEN {zoned} ELSE {plain} END / 86400e0)"

    def exact_number(self, column: str) -> str:
        return f"TRY_CAST({self.text(column)} AS DOUBLE)"  # by way of text, a float32 0.1 is 0.1

    def utc_days(self, text: str) -> str:
        return f"(epoch(TRY_CAST({text} AS TIMESTAMP)) / 86400e0)"

    def strptime(self, text: str, pattern: str) -> str:
        if "%q" in pattern:
            return "NULL"
        return f"(epoch(try_strptime({text}, {self.string(pattern)})) / 86400e0)"

    def duration(self, column: str) -> str:
        return f"(epoch(TRY_CAST(CAST({column} AS TEXT) AS INTERVAL)) / 86400e0)"

    def is_text(self, column: str) -> str:
        return f"typeof({column}) = 'VARCHAR'"

    def finite(self, value: str) -> str:
        return f"CASE WHEN isfinite({value}) THEN {value} END"


class _SQLite(Dialect):
    # SQLite takes an unknown name in double quotes for a string, and so for the number 0.
    quote, character, greatest = "`", "char", "max"

    def number(self, column: str) -> str:
        numeric = f"CAST({column} AS NUMERIC) = {column}"  # or text such as 'NA' would be 0
        return self.finite(f"CASE WHEN {numeric} THEN CAST({column} AS REAL) END")

    def days(self, column: str) -> str:
        return f"CASE WHEN typeof({column}) = 'text' THEN julianday({column}) - 2440587.5e0 END"

    def date_field(self, name: str, seconds: str) -> str:
        code = {"year": "%Y", "month": "%m", "weekday": "%w", "hour": "%H"}[name]
        return f"CAST(strftime('{code}', {seconds}, 'unixepoch') AS INTEGER)"

    def duration(self, column: str) -> str:
        return f"(julianday('2000-01-01 ' || {column}) - 2451544.5e0)"

    def is_text(self, column: str) -> str:
        return f"typeof({column}) = 'text'"

    def finite(self, value: str) -> str:
        return f"NULLIF(NULLIF({value}, 9e999), -9e999)"


def _let(body: str, **values: str) -> str:
    """PostgreSQL's way to compute values once. `body` has each as {name}."""
    names = {name: f'"leastwise {name}"' for name in values}
    inner = ", ".join(f"{value} AS {names[name]}" for name, value in values.items())
    for name, quoted_name in names.items():
        body = body.replace(f"{{{name}}}", quoted_name)
    return f'(SELECT {body} FROM (SELECT {inner} OFFSET 0) AS "leastwise values")'


class _Postgres(Dialect):
    """A failed cast or an overflow would end the whole query, so each is foreseen."""

    quote, character, null = '"', "chr", "CAST(NULL AS FLOAT8)"
    _exp = _let(
        "CASE WHEN {x} < -700 THEN 0e0 WHEN {x} > 709 THEN 'Infinity' ELSE exp({x}) END",
        x="CAST({} AS FLOAT8)",
    )
    functions = _FUNCTIONS | {
        "log": "ln(NULLIF(greatest({}, 0e0), 0e0))",
        "log1p": "ln(NULLIF(greatest(1e0 + {}, 0e0), 0e0))",
        "sqrt": _let("CASE WHEN {x} >= 0 THEN sqrt({x}) END", x="{}"),
        "exp": _exp,
        "expm1": f"({_exp} - 1e0)",
    }
    _NUMBER = "^[-+]?([0-9]{1,99}[.]?[0-9]{0,99}|[.][0-9]{1,99})([eE][-+]?[01]?[0-9]{1,2})?$"
    _DAY = "^(?!0000)[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
    _TIME = "([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?"
    _ZONE = " ?(Z|UTC|[-+](0[0-9]|1[0-5])(:?[0-5][0-9])?)$"

    def matches(self, text: str, glob: str) -> str:
        pieces = re.findall(r"\[.*?\]|.", glob, re.DOTALL)
        spelt = (".*" if p == "*" else p if len(p) > 1 else re.escape(p) for p in pieces)
        return f"{text} ~ {self.string('^' + ''.join(spelt) + '$')}"

    def power(self, base: str, exponent: str) -> str:
        real = "{x} > 0 OR ({x} = 0 AND {p} >= 0) OR ({x} < 0 AND {p} = floor({p}))"
        body = f"CASE WHEN {real} THEN pow({{x}}, {{p}}) END"
        return _let(body, x=self.double(base), p=self.double(exponent))

    def double(self, value: str) -> str:
        return f"CAST({value} AS FLOAT8)"

    def number(self, column: str) -> str:
        truths = "WHEN lower({x}) = 'true' THEN 1e0 WHEN lower({x}) = 'false' THEN 0e0"
        body = f"CASE WHEN {{x}} ~ '{self._NUMBER}' THEN CAST({{x}} AS FLOAT8) {truths} END"
        return _let(body, x=self.text(column))

    def days(self, column: str) -> str:
        month_end = "CAST(left({x}, 8) || '01' AS DATE) + INTERVAL '1 month -1 day'"
        body = (
            f"CASE WHEN {{x}} !~ '{self._DAY}([ T]{self._TIME}({self._ZONE})?)?$' THEN NULL "
            f"WHEN CAST(substr({{x}}, 9, 2) AS INTEGER) > extract(day FROM {month_end}) THEN NULL "
            f"WHEN {{x}} ~ ':.*{self._ZONE}' THEN extract(epoch FROM CAST({{x}} AS TIMESTAMPTZ)) "
            "ELSE extract(epoch FROM CAST({x} AS TIMESTAMP)) END"
        )
        iso = self.text(f"to_json({column}) #>> ARRAY[]::TEXT[]")  # whatever the DateStyle
        return f"({self.double(_let(body, x=iso))} / 86400e0)"

    def duration(self, column: str) -> str:
        span = f"CAST(CAST({column} AS TEXT) AS INTERVAL)"
        typed = self._is_of(column, "interval", "time without time zone")
        return f"CASE WHEN {typed} THEN {self.double(f'extract(epoch FROM {span})')} / 86400e0 END"

    def is_text(self, column: str) -> str:
        return self._is_of(column, "text", "character varying", "character")

    def _is_of(self, column: str, *types: str) -> str:
        return f"CAST(pg_typeof({column}) AS TEXT) IN ({', '.join(map(self.string, types))})"

    def finite(self, value: str) -> str:
        return f"NULLIF(NULLIF(NULLIF({self.double(value)}, 'Infinity'), '-Infinity'), 'NaN')"


DIALECTS: dict[str, Dialect] = {"duckdb": _DuckDB(), "sqlite": _SQLite(), "postgres": _Postgres()}
