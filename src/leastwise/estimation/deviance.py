"""The penalised deviance as an objective for Newton's loop: a pass for each point."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.estimation import direct
from leastwise.estimation.estimate import LinearPredictor
from leastwise.estimation.method import Method
from leastwise.estimation.model_matrix import Sample
from leastwise.estimation.optimum import Separation
from leastwise.estimation.separation import find_separation
from leastwise.families import Family
from leastwise.numerics.arrays import Array
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.operator import Operator
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch
from leastwise.solvers import cholesky, least_squares, newton
from leastwise.solvers.solution import Penalty, Problem, Solution

_SHORT_STEP = 1e-6
_HEAD_START_ROWS = 200_000
# Past this relative error in the inverse, float64 sums would spoil the standard errors.
_COARSEST_INVERSE = 1e-9


class Point(NamedTuple):
    """The summed deviance at some coefficients, and the least-squares problem that matches it."""

    predictor: LinearPredictor
    deviance: float
    problem: Problem


class StepSums(NamedTuple):
    """What a pass adds up for one step."""

    deviance: float
    moments: Moments
    null_deviance: float = 0.0

    def merge(self, other: "StepSums") -> "StepSums":
        """The sums of both sets of rows."""
        moments, null = self.moments.merge(other.moments), self.null_deviance + other.null_deviance
        return StepSums(self.deviance + other.deviance, moments, null)


def sum_step(
    family: Family, predictor: LinearPredictor, precise: bool, null_eta: float | None, batch: Batch
) -> StepSums:
    """The problem's target is score / curvature, the correction that each row alone asks for."""
    eta = predictor(batch.x, family.link.tolerance)
    deviance, score, curvature = family.derivatives(eta, batch.y)
    weights = curvature
    if batch.weights is not None:
        deviance, weights = deviance * batch.weights, curvature * batch.weights
    shift = np.append(predictor.shift, 0.0)
    moments = summarise(batch.x, score / curvature, weights, shift, precise)
    if null_eta is None:
        return StepSums(float(deviance.sum()), moments)
    null = family.deviance(np.array([null_eta]), batch.y) @ batch.weights_or_ones
    return StepSums(float(deviance.sum()), moments, float(null))


