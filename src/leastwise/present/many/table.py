"""The one table of many fits: a row for each term of each fit, and one for a fit that failed."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.pipeline.many.result import OK, Many
from leastwise.present.many.keys import Keys

_FITS_A_PIECE = 1 << 14


def table_rows(many: Many) -> int:
    """The number of rows in the table."""
    terms = sum(int(each.present(slice(None)).sum()) for each in many.estimates)
    return terms + int((~many.has_figures).sum())


def table_pieces(many: Many) -> Iterator[dict[str, Any]]:
    """The table in pieces of some fits each, so that a long one is never held whole."""
    keys = Keys(many)
    for start in range(0, len(many), _FITS_A_PIECE):
        yield table_of(many, keys, start, min(start + _FITS_A_PIECE, len(many)))


def table_of(many: Many, keys: Keys, start: int, stop: int) -> dict[str, Any]:
    """The table of the fits in a range of positions. Figures are arrays, and the rest lists."""
    failed = start + np.flatnonzero(~many.has_figures[start:stop])
    none = np.full(len(failed), np.nan)
    positions = [failed]
    columns: dict[str, list[Array]] = {"name": [np.full(len(failed), None)]}
    columns |= {name: [none] for name in many.fields}
    columns |= {"rows": [np.zeros(len(failed), np.int64)], "r2": [none]}
    for each in many.estimates:
        if (fits := each.within(start, stop)).start == fits.stop:
            continue
        present = each.present(fits)
        rows, terms = np.nonzero(present)
        positions.append(each.positions[fits][rows])
        columns["name"].append(np.array(each.terms, object)[terms])
        for name in many.fields:
            columns[name].append(each.values(name, fits)[present])
        columns["rows"].append(each.rows[fits][rows])
        columns["r2"].append(each.r2[fits][rows])
    everywhere = np.concatenate(positions)
    order = np.argsort(everywhere, kind="stable")
    table: dict[str, Any] = {name: np.concatenate(each)[order] for name, each in columns.items()}
    table["name"] = table["name"].tolist()
    table["status"] = [many.statuses.get(at, OK) for at in everywhere[order].tolist()]
    return keys.columns(everywhere[order]) | table
