"""The figures that a model has as attributes, and the residuals of given rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from kinds import KINDS, MORE_KINDS, table_of_kinds
from numpy.testing import assert_allclose
from oracles import HOUSES

import leastwise as lw


@pytest.fixture
def houses():
    return pd.read_csv(HOUSES)


@pytest.mark.parametrize("target", ["price", "log(price)"])
def test_least_squares_has_the_figures_of_statsmodels(target, houses):
    peer = smf.ols(f"{target.replace('log', 'np.log')} ~ area + age", houses).fit()
    model = lw.fit(houses, formula=f"{target} ~ area + age", se="classical")
    assert model.r2 == pytest.approx(peer.rsquared, rel=1e-12)
    assert_allclose(list(model.p_value.values()), peer.pvalues, rtol=1e-8)
    ends = np.transpose([list(model.ci_low.values()), list(model.ci_high.values())])
    assert_allclose(ends, peer.conf_int(), rtol=1e-10)
    with pytest.warns(lw.LeastwiseWarning, match="No residual for 3 of 200 rows"):
        residuals = model.residuals(houses)
    assert_allclose(residuals, peer.resid.reindex(houses.index), rtol=1e-7)
    assert_allclose(model.residuals(HOUSES), residuals, rtol=1e-12)


def test_the_residuals_of_counts_and_classes_are_from_their_means():
    table = table_of_kinds()
    peer = smf.glm("claims ~ a", table, family=sm.families.Poisson(), exposure=table.n).fit()
    model = lw.fit(table, formula="claims ~ a", family="poisson", exposure="n")
    assert_allclose(model.residuals(table), peer.resid_response, atol=1e-6)
    peer = smf.logit("I(1 * (won == 'yes')) ~ a", table).fit(disp=0)
    model = lw.fit(table, formula="won ~ a")
    assert_allclose(model.residuals(table), peer.resid_response, atol=1e-7)
    peer = sm.MNLogit(table.grade, sm.add_constant(table.a)).fit(disp=0)
    model = lw.fit(table, formula="grade ~ a", family="multinomial")
    assert_allclose(model.residuals(table), peer.model.wendog - peer.predict(), atol=1e-7)


# The other kinds hold out, leave out or weigh some rows, or measure R² against something else.
@pytest.mark.parametrize(
    "kind",
    [
        *("linear", "written", "lasso", "logistic", "multinomial", "ordinal", "poisson", "gamma"),
        *("huber", "quantile", "instruments", "words", "splines", "auto", "nested", "auto-poisson"),
    ],
)
def test_r2_is_from_the_squares_of_the_residuals(kind):
    table = table_of_kinds()
    model = lw.fit(table, **(KINDS | MORE_KINDS)[kind])
    residuals = model.residuals(table)
    targets = {"won": 1.0 * (table.won == "yes"), "grade": pd.get_dummies(table.grade) * 1.0}
    targets |= {"log(y)": np.log(table.y), "log10(y)": np.log10(table.y), "claims": table.claims}
    name = "y" if kind == "auto" else model.to_dict()["target"]
    used = ~np.isnan(residuals.reshape(len(table), -1)[:, 0])
    y = np.asarray(targets.get(name, table.y))[used]
    expected = 1 - np.sum(residuals[used] ** 2) / np.sum((y - y.mean(axis=0)) ** 2)
    assert model.r2 == pytest.approx(expected, rel=1e-9)


def test_rows_with_no_usable_target_keep_their_places(write):
    model = lw.fit({"x": [1, 2, 3], "y": [3, 5, 7]}, "y")
    with pytest.warns(lw.LeastwiseWarning, match="No residual for 3 of 6 rows"):
        found = model.residuals(write("X,Y\n1,4\n2,\n,9\n3,oops\n4,8\n5,11\n"))
    assert_allclose(found, [1, np.nan, np.nan, np.nan, -1, 0], atol=1e-12)
    with pytest.raises(lw.DataError, match="'y'"):
        model.residuals({"x": [1]})


def test_arrays_come_as_a_pair():
    x = np.array([[1.0], [2.0], [3.0]])
    assert_allclose(lw.fit(x, [3, 5, 7]).residuals((x, [4, 5, 5])), [1, 0, -2], atol=1e-12)


def test_many_fits_have_the_same_figures(houses):
    models = lw.fit_each(houses, "price", features="area", by="district", se="classical")
    peers = [smf.ols("price ~ area", rows).fit() for _, rows in houses.groupby("district")]
    assert_allclose(models.r2, [each.rsquared for each in peers], rtol=1e-10)
    assert_allclose(models.p_value, [each.pvalues for each in peers], rtol=1e-8)
    ends = np.stack([models.ci_low, models.ci_high], axis=2)
    assert_allclose(ends, [each.conf_int() for each in peers], rtol=1e-9)


def test_another_librarys_name_is_answered_with_ours():
    model = lw.fit(HOUSES, "price")
    with pytest.raises(AttributeError, match="Use p_value"):
        _ = model.pvalues
    assert not hasattr(model, "nothing")


@pytest.mark.parametrize("kind", [*KINDS, *MORE_KINDS])
def test_every_kind_has_residuals_without_its_weights(kind):
    table = table_of_kinds()
    options = (KINDS | MORE_KINDS)[kind]
    model = lw.fit(table, **options)
    unweighted = "weights" in options and "n" not in " ".join(model.coef).replace("intercept", "")
    residuals = model.residuals(table.drop(columns="n") if unweighted else table)
    assert (np.isnan(residuals) == np.isnan(model.predict(table))).all()
    if model.to_dict()["target"] == "y":
        assert_allclose(residuals, table.y - model.predict(table), atol=1e-9)
