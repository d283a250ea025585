"""Absorbed effects with the families beyond least squares, with a penalty and with folds."""

import numpy as np
import pytest
from databases import assert_sql_gives
from numpy.testing import assert_allclose
from oracles import findings
from sklearn.linear_model import Lasso
from textbook import Case, Textbook, table

import leastwise as lw


def panel(family="linear", rows=240):
    """Groups of four rows in e, with a column c that never varies within one."""
    groups = np.arange(rows) // 4
    return table(family, 1)[:rows].assign(e=groups, c=np.sin(groups))


@pytest.mark.parametrize("effects", [("e",), ("e", "f"), ("e", "f", "fold")], ids="+".join)
@pytest.mark.parametrize("family", ["probit", "negative-binomial", "gamma", "tweedie", "huber"])
def test_effects_are_dummies_on_the_rows_that_inform(family, effects):
    frame = panel(family)
    frame.loc[0, "e"] = -1
    if family != "gamma":
        frame.loc[frame.e == 7, "y"] = 0
    errors = ["hc1", "one way", "hc0"][len(effects) - 1]
    case = Case(family, effects=effects, weights=True, offset=True, errors=errors)
    model = lw.fit(frame, **case.options)
    result = model.to_dict()
    book = Textbook(case, frame, result["statistics"].get("theta"))
    slope, variance, predict = book.solve()
    assert result["rows"]["used"] == book.n < len(frame)
    assert model.coef["a"] == pytest.approx(slope, rel=1e-6)
    assert model.stderr["a"] ** 2 == pytest.approx(
        variance, rel=1e-3 if family == "huber" else 1e-6
    )
    formula = "y ~ a + g + b + offset(o) + " + " + ".join(f"C({name})" for name in effects)
    dummies = lw.fit(book.rows, **case.options | {"formula": formula}).to_dict()["statistics"]
    for name in dummies.keys() & {"theta", "dispersion", "scale", "deviance"}:
        assert result["statistics"][name] == pytest.approx(dummies[name], rel=1e-7)
    if family != "huber":  # whose effect is not unique in a level of only outliers
        assert_allclose(model.predict(book.rows), predict(book.rows), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("far", [1e12, 1e100])
@pytest.mark.parametrize("effects", [("e",), ("e", "f")], ids="+".join)
def test_the_size_of_an_outlier_does_not_move_hubers_slopes(effects, far):
    case, frame = Case("huber", effects=effects), table("huber", 0)
    frame.loc[5, "y"] = 100
    slope = Textbook(case, frame).solve()[0]
    frame.loc[5, "y"] = far
    assert lw.fit(frame, **case.options).coef["a"] == pytest.approx(slope, rel=1e-8)


def test_hubers_smoothness_has_no_units():
    frame, options = table("huber", 0), Case("huber", curve="spline(b)").options
    usual, tiny = (lw.fit(frame.assign(y=frame.y * unit), **options) for unit in (1, 1e-9))
    assert_allclose(tiny.predict(frame) * 1e9, usual.predict(frame), atol=1e-7)


@pytest.mark.parametrize("family", ["linear", "huber"])
def test_sorted_dummies_are_not_taken_for_a_series(family):
    model = lw.fit(panel(rows=480), formula="y ~ a + g + spline(b, 3) + C(e)", family=family)
    assert model.to_dict()["standard_errors"]["kind"] != "hac"


def test_a_chosen_lasso_is_that_of_the_columns_within_levels(tmp_path):
    frame, columns = panel(), ["a", "b", "d", "z"]
    options = {"formula": "y ~ a + b + d + z + c | e", "penalty": "lasso", "cv": 3}
    lw.fit(frame, **options).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    result, spread = model.to_dict(), frame[columns].std(ddof=0)
    within = frame[[*columns, "y"]] - frame.groupby("e")[[*columns, "y"]].transform("mean")
    x = within[columns] / spread
    assert result["validation"]["alphas"][0] == pytest.approx(abs(within.y @ x).max() / len(x))
    lasso = Lasso(result["alpha"], tol=1e-12).fit(x, within.y)
    assert_allclose([model.coef[name] for name in columns], lasso.coef_ / spread, atol=1e-8)
    assert findings(model)["absorbed"]["columns"] == ["c"]
    assert_sql_gives(frame.y - within.y + lasso.predict(x), model, frame)


@pytest.mark.parametrize("family", ["linear", "logistic", "poisson"])
def test_each_fold_drops_its_own_levels(family):
    case, frame = Case(family, effects=("e",), penalty="ridge", split="folds"), panel(family)
    model = lw.fit(frame, **case.options)
    expected = Textbook(case, frame).cv_error(frame)
    assert model.to_dict()["metrics"]["cv"]["mse"] == pytest.approx(expected, rel=1e-6)
    assert "unseen-levels" in findings(model)


def test_folds_of_whole_levels_are_refused_with_advice_that_works():
    with pytest.raises(lw.DataError, match=r"in no other\. Leave out groups=\.$"):
        lw.fit(panel(), formula="y ~ a | e", cv=3, groups="e")


@pytest.mark.parametrize(
    "penalty", [{}, {"penalty": "ridge", "alpha": 0.1}], ids=["plain", "ridge"]
)
def test_separated_rows_do_not_give_an_absorbed_term_no_effect(penalty):
    frame = panel("logistic")
    model = lw.fit(frame, formula="y ~ a + c | e", family="logistic", **penalty)
    text = " ".join(str(model.explain(frame)).split())
    assert "separation" in findings(model)
    assert "c: Its effect cannot be told apart" in text
    assert ("The intervals allow" in text) == (not penalty)


def test_logistic_effects_take_bounds_only_beside_a_penalty():
    frame, options = panel("logistic"), {"effects": ("e",), "bounds": True}
    with pytest.raises(
        lw.UsageError, match="does not take bounds=, since its slopes are corrected"
    ):
        lw.fit(frame, **Case("logistic", curve="spline(b)", **options).options)
    case = Case("logistic", penalty="ridge", **options)
    book = Textbook(case, frame)
    found = lw.fit(frame, **case.options).predict(book.rows)
    assert_allclose(found, book.solve()[2](book.rows), atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"cluster": "unit"}], ids=["open", "clustered"])
def test_default_errors_of_a_gamma_panel_allow_for_short_groups(rng, options):
    """With shape k and T rows a unit, the slope's variance is (1 + 1 / kT) / (k x'x within)."""
    units, periods = 3000, 3
    level = rng.normal(0, 0.7, (units, 1))
    x = rng.normal(size=(units, periods)) + level
    y = rng.exponential(np.exp(0.5 * x + level))
    rows = {"x": x.ravel(), "y": y.ravel(), "unit": np.repeat(np.arange(units), periods)}
    model = lw.fit(rows, formula="y ~ x | unit", family="gamma", **options)
    within = np.square(x - x.mean(axis=1, keepdims=True)).sum()
    assert model.stderr["x"] == pytest.approx(np.sqrt((1 + 1 / periods) / within), rel=0.06)
    assert "widened" in model.summary()
