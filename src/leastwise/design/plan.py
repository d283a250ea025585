"""Gives each column of a table its role, from the user's words and the leading rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from leastwise.design import formula
from leastwise.design.expression import Expression, Variable, columns_in
from leastwise.design.formula import Atom, Product
from leastwise.errors import DataError, UsageError, listing, quoted
from leastwise.tables.cells.formats import DISTINCT_SHARE
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.cells.numerals import is_number
from leastwise.tables.names import Names
from leastwise.tables.table import NUMERIC_FORMS, Form, Labels, Table

_IDENTIFIER_ROWS = 10_000


@dataclass(frozen=True)
class Roles:
    """What the user said about the columns."""

    target: str | None = None
    features: str | Sequence[str] | None = None
    drop: str | Sequence[str] | None = None
    formula: str | None = None
    categorical: str | Sequence[str] | None = None
    intercept: bool = True
    weights: str | None = None
    cluster: str | None = None
    groups: str | None = None
    binary_target: bool = False
    doubts: Mapping[str, str] = field(default_factory=dict)  # the caller's own, by column
    # Columns whose leading rows looked like text, but that turned out to hold mostly numbers.
    numbers: frozenset[str] = frozenset()


@dataclass
class Plan:
    """The role of each column, and the form in which it is read. Levels come later."""

    target: Expression
    terms: list[Product]
    intercept: bool
    weights: str | None
    cluster: str | None
    groups: str | None
    binary_target: bool
    target_assumed: bool = False
    names: dict[Atom, str] = field(default_factory=dict)
    references: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # why, for each column
    request: dict[str, Form] = field(default_factory=dict)
    predictors: list[str] = field(default_factory=list)
    categories: dict[str, tuple[str, ...] | None] = field(default_factory=dict)  # declared orders
    doubts: dict[str, str] = field(default_factory=dict)
    guessed: list[str] = field(default_factory=list)  # the categories that nobody declared

    def name_of(self, atom: Atom) -> str:
        """As the user wrote it."""
        if isinstance(atom.expression, Variable) and not (self.names and atom in self.names):
            return formula.power_name(atom.expression.name, atom.power)
        if atom in self.names:
            return self.names[atom]
        return formula.power_name(self.names[Atom(atom.expression)], atom.power)

    @property
    def crossed(self) -> list[tuple[str, ...]]:
        """The sets of categories that interact."""
        sets = (
            tuple(sorted(columns_in(atom.expression)[0] for atom in term if atom.categorical))
            for term in (self.terms if len(self.categories) > 1 else ())
        )
        return [columns for columns in dict.fromkeys(sets) if len(columns) > 1]

    @property
    def required(self) -> list[str]:
        """The columns that are never imputed."""
        roles = (*columns_in(self.target), self.weights, self.cluster, self.groups)
        return [name for name in dict.fromkeys(roles) if name is not None]


def make_plan(table: Table, asked: Roles) -> Plan:
    """Match the user's names to the table's, and settle what was left open."""
    names = Names(table.names, table.name)
    weights, cluster, groups = roles = [
        None if name is None else names.find(name)
        for name in (asked.weights, asked.cluster, asked.groups)
    ]
    forced = names.find_all(asked.categorical)
    dropped = names.find_all(asked.drop)
    plan = Plan(
        target=Variable(""),
        terms=[],
        intercept=asked.intercept,
        weights=weights,
        cluster=cluster,
        groups=groups,
        binary_target=asked.binary_target,
        doubts=dict(asked.doubts),
    )

    def others(target: set[str]) -> list[str]:
        taken = {*target, *dropped, *(role for role in roles if role not in forced)}
        free = [name for name in table.names if name not in taken]
        return _fit_to_use(table, free, [*forced, *asked.numbers], plan.left_out)

    if asked.formula is not None:
        parsed = formula.parse(asked.formula, names.find, others)
        plan.target, plan.terms, plan.names = parsed.target, parsed.terms, parsed.names
        plan.intercept, plan.references = parsed.intercept and plan.intercept, parsed.references
        plan.left_out = {n: why for n, why in plan.left_out.items() if n not in parsed.mentioned}
    else:
        features = None if asked.features is None else names.find_all(asked.features)
        plan.target_assumed = asked.target is None
        if asked.target is None:
            target = _last_free(table, {*roles, *dropped, *(features or ())})
        elif "~" in asked.target and not names.matches(asked.target):
            raise UsageError("The target is a column. Give a formula as --formula, or formula=.")
        else:
            target = names.find(asked.target)
        chosen = others({target}) if features is None else [n for n in features if n not in dropped]
        plan.target, plan.terms = Variable(target), [(Atom(Variable(name)),) for name in chosen]
        if not chosen and features is None:
            raise _no_predictors(table, plan)
    _choose_forms(table, plan, set(forced), asked.numbers)
    table.prepare(plan.request)
    return plan


def _last_free(table: Table, taken: set[str | None]) -> str:
    for name in reversed(table.names):
        if name not in taken and not (table.info(name).unfit or table.info(name).from_path):
            return name
    raise DataError(f"{table.name} has no column left to be the target. Name it with -y.")


def _no_predictors(table: Table, plan: Plan) -> DataError:
    start = f"{table.name} has no column left to predict from."
    if plan.left_out:
        names = listing([quoted(name) for name in plan.left_out])
        return DataError(f"{start} {names} would be of no use.")
    hint = " If it has more than one column, give --separator." if len(table.names) == 1 else ""
    return DataError(start + hint)


def _fit_to_use(
    table: Table, names: list[str], forced: list[str], left_out: dict[str, str]
) -> list[str]:
    """Leave out the columns that nobody asked for and that can only do harm."""
    texts: dict[str, Form] = {}
    for name in names:
        if name not in forced:
            info = table.info(name)
            if info.unfit:
                left_out[name] = info.unfit
            elif info.form == "text":
                texts[name] = "text"
    blocks = table.leading_blocks(texts, _IDENTIFIER_ROWS) if texts else []
    for name in texts:
        counts, room = Counter[str](), _IDENTIFIER_ROWS
        for block in blocks:
            labels = labels_in(block, name)
            counts.update(Labels(labels.codes[: max(room, 0)], labels.dictionary).counts())
            room -= block.size
        if counts.total() >= 3 and len(counts) > DISTINCT_SHARE * counts.total():
            if not (table.info(name).guessed and holds_numbers(counts)):
                left_out[name] = "identifier"
    return [name for name in names if name not in left_out]


def holds_numbers(levels: Counter[str]) -> bool:
    """Whether most rows of a column that was taken for text are numbers."""
    return 2 * sum(rows for level, rows in levels.items() if is_number(level)) > levels.total()


def _choose_forms(table: Table, plan: Plan, forced: set[str], numbers: frozenset[str]) -> None:
    numeric, predictors, undeclared = set[str](), set[str](), set[str]()

    def resolved(atom: Atom) -> Atom:
        columns = columns_in(atom.expression)
        predictors.update(columns)
        if isinstance(atom.expression, Variable) and atom.power == 1:
            name, info = columns[0], table.info(columns[0])
            declared = atom.categorical or name in forced
            if declared or not (info.form in NUMERIC_FORMS or name in numbers):
                plan.categories[name] = info.order
                if not declared:
                    undeclared.add(name)
                return Atom(atom.expression, categorical=True)
        numeric.update(columns)
        return atom

    terms = [tuple(map(resolved, term)) for term in plan.terms]
    if plan.categories:  # a and C(a) may have turned out to be the same
        terms = list({frozenset(term): tuple(dict.fromkeys(term)) for term in terms}.values())
    plan.terms, plan.predictors = terms, [name for name in table.names if name in predictors]
    plan.guessed = [n for n in plan.categories if n in undeclared and table.info(n).guessed]
    targets = columns_in(plan.target)
    if not isinstance(plan.target, Variable):
        if plan.binary_target:
            raise UsageError("The target of a logistic model is a column, with no transform.")
    elif targets[0] in predictors:
        raise UsageError(f"{quoted(targets[0])} is the target, so it cannot be a predictor too.")
    if not plan.terms and not plan.intercept:
        raise UsageError("The model has no terms at all.")
    numeric.update(() if plan.binary_target else targets, [plan.weights or ""])
    for name in (*plan.predictors, *plan.required):
        info = table.info(name)
        form = "number" if name in numbers else _form(table, plan, name, name in numeric)
        plan.request[name] = form
        # A column that the user calls a category needs no word on being taken for one.
        if form in info.doubts and (form != "text" or name in undeclared):
            plan.doubts[name] = info.doubts[form]


def _form(table: Table, plan: Plan, name: str, numeric: bool) -> Form:
    info = table.info(name)
    if not numeric:
        if info.form != "number":
            return "text" if info.form == "date" else info.form
        return "code" if name in plan.categories or plan.target == Variable(name) else "key"
    if info.form in NUMERIC_FORMS:
        return info.form
    if info.form in ("boolean", "code") or info.also:
        return info.also or "number"
    start = f"{table.name}: column {quoted(name)} holds text, where numbers are needed."
    if plan.target == Variable(name):
        if plan.target_assumed:
            start += " It was taken as the target; choose another with -y."
        raise DataError(f"{start} For a target with two classes, add --family logistic.")
    raise DataError(start)
