"""What every family has to do: files, folds, weights, offsets, saving, SQL and the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from databases import in_each_database
from numpy.testing import assert_allclose
from oracles import coefs, findings, stderrs, table_for

import leastwise as lw
from leastwise.families import FAMILIES
from leastwise.families.properties import Property

each_family = pytest.mark.parametrize("family", FAMILIES)


@each_family
def test_a_file_in_parts_on_threads_gives_the_fit_in_memory(family, rng, write, request):
    frame = table_for(family, rng)
    options = {"family": family, "formula": "y ~ poly(a, 2) + g", "weights": "w"}
    whole = lw.fit(frame, **options, cluster="k")
    request.getfixturevalue("small_parts")
    request.getfixturevalue("as_if_large")
    path = write(frame.to_csv(index=False))
    one, two = (lw.fit(path, **options, cluster="k", threads=count) for count in (1, 2))
    assert one.to_dict() == two.to_dict()
    assert_allclose(coefs(one), coefs(whole), rtol=1e-7)
    assert_allclose(stderrs(one), stderrs(whole), rtol=1e-6)


@each_family
def test_a_saved_model_predicts_draws_and_writes_sql(family, rng, tmp_path):
    frame = table_for(family, rng)
    model = lw.fit(frame, family=family, formula="y ~ a + g", diagnose=True, test_size=0.2, cv=3)
    model.save(tmp_path / "m.json")
    loaded, result = lw.load(tmp_path / "m.json"), model.to_dict()
    assert loaded.summary() == model.summary() and findings(model).keys() <= {"not-unique"}
    assert result["metrics"]["cv"] and result["metrics"]["test"]
    new = frame.head(6).assign(a=[-1e4, 20, 50, np.nan, 80, 1e3], g=[*"pqrpz", "q"])
    predicted, (lower, upper) = loaded.predict(new), loaded.interval(new, kind="confidence")
    assert np.isnan(predicted[3:5]).all() and np.all(lower[1:3] < predicted[1:3])
    assert np.all(predicted[1:3] < upper[1:3])
    options = {"probability_of": result["classes"][2]} if "classes" in result else {}
    for found in in_each_database(loaded, new, **options):
        assert_allclose(found, predicted[:, 2] if options else predicted, rtol=1e-10, atol=1e-300)
    loaded.report(tmp_path / "report.html", frame)
    assert (tmp_path / "report.html").read_text().count("<figure") >= 3


@pytest.mark.parametrize("family", [name for name in FAMILIES if not FAMILIES[name].by_class])
def test_an_offset_is_a_term_with_a_coefficient_of_one(family, rng):
    frame = table_for(family, rng).assign(part=lambda rows: 0.03 * rows.a + 2)
    plain = lw.fit(frame, family=family, formula="y ~ a + g")
    moved = lw.fit(frame, family=family, formula="y ~ a + g + offset(part)", diagnose=True, cv=2)
    assert_allclose(coefs(moved) - coefs(plain), [-2, -0.03, 0, 0], atol=1e-7)
    assert_allclose(stderrs(moved), stderrs(plain), rtol=1e-6)
    for found in (moved.predict(frame), *in_each_database(moved, frame)):
        assert_allclose(found, plain.predict(frame), rtol=1e-7)


@pytest.mark.parametrize(
    "family", [name for name, kind in FAMILIES.items() if kind().has(Property.NEWTON_STEPS)]
)
def test_the_lasso_chooses_its_alpha_and_finds_the_term_that_matters(family, rng):
    frame = table_for(family, rng)
    frame[[f"noise{at}" for at in range(5)]] = rng.normal(size=(len(frame), 5))
    model = lw.fit(frame, "y", family=family, penalty="lasso", cv=3, rule="1se", drop="w,k")
    chosen = {name.split(": ")[-1] for name, value in model.coef.items() if value}
    assert "a" in chosen and sum(name.startswith("noise") for name in chosen) <= 2


@pytest.mark.parametrize("family", ["huber", "quantile"])
def test_robust_intervals_cover_under_skewed_noise(family, rng):
    def table(rows):
        x = rng.normal(size=(rows, 2))
        return x, x @ [1, 2] + rng.lognormal(size=rows)

    covered = []
    for _ in range(150):
        model, (x, y) = lw.fit(*table(100), family=family), table(100)
        lower, upper = model.interval(x, 0.9)
        covered.append(np.mean((lower <= y) & (y <= upper)))
    assert 0.88 < np.mean(covered) < 0.93


@pytest.mark.parametrize("family", ["huber", "quantile"])
@pytest.mark.parametrize("far", [1e6, 1e100])
def test_how_far_an_outlier_lies_does_not_matter(family, far, rng):
    x = rng.normal(1e4, 1, size=(201, 3))
    y = x @ [1, 2, 3] + rng.normal(size=201)
    near, wild = (lw.fit(x, y + size * (np.arange(201) < 5), family=family) for size in (99, far))
    assert wild.to_dict()["solver"]["converged"]
    assert_allclose(coefs(wild), coefs(near), rtol=1e-7)


@pytest.mark.parametrize(("quantile", "whole"), [(0.5, False), (0.03, False), (0.7, True)])
def test_a_large_quantile_fit_is_the_linear_programs_minimum(quantile, whole, rng):
    from scipy.optimize import linprog

    x = np.column_stack([rng.normal(size=(12_000, 2)), rng.random(12_000) < 0.001])
    y = x[:, 0] + rng.standard_t(2, 12_000) * (1 + np.abs(x[:, 1]))
    x, y = (x.round(), y.round()) if whole else (x, y)
    z = np.column_stack([np.ones(len(y)), x])
    dual = linprog(-y, A_eq=z.T, b_eq=np.zeros(4), bounds=(quantile - 1, quantile))
    model = lw.fit(x, y, family="quantile", quantile=quantile)
    loss = model.to_dict()["metrics"]["train"]["quantile_loss"]
    assert loss * len(y) == pytest.approx(-dual.fun, rel=1e-10)


@pytest.mark.parametrize("family", ["huber", "quantile"])
def test_a_target_of_mostly_one_value_gets_no_errors_and_says_so(family, rng):
    model = lw.fit(rng.normal(size=(200, 1)), 5.0 + (np.arange(200) < 20), family=family)
    assert_allclose(coefs(model), [5, 0], atol=1e-9)
    code = "ties" if family == "quantile" else "no-standard-errors"
    assert np.isnan(stderrs(model)).all() and code in findings(model)


def test_multinomial_against_statsmodels(rng):
    from statsmodels.api import MNLogit, add_constant

    frame = table_for("multinomial", rng)
    peer = MNLogit(pd.Categorical(frame.y).codes, add_constant(frame[["a", "w"]].to_numpy()))
    for options, kind in (({"se": "classical"}, "nonrobust"), ({"se": "hc0"}, "HC0")):
        model = lw.fit(frame, formula="y ~ a + w", family="multinomial", **options)
        expected = peer.fit(disp=False, tol=1e-13, cov_type=kind)
        assert_allclose(coefs(model), expected.params.T.ravel(), rtol=1e-8)
        assert_allclose(stderrs(model), expected.bse.T.ravel(), rtol=1e-7)
    assert list(model.coef)[:2] == ["low: intercept", "low: a"]
    assert_allclose(model.predict(frame), expected.predict(), rtol=1e-8)


def test_multinomial_on_the_command_line(rng, cli, write, tmp_path):
    frame, saved = table_for("multinomial", rng), tmp_path / "m.json"
    path = write(frame.to_csv(index=False))
    done = cli("fit", path, "-y", "y", "-x", "a", "--family", "multinomial", "-o", saved, "--json")
    assert json.loads(done.out)["classes"] == ["high", "low", "mid"]
    scored = pd.read_csv(io.StringIO(cli("predict", saved, path, "--interval", 0.9).out))
    assert_allclose(scored.filter(like="probability"), lw.load(saved).predict(frame))
    assert (scored.prediction_lower_mid < scored.prediction_probability_mid).all()
    for found in in_each_database(lw.load(saved), frame):
        assert list(found) == list(scored.prediction)


def test_trials_and_shares_mean_the_rows_that_they_stand_for(rng):
    frame = pd.DataFrame({"x": np.arange(8.0), "n": rng.integers(5, 30, 8)})
    frame["k"] = rng.binomial(frame.n, 0.2 + 0.07 * frame.x)
    long = frame.loc[frame.index.repeat(frame.n)]
    expected = lw.fit(long[["x"]], long.groupby("x").cumcount() < long.k, family="logistic")
    counted = lw.fit(frame, "k", trials="n", family="logistic")
    shares = lw.fit(frame.assign(k=frame.k / frame.n), "k", weights="n", family="logistic")
    for model in (counted, shares):
        assert_allclose([coefs(model), stderrs(model)], [coefs(expected), stderrs(expected)])
        assert not model.findings
    with pytest.raises(lw.DataError, match="row index 2"):
        lw.fit(frame.assign(k=frame.k + 99 * (frame.x == 2)), "k", trials="n", family="logistic")


@pytest.mark.parametrize(("values", "advice"), [(2, "logistic"), (99, "poisson")])
def test_a_linear_fit_names_the_family_that_suits_it(values, advice, rng):
    x = rng.normal(size=300)
    y = np.minimum(rng.poisson(np.exp(x - 0.5)), values - 1)
    model = lw.fit(x, y, family="linear", diagnose=True)
    assert f"--family {advice}" in findings(model)["non-normal"]["message"]
