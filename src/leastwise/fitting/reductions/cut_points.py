"""The reduction of an ordinal model, whose J equations share their slopes.

Equation j is eta_j = a + d_j + x'b, with d_0 = 0. With u_ij the density of row i in equation j, a
change of `a` or of the slopes moves all the equations together, at the curvature c_i = sum_j u_ij.
So the usual pass, at the weights c, gives their Gram matrix, from which centring removes `a`. The
gaps d are then eliminated by their Schur complement:

    X'CX - F' A^-1 F,   where F_j = sum_i u_ij (x_i - mean), and A is the curvature of the gaps.

What is left is a least-squares problem in the slopes, which takes any penalty, smoothing or bounds.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from leastwise import limits
from leastwise.design.design import Design
from leastwise.design.spec.model_spec import PenaltySpec
from leastwise.families import Family
from leastwise.families.classes import check_classes
from leastwise.families.ordinal import Ordinal
from leastwise.fitting.accumulate import Working, accumulate
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.identification.separation import Directions, Suspects
from leastwise.fitting.loop import Loop
from leastwise.fitting.optimum import Information, Optimum
from leastwise.fitting.reductions.classes import class_weights, equations_length
from leastwise.fitting.reductions.intercept import Intercept
from leastwise.fitting.reductions.reduction import Point, Run, Step
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.sample.planner import Needs
from leastwise.fitting.solve import Solver
from leastwise.numerics.arrays import Array, inverse_root, positive_definite
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.factor import factorise
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch
from leastwise.passes.model_frame import ModelFrame


@dataclass(frozen=True)
class _Eliminated:
    """The slopes' problem, and what recovers the intercepts from a change of the slopes."""

    system: System  # whose solution is the next slopes
    means: Array  # of [x - shift, target], at the working weights
    gaps: Array  # J x G: the change of each intercept, for G gaps of unit, uncorrelated curvature
    factors: Array  # G x (p + 1): the products of those gaps with [X, target]

    def intercepts(self, change: Array) -> Array:
        """The change of each intercept that goes with this change of the slopes."""
        residual = np.append(-change, 1.0)
        return np.asarray(self.means @ residual + self.gaps @ (self.factors @ residual))

    def root(self, of_slopes: Array) -> Array:
        """A root of the inverse information, with the rows [1, x - shift] of each equation."""
        equations, gaps = self.gaps.shape
        with_slopes = -(self.means[:-1] + self.gaps @ self.factors[:, :-1]) @ of_slopes
        common = np.full((equations, 1), self.system.columns.weight**-0.5)
        slopes = np.pad(of_slopes, ((0, 0), (1 + gaps, 0)))
        intercepts = np.hstack([common, self.gaps, with_slopes])
        return np.vstack([each for row in intercepts for each in (row, slopes)])


