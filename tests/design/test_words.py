"""Functions, bands and lists in formulas against pandas, and answers to R's and Stata's words."""

import re

import numpy as np
import pandas as pd
import pytest
from databases import in_each_database
from kinds import table_of_kinds
from numpy.testing import assert_allclose

import leastwise as lw

TABLE = table_of_kinds()


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("log10(y)", np.log10(TABLE.y)),
        ("log2(y)", np.log2(TABLE.y)),
        ("abs(z)", TABLE.z.abs()),
        ("asinh(z)", np.arcsinh(TABLE.z)),
        ("scale(log(y))", (np.log(TABLE.y) - np.log(TABLE.y).mean()) / np.log(TABLE.y).std()),
        ("cut(n, 1, 3)", pd.cut(TABLE.n, [-np.inf, 1, 3, np.inf])),
        ("cut(z, c(-Inf, -0.5, Inf))", TABLE.z > -0.5),
        ("g %in% ('p', 'r')", TABLE.g.isin(["p", "r"])),
        ("I(!(n %in% c(1, 2, 4)))", TABLE.n == 3),
    ],
)
def test_a_word_equals_its_column_also_in_sql(term, column):
    model = lw.fit(TABLE, formula=f"a ~ b + {term}")  # b has gaps, which scale() does not mind
    by_hand = lw.fit(TABLE.assign(column=column), formula="a ~ b + column")
    assert_allclose(list(model.coef.values()), list(by_hand.coef.values()), rtol=1e-9)
    rows = TABLE[["b", "g", "n", "y", "z"]].head(20)
    for found in in_each_database(model, rows):
        assert_allclose(found, model.predict(rows), rtol=1e-12)


def test_any_log_of_a_target_predicts_the_same_mean():
    natural, *others = (lw.fit(TABLE, formula=f"{log}(y) ~ a") for log in ("log", "log2", "log10"))
    for model in others:
        assert_allclose(model.predict(TABLE), natural.predict(TABLE), rtol=1e-12)


@pytest.mark.parametrize("term", ["log10(y)", "log2(y)", "abs(z)", "asinh(z)"])
def test_a_slope_is_the_derivative(term):
    model, name = lw.fit(TABLE, formula=f"a ~ {term}"), term[-2]
    moved = [model.predict(TABLE.assign(**{name: TABLE[name] + h})) for h in (1e-6, -1e-6)]
    [effect] = model.explain(TABLE)["columns"][0]["effects"]
    assert effect["effect"] == pytest.approx(np.mean(moved[0] - moved[1]) / 2e-6, rel=1e-6)


def test_each_group_and_each_choice_of_rows_has_its_own_scale():
    rows = TABLE[TABLE.g == "q"]
    expected = np.polyfit(rows.z, rows.a, 1)[0] * rows.z.std()
    chosen = lw.fit(TABLE, formula="a ~ scale(z)", where="g %in% ('q')")
    grouped = lw.fit_each(TABLE, formula="a ~ scale(z)", by="g", se="classical")
    assert_allclose([chosen.coef["scale(z)"], grouped.coef[1, 1]], expected, rtol=1e-10)


def test_bands_are_updated_like_any_category():
    options = {"formula": "a ~ cut(z, 0, 1)", "updatable": True}
    updated = lw.fit(TABLE[:100], **options).update(TABLE[100:])
    assert updated.coef == pytest.approx(lw.fit(TABLE, **options).coef)


@pytest.mark.parametrize("se", ["hc1", "hc3"])
@pytest.mark.parametrize("cluster", ["firm:g", "firm^g", ["firm:g"]])
def test_clusters_of_a_combination(cluster, se):
    table = TABLE.assign(both=TABLE.firm + TABLE.g)
    ours, theirs = (
        lw.fit(table, formula="y ~ a | firm", cluster=c, se=se) for c in (cluster, "both")
    )
    assert ours.stderr == pytest.approx(theirs.stderr)


@pytest.mark.parametrize(
    ("term", "answer"),
    [
        ("i.n##c.z", "C(n) * z"),
        ("ib2.n", "C(n, 2)"),
        ("c.z#c.z", "I(z^2)"),
        ("c.z##c.z", "poly(z, 2)"),
        ("g#n", "C(g):C(n)"),
        ("i.n + a + c.z#c.z", "C(n) + a + I(z^2)"),
    ],
)
def test_statas_notation_is_answered_with_a_term_that_works(term, answer):
    with pytest.raises(lw.UsageError, match=re.escape(f"write {answer}.")):
        lw.fit(TABLE, formula=f"y ~ {term}")
    assert len(lw.fit(TABLE, formula=f"y ~ {answer}").coef) > 1


@pytest.mark.parametrize(
    ("options", "answer"),
    [
        ({"formula": "y ~ as.factor(n)"}, "write C(x)"),
        ({"formula": "y ~ ns(z, 3)"}, "spline(x, 4)"),
        ({"formula": "y ~ L2.z"}, "lag(z, 2)"),
        ({"formula": "y ~ g + Error(firm/g)"}, "(1 | subject)"),
        ({"formula": "y ~ log(n, 10)"}, "log10(x)"),
        ({"formula": "y ~ n %in% g"}, "write a / b"),
        ({"formula": "y ~ cut(z, c(0, 1, 2))"}, "have no end"),
        ({"formula": "cbind(hits, n) ~ z"}, "trials"),
        ({"formula": "Surv(y, won) ~ z"}, "no survival models"),
        ({"formula": "y ~ SSlogis(z)"}, "no non-linear curves"),
        ({"formula": "y ~ top * exp(rate * z)"}, "no non-linear curves"),
        ({"formula": "y ~ Vm * z / (K + z)"}, "no non-linear curves"),
        ({"formula": "y ~ z || firm:"}, "(1 | g)"),
        ({"target": "y", "family": "cox"}, "no survival models"),
    ],
)
def test_other_words_are_answered(options, answer):
    with pytest.raises(lw.UsageError, match=re.escape(answer)):
        lw.fit(TABLE, **options)


def test_a_mistyped_level_in_a_list_and_a_lone_small_cut_are_found():
    [typo] = lw.fit(TABLE, formula="a ~ g %in% ('q', 'qq')").findings
    assert "No row has 'qq' as its g" in typo["message"]
    assert [each["code"] for each in lw.fit(TABLE, formula="a ~ cut(n, 2)").findings] == ["one-cut"]
