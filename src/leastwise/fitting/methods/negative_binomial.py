"""The negative binomial's theta and its coefficients, each maximising the likelihood in turn.

The two are nearly uncorrelated, so a few turns settle both.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.families.negative_binomial import LARGEST_THETA
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.method import Method
from leastwise.fitting.methods.irls import IRLS
from leastwise.fitting.optimum import Optimum
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers.solution import Penalty
from leastwise.passes.batches import Batch

_MOST_TURNS = 100
_TOLERANCE = 1e-10  # of log(theta)
_NOISE = 1e-14  # of the score's terms


class NegativeBinomialMethod(IRLS):
    """A family that already has its theta keeps it."""

    def minimise(self, sample: Sample, penalty: Penalty) -> Optimum:
        if self.family.parameters["theta"] is not None:
            return super().minimise(sample, penalty)
        theta, last, start, steps = 1.0, 0.0, self.start, 0
        for _ in range(_MOST_TURNS):
            held = replace(self, family=self.family.changed(theta=theta))
            optimum = held.minimise_from(start, sample, penalty)
            solution = optimum.solution
            steps, start = (
                steps + (solution.iterations or 0),
                LinearPredictor.of(sample.layout.shift[:-1], solution),
            )
            if not solution.converged:
                break
            theta, last = _best_theta(sample, start, theta), theta
            if theta == last:
                break
        solution = replace(
            solution, iterations=steps, converged=solution.converged and theta == last
        )
        return replace(optimum, solution=solution, family=held.family)

    def calibrated(self, sample: Sample, alpha: float) -> Method:
        return replace(self, family=self.solve(sample, alpha).family or self.family)


def _best_theta(sample: Sample, predictor: LinearPredictor, theta: float) -> float:
    """Newton's steps on log(theta), a pass each. The best theta comes back as it is."""
    for _ in range(_MOST_TURNS):
        task = partial(_sum_derivatives, predictor, theta)
        slope, bend, size = sample.rows_for_iterating.sum(task, "Theta")
        slope, curvature = theta * slope, -theta * (slope + theta * bend)
        if abs(slope) <= _TOLERANCE * curvature + _NOISE * theta * size:
            break
        step = slope / curvature if curvature > abs(slope) / 2 else math.copysign(2.0, slope)
        theta, last = min(theta * math.exp(step), LARGEST_THETA), theta
        if theta == last or abs(step) < 1e-3:  # the next turn goes on from better coefficients
            break
    return theta


def _sum_derivatives(predictor: LinearPredictor, theta: float, batch: Batch) -> Array:
    """The log-likelihood's first two derivatives in theta, and the size of the first's terms."""
    y, weights, mean = batch.y, batch.weights_or_ones, np.exp(predictor(batch.x))
    counts, places = np.unique(y, return_inverse=True)
    first, second = _gamma_gaps(counts, theta) @ np.bincount(places, weights)
    gap = (y - mean) / (theta + mean)
    logs = np.where(gap > -0.5, np.log1p(gap), np.log((theta + y) / (theta + mean)))
    size = abs(first) + np.abs(gap) @ weights
    return np.array([first + (logs - gap) @ weights, second + gap**2 / (theta + y) @ weights, size])


def _gamma_gaps(y: Array, theta: float) -> Array:
    """g(theta + y) - g(theta) and its derivative, for g = digamma - log.

    For a large theta these would cancel, so they come from g's series.
    """
    from scipy import special

    if theta < 100:
        at = np.append(theta, theta + y)
        values = np.array([special.digamma(at) - np.log(at), special.polygamma(1, at) - 1 / at])
        return np.asarray(values[:, 1:] - values[:, :1])
    powers, factors = np.array([[1, 2, 4, 6], [-1 / 2, -1 / 12, 1 / 120, -1 / 252]])[:, :, None]
    growth = np.log1p(y / theta)
    first = factors * theta**-powers * np.expm1(-powers * growth)
    second = -powers * factors * theta ** (-powers - 1) * np.expm1(-(powers + 1) * growth)
    return np.array([first.sum(axis=0), second.sum(axis=0)])
