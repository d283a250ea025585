"""What a column of text holds, judged from a sample of its cells."""

from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.errors import quoted
from leastwise.tables.cells import numerals
from leastwise.tables.cells.dates import DateFormat, date_format
from leastwise.tables.cells.numerals import MISSING, NumberFormat
from leastwise.tables.table import Form, ReadOptions

# A column is judged by this many leading rows.
SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Markers:
    """The cells that mean 'missing'. In text, the user's list replaces the usual one."""

    in_numbers: tuple[str, ...]
    in_text: tuple[str, ...]

    @classmethod
    def of(cls, options: ReadOptions, typed: bool = False) -> "Markers":
        """A `typed` table has nulls of its own, so 'NA' in its text is a level."""
        given = options.na_values
        usual_in_text = MISSING if given is None and not typed else ("",)
        return cls((*MISSING, *(given or ())), (*usual_in_text, *(given or ())))

    @property
    def numbers(self) -> list[float]:
        """Markers such as -999, which also stand for -999.0."""
        cells = self.in_numbers[len(MISSING) :]
        return [float(cell) for cell in cells if numerals.is_plain(cell)]


@dataclass(frozen=True)
class CellFormat:
    """What a column of text holds, and how it writes that."""

    form: Form = "number"
    number: NumberFormat = NumberFormat()  # noqa: RUF009
    date: DateFormat = DateFormat()  # noqa: RUF009
    empty: bool = False

    def problem(self, form: Form) -> str | None:
        """Why the column cannot be read in this form, if it cannot."""
        return {"number": self.number.problem, "date": self.date.problem}.get(form)

    @property
    def unsettled(self) -> bool:
        """Whether more cells could decide what these did not."""
        return self.empty or "ambiguous" in (self.problem(self.form) or "")


def sniff_columns(
    samples: Sequence[Sequence[str]], separator: str, options: ReadOptions
) -> list[CellFormat]:
    """The format of each column. One whose own cells leave a mark open borrows the others'."""
    markers = set(Markers.of(options).in_numbers)
    columns = [
        [cell for cell in map(str.strip, sample) if cell not in markers] for sample in samples
    ]
    numeric = [2 * sum(map(numerals.is_number, cells)) > len(cells) for cells in columns]
    evidence = [numerals.examine(dict.fromkeys(cells)) for cells in columns]
    marks = {
        each.decimal for each, used in zip(evidence, numeric, strict=True) if used and each.decimal
    }
    formats = []
    for cells, is_numeric, shown in zip(columns, numeric, evidence, strict=True):
        number = numerals.number_format(shown, marks, separator, options.decimal, options.thousands)
        formats.append(_cell_format(cells, is_numeric, number, options.date_format))
    return formats


def _cell_format(
    cells: list[str], numeric: bool, number: NumberFormat, pattern: str | None
) -> CellFormat:
    if not cells:
        return CellFormat(number=number, empty=True)
    if (pattern or not numeric) and (date := date_format(cells, pattern)):
        return CellFormat("date", number, date)
    if numeric:
        return CellFormat("number", number)
    if 2 * sum(cell.casefold() in ("true", "false") for cell in cells) > len(cells):
        return CellFormat("boolean", number)
    if example := numerals.unit_example(cells):
        problem = (
            f"holds numbers with a unit, such as {quoted(example)}. Take the unit out of the "
            "cells, or add --categorical or --drop with the column's name."
        )
        return CellFormat("number", NumberFormat(problem=problem))
    return CellFormat("text", number)
