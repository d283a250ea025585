"""Checks of the residuals, and the findings that they raise."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import findings, planted
from scipy.special import expit
from statsmodels.stats import diagnostic, outliers_influence, stattools

import leastwise as lw

TERMS = ["educ", "exper", "expersq", "union", "married"]


def test_diagnostics_against_statsmodels(wages, write, small_parts):
    frame = wages[:900][[*TERMS, "lwage"]]
    found = lw.fit(write(frame.to_csv(index=False)), diagnose=True).to_dict()["diagnostics"]
    peer = sm.OLS(frame.lwage, design := sm.add_constant(frame[TERMS])).fit()
    reset = diagnostic.linear_reset(peer, power=3, use_f=True)
    expected = {
        "breusch_pagan": diagnostic.het_breuschpagan(peer.resid, design)[:2],
        "reset": (reset.fvalue, reset.pvalue),
        "jarque_bera": stattools.jarque_bera(peer.resid)[:2],
    }
    for name, values in expected.items():
        assert_allclose(
            [found["tests"][name][k] for k in ("statistic", "p_value")], values, rtol=1e-8
        )
    assert found["tests"]["durbin_watson"]["statistic"] == pytest.approx(
        stattools.durbin_watson(peer.resid)
    )
    assert found["mae"] == pytest.approx(np.abs(peer.resid).mean())
    inflation = [
        outliers_influence.variance_inflation_factor(design.to_numpy(), at) for at in range(1, 6)
    ]
    assert_allclose(list(found["vif"].values()), inflation, rtol=1e-8)
    cook = peer.get_influence().cooks_distance[0]
    assert [row["number"] - 2 for row in found["influential"]] == list(np.argsort(-cook)[:5])
    assert found["influential"][0]["cooks_distance"] == pytest.approx(cook.max())


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("heteroskedastic", "with x1"),
        ("nonlinear", "with x2"),
        ("autocorrelated", "--se hac"),
        ("non-normal", "skewed"),
        ("influential", "row index 17"),
        ("near-collinear", "x0 and x1"),
    ],
)
def test_each_planted_fault_is_found(fault, words, rng):
    for _ in range(8):
        model = lw.fit(*planted(fault, rng), se="classical", diagnose=True)
        assert words in findings(model)[fault]["message"]


@pytest.mark.parametrize("family", ["linear", "logistic"])
@pytest.mark.parametrize("rows", [30, 100, 2000])
def test_clean_data_rarely_raises_anything(rows, family, rng):
    raised = 0
    for _ in range(60):
        x, y = planted(None, rng, rows)
        y = y if family == "linear" else rng.random(rows) < expit(0.5 * x[:, 0])
        raised += bool(findings(lw.fit(x, y, family=family, diagnose=True)))
    assert raised <= 6


def test_faults_too_small_to_matter_raise_nothing_in_a_million_rows(rng):
    x = rng.normal(size=1_000_000)
    model = lw.fit(x, x + 0.01 * x**2 + rng.normal(size=len(x)) * np.exp(0.02 * x), diagnose=True)
    assert model.to_dict()["diagnostics"]["tests"]["breusch_pagan"]["p_value"] < 1e-10
    assert not findings(model)
