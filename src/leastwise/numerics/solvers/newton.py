"""Newton's method with step-halving, for any convex function.

The method knows nothing of rows or penalties. An `Objective` says what a point is worth and where
its quadratic approximation is least. Each iteration goes there or, if that is worse, part of the
way. `fitting.loop` has the objective of a model.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

Point = TypeVar("Point")
Move = TypeVar("Move")

MOST_STEPS = 200
_MOST_HALVINGS = 40


@dataclass(frozen=True)
class Step(Generic[Move]):
    """A full Newton step, and how far from the minimum it shows its start to be."""

    move: Move
    distance: float  # in the units of the tolerance
    # So close that the approximation is exact but for rounding, which could hide the gain.
    close: bool = False


@dataclass(frozen=True)
class Run(Generic[Point, Move]):
    """The point at which the method stopped, with the step from there that it did not take."""

    point: Point
    step: Step[Move]
    iterations: int
    converged: bool


class Objective(ABC, Generic[Point, Move]):
    """A convex function to minimise."""

    @abstractmethod
    def value(self, point: Point) -> float:
        """The function at a point; infinite where the point is not allowed."""

    @abstractmethod
    def step(self, point: Point) -> Step[Move]:
        """The step to the minimum of the quadratic approximation at this point."""

    @abstractmethod
    def moved(self, point: Point, move: Move, share: float) -> Point:
        """The point after this share of a move."""

    def runs_away(self, point: Point, step: Step[Move]) -> bool:
        """Whether the minimum is now known to lie at infinity."""
        return False

    def arrived(self, iteration: int, point: Point) -> None:
        """A notice of each point that the method accepts."""


def minimise(
    objective: Objective[Point, Move], start: Point, tolerance: float, most_steps: int = MOST_STEPS
) -> Run[Point, Move]:
    """The steps from `start`, until the distance that is left is within the tolerance."""
    point = start
    last_distance = math.inf
    for iteration in range(1, most_steps + 1):
        step = objective.step(point)
        # Close to the minimum, distances shrink quadratically; once they do not, rounding is left.
        stalled = step.close and step.distance > last_distance / 2
        if step.distance <= tolerance or stalled:
            return Run(point, step, iteration, converged=True)
        if objective.runs_away(point, step) or (better := _halve(objective, point, step)) is None:
            break
        point = better
        last_distance = step.distance
        objective.arrived(iteration, point)
    return Run(point, step, iteration, converged=False)


def _halve(objective: Objective[Point, Move], point: Point, step: Step[Move]) -> Point | None:
    """The first of the whole step, half of it, a quarter, ... that is no worse."""
    ceiling = objective.value(point) + 1e-11 * abs(objective.value(point))
    for halvings in range(_MOST_HALVINGS):
        there = objective.moved(point, step.move, 0.5**halvings)
        if step.close or objective.value(there) <= ceiling:
            return there
    return None
