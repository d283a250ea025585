"""The choice of a matrix's layout from its leading rows: its route, its shift and its precision."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from leastwise import limits
from leastwise.design import powers
from leastwise.design.design import Design
from leastwise.fitting.refinement import WORST_INVERSE, too_coarse
from leastwise.fitting.sample.magnitudes import check_head
from leastwise.fitting.sample.model_matrix import Layout, check_wide_matrix
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import inverse_errors
from leastwise.numerics.moments import Moments, choose_shift, leading_values, summarise
from leastwise.numerics.solvers import cholesky
from leastwise.numerics.solvers.solution import Penalty
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch
from leastwise.passes.model_frame import ModelFrame, count_rows

# Up to this many multiplications, double-double sums cost too little to think about.
_SMALL_WORK = 3_000_000
# Up to this many terms the Gram matrix is quick even when it is larger than the table.
_NARROW = 500
_HEAD_ROWS = 512  # from which the shift is chosen
_FORECAST_TERMS = 300
_CHEAP_EXACT_TERMS = 24  # dense ones, whose exact products cost about as much as reading them
_NEEDS_NO_GRAM = (
    "Without "
    + option("solver")
    + ", "
    + option("se")
    + " and "
    + option("cluster")
    + ", a linear model or a GLM needs no summary."
)


@dataclass(frozen=True)
class Needs:
    """The demands of a fit on the layout."""

    gram: bool = False  # a Gram matrix, however wide the model is
    most_terms: int = limits.TERMS.most  # for a Gram matrix otherwise, if fewer than its limit
    centred_powers: bool = False
    precision: bool = False
    forecast_precision: bool = False  # more from the start, if the first rows call for it
    # For a model that needs a Gram matrix, and has too many terms for one.
    remedy: str = _NEEDS_NO_GRAM

    def rules_out_gram(self, width: int) -> bool:
        """Whether a model of this many terms is wide, however many its rows are."""
        return not self.gram and width > min(self.most_terms, limits.SUMMARY_TERMS.most)


def check_layout(frame: ModelFrame, design: Design, needs: Needs) -> None:
    """A check that the Gram matrices, or else the wide matrix, will not be too large."""
    width = design.width
    subject = f"A model of {width:,} terms"
    if needs.rules_out_gram(width):
        # Plain columns take no more memory than their blocks, so their rows are counted later.
        if frame.counts is not None or design.plain_columns is None:
            check_wide_matrix(count_rows(frame)[0], design)
        return
    limits.SUMMARY_TERMS.check(width, subject, needs.remedy)
    if frame.split is None:
        return
    if needs.gram or width <= _NARROW or width < frame.split.training:
        size = 16 * width**2 * len(frame.training_segments)
        limits.SUMMARY_BYTES.check(size, subject, "Use fewer folds.")


def plan_layout(
    frame: ModelFrame, design: Design, needs: Needs, prior: Moments | None = None
) -> tuple[ModelFrame, Layout]:
    """The layout, and the frame with its rows counted if the choice took that."""
    check_layout(frame, design, needs)
    is_settled = needs.gram and not (needs.centred_powers or needs.forecast_precision)
    first = _first_batch(frame, design, _HEAD_ROWS if is_settled and design.has_splines else None)
    frame, wide = _is_wide(frame, first, needs)
    if needs.centred_powers and not wide:
        if (centred := powers.centred(design, first.block)) is not design:
            design = centred
            first = _first_batch(frame, centred)
    head = leading_values(first.x, first.y, first.weights_or_ones)
    check_head(design, first.x, head)
    if prior is not None:
        return frame, Layout(design, prior.shift, False, prior.precise, prior=prior)
    shift = choose_shift(first.x, head[:-1])
    if wide:
        return frame, Layout(design, shift if design.intercept else 0 * shift, wide, False)
    precise = needs.precision or _is_small(frame, first)
    if needs.forecast_precision and not precise:
        precise = powers.has_high_powers(design) or _foretells_loss(frame, design, first, shift)
    return frame, Layout(design, shift, wide, precise)


def _first_batch(frame: ModelFrame, design: Design, most: int | None = None) -> Batch:
    """The first batch of training rows, or its `most` leading rows if only those are encoded."""
    rows = frame.dataset.subset(frame.training_segments).encoded(design)
    if most is None or design.effects is not None:
        first = rows.first()
    elif (
        first := rows.changed(design=structs.replace(design, terms=()), steps=()).first()
    ) is not None:
        head = first.block.take(np.arange(min(most, first.block.size)))
        first = replace(rows.reader.batch_of(head), source=first.source)
    if first is None:
        count_rows(frame)  # raises, with the causes
    assert first is not None
    return first


def _is_wide(frame: ModelFrame, first: Batch, needs: Needs) -> tuple[ModelFrame, bool]:
    width = first.x.width
    if needs.gram or needs.rules_out_gram(width):
        return frame, not needs.gram
    estimated_rows = len(frame.dataset.table.parts()) * first.block.size
    if width <= _NARROW or (frame.counts is None and estimated_rows > 2 * width):
        return frame, False
    frame, counts = count_rows(frame)
    return frame, width >= (sum(counts.kept) if frame.split is None else frame.split.training)


def _is_small(frame: ModelFrame, first: Batch) -> bool:
    table = frame.dataset.table
    rows = first.source.size
    if len(table.parts()) > 1 or rows * (first.x.width + 2) ** 2 > _SMALL_WORK:
        return False
    return table.in_memory or frame.counts is None or frame.counts.read == rows


def _foretells_loss(frame: ModelFrame, design: Design, first: Batch, shift: Array) -> bool:
    """Whether the leading rows call for double-double from the start, which saves a pass.

    They do if a correction from the rows would not be enough. They also do if one would be needed,
    and reading the rows again would cost more than the exact products.
    """
    x = first.x
    if frame.dataset.table.row_count == first.source.size:  # a trial of it all is no saving
        return False
    if x.csr is not None or not 10 * x.width <= x.rows or x.width > _FORECAST_TERMS:
        return False
    rows = np.arange(0, x.rows, max(x.rows // max(20 * x.width, 1024), 1))
    moments = summarise(x, first.y, None, shift, precise=False, rows=rows)
    if not moments.finite:
        return False  # a later check names the column
    system = System.of(moments, design.intercept)
    found = cholesky.solve(system, Penalty(system.columns.scale))
    assert found.root is not None
    if not inverse_errors(system, found.root).max(initial=0.0) < WORST_INVERSE:
        return True
    if x.dense_width > _CHEAP_EXACT_TERMS:
        return False
    if found.dependencies:  # whose check is a second correction. Rare levels only seem dependent.
        return x.is_dense or too_coarse(system.columns, found.coef.hi, found.error)
    is_read_freely = frame.dataset.encoded(design).is_own_matrix
    return not is_read_freely and too_coarse(system.columns, found.coef.hi, found.error)
