"""The ridge penalty of each coefficient, chosen by restricted maximum likelihood (REML).

A ridge of 1 / d on a coefficient is a normal prior whose variance is d times the dispersion. The
coefficients share a few variance components: d = variances @ weights, where `weights` is components
by terms.

Each Fellner-Schall update (Wood and Fasiolo, 2017) multiplies a component by the ratio of its
coefficients' observed squares to their expected squares. It needs only the Gram matrix, and costs
one Cholesky factorisation.
"""

from typing import NamedTuple

import numpy as np

from leastwise.errors import FitError
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import inverse_of_upper
from leastwise.numerics.system import System

# The range allowed for a variance component times the largest sum of squares among its terms.
_LEAST = 1e-6
_MOST = 1e10


class Effort(NamedTuple):
    """The point at which the updates stop, and the terms that they may pass over."""

    tolerance: float  # for the change in any component's effective degrees of freedom
    updates: int
    negligible: float  # a term is passed over while it can have no more degrees of freedom


class Shrinkage(NamedTuple):
    """The estimated variance components, with the ridge and the fit that they give."""

    variances: Array
    ridge: Array
    freedom: Array  # each coefficient's effective degrees of freedom, from 0 to 1
    by_component: Array  # each component's share of those


def ridge_of(variances: Array, weights: Array) -> Array:
    """The ridge of each coefficient, 1 / (variances @ weights), or zero for one with no prior."""
    prior = variances @ weights
    return np.asarray(1 / np.where(prior > 0, prior, np.inf))


def first_variances(system: System, weights: Array) -> Array:
    """Starting values for the variance components.

    Each makes the prior as strong as the data at the 70th percentile of its terms, ranked by their
    sums of squares times `weights`.
    """
    sizes = weights * np.diag(system.gram.hi)[:-1]
    typical = [np.quantile(row[row > 0], 0.7) if (row > 0).any() else 1.0 for row in sizes]
    return np.asarray(1 / np.array(typical))


def reml(
    system: System,
    among: Array,
    weights: Array,
    variances: Array,
    *,
    spare_rows: float,
    dispersion: float | None,
    effort: Effort,
) -> Shrinkage:
    """The REML estimate of the variance components, starting from `variances`.

    `among` is a mask of the terms in the fit. `spare_rows` is the number of rows less the rank of
    the intercept and any absorbed effects. A `dispersion` of None is estimated too.
    """
    gram = system.gram.hi[:-1, :-1][np.ix_(among, among)]
    xty = system.xty[among]
    kept_weights = weights[:, among]
    total = system.total_squares
    reach = np.maximum((kept_weights * np.diag(gram)).max(axis=1, initial=0.0), 1e-300)
    last_step = np.zeros(len(kept_weights))
    boost = np.ones(len(kept_weights))
    last_component_df = np.full(len(kept_weights), np.inf)
    for _ in range(effort.updates):
        ridge = ridge_of(variances, kept_weights)
        coef = np.zeros(len(ridge))
        effective_df = np.zeros(len(ridge))
        at = np.flatnonzero(np.diag(gram) >= effort.negligible * ridge)
        coef[at], effective_df[at] = _solved(gram.take(at, 0).take(at, 1), xty[at], ridge[at])
        penalised_squares = max(total - float(coef @ xty), 1e-14 * total, 1e-300)
        noise = dispersion or penalised_squares / max(spare_rows - np.count_nonzero(ridge == 0), 1)
        component_df = variances * (kept_weights @ (ridge * effective_df))
        if np.abs(component_df - last_component_df).max() < effort.tolerance:
            break
        observed = variances * (kept_weights @ (ridge * coef) ** 2) / noise
        step = np.log(np.maximum(observed, 1e-30) / np.maximum(component_df, 1e-30))
        # The steps of a component lengthen for as long as they keep their direction.
        boost = np.where(step * last_step > 0, np.minimum(1.5 * boost, 4.0), 1.0)
        moved = variances * np.exp(np.clip(boost * step, -3, 3))
        variances = np.clip(moved, _LEAST / reach, _MOST / reach)
        last_step = step
        last_component_df = component_df
    all_effective_df = np.zeros(len(among))
    all_effective_df[among] = effective_df
    return Shrinkage(variances, ridge_of(variances, weights), all_effective_df, component_df)


def _solved(matrix: Array, xty: Array, ridge: Array) -> tuple[Array, Array]:
    """The ridge coefficients, and the effective degrees of freedom of each.

    With H = X'X + diag(ridge), they are H^-1 X'y and 1 - ridge * diag(H^-1). `matrix` is X'X, and
    is overwritten.
    """
    if not len(matrix):
        return xty, xty
    matrix[np.diag_indices_from(matrix)] += ridge
    try:  # SciPy's LAPACK would hold the GIL, and so stall a search on another thread
        root = inverse_of_upper(np.linalg.cholesky(matrix).T)
    except np.linalg.LinAlgError:
        raise FitError(
            "The curves are too alike to be told apart. Leave one of them out."
        ) from None
    return root @ (xty @ root), np.clip(1 - ridge * np.einsum("ij,ij->i", root, root), 0.0, 1.0)
