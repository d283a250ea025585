import html
import io
import re
import shutil
import subprocess

import pandas as pd
import pytest
from markdown_it import MarkdownIt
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


def test_csv_shows_control_characters_as_escapes(rng):
    name = "a\x1b[2J\r\n\u202eb"
    model = lw.fit({name: rng.normal(size=20), f"y{name}": rng.normal(size=20)})
    text = lw.tabulate({name: model}, "csv")
    assert text.replace("\n", "").isprintable() and text.count(r"a\x1b[2J\r\n\u202eb") == 5


MARKUP = [
    *("x^2:z^2", "a:x:b", ":+1:", ":white_check_mark:", "@smith", "[@a]", "a@b.com", "www.a.com"),
    *("http://a.com/x", "a--b", "a---b", "a...b", "R&D", "&amp;", "&#35;", 'it\'s "so"', "Mr. X"),
    *("$a$", "a~b~", "~~a~~", "<b>", "#12", "\\alpha", "^[n]", "![a](b)", "`c`", "a|b", "{.x}"),
]


@pytest.mark.parametrize("reader", ["markdown-it", "markdown+emoji", "gfm", "commonmark_x"])
def test_names_stay_text_in_markdown(models, reader):
    table = lw.tabulate(dict.fromkeys(MARKUP, models[2]), "markdown")
    if reader == "markdown-it":
        page = MarkdownIt().enable(["table", "strikethrough"]).render(table)
    elif shutil.which("pandoc"):
        page = subprocess.check_output(
            ["pandoc", "-f", reader, "--wrap=none"], input=table.encode()
        )
        page = page.decode()
    else:
        pytest.skip("Pandoc is not installed")
    cells = [cell.split("<span></span>") for cell in re.findall("<th .*?>(.*?)</th>", page)[1:]]
    pieces = [piece for cell in cells for piece in cell]
    # GitHub looks for emoji and mentions in each piece of text, after it has read the Markdown.
    assert not [piece for piece in pieces if re.search(r"<|:[\w+-]+:|@\w|#\d", piece)]
    assert [html.unescape("".join(cell)) for cell in cells] == MARKUP
