"""Adjusted means, and the differences between them with Tukey's correction.

Both are on the scale of the linear predictor, where they are linear in the coefficients. The pairs
within one level of another column are one family of comparisons. These are the defaults of R's
emmeans (Lenth, 2016).
"""

from itertools import combinations
from typing import TypeVar

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from leastwise import limits
from leastwise.design.design import columns_of
from leastwise.design.expression import LOG_UNITS, PREDICTOR, Call, inverse, of_predictor
from leastwise.errors import UsageError
from leastwise.inference.coefficients import COVERAGE, interval_ends
from leastwise.inference.contrasts.grid import Grid
from leastwise.inference.contrasts.records import Difference, Mean, Means
from leastwise.inference.questions.wald import Coefficients
from leastwise.inference.results.intervals import in_target_units
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array, finite, row_lengths
from leastwise.numerics.blas import one_blas_thread
from leastwise.numerics.studentised_range import range_critical_values, range_tail

T = TypeVar("T", Mean, Difference)


@one_blas_thread()
def adjusted_means(fit: Fit, column: str, within: str | None) -> Means:
    """The mean at each level of a column, within each level of any other."""
    if not isinstance(column, str) or not isinstance(within, str | None):
        raise UsageError("Give the name of one column, and of any other to take the means within.")
    if fit.family.by_class and not fit.family.has_order:
        raise UsageError(
            "A multinomial model has no single mean. explain gives each level's effect."
        )
    fit.check_errors("Adjusted means")
    grid = Grid(fit)
    kept = [grid.find(name) for name in (within, column) if name is not None]
    if len(set(kept)) < len(kept):
        raise UsageError(f"Take the means of {kept[0]} within another column, and not itself.")
    levels = grid.levels[kept[-1]]
    groups = grid.levels[kept[0]] if within is not None else [None]
    limits.PAIRS.check(len(groups) * len(levels) * (len(levels) - 1) // 2, "The comparison")
    values, roots, breaks = _linear(fit, *grid.rows(kept))
    first, second = np.array([*combinations(range(len(levels)), 2)], int).reshape(-1, 2).T
    pairs = []
    for start in range(0, len(values), len(levels)):
        left = start + first
        right = start + second
        is_known = ~_is_broken(breaks[left] - breaks[right])
        differences = np.where(is_known, values[left] - values[right], np.nan)
        count = len(np.union1d(left[is_known], right[is_known]))
        pairs += _pairs(fit, differences, roots[left] - roots[right], count)
    pair_names = [f"{levels[a]} - {levels[b]}" for a, b in zip(first, second, strict=True)]
    values = np.where(_is_broken(breaks), np.nan, values)
    means = _means(fit, values, roots * (np.nan if fit.design.effects else 1.0))
    partners = (columns_of(term) for term in fit.design.terms if kept[-1] in columns_of(term))
    averaged = [name for name in grid.levels if name not in kept]
    return Means(
        column=kept[-1],
        within=None if within is None else kept[0],
        means=_named(means, groups, levels),
        pairs=_named(pairs, groups, pair_names),
        held={n: value for n, value in grid.held.items() if not fit.design.columns[n].derived},
        averaged=averaged,
        interacts=sorted(set().union(*partners).intersection(averaged)),
    )


def _named(rows: list[T], groups: list[str] | list[None], names: list[str]) -> list[T]:
    labels = ((UNSET if group is None else group, name) for group in groups for name in names)
    return [
        replace(row, name=name, within=group)
        for row, (group, name) in zip(rows, labels, strict=True)
    ]


def _linear(fit: Fit, x: Array, offset: Array) -> tuple[Array, Array, Array]:
    """The linear predictor of some rows, its root, and how far they break each relation.

    An ordinal model's equations are averaged, which measures from the mean of its cut points. The
    breaks are in units of each relation's tolerance.
    """
    design = fit.design
    predictor = fit.estimate.predictor
    assert fit.predictor.vcov_root is not None
    equations = np.size(predictor.anchor)
    coef = np.vstack([np.ravel(predictor.anchor), predictor.coef.reshape(-1, equations)])
    rows = np.column_stack([np.ones(len(x)), x - predictor.shift])
    values = rows @ coef.mean(axis=1) + offset
    if design.effects:  # which are taken at their training mean
        means = fit.centres.offsets if fit.centres else None
        values += sum(means[len(design.offsets) :]) if means else np.nan
    root = fit.predictor.vcov_root.reshape(equations, design.width + 1, -1).mean(axis=0)
    breaks = [np.zeros(len(x))]
    for relation in (*design.relations, *design.unbounded):
        found = (x[:, relation.positions] - relation.shift) @ relation.weights + relation.constant
        # Of a term that absorbed effects explain, only a change is beyond the model.
        if relation.level_values is not None and np.ptp(found) <= relation.tolerance:
            continue
        breaks.append(found / relation.tolerance)
    if not (design.relations or design.unbounded):  # a model that saved none
        known = Coefficients(fit)
        lacks = known.left_out[known.names.of_columns(list(range(design.width)))]
        breaks += list(1e9 * x[:, lacks].T)
    return values, rows @ root, np.transpose(breaks)


def _is_broken(breaks: Array) -> Array:
    return np.asarray((np.abs(breaks) > 1).any(axis=1))


def _errors(fit: Fit, values: Array, roots: Array) -> tuple[Array, Array]:
    """The standard error of each contrast, and its degrees of freedom, which may be infinite."""
    errors = fit.result.standard_errors
    assert errors is not None
    df = np.full(len(values), errors.df or np.inf)
    if fit.predictor.satterthwaite:
        df = fit.predictor.satterthwaite.of_each(roots)
    stderr = np.where(np.isnan(values), np.nan, row_lengths(roots))
    return stderr, np.where(np.isnan(stderr), np.nan, df)


def _means(fit: Fit, values: Array, roots: Array) -> list[Mean]:
    stderr, df = _errors(fit, values, roots)
    figures = np.array([values, stderr, df, *interval_ends(values, stderr, df)])
    means = [Mean("", *map(finite, each)) for each in figures.T]  # type: ignore[arg-type]
    undo = inverse(fit.design.target.expression)[1]
    link = fit.family.link
    if fit.family.by_class or (link.additive and undo == PREDICTOR):
        return means
    mean, low, high = map(link.mean, figures[[0, 3, 4]])
    ends = in_target_units(undo, low, mean, high)
    responses = np.array([of_predictor(undo, mean), *ends]).T
    return [
        replace(each, response=finite(a), response_low=finite(b), response_high=finite(c))
        for each, (a, b, c) in zip(means, responses, strict=True)
    ]


def _unit_of_ratios(fit: Fit) -> float | None:
    """The difference that is a ratio of e, in odds or in the target's means; None if none is."""
    if fit.family.ratio is not None:
        return 1.0
    if not fit.family.link.additive:
        return None
    undo = inverse(fit.design.target.expression)[1]
    for function, unit in {"log": 1.0, **LOG_UNITS}.items():
        if undo == inverse(Call(function, PREDICTOR))[1]:  # type: ignore[arg-type]
            return unit
    return None


def _pairs(fit: Fit, values: Array, roots: Array, levels: int) -> list[Difference]:
    stderr, df = _errors(fit, values, roots)
    p_values = range_tail(np.abs(values / stderr), levels, df)
    reach = stderr * range_critical_values(COVERAGE, levels, df)
    figures = np.array([values, stderr, df, p_values, values - reach, values + reach])
    pairs = [Difference("", *map(finite, each)) for each in figures.T]  # type: ignore[arg-type]
    if (unit := _unit_of_ratios(fit)) is None:
        return pairs
    return [
        replace(each, ratio=finite(a), ratio_low=finite(b), ratio_high=finite(c))
        for each, (a, b, c) in zip(pairs, np.exp(figures[[0, 4, 5]] / unit).T, strict=True)
    ]
