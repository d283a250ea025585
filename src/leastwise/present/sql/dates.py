"""The parts of a date in SQL."""

from leastwise.present.sql.dialects import Dialect


def part(name: str, days: str, dialect: Dialect) -> str:
    """As `calendar.date_part`, and as a whole number."""
    seconds = f"floor({days} * 86400e0 + 1e-3)"
    if name == "quarter":
        return f"CAST(floor(({dialect.date_field('month', seconds)} + 2) / 3e0) AS INTEGER)"
    field = dialect.date_field(name, seconds)
    return f"(({field} + 6) % 7 + 1)" if name == "weekday" else field
