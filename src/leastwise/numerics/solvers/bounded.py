"""Least squares and ridge with bounds on the coefficients, by an active-set method.

The method keeps a feasible point, and a set of slopes that are held at a bound:

1. Solve the normal equations of the free slopes.
2. If that answer breaks a bound, go as far as the first bound on the way, and hold that slope.
3. Otherwise, free the held slope whose gradient points furthest inside. If none does, stop.

See Stark and Parker (1995), "Bounded-variable least-squares: an algorithm and applications".
Coordinate descent gives the first point, so that one solve is usually enough.
"""

from dataclasses import replace

import numpy as np

from leastwise.numerics.arrays import Array, or_one
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.solvers import cholesky, least_squares
from leastwise.numerics.solvers.solution import Box, Penalty, Solution
from leastwise.numerics.system import System

Limits = tuple[float | None, int | None]  # the tolerance and the most iterations of a lasso


def solve(
    system: System,
    penalty: Penalty,
    among: Array,
    start: Array | None = None,
    limits: Limits = (None, None),
) -> Solution:
    """The minimum within `penalty.bounds`, with only the terms that `among` masks.

    The objective is convex. So if its minimum without the intercept's bounds breaks one of them,
    the minimum with them has the intercept at that bound.
    """
    box = penalty.bounds
    assert box is not None
    solution = _solve_slopes(system, penalty, box, among, start, limits)
    columns = system.columns
    intercept = float((solution.anchor - (solution.coef * columns.shift[:-1]).sum()).hi)
    bound = float(np.clip(intercept, *box.intercept))
    if bound == intercept or not columns.intercept:
        return solution
    held = _solve_slopes(system.through(bound), penalty, box, solution.kept & among, start, limits)
    at_bounds = {-1: bound} | held.at_bounds
    return replace(held, dependencies=solution.dependencies, at_bounds=at_bounds)


def _solve_slopes(
    system: System, penalty: Penalty, box: Box, among: Array, start: Array | None, limits: Limits
) -> Solution:
    if penalty.l1:
        found = least_squares.solve(system, penalty, start, *limits, among)
        coef = found.coef.hi
        held = among & ((coef == box.lower) | (coef == box.upper))
        # A zero is the bound's doing only if the rows pull harder than the lasso resists.
        pull = np.abs(system.xty - system.gram.hi[:-1, :-1] @ coef)
        held &= (coef != 0) | (pull > (1 + 1e-6) * penalty.l1 * penalty.scale)
        return replace(found, at_bounds=_by_position(coef, held))
    unbounded = cholesky.solve(system, penalty, among)
    kept = unbounded.kept
    if not _outside(unbounded.coef.hi, box)[kept].any():
        return unbounded
    coef = least_squares.solve(system, penalty, start, among=kept).coef.hi
    coef = np.where(kept, np.clip(np.nan_to_num(coef), box.lower, box.upper), 0.0)
    held = kept & ((coef == box.lower) | (coef == box.upper))
    converged = False
    for _ in range(4 * len(coef) + 4):
        found = _holding(system, penalty, kept & ~held, coef * held)
        if (beyond := np.flatnonzero(kept & _outside(found.coef.hi, box))).size:
            ends = np.clip(found.coef.hi, box.lower, box.upper)
            step = found.coef.hi - coef
            shares = (ends - coef)[beyond] / step[beyond]
            first = beyond[np.argmin(shares)]
            coef = np.where(kept, np.clip(coef + shares.min() * step, box.lower, box.upper), 0.0)
            coef[first] = ends[first]
            held[first] = True
            continue
        coef = found.coef.hi
        pull = _inward_pull(system, penalty, box, found.coef) * held
        converged = not pull.any()
        if converged:
            break
        held[np.argmax(pull)] = False
    return replace(
        found,
        name="active-set",
        kept=kept,
        dependencies=unbounded.dependencies,
        converged=converged,
        at_bounds=_by_position(coef, held),
    )


def _outside(coef: Array, box: Box) -> Array:
    return np.asarray((coef < box.lower) | (coef > box.upper))


def _by_position(coef: Array, held: Array) -> dict[int, float]:
    return {at: float(coef[at]) for at in np.flatnonzero(held).tolist()}


def _holding(system: System, penalty: Penalty, free: Array, values: Array) -> Solution:
    """The best free slopes, beside others that are held at these values."""
    found = cholesky.solve(system.about(-values, 0.0), penalty, free)
    coef = found.coef + values
    return replace(found, coef=coef, anchor=system.columns.anchor(coef))


def _inward_pull(system: System, penalty: Penalty, box: Box, coef: Doubled) -> Array:
    """The part of each slope's gradient that leads into the box and is more than rounding."""
    gradient = (system.gram[-1, :-1] - (system.gram[:-1, :-1] * coef[:, None]).sum()).hi
    if (ridge := penalty.ridge) is not None:
        gradient = gradient - ridge * coef.hi
    up = np.where(coef.hi < box.upper, gradient, 0.0)
    down = np.where(coef.hi > box.lower, -gradient, 0.0)
    rounding = 4 * system.noise[:-1] * np.linalg.norm(np.append(coef.hi, 1.0) * system.noise)
    lengths = or_one(np.sqrt(np.maximum(np.diag(system.gram.hi)[:-1], 0.0)))
    return np.asarray(np.maximum(np.maximum(up, down) - rounding, 0.0) / lengths)
