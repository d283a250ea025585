"""Firth's logistic regression: the likelihood times the root of the information's determinant.

That removes the leading term of the bias, and gives separated rows finite coefficients. It is as if
each row gained half its leverage of a success, and as much of a failure. See Firth (1993), "Bias
reduction of maximum likelihood estimates".
"""

import math
from functools import partial

import numpy as np

from leastwise.design.spec.model_spec import SolverSpec
from leastwise.families import Family
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.optimisers.whitening import Whitening
from leastwise.fitting.optimum import Information, Likelihood, Optimum
from leastwise.fitting.reductions.null import null_anchor
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.numerics.arrays import Array, inverse_root
from leastwise.numerics.solvers import smooth
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset

_LONGEST_STEP = 3.0  # as a root mean square change of eta
_TOLERANCE = 1e-12
_MOST_STEPS = 1000  # the Hessian is approximate, so a separated fit may take a hundred


def minimise(family: Family, sample: Sample, solver: SolverSpec) -> Optimum:
    """Firth's fit. Each point takes a pass for the information, and one for the leverages."""
    white = Whitening.of(sample)
    function = partial(_penalised, family, sample.remembered(sample.rows.transformed(white)))
    longest = _LONGEST_STEP * math.sqrt(sample.columns.weight)
    tolerance, most = solver.stopping(_TOLERANCE, _MOST_STEPS)
    start = np.zeros(white.basis.shape[1])
    run = smooth.minimise(function, start, longest, tolerance, most_steps=most)
    w = run.point.at
    left = white.predictor(run.step.move).coef
    progress = {"converged": run.converged, "iterations": run.iterations}
    return Optimum(
        sample=sample,
        family=family,
        solution=white.solution("newton", white.predictor(w), 5 * left, 1.0, **progress),
        problem=sample.problem,
        precise=sample.layout.precise,
        # The information is that of the rows with what they gained, as in R's logistf.
        information=lambda _: Information(white.basis @ inverse_root(run.point.hessian)),
        null_anchor=partial(null_anchor, family, sample),
        likelihood=Likelihood(function, white.basis, w, longest),
    )


def _penalised(family: Family, rows: Dataset, w: Array) -> smooth.Local:
    sums = rows.sum(partial(_sum_information, family, w), "Newton step")
    information = sums[:-1]
    deviance = sums[-1, 0]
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
    z = batch.x.dense()
    weights = batch.weights_or_ones
    deviance, _, curvature = family.derivatives(_eta(w, batch), batch.y)
    scaled = z * np.sqrt(weights * curvature)[:, None]
    return np.vstack([scaled.T @ scaled, np.full(len(w), deviance @ weights)])


def _sum_gains(family: Family, w: Array, root: Array, batch: Batch) -> Array:
    """The information that the rows' gains add, over a row that holds the whole score."""
    z = batch.x.dense()
    weights = batch.weights_or_ones
    eta = _eta(w, batch)
    _, score, curvature = family.derivatives(eta, batch.y)
    leverage = weights * curvature * np.square(z @ root).sum(axis=1)
    scaled = z * np.sqrt(leverage * curvature)[:, None]
    return np.vstack([scaled.T @ scaled, (weights * score - leverage * np.tanh(eta / 2) / 2) @ z])
