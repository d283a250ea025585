"""The search for another table below the first, as when yearly figures follow monthly ones."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from leastwise.errors import quoted
from leastwise.tables.cells.numerals import is_missing, is_number
from leastwise.tables.table import SECOND_TABLE, Fault

Cells = Sequence[str]
_MOST_TITLES = 5  # lines above a header


def second_tables(
    lines: Sequence[Cells], suspects: Iterable[int], header: Cells, rows: Sequence[int]
) -> Iterator[Fault]:
    """A fault for the titles and the header of each further table.

    `lines` are the cells of consecutive lines below the first `header`, blank ones too. `suspects`
    are the positions of the lines that may be a header. `rows` has each line's row in the block, or
    -1 for none.
    """
    for at in suspects:
        if (first := _start(lines, at, header)) is None:
            continue
        if in_block := [rows[line] for line in range(first, at + 1) if rows[line] >= 0]:
            title = f", {quoted(_filled(lines[first])[0], 40)}," if first < at else ""
            alike = _names(lines[at]) == _names(header)
            names = "the same" if alike else "other"
            detail = f"a second table{title} starts here, under a header with {names} names"
            yield Fault(np.array(in_block), None, SECOND_TABLE, detail, advise_skipping=alike)


def _start(lines: Sequence[Cells], at: int, header: Cells) -> int | None:
    """The first line of the table whose header is line `at`; None if that line is no header.

    A repeat of the first header, with no blank line or title above it, only joins two pieces of one
    table.
    """
    names = _filled(lines[at])
    if len(set(names)) < max(len(names), 2) or any(is_number(n) or is_missing(n) for n in names):
        return None
    shares_names = bool(set(_names(names)) & set(_names(header)))
    # Under a header that is much like the first may come units, a rule or a row of gaps.
    is_row = _has_numbers if shares_names else _filled
    below = next((cells for cells in lines[at + 1 : at + 5] if is_row(cells)), ())
    over_numbers = sum(
        bool(name.strip()) and is_number(cell.strip())
        for name, cell in zip(lines[at], below, strict=False)
    )
    first = above = at
    while (
        above
        and at - above <= 2 * _MOST_TITLES
        and _is_blank_or_title(lines, above - 1, shares_names)
    ):
        above -= 1
        first = above if _filled(lines[above]) else first
    if not over_numbers or not above:  # a header with no row above it belongs to the first table
        return None
    set_apart = above < at
    if _names(lines[at]) == _names(header):
        return first if set_apart else None
    return first if shares_names or first < at or (set_apart and over_numbers > 1) else None


def _has_numbers(cells: Cells) -> bool:
    return any(map(is_number, _filled(cells)))


def _is_blank_or_title(lines: Sequence[Cells], at: int, any_title: bool) -> bool:
    """Whether a line is blank or holds a single text.

    With `any_title`, a lone year counts too, and so do words after a blank line.
    """
    cells = lines[at]
    filled = _filled(cells)
    if not filled or (len(filled) == 1 and cells[0].strip() and not is_number(filled[0])):
        return True
    is_year = len(cells) == 1 and re.fullmatch("(19|20)[0-9][0-9]", filled[0]) is not None
    is_words = not _has_numbers(cells) and at > 0 and not _filled(lines[at - 1])
    return any_title and (is_year or is_words)


def _filled(cells: Cells) -> list[str]:
    return [cell.strip() for cell in cells if cell.strip()]


def _names(cells: Cells) -> list[str]:
    return [cell.casefold() for cell in _filled(cells)]
