"""Partial dependence: the average prediction as one column varies and the others stay as they are.

The average is over a seeded sample. Where it would rest on combinations far from the data, a number
gets a curve for each group of rows over that group's own range, and each level of a category gets
the average of its own rows.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.errors import UsageError, did_you_mean, quoted
from leastwise.inference.questions.averages import Average, Response, Rows, Total
from leastwise.inference.questions.contribution import Varied, varied_by_source
from leastwise.inference.questions.effects import Source
from leastwise.inference.questions.explanation import Survey
from leastwise.inference.questions.repeats import is_absorbed
from leastwise.inference.questions.scanning import scan
from leastwise.inference.questions.support import Grouping, Support
from leastwise.inference.questions.wald import Coefficients
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.passes.dataset import Dataset

_POINTS = 60
_FEW_VALUES = 12
_MOST_LEVELS = 300
_MOST_GROUPS = 6
_LEAST_SHARE = 0.5  # a value is shown only if this share of the rows can take it
Value = float | str


class Curve(NamedTuple):
    """The average prediction at each value of a column, with its band.

    The arrays have a row for each value, and a column for each class or just one.
    """

    label: str  # of the group of rows that it is averaged over; empty for all of them
    values: list[Value]
    mean: Array
    low: Array  # of a 95% band; NaN without errors
    high: Array


class Profile(NamedTuple):
    """The contents of one column's plot. It has no curve if no row can take another value."""

    column: Varied
    curves: list[Curve]
    two_values: bool  # whether the column is a number that has only two
    own_rows_of: str | None  # the column whose groups or levels are each averaged by themselves
    marks: Array  # the values of a number in the sample
    averaged: int  # the number of rows that the curves average over
    rows: int  # the number of rows that the sample was drawn from
    weights: str | None


@np.errstate(all="ignore")
def profiles(fit: Fit, rows: Dataset, names: list[str]) -> list[Profile]:
    """The profile of each of these columns, from one pass."""
    varied = varied_by_source(fit.design)
    columns = [_varied(varied, name) for name in names]
    first = scan(fit, rows, partial(Survey.of, fit), Survey.merge)
    response = Response(Coefficients(fit))
    sample = first.result.sample.scorable(fit.design)
    support = Support(response, sample, [one for each in varied.values() for one in each])
    extents = first.result.extents(fit)
    found = []
    for column in columns:
        tracer = _Tracer(Source(fit, varied[column.source]), column, response, support, first.rows)
        low, high, two_values = extents[column.name] if column.is_number else (0.0, 0.0, False)
        marks = sample.block.numbers(column.name) if column.is_number else np.zeros(0)
        if column.is_number and not two_values:
            curves, divider = tracer.of_number(marks)
        else:
            curves, divider = tracer.of_levels([low, high] if two_values else tracer.levels())
        weights = rows.reader.row_filter.weights
        counts = len(tracer.averaged), first.rows
        found.append(Profile(column, curves, two_values, divider, marks, *counts, weights))
    return found


def _varied(sources: dict[str, list[Varied]], name: str) -> Varied:
    known = {column.name: column for each in sources.values() for column in each}
    known |= {source: each[0] for source, each in sources.items()}
    if name not in known:
        raise UsageError(f"The model has no predictor {quoted(name)}.{did_you_mean(name, known)}")
    return known[name]


def _grid(values: Array) -> list[Value]:
    """The values at which a number's curve is drawn.

    They are its own values if it has few, or else an even grid without the farthest 0.5% at each
    end.
    """
    if len(distinct := np.unique(values)) <= _FEW_VALUES:
        return list(map(float, distinct))
    low, high = np.quantile(values, [0.005, 0.995], method="nearest")
    low, high = (low, high) if low < high else (distinct[0], distinct[-1])
    return list(map(float, np.linspace(low, high, _POINTS)))


