"""The order of the rows: whether it is just that of the target, and Durbin and Watson's test."""

import math
import operator
from functools import partial

import numpy as np

from leastwise.diagnostics.residuals import Hat, working
from leastwise.estimation.estimate import Estimate
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import normal_cdf
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset

_SORTED_SHARE = 0.95  # of the steps between neighbours, that go one way
_MOST_SEARCHED = 200  # columns of the matrix
_MOST_EXACT = 200  # rows
_MOST_CELLS = 2_000_000


def durbin_watson_p(
    statistic: float, count: int, estimate: Estimate, hat: Hat | None, rows: Dataset
) -> float:
    """The two-sided p-value of d = e'A e / e'e, where e'A e is the sum of squared steps of e.

    With Q a basis of the terms and M = I - Q Q', d is a ratio of quadratic forms in M A M. Up to
    200 rows its distribution is exact. Beyond that it is taken as normal, with its exact mean and
    variance while Q fits in memory (Durbin and Watson, 1950, 1971). Q takes a pass.
    """
    if hat is None or not 0 < count * hat.root.shape[1] <= _MOST_CELLS:
        return float(2 * normal_cdf(np.array(-abs(1 - statistic / 2) * math.sqrt(count))))
    task = partial(_basis, estimate, hat)
    basis = np.linalg.qr(np.concatenate(rows.reduce(task, operator.add, "Checking rows")))[0]
    spare = len(basis) - basis.shape[1]
    if spare < 2:
        return math.nan
    if count <= _MOST_EXACT:
        steps = np.diff(np.eye(count) - basis @ basis.T, axis=0)
        below = _chance_negative(np.linalg.eigvalsh(steps.T @ steps)[-spare:] - statistic)
        return 2 * min(below, 1 - below)
    steps = np.diff(basis, axis=0)
    twice = np.diff(steps, axis=0, prepend=0.0, append=0.0)  # A Q, but for its sign
    gram = steps.T @ steps
    first = 2 * (count - 1) - np.trace(gram)
    second = 2 * (3 * count - 4) - 2 * np.square(twice).sum() + np.square(gram).sum()
    mean = first / spare
    variance = 2 * (second - first * mean) / (spare * (spare + 2))
    return float(2 * normal_cdf(np.array(-abs(statistic - mean) / math.sqrt(variance))))


def _basis(estimate: Estimate, hat: Hat, batch: Batch) -> list[Array]:
    columns = batch.x.dot(hat.root[1:], estimate.predictor.shift) + hat.root[0]
    return [columns * np.sqrt(working(estimate, batch).weights)[:, None]]


def _chance_negative(weights: Array) -> float:
    """P(sum of w z^2 < 0) for independent normal z, by Imhof's (1961) integral over log u."""
    step = 0.02
    scaled = np.exp(np.arange(-30, 30, step))[:, None] * weights
    angles = np.arctan(scaled).sum(axis=1) / 2
    sizes = np.exp(-np.log1p(scaled * scaled).sum(axis=1) / 4)
    return min(max(0.5 - float(np.sin(angles) @ sizes) * step / math.pi, 1e-12), 1 - 1e-12)


def is_sorted_by_target(batch: Batch, follows: Array) -> bool:
    """Whether the target runs one way down the table, and no predictor does so as steadily."""
    block = batch.block
    target = _steadiness(batch.y, follows)
    if target < _SORTED_SHARE:
        return False
    x = batch.x.dense()[:, :_MOST_SEARCHED]
    changes = int(np.count_nonzero(np.diff(batch.y)[follows]))
    for column in x.T:
        moves = np.count_nonzero(np.diff(column)[follows]) >= max(changes, block.size // 2)
        if moves and _steadiness(column, follows) >= target:
            return False
    return True


def runs_one_way(values: Array, follows: Array) -> bool:
    """Whether nearly all steps between the neighbours that `follows` masks go the same way."""
    return _steadiness(values, follows) >= _SORTED_SHARE


def _steadiness(values: Array, follows: Array) -> float:
    """Of the steps between neighbours that are not zero, the share that go the commoner way."""
    steps = np.diff(values)[follows]
    rises = int(np.count_nonzero(steps > 0))
    falls = int(np.count_nonzero(steps < 0))
    return max(rises, falls) / (rises + falls) if rises + falls else 1.0
