"""The notation of numbers in a column of text: decimal mark, thousands separator and currency."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from leastwise.errors import quoted
from leastwise.messages import option
from leastwise.tables.table import Notation, ReadOptions

MISSING = (
    *("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NaT", "<NA>", "null", "NULL", "Null"),
    *("?", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
)
_MISSING = frozenset(MISSING)
CURRENCIES = "$€£¥￥₹₩₽"
SPACES = " \u00a0\u202f\u2009"

_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_TRIMMINGS = f"{CURRENCIES}{SPACES}-+−–()"
_NUMERAL = re.compile(
    r"(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+−]?\d+)?"
    rf"|[1-9]\d{{0,2}}(?P<group>[.,'’_{SPACES}])(?:\d{{2,3}}(?P=group))*\d{{3}}"
    r"(?:(?!(?P=group))(?P<mark>[.,])\d+)?"
)
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_ALL_SIMPLE = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?+(?:e[-+][0-9]++)?+;)++")
_SIMPLE_EITHER_WAY = re.compile(r";(-?[1-9][0-9]{0,2}\.[0-9]{3})(?=;)")
_WITH_UNIT = re.compile(
    rf"(?:(?P<code>[A-Z]{{3}}\s|[A-Z]{{0,2}}[{CURRENCIES}]\s?))?[-+−]?(?P<number>\d[\d.,]*)"
    r"(?P<gap>\s?)(?P<unit>(?:[%°µ]|[^\W\d])[^\d\s]{0,9}[23]?(?: [^\W\d]{1,3})?)?"
)
_INFINITY = re.compile(r"[-+]?inf(?:inity)?", re.IGNORECASE)


def is_missing(cell: str) -> bool:
    """Whether this trimmed cell is one of the usual ways to write a missing value."""
    return cell in _MISSING


def is_plain(cell: str) -> bool:
    """Whether this cell is a number in plain or scientific notation, such as -1.5 or 2e3."""
    return bool(_PLAIN.fullmatch(cell))


def all_simple(cells: Sequence[str]) -> bool:
    """Whether every cell is like 12 or -1.5. One search finds out, and most columns are so."""
    text = ";".join(cells)
    return text.count(";") == len(cells) - 1 and bool(_ALL_SIMPLE.fullmatch(text + ";"))


def is_number(cell: str) -> bool:
    """Whether a person would take this trimmed cell for a number, however it is written."""
    return bool(
        _PLAIN.fullmatch(cell)
        or _NUMERAL.fullmatch(cell.strip(_TRIMMINGS))
        or _INFINITY.fullmatch(cell)
    )


def is_quantity(cell: str) -> bool:
    """Whether this trimmed cell is a number, with or without a unit."""
    return is_number(cell) or bool(_WITH_UNIT.fullmatch(cell))


def unit_example(cells: Sequence[str]) -> str | None:
    """An example cell if these are mostly numbers with a unit, and not codes like 2B; else None."""
    matches = [match for cell in cells if (match := _WITH_UNIT.fullmatch(cell))]
    matches = [match for match in matches if match["unit"] not in ("st", "nd", "rd", "th")]
    marked = [match for match in matches if match["unit"] or match["code"]]
    numbers = len({match["number"] for match in matches})
    units = len({(match["code"], match["unit"]) for match in marked})
    if marked and 2 * len(matches) > len(cells) and numbers > 2 * units:
        return marked[0][0]
    return None


def choices_example(cells: Sequence[str], any_order: bool) -> str | None:
    """An example cell if these distinct cells are lists of choices, like 1,2 and 3; else None.

    In such lists no choice is 0 or comes twice in a cell, and not every list ends in 5, as half
    marks such as 3,5 do. Unless `any_order` is set, the choices in a list must rise.
    """
    if not all(re.fullmatch(r"[1-9][0-9]?(?:,[1-9][0-9]?)*", cell) for cell in cells):
        return None
    lists = {cell: [int(each) for each in cell.split(",")] for cell in cells if "," in cell}
    for choices in lists.values():
        if len(set(choices)) < len(choices) or not (any_order or choices == sorted(choices)):
            return None
    # The choices are numbered from 1, and most of them are made by someone.
    made = {int(each) for cell in cells for each in cell.split(",")}
    if {choices[-1] for choices in lists.values()} <= {5} or max(made) > 1.5 * len(made):
        return None
    return next(iter(lists))


@dataclass(frozen=True)
class NumberFormat:
    """The way that a column writes its numbers."""

    decimal: str = "."  # empty when unknown: then either mark is read where it is unambiguous
    thousands: str = ""
    currency: str = ""
    problem: str | None = None  # why the column cannot be read as numbers, which stops a fit
    caveat: str | None = None  # a guess about the notation that the user should be told of
    accounting: bool = False  # whether some negatives are written (12.50) or 12.50-
    settled: bool = False  # whether the decimal mark was given or inferred, and is no mere default


@dataclass(frozen=True)
class Evidence:
    """The signs of a notation for numbers in a sample of a column's cells."""

    decimals: Counter[str]  # for each decimal mark, the number of cells that prove it
    groups: Counter[str]  # for each thousands separator, the number of cells that prove it
    either_way: dict[str, str]  # for each mark, an ambiguous cell such as 1.234 or 1,234
    fractions: bool  # whether some cell certainly has a fractional part
    currencies: Counter[str]
    cells: list[str]

    @cached_property
    def decimal(self) -> str | None:
        return self.decimals.most_common(1)[0][0] if self.decimals else None


