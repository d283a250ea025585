"""Multinomial logistic regression by Newton's method, at one pass a step.

The Hessian has a block for each pair of classes a and b: minus the Gram matrix of the rows,
weighted by P(a) P(b). The block of a class with itself is minus the sum of its others, which
avoids the cancellation in P(a) - P(a)^2. A penalty sees a coefficient for every class, as in
glmnet, so that it does not depend on which class is the reference. What is reported is each class
less the first.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from leastwise import limits
from leastwise.design.design import Design
from leastwise.design.priors import is_smooth
from leastwise.errors import UsageError, counted
from leastwise.families import Family
from leastwise.families.links import log_probabilities
from leastwise.families.multinomial import check_classes
from leastwise.fitting.class_pairs import PairGrams, pair_grams
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.method import Method
from leastwise.fitting.optimum import Optimum, Separation
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.sample.planner import Needs
from leastwise.fitting.whitening import Whitening
from leastwise.numerics.arrays import Array, inverse_root, positive_definite
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.moments import Moments
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers import least_squares, multinomial, newton
from leastwise.numerics.solvers.solution import Path, Penalty, Solution
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch
from leastwise.passes.model_frame import ModelFrame

_TOLERANCE, _PATH_TOLERANCE = 1e-9, 1e-3  # as for the other families
# Past this many slopes, a penalised fit works on the matrix itself, and never forms the Hessian.
_HESSIAN_SIZE = 1500
_RULED_OUT = -14.0  # the log of a probability below which a class is not in doubt for a row
_LONGEST_STEP = 20.0  # from zero, as the root mean square of its change of the log-odds
_RIDGE = "--penalty ridge, which is far quicker with a given --alpha"
_MILD_INFLATION = 1e4  # up to this, float64 sums leave the standard errors 8 digits


class _Sums(NamedTuple):
    loss: float
    gradient: Array  # classes by [1, x - shift]
    pairs: Any  # the sums of a `PairGrams`


def _merge(pairs: PairGrams[Any], left: _Sums, right: _Sums) -> _Sums:
    both = pairs.merge(left.pairs, right.pairs)
    return _Sums(left.loss + right.loss, left.gradient + right.gradient, both)


def _sum_step(predictor: LinearPredictor, pairs: PairGrams[Any], batch: Batch) -> _Sums:
    logs = log_probabilities(predictor(batch.x))
    weights = batch.weights_or_ones
    probabilities = np.exp(logs)
    misses = _misses(probabilities, batch)
    observed = _observed(batch)
    # Near 1, a probability has lost the digits that its difference from 1 still has.
    own = np.where(misses[observed] > -0.5, np.log1p(misses[observed]), logs[observed])
    sums = pairs.sums(batch.x, probabilities * (weights[:, None] / 2), probabilities)
    return _Sums(-float(weights @ own), _gradient(misses, predictor.shift, batch), sums)


def _observed(batch: Batch) -> tuple[Array, Array]:
    """The index of each row's own class, in an array of rows by classes."""
    return np.arange(batch.x.rows), batch.y.astype(np.intp)


def _misses(probabilities: Array, batch: Batch) -> Array:
    """P(k) - 1[y = k] for each row and class k. For k = y it is minus the sum of the others."""
    misses = np.array(np.broadcast_to(probabilities, (batch.x.rows, probabilities.shape[-1])))
    observed = _observed(batch)
    misses[observed] = 0.0
    misses[observed] = -misses.sum(axis=1)
    return misses


def _gradient(misses: Array, shift: Array, batch: Batch) -> Array:
    """The weighted sum of each row's misses times [1, x - shift], with a row for each class."""
    return np.asarray((batch.x.scaled_rows(shift, batch.weights_or_ones).T @ misses).T)


