"""The penalised deviance as an objective for Newton's loop: a pass for each point."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.families import Family
from leastwise.fitting import direct, quasi_newton
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.identification.separation import find_separation
from leastwise.fitting.method import Method
from leastwise.fitting.null import null_anchor, rough_null_anchor
from leastwise.fitting.optimum import Separation
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.totals import null_deviance
from leastwise.numerics.arrays import Array
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers import cholesky, least_squares, newton
from leastwise.numerics.solvers.solution import Penalty, Problem, Solution
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset

PATH_INNER_TOLERANCE = 1e-7  # of each step's own solve, along a path of penalties
_SHORT_STEP, _ROUGH_STEP = 1e-6, 1e-3
_HEAD_START_ROWS = 200_000
_USUAL_STEPS = 7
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


def working_rows(
    family: Family, predictor: LinearPredictor, batch: Batch
) -> tuple[Array, Array, Array]:
    """Each row's weighted deviance, and its target and weight in the step's problem.

    The target is score / curvature, the correction that the row alone asks for.
    """
    eta = predictor(batch.x, family.link.tolerance)
    deviance, score, curvature = family.at_weights(batch.weights).derivatives(eta, batch.y)
    if batch.weights is None:
        return deviance, score / curvature, curvature
    return deviance * batch.weights, score / curvature, curvature * batch.weights


def sum_step(
    family: Family, predictor: LinearPredictor, precise: bool, null_eta: float | None, batch: Batch
) -> StepSums:
    """A batch's share of one step and, given `null_eta`, of the deviance there."""
    deviance, target, weights = working_rows(family, predictor, batch)
    shift = np.append(predictor.shift, 0.0)
    moments = summarise(batch.x, target, weights, shift, precise)
    if null_eta is None:
        return StepSums(float(deviance.sum()), moments)
    return StepSums(float(deviance.sum()), moments, null_deviance(family, null_eta, batch))


class Deviance(newton.Objective[Point, Solution]):
    """Half the deviance of a sample, plus a penalty. A move is the solution to go to."""

    def __init__(
        self,
        method: Method,
        sample: Sample,
        rows: Dataset,
        penalty: Penalty,
        among: Array | None = None,
        inner_tolerance: float | None = None,
        watched: bool = False,
    ) -> None:
        self.family, self.solver = method.family, method.solver
        self.sample, self.rows, self.penalty = sample, rows, penalty
        self.among = sample.columns.usable if among is None else among
        self.inner_tolerance, self.watched = inner_tolerance, watched
        # What the steps find out.
        self.precise = False
        self.separation: Separation | None = None
        self.history: list[float] = []
        self.last_length = math.inf
        self.known_to_be_finite = False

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
        may_refine = not self.precise and self.penalty.smoothing is None
        if may_refine and isinstance(problem, System) and _coarse(problem, solution):
            self.precise = True
            solution = self._solve(self.at(point.predictor))
        squares = _squared_change(self.sample.problem, point, solution)
        length = math.sqrt(squares / self.sample.columns.weight)
        rough, self.last_length = self._rough_tolerance(problem), length
        if rough and length < _ROUGH_STEP:  # it may be the last step, which has to be exact
            return self.step(point)
        return newton.Step(solution, length, close=length < _SHORT_STEP)

    def moved(self, point: Point, move: Solution, share: float) -> Point:
        here, (slopes, anchor) = point.predictor, _change(point, move)
        return self.at(
            replace(here, coef=here.coef + share * slopes, anchor=here.anchor + share * anchor)
        )

    def runs_away(self, point: Point, step: newton.Step[Solution]) -> bool:
        """Steps that stay long but gain nothing are the sign. Passes then look for the proof.

        Where only rows of zero can be separated, the proof needs no point, and is sought early.
        """
        separable, columns = self.family.separation, self.sample.columns
        if step.close or not self.penalty.absent or separable is None or self.known_to_be_finite:
            return False
        free = self.among if (ridge := self.penalty.ridge) is None else self.among & (ridge == 0)
        if not free.any() and ridge is not None:
            return False
        gain = _squared_change(point.problem, point, step.move) * columns.rows / columns.weight
        early = (
            separable.drops_rows
            and isinstance(point.problem, System)
            and not self.solver.minimum_norm
        )
        if gain < 1e-8 or (early and len(self.history) >= _USUAL_STEPS):
            self.separation = find_separation(self.family, self.sample, free, point.predictor)
            self.known_to_be_finite = early
        return self.separation is not None

    def arrived(self, iteration: int, point: Point) -> None:
        self.history.append(self._mean_loss(point))
        if self.watched:
            self.sample.rows.runner.monitor.descending(iteration, self.history[-1])

    def null_point(self) -> Point:
        """The model with no slopes."""
        return self.at(self._without_slopes(null_anchor(self.family, self.sample)))

    def head_start(self) -> Point:
        """A few steps on the leading rows save as many passes, unless those rows mislead."""
        columns, penalty = self.sample.columns, self.penalty
        null = predictor = self._without_slopes(rough_null_anchor(self.family, self.sample))
        if self.sample.layout.wide or columns.rows < _HEAD_START_ROWS or not penalty.smooth:
            return self.at(null)
        batch = self.sample.rows.first()
        assert batch is not None
        part = batch.block.size / columns.rows
        smoothing = None if penalty.smoothing is None else penalty.smoothing * part
        share = replace(penalty, l2=penalty.l2 * part, smoothing=smoothing)
        null_eta = float(predictor.anchor)
        for _ in range(4):
            sums = sum_step(self.family, predictor, False, None, batch)
            if not sums.moments.finite:
                return self.at(null)
            system = self.system(sums, predictor)
            step = cholesky.solve(system, share, self.among & system.columns.usable)
            predictor = replace(predictor, coef=step.coef.hi, anchor=float(step.anchor.hi))
        # From a file, the more passes would cost more than their lighter arithmetic saves.
        if penalty.ridge is None and self.rows.table.in_memory and step.root is not None:
            if step.root.shape[1] == self.among.sum():
                times = columns.weight / batch.weights_or_ones.sum()
                root = system.columns.basis(step.root) / math.sqrt(times)
                weight = system.columns.weight * times
                predictor = quasi_newton.improved(self.family, self.rows, predictor, root, weight)
        sums = self.sum_rows(predictor, null_eta)
        there = Point(predictor, sums.deviance, self.system(sums, predictor))
        return there if self.value(there) < sums.null_deviance / 2 else self.at(null)

    def _without_slopes(self, anchor: float) -> LinearPredictor:
        columns = self.sample.columns
        return LinearPredictor(columns.shift[:-1], np.zeros(columns.width), anchor)

    def at(self, predictor: LinearPredictor) -> Point:
        """The point of these coefficients."""
        if not isinstance(rows := self.sample.problem, Operator):
            sums = self.sum_rows(predictor)
            return Point(predictor, sums.deviance, self.system(sums, predictor))
        eta = predictor.anchor + rows.x @ predictor.coef  # an Operator's x is already shifted
        deviance, score, curvature = self.family.derivatives(eta + rows.offset, rows.y)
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
        tolerance = self._rough_tolerance(problem) or self.inner_tolerance
        return least_squares.solve(problem, penalty, point.predictor.coef, tolerance)

    def _rough_tolerance(self, problem: Problem) -> float | None:
        """Far from the minimum, an iterative solve need be no better than the step itself."""
        iterative = isinstance(problem, Operator) and problem.is_sparse and self.penalty.l2
        if not iterative or not self.penalty.smooth or self.last_length < _ROUGH_STEP:
            return None
        return min(self.last_length, 1.0) ** 2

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
