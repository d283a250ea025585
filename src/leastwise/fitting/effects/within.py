"""Weighted least squares within the effects: on what is left of each column once they explain it.

With D the dummies of the levels, the columns are Z = X - D A, where D'WD A = D'WX. No pass ever
holds Z. It takes each level's known share A off a block as it goes, and sums what is left by level.
One solve then says what more the effects explain, which corrects the summed products without
another pass. Repeating that refines the answer, and at new weights it is a Newton step.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.design.effects import Combination
from leastwise.fitting.accumulate import Working, accumulate
from leastwise.fitting.refinement import too_coarse
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.solve import Solver
from leastwise.numerics.arrays import EPSILON, Array, row_lengths
from leastwise.numerics.core.levels import sum_by_level, within_levels
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.factor import INPUT_ROUNDING
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.moments import Moments
from leastwise.numerics.solvers.effects.schur import Schur, Solved
from leastwise.numerics.solvers.solution import Penalty, Solution
from leastwise.numerics.system import Columns, System
from leastwise.passes.batches import Batch
from leastwise.passes.level_sums import Cells, LevelSums

_TOLERANCE = 1e-10  # of a column's size. The products' errors are its square.
_MOST_PASSES = 8

Local = Callable[[Batch, Array], Working]  # the working rows, from a batch and its eta less offsets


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

    def centred(self, sizes: Sequence[int]) -> State:
        """A state of equal eta, with the median of each later effect moved into the first."""
        shares = self.shares.copy()
        first, *others = np.split(shares[:, -1], np.cumsum(sizes)[:-1])
        for values in others:
            middle = np.median(values)
            values -= middle
            first += middle
        return replace(self, shares=shares)

    def within(self, x: Matrix) -> tuple[Array, Array]:
        """The columns z, with the effects' part of eta as one more, and eta itself."""
        assert x.members is not None
        pieces = tuple(x.rounded_pieces()) if x.is_dense else (x.dense(),)
        return within_levels(pieces, self.shift, x.members, self.shares, self.coef)

    def columns(self, x: Matrix) -> Array:
        """The columns z alone."""
        return self.within(x)[0][:, :-1]

    @property
    def combination(self) -> Combination:
        """The state's eta, as a combination of the columns as they are."""
        return Combination(self.shift, self.coef, self.effects)


class ByLevel(NamedTuple):
    """The sums D'W [Z, target], and the weight of each cell unless those are known."""

    sums: LevelSums
    cells: Cells | None

    def merge(self, other: ByLevel) -> ByLevel:
        """The sums of both sets of rows."""
        cells = self.cells and other.cells and self.cells.merge(other.cells)
        return ByLevel(self.sums.merge(other.sums), cells)


class WithinSums(NamedTuple):
    """The result of a pass: the Gram matrix of Z and the target, and their sums by level."""

    totals: Moments
    by_level: ByLevel


def _within_rows(state: State, local: Local, with_cells: bool, batch: Batch) -> Working:
    members = batch.x.members
    assert members is not None
    z, eta = state.within(batch.x)
    rows = local(batch, eta)
    z[:, -1] = rows.target
    by_code = sum_by_level(members.codes, len(members.levels), z, rows.weights)
    sums = LevelSums(len(state.shares), [(members.levels, by_code)])
    cells = None
    if with_cells:
        weights = np.broadcast_to(1.0, len(z)) if rows.weights is None else rows.weights
        cells = Cells([members.numbers().T], [weights[:, None]])
    return rows._replace(x=Matrix.of(z[:, :-1]), extra=ByLevel(sums, cells))


class Slopes(NamedTuple):
    """The way to solve for the slopes: the solver, and a mask of the terms that may have one."""

    solver: Solver
    among: Array
    held: bool = False  # whether they stay as they are, so that only the effects change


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
        """The state after this share of the step."""
        shares = self.start.shares.copy()
        coef = self.start.coef
        shares[:, -1] += share * self.change
        goal = self.solution.coef.hi
        return State(self.start.shift, goal if share == 1 else coef + share * (goal - coef), shares)


