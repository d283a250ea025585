"""Fits a family other than least squares: each Newton step is one pass over the rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.fitting import direct
from leastwise.fitting.estimate import Estimate, Separation
from leastwise.fitting.rows import Batch
from leastwise.fitting.separation import find_separation
from leastwise.fitting.study import Sample
from leastwise.numerics.arrays import Array
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.operator import Operator
from leastwise.numerics.system import System
from leastwise.solvers import cholesky, least_squares, newton
from leastwise.solvers.families import Family
from leastwise.solvers.newton import Expansion, Newton
from leastwise.solvers.solution import Path, Penalty, Solution

# A step this short leaves an error of about its square, which is plenty along a path.
_PATH_TOLERANCE = 1e-3
_HEAD_START_ROWS = 200_000
# Past this relative error in the inverse, float64 sums would spoil the standard errors.
_COARSEST_INVERSE = 1e-9


def _expand(
    family: Family, shift: Array, precise: bool, coef: Array, level: float, batch: Batch
) -> tuple[float, Moments]:
    loss, residual, curvature = family.expand(
        level + batch.x.dot(coef, shift, family.tolerance), batch.y
    )
    if batch.weights is not None:
        loss *= batch.weights
    weights = curvature if batch.weights is None else curvature * batch.weights
    return float(loss.sum()), summarise(batch.x, residual / curvature, weights, shift, precise)


def _merge(left: tuple[float, Moments], right: tuple[float, Moments]) -> tuple[float, Moments]:
    return left[0] + right[0], left[1].merge(right[1])


class Likelihood:
    def __init__(self, sample: Sample) -> None:
        self.sample, self.study = sample, sample.study
        self.precise = False
        self.separation: Separation | None = None
        self.among: Array = sample.columns.usable
        self.tolerance: float | None = None

    def expand(self, coef: Array, level: float) -> Expansion:
        family, rows = self.study.family, self.sample.problem
        if isinstance(rows, Operator):
            eta = level + rows.x @ coef
            loss, residual, curvature = family.expand(eta, rows.y)
            problem = replace(rows, y=eta + residual / curvature, weights=rows.weights * curvature)
            return Expansion(coef, level, float(loss @ rows.weights), problem)
        task = partial(_expand, family, self.study.shift, self.precise, coef, level)
        total, moments = self.sample.rows_for_iterating.reduce(task, _merge, "Newton step")
        system = System.of(moments, self.study.design.intercept)
        return Expansion(coef, level, total, system.about(coef, level))

    def minimise(self, here: Expansion, penalty: Penalty) -> Solution:
        problem = here.problem
        solution = direct.solve(self.study, problem, penalty, here.coef, self.among, self.tolerance)
        if isinstance(problem, System) and not problem.precise and _coarse(problem, solution):
            if not self.precise:
                self.precise = True
                return self.minimise(self.expand(here.coef, here.level), penalty)
        return solution

    def _runs_away(self, here: Expansion) -> bool:
        self.separation = find_separation(self.sample, self.among, here.coef, here.level)
        return self.separation is not None

    def _newton(self, watched: bool) -> Newton:
        monitor = self.sample.rows.runner.monitor
        watch = monitor.descending if watched else lambda step, loss: None
        return Newton(self.expand, self.minimise, self.sample.problem, self._runs_away, watch)

    def _null_level(self) -> float:
        columns = self.sample.columns
        mean = float(np.clip(columns.mean[-1], 1e-9, 1 - 1e-9))
        return self.study.family.link(mean) if columns.intercept else 0.0

    def _start(self) -> Expansion:
        return self.expand(np.zeros(self.sample.columns.width), self._null_level())

    def _head_start(self, penalty: Penalty) -> Expansion:
        """A few steps on the leading rows save as many passes, unless those rows mislead."""
        study, columns = self.study, self.sample.columns
        if study.wide or columns.rows < _HEAD_START_ROWS or not penalty.smooth:
            return self._start()
        batch = self.sample.rows.first()
        assert batch is not None
        share = replace(penalty, l2=penalty.l2 * batch.block.size / columns.rows)
        coef, level = np.zeros(columns.width), self._null_level()
        for _ in range(4):
            moments = _expand(study.family, study.shift, False, coef, level, batch)[1]
            if not moments.finite:
                return self._start()
            system = System.of(moments, columns.intercept).about(coef, level)
            step = cholesky.solve(system, share, self.among & system.columns.usable)
            coef, level = step.coef.hi, float(step.level.hi)
        there = self.expand(coef, level)
        # The loss is linear in y, so the mean of y gives that of the model with no slopes.
        null = study.family.loss(np.array([self._null_level()]), np.array([0.0, 1.0]))
        ceiling = columns.weight * (null[0] + columns.mean[-1] * (null[1] - null[0]))
        return there if there.loss + penalty.value(coef) < ceiling else self._start()

    def fit(self, penalty: Penalty) -> Estimate:
        options, rows = self.study.options, self.sample.problem
        redundant = None
        if isinstance(rows, System) and penalty.absent:
            redundant = cholesky.solve(rows, penalty)
            self.among = redundant.kept
        own = not options.by_gradient  # otherwise --tol and --max-iter are the descent's
        tolerance = options.tol if own and options.tol is not None else newton.TOLERANCE
        steps = (own and options.max_iter) or newton.MOST_STEPS
        solution, last = self._newton(own).run(self._head_start(penalty), penalty, tolerance, steps)
        if redundant is not None:
            solution = replace(solution, dependencies=redundant.dependencies)
        return Estimate(solution, last.problem, self.precise, self.separation)

    def largest_l1(self, scale: Array) -> float:
        return least_squares.largest_l1(self._start().problem, scale)

    def path(self, penalties: list[Penalty]) -> Path:
        self.tolerance = 1e-7
        here, solutions, method = self._start(), [], self._newton(watched=False)
        for penalty in penalties:
            solution, here = method.run(here, penalty, _PATH_TOLERANCE, newton.MOST_STEPS)
            solutions.append(solution)
        return Path.of(solutions)


def _coarse(system: System, solution: Solution) -> bool:
    if solution.root is None:
        return False
    error = np.square(solution.root * system.noise[:-1, None]).sum(axis=1).max(initial=0.0)
    return bool(solution.dependencies) or error > _COARSEST_INVERSE