def _other(mark: str) -> str:
    """The comma for a point, and the point for a comma."""
    return "," if mark == "." else "."


def examine(cells: list[str]) -> Evidence:
    """The evidence of a notation for numbers in a column's distinct cells."""
    decimals = Counter[str]()
    groups = Counter[str]()
    currencies = Counter[str]()
    either_way: dict[str, str] = {}
    if all_simple(cells):
        text = f";{';'.join(cells)};"
        unclear = _SIMPLE_EITHER_WAY.findall(text)
        decimals += Counter({".": text.count(".") - len(unclear)})
        either_way = dict(zip(".", unclear, strict=False))
        return Evidence(decimals, groups, either_way, bool(decimals), currencies, cells)
    fractions = False
    for cell in cells:
        body = cell.strip(_TRIMMINGS)
        if not (match := _NUMERAL.fullmatch(body)):
            continue
        if len(cell) > len(body):
            currencies.update(sign for sign in cell if sign in CURRENCIES)
        if _EITHER_WAY.fullmatch(body):
            either_way.setdefault(body[-4], cell)
        elif group := match["group"]:
            groups[group] += 1
            fractions |= bool(match["mark"])
            if mark := match["mark"] or (group in ".," and _other(group)):
                decimals[mark] += 1
        elif "." in body or "," in body:
            decimals["." if "." in body else ","] += 1
            fractions = True
    return Evidence(decimals, groups, either_way, fractions, currencies, cells)


def number_format(
    evidence: Evidence,
    file_marks: set[str],
    separator: str,
    options: ReadOptions,
    remembered: Notation,
) -> NumberFormat:
    """A column's format for numbers, from the first source of evidence that settles it.

    The sources are, in order: the options, the column's cells, the other columns' cells, the way
    that a model's training rows were written, and the habits of files with this separator.
    """
    thousands = options.thousands
    unclear = evidence.either_way
    told = options.decimal or (_other(thousands) if thousands in (".", ",") else None)
    if told is None and evidence.decimal is None and len(file_marks) != 1:
        told = _remembered_mark(set(unclear), remembered)
    mark = told or evidence.decimal
    caveat = None
    if mark is None:
        mark = _borrowed_mark(set(unclear), file_marks, separator)
        if mark is None:
            return NumberFormat(problem=_either_way_message(list(unclear.values())))
        caveat = _mark_caveat(evidence, mark, file_marks, separator)
    if thousands is None:
        thousands = _thousands(evidence, mark, told is not None)
        if not thousands and mark == remembered.decimal and not evidence.fractions:
            thousands = remembered.thousands
    currency = evidence.currencies.most_common(1)[0][0] if evidence.currencies else ""
    bracketed = [cell for cell in evidence.cells if cell[-1] in ")-" and is_number(cell)]
    return NumberFormat(
        decimal=mark,
        thousands=thousands,
        currency=currency and (remembered.currency or currency),  # euros are no dollars
        caveat=caveat or _bracket_caveat(bracketed, evidence.cells),
        accounting=bool(bracketed),
        settled=bool(told or evidence.decimal or unclear or len(file_marks) == 1),
    )


