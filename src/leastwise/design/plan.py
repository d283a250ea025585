"""The plan of a model: each column's role and form, from the options and the leading rows."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from leastwise import limits
from leastwise.design import expression
from leastwise.design.design import Input
from leastwise.design.expression import (
    Arithmetic,
    Call,
    Expression,
    Variable,
    clocks_in,
    columns_in,
    numbers_in,
)
from leastwise.design.parsing import formula
from leastwise.design.parsing.arithmetic import Columns
from leastwise.design.parsing.formula import Atom, Product, category_name
from leastwise.design.parsing.tokens import in_formula
from leastwise.design.unfit import fit_to_use
from leastwise.errors import DataError, UsageError, listing, quoted, shortened
from leastwise.messages import option
from leastwise.records import deferred
from leastwise.tables.names import Names
from leastwise.tables.table import NUMERIC_FORMS, Form, Table

_FOR_CLASSES = (
    "For a target of classes, add " + option("family", ("logistic", "multinomial", "ordinal")) + "."
)


@dataclass(frozen=True)
class Roles:
    """The roles that the user gave to the columns."""

    target: str | None = None
    features: str | Sequence[str] | None = None
    drop: str | Sequence[str] | None = None
    formula: str | None = None
    categorical: str | Sequence[str] | None = None
    numeric: str | Sequence[str] | None = None
    intercept: bool = True
    weights: str | None = None
    exposure: str | None = None
    trials: str | None = None
    cluster: str | Sequence[str] | None = None
    time: str | None = None
    groups: str | None = None
    absorb: str | Sequence[str] | None = None
    class_target: bool = False
    seasons: bool = False  # whether each date brings its month, weekday and hour
    # The caller's warnings that a column may have been misread, by column.
    doubts: Mapping[str, str] = field(default_factory=dict)
    # Columns whose leading rows looked like text, but that turned out to hold mostly numbers.
    numbers: frozenset[str] = frozenset()
    # Columns that are left out for their gaps, with the share of the rows in which each is empty.
    empty: dict[str, float] = field(default_factory=dict)


@dataclass
class Plan:
    """The role of each column, and the form in which it is read. Levels come later."""

    target: Expression
    terms: list[Product]
    intercept: bool
    weights: str | None
    clusters: tuple[str, ...]
    time: str | None
    groups: str | None
    class_target: bool
    target_assumed: bool = False
    names: dict[Atom, str] = field(default_factory=dict)
    offsets: dict[Expression, str] = field(default_factory=dict)  # with their names
    effects: list[tuple[str, ...]] = field(default_factory=list)  # to absorb
    endogenous: list[Product] = field(default_factory=list)  # these are the last of the terms
    instruments: list[Product] = field(default_factory=list)
    references: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each unused column
    request: dict[str, Form] = field(default_factory=dict)
    predictors: list[str] = field(default_factory=list)
    categories: dict[str, tuple[str, ...] | None] = field(default_factory=dict)  # declared orders
    by_value: set[str] = field(default_factory=set)  # the categories whose numbers sort by value
    derived: dict[str, Input] = field(default_factory=dict)  # the categories that are date parts
    doubts: dict[str, str] = field(default_factory=dict)  # how a column may have been misread
    # The columns whose digits were taken for codes or dates unasked, each with an example.
    digits: dict[str, str] = field(default_factory=dict)
    guessed: list[str] = field(default_factory=list)  # the categories that nobody declared
    unnamed: list[str] = field(default_factory=list)  # the predictors that nobody named
    # An array's columns by position, if they are the terms. There may be a million, and all are
    # plain numbers, so no step has to walk over them.
    matrix: Mapping[str, int] | None = None

    @property
    def atoms(self) -> list[Atom]:
        """The atoms of the terms and the instruments, other than an array's columns."""
        return (
            [] if self.matrix else [atom for term in self.terms + self.instruments for atom in term]
        )

    def name_of(self, atom: Atom) -> str:
        """The name of an atom, as the user wrote it."""
        if atom.categorical:
            return category_name(atom)
        if isinstance(atom.expression, Variable) and not (self.names and atom in self.names):
            return formula.power_name(atom.expression.name, atom.power)
        if atom in self.names:
            return self.names[atom]
        return formula.power_name(self.names[Atom(atom.expression)], atom.power)

    @property
    def crossed(self) -> list[tuple[str, ...]]:
        """The sets of categories that interact."""
        sets = (
            tuple(sorted(category_name(atom) for atom in term if atom.categorical))
            for term in (self.terms if len(self.categories) > 1 else ())
        )
        return [columns for columns in dict.fromkeys(sets) if len(columns) > 1]

    @property
    def splines(self) -> list[Atom]:
        return list(dict.fromkeys(atom for atom in self.atoms if atom.spline is not None))

    @property
    def absorbed(self) -> list[str]:
        """The columns of the effects."""
        return list(dict.fromkeys(name for effect in self.effects for name in effect))

    @property
    def inputs(self) -> list[str]:
        """The columns that prediction needs. A column that is only an instrument is not one."""
        return (
            list(dict.fromkeys([*self.predictors, *self.absorbed]))
            if self.effects
            else self.predictors
        )

    @property
    def derived_inputs(self) -> list[str]:
        """The parts of dates that prediction needs, which leaves out mere instruments."""
        if not self.derived:
            return []
        used = {category_name(atom) for term in self.terms for atom in term if atom.categorical}
        return [name for name in self.derived if name in used or not self.instruments]

    @property
    def on_clock(self) -> set[str]:
        """The columns of dates whose local time matters, for a date part or a comparison."""
        clocks = (name for atom in self.atoms for name in clocks_in(atom.expression))
        return {name for name in clocks if self.request.get(name) == "date"}

    @property
    def never_filled(self) -> list[str]:
        """The inputs whose missing values are never imputed: those of offsets and effects."""
        return [*(name for each in self.offsets for name in columns_in(each)), *self.absorbed]

    @property
    def required(self) -> list[str]:
        """The columns that every row must have, the target's first. They are never imputed."""
        roles = (self.weights, *self.clusters, self.time, self.groups, *self.never_filled)
        instruments = [n for n in _columns_of(self.instruments) if n not in self.predictors]
        names = dict.fromkeys([*columns_in(self.target), *roles, *instruments])
        return [name for name in names if name]


