import json

import numpy as np
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import HOUSES, mixed_frame, table_for

import leastwise as lw

ROWS = mixed_frame(np.random.default_rng(0)).assign(twice=lambda frame: 2 * frame.w)
MODEL = lw.fit(ROWS, formula="y ~ a + b + city + log(w)", se="hc1")
PEER = smf.ols("y ~ a + b + city + np.log(w)", ROWS).fit(cov_type="HC1", use_t=True)


def test_vcov_is_in_the_data_s_own_units():
    model = lw.fit(ROWS, formula="y ~ poly(a, 3) + w + twice")
    peer = smf.ols("y ~ a + I(a**2) + I(a**3) + w", ROWS).fit()
    assert_allclose(model.vcov[:-1, :-1], peer.cov_params(), rtol=1e-7)
    assert np.isnan(model.vcov[-1]).all() and np.isnan(model.vcov[:, -1]).all()
    assert np.isnan(lw.fit(ROWS, "y", penalty="ridge").vcov).all()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (["a = 2*b"], "a = 2*b"),
        (["-(a - 1) / 2 == `b` * 3"], "-a/2 + 0.5 = 3*b"),
        (["city"], "city[T.Paris] = 0, city[T.Rome] = 0"),
        (["city[Paris] = city[Oslo]"], "city[T.Paris] = 0"),
        (["a = 2", "b = -1, log(w)"], "a = 2, b = -1, np.log(w) = 0"),
        ([["a = b", "2*a = 2*b"]], "a = b"),
    ],
)
def test_hypotheses_are_read_as_statsmodels_reads_them(ours, theirs):
    found, expected = MODEL.test(*ours), PEER.f_test(theirs)
    assert_allclose(
        [found["statistic"], found["p_value"]], [expected.fvalue, expected.pvalue], 1e-7
    )
    assert found["df"] == expected.df_num


def test_one_restriction_has_an_estimate_and_an_interval():
    found, expected = MODEL.test("a + 2*b"), PEER.t_test("a + 2*b")
    figures = [found[key] for key in ("estimate", "stderr", "ci_low", "ci_high")]
    assert_allclose(figures, [expected.effect[0], expected.sd[0, 0], *expected.conf_int()[0]])
    assert "estimate" not in MODEL.test("city")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a > 0", "only = can"),
        ("aa = 0", "no term 'aa'"),
        ("city = 1", "by itself to test them all"),
        ("2a = b", "put \\* between"),
        ("a = 1, a = 2", "contradict"),
        ("a = a", "leaves no term"),
        ("a / 0", "divides by zero"),
        ("__import__('os').getpid()", "no term"),
        ("(" * 500 + "a", "hypothesis"),
    ],
)
def test_what_cannot_be_tested_says_why(text, cause):
    with pytest.raises(lw.LeastwiseError, match=cause):
        MODEL.test(text)


@given(
    st.lists(
        st.sampled_from([*"ab()+-*/=,` 02", "city", "[Rome]", "log(w)", "1e999", "1e-320"]),
        max_size=9,
    )
)
def test_any_text_gives_a_test_or_a_usage_error(pieces):
    try:
        assert 0 <= MODEL.test("".join(pieces))["p_value"] <= 1
    except lw.UsageError as error:
        assert str(error)


def test_too_few_clusters_left_out_terms_and_penalties_are_refused():
    with pytest.raises(lw.UsageError, match="only 2 of these 3"):
        lw.fit(ROWS, formula="y ~ a + b + w", cluster="city", se="hc1").test("a", "b", "w")
    with pytest.raises(lw.UsageError, match="'twice' was left out"):
        lw.fit(ROWS, formula="y ~ w + twice").test("w = twice")
    with pytest.raises(lw.UsageError, match="penalised"):
        lw.fit(ROWS, "y", penalty="lasso").test("a")


