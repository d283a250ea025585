"""The learned design: which columns a model reads, and the terms that it makes of them."""

from __future__ import annotations

import math
from functools import cached_property
from itertools import product
from typing import Annotated, Any

from msgspec import Meta

from leastwise import limits
from leastwise.design.expression import Expression, Variable, columns_in
from leastwise.errors import DataError
from leastwise.records import Record
from leastwise.tables.buffers import from_strings
from leastwise.tables.names import array_names
from leastwise.tables.table import NUMERIC_FORMS, Form, Notation

INTERCEPT = "intercept"


class Input(Record, frozen=True, gc=False, omit_defaults=True):
    """A column that prediction needs."""

    name: str
    form: Form
    levels: tuple[str, ...] | None = None  # all that training saw, if it is used as a category
    fill: float | str | None = None  # what stands in for a missing value
    notation: Notation | None = None


class Number(Record, frozen=True, gc=False, tag="number", omit_defaults=True):
    """(expression - centre)^power. Centred powers are far better conditioned than raw ones."""

    name: str
    expression: Expression
    power: Annotated[int, Meta(ge=1, le=limits.DEGREE.most)] = 1
    centre: float = 0.0

    @property
    def is_column(self) -> bool:
        return isinstance(self.expression, Variable) and self.power == 1 and not self.centre


class Category(Record, frozen=True, tag="category"):
    """An indicator for each of these levels."""

    column: str
    levels: tuple[str, ...]


Factor = Number | Category
Term = tuple[Factor, ...]


def width_of(term: Term) -> int:
    """How many columns of the matrix a term takes."""
    return math.prod(len(factor.levels) for factor in term if isinstance(factor, Category))


def names_of(term: Term) -> list[str]:
    """The last category's level varies fastest."""
    if len(term) == 1 and isinstance(term[0], Number):
        return [term[0].name]
    choices = [
        [f.name] if isinstance(f, Number) else [f"{f.column}[{level}]" for level in f.levels]
        for f in term
    ]
    return [":".join(names) for names in product(*choices)]


def columns_of_factor(factor: Factor) -> list[str]:
    """The table's columns that a factor reads."""
    return [factor.column] if isinstance(factor, Category) else columns_in(factor.expression)


class Target(Record, frozen=True, omit_defaults=True):
    """What is predicted: a column, or an expression such as log(price)."""

    name: str
    expression: Expression
    form: Form
    classes: tuple[str, str] | None  # the other class, then the modelled one
    notation: Notation | None = None


class Crossing(Record, frozen=True):
    """Interacting categories, of whose combinations of levels training saw only these."""

    columns: tuple[str, ...]
    seen: tuple[tuple[str, ...], ...]


class Design(Record, frozen=True, dict=True):
    """All that turns a table's rows into the model matrix. Fitting and prediction share it."""

    target: Target
    inputs: tuple[Input, ...]
    terms: tuple[Term, ...]
    intercept: bool
    weights: str | None
    na_values: tuple[str, ...] | None
    crossings: tuple[Crossing, ...] = ()
    array_width: int | None = None  # of the bare array that it was learned from

    @cached_property
    def names(self) -> list[str]:
        """Of the matrix's columns, which do not include the intercept."""
        return [name for term in self.terms for name in names_of(term)]

    @cached_property
    def column_terms(self) -> list[Term]:
        """The term behind each of the matrix's columns."""
        return [term for term in self.terms for _ in range(1 if is_plain(term) else width_of(term))]

    @cached_property
    def plain_columns(self) -> dict[str, int] | None:
        """Each column's position, if the matrix is just the table's columns."""
        if not all(is_plain(term) for term in self.terms):
            return None
        return {columns_of_factor(term[0])[0]: at for at, term in enumerate(self.terms)}

    @cached_property
    def categories(self) -> list[Input]:
        return [each for each in self.inputs if each.levels is not None]

    def in_arrow(self, levels: tuple[str, ...]) -> Any:
        """Some of the design's own levels as `Labels.places` takes them, converted only once."""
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
    def numeric_columns(self) -> list[str]:
        """The numeric inputs, and then the columns of a numeric target."""
        target = [] if self.target.classes else columns_in(self.target.expression)
        return list(dict.fromkeys([*self.numeric_inputs, *target]))

    @cached_property
    def fills(self) -> dict[str, float | str]:
        return {each.name: each.fill for each in self.inputs if each.fill is not None}

    @cached_property
    def transforms(self) -> dict[Expression, str]:
        """The expressions that can fail on a row, with their names."""
        return {
            factor.expression: factor.name
            for term in reversed(self.terms)
            for factor in term
            if isinstance(factor, Number) and not isinstance(factor.expression, Variable)
        }

    @property
    def notations(self) -> dict[str, Notation]:
        """How the training rows were written, as `ReadOptions.remembered` takes it."""
        pairs = [(each.name, each.notation) for each in self.inputs]
        pairs.append((columns_in(self.target.expression)[0], self.target.notation))
        return {name.casefold(): notation for name, notation in pairs if notation}

    def array_names(self, width: int) -> list[str]:
        """What the columns of a bare array are taken to be."""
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

    def sources(self, positions: list[int]) -> list[str]:
        """The table's columns behind these columns of the matrix."""
        terms = (self.column_terms[position] for position in positions)
        return list(dict.fromkeys(c for term in terms for f in term for c in columns_of_factor(f)))


def is_plain(term: Term) -> bool:
    """Whether a term is one of the table's numeric columns, as it is."""
    return len(term) == 1 and isinstance(term[0], Number) and term[0].is_column
