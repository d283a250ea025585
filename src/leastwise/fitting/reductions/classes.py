"""The reduction of a multinomial model, in which each class has an intercept and slopes of its own.

The Hessian has a block for each pair of classes a and b: minus the Gram matrix of the rows,
weighted by P(a) P(b). The block of a class with itself is minus the sum of its others, which
avoids the cancellation in P(a) - P(a)^2. A model with too many slopes for that Hessian keeps its
matrix in memory, and multiplies by the Hessian without forming it.

A penalty sees a coefficient for every class, as in glmnet, so that it does not depend on which
class is the reference. What is reported is each class less the first.
"""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from leastwise import limits
from leastwise.design.design import Design
from leastwise.design.priors import is_smooth
from leastwise.design.spec.model_spec import PenaltySpec, SolverSpec
from leastwise.errors import counted
from leastwise.families import Family
from leastwise.families.classes import Classes, check_classes
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.identification.separation import Directions, Suspects
from leastwise.fitting.optimisers.whitening import Whitening
from leastwise.fitting.optimum import Information, Optimum, Weigh
from leastwise.fitting.reductions.class_pairs import PairGrams, pair_grams
from leastwise.fitting.reductions.reduction import Point, Reduction, Run, Step
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.sample.planner import Needs
from leastwise.fitting.solve import Solver
from leastwise.messages import option
from leastwise.numerics.arrays import Array, inverse_root, positive_definite
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers.quadratic import (
    Quadratic,
    damped_step,
    iterative_step,
    penalised_step,
)
from leastwise.numerics.solvers.solution import Penalty, Solution
from leastwise.passes.batches import Batch
from leastwise.passes.model_frame import ModelFrame

# Past this many slopes, a penalised fit works on the matrix itself, and never forms the Hessian.
_HESSIAN_SIZE = 1500
_LONGEST_STEP = 20.0  # from zero, as the root mean square of its change of the log-odds
_RIDGE = option("penalty", "ridge") + ", which is far quicker with a given " + option("alpha")
_MILD_INFLATION = 1e4  # up to this, float64 sums leave the standard errors 8 digits
_WIDE_TOLERANCE = 1e-12  # of the optimality conditions


class _Derivatives(NamedTuple):
    """The gradient, as classes x coordinates, and the Hessian or a function for its products."""

    gradient: Array
    hessian: Any