def test_classes_and_curves(rng):
    rows = table_for("multinomial", rng)
    model = lw.fit(rows, formula="y ~ a + g", family="multinomial", se="classical")
    assert (
        model.test("g")["df"] == 4 and model.test("low: a = mid: a")["distribution"] == "chi-square"
    )
    smooth = lw.fit(ROWS, formula="y ~ a + spline(w)")
    assert smooth.test("w")["p_value"] == pytest.approx(smooth.to_dict()["curves"][0]["p_value"])


def test_the_command(cli, tmp_path):
    cli("fit", HOUSES, "-y", "price", "-o", saved := tmp_path / "model.json")
    assert json.loads(cli("test", saved, "district", "--json").out) == lw.load(saved).test(
        "district"
    )
    assert "95% interval" in cli("test", saved, "area = -age").out
    assert cli("test", saved, "size").status == 2


def with_a_separated_level(rng, level):
    rows = table_for("logistic", rng)
    return rows.assign(y=(rows.y & (rows.g != level)) * 1)


@pytest.mark.parametrize("family", ["logistic", "probit"])
def test_what_stays_finite_beside_separated_terms_is_tested(family, rng):
    rows = with_a_separated_level(rng, "p")
    model = lw.fit(rows, formula="y ~ a + g", family=family, se="classical")
    rest = lw.fit(rows[rows.g != "p"], formula="y ~ a + g", family=family, se="classical")
    for ours, theirs in (("a = 0.05", "a = 0.05"), ("g[r] = g[q]", "g[r] = 0")):
        found, expected = model.test(ours), rest.test(theirs)
        for key in ("estimate", "stderr", "p_value"):
            assert found[key] == pytest.approx(expected[key], rel=1e-5)
    with pytest.raises(lw.UsageError, match="have no standard errors"):
        model.test("g[r] = 2 * g[q]")


def test_a_category_is_not_tested_without_its_separated_level(rng):
    rows = with_a_separated_level(rng, "r")
    model = lw.fit(rows, formula="y ~ a + g", family="poisson")
    with pytest.raises(lw.UsageError, match=r"'g\[r\]' was left out"):
        model.test("g")
    assert {each["name"]: each["p_value"] for each in model.explain(rows)["columns"]}["g"] is None


def test_a_firth_fit_agrees_with_its_table_or_says_why_not(rng):
    model = lw.fit(with_a_separated_level(rng, "r"), formula="y ~ a + g", firth=True)
    found, term = model.test("g[r]"), model.to_dict()["terms"][-1]
    assert [found[key] for key in ("p_value", "ci_low")] == [term["p_value"], term["ci_low"]]
    assert "Wald's test, whose p can be far too large" in repr(model.test("g"))


def test_it_says_which_interactions_it_takes_in():
    model = lw.fit(ROWS, formula="y ~ a * city")
    said = " ".join(repr(model.test("city")).split())
    assert "every term of city and a:city is 0" in said and "together with its inter" in said
    said = " ".join(repr(model.test("city[Rome]")).split())
    assert "city only where a is 0, since it leaves out a:city" in said


@pytest.mark.parametrize(
    "text",
    [
        *("a/1e-320 = 0", "a*1e-200*1e-200 + b = 0", "1e-999*a + b = 0", "a/1e999 + b = 0"),
        *("1e308*a + 1e308*a = 0", "a = 1e999 - 1e999", "a = 1e200", "1e-300*a = 1e300"),
        *("a = 1e200, b = 1e200", "3e-308*a = 0"),
    ],
)
def test_a_number_out_of_range_is_refused(text):
    with pytest.raises(lw.UsageError, match=r"too (large|small) to compute with"):
        MODEL.test(text)


@pytest.mark.parametrize("size", [1e-300, 1e300])
def test_the_scale_of_a_restriction_does_not_matter(size):
    single = MODEL.test(f"{size}*a = {size}*b")
    assert_allclose(single["statistic"], PEER.f_test("a = b").fvalue)
    assert_allclose(single["stderr"] / size, PEER.t_test("a = b").sd.item())
    joint = MODEL.test(f"{size}*a = {size}*b, a/{size} = 1/{size}")
    assert_allclose(joint["statistic"], PEER.f_test("a = b, a = 1").fvalue)
