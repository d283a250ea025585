"""The plan of a model: each column's role and form. `roles.make_plan` makes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from leastwise.design.design import Input
from leastwise.design.expression import (
    Expression,
    Variable,
    clocks_in,
    columns_in,
)
from leastwise.design.parsing.atoms import (
    Atom,
    Product,
    RandomTerms,
    Scales,
    category_name,
    power_name,
)
from leastwise.errors import DataError
from leastwise.tables.table import Form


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
    unit: str | Sequence[str] | None = None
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
    aside: frozenset[str] = frozenset()  # the groups and the targets of other fits
    lagged: frozenset[str] = frozenset()  # the columns that were added to the table as lags
    scales: Scales = field(default_factory=dict)  # for scale(), once a pass has found them


class Adoption(NamedTuple):
    """The name of an adoption() term, the columns of its panel, and its treatment."""

    term: str
    unit: str
    period: str
    treatment: Expression


@dataclass
class Plan:
    """The role of each column, and the form in which it is read. Levels come later."""

    target: Expression
    terms: list[Product]
    intercept: bool
    weights: str | None
    clusters: tuple[tuple[str, ...], ...]  # each way is a column, or several that combine
    time: str | None
    groups: str | None
    class_target: bool
    target_assumed: bool = False
    names: dict[Atom, str] = field(default_factory=dict)
    offsets: dict[Expression, str] = field(default_factory=dict)  # with their names
    effects: list[tuple[str, ...]] = field(default_factory=list)  # to absorb
    random: list[RandomTerms] = field(default_factory=list)
    adoption: Adoption | None = None
    endogenous: list[Product] = field(default_factory=list)  # these are the last of the terms
    instruments: list[Product] = field(default_factory=list)
    references: dict[str, str] = field(default_factory=dict)
    lagged: list[str] = field(default_factory=list)  # the columns that are lags of others
    scaled: list[Expression] = field(default_factory=list)  # what scale() was given
    left_out: dict[str, str] = field(default_factory=dict)  # the reason for each unused column
    request: dict[str, Form] = field(default_factory=dict)
    predictors: list[str] = field(default_factory=list)
    categories: dict[str, tuple[str, ...] | None] = field(default_factory=dict)  # declared orders
    by_value: set[str] = field(default_factory=set)  # the categories whose numbers sort by value
    derived: dict[str, Input] = field(default_factory=dict)  # the date parts and the bands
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
        """The atoms of the terms, random slopes and instruments, but for an array's columns."""
        if self.matrix:
            return []
        return [atom for term in self.terms + self.slopes + self.instruments for atom in term]

    @property
    def reduction(self) -> str | None:
        """The name of the reduction that the formula calls for, if not the family's own."""
        stages = {
            "instruments": self.endogenous,
            "adoption": self.adoption,
            "effects": self.effects,
            "random": self.random,
        }
        return next((name for name, stage in stages.items() if stage), None)

    @property
    def cluster_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(chain(*self.clusters)))

    @property
    def slopes(self) -> list[Product]:
        """The terms that have random effects."""
        return [term for each in self.random for term in each.terms]

    def name_of(self, atom: Atom) -> str:
        """The name of an atom, as the user wrote it."""
        if atom.categorical:
            return category_name(atom)
        if isinstance(atom.expression, Variable) and not (self.names and atom in self.names):
            return power_name(atom.expression.name, atom.power)
        if atom in self.names:
            return self.names[atom]
        return power_name(self.names[Atom(atom.expression)], atom.power)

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
    def groupings(self) -> list[tuple[str, ...]]:
        """The columns of each absorbed effect, and of each group of random effects."""
        return list(dict.fromkeys([*self.effects, *(each.group for each in self.random)]))

    @property
    def inputs(self) -> list[str]:
        """The columns that prediction needs. A column that is only an instrument is not one."""
        if not (groupings := self.groupings):
            return self.predictors
        return list(dict.fromkeys(chain(self.predictors, *groupings)))

    @property
    def derived_inputs(self) -> list[str]:
        """The derived categories that prediction needs, which leaves out mere instruments."""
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
        """The inputs whose missing values are never imputed: offsets, groups, lags, a treatment."""
        of_offsets = (name for each in self.offsets for name in columns_in(each))
        treatment = columns_in(self.adoption.treatment) if self.adoption else []
        return [*of_offsets, *treatment, *chain(*self.groupings), *self.lagged]

    @property
    def required(self) -> list[str]:
        """The columns that every row must have, the target's first. They are never imputed."""
        roles = (self.weights, *self.cluster_columns, self.time, self.groups, *self.never_filled)
        instruments = [n for n in columns_of_terms(self.instruments) if n not in self.predictors]
        names = dict.fromkeys([*columns_in(self.target), *roles, *instruments])
        return [name for name in names if name]


class TextTargetError(DataError):
    """The refusal of a target that holds text, with the plan as far as it had come."""

    def __init__(self, message: str, plan: Plan | None = None) -> None:
        super().__init__(message)
        self.plan = plan


def columns_of_terms(terms: list[Product]) -> list[str]:
    """The columns that some terms read."""
    return [name for term in terms for atom in term for name in columns_in(atom.expression)]
