"""The columns that are not used as predictors unless the user names them, such as identifiers."""

import re
from collections import Counter

import numpy as np

from leastwise.tables.cells.formats import DISTINCT_SHARE
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.cells.numerals import is_number
from leastwise.tables.table import Form, Labels, Table

_IDENTIFIER_ROWS = 10_000
# Whole numbers that differ in every row are no quantity under a name such as id, user_id or
# PassengerId, or what R and pandas call a table's row labels.
_KEY_NAME = re.compile(r"(?i:^(?:row_?names?|unnamed: 0)$|(?:^|[ _.])id$)|[a-z]I[dD]$")


def fit_to_use(
    table: Table, names: list[str], forced: list[str], left_out: dict[str, str]
) -> list[str]:
    """The columns among `names` that are fit to be predictors by default.

    Those in `forced` always are. Each column that is not gets its reason in `left_out`.
    """
    texts: dict[str, Form] = {}
    keys: dict[str, Form] = {}
    for name in names:
        if name in forced:
            continue
        if why := table.set_aside(name):
            left_out[name] = why
            continue
        info = table.info(name)
        if info.unfit:
            left_out[name] = info.unfit
        elif info.form == "number" and not info.code_example and _KEY_NAME.search(name):
            if table.array_width is None:  # every column of a bare array is a predictor
                keys[name] = "number"
        elif info.form == "text" or info.code_example:
            texts[name] = "text"
    blocks = table.leading_blocks(texts, _IDENTIFIER_ROWS) if texts else []
    for name in texts:
        counts = Counter[str]()
        room = _IDENTIFIER_ROWS
        for block in blocks:
            labels = labels_in(block, name)
            counts.update(Labels(labels.codes[: max(room, 0)], labels.dictionary).counts())
            room -= block.size
        if counts.total() >= 3 and len(counts) > DISTINCT_SHARE * counts.total():
            info = table.info(name)
            if info.code_example or not (info.guessed and holds_numbers(counts)):
                left_out[name] = "identifier"
    if all(name in left_out or name in keys for name in names):
        keys = {}  # with nothing else to predict from, a trend over the rows is what is asked for
    blocks = table.leading_blocks(keys, _IDENTIFIER_ROWS) if keys else []
    for name in keys:
        values = np.concatenate([block.numbers(name) for block in blocks])[:_IDENTIFIER_ROWS]
        if len(np.unique(values)) == len(values) >= 3 and not np.any(values % 1):
            left_out[name] = "identifier"
    return [name for name in names if name not in left_out]


def holds_numbers(levels: Counter[str]) -> bool:
    """Whether most rows of a column that was taken for text are numbers."""
    return 2 * sum(rows for level, rows in levels.items() if is_number(level)) > levels.total()
