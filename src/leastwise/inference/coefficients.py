"""The table of coefficients in the data's own units, and the digits of them that can be trusted."""

import math
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from msgspec.structs import replace

from leastwise.design import powers
from leastwise.design.design import Design, width_of
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.inference.covariances.covariance import Vcov
from leastwise.inference.results.record import TermRow
from leastwise.numerics.arrays import EPSILON, Array, or_one, row_lengths
from leastwise.numerics.core.normal_equations import inner
from leastwise.numerics.distributions import critical_value, critical_values, two_sided_p
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.solvers.solution import Solution, involved
from leastwise.records import deferred
from leastwise.tables.table import NUMERIC_FORMS

COVERAGE = 0.95
_MOST_DIGITS = 13  # past this, the rounding of the inputs themselves tends to matter
_ZERO = 1e-9  # a slope's effect below this share of the target's spread counts as zero


def raw_spread(sample: Sample) -> Array:
    """The standard deviation of each reported term. For a power, it is that of the raw power."""
    columns = sample.columns

    def covariance(terms: list[int]) -> Array:
        return np.asarray(sample.system.gram.hi[np.ix_(terms, terms)] / columns.weight)

    return powers.raw_spread(sample.design, columns.spread[:-1], covariance)


def raw_coefficients(sample: Sample, solution: Solution) -> Array:
    """The intercept, then the slopes, with the shift and the powers' centres undone."""
    constant = solution.anchor - inner(solution.coef, sample.layout.shift[:-1])
    slopes, constant = powers.to_raw(sample.design, solution.coef, constant)
    return np.concatenate(([constant.hi], slopes.hi))


def in_raw_terms(design: Design, shift: Array, root: Array) -> Array:
    """A root over [anchor, coef], converted to one over the intercept and the reported slopes."""
    raw = root.copy()
    raw[0] -= shift @ root[1:]
    if powers.polynomials(design):
        slopes, constant = powers.to_raw(design, Doubled(raw[1:]), Doubled(raw[0]))
        raw[0], raw[1:] = constant.hi, slopes.hi
    return raw


def _raw_errors(sample: Sample, root: Array) -> Array:
    """The standard errors of the intercept and the reported slopes, a row for each equation."""
    equations = root.reshape(
        len(root) // (sample.columns.width + 1), sample.columns.width + 1, root.shape[1]
    )
    shift = sample.layout.shift[:-1]
    return np.array(
        [row_lengths(in_raw_terms(sample.design, shift, equation)) for equation in equations]
    )


def constant_within(design: Design, terms: list[int]) -> tuple[int, str] | None:
    """The term and the category, if these dependent terms show a term constant within a category.

    That is so when they are one term and several levels of one category. Otherwise it is None.
    """
    widths = {at: width_of(design.column_terms[at]) for at in terms}
    levels = [at for at in terms if widths[at] > 2 and len(design.column_terms[at]) == 1]
    others = [at for at in terms if at not in levels]
    if len(others) == 1 and len(levels) > 1 and len(category := design.sources(levels)) == 1:
        return others[0], category[0]
    return None


def _unidentified(fitted: Fitted) -> Array:
    """A mask of the terms, intercept first, whose coefficients the data does not determine."""
    solution = fitted.solution
    columns = fitted.sample.columns
    unidentified = np.concatenate(([False], ~columns.usable))
    for term, weights in solution.dependencies.items():
        if solution.kept[term]:  # a minimum-norm answer
            unidentified[1:][involved(weights * columns.scale)] = True
            unidentified[0] |= (
                abs(weights @ columns.mean[:-1]) > 1e-7 * abs(weights) @ columns.scale
            )
        elif within := constant_within(fitted.sample.design, involved(weights * columns.scale)):
            unidentified[1 + within[0]] = True
    return unidentified if fitted.separation is None else unidentified | fitted.separation.terms