class TextTargetError(DataError):
    """The refusal of a target that holds text, with the plan as far as it had come."""

    def __init__(self, message: str, plan: Plan | None = None) -> None:
        super().__init__(message)
        self.plan = plan


def _columns_of(terms: list[Product]) -> list[str]:
    return [name for term in terms for atom in term for name in columns_in(atom.expression)]


def make_plan(table: Table, asked: Roles) -> Plan:
    """The plan for a table, with the user's names matched to its columns and defaults chosen."""
    names = Names(table.names, table.name)
    given = asked.weights or asked.trials, asked.time, asked.groups, asked.exposure
    roles = [None if name is None else names.find(name) for name in given]
    weights, time, groups, exposure = roles
    clusters = names.find_all(asked.cluster)
    if asked.cluster is not None and not clusters:
        raise UsageError(option("cluster") + " needs a column.")
    if clusters:
        limits.CLUSTER_WAYS.check(len(clusters), option("cluster"))
    effects = _effects(names, asked.absorb)
    roles += [*clusters, *(name for effect in effects for name in effect)]
    forced = names.find_all(asked.categorical)
    numbers = asked.numbers.union(names.find_all(asked.numeric))
    if both := [quoted(name) for name in forced if name in numbers]:
        raise UsageError(
            f"Give {listing(both)} to "
            + option("numeric")
            + " or to "
            + option("categorical")
            + ", not to both."
        )
    dropped = names.find_all(asked.drop)
    columns = columns_for_parsing(table, names, numbers)
    plan = Plan(
        target=Variable(""),
        terms=[],
        intercept=asked.intercept,
        weights=weights,
        clusters=tuple(clusters),
        time=time,
        groups=groups,
        class_target=asked.class_target,
        doubts=dict(asked.doubts),
    )

    def others(target: set[str]) -> list[str]:
        """The predictors to use where none are named: all usable columns with no other role."""
        taken = {*target, *dropped, *asked.empty, *(role for role in roles if role not in forced)}
        free = [name for name in table.names if name not in taken]
        usable = fit_to_use(table, free, [*forced, *numbers], plan.left_out)
        named = {*forced, *names.find_all(asked.numeric)}
        plan.unnamed = [name for name in usable if name not in named]
        return usable

    if asked.formula is not None:
        parsed = formula.parse(asked.formula, columns, others, forced)
        plan.target = parsed.target
        plan.terms = parsed.terms
        plan.names = parsed.names
        plan.intercept = parsed.intercept and plan.intercept
        plan.references = parsed.references
        plan.by_value = parsed.by_value
        plan.offsets = parsed.offsets
        effects = parsed.effects + effects
        plan.terms += parsed.endogenous
        plan.endogenous = parsed.endogenous
        plan.instruments = parsed.instruments
        plan.left_out = {n: why for n, why in plan.left_out.items() if n not in parsed.mentioned}
        plan.unnamed = [name for name in plan.unnamed if name not in parsed.mentioned]
    else:
        features = None if asked.features is None else names.find_all(asked.features)
        plan.target_assumed = asked.target is None
        if asked.target is None:
            target = _last_free(table, {*roles, *dropped, *(features or ())})
        elif "~" in asked.target and not names.matches(asked.target):
            raise UsageError(
                "The target is a column. Give a formula with " + option("formula") + "."
            )
        else:
            target = names.find(asked.target)
        taken = {target, *dropped, *asked.empty, *roles}
        if features is not None:
            chosen = [name for name in features if name not in dropped]
        elif not (forced or numbers) and _leaves_the_matrix(table, taken):
            plan.matrix = table.matrix_columns
            chosen = []
        else:
            chosen = others({target})
        plan.target = Variable(target)
        plan.terms = [(Atom(Variable(name)),) for name in chosen]
        for name in (n for n in chosen if asked.seasons and n not in forced):
            if columns.form(name) == "date":
                parts: Any = expression.CYCLE_DAYS
                plan.terms += [(Atom(Call(part, Variable(name)), 1, True),) for part in parts]
        if not chosen and features is None and not (effects or plan.matrix):
            raise _no_predictors(table, plan)
    plan.effects = list({frozenset(effect): effect for effect in effects}.values())
    plan.intercept = plan.intercept or bool(effects)  # for the coding: effects span a constant
    if exposure is not None:
        if (offset := Call("log", Variable(exposure))) in plan.offsets:
            raise UsageError(
                "The formula already has that offset, so leave out " + option("exposure") + "."
            )
        plan.offsets[offset] = f"offset(log({in_formula(exposure)}))"
    if asked.trials is not None and weights is not None:
        _as_share(plan, weights)
    _check_case_weight(table, plan, dropped)
    _choose_forms(table, plan, set(forced), numbers)
    _check_clocks(table, plan)
    if matrix := plan.matrix:
        plan.unnamed = list(matrix)
        plan.terms = deferred(len(matrix), lambda: [(Atom(Variable(name)),) for name in matrix])
        plan.predictors = plan.unnamed + plan.predictors
        request: dict[str, Form] = dict.fromkeys(matrix, "number")
        request.update(plan.request)
        plan.request = request
    table.prepare(plan.request)
    return plan


