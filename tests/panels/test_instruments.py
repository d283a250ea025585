"""Two-stage least squares, against its definitions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from oracles import coefs, findings, stderrs

import leastwise as lw


def market(rng, strength=0.5, rows=500):
    frame = pd.DataFrame(rng.normal(size=(rows, 5)), columns=["z1", "z2", "z3", "c", "u"])
    frame = frame.assign(g=rng.integers(0, 40, rows), w=rng.uniform(0.5, 2, rows))
    noise = rng.normal(size=(3, rows))
    frame["x"] = strength * (frame.z1 + frame.z2) + frame.u + noise[0] + np.sin(frame.g) + 50
    frame["v"] = frame.z3 - frame.z1 + frame.u + noise[1]
    return frame.assign(y=2 * frame.x + frame.c + (frame.u + noise[2]) * np.exp(frame.z1 / 3))


@pytest.mark.parametrize(
    "errors", [{"se": "classical"}, {"se": "hc1"}, {"se": "hac", "time": "g", "lags": 2}]
)
def test_effects_give_what_dummies_do(rng, as_if_large, small_parts, errors):
    frame, stage = market(rng), "x + v ~ z1 + z2 + z3"
    absorbed = lw.fit(frame, formula=f"y ~ c | g | {stage}", weights="w", **errors)
    dummies = lw.fit(frame, formula=f"y ~ c + C(g) | {stage}", weights="w", **errors)
    for name in "cxv":
        assert_allclose(absorbed.coef[name], dummies.coef[name], rtol=1e-10)
        assert_allclose(absorbed.stderr[name], dummies.stderr[name], rtol=1e-9)
    ours, theirs = (model.to_dict()["instruments"] for model in (absorbed, dummies))
    for test in ("wu_hausman", "sargan"):
        assert ours[test] == pytest.approx(theirs[test])
    for one, other in zip(ours["first_stage"], theirs["first_stage"], strict=True):
        assert one.pop("terms") == [pytest.approx(each) for each in other.pop("terms")]
    assert ours["first_stage"] == [pytest.approx(each) for each in theirs["first_stage"]]
    assert_allclose(absorbed.predict(frame[["c", "g", "x", "v"]]), dummies.predict(frame))


def test_robust_forms(rng):
    frame = market(rng)
    model = lw.fit(frame, formula="y ~ c | x ~ z1 + z2", se="hc0")
    checks, robust = model.to_dict()["instruments"], {"cov_type": "HC0"}
    first = smf.ols("x ~ c + z1 + z2", frame).fit(**robust)
    assert_allclose(checks["first_stage"][0]["f_statistic"], first.f_test("z1, z2").fvalue)
    partial = 1 - first.ssr / smf.ols("x ~ c", frame).fit().ssr
    assert_allclose(checks["first_stage"][0]["partial_r2"], partial)
    control = smf.ols("y ~ c + x + left", frame.assign(left=first.resid)).fit(**robust)
    assert_allclose(checks["wu_hausman"]["statistic"], control.tvalues["left"] ** 2)
    # Hansen's J is the least value of the moments' quadratic form.
    z, x = first.model.exog, np.column_stack([np.ones(500), frame.c, frame.x])
    scores = z * (frame.y - model.predict(frame)).to_numpy()[:, None]
    whiten = np.linalg.inv(np.linalg.cholesky(scores.T @ scores))
    [least] = np.linalg.lstsq(whiten @ z.T @ x, whiten @ z.T @ frame.y)[1]
    assert_allclose(checks["sargan"]["statistic"], least)


@pytest.mark.parametrize("options", [{}, {"se": "hc1"}, {"cluster": "g"}])
@pytest.mark.parametrize("strength", [0.5, 0.04])
def test_anderson_rubin_ends_are_where_its_test_has_p_of_five_percent(rng, options, strength):
    frame = market(rng, strength)
    model = lw.fit(frame, formula="y ~ c | x ~ z1 + z2", **options)
    found = model.to_dict()["instruments"]["anderson_rubin"]
    assert ("weak-instrument" in findings(model)) == (strength < 0.1)
    assert (found["shape"] == "between") == (strength > 0.1)

    def p_value(slope):
        rest = frame.assign(y=frame.y - slope * frame.x)
        fit = smf.ols("y ~ c + z1 + z2", rest).fit(
            cov_type="HC1" if "se" in options else "cluster" if options else "nonrobust",
            cov_kwds={"groups": frame.g} if "cluster" in options else None,
            use_t=True,
        )
        return fit.f_test("z1, z2").pvalue

    if found["shape"] == "all":
        assert min(map(p_value, np.linspace(-20, 20, 9))) > 0.05
    else:
        assert_allclose([p_value(found["low"]), p_value(found["high"])], 0.05, rtol=1e-6)


def test_instruments_that_move_two_terms_alike_are_weak_however_strong_each_stage(rng):
    frame = market(rng, 1.0)
    frame["v"] = frame.z1 + frame.z2 + rng.normal(size=500)
    model = lw.fit(frame, formula="y ~ c | x + v ~ z1 + z2")
    assert all(each["f_statistic"] > 50 for each in model.to_dict()["instruments"]["first_stage"])
    assert "weak-instrument" in findings(model)


def test_a_category_as_instrument_a_dot_and_perfect_compliance(rng):
    frame = market(rng)[["y", "c", "x", "g"]].assign(same=lambda f: f.x)
    model = lw.fit(frame.drop(columns="same"), formula="y ~ . - 1 | x ~ C(g)")
    fitted = smf.ols("x ~ c + C(g)", frame).fit().fittedvalues
    assert_allclose(coefs(model), smf.ols("y ~ c + x - 1", frame.assign(x=fitted)).fit().params)
    own, plain = (lw.fit(frame, formula=f) for f in ("y ~ c | x ~ same", "y ~ c + x"))
    assert_allclose([coefs(own), stderrs(own)], [coefs(plain), stderrs(plain)])


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ c | x + v ~ z1", "too few instruments"),
        ("y ~ c | x ~ c", "too few instruments"),
        ("y ~ c | g | x ~ I(2 * g)", "explain all of I"),
        ("y ~ c + x | x ~ z1", "nowhere else"),
        ("y ~ c | x ~ z1 | g", "effects come before"),
        ("y ~ c | x ~ y", "is the target"),
    ],
)
def test_refusals(rng, formula, words):
    with pytest.raises(lw.LeastwiseError, match=words):
        lw.fit(market(rng), formula=formula)


def test_the_quarter_of_a_date_as_an_instrument_is_not_needed_to_predict(rng):
    born = pd.to_datetime(rng.integers(0, 3650, 500), unit="D")
    school = born.quarter + rng.normal(size=500)
    rows = pd.DataFrame({"born": born, "school": school, "y": school + rng.normal(size=500)})
    model = lw.fit(rows, formula="y ~ 1 | school ~ quarter(born)")
    by_hand = lw.fit(rows.assign(q=born.quarter), formula="y ~ 1 | school ~ C(q)")
    assert_allclose(stderrs(model), stderrs(by_hand))
    assert_allclose(model.predict(rows[["school"]]), by_hand.predict(rows))
    assert model.to_sql() == by_hand.to_sql()


def test_held_out_errors_count_the_absorbed_effects(rng):
    rows = market(rng).assign(y=lambda rows: rows.y + 10 * rows.g)
    model = lw.fit(rows, formula="y ~ c | g | x ~ z1", test_size=0.2, split="ordered")
    errors = rows.y[400:] - model.predict(rows[400:])
    assert model.to_dict()["metrics"]["test"]["mse"] == pytest.approx(np.mean(errors**2))
