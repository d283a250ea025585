"""Findings about values that are probably not what they were read as."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from leastwise.errors import DataError, counted, listing, quoted
from leastwise.estimation.model_matrix import ModelMatrix
from leastwise.passes.extremes import MARKED_CODES, Extremes
from leastwise.results.record import Finding
from leastwise.spec.model_spec import ModelSpec
from leastwise.tables.cells.formats import SAMPLE_ROWS
from leastwise.tables.cells.numerals import is_number

_NUMERIC_LEVELS, _NUMERIC_SHARE = 5, 0.8
_TIME_NAMES = ("year", "month", "week", "day", "date", "time", "period")


def value_findings(spec: ModelSpec, matrix: ModelMatrix) -> Iterator[Finding]:
    """Codes for 'missing', numbers taken for levels, future dates, and time run backwards."""
    yield from _missing_codes(spec, matrix)
    yield from _numbers_as_levels(spec, matrix)
    yield from _next_century(matrix)
    if spec.split.ordered and matrix.frame.split is not None:
        yield from _newest_first(matrix)


def _markers_option(spec: ModelSpec, matrix: ModelMatrix, new: Sequence[str]) -> str:
    """The option replaces the usual markers in text, so it has to repeat those that are in use."""
    table, plan, markers = matrix.frame.dataset.table, matrix.frame.plan, spec.reading.na_values
    if markers is None:
        words = (table.info(name).gap_word for name in plan.categories if name in plan.request)
        markers = tuple(word for word in words if word)
    return f"--na-values {quoted(','.join(dict.fromkeys([*markers, *new])), 200)}"


def _missing_codes(spec: ModelSpec, matrix: ModelMatrix) -> Iterator[Finding]:
    extremes, request = matrix.extremes, matrix.frame.plan.request
    suspects = dict.fromkeys(name for name, _ in extremes.codes if request[name] == "number")
    found = {name: codes for name in suspects if (codes := _codes_apart(extremes, name))}
    if not found:
        return
    places = []
    for name in sorted(found, key=extremes.names.index):
        rows = sum(extremes.codes[name, code] for code in found[name])
        places.append(
            f"{name} is {' or '.join(map(_written, found[name]))} in {counted(rows, 'row')}"
        )
    codes = sorted({code for each in found.values() for code in each})
    remedy = f"add {_markers_option(spec, matrix, list(map(_written, codes)))}"
    if shared := _could_be_real(extremes, found, codes):
        remedy = (
            f"empty those cells. You could {remedy}, but that also drops any row where "
            f"{listing(shared, 3)} really is such a value"
        )
    yield Finding(
        "missing-code",
        sorted(found, key=extremes.names.index),
        f"{listing(places)}, far from all other values. That was fitted as a measurement. If it "
        f"means 'missing', {remedy}.",
    )


def _written(code: float) -> str:
    return f"{code:.15g}"


def _codes_apart(extremes: Extremes, name: str) -> list[float]:
    """Going outwards from the other values, the repeated codes that lie beyond a wide gap."""
    at = extremes.names.index(name)
    low, high = float(extremes.inner_low[at]), float(extremes.inner_high[at])
    if not low < high:
        return []
    codes = [code for column, code in extremes.codes if column == name]
    apart = []
    for code in sorted(codes, key=lambda code: (max(low - code, code - high), code)):
        if _is_apart(code, low, high):
            apart.append(code)
        else:
            low, high = min(low, code), max(high, code)
    apart = [code for code in apart if _is_apart(code, low, high)]
    return sorted(apart) if any(extremes.codes[name, code] > 1 for code in apart) else []


def _is_apart(code: float, low: float, high: float) -> bool:
    """The more a value looks like a code, the narrower the gap that gives it away."""
    gap, span = max(low - code, code - high), high - low
    if code < 0 <= low:  # the only negative values in the column
        if -code in MARKED_CODES:
            return True
        if code <= -10 and low % code == high % code == 0:
            return False  # a step of the same grid, as in -100, 0, 100, 200
        return span >= 5 and gap >= (0.1 if code <= -100 else 0.25) * span
    return gap >= max(span, abs(code) / 5) and abs(code) >= 9


def _could_be_real(
    extremes: Extremes, found: dict[str, list[float]], codes: list[float]
) -> list[str]:
    """The columns within whose own values some code lies."""
    return [
        name
        for name, low, high in zip(extremes.names, extremes.low, extremes.high, strict=True)
        if any(low <= code <= high and code not in found.get(name, ()) for code in codes)
    ]


def _numbers_as_levels(spec: ModelSpec, matrix: ModelMatrix) -> Iterator[Finding]:
    for name in matrix.frame.plan.guessed:
        levels = matrix.frame.whole.levels[name]
        if len(levels) <= _NUMERIC_LEVELS or not is_number(sorted(levels)[len(levels) // 2]):
            continue
        words = sorted(level for level in levels if not is_number(level))
        if words and len(levels) - len(words) >= _NUMERIC_SHARE * len(levels):
            yield Finding(
                "reading",
                [name],
                f"{name} was taken as categories, although all its levels but "
                f"{listing(list(map(quoted, words)), 3)} are numbers. If those mean 'missing', add "
                f"{_markers_option(spec, matrix, words[:5])}.",
            )


def _next_century(matrix: ModelMatrix) -> Iterator[Finding]:
    today = time.time() / 86_400
    for each in matrix.layout.design.inputs:
        if each.notation and "%y" in each.notation.date_format:
            if (latest := matrix.extremes.of(each.name)[1]) > today + 1:
                yield Finding(
                    "reading",
                    [each.name],
                    f"{each.name} has dates as late as {np.datetime64(int(latest), 'D')}, since "
                    "the years 00 to 68 are read as 2000 to 2068. If they lie in the past, write "
                    "the years with four digits.",
                )


def _newest_first(matrix: ModelMatrix) -> Iterator[Finding]:
    """Any column of dates tells, also one that the model does not use."""
    table = matrix.frame.dataset.table
    for name in table.names:
        try:
            form = table.info(name).form
            if form != "date" and not (form == "number" and name.casefold() in _TIME_NAMES):
                continue
            blocks = table.leading_blocks({name: form}, SAMPLE_ROWS)
        except DataError:
            continue  # a column that cannot be read shows nothing
        values = np.concatenate([block.numbers(name) for block in blocks])
        steps = np.diff(values[~np.isnan(values)])
        if (steps <= 0).all() and np.count_nonzero(steps) >= 3:
            yield Finding(
                "reading",
                [name],
                f"By {name}, the rows run from newest to oldest, so --split ordered tests on "
                "earlier rows than it trains on. Sort them with the oldest first.",
            )
            return