class CutPoints(Intercept):
    """A point's state is a `LinearPredictor` with one vector of slopes, and J anchors."""

    def __init__(self, sample: Sample, family: Family, penalty: PenaltySpec) -> None:
        super().__init__(sample, family, penalty)
        assert isinstance(family, Ordinal)
        self._family = family
        self._class_weights = class_weights(family, sample)

    @classmethod
    def check_size(
        cls, frame: ModelFrame, design: Design, penalty: PenaltySpec, needs: Needs
    ) -> None:
        classes = design.target.classes or ()
        check_classes(design.target.name, classes, limits.ORDERED_CLASSES)
        size = 8 * len(classes) * (design.width + len(classes)) * (design.width + 1)
        subject = f"A model of {len(classes):,} classes and {design.width:,} terms"
        limits.COVARIANCE_BYTES.check(size, subject, "Use fewer terms, or join some classes.")

    @cached_property
    def _ties(self) -> Array:
        """A J x G matrix that moves the equations by the free gaps.

        A class that a fold lacks has no gap to estimate, so its equation moves with a neighbour's.
        """
        present = self._class_weights > 0
        count = max(int(present.sum()) - 1, 1)
        owners = np.clip(np.cumsum(present)[:-1] - 1, 0, count - 1)
        return np.asarray(np.eye(count)[owners, 1:])

    def predictor(self, state: LinearPredictor) -> LinearPredictor:
        return replace(state, coef=np.repeat(state.coef[:, None], np.size(state.anchor), axis=1))

    def origin(self, family: Family, solver: Solver) -> tuple[Point, bool]:
        anchors = self._family.null_intercepts(self._class_weights)
        if self.sample.design.offsets and (first := self.sample.rows.first()) is not None:
            assert first.x.offset is not None
            anchors = anchors - np.median(first.x.offset)
        point = self.accumulate(family, self._without_slopes(anchors))
        return point, not self.sample.design.offsets

    def start(self, family: Family, solver: Solver, near: LinearPredictor | None) -> Point:
        self._leave_out_redundant_terms(solver)
        if near is None:
            return self.origin(family, solver)[0]
        return self.accumulate(family, replace(near, coef=near.coef[:, 0]))

    def accumulate(self, family: Family, state: LinearPredictor) -> Point:
        if not np.all(np.diff(state.anchor) < 0):  # a step has taken cut points past each other
            return Point(state, math.inf, None)
        local = partial(_step_rows, self._family, state)
        found = accumulate(self.rows, local, state.shift, self.precise, "Newton step")
        sums = found.total()
        return Point(state, sums.deviance, (sums, found.extra))

    def _eliminated(self, point: Point) -> _Eliminated:
        moments, by_equation = point.sums
        system = System.of(moments, intercept=True)
        means = system.columns.offset.hi
        density, gap_curvature = by_equation[:, :2].T
        differences = np.diff(np.eye(len(density)), axis=0)
        curvature = np.diag(density) + differences.T * gap_curvature[:-1] @ differences
        gaps = (
            self._ties - density @ self._ties / density.sum()
        )  # each leaves the mean eta as it is
        if gaps.size:
            gaps = gaps @ inverse_root(positive_definite(gaps.T @ curvature @ gaps))
        factors = gaps.T @ (by_equation[:, 2:] - np.outer(density, means))
        reduced = system.less_products(factors)
        reduced.gram[-1, -1] = system.gram[-1, -1]  # it only sets a scale, and must stay positive
        return _Eliminated(reduced.about(point.state.coef, 0.0), means, gaps, factors)

    def step(self, family: Family, point: Point, solver: Solver, last_length: float) -> Step:
        here: LinearPredictor = point.state
        found = self._eliminated(point)
        solution = solver(found.system, self.among, here.coef)
        if self._needs_precision(found.system, solution, solver):
            self.precise = True
            return self.step(family, self.accumulate(family, here), solver, last_length)
        change = solution.coef.hi - here.coef
        move = LinearPredictor(here.shift, change, found.intercepts(change))
        goal = self.predictor(
            replace(here, coef=solution.coef.hi, anchor=here.anchor + move.anchor)
        )
        solution = replace(solution, coef=Doubled(goal.coef), anchor=Doubled(goal.anchor))
        length = equations_length(self.sample, self.predictor(move))
        common = found.system.columns.weight * found.means[-1] ** 2
        gain = found.system.explained(change) + np.sum(found.factors[:, -1] ** 2) + common
        return Step(solution, found.system, length, partial(here.plus, move), gain, move)

    def pull(self, family: Family, point: Point, solver: Solver) -> Array:
        return np.asarray(np.abs(self._eliminated(point).system.xty) * self.among)

    def may_run_away(self, family: Family, step: Step, solver: Solver, steps: int) -> bool:
        columns = self.sample.columns
        gains_nothing = step.gain * columns.rows / columns.weight < 1e-8
        return gains_nothing and step.length >= self.close and not solver.penalty.shrinks

    def unseen(self, suspects: Suspects, free: Array, move: LinearPredictor) -> Directions:
        """The null space of the Gram matrix of the margins that are not suspect."""
        columns = self.sample.columns
        basis = columns.basis(factorise(self.sample.system, among=free).root)[:, 1:]
        local = partial(_margin_rows, suspects)
        found = accumulate(self.rows, local, move.shift, True, "Checking for separation")
        unit = columns.weight**-0.5
        counts = found.extra[:, 0]
        cross = found.extra @ basis * unit
        slopes = found.total().in_basis(basis)
        gram = np.block([[np.diag(counts) * unit**2, cross], [cross.T, slopes]])
        equations = len(counts)
        to_terms = np.zeros((equations, len(basis), len(gram)))
        to_terms[:, :, equations:] = basis
        to_terms[:, 0, :equations] = np.eye(equations) * unit
        return Directions.in_null_space(gram, to_terms / unit, move)

    def optimum(self, run: Run) -> Optimum:
        found = self._eliminated(run.point)
        root = run.step.solution.root
        return replace(
            super().optimum(run),
            information=lambda _: None if root is None else Information(found.root(root)),
            null_anchor=partial(self._null_anchor, run.solver),
        )

    def _null_anchor(self, solver: Solver) -> Array:
        if not self.sample.design.offsets:
            return self._family.null_intercepts(self._class_weights)
        return np.asarray(Loop(self._family, self, solver).null_point().state.anchor)


def _step_rows(family: Ordinal, state: LinearPredictor, batch: Batch) -> Working:
    """The working rows, with these sums for each equation: u, the gap's curvature, u x, score."""
    eta = replace(state, anchor=0.0)(batch.x)[:, None] + state.anchor
    weights = batch.weights_or_ones
    score, density, gap_curvature = family.cut_derivatives(eta, batch.y)
    curvature = density.sum(axis=1)
    # A row's gap adds opposite scores to two equations, so they cancel in its total.
    target = score.sum(axis=1) / curvature
    products = density.T @ batch.x.scaled_rows(state.shift, weights)
    gaps = np.append(weights @ gap_curvature, 0.0)
    extra = np.column_stack([products[:, 0], gaps, products[:, 1:], weights @ score])
    deviance = family.deviance(eta, batch.y) * weights
    return Working(batch.x, target, curvature * weights, deviance, extra)


def _margin_rows(suspects: Suspects, batch: Batch) -> Working:
    """Rows weighted by their margins that are not suspect, and each equation's sums of those."""
    outcomes = suspects.family.outcomes(batch.y)
    above, below = ~suspects(batch).T
    counts = outcomes[:, 1:] * above[:, None] + outcomes[:, :-1] * below[:, None]
    weights = batch.weights_or_ones
    extra = counts.T @ batch.x.scaled_rows(suspects.now.shift, weights)
    return Working(batch.x, batch.y, np.maximum(counts.sum(axis=1) * weights, 1e-200), None, extra)
