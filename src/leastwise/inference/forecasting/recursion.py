"""Forecasts one period after another, each fed back as a lag of the next, with their errors.

The error of the forecast at horizon h is taken as linear in independent sources of unit variance:
the k directions of the coefficients' error, and the noise of each period ahead. In units of the
linear predictor it is the vector

    E_h = g_h + sum over lags l < h of a_hl E_(h-l) + s_h e_h

where g_h is the row of the model matrix times a root of the coefficients' covariance, a_hl is how
the forecast moves with the one l periods before, and s_h is the spread of the period's own noise.
Its squared length is the variance. For an autoregression this is the sum of squared psi-weights
(Box and Jenkins, 1970), plus the coefficients' share by the delta method.

A fit to n periods understates the sum of the a_hl by about 4 / n, and intervals would then be too
narrow far ahead. So that bias is added to the nearest lag's a_hl.

Where the target is not lagged but its residuals correlate by r, the coefficients have partly fitted
the noise that is to come. That takes the share 2 r^h / (1 + r) off their variance.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from leastwise.design.design import Noise
from leastwise.design.expression import Variable, columns_in, inverse, of_predictor, smeared
from leastwise.design.series import LEAST_PERIODS, MOST_ROWS, Series
from leastwise.errors import UsageError, quoted
from leastwise.inference.results.intervals import in_target_units, uncertainty_of
from leastwise.inference.results.prediction import Screened
from leastwise.inference.results.record import Fit
from leastwise.messages import option
from leastwise.numerics.arrays import Array, or_one
from leastwise.tables.cells.zones import in_zone, utc_offsets
from leastwise.tables.table import NUMERIC_FORMS, Block, Column

_FACTOR = Variable("\0")  # stands for the smearing factor, under a name that no column has
_NUDGE = 1e-6  # the relative step of a numerical derivative


class Step(NamedTuple):
    """The forecasts of one period ahead, with an entry for each unit."""

    values: list[Array]  # the forecast, and then any bounds
    fed_back: Array  # the value for later lags: the forecast with no smearing factor
    reasons: list[str]  # why some units have no forecast


def series_for_forecasts(fit: Fit) -> Series:
    """The series of a model. A model that has none is refused."""
    if fit.series:
        return fit.series
    if fit.summary:
        raise UsageError(
            "A model that can be updated keeps no latest period to forecast from. Fit it without "
            + option("updatable", True)
            + "."
        )
    raise UsageError(
        f"This model has no periods to continue. Forecasts need {LEAST_PERIODS} or more evenly "
        "spaced times, with one row for each. Name their column with "
        + option("time")
        + f" and, if the table holds several series or over {MOST_ROWS:,} rows, add "
        + option("unit")
        + "."
    )


class Recursion:
    """The forecasts of a model, for all its units at once. Call `step` for each period in turn."""

    def __init__(self, fit: Fit, coverage: float | None = None) -> None:
        self.fit = fit
        self.series = series = series_for_forecasts(fit)
        self.coverage = coverage
        design = fit.design
        lags = {lag.name: lag for lag in series.lags}
        target = design.target.expression
        self.predicted, self._undo = inverse(target, known=lags)
        self.targets = [name for name in dict.fromkeys(columns_in(target)) if name not in lags]
        reads = [*(each.name for each in design.inputs), *columns_in(target)]
        self.lags = [lag for name, lag in lags.items() if name in reads]
        self.feedback = [lag for lag in self.lags if lag.column in self.targets]
        made = {series.time.name, *(each.name for each in series.units), *series.carried, *lags}
        given = [each.name for each in design.inputs if each.name not in made]
        given += [lag.column for lag in self.lags if lag.column not in (*self.targets, *made)]
        self.given = list(dict.fromkeys(given))  # the columns that a forecast cannot make
        self._check()
        # For the latest periods: the errors E_h, and the target's derivative in the predictor.
        self._errors: dict[int, tuple[Array, Array]] = {}
        self._horizon = 0
        self._first: Array | None = None  # the g_h of the first period, beside absorbed effects

    def _check(self) -> None:
        fit = self.fit
        if fit.family.by_class:
            raise UsageError(
                "Forecasts are of a number or of one chance. For several classes, use predict "
                "on rows of the future periods."
            )
        if not self.feedback:
            return
        name = quoted(self.feedback[0].column)
        forms = (fit.design.columns.get(lag.name) for lag in self.feedback)
        if fit.design.target.classes or any(
            each and (each.form not in NUMERIC_FORMS or each.levels) for each in forms
        ):
            why = f"a class of {name} is not a number that can be forecast"
        elif fit.family.quantile not in (None, 0.5):
            why = f"a quantile of {name} is no likely value of it"
        elif not isinstance(self.predicted, Variable):
            why = f"the target does not give {name} back"
        else:
            return
        raise UsageError(
            f"This model's forecasts cannot be fed into its lags, since {why}. Use predict on "
            "rows whose earlier periods are known."
        )

    def step(self, columns: Mapping[str, Column], times: Array, weights: Array) -> Step:
        """The forecasts of the next period, which has these inputs, times and weights."""
        self._horizon += 1
        block = self._block(columns, times)
        rows, eta = self._predictor(block)
        known = {lag.name: block.columns[lag.name] for lag in self.lags}
        fed_back = self._target(eta, known)
        reasons = list(rows.skipped)
        if not (self.feedback or self.coverage):
            return Step([self._mean(eta, known, np.ones(len(eta)))], fed_back, reasons)
        target = self.fit.design.target
        if self.coverage is None and target.smearing == 1 and not target.root_variance:
            return Step([fed_back], fed_back, reasons)
        noise = self._noise(eta) / np.sqrt(weights)
        errors = self._carried(block, eta, known)
        directions = self._of_coefficients(rows, noise)
        if rho := self.series.correlation:
            directions *= np.sqrt(1 - 2 * rho**self._horizon / (1 + rho))
        count = directions.shape[1]
        errors = np.pad(errors, [(0, 0), (0, count + self._horizon - errors.shape[1])])
        errors[:, :count] += directions
        eta_sd = np.sqrt(np.square(errors).sum(axis=1))
        growth = 1 + np.square(errors[:, count:]).sum(axis=1) / or_one(noise**2)
        errors[:, -1] = noise
        if self.feedback:
            self._errors[self._horizon] = errors, self._slope(eta, known)
            self._errors.pop(self._horizon - self.series.reach, None)
        values = [self._mean(eta, known, growth)]
        if self.coverage is not None:
            family = self.fit.family
            uncertainty = uncertainty_of(self.fit, np.nan_to_num(eta_sd), self.coverage)
            uncertainty = uncertainty._replace(weights=or_one(weights))
            low, high = family.prediction_interval(np.nan_to_num(eta), uncertainty)
            ends = in_target_units(self._undo, low, family.link.mean(eta), high, known)
            values += [np.where(np.isfinite(values[0] + eta_sd), each, np.nan) for each in ends]
        return Step(values, fed_back, reasons)

    def _block(self, columns: Mapping[str, Column], times: Array) -> Block:
        """The rows of one period, with their times in UTC and their offsets, as if read."""
        time = self.series.time
        offsets = None
        if zone := time.notation.zone if time.notation else "":
            if self.series.calendar.by_local_clock:
                times, offsets = in_zone(times, None, zone)
            else:
                offsets = utc_offsets(times, zone)
        block = Block(len(times), dict(columns))
        if time.name in self.fit.design.columns:
            block.columns[time.name] = times
            block.utc_offsets = {} if offsets is None else {time.name: offsets}
        return block

    def _predictor(self, block: Block) -> tuple[Screened, Array]:
        rows = Screened(self.fit.design, block)
        eta = self.fit.estimate.linear_predictor(rows.x)
        return rows, np.where((rows.status == 0) & ~rows.separated, eta, np.nan)

    def _target(self, eta: Array, known: Mapping[str, Column]) -> Array:
        return of_predictor(self._undo, self.fit.family.link.mean(eta), known)

    def _mean(self, eta: Array, known: Mapping[str, Column], growth: Array) -> Array:
        """The forecast. A log's smearing factor, exp(variance / 2), grows with its noise."""
        target = self.fit.design.target
        factor = target.smearing
        undo = self._undo if factor == 1 else smeared(self._undo, _FACTOR)
        columns = {**known, _FACTOR.name: np.power(factor, growth)}
        mean = of_predictor(undo, self.fit.family.link.mean(eta), columns)
        return np.asarray(mean + target.root_variance * growth)

    def _slope(self, eta: Array, known: Mapping[str, Column]) -> Array:
        """The derivative of the target in the linear predictor."""
        nudge = _NUDGE * or_one(np.maximum(np.abs(eta), self.fit.predictor.scale))
        rise = self._target(eta + nudge, known) - self._target(eta - nudge, known)
        return np.asarray(rise / (2 * nudge))

    def _noise(self, eta: Array) -> Array:
        """The spread of a period's own noise, in units of the linear predictor."""
        family = self.fit.family
        scale = self.fit.predictor.scale
        if family.link.additive:
            return np.full(len(eta), family.noise_spread or scale)
        excess = self.fit.design.noise or Noise()
        mean = family.link.mean(eta)
        more = (excess.linear * mean + excess.quadratic * mean**2) / family.link.slopes(eta)[0] ** 2
        return np.asarray(np.sqrt(scale**2 / family.information(eta) + more))

    def _of_coefficients(self, rows: Screened, noise: Array) -> Array:
        """The vectors g_h.

        Coefficients with no standard errors add the variance that they would to an average row:
        that of the noise, times their number over the number of rows. Absorbed effects have none,
        and take up most of the slopes' error. So beside them, only its change over time is added.
        """
        fit = self.fit
        root = fit.predictor.vcov_root
        unmeasured = 0
        if root is None or fit.result.absorbed:
            unmeasured = int(np.count_nonzero(fit.predictor.coef))
            unmeasured += fit.result.absorbed.rank if fit.result.absorbed else 1
        average = (noise * np.sqrt(unmeasured / fit.result.rows.used))[:, None]
        if root is None:
            return np.asarray(average)
        directions = rows.x.dot(root[1:], fit.predictor.shift) + root[0]
        if fit.result.absorbed:
            self._first = directions if self._first is None else self._first
            directions = directions - self._first
        return np.hstack([average, directions])

    def _carried(self, block: Block, eta: Array, known: Mapping[str, Column]) -> Array:
        """The sum of a_hl E_(h-l), with each a_hl from a central difference."""
        lags = [lag for lag in self.feedback if self._horizon - lag.periods in self._errors]
        if not lags:
            return np.zeros((block.size, 0))
        copies = block.take(np.tile(np.arange(block.size), 2 * len(lags)))
        nudges = [_NUDGE * or_one(np.abs(block.numbers(lag.name))) for lag in lags]
        for at, (lag, nudge) in enumerate(zip(lags, nudges, strict=True)):
            nudged = copies.numbers(lag.name).reshape(len(lags), 2, -1)
            nudged[at] += [nudge, -nudge]
        moved = {name: copies.columns[name] for name in known}
        ends = self._target(self._predictor(copies)[1], moved).reshape(len(lags), 2, -1)
        slope = self._slope(eta, known)
        slope[slope == 0] = 1.0
        earlier = [self._errors[self._horizon - lag.periods] for lag in lags]
        shares = np.nan_to_num((ends[:, 0] - ends[:, 1]) / (2 * np.array(nudges)))
        shares *= np.array([each for _, each in earlier]) / slope
        shares[np.argmin([lag.periods for lag in lags])] += self._bias(shares.sum(axis=0))
        total = np.zeros_like(self._errors[self._horizon - 1][0])
        for share, (errors, _) in zip(shares, earlier, strict=True):
            total[:, : errors.shape[1]] += share[:, None] * errors
        return total

    def _bias(self, persistence: Array) -> Array:
        """The amount by which a fit to n periods understates the sum r of the a_hl, up to r = 1.

        It is (1 + 3r) / n (Kendall, 1954), or (2 + 4r) / n beside a trend.
        """
        fit = self.fit
        periods = fit.result.rows.used
        if any(each.name in fit.design.columns for each in self.series.units):
            periods //= self.series.unit_count
        has_trend = self.series.time.name in fit.design.columns
        bias = (1 + has_trend + (3 + has_trend) * persistence) / max(periods, 1)
        return np.asarray(np.clip(bias, 0.0, np.maximum(1 - persistence, 0.0)))
