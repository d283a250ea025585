"""Loss curves in characters."""

import math
from collections.abc import Mapping, Sequence

from leastwise.present.text import number

_COLUMNS, _ROWS = 60, 8


def loss_chart(curves: Mapping[str, Sequence[float]]) -> list[str]:
    """Both axes are logarithmic. Each curve is drawn with its key, a single character."""
    last = max(len(curve) for curve in curves.values()) - 1
    high = max(max(curve) for curve in curves.values())
    low = max(min(min(curve) for curve in curves.values()), high * 1e-16)
    if last < 1 or not low < high:
        return []
    grid = [[" "] * _COLUMNS for _ in range(_ROWS)]
    for turn, (mark, curve) in enumerate(curves.items()):
        for column in range(_COLUMNS):
            step = (last + 1) ** (column / (_COLUMNS - 1)) - 1
            if step <= len(curve) - 1 + 1e-9:
                before, after = curve[int(step)], curve[min(int(step) + 1, len(curve) - 1)]
                loss = max(before, low) ** (1 - step % 1) * max(after, low) ** (step % 1)
                row = round(math.log(high / loss) / math.log(high / low) * (_ROWS - 1))
                if grid[row][column] == " " or column % len(curves) == turn:
                    grid[row][column] = mark
    labels = [number(high), *[""] * (_ROWS - 2), number(low)]
    lines = [
        f"{label:>11} |{''.join(row)}".rstrip() for label, row in zip(labels, grid, strict=True)
    ]
    axis = f"0{'iteration (log scale)':^{_COLUMNS - 8}}{last:>7,}"
    return [*lines, f"{'':>11} +{'-' * _COLUMNS}", f"{'':>13}{axis}"]
