"""Firth's logistic regression: the likelihood times the root of the information's determinant.

That removes the leading term of the bias, and gives separated rows finite coefficients. It is as if
each row gained half its leverage of a success, and as much of a failure.
"""

import math
from functools import partial

import numpy as np

from leastwise.families import Family
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.method import Method
from leastwise.fitting.null import null_anchor
from leastwise.fitting.optimum import Likelihood, Optimum
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.whitening import Whitening
from leastwise.numerics.arrays import Array, inverse_root
from leastwise.numerics.solvers import smooth
from leastwise.numerics.solvers.solution import Penalty
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset

_LONGEST_STEP = 3.0  # as a root mean square change of eta
_TOLERANCE = 1e-12
_MOST_STEPS = 1000  # the Hessian is approximate, so a separated fit may take a hundred


class Firth(Method):
    """Each point takes two passes: one for the information, and one for the leverages."""

    def minimise(self, sample: Sample, penalty: Penalty) -> Optimum:
        white = Whitening.of(sample)
        function = partial(
            _penalised, self.family, sample.remembered(sample.rows.transformed(white))
        )
        longest = _LONGEST_STEP * math.sqrt(sample.columns.weight)
        tolerance, most = self.solver.stopping(_TOLERANCE, _MOST_STEPS)
        run = smooth.minimise(
            function,
            np.zeros(white.basis.shape[1]),
            longest,
            tolerance,
            most_steps=most,
        )
        w, left = run.point.at, white.predictor(run.step.move).coef
        progress = {"converged": run.converged, "iterations": run.iterations}
        solution = white.solution("newton", white.predictor(w), 5 * left, 1.0, **progress)
        likelihood = Likelihood(function, white.basis, w, longest)
        return Optimum(solution, sample.problem, sample.layout.precise, likelihood=likelihood)

    def null_anchor(self, sample: Sample) -> float:
        return null_anchor(self.family, sample)

    def bread_root(self, sample: Sample, optimum: Optimum, predictor: LinearPredictor) -> Array:
        """The information of the rows with what they gained, as in R's logistf."""
        likelihood = optimum.likelihood
        assert likelihood is not None
        return np.asarray(
            likelihood.basis @ inverse_root(likelihood.function(likelihood.least).hessian)
        )


def _penalised(family: Family, rows: Dataset, w: Array) -> smooth.Local:
    sums = rows.sum(partial(_sum_information, family, w), "Newton step")
    information, deviance = sums[:-1], sums[-1, 0]
    try:
        root = inverse_root(information)
    except np.linalg.LinAlgError:  # so far out that whole directions have no information
        return smooth.Local(w, math.inf, w, information)
    sums = rows.sum(partial(_sum_gains, family, w, root), "Leverages")
    value = deviance / 2 + np.log(np.diag(root)).sum()
    return smooth.Local(w, float(value), -sums[-1], information + sums[:-1])


def _eta(w: Array, batch: Batch) -> Array:
    return LinearPredictor(np.zeros(len(w)), w, 0.0)(batch.x)


def _sum_information(family: Family, w: Array, batch: Batch) -> Array:
    """The information, over a row that holds the deviance."""
    z, weights = batch.x.dense(), batch.weights_or_ones
    deviance, _, curvature = family.derivatives(_eta(w, batch), batch.y)
    scaled = z * np.sqrt(weights * curvature)[:, None]
    return np.vstack([scaled.T @ scaled, np.full(len(w), deviance @ weights)])


def _sum_gains(family: Family, w: Array, root: Array, batch: Batch) -> Array:
    """What the rows' gains add to the information, over the whole score."""
    z, weights, eta = batch.x.dense(), batch.weights_or_ones, _eta(w, batch)
    _, score, curvature = family.derivatives(eta, batch.y)
    leverage = weights * curvature * np.square(z @ root).sum(axis=1)
    scaled = z * np.sqrt(leverage * curvature)[:, None]
    return np.vstack([scaled.T @ scaled, (weights * score - leverage * np.tanh(eta / 2) / 2) @ z])
