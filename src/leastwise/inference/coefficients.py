"""The table of coefficients, in the data's own units."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from leastwise.design import powers
from leastwise.design.design import INTERCEPT
from leastwise.estimation.method import Fitted
from leastwise.estimation.model_matrix import Sample
from leastwise.inference.covariance import Vcov
from leastwise.numerics.arrays import Array, row_lengths
from leastwise.numerics.distributions import critical_value, two_sided_p
from leastwise.numerics.doubled import Doubled
from leastwise.results.record import TermRow
from leastwise.solvers.solution import Solution, involved

_COVERAGE = 0.95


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


def _raw_errors(sample: Sample, root: Array) -> Array:
    slopes, constant = root[1:], root[0] - sample.layout.shift[:-1] @ root[1:]
    if powers.polynomials(sample.design):
        raw = powers.to_raw(sample.design, Doubled(slopes), Doubled(constant))
        slopes, constant = raw[0].hi, raw[1].hi
    return np.append(row_lengths(constant[None]), row_lengths(slopes))


def _unidentified(fitted: Fitted) -> Array:
    """The terms, intercept first, whose values the data does not pin down."""
    solution, columns = fitted.optimum.solution, fitted.sample.columns
    loose = np.append(False, ~columns.usable)
    if fitted.optimum.separation is not None:
        loose |= fitted.optimum.separation.terms
    for term, weights in solution.dependencies.items():
        if solution.kept[term]:  # a minimum-norm answer
            loose[1:][involved(weights * columns.scale)] = True
            loose[0] |= abs(weights @ columns.mean[:-1]) > 1e-7 * abs(weights) @ columns.scale
    return loose


def vanished_errors(sample: Sample, vcov: Vcov | None) -> Array:
    """The terms, intercept first, whose robust errors are zero but for rounding."""
    if vcov is None or vcov.noise is None:
        return np.zeros(len(sample.design.names) + 1, bool)
    vanished = _raw_errors(sample, vcov.root) < _raw_errors(sample, vcov.noise)
    vanished[0] &= sample.design.intercept
    return np.asarray(vanished)


def term_rows(fitted: Fitted, vcov: Vcov | None) -> list[TermRow]:
    """A row for each term, with its test and its 95% interval where it has a standard error."""
    sample, solution, rows = fitted.sample, fitted.optimum.solution, fitted.sample.columns.rows
    coef = raw_coefficients(sample, solution) + 0.0  # or a zero could be -0.0
    coef[1:][~solution.kept] = np.nan
    deviation = np.append(np.nan, raw_spread(sample) * np.sqrt(rows / np.float64(rows - 1)))
    stderr = statistic = p_value = margin = np.full(len(coef), np.nan)
    loose = _unidentified(fitted)
    if vcov is not None:
        undefined = loose | np.isnan(coef) | vanished_errors(sample, vcov)
        stderr = np.where(undefined, np.nan, _raw_errors(sample, vcov.root))
        statistic = np.where(stderr > 0, coef / stderr, np.nan)
        p_value = two_sided_p(statistic, vcov.errors.df)
        margin = stderr * critical_value(_COVERAGE, vcov.errors.df)
    # In the order of TermRow's fields. By position, since a model may have a million terms.
    table = [coef, coef * deviation, stderr, statistic, p_value, coef - margin, coef + margin]
    terms = list(map(TermRow, [INTERCEPT, *sample.design.names], *_cells(table)))
    if (ratio := fitted.estimate.family.ratio) is not None:
        [ratios] = _cells([np.where(loose, np.nan, np.exp(coef))])
        terms = [replace(t, **{ratio.key: r}) for t, r in zip(terms, ratios, strict=True)]
    return terms if sample.design.intercept else terms[1:]


def _cells(columns: list[Array]) -> Any:
    """Lists of floats, with None for what is not finite."""
    return np.where(np.isfinite(columns), columns, None).tolist()  # type: ignore[call-overload]
