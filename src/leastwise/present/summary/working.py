"""The working of a fit for a terminal: its steps, and a chart of the loss of gradient descent."""

import math
from collections.abc import Mapping, Sequence

from leastwise.inference.results.record import Step
from leastwise.present.text import Section, laid_out, number

_STEP_COLUMNS = 6  # the columns of numbers that fit a terminal's line
_CHART_COLUMNS = 60
_CHART_ROWS = 8
_MARKS = "*o+x#@%&"
_RISE = 100  # beside a run that falls, a loss is charted up to this many times its start


def working(steps: list[Step]) -> list[Section]:
    """The worked steps of a fit, as a section for each."""
    return [_section(step) for step in steps]


def _section(step: Step) -> Section:
    """A step's sentences and then its table, which is cut into several if it is wide."""
    tables = []
    for start in range(0, len(step.columns), _STEP_COLUMNS):
        span = slice(start, start + _STEP_COLUMNS)
        rows = zip(step.rows, step.values, strict=True)
        cells = [[name, *(number(value, 6) for value in values[span])] for name, values in rows]
        tables.append([["", *step.columns[span]], *cells])
    return [*step.text, *tables]


def loss_chart(curves: Mapping[str, Sequence[float]]) -> str:
    """A chart of each run's loss against iteration, in characters, on logarithmic axes.

    It is empty if there is too little to draw. Several runs get a mark each, and a key.
    """
    last = max(map(len, curves.values()), default=0) - 1
    if last < 3:
        return ""
    high = max(map(max, curves.values()))
    if len(curves) > 1:
        high = min(high, _RISE * max(curve[0] for curve in curves.values()))
    low = max(min(map(min, curves.values())), min(high, *(c[0] for c in curves.values())) * 1e-16)
    if not 0 < low < high:
        return ""
    grid = [[" "] * _CHART_COLUMNS for _ in range(_CHART_ROWS)]
    for mark, curve in zip(_MARKS, curves.values(), strict=False):
        for column in range(_CHART_COLUMNS):
            step = min((last + 1) ** (column / (_CHART_COLUMNS - 1)) - 1, last)
            if step > len(curve) - 1:
                break
            before = curve[int(step)]
            after = curve[min(int(step) + 1, len(curve) - 1)]
            logs = (1 - step % 1) * math.log(max(before, low)) + step % 1 * math.log(
                max(after, low)
            )
            depth = (math.log(high) - logs) / (math.log(high) - math.log(low))
            if (row := round(depth * (_CHART_ROWS - 1))) >= 0:
                grid[row][column] = mark
    labels = [number(high), *[""] * (_CHART_ROWS - 2), number(low)]
    lines = [
        f"{label:>11} |{''.join(row)}".rstrip() for label, row in zip(labels, grid, strict=True)
    ]
    axis = f"0{'iteration (log scale)':^{_CHART_COLUMNS - 8}}{last:>7,}"
    lines = ["Training loss", *lines, f"{'':>11} +{'-' * _CHART_COLUMNS}", f"{'':>13}{axis}"]
    if len(curves) > 1:
        key = "   ".join(f"{mark} {name}" for mark, name in zip(_MARKS, curves, strict=False))
        lines.append(f"{'':>13}{key}")
    return "\n".join(lines)


def story_of(solver: str, history: list[float], steps: list[Step]) -> str:
    """The text that comes before the error of a run that diverged."""
    return "\n\n".join(filter(None, [laid_out(working(steps)), loss_chart({solver: history})]))
