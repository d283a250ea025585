"""Newton's method for a generalised linear model with absorbed effects: a pass for each step."""

import math
from collections import deque
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.design.effects import Combination
from leastwise.design.spec.model_spec import SolverSpec
from leastwise.families import Family
from leastwise.fitting.effects.separation import Found, find_marker
from leastwise.fitting.effects.within import Solve, State, Sums, Within
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers import newton
from leastwise.passes.batches import Batch

_TOLERANCE = 1e-8  # for the root mean square change of eta. The last step is taken too.
_USUAL_STEPS, _WATCHED_STEPS = 7, 3


def at_eta(family: Family, batch: Batch, eta: Array) -> tuple[float, Array, Array]:
    """The deviance, and each row's residual and weight in a step's least-squares problem."""
    eta = eta if batch.x.offset is None else eta + batch.x.offset
    deviance, score, curvature = family.derivatives(eta, batch.y)
    if batch.weights is None:
        return float(deviance.sum()), score / curvature, curvature
    return float(deviance @ batch.weights), score / curvature, curvature * batch.weights


def tamed(steps: Array) -> Array:
    """Newton's steps for logistic effects. From d out in a flat tail, the plain step is exp(d)."""
    sizes = np.abs(steps)
    return np.asarray(np.sign(steps) * np.minimum(sizes, 1 + np.log(np.maximum(sizes, 1.0))))


def _at_first_guess(
    family: Family, mean: float, batch: Batch, eta: Array
) -> tuple[float, Array, Array]:
    """Each row starts from its own target, so that no effect starts far from its place."""
    guess = family.first_guess(batch.y, mean) - (0.0 if batch.x.offset is None else batch.x.offset)
    deviance, residual, weights = at_eta(family, batch, guess)
    return deviance, residual + guess - eta, weights


class _Point(NamedTuple):
    state: State
    sums: Sums


class Steps(newton.Objective[_Point, Solve]):
    """Half the deviance. After `run`, `found` marks the separated rows if there are any."""

    def __init__(self, family: Family, within: Within) -> None:
        self.family, self.within, self.working = family, within, partial(at_eta, family)
        self.found: Found | None = None
        self.history: list[float] = []
        self._recent: deque[Combination] = deque(maxlen=_WATCHED_STEPS + 1)
        self._last_length = 1.0

    def run(self, solver: SolverSpec, state: State | None = None) -> Solve:
        """The last step, which says how many there were and whether they converged."""
        within = self.within
        start = self._first_point() if state is None else self._at(state)
        self.arrived(0, start)
        run = newton.minimise(self, start, *solver.stopping(_TOLERANCE, newton.MOST_STEPS))
        last = run.step.move
        if self.found is None and run.iterations > _USUAL_STEPS:
            self._look_for_separation()
        if run.converged and self.found is None:
            last = within.settle(run.point.state, self.working, last)
        change = (last.solution.coef.hi - last.start.coef) * last.system.columns.scale
        left = float(np.abs(change).max(initial=0.0))
        solution = replace(
            last.solution,
            name="newton",
            error=last.solution.error + left * min(100 * last.length + 0.01, 1.0),
            converged=run.converged,
            iterations=run.iterations + 1,
            history=self.history,
        )
        return replace(last, solution=solution)

    def _first_point(self) -> _Point:
        within, mean = self.within, float(self.within.sample.columns.mean[-1])
        state = within.origin(self.family.link.eta(mean))
        sums = within.sum(state, partial(_at_first_guess, self.family, mean))
        start = self._at(within.solve(state, sums, within.equations(sums), 1e-2).state())
        return start if math.isfinite(start.sums.deviance) else self._at(state)

    def _at(self, state: State) -> _Point:
        return _Point(state, self.within.sum(state, self.working))

    def value(self, point: _Point) -> float:
        smoothing, coef = self.within.smoothing, point.state.coef
        penalty = 0.0 if smoothing is None else smoothing @ coef**2
        return (point.sums.deviance + penalty) / 2 if point.sums.moments.finite else math.inf

    def step(self, point: _Point) -> newton.Step[Solve]:
        """Far from the minimum, the effects need be solved for no better than the step is good."""
        equations, gain = self.within.equations(point.sums), min(self._last_length / 10, 1e-2)
        found = self.within.solve(*point, equations, gain)
        if found.length < 100 * _TOLERANCE:
            found = self.within.solve(*point, equations, 1e-12)
        if self.within.holds_slopes:  # which may have left a level far from its place
            found = replace(found, change=tamed(found.change))
        self._last_length = found.length
        return newton.Step(found, found.length, close=found.length < 1e-7)

    def moved(self, point: _Point, move: Solve, share: float) -> _Point:
        return self._at(move.state(share))

    def arrived(self, iteration: int, point: _Point) -> None:
        weight, state = self.within.sample.columns.weight, point.state
        self.history.append(point.sums.deviance * self.family.loss_per_deviance / weight)
        self._recent.append(state.combination)
        self.within.sample.rows.runner.monitor.descending(iteration, self.history[-1])

    def runs_away(self, point: _Point, step: newton.Step[Solve]) -> bool:
        steps = len(self.history) - _USUAL_STEPS - 1
        if steps >= 0 and steps % _WATCHED_STEPS == 0:
            self._look_for_separation()
        return self.found is not None

    def _look_for_separation(self) -> None:
        if self.within.holds_slopes:  # the free fit has dropped every separated row
            return
        self.found = find_marker(self.family, self.within, self._recent[0], self._recent[-1])
