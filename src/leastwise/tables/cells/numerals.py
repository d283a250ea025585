"""How a column of text writes its numbers: decimal mark, thousands separator and currency."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from leastwise.errors import quoted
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
    """Whether this trimmed cell is one of the usual ways to write a gap."""
    return cell in _MISSING


def is_plain(cell: str) -> bool:
    """Whether `float` reads this cell as a finite-looking number."""
    return bool(_PLAIN.fullmatch(cell))


def all_simple(cells: Sequence[str]) -> bool:
    """Whether every cell is like 12 or -1.5. One search settles it, as it does for most columns."""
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
    """A number, with or without a unit."""
    return is_number(cell) or bool(_WITH_UNIT.fullmatch(cell))


def unit_example(cells: Sequence[str]) -> str | None:
    """A cell that shows it, if these are mostly numbers with a unit and not codes like 2B."""
    matches = [match for cell in cells if (match := _WITH_UNIT.fullmatch(cell))]
    matches = [match for match in matches if match["unit"] not in ("st", "nd", "rd", "th")]
    marked = [match for match in matches if match["unit"] or match["code"]]
    numbers = len({match["number"] for match in matches})
    units = len({(match["code"], match["unit"]) for match in marked})
    if marked and 2 * len(matches) > len(cells) and numbers > 2 * units:
        return marked[0][0]
    return None


def choices_example(cells: Sequence[str], any_order: bool) -> str | None:
    """A cell that shows it, if these distinct cells list choices, as 1,2 and 3 and 2,4 do.

    No choice is 0 or comes twice in a cell, and not every list ends in 5, as half
    marks such as 3,5 do. Unless they may come in `any_order`, they rise.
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
    """How a column writes its numbers, with any `problem` that stops a fit or `doubt` to tell."""

    decimal: str = "."  # empty when unknown: then either mark is read where it is unambiguous
    thousands: str = ""
    currency: str = ""
    problem: str | None = None
    doubt: str | None = None
    accounting: bool = False  # whether some negatives are written (12.50) or 12.50-
    settled: bool = False  # whether anything but the default stands behind the decimal mark


@dataclass(frozen=True)
class Evidence:
    """What a column's sample shows about its numbers."""

    decimals: Counter[str]  # cells that prove a decimal mark
    groups: Counter[str]  # cells that prove a thousands separator
    either_way: dict[str, str]  # an example of 1.234 and of 1,234
    fractions: bool  # whether some cell certainly has a fractional part
    currencies: Counter[str]
    cells: list[str]

    @cached_property
    def decimal(self) -> str | None:
        return self.decimals.most_common(1)[0][0] if self.decimals else None


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def examine(cells: list[str]) -> Evidence:
    """Gather the evidence in a column's distinct cells."""
    decimals, groups, currencies = Counter[str](), Counter[str](), Counter[str]()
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
    """A column's format, from the first of these that settles it.

    They are the options, its own cells, the other columns' cells, the way that a model's training
    rows were written, and the habits of files with this separator.
    """
    thousands, unclear = options.thousands, evidence.either_way
    told = options.decimal or (_other(thousands) if thousands in (".", ",") else None)
    if told is None and evidence.decimal is None and len(file_marks) != 1:
        told = _remembered_mark(set(unclear), remembered)
    mark = told or evidence.decimal
    doubt = None
    if mark is None:
        mark = _borrowed_mark(set(unclear), file_marks, separator)
        if mark is None:
            return NumberFormat(problem=_either_way_message(list(unclear.values())))
        doubt = _mark_doubt(evidence, mark, file_marks, separator)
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
        doubt=doubt or _bracket_doubt(bracketed, evidence.cells),
        accounting=bool(bracketed),
        settled=bool(told or evidence.decimal or unclear or len(file_marks) == 1),
    )


def _remembered_mark(unclear: set[str], remembered: Notation) -> str | None:
    """Beside a decimal comma a point can only mark thousands. The reverse must have been seen."""
    marks = {".", ","} if remembered.decimal == "," else {remembered.decimal, remembered.thousands}
    return remembered.decimal if remembered.decimal and unclear <= marks else None


def _mark_doubt(evidence: Evidence, mark: str, file_marks: set[str], separator: str) -> str | None:
    """For a column whose own cells, like 1.234, can be read either way."""
    if example := evidence.either_way.get(_other(mark)):
        if mark in file_marks and not mark == separator == ",":
            return None
        return (
            f"{quoted(example)} was read as a whole number with a thousands separator. "
            f"If it has decimals, add --decimal '{_other(mark)}'."
        )
    if not (example := evidence.either_way.get(mark)) or mark in file_marks:
        return None
    whole = [int(cell) for cell in evidence.cells if cell.isdecimal() and len(cell) <= 3]
    marked = [int(cell[:-4]) for cell in evidence.cells if _EITHER_WAY.fullmatch(cell)]
    if whole and marked and max(whole) >= 100 and median(whole) > 10 * median(marked):
        return (
            f"{quoted(example)} was read as a number with decimals, beside whole numbers such as "
            f"{max(whole)}. If the mark sets off thousands, add --thousands '{mark}'."
        )
    return None


def _bracket_doubt(bracketed: list[str], cells: list[str]) -> str | None:
    """Brackets also mark footnotes and standard errors, and then stand alone or beside minuses."""
    if bracketed and (len(bracketed) == len(cells) or any(cell[0] in "-−" for cell in cells)):
        return f"{quoted(bracketed[0])} was read as a negative number, as accounts write them."
    return None


def _borrowed_mark(unclear: set[str], file_marks: set[str], separator: str) -> str | None:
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
        "Settle it with --decimal '.' or --decimal ',' (and --thousands)."
    )
