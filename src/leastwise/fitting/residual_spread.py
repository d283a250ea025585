"""The residuals of all rows in memory, for methods that need their median or other quantiles."""

import operator
from functools import partial

import numpy as np

from leastwise import limits
from leastwise.families.robust import SCORES
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import normal_cdf, normal_quantiles
from leastwise.passes.batches import Batch


def all_residuals(sample: Sample, predictor: LinearPredictor, weighted: bool) -> Array:
    """The residual of every row, from one pass. If `weighted`, each is times sqrt(weight)."""
    limits.ROBUST_ROWS.check(sample.columns.rows, "The table", "Fit a sample of it.")
    task = partial(_residuals, predictor, weighted)
    return np.concatenate(sample.rows_for_iterating.reduce(task, operator.add, "Residuals"))


def all_changes(sample: Sample, step: LinearPredictor) -> Array:
    """The change that a step makes to each row's fitted value, multiplied by sqrt(weight)."""
    return np.concatenate(
        sample.rows_for_iterating.reduce(partial(_changes, step), operator.add, "Step")
    )


def _changes(step: LinearPredictor, batch: Batch) -> list[Array]:
    return [step(batch.x) * np.sqrt(batch.weights_or_ones)]


def _residuals(predictor: LinearPredictor, weighted: bool, batch: Batch) -> list[Array]:
    residual = batch.y - predictor(batch.x)
    return [
        residual * np.sqrt(batch.weights) if weighted and batch.weights is not None else residual
    ]


def quantiles_of(residuals: Array) -> list[float]:
    """The quantiles of a new row's residual, at the probabilities of the normal scores `SCORES`.

    A new residual falls below the i-th smallest of n with probability i / (n + 1). Beyond the
    smallest and the largest, the quantiles are extrapolated as a normal distribution's would be.
    """
    count = len(residuals)
    ordered = np.sort(residuals)
    places = np.clip(normal_cdf(SCORES) * (count + 1) - 1, 0, count - 1)
    below = np.floor(places).astype(np.intp)
    above = np.minimum(below + 1, count - 1)
    values = ordered[below] + (places - below) * (ordered[above] - ordered[below])
    reach = max(float(normal_quantiles(np.array(count / (count + 1)))), 0.1)
    middle = values[len(SCORES) // 2]
    return list((middle + (values - middle) * np.maximum(np.abs(SCORES) / reach, 1)).tolist())
