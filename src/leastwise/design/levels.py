"""The codes and indicators of a block's categories, and the columns derived from its inputs."""

from collections.abc import Iterable

import numpy as np

from leastwise.design import expression
from leastwise.design.design import MISSING, OTHER, Category, Design, Input
from leastwise.design.expression import Arithmetic, Constant, Variable, evaluate
from leastwise.numerics.arrays import Array, Sparse
from leastwise.tables.buffers import from_strings
from leastwise.tables.cells.labels import labels_in, labels_of_numbers
from leastwise.tables.table import Block, Column, Labels


def with_derived(block: Block, derived: Iterable[Input]) -> Block:
    """The block with the derived columns added. Its missing values must not be filled yet."""
    columns: dict[str, Column] = {}
    for each in derived:
        assert each.derived is not None
        part = each.derived[0]
        values = block.on_clock(each.derived[1])
        if part == "missing":
            columns[each.name] = np.isnan(values) * 1.0
        elif each.cuts:
            source = Variable(each.derived[1])
            passed = (evaluate(Arithmetic(">", source, Constant(cut)), block) for cut in each.cuts)
            codes = np.asarray(np.nan_to_num(sum(passed), nan=-1), np.int32)
            columns[each.name] = Labels(codes, from_strings(expression.band_names(each.cuts)))
        elif part in expression.LEVELS:
            codes = expression.date_part(part, values) - expression.first_number(part)
            codes = np.nan_to_num(codes, nan=-1).astype(np.int32)
            columns[each.name] = Labels(codes, from_strings(expression.LEVELS[part]))
        else:
            columns[each.name] = labels_of_numbers(expression.date_part(part, values))
    return block.replacing(columns) if columns else block


def level_codes(design: Design, factor: Category, block: Block) -> tuple[Array, Array | None]:
    """The position of each row's level among the factor's levels, and a mask of averaged rows.

    A row that has none of the levels gets their count as its position. The mask marks the rows that
    get the average of the levels, and is None if there are none.
    """
    labels = labels_in(block, factor.column)
    source = design.columns[factor.column]
    count = len(factor.levels)
    codes = labels.places(design.in_arrow(factor.levels), count, count)
    if source.shares is None or source.levels is None:
        return codes, None
    unlisted = labels.places(design.in_arrow(source.levels), missing=0) < 0
    if source.pools and OTHER in source.levels:
        pooled = unlisted & ~is_marked_gap(source, labels)
        codes[pooled] = factor.levels.index(OTHER) if OTHER in factor.levels else count
        unlisted &= ~pooled
    return codes, unlisted if unlisted.any() else None


def is_marked_gap(source: Input, labels: Labels) -> Array:
    """A mask of the rows that were filled with (missing)."""
    if source.fill != MISSING:
        return np.zeros(len(labels.codes), bool)
    return np.asarray(labels.places(from_strings([MISSING])) == 0)


def indicators(design: Design, factor: Category, block: Block) -> Sparse:
    """The factor's columns as CSR. A row that gets the average holds each level's share."""
    from scipy import sparse

    codes, averaged = level_codes(design, factor, block)
    count = len(factor.levels)
    table = sparse.eye_array(count + 1, count, format="csr")
    if averaged is None:
        return table[codes]
    source = design.columns[factor.column]
    shares = dict(zip(source.levels or (), source.shares or (), strict=True))
    average = sparse.csr_array([[shares[level] for level in factor.levels]])
    return sparse.vstack([table, average], "csr")[np.where(averaged, count + 1, codes)]


def dense_indicators(design: Design, factor: Category, block: Block) -> Array:
    """The columns of `indicators`, as a dense array."""
    codes, averaged = level_codes(design, factor, block)
    if averaged is not None:
        return np.asarray(indicators(design, factor, block).toarray())
    return np.asarray(1.0 * (codes == np.arange(len(factor.levels))[:, None]).T)