class Within:
    """The passes and the solves for one sample."""

    def __init__(self, sample: Sample) -> None:
        assert sample.design.effects is not None
        self.sample = sample
        self.sizes = sample.design.effects.sizes
        self.precise = sample.layout.precise
        self.hard = False  # whether the levels are so poorly linked that they need elimination
        self.cells = np.zeros((0, 0), np.int32)  # as `Schur` takes them, from the last pass
        self.unweighted: Schur | None = None  # their equations, if those had no weights

    def origin(self, eta: float = 0.0) -> State:
        """The state with no slopes, and this eta in every row."""
        shift = self.sample.layout.shift[:-1]
        shares = np.zeros((sum(self.sizes), len(shift) + 1))
        shares[: self.sizes[0], -1] = eta
        return State(shift, np.zeros(len(shift)), shares)

    def sum(self, state: State, local: Local, with_cells: bool = True) -> WithinSums:
        """The sums at a state, from one pass."""
        task = partial(_within_rows, state, local, with_cells)
        rows = self.sample.rows_for_iterating
        found = accumulate(rows, task, 0 * state.shift, self.precise, "Absorbing effects")
        return WithinSums(found.total(), found.extra)

    def equations(self, sums: WithinSums) -> Schur:
        """The normal equations D'WD a = D'Wz of the effects, for the working weights of a pass."""
        assert sums.by_level.cells is not None
        self.cells, weights = sums.by_level.cells.listed()
        self.cells -= np.cumsum([0, *self.sizes[:-1]], dtype=np.int32)[:, None]
        equations = Schur(self.cells, weights[:, 0], self.sizes, self.sample.rows.runner.map)
        moments = sums.totals
        self.unweighted = equations if moments.weight == moments.rows else None
        return equations

    def solve(
        self, state: State, sums: WithinSums, equations: Schur, slopes: Slopes, gain: float = 0.0
    ) -> Solve:
        """One solve. With a `gain`, the effects' residual need only fall by that factor."""
        moments = sums.totals
        squares = np.diag(moments.dense.hi)[:-1]
        goal = squares * _TOLERANCE**2
        if gain:
            goal[-1] *= 1e-6  # a few separated rows weigh next to nothing, and must still be seen
        found = equations.solve(sums.by_level.sums.whole(), goal, gain**2, self.hard)
        self.hard = found.hard
        system = self._system(moments, found)
        left = np.diag(system.gram.hi)
        whole = system.about(state.coef, 0.0)
        varies = (self._real(system) & (left > (4 * system.noise) ** 2))[:-1]
        solution = slopes.solver.exactly(whole, slopes.among & varies, state.coef)
        if slopes.held:
            solution = replace(solution, coef=Doubled(state.coef))
        step = solution.coef.hi - state.coef
        shares = state.shares + found.values
        shares[:, -1] = state.shares[:, -1] + found.values[:, :-1] @ state.coef
        moved = max(found.explained[-1, -1], 0.0) + system.explained(step)
        watched = np.append(slopes.among, True) & (squares > self._rounding(moments.weight))
        return Solve(
            start=State(state.shift, state.coef, shares),
            change=found.values[:, -1],
            system=whole,
            solution=solution,
            varies=varies,
            residual_squares=system.residual_squares(step),
            length=float(np.sqrt(moved / moments.weight)),
            cancelled=float(np.max((squares / np.maximum(left, 1e-300))[watched], initial=1.0)),
            converged=found.converged,
        )

    def settle(
        self, state: State, local: Local, slopes: Slopes, last: Solve | None = None
    ) -> Solve:
        """The last of several passes and solves at fixed weights, when another adds no digit."""
        equations = None
        for _ in range(_MOST_PASSES):
            if last is not None:
                if not last.converged or _is_settled(last, slopes.solver.penalty):
                    break
                self.precise = self.precise or last.cancelled < 2
                state = last.state()
            sums = self.sum(state, local, with_cells=equations is None)
            equations = equations or self.equations(sums)
            sums = sums._replace(by_level=sums.by_level._replace(cells=None))
            last = self.solve(state, sums, equations, slopes)
        assert last is not None
        return last

    def _rounding(self, weight: float) -> Array:
        """The squares that rounding alone can leave of a column that the effects explain."""
        return np.asarray(weight * (4 * INPUT_ROUNDING * self.sample.system.magnitude) ** 2)

    def _real(self, system: System) -> Array:
        return np.asarray(np.diag(system.gram.hi) > self._rounding(system.columns.weight))

    def _system(self, moments: Moments, found: Solved) -> System:
        before = moments.dense[:-1, :-1]
        weight = moments.weight
        gram = before - found.explained
        zeros = np.zeros(len(found.explained))
        spread = np.sqrt(np.maximum(np.diag(gram.hi), 0.0) / weight)
        columns = Columns(moments.rows, weight, False, zeros, Doubled(zeros), zeros, spread)
        noise = moments.noise * np.diag(before.hi) + 16 * EPSILON * np.abs(np.diag(found.explained))
        magnitude = 4 * self.sample.system.magnitude + 10 * _TOLERANCE / INPUT_ROUNDING * spread
        return System(columns, gram, np.sqrt(noise), moments.precise, magnitude)


def _is_settled(last: Solve, penalty: Penalty) -> bool:
    system = last.system
    solution = last.solution
    if system.precise:  # the correction is in float64, so it has to be slight
        return last.cancelled < 1 + 1e-9
    coarse = too_coarse(system.columns, solution.coef.hi, solution.error / 4)
    coarse = coarse and penalty.smoothing is None and not penalty.l1
    perfect = last.residual_squares < 2e9 * system.noise[-1] ** 2
    return last.cancelled < 100 and not (coarse or perfect or solution.dependencies)


def with_whole_error(raw: Columns, system: System, solution: Solution) -> Solution:
    """The solution with an error that counts the rounding of z too, in the `raw` columns' units."""
    columns = system.columns
    kept = solution.kept
    if solution.root is None or not kept.any():
        return solution
    reach = row_lengths(solution.root * columns.scale[:, None]).max() * np.sqrt(columns.weight)
    weights = np.append(solution.coef.hi, 1.0)
    rounded = 4 * EPSILON * np.linalg.norm(weights * np.append(raw.spread[:-1], 0.0))
    size = np.linalg.norm(weights * columns.spread)
    error = solution.error + reach * (rounded + size * (4 * EPSILON + reach * 1e-16))
    return replace(solution, error=float(error * (raw.scale / columns.scale)[kept].max()))
