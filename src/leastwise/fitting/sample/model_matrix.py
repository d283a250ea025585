"""The model matrix, which is never held whole: how to stream it, and the sums of its rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from leastwise import limits
from leastwise.design import powers
from leastwise.design.design import TARGET_PLACE, Design
from leastwise.design.encode import stored_width
from leastwise.fitting.sample.magnitudes import check_columns, check_moments
from leastwise.numerics.arrays import Array
from leastwise.numerics.core.matrices import no_bounds
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.solvers.solution import Problem
from leastwise.numerics.system import Columns, System
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset, either
from leastwise.passes.excerpt import Drawing, Drawn, is_surely_small
from leastwise.passes.extremes import Extremes, find_extremes
from leastwise.passes.gather import as_operator
from leastwise.passes.model_frame import ModelFrame, with_counts
from leastwise.passes.random_rows import RandomRows
from leastwise.passes.row_filter import FilterCounts
from leastwise.passes.split import HELD_OUT, merge_segments

_REMEMBERED_BYTES = 128 << 20

Grams = dict[int, Moments]  # by segment


@dataclass(frozen=True)
class Layout:
    """The way in which the matrix is worked on, as `planner` chooses it."""

    design: Design
    shift: Array  # for each term, then for y
    wide: bool  # whether to work on the matrix itself, and not on its p x p Gram matrix
    precise: bool  # whether the Gram matrix is summed, held and solved in double-double
    fills: dict[str, float | str] | None = None  # a fold's own, in place of the design's
    prior: Moments | None = None  # of rows from earlier calls, when a fit is being continued

    @property
    def route(self) -> str:
        """The words for what is worked on and why, for the record."""
        terms = len(self.design.names)
        if not self.wide:
            return "a summary of the rows"
        if terms > limits.SUMMARY_TERMS.most:
            return f"the matrix itself, since {terms:,} terms are too many for a summary"
        if len(self.design.target.classes or ()) > 2:
            return "the matrix itself, which needs no summary for each pair of classes"
        return "the matrix itself, since it has more terms than rows"


@dataclass(frozen=True)
class ModelMatrix:
    """A frame under a layout, with the Gram matrix of each segment unless it is wide."""

    frame: ModelFrame
    counts: FilterCounts
    layout: Layout
    summaries: Grams
    extremes: Extremes  # of the training rows
    drawn: Drawn | None = None  # some of those rows, if the frame asks for them
    at_random: RandomRows | None = None  # and likewise
    number_means: dict[str, float] = field(default_factory=dict)  # of the `unaveraged_inputs`
    _spans: dict[tuple[int, int], Moments | None] = field(default_factory=dict)

    def rows(self, segments: tuple[int, ...]) -> Dataset:
        """The encoded rows of these segments."""
        return _encoded(self.frame, self.layout).subset(segments)

    def moments(self, segments: tuple[int, ...]) -> Moments | None:
        """The Gram matrix of these segments; None if they have no row that can be encoded."""
        if len(segments) == 1:
            return self.summaries.get(segments[0])
        numbers = np.array(segments)
        runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
        spans = (span for run in runs for span in _aligned_spans(int(run[0]), int(run[-1]) + 1))
        return _merged([self._span(start, size) for start, size in spans])

    def _span(self, start: int, size: int) -> Moments | None:
        """The sums of neighbouring folds, which are kept so that K folds cost K log K merges."""
        if size == 1:
            return self.summaries.get(start)
        if (start, size) not in self._spans:
            halves = [self._span(at, size // 2) for at in (start, start + size // 2)]
            if size == 2:
                return _merged(halves)  # not kept, which halves the memory
            self._spans[start, size] = _merged(halves)
        return self._spans[start, size]


def _aligned_spans(start: int, stop: int) -> Iterator[tuple[int, int]]:
    """The spans that make up a range, each a power of two long, and at a multiple of that."""
    while start < stop:
        size = 1 << (stop - start).bit_length() - 1
        size = min(size, start & -start) if start else size
        yield start, size
        start += size


def _merged(summaries: list[Moments | None]) -> Moments | None:
    found = [each for each in summaries if each is not None]
    return reduce(Moments.merge, found) if found else None


@dataclass(frozen=True)
class Sample:
    """The rows that one fit is made on, and the least-squares problem that they pose."""

    matrix: ModelMatrix
    segments: tuple[int, ...]
    problem: Problem
    moments: Moments | None  # None for a wide matrix

    @property
    def layout(self) -> Layout:
        return self.matrix.layout

    @property
    def design(self) -> Design:
        return self.layout.design

    @property
    def columns(self) -> Columns:
        return self.problem.columns

    @property
    def system(self) -> System:
        """The normal equations, which a wide matrix does not have."""
        assert isinstance(self.problem, System)
        return self.problem

    @cached_property
    def rows(self) -> Dataset:
        return self.matrix.rows(self.segments).unsplit()

    @cached_property
    def rows_for_iterating(self) -> Dataset:
        """The `rows`, kept in the way that suits a job of many passes."""
        return self.remembered(self.rows)

    def redesigned(self, design: Design) -> Sample:
        """A sample of these rows and sums, under a design that has learned more from them."""
        return replace(
            self, matrix=replace(self.matrix, layout=replace(self.layout, design=design))
        )

    def summed_again(self, layout: Layout) -> Sample:
        """A sample of these segments under another layout, from another pass."""
        return draw_sample(read_matrix(self.matrix.frame, layout), self.segments)

    @property
    def can_be_more_precise(self) -> bool:
        """Whether double-double is still open. A continued fit keeps its earlier precision."""
        return not self.layout.precise and self.layout.prior is None

    def in_double_double(self) -> Sample:
        """The sample at full precision, from another pass."""
        return self.summed_again(replace(self.layout, precise=True))

    def remembered(self, rows: Dataset) -> Dataset:
        """The sample's rows, which the first pass keeps: in memory if that is cheap."""
        columns = self.columns
        uncopied = rows.is_own_matrix and rows.reader.split is None and not rows.reader.filters
        small = 16 * columns.rows * (stored_width(self.design) + 2) <= _REMEMBERED_BYTES
        if self.layout.wide:
            return rows
        rows = rows.caching()
        return rows.remembering() if rows.runner.local and (uncopied or small) else rows


