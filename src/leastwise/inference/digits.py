"""How many digits of the coefficients can be trusted."""

import math

import numpy as np

from leastwise.design import powers
from leastwise.estimation.method import Fitted
from leastwise.inference.coefficients import raw_coefficients, raw_spread
from leastwise.numerics.arrays import EPSILON, or_one, row_lengths
from leastwise.tables.table import NUMERIC_FORMS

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
