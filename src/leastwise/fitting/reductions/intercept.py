"""The reduction of a model of one equation: centring at weighted means removes the intercept."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.design.spec.model_spec import PenaltySpec
from leastwise.families import Family
from leastwise.fitting.accumulate import (
    Accumulated,
    Accumulator,
    Working,
    accumulate,
    for_scores_of,
    newton_rows,
    weighted_gram,
)
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.identification.separation import Directions, Suspects
from leastwise.fitting.optimum import Information, Optimum, Weigh
from leastwise.fitting.reductions import quasi_newton
from leastwise.fitting.reductions.null import null_anchor, rough_null_anchor
from leastwise.fitting.reductions.reduction import USUAL_STEPS, Point, Reduction, Run, Step
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.solve import Solver, solve_along
from leastwise.fitting.totals import null_deviance
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import factorise
from leastwise.numerics.moments import Moments, can_fuse
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers import cholesky
from leastwise.numerics.solvers.solution import Path, Problem, Solution
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch

_ROUGH_STEP = 1e-3  # after a longer step, a wide ridge is solved no better than the step is good
_HEAD_START_ROWS = 200_000
_NEAR_STEP = 0.1  # after a shorter step, a head start is as near as its rows can bring it
# Past this relative error in the inverse, float64 sums would spoil the standard errors.
_COARSEST_INVERSE = 2.5e-10


class Intercept(Reduction):
    """A point's state is its `LinearPredictor`, and its sums are the step's problem."""

    def __init__(self, sample: Sample, family: Family, penalty: PenaltySpec) -> None:
        super().__init__(sample, family, penalty)
        self._dependencies: dict[int, Array] | None = None  # among the columns as they are
        self._has_searched = False

    def predictor(self, state: LinearPredictor) -> LinearPredictor:
        return state

    def _without_slopes(self, anchor: float | Array) -> LinearPredictor:
        columns = self.sample.columns
        return LinearPredictor(columns.shift[:-1], np.zeros(columns.width), anchor)

    def origin(self, family: Family, solver: Solver) -> tuple[Point, bool]:
        if family.quadratic:  # whose problem the first pass has summed
            return Point(self._without_slopes(0.0), math.nan, self.sample.problem), True
        predictor = self._without_slopes(null_anchor(family, self.sample))
        return self.accumulate(family, predictor), not family.is_m_estimator

    def start(self, family: Family, solver: Solver, near: LinearPredictor | None) -> Point:
        self._leave_out_redundant_terms(solver)
        if near is not None:
            return self.accumulate(family, near)
        if family.awaits_scale:  # so the first pass has summed its problem
            columns = self.sample.columns
            deviance = columns.weight * columns.spread[-1] ** 2
            return Point(self._without_slopes(columns.mean[-1]), deviance, self.sample.problem)
        null = self._without_slopes(rough_null_anchor(family, self.sample))
        is_long = not self.sample.layout.wide and self.sample.columns.rows >= _HEAD_START_ROWS
        if is_long and solver.penalty.is_quadratic and not family.is_m_estimator:
            if (point := self._head_start(family, solver, null)) is not None:
                return point
        return self.accumulate(family, null)

    def _leave_out_redundant_terms(self, solver: Solver) -> None:
        if isinstance(self.sample.problem, System) and not solver.penalty.shrinks:
            found = cholesky.solve(self.sample.problem, solver.penalty)
            self.among = found.kept
            self._dependencies = found.dependencies

    def _head_start(self, family: Family, solver: Solver, null: LinearPredictor) -> Point | None:
        """A point from a few steps on the leading rows; None if those rows mislead."""
        columns = self.sample.columns
        penalty = solver.penalty
        batch = self.sample.rows.first()
        assert batch is not None
        fraction = batch.block.size / columns.rows
        smoothing = None if penalty.smoothing is None else penalty.smoothing * fraction
        share = replace(penalty, l2=penalty.l2 * fraction, smoothing=smoothing)
        predictor = null
        for _ in range(4):
            local = partial(step_rows, family, predictor, False)
            sums = Accumulator(local, np.append(null.shift, 0.0), precise=False)(batch).total()
            if not sums.finite:
                return None
            system = self.point_of(family, predictor, sums).sums
            step = cholesky.solve(system, share, self.among & system.columns.usable)
            move = LinearPredictor.of(null.shift, step).less(predictor)
            predictor = LinearPredictor.of(null.shift, step)
            if _squares(system, move) < _NEAR_STEP**2 * system.columns.weight:
                break
        # From a file, the extra passes would cost more than their lighter arithmetic saves.
        if penalty.ridge is None and self.rows.table.in_memory and step.root is not None:
            if step.root.shape[1] == self.among.sum():
                times = columns.weight / batch.weights_or_ones.sum()
                root = system.columns.basis(step.root) / math.sqrt(times)
                weight = system.columns.weight * times
                predictor = quasi_newton.improved(family, self.rows, predictor, root, weight)
        local = partial(_with_null_deviance, family, predictor, self.precise, float(null.anchor))
        found = accumulate(self.rows, local, null.shift, self.precise, "Newton step")
        point = self.point_of(family, predictor, found.total())
        value = point.deviance / 2 + penalty.value(predictor.coef)
        return point if value < found.extra[0] / 2 else None

    def accumulate(self, family: Family, state: LinearPredictor) -> Point:
        matrix = self.sample.problem
        if not isinstance(matrix, Operator):
            return self.point_of(family, state, self.sum_rows(family, state).total())
        eta = state.anchor + matrix.x @ state.coef  # an Operator's x is already shifted
        deviance, score, curvature = family.derivatives(eta + matrix.offset, matrix.y)
        problem = replace(
            matrix,
            y=eta + score / curvature,
            weights=matrix.weights * curvature,
            shift=np.append(state.shift, 0.0),
        )
        return Point(state, float(deviance @ matrix.weights), problem)

    def sum_rows(self, family: Family, predictor: LinearPredictor) -> Accumulated:
        """The sums of a step, from one pass."""
        local = partial(step_rows, family, predictor, self.precise)
        return accumulate(self.rows, local, predictor.shift, self.precise, "Newton step")

    def point_of(self, family: Family, predictor: LinearPredictor, sums: Moments) -> Point:
        """The point with these sums. Its problem's solution is the next point, not the change."""
        system = System.of(for_scores_of(family, sums), self.sample.design.intercept)
        return Point(
            predictor, sums.deviance, system.about(predictor.coef, float(predictor.anchor))
        )

    def step(self, family: Family, point: Point, solver: Solver, last_length: float) -> Step:
        here: LinearPredictor = point.state
        problem: Problem = point.sums
        penalty = solver.penalty
        iterates = isinstance(problem, Operator) and problem.is_sparse and penalty.l2
        is_rough = iterates and penalty.is_quadratic and last_length >= _ROUGH_STEP
        rough = replace(solver, tolerance=min(last_length, 1.0) ** 2) if is_rough else solver
        solution = rough(problem, self.among, here.coef)
        if self._needs_precision(problem, solution, solver):
            self.precise = True
            solution = solver(self.accumulate(family, here).sums, self.among, here.coef)
        move = LinearPredictor.of(here.shift, solution).less(here)
        length = math.sqrt(_squares(self.sample.problem, move) / self.sample.columns.weight)
        if is_rough and length < _ROUGH_STEP:  # it may be the last step, which has to be exact
            return self.step(family, point, solver, length)
        return Step(solution, problem, length, partial(here.plus, move), details=move)

    def _needs_precision(self, problem: Problem, solution: Solution, solver: Solver) -> bool:
        if self.precise or solver.penalty.smoothing is not None or solution.root is None:
            return False
        assert isinstance(problem, System)
        error = np.square(solution.root * problem.noise[:-1, None]).sum(axis=1).max(initial=0.0)
        return bool(solution.dependencies) or error > _COARSEST_INVERSE

    def pull(self, family: Family, point: Point, solver: Solver) -> Array:
        return np.asarray(np.abs(point.sums.xty) * point.sums.columns.usable)

    def may_run_away(self, family: Family, step: Step, solver: Solver, steps: int) -> bool:
        """Whether the steps stay long but gain nothing.

        Where only rows of zero can be separated, the proof needs no point, and is sought early.
        """
        if step.length < self.close or solver.penalty.shrinks or self._has_searched:
            return False
        columns = self.sample.columns
        gain = _squares(step.problem, step.details) * columns.rows / columns.weight
        drops_rows = family.separation is not None and family.separation.drops_rows
        is_early = drops_rows and isinstance(step.problem, System) and not solver.spec.minimum_norm
        if gain < 1e-8 or (is_early and steps >= USUAL_STEPS):
            self._has_searched = is_early
            return True
        return False

    def unseen(self, suspects: Suspects, free: Array, move: LinearPredictor) -> Directions | None:
        """The null space of the Gram matrix of the rows that are not suspect."""
        columns = self.sample.columns
        precise = self.sample.layout.precise or not suspects.takes_every_end
        local = partial(_not_suspect, suspects)
        found = accumulate(self.rows, local, move.shift, precise, "Checking for separation")
        if not found.by_key:
            return None
        system = System.of(found.total(), columns.intercept)
        dependencies = factorise(system, among=free & system.columns.usable).dependencies
        constant = np.eye(columns.width)[free & ~system.columns.usable]
        slopes = np.vstack([constant, *dependencies.values()]).T
        slopes = slopes / np.abs(slopes * columns.scale[:, None]).max(axis=0, initial=0.0)
        null = np.vstack([-system.columns.offset.hi[:-1] @ slopes, slopes])
        return Directions(move.shift, null[None], tolerance=1e-8)

    def optimum(self, run: Run) -> Optimum:
        solution = run.step.solution
        remaining = np.abs(run.step.details.coef.T * self.sample.columns.scale).max(initial=0.0)
        solution = replace(
            solution,
            name="newton",
            error=float(remaining + solution.error),
            converged=run.converged and solution.converged,
            iterations=run.iterations,
            history=run.history,
        )
        if self._dependencies is not None:
            solution = replace(solution, dependencies=self._dependencies)
        return Optimum(
            sample=self.sample,
            family=run.family,
            solution=solution,
            problem=run.step.problem,
            precise=self.precise,
            information=partial(self._information, run.step.problem, solution, run.solver),
            null_anchor=partial(null_anchor, run.family, self.sample),
            separation=run.separation,
        )

    def least_squares(self, family: Family, solver: Solver) -> Optimum:
        problem = self.sample.problem
        solution = solver(problem)
        return Optimum(
            sample=self.sample,
            family=family,
            solution=solution,
            problem=problem,
            precise=self.sample.layout.precise,
            information=partial(self._information, problem, solution, solver),
        )

    def least_squares_path(self, solvers: list[Solver]) -> Path:
        return solve_along(self.sample.problem, solvers)

    def _information(
        self, problem: Problem, solution: Solution, solver: Solver, weigh: Weigh | None
    ) -> Information:
        """The inverse over the coefficients that are free. Other weights take a pass."""
        shift = self.sample.layout.shift[:-1]
        holds_intercept = -1 in solution.at_bounds
        root = solution.root
        assert root is not None
        if weigh is not None:
            task = partial(_weights_at, weigh, LinearPredictor.of(shift, solution))
            moments = weighted_gram(self.rows, task, shift, self.precise, "Standard errors")
            problem = System.of(moments, self.sample.design.intercept)
            free = solution.kept & self.sample.columns.usable
            free[[at for at in (*solution.dependencies, *solution.at_bounds) if at >= 0]] = False
            system = problem.through(0.0) if holds_intercept else problem
            root = factorise(system, solver.penalty.smoothing, free).root
        if holds_intercept:
            return Information(np.vstack([shift @ root, root]))
        return Information(problem.columns.basis(root))