def _leaves_the_matrix(table: Table, taken: set[str | None]) -> bool:
    """Whether the columns that have no role are just those of the table's array."""
    matrix = table.matrix_columns
    beside = table.names[len(matrix) :]
    return bool(matrix) and taken.issuperset(beside) and not any(name in matrix for name in taken)


def _check_clocks(table: Table, plan: Plan) -> None:
    """A check that no date part or comparison uses a column whose files differ in time zone."""
    for name in plan.on_clock:
        if clocks := table.info(name).mixed_clocks:
            raise DataError(
                f"Column {quoted(name)} is {clocks}, so its hours and days are on two clocks. Save "
                "the files with one zone."
            )


def _check_case_weight(table: Table, plan: Plan, dropped: list[str]) -> None:
    """A check that a column by which SPSS would weight the fit has a role from the user."""
    if table.case_weight is None or plan.weights is not None:
        return
    source, name = table.case_weight
    named = {*columns_in(plan.target), *_columns_of(plan.terms)}.difference(plan.unnamed)
    if name not in dropped and (name not in named or plan.target_assumed):
        raise DataError(
            f"{source} was saved with its cases weighted by {quoted(name)}. Add "
            + option("weights", name)
            + " to use those weights, or "
            + option("drop", name)
            + " to fit without them."
        )


