"""Huber's M-estimate, with the scale and the standard errors of R's rlm.

The scale is the median absolute residual over 0.6745. Each turn takes a Newton step at the last
scale, and then measures it again.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.families import Family
from leastwise.families.robust import HUBER_K, Huber
from leastwise.fitting.deviance import StepSums, sum_step
from leastwise.fitting.estimate import Estimate, LinearPredictor
from leastwise.fitting.method import Method
from leastwise.fitting.optimum import Optimum
from leastwise.fitting.residual_spread import all_changes, all_residuals, quantiles_of
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.totals import Totals
from leastwise.fitting.whitening import Whitening
from leastwise.numerics.arrays import EPSILON, Array, inverse_root
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.solvers.solution import Penalty
from leastwise.passes.batches import Batch

_NORMAL_MEDIAN = 0.6745  # of |z|, to the digits that R uses
_TOLERANCE = 1e-10  # of the scale
_MOST_TURNS = 1000  # an outlier of 1e100 spoils the start by as much, and each turn undoes a little


class HuberMethod(Method):
    """It starts from least squares, and keeps each row's residual in memory."""

    def minimise(self, sample: Sample, penalty: Penalty) -> Optimum:
        white = Whitening.of(sample)
        here = LinearPredictor.of(sample.layout.shift[:-1], white.least_squares)
        residuals, turns, converged = all_residuals(sample, here, weighted=True), 0, False
        tolerance, most = self.solver.stopping(_TOLERANCE, _MOST_TURNS)
        while not converged and turns < most:
            scale, turns = _scale(residuals), turns + 1
            rounding = _rounding(sample, here)
            step = _newton_step(Huber(max(scale, rounding)), sample, white, here)
            change = -all_changes(sample, step)  # a difference would lose a far outlier's
            length = np.linalg.norm(change) / math.sqrt(len(change))
            converged = bool(length <= max(tolerance * scale, rounding))
            corner = HUBER_K * max(scale, rounding)
            # Rounding would mislead the search along a very short step, which needs none.
            share = 1.0 if length < 1e-6 * corner else _best_share(residuals, change, corner)
            here = _moved(here, step, share)
            residuals = all_residuals(sample, here, weighted=True)
        scale = _scale(residuals) if _scale(residuals) > 1000 * rounding else 0.0
        solution = white.solution(
            "newton", here, step.coef, scale, converged=converged, iterations=turns
        )
        spare = max(len(residuals) - white.basis.shape[1], 1)
        family = Huber(scale, quantiles_of(residuals * math.sqrt(len(residuals) / spare)))
        return Optimum(solution, sample.problem, sample.layout.precise, family=family)

    def estimate(self, sample: Sample, optimum: Optimum, totals: Totals) -> Estimate:
        """The errors are those of least squares, for the clipped residuals and the rows inside."""
        plain, scale = super().estimate(sample, optimum, totals), self.family.parameters["scale"]
        if (bread := plain.bread) is None or not scale or bread.df_residual < 1:
            return replace(plain, bread=None)
        inside = np.abs(all_residuals(sample, plain.predictor, weighted=True)) <= HUBER_K * scale
        share = inside.mean()
        for_few_rows = 1 + bread.rank * inside.var(ddof=1) / (bread.rows * share**2)
        bread = bread._replace(classical=bread.root * (plain.scale * for_few_rows / share))
        if self.solver.sandwich:  # a sandwich's bread is the information of the rows inside
            task = partial(_sum_inside, self.family, plain.predictor, optimum.precise)
            moments = sample.rows_for_iterating.reduce(task, Moments.merge, "Standard errors")
            bread = bread._replace(root=bread.root @ inverse_root(moments.in_basis(bread.root)))
        return replace(plain, bread=bread)


def _scale(residuals: Array) -> float:
    return float(np.median(np.abs(residuals), overwrite_input=True)) / _NORMAL_MEDIAN


def _rounding(sample: Sample, here: LinearPredictor) -> float:
    """What float64 leaves of a residual that should be zero."""
    columns = sample.columns
    size = (
        abs(here.anchor)
        + np.abs(here.coef) @ np.hypot(columns.spread, columns.mean - columns.shift)[:-1]
    )
    return max(float(8 * EPSILON * size * math.sqrt(columns.weight / columns.rows)), 1e-150)


def _newton_step(
    family: Huber, sample: Sample, white: Whitening, here: LinearPredictor
) -> LinearPredictor:
    task = partial(sum_step, family, here, sample.layout.precise, None)
    moments = sample.rows_for_iterating.reduce(task, StepSums.merge, "Newton step").moments
    products = moments.products().hi[-2]
    gradient = np.append(products[-1], products[:-2]) @ white.basis
    return white.predictor(np.linalg.lstsq(moments.in_basis(white.basis), gradient, rcond=1e-14)[0])


def _moved(here: LinearPredictor, step: LinearPredictor, share: float) -> LinearPredictor:
    return replace(
        here, coef=here.coef + share * step.coef, anchor=here.anchor + share * step.anchor
    )


def _best_share(residuals: Array, change: Array, corner: float) -> float:
    """The whole step if it does not pass the minimum by much; else the minimum, by bisection.

    The loss itself would be no guide, since one far outlier can round the others' away.
    """

    def slope(share: float) -> float:
        return float(np.clip(residuals + share * change, -corner, corner) @ change)

    allowed, low, high, share = -slope(0.0) / 4, 0.0, 1.0, 1.0
    for _ in range(60):
        if abs(found := slope(share)) <= allowed or (share == 1 and found < 0):
            break
        low, high = (share, high) if found < 0 else (low, share)
        share = (low + high) / 2
    return share


def _sum_inside(family: Family, predictor: LinearPredictor, precise: bool, batch: Batch) -> Moments:
    curvature = family.at_weights(batch.weights).derivatives(predictor(batch.x), batch.y).curvature
    weights = np.where(curvature == 1, 1.0, 1e-12) * batch.weights_or_ones
    return summarise(
        batch.x, np.zeros(batch.x.rows), weights, np.append(predictor.shift, 0), precise
    )
