"""The format of a column of text, judged from a sample of its cells."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from leastwise.errors import listing, quoted
from leastwise.messages import option
from leastwise.tables.cells import dates, numerals
from leastwise.tables.cells.countries import NAMIBIA, are_countries
from leastwise.tables.cells.dates import ISO, DateFormat
from leastwise.tables.cells.numerals import MISSING, NumberFormat
from leastwise.tables.table import ColumnInfo, Form, Notation, ReadOptions, Request

# A column is judged by this many leading rows.
SAMPLE_ROWS = 1000
# Text that differs in more than this share of its rows is no category.
DISTINCT_SHARE = 0.9


@dataclass(frozen=True)
class Markers:
    """The cells that mean 'missing'. In text, the user's list replaces the usual one."""

    in_numbers: tuple[str, ...]
    in_text: tuple[str, ...]

    @classmethod
    def of(cls, options: ReadOptions, typed: bool = False) -> "Markers":
        """The markers under these options. A `typed` table has nulls, so its 'NA' is a level."""
        given = options.na_values
        usual_in_text = MISSING if given is None and not typed else ("",)
        return cls((*MISSING, *(given or ())), (*usual_in_text, *(given or ())))

    @property
    def given(self) -> tuple[str, ...]:
        """The markers that the user listed."""
        return self.in_numbers[len(MISSING) :]

    @property
    def sparing_na(self) -> "Markers":
        """The markers with NA as a level of text, unless the user's own list has it."""
        if NAMIBIA in self.given:
            return self
        return replace(self, in_text=tuple(cell for cell in self.in_text if cell != NAMIBIA))

    @property
    def numbers(self) -> list[float]:
        """The user's markers that are numbers, as floats, so that -999 also matches -999.0."""
        return [float(cell) for cell in self.given if numerals.is_plain(cell)]


@dataclass(frozen=True)
class CellFormat:
    """The form of a column of text, and the way that its numbers or dates are written."""

    form: Form = "number"
    number: NumberFormat = NumberFormat()  # noqa: RUF009
    date: DateFormat = DateFormat()  # noqa: RUF009
    empty: bool = False  # whether every sampled cell is missing
    also: Form | None = None  # as in ColumnInfo
    caveats: Mapping[Form, str] = field(default_factory=dict)  # become ColumnInfo.doubts
    gap_word: str | None = None  # as in ColumnInfo
    code_example: str | None = None  # as in ColumnInfo
    date_example: str | None = None  # as in ColumnInfo
    code_width: int = 0  # as in Notation
    na_is_level: bool = False  # as in Notation
    trained: Notation = Notation()  # how a model's training rows were written  # noqa: RUF009
    legacy: bool = False  # as in ReadOptions

    def problem(self, form: Form) -> str | None:
        """The reason why the column cannot be read in this form; None if it can."""
        return {"number": self.number.problem, "date": self.date.problem}.get(form)

    @property
    def unsettled(self) -> bool:
        """Whether the sample was empty or ambiguous, so that more cells could settle the format."""
        return self.empty or "ambiguous" in (self.problem(self.form) or "")

    def info(self, unfit: str | None = None) -> ColumnInfo:
        """The description of the column that the rest of leastwise works with."""
        number = self.number
        caveats = dict(self.caveats)
        if number.caveat:
            caveats["number"] = number.caveat
        notation = Notation(
            decimal=number.decimal if number.settled else "",
            thousands=number.thousands,
            currency=number.currency,
            accounting=number.accounting,
            na_is_level=self.na_is_level,
        )
        if "date" in (self.form, self.also):
            pattern = "" if self.date.pattern == ISO else self.date.pattern
            notation = Notation(date_format=pattern, local=self.date.clock == "local")
        return ColumnInfo(
            form=self.form,
            unfit=unfit,
            doubts=caveats,
            notation=None if notation == Notation() else notation,
            guessed=(self.form, self.also) != ("text", "number"),  # lists of choices stay levels
            also=self.also,
            rounded=True,
            gap_word=self.gap_word,
            code_example=self.code_example,
            date_example=self.date_example,
            clock=self.date.clock,
        )


