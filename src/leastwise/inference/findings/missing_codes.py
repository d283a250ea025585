"""Values such as -999 that stand for 'missing', told by their look and by how far out they lie.

A code is *certain*, and stops a fit, where a measurement would hardly ever look like it. Others,
such as 9 beside 1 to 4, may be real, and get a finding.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.design.expression import COMPARISONS, Arithmetic, Call, Expression, columns_in
from leastwise.design.parsing.tokens import in_formula
from leastwise.errors import counted, listing, quoted, shortened
from leastwise.families import Family
from leastwise.fitting.sample.model_matrix import ModelMatrix
from leastwise.inference.results.record import Finding
from leastwise.messages import option
from leastwise.passes.extremes import MARKED_CODES, NEGATIVE_CODES, Extremes
from leastwise.tables.cells.formats import SAMPLE_ROWS, Markers
from leastwise.tables.cells.numerals import is_plain
from leastwise.tables.table import ReadOptions

_LEAST_OTHER_ROWS = 5  # fewer rows than this do not show a column's range
_MANY_VALUES = 10  # a column with fewer may be a list of doses or of prices, such as 9, 29 and 99
LEAST_GAP = 1 / 5  # of a code's own size, between it and the values of its sign
LEAST_CERTAIN = 77  # no smaller code above zero stops a fit
_NINES = [sign * (10.0**digits - 1) for sign in (-1, 1) for digits in range(3, 13)]
_WIDE_GAP = 5  # times the size of the other values


class _Suspect(NamedTuple):
    """The codes that lie apart from a column's other values, which run from `low` to `high`."""

    name: str
    rows: dict[float, int]  # the number of rows that have each code
    low: float
    high: float


def missing_code_finding(
    matrix: ModelMatrix, family: Family, only_certain: bool = False
) -> Finding | None:
    """The finding about every column that holds a code, or None if none does."""
    extremes = matrix.extremes
    request = matrix.frame.plan.request
    names = {name for name, _ in extremes.codes if request[name] == "number"}
    found = list[_Suspect]()
    stops = False
    for name in sorted(names - _compared(matrix), key=extremes.names.index) if names else ():
        if (suspect := _apart(extremes, name)) is None:
            continue
        if (codes := matrix.frame.policy.codes) is not None:
            rows = {code: n for code, n in suspect.rows.items() if code in codes.get(name, ())}
            if not (suspect := suspect._replace(rows=rows)).rows:
                continue
        certain = _is_certain(suspect, matrix)
        if certain or _is_likely(suspect, matrix):
            found.append(suspect)
            stops |= certain
    # A stray class would be ranked among the others, if their order matters.
    classes = (matrix.layout.design.target.classes or ()) if family.has_order else ()
    if ranked := _among_ordered_classes(matrix, classes):
        found.append(ranked)
        stops |= any(code == -9 or abs(code) >= 77 for code in ranked.rows)
    if labelled := _labelled_finding(matrix, classes):
        return labelled
    if not (stops if only_certain else found):
        return None
    return Finding("missing-code", [each.name for each in found], _message(found, matrix))


def possible_codes(extremes: Extremes) -> dict[str, frozenset[float]]:
    """By column of a whole table, the values that a fit to some of its rows should look into.

    A few rows say little of a column's range, so a value is real unless it lies apart in the whole
    column too. But a run of nines may be a code in a group whose values are smaller than others'.
    """
    found = {}
    with_codes = {name for name, _ in extremes.codes}
    for name, low, high in zip(extremes.names, extremes.low, extremes.high, strict=True):
        suspect = _apart(extremes, name) if name in with_codes else None
        nines = (code for code in _NINES if low <= code <= high)
        if codes := frozenset([*nines, *(suspect.rows if suspect else ())]):
            found[name] = codes
    return found


def _among_ordered_classes(matrix: ModelMatrix, classes: Sequence[str]) -> _Suspect | None:
    """The codes at the ends of a target's scale, such as 99 after ratings of 1 to 5."""
    if not classes or not all(map(is_plain, classes)):
        return None
    name = matrix.frame.plan.required[0]
    rows = {float(each): matrix.frame.training.levels[name][each] for each in classes}
    others = [value for value in rows if value not in MARKED_CODES | NEGATIVE_CODES]
    if len(others) < 2:
        return None
    low, high = min(others), max(others)
    codes = {code: rows[code] for code in sorted(rows) if _is_apart(code, low, high)}
    return _Suspect(name, codes, low, high) if codes else None


