"""The table of coefficients, in the data's own units."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from leastwise.design import powers
from leastwise.design.design import Design, width_of
from leastwise.estimation.method import Fitted
from leastwise.estimation.model_matrix import Sample
from leastwise.inference.covariance import Vcov
from leastwise.numerics.arrays import Array, row_lengths
from leastwise.numerics.distributions import critical_value, two_sided_p
from leastwise.numerics.doubled import Doubled
from leastwise.results.record import TermRow
from leastwise.solvers.solution import Solution, involved

COVERAGE = 0.95


def raw_spread(sample: Sample) -> Array:
    """The deviation of each term as it is reported: a power's is that of the raw power."""
    columns = sample.columns

    def covariance(terms: list[int]) -> Array:
        return np.asarray(sample.system.gram.hi[np.ix_(terms, terms)] / columns.weight)

    return powers.raw_spread(sample.design, columns.spread[:-1], covariance)


def raw_coefficients(sample: Sample, solution: Solution) -> Array:
    """The intercept, then the slopes, with the shift and the powers' centres undone."""
    constant = solution.anchor - (solution.coef * sample.layout.shift[:-1]).sum()
    slopes, constant = powers.to_raw(sample.design, solution.coef, constant)
    return np.append(constant.hi, slopes.hi)


def in_raw_terms(design: Design, shift: Array, root: Array) -> Array:
    """Rows that stand for [anchor, coef], as rows for the intercept and the reported slopes."""
    slopes, constant = root[1:], root[0] - shift @ root[1:]
    if powers.polynomials(design):
        raw = powers.to_raw(design, Doubled(slopes), Doubled(constant))
        slopes, constant = raw[0].hi, raw[1].hi
    return np.vstack([constant, slopes])


def _raw_errors(sample: Sample, root: Array) -> Array:
    """A row for each equation."""
    each = np.split(root, len(root) // (sample.columns.width + 1))
    shift = sample.layout.shift[:-1]
    return np.array([row_lengths(in_raw_terms(sample.design, shift, own)) for own in each])


def constant_within(design: Design, terms: list[int]) -> tuple[int, str] | None:
    """If dependent terms are one column and several levels of a category: it, and the category."""
    widths = {at: width_of(design.column_terms[at]) for at in terms}
    levels = [at for at in terms if widths[at] > 2 and len(design.column_terms[at]) == 1]
    others = [at for at in terms if at not in levels]
    if len(others) == 1 and len(levels) > 1 and len(category := design.sources(levels)) == 1:
        return others[0], category[0]
    return None


def _unidentified(fitted: Fitted) -> Array:
    """The terms, intercept first, whose values the data does not pin down."""
    solution, columns = fitted.optimum.solution, fitted.sample.columns
    loose = np.append(False, ~columns.usable)
    for term, weights in solution.dependencies.items():
        if solution.kept[term]:  # a minimum-norm answer
            loose[1:][involved(weights * columns.scale)] = True
            loose[0] |= abs(weights @ columns.mean[:-1]) > 1e-7 * abs(weights) @ columns.scale
        elif within := constant_within(fitted.sample.design, involved(weights * columns.scale)):
            loose[1 + within[0]] = True
    return loose if fitted.optimum.separation is None else loose | fitted.optimum.separation.terms


def vanished_errors(sample: Sample, vcov: Vcov | None) -> Array:
    """The terms, intercept first, whose robust errors are zero but for rounding."""
    if vcov is None or vcov.noise is None:
        return np.zeros((1, len(sample.design.names) + 1), bool)
    vanished = _raw_errors(sample, vcov.root) < _raw_errors(sample, vcov.noise)
    vanished[:, 0] &= sample.design.intercept
    return np.asarray(vanished)


def term_rows(fitted: Fitted, vcov: Vcov | None) -> list[TermRow]:
    """A row for each term, with its test and its 95% interval where it has a standard error.

    The arrays here have a row for each equation, and a column for the intercept and each term.
    """
    sample, solution, rows = fitted.sample, fitted.optimum.solution, fitted.sample.columns.rows
    coef = np.array([raw_coefficients(sample, each) for each in solution.equations()])
    coef += 0.0  # or a zero could be -0.0
    coef[:, 1:][:, ~solution.kept] = np.nan
    deviation = np.append(np.nan, raw_spread(sample) * np.sqrt(rows / np.float64(rows - 1)))
    loose, family = _unidentified(fitted), fitted.estimate.family
    tests = [np.full(coef.shape, np.nan)] * 5
    if vcov is not None:
        undefined = loose | np.isnan(coef) | vanished_errors(sample, vcov)
        if (smoothing := fitted.method.penalty.smoothing) is not None:
            undefined[:, 1:] |= smoothing > 0  # a bend means nothing by itself
        tests = _tests(coef, np.where(undefined, np.nan, _raw_errors(sample, vcov.root)), vcov)
    shown = np.s_[:, 0 if sample.design.intercept else 1 :]
    # In the order of TermRow's fields. By position, since a model may have a million terms.
    table = _cells([each[shown].ravel() for each in (coef, coef * deviation, *tests)])
    terms = list(map(TermRow, sample.design.reported_names(family.by_class), *table))
    if family.ratio is None:
        return terms
    keys, logs = (family.ratio.key, "ratio_low", "ratio_high"), (coef, *tests[-2:])
    ratios = _cells([np.where(loose, np.nan, np.exp(each))[shown].ravel() for each in logs])
    return [
        replace(term, **dict(zip(keys, own, strict=True)))
        for term, *own in zip(terms, *ratios, strict=True)
    ]


def _tests(coef: Array, stderr: Array, vcov: Vcov) -> list[Array]:
    """The standard error, the statistic, the p-value and the interval's ends."""
    margin = stderr * critical_value(COVERAGE, vcov.errors.df)
    statistic, low, high = np.where(stderr > 0, coef / stderr, np.nan), coef - margin, coef + margin
    if vcov.profile is not None:
        statistic, low, high = (each + 0 * stderr for each in vcov.profile[:3])
    return [stderr, statistic, two_sided_p(statistic, vcov.errors.df), low, high]


def _cells(columns: list[Array]) -> Any:
    """Lists of floats, with None for what is not finite."""
    return np.where(np.isfinite(columns), columns, None).tolist()  # type: ignore[call-overload]
