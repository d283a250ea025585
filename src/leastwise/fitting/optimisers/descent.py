"""The gradient solvers on a sample: their loss, its gradient, and a refusal of a run that diverged.

`numerics.solvers.descent` has the loop. The exact answer is found first, but only so that
the digits of the descent can be measured against it.
"""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.design.spec.model_spec import SolverSpec
from leastwise.errors import UsageError
from leastwise.families import Family
from leastwise.fitting.estimate import LinearPredictor, summed_scores
from leastwise.fitting.optimisers.landscape import Ending, Landscape, surveyed
from leastwise.fitting.optimum import Descent, DivergedError, Optimum
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.solve import Solver, measured_against
from leastwise.messages import option
from leastwise.numerics.arrays import EPSILON, Array
from leastwise.numerics.core.steps import Standardising, Stepper
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.solvers import svd
from leastwise.numerics.solvers.descent import (
    RULES,
    Advance,
    Curvature,
    Evaluation,
    Schedule,
    Stopping,
    Trace,
    descend,
    safe_schedule,
    stable_limit,
)
from leastwise.numerics.solvers.solution import Penalty
from leastwise.passes.batches import Batch
from leastwise.passes.gather import shuffling

_FULL_BATCH_TOLERANCE = 1e-8
_STOCHASTIC_TOLERANCE = 1e-3
_FULL_BATCH_ITERATIONS = 20_000
_STOCHASTIC_ROWS = 20_000_000  # visited in all, which sets the default number of epochs
_DOOMED_ITERATIONS = 1000  # the most that are shown of a run whose rate must diverge
_COMPARED_ITERATIONS = 200  # of the run on the other scale, whose path is drawn too
_MOST_DRAWN_ROWS = 20_000  # if each point of a picture takes a pass
_ROWS_A_CALL = 1 << 18  # Ctrl-C is heard between calls of the core


class LossFunction(ABC):
    """The loss as a function of the weights w of z = (x - centre) * unit, with the intercept last.

    With `scaling`, z is a z-score. Without, it is x.
    """

    constant_curvature: bool  # if so, the rate past which descent diverges is known

    def __init__(self, family: Family, sample: Sample, penalty: Penalty, scaling: bool) -> None:
        columns = sample.columns
        assert family.steepest is not None
        self.family = family
        self.steepest = family.steepest
        self.sample = sample
        self.intercept = columns.intercept
        mean = columns.mean[:-1] * columns.intercept
        self.centre = mean * scaling
        self.unit = columns.usable / (columns.sample_scale if scaling else 1.0)
        self.means = np.append((mean - self.centre) * self.unit, columns.intercept)  # of [z, 1]
        # A gradient in raw units must be this much smaller to mean as much as one in z-scores.
        raw = np.min(columns.sample_scale / (1 + np.abs(mean)), initial=1.0, where=columns.usable)
        self.strictness = 1.0 if scaling else float(raw)
        self.ridge = np.append(penalty.l2 * (penalty.scale * self.unit) ** 2, 0.0) / columns.weight
        self.hessian = np.zeros((columns.width + 1, columns.width + 1))  # of z about its mean
        self.hessian[:-1, :-1] = sample.system.gram.hi[:-1, :-1] * np.outer(self.unit, self.unit)
        self.hessian /= columns.weight

    @abstractmethod
    def evaluate(self, w: Array) -> Evaluation:
        """The mean loss at w, and the gradient of the objective."""

    def curvature(self, stochastic: bool) -> Curvature:
        """The curvatures that a safe rate rests on. For a stochastic solver they take a pass."""
        columns = self.sample.columns
        hessian = self.hessian + np.outer(self.means, self.means)
        values = np.linalg.eigvalsh(self.steepest * hessian + np.diag(self.ridge))
        row = 0.0
        if stochastic:
            task = partial(_longest_row, self.centre, self.unit)
            row = self.sample.rows.reduce(task, max, "Measuring") * columns.rows / columns.weight
        top = max(float(values[-1]), EPSILON)
        return Curvature(
            steepest=top,
            flattest=float(values[values > 1e-12 * top].min(initial=top)),
            typical_row=float(values.sum()),
            steepest_row=self.steepest * row,
            distance=1.0,
            spread=1.0,
        )


class FromGram(LossFunction):
    """A squared error, whose cost at each step does not depend on the rows."""

    constant_curvature = True

    def __init__(self, family: Family, sample: Sample, penalty: Penalty, scaling: bool) -> None:
        super().__init__(family, sample, penalty, scaling)
        system = sample.system
        columns = sample.columns
        self.products = np.append(system.xty * self.unit / columns.weight, 0.0)
        self.variation = system.total_squares / columns.weight
        self.mean = float(columns.mean[-1]) if columns.intercept else 0.0

    def evaluate(self, w: Array) -> Evaluation:
        gradient = self.hessian @ w
        gradient -= self.products
        miss = float(self.means @ w) - self.mean
        loss = max(self.variation + float(w @ (gradient - self.products)), 0.0) + miss * miss
        gradient += self.ridge * w
        if abs(miss) >= 1000 * EPSILON * abs(self.mean):
            gradient += miss * self.means
        residual = math.sqrt(max(loss, 1e-4 * self.variation))
        return Evaluation(float(loss), gradient, residual * self.strictness)

    def curvature(self, stochastic: bool) -> Curvature:
        """The curvatures, with distances in the target's units."""
        columns = self.sample.columns
        distance = float(columns.magnitude[-1]) or 1.0
        spread = float(columns.spread[-1]) or distance
        return replace(super().curvature(stochastic), distance=distance, spread=spread)


