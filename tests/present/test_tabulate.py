import io
import shutil
import subprocess

import pandas as pd
import pytest
from oracles import HOUSES, mixed_frame

import leastwise as lw

ODD = r"=a_b & <i>|50% $x^2$ \input{y} [#~*]"


@pytest.fixture
def models(rng):
    rows = mixed_frame(rng).assign(k=rng.integers(0, 40, 120), **{ODD: rng.normal(size=120) * 1e9})
    return [
        lw.fit(rows, "y", features=["a", ODD, "city"]),
        lw.fit(rows, formula="y ~ a + b | city", cluster="k"),
        lw.fit(rows, formula="y ~ a", family="poisson", se="hc1"),
    ]


def test_it_has_what_a_journal_asks_for(models):
    lines = [line.split() for line in lw.tabulate(models).splitlines()]
    assert [
        "a",
        *(f"{m.coef['a']:.{n}f}***" for m, n in zip(models, (3, 3, 4), strict=True)),
    ] in lines
    assert ["city", "effects", "No", "Yes", "No"] in lines and [
        "Rows",
        "120",
        "120",
        "120",
    ] in lines
    assert ["Standard", "errors", "Classical", "Clustered:", "k", "HC1"] in lines
    assert max(map(len, lw.tabulate(models * 4).splitlines())) <= 80


def test_names_stay_text_in_each_format(models):
    table = pd.read_csv(io.StringIO(lw.tabulate(models, "csv")), index_col=0)
    assert float(table.loc[f"'{ODD}", "(1) std err"]) == models[0].stderr[ODD]
    assert "<i>" not in lw.tabulate(models, "html") + lw.tabulate(models, "markdown")
    rows = [line for line in lw.tabulate(models, "markdown").splitlines() if line.startswith("|")]
    assert {line.replace(r"\|", "").count("|") for line in rows} == {5}
    assert r"\input" not in lw.tabulate(models, "latex")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_the_latex_compiles(models, tmp_path):
    table = lw.tabulate({"[short]": models[0], "*long": models[1]}, "latex")
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{table}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert done.returncode == 0, done.stdout


def test_keep_takes_terms_and_columns(cli, tmp_path):
    cli("fit", HOUSES, "-y", "price", "-o", saved := tmp_path / "model.json")
    text = cli("tabulate", saved, saved, "--keep", "district,area").out
    assert text.index("district[Hills]") < text.index("area") and "bedrooms" not in text
    assert "Did you mean 'area'" in cli("tabulate", saved, "--keep", "aera").err


def test_it_says_when_rows_are_weighted(rng):
    rows = mixed_frame(rng).assign(people=rng.integers(1, 90, 120))
    lines = lw.tabulate([lw.fit(rows, formula="y ~ a", weights="people")]).splitlines()
    assert ["Weights", "of", "the", "rows", "people"] in [line.split() for line in lines]


def test_the_summary_says_what_a_coefficient_per_deviation_is(rng):
    rows = mixed_frame(rng)
    model = lw.fit(rows, formula="y ~ a")
    assert "Per SD: the change in y for one standard deviation of the term" in model.summary()
    assert model.to_dict()["terms"][1]["std_coef"] == pytest.approx(model.coef["a"] * rows.a.std())