def _null_gradient(probabilities: Array, shift: Array, batch: Batch) -> Array:
    return _gradient(_misses(probabilities, batch), shift, batch)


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
        first = sample.rows.first()
        assert first is not None
        self.pairs: PairGrams[Any] = pair_grams(
            first.x, self.classes, columns.shift[:-1], self.basis, self.precise
        )

    def predictor(self, w: Array) -> LinearPredictor:
        coef = self.basis @ (w[1:] - w[0]).T
        return LinearPredictor(self.sample.columns.shift[:-1], coef[1:], coef[0])

    @cached_property
    def _class_weights(self) -> Array:
        return _class_weights(self.family, self.sample)

    def null_point(self) -> _Point:
        w = np.zeros((self.classes, self.basis.shape[1]))
        if self.sample.design.intercept:
            w[1:, 0] = _log_odds(self._class_weights) / self.basis[0, 0]
        return self.at(w)

    def at(self, w: Array) -> _Point:
        task = partial(_sum_step, self.predictor(w), self.pairs)
        merge = partial(_merge, self.pairs)
        sums = self.sample.rows_for_iterating.reduce(task, merge, "Newton step")
        return _Point(w, sums.loss, sums.gradient @ self.basis, self._hessian(sums.pairs))

    def _hessian(self, sums: Any) -> Array:
        width = self.basis.shape[1]
        blocks = np.zeros((self.classes, width, self.classes, width))
        a, b = np.triu_indices(self.classes, 1)
        blocks[a, :, b] = blocks[b, :, a] = -self.pairs.grams(sums)
        each = np.arange(self.classes)
        blocks[each, :, each] = -blocks.sum(axis=2)
        return blocks.reshape(self.classes * width, self.classes * width)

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
        move = self._free_move(point) if self.penalty.absent else self._penalised_move(point)
        change, columns = self.predictor(move), self.sample.columns
        at_centre = change.anchor + columns.offset.hi[:-1] @ change.coef
        squares = sum(map(self.sample.problem.explained, change.coef.T)) / columns.weight
        length = math.sqrt(squares + at_centre @ at_centre)
        return newton.Step(move, length, close=length < 1e-6)

    def _free_move(self, point: _Point) -> Array:
        """Newton's step -H^-1 g or, if that is longer than L, the step -(H + I |g| / L)^-1 g.

        The second is Levenberg's, and is at most L long. It is needed once a step has overshot for
        a few rows: their gradient is then large, and their curvature next to nothing. L grows with
        the coefficients, since the steps of a separated fit do.
        """
        width = point.w.shape[1]
        hessian = point.hessian[width:, width:]
        gradient = point.gradient[1:].ravel()
        solved = np.linalg.solve(positive_definite(hessian), gradient)
        longest = _LONGEST_STEP * math.sqrt(self.sample.columns.weight)
        longest += 4 * float(np.linalg.norm(point.w))
        if not np.linalg.norm(solved) <= longest:
            damping = np.eye(len(gradient)) * (np.linalg.norm(gradient) / longest)
            solved = np.linalg.solve(positive_definite(hessian + damping), gradient)
        return np.append(np.zeros(width), -solved).reshape(point.w.shape)

    def _penalised_move(self, point: _Point) -> Array:
        """With the intercepts eliminated, what is left is penalised least squares.

        One class's intercept stays put, since only differences count. So does that of a class
        that a fold lacks, which would fall for ever.
        """
        places = np.arange(point.w.size).reshape(point.w.shape)
        first, columns = int(self.sample.design.intercept), self.sample.columns
        own = places[np.flatnonzero(self._class_weights)[1:], :first].ravel()
        slopes = places[:, first:].ravel()
        hessian, gradient, w = point.hessian, point.gradient.ravel(), point.w.ravel()[slopes]
        right = np.column_stack([hessian[np.ix_(own, slopes)], gradient[own]])
        solved = np.linalg.solve(positive_definite(hessian[np.ix_(own, own)]), right)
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
        """As for two classes: the pairs of classes that are still in doubt leave a null space.

        They are judged once the step would gain less than 1e-8 of the lightest row's weight, so
        that even in that row a separated class has next to no probability left.
        """
        if step.close or not self.penalty.absent:
            return False
        if -np.sum(point.gradient * step.move) >= 1e-8 * self._least_weight:
            return False
        self.separation = self._separation(point)
        return self.separation is not None

    @cached_property
    def _least_weight(self) -> float:
        """The lightest row's weight, but not so small that it is lost in the others' rounding."""
        columns = self.sample.columns
        mean = columns.weight / columns.rows
        if self.sample.design.weights is None:
            return mean
        return max(self.sample.rows_for_iterating.reduce(_lightest, min, "Weights"), 1e-3 * mean)

    def _separation(self, point: _Point) -> Separation | None:
        """The coefficients that the pairs in doubt leave free, and the rows that those move."""
        columns = self.sample.columns
        rows = self.sample.rows_for_iterating
        width = point.w.shape[1]
        task = partial(_sum_doubts, self.family, self.predictor(point.w), self.pairs)
        doubts = rows.reduce(task, self.pairs.merge, "Checking for separation")
        values, vectors = np.linalg.eigh(self._hessian(doubts)[width:, width:])
        if not (null := vectors[:, values < 1e-11]).size:
            return None
        # A random mix of the null space is zero only where all of it is, so one marks the rows.
        mix = null @ np.random.default_rng(0).uniform(1, 2, null.shape[1])
        marker = np.append(np.zeros(width), mix * math.sqrt(columns.weight))
        count = partial(_count_moved, self.predictor(marker.reshape(point.w.shape)))
        separated = int(rows.sum(count, "Separated rows"))
        directions = self.basis @ null.reshape(self.classes - 1, width, -1)
        combinations_of_terms = np.hstack(list(directions))
        directions[:, 0] -= columns.shift[:-1] @ directions[:, 1:]
        sizes = np.abs(directions).max(axis=2) * np.append(1.0, columns.scale)
        terms = sizes > 1e-6 * sizes.max()
        culprits = np.flatnonzero(terms[:, 1:].any(axis=0)).tolist()
        complete = bool(values[-1] < 1e-11)
        return Separation(terms, culprits, separated, complete, null=combinations_of_terms)


