"""The loop of every gradient solver: step, record the loss, stop on the gradient."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.solvers.rules import Rule
from leastwise.solvers.schedule import Schedule


class Reading(NamedTuple):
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
        return cls(np.zeros(size), np.zeros(size), np.zeros(size))


@dataclass
class Outcome:
    history: list[float] = field(default_factory=list)
    converged: bool = False
    diverged: bool = False


Advance = Callable[[State, Array, Schedule], None]


def full_batch(rule: Rule) -> Advance:
    def advance(state: State, gradient: Array, plan: Schedule) -> None:
        state.steps += 1
        change, state.first, state.second = rule(
            gradient, state.first, state.second, state.steps, plan.rate, plan.momentum, plan.guard
        )
        state.w -= change

    return advance


def descend(
    read: Callable[[Array], Reading],
    advance: Advance,
    state: State,
    schedule: Schedule,
    tolerance: float,
    stop_early: bool,
    most_iterations: int,
    watch: Callable[[int, float], None],
) -> Outcome:
    outcome = Outcome()
    best_loss = best_slope = math.inf
    waited = 0
    for iteration in range(most_iterations + 1):
        loss, gradient, unit = read(state.w)
        outcome.history.append(loss)
        watch(iteration, loss)
        slope = float(np.abs(gradient).max())
        outcome.diverged = not loss <= 1e12 * outcome.history[0]
        outcome.converged = slope <= tolerance * unit
        if outcome.diverged or (outcome.converged and stop_early):
            return outcome
        waited = 0 if loss < best_loss or slope < best_slope else waited + 1
        best_loss, best_slope = min(best_loss, loss), min(best_slope, slope)
        if waited == schedule.patience:
            schedule, waited, best_loss, best_slope = schedule.halved(), 0, loss, slope
        if iteration < most_iterations:
            advance(state, gradient, schedule)
    return outcome
