"""The loop that fits every model but quantile and Firth: iteratively reweighted least squares.

It minimises half the weighted deviance plus a penalty, by Newton's method:

1. Accumulate. One pass sums X'WX and X'Wz, where W is each row's curvature and z is its score over
   that curvature. Near the point, the deviance is this weighted least-squares problem.
2. Reduce. The intercept, the cut points or the absorbed effects are eliminated from those sums.
3. Solve. The slopes minimise what is left, plus the penalty and within any bounds.
4. Move. The loop goes to that minimum or, if the objective is worse there, half as far, and so on.

Least squares is the case of one step. A family's own parameter, such as theta or a robust scale, is
estimated in turns with the coefficients. See Nelder and Wedderburn (1972), "Generalized linear
models", and for penalties Lee, Sun and Saunders (2014), "Proximal Newton-type methods for
minimizing composite functions".
"""

import math
import operator
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise import limits
from leastwise.families import Family
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.identification.separation import Suspects, find_separation
from leastwise.fitting.optimum import Optimum, Separation
from leastwise.fitting.reductions.reduction import USUAL_STEPS, Point, Reduction, Run, Step
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.solve import Solver
from leastwise.numerics.arrays import EPSILON, Array
from leastwise.numerics.solvers import newton
from leastwise.numerics.solvers.solution import Path
from leastwise.passes.batches import Batch

PATH_SOLVE_TOLERANCE = 1e-7  # of each step's own solve, along a path of penalties
_WATCHED_STEPS = 3  # whose combined move shows where a separated fit is going
_MOST_TURNS = 100
# For turns of one step. An outlier of 1e100 spoils the start by as much,
# and each turn undoes a little.
_MOST_SHORT_TURNS = 1000
# After a step with a stand-in for the curvature, a share of its length is still to go. After one
# with the exact curvature, next to nothing is.
_STAND_IN_TOLERANCE, _EXACT_TOLERANCE = 1e-12, 1e-10
_NEAR_MINIMUM = 0.1  # the length of step, in the family's unit, under which exact ones are tried


def minimise(
    family: Family,
    reduction: Reduction,
    solver_for: Callable[[Sample], Solver],
    near: LinearPredictor | None = None,
) -> Optimum:
    """The exact minimum. `solver_for` gives the solver for the rows that the reduction keeps."""
    while True:
        solver = solver_for(reduction.sample)
        spec = solver.spec
        if family.quadratic:
            solver = Solver(spec, solver.design, solver.penalty, spec.tol, spec.max_iter)
            return reduction.least_squares(family, solver)
        if spec.by_gradient:  # the user's limits are those of the descent that follows
            spec = replace(spec, tol=None, max_iter=None)
        pilot = family.pilot()
        loop = Loop(pilot or family, reduction, solver, watched=not solver.spec.by_gradient)
        start = reduction.start(loop.family, solver, near)
        if pilot is None:
            run = loop.run(start, *spec.stopping(reduction.tolerance, newton.MOST_STEPS))
        else:
            run = loop.in_turns(start, spec.tol, spec.max_iter)
        if run.separation is None or not reduction.drop_rows(family, run.separation):
            break
    optimum = reduction.optimum(run)
    return replace(optimum, family=run.family.concluded(loop.fitted_rows(run)))


def minimise_along(family: Family, reduction: Reduction, solvers: list[Solver]) -> Path:
    """The minima for penalties that weaken, each found from the last."""
    if family.quadratic:
        return reduction.least_squares_path(solvers)
    loop = Loop(family, reduction, solvers[0], seeks_separation=False)
    point = loop.null_point()
    solutions = []
    effects = []
    for solver in solvers:
        loop.solver = replace(solver, tolerance=PATH_SOLVE_TOLERANCE)
        run = loop.run(point, reduction.path_tolerance)
        point = run.point
        solutions.append(run.solution)
        effects.append(reduction.predictor(run.step.state(1.0)).effects)
    return reduction.with_effects(Path.of(solutions), effects)


def largest_l1(family: Family, reduction: Reduction, solver: Solver) -> float:
    """The smallest l1 at which every slope is zero."""
    loop = Loop(family, reduction, solver)
    point = loop.null_point()
    pull = reduction.pull(loop.family, point, solver)
    return float((pull / solver.penalty.scale).max(initial=0.0))


