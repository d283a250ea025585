"""Iteratively reweighted least squares: Newton's method for a generalised linear model.

Near a point, the deviance is a weighted least-squares problem, whose weights are the rows'
curvatures. Each step is one pass that sums that problem, and one solve of it.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.estimation import direct
from leastwise.estimation.estimate import LinearPredictor
from leastwise.estimation.loss_functions import FromRows, LossFunction
from leastwise.estimation.method import Method
from leastwise.estimation.model_matrix import Sample
from leastwise.estimation.optimum import Optimum, Separation
from leastwise.estimation.refinement import dependencies_hold
from leastwise.estimation.separation import find_separation
from leastwise.families import Family
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import factorise
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.operator import Operator
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch
from leastwise.solvers import cholesky, least_squares, newton
from leastwise.solvers.solution import Path, Penalty, Problem, Solution

# The root mean square change of the linear predictor below which a step counts as none.
_TOLERANCE = 1e-9
# A step this short leaves an error of about its square, which is plenty along a path.
_PATH_TOLERANCE = 1e-3
_SHORT_STEP = 1e-6
_HEAD_START_ROWS = 200_000
# Past this relative error in the inverse, float64 sums would spoil the standard errors.
_COARSEST_INVERSE = 1e-9


class IRLS(Method):
    """For every family whose deviance is convex in eta."""

    def minimise(self, sample: Sample, penalty: Penalty) -> Optimum:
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
        objective = _Deviance(self, sample, penalty, among, watched=own)
        solution, last = objective.run(objective.head_start(), tolerance, most_steps)
        if dependencies is not None:
            solution = replace(solution, dependencies=dependencies)
        return Optimum(solution, last.problem, objective.precise, objective.separation)

    def minimise_along(self, sample: Sample, penalties: list[Penalty]) -> Path:
        objective = _Deviance(self, sample, penalties[0], inner_tolerance=1e-7)
        here, solutions = objective.null_point(), []
        for penalty in penalties:
            objective.penalty = penalty
            solution, here = objective.run(here, _PATH_TOLERANCE, newton.MOST_STEPS)
            solutions.append(solution)
        return Path.of(solutions)

    def largest_l1(self, sample: Sample, scale: Array) -> float:
        at_null = _Deviance(self, sample, Penalty(scale)).null_point()
        return least_squares.largest_l1(at_null.problem, scale)

    def loss_function(self, sample: Sample, penalty: Penalty) -> LossFunction:
        return FromRows(self.family, sample, penalty)

    def needs_precision(self, sample: Sample, trial: Solution) -> bool:
        """The summary only decides which terms are redundant; each step judges its own sums."""
        if not trial.dependencies or self.penalty.present:
            return False
        return self.solver.minimum_norm or not dependencies_hold(sample, trial)

    def bread_root(self, sample: Sample, optimum: Optimum, predictor: LinearPredictor) -> Array:
        """Steps use the observed curvature. If the expected one differs, it takes a pass."""
        if self.family.canonical:
            return super().bread_root(sample, optimum, predictor)
        task = partial(_sum_information, self.family, predictor, optimum.precise)
        moments = sample.rows_for_iterating.reduce(task, Moments.merge, "Standard errors")
        system = System.of(moments, sample.design.intercept)
        among = optimum.solution.kept & sample.columns.usable
        among[list(optimum.solution.dependencies)] = False
        return system.columns.basis(factorise(system, among=among).root)


class _Point(NamedTuple):
    """The summed deviance at some coefficients, and the least-squares problem that matches it."""

    predictor: LinearPredictor
    deviance: float
    problem: Problem


class _Sums(NamedTuple):
    deviance: float
    moments: Moments
    null_deviance: float = 0.0

    def merge(self, other: "_Sums") -> "_Sums":
        moments, null = self.moments.merge(other.moments), self.null_deviance + other.null_deviance
        return _Sums(self.deviance + other.deviance, moments, null)


def _sum_step(
    family: Family, predictor: LinearPredictor, precise: bool, null_eta: float | None, batch: Batch
) -> _Sums:
    """The problem's target is score / curvature, the correction that each row alone asks for."""
    eta = predictor(batch.x, family.link.tolerance)
    deviance, score, curvature = family.derivatives(eta, batch.y)
    weights = curvature
    if batch.weights is not None:
        deviance, weights = deviance * batch.weights, curvature * batch.weights
    shift = np.append(predictor.shift, 0.0)
    moments = summarise(batch.x, score / curvature, weights, shift, precise)
    if null_eta is None:
        return _Sums(float(deviance.sum()), moments)
    null = family.deviance(np.array([null_eta]), batch.y) @ batch.weights_or_ones
    return _Sums(float(deviance.sum()), moments, float(null))


