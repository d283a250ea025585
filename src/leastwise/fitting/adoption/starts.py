"""The checks of a column of starts, as in adoption(year >= start), for codes that may mean never.

Other tools mark a unit that never adopts by an empty start, or by 0. Taken as they stand, both
would cost the fit those units, which are its best controls.
"""

from leastwise.design.expression import Arithmetic, Variable
from leastwise.design.parsing.tokens import in_formula
from leastwise.design.plan import Plan
from leastwise.errors import DataError, counted
from leastwise.messages import option
from leastwise.passes.extremes import Extremes
from leastwise.passes.row_filter import FilterCounts


def check_empty_starts(plan: Plan, counts: FilterCounts) -> None:
    """A check that no row was dropped for want of a start."""
    start = _compared(plan)[1]
    if start and (gaps := counts.missing[start]):
        raise DataError(
            f"{start} is empty in {counted(gaps, 'row')}. If those units never adopt, give them a "
            "start after the last period. If their start is not known, leave them out with "
            + option("where", f"{in_formula(start)} == {in_formula(start)}")
            + "."
        )


def check_zero_starts(plan: Plan, extremes: Extremes) -> None:
    """A check that no start is 0, unless some period comes before that."""
    period, start = _compared(plan)
    if plan.adoption is None or not start:
        return
    lowest = dict(zip(extremes.names, extremes.low, strict=True))
    if lowest.get(start) == 0 <= lowest.get(period, -1):
        condition = f"{in_formula(start)} > 0"
        raise DataError(
            f"{start} is 0 in some rows. If those units never adopt, write "
            f"{plan.adoption.term.removesuffix(')')} & {condition}). If they were always treated, "
            "leave them out with " + option("where", condition) + "."
        )


def _compared(plan: Plan) -> tuple[str, str]:
    """The columns of periods and of starts; both empty unless the treatment just compares them."""
    match plan.adoption and plan.adoption.treatment:  # which the parser gives as itself plus 0
        case Arithmetic("+", Arithmetic(">=" | ">", Variable(period), Variable(start))):
            return period, start
        case Arithmetic("+", Arithmetic("<=" | "<", Variable(start), Variable(period))):
            return period, start
    return "", ""
