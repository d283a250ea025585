"""The model matrix of a block of complete rows. Fitting and prediction share this code."""

from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.design.design import (
    Category,
    Design,
    Number,
    RandomEffects,
    Term,
    has_spline,
    part_of,
    width_of,
)
from leastwise.design.expression import Expression, Variable, columns_in, evaluate, evaluate_exactly
from leastwise.design.levels import dense_indicators, indicators, level_codes
from leastwise.design.splines import Spline
from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.groups import Group
from leastwise.numerics.matrix import Matrix
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.table import Block

# A category with more levels than this is kept as one code a row.
_DENSE_LEVELS = 10
# Up to this many levels, a category times a number stays dense. As codes, it would lose the
# number's low digits.
_EXACT_LEVELS = 24


def encode(design: Design, block: Block, exact: bool = False) -> Matrix:
    """The model matrix of a block, with the sum of any offsets.

    With `exact`, powers and products are in double-double, and so keep the digits that float64
    would round away.
    """
    x = _terms(design, block, exact)
    if not design.offsets:
        return x
    offsets = (evaluate(each.expression, block) for each in design.offsets)
    return replace(x, offset=sum(offsets, np.zeros(block.size)))


def with_effects(design: Design, block: Block, x: Matrix) -> tuple[Matrix, dict[str, Array]]:
    """The matrix with its rows' effects in its offset, and the rows to leave out, by reason."""
    unscored = {}
    for random in design.random:
        if random.values is not None:
            x = _offset_by(x, random_part(design, random, block))
    if design.separated is not None:
        unscored["separated: such rows were all 0"] = design.separated.holds(x)
    if (effects := design.effects) is None:
        return x, unscored
    members = effects.members(block)
    x = replace(x, members=members)
    if effects.values is not None:
        x = _offset_by(x, members.total(effects.values))
    return x, effects.unscored(x, members)


def with_lifts(design: Design, block: Block, x: Matrix) -> Matrix:
    """The matrix with each `new_level_lift` in its offset, as a prediction needs."""
    for random in design.random:
        if random.lift:
            x = _offset_by(x, new_level_lift(design, random, block))
    return x


def _offset_by(x: Matrix, values: Array) -> Matrix:
    return replace(x, offset=values if x.offset is None else x.offset + values)


def random_columns(design: Design, random: RandomEffects, block: Block) -> Array:
    """The columns z that a group's random effects multiply: rows x q."""
    z = np.ones((block.size, random.width))
    if slopes := [term for term in random.terms if term]:
        z[:, np.logical_not(random.is_intercept)] = encode(part_of(design, slopes), block).dense()
    return z


def random_part(design: Design, random: RandomEffects, block: Block) -> Array:
    """What a group's random effects add to each row. A new level has the average ones, of zero."""
    assert random.values is not None
    numbers = random.group.numbers(block)
    z = random_columns(design, random, block)
    return np.asarray(np.einsum("na,na->n", z, random.values[numbers]) * (numbers >= 0))


def random_variances(design: Design, random: RandomEffects, block: Block) -> Array:
    """The variance, over a group's levels, of what its random effects add to each row."""
    assert random.root is not None
    return np.asarray(np.square(random_columns(design, random, block) @ random.root).sum(axis=1))


def new_level_lift(design: Design, random: RandomEffects, block: Block) -> Array:
    """What turns the prediction of a logged target for a new level into the mean over all levels.

    It is a multiple of the effect's variance v, as for a normal one: E exp(effect) = exp(v / 2).
    """
    if not random.lift:
        return np.zeros(block.size)
    variances = random_variances(design, random, block)
    return np.asarray(random.lift * variances * (random.group.numbers(block) < 0))


def _terms(design: Design, block: Block, exact: bool) -> Matrix:
    """The model matrix of a block without offsets. A block that already is one is not copied."""
    slab = block.slab
    if slab is not None and not block.columns.keys() & block.slab_names.keys():
        if design.plain_columns is block.slab_names or design.plain_columns == block.slab_names:
            dense = isinstance(slab, np.ndarray)
            order = np.arange(slab.shape[1])
            return Matrix(block.size, (slab,) if dense else (), None if dense else slab, order)
    if design.plain_columns is not None:
        columns = tuple([block.numbers(name)[:, None] for name in design.plain_columns])
        if len(columns) == len(design.terms):
            return Matrix(block.size, columns, None, np.arange(len(columns)))
    pieces = list[Any]()
    groups = list[Any]()
    dense_at = list[int]()
    sparse_at = list[int]()
    powers = _Powers(block, exact)
    known: dict[int, Array] = {}
    for term, span in design.spans:
        found = _columns(design, term, block, powers.product(term), known)
        dense = isinstance(found, np.ndarray | Doubled)
        (pieces if dense else groups).append(found)
        (dense_at if dense else sparse_at).extend(range(span.start, span.stop))
    order = np.array(dense_at + sparse_at, dtype=np.intp)
    if all(isinstance(group, Group) for group in groups):
        return Matrix(block.size, tuple(pieces), None, order, tuple(groups))
    from scipy import sparse

    tables = [each.compressed() if isinstance(each, Group) else each for each in groups]
    return Matrix(block.size, tuple(pieces), sparse.hstack(tables, "csr"), order)


