"""The families with a log link, through every part of the product."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracles import coefs, findings
from sklearn import linear_model, metrics

import leastwise as lw
from leastwise.families import FAMILIES

DRAWS = {
    "poisson": lambda rng, mean: rng.poisson(mean) * 1.0,
    "gamma": lambda rng, mean: rng.gamma(3, mean / 3),
    "negative-binomial": lambda rng, mean: rng.poisson(rng.gamma(3, mean / 3)) * 1.0,
    "tweedie": lambda rng, mean: rng.gamma(rng.poisson(mean**0.5), mean**0.5),
}
PEERS = {"poisson": linear_model.PoissonRegressor, "gamma": linear_model.GammaRegressor}
POWERS = {"poisson": 1, "gamma": 2}
each_family = pytest.mark.parametrize("family", DRAWS)


def columns(family, rng, rows, size):
    a, g = rng.normal(50, 10, rows), rng.choice(list("pqr"), rows)
    mean = size * np.exp(0.04 * (a - 50) + 0.5 * (g == "q"))
    return {"a": a, "g": g, "y": DRAWS[family](rng, mean)}, mean


def simulated(family, rng, rows=300, size=8.0):
    table, mean = columns(family, rng, rows, size)
    return pd.DataFrame(table), mean


SMOOTH = [name for name in FAMILIES if name not in ("multinomial", "ordinal", "huber", "quantile")]


@pytest.mark.parametrize("name", SMOOTH)
def test_the_derivatives_are_those_of_the_deviance(name, rng):
    family, eta, step = FAMILIES[name](), rng.normal(size=50), 1e-4
    y = rng.integers(0, 2, 50) * 1.0 if family.has_classes else rng.integers(1, 9, 50) * 1.0
    below, here, above = (family.deviance(eta + shift, y) / 2 for shift in (-step, 0, step))
    deviance, score, curvature = family.derivatives(eta, y)
    assert_allclose(deviance, 2 * here, rtol=1e-12)
    assert_allclose(score, (below - above) / (2 * step), rtol=1e-6)
    exact = (below - 2 * here + above) / step**2
    curved = exact > family.information(eta) / 10  # below which it may be raised to a floor
    assert_allclose(curvature[curved], exact[curved], rtol=1e-4)
    assert (curvature > 0).all() and curved.mean() > 0.5
    # The curvature is linear in y, so its expectation is its value at the mean.
    at_mean = family.derivatives(eta, family.link.mean(eta)).curvature
    assert_allclose(family.information(eta), at_mean, rtol=1e-9)
    assert family.canonical == np.allclose(curvature, at_mean)


@each_family
@pytest.mark.parametrize(("rows", "draws"), [(15, 250), (200, 120)])
def test_intervals_cover_what_they_claim(family, rows, draws, rng):
    new_rows, means = [], []
    for _ in range(draws):
        model = lw.fit(columns(family, rng, rows, size=40.0)[0], family=family, features="a,g")
        new, mean = columns(family, rng, 40, size=40.0)
        lower, upper = model.interval(new, 0.9)
        known = ~np.isnan(lower)
        new_rows.extend(((lower <= new["y"]) & (new["y"] <= upper))[known])
        lower, upper = model.interval(new, 0.9, "confidence")
        means.extend(((lower <= mean) & (mean <= upper))[known])
    assert 0.885 < np.mean(new_rows) < 0.93
    # As in R, the bounds on a mean take theta as known, which in a few rows it is not.
    assert (0.8 if (family, rows) == ("negative-binomial", 15) else 0.87) < np.mean(means) < 0.93


def test_intervals_of_small_counts_are_whole_and_cover_at_least_their_share(rng):
    model = lw.fit(simulated("poisson", rng, 500, size=0.7)[0], family="poisson")
    new = simulated("poisson", rng, 20_000, size=0.7)[0]
    lower, upper = model.interval(new, 0.9)
    assert (upper == upper.round()).all() and np.mean((lower <= new.y) & (new.y <= upper)) > 0.9


@pytest.mark.parametrize("family", PEERS)
def test_ridge_against_scikit_learn(family, rng):
    x, weights = rng.normal(size=(300, 4)) * [1, 5, 0.2, 1], rng.uniform(0.5, 2, 300)
    y = DRAWS[family](rng, np.exp(1 + x @ [0.3, 0.05, 1, 0]))
    peer = PEERS[family](alpha=0.1, solver="newton-cholesky", tol=1e-12).fit(x, y, weights)
    options = {"family": family, "weights": weights, "standardize": False}
    model = lw.fit(x, y, penalty="ridge", alpha=0.1, **options)
    assert_allclose(coefs(model), [peer.intercept_, *peer.coef_], atol=1e-9)
    loss = metrics.mean_tweedie_deviance(
        y, peer.predict(x), sample_weight=weights, power=POWERS[family]
    )
    assert model.to_dict()["metrics"]["train"]["mean_deviance"] == pytest.approx(loss)


@each_family
@pytest.mark.parametrize("penalty", ["ridge", "lasso"])
def test_cross_validation_finds_an_alpha_inside_its_grid(family, penalty, rng):
    x = rng.normal(size=(120, 12))
    y = DRAWS[family](rng, 10 * np.exp(x[:, 0] / 3))
    result = lw.fit(x, y, family=family, penalty=penalty, cv=4).to_dict()
    assert result["findings"] == []
    assert result["metrics"]["cv"]["mean_deviance"] == min(result["validation"]["loss"])


@each_family
def test_a_file_a_saved_model_and_sql_agree(family, rng, write, tmp_path, small_parts):
    frame = simulated(family, rng)[0]
    model = lw.fit(frame, family=family, diagnose=True)
    lw.fit(write(frame.to_csv(index=False)), family=family).save(tmp_path / "m.json")
    loaded = lw.load(tmp_path / "m.json")
    assert_allclose(loaded.interval(frame), model.interval(frame), rtol=1e-9)
    by_sql = duckdb.sql(f"SELECT {loaded.to_sql()} AS p FROM frame").df().p
    assert_allclose(by_sql, model.predict(frame), rtol=1e-10)
    assert_allclose(model.table()["rate_ratio"], np.exp(coefs(model)))
    assert not model.findings and "log(mean y) = " in model.summary(all=True)
    assert {"predicted", "residuals"} <= set(model.plot(data=frame))


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("size", [1e-9, 1e6, 1e14])
def test_the_units_of_the_target_only_move_the_intercept(family, size, rng):
    frame = simulated(family, rng)[0]
    plain, scaled = (lw.fit(frame.assign(y=frame.y * s), family=family) for s in (1, size))
    assert scaled.to_dict()["solver"]["converged"]
    assert_allclose(coefs(scaled) - coefs(plain), [np.log(size), 0, 0, 0], atol=1e-10)
    lower, upper = scaled.interval(frame)
    assert (lower <= upper).all()


@pytest.mark.parametrize(("family", "value"), [("poisson", -1), ("gamma", 0)])
def test_a_target_out_of_range_names_its_row(family, value, write):
    with pytest.raises(lw.DataError, match=f"line 3: the target 'y' is {value}. A [Pg]"):
        lw.fit(write(f"x,y\n1,2\n2,{value}\n3,5\n4,4\n"), family=family)
    with pytest.raises(lw.DataError, match="row index 1"):
        lw.fit([[1], [2], [3], [4]], [2, value, 5, 4], family=family)


def test_overdispersion_is_found_and_robust_errors_mend_it(rng):
    frame, mean = simulated("poisson", rng, 2000)
    frame["y"] = rng.poisson(mean * rng.gamma(2, 0.5, 2000))
    classical = findings(lw.fit(frame, family="poisson", se="classical"))
    assert "hc1" in classical["overdispersed"]["message"]
    assert not lw.fit(frame, family="poisson", se="hc1").findings


def test_overdispersion_makes_no_row_influential_but_hides_none(rng):
    frame, mean = simulated("poisson", rng, 500, size=2000.0)
    frame["y"] = rng.poisson(mean * rng.gamma(8, 1 / 8, 500))
    found = findings(lw.fit(frame, family="poisson", se="classical", diagnose=True))
    assert "overdispersed" in found and "influential" not in found
    frame.loc[frame.a.idxmax(), "y"] *= 10
    assert "influential" in findings(lw.fit(frame, family="poisson", diagnose=True))


def test_the_gradient_solvers_are_refused(rng):
    with pytest.raises(lw.UsageError, match='solver="auto"'):
        lw.fit(simulated("poisson", rng)[0], family="poisson", solver="gd")


@each_family
def test_the_head_start_of_a_large_table_changes_no_digit(family, rng, monkeypatch):
    frame = simulated(family, rng, 20_000)[0]
    plain = lw.fit(frame, family=family)
    monkeypatch.setattr("leastwise.fitting.reductions.intercept._HEAD_START_ROWS", 0)
    monkeypatch.setattr("leastwise.tables.memory.frames.PART_ROWS", (2500, 2500))
    started = lw.fit(frame, family=family)
    assert_allclose(coefs(started), coefs(plain), rtol=1e-9, atol=1e-11)
    assert_allclose(started.table()["stderr"], plain.table()["stderr"], rtol=1e-8)
