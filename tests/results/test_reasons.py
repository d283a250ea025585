"""The reasons for a prediction, and the answer for one case."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from kinds import KINDS, MORE_KINDS, places, table_of_kinds
from numpy.testing import assert_allclose
from oracles import HOUSES
from scipy import special

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def linear_predictors(model, rows):
    """The linear predictors, from the predictions by each link's textbook formula."""
    result = model.to_dict()
    mean = model.predict(rows)
    if result["family"] == "multinomial":
        return np.log(mean[:, 1:] / mean[:, :1])
    if result["family"] == "ordinal":  # R's clm: logit P(y <= first) = cut - eta
        return (result["terms"][0]["coef"] - special.logit(mean[:, 0]))[:, None]
    mean = (mean - result.get("root_variance", 0)) / result.get("smearing", 1)
    scale = result["target"].partition("(")[0]
    links = {"logistic": special.logit, "probit": special.ndtri, "log": np.log, "sqrt": np.sqrt}
    links |= {"log10": np.log10, "asinh": np.arcsinh}
    links |= dict.fromkeys(["poisson", "negative-binomial", "gamma", "tweedie"], np.log)
    with np.errstate(divide="ignore"):
        return links.get(result["family"], links.get(scale, np.asarray))(mean)[:, None]


def reasons(model, rows):
    """The reasons, as rows by linear predictors by columns, with the base first."""
    table = pd.DataFrame(model.predict_table(rows, why=True)).filter(regex="^why_")
    sums = table.columns.str.startswith("why_base").sum()
    return table.to_numpy().reshape(len(rows), sums, -1)


@pytest.mark.parametrize("kind", [*KINDS, *MORE_KINDS])
def test_reasons_sum_to_the_linear_predictor_and_average_zero(kind, rng, tmp_path):
    options = (KINDS | MORE_KINDS)[kind]
    options = options | {"split": "ordered"} if "test_size" in options else options
    table = table_of_kinds(400)
    lw.fit(table, **options).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    mixed = table.apply(lambda column: rng.permutation(column.to_numpy()))
    mixed["a"] *= rng.uniform(0, 2, len(mixed))
    for rows in (table, mixed):
        found, expected = reasons(model, rows).sum(axis=2), linear_predictors(model, rows)
        finite = np.isfinite(expected).all(axis=1)
        assert finite.sum() > 100 and np.isnan(found[~finite]).all()
        assert_allclose(found[finite], expected[finite], rtol=1e-8, atol=1e-8)
    training = table.query("a > -1") if "where" in options else table
    training = training[: model.to_dict()["rows"]["used"]] if "test_size" in options else training
    shares = reasons(model, training)
    used = ~np.isnan(shares).any(axis=(1, 2))
    weights = training[options.get("weights") or options.get("trials") or []]
    weights = weights[used] if weights.ndim == 1 else None
    assert used.sum() == model.to_dict()["rows"]["used"]
    assert_allclose(np.average(shares[used], 0, weights)[:, 1:], 0, atol=1e-8)


def test_a_product_is_shared_as_shapley_would_wherever_the_zeros_lie(rng):
    grid = pd.DataFrame(itertools.product([990.0, 1000, 1030], [4.0, 5, 9]), columns=["a", "b"])
    grid["y"] = 3 * grid.a * grid.b - grid.a
    found = reasons(lw.fit(grid, formula="y ~ a * b"), grid)[:, 0]
    with_a, with_b = (grid.groupby(name).y.transform("mean") for name in "ab")
    assert_allclose(found[:, 1], (with_a - grid.y.mean() + grid.y - with_b) / 2, atol=1e-6)
    assert_allclose(found[:, 2], (with_b - grid.y.mean() + grid.y - with_a) / 2, atol=1e-6)


def test_a_product_of_three_is_shared_as_shapley_would():
    grid = pd.DataFrame(
        itertools.product([2e3, 2001, 2005], [4.0, 5, 9], [1.0, 3]), columns=[*"abc"]
    )
    grid["y"] = (grid.a - 2000) * (grid.b - 1) * grid.c + grid.b
    found = reasons(lw.fit(grid, formula="y ~ a * b * c"), grid)[:, 0]

    def knowing(names):
        return grid.groupby(list(names)).y.transform("mean") if names else grid.y.mean()

    for at, name in enumerate("abc"):
        orders = [each[: each.index(name)] for each in itertools.permutations("abc")]
        gains = [knowing((*before, name)) - knowing(before) for before in orders]
        assert_allclose(found[:, 1 + at], np.mean(gains, axis=0), atol=1e-6)


