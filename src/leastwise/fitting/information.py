"""From an optimum to an estimate: the dispersion, and the inverse information that errors need.

The information is X'WX. For a likelihood, W is the expected curvature, as in R's glm. Under a
canonical link that is the curvature of the last Newton step, and otherwise it takes one more pass.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.design.spec.model_spec import PenaltySpec
from leastwise.families import Family
from leastwise.fitting.estimate import Bread, Estimate, LinearPredictor
from leastwise.fitting.optimum import Information, Optimum, Scoring
from leastwise.fitting.totals import Totals
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch


def estimate_of(
    optimum: Optimum, totals: Totals, penalty: PenaltySpec, for_sandwich: bool
) -> tuple[Estimate, Scoring | None]:
    """The estimate, and its scoring where effects or instruments change the scores."""
    family = optimum.family
    found = None
    share = 1.0
    if optimum.solution.root is not None and not (penalty.present or penalty.shrinks_all):
        if not family.is_m_estimator:
            found = optimum.information(None if family.canonical else partial(_expected, family))
        elif family.largest_score:  # which is 0 where most rows are fitted exactly
            task = partial(_sum_curvature, family, optimum.predictor)
            share = float(optimum.sample.rows_for_iterating.sum(task, "Curvature")) / totals.rows
            found = optimum.information(partial(_even, share))
    bread = None if found is None else _bread(optimum, totals, penalty, found)
    dispersion = 1.0
    if found is not None and found.dispersion is not None:
        dispersion = found.dispersion
    elif family.estimates_dispersion:
        df = 0 if bread is None else bread.rows - bread.effective_rank
        dispersion = totals.pearson / (df if df > 0 else totals.weight)
    scale = math.sqrt(dispersion)
    if family.is_m_estimator and bread is not None:
        classical = bread.root * (scale * _for_few_rows(bread, share) / math.sqrt(share))
        if for_sandwich and (found := optimum.information(partial(_observed, family))):
            bread = _bread(optimum, totals, penalty, found)
        else:
            bread = bread._replace(root=bread.root * math.sqrt(share))
        bread = bread._replace(classical=classical) if bread.df_residual > 0 else None
    predictor = LinearPredictor.of(optimum.sample.layout.shift[:-1], optimum.solution)
    estimate = Estimate(family, predictor, scale, bread)
    if found is None or found.scoring is None or bread is None:
        return estimate, None
    scoring = found.scoring(estimate)
    return replace(estimate, bread=scoring.estimate.bread), scoring


def _bread(optimum: Optimum, totals: Totals, penalty: PenaltySpec, found: Information) -> Bread:
    prior = None
    if (smoothing := penalty.smoothing) is not None:
        prior = found.root[1 : 1 + len(smoothing)] * np.sqrt(smoothing)[:, None]
    return Bread(
        found.root,
        totals.rows,
        float(totals.loss[0]) / optimum.family.loss_per_deviance,
        optimum.precise,
        classical=found.classical,
        absorbed=optimum.absorption.rank if optimum.absorption else 0,
        prior=prior,
        satterthwaite=found.satterthwaite,
    )


def _for_few_rows(bread: Bread, share: float) -> float:
    """Huber's factor 1 + (k / n) var(curvature) / mean(curvature)^2, for curvatures of 0 or 1.

    With it, an M-estimator's classical errors are those of R's rlm (Huber, 1981, section 7.6).
    """
    return 1 + bread.rank * (1 - share) / (share * max(bread.rows - 1, 1))


def _expected(family: Family, batch: Batch, eta: Array) -> Array:
    return family.information(eta) * batch.weights_or_ones


def _even(share: float, batch: Batch, eta: Array) -> Array:
    return share * batch.weights_or_ones


def _observed(family: Family, batch: Batch, eta: Array) -> Array:
    """The exact curvature, with a trace for outliers that keeps a level of only those solvable."""
    curvature = family.at_weights(batch.weights).observed_curvature(eta, batch.y)
    return np.asarray(np.maximum(curvature, 1e-12) * batch.weights_or_ones)


def _sum_curvature(family: Family, predictor: LinearPredictor, batch: Batch) -> Array:
    curvature = family.at_weights(batch.weights).observed_curvature(predictor(batch.x), batch.y)
    return np.asarray(curvature.sum())
