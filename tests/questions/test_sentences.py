"""Each amount that `explain` words is the difference of two calls of `predict`."""

# ruff: noqa: C408

import re

import numpy as np
import pandas as pd
import pytest
from kinds import KINDS, table_of_kinds

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

MODELS = KINDS | {
    "two-values": dict(formula="won ~ treated * a + sex", family="logistic"),
    "smeared": dict(formula="log(y) ~ spline(a, 3) * treated + I(a / n) + g", weights="n"),
    "powers": dict(target="y", features="a,z,treated", degree=3, penalty="ridge", alpha=0.1),
    "elastic-net": dict(formula="claims ~ a * g + z", family="poisson", penalty="elastic-net"),
    "gaps": dict(formula="y ~ log(b) + gappy + g", missing="mark", family="gamma"),
    "empty-cell": dict(formula="y ~ g * band + a", family="gamma"),
    "nested": dict(formula="log(y) ~ g + kind + a + I(2 * z) + twice"),
    "separated-classes": dict(formula="any ~ a + g", family="logistic"),
    "logistic-effects": dict(formula="any ~ a + treated + band | firm + g", family="logistic"),
    "own-trends": dict(formula="log(y) ~ z + g:a | g"),
    "far-apart": dict(formula="log(sales) ~ g / log(price)"),
    "dates": dict(formula="log(y) ~ day + month(day) + year(day):a"),
    "auto-classes": dict(target="won", features="a,b,g,treated", auto=True, family="logistic"),
}
AMOUNT = r"([\d,.]+(?:e-?\d+)?)( points?)?"
SENTENCES = {
    "step": rf"(?:more \w+|later): (?:on average )?{AMOUNT} (more|less)",
    "gap": rf"missing: {AMOUNT} (more|less)",
    "two": rf"(\S+) against (\S+): {AMOUNT} (more|less)",
    "ends": rf"(\S+) is highest and (\S+) lowest, {AMOUNT} apart",
}


def table(seed):
    rows, rng = table_of_kinds(), np.random.default_rng(seed)
    size = len(rows)
    price = rows.g.map({"p": 2, "q": 40, "r": 900}) * rng.uniform(0.7, 1.3, size)
    return rows.assign(
        treated=rng.integers(0, 2, size),
        sex=rng.integers(1, 3, size),
        gappy=np.where(rng.random(size) < 0.1, np.nan, rng.integers(0, 2, size)),
        band=np.where(rows.g == "p", rng.choice(["u", "v"], size), rng.choice(list("uvw"), size)),
        kind=np.where(rows.g == "r", "none", rng.choice(list("stu"), size)),
        twice=2 * rows.z,
        any=(rows.rare > 0) * 1,
        price=price,
        sales=np.exp(6 - 2 * np.log(price / price.groupby(rows.g).transform("mean")))
        * rng.uniform(0.9, 1.1, size)
        / rows.g.map({"p": 1, "q": 5, "r": 50}),
    )


def changed(rows, column, claim):
    """The two tables whose predictions a claim compares."""
    name, values = column["name"], rows[column["name"]]
    if claim["kind"] == "as-is":
        return [rows[values.astype(str) == claim[end]] for end in ("high", "low")]
    if claim["kind"] == "pair":
        odd = {"(missing)": None, "(other)": "never seen", "(any other)": "never seen"}
        kind = float if pd.api.types.is_numeric_dtype(values) else str
        levels = (odd[claim[e]] if claim[e] in odd else kind(claim[e]) for e in ("high", "low"))
        return [rows.assign(**{name: level}) for level in levels]
    rows = rows[values.notna()]
    if claim["kind"] == "gap":
        return rows.assign(**{name: np.nan}), rows
    values, step = rows[name], column["step"]
    if name == "cost":
        values = values.str.replace(r"[$,]", "", regex=True).astype(float)
    return rows.assign(
        **{name: values + (pd.Timedelta(days=step) if name == "day" else step)}
    ), rows


def by_predict(model, options, rows, column, claim):
    name, classes = options.get("weights") or options.get("trials"), model.to_dict().get("classes")
    tables = changed(rows, column, claim)
    values = [np.reshape(model.predict(each), (len(each), -1)) for each in tables]
    values = [each[:, classes.index(claim["of_class"]) if classes else 0] for each in values]
    weights = [rows[name][each.index].to_numpy() if name else np.ones(len(each)) for each in tables]
    if claim["kind"] != "as-is":
        own = np.reshape(model.predict(rows.loc[tables[0].index]), (len(tables[0]), -1))[:, 0]
        weights = [weights[0] * np.isfinite(values[0] + values[1] + own)] * 2
    high, low = (
        np.average(np.nan_to_num(v), weights=w) for v, w in zip(values, weights, strict=True)
    )
    return high - low


def worded(answer):
    """The signed amounts in the sentences, in order."""
    text = " ".join(repr(answer).partition("With all else the same:")[2].split())
    for match in re.finditer("|".join(SENTENCES.values()), text):
        digits, points = re.search(rf"{AMOUNT} (?:more|less|apart)$", match[0]).groups()
        value = float(digits.replace(",", "")) / (100 if points else 1)
        yield -value if match[0].endswith("less") else value


@pytest.mark.parametrize("kind", MODELS)
def test_each_amount_is_the_difference_of_two_predictions(kind):
    options, rows = MODELS[kind], table(seed=len(kind))
    model = lw.fit(rows, **options)
    answer, amounts = model.explain(rows), []
    for column in answer["columns"]:
        for claim in column["claims"]:
            if claim["column"] != column["name"]:  # a date's month, which moves with its trend
                amounts.append(claim["amount"])
                continue
            amounts.append(expected := by_predict(model, options, rows, column, claim))
            assert claim["amount"] == pytest.approx(expected, rel=1e-7, abs=1e-10), column["name"]
            if claim["kind"] == "step":
                assert column["change"] == claim["amount"]
    said = list(worded(answer))
    assert said
    for amount in said:  # to two digits or more
        assert any(amount == pytest.approx(each, rel=0.05, abs=1e-12) for each in amounts)


def test_the_parts_of_a_table_do_not_change_the_answer(monkeypatch, request):
    rows = table(seed=0)
    models = [lw.fit(rows, **MODELS[kind]) for kind in ("logistic-effects", "nested", "far-apart")]
    whole = [repr(each.explain(rows)) for each in models]
    request.getfixturevalue("small_parts")
    monkeypatch.setattr("leastwise.inference.questions.scanning.SAMPLE_ROWS", 200)
    assert [repr(each.explain(rows)) for each in models] == whole
