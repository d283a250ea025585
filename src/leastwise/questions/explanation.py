"""What drives the target: each column's importance, test and effects, in two passes."""

import math
import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.errors import UsageError
from leastwise.numerics.arrays import Array
from leastwise.passes.dataset import Dataset
from leastwise.passes.extremes import bounds_of
from leastwise.questions.answers import Driver, Explanation
from leastwise.questions.averages import Response, Rows, Total
from leastwise.questions.contribution import varied_by_source
from leastwise.questions.effects import Effects
from leastwise.questions.importance import Averaged, Averaging
from leastwise.questions.scanning import Drawn, Scorable, sample_of, scan
from leastwise.questions.wald import Coefficients
from leastwise.results.record import Fit


class _Survey(NamedTuple):
    """What the first pass finds."""

    sums: list[Array]
    sample: Drawn
    low: Array
    high: Array

    def merge(self, other: "_Survey") -> "_Survey":
        return _Survey(
            list(map(operator.add, self.sums, other.sums)),
            self.sample.merge(other.sample),
            np.fmin(self.low, other.low),
            np.fmax(self.high, other.high),
        )


def _survey(columns: list[Averaging], numbers: list[str], rows: Scorable) -> _Survey:
    sample = sample_of([each.column.name for each in columns if each.tangled], rows)
    sums = [each.sums(rows.block) for each in columns]
    return _Survey(sums, sample, *bounds_of(rows.block, numbers))


class _Measures(NamedTuple):
    """What the second pass finds."""

    changes: Array
    totals: list[list[Total]]

    def merge(self, other: "_Measures") -> "_Measures":
        pairs = zip(self.totals, other.totals, strict=True)
        totals = [list(map(operator.add, *pair)) for pair in pairs]
        return _Measures(self.changes + other.changes, totals)


def _measure(
    response: Response, averaged: list[Averaged], effects: list[Effects], found: Scorable
) -> _Measures:
    rows = Rows(response, found.block, found.x)
    changes = [each.total_change(response.coef, found.block) for each in averaged]
    return _Measures(np.array(changes), [each.totals(rows) for each in effects])


def explain(fit: Fit, rows: Dataset) -> Explanation:
    """Every row that the model can score counts once, whatever its weight."""
    design, known, sources = fit.design, Coefficients(fit), varied_by_source(fit.design)
    if not sources:
        raise UsageError("The model has no predictor to explain.")
    response, columns = Response(known), [Averaging(design, each) for each in sources.values()]
    first = scan(fit, rows, partial(_survey, columns, design.numeric_inputs), _Survey.merge)
    survey, count = first.result, first.rows
    averaged = [
        each.averaged(response.coef, sums / count, survey.sample.values.get(each.column.name))
        for each, sums in zip(columns, survey.sums, strict=True)
    ]
    effects = {own.name: Effects(known, own) for each in sources.values() for own in each}
    task = partial(_measure, response, averaged, list(effects.values()))
    changes, totals = scan(fit, rows, task, _Measures.merge).result
    found = {n: effects[n].finished(own, count) for n, own in zip(effects, totals, strict=True)}
    steps = dict(zip(design.numeric_inputs, map(_round_step, survey.low, survey.high), strict=True))
    drivers = [
        Driver(
            name=name,
            importance=float(change / count),
            p_value=known.p_value(known.names.group(name) or []),
            effects=[effect for each in varied for effect in found[each.name]],
            step=steps[name] if varied[0].is_number else None,
        )
        for (name, varied), change in zip(sources.items(), changes, strict=True)
    ]
    return Explanation(count, first.skipped, sorted(drivers, key=lambda each: -each.importance))


def _round_step(low: float, high: float) -> float:
    """A power of ten, well within the range. Between whole numbers it is whole too."""
    step = 10.0 ** math.floor(math.log10((high - low) / 8)) if high > low else 1.0
    return max(step, 1.0) if low % 1 == high % 1 == 0 else step


def twins(fit: Fit, driver: Driver) -> list[str]:
    """The columns that move so nearly with this one that its own effect is lost in doubt."""
    if driver.step is None or driver.p_value is None or driver.p_value < 0.01:
        return []
    groups = (each.columns for each in fit.result.findings if each.code == "near-collinear")
    own = (name for group in groups if driver.name in group for name in group)
    return [name for name in dict.fromkeys(own) if name != driver.name]
