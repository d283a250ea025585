"""Iteratively reweighted least squares: Newton's method for a generalised linear model.

Near a point, the deviance is a weighted least-squares problem, whose weights are the rows'
curvatures. Each step is one pass that sums that problem, and one solve of it.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from leastwise.design import powers
from leastwise.families import Family
from leastwise.fitting.descent import FromRows, LossFunction
from leastwise.fitting.deviance import PATH_INNER_TOLERANCE, Deviance
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.fold_paths import fold_paths, shares_passes
from leastwise.fitting.method import Method
from leastwise.fitting.null import null_anchor
from leastwise.fitting.optimum import Optimum
from leastwise.fitting.sample.model_matrix import Sample, draw_sample, read_matrix
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import factorise
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.solvers import cholesky, least_squares, newton
from leastwise.numerics.solvers.solution import Path, Penalty
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch
from leastwise.passes.split import Fold

# The root mean square change of the linear predictor below which a step counts as none.
_TOLERANCE = 1e-9
# A step this short leaves an error of about its square, which is plenty along a path.
_PATH_TOLERANCE = 1e-3


class IRLS(Method):
    """For every family whose deviance is convex in eta."""

    def minimise(self, sample: Sample, penalty: Penalty) -> Optimum:
        return self.minimise_from(self.start, sample, penalty)

    def minimise_from(
        self, start: LinearPredictor | None, sample: Sample, penalty: Penalty
    ) -> Optimum:
        """`minimise`, from a point that is known to be near."""
        among, dependencies = sample.columns.usable, None
        if isinstance(sample.problem, System) and penalty.absent:
            redundant = cholesky.solve(sample.problem, penalty)
            among, dependencies = redundant.kept, redundant.dependencies
        tolerance, most_steps = _TOLERANCE, newton.MOST_STEPS
        own = not self.solver.by_gradient  # otherwise --tol and --max-iter are the descent's
        if own and self.solver.tol is not None:
            tolerance = self.solver.tol
        if own and self.solver.max_iter is not None:
            most_steps = self.solver.max_iter
        objective = Deviance(self, sample, sample.rows_for_iterating, penalty, among, watched=own)
        first = objective.head_start() if start is None else objective.at(start)
        solution, last = objective.run(first, tolerance, most_steps)
        if dependencies is not None:
            solution = replace(solution, dependencies=dependencies)
        return Optimum(solution, last.problem, objective.precise, objective.separation)

    def minimise_along(self, sample: Sample, penalties: list[Penalty]) -> Path:
        objective = Deviance(
            self,
            sample,
            sample.rows_for_iterating,
            penalties[0],
            inner_tolerance=PATH_INNER_TOLERANCE,
        )
        here, solutions = objective.null_point(), []
        for penalty in penalties:
            objective.penalty = penalty
            solution, here = objective.run(here, _PATH_TOLERANCE, newton.MOST_STEPS)
            solutions.append(solution)
        return Path.of(solutions)

    def paths_together(
        self, whole: Sample, folds: list[Fold], alphas: list[float]
    ) -> dict[tuple[int, ...], Path]:
        return fold_paths(self, whole, folds, alphas) if shares_passes(whole) else {}

    def largest_l1(self, sample: Sample, scale: Array) -> float:
        objective = Deviance(self, sample, sample.rows_for_iterating, Penalty(scale))
        return least_squares.largest_l1(objective.null_point().problem, scale)

    def loss_function(self, sample: Sample, penalty: Penalty) -> LossFunction:
        return FromRows(self.family, sample, penalty, self.solver.scaling)

    def null_anchor(self, sample: Sample) -> float:
        return null_anchor(self.family, sample)

    def solve_accurately(self, sample: Sample, alpha: float | None) -> tuple[Sample, Optimum]:
        """Where the family leaves separated rows out, the rest are summed and fitted again."""
        sample, optimum = super().solve_accurately(sample, alpha)
        if (
            (found := optimum.separation) is None
            or found.marker is None
            or self.solver.minimum_norm
        ):
            return sample, optimum
        if powers.polynomials(sample.design):  # the marker holds for the terms as they are
            return self.solve_accurately(self.uncentred(sample), alpha)
        design = structs.replace(sample.design, separated=found.marker)
        matrix = read_matrix(sample.matrix.frame, replace(sample.layout, design=design))
        sample, optimum = super().solve_accurately(draw_sample(matrix), alpha)
        return sample, replace(optimum, left_out=found)

    def bread_root(self, sample: Sample, optimum: Optimum, predictor: LinearPredictor) -> Array:
        """Steps use the observed curvature. If the expected one differs, it takes a pass."""
        if self.family.canonical:
            return super().bread_root(sample, optimum, predictor)
        task = partial(_sum_information, self.family, predictor, optimum.precise)
        moments = sample.rows_for_iterating.reduce(task, Moments.merge, "Standard errors")
        system = System.of(moments, sample.design.intercept)
        among = optimum.solution.kept & sample.columns.usable
        among[list(optimum.solution.dependencies)] = False
        return system.columns.basis(factorise(system, self.penalty.smoothing, among).root)


def _sum_information(
    family: Family, predictor: LinearPredictor, precise: bool, batch: Batch
) -> Moments:
    weights = family.information(predictor(batch.x)) * batch.weights_or_ones
    shift = np.append(predictor.shift, 0.0)
    return summarise(batch.x, np.zeros(len(weights)), weights, shift, precise)
