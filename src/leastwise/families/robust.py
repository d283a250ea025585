"""Huber and quantile regression: losses that a few wild targets cannot take over.

Neither assumes a distribution, so prediction intervals come from the training residuals.
"""

from copy import copy
from typing import Any, Self

import numpy as np

from leastwise.checks import check_number
from leastwise.families.family import Derivatives, Family, Uncertainty
from leastwise.families.links import Identity
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import critical_value

HUBER_K = 1.345  # scales; it costs 5% of efficiency where the noise is normal
# The residuals are kept as their quantiles at these normal scores.
SCORES = np.linspace(-4, 4, 81)
_OUTLIER_CURVATURE = 1e-3


class Robust(Family):
    """A fit sets `scale`, the residuals' typical size, and `residuals`, their quantiles."""

    link = Identity()
    estimates_dispersion = True
    takes_penalty = takes_solver = False
    undefined_errors = ("hc2", "hc3")
    statistics: tuple[str, ...] = ()
    checks = ("reset", "durbin_watson")

    def __init__(self, scale: float = 1.0, residuals: list[float] | None = None) -> None:
        check_number("scale", scale + 0.0, 0)
        self.scale, self.residuals = scale, residuals
        self._quantiles = np.array(SCORES if residuals is None else residuals, np.float64)
        if self._quantiles.shape != SCORES.shape:
            raise ValueError("its residuals are wrong")

    def information(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def row_metrics(self, eta: Array, y: Array) -> dict[str, Array]:
        return super().row_metrics(eta, y) | {"mae": np.abs(y - eta)}

    def prediction_interval(self, eta: Array, doubt: Uncertainty) -> tuple[Array, Array]:
        """The residuals' own bounds, each moved out from their median for the doubt about eta."""
        reach, middle = critical_value(doubt.coverage, None), self._quantiles[len(SCORES) // 2]
        ends = np.interp([-reach, reach], SCORES, self._quantiles) - middle
        shrink = 1 / np.sqrt(doubt.weights)
        below, above = (
            np.hypot(end * shrink * max(reach / SCORES[-1], 1), reach * doubt.eta_sd)
            for end in ends
        )
        return eta + middle * shrink - below, eta + middle * shrink + above


class Huber(Robust):
    """Squared error up to k scales from the fit, and absolute error beyond."""

    name = "huber"
    title = "Huber regression"
    weights_are_precisions = True
    parameter_names = ("scale", "residuals")
    method = "huber"
    loss_name = "huber_loss"
    loss_per_deviance = 0.5
    metrics = ("huber_loss", "mae", "rmse")
    statistics = ("scale",)
    _root_weights: Any = 1.0

    @property
    def corner(self) -> Any:
        """The size of residual at which the loss turns from a square to a line."""
        return HUBER_K * self.scale / self._root_weights

    def at_weights(self, weights: Array | None) -> Self:
        """As in R's rlm, a row of weight w has 1 / w of the variance, so its corner is nearer."""
        family = copy(self)
        family._root_weights = 1.0 if weights is None else np.sqrt(weights)
        return family

    def deviance(self, eta: Array, y: Array) -> Array:
        size = np.abs(y - eta)
        inside = np.minimum(size, self.corner)
        return np.asarray(inside * (2 * size - inside))

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        """An outlier has no curvature. A trace of one keeps a level of outliers alone solvable."""
        residual = y - eta
        score = np.clip(residual, -self.corner, self.corner)
        inside = score == residual
        trace = _OUTLIER_CURVATURE * score / np.where(inside, 1.0, residual)
        return Derivatives(self.deviance(eta, y), score, np.where(inside, 1.0, trace))


class Quantile(Robust):
    """A row above the fit costs `quantile` times its distance, and one below the rest of it."""

    name = "quantile"
    parameter_names = ("quantile", "scale", "residuals")
    method = "quantile"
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

    def side(self, residual: Array) -> Array:
        """The sign of a residual, which is 0 for a row that the fit passes through."""
        return np.asarray(np.sign(residual) * (np.abs(residual) > 1e-9 * self.scale))

    def deviance(self, eta: Array, y: Array) -> Array:
        return np.asarray((y - eta) * (self.quantile - (y < eta)))

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        """The score is that of the whole loss. It has no curvature, so 1 stands in."""
        side = self.side(y - eta)
        score = np.abs(side) * (self.quantile - (side < 0))
        return Derivatives(self.deviance(eta, y), score, self.information(eta))

    def row_metrics(self, eta: Array, y: Array) -> dict[str, Array]:
        return super().row_metrics(eta, y) | {"share_below": (1 - self.side(y - eta)) / 2}