@pytest.mark.parametrize("terms", ["poly(a, 2) * b", "(a + I(a^2)) * b", "a * b * z", "g / a"])
def test_reasons_stay_as_they_are_when_a_column_is_shifted(terms):
    table = table_of_kinds()
    shifted = table.assign(a=table.a + 2000)
    found, expected = (reasons(lw.fit(t, formula=f"y ~ {terms}"), t) for t in (shifted, table))
    assert_allclose(found, expected, atol=1e-5)


def test_reasons_keep_distinct_names(rng):
    table = pd.DataFrame(rng.normal(size=(50, 2)), columns=["a", "a_net"])
    table = table.assign(sales=2 * table.a_net, net_sales=3 * table.a)
    found = lw.fit_each(table, ["sales", "net_sales"]).predict_table(table, why=True)
    assert_allclose(found["why_a_net_sales"], 2 * (table.a_net - table.a_net.mean()))
    assert_allclose(found["why_a_net_sales_"], 3 * (table.a - table.a.mean()))


@pytest.mark.parametrize("options", [{}, {"penalty": "ridge"}, {"auto": True}])
def test_nested_categories_take_levels_that_go_together(options, tmp_path):
    table = places()
    lw.fit(table, "y", **options).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    real = set(zip(table.town, table.county, table.region, strict=True))
    for name in ("town", "county", "region"):
        for level in table[name].unique():
            case = model.what_if({name: level})["assumed"] | {name: level}
            assert (case["town"], case["county"], case["region"]) in real


def test_a_number_that_is_absorbed_too_has_a_typical_value_that_occurs():
    table = table_of_kinds()
    answer = lw.fit(table, formula="y ~ a + n | n:g").what_if({})
    assert answer["assumed"]["n"] == table.n[table.g == answer["assumed"]["g"]].mode()[0]


def test_a_case_that_the_model_cannot_vouch_for_gets_a_caution():
    table = places()
    assert "Did you mean 'town 11'?" in repr(
        lw.fit(table, "y", auto=True).what_if({"town": "Town 11x"})
    )
    years = np.arange(1950, 2020)
    falling = {"year": years, "y": 2020.0 - years + years % 3}
    model = lw.fit(falling, "y", penalty="ridge", alpha=1e-6)
    assert "Beware" not in repr(model.what_if({"year": 2019}))
    assert "no past case was below zero" in repr(model.what_if({"year": 2030}))
    assert "well past the rows" in repr(
        lw.fit({"year": years, "y": years % 3}, "y").what_if({"year": 2100})
    )


@pytest.mark.parametrize("kind", ["lasso", "logistic", "multinomial", "effects", "separated"])
def test_python_gets_the_commands_table(kind, cli, tmp_path):
    table = table_of_kinds()
    (model := lw.fit(table, **KINDS[kind])).save(tmp_path / "m.json")
    rows = table.head(30).assign(a=lambda t: t.a.where(t.index != 3, 50).where(t.index != 4))
    rows.to_csv(tmp_path / "new.csv", index=False)
    words = ["--why", "--interval", "0.8", "-o", tmp_path / "out.csv"]
    cli("predict", tmp_path / "m.json", tmp_path / "new.csv", *words)
    written = pd.read_csv(tmp_path / "out.csv").drop(columns=rows.columns)
    found = pd.DataFrame(model.predict_table(rows, interval=0.8, why=True))
    pd.testing.assert_frame_equal(found, written, check_dtype=False, rtol=1e-12)
    assert set(found.prediction_status) > {"ok"}


def test_groups_and_targets_get_the_reasons_of_their_own_fits():
    table = table_of_kinds()
    models = lw.fit_each(table, ["y", "claims"], features="a,z", by="g")
    found = pd.DataFrame(models.predict_table(table, why=True))[table.g == "q"]
    own = lw.fit(rows := table[table.g == "q"], "claims", features="a,z").predict_table(
        rows, why=True
    )
    for name in ("why_base", "why_a", "why_z"):
        assert_allclose(found[f"{name}_claims"], own[name], rtol=1e-9, atol=1e-12)


