"""The operations that differ between databases, with the spelling that most of them share."""

import unicodedata
from abc import abstractmethod
from itertools import groupby

from leastwise.errors import UsageError, quoted
from leastwise.present.arithmetic.language import Cases, Language
from leastwise.present.text import safe

_SPACES = " \t\r\n\u00a0\u2009\u202f\u3000"
ENDS_IN_OFFSET = ":[0-9.]+ ?(Z|UTC|[-+][0-9:]+)$"
_TRUTHS = {symbol: f"{{}} {symbol} {{}}" for symbol in ("<", "<=", ">", ">=", "!=")} | {
    "==": "{} = {}",
    "&": "sign({}) * sign({}) != 0",  # not AND, which gives FALSE for NULL AND FALSE
    "|": "abs({}) + abs({}) != 0",
}


class Dialect(Language):
    """The SQL of one expression in one database, with the ways to read its columns."""

    quote = '"'
    character = "chr"
    null = "NULL"
    _fence = ""  # what keeps the database from copying a layer's values to where they are used

    def case(self, cases: Cases, otherwise: str | None = None) -> str:
        last = "" if otherwise is None else f" ELSE {otherwise}"
        return f"CASE {_whens(cases)}{last} END"

    def switch(self, subject: str, cases: Cases) -> str:
        return f"CASE {subject} {_whens(cases)} END"

    def equal(self, left: str, right: str) -> str:
        return f"{left} = {right}"

    def among(self, value: str, choices: list[str]) -> str:
        if len(choices) == 1:
            return self.equal(value, choices[0])
        return f"{value} IN ({', '.join(choices)})"

    def both(self, left: str, right: str) -> str:
        return f"{left} AND {right}"

    def known(self, value: str) -> str:
        return f"{value} IS NOT NULL"

    def truth(self, operator: str, left: str, right: str) -> str:
        return f"(1e0 * CAST(({_TRUTHS[operator].format(left, right)}) AS INTEGER))"

    def whole(self, root: str) -> str:
        """The finished expression, with its shared operands."""
        layers, body = self._subexpressions.in_layers(root, lambda n: self.name(f"lw {n}"))
        lists = [",\n".join(f"{text} AS {name}" for name, text in each) for each in layers]
        return f"({self._with_layers(lists, body)})"

    def _with_layers(self, layers: list[str], body: str) -> str:
        for at, values in reversed(list(enumerate(layers))):
            body = (
                f"(SELECT {body}\nFROM (SELECT {values}{self._fence}) AS {self.name(f'lw {at}:')})"
            )
        return body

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
        pieces: list[str] = []
        for is_control, run in groupby(text, lambda char: unicodedata.category(char) == "Cc"):
            if is_control:
                pieces += [f"{self.character}({ord(char)})" for char in run]
            else:
                pieces.append("'" + "".join(run).replace("'", "''") + "'")
        return " || ".join(pieces) or "''"

    def text(self, column: str) -> str:
        """Any column as text, without the spaces that leastwise trims."""
        return self.shared(self.trimmed(f"CAST({column} AS TEXT)"))

    def trimmed(self, text: str) -> str:
        """Text without the spaces that leastwise trims."""
        return f"trim({text}, {self.string(_SPACES)})"

    def matches(self, text: str, glob: str) -> str:
        """The condition that text fits a pattern of plain characters, [ranges] and *."""
        return f"{text} GLOB {self.string(glob)}"

    def whole_seconds(self, days: str) -> str:
        """The whole seconds in some days. A millisecond short of a second counts as that second."""
        return self.shared(f"floor({days} * 86400e0 + 1e-3)")

    def strptime(self, text: str, pattern: str) -> str | None:
        """The days of text in this pattern, or NULL; None if the database has no parser."""
        return None

    def exact_number(self, column: str) -> str:
        """A number as it was typed, for matching levels. Read as text, a float32 0.1 is 0.1."""
        return self.parsed(self.text(column))

    def number_or_truth(self, column: str) -> str:
        """A finite double or NULL, from a column that may be of the type boolean."""
        return self.number(column)

    def money(self, column: str) -> str:
        """A finite double or NULL, from a column that may be of PostgreSQL's type money."""
        return self.number(column)

    def parsed(self, text: str) -> str:
        """The finite double that trimmed text spells, or NULL."""
        return self.number(self.shared(text))

    def moment_text(self, column: str) -> str:
        """A date or a time as ISO text, and any other value as its text."""
        return self.text(column)

    @abstractmethod
    def is_text(self, column: str) -> str:
        """The condition that a value is stored as text."""

    @abstractmethod
    def float32_test(self, column: str) -> str | None:
        """The condition that a column's type is float32; None if the database has no such type."""

    @abstractmethod
    def number(self, column: str) -> str:
        """A column's value as a finite double, or NULL."""

    @abstractmethod
    def has_offset(self, text: str) -> str:
        """The condition that ISO text ends in an offset from UTC."""

    @abstractmethod
    def days(self, text: str) -> str:
        """ISO text as days since 1970 in UTC, or NULL."""

    @abstractmethod
    def clock_days(self, text: str) -> str:
        """The days of valid ISO text as its clock shows them, whatever its offset."""

    @abstractmethod
    def utc_offset(self, days: str, zone: str) -> str:
        """The days by which the clock of a place is ahead of UTC, at this moment."""

    @abstractmethod
    def date_field(self, name: str, seconds: str) -> str:
        """The year, month, hour or weekday (from 0 on Sunday) of whole seconds since 1970."""

    @abstractmethod
    def duration(self, column: str) -> str:
        """A span or a time of day, in days."""


def _whens(cases: Cases) -> str:
    return " ".join(f"WHEN {when} THEN {then}" for when, then in cases)
