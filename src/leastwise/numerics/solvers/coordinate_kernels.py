"""Compiled coordinate descent for the lasso and elastic net.

Columns have unit length, and g = X'(y - X w). Each step minimises the objective in one
coordinate: w_j <- soft(w_j + g_j, l1_j) / (1 + l2_j). The optimum is where, for every j,
g_j - l2_j w_j equals l1_j sign(w_j), or lies within +-l1_j if w_j is zero.
"""

import math

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers.compiled import compiled

_DOUBTFUL_PIVOT = 1e-5
_LEAST_CURVATURE = 5e-14  # below this, a combination of unit columns is rounding


@compiled
def _best(value: float, l1: float, l2: float, positive: bool) -> float:
    if value > l1:
        return (value - l1) / (1 + l2)
    if value < -l1 and not positive:
        return (value + l1) / (1 + l2)
    return 0.0


@compiled
def violations(gradient: Array, w: Array, l1: Array, l2: Array, positive: bool) -> Array:
    """How far each coordinate is from its optimality condition."""
    result = np.empty(len(w))
    for j in range(len(w)):
        slope = gradient[j] - l2[j] * w[j]
        if w[j] != 0:
            result[j] = abs(slope - math.copysign(l1[j], w[j]))
        else:
            result[j] = max((slope if positive else abs(slope)) - l1[j], 0.0)
    return result


@compiled
def _move(gram: Array, gradient: Array, w: Array, j: int, value: float) -> None:
    change, row = value - w[j], gram[j]
    w[j] = value
    for i in range(len(w)):
        gradient[i] -= change * row[i]


@compiled
def _sweep(
    gram: Array, gradient: Array, w: Array, l1: Array, l2: Array, positive: bool, entry: float
) -> float:
    """A zero coordinate moves only by more than `entry`, so rounding cannot admit a twin."""
    largest = 0.0
    for j in range(len(w)):
        if w[j] != 0 or abs(gradient[j]) - l1[j] > entry:
            value = _best(w[j] + gradient[j], l1[j], l2[j], positive)
            if value != w[j]:
                largest = max(largest, abs(value - w[j]))
                _move(gram, gradient, w, j, value)
    return largest


@compiled
def _forward(lower: Array, count: int, values: Array) -> None:
    for i in range(count):
        total, row = 0.0, lower[i]
        for k in range(i):
            total += row[k] * values[k]
        values[i] = (values[i] - total) / row[i]


@compiled
def _backward(lower: Array, count: int, values: Array) -> None:
    for i in range(count - 1, -1, -1):
        row = lower[i]
        value = values[i] = values[i] / row[i]
        for k in range(i):
            values[k] -= value * row[k]


@compiled
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@compiled
def _remove(lower: Array, members: Array, count: int, place: int) -> None:
    """Delete a row of a Cholesky factor, and restore its triangle by Givens rotations."""
    cosines, sines = np.empty(count), np.empty(count)
    for i in range(place, count - 1):
        members[i] = members[i + 1]
        source, row = lower[i + 1], lower[i]
        for k in range(place):
            row[k] = source[k]
        carried = source[place]
        for k in range(place, i):
            row[k] = cosines[k] * carried + sines[k] * source[k + 1]
            carried = cosines[k] * source[k + 1] - sines[k] * carried
        row[i] = math.hypot(carried, source[i + 1])
        cosines[i], sines[i] = carried / row[i], source[i + 1] / row[i]


@compiled
def _advance(gram: Array, gradient: Array, w: Array, terms: Array, step: Array) -> bool:
    """Take the step, or as much of it as changes no sign; True if all of it."""
    length, blocked = 1.0, -1
    for k in range(len(terms)):
        if w[terms[k]] * (w[terms[k]] + length * step[k]) < 0:
            length, blocked = -w[terms[k]] / step[k], k
    for k in range(len(terms)):
        j = terms[k]
        _move(gram, gradient, w, j, 0.0 if k == blocked else w[j] + length * step[k])
    return blocked < 0


@compiled
def _slopes(gradient: Array, w: Array, l1: Array, l2: Array, terms: Array) -> Array:
    slopes = np.empty(len(terms))
    for k in range(len(terms)):
        j = terms[k]
        slopes[k] = gradient[j] - l2[j] * w[j] - math.copysign(l1[j], w[j])
    return slopes


@compiled
def _drop_zeros(w: Array, lower: Array, members: Array, count: int) -> int:
    for place in range(count - 1, -1, -1):
        if w[members[place]] == 0:
            _remove(lower, members, count, place)
            count -= 1
    return count