def columns_for_parsing(table: Table, names: Names, numbers: Collection[str]) -> Columns:
    """The table as the parsers see it. `numbers` are the columns to read as plain numbers."""

    def form(name: str) -> Form:
        info = table.info(name)
        if name in numbers:
            return "number"
        return "date" if info.also == "date" else info.form

    def date_format(name: str) -> str:
        notation = table.info(name).notation
        return notation.date_format if notation and form(name) == "date" else ""

    return Columns(names.find, form, date_format, table.info)


def _effects(names: Names, given: str | Sequence[str] | None) -> list[tuple[str, ...]]:
    """The columns of each effect to absorb. A name such as state:year joins several columns."""
    if isinstance(given, str):
        given = [given] if names.matches(given) else [n for n in given.split(",") if n.strip()]
    pieces = (
        [name] if names.matches(name) else re.split("[:^]", name) for name in map(str, given or ())
    )
    return [tuple(names.find_all(each)) for each in pieces]


def _as_share(plan: Plan, trials: str) -> None:
    """A step that turns a target of successes into their share of the trials."""
    if not isinstance(successes := plan.target, Variable) or successes.name == trials:
        raise UsageError(
            "With " + option("trials") + ", the target is the column that counts the successes."
        )
    if any(Atom(successes) in term for term in plan.terms):
        raise UsageError(
            f"{quoted(successes.name)} is the target, so it cannot be a predictor too."
        )
    plan.target = Arithmetic("/", successes, Variable(trials))
    plan.names[Atom(plan.target)] = f"{successes.name} / {trials}"


def _last_free(table: Table, taken: set[str | None]) -> str:
    """The default target: the last column that has no other role and can be used."""
    for name in reversed(table.names):
        if name in taken or table.set_aside(name):
            continue
        if not (table.info(name).unfit or table.info(name).from_path):
            return name
    raise DataError(
        f"{table.name} has no column left to be the target. Name it with " + option("target") + "."
    )


def _no_predictors(table: Table, plan: Plan) -> DataError:
    start = f"{table.name} has no column left to predict from."
    if plan.left_out:
        names = listing([quoted(name) for name in plan.left_out])
        return DataError(f"{start} {names} would be of no use.")
    if len(table.names) == 1:
        return DataError(
            start + " If it has more than one column, give " + option("separator") + "."
        )
    return DataError(start)


def _choose_forms(table: Table, plan: Plan, forced: set[str], numbers: frozenset[str]) -> None:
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
        if isinstance(node := atom.expression, Call) and atom.categorical:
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
    predictors = set(_columns_of(terms))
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
    elif targets[0] in (*plan.inputs, *_columns_of(plan.instruments)):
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
    """Whether an atom is a column as it is, with no transform, power or spline."""
    return isinstance(atom.expression, Variable) and atom.power == 1 and atom.spline is None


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
