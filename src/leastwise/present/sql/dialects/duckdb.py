"""DuckDB's SQL, from version 1.1 on."""

from leastwise.present.sql.dialects.dialect import ENDS_IN_OFFSET, Dialect


class DuckDB(Dialect):
    """A database in which a cast to a column's own type is free, and TRY_CAST never fails."""

    def subject(self, operand: str) -> str:
        return self._subexpressions.token(operand, always_named=True)

    def _with_layers(self, layers: list[str], body: str) -> str:
        """The body over nested layers, all in one scalar subquery: DuckDB makes a join of each."""
        rows = ""
        for values in layers:
            rows = f"SELECT *, {values}\nFROM ({rows})" if rows else f"SELECT {values}"
        return f"SELECT {body}\nFROM ({rows})" if rows else body

    def is_text(self, column: str) -> str:
        return f"typeof({column}) = 'VARCHAR'"

    def float32_test(self, column: str) -> str:
        return f"typeof({column}) = 'FLOAT'"

    def number(self, column: str) -> str:
        value = f"TRY_CAST({column} AS DOUBLE)"
        return f"CASE WHEN isfinite({value}) THEN {value} END"

    def has_offset(self, text: str) -> str:
        return f"regexp_matches({text}, '{ENDS_IN_OFFSET}')"

    def days(self, text: str) -> str:
        text = self.shared(text)
        zoned, plain = (f"epoch(TRY_CAST({text} AS TIMESTAMP{tz}))" for tz in ("TZ", ""))
        cases = f"WHEN {self.has_offset(text)} THEN {zoned} WHEN {text} GLOB '[0-9]*' THEN {plain}"
        return f"(CASE {cases} END / 86400e0)"

    def clock_days(self, text: str) -> str:
        clock = f"regexp_replace({text}, '(:[0-9.]+) ?(Z|UTC|[-+][0-9:]+)$', '\\1')"
        return f"(epoch(TRY_CAST({clock} AS TIMESTAMP)) / 86400e0)"

    def utc_offset(self, days: str, zone: str) -> str:
        seconds = self.whole_seconds(days)
        clock = f"epoch(timezone({self.string(zone)}, to_timestamp({seconds})))"
        return f"(({clock} - {seconds}) / 86400e0)"

    def date_field(self, name: str, seconds: str) -> str:
        moment = f"epoch_ms(CAST({seconds} AS BIGINT) * 1000)"
        return f"{'dayofweek' if name == 'weekday' else name}({moment})"

    def strptime(self, text: str, pattern: str) -> str | None:
        if "%q" in pattern:
            return None
        return f"(epoch(try_strptime({text}, {self.string(pattern)})) / 86400e0)"

    def duration(self, column: str) -> str:
        return f"(epoch(TRY_CAST(CAST({column} AS TEXT) AS INTERVAL)) / 86400e0)"

    def finite(self, value: str) -> str:
        value = self.shared(value)
        return f"CASE WHEN isfinite({value}) THEN {value} END"
