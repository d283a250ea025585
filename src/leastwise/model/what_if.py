"""The reading and answering of one case, whose values come as a mapping of columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from leastwise.checks import check_number
from leastwise.errors import DataError, UsageError, did_you_mean, listing, quoted
from leastwise.inference.questions.what_if import Case, assumed_beside, case_of, completed, settable
from leastwise.inference.results.reasons import Reasons
from leastwise.inference.results.record import Fit
from leastwise.model.new_rows import reading_for
from leastwise.passes.execution.running import running
from leastwise.passes.whole import read_whole
from leastwise.present.questions.what_if import cautions_of, record_of, sections_of
from leastwise.present.text import Section
from leastwise.tables.opening import open_table
from leastwise.tables.table import Block, ReadOptions


def what_if(
    fit: Fit, values: Mapping[str, Any], level: float, options: ReadOptions
) -> tuple[dict[str, Any], list[Section], list[str]]:
    """The record, the words and the cautions of a case. One that gets no prediction is an error."""
    check_number("level", level, 0, 1, kind="open")
    Reasons(fit)  # which refuses a model that holds no average row
    given = _by_column(fit, values)
    with running() as runner:
        block = Block(1, {})
        if given:
            cells = {name: [value] for name, value in given.items()}
            forms = {name: settable(fit)[name].form for name in given}
            with open_table(cells, reading_for(fit, options)) as table:
                block = read_whole(table, forms, runner)[0]
        assumed = assumed_beside(fit, block, given)
        case = case_of(fit, completed(fit, block, assumed), level)
    if not case.scored.predicted[0]:
        raise DataError(_why_none(fit, case, given))
    found = record_of(fit, case, assumed)
    cautions = cautions_of(fit, case, found)
    return found, sections_of(fit, case, found, cautions), cautions


def _by_column(fit: Fit, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values under the names of the model's columns, which match as a table's names do."""
    if not hasattr(values, "items"):
        raise UsageError('Give the case as a dict of columns, such as {"area": 120}.')
    names = list(settable(fit))
    given = {}
    for key, value in values.items():
        typed = str(key).strip()
        alike = [name for name in names if _folded(name) == _folded(typed)]
        if typed not in names and len(alike) != 1:
            hint = did_you_mean(typed, names) or f" Its columns are {listing(names, 20)}."
            raise UsageError(f"The model does not use a column {quoted(typed)}.{hint}")
        name = typed if typed in names else alike[0]
        if name in given or np.ndim(value):
            raise UsageError(
                f"A case has one value of {quoted(name)}. For several, predict a table."
            )
        given[name] = value
    return given


def _folded(name: str) -> str:
    return "".join(name.casefold().split())


def _why_none(fit: Fit, case: Case, given: Mapping[str, Any]) -> str:
    """The message for a case that gets no prediction, with what would give it one."""
    status = case.scored.reasons[case.scored.status[0]]
    kind, _, name = status.partition(": ")
    message = f"There is no prediction for this case: {status}."
    column = fit.design.columns.get(name)
    if kind == "unseen level" and column is not None and name in given:
        levels = list(column.levels or ())
        message = f"No training row had {quoted(str(given[name]))} as its {name}."
        hint = did_you_mean(str(given[name]), levels)
        return message + (hint or (f" They had {listing(levels, 20)}." if levels else ""))
    if name in given and kind != "not estimable":
        return f"There is no prediction, since {name} is {quoted(str(given[name]))} ({kind})."
    for relation in fit.design.relations if kind == "not estimable" else ():
        if relation.name == name and len(tied := fit.design.sources(list(relation.positions))) > 1:
            return (
                f"{message} In every training row, {listing(tied)} follow from each other. Set "
                "them all, to values that go together."
            )
    if kind in ("not estimable", "unseen level", "effects not connected"):
        return f"{message} No training row mixed its values so. Set the columns that go together."
    return message
