"""The training means of offsets and of groups' effects, against which their reasons are told."""

from functools import partial

import numpy as np
from msgspec import structs

from leastwise.design.design import Design
from leastwise.fitting.optimum import Fitted
from leastwise.inference.results.reasons import offsets_and_effects
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch


def with_mean_offsets(fit: Fit, fitted: Fitted) -> Fit:
    """The fit with the training mean of each offset and of each grouping's effects, if it has any.

    It takes a pass, unless the model has only effects and its levels' counts give their means.
    """
    design = fit.design
    effects = design.effects
    if fit.centres is None or not (design.offsets or design.groupings):
        return fit
    if fit.result.rows.read > fitted.sample.matrix.counts.read:  # the first rows are gone
        return fit
    if fitted.mixed is not None and not design.offsets:
        means = fitted.mixed.means
    elif effects is None or design.offsets or design.weights or fitted.rows_left_out:
        sums = fitted.sample.rows.sum(partial(_sum, design), "Averaging")
        means = (sums[:-1] / sums[-1]).tolist()
    else:
        assert effects.values is not None
        means = []
        values = np.split(effects.values, np.cumsum(effects.sizes)[:-1])
        for effect, own in zip(effects.each, values, strict=True):
            counted = fitted.sample.matrix.frame.training.effects[effect.columns]
            counts = counted.sums[0][:, 0]
            means.append(float(own[effect.levels.find(counted.names[0])] @ counts / counts.sum()))
    return structs.replace(fit, centres=structs.replace(fit.centres, offsets=means))


def _sum(design: Design, batch: Batch) -> Array:
    """One batch's weighted sums of each offset, then of each effect, then of 1."""
    columns = offsets_and_effects(design, batch.block, batch.x)
    return np.asarray(np.array([*columns, np.ones(batch.block.size)]) @ batch.weights_or_ones)
