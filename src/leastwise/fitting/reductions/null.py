"""The model with no slopes, which a path of penalties starts from and the tests compare with."""

from functools import partial

import numpy as np

from leastwise.families import Family
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers import smooth
from leastwise.passes.batches import Batch


def rough_null_anchor(family: Family, sample: Sample) -> float:
    """The null model's intercept, with the size of any offset judged from the leading rows."""
    columns = sample.columns
    link = family.link
    if not columns.intercept:
        return 0.0
    anchor = link.eta(float(columns.mean[-1]))
    if not sample.design.offsets or link.additive or (first := sample.rows.first()) is None:
        return anchor
    assert first.x.offset is not None
    middle = float(np.median(first.x.offset))
    return anchor - middle - link.eta(float(link.mean(first.x.offset - middle).mean()))


def null_anchor(family: Family, sample: Sample) -> float:
    """The null model's exact intercept, which takes a few passes if there is an offset."""
    rough = rough_null_anchor(family, sample)
    if not (sample.design.offsets and sample.design.has_constant) or family.link.additive:
        return rough

    def half_deviance(at: Array) -> smooth.Local:
        task = partial(_sum_derivatives, family, at[0])
        deviance, score, curvature = sample.rows_for_iterating.sum(task, "Null model")
        return smooth.Local(at, deviance / 2, np.array([-score]), np.array([[curvature]]))

    run = smooth.minimise(half_deviance, np.array([rough]), longest=3.0, tolerance=1e-7)
    return float(run.point.at[0] + run.step.move[0])


def _sum_derivatives(family: Family, anchor: float, batch: Batch) -> Array:
    assert batch.x.offset is not None
    return np.asarray(family.derivatives(anchor + batch.x.offset, batch.y) @ batch.weights_or_ones)
