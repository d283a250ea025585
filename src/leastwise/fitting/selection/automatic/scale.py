"""The choice among a positive target, its square root and its log.

The additive model is fitted on one scale. Its smoother, which is linear in the target, then serves
all three, so two passes give every scale's leave-one-out residuals.
"""

import math
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from leastwise.design.design import Design
from leastwise.fitting.leverage import slack
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.selection.automatic.weighting import Largest
from leastwise.fitting.selection.log_target import rescaled
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch

_LENIENCE = 1.03  # the factor by which a scale's squared error may be worse, if it is likelier
_LEAST_RATIO = 1.5  # of the greatest target to the least; below it, the scales are all but alike


class Scale(NamedTuple):
    """A power of the target, where the power 0 stands for the log."""

    function: Literal["", "sqrt", "log"]
    power: float

    def of(self, design: Design) -> Design:
        """The design with its plain target on this scale."""
        return rescaled(design, self.function) if self.function else design

    def done(self, y: Array) -> Array:
        """Targets on this scale."""
        return np.asarray(y**self.power if self.power else np.log(y))

    def undone(self, values: Array) -> Array:
        """Values on this scale, in the target's own units."""
        if self.power == 1:
            return values
        return np.asarray(np.maximum(values, 0.0) ** 2 if self.power else np.exp(values))


AS_IT_IS = Scale("", 1.0)
ROOT = Scale("sqrt", 0.5)
LOG = Scale("log", 0.0)
_SCALES = (AS_IT_IS, ROOT, LOG)


def has_scales(least: float, greatest: float) -> bool:
    """Whether a target of this range has other scales that are worth a try."""
    return least > 0 and greatest > _LEAST_RATIO * least


class _Sums(NamedTuple):
    """Weighted sums over rows, with a column for each scale, and its largest residuals.

    The rows are: the leave-one-out residual squared; then in the target's units y^2, y p and p^2
    for the leave-one-out prediction p; y and the fitted value; log(y); and the weight.
    """

    sums: Array
    largest: list[Largest]

    def merge(self, other: "_Sums") -> "_Sums":
        return _Sums(self.sums + other.sums, list(map(Largest.merge, self.largest, other.largest)))


def best_scale(fitted: Fitted) -> tuple[Scale, Largest]:
    """The best scale and its largest residuals, from a fit of the target's square root.

    It has the least squared error in the target's own units, or comes near that and has a higher
    normal likelihood, with the Jacobian of the transform (Box and Cox, 1964).
    """
    sample = fitted.sample
    assert fitted.solution.root is not None
    basis = sample.columns.basis(fitted.solution.root)
    shift = sample.layout.shift[:-1]
    rows = sample.rows_for_iterating
    coef = basis @ (basis.T @ rows.sum(partial(_products, shift), "Choosing the scale"))
    found = rows.reduce(partial(_judged, basis, shift, coef), _Sums.merge, "Choosing the scale")
    squares, yy, yp, pp, total, fitted_total, logs, weight = found.sums
    factor = total / fitted_total
    errors = yy - 2 * factor * yp + factor**2 * pp
    stretch = [math.exp((1 - s.power) * logs[0] / weight[0]) / (s.power or 1) for s in _SCALES]
    unlikely = squares * np.square(stretch)
    near = errors <= _LENIENCE * errors.min() + 1e-12 * yy
    best = int(np.argmin(np.where(near, unlikely, np.inf)))
    return _SCALES[best], found.largest[best]


def _targets(batch: Batch) -> list[Array]:
    return [scale.done(ROOT.undone(batch.y)) for scale in _SCALES]


def _products(shift: Array, batch: Batch) -> Array:
    weights = batch.weights_or_ones
    return np.column_stack([batch.x.sums_with(weights * y, shift) for y in _targets(batch)])


def _judged(basis: Array, shift: Array, coef: Array, batch: Batch) -> _Sums:
    weights = batch.weights_or_ones
    spare = slack(weights * batch.x.variances(basis, shift))
    y = ROOT.undone(batch.y)
    sums = []
    largest = []
    for scale, target, own in zip(_SCALES, _targets(batch), coef.T, strict=True):
        eta = batch.x.dot(np.ascontiguousarray(own[1:]), shift) + own[0]
        left_out = (target - eta) / spare
        p = scale.undone(target - left_out)
        each = [left_out**2, y * y, y * p, p * p, y, scale.undone(eta), np.log(y), np.ones(len(y))]
        sums.append(np.array(each) @ weights)
        largest.append(Largest.of(batch, weights * left_out**2))
    return _Sums(np.column_stack(sums), largest)
