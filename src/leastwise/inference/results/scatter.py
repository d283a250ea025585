"""The scatter of new rows about their predictions, as held-out residuals show it.

The training rows are put in bins by their linear predictor, and each bin gives the quantiles of its
residuals. Lines join those, and stay level past the ends. So an interval widens, and leans, where
the errors do. Under a log link a residual is y / mean - 1, so that a zero stays a zero.

A new row falls under the i-th least of n residuals with a chance of i / (n + 1), which sets the
quantiles' places, as in conformal prediction (Lei et al., 2018, "Distribution-free predictive
inference for regression"). Tails that a bin is too small to show take their shape from all the
bins together, and those that no rows show take it from Student's t.
"""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta

from leastwise.families.family import Family, Uncertainty
from leastwise.numerics.arrays import Array, or_one
from leastwise.numerics.distributions import critical_value
from leastwise.records import Record

# The coverages whose two ends are saved. Those of any other come from lines between these.
COVERAGES = np.array([0.25, 0.5, 0.68, 0.8, 0.9, 0.95, 0.98, 0.99, 0.998])
_TAIL_DF = 6
_LEAST_IN_A_BIN = 15
_MOST_BINS = 12
_FULL_BIN = 200  # with so many rows for each, the bins at the ends can be narrower
_CHANCES = np.concatenate([1 - COVERAGES[::-1], [1.0], 1 + COVERAGES]) / 2
_MIDDLE = len(COVERAGES)


def _reach(coverage: float) -> float:
    return critical_value(coverage, _TAIL_DF)


def _reaches() -> Array:
    return np.array([0.0, *map(_reach, COVERAGES.tolist())])


class Scatter(Record, frozen=True):
    """The quantiles of the residuals at some values of the linear predictor."""

    eta: np.ndarray  # in rising order
    # A row for each eta: the lower ends of `COVERAGES` from the widest in, the median, and the
    # upper ends from the narrowest out.
    quantiles: np.ndarray
    by_weight: bool = False  # whether a row of weight w has 1 / w of the variance
    whole: bool = False  # whether the target is a count
    from_zero: bool = False  # whether it is never negative
    # The standard error of eta that the residuals already allow for. A larger one widens a row.
    usual_error: Annotated[float, Meta(ge=0)] = 0.0

    def ends(self, coverage: float) -> Array:
        """The lower end, the median and the upper end of an interval's residuals, at each eta."""
        reaches = _reaches()
        reach = _reach(coverage)
        middle = self.quantiles[:, _MIDDLE]
        sides = self.quantiles[:, _MIDDLE::-1], self.quantiles[:, _MIDDLE:]
        low, high = (np.array([np.interp(reach, reaches, row) for row in side]) for side in sides)
        beyond = max(reach / reaches[-1], 1.0)
        return np.array(
            [middle + (low - middle) * beyond, middle, middle + (high - middle) * beyond]
        )

    def bounds(self, family: Family, eta: Array, uncertainty: Uncertainty) -> tuple[Array, Array]:
        """The bounds of new rows, stretched to hold the prediction unless that is a quantile."""
        link = family.link
        low, middle, high = (
            np.interp(eta, self.eta, each) / np.sqrt(uncertainty.weights)
            for each in self.ends(uncertainty.coverage)
        )
        unusual = np.maximum(np.square(uncertainty.eta_sd) - self.usual_error**2, 0.0)
        unusual = unusual * critical_value(uncertainty.coverage, None) ** 2
        low = middle - np.sqrt((middle - low) ** 2 + unusual)
        high = middle + np.sqrt((high - middle) ** 2 + unusual)
        if family.quantile is None:
            low = np.minimum(low, 0.0)
            high = np.maximum(high, 0.0)
        mean = link.mean(eta)
        unit = 1.0 if link.additive else mean
        lower = mean + unit * low
        upper = mean + unit * high
        if self.from_zero:
            lower = np.maximum(lower, np.minimum(mean, 0.0))
        if not self.whole:
            return lower, upper
        return np.minimum(np.floor(lower + 0.5), np.floor(mean)), np.floor(upper + 0.5)


def normal_scatter(deviation: float, df: int) -> Scatter:
    """The scatter of normal residuals, whose deviation rests on `df` degrees of freedom."""
    upper = deviation * np.array([critical_value(each, df) for each in COVERAGES.tolist()])
    return Scatter(np.zeros(1), np.concatenate([-upper[::-1], [0.0], upper])[None])


