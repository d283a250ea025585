"""Huber and quantile regression: losses that a few wild targets cannot take over.

Neither assumes a distribution, so prediction intervals come from the training residuals.
"""

import math
from copy import copy
from typing import Any, Self

import numpy as np

from leastwise.checks import check_number
from leastwise.families.family import Derivatives, Family, FittedRows, Uncertainty
from leastwise.families.links import Identity
from leastwise.families.properties import Property, Reasons
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import critical_value, normal_cdf, normal_quantiles

HUBER_K = 1.345  # scales; it costs 5% of efficiency where the noise is normal
# The residuals are kept as their quantiles at these normal scores.
SCORES = np.linspace(-4, 4, 81)
_NORMAL_MEDIAN = 0.6745  # of |z|, to the digits that R uses
# An outlier's working weight, as a share of that in reweighted least squares. Any share over a half
# keeps that method's promise that no step raises the loss, and a small one converges sooner.
_OUTLIER_SHARE = 0.55
# Beyond this many corners it gets the whole weight. A small share would overshoot while most rows
# are that far out, as they are after a start that a wild target has spoilt.
_FAR = 10
_TRACE_SHARE = 1e-4  # as good as none, but a level whose rows are all outliers stays solvable


def quantiles_of(residuals: Array) -> list[float]:
    """The residuals' quantiles at `SCORES`.

    A new row falls under the i-th least of n with a chance of i / (n + 1). Past the ends, where the
    rows say nothing, the quantiles go on as a normal distribution's would.
    """
    count = len(residuals)
    ordered = np.sort(residuals)
    places = np.clip(normal_cdf(SCORES) * (count + 1) - 1, 0, count - 1)
    below = np.floor(places).astype(np.intp)
    above = np.minimum(below + 1, count - 1)
    values = ordered[below] + (places - below) * (ordered[above] - ordered[below])
    reach = max(float(normal_quantiles(np.array(count / (count + 1)))), 0.1)
    middle = values[len(SCORES) // 2]
    return list((middle + (values - middle) * np.maximum(np.abs(SCORES) / reach, 1)).tolist())


class Robust(Family):
    """A loss with two fitted parameters: the residuals' typical `scale`, and their quantiles."""

    link = Identity()
    estimates_dispersion = True
    statistics: tuple[str, ...] = ()
    checks = ("reset", "durbin_watson")

    def __init__(self, scale: float = 1.0, residuals: list[float] | None = None) -> None:
        if scale != math.inf:
            check_number("scale", scale + 0.0, 0)
        self.scale = scale
        self.residuals = residuals
        self._quantiles = np.array(SCORES if residuals is None else residuals, np.float64)
        if self._quantiles.shape != SCORES.shape:
            raise ValueError("its residuals are wrong")
        chances = np.exp(-(SCORES**2) / 2)
        self.noise_spread = math.sqrt(np.average(self._quantiles**2, weights=chances))

    @property
    def lacks(self) -> Reasons:
        return super().lacks | {
            Property.LIKELIHOOD: "it assumes no distribution for the target",
            Property.LEVERAGE: "it caps each residual's pull, so that no hat matrix gives its fit",
            Property.PLAIN_MATRIX: "its loss is in pieces, and the fit decides which a row is on",
        }

    def information(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def row_metrics(self, eta: Array, y: Array) -> dict[str, Array]:
        return super().row_metrics(eta, y) | {"mae": np.abs(y - eta)}

    def prediction_interval(self, eta: Array, uncertainty: Uncertainty) -> tuple[Array, Array]:
        """The residuals' own bounds, each moved out from their median for the error of eta."""
        reach = critical_value(uncertainty.coverage, None)
        middle = self._quantiles[len(SCORES) // 2]
        ends = np.interp([-reach, reach], SCORES, self._quantiles) - middle
        shrink = 1 / np.sqrt(uncertainty.weights)
        below, above = (
            np.hypot(end * shrink * max(reach / SCORES[-1], 1), reach * uncertainty.eta_sd)
            for end in ends
        )
        return eta + middle * shrink - below, eta + middle * shrink + above


class Huber(Robust):
    """Squared error up to k scales from the fit, and absolute error beyond, as in R's MASS::rlm.

    The scale is the median absolute residual over 0.6745, and is measured anew after each step. An
    infinite scale, which gives least squares, stands for one that is not yet known. See Huber
    (1981), Robust Statistics, chapter 7.
    """

    name = "huber"
    title = "Huber regression"
    weights_are_precisions = True
    parameter_names = ("scale", "residuals")
    is_m_estimator = True
    loss_name = "huber_loss"
    loss_per_deviance = 0.5
    metrics = ("huber_loss", "mae", "rmse")
    statistics = ("scale",)
    _root_weights: Any = 1.0
    _shares = (_OUTLIER_SHARE, 1.0)  # of a near outlier and of a far one

    def __init__(self, scale: float = math.inf, residuals: list[float] | None = None) -> None:
        super().__init__(scale, residuals)
        self.unit = scale or 1.0
        self.largest_score = HUBER_K * scale

    def pilot(self) -> Self:
        return self.changed(scale=math.inf, residuals=None)

    def updated(self, rows: FittedRows, tolerance: float) -> Self:
        scale = max(_median_scale(rows.residuals()), rows.rounding)
        is_known = math.isfinite(self.scale)
        if is_known and abs(scale - self.scale) <= max(tolerance * scale, rows.rounding):
            return self
        return self.changed(scale=scale)

    def with_exact_curvature(self) -> Self:
        family = copy(self)
        family._shares = (_TRACE_SHARE, _TRACE_SHARE)
        return family

    def concluded(self, rows: FittedRows) -> Self:
        """The family with the residuals' quantiles, and a scale of 0 if most rows fit exactly."""
        residuals = rows.residuals()
        scale = _median_scale(residuals)
        spare = max(len(residuals) - rows.rank, 1)
        return self.changed(
            scale=scale if scale > 1000 * rows.rounding else 0.0,
            residuals=quantiles_of(residuals * math.sqrt(len(residuals) / spare)),
        )

    def first_guess(self, y: Array, mean: float) -> Array:
        return y

    @property
    def corner(self) -> Any:
        """The size of residual at which the loss turns from a square to a line."""
        return HUBER_K * self.scale / self._root_weights

    def at_weights(self, weights: Array | None) -> Self:
        """The family for rows with 1 / weight of the variance, and so with nearer corners."""
        family = copy(self)
        family._root_weights = 1.0 if weights is None else np.sqrt(weights)
        return family

    def deviance(self, eta: Array, y: Array) -> Array:
        size = np.abs(y - eta)
        inside = np.minimum(size, self.corner)
        return np.asarray(inside * (2 * size - inside))

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        """The derivatives. For an outlier's curvature, a share of corner / |residual| stands in."""
        residual = y - eta
        score = np.clip(residual, -self.corner, self.corner)
        inside = score == residual
        weight = score / np.where(inside, 1.0, residual)
        stand_in = weight * np.where(weight > 1 / _FAR, *self._shares)
        return Derivatives(self.deviance(eta, y), score, np.where(inside, 1.0, stand_in))

    def observed_curvature(self, eta: Array, y: Array) -> Array:
        return np.asarray(np.abs(y - eta) <= self.corner, np.float64)


def _median_scale(residuals: Array) -> float:
    return float(np.median(np.abs(residuals), overwrite_input=True)) / _NORMAL_MEDIAN


class Quantile(Robust):
    """A row above the fit costs `quantile` times its distance, and one below the rest of it."""

    name = "quantile"
    quantile: float
    parameter_names = ("quantile", "scale", "residuals")
    optimiser = "quantile"
    loss_name = "quantile_loss"
    metrics = ("quantile_loss", "mae", "share_below")
    statistics = ("quantile",)

    def __init__(
        self, quantile: float = 0.5, scale: float = 1.0, residuals: list[float] | None = None
    ) -> None:
        super().__init__(scale, residuals)
        check_number("quantile", quantile + 0.0, 0, 1, kind="open")
        self.quantile = quantile
        self.title = (
            "Median regression" if quantile == 0.5 else f"Quantile regression ({quantile:g})"
        )

    @property
    def lacks(self) -> Reasons:
        reason = "its loss is straight on both sides of the fit, and so has no curvature"
        return super().lacks | {Property.NEWTON_STEPS: reason}

    def side(self, residual: Array) -> Array:
        """The sign of a residual, which is 0 for a row that the fit passes through."""
        return np.asarray(np.sign(residual) * (np.abs(residual) > 1e-9 * self.scale))

    def deviance(self, eta: Array, y: Array) -> Array:
        return np.asarray((y - eta) * (self.quantile - (y < eta)))

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        """The derivatives of the whole loss. It has no curvature, so 1 stands in."""
        side = self.side(y - eta)
        score = np.abs(side) * (self.quantile - (side < 0))
        return Derivatives(self.deviance(eta, y), score, self.information(eta))

    def row_metrics(self, eta: Array, y: Array) -> dict[str, Array]:
        return super().row_metrics(eta, y) | {"share_below": (1 - self.side(y - eta)) / 2}
