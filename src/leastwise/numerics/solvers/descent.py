"""The loop of every gradient solver: step, record the loss, stop on the gradient.

The update rules of gradient descent, as pure functions of numbers or of arrays.

Each takes the gradient g, its own two memories m and v, the step's number t from 1, the rate, a
momentum b and a small guard, and returns the amount to subtract from w and its new memories.

Learning rates that are safe for the data at hand.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array

Update = tuple[Any, Any, Any]
Rule = Callable[[Any, Any, Any, int, float, float, float], Update]


def plain(g: Any, m: Any, v: Any, t: int, rate: float, b: float, guard: float) -> Update:
    """w <- w - rate g"""
    return rate * g, m, v


def momentum(g: Any, m: Any, v: Any, t: int, rate: float, b: float, guard: float) -> Update:
    """m <- b m + g;  w <- w - rate m  (Polyak's heavy ball)"""
    m = b * m + g
    return rate * m, m, v


def adam(g: Any, m: Any, v: Any, t: int, rate: float, b: float, guard: float) -> Update:
    """m <- b m + (1 - b) g;  v <- 0.999 v + 0.001 g^2;
    w <- w - rate m / (1 - b^t) / (sqrt(v / (1 - 0.999^t)) + guard)  (Kingma and Ba)
    """
    m = b * m + (1 - b) * g
    v = 0.999 * v + 0.001 * g * g
    return rate / (1 - b ** float(t)) * m / ((v / (1 - 0.999 ** float(t))) ** 0.5 + guard), m, v


RULES: dict[str, Rule] = {"gd": plain, "momentum": momentum, "adam": adam, "sgd": plain}


_PATIENCE = 10  # epochs


@dataclass(frozen=True)
class Curvature:
    """What bounds the loss's curvature in standardised units."""

    steepest: float  # the largest eigenvalue of the Hessian
    flattest: float  # the smallest that is not zero
    typical_row: float  # the mean of one row's curvature: the Hessian's trace
    steepest_row: float
    distance: float  # roughly how far the minimum is from zero
    spread: float  # the same, were the target centred


@dataclass(frozen=True)
class Schedule:
    """Step t has the rate `rate / (1 + decay * max(t - hold, 0))`."""

    rate: float
    decay: float = 0.0
    hold: float = 0.0
    momentum: float = 0.9
    guard: float = 1e-8
    patience: int | None = None  # iterations without progress, after which the rate halves

    def halved(self) -> "Schedule":
        """The same at half the rate."""
        return replace(self, rate=self.rate / 2)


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


_FIRST_POINTS = 21


class Stopping(NamedTuple):
    """When to stop. Unless `early`, every iteration runs, and the tolerance only judges the end."""

    tolerance: float
    most_iterations: int
    early: bool


class Evaluation(NamedTuple):
    """The loss function at one point."""

    loss: float  # as reported: without the penalty
    gradient: Array  # with it
    unit: float  # the size of a residual, against which the gradient is judged


@dataclass
class State:
    """The standardised coefficients, intercept last, and the rule's memories."""

    w: Array
    first: Array
    second: Array
    steps: int = 0

    @classmethod
    def zero(cls, size: int) -> "State":
        """Where every descent starts."""
        return cls(np.zeros(size), np.zeros(size), np.zeros(size))


class Point(NamedTuple):
    """Where an iteration stood."""

    iteration: int
    w: Array
    gradient: Array


@dataclass
class Trace:
    """The loss at the start and after each iteration, and how the run ended."""

    history: list[float] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)  # the first few, and the last
    converged: bool = False
    diverged: bool = False


Advance = Callable[[State, Array, Schedule], None]


def full_batch(rule: Rule) -> Advance:
    """One step of the rule for each iteration, on the gradient of all the rows."""

    def advance(state: State, gradient: Array, plan: Schedule) -> None:
        state.steps += 1
        change, state.first, state.second = rule(
            gradient, state.first, state.second, state.steps, plan.rate, plan.momentum, plan.guard
        )
        state.w -= change

    return advance


def descend(
    evaluate: Callable[[Array], Evaluation],
    advance: Advance,
    state: State,
    schedule: Schedule,
    stopping: Stopping,
    watch: Callable[[int, float], None],
) -> Trace:
    """Advance `state` in place until the gradient is small, the loss explodes, or time is up."""
    trace = Trace()
    best_loss = best_slope = math.inf
    waited = 0
    for iteration in range(stopping.most_iterations + 1):
        loss, gradient, unit = evaluate(state.w)
        trace.history.append(loss)
        trace.points[_FIRST_POINTS:] = [Point(iteration, state.w.copy(), gradient)]
        watch(iteration, loss)
        slope = float(np.abs(gradient).max())
        trace.diverged = not loss <= 1e12 * trace.history[0]
        trace.converged = slope <= stopping.tolerance * unit
        if trace.diverged or (trace.converged and stopping.early):
            return trace
        waited = 0 if loss < best_loss or slope < best_slope else waited + 1
        best_loss, best_slope = min(best_loss, loss), min(best_slope, slope)
        if waited == schedule.patience:
            schedule, waited, best_loss, best_slope = schedule.halved(), 0, loss, slope
        if iteration < stopping.most_iterations:
            advance(state, gradient, schedule)
    return trace
