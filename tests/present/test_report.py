import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from oracles import HOUSES, mixed_frame, plot_texts

import leastwise as lw

HOSTILE = "<script>document.title='hacked'</script>"


@pytest.fixture
def page(rng, tmp_path):
    frame = mixed_frame(rng).rename(columns={"a": HOSTILE, "b": r"$\bad{$ cost", "y": "房价"})
    lw.fit(frame, "房价").report(tmp_path / "report.html", data=frame)
    return tmp_path / "report.html"


def test_names_stay_text_and_nothing_is_fetched(page):
    html = page.read_text(encoding="utf-8")
    assert html.count("<script") == 1 and "&lt;script&gt;" in html
    assert not re.search(r"(src|href)=\"(?!data:|#)", html)
    assert html.index("Typically off") < html.index("Coefficients")
    drawn = " ".join(plot_texts(html))
    assert "房价" in drawn and r"$\bad{$ cost" in drawn


@pytest.mark.parametrize(
    ("options", "without_rows", "with_rows"),
    [
        ({}, "coefficients", "predicted residuals qq influence"),
        (
            {"features": "a", "degree": 2, "solver": "adam"},
            "coefficients loss",
            "curve predicted residuals qq influence",
        ),
        (
            {"penalty": "lasso", "missing": "impute"},
            "coefficients path cv",
            "predicted residuals qq",
        ),
        (
            {"family": "logistic", "weights": "w"},
            "forest coefficients",
            "roc calibration influence",
        ),
    ],
)
def test_each_model_gets_the_plots_that_apply(options, without_rows, with_rows, rng, tmp_path):
    frame = mixed_frame(rng)
    if "family" in options:
        frame["y"] = frame.y + rng.normal(0, 5, 120) > frame.y.median()
    lw.fit(frame, "y", **options).save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    frame.loc[0, "city"], frame.loc[1, "a"] = "Bern", np.nan
    assert list(model.plot()) == without_rows.split()
    assert (
        list(model.plot(data=frame.rename(columns=str.upper)))
        == f"{without_rows} {with_rows}".split()
    )
    model.report(tmp_path / "report.html", data=frame)
    drawn = plot_texts((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert len(drawn) == len(model.plot(data=frame)) + len(model.explain(frame)["columns"])


def test_a_huge_table_gives_a_small_page_with_its_outlier(rng, tmp_path):
    x, y = rng.normal(size=(300_000, 2)), rng.normal(size=300_000)
    y[123_456] = 500
    model = lw.fit(x, y)
    model.report(tmp_path / "report.html", data=(x, y))
    assert (tmp_path / "report.html").stat().st_size < 600_000
    figure = model.plot("predicted", data=(x, y))
    points = figure.axes[0].collections[0].get_offsets()
    assert isinstance(figure, Figure) and len(points) < 2200 and points[:, 0].max() == 500


def test_the_report_option_implies_the_checks(cli, tmp_path):
    assert "Breusch-Pagan" in cli("fit", HOUSES, "--all", "--report", tmp_path / "report.html").out
    assert "Normal Q-Q" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_tables_and_notebooks(rng):
    model = lw.fit(mixed_frame(rng).rename(columns={"a": HOSTILE}), "y")
    for frame in (pd.DataFrame(model.table()), pl.DataFrame(model.table())):
        assert dict(zip(frame["name"], frame["coef"], strict=True)) == model.coef
    assert "<table>" in model._repr_html_() and "<script" not in model._repr_html_()
    with pytest.raises(TypeError):
        model.coef["b"] = 0


def test_a_notebook_shows_plots_tables_and_the_working(rng):
    model = lw.fit([1, 2, 3], [3, 5, 8], solver="gd", steps=True)
    assert model.plot("coefficients")._repr_png_().startswith(b"\x89PNG")
    assert model.to_dict()["steps"][-1]["columns"][-1] in model._repr_html_()
    assert repr(lw.tabulate(model)) == lw.tabulate(model)
    wide = lw.fit({"g": [f"g{at % 40}" for at in range(200)], "y": rng.normal(size=200)})
    assert "summary(all=True)" in wide._repr_html_() and "show --all" not in wide.summary()


def test_it_shows_what_was_chosen_and_its_captions_follow_the_errors(rng, tmp_path):
    x = rng.uniform(0, 3, 500)
    rows, path = {"x": x, "y": x + np.exp(x) * rng.normal(size=500)}, tmp_path / "page.html"
    lw.fit(rows, "y").report(path, data=rows)
    first, _, details = path.read_text(encoding="utf-8").partition("The details")
    assert "Standard errors" not in first and "Standard errors are robust (HC3), since" in details
    assert "The standard errors allow for a funnel" in details
    lw.fit(rows, "y", se="classical").report(path, data=rows)
    assert "A funnel or a bend is trouble" in path.read_text(encoding="utf-8")
