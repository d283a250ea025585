"""The learned design: which columns a model reads, and the terms that it makes of them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from leastwise import limits
from leastwise.design.effects import Effect, Effects
from leastwise.design.expression import (
    Arithmetic,
    Constant,
    Expression,
    Variable,
    columns_in,
    inverse,
    numbers_in,
    smeared,
)
from leastwise.design.relations import Relation
from leastwise.design.splines import Spline
from leastwise.errors import DataError
from leastwise.families.links import INTERCEPT as INTERCEPT
from leastwise.numerics.arrays import Array, spans_of
from leastwise.numerics.matrix import Matrix
from leastwise.records import Record, deferred
from leastwise.tables.buffers import from_strings
from leastwise.tables.names import array_names
from leastwise.tables.table import NUMERIC_FORMS, Form, Notation

OTHER = "(other)"
MISSING = "(missing)"
TARGET_PLACE, NO_PLACE = -2, -1  # two places after those of the matrix's columns


class Input(Record, frozen=True, gc=False, omit_defaults=True):
    """A column that prediction needs."""

    name: str
    form: Form
    levels: tuple[str, ...] | None = None  # those seen in training, for a category
    fill: float | str | None = None  # what stands in for a missing value
    notation: Notation | None = None
    # Each level's share of the training rows. It is kept if a new row can be (other) or (missing)
    # although no training row was. Such a row gets the average of the levels.
    shares: tuple[float, ...] | None = None
    pools: bool = False  # whether any level that is not listed counts as (other)
    derived: tuple[str, str] | None = None  # ("missing", "cut" or a date part, its source column)
    cuts: tuple[float, ...] = ()  # the ends of the bands of a column that is derived by "cut"
    named_time: bool = False  # whether the `time` option names this column

    @property
    def is_number(self) -> bool:
        """Whether the column is used only as a number or a date, and has no levels."""
        return self.levels is None and self.form in NUMERIC_FORMS

    @property
    def is_time(self) -> bool:
        """Whether the column is a time, so that new rows naturally lie past the training rows."""
        is_period = self.named_time or self.name.casefold() == "year"
        return self.form == "date" or (self.levels is None and is_period)


class Number(Record, frozen=True, gc=False, tag="number", omit_defaults=True):
    """A numeric factor of a term: (expression - centre)^power.

    Centred powers are far better conditioned than raw ones.
    """

    name: str
    expression: Expression
    power: Annotated[int, Meta(ge=1, le=limits.DEGREE.most)] = 1
    centre: float = 0.0

    width: ClassVar[int] = 1

    @property
    def is_column(self) -> bool:
        return isinstance(self.expression, Variable) and self.power == 1 and not self.centre


class Category(Record, frozen=True, tag="category"):
    """A categorical factor of a term: one indicator column for each of `levels`."""

    column: str
    levels: tuple[str, ...]


Factor = Number | Category | Spline
Term = tuple[Factor, ...]


def width_of(term: Term) -> int:
    """The number of columns that a term takes in the model matrix."""
    numbers = (len(f.levels) if isinstance(f, Category) else f.width for f in term)
    return math.prod(numbers)


def has_spline(term: Term) -> bool:
    """Whether a term is a curve, or a product with one."""
    return any(isinstance(factor, Spline) for factor in term)


def name_of(term: Term) -> str:
    """The name of a term as a whole, such as 'city:age'."""
    return ":".join(f.column if isinstance(f, Category) else f.name for f in term)


def names_of(term: Term) -> list[str]:
    """The names of a term's columns in the model matrix. The last factor varies fastest."""
    if len(term) == 1 and isinstance(term[0], Number):
        return [term[0].name]
    return [":".join(names) for names in product(*map(_names_of_factor, term))]


def _names_of_factor(factor: Factor) -> list[str]:
    if isinstance(factor, Category):
        return [f"{factor.column}[{level}]" for level in factor.levels]
    if isinstance(factor, Spline) and factor.width > 1:
        return [f"{factor.name}[{at + 1}]" for at in range(factor.width)]
    return [factor.name]


def columns_of_factor(factor: Factor) -> list[str]:
    """The columns that a factor reads, which may be derived ones."""
    return [factor.column] if isinstance(factor, Category) else columns_in(factor.expression)


