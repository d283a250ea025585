"""The making of a plan: each column's role, from the options and the leading rows."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from leastwise import limits
from leastwise.design import expression
from leastwise.design.expression import (
    Arithmetic,
    Call,
    Variable,
    columns_in,
)
from leastwise.design.forms import choose_forms
from leastwise.design.parsing import formula
from leastwise.design.parsing.arithmetic import Columns
from leastwise.design.parsing.atoms import Atom
from leastwise.design.parsing.tokens import in_formula
from leastwise.design.plan import Adoption, Plan, Roles, columns_of_terms
from leastwise.design.unfit import fit_to_use
from leastwise.errors import DataError, UsageError, listing, quoted
from leastwise.messages import option
from leastwise.records import deferred
from leastwise.tables.names import Names
from leastwise.tables.table import Form, Table

_PERIODS = ("year", "yr", "quarter", "month", "week", "day", "date", "period", "wave", "time", "t")


def make_plan(table: Table, asked: Roles) -> Plan:
    """The plan for a table, with the user's names matched to its columns and defaults chosen."""
    names = Names(table.names, table.name)
    given = asked.weights or asked.trials, asked.time, asked.groups, asked.exposure
    roles = [None if name is None else names.find(name) for name in given]
    weights, time, groups, exposure = roles
    clusters = _combinations(names, asked.cluster)
    if asked.cluster is not None and not clusters:
        raise UsageError(option("cluster") + " needs a column.")
    if clusters:
        limits.CLUSTER_WAYS.check(len(clusters), option("cluster"))
    effects = _combinations(names, asked.absorb)
    roles += [
        *(name for way in clusters for name in way),
        *names.find_all(asked.unit),
        *asked.lagged,
        *asked.aside,
        *(name for effect in effects for name in effect),
    ]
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
        clusters=tuple(dict.fromkeys(clusters)),
        time=time,
        groups=groups,
        class_target=asked.class_target,
        doubts=dict(asked.doubts),
    )

    def others(target: set[str]) -> list[str]:
        """The predictors to use where none are named: all usable columns with no other role."""
        taken = {
            *target,
            *dropped,
            *asked.aside,
            *asked.empty,
            *(role for role in roles if role not in forced),
        }
        free = [name for name in table.names if name not in taken]
        usable = fit_to_use(table, free, [*forced, *numbers], plan.left_out)
        named = {*forced, *names.find_all(asked.numeric)}
        plan.unnamed = [name for name in usable if name not in named]
        return usable

    if asked.formula is not None:
        parsed = formula.parse(asked.formula, columns, others, forced, asked.scales)
        plan.target = parsed.target
        # Beside a dot, a term that is written out shows that its column is wanted there.
        unwanted = set(dropped).intersection(asked.lagged) if parsed.has_dot else set(dropped)
        plan.terms = [t for t in parsed.terms if unwanted.isdisjoint(columns_of_terms([t]))]
        plan.names = parsed.names
        plan.intercept = parsed.intercept and plan.intercept
        plan.references = parsed.references
        plan.by_value = parsed.by_value
        plan.offsets = parsed.offsets
        plan.lagged = [
            lag.name
            for lag in parsed.lags
            if lag.name not in unwanted.difference(columns_in(parsed.target))
        ]
        effects = parsed.effects + effects
        plan.random = parsed.random
        plan.scaled = parsed.scaled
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
        elif "," in asked.target and not names.matches(asked.target):
            several = listing(list(map(quoted, names.find_all(asked.target))))
            raise UsageError(
                f"This takes one target. For {several}, use fit or, in Python, fit_each."
            )
        else:
            target = names.find(asked.target)
        taken = {target, *dropped, *asked.empty, *roles}
        if features is not None:
            chosen = [name for name in features if name not in (*dropped, *asked.aside)]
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
    if asked.formula is not None and parsed.adoption:
        plan.adoption = _adoption(table, plan, parsed.adoption)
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
    choose_forms(table, plan, set(forced), numbers)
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
    named = {*columns_in(plan.target), *columns_of_terms(plan.terms)}.difference(plan.unnamed)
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


def _combinations(names: Names, given: str | Sequence[str] | None) -> list[tuple[str, ...]]:
    """The columns of each effect or way to cluster. A name such as state:year joins several."""
    if isinstance(given, str):
        given = [given] if names.matches(given) else [n for n in given.split(",") if n.strip()]
    pieces = (
        [name] if names.matches(name) else re.split("[:^]", name) for name in map(str, given or ())
    )
    return [tuple(names.find_all(each)) for each in pieces]


def _adoption(table: Table, plan: Plan, term: str) -> Adoption:
    """The panel of an adoption() term. Its periods are the second effect, unless the first is one.

    That shows in the `time` option, in a column of dates, or in a name such as year.
    """
    atom = next((each for each in plan.atoms if plan.name_of(each) == term), None)
    if [len(effect) for effect in plan.effects] != [1, 1] or atom is None:
        raise UsageError(
            f"{term} takes two effects, of units and of periods, as in y ~ {term} | state + year. "
            "Give any others as terms, with C(...)."
        )

    def is_time(name: str) -> tuple[bool, bool]:
        return name == plan.time, looks_like_periods(table, name)

    unit, period = sorted(plan.absorbed, key=is_time)
    return Adoption(term, unit, period, atom.expression)


def looks_like_periods(table: Table, name: str) -> bool:
    """Whether a column holds dates, or has a name such as year."""
    return "date" in (table.info(name).form, table.info(name).also) or name.casefold() in _PERIODS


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