def markers_option(matrix: ModelMatrix, new: Sequence[str]) -> str:
    """The option --na-values, with the `new` markers added.

    That option replaces the usual markers in columns of text, so those in use are repeated.
    """
    table = matrix.frame.dataset.table
    plan = matrix.frame.plan
    if (markers := matrix.layout.design.na_values) is None:
        words = (table.info(name).gap_word for name in plan.categories if name in plan.request)
        markers = tuple(word for word in words if word)
    values = ",".join(dict.fromkeys([*markers, *new]))
    return option("na_values", shortened(values, 200), quoted=True)


def _labelled_finding(matrix: ModelMatrix, classes: Sequence[str]) -> Finding | None:
    """The finding about values that a file's own labels call missing, however near they lie."""
    table = matrix.frame.dataset.table
    extremes = matrix.extremes
    if table.in_memory:  # such a table has no labels, and may have a great many columns
        return None
    markers = Markers.of(ReadOptions(na_values=matrix.layout.design.na_values)).numbers
    found = dict[str, list[float]]()
    places = []
    for name, low, high in zip(extremes.names, extremes.low, extremes.high, strict=True):
        for code, label in table.info(name).labelled_gaps.items():
            if low <= code <= high and code not in markers and name not in _compared(matrix):
                found.setdefault(name, []).append(code)
                places.append(f"{_written(code)} in {name} is {quoted(label)}")
    if classes:
        name = matrix.frame.plan.required[0]
        for code, label in table.info(name).labelled_gaps.items():
            if label in classes:
                found.setdefault(name, []).append(code)
                places.append(f"{_written(code)} in {name} is {quoted(label)}")
    if not found:
        return None
    message = f"By the file's labels, {listing(places)}. " + _remedy(found, matrix)
    return Finding("missing-code", list(found), message)


def _message(found: list[_Suspect], matrix: ModelMatrix) -> str:
    """The text of the finding about these suspect columns."""
    places = [
        f"{each.name} is {' or '.join(map(_written, each.rows))} in "
        f"{counted(sum(each.rows.values()), 'row')}"
        for each in found
    ]
    others = "all other values"
    if len(found) == 1:
        others = f"its other values, {found[0].low:.6g} to {found[0].high:.6g}"
    remedy = _remedy({each.name: list(each.rows) for each in found}, matrix)
    return f"{listing(places)}, far from {others}. " + remedy


def _remedy(found: dict[str, list[float]], matrix: ModelMatrix) -> str:
    """The sentence on how to treat these columns' codes as gaps."""
    codes = sorted({code for each in found.values() for code in each})
    add_markers = markers_option(matrix, list(map(_written, codes)))
    if not (shared := _could_be_real(matrix.extremes, found, codes)):
        return "If that means 'missing', add " + add_markers + "."
    kept = " & ".join(
        f"{in_formula(name)} != {_written(code)}"
        for name, its_codes in found.items()
        for code in its_codes
    )
    return (
        "If that means 'missing', empty those cells, or leave out their rows with "
        + option("where", shortened(kept, 400), quoted=True)
        + ". You could add "
        + add_markers
        + f", but that also drops any row where {listing(shared, 3)} really is such a value."
    )


def _written(code: float) -> str:
    return f"{code:.15g}"


def _compared(matrix: ModelMatrix) -> set[str]:
    """The columns that the formula tests for equality, as I(x == -999) does to treat a code."""

    def tested(node: Expression) -> list[str]:
        if isinstance(node, Call):
            return tested(node.argument)
        if not isinstance(node, Arithmetic):
            return []
        if node.operator in COMPARISONS:
            return columns_in(node)
        return tested(node.left) + tested(node.right)

    atoms = (atom for term in matrix.frame.plan.terms for atom in term)
    return {name for atom in atoms for name in tested(atom.expression)}


