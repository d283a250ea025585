"""Weighted least squares within the effects: on what is left of each column once they explain it.

No pass ever holds those columns. It takes each level's known share off a block as it goes, and
sums what is left by level. One solve then says what more the effects explain, which corrects the
summed products without another pass. Repeating that refines the answer, and at new weights it is
a Newton step.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.design.effects import Combination
from leastwise.fitting.refinement import too_coarse
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.numerics.arrays import EPSILON, Array, row_lengths
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.factor import INPUT_ROUNDING
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.solvers import cholesky
from leastwise.numerics.solvers.effects.schur import Schur, Solved
from leastwise.numerics.solvers.solution import Penalty, Solution
from leastwise.numerics.system import Columns, System
from leastwise.passes.batches import Batch
from leastwise.passes.level_sums import Cells, LevelSums

_TOLERANCE = 1e-10  # of a column's size. The products' errors are its square.
_MOST_PASSES = 8

# From a batch and its eta: the summed deviance, and each row's residual and weight.
Working = Callable[[Batch, Array], tuple[float, Array, Array | None]]


@dataclass(frozen=True)
class State:
    """eta = z @ coef + D shares[:, -1], where z = x - shift - D shares[:, :-1]."""

    shift: Array
    coef: Array
    shares: Array  # a row for each level

    @property
    def effects(self) -> Array:
        """Each level's value beside (x - shift) @ coef."""
        return np.asarray(self.shares[:, -1] - self.shares[:, :-1] @ self.coef)

    def within(self, x: Matrix) -> Array:
        """z, and in one more column the effects' part of eta."""
        assert x.members is not None
        z: Array = x.members.dummies() @ self.shares.take(x.members.levels, axis=0)
        tiles = x.tiles(self.shift) if x.is_dense else [(slice(None), x.dense() - self.shift)]
        for rows, tile in tiles:
            np.subtract(tile, z[rows, :-1], out=z[rows, :-1])
        return z

    @property
    def combination(self) -> Combination:
        """The same eta, of the columns as they are."""
        return Combination(self.shift, self.coef, self.effects)


class Sums(NamedTuple):
    """What a pass adds up, of z and the residual."""

    deviance: float
    moments: Moments
    by_level: LevelSums
    cells: Cells | None  # with their weights; None where those are known

    def merge(self, other: Sums) -> Sums:
        """The sums of both sets of rows."""
        return Sums(
            self.deviance + other.deviance,
            self.moments.merge(other.moments),
            self.by_level.merge(other.by_level),
            self.cells and other.cells and self.cells.merge(other.cells),
        )


def _sum(state: State, working: Working, precise: bool, with_cells: bool, batch: Batch) -> Sums:
    members, z = batch.x.members, state.within(batch.x)
    assert members is not None
    deviance, residual, weights = working(batch, z @ np.append(state.coef, 1.0))
    z[:, -1] = residual
    moments = summarise(Matrix.of(z[:, :-1]), residual, weights, np.zeros(z.shape[1]), precise)
    by_level = LevelSums(len(state.shares), [(members.levels, members.dummies(weights).T @ z)])
    if not with_cells:
        return Sums(deviance, moments, by_level, None)
    own = np.broadcast_to(1.0, len(z)) if weights is None else weights
    return Sums(deviance, moments, by_level, Cells([members.numbers().T], [own[:, None]]))


@dataclass(frozen=True)
class Solve:
    """One least-squares solve: from `start`, to the slopes of `solution`."""

    start: State  # with the shares that the solve found for the terms
    change: Array  # of the effects
    system: System  # whose solution is the slopes themselves
    solution: Solution
    varies: Array  # a mask of the terms of which the effects leave anything
    residual_squares: float
    length: float  # the root mean square change of eta
    cancelled: float  # the most that any column's squares shrank, as a factor
    converged: bool

    def state(self, share: float = 1.0) -> State:
        """After this share of the step."""
        shares, coef = self.start.shares.copy(), self.start.coef
        shares[:, -1] += share * self.change
        goal = self.solution.coef.hi
        return State(self.start.shift, goal if share == 1 else coef + share * (goal - coef), shares)


