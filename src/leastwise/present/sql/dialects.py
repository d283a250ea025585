"""What DuckDB and SQLite each call the few operations that a prediction needs."""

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

    def strptime(self, text: str, pattern: str) -> str:
        """The days of text in this pattern, or NULL, where the database can parse it."""
        return "NULL"

    def exact_number(self, column: str) -> str:
        """A number as it was typed, to match a level by."""
        return self.number(column)

    def utc_days(self, text: str) -> str:
        """`days`, of ISO text that is known to have no time zone."""
        return self.days(text)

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
    quote, character = "`", "char"

    def number(self, column: str) -> str:
        numeric = f"CAST({column} AS NUMERIC) = {column}"  # or text such as 'NA' would be 0
        return self.finite(f"CASE WHEN {numeric} THEN CAST({column} AS REAL) END")

    def days(self, column: str) -> str:
        return f"CASE WHEN typeof({column}) = 'text' THEN julianday({column}) - 2440587.5e0 END"

    def duration(self, column: str) -> str:
        return f"(julianday('2000-01-01 ' || {column}) - 2451544.5e0)"

    def is_text(self, column: str) -> str:
        return f"typeof({column}) = 'text'"

    def finite(self, value: str) -> str:
        return f"NULLIF(NULLIF({value}, 9e999), -9e999)"


DIALECTS: dict[str, Dialect] = {"duckdb": _DuckDB(), "sqlite": _SQLite()}
