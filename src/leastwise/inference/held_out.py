"""Training rows as if each were new: their residuals under a fit to the other rows."""

from typing import NamedTuple

import numpy as np

from leastwise.fitting.leverage import leverages
from leastwise.fitting.optimum import Fitted
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.tables.cells.labels import crossed_labels

_LEAST_SLACK = 1e-9  # a row with less decides a coefficient alone, and cannot be held out
_LEAST_UNTUNED = 0.4  # the least share of the spare rows that tuning is taken to leave
_SMALL_MOVES = 0.15  # in deviations of the linear predictor
_SHARES_OF_A_MOVE = (1.0, 0.75, 0.5, 0.25, 0.1)
_SMALLEST_MEAN = 0.05  # the share of a fitted mean below which a held-out one does not fall


class HeldOut(NamedTuple):
    """The rows that can be held out. Each array has an entry for each."""

    y: Array
    weights: Array
    fitted: Array  # the linear predictor of the fit itself
    slack: Array  # one minus the leverage
    eta: Array  # the linear predictor by which to sort the residuals
    residuals: Array  # y - mean or, under a log link, y / mean - 1


def held_out(fitted: Fitted, batch: Batch) -> HeldOut:
    """The held-out residuals of a batch of training rows.

    With the leverages h of the terms and g of any absorbed effects, a residual has the variance
    1 - h - g. That of a new row is 1 / (1 - h) + g, since its levels have one row more behind them
    than a held-out row's would. Each residual grows by the root of that ratio, which without
    effects is the usual 1 / (1 - h).
    """
    link = fitted.family.link
    eta = fitted.estimate.linear_predictor(batch.x)
    of_terms = np.broadcast_to(leverages(fitted, batch), eta.shape)
    of_effects = _leverage_of_effects(fitted, batch)
    slack = 1 - of_terms - of_effects
    kept = np.flatnonzero(slack > _LEAST_SLACK)
    growth = np.sqrt((1 / (1 - of_terms) + of_effects)[kept] / slack[kept])
    if fitted.tuning:  # no row was held out from that
        growth /= max(1 - fitted.tuning / (slack.mean() * fitted.totals.rows), _LEAST_UNTUNED)
    eta = eta[kept]
    y = batch.y[kept]
    mean = link.mean(eta)
    without = mean - (y - mean) * (growth - 1)
    if link.additive:
        residuals = y - without
    else:
        without = np.maximum(without, _SMALLEST_MEAN * mean)
        residuals = y / without - 1
        without = np.log(without)
    key = _key(eta, without - eta, residuals, 1 - slack.mean())
    return HeldOut(y, batch.weights_or_ones[kept], eta, slack[kept], key, residuals)


def _key(eta: Array, moves: Array, residuals: Array, leverage: float) -> Array:
    """The linear predictor by which to sort residuals: the fitted one, plus some of its `moves`.

    A row's own target has pulled its fitted value, and the move to the held-out value undoes that.
    But a move goes against the row's residual. Where the fit is nearly level, the moves alone would
    sort the rows by their residuals, and each bin would hold a thin slice of those. So only as much
    of them is taken as leaves the correlation that overfitting can cause, the root of the mean
    leverage.
    """
    if not (len(eta) and np.ptp(eta) > 0):
        return eta
    for share in _SHARES_OF_A_MOVE:
        if not share * moves.std() > _SMALL_MOVES * eta.std():
            break
        key = eta + share * moves
        covariance = np.mean((key - key.mean()) * residuals)
        if covariance >= -np.sqrt(max(leverage, 0.0)) * key.std() * residuals.std():
            return np.asarray(key)
    return eta


def _leverage_of_effects(fitted: Fitted, batch: Batch) -> Array | float:
    """The leverage of each row's absorbed levels, which is about one over the rows of each."""
    effects = fitted.sample.design.effects
    if effects is None or fitted.absorption is None:
        return 0.0
    total = np.zeros(batch.block.size)
    for effect in effects.each:
        counted = fitted.sample.matrix.frame.training.effects[effect.columns]
        places = crossed_labels(batch.block, effect.columns).places(counted.names[0])
        total += 1 / counted.sums[0][places, 0]
    return total * fitted.absorption.rank / sum(effects.sizes)
