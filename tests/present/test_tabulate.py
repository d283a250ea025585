import html
import io
import re
import shutil
import subprocess

import docx
import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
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


def lines_of(text):
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines()]


def test_ratios_digits_stars_and_labels(models):
    term = models[2].to_dict()["terms"][1]
    options = {"digits": 2, "stars": "0.5,0.4,0.3,0.2", "labels": "a=Age, in years,(1)=Rates"}
    text = lw.tabulate(models[2], ratios=True, **options)
    assert ["Age, in years", f"{np.exp(term['coef']):.2f}****"] in lines_of(text)
    assert f"[{np.exp(term['ci_low']):.2f}, {np.exp(term['ci_high']):.2f}]" in text
    assert "**** p < 0.2" in text and "Rates" in text and "intercept" not in text
    assert "*" not in lw.tabulate(models[2], stars=[])
    for wrong, cause in (({"ratios": True}, "odds"), ({"labels": {"cty": "C"}}, "'city'")):
        with pytest.raises(lw.UsageError, match=cause):
            lw.tabulate(models[0], **wrong)


def test_a_stata_files_labels_are_saved_and_shown(rng, tmp_path):
    labels = {"y": "Income", "a": "Age", "city": "Home town"}
    mixed_frame(rng).to_stata(tmp_path / "t.dta", variable_labels=labels)
    lw.fit(tmp_path / "t.dta", formula="y ~ a * city + abs(a)").save(tmp_path / "m.json")
    text = lw.tabulate(lw.load(tmp_path / "m.json"), labels={"y": "Pay"})
    assert "Age × Home town: " in text and "abs(Age)" in text and "Pay" in text


def test_an_spss_files_labels_are_shown(rng, tmp_path):
    path = str(tmp_path / "t.sav")
    pyreadstat.write_sav(mixed_frame(rng), path, column_labels={"y": "Income", "a": "Age"})
    text = lw.tabulate(lw.fit(path, formula="y ~ a"))
    assert "Income" in text and "Age" in text


def test_a_first_stage_its_clusters_and_its_caution_are_in_the_table(rng, tmp_path):
    rows = mixed_frame(rng).assign(k=np.arange(120) % 40, z=rng.normal(size=120))
    first = lw.fit(rows, formula="a ~ b + z | city", cluster="k", se="hc1")
    model = lw.fit(rows, formula="y ~ b | city | a ~ z", cluster="k", se="hc1")
    lines = lines_of(lw.tabulate(model, digits=5, stars=[]))
    at = lines.index(["First stage of a: z", f"{first.coef['z']:.5f}"])
    assert lines[at + 1] == [f"({first.stderr['z']:.5f})"] and ["Clusters", "40"] in lines
    for to in ("text", "markdown", "latex", "html", "csv"):
        assert "Caution for (1), weak-instrument" in lw.tabulate(model, to)


def test_word_and_excel_files_hold_the_table_with_names_as_text(models, tmp_path):
    for ending in ("docx", "xlsx"):
        lw.tabulate(models, path=tmp_path / f"t.{ending}", digits=3)
    [table] = docx.Document(tmp_path / "t.docx").tables
    cells = {row.cells[0].text: [cell.text for cell in row.cells[1:]] for row in table.rows}
    assert cells["a"] == [f"{each.coef['a']:.3f}***" for each in models] and ODD in cells
    sheet = {row[0].value: row for row in openpyxl.load_workbook(tmp_path / "t.xlsx").active.rows}
    assert [cell.value for cell in sheet["a"][1:]] == [each.coef["a"] for each in models]
    assert sheet["a"][1].number_format == '#,##0.000"***"' and sheet[ODD][0].data_type == "s"
    with pytest.raises(lw.UsageError, match=r"\.docx"):
        lw.tabulate(models, path=tmp_path / "t.pdf")


def test_a_forest_plot_draws_each_ratio_with_its_interval(models):
    term = models[2].to_dict()["terms"][1]
    drawn = [list(line.get_xdata()) for line in models[2].plot("forest").axes[0].lines]
    assert [term["rate_ratio"]] in drawn and [term["ratio_low"], term["ratio_high"]] in drawn
