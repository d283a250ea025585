"""The summaries of a fit's rows, and the problems that they pose."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from leastwise import limits
from leastwise.design import powers
from leastwise.design.design import Design
from leastwise.fitting.census import Census
from leastwise.fitting.gather import as_operator
from leastwise.fitting.options import Options
from leastwise.fitting.ranges import check_columns, check_moments
from leastwise.fitting.rows import Batch, Rows
from leastwise.numerics.arrays import Array
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.system import Columns, System
from leastwise.solvers.families import FAMILIES, Family
from leastwise.solvers.solution import Penalty, Problem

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
