import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import coefs, findings, stderrs
from scipy.special import expit
from sklearn import linear_model, metrics

import leastwise as lw
from leastwise.fitting import totals


def problem(rng, rows=400):
    x = rng.normal(size=(rows, 3)) * [1, 10, 0.1] + [0, 50, 0]
    return x, (rng.random(rows) < expit(x @ [1, 0.1, 0] - 5)) * 1


def test_heart_disease(data, published):
    known = published["saheart"]["recomputed"]
    model = lw.fit(data / "saheart.csv", "chd", family="logistic", drop="adiposity,typea")
    assert_allclose(coefs(model), known["coef"], rtol=1e-8)
    assert_allclose(stderrs(model), known["stderr"], rtol=1e-8)
    assert model.to_dict()["statistics"]["log_likelihood"] == pytest.approx(known["log_likelihood"])


@pytest.mark.parametrize("intercept", [True, False])
def test_against_statsmodels(intercept, rng, small_parts):
    (x, y), weights = problem(rng), rng.uniform(0.5, 2, 400)
    model = lw.fit(x, y, family="logistic", weights=weights, intercept=intercept, se="classical")
    design = sm.add_constant(x) if intercept else x
    peer = sm.GLM(y, design, sm.families.Binomial(), var_weights=weights).fit(tol=1e-14)
    peer = peer.model.fit(peer.params)  # its errors rest on the weights of the step before last
    assert_allclose(coefs(model), peer.params, rtol=1e-10)
    assert_allclose(stderrs(model), peer.bse, rtol=1e-8)
    assert_allclose(model.table()["p_value"], peer.pvalues, rtol=1e-6)
    assert_allclose(model.table()["odds_ratio"], np.exp(peer.params))
    assert_allclose(np.transpose(model.interval(x)), peer.get_prediction().conf_int(), rtol=1e-7)
    train, p, weighted = model.to_dict()["metrics"]["train"], peer.mu, {"sample_weight": weights}
    assert train["log_loss"] == pytest.approx(metrics.log_loss(y, p, **weighted))
    assert train["auc"] == pytest.approx(metrics.roc_auc_score(y, p, **weighted))
    assert train["accuracy"] == pytest.approx(metrics.accuracy_score(y, p > 0.5, **weighted))


@pytest.mark.parametrize("order", ["shuffled", "sorted by class", "misleading at first"])
def test_a_head_start_on_the_leading_rows_never_changes_the_answer(order, rng):
    x, y = problem(rng, 220_000)
    if order == "sorted by class":
        x, y = x[np.argsort(y)], np.sort(y)
    if order == "misleading at first":
        y[:55_000] = x[:55_000, 0] < 0
    model, peer = lw.fit(x, y, family="logistic"), sm.Logit(y, sm.add_constant(x)).fit(disp=0)
    assert_allclose(coefs(model), peer.params, rtol=1e-8)
    assert_allclose(stderrs(model), peer.bse, rtol=1e-8)
    start, null = model.to_dict()["solver"]["history"][0], -peer.llnull / len(y)
    assert start < 0.9 * null if order == "shuffled" else start == pytest.approx(null)


def test_the_auc_of_a_huge_table_is_binned_finely(rng, monkeypatch):
    monkeypatch.setattr(totals, "EXACT_RANKS", 0)
    x, y = problem(rng, 20_000)
    model = lw.fit(x, y, family="logistic")
    auc = metrics.roc_auc_score(y, model.predict(x))
    assert model.to_dict()["metrics"]["train"]["auc"] == pytest.approx(auc, abs=1e-6)


@pytest.mark.parametrize("ratio", [0.0, 0.5, 1.0])
def test_penalties_against_scikit_learn(ratio, rng):
    x, y = problem(rng)
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    peer = linear_model.LogisticRegression(
        C=1 / (400 * 0.05), l1_ratio=ratio, solver="saga", tol=1e-13, max_iter=10**5, random_state=0
    )
    model = lw.fit(x, y, family="logistic", penalty="elastic-net", l1_ratio=ratio, alpha=0.05)
    assert_allclose(model.predict(x), peer.fit(z, y).predict_proba(z)[:, 1], atol=1e-8)