class _Tracer:
    """The sample, ready to have one column run through its values."""

    def __init__(
        self, source: Source, column: Varied, response: Response, support: Support, rows: int
    ) -> None:
        self._source = source
        self._column = column
        self._support = support
        self._rows = Rows(response, support.sample)
        self._block = support.sample.block
        self._varying = source.varying(self._rows)
        self._sums = self._rows.level_sums()
        self._sampled = self._block.size / rows
        self.averaged: set[int] = set()  # the rows that any curve is over

    def levels(self) -> list[Value]:
        """A category's levels in their own order, without the rarest of many."""
        levels = list(self._column.input.levels or self._column.levels(self._source.fit.design))
        seen = np.bincount(self._column.places(self._block, levels) + 1, minlength=len(levels) + 1)
        return [levels[at] for at in np.sort(np.argsort(-seen[1:], kind="stable")[:_MOST_LEVELS])]

    def of_number(self, values: Array) -> tuple[list[Curve], str | None]:
        """A number's curve, or a curve for each of the largest groups and their grouping's name."""
        grid = _grid(values)
        grouping = self._support.divider(self._column, (float(grid[0]), float(grid[-1])))
        if grouping is None:
            return self._curve("", grid, np.ones(len(values), bool)), None
        masks = {grouping.labels[at]: grouping.codes == at for at in _largest(grouping, values)}
        curves = (self._curve(label, _grid(values[mask]), mask) for label, mask in masks.items())
        return [curve for each in curves for curve in each], grouping.name

    def of_levels(self, levels: list[Value]) -> tuple[list[Curve], str | None]:
        """The curve over these levels, and the column's name if each averages only its own rows."""
        curves = self._curve("", levels, np.ones(self._block.size, bool))
        if not curves:
            return [], None
        values = curves[0].values
        mean = curves[0].mean
        means = mean[:, np.argmax(np.ptp(mean, axis=0))]
        ends = values[int(np.argmax(means))], values[int(np.argmin(means))]
        if not any(self._support.confounders(self._column, str(level)) for level in ends):
            return curves, None
        places = self._column.places(self._block, list(map(str, levels)))
        unchanged = self._varying.unchanged
        present = np.unique(places[places >= 0]).tolist()
        averages = [self._average(self._varying.total(unchanged, places == at)) for at in present]
        self.averaged = set(np.flatnonzero(places >= 0).tolist())
        return [_joined("", [levels[at] for at in present], averages)], self._column.name

    def _curve(self, label: str, values: list[Value], among: Array) -> list[Curve]:
        """The curve, if there is one, over those of these rows that can take all its values."""
        shown = []
        mask = among
        for value in values:
            scored = self._varying.setting(self._column.held_at(self._block, value)).scored
            if (mask & scored).sum() >= _LEAST_SHARE * among.sum():
                shown.append(value)
                mask = mask & scored
        if len(shown) < min(len(values), 2):
            return []
        self.averaged.update(np.flatnonzero(mask).tolist())
        settings = (self._varying.setting(self._column.held_at(self._block, v)) for v in shown)
        averages = [self._average(self._varying.total(each, mask)) for each in settings]
        return [_joined(label, shown, averages)]

    def _average(self, total: Total) -> Average:
        average = self._rows.response.average(total, self._sums, self._sampled)
        if not is_absorbed(self._source.fit.design, self._column.name):
            return average
        return Average.without_errors(average.value, average.weight)


def _largest(grouping: Grouping, values: Array) -> list[int]:
    """The groups with the most rows, in the order of their least values."""
    low, _, rows = grouping.ranges(values)
    largest = np.argsort(-rows, kind="stable")[: min(_MOST_GROUPS, np.count_nonzero(rows))]
    return sorted(largest.tolist(), key=low.__getitem__)


def _joined(label: str, values: list[Value], averages: list[Average]) -> Curve:
    mean, _, low, high = np.stack([each[:4] for each in averages], axis=1)
    return Curve(label, values, mean, low, high)