class ClassIntercepts(Reduction):
    """A point's state is w, a row for each class, whose score is [1, x - shift] @ basis @ w[k].

    Without a penalty, the basis whitens the columns and w[0] stays zero. With one, the basis only
    centres them, so that the penalty applies to w itself.
    """

    def __init__(self, sample: Sample, family: Family, penalty: PenaltySpec) -> None:
        super().__init__(sample, family, penalty)
        assert isinstance(family, Classes)
        self._family = family
        self._white: Whitening | None = None
        self._first = int(sample.design.intercept)  # the place in w of the first slope
        if isinstance(sample.problem, Operator):
            self.tolerance = self.path_tolerance = _WIDE_TOLERANCE
            self.close = 0.0

    @classmethod
    def needs(cls, family: Family, penalty: PenaltySpec, solver: SolverSpec) -> Needs:
        if penalty.present:
            return Needs(most_terms=_HESSIAN_SIZE // family.parameters["classes"])
        return (
            Needs(most_terms=0) if solver.minimum_norm else super().needs(family, penalty, solver)
        )

    @classmethod
    def check_size(
        cls, frame: ModelFrame, design: Design, penalty: PenaltySpec, needs: Needs
    ) -> None:
        name = design.target.name
        names = design.target.classes or ()
        classes = len(names)
        terms = (classes - 1) * design.width
        rows = frame.training.rows
        advises_penalty = _allows_penalty(classes, rows, design)
        check_classes(name, names, limits.PENALISED_CLASSES)
        if needs.gram and not penalty.present:
            check_classes(name, names, limits.CLASSES, _RIDGE if advises_penalty else "")
        subject = f"A model of {classes:,} classes and {terms:,} terms"
        remedy: str = "Use fewer terms, or join the rare classes."
        limits.CLASS_TERMS.check(terms, subject, remedy)
        if needs.gram:
            remedy = "Use " + _RIDGE + "." if advises_penalty else remedy
            limits.SUMMARY_TERMS.check(terms, subject, remedy)
        elif needs.rules_out_gram(design.width):
            remedy = "Fit a sample of the rows, or join the rare classes."
            if needs.most_terms:
                remedy += f" With at most {counted(needs.most_terms, 'term')}, rows have no limit."
            subject = f"A model of {classes:,} classes on {rows:,} rows"
            limits.CLASS_CELLS.check(rows * classes, subject, remedy)

    # Coordinates.

    def _in_terms(self, w: Array) -> Array:
        """The coefficients of [1, x - shift], with a column for each row of `w`."""
        if self._white is not None:
            return np.asarray(self._white.basis @ w.T)
        columns = self.sample.columns
        coef = np.zeros((columns.width + 1, len(w)))
        coef[1:][columns.usable] = w[:, self._first :].T
        coef[0] = -columns.offset.hi[:-1] @ coef[1:]
        if self._first:
            coef[0] += w[:, 0] * columns.weight**-0.5
        return coef

    @cached_property
    def _basis(self) -> Array:
        if self._white is not None:
            return self._white.basis
        return self._in_terms(np.eye(self._first + int(self.sample.columns.usable.sum())))

    def predictor(self, state: Array) -> LinearPredictor:
        coef = self._in_terms(state[1:] - state[0])
        return LinearPredictor(self.sample.columns.shift[:-1], coef[1:], coef[0])

    def _stacked(self, penalty: Penalty) -> Penalty:
        scale = penalty.scale[self.sample.columns.usable]
        return replace(penalty, scale=np.tile(scale, self._family.classes))

    def penalty_at(self, state: Array, penalty: Penalty) -> float:
        if not penalty.shrinks:
            return 0.0
        return self._stacked(penalty).value(state[:, self._first :].ravel())

    @cached_property
    def _class_weights(self) -> Array:
        return class_weights(self._family, self.sample)

    def _null_anchor(self) -> Array:
        return self._family.null_intercepts(self._class_weights) * self._first

    def origin(self, family: Family, solver: Solver) -> tuple[Point, bool]:
        columns = self.sample.columns
        width = self._first + int(columns.usable.sum())
        w = np.zeros((self._family.classes, self._white.basis.shape[1] if self._white else width))
        if self._first:
            w[1:, 0] = self._null_anchor() / columns.weight**-0.5
        return self.accumulate(family, w), True

    def start(self, family: Family, solver: Solver, near: LinearPredictor | None) -> Point:
        if not solver.penalty.shrinks and not self.sample.layout.wide:
            self._white = Whitening.of(self.sample)
            root = self._white.least_squares.root
            assert root is not None
            self.precise = self.sample.system.inflation(root).max(initial=0.0) > _MILD_INFLATION
        return self.origin(family, solver)[0]

    # The sums.

    @cached_property
    def _pairs(self) -> PairGrams[Any]:
        first = self.sample.rows.first()
        assert first is not None
        shift = self.sample.columns.shift[:-1]
        return pair_grams(first.x, self._family.classes, shift, self._basis, self.precise)

    def accumulate(self, family: Family, state: Array) -> Point:
        if isinstance(matrix := self.sample.problem, Operator):
            return self._on_matrix(matrix, state)
        task = partial(_sum_step, self._family, self.predictor(state), self._pairs)
        sums = self.rows.reduce(task, partial(_merge, self._pairs), "Newton step")
        derivatives = _Derivatives(sums.gradient @ self._basis, self._hessian(sums.pairs))
        return Point(state, 2 * sums.loss, derivatives)

    def _hessian(self, sums: Any) -> Array:
        classes = self._family.classes
        width = self._basis.shape[1]
        blocks = np.zeros((classes, width, classes, width))
        a, b = np.triu_indices(classes, 1)
        blocks[a, :, b] = blocks[b, :, a] = -self._pairs.grams(sums)
        each = np.arange(classes)
        blocks[each, :, each] = -blocks.sum(axis=2)
        return blocks.reshape(classes * width, classes * width)

    def _on_matrix(self, matrix: Operator, w: Array) -> Point:
        """The point of a wide model, whose Hessian is a function that multiplies by it."""
        columns = matrix.columns
        weights = matrix.weights[:, None]

        def scores(w: Array) -> Array:
            coef = self._in_terms(w)
            return np.asarray(matrix.x @ coef[1:] + coef[0])

        def back(values: Array) -> Array:
            total = values.sum(axis=0)
            slopes = (matrix.x.T @ values - np.outer(matrix.centre, total))[columns.usable]
            return np.vstack([total[None][: self._first] * columns.weight**-0.5, slopes]).T

        def times(step: Array) -> Array:
            change = probabilities * scores(step.reshape(w.shape))
            change -= probabilities * change.sum(axis=1, keepdims=True)
            return back(change * weights).ravel()

        logs = self._family.link.log_probabilities(scores(w[1:] - w[0]))
        probabilities = np.exp(logs)
        observed = np.arange(len(logs)), matrix.y.astype(np.intp)
        gradient = back(_misses(probabilities, observed) * weights)
        return Point(w, -2 * float(matrix.weights @ logs[observed]), _Derivatives(gradient, times))

    # The steps.

    def step(self, family: Family, point: Point, solver: Solver, last_length: float) -> Step:
        w: Array = point.state
        gradient, hessian = point.sums
        columns = self.sample.columns
        length = None
        move: Array
        if self._white is not None:
            # The longest step grows with the coefficients, since the steps of a separated fit do.
            longest = _LONGEST_STEP * math.sqrt(columns.weight) + 4 * float(np.linalg.norm(w))
            later = slice(w.shape[1], None)
            move = np.zeros(w.size)
            move[later] = damped_step(hessian[later, later], gradient[1:].ravel(), longest)
        else:
            places = np.arange(w.size).reshape(w.shape)
            # Only differences count, so one class's intercept can stay put. So does that of a
            # class that a fold lacks, which would fall for ever.
            moving = np.flatnonzero(self._class_weights)[0 if self.sample.layout.wide else 1 :]
            intercepts = places[moving, : self._first].ravel()
            slopes = places[:, self._first :].ravel()
            quadratic = Quadratic(w.ravel(), gradient.ravel(), intercepts, slopes, columns)
            penalty = self._stacked(solver.penalty)
            if isinstance(matrix := self.sample.problem, Operator):
                squares = np.append(np.ones(self._first), matrix.squares[columns.usable])
                move, length = iterative_step(quadratic, hessian, np.tile(squares, len(w)), penalty)
            else:
                move = penalised_step(quadratic, hessian, penalty)
        move = move.reshape(w.shape)
        if length is None:
            length = equations_length(self.sample, self.predictor(move))
        goal = self.predictor(w + move)
        kept = np.ones(columns.width, bool)
        solution = Solution("newton", Doubled(goal.coef), Doubled(goal.anchor), kept, math.nan)
        gain = -float(np.sum(gradient * move))
        return Step(solution, self.sample.problem, length, lambda by: w + by * move, gain, move)

    def pull(self, family: Family, point: Point, solver: Solver) -> Array:
        pull = np.zeros(self.sample.columns.width)
        pull[self.among] = np.abs(point.sums.gradient[:, self._first :]).max(axis=0)
        return pull

    # Separation.

    def may_run_away(self, family: Family, step: Step, solver: Solver, steps: int) -> bool:
        """Whether a long step would gain less than 1e-8 of the lightest row's weight.

        Even in that row, a separated class then has next to no probability left.
        """
        if self._white is None or step.length < self.close:
            return False
        return step.gain < 1e-8 * self._least_weight

    @cached_property
    def _least_weight(self) -> float:
        """The lightest row's weight, but not so small that it is lost in the others' rounding."""
        columns = self.sample.columns
        mean = columns.weight / columns.rows
        if self.sample.design.weights is None:
            return mean
        return max(self.rows.reduce(_lightest, min, "Weights"), 1e-3 * mean)

    def unseen(self, suspects: Suspects, free: Array, move: LinearPredictor) -> Directions:
        """The null space of the Gram matrix of the pairs of classes that are not suspect."""
        task = partial(_sum_open_pairs, suspects, self._pairs)
        sums = self.rows.reduce(task, self._pairs.merge, "Checking for separation")
        width = self._basis.shape[1]
        basis = self._basis * math.sqrt(self.sample.columns.weight)
        return Directions.in_null_space(self._hessian(sums)[width:, width:], basis, move)

    # The result.

    def optimum(self, run: Run) -> Optimum:
        columns = self.sample.columns
        predictor = self.predictor(run.step.state(1.0 * run.converged))
        left = self.predictor(run.step.details).coef
        converged = run.converged
        if self._white is not None:
            solution = self._white.solution("newton", predictor, left, 1.0)
        else:
            error = float(np.abs(left.T * columns.scale).max(initial=0.0)) + 1e-11
            coef = Doubled(predictor.coef)
            anchor = Doubled(predictor.anchor)
            solution = replace(run.step.solution, coef=coef, anchor=anchor, error=error)
        if isinstance(matrix := self.sample.problem, Operator):
            solution = replace(solution, name="newton-cg", error=math.nan)
            converged = run.step.length < 1e-7 and not self._is_separated(matrix, run)
        return Optimum(
            sample=self.sample,
            family=run.family,
            solution=replace(solution, converged=converged, iterations=run.iterations),
            problem=self.sample.problem,
            precise=self.precise,
            information=partial(self._information, run.point.sums.hessian),
            null_anchor=self._null_anchor,
            separation=run.separation,
        )

    def _is_separated(self, matrix: Operator, run: Run) -> bool:
        """Whether a wide fit has gone to infinity, where rows are certain but steps stay long."""
        if run.solver.penalty.shrinks:
            return False
        now = self.predictor(run.point.state)
        least_loss = self._family.deviance(matrix.x @ now.coef + now.anchor, matrix.y).min() / 2
        move = self.predictor(run.step.details)
        return bool(least_loss < 1e-12 and np.abs(matrix.x @ move.coef + move.anchor).max() > 1e-2)

    def _information(self, hessian: Array, weigh: Weigh | None) -> Information:
        """The inverse of the last Hessian, with the equations one after another."""
        later = slice(self._basis.shape[1], None)
        root = inverse_root(positive_definite(hessian[later, later]))
        by_equation = np.split(root, self._family.equations)
        return Information(np.vstack([self._basis @ each for each in by_equation]))


def class_weights(family: Family, sample: Sample) -> Array:
    """The summed weight of each class's rows, from one pass."""
    return sample.rows_for_iterating.sum(partial(_sum_outcomes, family), "Classes")


def _sum_outcomes(family: Family, batch: Batch) -> Array:
    return np.asarray(batch.weights_or_ones @ family.outcomes(batch.y))


def equations_length(sample: Sample, move: LinearPredictor) -> float:
    """The root mean square over rows of the length of a move's change in all the equations."""
    columns = sample.columns
    at_centre = move.anchor + columns.offset.hi[:-1] @ move.coef
    squares = sum(map(sample.problem.explained, move.coef.T)) / columns.weight
    return math.sqrt(squares + at_centre @ at_centre)


class _Sums(NamedTuple):
    loss: float
    gradient: Array  # classes by [1, x - shift]
    pairs: Any  # the sums of a `PairGrams`


def _merge(pairs: PairGrams[Any], left: _Sums, right: _Sums) -> _Sums:
    both = pairs.merge(left.pairs, right.pairs)
    return _Sums(left.loss + right.loss, left.gradient + right.gradient, both)


def _sum_step(
    family: Classes, predictor: LinearPredictor, pairs: PairGrams[Any], batch: Batch
) -> _Sums:
    logs = family.link.log_probabilities(predictor(batch.x))
    weights = batch.weights_or_ones
    probabilities = np.exp(logs)
    observed = np.arange(batch.x.rows), batch.y.astype(np.intp)
    misses = _misses(probabilities, observed)
    # Near 1, a probability has lost the digits that its difference from 1 still has.
    likelihood = np.where(misses[observed] > -0.5, np.log1p(misses[observed]), logs[observed])
    sums = pairs.sums(batch.x, probabilities * (weights[:, None] / 2), probabilities)
    gradient = (batch.x.scaled_rows(predictor.shift, weights).T @ misses).T
    return _Sums(-float(weights @ likelihood), gradient, sums)


def _misses(probabilities: Array, observed: tuple[Array, Array]) -> Array:
    """P(k) - 1[y = k] for each row and class k. For k = y it is minus the sum of the others."""
    misses = probabilities.copy()
    misses[observed] = 0.0
    misses[observed] = -misses.sum(axis=1)
    return misses


def _lightest(batch: Batch) -> float:
    return float(batch.weights_or_ones.min())


def _sum_open_pairs(suspects: Suspects, pairs: PairGrams[Any], batch: Batch) -> Any:
    """The sums over each row's own class, paired with every class that is not ruled out for it."""
    outcomes = suspects.family.outcomes(batch.y) * batch.weights_or_ones[:, None]
    return pairs.sums(batch.x, outcomes, 1.0 * ~suspects(batch))


def _allows_penalty(classes: int, rows: int, design: Design) -> bool:
    """Whether the model would be within the limits under a ridge, which keeps every level."""
    width = design.width + len(design.categories)
    if classes > limits.PENALISED_CLASSES.most or classes * width > limits.CLASS_TERMS.most:
        return False
    if any(map(is_smooth, design.terms)):
        return False
    return classes * width <= _HESSIAN_SIZE or rows * classes <= limits.CLASS_CELLS.most
