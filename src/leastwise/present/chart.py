"""A loss curve in characters."""

import math
from collections.abc import Sequence

from leastwise.present.text import number

_COLUMNS, _ROWS = 60, 8


def loss_chart(curve: Sequence[float]) -> list[str]:
    """Both axes are logarithmic."""
    last, high = len(curve) - 1, max(curve)
    low = max(min(curve), high * 1e-16)
    if last < 3 or not low < high:
        return []
    grid = [[" "] * _COLUMNS for _ in range(_ROWS)]
    for column in range(_COLUMNS):
        step = min((last + 1) ** (column / (_COLUMNS - 1)) - 1, last)
        before, after = curve[int(step)], curve[min(int(step) + 1, last)]
        loss = max(before, low) ** (1 - step % 1) * max(after, low) ** (step % 1)
        grid[round(math.log(high / loss) / math.log(high / low) * (_ROWS - 1))][column] = "*"
    labels = [number(high), *[""] * (_ROWS - 2), number(low)]
    lines = [
        f"{label:>11} |{''.join(row)}".rstrip() for label, row in zip(labels, grid, strict=True)
    ]
    axis = f"0{'iteration (log scale)':^{_COLUMNS - 8}}{last:>7,}"
    return ["Training loss", *lines, f"{'':>11} +{'-' * _COLUMNS}", f"{'':>13}{axis}"]
