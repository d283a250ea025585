"""The choice of which columns are categories, and of the form in which each column is read."""

from msgspec.structs import replace

from leastwise.design import expression
from leastwise.design.design import Input
from leastwise.design.expression import (
    Arithmetic,
    Call,
    Expression,
    Variable,
    columns_in,
    numbers_in,
)
from leastwise.design.parsing.atoms import Atom, category_name
from leastwise.design.plan import Plan, TextTargetError, columns_of_terms
from leastwise.errors import DataError, UsageError, quoted, shortened
from leastwise.messages import option
from leastwise.tables.table import NUMERIC_FORMS, Form, Table

_FOR_CLASSES = (
    "For a target of classes, add "
    + option("family", "multinomial")
    + "; or "
    + option("family", "ordinal")
    + " if they have an order, and "
    + option("family", "logistic")
    + " if there are two."
)


def choose_forms(table: Table, plan: Plan, forced: set[str], numbers: frozenset[str]) -> None:
    """A step that settles which columns are categories, and the form to read each column in."""
    numeric = set[str]()
    undeclared = set[str]()
    # Repeated months are levels, unless the model takes parts of them as dates.
    atoms = plan.atoms
    calls = (atom.expression for atom in atoms)
    dated = {
        n
        for c in calls
        if isinstance(c, Call) and c.function in expression.DATE_PARTS
        for n in columns_in(c)
    }

    # A code is a category only where nothing in the model does arithmetic on it.
    computed = {plan.weights, plan.time}.union(
        *(_computed_on(atom.expression) for atom in atoms if not _is_bare(atom)),
        *map(numbers_in, plan.offsets),
    )

    def resolved(atom: Atom) -> Atom:
        """The atom, marked as categorical if its column is a category. The plan takes note."""
        if atom.cuts:
            name = category_name(atom)
            [source] = columns_in(atom.expression)
            plan.derived[name] = Input(name, "text", derived=("cut", source), cuts=atom.cuts)
            plan.categories[name] = expression.band_names(atom.cuts)
        elif isinstance(node := atom.expression, Call) and atom.categorical:
            name = category_name(atom)
            [source] = columns_in(node)
            plan.derived[name] = Input(name, "text", derived=(node.function, source))
            plan.categories[name] = expression.LEVELS.get(node.function)
        if not isinstance(atom.expression, Variable) or not _is_bare(atom):
            numeric.update(numbers_in(atom.expression))
            return atom
        name = atom.expression.name
        info = table.info(name)
        declared = atom.categorical or name in forced
        if info.code_example and not (declared or name in numbers or name in computed):
            plan.digits[name] = info.code_example
        elif not declared and (info.form in NUMERIC_FORMS or name in numbers or name in dated):
            numeric.add(name)
            return atom
        plan.categories[name] = info.order
        if not declared:
            undeclared.add(name)
        return Atom(atom.expression, categorical=True)

    terms = [tuple(map(resolved, term)) for term in plan.terms]
    plan.endogenous = [tuple(map(resolved, term)) for term in plan.endogenous]
    plan.random = [
        replace(each, terms=tuple(tuple(map(resolved, term)) for term in each.terms))
        for each in plan.random
    ]
    predictors = set(columns_of_terms(terms + plan.slopes))
    plan.instruments = [tuple(map(resolved, term)) for term in plan.instruments]
    if plan.categories:  # a and C(a) may have turned out to be the same
        terms = list({frozenset(term): tuple(dict.fromkeys(term)) for term in terms}.values())
    offsets = [name for offset in plan.offsets for name in columns_in(offset)]
    numeric.update(name for offset in plan.offsets for name in numbers_in(offset))
    predictors.update(offsets)
    plan.terms = terms
    plan.predictors = [name for name in table.names if name in predictors] if predictors else []
    undeclared -= plan.digits.keys()
    plan.guessed = [n for n in plan.categories if n in undeclared and table.info(n).guessed]
    targets = columns_in(plan.target)
    if not isinstance(plan.target, Variable):
        if plan.class_target:
            raise UsageError("A target of classes is a column, with no transform.")
    elif targets[0] in (*plan.inputs, *columns_of_terms(plan.instruments)):
        raise UsageError(f"{quoted(targets[0])} is the target, so it cannot be a predictor too.")
    if not (plan.terms or plan.matrix or plan.intercept):
        raise UsageError("The model has no terms at all.")
    numeric.update(
        () if plan.class_target else numbers_in(plan.target), [plan.weights or "", plan.time or ""]
    )
    for name in (*plan.predictors, *plan.required):
        info = table.info(name)
        plain = name in numeric and (
            name in numbers or (name == plan.weights and info.date_example)
        )
        form = plan.request[name] = "number" if plain else _form(table, plan, name, name in numeric)
        if form == "date" and info.date_example:
            plan.digits[name] = info.date_example
        # A column that the user calls a category needs no word on being taken for one.
        if form in info.doubts and (form != "text" or name in undeclared):
            plan.doubts[name] = info.doubts[form]


def _computed_on(node: Expression) -> list[str]:
    """The columns that an expression uses as numbers, other than to test for one value."""
    if isinstance(node, Arithmetic) and node.operator in ("&", "|"):
        return _computed_on(node.left) + _computed_on(node.right)
    if isinstance(node, Arithmetic) and node.operator in ("==", "!="):
        if isinstance(node.left, Variable) and not columns_in(node.right):
            return []
    return list(numbers_in(node))


def _is_bare(atom: Atom) -> bool:
    """Whether an atom is a column as it is, with no transform, power, spline or bands."""
    is_shaped = atom.power != 1 or atom.spline is not None or atom.cuts
    return isinstance(atom.expression, Variable) and not is_shaped


def _form(table: Table, plan: Plan, name: str, numeric: bool) -> Form:
    """The form in which to read a column. `numeric` says whether the model needs its numbers."""
    info = table.info(name)
    if not numeric:
        if info.form != "number" and (info.form, info.also) != ("date", "number"):
            return "text" if info.form == "date" else info.form
        return "code" if name in plan.categories or plan.target == Variable(name) else "key"
    if info.form in NUMERIC_FORMS:
        return info.form
    if info.order and info.also == "number":  # labelled values, whose numbers may be mere codes
        start = f"{table.name}: column {quoted(name)} holds labelled values."
        remedy = (
            "To use the numbers behind the labels, add "
            + option("numeric", shortened(name), quoted=True)
            + "."
        )
        if plan.target != Variable(name):
            raise DataError(f"{start} " + remedy)
        raise TextTargetError(f"{start} " + remedy + " " + _FOR_CLASSES, plan)
    if info.form in ("boolean", "code") or info.also:
        return info.also or "number"
    start = f"{table.name}: column {quoted(name)} holds text, where numbers are needed."
    if plan.target == Variable(name):
        if plan.target_assumed:
            start += " It was taken as the target; choose another with " + option("target") + "."
        raise TextTargetError(start + " " + _FOR_CLASSES, plan)
    if name == plan.time:
        start += (
            " "
            + option("time")
            + " takes numbers or dates. If these are dates, give their "
            + option("date_format")
            + "."
        )
    raise DataError(start)
