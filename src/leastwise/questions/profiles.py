"""The average prediction as one column runs through its values, and the others stay as they are."""

import operator
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.errors import UsageError, did_you_mean, quoted
from leastwise.inference.coefficients import COVERAGE
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import critical_value
from leastwise.passes.dataset import Dataset
from leastwise.questions.averages import Response, Rows, Total
from leastwise.questions.contribution import Varied, varied_by_source
from leastwise.questions.scanning import Drawn, Scorable, sample_of, scan
from leastwise.questions.wald import Coefficients
from leastwise.results.record import Fit

_POINTS, _FEW_VALUES, _MOST_LEVELS = 60, 12, 300


class Profile(NamedTuple):
    """`mean` and `margin` have a row for each value, and a column for each class or just one."""

    column: Varied
    values: list[float] | list[str]
    mean: Array
    margin: Array  # of a 95% band; NaN without errors
    sample: Array  # the column's values in the rows that were averaged over
    rows: int  # that the sample was drawn from


def profiles(fit: Fit, rows: Dataset, names: list[str]) -> list[Profile]:
    """Two passes, of which the second works on a seeded sample alone."""
    columns, known = [_varied(fit, name) for name in names], Coefficients(fit)
    first = scan(fit, rows, partial(sample_of, [each.name for each in columns]), Drawn.merge)
    samples = [first.result.values[each.name] for each in columns]
    grids = [_grid(fit, *each) for each in zip(columns, samples, strict=True)]
    task = partial(_predict, Response(known), columns, grids)
    second = scan(fit, rows, task, _merge, int(first.result.lots.max()))
    reach, found = critical_value(COVERAGE, known.df), []
    for column, grid, totals, sample in zip(columns, grids, second.result, samples, strict=True):
        mean, stderr = np.stack([each.mean(fit, second.rows) for each in totals], axis=1)
        found.append(Profile(column, grid, mean, reach * stderr, sample, first.rows))
    return found


def _varied(fit: Fit, name: str) -> Varied:
    sources = varied_by_source(fit.design)
    known = {own.name: own for each in sources.values() for own in each}
    known |= {source: each[0] for source, each in sources.items()}
    if name not in known:
        raise UsageError(f"The model has no predictor {quoted(name)}.{did_you_mean(name, known)}")
    return known[name]


def _grid(fit: Fit, column: Varied, sample: Array) -> list[float] | list[str]:
    """Numbers leave out their farthest 0.5% at each end, and levels the rarest of many."""
    if column.is_number:
        if len(distinct := np.unique(sample)) <= _FEW_VALUES:
            return list(map(float, distinct))
        low, high = np.quantile(sample, [0.005, 0.995], method="nearest")
        low, high = (low, high) if low < high else (distinct[0], distinct[-1])
        return list(map(float, np.linspace(low, high, _POINTS)))
    levels = column.input.levels or column.levels(fit.design)
    seen = dict(zip(*np.unique(sample, return_counts=True), strict=True))
    common = set(sorted(levels, key=lambda level: -seen.get(level, 0))[:_MOST_LEVELS])
    return [level for level in levels if level in common]


def _predict(
    response: Response, columns: list[Varied], grids: list[list[float] | list[str]], found: Scorable
) -> list[list[Total]]:
    rows, design = Rows(response, found.block, found.x), response.fit.design
    return [
        rows.predictions(each.contribution(design), (each.held_at(found.block, v) for v in grid))
        for each, grid in zip(columns, grids, strict=True)
    ]


def _merge(left: list[list[Total]], right: list[list[Total]]) -> list[list[Total]]:
    return [list(map(operator.add, *pair)) for pair in zip(left, right, strict=True)]
