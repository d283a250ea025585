"""The report in a real browser: its what-if panel against `predict`, and its first screen."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from kinds import KINDS, MORE_KINDS, places, table_of_kinds
from numpy.testing import assert_allclose
from oracles import HOUSES
from playwright.sync_api import sync_playwright

import leastwise as lw

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = [
    pytest.mark.skipif(BROWSER is None, reason="no Chromium is installed"),
    pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning"),
]
# Each control gets its value as if typed, and the exact figures behind the words come back.
ENTER = """(rows) => rows.map((row) => {
  for (const label of document.querySelectorAll(".control label")) {
    const field = label.control;
    field.value = row[label.textContent];
    field.dispatchEvent(new Event("input"));
  }
  const exact = (id) => document.getElementById(id).dataset.value.split(",").map(Number);
  const why = [...document.querySelectorAll(".control")].map((each) => [
    each.querySelector("label").textContent,
    each.querySelector(".amount").dataset.shares.split(",").map(Number),
  ]);
  const caution = document.getElementById("caution").textContent;
  const ends = [...exact("lower"), ...exact("upper")];
  return [exact("chances"), ends, Object.fromEntries(why), caution];
})"""
TERMS = {
    "dates": {"formula": "y ~ day + weekday(day) + quarter(day) + year(day) + I(b^2) + log1p(b)"},
    "functions": {"formula": "sqrt(y) ~ exp(z / 3) + I(a / b) + I(a < 0 | z >= 1) + I(g != 'q')"},
    "reciprocal": {"formula": "I(1 / y) ~ a + g", "se": "classical"},
    "counts-by-residuals": {"formula": "claims ~ a + g", "family": "poisson", "penalty": "ridge"},
    "rates": {"formula": "I(claims / n) ~ a + n", "family": "poisson", "weights": "n"},
    "textbook": {"formula": "y ~ poly(a, 2) + g * z", "se": "classical", "weights": "n"},
    "logistic-effects": {"formula": "won ~ a | firm", "family": "logistic"},
}
TABULATED = {
    family: {"formula": "y ~ a + g", "family": family, "se": "classical"}
    for family in ("gamma", "tweedie", "huber", "quantile")
}


@pytest.fixture(scope="module")
def tab():
    """A browser's tab, and a list of its troubles: no page may fail, speak up or fetch anything."""
    with sync_playwright() as driver:
        quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
        page = driver.chromium.launch(executable_path=BROWSER, args=quiet).new_page()
        troubles = []
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda trouble: troubles.append(str(trouble)))
        own = ("file:", "data:")
        page.on("request", lambda sent: sent.url.startswith(own) or troubles.append(sent.url))
        yield page, troubles


@pytest.fixture
def opened(tab, tmp_path):
    """A function that opens a model's report."""
    page, troubles = tab
    troubles.clear()

    def open_report(model, data=None):
        model.report(path := tmp_path / "report.html", data)
        page.goto(path.as_uri())
        return page

    yield open_report
    assert troubles == []