def read_matrix(frame: ModelFrame, layout: Layout) -> ModelMatrix:
    """The matrix from one pass, which also counts the rows if no pass has yet."""
    counts, sums = _sum_segments(frame, layout)
    if frame.counts is None:
        frame = with_counts(frame, counts)
        if frame.counts is None:
            return read_matrix(frame, layout)  # without a row of totals that it found
    assert sums is not None and sums.extremes is not None
    summaries = sums.summaries
    if layout.prior is not None:
        summaries = _merge({0: layout.prior}, summaries)
    names = layout.design.unaveraged_inputs if layout.prior is None else []
    means = {
        name: float(total / sums.numbers[-1])
        for name, total in zip(names, sums.numbers, strict=False)
    }
    return ModelMatrix(
        frame, frame.counts, layout, summaries, sums.extremes, sums.drawn, sums.at_random, means
    )


def check_wide_matrix(frame: ModelFrame, design: Design) -> None:
    """A check that a counted frame's matrix is small enough to hold, if the caller does not."""
    assert frame.counts is not None
    if frame.dataset.encoded(design).is_own_matrix:
        return
    rows = sum(frame.counts.kept) if frame.split is None else frame.split.training
    subject = f"A model of {design.width:,} terms on {rows:,} rows"
    limits.MATRIX_BYTES.check(int(8 * rows * stored_width(design)), subject, "Use fewer terms.")


def draw_sample(matrix: ModelMatrix, segments: tuple[int, ...] | None = None) -> Sample:
    """The sample of these segments, or of all training rows. A wide one takes a pass to gather."""
    design = matrix.layout.design
    segments = segments or matrix.frame.training_segments
    if matrix.layout.wide:
        check_wide_matrix(matrix.frame, design)
        operator = as_operator(matrix.rows(segments), matrix.layout.shift, design.intercept)
        check_columns(design, operator.columns)
        return Sample(matrix, segments, operator, None)
    moments = matrix.moments(segments)
    assert moments is not None
    check_moments(design, moments)
    system = System.of(moments, design.has_constant)
    if powers.polynomials(design):
        system = replace(system, magnitude=powers.magnitudes(design, system.magnitude))
    return Sample(matrix, segments, system, moments)


def _encoded(frame: ModelFrame, layout: Layout) -> Dataset:
    return frame.dataset.changed(design=layout.design, fills=layout.fills)


