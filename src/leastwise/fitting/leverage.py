"""Leverage, which gives each row's residual under a fit to the other rows without making that fit.

For least squares with any ridge, that residual is exactly e / (1 - h), where h is the leverage. For
other losses the same holds to first order in the working residual (Pregibon, 1981, "Logistic
regression diagnostics"), and for a lasso over its nonzero terms (Rad and Maleki, 2020, "A scalable
estimate of the out-of-sample prediction error via approximate leave-one-out cross-validation").
"""

from typing import NamedTuple

import numpy as np

from leastwise.families.properties import Property
from leastwise.fitting.optimum import Fitted
from leastwise.numerics.arrays import Array
from leastwise.numerics.blas import scipy_module
from leastwise.numerics.factor import factorise
from leastwise.numerics.operator import Operator
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch

_NEGLIGIBLE = 0.01  # terms for each row
_MOST_PRODUCTS = 2e10
_MOST_EXACT_ROWS = 250
_PROBED_ROWS = 2500  # in all the vectors of random signs, which leaves an error of about 3%
_LEAST_SLACK = 0.05  # a row that is fitted all but exactly says little of how others would miss it


def slack(leverage: Array) -> Array:
    """One minus each row's leverage, kept above zero."""
    return np.asarray(np.maximum(1 - leverage, _LEAST_SLACK))


class _Hat(NamedTuple):
    """The mean leverage and, if each row's is worth finding, a root of the inverse of X'WX."""

    mean: float
    root: Array | None = None


def mean_leverage(fitted: Fitted) -> float:
    """The effective degrees of freedom of the terms and any intercept, over the rows."""
    return _hat(fitted).mean


def leverages(fitted: Fitted, batch: Batch) -> Array | float:
    """The leverage of the terms and any intercept in each of some training rows.

    It is their mean where that is tiny, where they would take long to find, and where effects,
    instruments or a robust loss leave no plain hat matrix.
    """
    mean, root = _hat(fitted)
    if root is None or not (fitted.nests_null_model and fitted.family.has(Property.LEVERAGE)):
        return mean
    if batch.x.rows * batch.x.dense_width * root.shape[1] > _MOST_PRODUCTS:
        return mean
    batch = batch if fitted.reweighting is None else fitted.reweighting(batch)
    columns = fitted.problem.columns
    found = batch.x.variances(columns.basis(root), columns.shift[:-1]) * batch.weights_or_ones
    if not fitted.family.quadratic:
        found *= fitted.family.derivatives(fitted.predictor(batch.x), batch.y).curvature
    return np.asarray(found)


def _hat(fitted: Fitted) -> _Hat:
    sample = fitted.sample
    problem = fitted.problem
    solution = fitted.solution
    rows = fitted.totals.rows
    constant = sample.design.intercept and -1 not in solution.at_bounds
    [penalty] = fitted.penalty.on(sample.design, sample.columns, [fitted.alpha])
    free = solution.kept & sample.columns.usable
    if penalty.l1:
        free &= solution.coef.hi != 0
    free[[at for at in solution.at_bounds if at >= 0]] = False
    count = int(free.sum())
    if count < _NEGLIGIBLE * rows or not count or -1 in solution.at_bounds:
        return _Hat((count + constant) / rows)
    ridge = np.zeros(len(free)) if penalty.ridge is None else penalty.ridge
    if not isinstance(problem, System):
        if penalty.l2:
            return _Hat(_mean_for_wide_ridge(problem, free / ridge, constant))
        return _Hat(min(count + constant, rows - 1) / rows)
    root = solution.root
    if root is None or penalty.l1:
        root = factorise(problem, penalty.ridge, free).root
    return _Hat(
        (root.shape[1] - float(ridge @ np.square(root).sum(axis=1)) + constant) / rows, root
    )


def _mean_for_wide_ridge(problem: Operator, variances: Array, constant: bool) -> float:
    """The mean leverage of a ridge whose slopes have these prior variances, one over their ridge.

    One minus it is the trace of M = (I + A diag(variances) A')^-1 over n, once the direction of
    any constant is taken out. With many rows, the trace is the mean of z'Mz over a few vectors z of
    random signs (Hutchinson, 1990).
    """
    rows = len(problem.y)
    if rows <= _MOST_EXACT_ROWS:
        sizes = np.linalg.eigvalsh(problem.kernel(np.sqrt(variances)))
        return float(1 - (np.sum(1 / (1 + np.maximum(sizes, 0.0))) - constant) / rows)
    linalg = scipy_module("sparse.linalg")

    def times(z: Array) -> Array:
        return np.asarray(z + problem.times(variances * problem.transposed_times(z)))

    matrix = linalg.LinearOperator((rows, rows), times, dtype=np.float64)
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (1 + _PROBED_ROWS // rows, rows))
    unit = problem.sqrt_weights / np.linalg.norm(problem.sqrt_weights)
    probes -= constant * np.outer(probes @ unit, unit)
    return float(1 - np.mean([z @ linalg.cg(matrix, z, rtol=0.03)[0] for z in probes]) / rows)