class Target(Record, frozen=True, omit_defaults=True):
    """The response of a model: a column, or an expression such as log(price)."""

    name: str
    expression: Expression
    form: Form
    classes: tuple[str, ...] | None  # the reference first; of two, the second is modelled
    notation: Notation | None = None
    smearing: float = 1.0  # Duan's factor: the mean of exp(residual), for a logged target
    root_variance: float = 0.0  # what the scatter of a root adds to the mean of its square


def undoing(target: Target) -> Expression:
    """The mean in the target's own units, as a function of the model's prediction."""
    undone = inverse(target.expression)[1]
    if target.smearing != 1:
        undone = smeared(undone, Constant(target.smearing))
    if target.root_variance:
        undone = Arithmetic("+", undone, Constant(target.root_variance))
    return undone


class Crossing(Record, frozen=True):
    """An interaction of categories, with the combinations of levels that training saw."""

    columns: tuple[str, ...]
    seen: tuple[tuple[str, ...], ...]


class Separated(Record, frozen=True, omit_defaults=True):
    """A rule that recognises separated rows, which the fit left out.

    The mean of such a row has no finite logarithm. A row is separated if |constant + (x - shift) @
    direction| exceeds `tolerance`.
    """

    shift: np.ndarray
    direction: np.ndarray
    constant: float
    tolerance: float
    # A function that is positive in the separated rows whose mean is 0. If it is None, no
    # separated row gets a prediction.
    vanishing: Relation | None = None

    def holds(self, x: Matrix) -> Array:
        """A mask of the separated rows of a model matrix."""
        return np.asarray(
            np.abs(x.dot(self.direction, self.shift) + self.constant) > self.tolerance
        )