def test_a_column_named_base_keeps_a_reason_of_its_own():
    table = lw.fit({"base": [1, 2, 3], "y": [3, 5, 7]}, "y").predict_table({"base": [3]}, why=True)
    assert (table["why_base"], table["why_base_"]) == ([5.0], [2.0])


@pytest.mark.parametrize("kind", KINDS)
def test_a_case_is_the_prediction_of_its_values_beside_the_assumed(kind):
    table = table_of_kinds()
    model = lw.fit(table, **KINDS[kind])
    column = "b" if kind == "pooled" else "a"
    found = model.what_if({column: 1.25})
    row = {name: [value] for name, value in (found["assumed"] | {column: 1.25}).items()}

    def values(figure):
        return list(figure.values()) if isinstance(figure, dict) else [figure]

    assert_allclose(values(found["prediction"]), np.ravel(model.predict(row)), rtol=1e-10)
    ends = [values(found["lower"]), values(found["upper"])]
    assert_allclose(np.ravel(ends), np.ravel(model.interval(row, 0.9)), rtol=1e-9)
    assert f"{column} = 1.25" in repr(found) and json.dumps(found)


def test_a_case_in_words(cli, tmp_path):
    houses = pd.read_csv(HOUSES).dropna()
    (model := lw.fit(houses, "price")).save(tmp_path / "m.json")
    words = ["predict", tmp_path / "m.json", "--set", "Area=120", "--set", "district=Hills"]
    found = json.loads(cli(*words, "--json").out)
    assert found == model.what_if({"area": 120, "district": "Hills"})
    assert found["assumed"]["age"] == houses.age.quantile(0.5, "lower")
    assert sum(found["why"].values()) == pytest.approx(found["prediction"])
    change = model.coef["area"] * (120 - houses.area.mean())
    [line] = [each for each in cli(*words).out.splitlines() if each.startswith("area = 120")]
    assert float(line.split()[-1].replace(",", "")) == pytest.approx(change, rel=0.02)


def test_typical_values_go_together(rng):
    table = pd.DataFrame(rng.lognormal(size=(200, 3)), columns=["a", "b", "y"])
    table["total"] = table.a + table.b
    table[["p", "q", "r"]] = np.eye(3)[rng.integers(0, 3, 200)]
    model = lw.fit(table, "y")
    assumed = model.what_if({})["assumed"]
    assert assumed["total"] == pytest.approx(assumed["a"] + assumed["b"])
    assert sorted(assumed[name] for name in "pqr") == [0, 0, 1]
    with pytest.raises(lw.DataError, match="a, b and total follow from each other"):
        model.what_if({"a": 5})


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"arae": 1}, "Did you mean 'area'"),
        ({"district": "Hils"}, "Did you mean 'Hills'"),
        ({"area": "large"}, "area is 'large'"),
        ({"area": [1, 2]}, "one value"),
    ],
)
def test_a_case_that_cannot_be_answered_says_why(values, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.fit(HOUSES, "price").what_if(values)


def test_an_extrapolated_case_says_so():
    with pytest.warns(lw.LeastwiseWarning, match="area is outside"):
        found = lw.fit(HOUSES, "price").what_if({"area": 1e5})
    assert found["status"] == "extrapolated: area" and "Beware" in repr(found)


@pytest.mark.parametrize("se", ["classical", "hc3"])
def test_a_case_whose_numbers_do_not_go_together_gets_a_caution(se, rng):
    """Given length, weight has a deviation of 0.1, so 1.5 more is 15 of those from the typical."""
    length, other = rng.normal(size=(2, 500))
    table = {"length": length, "weight": length + 0.1 * rng.normal(size=500), "other": other}
    model = lw.fit(table | {"y": length + other + rng.normal(size=500)}, "y", se=se)
    with pytest.warns(lw.LeastwiseWarning, match="weight goes closely with length in"):
        model.what_if({"weight": 1.5})
    for case in ({"weight": 0.2}, {"other": 2.5}, {"weight": 1.5, "length": 1.5}):
        assert "Beware" not in repr(model.what_if(case))
