"""The table of coefficients in the data's own units, and how many of their digits hold."""

import math
from typing import Any

import numpy as np

from leastwise.design import powers
from leastwise.design.design import INTERCEPT
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.inference import Inference
from leastwise.fitting.record import TermRow
from leastwise.fitting.study import Study
from leastwise.numerics.arrays import EPSILON, Array, or_one
from leastwise.numerics.distributions import critical_value, two_sided_p
from leastwise.numerics.doubled import Doubled
from leastwise.solvers.solution import Solution, involved

_MOST_DIGITS = 13  # past this, the rounding of the inputs themselves tends to matter
_LEVEL = 0.95


def _lengths(rows: Array) -> Array:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    for at in np.flatnonzero(~((lengths > 1e-140) & (lengths < 1e140))):
        lengths[at] = math.hypot(*rows[at])  # slower, but its squares cannot overflow
    return np.asarray(lengths)


def raw_spread(study: Study) -> Array:
    columns = study.training.columns

    def covariance(terms: list[int]) -> Array:
        return np.asarray(study.training.system.gram.hi[np.ix_(terms, terms)] / columns.weight)

    return powers.raw_spread(study.design, columns.spread[:-1], covariance)


def raw_coefficients(study: Study, solution: Solution) -> Array:
    """The intercept, then the slopes."""
    constant = solution.level - (solution.coef * study.shift[:-1]).sum()
    slopes, constant = powers.to_raw(study.design, solution.coef, constant)
    return np.append(constant.hi, slopes.hi)


def _raw_errors(study: Study, root: Array) -> Array:
    slopes, constant = root[1:], root[0] - study.shift[:-1] @ root[1:]
    if powers.polynomials(study.design):
        raw = powers.to_raw(study.design, Doubled(slopes), Doubled(constant))
        slopes, constant = raw[0].hi, raw[1].hi
    return np.append(_lengths(constant[None]), _lengths(slopes))


def _unidentified(study: Study, estimate: Estimate) -> Array:
    """The terms, intercept first, whose values the data does not pin down."""
    solution, columns = estimate.solution, study.training.columns
    loose = np.append(False, ~columns.usable)
    if estimate.separation is not None:
        loose |= estimate.separation.terms
    for term, weights in solution.dependencies.items():
        if solution.kept[term]:  # a minimum-norm answer
            loose[1:][involved(weights * columns.scale)] = True
            loose[0] |= abs(weights @ columns.mean[:-1]) > 1e-7 * abs(weights) @ columns.scale
    return loose


def vanished_errors(study: Study, inference: Inference) -> Array:
    """The terms, intercept first, whose robust errors are zero but for rounding."""
    if inference.root is None or inference.noise is None:
        return np.zeros(len(study.design.names) + 1, bool)
    vanished = _raw_errors(study, inference.root) < _raw_errors(study, inference.noise)
    vanished[0] &= study.design.intercept
    return np.asarray(vanished)


def term_rows(study: Study, estimate: Estimate, inference: Inference) -> list[TermRow]:
    solution, rows = estimate.solution, study.training.columns.rows
    coef = raw_coefficients(study, solution) + 0.0  # or a zero could be -0.0
    coef[1:][~solution.kept] = np.nan
    deviation = np.append(np.nan, raw_spread(study) * np.sqrt(rows / np.float64(rows - 1)))
    stderr = statistic = p_value = margin = np.full(len(coef), np.nan)
    loose = _unidentified(study, estimate)
    if inference.root is not None and inference.errors is not None:
        undefined = loose | np.isnan(coef) | vanished_errors(study, inference)
        stderr = np.where(undefined, np.nan, _raw_errors(study, inference.root))
        statistic = np.where(stderr > 0, coef / stderr, np.nan)
        p_value = two_sided_p(statistic, inference.errors.df)
        margin = stderr * critical_value(_LEVEL, inference.errors.df)
    table = [coef, coef * deviation, stderr, statistic, p_value, coef - margin, coef + margin]
    if study.family.binary:
        table.append(np.where(loose, np.nan, np.exp(coef)))
    cells: Any = np.where(np.isfinite(table), table, None)  # type: ignore[call-overload]
    terms = list(map(TermRow, [INTERCEPT, *study.design.names], *cells.tolist()))
    return terms if study.design.intercept else terms[1:]


def correct_digits(study: Study, solution: Solution, error: float) -> int | None:
    """From a bound on the error of the working coefficients, in standardised units."""
    if not math.isfinite(error):
        return None
    columns, design = study.training.columns, study.design
    spread = np.where(columns.varies[:-1], or_one(raw_spread(study)), columns.scale)
    largest = np.abs(raw_coefficients(study, solution)[1:] * spread).max(initial=0.0)
    errors = error / columns.scale
    for positions, centre in powers.polynomials(design):  # |c|^(k-j) C(k, j) carries k's to j
        own = errors[positions]
        for j, position in enumerate(positions, 1):
            reach = [math.comb(k, j) * abs(centre) ** (k - j) for k in range(j, len(own) + 1)]
            errors[position] = own[j - 1 :] @ reach
    worst = float((errors * spread).max(initial=0.0))
    if worst == 0 or largest == 0:
        return _MOST_DIGITS if worst <= 1e-14 * columns.spread[-1] else 0
    return int(np.clip(np.floor(-np.log10(worst / largest)), 0, _MOST_DIGITS))


def input_error(study: Study, estimate: Estimate, train_loss: float) -> float:
    """How far rounding a file's decimals to binary can move the standardised coefficients."""
    solution, columns = estimate.solution, study.training.columns
    if not study.rows.table.from_text or solution.root is None or not solution.root.size:
        return 0.0
    magnitude = study.training.system.magnitude
    weight = estimate.problem.columns.weight
    reach = _lengths(solution.root * columns.scale[:, None]).max() * math.sqrt(weight)
    moved = np.linalg.norm(np.append(solution.coef.hi, study.family.squared_error) * magnitude)
    coarsest = (magnitude[:-1] / columns.scale)[solution.kept & columns.usable].max()
    leaked = reach * coarsest * math.sqrt(train_loss / weight / columns.rows)
    return float(EPSILON * reach * (moved + leaked))
