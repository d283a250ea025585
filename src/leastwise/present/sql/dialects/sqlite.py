"""SQLite's SQL, from version 3.35 on."""

from leastwise.present.arithmetic.language import literal
from leastwise.present.sql.dialects.dialect import Dialect
from leastwise.tables.cells import zones

_YEARS = range(1970, 2070)  # for which an expression holds a zone's changes of clock


class SQLite(Dialect):
    """A database with only integers, doubles and text, whose parser allows little nesting."""

    quote = "`"  # an unknown name in double quotes would be a string, and so the number 0
    character = "char"
    greatest = "max"

    def function(self, name: str, value: str) -> str:
        if name in ("log", "sqrt"):  # which are NULL outside their domain
            return f"{'ln' if name == 'log' else name}({value})"
        return super().function(name, value)

    def product(self, left: str, symbol: str, right: str) -> str:
        return f"({left} {symbol} {right})"

    def exact_number(self, column: str) -> str:
        return self.number(column)  # its text would have only 15 digits

    def is_text(self, column: str) -> str:
        return f"typeof({column}) = 'text'"

    def float32_test(self, column: str) -> None:
        return None

    def number(self, column: str) -> str:
        value = f"CAST({column} AS REAL)"
        # The first test is for text such as 'NA', which would be 0.
        tests = f"CAST({column} AS NUMERIC) = {column} AND abs({value}) < 9e999"
        return f"CASE WHEN {tests} THEN {value} END"

    def moment_text(self, column: str) -> str:
        """A date or time as ISO text, with any offset as +05:00, the only form julianday takes."""
        text = self.text(column)
        offset = "*:[0-9][0-9]*[-+][0-9][0-9]"
        minutes = f"substr({text}, 1, length({text}) - 2) || ':' || substr({text}, -2)"
        return self.shared(
            f"CASE WHEN {text} GLOB '{offset}' THEN {text} || ':00' "
            f"WHEN {text} GLOB '{offset}[0-9][0-9]' THEN {minutes} ELSE {text} END"
        )

    def has_offset(self, text: str) -> str:
        return f"({text} GLOB '*:*[-+]*' OR {text} GLOB '*Z')"

    def days(self, text: str) -> str:
        """ISO text as days since 1970 in UTC, or NULL.

        The date is checked first, since julianday also takes '44000', 'now' and 30 February.
        """
        text = self.shared(text)
        day = f"substr({text}, 1, 10)"
        moment = f"julianday({text})"
        return f"CASE WHEN date(julianday({day})) = {day} THEN {_since_1970(moment)} END"

    def clock_days(self, text: str) -> str:
        offset = f"CASE WHEN {text} GLOB '*:*[-+]*' THEN 6 ELSE 0 END"
        return _since_1970(f"julianday(substr({text}, 1, length({text}) - {offset}))")

    def utc_offset(self, days: str, zone: str) -> str:
        """The days by which a zone's clock is ahead of UTC, or NULL outside the listed years.

        SQLite knows no time zones, so the expression lists every change of the zone's clock.
        """
        first, last = (
            int((year - 1970) * 365.25) // zones.SPAN_DAYS for year in (_YEARS[0], _YEARS[-1])
        )
        listed = [each for span in range(first, last + 1) for each in zones.changes(zone, span)]
        seconds = self.shared(f"({days} * 86400e0 + 1e-3)")
        cases = []
        before = "NULL"
        for start, offset in listed:
            if (minutes := f"{offset * 1440:g}") != before:
                cases.append(f"WHEN {seconds} < {round(start * 86_400)} THEN {before}")
                before = minutes
        end = literal((last + 1) * zones.SPAN_DAYS * 86_400)
        return f"(CASE {' '.join(cases)} WHEN {seconds} < {end} THEN {before} END / 1440e0)"

    def date_field(self, name: str, seconds: str) -> str:
        code = {"year": "%Y", "month": "%m", "weekday": "%w", "hour": "%H"}[name]
        return f"CAST(strftime('{code}', {seconds}, 'unixepoch') AS INTEGER)"

    def duration(self, column: str) -> str:
        return f"(julianday('2000-01-01 ' || {column}) - 2451544.5e0)"

    def finite(self, value: str) -> str:
        return f"NULLIF(NULLIF({value}, 9e999), -9e999)"


def _since_1970(julian_day: str) -> str:
    """A Julian day as days since 1970, rounded to SQLite's whole milliseconds to stay exact."""
    return f"(round(({julian_day} - 2440587.5e0) * 86400e3) / 86400e3)"
