"""A table of several models as a Word or an Excel file. Users' names are always stored as text."""

import re
from typing import Any, BinaryIO

from leastwise.present.documents.word import RAISED, Ruled, write_word
from leastwise.present.documents.xlsx import Formatted, write_sheet
from leastwise.present.tabulation.content import Content
from leastwise.present.tabulation.formats import parts_of
from leastwise.present.text import cells_wide, safe

_FIGURE = re.compile(r"(\(?)(-?[\d,]+(?:\.(\d+))?)(\)|\**)")


def write_document(found: Content, output: BinaryIO) -> None:
    """A step that writes a Word file with the table, and its notes below."""
    runs = parts_of(found, safe, lambda value, stars: value + RAISED + stars)
    write_word([Ruled(runs), *map(safe, (found.key, *found.cautions))], output)


def write_workbook(found: Content, output: BinaryIO) -> None:
    """A step that writes a sheet that looks like the table, but holds its figures as numbers."""
    (labels, targets), _, _ = parts_of(found, safe, str.__add__)
    rows: list[list[Any]] = [[None, *map(_to_the_right, targets[1:])]]
    for name, entries in found.terms:
        above: list[Any] = [safe(name)]
        below: list[Any] = [None]
        for entry in entries:
            value, stars, error = found.written(entry)
            above.append(_as_number(value + stars, entry and entry.value))
            below.append(_as_number(error, entry and entry.errors[0]))
        rows += [above, below] if any(below) else [above]
    for name, cells, is_figure in found.facts:
        rows.append(
            [safe(name), *map(_as_number if is_figure else _to_the_right, map(safe, cells))]
        )
    rows += [
        [note, *[None] * len(found.labels)] for note in map(safe, (found.key, *found.cautions))
    ]
    widest = max(cells_wide(row[0] or "") for row in rows[: -1 - len(found.cautions)])
    header = ["", *map(_to_the_right, labels[1:])]
    write_sheet(header, rows, output, "models", [widest + 2, *[20] * len(found.labels)])


def _to_the_right(text: str) -> Formatted | None:
    return Formatted(text, "@") if text else None


def _as_number(text: str, exact: float | None = None) -> Formatted | None:
    """A cell that shows this text, and holds its number, or the `exact` one, if it has just one."""
    if not (match := _FIGURE.fullmatch(text)):
        return _to_the_right(text)
    before, figure, places, after = match.groups("")
    code = f'"{before}"#,##0{"." * bool(places)}{"0" * len(places)}"{after}"'.replace('""', "")
    return Formatted(float(figure.replace(",", "")) if exact is None else exact, code)