class _Sums(NamedTuple):
    summaries: Grams
    extremes: Extremes | None  # of the training rows, of which a batch may have none
    drawn: Drawn | None
    at_random: RandomRows | None
    numbers: Array  # the training rows' sums of the design's `unaveraged_inputs`, then their count

    def merge(self, other: _Sums) -> _Sums:
        extremes = either(Extremes.merge, self.extremes, other.extremes)
        drawn = either(Drawn.merge, self.drawn, other.drawn)
        at_random = either(RandomRows.merge, self.at_random, other.at_random)
        summaries = _merge(self.summaries, other.summaries)
        return _Sums(summaries, extremes, drawn, at_random, self.numbers + other.numbers)


def _sum_segments(frame: ModelFrame, layout: Layout) -> tuple[FilterCounts, _Sums | None]:
    rows = _encoded(frame, layout).changed(exact=layout.precise)
    design = layout.design
    gaps = frame.counts.filled if frame.counts else ()
    fills = {name: fill for name, fill in (layout.fills or design.fills).items() if name in gaps}
    drawing = None
    if frame.draws_excerpt and not layout.wide and not is_surely_small(rows):
        drawing = Drawing.of(rows, sum(frame.counts.kept) if frame.counts else None)
    at_random = None
    if frame.draws_at_random and not is_surely_small(rows):
        at_random = RandomRows.drawing(rows)
    task = partial(_sum_batch, layout, not rows.reader.steps, fills, drawing, at_random)
    unchecked = rows.table.in_memory and not rows.reader.row_filter.checks_values
    unchecked = unchecked and not design.offsets  # which, under a link, are in no sum
    if frame.counts is None and unchecked and not layout.wide:
        # Any NaN or infinity shows in the sums, so clean arrays need no check of their own.
        counts, sums = rows.changed(filters=False).reduce_and_count(task, _Sums.merge, "Reading")
        if sums and sums.summaries[0].finite:
            return counts, sums
    return rows.reduce_and_count(task, _Sums.merge, "Reading")


def _sum_batch(
    layout: Layout,
    has_own_target: bool,
    fills: Mapping[str, object],
    drawing: Drawing | None,
    at_random: Callable[[Batch], RandomRows] | None,
    batch: Batch,
) -> _Sums:
    """A batch's sums. The core measures the columns that are terms, or y, while it has them."""
    design = layout.design
    summaries = {}
    measured = None
    if not layout.wide:
        bounds = no_bounds(batch.x.dense_width + 1)
        summaries = _grams(layout, batch, bounds)
        measured = np.empty((2, batch.x.width + 2))
        measured.fill(np.nan)
        measured[:, batch.x.dense_at] = bounds[:, :-1]
        measured[:, TARGET_PLACE] = bounds[:, -1] if has_own_target else np.nan
        measured = measured[:, design.numeric_places]
    training = batch.block
    if batch.segments is not None and HELD_OUT in batch.segments:
        training = training.take(np.flatnonzero(batch.segments != HELD_OUT))
    extremes = None
    if training.size:
        extremes = find_extremes(training, design.numeric_columns, fills, measured)
    drawn = drawing.draw(batch) if drawing else None
    totals = [training.numbers(name).sum() for name in design.unaveraged_inputs]
    numbers = np.array([*totals, training.size], float)
    return _Sums(summaries, extremes, drawn, at_random(batch) if at_random else None, numbers)


def _grams(layout: Layout, batch: Batch, bounds: Array) -> Grams:
    """The Gram matrix of each segment's rows, with the sum of their log-weights.

    `bounds` is widened to hold the training rows.
    """
    grams = {}
    data = batch.x, batch.y, batch.weights, layout.shift, layout.precise
    segments: Mapping[int, Array | None] = (
        {0: None} if batch.segments is None else batch.rows_by_segment()
    )
    for segment, rows in segments.items():
        grams[segment] = summarise(*data, rows=rows, bounds=None if segment == HELD_OUT else bounds)
        if batch.weights is not None:
            logs = float(np.log(batch.weights if rows is None else batch.weights[rows]).sum())
            grams[segment] = replace(grams[segment], log_weights=logs)
    return grams


def _merge(left: Grams, right: Grams) -> Grams:
    return merge_segments(Moments.merge, left, right)
