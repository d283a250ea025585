"""The rule by which the panel finds a case's range, as data for `templates/panel.js`.

Most rules are `predict`'s own formulas. A family whose interval has none that the script knows gets
a table of it, over the linear predictor and its standard error.
"""

import base64
from typing import Any

import numpy as np

from leastwise.inference.results.intervals import (
    has_textbook_interval,
    uncertainty_of,
    why_no_interval,
)
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import critical_value

COVERAGE = 0.9
_MOST_COEFFICIENTS = 400  # past this, the root of their covariance would make the page too large
_ETAS = np.linspace(-6, 6, 97)  # about the mean linear predictor
_ERRORS = np.append(0.0, np.geomspace(0.25, 1000, 80))  # times the error of a central row


def rule_for(fit: Fit, base: float, weight: float | None) -> dict[str, Any] | None:
    """The rule for a case of this weight, or of its own for None. None if there is no range."""
    root = fit.predictor.vcov_root if has_textbook_interval(fit) else None
    if why_no_interval(fit) or (root is not None and len(root) > _MOST_COEFFICIENTS):
        return None
    if fit.design.random:  # whose range needs a matrix for every level
        return None
    family = fit.family
    uncertainty = uncertainty_of(fit, np.zeros(1), COVERAGE)
    rule: dict[str, Any] = {"additive": family.link.additive, "root": None}
    if root is not None:
        rule["root"] = _packed(root)
    if scatter := fit.scatter:
        return rule | {
            "kind": "scatter",
            "knots": scatter.eta.tolist(),
            "ends": scatter.ends(COVERAGE).tolist(),
            "usualError": scatter.usual_error,
            "reach": critical_value(COVERAGE, None),
            "holdsMean": family.quantile is None,
            "fromZero": scatter.from_zero,
            "whole": scatter.whole,
        }
    reach = critical_value(COVERAGE, uncertainty.df)
    if family.link.is_probability:
        return rule | {"kind": "classes" if family.by_class else "chance", "reach": reach}
    if family.quadratic:
        return rule | {"kind": "normal", "reach": reach, "noise": uncertainty.scale}
    if (spread := family.count_spread(uncertainty)) is not None:
        return rule | {"kind": "count", **spread._asdict()}
    assert root is not None
    return None if weight is None else rule | _table(fit, base, weight, root)


def _packed(root: Array) -> str:
    """The lower triangle of a triangular root of the same covariance, as Base64 of float64."""
    triangle = np.zeros((len(root), len(root)))
    found = np.transpose(np.linalg.qr(root.T, mode="r"))
    triangle[:, : found.shape[1]] = found
    return base64.b64encode(triangle[np.tril_indices(len(root))].astype("<f8").tobytes()).decode()


def _table(fit: Fit, base: float, weight: float, root: Array) -> dict[str, Any]:
    """The bounds less the mean, or over it, on a grid. If eta does not move them, one serves."""
    link = fit.family.link
    assert fit.centres is not None
    central = float(np.linalg.norm(np.append(1.0, fit.centres.mean - fit.predictor.shift) @ root))
    errors = _ERRORS * (central or 1.0)
    eta, eta_sd = (each.ravel() for each in np.meshgrid(base + _ETAS, errors, indexing="ij"))
    uncertainty = uncertainty_of(fit, eta_sd, COVERAGE)._replace(weights=weight)
    with np.errstate(all="ignore"):
        ends = np.array(fit.family.prediction_interval(eta, uncertainty))
    ends = (ends - eta if link.additive else ends / link.mean(eta)).reshape(2, len(_ETAS), -1)
    usable = np.cumprod(np.isfinite(ends).all(axis=(0, 1))).astype(bool)
    ends = ends[:, :, usable]
    count = 1 if np.allclose(ends, ends[:, :1], rtol=1e-6, atol=0) else len(_ETAS)
    short = np.vectorize(lambda value: float(f"{value:.5g}"), [float])(ends[:, :count])
    knots = (base + _ETAS[:count]).tolist()
    return {
        "kind": "table",
        "knots": knots,
        "errors": errors[usable].tolist(),
        "ends": short.tolist(),
    }
