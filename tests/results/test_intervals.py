"""Prediction intervals, from the textbook and from held-out residuals; and the smearing factor."""

import runpy

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from databases import assert_sql_gives
from numpy.testing import assert_allclose
from oracles import ROOT
from scipy import stats

import leastwise as lw
from leastwise.numerics.distributions import count_interval

SIMULATION = runpy.run_path(str(ROOT / "benchmarks" / "prediction_intervals.py"))


@pytest.fixture
def rows(rng):
    x, w = rng.normal(size=80), np.exp(rng.uniform(0, 8, 80))
    return pd.DataFrame({"x": x, "w": w, "y": x + 50 * rng.normal(size=80) / w**0.5})


@pytest.mark.parametrize("design", SIMULATION["DESIGNS"], ids=lambda design: design.__name__)
def test_intervals_cover_rows_that_scatter_little_and_much(design):
    assert_allclose(SIMULATION["simulate"](design, 6), 0.91, atol=0.035)


def test_a_new_row_has_the_interval_of_its_own_weight(rows, cli, tmp_path):
    peer = sm.WLS(rows.y, sm.add_constant(rows.x), rows.w).fit()
    expected = peer.get_prediction(sm.add_constant(rows.x), weights=rows.w).conf_int(obs=True).T
    model = lw.fit(rows, "y", weights="w", se="classical")
    assert_allclose(model.interval(rows), expected)
    assert_allclose(model.interval(rows[["x"]], weights=rows.w), expected)
    model.save(saved := tmp_path / "m.json")
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    cli("predict", saved, path, "--interval", 0.95, "-o", out := tmp_path / "out.csv")
    assert_allclose(pd.read_csv(out)[["prediction_lower", "prediction_upper"]].T, expected)


def test_a_row_without_a_weight_is_told_of(rows):
    model = lw.fit(rows, "y", weights="w")
    with pytest.warns(lw.LeastwiseWarning, match="whose w is 1"):
        assumed = model.interval(rows[["x"]])
    assert_allclose(assumed, model.interval(rows.assign(w=1.0)))
    new = {"x": [0.0, 0.0, 0.0], "w": [4.0, 0.0, None]}
    with pytest.warns(lw.LeastwiseWarning, match="No interval for 2 of 3"):
        assert list(np.isnan(model.interval(new)[0])) == [False, True, True]
    assert np.isfinite([*model.predict(new), *model.interval(new, kind="confidence")[0]]).all()


def test_poisson_counts_keep_poisson_intervals(rng):
    model = lw.fit({"y": rng.poisson(30, 20_000)}, formula="y ~ 1", family="poisson")
    lower, upper = model.interval({"y": [0]}, 0.9)
    assert (lower[0], upper[0]) == stats.poisson.interval(0.9, 30)


def test_weights_given_as_values_serve_to_evaluate(rows):
    bare = rows[["x", "y"]]
    model = lw.fit(bare, "y", weights=rows.w.to_numpy())
    with pytest.raises(lw.DataError, match="weights="):
        model.evaluate(bare)
    named = lw.fit(rows, "y", weights="w").evaluate(rows)
    assert model.evaluate(bare, weights=rows.w.to_numpy())["metrics"] == named["metrics"]


@pytest.mark.parametrize(("target", "shift"), [("log(y)", 0), ("log1p(y)", 1), ("log(y + 3)", 3)])
def test_smearing_scales_the_mean_and_its_bounds_but_not_a_rows(rng, target, shift):
    x = rng.normal(size=300)
    rows = pd.DataFrame({"x": x, "y": np.exp(1 + x + rng.normal(size=300))})
    model = lw.fit(rows, formula=f"{target} ~ x", se="classical")
    peer = sm.OLS(np.log(rows.y + shift), sm.add_constant(x)).fit()
    factor, found = np.exp(peer.resid).mean(), peer.get_prediction()
    assert_allclose(model.predict(rows), factor * np.exp(peer.fittedvalues) - shift, atol=1e-9)
    assert_allclose(model.interval(rows), np.exp(found.conf_int(obs=True)).T - shift, atol=1e-9)
    lower, upper = model.interval(rows, kind="confidence")
    assert np.all((lower < model.predict(rows)) & (model.predict(rows) < upper))
    assert_sql_gives(model.predict(rows), model, rows)


