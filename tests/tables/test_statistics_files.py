"""Dates, labels and weights in Stata, SPSS and SAS files mean what their programs show."""

import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from oracles import coefs, findings

import leastwise as lw
from leastwise.tables.files.labelled import table as labelled

INPUTS = Path(__file__).parent / "inputs"
WRITE = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}
DAYS = pd.to_datetime(["1959-07-01", "1960-01-01", "1999-07-01", "2024-01-01", "2031-07-01"])
SINCE_1960 = (DAYS - pd.Timestamp("1960-01-01")).days.to_numpy(float)
SPSS_SECONDS = 86_400 * (SINCE_1960 + 137_775)
YEARS = (DAYS.year - 1960 + (DAYS.month - 1) / 12).to_numpy()
HOURS = np.array([0.5, 23, 30, 100.25, -3])


def saved(folder, ending, values, display, y):
    frame = pd.DataFrame({"t": values, "y": y})
    WRITE[ending](frame, path := folder / f"t.{ending}", variable_format={"t": display})
    return path


@pytest.mark.parametrize(
    ("ending", "display", "values"),
    [
        *(("dta", each, SINCE_1960) for each in ("%td", "%tdnn/dd/CCYY", "%-tdD_m_Y", "%dD_m_Y")),
        ("dta", "%tcDDmonCCYY_HH:MM", 86_400e3 * SINCE_1960),
        ("dta", "%tC", 86_400e3 * SINCE_1960 + 1000 * np.array([0, 0, 22, 27, 27])),
        ("dta", "%tmCCYY-NN", 12 * YEARS),
        ("dta", "%tq", 4 * YEARS),
        ("dta", "%th", 2 * YEARS),
        *(("sav", each, SPSS_SECONDS) for each in ("MOYR8", "QYR8", "WKYR10", "EDATE10")),
        ("sav", "DATETIME23.2", SPSS_SECONDS),
        *(("xpt", each, SINCE_1960) for each in ("MONYY7.", "YYQ6.", "DDMMYYS10.", "WEEKDATE29.")),
        ("xpt", "DTDATE9.", 86_400 * SINCE_1960),
    ],
)
def test_a_date_by_its_format(ending, display, values, tmp_path):
    days = (DAYS - pd.Timestamp("1970-01-01")).days.to_numpy(float)
    model = lw.fit(saved(tmp_path, ending, values, display, 5 + 2 * days), "y")
    assert_allclose(coefs(model), [5, 2], atol=1e-8)
    assert_allclose(model.predict({"t": ["1970-01-11"]}), [25])


def test_statas_weeks_start_anew_each_year(tmp_path):
    days = pd.to_datetime(["1959-12-24", "1960-01-01", "2020-01-15", "2020-12-23"])
    y = (days - pd.Timestamp("1970-01-01")).days
    path = saved(tmp_path, "dta", [-1.0, 0, 3122, 3171], "%tw", y)
    assert_allclose(coefs(lw.fit(path, "y")), [0, 1], atol=1e-8)


@pytest.mark.parametrize(
    ("ending", "display", "in_an_hour"),
    [
        ("sav", "TIME8", 3600),
        ("sav", "DTIME13", 3600),
        ("xpt", "TIME8.", 3600),
        ("xpt", "HHMM5.", 3600),
        ("dta", "%tcHH:MM:SS", 3600e3),
    ],
)
def test_a_duration_does_not_wrap_round(ending, display, in_an_hour, tmp_path):
    model = lw.fit(saved(tmp_path, ending, HOURS * in_an_hour, display, HOURS), "y")
    assert_allclose(coefs(model), [0, 24], atol=1e-9)


def test_months_in_stata():
    path = INPUTS / "stata_month.dta"
    found = coefs(lw.fit(path, formula="y ~ quarter(tm)"))[1:]
    assert_allclose(found, [0.998971, 2.26852, 0.755929], rtol=5e-6)
    rows = pyreadstat.read_dta(path)[0]
    as_numbers = lw.fit(path, "y", numeric="tm")
    assert_allclose(as_numbers.predict(path), np.polyval(np.polyfit(rows.tm, rows.y, 1), rows.tm))


