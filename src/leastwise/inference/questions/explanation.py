"""The explanation of what drives the target: each column's importance, test and average effects.

The first pass surveys the rows and draws a sample. The second takes their means, unless the sample
holds every row. The third measures importance and effects. A fourth is made only if some category's
highest and lowest levels need another look, in `pairs`.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.errors import DataError, UsageError
from leastwise.inference.questions.absorbed import LevelSums
from leastwise.inference.questions.answers import Driver, Explanation
from leastwise.inference.questions.averages import Response, Rows, Total
from leastwise.inference.questions.contribution import ANY_OTHER, Varied, varied_by_source
from leastwise.inference.questions.effects import Finished, Gap, Levels, Slope, Source
from leastwise.inference.questions.importance import Averaged, Averaging
from leastwise.inference.questions.pairs import Pair, settled_pairs
from leastwise.inference.questions.repeats import repeating
from leastwise.inference.questions.scanning import Drawn, Scorable, scan
from leastwise.inference.questions.support import Support
from leastwise.inference.questions.wald import Coefficients
from leastwise.inference.results.extrapolation import MARGIN
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array, add_each
from leastwise.passes.dataset import Dataset
from leastwise.passes.extremes import bounds_of

Kind = Slope | Gap | Levels
_Found = list[tuple[Kind, Finished, Pair | None]]  # the effects of one column
Wanted = Callable[[list[Driver]], Collection[str]]


class NothingVariesError(DataError):
    """The error for rows that are all alike, so that none can be compared with another."""


class Survey(NamedTuple):
    """The results of the first pass. The arrays have an entry for each numeric input."""

    sample: Drawn
    low: Array
    high: Array
    inside: Array  # whether a row's own value lies strictly between the ends of the training range

    @classmethod
    def of(cls, fit: Fit, rows: Scorable) -> "Survey":
        """The survey of one batch. This is a task for `scan`."""
        names = fit.design.numeric_inputs
        ends = (
            (fit.ranges.low, fit.ranges.high) if fit.ranges else np.outer([0, 1], [1] * len(names))
        )
        values = map(rows.given.numbers, names)
        inside = [((v > a) & (v < b)).any() for v, a, b in zip(values, *ends, strict=True)]
        low, high = bounds_of(rows.block, names)
        return cls(Drawn.of(fit.design, rows), low, high, np.array(inside, bool))

    def merge(self, other: "Survey") -> "Survey":
        """The survey of both sets of rows."""
        low = np.fmin(self.low, other.low)
        high = np.fmax(self.high, other.high)
        return Survey(self.sample.merge(other.sample), low, high, self.inside | other.inside)

    def extents(self, fit: Fit) -> dict[str, tuple[float, float, bool]]:
        """The least and greatest value of each number, and whether it takes only those two.

        The range is that of the training rows if it was saved, and otherwise that of these rows.
        """
        low, high = (fit.ranges.low, fit.ranges.high) if fit.ranges else (self.low, self.high)
        known = fit.ranges is not None or (low == 0) & (high == 1)
        two = ~self.inside & (low < high) & (self.low >= low) & (self.high <= high) & known
        extents = zip(low.tolist(), high.tolist(), two.tolist(), strict=True)
        return dict(zip(fit.design.numeric_inputs, extents, strict=True))


class _Measures(NamedTuple):
    """The results of the pass that measures importance and effects."""

    changes: Array
    totals: list[list[Total]]
    levels: LevelSums | None

    def merge(self, other: "_Measures") -> "_Measures":
        totals = [add_each(*pair) for pair in zip(self.totals, other.totals, strict=True)]
        levels = self.levels and other.levels and self.levels.merge(other.levels)
        return _Measures(self.changes + other.changes, totals, levels)


def _sums(groups: list[Averaging], rows: Scorable) -> list[Array]:
    return [rows.weights.sum(keepdims=True), *(each.sums(rows) for each in groups)]


def _measure(
    response: Response, averaged: list[Averaged], kinds: list[Kind], found: Scorable
) -> _Measures:
    rows = Rows(response, found)
    changes = [each.total_change(response.coef, found) for each in averaged]
    return _Measures(np.array(changes), [each.totals(rows) for each in kinds], rows.level_sums())


@np.errstate(all="ignore")
def explain(fit: Fit, rows: Dataset, wanted: Wanted | None = None) -> Explanation:
    """The explanation over the rows that the model can score, under any weights that they have.

    Effects take most of the time. With `wanted`, a further pass ranks the columns first, and only
    those that it then names get theirs.
    """
    design = fit.design
    known = Coefficients(fit)
    varied = varied_by_source(fit.design)
    if not varied:
        raise UsageError("The model has no predictor to explain.")
    first = scan(fit, rows, partial(Survey.of, fit), Survey.merge)
    survey = first.result
    response = Response(known)
    _check_variety(survey, rows)
    sample = survey.sample.scorable(design)
    support = Support(response, sample, [column for each in varied.values() for column in each])
    groups = repeating(fit, list(varied), sample)
    apart = [Averaging(design, [one for name in each for one in varied[name]]) for each in groups]
    if first.rows == sample.block.size:
        weights, *sums = _sums(apart, sample)
    else:
        weights, *sums = scan(fit, rows, partial(_sums, apart), add_each).result
    weight = float(weights[0])
    averaged = [
        each.averaged(response.coef, total / weight, sample)
        for each, total in zip(apart, sums, strict=True)
    ]
    extents = survey.extents(fit)
    names: Collection[str] = varied
    if wanted is not None:
        task = partial(_measure, response, averaged, [])
        measured = scan(fit, rows, task, _Measures.merge).result.changes
        names = wanted(_ranked(known, groups, measured / weight, {}))
    sources = [Source(fit, each) for name, each in varied.items() if name in names]
    kinds = [k for s in sources for c in s.varied for k in _kinds(s, c, support, extents)]
    task = partial(_measure, response, averaged if wanted is None else [], kinds)
    changes, totals, levels = scan(fit, rows, task, _Measures.merge).result
    finished = [
        kind.finished([response.average(each, levels) for each in of_kind], weight)
        for kind, of_kind in zip(kinds, totals, strict=True)
    ]
    pairs = settled_pairs(response, rows, support, kinds, finished, weight)
    found: dict[str, _Found] = {name: [] for name in varied}
    sampled = Rows(response, sample)
    for at, kind in enumerate(kinds):
        if isinstance(kind, Slope):
            finished[at].claims[:] = [kind.with_turn(c, sampled) for c in finished[at].claims]
        found[kind.source.name].append((kind, finished[at], pairs.get(at)))
    ranked = _ranked(known, groups, (changes if wanted is None else measured) / weight, found)
    return Explanation(first.rows, first.skipped, rows.reader.row_filter.weights, ranked)


def _ranked(
    known: Coefficients, groups: list[list[str]], importances: Array, found: dict[str, _Found]
) -> list[Driver]:
    """The drivers, the most important first. Each of the `groups` has one importance and test."""
    drivers = []
    for group, importance in zip(groups, importances.tolist(), strict=True):
        places = sorted({at for name in group for at in known.names.group(name) or []})
        shared = importance, known.p_value(places)
        drivers += [_driver(name, *shared, group, found.get(name, [])) for name in group]
    return sorted(drivers, key=lambda each: -each.importance)


def _check_variety(survey: Survey, rows: Dataset) -> None:
    labels = (each for each in survey.sample.values.values() if each.dtype == object)
    if (survey.low < survey.high).any() or any(len(set(each)) > 1 for each in labels):
        return
    raise NothingVariesError(
        f"An explanation compares rows with each other, and {rows.table.name} has just one kind "
        "of row. Give it many, such as the training rows. For this row's own value, use predict."
    )


def _kinds(
    source: Source, column: Varied, support: Support, extents: dict[str, tuple[float, float, bool]]
) -> list[Kind]:
    """The kinds of effect to measure for a column.

    A number with only two values is also compared at those values if a step would go far past them.
    """
    if column.is_gap_mark:
        return [Gap(source, column)]
    if not column.is_number:
        return [Levels(source, column, column.levels(source.fit.design))]
    low, high, two_values = extents[column.name]
    if two_values and (low, high) == (0, 1):
        return [Levels(source, column, ["0", "1"])]
    if column.codes and not two_values and column.input.form != "date":
        return [Levels(source, column, [ANY_OTHER, *(f"{each:.15g}" for each in column.codes)])]
    slope = Slope(source, column, support.step(column, low, high))
    if two_values and slope.step > MARGIN * (high - low) and column.input.form != "date":
        return [slope, Levels(source, column, [f"{low:.15g}", f"{high:.15g}"])]
    return [slope]


def _driver(
    name: str,
    importance: float,
    p_value: float | None,
    group: list[str],
    found: _Found,
) -> Driver:
    driver = Driver(name, importance, p_value, [], None, None, [], [], [])
    driver.repeats.extend(each for each in group if each != name)
    for kind, (effects, claims), pair in found:
        if pair is not None:
            effects = pair.effects
            claims = pair.claims
            driver.confounded.extend(pair.confounded)
        if isinstance(kind, Slope):
            driver = replace(driver, step=kind.step, change=claims[0].amount if claims else None)
        elif kind.column.is_number and driver.step is not None:  # its two values replace the step
            effects = []
            driver.claims.clear()
        driver.effects.extend(effects)
        driver.claims.extend(claims)
    return driver


def twins(fit: Fit, driver: Driver) -> list[str]:
    """The columns so nearly collinear with a driver that its effect cannot be told from zero."""
    if driver.repeats or fit.design.columns[driver.name].levels or (driver.p_value or 0.0) < 0.01:
        return []
    groups = (each.columns for each in fit.result.findings if each.code == "near-collinear")
    collinear = (name for group in groups if driver.name in group for name in group)
    return [name for name in dict.fromkeys(collinear) if name != driver.name]


def leaders(drivers: list[Driver]) -> list[Driver]:
    """The drivers in order, with one for each group that shares an importance: its weightiest."""
    groups: dict[frozenset[str], list[Driver]] = {}
    for driver in drivers:
        groups.setdefault(frozenset([driver.name, *driver.repeats]), []).append(driver)
    return [
        max(group, key=lambda each: max((abs(c.amount) for c in each.claims), default=-1.0))
        for group in groups.values()
    ]