def shares_held(model, rows, level=0.9):
    """The share of the rows within their bounds: of all, and of the lowest and highest fifths."""
    lower, upper = model.interval(rows, level)
    held = ((lower <= rows.y) & (rows.y <= upper)).to_numpy()[np.argsort(model.predict(rows))]
    return np.array([held.mean(), held[: len(held) // 5].mean(), held[-len(held) // 5 :].mean()])


def funnel(rng, rows):
    """Rows whose errors are skewed, and grow with the mean."""
    table = pd.DataFrame(rng.uniform(size=(rows, 3)), columns=["a", "b", "idle"])
    table["firm"] = rng.integers(0, 300, rows)
    mean = 1 + 9 * table.a + 3 * table.b + table.firm % 3
    return table.assign(y=mean * rng.gamma(4, 1 / 4, rows))


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"penalty": "lasso"},
        {"penalty": "ridge", "family": "gamma"},
        {"auto": True},
        {"absorb": "firm"},
        {"absorb": "firm", "family": "poisson"},
        {"family": "huber"},
        {"family": "quantile", "quantile": 0.97},
        {"family": "tweedie", "power": 1.1},
    ],
    ids=str,
)
def test_intervals_widen_where_the_errors_do(options, rng, tmp_path):
    lw.fit(funnel(rng, 3000), "y", features="a,b,idle", **options).save(tmp_path / "m.json")
    model, new = lw.load(tmp_path / "m.json"), funnel(rng, 20_000)
    for level, tolerance in ((0.5, 0.06), (0.9, 0.04), (0.99, 0.02)):
        assert_allclose(shares_held(model, new, level), level, atol=tolerance)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_a_large_sorted_file_is_sampled_from_all_over(rng, tmp_path):
    funnel(rng, 150_000).sort_values("y").to_csv(path := tmp_path / "sorted.csv", index=False)
    model = lw.fit(path, "y", drop="firm", split="random", penalty="ridge", alpha=0.001)
    assert_allclose(shares_held(model, funnel(rng, 20_000)), 0.9, atol=0.02)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (100, {"penalty": "ridge", "alpha": 0.01}),
        (100, {"penalty": "ridge", "alpha": 0.01, "updatable": True}),
        (700, {"penalty": "ridge", "alpha": 0.01}),
        (700, {"penalty": "lasso", "alpha": 0.03}),
    ],
)
@pytest.mark.parametrize("rows", [200, 300])
@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_intervals_allow_for_a_fit_that_follows_its_own_rows_closely(rows, columns, options, rng):
    shares = []
    for _ in range(3):
        x = rng.normal(size=(rows + 1000, columns))
        y = x[:, :10].sum(axis=1) + rng.normal(size=len(x))
        lower, upper = lw.fit(x[:rows], y[:rows], **options).interval(x[rows:], 0.9)
        shares.append(np.mean((lower <= y[rows:]) & (y[rows:] <= upper)))
    assert np.mean(shares) == pytest.approx(0.9, abs=0.05)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_intervals_are_for_new_groups_where_whole_groups_are_held_out(rng):
    def patients(count):
        own = pd.DataFrame(rng.normal(size=(count, 25))).add_prefix("x").assign(id=range(count))
        rows = own.assign(y=own.x0 + rng.normal(size=count)).loc[np.repeat(range(count), 15)]
        return rows.assign(y=rows.y + 0.2 * rng.normal(size=len(rows)))

    options = {"groups": "id", "penalty": "ridge", "alpha": 0.01, "cv": 10}
    shares = [shares_held(lw.fit(patients(60), "y", **options), patients(200)) for _ in range(24)]
    assert np.mean(shares, axis=0)[0] == pytest.approx(0.9, abs=0.05)  # unwidened, it is 0.6


def test_clean_tables_keep_the_textbook_interval(rng):
    kept = 0
    for rows in rng.integers(10, 3000, 60):
        x = rng.lognormal(size=(rows, 3))
        y = x.sum(axis=1) + rng.normal(size=rows)
        expected = sm.OLS(y, sm.add_constant(x)).fit().get_prediction().conf_int(obs=True).T
        kept += np.allclose(lw.fit(x, y).interval(x), expected)
    assert kept >= 57  # the rest may have robust errors by chance


def test_classical_errors_keep_it_whatever_the_rows(rng):
    table = funnel(rng, 1000)[["a", "y"]]
    expected = sm.OLS(table.y, sm.add_constant(table.a)).fit().get_prediction().conf_int(obs=True)
    assert_allclose(lw.fit(table, "y", se="classical").interval(table), expected.T)
    assert "intervals are from held-out residuals, since the spread" in lw.fit(table, "y").summary()


def test_the_bounds_of_counts_are_the_negative_binomials(rng):
    mean, excess = np.exp(rng.uniform(-6, 15, 2000)), np.exp(rng.uniform(-12, 4, 2000))
    expected = stats.nbinom.ppf([[0.025], [0.975]], 1 / excess, 1 / (1 + mean * excess))
    assert_allclose(count_interval(mean, excess, 0.95), expected, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize(
    ("rows", "columns", "options"),
    [
        (300, 3, {"penalty": "ridge"}),
        (300, 200, {"penalty": "ridge"}),
        (300, 20, {"penalty": "lasso"}),
        (300, 3, {"penalty": "ridge", "family": "gamma"}),
        (150, 3, {"auto": True}),
        (150, 1, {}),
    ],
)
def test_intervals_hold_where_no_column_tells_anything(rng, rows, columns, options):
    def noise(count):
        table = pd.DataFrame(rng.normal(size=(count, columns))).add_prefix("x")
        return table.assign(y=rng.lognormal(sigma=0.7, size=count))

    new = noise(1000)
    shares = [shares_held(lw.fit(noise(rows), "y", **options), new)[0] for _ in range(8)]
    assert min(shares) > 0.78 and np.mean(shares) == pytest.approx(0.9, abs=0.05)


def test_a_penalised_model_keeps_its_intervals_through_an_update(rng):
    def line(count):
        x = rng.normal(size=count)
        return pd.DataFrame({"x": x, "y": x + rng.normal(size=count)})

    model = lw.fit(line(500), "y", penalty="ridge", alpha=0.01, updatable=True).update(line(500))
    assert shares_held(model, line(4000))[0] == pytest.approx(0.9, abs=0.025)


def test_intervals_of_a_log1p_stay_at_or_above_zero(rng):
    x = rng.normal(size=500)
    table = {"x": x, "y": rng.poisson(np.exp(x / 2)) * 1.0}
    model = lw.fit(table, formula="log1p(y) ~ x", penalty="ridge", alpha=0.01)
    assert model.interval({"x": [-1.0, 0.0, 1.0]}, 0.95)[0].min() == 0