class FromRows(LossFunction):
    """Any other deviance, at a pass for each step."""

    constant_curvature = False

    def evaluate(self, w: Array) -> Evaluation:
        predictor = LinearPredictor(self.centre, w[:-1] * self.unit, w[-1])
        task = partial(_gradient_and_loss, self.family, predictor)
        sums = self.sample.rows_for_iterating.reduce(task, operator.add, "Gradient")
        sums /= self.sample.columns.weight
        gradient = sums[:-1] * np.append(self.unit, self.intercept) + self.ridge * w
        return Evaluation(float(sums[-1]), gradient, math.sqrt(self.steepest) * self.strictness)

    def curvature(self, stochastic: bool) -> Curvature:
        """The bounds on the curvature, which it is below nearly everywhere."""
        bound = super().curvature(stochastic)
        return replace(bound, flattest=bound.flattest / 2)


def _gradient_and_loss(family: Family, predictor: LinearPredictor, batch: Batch) -> Array:
    sums = summed_scores(family, predictor, batch, with_deviance=True)
    return np.append(-sums.by_column, [-sums.total, sums.deviance * family.loss_per_deviance])


def _longest_row(centre: Array, unit: Array, batch: Batch) -> float:
    x = batch.x
    lengths = np.zeros(batch.x.rows)
    for rows, tile in x.tiles(centre):
        lengths[rows] = np.square(tile) @ unit[x.dense_at] ** 2
    if x.sparse is not None:
        squares = unit[x.sparse_at] ** 2
        middle = centre[x.sparse_at]
        lengths += x.sparse.power(2) @ squares - 2 * (x.sparse @ (middle * squares))
        lengths += middle**2 @ squares
    return float(((lengths + 1) * batch.weights_or_ones).max())


class _Run(NamedTuple):
    """One descent on one scale of the columns."""

    loss: LossFunction
    trace: Trace
    weights: Array  # where it ended
    batch: int | None
    schedule: Schedule
    safe: Schedule
    diverged: bool


def _run(solver: SolverSpec, penalty: Penalty, exact: Optimum) -> _Run:
    sample = exact.sample
    columns = sample.columns
    kind = FromGram if exact.family.quadratic else FromRows
    loss = kind(exact.family, sample, penalty, solver.scaling)
    batch = 1 if solver.name == "sgd" else solver.batch_size
    batch = None if batch is None else min(int(batch), columns.rows)
    curvature = loss.curvature(stochastic=batch is not None)
    safe = safe_schedule(solver.name, curvature, batch)
    schedule = safe if solver.learning_rate is None else Schedule(solver.learning_rate)
    is_doomed = batch is None and loss.constant_curvature and schedule is not safe
    is_doomed = is_doomed and schedule.rate >= stable_limit(
        solver.name, curvature, schedule.momentum
    )
    stopping = _stopping(solver, batch, columns.rows)
    if is_doomed:
        stopping = Stopping(0.0, min(stopping.most_iterations, _DOOMED_ITERATIONS), early=False)
    stepper = Stepper(RULES[solver.name], columns.width + 1)
    with _advancing(stepper, loss, batch, solver.seed) as advance:
        watch = sample.rows.runner.monitor.descending
        trace = descend(loss.evaluate, advance, stepper, schedule, stopping, watch)
    worse = trace.history[-1] > trace.history[0] * (1 + 1e-9 if batch is None else 2)
    diverged = is_doomed or trace.diverged or (worse and schedule is not safe)
    return _Run(loss, trace, stepper.coefficients, batch, schedule, safe, diverged)


def descend_from_zero(of_step: Solver, exact: Optimum) -> Optimum:
    """The end of a descent, measured against the `exact` answer, which the descent never sees."""
    solver = of_step.spec
    sample = exact.sample
    columns = sample.columns
    run = _run(solver, of_step.penalty, exact)
    history = run.trace.history
    descent = Descent(
        solver=solver,
        learning_rate=run.schedule.rate,
        batch_size=run.batch,
        points=run.trace.points,
        history=history,
        names=sample.design.names,
        columns=columns,
        is_squared=exact.family.quadratic,
        is_penalised=of_step.penalty.shrinks,
        landscapes=_landscapes(solver, of_step.penalty, exact, run),
    )
    if run.diverged:
        error = _diverged(solver.name, run.schedule, run.safe)
        error.descent = descent
        raise error
    coef = run.weights[:-1] * run.loss.unit
    # Descent from zero never moves along a dependency, so it finds the shortest answer.
    target = svd.shortest(sample.system, Penalty(columns.scale), exact.solution)
    centre = columns.offset.hi[:-1] if solver.scaling else -columns.shift[:-1]  # less the shift
    solution = replace(
        measured_against(target, columns, solver.name, coef),
        anchor=Doubled(run.weights[-1]) - float(centre @ coef),
        converged=run.trace.converged,
        iterations=len(history) - 1,
        history=history,
    )
    return replace(exact, solution=solution, descent=descent)