class Within:
    """The passes and solves for one sample. `among` masks the terms that may have a slope."""

    def __init__(self, sample: Sample, among: Array, smoothing: Array | None = None) -> None:
        assert sample.design.effects is not None
        self.sample, self.among, self.sizes = sample, among, sample.design.effects.sizes
        self.smoothing = smoothing
        self.precise, self.hard = sample.layout.precise, False
        self.cells = np.zeros((0, 0), np.int32)  # as `Schur` takes them, from the last pass
        self.unweighted: Schur | None = None  # their equations, if those had no weights
        self.holds_slopes = False

    def holding_slopes(self, kept: Array) -> Within:
        """A copy of these passes, with solves that change only the effects.

        `kept` masks the slopes.
        """
        held = copy(self)
        held.among = kept
        held.holds_slopes = True
        return held

    def origin(self, eta: float = 0.0) -> State:
        """No slopes, and this eta in every row."""
        shift = self.sample.layout.shift[:-1]
        shares = np.zeros((sum(self.sizes), len(shift) + 1))
        shares[: self.sizes[0], -1] = eta
        return State(shift, np.zeros(len(shift)), shares)

    def sum(self, state: State, working: Working, with_cells: bool = True) -> Sums:
        """One pass."""
        task = partial(_sum, state, working, self.precise, with_cells)
        return self.sample.rows_for_iterating.reduce(task, Sums.merge, "Absorbing effects")

    def equations(self, sums: Sums) -> Schur:
        """Those of the effects, at the weights of a pass."""
        assert sums.cells is not None
        self.cells, weights = sums.cells.listed()
        self.cells -= np.cumsum([0, *self.sizes[:-1]], dtype=np.int32)[:, None]
        equations = Schur(self.cells, weights[:, 0], self.sizes, self.sample.rows.runner.map)
        self.unweighted = equations if sums.moments.weight == sums.moments.rows else None
        return equations

    def solve(self, state: State, sums: Sums, equations: Schur, gain: float = 0.0) -> Solve:
        """With a `gain`, the effects are solved for only until their residual falls to that."""
        squares = np.diag(sums.moments.dense.hi)[:-1]
        goal = squares * _TOLERANCE**2
        if gain:
            goal[-1] *= 1e-6  # a few separated rows weigh next to nothing, and must still be seen
        found = equations.solve(sums.by_level.whole(), goal, gain**2, self.hard)
        self.hard, system = found.hard, self._system(sums.moments, found)
        left, real = np.diag(system.gram.hi), self._real(system)
        whole = system.about(state.coef, 0.0)
        varies = (real & (left > (4 * system.noise) ** 2))[:-1]
        solution = cholesky.solve(
            whole, Penalty(whole.columns.scale, smoothing=self.smoothing), self.among & varies
        )
        if self.holds_slopes:
            solution = replace(solution, coef=Doubled(state.coef))
        step, shares = solution.coef.hi - state.coef, state.shares + found.values
        shares[:, -1] = state.shares[:, -1] + found.values[:, :-1] @ state.coef
        moved = max(found.explained[-1, -1], 0.0) + system.explained(step)
        watched = np.append(self.among, True) & (squares > self._rounding(sums.moments.weight))
        return Solve(
            start=State(state.shift, state.coef, shares),
            change=found.values[:, -1],
            system=whole,
            solution=solution,
            varies=varies,
            residual_squares=system.residual_squares(step),
            length=float(np.sqrt(moved / sums.moments.weight)),
            cancelled=float(np.max((squares / np.maximum(left, 1e-300))[watched], initial=1.0)),
            converged=found.converged,
        )

    def settle(self, state: State, working: Working, last: Solve | None = None) -> Solve:
        """Passes at fixed weights, until another would add no digit."""
        equations = None
        for _ in range(_MOST_PASSES):
            if last is not None:
                if not last.converged or self._is_settled(last):
                    break
                self.precise = self.precise or last.cancelled < 2
                state = last.state()
            sums = self.sum(state, working, with_cells=equations is None)
            equations = equations or self.equations(sums)
            sums = sums._replace(cells=None)
            last = self.solve(state, sums, equations)
        assert last is not None
        return last

    def _is_settled(self, last: Solve) -> bool:
        system, solution = last.system, last.solution
        if system.precise:  # the correction is in float64, so it has to be slight
            return last.cancelled < 1 + 1e-9
        coarse = too_coarse(system.columns, solution.coef.hi, solution.error / 4)
        coarse = coarse and self.smoothing is None
        perfect = last.residual_squares < 1e9 * system.noise[-1] ** 2
        return last.cancelled < 100 and not (coarse or perfect or solution.dependencies)

    def _rounding(self, weight: float) -> Array:
        """The squares that rounding alone can leave of a column that the effects explain."""
        return np.asarray(weight * (4 * INPUT_ROUNDING * self.sample.system.magnitude) ** 2)

    def _real(self, system: System) -> Array:
        return np.asarray(np.diag(system.gram.hi) > self._rounding(system.columns.weight))

    def _system(self, moments: Moments, found: Solved) -> System:
        before, weight = moments.dense[:-1, :-1], moments.weight
        gram, zeros = before - found.explained, np.zeros(len(found.explained))
        spread = np.sqrt(np.maximum(np.diag(gram.hi), 0.0) / weight)
        columns = Columns(moments.rows, weight, False, zeros, Doubled(zeros), zeros, spread)
        doubt = moments.noise * np.diag(before.hi) + 16 * EPSILON * np.abs(np.diag(found.explained))
        magnitude = 4 * self.sample.system.magnitude + 10 * _TOLERANCE / INPUT_ROUNDING * spread
        return System(columns, gram, np.sqrt(doubt), moments.precise, magnitude)


def with_whole_error(raw: Columns, system: System, solution: Solution) -> Solution:
    """With an error that counts z's own rounding and the solver's, in the `raw` columns' units."""
    columns, kept = system.columns, solution.kept
    if solution.root is None or not kept.any():
        return solution
    reach = row_lengths(solution.root * columns.scale[:, None]).max() * np.sqrt(columns.weight)
    weights = np.append(solution.coef.hi, 1.0)
    rounded = 4 * EPSILON * np.linalg.norm(weights * np.append(raw.spread[:-1], 0.0))
    size = np.linalg.norm(weights * columns.spread)
    error = solution.error + reach * (rounded + size * (4 * EPSILON + reach * 1e-16))
    return replace(solution, error=float(error * (raw.scale / columns.scale)[kept].max()))