class Loop(newton.Objective[Point, Step]):
    """Half the deviance of a reduction's sample plus a penalty, as Newton's method takes it."""

    def __init__(
        self,
        family: Family,
        reduction: Reduction,
        solver: Solver,
        watched: bool = False,
        seeks_separation: bool = True,
    ) -> None:
        self.family = family
        self.reduction = reduction
        self.solver = solver
        self._watched = watched  # whether progress is shown
        self._seeks_separation = seeks_separation and family.separation is not None
        self._last_length = math.inf
        self._history: list[float] = []
        self._recent: deque[LinearPredictor] = deque(maxlen=_WATCHED_STEPS + 1)
        self._separation: Separation | None = None

    # The objective.

    def value(self, point: Point) -> float:
        return point.deviance / 2 + self.reduction.penalty_at(point.state, self.solver.penalty)

    def step(self, point: Point) -> newton.Step[Step]:
        step = self.reduction.step(self.family, point, self.solver, self._last_length)
        length = self._last_length = step.length / self.family.unit
        return newton.Step(step, length, close=length < self.reduction.close)

    def moved(self, point: Point, move: Step, share: float) -> Point:
        return self.reduction.accumulate(self.family, move.state(share))

    def arrived(self, iteration: int, point: Point) -> None:
        sample = self.reduction.sample
        self._history.append(point.deviance * self.family.loss_per_deviance / sample.columns.weight)
        self._recent.append(self.reduction.predictor(point.state))
        if self._watched and iteration:
            sample.rows.runner.monitor.descending(iteration, self._history[-1])

    def runs_away(self, point: Point, step: newton.Step[Step]) -> bool:
        if self._seeks_separation:
            steps = len(self._history)
            if self.reduction.may_run_away(self.family, step.move, self.solver, steps):
                self._look_for_separation()
        return self._separation is not None

    def _look_for_separation(self) -> None:
        reduction = self.reduction
        penalty = self.solver.penalty
        free = reduction.among & (not penalty.shrinks)
        if penalty.smoothing is not None:
            free = free & (penalty.smoothing == 0)
        if (box := penalty.bounds) is not None:
            free = free & ~(np.isfinite(box.lower) & np.isfinite(box.upper))
        if not free.any() and reduction.among.any() and reduction.finds_every_direction:
            return
        now = self._recent[-1]
        move = now.less(self._recent[0])
        suspects = Suspects.of(
            self.family, reduction.sample, now, None if reduction.finds_every_direction else move
        )
        unseen = partial(reduction.unseen, free=free, move=move)
        self._separation = find_separation(reduction.sample, suspects, unseen, free, box)

    # The searches.

    def run(self, start: Point, tolerance: float, most_steps: int = newton.MOST_STEPS) -> Run:
        """Newton's steps from a point, with the family's parameters held."""
        # No step that is halved from outside the bounds would be within them. A lone step is whole.
        if most_steps > 1 and self._breaks_bounds(start):
            start = self.moved(start, self.step(start).move, 1.0)
        self._history = []
        self._recent.clear()
        self.arrived(0, start)
        run = newton.minimise(self, start, tolerance, most_steps)
        # A few separated rows can weigh too little to keep the steps long.
        unproved = self._separation is None and not self.reduction.finds_every_direction
        if unproved and self._seeks_separation and run.iterations > USUAL_STEPS:
            self._look_for_separation()
        return Run(
            self.family,
            self.solver,
            run.point,
            run.step.move,
            run.iterations,
            run.converged,
            self._history,
            self._separation,
        )

    def _breaks_bounds(self, point: Point) -> bool:
        if (box := self.solver.penalty.bounds) is None:
            return False
        predictor = self.reduction.predictor(point.state)
        slopes = predictor.coef if predictor.coef.ndim == 1 else predictor.coef[:, 0]
        intercept = np.ravel(predictor.anchor)[0] - predictor.shift @ slopes
        outside = (slopes < box.lower) | (slopes > box.upper)
        return bool(outside.any() or not box.intercept[0] <= intercept <= box.intercept[1])

    def in_turns(self, point: Point, tolerance: float | None, most: int | None) -> Run:
        """Newton's steps and updates of the family's parameters in turn, until both settle."""
        if self.family.with_exact_curvature() is not None:
            return self._in_short_turns(point, tolerance, most or _MOST_SHORT_TURNS)
        tolerance = self.reduction.tolerance if tolerance is None else tolerance
        iterations = 0
        for _ in range(_MOST_TURNS):
            run = self.run(point, tolerance, most or newton.MOST_STEPS)
            iterations += run.iterations
            if not run.converged or run.separation is not None:
                break
            updated = self.family.updated(self.fitted_rows(run), tolerance)
            if updated is self.family:
                return replace(run, iterations=iterations)
            self.family = updated
            point = self.moved(run.point, run.step, 1.0)
        return replace(run, iterations=iterations, converged=False)

    def _in_short_turns(self, point: Point, asked: float | None, most: int) -> Run:
        """Turns of one whole step, for a family that has a stand-in for its curvature.

        Such steps are safe, and converge linearly. Near the minimum the exact curvature is far
        quicker, so it is used for as long as each step is shorter than the last.
        """
        family = self.family
        last_length = math.inf
        may_be_exact = True
        for turn in range(1, most + 1):
            is_exact = self.family is not family
            run = replace(self.run(point, math.inf, 1), family=family, iterations=turn)
            length = run.step.length
            if is_exact and length > 0.9 * last_length:
                may_be_exact = False
                self.family = family
                point = self.moved(run.point, run.step, 0.0)
                continue
            usual = _EXACT_TOLERANCE if is_exact else _STAND_IN_TOLERANCE
            tolerance = usual if asked is None else asked
            rows = self.fitted_rows(run)
            is_rounding = length <= rows.rounding or last_length <= length <= 1000 * rows.rounding
            updated = family.updated(rows, math.inf if is_rounding else tolerance)
            if updated is family and (is_rounding or length <= tolerance * family.unit):
                return run
            self.family = family = updated
            if may_be_exact and length < _NEAR_MINIMUM * family.unit:
                self.family = family.with_exact_curvature() or family
            last_length = length
            point = self.moved(run.point, run.step, 1.0)
        return replace(run, converged=False)

    def null_point(self) -> Point:
        """The best point with no slopes. A family that has no scale yet gets that of this point."""
        reduction = self.reduction
        point, is_best = reduction.origin(self.family, self.solver)
        if is_best:
            return point
        among = reduction.among
        reduction.among = np.zeros_like(among)
        held = Loop(self.family, reduction, self.solver.unpenalised, seeks_separation=False)
        if self.family.awaits_scale:
            run = held.in_turns(point, 1e-6, None)
        else:
            run = held.run(point, reduction.tolerance)
        reduction.among = among
        self.family = run.family
        return self.moved(run.point, run.step, 1.0)

    def fitted_rows(self, run: Run) -> "RowsAtFit":
        """The training rows, at the end of a run's last step."""
        sample = self.reduction.sample
        solution = run.step.solution
        rank = int(np.sum(solution.kept & sample.columns.usable)) + sample.design.intercept
        rank -= len(solution.at_bounds)
        return RowsAtFit(sample, self.reduction.predictor(run.step.state(1.0)), rank)


