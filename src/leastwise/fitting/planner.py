"""Picks a fit's route (summary or matrix), its shift and its precision."""

import numpy as np

from leastwise import limits
from leastwise.design import powers
from leastwise.fitting.census import Census, no_rows
from leastwise.fitting.ranges import check_sample
from leastwise.fitting.rows import Batch
from leastwise.fitting.study import Study
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import factorise
from leastwise.numerics.moments import Moments, choose_shift, summarise
from leastwise.numerics.system import Columns, System

# Up to this many multiplications, double-double sums cost too little to think about.
_SMALL_WORK = 20_000_000
# Up to this many terms the summary is quick even when it is larger than the table.
_NARROW = 500


def plan_study(
    census: Census, degree: int, centre: bool = True, prior: Moments | None = None
) -> Study:
    options, design = census.options, census.design(degree)
    width, parts = len(design.names), len(census.rows.table.parts())
    rows = census.rows.only(census.training_segments)
    if (first := rows.changed(design=design).first()) is None:
        raise no_rows(rows.table, census.count())
    wide = prior is None and _is_wide(census, width, parts * first.block.size)
    if centre and not (wide or options.penalised) and options.solver in ("auto", "cholesky"):
        if (centred := powers.centred(design, first.block.numbers)) is not design:
            design, first = centred, rows.changed(design=centred).first() or first
    check_sample(design, first)
    shift = choose_shift(first.x, first.y)
    if wide and not design.intercept:
        shift[:] = 0.0
    if design.target.classes:
        shift[-1] = 0.0
    if prior is not None:
        return Study(census, design, prior.shift, wide, prior.precise, prior=prior)
    if not wide:
        size = 16 * width**2 * len(census.training_segments)
        limits.SUMMARY_BYTES.check(size, f"A model of {width:,} terms", "Use fewer folds.")
    small = parts == 1 and first.source.size * (width + 2) ** 2 <= _SMALL_WORK
    small &= rows.table.in_memory or census.tally is None or census.tally.read == first.source.size
    precise = not wide and (
        small or options.continuable or _starts_ill_conditioned(census, first, shift)
    )
    return Study(census, design, shift, wide, precise)


def _is_wide(census: Census, width: int, estimated_rows: int) -> bool:
    options = census.options
    if options.solver != "auto" or options.robust or options.continuable:
        remedy = "Leave out --solver, --se and --cluster to work on the matrix itself."
        limits.SUMMARY_TERMS.check(width, f"A model of {width:,} terms", remedy)
        return False
    if width <= _NARROW or (width <= limits.SUMMARY_TERMS.most and estimated_rows > 2 * width):
        return False
    rows = sum(census.count().kept) if census.split is None else census.split.training
    return width > limits.SUMMARY_TERMS.most or width >= rows


def _starts_ill_conditioned(census: Census, first: Batch, shift: Array) -> bool:
    """Whether a file's first rows already call for precision, which saves parsing it twice."""
    options, width = census.options, first.x.width
    if census.rows.table.in_memory or options.penalised or options.family != "linear":
        return False
    if first.x.sparse is not None or first.block.size < 10 * width:
        return False
    moments = summarise(first.x, first.y, first.weights, shift, precise=False)
    if not moments.finite:
        return False
    system = System.of(moments, census.plan.intercept)
    factor = factorise(system)
    error = factor.error / np.sqrt(system.columns.weight)
    return not factor.dependencies and too_coarse(system.columns, factor.coef.hi, error / 3)


def too_coarse(columns: Columns, coef: Array, error: float) -> bool:
    """Whether 12 digits are in doubt. The bound on the error is a digit or two cautious."""
    largest = np.abs(coef * columns.scale).max(initial=0.0)
    return bool(error > 4e-12 * max(largest, 0.01 * columns.spread[-1]))
