"""Cells of a workbook that its reader gives wrongly: times, early dates and bare formulas."""

import datetime as dt
import re
import zipfile

import numpy as np
import openpyxl
import pytest
import xlsxwriter
import xlwt
from numpy.testing import assert_allclose
from odf import table as odf_table
from odf.opendocument import OpenDocumentSpreadsheet
from odf.text import P
from oracles import coefs

import leastwise as lw

HOURS = [-6, 3, 12.5, -30, 27, 0, 1000.25]


def formatted(path, values, shown, y, from_1904=False):
    if path.suffix == ".xls":
        book = xlwt.Workbook()
        book.dates_1904 = from_1904
        sheet = book.add_sheet("rows")
        for row, cells in enumerate([("t", "y"), *zip(values, y, strict=True)]):
            sheet.write(row + 2, 1, cells[0], xlwt.easyxf(num_format_str=shown))
            sheet.write(row + 2, 2, cells[1])
        book.save(path)
        return path
    with xlsxwriter.Workbook(path, {"date_1904": from_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(2, 1, ["t", *values], book.add_format({"num_format": shown}))
        sheet.write_column(2, 2, ["y", *y])
    return path


def ods(path, rows):
    document, sheet = OpenDocumentSpreadsheet(), odf_table.Table(name="rows")
    for cells in rows:
        sheet.addElement(row := odf_table.TableRow())
        for cell in cells:
            text = isinstance(cell, str)
            row.addElement(
                own := odf_table.TableCell(**({"valuetype": "string"} if text else cell))
            )
            if text:
                own.addElement(P(text=cell))
    document.spreadsheet.addElement(sheet)
    document.save(path)
    return path


def number(value):
    return {"valuetype": "float", "value": value}


@pytest.mark.parametrize("from_1904", [False, True])
@pytest.mark.parametrize("shown", ["h:mm", "[h]:mm", "hh:mm:ss"])
@pytest.mark.parametrize("ending", ["xlsx", "xls"])
def test_a_time_that_is_negative_or_over_a_day(ending, shown, from_1904, tmp_path):
    path = formatted(tmp_path / f"t.{ending}", [h / 24 for h in HOURS], shown, HOURS, from_1904)
    assert_allclose(coefs(lw.fit(path)), [0, 24], atol=1e-6)


@pytest.mark.parametrize("from_1904", [False, True])
@pytest.mark.parametrize("ending", ["xlsx", "xls"])
def test_dates_before_1900(ending, from_1904, tmp_path):
    days = [dt.date(1750, 3, 1), dt.date(1850, 6, 9), dt.date(1899, 1, 2), dt.date(1950, 1, 1)]
    origin = dt.date(1904, 1, 1) if from_1904 else dt.date(1899, 12, 30)
    serials, y = ([(day - first).days for day in days] for first in (origin, dt.date(1970, 1, 1)))
    path = formatted(tmp_path / f"t.{ending}", serials, "yyyy-mm-dd", y, from_1904)
    assert_allclose(coefs(lw.fit(path)), [0, 1], atol=1e-8)


def test_long_and_negative_durations_in_opendocument(tmp_path):
    spans = {"PT30H15M00S": 30.25, "PT06H00M00S": 6, "-PT01H30M00S": -1.5, "P2DT01H00M00S": 49}
    rows = [[{"valuetype": "time", "timevalue": span}, number(y)] for span, y in spans.items()]
    assert_allclose(coefs(lw.fit(ods(tmp_path / "t.ods", [["t", "y"], *rows]))), [0, 24], atol=1e-9)


def with_formulas(path, writer, values=(0, 0, 0, 0)):
    rows = [["a", "b", "total"], [1, 5], [2, 3], [4, 4], [7, 1]]
    if writer == "openpyxl":
        book = openpyxl.Workbook()
        for at, row in enumerate(rows, 1):
            book.active.append([*row, f"=A{at}+B{at}"][:3])
        book.save(path)
        return path
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate(rows):
            sheet.write_row(at, 0, row)
        for at, value in enumerate(values, 2):
            sheet.write_formula(f"C{at}", f"=A{at}+B{at}", None, value)
    return path


@pytest.mark.parametrize("writer", ["openpyxl", "xlsxwriter"])
def test_formulas_that_no_spreadsheet_has_computed(writer, tmp_path):
    path = with_formulas(tmp_path / "t.xlsx", writer)
    for target in (None, "total", "b"):
        with pytest.raises(lw.DataError, match="row 2: column 'total' holds a formula"):
            lw.fit(path, target)
    slope = np.polyfit([1, 2, 4, 7], [5, 3, 4, 1], 1)[0]
    assert lw.fit(path, "b", drop="total").coef["a"] == pytest.approx(slope)


def test_formulas_with_values_are_read_even_if_those_are_zero(tmp_path):
    path = with_formulas(tmp_path / "t.xlsx", "xlsxwriter", (6, 5, 8, 8))
    assert_allclose(coefs(lw.fit(path)), [0, 1, 1], atol=1e-12)
    zeros = zipfile.ZipFile(with_formulas(tmp_path / "zeros.xlsx", "xlsxwriter"))
    with zeros, zipfile.ZipFile(path, "w") as saved:  # as Excel leaves it, once it has computed
        for name in zeros.namelist():
            saved.writestr(name, re.sub(rb' fullCalcOnLoad="1"', b"", zeros.read(name)))
    assert lw.fit(path, "b").to_dict()["rows"]["used"] == 4


def test_a_bare_formula_in_opendocument(tmp_path):
    rows = [["x", "y"], *([number(x), {"formula": f"of:={x}*2"}] for x in range(4))]
    with pytest.raises(lw.DataError, match="formulas with no stored value"):
        lw.fit(ods(tmp_path / "t.ods", rows))


def test_a_stray_cell_in_the_last_corner_is_refused_before_the_sheet_is_loaded(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "y"])
        sheet.write("XFD1048576", 1)
    with pytest.raises(lw.DataError, match="cells in a sheet"):
        lw.fit(path)
