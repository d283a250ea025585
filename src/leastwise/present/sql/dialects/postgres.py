"""PostgreSQL's SQL, from version 12 on."""

import re

from leastwise.present.sql.dialects.dialect import ENDS_IN_OFFSET, Dialect

# A product of two values within these sizes neither overflows nor underflows.
_LARGEST = "1e150"
_SMALLEST = "1e-150"
_LARGEST_LOG = 345
_INFINITY = "CAST('Infinity' AS FLOAT8)"
_NUMBER = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[01]?[0-9]?[0-9])?$"
_DAY = "^(?!0000)[0-9][0-9][0-9][0-9]-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_TIME = "([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
_ZONE = " ?(Z|UTC|[-+](0[0-9]|1[0-5])(:?[0-5][0-9])?(:[0-5][0-9])?)"
_MOMENT = f"{_DAY}([ T]{_TIME}({_ZONE})?)?$"

# PostgreSQL takes these zones for abbreviations, which have no summer time.
_PLACES = {
    "CET": "Europe/Brussels",
    "MET": "Europe/Brussels",
    "EET": "Europe/Athens",
    "WET": "Europe/Lisbon",
}


def _holds_numbers(column: str) -> str:
    """The condition that a column's type is not text.

    The literals take the column's type, and only text keeps the leading space. The query planner
    evaluates the condition once, so it costs nothing per row.
    """
    return f"CASE WHEN FALSE THEN {column} ELSE ' 1' END = '1'"


def _as_regex(piece: str) -> str:
    """The regular expression for one piece of a glob: a *, a [range] or a plain character."""
    if piece == "*":
        return ".*"
    return piece if len(piece) > 1 else re.escape(piece)


class Postgres(Dialect):
    """A database in which a failed cast, an overflow or an underflow ends the whole query."""

    null = "CAST(NULL AS FLOAT8)"
    _fence = " OFFSET 0"

    def trimmed(self, text: str) -> str:
        return f"btrim({text}, U&' \\0009\\000D\\000A\\00A0\\2009\\202F\\3000')"

    def matches(self, text: str, glob: str) -> str:
        pieces = re.findall(r"\[.*?\]|.", glob, re.DOTALL)
        pattern = "".join(map(_as_regex, pieces))
        return f"{text} ~ {self.string(f'^{pattern}$')}"

    def function(self, name: str, value: str) -> str:
        if name == "exp":
            return self._exp(value, _LARGEST_LOG)
        if name == "log2":  # which it has only for decimals
            return f"({self.function('log', value)} / ln({self.double('2e0')}))"
        return super().function(name, self.double(value))

    def exp(self, value: str) -> str:
        return self._exp(value, 700)

    def odds(self, value: str) -> str:
        return self._exp(value, 700, "1e304")  # PostgreSQL 12 takes 1 / infinity for an underflow

    def _exp(self, value: str, most: int, beyond: str = _INFINITY) -> str:
        x = self.shared(self.double(value))
        return f"CASE WHEN {x} < -{most} THEN 0e0 WHEN {x} > {most} THEN {beyond} ELSE exp({x}) END"

    def power(self, base: str, exponent: str) -> str:
        x = self.shared(self.double(base))
        p = self.double(exponent)
        p = p if re.fullmatch(r"[-+.e0-9()]+", exponent) else self.shared(p)
        log = f"{p} * ln(abs({x}))"
        return (
            f"CASE WHEN {x} = 0 THEN pow({x}, CASE WHEN {p} >= 0 THEN {p} END) "
            f"WHEN {x} < 0 AND {p} != floor({p}) THEN NULL WHEN {log} < -{_LARGEST_LOG} THEN 0e0 "
            f"WHEN {log} <= {_LARGEST_LOG} THEN pow({x}, {p}) END"
        )

    def product(self, left: str, symbol: str, right: str) -> str:
        left = self.shared(self.double(left))
        right = self.shared(right)
        value = super().product(left, symbol, right)
        if symbol == "/":
            value = f"CASE WHEN abs({right}) = {_INFINITY} THEN 0e0 * {left} ELSE {value} END"
        value = self.shared(value)
        return (
            f"CASE WHEN abs({value}) < {_SMALLEST} THEN 0e0 WHEN abs({value}) < {_LARGEST} "
            f"THEN {value} ELSE {value} * {_INFINITY} END"
        )

    def factor(self, value: str) -> str:
        return f"({self.double(value)} + {_SMALLEST} - {_SMALLEST})"  # 0, for what is far smaller

    def double(self, value: str) -> str:
        return f"CAST({value} AS FLOAT8)"

    def is_text(self, column: str) -> str:
        return self._is_of(column, "text", "varchar", "bpchar")

    def float32_test(self, column: str) -> str:
        return self._is_of(column, "real")

    def _is_of(self, column: str, *types: str) -> str:
        listed = ", ".join(f"CAST('{each}' AS REGTYPE)" for each in types)
        return f"pg_typeof({column}) IN ({listed})"

    def number(self, column: str) -> str:
        return self._typed_or_parsed(column, self.double(column))

    def money(self, column: str) -> str:
        return self._typed_or_parsed(column, self.double(f"CAST({column} AS NUMERIC)"))

    def _typed_or_parsed(self, column: str, value: str) -> str:
        typed = f"CASE WHEN abs({value}) < {_LARGEST} THEN {value} END"
        return f"CASE WHEN {_holds_numbers(column)} THEN {typed} ELSE {self._of_text(column)} END"

    def number_or_truth(self, column: str) -> str:
        """A finite double or NULL, from a column that may be of the type boolean.

        A boolean cannot be cast to a double, but every type can be compared with '0' and '1'.
        """
        text = f"lower(CAST({column} AS TEXT))"
        truths = f"CASE {text} WHEN 'true' THEN 1e0 WHEN 'false' THEN 0e0"
        others = f"{truths} ELSE {self._of_text(column)} END"
        return f"CASE WHEN {column} = '0' THEN 0e0 WHEN {column} = '1' THEN 1e0 ELSE {others} END"

    def _of_text(self, column: str) -> str:
        """The number in a column of text. It shares nothing, so that the planner can drop it."""
        parsed = self._parsed("t")
        text = self.trimmed(f"CAST({column} AS TEXT)")
        return f"(SELECT {parsed} FROM (SELECT {text} AS t OFFSET 0) AS t)"

    def parsed(self, text: str) -> str:
        return self._parsed(self.shared(text))

    def _parsed(self, text: str) -> str:
        value = self.double(text)
        return (
            f"CASE WHEN length({text}) > 99 OR {text} !~ '{_NUMBER}' THEN NULL "
            f"WHEN abs({value}) < {_LARGEST} THEN {value} END"
        )

    def moment_text(self, column: str) -> str:
        """A date or time as ISO text, by way of JSON, which ignores the DateStyle setting."""
        return self.shared(self.trimmed(f"to_json({column}) #>> ARRAY[]::TEXT[]"))

    def has_offset(self, text: str) -> str:
        return f"{text} ~ '{ENDS_IN_OFFSET}'"

    def days(self, text: str) -> str:
        text = self.shared(text)
        month_end = f"CAST(left({text}, 8) || '01' AS DATE) + INTERVAL '1 month -1 day'"
        return (
            f"(CASE WHEN length({text}) > 50 OR {text} !~ '{_MOMENT}' THEN NULL "
            f"WHEN CAST(substr({text}, 9, 2) AS INTEGER) > date_part('day', {month_end}) THEN NULL "
            f"WHEN {self.has_offset(text)} THEN date_part('epoch', CAST({text} AS TIMESTAMPTZ)) "
            f"ELSE date_part('epoch', CAST({text} AS TIMESTAMP)) END / 86400e0)"
        )

    def clock_days(self, text: str) -> str:
        return f"(date_part('epoch', CAST({text} AS TIMESTAMP)) / 86400e0)"

    def utc_offset(self, days: str, zone: str) -> str:
        seconds = self.whole_seconds(days)
        place = self.string(_PLACES.get(zone, zone))
        clock = f"date_part('epoch', timezone({place}, to_timestamp({seconds})))"
        return f"(({clock} - {seconds}) / 86400e0)"

    def date_field(self, name: str, seconds: str) -> str:
        moment = f"TIMESTAMP '1970-01-01' + {seconds} * INTERVAL '1 second'"
        return f"CAST(date_part('{'dow' if name == 'weekday' else name}', {moment}) AS INTEGER)"

    def duration(self, column: str) -> str:
        span = f"CAST(CAST({column} AS TEXT) AS INTERVAL)"
        typed = self._is_of(column, "interval", "time")
        return f"CASE WHEN {typed} THEN date_part('epoch', {span}) / 86400e0 END"

    def finite(self, value: str) -> str:
        return f"NULLIF(NULLIF(NULLIF({self.double(value)}, 'Infinity'), '-Infinity'), 'NaN')"