def step_rows(family: Family, predictor: LinearPredictor, precise: bool, batch: Batch) -> Working:
    """The working rows of a Newton step from this predictor, for sums that are `precise` or not."""
    point = predictor.fused(family)
    if point is not None and can_fuse(batch.x, precise):
        return Working(batch.x, batch.y, batch.weights, point=point)
    return newton_rows(family, batch, predictor(batch.x))


def _with_null_deviance(
    family: Family, predictor: LinearPredictor, precise: bool, anchor: float, batch: Batch
) -> Working:
    null = np.array([null_deviance(family, anchor, batch)])
    return step_rows(family, predictor, precise, batch)._replace(extra=null)


def _not_suspect(suspects: Suspects, batch: Batch) -> Working:
    rows = np.flatnonzero(~suspects(batch)[:, 0])
    return Working(batch.x.take(rows), batch.y[rows], None)


def _weights_at(weigh: Weigh, predictor: LinearPredictor, batch: Batch) -> Array:
    return weigh(batch, predictor(batch.x))


def _squares(problem: Problem, move: LinearPredictor) -> float:
    """The sum of squares of a move's change in eta, under the problem's weights."""
    columns = problem.columns
    at_centre = float(move.anchor + columns.offset.hi[:-1] @ move.coef)
    return problem.explained(move.coef) + columns.weight * at_centre * at_centre
