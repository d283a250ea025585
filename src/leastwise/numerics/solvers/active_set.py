"""The lasso, the elastic net and bounds on a few terms, in NumPy, so that nothing is compiled.

Columns have unit length. Zero and the bounds cut each coordinate's range into pieces, within which
the objective is quadratic. Each step goes to the minimum over the free coordinates, or as far as
the first end of a piece. At that minimum, the fixed coordinate with the steepest descent is freed.
See Osborne, Presnell and Turlach (2000), "A new approach to variable selection in least squares
problems".
"""

import numpy as np

from leastwise.numerics.arrays import Array

MOST_TERMS = 50
_LEAST_PIVOT = 1e-5  # of a Cholesky factor; below it the columns are too alike for this method


def descend(
    gram: Array, products: Array, l1: Array, l2: Array, box: Array, tolerance: float, w: Array
) -> float:
    """The worst violation of the optimality conditions, once `w` has been moved in place.

    `box` has a row of lower bounds and a row of upper bounds.
    """
    hessian = gram + np.diag(l2)
    signs = np.sign(w) * (w > box[0]) * (w < box[1])  # zero for a fixed coordinate
    settled = not signs.any()
    for _ in range(4 * len(w) + 4):
        gradient = products - hessian @ w
        if settled:
            rates = violations(gradient, w, l1, box)
            pull = np.where(signs == 0, rates, 0.0)
            if pull.max(initial=0.0) <= tolerance / 2:
                return float(rates.max(initial=0.0))
            joins = pull.argmax()
            signs[joins] = np.sign(w[joins] or gradient[joins])
        free = np.flatnonzero(signs)
        step = _solve(hessian[free[:, None], free], (gradient - l1 * signs)[free])
        if step is None:
            break
        settled = _advance(w, signs, free, step, box)
    return float(violations(products - hessian @ w, w, l1, box).max(initial=0.0))


def violations(gradient: Array, w: Array, l1: Array, box: Array) -> Array:
    """The rate at which the objective falls as each coordinate moves; negative if it rises.

    `gradient` is minus the derivative of all but the l1 term.
    """
    up = np.where(w < box[1], gradient - np.where(w >= 0, l1, -l1), -np.inf)
    down = np.where(w > box[0], -gradient - np.where(w <= 0, l1, -l1), -np.inf)
    return np.asarray(np.maximum(up, down))


def _solve(hessian: Array, slopes: Array) -> Array | None:
    try:
        if np.linalg.cholesky(hessian).diagonal().min(initial=1.0) < _LEAST_PIVOT:
            return None
    except np.linalg.LinAlgError:
        return None
    return np.asarray(np.linalg.solve(hessian, slopes))


def _advance(w: Array, signs: Array, free: Array, step: Array, box: Array) -> bool:
    """Whether the whole step was taken. It stops where a coordinate meets zero or a bound."""
    goal = w[free] + step
    lowest, highest = box[:, free]
    sides = signs[free]
    if not ((goal * sides < 0) | (goal < lowest) | (goal > highest)).any():
        w[free] = goal
        return True
    lowest = np.where(sides > 0, np.maximum(lowest, 0.0), lowest)
    highest = np.where(sides > 0, highest, np.minimum(highest, 0.0))
    ends = np.clip(goal, lowest, highest)
    crossing = np.flatnonzero(ends != goal)
    shares = (ends - w[free])[crossing] / step[crossing]
    w[free] = np.clip(w[free] + shares.min() * step, lowest, highest)
    first = crossing[shares.argmin()]
    w[free[first]] = ends[first]
    signs[free[first]] = 0.0
    return False
