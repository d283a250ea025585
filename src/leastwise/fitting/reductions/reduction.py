"""The base of every reduction, and the points and steps that pass between it and the loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from leastwise.design.design import Design
from leastwise.design.spec.model_spec import PenaltySpec, SolverSpec
from leastwise.families import Family
from leastwise.families.properties import Property
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.identification.separation import Directions, Suspects
from leastwise.fitting.optimum import Optimum, Separation
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.sample.planner import Needs
from leastwise.fitting.solve import Solver
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers.solution import Path, Penalty, Problem, Solution
from leastwise.passes.dataset import Dataset
from leastwise.passes.model_frame import ModelFrame

USUAL_STEPS = 7  # a fit that needs more may be separated


class Point(NamedTuple):
    """All of a model's coefficients, with the deviance and the sums of a pass at them."""

    state: Any  # the coefficients, in whatever form the reduction keeps them
    deviance: float
    sums: Any


@dataclass(frozen=True)
class Step:
    """A Newton step: the minimum of the quadratic that matches the objective at a point."""

    solution: Solution
    problem: Problem  # the reduced problem that it solves
    length: float  # the root mean square change of eta
    state: Callable[[float], Any]  # the coefficients after a share of the step
    gain: float = (
        np.inf
    )  # the fall in deviance that the quadratic promises, if the reduction needs it
    details: Any = None  # for the reduction's own use


@dataclass(frozen=True)
class Run:
    """The point at which the loop stopped, with the step from there."""

    family: Family
    solver: Solver
    point: Point
    step: Step
    iterations: int
    converged: bool
    history: list[float]  # the mean loss at each point
    separation: Separation | None

    @property
    def solution(self) -> Solution:
        """The end of the last step, which has converged only if both the run and its solve did."""
        solution = self.step.solution
        return replace(solution, converged=self.converged and solution.converged)


class Reduction(ABC):
    """The part of a Newton step that depends on what a model has besides its slopes.

    A reduction accumulates the sums at a point, eliminates those other parameters from them, has
    the slopes solved for, and recovers the other parameters from the slopes.
    """

    # Root mean square changes of eta. A step this short counts as none: in a fit, and on a path of
    # penalties, where it leaves an error of about its square.
    tolerance = 1e-9
    path_tolerance = 1e-3
    close = 1e-6  # a step this short may gain less than the deviance's rounding
    # Whether it sees to the digits of its first sums too. If not, `fitting.precision` does.
    chooses_precision: ClassVar[bool] = False
    # Whether `unseen` finds every direction. If not, it proposes the one that the steps take.
    finds_every_direction: ClassVar[bool] = True

    def __init__(self, sample: Sample, family: Family, penalty: PenaltySpec) -> None:
        self.sample = sample
        self.among = sample.columns.usable  # a mask of the terms that may have a slope
        self.precise = False  # whether the passes sum in double-double

    @property
    def rows(self) -> Dataset:
        return self.sample.rows_for_iterating

    # Before any row is summed.

    @classmethod
    def needs(cls, family: Family, penalty: PenaltySpec, solver: SolverSpec) -> Needs:
        """The demands on the layout of the matrix."""
        has_bounds = bool(penalty.bounds) and not solver.minimum_norm
        only_on_gram = solver.name != "auto" or not family.has(Property.PLAIN_MATRIX)
        return Needs(
            gram=only_on_gram or has_bounds or solver.sandwich or solver.continuable,
            centred_powers=solver.by_cholesky and not (penalty.present or penalty.bounds),
            precision=solver.continuable,
            forecast_precision=family.quadratic and not penalty.present,
        )

    @classmethod  # noqa: B027
    def check_size(
        cls, frame: ModelFrame, design: Design, penalty: PenaltySpec, needs: Needs
    ) -> None:
        """A check of any limits of the reduction's own, from widths and counts alone."""

    # The steps.

    @abstractmethod
    def origin(self, family: Family, solver: Solver) -> tuple[Point, bool]:
        """A point with no slopes, and whether it is known to be the best such point."""

    def start(self, family: Family, solver: Solver, near: LinearPredictor | None) -> Point:
        """The first point of a fit. `near` may be known to lie near the minimum."""
        return self.origin(family, solver)[0]

    @abstractmethod
    def accumulate(self, family: Family, state: Any) -> Point:
        """The point with these coefficients, from one pass."""

    @abstractmethod
    def step(self, family: Family, point: Point, solver: Solver, last_length: float) -> Step:
        """The step from a point. After a long step, this one need not be exact."""

    @abstractmethod
    def predictor(self, state: Any) -> LinearPredictor:
        """The linear predictor that these coefficients give."""

    def penalty_at(self, state: Any, penalty: Penalty) -> float:
        """The value of the penalty at these coefficients."""
        return penalty.value(state.coef)

    def pull(self, family: Family, point: Point, solver: Solver) -> Array:
        """The size of each slope's score at a point that has no slopes."""
        step = self.step(family, point, solver.unpenalised, 0.0)
        return np.abs(step.problem.xty) * step.problem.columns.usable

    # Separation.

    @abstractmethod
    def may_run_away(self, family: Family, step: Step, solver: Solver, steps: int) -> bool:
        """Whether the steps so far are a sign of separation, which is worth passes to prove."""

    @abstractmethod
    def unseen(self, suspects: Suspects, free: Array, move: LinearPredictor) -> Directions | None:
        """Directions that change no margin but the suspects'. None if every row is suspect.

        They use only the terms that `free` masks. `move` is that of the last few steps.
        """

    def drop_rows(self, family: Family, separation: Separation) -> bool:
        """Whether the separated rows could be dropped, so that the loop should start again."""
        return False

    # The result.

    @abstractmethod
    def optimum(self, run: Run) -> Optimum:
        """The result of the loop."""

    def with_effects(self, path: Path, effects: list[Array | None]) -> Path:
        """The path, with the values of any absorbed effects at each of its fits."""
        return path

    def least_squares(self, family: Family, solver: Solver) -> Optimum:
        """The fit of a squared error, for which one step is exact."""
        raise NotImplementedError

    def least_squares_path(self, solvers: list[Solver]) -> Path:
        """The fits of a squared error under penalties that weaken, from one set of sums."""
        raise NotImplementedError
