"""Newton's step for a quadratic that is given by its Hessian, as that of several equations is.

The step d minimises g'd + d'Hd / 2 plus the penalty at w + d. H is either a matrix or, where that
would be too large to hold, a function that multiplies by it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.numerics.arrays import Array, or_one, positive_definite
from leastwise.numerics.blas import scipy_module
from leastwise.numerics.solvers import least_squares
from leastwise.numerics.solvers.solution import Penalty
from leastwise.numerics.system import Columns, System


@dataclass(frozen=True)
class Quadratic:
    """A function near the point `at`. Coordinates that are in neither list stay where they are."""

    at: Array
    gradient: Array
    intercepts: Array  # the positions of the coordinates that are never penalised
    slopes: Array  # and of the others, in the order of the penalty's scale
    columns: Columns  # of the rows behind it


def damped_step(hessian: Array, gradient: Array, longest: float) -> Array:
    """Newton's step -H^-1 g or, if that is longer than L, the step -(H + I |g| / L)^-1 g.

    The second is Levenberg's (1944), and is at most L long. It is needed once a step has overshot
    for a few rows: their gradient is then large, and their curvature next to nothing.
    """
    solved = np.linalg.solve(positive_definite(hessian), gradient)
    if not np.linalg.norm(solved) <= longest:
        damping = np.eye(len(gradient)) * (np.linalg.norm(gradient) / longest)
        solved = np.linalg.solve(positive_definite(hessian + damping), gradient)
    return np.asarray(-solved)


def penalised_step(quadratic: Quadratic, hessian: Array, penalty: Penalty) -> Array:
    """The step for a Hessian that is held. Without its intercepts, the problem is least squares."""
    intercepts = quadratic.intercepts
    slopes = quadratic.slopes
    gradient = quadratic.gradient
    start = quadratic.at[slopes]
    right = np.column_stack([hessian[np.ix_(intercepts, slopes)], gradient[intercepts]])
    solved = np.linalg.solve(positive_definite(hessian[np.ix_(intercepts, intercepts)]), right)
    reduced = np.column_stack([hessian[np.ix_(slopes, slopes)], gradient[slopes]])
    reduced -= right[:, :-1].T @ solved
    system = System.of_quadratic(reduced[:, :-1], -reduced[:, -1], start, quadratic.columns)
    step = np.zeros(len(gradient))
    step[slopes] = least_squares.solve(system, penalty, start).coef.hi - start
    step[intercepts] = -solved @ np.append(step[slopes], 1.0)
    return step


def iterative_step(
    quadratic: Quadratic, times: Callable[[Array], Array], diagonal: Array, penalty: Penalty
) -> tuple[Array, float]:
    """The step for a Hessian that is known by its products, and the worst violation at its start.

    `diagonal` is about the Hessian's. Conjugate gradients find the step over the coordinates that
    are not zero. Where an l1 term may change which those are, L-BFGS-B finds them first. The
    violation is that of the optimality conditions, for one unit of weight and of curvature.
    """
    scaled = _Scaled(quadratic, times, diagonal, penalty)
    w = scaled.start
    violations = scaled.violations(w, scaled.gradient)
    worst = float(violations.max(initial=0.0))
    goal = None
    if not penalty.l1 or violations[(w == 0) & (scaled.l1 > 0)].max(initial=0.0) <= worst / 100:
        goal = scaled.with_fixed_signs(w, scaled.gradient)
    if goal is None:
        goal = scaled.with_free_signs(max(worst / 30, 1e-13))
    return (goal - w) * scaled.unit, worst


class _Scaled:
    """The quadratic with its ridge, over its weight, in coordinates of about unit curvature."""

    def __init__(
        self,
        quadratic: Quadratic,
        times: Callable[[Array], Array],
        diagonal: Array,
        penalty: Penalty,
    ) -> None:
        self._times = times
        self._weight = weight = quadratic.columns.weight
        scale = np.zeros(len(diagonal))
        scale[quadratic.slopes] = penalty.scale
        moves = np.zeros(len(diagonal))
        moves[quadratic.slopes] = moves[quadratic.intercepts] = 1.0
        self.unit = moves / or_one(np.sqrt((diagonal + 4 * penalty.l2 * scale**2) / weight))
        self.l1 = penalty.l1 / weight * scale * self.unit
        self._l2 = penalty.l2 / weight * (scale * self.unit) ** 2
        self.start = quadratic.at / or_one(self.unit)
        self.gradient = quadratic.gradient * self.unit / weight + self._l2 * self.start

    def times(self, step: Array) -> Array:
        curved = self._times(step * self.unit) * self.unit / self._weight
        return np.asarray(curved + (self._l2 + 1e-14) * step)

    def violations(self, w: Array, gradient: Array) -> Array:
        at_zero = np.maximum(np.abs(gradient) - self.l1, 0.0)
        return np.asarray(np.where(w == 0, at_zero, np.abs(gradient + self.l1 * np.sign(w))))

    def with_fixed_signs(self, w: Array, gradient: Array) -> Array | None:
        """The minimum if every penalised coordinate keeps its sign; None if one would not."""
        iterative = scipy_module("sparse.linalg")

        free = (w != 0) | (self.l1 == 0)
        pull = self.l1 * np.sign(w)
        target = -(gradient + pull) * free
        hessian = iterative.LinearOperator(
            (len(w),) * 2, lambda step: self.times(step) * free, dtype=np.float64
        )
        accuracy = float(np.clip(np.sqrt(np.abs(target).max()), 1e-3, 0.1))
        goal = w + iterative.cg(hessian, target, rtol=accuracy, maxiter=2000)[0]
        return np.asarray(goal) if np.all(pull * goal >= 0) else None

    def with_free_signs(self, tolerance: float) -> Array:
        """The minimum over w = plus - minus. With both at least zero, |w| is their smooth sum."""
        optimize = scipy_module("optimize")

        start = np.maximum([self.start, -self.start], 0.0)

        def value_and_gradient(flat: Array) -> tuple[float, Array]:
            change = flat.reshape(2, -1) - start
            step = change[0] - change[1]
            curved = self.times(step)
            linear = np.array([self.l1 + self.gradient, self.l1 - self.gradient])
            value = np.sum(linear * change) + step @ curved / 2
            return float(value), (linear + np.array([curved, -curved])).ravel()

        found = optimize.minimize(
            value_and_gradient,
            start.ravel(),
            method="L-BFGS-B",
            jac=True,
            bounds=optimize.Bounds(0, np.inf),
            options={"maxiter": 2000, "maxfun": 4000, "ftol": 0, "gtol": tolerance},
        )
        return np.asarray(np.subtract(*found.x.reshape(2, -1)))