class RandomEffects(Record, frozen=True, omit_defaults=True):
    """The random effects of one group: q columns, each with a coefficient for every level.

    The fields from `values` on are set by the fit. `inference.results.random_errors` explains
    `errors` and `shares`, in which each level's matrix is one row.
    """

    group: Effect
    terms: tuple[Term, ...]  # the empty term is the intercept
    blocks: tuple[int, ...]  # the widths of the runs of columns whose effects may correlate
    values: np.ndarray | None = None  # levels x q
    root: np.ndarray | None = None  # root @ root.T is the covariance of a level's effects
    errors: np.ndarray | None = None  # q x the columns of this group and the later ones
    shares: np.ndarray | None = None  # q x the columns of the coefficients' root
    lift: float = 0.0  # for a logged target, what a new level's mean gains per unit of its variance

    @property
    def width(self) -> int:
        return sum(self.blocks)

    @property
    def spans(self) -> list[slice]:
        return spans_of(self.blocks)

    @property
    def names(self) -> list[str]:
        return [name or INTERCEPT for term in self.terms for name in names_of(term)]

    @property
    def is_intercept(self) -> list[bool]:
        return [not term for term in self.terms for _ in range(width_of(term))]

    @property
    def parameters(self) -> int:
        """The number of variances and correlations."""
        return sum(width * (width + 1) // 2 for width in self.blocks)


class Noise(Record, frozen=True, omit_defaults=True):
    """The scatter of a new row about its mean, beyond what the family implies."""

    by_weight: bool = False  # whether a row of weight w has 1 / w of the variance
    # A count of mean m has the variance m + linear * m + quadratic * m^2.
    linear: Annotated[float, Meta(ge=0)] = 0.0
    quadratic: Annotated[float, Meta(ge=0)] = 0.0


class Design(Record, frozen=True, dict=True, omit_defaults=True):
    """The recipe that turns a table's rows into the model matrix, to fit and to predict."""

    target: Target
    inputs: tuple[Input, ...]
    terms: tuple[Term, ...]
    intercept: bool
    weights: str | None
    na_values: tuple[str, ...] | None
    crossings: tuple[Crossing, ...] = ()
    array_width: int | None = None  # the columns of the training data, if it was a bare array
    offsets: tuple[Number, ...] = ()  # added to the linear predictor as they are
    separated: Separated | None = None
    effects: Effects | None = None  # they hold the constant, so such a design has no intercept
    derived: tuple[Input, ...] = ()  # columns that are made from the inputs as they are read
    # Every training row keeps these, so a row that breaks one is not estimable.
    relations: tuple[Relation, ...] = ()
    # Only separated rows break these. Their predictions rest on coefficients without a bound.
    unbounded: tuple[Relation, ...] = ()
    noise: Noise | None = None
    random: tuple[RandomEffects, ...] = ()

    def of_matrix(self, columns: Mapping[str, int]) -> Design:
        """The design with an array's columns as its terms, and as its first inputs.

        What a walk over the terms would find is known at once, which matters if they are many.
        """
        names = list(columns)
        others = self.inputs
        inputs = deferred(
            len(names) + len(others), lambda: (*(Input(n, "number") for n in names), *others)
        )
        terms = deferred(len(names), lambda: tuple((Number(n, Variable(n)),) for n in names))
        design = replace(self, inputs=inputs, terms=terms)
        vars(design).update(
            width=len(names),
            names=names,
            plain_columns=columns,
            column_terms=terms,
            has_splines=False,
            numeric_inputs=names + self.numeric_inputs,
            categories=self.categories,
            fills=self.fills,
            transforms=self.transforms,
        )
        return design

    def alike(self, **fields: Any) -> Design:
        """A copy with these fields changed, which keeps the cached values. They must still hold."""
        design = replace(self, **fields)
        vars(design).update(vars(self))
        return design

    @property
    def has_constant(self) -> bool:
        return self.intercept or self.effects is not None

    @property
    def groupings(self) -> list[Effect]:
        """The absorbed effects, and then the groups of the random effects."""
        return [*(self.effects.each if self.effects else ()), *(e.group for e in self.random)]

    @property
    def random_slopes(self) -> list[Term]:
        """The terms that have random effects, other than intercepts."""
        return [term for each in self.random for term in each.terms if term]

    @cached_property
    def has_splines(self) -> bool:
        """Whether any term has a spline. It is cached, because a model may have many terms."""
        return Spline in {type(factor) for term in self.terms for factor in term}

    @cached_property
    def width(self) -> int:
        """The number of the matrix's columns, which is found without naming them."""
        return sum(map(width_of, self.terms))

    @cached_property
    def names(self) -> list[str]:
        """The names of the model matrix's columns, which do not include the intercept."""
        return [name for term in self.terms for name in names_of(term)]

    @cached_property
    def column_terms(self) -> Sequence[Term]:
        """The term behind each of the matrix's columns."""
        return [term for term in self.terms for _ in range(1 if is_plain(term) else width_of(term))]

    @cached_property
    def plain_columns(self) -> Mapping[str, int] | None:
        """The position of each column, if the model matrix is just columns of the table."""
        factors: list[Any] = [term[0] for term in self.terms if is_plain(term)]
        if len(factors) < len(self.terms):
            return None
        return {factor.expression.name: at for at, factor in enumerate(factors)}

    @cached_property
    def categories(self) -> list[Input]:
        return [each for each in self.columns.values() if each.levels is not None]

    @cached_property
    def columns(self) -> dict[str, Input]:
        """The inputs and the derived columns, by name."""
        return {each.name: each for each in (*self.inputs, *self.derived)}

    @cached_property
    def spans(self) -> list[tuple[Term, slice]]:
        """The terms, each with the slice of the model matrix's columns that it takes."""
        return list(zip(self.terms, spans_of(map(width_of, self.terms)), strict=True))

    def in_arrow(self, levels: tuple[str, ...]) -> Any:
        """A tuple of the design's levels as an Arrow array for `Labels.places`, converted once."""
        for known, converted in self._arrow_levels:
            if known is levels:  # to compare or hash the names would cost as much as converting
                return converted
        self._arrow_levels.append((levels, converted := from_strings(levels)))
        return converted

    @cached_property
    def _arrow_levels(self) -> list[tuple[tuple[str, ...], Any]]:
        return []

    @cached_property
    def numeric_inputs(self) -> list[str]:
        """The inputs that are used as numbers or dates."""
        return [each.name for each in self.inputs if each.form in NUMERIC_FORMS]

    @cached_property
    def references(self) -> dict[str, str]:
        """The reference level of each category that has one."""
        if not (known := {each.name: set(each.levels or ()) for each in self.categories}):
            return {}
        factors = dict.fromkeys(f for term in self.terms for f in term if isinstance(f, Category))
        return {f.column: level for f in factors for level in known[f.column].difference(f.levels)}

    @cached_property
    def numeric_columns(self) -> list[str]:
        """The numeric inputs, and then the columns of a numeric target."""
        target = [] if self.target.classes else numbers_in(self.target.expression)
        inputs = self.numeric_inputs
        return inputs + [name for name in dict.fromkeys(target) if name not in inputs]

    @cached_property
    def numeric_places(self) -> Array:
        """The place in the model matrix of each of the `numeric_columns` that is a term as it is.

        A column that is the target as it is has the place `TARGET_PLACE`, and any other `NO_PLACE`.
        """
        if self.plain_columns is None:
            plain: list[Any] = [(term[0], span) for term, span in self.spans if is_plain(term)]
            places = {factor.expression.name: span.start for factor, span in plain}
        else:
            places = dict(self.plain_columns)
        if isinstance(self.target.expression, Variable) and not self.target.classes:
            places.setdefault(self.target.expression.name, TARGET_PLACE)
        return np.array([places.get(name, NO_PLACE) for name in self.numeric_columns], np.intp)

    @cached_property
    def unaveraged_inputs(self) -> list[str]:
        """The numeric inputs of a formula whose plain mean is not that of a matrix's column."""
        if self.plain_columns is not None and not self.offsets:
            return []
        places = zip(self.numeric_inputs, self.numeric_places, strict=False)
        return [name for name, place in places if place == NO_PLACE or self.weights]

    @cached_property
    def offset_inputs(self) -> set[str]:
        """The inputs that only offsets use. No coefficient rests on their range."""
        inputs = {name for offset in self.offsets for name in columns_of_factor(offset)}
        return inputs.difference(self.sources(list(range(len(self.names)))) if inputs else ())

    @cached_property
    def fills(self) -> dict[str, float | str]:
        return {each.name: each.fill for each in self.columns.values() if each.fill is not None}

    @cached_property
    def transforms(self) -> dict[Expression, str]:
        """The expressions that can be undefined in a row, such as log(x), with their names."""
        return {
            factor.expression: factor.name
            for term in (self.offsets, *self.random_slopes, *reversed(self.terms))
            for factor in term
            if not isinstance(factor, Category) and not isinstance(factor.expression, Variable)
        }

    @cached_property
    def notations(self) -> dict[str, Notation]:
        """The notation of each training column, as `ReadOptions.remembered` takes it."""
        pairs = [(each.name, each.notation) for each in self.inputs]
        pairs.append((columns_in(self.target.expression)[0], self.target.notation))
        return {name.casefold(): notation or Notation() for name, notation in pairs}

    @cached_property
    def array_columns(self) -> Mapping[str, int] | None:
        """The position of each column of the array that was fitted, if all are plain inputs."""
        columns = {name: at for at, name in enumerate(array_names(self.array_width or 0))}
        is_plain_input = (each.form == "number" and not each.notation for each in self.inputs)
        return columns if self.columns.keys() == columns.keys() and all(is_plain_input) else None

    def array_names(self, width: int) -> list[str]:
        """The names to give the columns of a bare array that is `width` columns wide."""
        names = [each.name for each in self.inputs]
        if width == self.array_width:
            return array_names(width)
        if width != len(names):
            raise DataError(
                f"The model needs {self.array_width or len(names)} columns, and the array has "
                f"{width}. One row goes in as [[...]]."
            )
        by_term = self.sources(list(range(len(self.names))))
        if by_term != sorted(by_term, key={name: at for at, name in enumerate(names)}.__getitem__):
            raise DataError(
                "The model's terms are in another order than its table's columns were, so a bare "
                "array is ambiguous. Pass a table or a dict with the columns' names."
            )
        return names

    @cached_property
    def _plain_names(self) -> list[str]:
        return list(self.plain_columns or ())

    def sources(self, positions: list[int]) -> list[str]:
        """The table's columns behind these columns of the matrix."""
        if self.plain_columns is not None and len(self.plain_columns) == self.width:
            names: Iterable[str] = map(self._plain_names.__getitem__, positions)
        else:
            terms = (self.column_terms[position] for position in positions)
            names = (name for term in terms for f in term for name in columns_of_factor(f))
        made_from = {each.name: each.derived[1] for each in self.derived if each.derived}
        return list(dict.fromkeys(made_from.get(name, name) for name in names))


def is_plain(term: Term) -> bool:
    """Whether a term is one of the table's numeric columns, as it is."""
    return len(term) == 1 and isinstance(term[0], Number) and term[0].is_column


def columns_of(term: Term) -> set[str]:
    """The columns that a term reads, which may be derived ones."""
    return {name for factor in term for name in columns_of_factor(factor)}


def part_of(design: Design, terms: Iterable[Term], offsets: Iterable[Number] = ()) -> Design:
    """A design with just enough in it to encode these terms."""
    terms = tuple(terms)
    inputs = tuple(design.columns[name] for name in set().union(*map(columns_of, terms)))
    return replace(design, terms=terms, inputs=inputs, offsets=tuple(offsets), derived=())
