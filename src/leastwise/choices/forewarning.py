"""A look at a large file's first rows, for signs that its standard errors will take a second pass.

Keeping the parsed blocks costs the first pass about a sixth more, and saves the second most of its
time. So they are kept only on such signs. A wrong guess costs time, and changes no result.
"""

import numpy as np

from leastwise.design.design import Design
from leastwise.diagnostics.assumptions import association
from leastwise.passes.model_frame import ModelFrame

_LEAST_PARTS = 8
_ROWS = 2048
_MOST_TERMS = 100
_CHANCE = 1e-4


def keep_blocks_if_needed(frame: ModelFrame, design: Design) -> None:
    """Let the frame's cache spill to disk, if the first residuals are serial or uneven."""
    cache = frame.dataset.reader.cache
    table = frame.dataset.table
    if not frame.draws_excerpt or cache is None or cache.spills or table.in_memory:
        return
    if len(table.parts()) < _LEAST_PARTS or len(design.names) > _MOST_TERMS:
        return
    first = frame.dataset.encoded(design).first()
    if first is None or first.block.size < 4 * _MOST_TERMS:
        return
    batch = first.take(np.arange(min(first.block.size, _ROWS)))
    roots = np.sqrt(batch.weights_or_ones)
    both = np.column_stack([batch.x.dense(), batch.y])
    both -= both.mean(axis=0)
    both *= roots[:, None] / np.maximum(np.abs(both).max(axis=0), 1e-300)
    if not np.isfinite(both).all():
        return
    x, y = both[:, :-1], both[:, -1]
    fitted = x @ np.linalg.lstsq(x.T @ x, x.T @ y, rcond=1e-12)[0]
    residuals = y - fitted
    causes = np.column_stack([fitted, roots, x, x * x])
    uneven = association(np.abs(residuals), causes).min() < _CHANCE
    cache.spills = bool(uneven or association(residuals[1:], residuals[:-1, None])[0] < _CHANCE)