def sniff_columns(
    samples: Mapping[str, Sequence[str]], separator: str, options: ReadOptions
) -> dict[str, CellFormat]:
    """The format of each column, from a sample of its cells.

    A column whose cells leave the decimal mark open borrows the mark of the other columns.
    """
    markers = set(Markers.of(options).in_numbers)
    columns = {
        name: [cell for cell in map(str.strip, sample) if cell not in markers]
        for name, sample in samples.items()
    }
    numeric = {name for name, cells in columns.items() if mostly_numbers(cells)}
    evidence = {name: numerals.examine(list(dict.fromkeys(columns[name]))) for name in columns}
    choices = {} if options.decimal else _choices({n: evidence[n] for n in numeric}, separator)
    marks = {mark for name in numeric - choices.keys() if (mark := evidence[name].decimal)}
    formats = {}
    for name, cells in columns.items():
        remembered = options.notation_of(name)
        others = _marks_to_borrow(marks, remembered, options)
        number = numerals.number_format(evidence[name], others, separator, options, remembered)
        found = _cell_format(cells, name in numeric, number, options.date_format)
        if name in choices and found.form == "number":
            found = _as_choices(found, choices[name])
        if name.casefold() in options.remembered:
            found = as_remembered(found, remembered, options.legacy)
        elif found.form == "text" and options.na_values is None:
            found = replace(found, na_is_level=are_countries(cells))
        if found.form == "text":
            gaps = set(MISSING[1:]) - ({NAMIBIA} if found.na_is_level else set())
            words = (cell for cell in map(str.strip, samples[name]) if cell in gaps)
            found = replace(found, gap_word=next(words, None))
        if found.form == "date" and (clock := dates.clock_of(cells, found.date.pattern)):
            found = replace(found, date=replace(found.date, clock=clock))
        formats[name] = _with_remembered_dates(found, cells, remembered.date_format)
    return formats


def as_remembered(found: CellFormat, remembered: Notation, legacy: bool) -> CellFormat:
    """A format that spells levels, and reads times and float32, as a model's training rows did."""
    return replace(
        found,
        code_width=remembered.code_width,
        na_is_level=remembered.na_is_level,
        trained=remembered,
        legacy=legacy,
    )


def describe_formats(formats: Mapping[str, CellFormat], used: Request) -> list[str]:
    """Notes on anything unusual in how the used columns are written, for the printed summary."""
    numbers = [formats[name].number for name, form in used.items() if form == "number"]
    patterns = {formats[name].date.pattern for name, form in used.items() if form == "date"}
    notes = []
    if any(number.decimal == "," for number in numbers):
        notes.append("decimal comma")
    for what, marks in (
        ("thousands separator", {number.thousands for number in numbers}),
        ("currency sign", {number.currency for number in numbers}),
        ("date format", patterns),
    ):
        if shown := sorted(marks - {"", ISO}):
            notes.append(f"{what} {listing([repr(mark) for mark in shown])}")
    if any(number.accounting for number in numbers):
        notes.append("negatives as in accounts")
    return notes


def mostly_numbers(cells: Sequence[str]) -> bool:
    """Whether over half of these trimmed cells are numbers."""
    if numerals.all_simple(cells):
        return True
    return 2 * sum(n for cell, n in Counter(cells).items() if numerals.is_number(cell)) > len(cells)


def _marks_to_borrow(marks: set[str], remembered: Notation, options: ReadOptions) -> set[str]:
    """The decimal marks that a column may borrow from the other columns.

    There are none if the column's mark is remembered from training rows that used both marks.
    """
    if remembered.decimal and {".", ","} <= {each.decimal for each in options.remembered.values()}:
        return set()
    return marks


def _cell_format(
    cells: list[str], numeric: bool, number: NumberFormat, pattern: str | None
) -> CellFormat:
    if not cells:
        return CellFormat(number=number, empty=True)
    if pattern and dates.fits(cells, pattern):
        return CellFormat("date", number, DateFormat(pattern), also="number" if numeric else None)
    if numeric:
        return of_numbers(CellFormat("number", number), cells)
    if date := dates.date_format(cells, pattern):
        return CellFormat("date", number, date)
    if period := dates.period_format(cells):
        return _periods(cells, number, period)
    if 2 * sum(cell.casefold() in ("true", "false") for cell in cells) > len(cells):
        return CellFormat("boolean", number)
    if example := numerals.unit_example(cells):
        problem = (
            f"holds numbers with a unit, such as {quoted(example)}. Take the unit out of the "
            "cells, or name the column with "
            + option("drop")
            + " or "
            + option("categorical")
            + "."
        )
        return CellFormat("number", NumberFormat(problem=problem))
    return CellFormat("text", number)