def scatter_of(
    eta: Array, residuals: Array, at_floor: Array, holds_zero: bool, units: int
) -> Scatter:
    """The scatter of these held-out residuals, whose rows have these linear predictors.

    `at_floor` is a mask of the rows whose target is the least that it can be. `holds_zero`
    says whether an interval will be stretched to hold its prediction. `units` is the number
    of independent rows or groups among them, which sets the number of bins.
    """
    order = np.argsort(eta, kind="stable")
    eta = eta[order]
    residuals = residuals[order]
    bins = _bins(eta, units)
    knots = np.array([np.median(eta[each]) for each in bins])
    medians = np.array([np.median(residuals[each]) for each in bins])
    # Rows at the ends of a bent fit can lie far from their bin's median, so its line goes on.
    outer = eta[[0, -1]]
    reaches_out = len(bins) > 1 and units >= _FULL_BIN * len(bins) / 2
    below, above = (outer != knots[[0, -1]]) & reaches_out
    all_knots = np.concatenate([outer[:1][: int(below)], knots, outer[1:][: int(above)]])
    trend = np.interp(all_knots, knots, medians)
    if below:
        trend[0] += _slope(eta[bins[0]], residuals[bins[0]]) * (outer[0] - knots[0])
    if above:
        trend[-1] += _slope(eta[bins[-1]], residuals[bins[-1]]) * (outer[1] - knots[-1])
    left = residuals - np.interp(eta, all_knots, trend)
    spreads = np.array([_quantiles(left[each]) for each in bins])
    spreads = _with_pooled_tails(spreads, [left[each] for each in bins])
    floors = [at_floor[order][each].mean() for each in bins]
    ends = (int(below), int(above))
    quantiles = trend[:, None] + np.pad(spreads, [ends, (0, 0)], "edge")
    rows = map(partial(_with_tails_shared, holds_zero), quantiles, np.pad(floors, ends, "edge"))
    return Scatter(all_knots, np.array(list(rows)))


def _with_tails_shared(holds_zero: bool, quantiles: Array, floor: float) -> Array:
    """The ends of the intervals, where one tail takes the chance that the other cannot have.

    That is so if the lower tail is all within the share `floor` of the rows, below which none can
    fall. With `holds_zero`, it is also so if a tail would pass the prediction itself.
    """
    tails = (1 - COVERAGES) / 2
    lower = tails
    if holds_zero:
        below_zero = np.interp(0.0, quantiles, _CHANCES)
        lower = np.where(COVERAGES < 0.5, tails, np.clip(tails, below_zero - COVERAGES, below_zero))
    lower = np.where(tails < floor, 0.0, lower)
    chances = np.concatenate([np.minimum.accumulate(lower)[::-1], [0.5], lower + COVERAGES])
    return np.asarray(np.interp(np.maximum.accumulate(chances), _CHANCES, quantiles))


def _bins(eta: Array, units: int) -> list[slice]:
    """Runs of rows in the order of eta, which never part rows of equal eta."""
    count = len(eta)
    even = np.linspace(0, 1, int(np.clip(round(units**0.5 / 3), 1, _MOST_BINS)) + 1)
    if units >= _FULL_BIN * _MOST_BINS:
        even = 0.4 * even + 0.3 * (1 - np.cos(np.pi * even))
    at = eta[(even[1:-1] * count).astype(int)]
    cuts = [0]
    for start, stop in zip(
        np.searchsorted(eta, at), np.searchsorted(eta, at, "right"), strict=True
    ):
        for cut in (int(start), int(stop)):
            if min(cut - cuts[-1], count - cut) >= max(_LEAST_IN_A_BIN, count // 50):
                cuts.append(cut)
    return [slice(*ends) for ends in pairwise([*cuts, count])]


def _slope(eta: Array, residuals: Array) -> float:
    """The slope from the medians of the lower half of the rows to those of the upper, or 0.

    It is 0 unless the medians lie clearly apart.
    """
    lower, upper = np.array_split(np.array([eta, residuals]), 2, axis=1)
    run, rise = np.median(upper, axis=1) - np.median(lower, axis=1)
    noise = np.subtract(*np.quantile(residuals, [0.75, 0.25])) * 2 / np.sqrt(len(eta))
    return float(rise / run) if run > 0 and abs(rise) > 2.5 * noise else 0.0


def _quantiles(values: Array) -> Array:
    """The quantiles at `_CHANCES`. Past what the values show, they grow as those of t do."""
    count = len(values)
    found = np.interp(_CHANCES * (count + 1), np.arange(1, count + 1), np.sort(values))
    reaches = _reaches()
    shown = _reach(max((count - 1) / (count + 1), COVERAGES[0]))
    stretch = np.maximum(np.concatenate([reaches[:0:-1], reaches]) / shown, 1.0)
    return np.asarray(found[_MIDDLE] + (found - found[_MIDDLE]) * stretch)


def _with_pooled_tails(quantiles: Array, bins: list[Array]) -> Array:
    """The bins' quantiles, with those that rest on under two rows in the shape of all the bins'."""
    shown = int(np.sum((1 - COVERAGES) / 2 * (min(map(len, bins)) + 1) >= 2))
    if len(bins) == 1 or not shown:
        return quantiles
    middle = quantiles[:, [_MIDDLE]]
    sizes = np.abs(quantiles[:, [_MIDDLE - shown, _MIDDLE + shown]] - middle)
    scaled = [
        (values - centre) / or_one(size)[1 * (values > centre)]
        for values, centre, size in zip(bins, middle, sizes, strict=True)
    ]
    pooled = _quantiles(np.concatenate(scaled))
    result = quantiles.copy()
    result[:, : _MIDDLE - shown] = middle + sizes[:, :1] * np.minimum(pooled[: _MIDDLE - shown], -1)
    result[:, _MIDDLE + shown + 1 :] = middle + sizes[:, 1:] * np.maximum(
        pooled[_MIDDLE + shown + 1 :], 1
    )
    return result
