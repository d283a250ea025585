"""The planner: picks the route and the precision, and holds the summaries of the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from leastwise import limits
from leastwise.design import powers
from leastwise.design.design import Design
from leastwise.fitting.census import Census, no_rows
from leastwise.fitting.gather import as_operator
from leastwise.fitting.options import Options
from leastwise.fitting.ranges import check_columns, check_moments, check_sample
from leastwise.fitting.rows import Batch, Rows
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import factorise
from leastwise.numerics.moments import Moments, choose_shift, summarise
from leastwise.numerics.system import Columns, System
from leastwise.solvers.families import FAMILIES, Family
from leastwise.solvers.solution import Penalty, Problem

# Up to this many multiplications, double-double sums cost too little to think about.
_SMALL_WORK = 20_000_000
# Up to this many terms the summary is quick even when it is larger than the table.
_NARROW = 500
_HELD_BYTES = 128 << 20

Summaries = dict[int, Moments]


def _summarise(shift: Array, precise: bool, batch: Batch) -> Summaries:
    def of(rows: Array | None) -> Moments:
        x, y, weights = batch.x, batch.y, batch.weights
        if rows is not None and len(rows) < len(y):
            x, y, weights = x.take(rows), y[rows], None if weights is None else weights[rows]
        moments = summarise(x, y, weights, shift, precise)
        if weights is None:
            return moments
        return replace(moments, log_weights=float(np.log(weights).sum()))

    if (segments := batch.segments) is None:
        return {0: of(None)}
    return {int(each): of(np.flatnonzero(segments == each)) for each in np.unique(segments)}


def _merge(left: Summaries, right: Summaries) -> Summaries:
    both = {segment: left[segment].merge(right[segment]) for segment in left.keys() & right.keys()}
    return left | right | both


@dataclass(frozen=True)
class Study:
    census: Census
    design: Design
    shift: Array
    wide: bool  # whether to work on the matrix itself, and not on its p x p summary
    precise: bool
    fills: dict[str, float | str] | None = None
    prior: Moments | None = None  # of rows from earlier calls, when a fit is being continued

    @property
    def options(self) -> Options:
        return self.census.options

    @property
    def family(self) -> Family:
        return FAMILIES[self.options.family]

    @property
    def rows(self) -> Rows:
        return self.census.rows.changed(design=self.design, fills=self.fills)

    @property
    def route(self) -> str:
        terms = len(self.design.names)
        if not self.wide:
            return "a summary of the rows"
        if terms > limits.SUMMARY_TERMS.most:
            return f"the matrix itself, since {terms:,} terms are too many for a summary"
        return "the matrix itself, since it has more terms than rows"

    @cached_property
    def summaries(self) -> Summaries:
        census, rows = self.census, self.rows.changed(exact=self.precise)
        task = partial(_summarise, self.shift, self.precise)
        found: Summaries | None = None
        gate = rows.reader.gate
        if census.tally is None and rows.table.in_memory and gate.weights is None:
            # Any NaN or infinity shows in the sums, so clean arrays need no check of their own.
            tally, found = rows.changed(screened=False).counted(task, _merge, "Reading")
            found = found if found and found[0].finite else None
        if found is None:
            tally, found = rows.counted(task, _merge, "Reading")
        if census.tally is None:
            census.record(tally)
        assert found is not None
        return found if self.prior is None else _merge({0: self.prior}, found)

    @cached_property
    def training(self) -> Sample:
        return Sample(self, self.census.training_segments)


@dataclass(frozen=True)
class Sample:
    """Some segments of a study's rows."""

    study: Study
    segments: tuple[int, ...]

    @property
    def rows(self) -> Rows:
        return self.study.rows.only(self.segments)

    @cached_property
    def rows_for_iterating(self) -> Rows:
        """The rows, held in memory if that is cheap, for a job of many passes."""
        rows, columns = self.rows, self.columns
        shared = rows.table.in_memory and self.study.design.plain_columns is not None
        shared &= rows.reader.split is None and not rows.reader.screened
        small = 16 * columns.rows * (columns.width + 2) <= _HELD_BYTES
        return rows.holding() if rows.runner.local and (shared or small) else rows

    @cached_property
    def moments(self) -> Moments:
        return reduce(Moments.merge, (self.study.summaries[each] for each in self.segments))

    @cached_property
    def system(self) -> System:
        design = self.study.design
        check_moments(design, self.moments)
        system = System.of(self.moments, design.intercept)
        return replace(system, magnitude=powers.magnitudes(design, system.magnitude))

    @cached_property
    def problem(self) -> Problem:
        if not self.study.wide:
            return self.system
        matrix = as_operator(self.rows, self.study.shift, self.study.design.intercept)
        check_columns(self.study.design, matrix.columns)
        return matrix

    @property
    def columns(self) -> Columns:
        return self.problem.columns

    def penalty(self, alpha: float | None) -> Penalty:
        options, columns = self.study.options, self.columns
        scale = columns.scale if options.standardize else np.ones(columns.width)
        strength, share = (alpha or 0.0) * columns.weight, options.l1_share
        return Penalty(scale, strength * share, strength * (1 - share), options.positive)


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