def _remembered_mark(unclear: set[str], remembered: Notation) -> str | None:
    """The decimal mark of a model's training rows, if it explains the ambiguous cells.

    Beside a decimal comma, a point can only mark thousands. Beside a decimal point, a comma marks
    thousands only if it did so in the training rows.
    """
    marks = {".", ","} if remembered.decimal == "," else {remembered.decimal, remembered.thousands}
    return remembered.decimal if remembered.decimal and unclear <= marks else None


def _mark_caveat(evidence: Evidence, mark: str, file_marks: set[str], separator: str) -> str | None:
    """A caveat, if one is needed, for a column whose cells, like 1.234, can be read either way."""
    if example := evidence.either_way.get(_other(mark)):
        if mark in file_marks and not mark == separator == ",":
            return None
        return (
            f"{quoted(example)} was read as a whole number with a thousands separator. "
            "If it has decimals, add " + option("decimal", _other(mark), quoted=True) + "."
        )
    if not (example := evidence.either_way.get(mark)) or mark in file_marks:
        return None
    whole = [int(cell) for cell in evidence.cells if cell.isdecimal() and len(cell) <= 3]
    marked = [int(cell[:-4]) for cell in evidence.cells if _EITHER_WAY.fullmatch(cell)]
    if whole and marked and max(whole) >= 100 and median(whole) > 10 * median(marked):
        return (
            f"{quoted(example)} was read as a number with decimals, beside whole numbers such as "
            f"{max(whole)}. If the mark sets off thousands, add "
            + option("thousands", mark, quoted=True)
            + "."
        )
    return None


def _bracket_caveat(bracketed: list[str], cells: list[str]) -> str | None:
    """A caveat if cells in brackets, read as negative numbers, may mean something else.

    Brackets also mark footnotes and standard errors. Then every cell has them, or other cells have
    minus signs.
    """
    if bracketed and (len(bracketed) == len(cells) or any(cell[0] in "-−" for cell in cells)):
        return f"{quoted(bracketed[0])} was read as a negative number, as accounts write them."
    return None


def _borrowed_mark(unclear: set[str], file_marks: set[str], separator: str) -> str | None:
    """The decimal mark that the other columns or the separator suggest; None if ambiguous."""
    if len(unclear) == 2:
        return None
    if len(file_marks) == 1:
        return next(iter(file_marks))
    if separator == ";":
        return None if unclear else ""
    if "," in unclear and (separator != "," or file_marks):
        return None
    return None if unclear and file_marks else "."


def _thousands(evidence: Evidence, mark: str, told: bool) -> str:
    for group, _ in evidence.groups.most_common():
        if group != mark:
            return group
    # Among numbers like 1.5, a lone 1,234 is as likely a slip as a thousand.
    if mark and _other(mark) in evidence.either_way and (told or not evidence.fractions):
        return _other(mark)
    return ""


def _either_way_message(examples: list[str]) -> str:
    shown = " beside ".join(quoted(example) for example in examples)
    return (
        f"holds {shown}, which is ambiguous: the mark may set off decimals or thousands. "
        "Settle it with "
        + option("decimal", ".", quoted=True)
        + " or "
        + option("decimal", ",", quoted=True)
        + " (and "
        + option("thousands")
        + ")."
    )