def test_a_marker_may_be_the_number_behind_a_label(tmp_path):
    path = INPUTS / "labelled_na_code.dta"
    model = lw.fit(path, "pay", na_values="8")
    assert model.to_dict()["rows"]["used"] == 31
    assert list(model.coef) == ["intercept", "hours", "health[Fair]", "health[Good]"]
    assert np.isnan(model.predict(path)).sum() == 13
    rows = pd.DataFrame({"g": [1.0, 2, -9, 1, 2, -9], "y": [1.0, 5, 0, 3, 7, 0]})
    pyreadstat.write_sav(
        rows, path := tmp_path / "t.sav", variable_value_labels={"g": {1: "a", 2: "b"}}
    )
    assert lw.fit(path, na_values="-9").coef == pytest.approx({"intercept": 2, "g[b]": 4})


def test_a_case_weight_of_spss_is_used_or_declined(cli):
    path = INPUTS / "spss_weight_on.sav"
    for options in ({"features": "x"}, {}, {"formula": "y ~ ."}):
        with pytest.raises(lw.DataError, match="weighted by 'wt'"):
            lw.fit(path, None if "formula" in options else "y", **options)
    assert "--weights wt" in cli("fit", path, "-y", "y", "-x", "x").err
    assert lw.fit(path, "y", weights="wt").coef["x"] == pytest.approx(1.49128, rel=5e-6)
    rows = pyreadstat.read_sav(path)[0]
    plain = lw.fit(path, "y", features="x", drop="wt")
    assert plain.coef["x"] == pytest.approx(np.polyfit(rows.x, rows.y, 1)[0])


def test_a_case_weight_behind_long_texts_and_under_a_long_name(tmp_path):
    rows = pd.DataFrame({"note": ["a" * 20] * 3, "x": [1.0, 2, 4], "Population_weight": 1.0})
    pyreadstat.write_sav(rows, path := tmp_path / "t.sav", column_labels=["Said", "An x", None])
    content = bytearray(path.read_bytes())
    struct.pack_into("<i", content, 76, 5)  # the text takes three records
    path.write_bytes(content)
    with pytest.raises(lw.DataError, match="weighted by 'Population_weight'"):
        lw.fit(path, "x")


def test_a_portable_file_is_refused_by_name():
    with pytest.raises(lw.DataError, match="SPSS portable file"):
        lw.fit(INPUTS / "spss_portable.por")


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_of_two_tables_or_cut_short(version, tmp_path, rng):
    rows = pd.DataFrame(rng.normal(size=(45, 3)), columns=["a", "b", "y"])
    pyreadstat.write_xport(rows, path := tmp_path / "t.xpt", file_format_version=version)
    whole = path.read_bytes()
    assert lw.fit(path).to_dict()["rows"]["used"] == 45
    path.write_bytes(whole + whole[240:])
    with pytest.raises(lw.DataError, match="2 tables"):
        lw.fit(path)
    # Only version 8 says how many rows it has, so in 5 a cut between two rows cannot be told.
    for records in (1, 3, 4) if version == 5 else (1, 2, 3):
        path.write_bytes(whole[: -80 * records])
        with pytest.raises(lw.DataError, match="cut short"):
            lw.fit(path)


@pytest.mark.parametrize("encoding", ["latin-1", "latin_1", "l1", "cp1252"])
def test_an_encoding_by_pythons_name(encoding, tmp_path):
    rows = pd.DataFrame({"city": ["Zürich", "Bern"] * 2, "y": [5.0, 1, 7, 3]})
    rows.to_stata(path := tmp_path / "t.dta", write_index=False, version=114)
    assert lw.fit(path, encoding=encoding).coef["city[Zürich]"] == pytest.approx(4)


def test_too_many_cells_are_refused_by_the_header(tmp_path):
    rows = pd.DataFrame(np.eye(6), columns=list("abcdef"))
    rows.to_stata(path := tmp_path / "t.dta", write_index=False, version=114)
    content = bytearray(path.read_bytes())
    struct.pack_into("<i", content, 6, 100_000_000)
    path.write_bytes(content)
    with pytest.raises(lw.DataError, match=r"past the limit|cut short"):
        lw.fit(path)


