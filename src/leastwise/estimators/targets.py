"""Several targets of an estimator, from one pass over the rows.

The pipeline continues a fit from the sums of earlier rows, as it does for `partial_fit`. So one
row, at the means, is taken out of each target's sums, and the target is fitted to that row and the
rest of the sums. That needs none of the user's rows, and so can wait until a summary is asked for.
"""

import math
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
from scipy import sparse

from leastwise.design.spec.model_spec import ModelSpec
from leastwise.estimators.base import Data
from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.targets import Solutions, TargetSums, shift_for, solve_targets
from leastwise.passes.execution.running import running
from leastwise.pipeline.fit import Outcome
from leastwise.tables.memory.frames import row_runs

_MOST_COLUMNS = 2000
_SMALL_WORK = 3_000_000  # products, up to which the sums are in double-double from the start
_MOST_ERROR = 5e-9  # relative, in a target's residual squares


@dataclass(frozen=True)
class SummedTargets:
    """The sums of X with every target, which are exact enough for any fit of squared error."""

    sums: TargetSums
    names: list[str]
    is_weighted: bool

    @classmethod
    def of(cls, data: Data, intercept: bool) -> "SummedTargets | None":
        """The sums of these rows; None for one target, or an X that is sparse or wide.

        It takes a second pass, in double-double, if X is ill-conditioned or a fit nearly perfect.
        """
        if data.y.ndim < 2 or data.y.shape[1] < 2 or sparse.issparse(data.x):
            return None
        if data.weights is not None and not data.weights.all():
            data = data.take(np.flatnonzero(data.weights))
        rows, width = data.x.shape
        if width > min(_MOST_COLUMNS, rows - 2):
            return None
        shift = shift_for(Matrix.of(data.x), data.y)
        columns = width + data.y.shape[1]
        is_small = rows * columns**2 <= _SMALL_WORK
        with running() as runner, np.errstate(all="ignore"):
            for precise in (True,) if is_small else (False, True):
                task = partial(_sum_run, data, shift, precise)
                sums = reduce(TargetSums.merge, runner.map(task, row_runs(rows, columns)))
                if not all(band.finite for band in sums.bands):
                    return None  # the pipeline names the column that is too large
                found = None if precise else solve_targets(sums, intercept)
                if found is not None and (found.error < _MOST_ERROR).all():
                    break
        return cls(sums, data.names, data.weights is not None)

    def solved(self, intercept: bool, ridge: float) -> Solutions | None:
        """Every target's ridge or least-squares solution, unless X has dependent columns."""
        with running(), np.errstate(all="ignore"):
            return solve_targets(self.sums, intercept, ridge)

    def outcome(self, target: int, spec: ModelSpec) -> Outcome:
        """The outcome of the whole pipeline for one target."""
        moments = self.sums.moments(target)
        weight = moments.weight / moments.rows
        means = moments.shift + moments.dense.hi[-1, :-1] / moments.weight
        row = Doubled(np.append(means, 1.0)) - np.append(moments.shift, 0.0)
        others = replace(
            moments,
            rows=moments.rows - 1,
            dense=moments.dense - row[:, None] * row[None, :] * weight,
            log_weights=moments.log_weights - math.log(weight),
        )
        weights = np.array([weight]) if self.is_weighted else None
        return Data(means[None, :-1], means[-1:], weights, self.names).fit(spec, others)


def _sum_run(data: Data, shift: Array, precise: bool, run: tuple[int, int]) -> TargetSums:
    rows = slice(*run)
    weights = None if data.weights is None else data.weights[rows]
    return TargetSums.of(Matrix.of(data.x[rows]), data.y[rows], weights, shift, precise)


def fit_targets(data: Data, specs: list[ModelSpec]) -> list[Outcome]:
    """The outcome for each target under its own specification, from one pass if that can be."""
    summed = SummedTargets.of(data, specs[0].roles.intercept)
    if summed is None:
        return [target.fit(spec) for target, spec in zip(data.targets, specs, strict=True)]
    return [summed.outcome(*each) for each in enumerate(specs)]
