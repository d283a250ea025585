"""Multinomial logistic regression by Newton's method, at one pass a step.

The Hessian has a block for each pair of classes a and b: the summary of the rows, weighted by
P(a) P(b). A penalty sees a coefficient for every class, as in glmnet, so that it does not depend on
which class is the reference. What is reported is each class less the first.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from leastwise import limits
from leastwise.design.design import Design
from leastwise.errors import UsageError, quoted
from leastwise.estimation.estimate import LinearPredictor
from leastwise.estimation.method import Method
from leastwise.estimation.model_matrix import Sample
from leastwise.estimation.optimum import Optimum, Separation
from leastwise.estimation.planner import Needs
from leastwise.estimation.whitening import Whitening
from leastwise.families import Family
from leastwise.families.links import log_probabilities
from leastwise.numerics.arrays import Array, inverse_root
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.operator import Operator
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch
from leastwise.passes.model_frame import ModelFrame
from leastwise.solvers import least_squares, multinomial, newton
from leastwise.solvers.solution import Path, Penalty, Solution

_TOLERANCE, _PATH_TOLERANCE = 1e-9, 1e-3  # as for the other families
# Past these, a penalised fit works on the matrix itself, and never forms the Hessian.
_HESSIAN_CLASSES, _HESSIAN_SIZE = 12, 1500
_CERTAIN_MARGIN = 14.0
_MILD_INFLATION = 1e4  # up to this, float64 sums leave the standard errors 8 digits


class _Sums(NamedTuple):
    loss: float
    gradient: Array  # classes by [1, x - shift]
    pairs: list[Moments]

    def merge(self, other: "_Sums") -> "_Sums":
        pairs = list(map(Moments.merge, self.pairs, other.pairs))
        return _Sums(self.loss + other.loss, self.gradient + other.gradient, pairs)


def _sum_pairs(products: Array, shift: Array, precise: bool, batch: Batch) -> list[Moments]:
    zeros, shift = np.zeros(batch.x.rows), np.append(shift, 0.0)
    return [
        summarise(batch.x, zeros, np.maximum(each, 1e-200), shift, precise) for each in products
    ]


def _sum_step(family: Family, predictor: LinearPredictor, precise: bool, batch: Batch) -> _Sums:
    logs, weights = log_probabilities(predictor(batch.x)), batch.weights_or_ones
    products = np.array([a * b * weights for a, b in combinations(np.exp(logs).T, 2)])
    loss = -float(weights @ logs[family.outcomes(batch.y) > 0])
    pairs = _sum_pairs(products, predictor.shift, precise, batch)
    return _Sums(loss, _gradient(family, logs, predictor.shift, batch), pairs)


def _gradient(family: Family, logs: Array, shift: Array, batch: Batch) -> Array:
    misses = np.where(family.outcomes(batch.y) > 0, np.expm1(logs), np.exp(logs))
    return np.array([batch.x.sums_with(each, shift) for each in misses.T * batch.weights_or_ones])


class _Point(NamedTuple):
    w: Array  # classes by the columns of the basis
    loss: float
    gradient: Array
    hessian: Array


class _LogLoss(newton.Objective[_Point, Array]):
    """Class k scores [1, x - shift] @ basis @ w[k]. Without a penalty, w[0] stays zero."""

    def __init__(self, family: Family, sample: Sample, penalty: Penalty) -> None:
        self.family, self.sample, self.penalty = family, sample, penalty
        columns, self.classes = sample.columns, len(sample.design.target.classes or ())
        self.precise = False
        self.separation: Separation | None = None
        self.basis = columns.basis(np.eye(columns.width)[:, columns.usable])
        if penalty.absent:
            self.white = Whitening.of(sample)
            self.basis, root = self.white.basis, self.white.least_squares.root
            assert root is not None
            self.precise = sample.system.inflation(root).max(initial=0.0) > _MILD_INFLATION

    def predictor(self, w: Array) -> LinearPredictor:
        coef = self.basis @ (w[1:] - w[0]).T
        return LinearPredictor(self.sample.columns.shift[:-1], coef[1:], coef[0])

    def null_point(self) -> _Point:
        w = np.zeros((self.classes, self.basis.shape[1]))
        if self.sample.design.intercept:
            w[1:, 0] = _null_anchor(self.family, self.sample) / self.basis[0, 0]
        return self.at(w)

    def at(self, w: Array) -> _Point:
        task = partial(_sum_step, self.family, self.predictor(w), self.precise)
        sums = self.sample.rows_for_iterating.reduce(task, _Sums.merge, "Newton step")
        return _Point(w, sums.loss, sums.gradient @ self.basis, self._hessian(sums.pairs))

    def _hessian(self, pairs: list[Moments]) -> Array:
        width = self.basis.shape[1]
        blocks = np.zeros((self.classes, width, self.classes, width))
        for (a, b), moments in zip(combinations(range(self.classes), 2), pairs, strict=True):
            block = moments.in_basis(self.basis)
            blocks[a, :, a] += block
            blocks[b, :, b] += block
            blocks[a, :, b] = blocks[b, :, a] = -block
        return blocks.reshape(self.classes * width, -1)

    def _stacked_penalty(self) -> Penalty:
        return replace(
            self.penalty,
            scale=np.tile(self.penalty.scale[self.sample.columns.usable], self.classes),
        )

    def value(self, point: _Point) -> float:
        if self.penalty.absent:
            return point.loss
        slopes = point.w[:, int(self.sample.design.intercept) :]
        return point.loss + self._stacked_penalty().value(slopes.ravel())

    def step(self, point: _Point) -> newton.Step[Array]:
        move, width = np.zeros(point.w.shape), point.w.shape[1]
        if self.penalty.absent:
            solved = np.linalg.solve(point.hessian[width:, width:], point.gradient[1:].ravel())
            move[1:] = -solved.reshape(-1, width)
        else:
            move = self._penalised_move(point)
        change, columns = self.predictor(move), self.sample.columns
        at_centre = change.anchor + columns.offset.hi[:-1] @ change.coef
        squares = sum(map(self.sample.problem.explained, change.coef.T)) / columns.weight
        length = math.sqrt(squares + at_centre @ at_centre)
        return newton.Step(move, length, close=length < 1e-6)

    def _penalised_move(self, point: _Point) -> Array:
        """With the intercepts eliminated, what is left is penalised least squares."""
        places = np.arange(point.w.size).reshape(point.w.shape)
        first, columns = int(self.sample.design.intercept), self.sample.columns
        own, slopes = places[1:, :first].ravel(), places[:, first:].ravel()
        hessian, gradient, w = point.hessian, point.gradient.ravel(), point.w.ravel()[slopes]
        right = np.column_stack([hessian[np.ix_(own, slopes)], gradient[own]])
        solved = np.linalg.solve(hessian[np.ix_(own, own)], right)
        reduced = np.column_stack([hessian[np.ix_(slopes, slopes)], gradient[slopes]])
        reduced -= right[:, :-1].T @ solved
        system = System.of_quadratic(reduced[:, :-1], -reduced[:, -1], w, columns)
        move = np.zeros(point.w.size)
        move[slopes] = least_squares.solve(system, self._stacked_penalty(), w).coef.hi - w
        move[own] = -solved @ np.append(move[slopes], 1.0)
        return move.reshape(point.w.shape)

    def moved(self, point: _Point, move: Array, share: float) -> _Point:
        return self.at(point.w + share * move)

    def runs_away(self, point: _Point, step: newton.Step[Array]) -> bool:
        """As for two classes: the pairs of classes that are still in doubt leave a null space."""
        columns, move = self.sample.columns, step.move.ravel()
        if step.close or not self.penalty.absent:
            return False
        if move @ point.hessian @ move * columns.rows >= 1e-8 * columns.weight:
            return False
        task = partial(_sum_doubts, self.family, self.predictor(point.w), self.precise)
        doubts = self.sample.rows_for_iterating.reduce(task, _Sums.merge, "Checking for separation")
        width = point.w.shape[1]
        values, vectors = np.linalg.eigh(self._hessian(doubts.pairs)[width:, width:])
        if not (null := vectors[:, values < 1e-11]).size:
            return False
        directions = self.basis @ null.reshape(self.classes - 1, width, -1)
        combinations_of_terms = np.hstack(list(directions))
        directions[:, 0] -= columns.shift[:-1] @ directions[:, 1:]
        sizes = np.abs(directions).max(axis=2) * np.append(1.0, columns.scale)
        terms = sizes > 1e-6 * sizes.max()
        culprits = np.flatnonzero(terms[:, 1:].any(axis=0)).tolist()
        complete = bool(values[-1] < 1e-11)
        self.separation = Separation(
            terms, culprits, round(doubts.loss), complete, null=combinations_of_terms
        )
        return True


def _sum_doubts(family: Family, predictor: LinearPredictor, precise: bool, batch: Batch) -> _Sums:
    """The summaries of the pairs in doubt. The `loss` counts the rows that have a certain pair."""
    logs, truth = log_probabilities(predictor(batch.x)), family.outcomes(batch.y) > 0
    doubt = logs > logs[truth][:, None] - _CERTAIN_MARGIN
    pairs = combinations(range(logs.shape[1]), 2)
    products = [(truth[:, a] & doubt[:, b]) | (truth[:, b] & doubt[:, a]) for a, b in pairs]
    sums = _sum_pairs(np.array(products) * batch.weights_or_ones, predictor.shift, precise, batch)
    return _Sums(float(np.sum(~doubt.all(axis=1))), np.zeros(0), sums)


def _class_weights(family: Family, batch: Batch) -> Array:
    return np.asarray(batch.weights_or_ones @ family.outcomes(batch.y))


def _null_anchor(family: Family, sample: Sample) -> Array:
    """A fold may lack a rare class, whose log-odds then only have to be very low."""
    weights = sample.rows_for_iterating.sum(partial(_class_weights, family), "Classes")
    logs = np.log(np.maximum(weights, 1e-9 * weights.sum()))
    return np.asarray((logs[1:] - logs[0]) * sample.design.intercept)


@dataclass(frozen=True, kw_only=True)
class _Found(Optimum):
    basis: Array
    hessian: Array  # of the classes but the first


class MultinomialMethod(Method):
    """A model too large for its Hessian goes to `solvers.multinomial`, which needs none."""

    def needs(self) -> Needs:
        classes = self.family.parameters["classes"]
        if self.penalty.present:
            most = _HESSIAN_SIZE // classes if classes <= _HESSIAN_CLASSES else 0
            return Needs(most_terms=most)
        return Needs(most_terms=0) if self.solver.minimum_norm else super().needs()

    def read(self, frame: ModelFrame, design: Design, prior: Moments | None = None) -> Sample:
        if design.offsets:
            raise UsageError("A multinomial model has several equations, and so takes no offset.")
        if self.needs().summary:
            classes, remedy = self.family.parameters["classes"], "Use --penalty ridge."
            limits.CLASSES.check(classes, quoted(design.target.name), remedy)
            terms = (classes - 1) * len(design.names)
            limits.SUMMARY_TERMS.check(terms, f"A model of {terms:,} terms", remedy)
        return super().read(frame, design, prior)

    def minimise(self, sample: Sample, penalty: Penalty) -> Optimum:
        if isinstance(matrix := sample.problem, Operator):
            return Optimum(self._on_matrix(matrix, [penalty])[0], matrix, precise=False)
        objective = _LogLoss(self.family, sample, penalty)
        tolerance, most = self.solver.stopping(_TOLERANCE, newton.MOST_STEPS)
        run = newton.minimise(objective, objective.null_point(), tolerance, most)
        width = objective.basis.shape[1]
        return _Found(
            _solution(objective, run),
            sample.problem,
            objective.precise,
            objective.separation,
            basis=objective.basis,
            hessian=run.point.hessian[width:, width:],
        )

    def minimise_along(self, sample: Sample, penalties: list[Penalty]) -> Path:
        if isinstance(matrix := sample.problem, Operator):
            return Path.of(self._on_matrix(matrix, penalties))
        objective = _LogLoss(self.family, sample, penalties[0])
        here, solutions = objective.null_point(), []
        for penalty in penalties:
            objective.penalty = penalty
            run = newton.minimise(objective, here, _PATH_TOLERANCE)
            here = run.point
            solutions.append(_solution(objective, run))
        return Path.of(solutions)

    def _on_matrix(self, matrix: Operator, penalties: list[Penalty]) -> list[Solution]:
        return multinomial.solve(matrix, self.family.parameters["classes"], penalties)

    def largest_l1(self, sample: Sample, scale: Array) -> float:
        columns = sample.columns
        logs = log_probabilities(_null_anchor(self.family, sample))
        task = partial(_gradient, self.family, logs, columns.shift[:-1])
        gradient = sample.rows_for_iterating.sum(task, "Gradient")
        slopes = gradient[:, 1:] - np.outer(gradient[:, 0], columns.offset.hi[:-1])
        return float(np.abs(slopes * columns.usable / scale).max(initial=0.0))

    def null_anchor(self, sample: Sample) -> Array:
        return _null_anchor(self.family, sample)

    def bread_root(self, sample: Sample, optimum: Optimum, predictor: LinearPredictor) -> Array:
        """The equations come one after another."""
        assert isinstance(optimum, _Found)
        root = inverse_root(optimum.hessian).reshape(
            -1, optimum.basis.shape[1], len(optimum.hessian)
        )
        return np.vstack([optimum.basis @ each for each in root])


def _solution(objective: _LogLoss, run: newton.Run[_Point, Array]) -> Solution:
    predictor = objective.predictor(run.point.w + run.step.move * run.converged)
    left, columns = objective.predictor(run.step.move).coef, objective.sample.columns
    if objective.penalty.absent:
        found = objective.white.solution("newton", predictor, left, 1.0)
    else:
        error = float(np.abs(left.T * columns.scale).max(initial=0.0)) + 1e-11
        kept = np.ones(columns.width, bool)
        found = Solution("newton", Doubled(predictor.coef), Doubled(predictor.anchor), kept, error)
    return replace(found, converged=run.converged, iterations=run.iterations)
