"""The minimum of |y - X coef|^2 / 2 plus any `Penalty`, by coordinate descent.

Each fit starts from the last, and stops on the optimality conditions. A Gram matrix is worked on
directly. A wide matrix is worked on through a small set of terms, which grows until no term
outside it violates its condition. The steps themselves are in `core/source/coordinate.cpp`.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from leastwise.numerics.arrays import EPSILON, Array, or_one
from leastwise.numerics.core.steps import GramDescent, Shrinkage, SparseDescent
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers.solution import Penalty, Problem, Solution
from leastwise.numerics.system import System

_MOST_ROUNDS = 2000
_MOST_SWEEPS = 20_000
# Up to this many terms, a working set's own X'X is cheaper than sweeps over the rows.
_GRAM_TERMS = 1000


class _GramSolver:
    """Rounds of descent on a Gram matrix, whose Cholesky factor serves from penalty to penalty."""

    def __init__(self, gram: Array, products: Array) -> None:
        self.gram = gram
        self.steps = GramDescent(gram, products)
        self.l2 = np.zeros(len(gram))

    def solve(
        self, w: Array, l1: Array, l2: Array, box: Array, tolerance: float, most: int
    ) -> tuple[float, int]:
        """The worst violation, and the rounds taken, once `w` has been moved in place."""
        if not np.array_equal(l2, self.l2):
            self.steps.forget()
            self.l2 = l2
        rounds = 0
        worst = math.inf
        while worst > _reachable(tolerance, w) and rounds < min(most, _MOST_ROUNDS):
            worst = self.steps.round(w, Shrinkage(l1, l2, box), tolerance)
            rounds += 1
        return worst, rounds


def _reachable(tolerance: float, w: Array) -> float:
    return tolerance + 8 * EPSILON * float(np.abs(w).sum())


def _violations(gradient: Array, w: Array, l1: Array, box: Array) -> Array:
    """The rate at which the objective falls as each coordinate moves; negative if it rises.

    `gradient` is minus the derivative of all but the l1 term.
    """
    up = np.where(w < box[1], gradient - np.where(w >= 0, l1, -l1), -np.inf)
    down = np.where(w > box[0], -gradient - np.where(w <= 0, l1, -l1), -np.inf)
    return np.asarray(np.maximum(up, down))


class Descent(ABC):
    """A descent in units where each column has length 1. Terms not `among` stay at zero."""

    def __init__(
        self, problem: Problem, squares: Array, total: float, start: Array | None, among: Array
    ) -> None:
        self.columns = problem.columns
        self.length = or_one(np.sqrt(np.maximum(squares, 0.0)))
        self.unit = (among & self.columns.usable) / self.length
        self.products = problem.xty * self.unit
        self.size = math.sqrt(total)
        self.w = np.zeros(len(squares)) if start is None else start * self.length * (self.unit > 0)
        self.worst = 0.0
        self.iterations = 0
        self.most_iterations = _MOST_SWEEPS
        self._unbounded = np.repeat([[-np.inf], [np.inf]], len(squares), axis=1)

    @abstractmethod
    def _descend(self, l1: Array, l2: Array, box: Array, tolerance: float) -> None: ...

    @abstractmethod
    def _gram(self, terms: Array) -> Array: ...

    def _l2(self, penalty: Penalty) -> Array:
        ridge = penalty.ridge
        return np.zeros(len(self.w)) if ridge is None else np.asarray(ridge / self.length**2)

    def coefficients(self, penalty: Penalty, tolerance: float) -> Array:
        """This penalty's answer in the data's units, found from the answer to the last."""
        l1 = penalty.l1 * (penalty.scale / self.length)
        if (bounds := penalty.bounds) is None:
            self._descend(l1, self._l2(penalty), self._unbounded, tolerance * self.size)
            return np.asarray(self.w * self.unit)
        ends = np.where(self.unit > 0, [bounds.lower, bounds.upper], 0.0)
        box = ends * self.length
        self._restart(np.clip(self.w, *box))
        self._descend(l1, self._l2(penalty), box, tolerance * self.size)
        return np.select(list(self.w == box), list(ends), self.w * self.unit)

    def _restart(self, w: Array) -> None:
        self.w = w

    def reached(self, tolerance: float) -> bool:
        """Whether the last descent met the optimality conditions."""
        return self.worst <= _reachable(max(tolerance, 1e-9) * self.size, self.w)

    def solution(self, penalty: Penalty, tolerance: float) -> Solution:
        """The `coefficients` for this penalty, with a bound on their error."""
        coef = Doubled(self.coefficients(penalty, tolerance))
        return Solution(
            "coordinate-descent",
            coef,
            self.columns.anchor(coef),
            np.ones(len(self.w), bool),
            self._error(penalty),
            converged=self.reached(tolerance),
            iterations=self.iterations,
        )

    def _error(self, penalty: Penalty) -> float:
        """The violation, and the Gram matrix's rounding, over the support's least curvature."""
        support = np.flatnonzero(self.w)
        if not 0 < len(support) <= _GRAM_TERMS:
            return math.nan if len(support) else 0.0
        least = np.linalg.eigvalsh(self._gram(support) + np.diag(self._l2(penalty)[support]))[0]
        if least < 1e-13:  # equal columns share their weight in any proportion
            return math.nan
        slack = self.worst + 32 * EPSILON * (self.size + np.linalg.norm(self.w))
        return float(slack * math.sqrt(len(support) / self.columns.weight) / least)


class _OnGram(Descent):
    def __init__(self, system: System, start: Array | None, among: Array) -> None:
        gram = system.gram.hi[:-1, :-1]
        super().__init__(system, np.diag(gram), system.total_squares, start, among)
        self.solver = _GramSolver(gram * np.outer(self.unit, self.unit), self.products)

    def _gram(self, terms: Array) -> Array:
        return np.asarray(self.solver.gram[np.ix_(terms, terms)])

    def _descend(self, l1: Array, l2: Array, box: Array, tolerance: float) -> None:
        self.worst, rounds = self.solver.solve(self.w, l1, l2, box, tolerance, self.most_iterations)
        self.iterations += rounds


class _OnMatrix(Descent):
    def __init__(self, matrix: Operator, start: Array | None, among: Array) -> None:
        super().__init__(matrix, matrix.squares, float(matrix.target @ matrix.target), start, among)
        self.matrix = matrix
        self.gradient = self.products if start is None else self._gradient()

    def _restart(self, w: Array) -> None:
        if not np.array_equal(w, self.w):
            self.w = w
            self.gradient = self._gradient()

    def _residual(self) -> Array:
        support = np.flatnonzero(self.w)
        coef = (self.w * self.unit)[support]
        fitted = self.matrix.x[:, support] @ coef - self.matrix.centre[support] @ coef
        return np.asarray(self.matrix.target - self.matrix.sqrt_weights * fitted)

    def _gradient(self) -> Array:
        return np.asarray(self.matrix.transposed_times(self._residual()) * self.unit)

    def _gram(self, terms: Array) -> Array:
        return np.asarray(self.matrix.gram(terms) * np.outer(self.unit[terms], self.unit[terms]))

    def _descend(self, l1: Array, l2: Array, box: Array, tolerance: float) -> None:
        budget = self.iterations + self.most_iterations
        while True:
            pull = np.abs(self.gradient) - l1  # which holds for the many that are free at zero
            rest = np.flatnonzero((self.w != 0) | (box[0] == 0) | (box[1] == 0))
            w = self.w[rest]
            gradient = self.gradient[rest] - l2[rest] * w
            pull[rest] = _violations(gradient, w, l1[rest], box[:, rest])
            self.worst = float(pull.max(initial=0.0))
            if self.worst <= _reachable(tolerance, self.w) or self.iterations >= budget:
                return
            terms = self._working_set(pull)
            limits = l1[terms], l2[terms], np.ascontiguousarray(box[:, terms])
            if len(terms) <= _GRAM_TERMS:
                w = self.w[terms]
                solver = _GramSolver(self._gram(terms), self.products[terms])
                rounds = solver.solve(w, *limits, tolerance / 4, budget - self.iterations)[1]
                self.iterations += rounds
                budget -= 100
            else:
                w = self._by_residuals(terms, *limits)
            self.w[terms] = w
            self.gradient = self._gradient()

    def _working_set(self, pull: Array) -> Array:
        """The support, and the terms that are nearest to joining it."""
        pull[self.w != 0] = np.inf
        pull[self.unit == 0] = -np.inf
        size = min(3 * np.count_nonzero(self.w) // 2 + 50, np.count_nonzero(self.unit))
        return np.sort(np.argpartition(-pull, size - 1)[:size])

    def _by_residuals(self, terms: Array, l1: Array, l2: Array, box: Array) -> Array:
        from scipy import sparse

        matrix = self.matrix
        w = self.w[terms]
        block = sparse.csc_array(matrix.x[:, terms])
        steps = SparseDescent(block, matrix.weights, matrix.centre[terms], self.length[terms])
        residual = self._residual() / matrix.sqrt_weights
        for _ in range(200):
            self.iterations += 1
            if steps.sweep(w, residual, Shrinkage(l1, l2, box)) < self.worst / 100:
                break
        return np.asarray(w)


def descent(problem: Problem, start: Array | None = None, among: Array | None = None) -> Descent:
    """The descent that suits a Gram matrix or a wide matrix, at `start` or at zero."""
    among = problem.columns.usable if among is None else among
    if isinstance(problem, System):
        return _OnGram(problem, start, among)
    return _OnMatrix(problem, start, among)