def test_alpha_by_cross_validation(rng):
    result = lw.fit(*problem(rng), family="logistic", penalty="lasso", cv=4, rule="1se").to_dict()
    assert [term["coef"] != 0 for term in result["terms"]] == [True, True, True, False]


@pytest.mark.parametrize(
    ("values", "chosen", "modelled"),
    [
        ([0.0, 1.0], None, "1"),
        ([False, True], None, "true"),
        (["no", "yes"], None, "yes"),
        (["yes", "no"], "no", "no"),
        ([1, 0], 0, "0"),
    ],
)
def test_classes(values, chosen, modelled, rng):
    x, y = problem(rng)
    model = lw.fit(x, np.array(values)[y], family="logistic", positive_class=chosen)
    assert_allclose(coefs(model), coefs(lw.fit(x, y, family="logistic")))
    assert f"P(y = {modelled})" in model.summary()


@pytest.mark.parametrize("count", [1, 3])
def test_only_two_classes_will_do(count, rng):
    with pytest.raises(lw.DataError, match="needs two classes"):
        lw.fit(rng.normal(size=30), np.arange(30) % count, family="logistic")


def test_raw_powers_and_a_redundant_column(rng, as_if_large):
    year = rng.integers(2000, 2024, 500).astype(float)
    y = rng.random(500) < expit(((year - 2012) / 8) ** 2 - 1)
    model = lw.fit(
        {"year": year, "age": 2024 - year, "y": y},
        formula="y ~ poly(year, 3) + age",
        family="logistic",
    )
    peer = sm.Logit(y * 1, np.vander((year - 2012) / 8, 4)).fit(disp=0)
    assert_allclose(model.predict({"year": year, "age": 2024 - year}), peer.predict(), rtol=1e-8)
    assert "age = 2024 - year" in findings(model)["collinear"]["message"]


class TestSeparation:
    @pytest.mark.parametrize("rows", [60, 20_000])
    def test_complete_by_a_combination(self, rows, rng):
        x = rng.normal(size=(rows, 4))
        model = lw.fit(x, x[:, 1] > x[:, 3], family="logistic")
        assert findings(model)["separation"]["columns"] == ["x1", "x3"]
        assert np.isnan(model.table()["p_value"]).all()
        assert not findings(
            lw.fit(x, x[:, 1] > x[:, 3], family="logistic", penalty="ridge", alpha=0.1)
        )

    @pytest.mark.parametrize("rows", [200, 100_000])
    def test_quasi_complete_by_a_combination(self, rows, rng):
        x = np.column_stack([rng.integers(0, 4, (rows, 2)), rng.normal(size=rows)])
        tied = x[:, 0] == x[:, 1]
        y = np.where(tied, rng.random(rows) < expit(x[:, 2]), x[:, 0] > x[:, 1])
        model = lw.fit(x, y, family="logistic")
        assert findings(model)["separation"]["columns"] == ["x0", "x1"]
        assert np.isnan(stderrs(model)).tolist() == [False, True, True, False]
        overlap = lw.fit(x[tied][:, 1:], y[tied], family="logistic")
        assert model.stderr["x2"] == pytest.approx(overlap.stderr["x1"], rel=1e-5)

    def test_a_level_with_one_class(self, rng):
        x, y = problem(rng)
        level = np.where((np.arange(400) < 20) & (y == 1), "rare", rng.choice(["a", "b"], 400))
        model = lw.fit({"x": x[:, 0], "g": level, "y": y}, family="logistic")
        assert findings(model)["separation"]["columns"] == ["g"]
        assert np.isnan(stderrs(model)).tolist() == [False, False, False, True]

    def test_a_far_outlier_or_a_steep_slope_is_none(self, rng):
        x = rng.normal(size=3000)
        y = rng.random(3000) < expit(60 * x)
        x[0], y[0] = 1e8, True
        model = lw.fit(x, y, family="logistic")
        assert not findings(model)
        assert_allclose(coefs(model), coefs(lw.fit(x[1:], y[1:], family="logistic")), rtol=1e-6)
