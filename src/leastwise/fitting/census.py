"""Settles which rows a fit uses and how they are split, and builds the design from them."""

from dataclasses import dataclass, replace
from itertools import accumulate

from leastwise.design.coding import find_level, make_terms, ordered_levels
from leastwise.design.design import Design, Input, Target
from leastwise.design.expression import Expression, Variable
from leastwise.design.formula import Atom
from leastwise.design.plan import Plan, make_plan
from leastwise.errors import DataError, counted, listing, quoted
from leastwise.fitting.gate import Gate, Tally
from leastwise.fitting.options import Options
from leastwise.fitting.rows import Reader, Rows
from leastwise.fitting.runner import Runner
from leastwise.fitting.split import Split, deal_groups
from leastwise.fitting.survey import Survey, take_survey
from leastwise.tables.table import Table


@dataclass
class Census:
    options: Options
    plan: Plan
    rows: Rows
    na_values: tuple[str, ...] | None
    tally: Tally | None = None  # None until some pass has counted the rows
    everyone: Survey | None = None
    training: Survey | None = None

    @property
    def split(self) -> Split | None:
        return self.rows.reader.split

    @property
    def training_segments(self) -> tuple[int, ...]:
        return (0,) if self.split is None else self.split.training_segments

    def record(self, tally: Tally) -> None:
        if not sum(tally.kept):
            raise no_rows(self.rows.table, tally)
        self.tally = tally
        self.rows = self.rows.changed(screened=not tally.clean)

    def count(self) -> Tally:
        if self.tally is None:
            tally, self.everyone = take_survey(self.rows, self.plan, self.imputes)
            self.training = self.everyone
            self.record(tally)
        assert self.tally is not None
        return self.tally

    @property
    def imputes(self) -> bool:
        return self.options.missing == "impute"

    def design(self, degree: int) -> Design:
        plan, survey = self.plan, self.training or Survey()
        fills = survey.fills(plan) if self.imputes else {}
        levels = {
            name: ordered_levels(survey.levels[name], order)
            for name, order in plan.categories.items()
        }
        inputs = tuple(
            Input(name, plan.request[name], levels.get(name), fills.get(name))
            for name in plan.predictors
        )
        terms = make_terms(plan, levels, degree, every_level=self.options.penalised)
        form = plan.request[plan.required[0]]
        target = Target(plan.name_of(Atom(plan.target)), plan.target, form, self._classes())
        # A penalty gives every cell of an interaction a value, seen or not.
        crossings = () if self.options.penalised else tuple(survey.crossings(fills))
        rest = plan.weights, self.na_values, crossings, self.rows.table.array_width
        return Design(target, inputs, terms, plan.intercept, *rest)

    def _classes(self) -> tuple[str, str] | None:
        if not self.plan.binary_target:
            return None
        assert self.everyone is not None and self.training is not None
        name = self.plan.required[0]
        seen = ordered_levels(self.everyone.levels[name], self.rows.table.info(name).order)
        if len(seen) != 2 or len(self.training.levels[name]) != 2:
            found = seen if len(seen) != 2 else tuple(self.training.levels[name])
            raise DataError(
                f"A logistic model needs two classes, but {quoted(name)} has "
                f"{counted(len(found), 'value')} to train on: {listing(list(map(quoted, found)))}."
            )
        positive = next((level for level in seen if level in ("1", "true")), seen[1])
        if self.options.positive_class is not None:
            positive = find_level(self.options.positive_class, seen, name)
        return seen[seen[0] == positive], positive


def take_census(
    table: Table, options: Options, runner: Runner, na_values: tuple[str, ...] | None
) -> Census:
    plan = make_plan(table, options.wishes)
    atoms = [Atom(plan.target), *(atom for term in plan.terms for atom in term)]
    transforms: dict[Expression, str] = {
        atom.expression: plan.name_of(atom)
        for atom in reversed(atoms)
        if not isinstance(atom.expression, Variable)
    }
    policy = options.missing, options.skip_bad_rows
    gate = Gate(plan.request, frozenset(plan.required), transforms, plan.weights, *policy)
    if not table.parts():
        raise no_rows(table, Tally())
    census = Census(options, plan, Rows(table, runner, Reader(gate)), na_values)
    splits = options.test_size or options.folds
    if splits or plan.categories or plan.cluster or plan.binary_target or census.imputes:
        census.count()
    if splits:
        _split(census)
    return census


def _split(census: Census) -> None:
    options, plan, kept = census.options, census.plan, census.count().kept
    split = Split.of(sum(kept), options)
    census.rows = census.rows.changed(split=split, before=[0, *accumulate(kept)])
    assert census.everyone is not None
    if options.test_size and (census.everyone.levels or census.imputes):
        training = census.rows.only(split.training_segments)
        census.training = take_survey(training, plan, census.imputes)[1]
    if plan.groups is not None:
        assert census.training is not None
        sizes = census.training.levels[plan.groups]
        folds = split.folds if options.cv else max(min(split.folds, len(sizes)), 2)
        if len(sizes) < folds:
            raise DataError(
                f"{quoted(plan.groups)} has {counted(len(sizes), 'group')}, too few for "
                f"{folds} folds. Lower --cv."
            )
        split = replace(split, folds=folds, group_folds=deal_groups(sizes, folds, options.seed))
        census.rows = census.rows.changed(split=split, groups=plan.groups)


def no_rows(table: Table, tally: Tally) -> DataError:
    if not tally.read:
        return DataError(f"{table.name} has no rows.")
    causes = [f"{quoted(name)} is missing in {n:,}" for name, n in tally.missing.most_common(5)]
    causes += [f"{tally.bad:,} are malformed"] * bool(tally.bad)
    causes += [f"{tally.weightless:,} have a weight of zero"] * bool(tally.weightless)
    remedy = " Use --missing impute, or --drop the emptiest columns." * bool(tally.imputable)
    return DataError(
        f"None of the {counted(tally.read, 'row')} of {table.name} can be used: "
        f"{listing(causes)}.{remedy}"
    )
