"""The average effects of a treatment by imputation, and each row's influence on them.

The terms and the effects are fitted to the untreated rows alone. A treated row's effect is its
residual e from that fit, and an *estimand* is the weighted mean of e over some rows: all the
treated ones, or those some periods after adoption. It is a sum of w_i u_i y_i over all the rows,

    u_i = (1 if i is among those rows) - (D_i l + z_i g if i is untreated),

over their total weight. Here D has the levels' dummies and z what those leave of the terms, and l
and g solve the untreated rows' normal equations for those rows' sums of D and z. So an error that
is built on u allows for the first step.

A *lead* is the untreated rows some periods before adoption. Its u is its dummy less the fit of that
dummy, so the leads' coefficients are those of a regression with the leads added.

See Borusyak, Jaravel and Spiess (2024), "Revisiting event-study designs".
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.fitting.accumulate import Working
from leastwise.fitting.adoption.timing import NEVER, Panel, Timing
from leastwise.fitting.effects.within import State, Within
from leastwise.numerics.arrays import Array, add_each
from leastwise.numerics.core.levels import sum_by_level
from leastwise.passes.batches import Batch

_MOST_LATER = 60  # periods from adoption on, which have an estimand each
_MOST_LEADS = 8
_NOTHING_LEFT = 1e-7  # of a lead's dummy, as a share of its squares


def untreated_rows(panel: Panel, batch: Batch, eta: Array) -> Working:
    """The working rows of the first step, in which a treated row has no weight."""
    weights = batch.weights_or_ones * (1 - panel.rows(batch).treatment)
    return Working(batch.x, batch.y - eta, weights)


def event_times(timing: Timing, periods: int) -> Array:
    """The times since adoption that are estimated: the leads, and then 0, 1 and so on.

    The earlier half of the longest run-up stays without leads, as what they are compared with.
    """
    starts = timing.starts
    leads = min(int(starts[-1]) // 2, _MOST_LEADS)
    return np.arange(-leads, min(periods - int(starts[0]), _MOST_LATER))


class Seen(NamedTuple):
    """The rows of a batch under the first step."""

    units: Array
    periods: Array
    is_treated: Array
    z: Array
    residual: Array
    among: Array  # rows x estimands: all the treated rows, and then each event time


@dataclass(frozen=True)
class FirstStep:
    """The fit to the untreated rows, with all that places a row in time."""

    panel: Panel
    first: Array  # each unit's first treated period
    dated: Array  # a mask of the units that are known to adopt just then
    times: Array
    state: State

    def seen(self, batch: Batch) -> Seen:
        """The rows of a batch."""
        units, periods, treatment = self.panel.rows(batch)
        z, eta = self.state.within(batch.x)
        since = np.where(self.dated[units], periods - self.first[units], -NEVER)
        among = np.column_stack([treatment, since[:, None] == self.times])
        return Seen(units, periods, treatment == 1, z[:, :-1], batch.y - eta, among)


@dataclass(frozen=True)
class Influence:
    """The columns u of every term and then of every estimand, before any division."""

    step: FirstStep
    inverse: Array  # of the untreated rows' Z'WZ
    of_levels: Array  # l: levels x estimands
    of_terms: Array  # g: terms x estimands

    def columns(self, batch: Batch, seen: Seen) -> Array:
        """The columns at the rows of a batch."""
        assert batch.x.members is not None
        untreated = ~seen.is_treated[:, None]
        fit = batch.x.members.total(self.of_levels) + seen.z @ self.of_terms
        return np.hstack([untreated * (seen.z @ self.inverse), seen.among - untreated * fit])


class Estimands(NamedTuple):
    """The sums over the rows of each estimand, and the influence that follows from them."""

    influence: Influence
    rows: Array
    weights: Array
    totals: Array  # of the residuals
    converged: bool


def estimands_of(step: FirstStep, within: Within, inverse: Array) -> Estimands:
    """The estimands of a first step, which `within` has just made. They take two passes."""
    rows = within.sample.rows_for_iterating
    equations = within.equations(within.sum(step.state, partial(untreated_rows, step.panel)))
    task = partial(_sum, step, len(step.state.shares))
    by_level, by_term, (counts, weights, totals) = rows.reduce(task, add_each, "Imputing")
    solved = equations.solve(by_level, 1e-22 * weights, hard=within.hard)
    influence = Influence(step, inverse, solved.values, inverse @ by_term)
    return Estimands(influence, counts, weights, totals, solved.converged)


def _sum(step: FirstStep, levels: int, batch: Batch) -> list[Array]:
    assert batch.x.members is not None
    seen = step.seen(batch)
    weighted = seen.among * batch.weights_or_ones[:, None]
    return [
        sum_by_level(batch.x.members.numbers(), levels, weighted),
        seen.z.T @ weighted,
        np.array([seen.among.sum(axis=0), weighted.sum(axis=0), seen.residual @ weighted]),
    ]


def estimable_leads(gram: Array, weights: Array) -> list[int]:
    """The leads that the effects and the nearer leads do not explain, from their Gram matrix."""
    kept: list[int] = []
    for at in reversed(range(len(gram))):
        shares = np.linalg.solve(gram[np.ix_(kept, kept)], gram[kept, at])
        if gram[at, at] - gram[at, kept] @ shares > _NOTHING_LEFT * weights[at] > 0:
            kept.insert(0, at)
    return kept