def vanished_errors(sample: Sample, vcov: Vcov | None) -> Array:
    """A mask of the terms, intercept first, whose robust errors are zero but for rounding error."""
    if vcov is None or vcov.noise is None:
        return np.zeros((1, len(sample.design.names) + 1), bool)
    vanished = _raw_errors(sample, vcov.root) < _raw_errors(sample, vcov.noise)
    vanished[:, 0] &= sample.design.intercept
    return np.asarray(vanished)


def term_rows(fitted: Fitted, vcov: Vcov | None) -> list[TermRow]:
    """A row for each term, with its test and its 95% interval where it has a standard error.

    The arrays here have a row for each equation, and a column for the intercept and each term.
    """
    sample = fitted.sample
    solution = fitted.solution
    rows = fitted.sample.columns.rows
    coef = np.array([raw_coefficients(sample, each) for each in solution.equations()])
    at_bounds = np.zeros(coef.shape[1], bool)
    for position, bound in solution.at_bounds.items():
        coef[:, position + 1] = bound
        at_bounds[position + 1] = True
    coef[:, 1:][:, ~solution.kept] = np.nan
    deviation = np.concatenate(
        ([np.nan], raw_spread(sample) * np.sqrt(rows / np.float64(rows - 1)))
    )
    unidentified = _unidentified(fitted)
    family = fitted.estimate.family
    design = sample.design
    listed = family.link.listing(len(coef), design.width, design.intercept)
    names = family.link.coefficient_names(
        design.names, design.intercept, design.target.classes or ()
    )
    unsigned = listed._replace(signs=np.abs(listed.signs))
    values = listed.of(coef) + 0.0  # which turns -0.0 into 0.0
    tests = []
    more = {}  # the figures that only some models have
    if vcov is not None:
        undefined = unidentified | np.isnan(coef) | vanished_errors(sample, vcov) | at_bounds
        if (smoothing := fitted.penalty.smoothing) is not None:
            undefined[:, 1:] |= smoothing > 0  # a bend means nothing by itself
        stderr = np.where(undefined, np.nan, _raw_errors(sample, vcov.root))
        stderr = unsigned.of(stderr)
        if vcov.satterthwaite is not None:
            roots = in_raw_terms(design, sample.layout.shift[:-1], vcov.root)[listed.columns]
            more["df"] = vcov.satterthwaite.of_each(roots) + 0 * stderr
        tests = _tests(values, stderr, vcov, listed.columns, more.get("df"))
    figures = [values, values * deviation[listed.columns], *tests]
    if family.ratio is not None:
        keys = family.ratio.key, "ratio_low", "ratio_high"
        is_loose = unsigned.of(np.broadcast_to(unidentified, coef.shape))
        for key, each in zip(keys, (values, *(tests[-2:] or [values * np.nan] * 2)), strict=True):
            more[key] = np.where(is_loose, np.nan, np.exp(each))
    terms: list[TermRow] = deferred(len(names), partial(_rows, names, figures, more))
    return terms


def _rows(names: list[str], figures: list[Array], more: dict[str, Array]) -> list[TermRow]:
    """The rows, from `figures` in the order of TermRow's fields. Those not given are None."""
    cells = _cells(figures)
    terms = list(map(TermRow, names, *cells, *[repeat(None)] * (7 - len(cells))))
    if not more:
        return terms
    return [
        replace(term, **dict(zip(more, cells, strict=True)))
        for term, *cells in zip(terms, *_cells(list(more.values())), strict=True)
    ]


def interval_ends(values: Array, stderr: Array, df: Array | float | None) -> tuple[Array, Array]:
    """The ends of each estimate's interval, on degrees of freedom that are shared or its own."""
    if isinstance(df, np.ndarray):
        margin = stderr * critical_values(COVERAGE, df)
    else:
        margin = stderr * critical_value(COVERAGE, df)
    return values - margin, values + margin