def _lightest(batch: Batch) -> float:
    return float(batch.weights_or_ones.min())


def _sum_doubts(
    family: Family, predictor: LinearPredictor, pairs: PairGrams[Any], batch: Batch
) -> Any:
    """The sums over each row's own class, paired with every class that is not ruled out for it."""
    logs = log_probabilities(predictor(batch.x))
    outcomes = family.outcomes(batch.y) * batch.weights_or_ones[:, None]
    return pairs.sums(batch.x, outcomes, 1.0 * (logs > _RULED_OUT))


def _count_moved(direction: LinearPredictor, batch: Batch) -> Array:
    """The number of rows in which a direction of about unit size changes some log-odds."""
    return np.asarray(np.sum(np.abs(direction(batch.x)).max(axis=1) > 1e-6))


def _sum_outcomes(family: Family, batch: Batch) -> Array:
    return np.asarray(batch.weights_or_ones @ family.outcomes(batch.y))


def _class_weights(family: Family, sample: Sample) -> Array:
    return sample.rows_for_iterating.sum(partial(_sum_outcomes, family), "Classes")


def _log_odds(weights: Array) -> Array:
    """Each class against the first. A fold may lack a class, whose odds then need only be low."""
    logs = np.log(np.maximum(weights, 1e-9 * weights.sum()))
    return np.asarray(logs[1:] - logs[0])


def _allows_penalty(classes: int, rows: int, design: Design) -> bool:
    """Whether the model would be within the limits under a ridge, which keeps every level."""
    width = design.width + len(design.categories)
    if classes > limits.PENALISED_CLASSES.most or classes * width > limits.CLASS_TERMS.most:
        return False
    if any(map(is_smooth, design.terms)):
        return False
    return classes * width <= _HESSIAN_SIZE or rows * classes <= limits.CLASS_CELLS.most


@dataclass(frozen=True, kw_only=True)
class _Found(Optimum):
    basis: Array
    hessian: Array  # of the classes but the first


class MultinomialMethod(Method):
    """A model too large for its Hessian goes to `solvers.multinomial`, which needs none."""

    def needs(self) -> Needs:
        classes = self.family.parameters["classes"]
        if self.penalty.present:
            return Needs(most_terms=_HESSIAN_SIZE // classes)
        return Needs(most_terms=0) if self.solver.minimum_norm else super().needs()

    def check_size(self, frame: ModelFrame, design: Design) -> None:
        classes = self.family.parameters["classes"]
        terms = (classes - 1) * design.width
        advises_penalty = _allows_penalty(classes, frame.training.rows, design)
        target = design.target
        check_classes(target.name, target.classes or (), limits.PENALISED_CLASSES)
        if self.needs().summary and not self.penalty.present:
            check_classes(
                target.name, target.classes or (), limits.CLASSES, _RIDGE * advises_penalty
            )
        subject = f"A model of {classes:,} classes and {terms:,} terms"
        remedy = "Use fewer terms, or join the rare classes."
        limits.CLASS_TERMS.check(terms, subject, remedy)
        needs = self.layout_needs(design)
        if needs.summary:
            remedy = f"Use {_RIDGE}." if advises_penalty else remedy
            limits.SUMMARY_TERMS.check(terms, subject, remedy)
        elif needs.rules_out_summary(design.width):
            rows = frame.training.rows
            remedy = "Fit a sample of the rows, or join the rare classes."
            if needs.most_terms:
                remedy += f" With at most {counted(needs.most_terms, 'term')}, rows have no limit."
            subject = f"A model of {classes:,} classes on {rows:,} rows"
            limits.CLASS_CELLS.check(rows * classes, subject, remedy)
        super().check_size(frame, design)

    def read(self, frame: ModelFrame, design: Design, prior: Moments | None = None) -> Sample:
        if design.offsets:
            raise UsageError("A multinomial model has several equations, and so takes no offset.")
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
        probabilities = self.family.link.mean(self.null_anchor(sample))
        task = partial(_null_gradient, probabilities, columns.shift[:-1])
        gradient = sample.rows_for_iterating.sum(task, "Gradient")
        slopes = gradient[:, 1:] - np.outer(gradient[:, 0], columns.offset.hi[:-1])
        return float(np.abs(slopes * columns.usable / scale).max(initial=0.0))

    def null_anchor(self, sample: Sample) -> Array:
        return _log_odds(_class_weights(self.family, sample)) * sample.design.intercept

    def bread_root(self, sample: Sample, optimum: Optimum, predictor: LinearPredictor) -> Array:
        """The equations come one after another."""
        assert isinstance(optimum, _Found)
        root = inverse_root(positive_definite(optimum.hessian))
        by_equation = np.split(root, self.family.parameters["classes"] - 1)
        return np.vstack([optimum.basis @ each for each in by_equation])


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
