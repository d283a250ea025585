"""Gradient descent: safe learning rates, and the loop that takes the steps.

`safe_schedule` chooses the learning rate from the curvature of the loss. `descend` takes the steps,
records the loss, and stops once the gradient is small. The update rules, with their formulas, are
in `core/source/stochastic.cpp`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.core.steps import Rule, Stepper

_PATIENCE = 10  # epochs without progress, after which a stochastic solver halves its rate
_FIRST_POINTS = 21  # the leading iterations whose coefficients and gradient are kept
_PATH_POINTS = 100  # a path has each of so many iterations, and then fewer and fewer
_LEAST_SHOWN = 5  # iterations of a run that diverges, if its loss stays finite so long

RULES: dict[str, Rule] = {"gd": "plain", "momentum": "momentum", "adam": "adam", "sgd": "plain"}


@dataclass(frozen=True)
class Curvature:
    """The curvature of the loss, and the distance to its minimum, in standardised units."""

    steepest: float  # the largest eigenvalue of the Hessian
    flattest: float  # the smallest eigenvalue that is not zero
    typical_row: float  # the mean of one row's curvature: the Hessian's trace
    steepest_row: float  # the largest curvature of any one row
    distance: float  # roughly how far the minimum is from zero
    spread: float  # what that distance would be if the target were centred


@dataclass(frozen=True)
class Schedule:
    """The learning rates of a descent. Step t has `rate / (1 + decay * max(t - hold, 0))`."""

    rate: float
    decay: float = 0.0
    hold: float = 0.0
    momentum: float = 0.9
    guard: float = 1e-8
    patience: int | None = None  # iterations without progress, after which the rate halves

    def apply_to(self, stepper: Stepper) -> None:
        """A step that makes a stepper follow this schedule."""
        for name in ("rate", "decay", "hold", "momentum", "guard"):
            setattr(stepper, name, getattr(self, name))


def safe_schedule(solver: str, curvature: Curvature, batch: int | None) -> Schedule:
    """The fastest schedule that cannot diverge, for batches of this size or for all the rows."""
    if solver == "adam":  # its steps have the size of the rate, in the target's units
        guard = 1e-8 * curvature.distance
        if batch is None:
            return Schedule(0.1 * curvature.distance, guard=guard, patience=50)
        return Schedule(
            0.05 * curvature.distance * min(1.0, math.sqrt(batch) / 8),
            guard=guard,
            patience=_PATIENCE,
        )
    if batch is None:
        # This momentum damps the flattest direction critically.
        momentum = (1 - math.sqrt(curvature.flattest / curvature.steepest)) ** 2
        return Schedule(1 / curvature.steepest, momentum=min(max(momentum, 0.1), 0.999))
    # No single row may overshoot. The decay, towards 2 / (flattest t), averages the noise away.
    rate = 1 / (
        curvature.steepest + max(2 * curvature.typical_row, curvature.steepest_row / 2) / batch
    )
    decay = rate * curvature.flattest / 2
    # The first steps, far from the minimum, are noisy; the rate holds until that has died away.
    hold = (1 + math.log(curvature.distance / curvature.spread)) / decay
    return Schedule(rate * (0.1 if solver == "momentum" else 1.0), decay, hold, patience=_PATIENCE)


def stable_limit(solver: str, curvature: Curvature, momentum: float) -> float:
    """The rate above which full-batch descent on a quadratic must diverge."""
    if solver == "adam":
        return math.inf
    return (2 * (1 + momentum) if solver == "momentum" else 2) / curvature.steepest


class Stopping(NamedTuple):
    """The rule for stopping a descent.

    Unless `early`, every iteration runs, and the tolerance only says whether the last converged.
    """

    tolerance: float
    most_iterations: int
    early: bool


class Evaluation(NamedTuple):
    """The loss and its gradient at one set of coefficients."""

    loss: float  # as reported: without the penalty
    gradient: Array  # of the loss with the penalty
    unit: float  # the size of a residual, against which the gradient is judged


class Point(NamedTuple):
    """The coefficients and the gradient at one iteration."""

    iteration: int
    w: Array
    gradient: Array


@dataclass
class Trace:
    """The loss at the start and after each iteration, and how the run ended."""

    history: list[float] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)  # the first few, and the last
    path: list[Array] = field(default_factory=list)  # some iterations, of up to two slopes
    converged: bool = False
    diverged: bool = False


Advance = Callable[[Array], None]  # one iteration, given the gradient of all the rows


def descend(
    evaluate: Callable[[Array], Evaluation],
    advance: Advance,
    stepper: Stepper,
    schedule: Schedule,
    stopping: Stopping,
    watch: Callable[[int, float], None],
) -> Trace:
    """The trace of a descent, whose steps `advance` takes with `stepper`.

    It ends once the gradient is small, the loss diverges or the iterations run out. `watch` is told
    the loss at each iteration.
    """
    trace = Trace()
    best_loss = best_slope = math.inf
    waited = 0
    w = stepper.coefficients
    schedule.apply_to(stepper)
    for iteration in range(stopping.most_iterations + 1):
        loss, gradient, unit = evaluate(w)
        if iteration and not loss < 1e300:
            trace.diverged = True
            return trace
        trace.history.append(loss)
        if len(w) <= 3 and iteration % (1 + iteration // _PATH_POINTS) ** 2 == 0:
            trace.path.append(w.copy())
        trace.points[_FIRST_POINTS:] = [Point(iteration, w.copy(), gradient)]
        watch(iteration, loss)
        slope = float(np.abs(gradient).max())
        trace.diverged = not loss <= 1e12 * trace.history[0]
        trace.converged = slope <= stopping.tolerance * unit
        if (trace.diverged and iteration >= _LEAST_SHOWN) or (trace.converged and stopping.early):
            return trace
        waited = 0 if loss < best_loss or slope < best_slope else waited + 1
        best_loss = min(best_loss, loss)
        best_slope = min(best_slope, slope)
        if waited == schedule.patience:
            stepper.rate /= 2
            waited = 0
            best_loss = loss
            best_slope = slope
        if iteration < stopping.most_iterations:
            advance(gradient)
    return trace
