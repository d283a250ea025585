"""The parts of a parsed formula, and their names."""

from collections.abc import Mapping
from typing import TypeAlias

from msgspec import Struct

from leastwise.design.expression import (
    Call,
    Expression,
    Lag,
    columns_in,
)


class Atom(Struct, frozen=True, gc=False):
    """A factor of a term as parsed, before the data says whether a bare column is a category."""

    expression: Expression
    power: int = 1
    categorical: bool = False
    spline: int | None = None  # its degrees of freedom, or 0 where the data is to choose
    cuts: tuple[float, ...] = ()  # the ends of its bands, if cut() makes a category of a number


Product: TypeAlias = tuple[Atom, ...]
Scales: TypeAlias = Mapping[Expression, tuple[float, float]]  # each one's mean and deviation


class RandomTerms(Struct, frozen=True):
    """Some terms whose coefficients vary together among the levels of a group, as in (x | g)."""

    group: tuple[str, ...]  # a column, or several whose combinations are the levels
    terms: tuple[Product, ...]
    intercept: bool


class Formula(Struct):
    """A parsed formula, whose columns have been found in the table."""

    target: Expression
    terms: list[Product]
    intercept: bool
    names: dict[Atom, str]  # of the atoms that are more than a bare column
    references: dict[str, str]
    mentioned: set[str]
    offsets: dict[Expression, str]  # with their names
    by_value: set[str] = set()  # the categories whose numbers sort by value
    effects: list[tuple[str, ...]] = []  # to absorb, each of one column or several
    random: list[RandomTerms] = []
    adoption: str = ""  # the name of an adoption() term
    endogenous: list[Product] = []
    instruments: list[Product] = []
    scaled: list[Expression] = []  # what scale() was given
    has_dot: bool = False
    lags: list[Lag] = []  # the lagged columns that it reads


def category_name(atom: Atom) -> str:
    """The name of a categorical atom: its column, or a call such as month(day) or cut(x, 18)."""
    node = atom.expression
    [column] = columns_in(atom.expression)
    if atom.cuts:
        return f"cut({column}, {', '.join(f'{each:.15g}' for each in atom.cuts)})"
    return f"{node.function}({column})" if isinstance(node, Call) else column


def power_name(name: str, power: int) -> str:
    """The name of a power, such as 'x' or 'x^2'."""
    return name if power == 1 else f"{name}^{power}"