class Deviance(newton.Objective[Point, Solution]):
    """Half the deviance of a sample, plus a penalty. A move is the solution to go to."""

    def __init__(
        self,
        method: Method,
        sample: Sample,
        penalty: Penalty,
        among: Array | None = None,
        inner_tolerance: float | None = None,
        watched: bool = False,
    ) -> None:
        self.family, self.solver = method.family, method.solver
        self.sample, self.penalty = sample, penalty
        self.rows = sample.rows_for_iterating
        self.among = sample.columns.usable if among is None else among
        self.inner_tolerance, self.watched = inner_tolerance, watched
        # What the steps find out.
        self.precise = False
        self.separation: Separation | None = None
        self.history: list[float] = []

    def run(self, start: Point, tolerance: float, most_steps: int) -> tuple[Solution, Point]:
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

    def value(self, point: Point) -> float:
        return point.deviance / 2 + self.penalty.value(point.predictor.coef)

    def step(self, point: Point) -> newton.Step[Solution]:
        solution = self._solve(point)
        problem = point.problem
        if isinstance(problem, System) and not self.precise and _coarse(problem, solution):
            self.precise = True
            solution = self._solve(self._at(point.predictor))
        squares = _squared_change(self.sample.problem, point, solution)
        length = math.sqrt(squares / self.sample.columns.weight)
        return newton.Step(solution, length, close=length < _SHORT_STEP)

    def moved(self, point: Point, move: Solution, share: float) -> Point:
        here, (slopes, anchor) = point.predictor, _change(point, move)
        return self._at(
            replace(here, coef=here.coef + share * slopes, anchor=here.anchor + share * anchor)
        )

    def runs_away(self, point: Point, step: newton.Step[Solution]) -> bool:
        """Steps that stay long but gain nothing are the sign. A pass then looks for the proof."""
        if step.close or not self.penalty.absent or self.family.separation is None:
            return False
        columns = self.sample.columns
        if _squared_change(point.problem, point, step.move) * columns.rows < 1e-8 * columns.weight:
            self.separation = find_separation(self.family, self.sample, self.among, point.predictor)
        return self.separation is not None

    def arrived(self, iteration: int, point: Point) -> None:
        self.history.append(self._mean_loss(point))
        if self.watched:
            self.sample.rows.runner.monitor.descending(iteration, self.history[-1])

    def null_point(self) -> Point:
        """The model with no slopes."""
        return self._at(self._null_predictor())

    def head_start(self) -> Point:
        """A few steps on the leading rows save as many passes, unless those rows mislead."""
        columns, penalty = self.sample.columns, self.penalty
        if self.sample.layout.wide or columns.rows < _HEAD_START_ROWS or not penalty.smooth:
            return self.null_point()
        batch, predictor = self.sample.rows.first(), self._null_predictor()
        assert batch is not None
        share = replace(penalty, l2=penalty.l2 * batch.block.size / columns.rows)
        null_eta = float(predictor.anchor)
        for _ in range(4):
            sums = sum_step(self.family, predictor, False, None, batch)
            if not sums.moments.finite:
                return self.null_point()
            system = self.system(sums, predictor)
            step = cholesky.solve(system, share, self.among & system.columns.usable)
            predictor = replace(predictor, coef=step.coef.hi, anchor=float(step.anchor.hi))
        sums = self.sum_rows(predictor, null_eta)
        there = Point(predictor, sums.deviance, self.system(sums, predictor))
        return there if self.value(there) < sums.null_deviance / 2 else self.null_point()

    def _null_predictor(self) -> LinearPredictor:
        columns = self.sample.columns
        anchor = self.family.link.eta(float(columns.mean[-1])) if columns.intercept else 0.0
        return LinearPredictor(columns.shift[:-1], np.zeros(columns.width), anchor)

    def _at(self, predictor: LinearPredictor) -> Point:
        if not isinstance(rows := self.sample.problem, Operator):
            sums = self.sum_rows(predictor)
            return Point(predictor, sums.deviance, self.system(sums, predictor))
        eta = predictor.anchor + rows.x @ predictor.coef  # an Operator's x is already shifted
        deviance, score, curvature = self.family.derivatives(eta, rows.y)
        problem = replace(
            rows,
            y=eta + score / curvature,
            weights=rows.weights * curvature,
            shift=np.append(predictor.shift, 0.0),
        )
        return Point(predictor, float(deviance @ rows.weights), problem)

    def sum_rows(self, predictor: LinearPredictor, null_eta: float | None = None) -> StepSums:
        """One pass at these coefficients."""
        task = partial(sum_step, self.family, predictor, self.precise, null_eta)
        return self.rows.reduce(task, StepSums.merge, "Newton step")

    def system(self, sums: StepSums, predictor: LinearPredictor) -> System:
        """The least-squares problem whose solution is the next point."""
        system = System.of(sums.moments, self.sample.design.intercept)
        return system.about(predictor.coef, float(predictor.anchor))

    def _solve(self, point: Point) -> Solution:
        problem, penalty = point.problem, self.penalty
        if isinstance(problem, System) and penalty.smooth:
            return direct.solve(self.solver, self.sample.design, problem, penalty, self.among)
        return least_squares.solve(problem, penalty, point.predictor.coef, self.inner_tolerance)

    def _mean_loss(self, point: Point) -> float:
        return point.deviance * self.family.loss_per_deviance / self.sample.columns.weight


def _change(point: Point, solution: Solution) -> tuple[Array, float]:
    """Of the slopes, and of the anchor."""
    here = point.predictor
    return solution.coef.hi - here.coef, float(solution.anchor.hi - here.anchor)


def _squared_change(problem: Problem, point: Point, solution: Solution) -> float:
    """The sum of squares of the change in eta, under the problem's weights."""
    columns, (slopes, anchor) = problem.columns, _change(point, solution)
    at_centre = float(anchor + columns.offset.hi[:-1] @ slopes)
    return problem.explained(slopes) + columns.weight * at_centre * at_centre


def _coarse(system: System, solution: Solution) -> bool:
    if solution.root is None:
        return False
    error = np.square(solution.root * system.noise[:-1, None]).sum(axis=1).max(initial=0.0)
    return bool(solution.dependencies) or error > _COARSEST_INVERSE
