"""Chooses the smoothness of a model's curves, and under --auto the shrinkage of every term."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.design.priors import variance_weights
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.method import Method
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.totals import measure
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import factorise
from leastwise.numerics.solvers.reml import Shrinkage, first_variances, reml, ridge_of
from leastwise.numerics.system import System

_MOST_TURNS = 12


class Smoothed(NamedTuple):
    """A method that holds the chosen ridge."""

    method: Method
    shrinkage: Shrinkage | None  # None for a model that has nothing to shrink


def smoothed(method: Method, sample: Sample, known: Array | None = None) -> Smoothed:
    """Least squares needs no pass. Any other model is fitted in turns with REML on its last step.

    `known` are the variances of a model with the same first terms, to start from.
    """
    weights = variance_weights(sample.design, method.penalty.shrinks_all)
    if not weights.size:
        return Smoothed(method, None)
    variances, freedom = first_variances(sample.system, weights), np.zeros(weights.shape[1])
    if known is not None:
        variances[: len(known)] = np.maximum(known, variances[: len(known)] / 1e3)
    method = _holding(method, ridge_of(variances, weights))
    tolerance = 0.05 if method.penalty.shrinks_all else 0.002
    for _ in range(_MOST_TURNS):
        method, system, among, absorbed = _working(method, sample)
        spare = system.columns.rows - (absorbed or sample.design.intercept)
        found = reml(
            system,
            among,
            weights,
            variances,
            spare_rows=spare,
            dispersion=_dispersion(method, sample, spare - freedom.sum()),
            tolerance=tolerance,
        )
        moved = np.abs((weights > 0) @ (found.freedom - freedom)).max()
        method, variances, freedom = _holding(method, found.ridge), found.variances, found.freedom
        if method.family.quadratic or moved < 10 * tolerance:
            break
    return Smoothed(method, found)


def _holding(method: Method, ridge: Array) -> Method:
    return replace(method, penalty=replace(method.penalty, smoothing=ridge))


def _working(method: Method, sample: Sample) -> tuple[Method, System, Array, int]:
    """The least-squares problem at the present fit, its usable terms, and the effects' rank."""
    ridge = method.penalty.smoothing
    if method.family.quadratic and sample.design.effects is None:
        every = ridge is not None and ridge.all()
        return (
            method,
            sample.system,
            sample.columns.usable if every else factorise(sample.system, ridge).kept,
            0,
        )
    rough = replace(method, solver=replace(method.solver, tol=1e-3))
    optimum = rough.solve(sample, None)
    assert isinstance(optimum.problem, System)
    start = LinearPredictor.of(sample.layout.shift[:-1], optimum.solution)
    method = replace(method, start=start if optimum.solution.converged else None)
    rank = optimum.absorption.rank if optimum.absorption else 0
    return method, optimum.problem, optimum.solution.kept & sample.columns.usable, rank


def _dispersion(method: Method, sample: Sample, spare: float) -> float | None:
    """Pearson's, at the present fit. None for least squares, where REML estimates it too."""
    if method.family.quadratic:
        return None
    if not method.family.estimates_dispersion or (start := method.start) is None:
        return 1.0
    fits = replace(start, coef=start.coef[:, None])
    totals = measure(sample.rows_for_iterating, method.family, fits, 0, reported=True)
    assert totals is not None
    return max(totals.pearson / max(spare, 1.0), 1e-12)
