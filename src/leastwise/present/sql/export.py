"""A model's prediction as one SQL expression."""

from leastwise.errors import UsageError, quoted
from leastwise.inference.results.record import Fit
from leastwise.messages import option
from leastwise.present.arithmetic.writer import Writer
from leastwise.present.sql.dialects import DIALECTS
from leastwise.present.sql.reading import SqlExpressions


def to_sql(fit: Fit, dialect: str, probability_of: object = None) -> str:
    """An expression that gives what `predict` gives, and NULL where that gives nothing."""
    if dialect not in DIALECTS:
        raise UsageError(
            option("dialect") + f" must be one of {', '.join(DIALECTS)}, not {dialect!r}."
        )
    folded: dict[str, str] = {}
    for each in fit.design.inputs:
        if (other := folded.setdefault(each.name.lower(), each.name)) != each.name:
            raise UsageError(
                f"SQL cannot tell {quoted(other)} from {quoted(each.name)}. Rename one and refit."
            )
    sql = DIALECTS[dialect]()
    return sql.whole(Writer(fit, SqlExpressions(fit, sql)).prediction(probability_of))
