"""The table of coefficients, in the data's own units.

How many digits of the coefficients can be trusted.
"""

import math
from typing import Any

import numpy as np
from msgspec.structs import replace

from leastwise.design import powers
from leastwise.design.design import Design, width_of
from leastwise.fitting.method import Fitted
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.inference.covariances.covariance import Vcov
from leastwise.inference.results.record import TermRow
from leastwise.numerics.arrays import EPSILON, Array, or_one, row_lengths
from leastwise.numerics.distributions import critical_value, two_sided_p
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.solvers.solution import Solution, involved
from leastwise.tables.table import NUMERIC_FORMS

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


_MOST_DIGITS = 13  # past this, the rounding of the inputs themselves tends to matter
_ZERO = 1e-9  # of the target's spread


def solver_digits(fitted: Fitted) -> int | None:
    """The digits that the arithmetic kept, with the input taken as exact."""
    return _digits(fitted, fitted.optimum.solution.error)


def reported_digits(fitted: Fitted) -> int | None:
    """The same, less what was lost when the input was rounded to float64."""
    if fitted.optimum.separation is not None:
        return 0
    return _digits(fitted, fitted.optimum.solution.error + _input_error(fitted))


def _digits(fitted: Fitted, error: float) -> int | None:
    """From a bound on the error of the working coefficients, in standardised units."""
    if not math.isfinite(error):
        return None
    sample, columns = fitted.sample, fitted.sample.columns
    spread = np.where(columns.varies[:-1], or_one(raw_spread(sample)), columns.scale)
    slopes = np.array(
        [raw_coefficients(sample, e)[1:] for e in fitted.optimum.solution.equations()]
    )
    largest = np.abs(slopes * spread).max(initial=0.0)
    errors = error / columns.scale
    for positions, centre in powers.polynomials(sample.design):
        own = errors[positions]
        for j, position in enumerate(positions, 1):  # |c|^(k-j) C(k, j) carries k's error to j
            reach = [math.comb(k, j) * abs(centre) ** (k - j) for k in range(j, len(own) + 1)]
            errors[position] = own[j - 1 :] @ reach
    worst = float((errors * spread).max(initial=0.0))
    of_target = fitted.estimate.family.link.in_eta(columns.spread[-1])
    if largest < _ZERO * of_target:  # slopes of zero have no digits of their own to count
        largest = of_target
    if worst == 0 or largest == 0:
        return _MOST_DIGITS if worst <= 1e-14 * columns.spread[-1] else 0
    return int(np.clip(np.floor(-np.log10(worst / largest)), 0, _MOST_DIGITS))


def _input_error(fitted: Fitted) -> float:
    """How far rounding decimals, times and huge integers to float64 can move the coefficients."""
    sample, solution, columns = fitted.sample, fitted.optimum.solution, fitted.sample.columns
    if solution.root is None or not solution.root.size:
        return 0.0
    table, request = sample.rows.table, sample.matrix.frame.plan.request
    if not any(table.info(name).rounded for name in request if request[name] in NUMERIC_FORMS):
        return 0.0
    magnitude, weight = sample.system.magnitude, fitted.optimum.problem.columns.weight
    reach = row_lengths(solution.root * columns.scale[:, None]).max() * math.sqrt(weight)
    exact_target = sample.design.target.classes is not None
    of_target = 0.0 if exact_target else fitted.estimate.family.link.in_eta(magnitude[-1])
    moved = np.linalg.norm(np.append(solution.coef.hi.T * magnitude[:-1], of_target))
    coarsest = (magnitude[:-1] / columns.scale)[solution.kept & columns.usable].max()
    leaked = reach * coarsest * math.sqrt(fitted.totals.loss[0] / weight / columns.rows)
    return float(EPSILON * reach * (moved + leaked))