@compiled
def _extend(gram: Array, l2: Array, lower: Array, members: Array, count: int, j: int) -> Array:
    """Write coordinate j's row of the factor, and return nothing.

    If the members explain j, return the weights with which they and j cancel.
    """
    row, pivot = lower[count], 1 + l2[j]
    members[count] = j
    for k in range(count):
        row[k] = gram[j, members[k]]
    _forward(lower, count, row)
    for k in range(count):
        pivot -= row[k] * row[k]
    if pivot < _DOUBTFUL_PIVOT:
        weights: Array = row[: count + 1].copy()
        _backward(lower, count, weights)
        weights[count] = -1.0
        if pivot <= _LEAST_CURVATURE * _dot(weights, weights):
            return weights
    row[count] = math.sqrt(pivot)
    return np.empty(0)


@compiled
def _follow_support(
    gram: Array,
    gradient: Array,
    w: Array,
    l1: Array,
    l2: Array,
    tolerance: float,
    lower: Array,
    members: Array,
    count: int,
) -> int:
    """Update the Cholesky factor so that its members span the non-zero coordinates.

    Along a dependency the fit stays and the penalty is linear, so going downhill there zeroes one
    of its coordinates. That keeps the factor regular when there are more terms than rows.
    """
    count = _drop_zeros(w, lower, members, count)
    inside = np.zeros(len(w), np.bool_)
    for place in range(count):
        inside[members[place]] = True
    for j in range(len(w)):
        while w[j] != 0 and not inside[j]:
            weights, terms = _extend(gram, l2, lower, members, count, j), members[: count + 1]
            if not len(weights):
                count += 1
                break
            slope = _dot(weights, _slopes(gradient, w, l1, l2, terms))
            step = weights * (slope / (_LEAST_CURVATURE * _dot(weights, weights)))
            if abs(slope) <= tolerance / 2 or _advance(gram, gradient, w, terms, step):
                break
            count = _drop_zeros(w, lower, members, count)
    return count


@compiled
def _jump(
    gram: Array, gradient: Array, w: Array, l1: Array, l2: Array, lower: Array, members: Array
) -> bool:
    """Go to the minimum for the present signs, or to the first sign change; True if all the way.

    Coordinate steps alone crawl when columns are nearly equal.
    """
    step = _slopes(gradient, w, l1, l2, members)
    _forward(lower, len(members), step)
    _backward(lower, len(members), step)
    return _advance(gram, gradient, w, members, step)


@compiled
def descend_on_gram(
    gram: Array,
    products: Array,
    l1: Array,
    l2: Array,
    positive: bool,
    tolerance: float,
    w: Array,
    lower: Array,
    members: Array,
    count: int,
) -> tuple[float, int]:
    """One round, in place. Returns the worst violation, and the size of the factor in `lower`."""
    gradient = products.copy()
    for j in range(len(w)):
        value, w[j] = w[j], 0.0
        if value != 0:
            _move(gram, gradient, w, j, value)
    change = _sweep(gram, gradient, w, l1, l2, positive, tolerance / 2)
    # Sweep the active set for as long as extending the factor would take, and no longer.
    size = np.count_nonzero(w)
    for _ in range((size**3 - count**3) // (6 * len(w) * size + 1)):
        if change > tolerance / 100:
            change = _sweep(gram, gradient, w, l1, l2, positive, 1e300)
    if change > tolerance / 100:
        for _ in range(50):
            count = _follow_support(gram, gradient, w, l1, l2, tolerance, lower, members, count)
            if _jump(gram, gradient, w, l1, l2, lower, members[:count]):
                break
    worst = 0.0
    for violation in violations(gradient, w, l1, l2, positive):
        worst = max(worst, violation) if math.isfinite(violation) else math.inf
    return worst, count


@compiled
def descend_on_residuals(
    csc: tuple[Array, Array, Array],
    weights: Array,
    centre: Array,
    length: Array,
    residual: Array,
    l1: Array,
    l2: Array,
    positive: bool,
    w: Array,
) -> float:
    """One sweep over sparse columns, in place. Returns the largest change.

    Centring would fill the columns, so it enters through the residual's weighted sum instead.
    """
    data, rows, starts = csc
    total = weight = largest = 0.0
    for i in range(len(residual)):
        total += weights[i] * residual[i]
        weight += weights[i]
    for j in range(len(w)):
        product = 0.0
        for k in range(starts[j], starts[j + 1]):
            product += data[k] * weights[rows[k]] * residual[rows[k]]
        value = _best(w[j] + (product - centre[j] * total) / length[j], l1[j], l2[j], positive)
        if value != w[j]:
            largest, change = max(largest, abs(value - w[j])), (value - w[j]) / length[j]
            w[j] = value
            for k in range(starts[j], starts[j + 1]):
                residual[rows[k]] -= change * data[k]
            total -= change * weight * centre[j]
    return largest
