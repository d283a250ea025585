"""The choice of the smoothness of a model's curves and, under auto, of every term's shrinkage.

REML chooses a ridge for each column of a least-squares problem. Any other model is fitted in turns
with REML on the problem of its last Newton step, as in Breslow and Clayton (1993), "Approximate
inference in generalized linear mixed models". A penalty of the user's is added afterwards.
A coefficient at its bound is taken as known.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.design.priors import variance_weights
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.optimum import Optimum
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.totals import training_totals
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import factorise
from leastwise.numerics.solvers.reml import Effort, Shrinkage, first_variances, reml, ridge_of
from leastwise.numerics.system import System

# The effort of REML, and the most turns. Where every term is shrunk, stopping early saves most of
# the time and predicts as well, since so many variances can themselves be fitted too closely.
_CLOSELY = Effort(tolerance=0.002, updates=200, negligible=0.0), 12
_ROUGHLY = Effort(tolerance=0.1, updates=6, negligible=0.003), 3
_FAR_START = 50  # the factor by which a first variance may be off, and REML still find its way


class Smoothed(NamedTuple):
    """A fitter that holds the chosen ridge."""

    fitter: Fitter
    shrinkage: Shrinkage | None  # None for a model that has nothing to shrink


def smoothed(
    fitter: Fitter, sample: Sample, weights: Array | None = None, known: Array | None = None
) -> Smoothed:
    """The fitter with its smoothing.

    `weights` are those of the variance components, and by default those of the smooth terms.
    `known` are the first components' variances, to start from.
    """
    weights = variance_weights(sample.design) if weights is None else weights
    if not weights.size:
        return Smoothed(fitter, None)
    variances = _start(sample, weights, known, 1.0)
    edf = np.zeros(weights.shape[1])
    fitter = _holding(fitter, ridge_of(variances, weights))
    effort, turns = _ROUGHLY if fitter.penalty.shrinks_all else _CLOSELY
    is_one_problem = fitter.family.quadratic and not fitter.penalty.bounds
    for turn in range(turns):
        dispersion = None
        if is_one_problem and sample.design.effects is None:  # which needs no pass
            system = sample.system
            ridge = fitter.penalty.smoothing
            is_settled = ridge is not None and ridge.all()
            among = sample.columns.usable if is_settled else factorise(system, ridge).kept
            spare = system.columns.rows - sample.design.intercept
        else:
            optimum = _rough_fit(fitter, sample)
            curvature = _mean_curvature(optimum)
            if not turn and not 1 / _FAR_START < curvature < _FAR_START:
                variances = _start(sample, weights, known, curvature)
                optimum = _rough_fit(_holding(fitter, ridge_of(variances, weights)), sample)
            system, free = _with_held_terms_known(optimum)
            among = free & sample.columns.usable
            constants = optimum.absorption.rank if optimum.absorption else sample.design.intercept
            spare = system.columns.rows - constants + (-1 in optimum.solution.at_bounds)
            dispersion = _dispersion(optimum, spare - edf.sum())
            fitter = replace(
                fitter, start=optimum.predictor if optimum.solution.converged else None
            )
        found = reml(
            system,
            among,
            weights,
            variances,
            spare_rows=spare,
            dispersion=dispersion,
            effort=effort,
        )
        moved = np.abs((weights > 0) @ (found.freedom - edf)).max()
        fitter = _holding(fitter, found.ridge)
        variances = found.variances
        edf = found.freedom
        if is_one_problem or moved < 10 * effort.tolerance:
            break
    return Smoothed(fitter, found)


def _start(sample: Sample, weights: Array, known: Array | None, curvature: float) -> Array:
    """The first variances, for rows of this mean curvature.

    From a ridge that is far too strong or too weak, an update hardly changes the degrees of
    freedom, and REML would take that for convergence.
    """
    variances = first_variances(sample.system, weights) / curvature
    if known is not None:
        variances[: len(known)] = np.maximum(known, variances[: len(known)] / 1e3)
    return variances


def _mean_curvature(optimum: Optimum) -> float:
    """The mean over the rows of the last step's working weight, for each unit of their own."""
    return float(optimum.problem.columns.weight / optimum.sample.columns.weight)


def _holding(fitter: Fitter, ridge: Array) -> Fitter:
    return replace(fitter, penalty=replace(fitter.penalty, smoothing=ridge))


def _rough_fit(fitter: Fitter, sample: Sample) -> Optimum:
    """The fit under the smoothing and the bounds alone."""
    penalty = replace(fitter.penalty, kind="none")
    solver = replace(fitter.solver, tol=1e-3)
    return replace(fitter, penalty=penalty, solver=solver).solve(sample, None)


def _with_held_terms_known(optimum: Optimum) -> tuple[System, Array]:
    """The last step's problem, less the terms that bounds hold, and a mask of the other slopes."""
    system = optimum.problem
    assert isinstance(system, System)
    solution = optimum.solution
    if not solution.at_bounds:
        return system, solution.kept
    held = np.isin(np.arange(len(solution.kept)), list(solution.at_bounds))
    if -1 in solution.at_bounds:
        system = system.through(solution.at_bounds[-1])
    return system.about(-solution.coef.hi * held, 0.0), solution.kept & ~held


def _dispersion(optimum: Optimum, spare: float) -> float | None:
    """Pearson's dispersion at a fit. None for least squares, where REML estimates it too."""
    family = optimum.family
    if family.quadratic:
        return None
    if not family.estimates_dispersion or not optimum.solution.converged:
        return 1.0
    sample = optimum.sample
    totals = training_totals(family, sample, optimum.solution, optimum.predictor, None, None)
    dispersion = totals.pearson / max(spare, 1.0)
    if family.is_m_estimator:  # whose curvature is below its information by this share
        dispersion /= _mean_curvature(optimum)
    return max(dispersion, 1e-12 * family.unit**2 * _mean_curvature(optimum))