@pytest.mark.parametrize("ending", WRITE)
def test_unused_columns_are_not_decoded(ending, tmp_path, rng, monkeypatch):
    rows = pd.DataFrame(rng.normal(size=(30, 40))).add_prefix("v").add_suffix("x")
    WRITE[ending](rows, path := tmp_path / f"t.{ending}")
    asked, chunks = [], labelled._File._chunks
    monkeypatch.setattr(
        labelled._File, "_chunks", lambda file, names: asked.append(names) or chunks(file, names)
    )
    model = lw.fit(path, formula="v30x ~ v12x", where="v7x > -9", diagnose=True)
    assert model.coef["v12x"] == pytest.approx(np.polyfit(rows.v12x, rows.v30x, 1)[0])
    model.predict(path)
    assert asked == [["v7x", "v12x", "v30x"], ["v12x", "v30x"]]
    assert "reading" not in findings(model)


def test_a_date_is_not_compared_with_statas_own_count():
    path = INPUTS / "stata_month.dta"
    with pytest.raises(lw.UsageError, match="date in quotes"):
        lw.fit(path, "y", where="tm >= 640")
    assert lw.fit(path, "y", where="tm >= '2013-05-01'").to_dict()["rows"]["used"] == 16
    as_numbers = lw.fit(path, "y", numeric="tm", where="tm >= 640")
    assert as_numbers.to_dict()["rows"]["used"] == 16
    assert as_numbers.evaluate(path, where="tm >= 650")["rows"] == 6


def test_days_can_be_added_to_a_date(tmp_path):
    rows = pd.DataFrame(
        {"d": DAYS, "e": DAYS + pd.to_timedelta([5, 50, 9, 31, 30], "D"), "y": HOURS}
    )
    rows.to_stata(
        path := tmp_path / "t.dta", write_index=False, convert_dates={"d": "td", "e": "td"}
    )
    assert lw.fit(path, formula="y ~ 1", where="e <= d + 30").to_dict()["rows"]["used"] == 3


def test_a_moment_of_which_only_the_time_is_shown(tmp_path):
    hours = np.array([1.0, 9, 14, 23, 6])
    seconds = 86_400 * (SINCE_1960 + 1000) + 3600 * hours
    in_sas = lw.fit(saved(tmp_path, "xpt", seconds, "TOD8.", hours))
    assert_allclose(coefs(in_sas), [0, 24], atol=1e-9)
    in_stata = saved(tmp_path, "dta", 1000 * seconds, "%tcHH:MM", hours)
    assert_allclose(coefs(lw.fit(in_stata, formula="y ~ I(1 * hour(t))")), [0, 1], atol=1e-9)


def test_a_date_with_a_code_for_no_answer(tmp_path):
    rows = pd.DataFrame({"t": [*SINCE_1960, -9], "y": [*(SINCE_1960 - 3653), 0]})
    declared = {"variable_format": {"t": "%td"}, "variable_value_labels": {"t": {-9: "Refused"}}}
    pyreadstat.write_dta(rows, path := tmp_path / "t.dta", **declared)
    assert_allclose(coefs(lw.fit(path)), [0, 1], atol=1e-8)


def test_values_with_labels_in_one_file_and_without_in_another(tmp_path, rng):
    paths = [tmp_path / "a.sav", tmp_path / "b.sav"]
    for path, labels in zip(paths, [{1: "low", 2: "mid", 3: "top"}, {1: "low"}], strict=True):
        rows = pd.DataFrame({"g": [1.0, 2, 3] * 4, "y": rng.normal(size=12)})
        pyreadstat.write_sav(rows, path, variable_value_labels={"g": labels})
    with pytest.raises(lw.DataError, match="Label them alike"):
        lw.fit(paths)
    with pytest.raises(lw.DataError, match="by its labels"):
        lw.fit(paths[0], updatable=True).update(paths[1])
    assert list(lw.fit(paths, numeric="g").coef) == ["intercept", "g"]