def _landscapes(solver: SolverSpec, penalty: Penalty, exact: Optimum, run: _Run) -> list[Landscape]:
    """The pictures of a run of two coefficients, and of one at a safe rate on the other scale."""
    sample = exact.sample
    columns = sample.columns
    is_reported = (
        sample.segments == sample.matrix.frame.training_segments and not solver.minimum_norm
    )
    if not is_reported or columns.width + columns.intercept != 2 or not columns.usable.all():
        return []
    takes_passes = run.batch is not None or not run.loss.constant_curvature
    if exact.separation or (takes_passes and columns.rows > _MOST_DRAWN_ROWS):
        return []
    other = replace(
        solver, scaling=not solver.scaling, learning_rate=None, max_iter=_COMPARED_ITERATIONS
    )
    both = ((solver.scaling, run), (other.scaling, _run(other, penalty, exact)))
    return list(filter(None, (_landscape(exact, *each) for each in both)))


def _landscape(exact: Optimum, scaling: bool, run: _Run) -> Landscape | None:
    loss = run.loss
    columns = exact.sample.columns
    at = [-1, 0] if columns.intercept else [0, 1]  # the two coefficients, among the weights
    coef = exact.solution.coef.hi
    intercept = float(exact.solution.anchor.hi + (loss.centre - columns.shift[:-1]) @ coef)
    minimum = np.append(coef / loss.unit, intercept)[at]
    hessian = loss.steepest * (loss.hessian + np.outer(loss.means, loss.means)) + np.diag(
        loss.ridge
    )

    def objective(pair: Array) -> float:
        w = np.zeros(columns.width + 1)
        w[at] = pair
        return loss.evaluate(w).loss + float(loss.ridge @ w**2) * exact.family.loss_per_deviance

    if (found := surveyed(objective, minimum, hessian[np.ix_(at, at)])) is None:
        return None
    names = [f"{name} as a z-score" if scaling else name for name in exact.sample.design.names]
    first, second = ["Intercept"] * columns.intercept + [f"Slope of {name}" for name in names]
    trace = run.trace
    ending: Ending = "converged" if trace.converged else "not converged"
    path = np.array([*trace.path, trace.points[-1].w])[:, at]
    rate = run.schedule.rate
    steps = len(trace.history) - 1
    ending = "diverged" if run.diverged else ending
    return Landscape(scaling, (first, second), rate, steps, ending, path, minimum, *found)


def _stopping(solver: SolverSpec, batch: int | None, rows: int) -> Stopping:
    if batch is None:
        tolerance = _FULL_BATCH_TOLERANCE
        most = _FULL_BATCH_ITERATIONS
    else:
        tolerance = _STOCHASTIC_TOLERANCE
        most = int(np.clip(_STOCHASTIC_ROWS // rows, 30, 5000))
    return Stopping(solver.tol or tolerance, solver.max_iter or most, early=solver.tol != 0)


@contextmanager
def _advancing(
    stepper: Stepper, loss: LossFunction, batch: int | None, seed: int
) -> Iterator[Advance]:
    """A context with the way to take an iteration: one step, or an epoch of steps on batches."""
    if batch is None:
        yield stepper.step
        return
    if loss.sample.design.offsets and not loss.family.link.additive:
        raise UsageError(
            "Steps on batches of rows take no offset. Use " + option("solver", "auto") + "."
        )
    name = loss.family.core_loss
    assert name is not None
    scaling = Standardising(loss.centre, loss.unit, float(loss.intercept), loss.ridge)
    stride = batch * max(_ROWS_A_CALL // batch, 1)
    with shuffling(loss.sample.rows, loss.sample.columns, seed) as shuffled:

        def advance(gradient: Array) -> None:
            for pile, order in shuffled.epoch():
                for start in range(0, len(order), stride):
                    stepper.epoch(name, pile, order[start : start + stride], batch, scaling)

        yield advance


def _diverged(solver: str, used: Schedule, safe: Schedule) -> DivergedError:
    rate = safe.rate if safe.rate < used.rate else used.rate / 10
    return DivergedError(
        option("solver", solver)
        + f" diverged: at a learning rate of {used.rate:g} the loss grows. Use "
        + option("learning_rate", float(f"{0.9 * rate:.2g}"))
        + ", or leave the option out to have a safe rate "
        "and schedule computed."
    )
