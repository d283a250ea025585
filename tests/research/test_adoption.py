"""Staggered adoption against dense least squares, a published simulation and a known truth."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import findings

import leastwise as lw

FORMULA = "y ~ x + adoption(d) | unit + period"


def panel(rng, starts=(3, 5, 6, 99), units=40, periods=8):
    """Effects that grow with time and differ by cohort, and noise that lasts."""
    unit, period = np.repeat(np.arange(units), periods), np.tile(np.arange(periods), units)
    start = np.array(starts)[unit % len(starts)]
    effect = (period >= start) * (1 + period - start + 0.3 * start)
    x = rng.normal(size=len(unit)) + (period >= start)
    noise = rng.normal(size=(units, periods)).cumsum(axis=1).ravel() / 2 + rng.normal(size=len(x))
    y = x + effect + rng.normal(size=units)[unit] + 0.3 * period + noise
    columns = {"unit": unit, "period": period, "since": period - start, "effect": effect}
    return pd.DataFrame(columns).assign(y=y, x=x, d=1 * (period >= start))


def test_it_equals_least_squares_with_dummies(rng, small_parts):
    table = panel(rng).assign(w=rng.uniform(0.5, 2, 320)).sample(frac=0.9, random_state=0)
    result = lw.fit(table, formula=FORMULA, weights="w").to_dict()
    dummies = pd.get_dummies(table[["x", "unit", "period"]], columns=["unit", "period"])
    x, untreated = dummies.to_numpy(float), (table.d == 0).to_numpy()

    def solved(columns):
        root = np.sqrt(table.w.to_numpy())[untreated]
        return np.linalg.lstsq(columns[untreated] * root[:, None], table.y[untreated] * root)[0]

    left = table.y - x @ solved(x)
    expected = [solved(x)[0], np.average(left, weights=table.w * table.d)]
    assert_allclose([term["coef"] for term in result["terms"]], expected, rtol=1e-9)
    # A gap at -1 or 0 hides when a unit adopted.
    since = table.since.where(table.since.isin([-1, 0]).groupby(table.unit).transform("sum") == 2)
    assert "undated" in [each["code"] for each in result["findings"]]
    leads = solved(np.column_stack([since.to_numpy()[:, None] == [-3, -2, -1], x]))[:3]
    later = [np.average(left, weights=table.w * (since == time)) for time in range(5)]
    assert [each["time"] for each in result["event_study"]] == list(range(-3, 5))
    assert_allclose([each["coef"] for each in result["event_study"]], [*leads, *later], rtol=1e-8)


def test_fixests_simulation_is_within_its_interval_and_the_two_way_fit_is_flagged():
    """The table is base_stagg of the R package fixest, by Laurent Bergé, to four decimals."""
    table = pd.read_csv(Path(__file__).parent / "answers" / "base_stagg.csv")
    table["d"] = 1 * (table.year >= table.year_treated)
    two_way = lw.fit(table, formula="y ~ x1 + d | year + id")
    assert two_way.coef["d"] == pytest.approx(-3.68, abs=0.01)
    [advice] = [each["message"] for each in two_way.findings if each["code"] == "staggered"]
    assert "adoption(d) in its place, with the effects | id + year" in advice
    for effects in ("id + year", "year + id"):
        model = lw.fit(table, formula=f"y ~ x1 + adoption(year >= year_treated) | {effects}")
        term = model.to_dict()["terms"][1]
        assert term["ci_low"] < table.treatment_effect_true[table.d == 1].mean() < term["ci_high"]
        assert term["stderr"] < 0.2 and not model.findings


@pytest.mark.parametrize(
    ("starts", "units"), [((3, 5, 6, 99), 40), ((2, 4, 6), 24), ((3, 5, 99, 99), 12)]
)
def test_intervals_cover_in_simulation(starts, units):
    held, events, alarms = [], [], 0
    for seed in range(100):
        table = panel(np.random.default_rng(seed), starts, units)
        table = table[table.period < max(starts)]
        result = lw.fit(table, formula=FORMULA).to_dict()
        term = result["terms"][1]
        held.append(term["ci_low"] < table.effect[table.d == 1].mean() < term["ci_high"])
        truth = table.groupby("since").effect.mean()
        events += [e["ci_low"] < truth[e["time"]] < e["ci_high"] for e in result["event_study"]]
        alarms += bool(result["findings"])
    assert np.mean(held) >= 0.9 and 0.92 < np.mean(events) < 0.985 and alarms <= 4


def test_rows_with_no_comparison_are_dropped_and_a_drift_is_found(rng):
    table = panel(rng, starts=(0, 4, 6))
    model = lw.fit(table, formula=FORMULA)
    compared = table[(table.unit % 3 > 0) & (table.period < 6)]
    assert model.to_dict()["rows"]["used"] == len(compared) and "no-comparison" in findings(model)
    assert model.coef == pytest.approx(lw.fit(compared, formula=FORMULA).coef)
    table = panel(rng, units=80)
    table["y"] += 1.5 * table.period * (table.unit % 4 < 3)
    assert "pre-trend" in findings(lw.fit(table, formula=FORMULA))


@pytest.mark.parametrize(
    "spelt",
    [lambda n: f"{n + 7}/15/2020" if n < 6 else f"{n - 5}/15/2021", lambda n: f"wave {n + 5}"],
)
def test_periods_are_in_the_order_of_time_and_not_of_text(rng, spelt, tmp_path):
    table = panel(rng)
    table.assign(period=table.period.map(spelt)).to_csv(path := tmp_path / "t.csv", index=False)
    one, other = (lw.fit(each, formula=FORMULA).to_dict()["event_study"] for each in (table, path))
    assert one == [pytest.approx(each) for each in other]


def test_only_a_staggered_treatment_is_flagged(rng):
    def is_flagged(table, term="d"):
        return "staggered" in findings(lw.fit(table, formula=f"y ~ {term} | unit + period"))

    table = panel(rng)
    assert is_flagged(table.assign(d=table.d.map({0: "no", 1: "yes"})))
    assert not is_flagged(panel(rng, starts=(4, 99))) and not is_flagged(table, "d + d:C(period)")
    assert not is_flagged(table.assign(d=rng.integers(0, 2, 320)))
    assert not is_flagged(panel(rng, starts=(4, 99)).sample(frac=0.7, random_state=0))
    for rest in ("+ C(period) | unit", "+ C(unit) | period", "+ C(unit) + C(period)"):
        assert "staggered" in findings(lw.fit(table, formula=f"y ~ d {rest}"))


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ adoption(d) | unit", {}, "takes two effects"),
        ("y ~ adoption(d) * x | unit + period", {}, "stands by itself"),
        ("y ~ adoption(effect) | unit + period", {}, "1 in the treated rows"),
        ("y ~ adoption(since == 0) | unit + period", {}, "stay treated"),
        ("y ~ adoption(since > -50) | unit + period", {}, "no treated row to compare"),
        ("y ~ adoption(d) + d:x | unit + period", {}, "do not tell the effect of d:x"),
        ("y ~ adoption(d) | unit + name", {}, "order is not known"),
        ("unit ~ adoption(d) | name + period", {"family": "poisson"}, "does not take adoption"),
        (FORMULA, {"se": "hac"}, "no HAC errors"),
        (FORMULA, {"cluster": "period"}, "must hold whole units"),
        (FORMULA, {"cluster": ["unit", "period"]}, "must hold whole units"),
        (FORMULA, {"se": "hc3"}, 'se="hc1"'),
    ],
)
def test_refusals(rng, formula, options, cause):
    table = panel(rng)
    with pytest.raises(lw.LeastwiseError, match=cause):
        lw.fit(
            table.assign(name=table.period.map("abcdefgh".__getitem__)), formula=formula, **options
        )


@pytest.mark.parametrize("options", [{}, {"se": "hc1"}, {"se": "classical"}, {"cluster": "pair"}])
def test_errors_are_the_spread_of_the_estimate_with_more_terms_than_leads(rng, options):
    table = panel(rng, starts=(2, 3, 99), units=90, periods=5)
    table = table.assign(pair=table.unit // 2, g=rng.choice(list("abc"), 450))
    formula = "y ~ adoption(d) + x + g | unit + period"
    x = pd.get_dummies(table[["x", "g", "unit", "period"]], columns=["g", "unit", "period"])
    x, treated = x.to_numpy(float), table.d.to_numpy() == 1
    weights = x[treated].mean(axis=0) @ np.linalg.pinv(x[~treated])
    variance = 1 / treated.sum() + weights @ weights  # under independent noise of 1
    fits = (
        lw.fit(table.assign(y=table.d + rng.normal(size=450)), formula=formula, **options)
        for _ in range(12)
    )
    found = [fit.to_dict()["terms"][0]["stderr"] ** 2 for fit in fits]
    assert np.mean(found) == pytest.approx(variance, rel=0.2)


def test_a_start_that_may_mean_never_is_a_stop_whose_advice_works(rng):
    table = panel(rng).eval("start = period - since")
    formula = "y ~ x + adoption(period >= start) | unit + period"
    for missing in ("auto", "drop", "impute"):
        with pytest.raises(lw.DataError, match="never adopt, give them a start after"):
            lw.fit(table.replace({"start": {99: np.nan}}), formula=formula, missing=missing)
    zeros = table.replace({"start": {99: 0}})
    with pytest.raises(lw.DataError, match=r"write adoption\(period >= start & start > 0\)"):
        lw.fit(zeros, formula=formula)
    mended = lw.fit(zeros, formula=formula.replace("start", "start & start > 0"))
    assert_allclose([*mended.coef.values()], [*lw.fit(table, formula=FORMULA).coef.values()])


def test_a_quarter_that_runs_into_its_year_has_no_known_order(rng):
    table = panel(rng)
    table["period"] = [f"Q{n % 4 + 1}{2010 + n // 4}" for n in table.period]
    with pytest.raises(lw.DataError, match="order is not known"):
        lw.fit(table, formula=FORMULA)