def _tests(
    coef: Array, stderr: Array, vcov: Vcov, columns: Array, own: Array | None
) -> list[Array]:
    """The standard error, the statistic, the p-value and the interval's ends.

    `own` has each term's degrees of freedom, if the terms do not share theirs.
    """
    df = vcov.errors.df if own is None else own
    statistic = np.where(stderr > 0, coef / stderr, np.nan)
    low, high = interval_ends(coef, stderr, df)
    if vcov.profile is not None:
        statistic, low, high = (each[columns] + 0 * stderr for each in vcov.profile[:3])
    return [stderr, statistic, two_sided_p(statistic, df), low, high]


def _cells(columns: list[Array]) -> Any:
    """Lists of floats, with None for what is not finite."""
    table = np.array(columns)
    cells = table.tolist()
    for row, column in zip(*(~np.isfinite(table)).nonzero(), strict=True):
        cells[row][column] = None
    return cells


def solver_digits(fitted: Fitted) -> int | None:
    """The correct digits of the coefficients, with the input taken as exact."""
    return _digits(fitted, fitted.solution.error)


def reported_digits(fitted: Fitted) -> int | None:
    """The correct digits of the coefficients, allowing for the rounding of the input to float64."""
    if fitted.separation is not None:
        return 0
    return _digits(fitted, fitted.solution.error + _input_error(fitted))


def _digits(fitted: Fitted, error: float) -> int | None:
    """The correct digits of the reported slopes, or None if `error` is not finite.

    `error` bounds the error of the working coefficients, in standardised units.
    """
    if not math.isfinite(error):
        return None
    sample = fitted.sample
    columns = fitted.sample.columns
    spread = np.where(columns.varies[:-1], or_one(raw_spread(sample)), columns.scale)
    slopes = fitted.solution.coef.hi.T
    if polynomials := powers.polynomials(sample.design):
        slopes = np.array([raw_coefficients(sample, e)[1:] for e in fitted.solution.equations()])
    largest = np.abs(slopes * spread).max(initial=0.0)
    errors = error / columns.scale
    for positions, centre in polynomials:
        of_powers = errors[positions]
        for j, position in enumerate(positions, 1):  # |c|^(k-j) C(k, j) carries k's error to j
            reach = [math.comb(k, j) * abs(centre) ** (k - j) for k in range(j, len(of_powers) + 1)]
            errors[position] = of_powers[j - 1 :] @ reach
    worst = float((errors * spread).max(initial=0.0))
    of_target = fitted.estimate.family.link.in_eta(columns.spread[-1])
    if largest < _ZERO * of_target:  # slopes of zero have no digits of their own to count
        largest = of_target
    if worst == 0 or largest == 0:
        return _MOST_DIGITS if worst <= 1e-14 * columns.spread[-1] else 0
    return int(min(max(-np.log10(worst / largest), 0), _MOST_DIGITS))


def _input_error(fitted: Fitted) -> float:
    """A bound on the coefficients' error from rounding the input to float64.

    Decimals, times and huge integers are rounded as they are read.
    """
    sample = fitted.sample
    solution = fitted.solution
    columns = fitted.sample.columns
    if solution.root is None or not solution.root.size:
        return 0.0
    table = sample.rows.table
    request = sample.matrix.frame.plan.request
    if not any(table.info(name).rounded for name in request if request[name] in NUMERIC_FORMS):
        return 0.0
    magnitude = sample.system.magnitude
    weight = fitted.problem.columns.weight
    reach = row_lengths(solution.root * columns.scale[:, None]).max() * math.sqrt(weight)
    exact_target = sample.design.target.classes is not None
    of_target = 0.0 if exact_target else fitted.estimate.family.link.in_eta(magnitude[-1])
    moved = np.linalg.norm(np.append(solution.coef.hi.T * magnitude[:-1], of_target))
    coarsest = (magnitude[:-1] / columns.scale)[solution.kept & columns.usable].max()
    leaked = reach * coarsest * math.sqrt(fitted.totals.loss[0] / weight / columns.rows)
    return float(EPSILON * reach * (moved + leaked))
