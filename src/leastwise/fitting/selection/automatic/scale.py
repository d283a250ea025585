"""The choice between a target and its log, and the factors that turn a fitted log into a mean."""

import math
import operator
from functools import partial

import numpy as np
from msgspec import structs

from leastwise.design.design import Design
from leastwise.design.expression import Call
from leastwise.design.parsing.tokens import in_formula
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.optimum import Fitted
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset

_LENIENCE = 1.03  # the factor by which the log's squared error may be worse, if it is likelier


def has_a_log(fitted: Fitted) -> bool:
    """Whether a fit is by least squares, of a target that varies and is above zero."""
    design = fitted.sample.design
    if not fitted.estimate.family.quadratic or not fitted.sample.columns.varies[-1]:
        return False
    return fitted.sample.matrix.extremes.of(design.target.name)[0] > 0 and bool(design.terms)


def in_logs(design: Design) -> Design:
    """The design with the log of its target."""
    old = design.target
    name = f"log({in_formula(old.name)})"
    node = Call("log", old.expression)
    return structs.replace(design, target=structs.replace(old, name=name, expression=node))


def prefers_log(plain: Fitted, logged: Fitted, factor: float, lenience: float = _LENIENCE) -> bool:
    """Whether the model of the log is better than the model of the target itself.

    It is better if its squared error in the target's units is lower. It is also better if that
    error is within the factor `lenience`, and its normal likelihood, with the Jacobian of the log,
    is higher. Both use leave-one-out residuals. `factor` turns exp(prediction) into a mean.
    """
    squares = _left_out(plain, 0.0)[0]
    log_squares, unlogged_squares = _left_out(logged, factor)
    likelier = log_squares * math.exp(2 * logged.totals.mean) < squares
    return bool(unlogged_squares < squares or (likelier and unlogged_squares < lenience * squares))


def log_does_as_well_on(rows: Dataset, plain: Fitted, logged: Fitted, factor: float) -> bool:
    """Whether the log's squared error on these rows, in the target's units, is no greater."""
    errors = []
    for fitted, scaling in ((plain, 0.0), (logged, factor)):
        task = partial(_squares, fitted.estimate, None, scaling)
        found = rows.encoded(fitted.sample.design).reduce_some(task, operator.add, "Scoring")
        errors.append(0.0 if found is None else found[1])
    return bool(errors[1] <= errors[0])


def smearing(fitted: Fitted) -> float:
    """The factor sum(w exp(y)) / sum(w exp(eta)) over the training rows, for a log target y.

    Times this factor, the predictions add up to the targets in their original units.
    """
    target, predicted = fitted.sample.rows_for_iterating.sum(
        partial(_totals, fitted.estimate), "Scaling"
    )
    return float(target / predicted)


def duan_factor(fitted: Fitted, unit: float = 1.0) -> float:
    """The mean of exp(residual / unit) over the training rows (Duan, 1983). It takes a pass."""
    task = partial(_sum_factors, fitted.estimate, unit)
    total, weight = fitted.sample.rows.changed(steps=()).sum(task, "Scaling")
    return float(total / weight)


def _sum_factors(estimate: Estimate, unit: float, batch: Batch) -> Array:
    weights = batch.weights_or_ones
    factors = np.exp((batch.y - estimate.linear_predictor(batch.x)) / unit)
    return np.array([weights @ factors, weights.sum()])


def _totals(estimate: Estimate, batch: Batch) -> Array:
    return np.asarray(np.exp([batch.y, estimate.linear_predictor(batch.x)]) @ batch.weights_or_ones)


def _left_out(fitted: Fitted, factor: float) -> Array:
    """The two sums of `_squares` over the training rows, from leave-one-out residuals."""
    solution = fitted.solution
    columns = fitted.sample.columns
    assert solution.root is not None
    # With many rows for each column, every row's leverage is as good as zero.
    root = columns.basis(solution.root) if columns.rows < 50 * columns.width else None
    task = partial(_squares, fitted.estimate, root, factor)
    return fitted.sample.rows_for_iterating.sum(task, "Choosing the scale")


def _squares(estimate: Estimate, root: Array | None, factor: float, batch: Batch) -> Array:
    """One batch's weighted sums of squared errors: on the model's scale, and in original units.

    With `root`, a residual e becomes the leave-one-out residual e / (1 - h), for leverage h.
    `factor` turns exp(prediction) into a mean, and is 0 if the target is not a log.
    """
    residual = batch.y - estimate.linear_predictor(batch.x)
    weights = batch.weights_or_ones
    if root is not None:
        residual /= np.maximum(
            1 - weights * batch.x.variances(root, estimate.predictor.shift), 0.05
        )
    unlogged = np.exp(batch.y) - factor * np.exp(batch.y - residual) if factor else residual
    return np.array([weights @ residual**2, weights @ unlogged**2])
