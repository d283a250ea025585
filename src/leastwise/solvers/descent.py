"""The loop of every gradient solver: step, record the loss, stop on the gradient."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.solvers.rules import Rule
from leastwise.solvers.schedule import Schedule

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
