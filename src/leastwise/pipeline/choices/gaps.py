"""The handling of missing values (gaps) where --missing is left open.

There are two rules. A predictor that the user did not name, and that is empty in over a third of
the rows, is left out. Then rows with a gap are dropped, and the fit stops if that loses over half
of them. A row without a target is of no use under any policy, so it counts for neither rule.
"""

from leastwise.design.plan import Plan
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import DataError, counted, listing, quoted
from leastwise.fitting.adoption.starts import check_empty_starts
from leastwise.inference.results.record import Choice
from leastwise.messages import joined, option
from leastwise.passes.row_filter import FilterCounts
from leastwise.tables.table import Table

MOST_EMPTY = 1 / 3
_MOST_LOST = 1 / 2
_AS_A_LEVEL = (
    "Where a gap in a category means 'none', " + option("missing", "mark") + " makes it a level"
)


class EmptyColumnsError(Exception):
    """The signal to start again without some predictors. `shares` says how empty each one is."""

    def __init__(self, shares: dict[str, float]) -> None:
        super().__init__()
        self.shares = shares


def check_gaps(spec: ModelSpec, plan: Plan, counts: FilterCounts) -> None:
    """A check of the first pass's counts for mostly empty columns, and for too few rows left."""
    check_empty_starts(plan, counts)
    if spec.rows.missing != "auto" or not counts.answered:
        return
    rows = sum(counts.kept) + counts.answered
    shares = {name: gaps / rows for name, gaps in counts.answered_gaps.most_common()}
    free = set(plan.unnamed).difference(plan.required)
    emptiest = {n: share for n, share in shares.items() if n in free and share > MOST_EMPTY}
    if emptiest and set(plan.predictors).difference(emptiest):
        raise EmptyColumnsError(emptiest)
    if counts.answered > _MOST_LOST * rows:
        raise _too_few_left(plan, counts, rows)


def _too_few_left(plan: Plan, counts: FilterCounts, rows: int) -> DataError:
    kept = sum(counts.kept)
    gaps = [f"{quoted(name)} in {count:,}" for name, count in counts.answered_gaps.most_common()]
    message = (
        f"Only {kept:,} of the {counted(rows, 'row')} with a target "
        f"{'is' if kept == 1 else 'are'} complete, and may not be like the rest. There are gaps in "
        f"{listing(gaps, 5)}."
    )
    ways = []
    if len(plan.predictors) > 1 or not counts.imputable:
        ways.append("leave out the emptiest columns")
    if kept:
        ways.append("fit the complete rows alone with " + option("missing", "drop"))
    if counts.imputable:
        ways.append(
            "keep the rows with " + option("missing", "mark") + ", if the model is only to predict"
        )
    message += " You can " + joined(", or ", ways) + "."
    if any(name in plan.categories for name, _ in counts.answered_gaps.most_common(3)):
        message += " " + _AS_A_LEVEL + "."
    return DataError(message)


def gap_choices(spec: ModelSpec, table: Table) -> list[Choice]:
    """The line that reports the predictors which were left out as mostly empty."""
    if not (emptiest := spec.roles.empty):
        return []
    names = listing([f"{name} ({share:.0%})" for name, share in emptiest.items()], 8)
    message = (
        f"Left out, as empty in over a third of the rows: {names}; "
        + option("missing", "drop")
        + f" keeps {'it' if len(emptiest) == 1 else 'them'} and drops those rows"
    )
    if any(table.info(name).form == "text" for name in emptiest):
        message += ". " + _AS_A_LEVEL
    return [Choice("missing", list(emptiest), message)]
