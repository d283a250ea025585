"""The lasso and elastic net on a few terms, in NumPy alone, so that nothing has to be compiled.

Columns have unit length. With the signs of the non-zero coordinates fixed, the objective is
quadratic. Each step goes to its minimum, or as far as the first coordinate that reaches zero. At
that minimum, the zero coordinate that most wants to move joins the others.
"""

import numpy as np

from leastwise.numerics.arrays import Array

MOST_TERMS = 50
_LEAST_PIVOT = 1e-5  # of a Cholesky factor; below it the columns are too alike for this method


def descend(
    gram: Array, products: Array, l1: Array, l2: Array, positive: bool, tolerance: float, w: Array
) -> float:
    """Move `w` in place, and return the worst violation of the optimality conditions."""
    hessian = gram + np.diag(l2)
    signs, settled = np.sign(w), not w.any()
    for _ in range(4 * len(w) + 4):
        gradient = products - hessian @ w
        if settled:
            pull = np.where(signs == 0, (gradient if positive else np.abs(gradient)) - l1, 0.0)
            if pull.max(initial=0.0) <= tolerance / 2:
                break
            joins = pull.argmax()
            signs[joins] = np.sign(gradient[joins])
        support = np.flatnonzero(signs)
        step = _solve(hessian[support[:, None], support], (gradient - l1 * signs)[support])
        if step is None:
            break
        settled = _advance(w, signs, support, step)
    gradient = products - hessian @ w
    at_zero = (gradient if positive else np.abs(gradient)) - l1
    return float(np.where(w == 0, at_zero, np.abs(gradient - l1 * np.sign(w))).max(initial=0.0))


def _solve(hessian: Array, slopes: Array) -> Array | None:
    try:
        if np.linalg.cholesky(hessian).diagonal().min(initial=1.0) < _LEAST_PIVOT:
            return None
    except np.linalg.LinAlgError:
        return None
    return np.asarray(np.linalg.solve(hessian, slopes))


def _advance(w: Array, signs: Array, support: Array, step: Array) -> bool:
    """Take the step, or as much of it as changes no sign; True if all of it."""
    crossing = np.flatnonzero((w[support] + step) * signs[support] < 0)
    if not len(crossing):
        w[support] += step
        return True
    shares = -w[support[crossing]] / step[crossing]
    w[support] += shares.min() * step
    leaves = support[crossing[shares.argmin()]]
    w[leaves] = signs[leaves] = 0.0
    w[w * signs < 0] = 0.0  # one that tied with it, and was rounded past zero
    return False