def _sum_information(
    family: Family, predictor: LinearPredictor, precise: bool, batch: Batch
) -> Moments:
    weights = family.information(predictor(batch.x)) * batch.weights_or_ones
    shift = np.append(predictor.shift, 0.0)
    return summarise(batch.x, np.zeros(len(weights)), weights, shift, precise)


class _Deviance(newton.Objective[_Point, Solution]):
    """Half the deviance of a sample, plus a penalty. A move is the solution to go to."""

    def __init__(
        self,
        method: IRLS,
        sample: Sample,
        penalty: Penalty,
        among: Array | None = None,
        inner_tolerance: float | None = None,
        watched: bool = False,
    ) -> None:
        self.family, self.solver = method.family, method.solver
        self.sample, self.penalty = sample, penalty
        self.among = sample.columns.usable if among is None else among
        self.inner_tolerance, self.watched = inner_tolerance, watched
        # What the steps find out.
        self.precise = False
        self.separation: Separation | None = None
        self.history: list[float] = []

    def run(self, start: _Point, tolerance: float, most_steps: int) -> tuple[Solution, _Point]:
        """The solution, and the last point, which can start a fit with another penalty."""
        self.history = [self._mean_loss(start)]
        run = newton.minimise(self, start, tolerance, most_steps)
        solution = run.step.move
        slopes, _ = _change(run.point, solution)
        remaining = np.abs(slopes * self.sample.columns.scale).max(initial=0.0)
        solution = replace(
            solution,
            name="newton",
            error=float(remaining + solution.error),
            converged=run.converged and solution.converged,
            iterations=run.iterations,
            history=self.history,
        )
        return solution, run.point

    def value(self, point: _Point) -> float:
        return point.deviance / 2 + self.penalty.value(point.predictor.coef)

    def step(self, point: _Point) -> newton.Step[Solution]:
        solution = self._solve(point)
        problem = point.problem
        if isinstance(problem, System) and not self.precise and _coarse(problem, solution):
            self.precise = True
            solution = self._solve(self._at(point.predictor))
        squares = _squared_change(self.sample.problem, point, solution)
        length = math.sqrt(squares / self.sample.columns.weight)
        return newton.Step(solution, length, close=length < _SHORT_STEP)

    def moved(self, point: _Point, move: Solution, share: float) -> _Point:
        here, (slopes, anchor) = point.predictor, _change(point, move)
        return self._at(
            replace(here, coef=here.coef + share * slopes, anchor=here.anchor + share * anchor)
        )

    def runs_away(self, point: _Point, step: newton.Step[Solution]) -> bool:
        """Steps that stay long but gain nothing are the sign. A pass then looks for the proof."""
        if step.close or not self.penalty.absent or self.family.separation is None:
            return False
        columns = self.sample.columns
        if _squared_change(point.problem, point, step.move) * columns.rows < 1e-8 * columns.weight:
            self.separation = find_separation(self.family, self.sample, self.among, point.predictor)
        return self.separation is not None

    def arrived(self, iteration: int, point: _Point) -> None:
        self.history.append(self._mean_loss(point))
        if self.watched:
            self.sample.rows.runner.monitor.descending(iteration, self.history[-1])

    def null_point(self) -> _Point:
        """The model with no slopes."""
        return self._at(self._null_predictor())

    def head_start(self) -> _Point:
        """A few steps on the leading rows save as many passes, unless those rows mislead."""
        columns, penalty = self.sample.columns, self.penalty
        if self.sample.layout.wide or columns.rows < _HEAD_START_ROWS or not penalty.smooth:
            return self.null_point()
        batch, predictor = self.sample.rows.first(), self._null_predictor()
        assert batch is not None
        share = replace(penalty, l2=penalty.l2 * batch.block.size / columns.rows)
        null_eta = float(predictor.anchor)
        for _ in range(4):
            sums = _sum_step(self.family, predictor, False, None, batch)
            if not sums.moments.finite:
                return self.null_point()
            system = self._system(sums, predictor)
            step = cholesky.solve(system, share, self.among & system.columns.usable)
            predictor = replace(predictor, coef=step.coef.hi, anchor=float(step.anchor.hi))
        sums = self._sum(predictor, null_eta)
        there = _Point(predictor, sums.deviance, self._system(sums, predictor))
        return there if self.value(there) < sums.null_deviance / 2 else self.null_point()

    def _null_predictor(self) -> LinearPredictor:
        columns = self.sample.columns
        anchor = self.family.link.eta(float(columns.mean[-1])) if columns.intercept else 0.0
        return LinearPredictor(columns.shift[:-1], np.zeros(columns.width), anchor)

    def _at(self, predictor: LinearPredictor) -> _Point:
        if not isinstance(rows := self.sample.problem, Operator):
            sums = self._sum(predictor)
            return _Point(predictor, sums.deviance, self._system(sums, predictor))
        eta = predictor.anchor + rows.x @ predictor.coef  # an Operator's x is already shifted
        deviance, score, curvature = self.family.derivatives(eta, rows.y)
        problem = replace(
            rows,
            y=eta + score / curvature,
            weights=rows.weights * curvature,
            shift=np.append(predictor.shift, 0.0),
        )
        return _Point(predictor, float(deviance @ rows.weights), problem)

    def _sum(self, predictor: LinearPredictor, null_eta: float | None = None) -> _Sums:
        task = partial(_sum_step, self.family, predictor, self.precise, null_eta)
        return self.sample.rows_for_iterating.reduce(task, _Sums.merge, "Newton step")

    def _system(self, sums: _Sums, predictor: LinearPredictor) -> System:
        system = System.of(sums.moments, self.sample.design.intercept)
        return system.about(predictor.coef, float(predictor.anchor))

    def _solve(self, point: _Point) -> Solution:
        problem, penalty = point.problem, self.penalty
        if isinstance(problem, System) and penalty.smooth:
            return direct.solve(self.solver, self.sample.design, problem, penalty, self.among)
        return least_squares.solve(problem, penalty, point.predictor.coef, self.inner_tolerance)

    def _mean_loss(self, point: _Point) -> float:
        return point.deviance * self.family.loss_per_deviance / self.sample.columns.weight


def _change(point: _Point, solution: Solution) -> tuple[Array, float]:
    """Of the slopes, and of the anchor."""
    here = point.predictor
    return solution.coef.hi - here.coef, float(solution.anchor.hi - here.anchor)


def _squared_change(problem: Problem, point: _Point, solution: Solution) -> float:
    """The sum of squares of the change in eta, under the problem's weights."""
    columns, (slopes, anchor) = problem.columns, _change(point, solution)
    at_centre = float(anchor + columns.offset.hi[:-1] @ slopes)
    return problem.explained(slopes) + columns.weight * at_centre * at_centre


def _coarse(system: System, solution: Solution) -> bool:
    if solution.root is None:
        return False
    error = np.square(solution.root * system.noise[:-1, None]).sum(axis=1).max(initial=0.0)
    return bool(solution.dependencies) or error > _COARSEST_INVERSE