def _apart(extremes: Extremes, name: str) -> _Suspect | None:
    """The codes that lie beyond a wide gap, going outwards from a column's other values."""
    at = extremes.names.index(name)
    low = float(extremes.inner_low[at])
    high = float(extremes.inner_high[at])
    if not low < high:
        return None
    codes = [code for column, code in extremes.codes if column == name]
    apart = []
    for code in sorted(codes, key=lambda code: (max(low - code, code - high), code)):
        if _is_apart(code, low, high):
            apart.append(code)
        else:
            low = min(low, code)
            high = max(high, code)
    rows = {
        code: extremes.codes[name, code] for code in sorted(apart) if _is_apart(code, low, high)
    }
    return _Suspect(name, rows, low, high) if rows else None


def _is_apart(code: float, low: float, high: float) -> bool:
    """Whether a code lies apart from a column's other values, which run from `low` to `high`.

    The more a value looks like a code, the narrower the gap that is needed.
    """
    gap = max(low - code, code - high)
    span = high - low
    if code < 0 <= low:  # the only negative values in the column
        if code in NEGATIVE_CODES:
            return True
        if code <= -10 and low % code == high % code == 0:
            return False  # a step of the same grid, as in -100, 0, 100, 200
        wide = span >= (5 if low > 0 else 10)
        return wide and gap >= (0.1 if code <= -100 else 0.25) * span
    return gap >= max(span, LEAST_GAP * abs(code)) and abs(code) >= 9


def _has_a_range(suspect: _Suspect, matrix: ModelMatrix) -> bool:
    """Whether enough rows have no code to show the range of the column's real values."""
    prior = matrix.layout.prior
    rows = sum(matrix.counts.kept) + (prior.rows if prior else 0)
    return rows - sum(suspect.rows.values()) >= _LEAST_OTHER_ROWS


def _is_likely(suspect: _Suspect, matrix: ModelMatrix) -> bool:
    """Whether some code is repeated, or has three nines or more."""
    return _has_a_range(suspect, matrix) and any(
        rows > 1 or (_all_nines(code) and abs(code) >= 999) for code, rows in suspect.rows.items()
    )


def _is_certain(suspect: _Suspect, matrix: ModelMatrix) -> bool:
    """Whether some code of the column could hardly be a measurement, and so should stop the fit."""
    if not _has_a_range(suspect, matrix):
        return False
    name, codes, low, high = suspect
    for code, rows in codes.items():
        gap = max(low - code, code - high)
        span = high - low
        size = max(abs(low), abs(high))
        marked = abs(code) >= LEAST_CERTAIN and (code in MARKED_CODES or code in NEGATIVE_CODES)
        if code < 0 <= low and (
            (marked and (_all_nines(code) or gap >= _WIDE_GAP * size))
            or (rows > 1 and (marked or code == -9))
            or (rows > 1 and low > 0 and _has_many_values(matrix, name))
        ):
            return True
        if not marked or (rows == 1 and not _all_nines(code) and code > 0 and code < 1e9):
            continue
        if rows > 1 and gap >= _WIDE_GAP * size:
            return True
        # One value that is a few times all the others may be the tail of a skewed column.
        far = _all_nines(code) if rows > 1 else gap >= _WIDE_GAP * span
        if far and (gap >= 4 * _WIDE_GAP * size or _has_many_values(matrix, name)):
            return True
    return False


def _all_nines(code: float) -> bool:
    return set(_written(code)) <= set("-.9")


def _has_many_values(matrix: ModelMatrix, name: str) -> bool:
    """Whether the leading rows hold enough distinct values to fill the column's range."""
    batches = matrix.frame.dataset.changed(design=None).leading(SAMPLE_ROWS)
    values = np.concatenate([batch.block.numbers(name) for batch in batches])
    return len(np.unique(values[~np.isnan(values)])) > _MANY_VALUES


def _could_be_real(
    extremes: Extremes, found: dict[str, list[float]], codes: list[float]
) -> list[str]:
    """The columns in whose range some code lies, where it could be a real value."""
    return [
        name
        for name, low, high in zip(extremes.names, extremes.low, extremes.high, strict=True)
        if any(low <= code <= high and code not in found.get(name, ()) for code in codes)
    ]
