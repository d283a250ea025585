"""The plan of a saved model, so that new rows are read just as the first rows were."""

from typing import Any

from leastwise.design.design import Category, Design, Factor, Number
from leastwise.design.expression import Call, Variable, columns_in
from leastwise.design.parsing.atoms import Atom
from leastwise.design.plan import Plan
from leastwise.errors import DataError, quoted
from leastwise.inference.results.record import RowSummary
from leastwise.tables.cells.numerals import is_plain
from leastwise.tables.names import Names
from leastwise.tables.table import Form, Table


def plan_of(design: Design, summary: RowSummary, table: Table) -> Plan:
    """The plan that a saved design was made under. The table is prepared for reading by it."""
    target = design.target
    forms: dict[str, Form] = {each.name: each.form for each in design.inputs}
    forms |= dict.fromkeys(columns_in(target.expression), target.form)
    if design.weights is not None:
        forms[design.weights] = "number"
    request, renamed = Names(table.names, table.name).request(forms)
    for found, name in renamed.items():
        raise DataError(f"{table.name} has {quoted(found)} for {quoted(name)}. Rename that column.")
    table.prepare(request)
    numbers = (f for term in summary.terms for f in term if isinstance(f, Number))
    return Plan(
        target=target.expression,
        terms=[tuple(_atom(design, factor) for factor in term) for term in summary.terms],
        intercept=design.intercept,
        weights=design.weights,
        clusters=(),
        time=None,
        groups=None,
        class_target=False,
        names={Atom(target.expression): target.name} | {_atom(design, f): f.name for f in numbers},
        offsets={each.expression: each.name for each in design.offsets},
        references=summary.references,
        request=request,
        predictors=[each.name for each in design.inputs],
        categories={name: _order(order, table, name) for name, order in summary.orders.items()},
        by_value=set(summary.by_value),
        derived={each.name: each for each in design.derived},
    )


def _atom(design: Design, factor: Factor) -> Atom:
    if isinstance(factor, Number):
        return Atom(factor.expression, factor.power)
    assert isinstance(factor, Category)
    derived: Any = design.columns[factor.column].derived
    if cuts := design.columns[factor.column].cuts:
        return Atom(Variable(derived[1]), categorical=True, cuts=cuts)
    node = Call(derived[0], Variable(derived[1])) if derived else Variable(factor.column)
    return Atom(node, categorical=True)


def _order(earlier: tuple[str, ...] | None, table: Table, name: str) -> tuple[str, ...] | None:
    """The order of a category's levels, once the new rows are added.

    The earlier declared order stands, unless the new rows declare one that has all of its levels.
    Otherwise any levels that they newly declare go last.
    """
    if not earlier or name not in table.names:
        return earlier
    info = table.info(name)
    if info.lacks_labels(earlier) and not any(map(is_plain, earlier)):
        raise DataError(
            f"The model knows {quoted(name)} by its labels, such as {quoted(earlier[0])}, and "
            f"{table.name} has numbers that lack them. Label them alike."
        )
    if (later := info.order) is None:
        return earlier
    return later if set(earlier) <= set(later) else tuple(dict.fromkeys(earlier + later))
