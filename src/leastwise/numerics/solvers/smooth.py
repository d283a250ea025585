"""The minimum of a smooth function of a few numbers, freely or along some directions alone."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers import newton


class Local(NamedTuple):
    """A function near a point. Where `hessian` only approximates it, convergence is linear."""

    at: Array
    value: float
    gradient: Array
    hessian: Array


Smooth: TypeAlias = Callable[[Array], Local]


class _Search(newton.Objective[Local, Array]):
    def __init__(self, function: Smooth, directions: Array, longest: float) -> None:
        self.function = function
        self.directions = directions
        self.longest = longest

    def value(self, point: Local) -> float:
        return point.value

    def step(self, point: Local) -> newton.Step[Array]:
        along = self.directions
        move = -along @ np.linalg.solve(along.T @ point.hessian @ along, along.T @ point.gradient)
        length = float(np.linalg.norm(move)) / self.longest
        return newton.Step(move / max(length, 1.0), length, close=length < 1e-11)

    def moved(self, point: Local, move: Array, share: float) -> Local:
        return self.function(point.at + share * move)


def minimise(
    function: Smooth,
    start: Array,
    longest: float,
    tolerance: float,
    directions: Array | None = None,
    most_steps: int = newton.MOST_STEPS,
) -> newton.Run[Local, Array]:
    """Newton's steps from `start`. None is longer than `longest`; `tolerance` is a share of it."""
    search = _Search(function, np.eye(len(start)) if directions is None else directions, longest)
    return newton.minimise(search, function(start), tolerance, most_steps)
