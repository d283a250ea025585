"""Intervals and tests from the profile likelihood, for fits whose likelihood is far from normal.

A coefficient's profile is the best likelihood that the others can reach while it is held fixed.
"""

import math
from typing import NamedTuple

import numpy as np

from leastwise.fitting.optimum import Likelihood
from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers import smooth

_MOST_STEPS = 500
_TOLERANCE = 1e-9  # of a standard error


class Profile(NamedTuple):
    """The tests and intervals of a profile likelihood.

    The arrays have an entry for each term. NaN marks a search that did not converge.
    """

    statistic: Array  # the signed root of the likelihood ratio against a coefficient of 0
    low: Array
    high: Array
    ratio_statistic: float  # against all the slopes being 0


def profile(likelihood: Likelihood, terms: Array, critical: float) -> Profile:
    """The profile test and interval of each term, at some dozens of passes a term.

    The coefficient of term j is terms[j] @ w, for the likelihood's parameters w. The intercept
    comes first.
    """
    best = likelihood.function(likelihood.least)
    table = []
    for term in terms:
        if not term.any():
            table.append([math.nan] * 3)
            continue
        size = math.sqrt(_ratio_statistic(likelihood, best, term[None]))
        ends = (_bound(likelihood, best, term, side * critical) for side in (-1, 1))
        table.append([math.copysign(size, term @ best.at), *ends])
    statistic, low, high = np.array(table).T
    slopes = terms[1:][terms[1:].any(axis=1)]
    return Profile(statistic, low, high, _ratio_statistic(likelihood, best, slopes))


def _ratio_statistic(likelihood: Likelihood, best: smooth.Local, held: Array) -> float:
    """Twice the log-likelihood that is lost by holding these combinations of w at zero."""
    held = held / np.linalg.norm(held, axis=1, keepdims=True)
    free = np.linalg.qr(held.T, mode="complete").Q[:, len(held) :]
    start = free @ (free.T @ best.at)  # which changes eta as little as can be
    if not likelihood.function(start).value < likelihood.function(0 * start).value:
        start = 0 * start
    run = smooth.minimise(likelihood.function, start, likelihood.longest, 1e-9, free, _MOST_STEPS)
    return max(2 * (run.point.value - best.value), 0.0) if run.converged else math.nan


def _bound(likelihood: Likelihood, best: smooth.Local, term: Array, critical: float) -> float:
    """One end of a term's profile interval, on the side that the sign of `critical` gives.

    Each step goes to the end that the local quadratic model gives (Venzon and Moolgavkar, 1988).
    """
    here = best
    last = np.zeros(len(term))
    share = 1.0
    for _ in range(_MOST_STEPS):
        downhill, along = np.linalg.solve(here.hessian, np.column_stack([-here.gradient, term])).T
        room = critical**2 + 2 * (best.value - here.value) - here.gradient @ downhill
        move = downhill + along * math.copysign(math.sqrt(max(room, 0) / (term @ along)), critical)
        if move @ here.hessian @ move < _TOLERANCE**2 + 1e-26 * best.value**2:
            return float(term @ (here.at + move))
        share = share / 2 if move @ last < -(last @ last) / 2 else min(1.25 * share, 1.0)
        length = max(float(np.linalg.norm(move)) / likelihood.longest, 1.0)
        there = likelihood.function(here.at + move * share / length)
        if math.isfinite(there.value):
            here = there
            last = move
        else:
            last = -move  # so that the next step is shorter
    return math.nan