def _choices(numeric: Mapping[str, numerals.Evidence], separator: str) -> dict[str, str]:
    """The columns of answers to 'tick all that apply', each with a cell such as 1,2."""
    commas = [name for name, each in numeric.items() if each.decimal == ","]
    points = any(each.decimal == "." for each in numeric.values())
    if not (points or separator == ","):  # nothing speaks against decimal commas
        return {}
    found = {name: numerals.choices_example(numeric[name].cells, points) for name in commas}
    examples = {name: example for name, example in found.items() if example}
    return examples if points or len(examples) == len(commas) else {}


def _as_choices(found: CellFormat, example: str) -> CellFormat:
    """The format of a column of lists such as 1,2: text, with a caveat that says so."""
    caveat = (
        f"Its cells, such as {quoted(example)}, look like lists of choices, so it was taken as "
        "categories. If the comma sets off decimals, name it with " + option("numeric") + "."
    )
    return CellFormat("text", found.number, also="number", caveats={"text": caveat})


def _periods(cells: list[str], number: NumberFormat, pattern: str) -> CellFormat:
    """The format of a column of months or quarters.

    Periods that come once each are dates. Repeated ones, as in a panel, stay levels.
    """
    caveat = (
        f"Its cells look like dates, such as {quoted(cells[0])}, but were taken as labels. For a "
        "trend in time, add " + option("date_format", pattern) + "."
    )
    if "%y" in pattern:  # Jan-21 could be a day, and its century does not show
        return CellFormat("text", number, caveats={"text": caveat})
    if len(set(cells)) > DISTINCT_SHARE * len(cells):
        return CellFormat("date", number, DateFormat(pattern))
    return CellFormat("text", number, DateFormat(pattern), also="date", caveats={"text": caveat})


def _with_remembered_dates(found: CellFormat, cells: list[str], pattern: str) -> CellFormat:
    settled = "date" in (found.form, found.also) and not found.date.problem
    settled = settled and found.date_example is None
    if pattern and not settled and (found.empty or dates.fits(cells, pattern)):
        return replace(found, form="date", date=DateFormat(pattern))
    return found


def of_numbers(found: CellFormat, cells: Sequence[str]) -> CellFormat:
    """The format of cells that are mostly numbers, whose digits may be dates or codes."""
    found = replace(found, form="number", caveats={}, code_example=None, date_example=None)
    if pattern := dates.compact_format(cells) if cells else None:
        example = next(cell for cell in cells if dates.days(cell, pattern) is not None)
        return replace(
            found, form="date", date=DateFormat(pattern), also="number", date_example=example
        )
    if any(numerals.is_number(cell) for cell in cells if not cell.isdecimal()):
        return replace(found, caveats=_merged_code_caveats(cells))
    cells = [cell for cell in cells if cell.isdecimal()]  # codes may stand beside 01810-1234
    if not (padded := [cell for cell in cells if cell[0] == "0" and cell.strip("0")]):
        return found
    # Codes are padded to a width, so a stray 05 beside 7 is a quantity.
    if min(map(len, padded)) <= min(len(cell) for cell in cells if cell != "0"):
        return replace(found, code_example=padded[0])
    caveat = (
        f"Some values, such as {padded[0]}, have leading zeros, but shorter ones have none, so "
        "they were used as numbers. If they are codes, name the column with "
        + option("categorical")
        + "."
    )
    return replace(found, caveats={"number": caveat})


def _merged_code_caveats(cells: Sequence[str]) -> dict[Form, str]:
    """A caveat if two codes, such as 1.1 and 1.10, would be taken as one level."""
    distinct = dict.fromkeys(cells)
    for cell in distinct:
        if cell[-1] == "0" and "." in cell and cell.rstrip("0") in distinct:
            if not cell.rstrip("0").endswith("."):
                return {
                    "code": f"{cell.rstrip('0')} and {cell} were taken as one level. If they "
                    "differ, put a letter in front of each code."
                }
    return {}
