"""From a block of complete rows to the numeric matrix. Fitting and prediction share this."""

from typing import Any

import numpy as np

from leastwise.design.design import Category, Design, Number, Term, width_of
from leastwise.design.expression import Expression, Variable, columns_in, evaluate, evaluate_exactly
from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.groups import Group
from leastwise.numerics.matrix import Matrix
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.table import Block

# A category with more levels than this is kept as one code a row.
_DENSE_LEVELS = 10
# Up to this many, it stays dense in a product with a number, whose low digits codes would drop.
_EXACT_LEVELS = 24


def encode(design: Design, block: Block, exact: bool = False) -> Matrix:
    """With `exact`, powers and products keep the digits that float64 would round away."""
    slab = block.slab
    if slab is not None and not block.columns.keys() & block.slab_names.keys():
        if design.plain_columns == block.slab_names:
            dense = isinstance(slab, np.ndarray)
            order = np.arange(slab.shape[1])
            return Matrix(block.size, (slab,) if dense else (), None if dense else slab, order)
    pieces: list[Any] = []
    groups, dense_at, sparse_at = [], list[int](), list[int]()
    position = 0
    powers = _Powers(block, exact)
    for term in design.terms:
        width, values, codes = width_of(term), powers.product(term), _cells(design, term, block)
        if codes is None:
            pieces.append(values[:, None])
        elif dense := width <= _DENSE_LEVELS or (values is not None and width <= _EXACT_LEVELS):
            pieces.append(_indicators(codes, width, values))
        else:
            groups.append(Group(codes, width, values.hi if isinstance(values, Doubled) else values))
        (dense_at if codes is None or dense else sparse_at).extend(
            range(position, position + width)
        )
        position += width
    order = np.array(dense_at + sparse_at, dtype=np.intp)
    return Matrix(block.size, tuple(pieces), None, order, tuple(groups))


def target_values(design: Design, block: Block) -> Array:
    """y for each row. Classes are 0 and 1, and one that the design lacks is NaN."""
    target = design.target
    if target.classes is None:
        return np.asarray(evaluate(target.expression, block.numbers))
    labels = labels_in(block, columns_in(target.expression)[0])
    codes = labels.places(design.in_arrow(target.classes))
    return np.where(codes < 0, np.nan, codes)


class _Powers:
    """Each power is the one before it times the base, so a degree costs one product a term."""

    def __init__(self, block: Block, exact: bool) -> None:
        self._block, self._exact = block, exact
        self._known: dict[tuple[Expression, float], list[Any]] = {}

    def product(self, term: Term) -> Any:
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
            known.append(value(number.expression, self._block.numbers) - number.centre)
        while len(known) < number.power:
            known.append(known[-1] * known[0])
        return known[number.power - 1]


def _cells(design: Design, term: Term, block: Block) -> Array | None:
    """Which of the term's columns each row falls in; the term's width for none."""
    cells, width = None, 1
    for factor in term:
        if isinstance(factor, Category):
            count = len(factor.levels)
            codes = labels_in(block, factor.column).places(
                design.in_arrow(factor.levels), count, count
            )
            if cells is not None:
                outside = (cells == width) | (codes == count)
                codes = np.where(outside, width * count, cells * count + codes)
            cells, width = codes, width * count
    return cells


def _indicators(codes: Array, width: int, values: Any) -> Any:
    indicators = (codes == np.arange(width, dtype=codes.dtype)[:, None]).T
    if isinstance(values, Doubled):
        return values[:, None].scaled(indicators)
    return indicators if values is None else values[:, None] * indicators
