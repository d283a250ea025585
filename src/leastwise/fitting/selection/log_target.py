"""The choice between a target and its log, and the factor that turns a fitted log into a mean."""

import operator
from functools import partial
from typing import Literal

import numpy as np
from msgspec import structs

from leastwise.design.design import Design
from leastwise.design.expression import Call
from leastwise.design.parsing.tokens import in_formula
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.leverage import slack
from leastwise.fitting.optimum import Fitted
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset


def has_a_log(fitted: Fitted) -> bool:
    """Whether a fit is by least squares, of a target that varies and is above zero."""
    design = fitted.sample.design
    if not fitted.estimate.family.quadratic or not fitted.sample.columns.varies[-1]:
        return False
    return fitted.sample.matrix.extremes.of(design.target.name)[0] > 0 and bool(design.terms)


def rescaled(design: Design, function: Literal["log", "sqrt"]) -> Design:
    """The design with the log or the square root of its target."""
    old = design.target
    name = f"{function}({in_formula(old.name)})"
    node = Call(function, old.expression)
    return structs.replace(design, target=structs.replace(old, name=name, expression=node))


def prefers_log(plain: Fitted, logged: Fitted, factor: float) -> bool:
    """Whether the model of the log is better than the model of the target itself.

    It is if its leave-one-out squared error in the target's units is lower. `factor` turns
    exp(prediction) into a mean.
    """
    return _left_out(logged, factor) < _left_out(plain, 0.0)


def log_does_as_well_on(rows: Dataset, plain: Fitted, logged: Fitted, factor: float) -> bool:
    """Whether the log's squared error on these rows, in the target's units, is no greater."""
    errors = []
    for fitted, scaling in ((plain, 0.0), (logged, factor)):
        task = partial(_squares, fitted.estimate, None, scaling)
        found = rows.encoded(fitted.sample.design).reduce_some(task, operator.add, "Scoring")
        errors.append(0.0 if found is None else float(found))
    return bool(errors[1] <= errors[0])


def duan_factor(fitted: Fitted, unit: float = 1.0) -> float:
    """The mean of exp(residual / unit) over the training rows (Duan, 1983). It takes a pass."""
    task = partial(_sum_factors, fitted.estimate, unit)
    total, weight = fitted.sample.rows.changed(steps=()).sum(task, "Scaling")
    return float(total / weight)


def _sum_factors(estimate: Estimate, unit: float, batch: Batch) -> Array:
    weights = batch.weights_or_ones
    factors = np.exp((batch.y - estimate.linear_predictor(batch.x)) / unit)
    return np.array([weights @ factors, weights.sum()])


def _left_out(fitted: Fitted, factor: float) -> float:
    """The sum of `_squares` over the training rows, from leave-one-out residuals."""
    solution = fitted.solution
    columns = fitted.sample.columns
    assert solution.root is not None
    # With many rows for each column, every row's leverage is as good as zero.
    root = columns.basis(solution.root) if columns.rows < 50 * columns.width else None
    task = partial(_squares, fitted.estimate, root, factor)
    return float(fitted.sample.rows_for_iterating.sum(task, "Choosing the scale"))


def _squares(estimate: Estimate, root: Array | None, factor: float, batch: Batch) -> Array:
    """One batch's weighted sum of squared errors, in the target's own units.

    With `root`, a residual e becomes the leave-one-out residual e / (1 - h), for leverage h.
    `factor` turns exp(prediction) into a mean, and is 0 if the target is not a log.
    """
    residual = batch.y - estimate.linear_predictor(batch.x)
    weights = batch.weights_or_ones
    if root is not None:
        residual /= slack(weights * batch.x.variances(root, estimate.predictor.shift))
    unlogged = np.exp(batch.y) - factor * np.exp(batch.y - residual) if factor else residual
    return np.asarray(weights @ unlogged**2)