@dataclass(frozen=True)
class RowsAtFit:
    """A sample's rows at some coefficients, as `families.family.FittedRows` describes them."""

    sample: Sample
    predictor: LinearPredictor
    rank: int = 0

    @property
    def rounding(self) -> float:
        columns = self.sample.columns
        predictor = self.predictor
        sizes = np.hypot(columns.spread, columns.mean - columns.shift)[:-1]
        size = abs(predictor.anchor) + np.abs(predictor.coef) @ sizes
        if predictor.effects is not None:
            size += np.median(np.abs(predictor.effects))
        return max(float(8 * EPSILON * size * math.sqrt(columns.weight / columns.rows)), 1e-150)

    def sum(self, terms: Callable[[Array, Array, Array], Array], label: str) -> Array:
        return self.sample.rows_for_iterating.sum(partial(_at_rows, terms, self.predictor), label)

    def residuals(self, weighted: bool = True) -> Array:
        limits.ROBUST_ROWS.check(self.sample.columns.rows, "The table", "Fit a sample of it.")
        task = partial(_residuals, self.predictor, weighted)
        rows = self.sample.rows_for_iterating
        return np.concatenate(rows.reduce(task, operator.add, "Residuals"))


def _at_rows(
    terms: Callable[[Array, Array, Array], Array], predictor: LinearPredictor, batch: Batch
) -> Array:
    return terms(predictor(batch.x), batch.y, batch.weights_or_ones)


def _residuals(predictor: LinearPredictor, weighted: bool, batch: Batch) -> list[Array]:
    residual = batch.y - predictor(batch.x)
    if weighted and batch.weights is not None:
        residual *= np.sqrt(batch.weights)
    return [residual]