def assert_panel_predicts(page, model, rows, tolerance=1e-9):
    names = page.locator(".control label").all_text_contents()
    try:
        weight = model.what_if({})["assumed"].items()
        rows = rows.assign(**{name: value for name, value in weight if name not in names})
        table = pd.DataFrame(model.predict_table(rows, interval=0.9, why=True))
    except lw.UsageError:  # a chance with no standard errors has no range
        table = pd.DataFrame(model.predict_table(rows, why=True)).assign(
            prediction_lower=np.nan, prediction_upper=np.nan
        )
    if "random" in model.to_dict():  # the page says that it has none
        assert "no range" in page.content()
        table = table.assign(prediction_lower=np.nan, prediction_upper=np.nan)
    typed = rows[names].astype(object).where(rows[names].notna(), "").astype(str)
    for name in rows[names].select_dtypes(["datetime", "datetimetz"]):
        with_time = page.get_by_label(name).first.get_attribute("type") != "date"
        typed[name] = rows[name].dt.strftime("%Y-%m-%dT%H:%M" if with_time else "%Y-%m-%d")
    predictions = model.predict(rows).reshape(len(rows), -1)
    assert np.isfinite(predictions).any()
    for at, (chances, ends, why, caution) in enumerate(
        page.evaluate(ENTER, typed.to_dict("records"))
    ):
        assert_allclose(chances, predictions[at], rtol=1e-9, atol=1e-12)
        expected = table.iloc[at]
        if "below zero" in caution:
            assert np.ravel(chances)[0] < 0
        elif "well past" not in caution:
            assert bool(caution) == (expected.prediction_status != "ok")
        if np.isnan(predictions[at]).any():
            continue
        bounds = expected.filter(regex="^prediction_(lower|upper)").to_numpy(float).reshape(2, -1)
        bounds = bounds[:, predictions[at].argmax()]
        width = np.nan_to_num(np.ptp(bounds), posinf=0)
        assert_allclose(ends, bounds, rtol=1e-9, atol=tolerance * width + 1e-12)
        if not np.isnan(expected.filter(like="why_base").to_numpy(float)).any():
            for name, shares in why.items():
                own = expected.filter(regex=f"^why_{re.escape(name)}(_|$)").to_numpy(float)
                assert_allclose(shares, own, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("kind", [*KINDS, *MORE_KINDS, *TERMS, *(f"table-{f}" for f in TABULATED)])
def test_the_panel_equals_predict(kind, opened, rng):
    tabulated = {f"table-{family}": options for family, options in TABULATED.items()}
    table = table_of_kinds()
    model = lw.fit(table, **(KINDS | MORE_KINDS | TERMS | tabulated)[kind])
    rows = table.apply(lambda column: rng.permutation(column.to_numpy())).head(12)
    rows["cost"] = rng.uniform(1000, 9000, 12)
    rows.loc[0, "a"], rows.loc[1, "b"], rows.loc[2, "b"] = 9.0, np.nan, -2.0
    page = opened(model)
    if kind == "pooled":  # whose rare firms are not on offer
        rows["firm"] = rng.choice(
            page.get_by_label("firm").locator("option").all_text_contents(), 12
        )
    result = model.to_dict()
    is_tabulated = result["family"] in TABULATED and "held-out residuals" not in model.summary()
    tolerance = 0.01 if is_tabulated else 1e-7 if "classes" in result else 1e-9
    assert_panel_predicts(page, model, rows, tolerance)


def test_the_panel_follows_the_clock_of_a_place_and_the_blends_of_auto(opened, rng):
    times = pd.date_range("2024-03-01", periods=900, freq="5h", tz="Europe/Paris")
    table = pd.DataFrame(rng.uniform(1, 2, (900, 4)), columns=list("abcd")).assign(at=times)
    table["y"] = table.a * table.b * table.c * table.d + times.hour / 8 + table.index / 300
    table["y"] = (table.y - 1.5) ** 3 + rng.normal(size=900) - 200
    model = lw.fit(table, "y", auto=True, split="random")
    assert "Small interactions" in model.summary() and "hour(at)" in model.summary()
    assert_panel_predicts(opened(model), model, table[::75].reset_index(drop=True))


def test_hostile_names_stay_text(opened, rng):
    names = [
        "</script><script>alert(1)</script>",
        "<img src=x onerror=alert(2)>",
        "`${a}` \\ \"' <!--",
    ]
    levels = ["</option></select><h1>", '");alert(3);("', "__proto__", "房 &amp;"]
    table = pd.DataFrame(rng.normal(size=(80, 2)), columns=names[:2])
    table[names[2]] = levels * 20
    table["<b>y"] = table.iloc[:, 0] + rng.normal(size=80) + table.index % 4
    page = opened(model := lw.fit(table, "<b>y"), table)
    assert sorted(page.locator(".control label").all_text_contents()) == sorted(names)
    assert sorted(page.locator("option").all_text_contents()) == sorted(levels)
    assert page.title() == "Linear regression of <b>y" and page.locator("h1, script").count() == 2
    assert_panel_predicts(page, model, table.head(4))


def test_the_panel_works_by_keyboard_at_a_phones_width(opened):
    model = lw.fit(HOUSES, "price")
    page = opened(model, HOUSES)
    page.set_viewport_size({"width": 360, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    def shown():
        return float(page.locator("#prediction").get_attribute("data-value"))

    assert shown() == pytest.approx(typical := model.what_if({})["prediction"], rel=1e-12)
    page.keyboard.press("Tab")
    page.keyboard.type("120")
    answer = model.what_if({"area": 120})
    assert shown() == pytest.approx(answer["prediction"], rel=1e-12)
    words = page.locator("#panel").inner_text().replace("−", "-")
    figures = re.findall(r"[-+]?\d+,\d00", repr(answer))
    assert len(figures) == 8 and all(figure in words for figure in figures)
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    assert shown() == pytest.approx(model.what_if({"area": 121})["prediction"], rel=1e-12)
    assert page.locator("#prediction").bounding_box()["y"] >= 0
    page.get_by_role("button").press("Enter")
    assert shown() == pytest.approx(typical, rel=1e-12)


@pytest.mark.parametrize(("name", "level"), [("town", 9), ("county", 3), ("region", 1)])
def test_the_panel_keeps_nested_categories_together(opened, name, level):
    model = lw.fit(places(), "y", penalty="ridge")
    page = opened(model)
    page.get_by_label(name).select_option(f"{name} {level}")
    shown = [page.get_by_label(each).input_value() for each in ("town", "county", "region")]
    town, county, region = (int(each.split()[1]) for each in shown)
    assert (town // 2, town // 4) == (county, region)
    expected = model.what_if({name: f"{name} {level}"})["prediction"]
    assert float(page.locator("#prediction").get_attribute("data-value")) == pytest.approx(expected)


def test_the_panels_changes_under_a_log_are_each_reasons_part_of_the_whole_change(opened):
    model = lw.fit(HOUSES, formula="log(price) ~ area + age")
    page = opened(model)
    page.locator("#input0").fill("250")
    answer = model.what_if({"area": 250})
    shares = np.array([answer["why"]["area"], answer["why"]["age"]])
    whole = answer["prediction"] * -np.expm1(-shares.sum())
    shown = [float(page.locator(f"#why{at}").get_attribute("data-value")) for at in (0, 1)]
    assert_allclose(shown, whole * shares / shares.sum(), rtol=1e-3)


JARGON = (
    r"--\w|\w=|regression|residual|standard error|interval|coefficient|\bmean\b|squared|R²|p-value|"
    r"cross-validation|held-out|baseline|confidence|logistic|variance|RMSE|naive"
)


@pytest.mark.parametrize("kind", ["linear", "lasso", "logistic", "poisson", "auto", "series"])
def test_the_first_screen_is_in_plain_words(kind, opened):
    table = table_of_kinds()
    options = KINDS.get(kind) or {"formula": "y ~ lag(y) + month(day)", "time": "day"}
    table = table[::4] if kind == "series" else table
    page = opened(model := lw.fit(table, **options), table)
    first = page.locator("main").inner_text().partition("The details")[0]
    assert not re.findall(JARGON, first, re.IGNORECASE)
    shares = [int(re.sub(r"\D", "", each)) for each in page.locator(".bars b").all_text_contents()]
    importance = np.array([each["importance"] for each in model.explain(table)["columns"]])
    assert_allclose(shares, 100 * importance / importance.sum(), atol=1)
    if kind == "logistic":
        picked = model.predict(table) >= 0.5
        won = table.won == "yes"
        figures = [f"{each.mean():.0%}" for each in (picked, won[picked], picked[won])]
        assert "\t".join(["50%", *figures]) in first
