"""Every row's residual at once, for the methods that need their median or other quantiles."""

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
    """One pass, and one number a row. If `weighted`, each is times the root of its weight."""
    limits.ROBUST_ROWS.check(sample.columns.rows, "The table", "Fit a sample of it.")
    task = partial(_residuals, predictor, weighted)
    return np.concatenate(sample.rows_for_iterating.reduce(task, operator.add, "Residuals"))


def all_changes(sample: Sample, step: LinearPredictor) -> Array:
    """What a step adds to each row's fit, times the root of its weight."""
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
    """At `SCORES`. A new row falls under the i-th least of n with a chance of i / (n + 1).

    Past the ends, where the rows say nothing, they go on as a normal distribution's would.
    """
    count, ordered = len(residuals), np.sort(residuals)
    places = np.clip(normal_cdf(SCORES) * (count + 1) - 1, 0, count - 1)
    below = np.floor(places).astype(np.intp)
    above = np.minimum(below + 1, count - 1)
    values = ordered[below] + (places - below) * (ordered[above] - ordered[below])
    reach = max(float(normal_quantiles(np.array(count / (count + 1)))), 0.1)
    middle = values[len(SCORES) // 2]
    return list((middle + (values - middle) * np.maximum(np.abs(SCORES) / reach, 1)).tolist())
