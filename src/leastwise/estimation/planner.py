"""Picks a matrix's layout from its leading rows: its route, its shift and its precision."""

from dataclasses import dataclass

import numpy as np

from leastwise import limits
from leastwise.design import powers
from leastwise.design.design import Design
from leastwise.estimation.magnitudes import check_batch
from leastwise.estimation.model_matrix import Layout
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import factorise
from leastwise.numerics.moments import Moments, choose_shift, summarise
from leastwise.numerics.system import Columns, System
from leastwise.passes.batches import Batch
from leastwise.passes.model_frame import ModelFrame, count_rows

# Up to this many multiplications, double-double sums cost too little to think about.
_SMALL_WORK = 20_000_000
# Up to this many terms the summary is quick even when it is larger than the table.
_NARROW = 500


@dataclass(frozen=True)
class Needs:
    """What a method asks of the layout."""

    summary: bool = False  # the summary route, however wide the model is
    centred_powers: bool = False
    precision: bool = False
    # Double-double from the start if a file's first rows call for it, which saves a second parse.
    forecast_precision: bool = False


def plan_layout(
    frame: ModelFrame, design: Design, needs: Needs, prior: Moments | None = None
) -> tuple[ModelFrame, Layout]:
    """The layout, and the frame with its rows counted if the choice took that."""
    first = _first_batch(frame, design)
    frame, wide = _is_wide(frame, first, needs.summary)
    if needs.centred_powers and not wide:
        if (centred := powers.centred(design, first.block.numbers)) is not design:
            design, first = centred, _first_batch(frame, centred)
    check_batch(design, first)
    if prior is not None:
        return frame, Layout(design, prior.shift, wide=False, precise=prior.precise, prior=prior)
    shift = choose_shift(first.x, first.y)
    if wide:
        return frame, Layout(design, shift if design.intercept else 0 * shift, wide, precise=False)
    size = 16 * first.x.width**2 * len(frame.training_segments)
    limits.SUMMARY_BYTES.check(size, f"A model of {first.x.width:,} terms", "Use fewer folds.")
    precise = needs.precision or _is_small(frame, first)
    if not precise and needs.forecast_precision and not frame.dataset.table.in_memory:
        precise = _starts_ill_conditioned(first, shift, design.intercept)
    return frame, Layout(design, shift, wide, precise)


def _first_batch(frame: ModelFrame, design: Design) -> Batch:
    first = frame.dataset.subset(frame.training_segments).encoded(design).first()
    if first is None:
        count_rows(frame)  # raises, with the causes
    assert first is not None
    return first


def _is_wide(frame: ModelFrame, first: Batch, needs_summary: bool) -> tuple[ModelFrame, bool]:
    width = first.x.width
    if needs_summary:
        remedy = "Leave out --solver, --se and --cluster to work on the matrix itself."
        limits.SUMMARY_TERMS.check(width, f"A model of {width:,} terms", remedy)
        return frame, False
    if width > limits.SUMMARY_TERMS.most:
        return frame, True
    estimated_rows = len(frame.dataset.table.parts()) * first.block.size
    if width <= _NARROW or estimated_rows > 2 * width:
        return frame, False
    frame, counts = count_rows(frame)
    return frame, width >= (sum(counts.kept) if frame.split is None else frame.split.training)


def _is_small(frame: ModelFrame, first: Batch) -> bool:
    table, rows = frame.dataset.table, first.source.size
    if len(table.parts()) > 1 or rows * (first.x.width + 2) ** 2 > _SMALL_WORK:
        return False
    return table.in_memory or frame.counts is None or frame.counts.read == rows


def _starts_ill_conditioned(first: Batch, shift: Array, intercept: bool) -> bool:
    if first.x.sparse is not None or first.block.size < 10 * first.x.width:
        return False
    moments = summarise(first.x, first.y, first.weights, shift, precise=False)
    if not moments.finite:
        return False
    system = System.of(moments, intercept)
    factor = factorise(system)
    error = factor.error / np.sqrt(system.columns.weight)
    return not factor.dependencies and too_coarse(system.columns, factor.coef.hi, error / 3)


def too_coarse(columns: Columns, coef: Array, error: float) -> bool:
    """Whether 12 digits are in doubt. The bound on the error is a digit or two cautious."""
    largest = np.abs(coef * columns.scale).max(initial=0.0)
    return bool(error > 4e-12 * max(largest, 0.01 * columns.spread[-1]))
