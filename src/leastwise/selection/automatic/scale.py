"""Whether a target is better modelled as it is or as its log, and how a log leads to the mean."""

import math
from functools import partial

import numpy as np
from msgspec import structs

from leastwise.design.design import Design
from leastwise.design.expression import Call
from leastwise.design.parsing.tokens import in_formula
from leastwise.estimation.estimate import Estimate
from leastwise.estimation.method import Fitted
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch

_LENIENCE = 1.03  # on the squared error


def in_logs(design: Design) -> Design:
    """The design with the log of its target."""
    old = design.target
    name, node = f"log({in_formula(old.name)})", Call("log", old.expression)
    return structs.replace(design, target=structs.replace(old, name=name, expression=node))


def prefers_log(plain: Fitted, logged: Fitted) -> bool:
    """If the likelihood is higher, and the error in the target's own units not much worse.

    Both are judged by the residuals that each row would have if it were left out.
    """
    squares, (log_squares, own_squares) = _left_out(plain, False)[0], _left_out(logged, True)
    likelier = log_squares * math.exp(2 * logged.totals.mean) < squares
    return bool(own_squares < squares or (likelier and own_squares < _LENIENCE * squares))


def smearing(fitted: Fitted) -> float:
    """The factor under which the predictions of the training rows add up to their targets."""
    target, predicted = fitted.sample.rows_for_iterating.sum(
        partial(_totals, fitted.estimate), "Scaling"
    )
    return float(target / predicted)


def _totals(estimate: Estimate, batch: Batch) -> Array:
    return np.asarray(np.exp([batch.y, estimate.linear_predictor(batch.x)]) @ batch.weights_or_ones)


def _left_out(fitted: Fitted, logged: bool) -> Array:
    solution, columns = fitted.optimum.solution, fitted.sample.columns
    assert solution.root is not None
    # With many rows for each column, every row's leverage is as good as zero.
    root = columns.basis(solution.root) if columns.rows < 50 * columns.width else None
    task = partial(_squares, fitted.estimate, root, smearing(fitted) if logged else 0.0)
    return fitted.sample.rows_for_iterating.sum(task, "Choosing the scale")


def _squares(estimate: Estimate, root: Array | None, factor: float, batch: Batch) -> Array:
    residual, weights = batch.y - estimate.linear_predictor(batch.x), batch.weights_or_ones
    if root is not None:
        residual /= np.maximum(
            1 - weights * batch.x.variances(root, estimate.predictor.shift), 0.05
        )
    own = np.exp(batch.y) - factor * np.exp(batch.y - residual) if factor else residual
    return np.array([weights @ residual**2, weights @ own**2])
