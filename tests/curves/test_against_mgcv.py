"""Smooth curves, their errors and their tests, against mgcv's as answers/mgcv.R wrote them.

Both tools have the same knots and penalty. They agree only as far as the search for the smoothness
goes, and leastwise rounds the residual degrees of freedom in a sandwich's factor.
"""

import functools
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import leastwise as lw

R = json.loads((Path(__file__).parent / "answers" / "mgcv.json").read_text())
LINKS = {"linear": np.asarray, "poisson": np.log, "logistic": special.logit}
# How near the smoothness comes to mgcv's: the search ends sooner where each turn costs passes.
NEAR = {"linear": 1e-4, "poisson": 1e-3, "logistic": 5e-3}
ROUNDING = {"hc1": 1e-3, "cluster": 1e-3}  # half a degree of freedom in 290, under a square root
each_case = pytest.mark.parametrize(
    "case",
    R["cases"],
    ids=lambda case: "-".join([case["family"], *case["curves"]]) + "-weighted" * case["weighted"],
)
each_kind = pytest.mark.parametrize("kind", ["classical", "hc0", "hc1", "hc3", "cluster"])


def table():
    """The rows of mgcv.R, whose noise grows with x and is partly shared within firms."""
    i = np.arange(1, 301)
    z, lead, u = (np.sin(i + 1000 * turn) * 43758.5453 % 1 for turn in (1, 2, 3))
    x, firm = (i * np.sqrt(2) % 1) ** 1.5, i % 25
    eta = 1.5 * np.sin(6 * x) + 4 * (z - 0.5) ** 2 + 0.5 * (x + lead) + 0.4 * np.sin(firm)
    targets = {
        "linear": eta + (0.3 + x) * special.ndtri(u),
        "poisson": stats.poisson.ppf(u, np.exp(eta)),
        "logistic": 1 * (u < special.expit(2 * eta - 2)),
    }
    return {"x": x, "z": z, "t": x + lead, "w": 1 + i % 3, "firm": firm} | targets


def fitted(case, kind="classical"):
    curves = " + ".join(f"spline({name})" for name in case["curves"])
    return fitted_once(case["family"], curves, "w" if case["weighted"] else None, kind)


@functools.cache
def fitted_once(family, curves, weights, kind):
    errors = {"cluster": "firm", "se": "hc1"} if kind == "cluster" else {"se": kind}
    formula = f"{family} ~ t + {curves}"
    return lw.fit(table(), formula=formula, family=family, weights=weights, **errors)


def of_curves(model, key):
    return np.array([curve[key] for curve in model.to_dict()["curves"]])


@each_case
def test_fitted_values_and_degrees_of_freedom(case):
    model, near = fitted(case), NEAR[case["family"]]
    assert_allclose(LINKS[case["family"]](model.predict(R["at"])), case["eta"], atol=near)
    assert_allclose(model.coef["t"], case["slope"], atol=near / 20)
    assert_allclose(of_curves(model, "edf"), case["edf"], atol=4 * near)


@each_case
@each_kind
def test_standard_errors_of_a_slope_and_along_the_curve(case, kind):
    model, expected = fitted(case, kind), case["errors"][kind]
    df = model.to_dict()["standard_errors"]["df"]
    low, high = map(LINKS[case["family"]], model.interval(R["at"], 0.95, "confidence"))
    critical = (stats.t(df) if df else stats.norm).ppf(0.975)
    near, rounding = NEAR[case["family"]], ROUNDING.get(kind, 0)
    assert_allclose((high - low) / 2 / critical, expected["eta"], rtol=near + rounding)
    assert_allclose(model.stderr["t"], expected["slope"], rtol=near / 10 + rounding)


@each_case
@each_kind
def test_the_test_that_a_curve_is_flat(case, kind):
    result = fitted(case, kind).to_dict()
    df = result["standard_errors"]["df"]
    near = NEAR[case["family"]] / 5 + 2 * ROUNDING.get(kind, 0)
    for curve, expected in zip(result["curves"], case["errors"][kind]["tests"], strict=True):
        statistic, rank = expected["statistic"], expected["df"]
        assert curve["df"] == rank
        assert_allclose(curve["statistic"], statistic, rtol=near)
        tail = stats.f.sf(statistic, rank, df) if df else stats.chi2.sf(statistic * rank, rank)
        assert_allclose(np.log(curve["p_value"]), np.log(tail), rtol=2 * near)


@each_case
def test_near_what_gam_prints(case):
    """gam's REML is of Laplace's approximation, and its test has a fractional rank."""
    model, expected = fitted(case), case["gam"]
    gaps = LINKS[case["family"]](model.predict(R["at"])) - expected["eta"]
    assert_allclose(gaps / case["errors"]["classical"]["eta"], 0, atol=0.15)
    assert_allclose(of_curves(model, "edf"), expected["edf"], atol=0.25)
    wald = of_curves(model, "statistic") * of_curves(model, "df")
    assert_allclose(wald, expected["wald"], rtol=0.02)