def _columns(design: Design, term: Term, block: Block, values: Any, known: dict[int, Array]) -> Any:
    """A term's columns: dense, as a `Group`, or CSR.

    `values` is the product of its numbers, and `known` is as in `factor_columns`.
    """
    if all(isinstance(factor, Number) for factor in term):
        return values[:, None]
    width = width_of(term)
    dense = width <= _DENSE_LEVELS or (values is not None and width <= _EXACT_LEVELS)
    rounded = values.hi if isinstance(values, Doubled) else values
    if has_spline(term):
        return products(factor_columns(design, term, block, known), rounded)
    if (codes := _cells(design, term, block)) is not None:
        return _indicators(codes, width, values) if dense else Group(codes, width, rounded)
    from scipy import sparse

    first, *others = (indicators(design, f, block) for f in term if isinstance(f, Category))
    for other in others:
        left = sparse.kron(first, np.ones((1, other.shape[1])))
        first = left * sparse.kron(np.ones((1, first.shape[1])), other)
    table = sparse.csr_array(first if rounded is None else first * rounded[:, None])
    return table.toarray() if dense else table


def factor_columns(
    design: Design, term: Term, block: Block, known: dict[int, Array]
) -> list[Array]:
    """The dense columns of each of a term's categories and splines, in column-major order.

    `known` keeps them by the factor's id, for other terms in the same block.
    """
    factors = [each for each in term if not isinstance(each, Number)]
    for factor in factors:
        if id(factor) not in known:
            known[id(factor)] = np.asfortranarray(
                factor.columns(evaluate(factor.expression, block))
                if isinstance(factor, Spline)
                else dense_indicators(design, factor, block)
            )
    return [known[id(factor)] for factor in factors]


def products(factors: list[Array], values: Array | None = None) -> Array:
    """The row-wise Kronecker product of some matrices, times `values` if they are given.

    Matrices of shapes (n, a) and (n, b) give one of shape (n, a b). The last varies fastest.
    """
    first, *others = factors if values is None else [values[:, None], *factors]
    for other in others:
        first = (first.T[:, None] * other.T).reshape(-1, len(first)).T
    return first


def stored_width(design: Design) -> float:
    """The rough size of an encoded row, in float64 numbers. An indicator takes one byte."""

    def of(term: Term) -> float:
        width = width_of(term)
        if has_spline(term):
            return width
        if any(isinstance(factor, Number) for factor in term):
            return width if width <= _EXACT_LEVELS else 2
        return width / 8 if width <= _DENSE_LEVELS else 1

    return len(design.terms) if design.plain_columns is not None else sum(map(of, design.terms))


def target_values(design: Design, block: Block) -> Array:
    """The target y of each row. Classes are 0, 1, ..., and one that the design lacks is NaN."""
    target = design.target
    if target.classes is None:
        return np.asarray(evaluate(target.expression, block))
    labels = labels_in(block, columns_in(target.expression)[0])
    codes = labels.places(design.in_arrow(target.classes))
    return np.where(codes < 0, np.nan, codes)


class _Powers:
    """The powers of a block's numeric factors, each computed once from the power below it."""

    def __init__(self, block: Block, exact: bool) -> None:
        self._block = block
        self._exact = exact
        self._known: dict[tuple[Expression, float], list[Any]] = {}

    def product(self, term: Term) -> Any:
        """The product of a term's numeric factors in each row, or None if it has none."""
        numbers = [factor for factor in term if isinstance(factor, Number)]
        if len(numbers) == 1 and numbers[0].is_column:
            assert isinstance(numbers[0].expression, Variable)
            return self._block.numbers(numbers[0].expression.name)
        result = None
        for number in numbers:
            result = self._power(number) if result is None else result * self._power(number)
        return result

    def _power(self, number: Number) -> Any:
        known = self._known.setdefault((number.expression, number.centre), [])
        if not known:
            value = evaluate_exactly if self._exact else evaluate
            known.append(value(number.expression, self._block) - number.centre)
        while len(known) < number.power:
            known.append(known[-1] * known[0])
        return known[number.power - 1]


def _cells(design: Design, term: Term, block: Block) -> Array | None:
    """The column of a term that each row falls in, or the term's width for a row in none.

    The result is None if some row falls in several columns, because it gets the average of a
    category's levels.
    """
    cells = None
    width = 1
    for factor in term:
        if isinstance(factor, Category):
            count = len(factor.levels)
            codes, averaged = level_codes(design, factor, block)
            if averaged is not None:
                return None
            if cells is not None:
                outside = (cells == width) | (codes == count)
                codes = np.where(outside, width * count, cells * count + codes)
            cells = codes
            width = width * count
    return cells


def _indicators(codes: Array, width: int, values: Any) -> Any:
    flags = (codes == np.arange(width, dtype=codes.dtype)[:, None]).T
    if isinstance(values, Doubled):
        return values[:, None].scaled(flags)
    return flags if values is None else values[:, None] * flags
