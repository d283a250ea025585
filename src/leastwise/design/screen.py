"""The screening of a block's rows for missing values, faults and unseen levels; and imputation."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from leastwise.design.design import MISSING, OTHER, Design, Input
from leastwise.design.expression import Expression, columns_in, evaluate, numbers_in
from leastwise.design.levels import is_marked_gap, with_derived
from leastwise.errors import quoted
from leastwise.messages import option
from leastwise.numerics.arrays import Array, all_finite
from leastwise.tables.buffers import from_strings
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.table import Block, Column, Fault, Labels

Combination = tuple[str | None, ...]  # None is a missing value


def inspect(
    block: Block, transforms: Mapping[Expression, str]
) -> tuple[dict[str, Array], list[Fault]]:
    """A mask of missing values for each column that has any, and the faults."""
    gaps = {}
    faults = list(block.faults)
    for name in [*block.columns, *_suspects(block)]:
        column = block.columns.get(name)
        if isinstance(column, Labels):
            missing = column.codes < 0
        else:
            values = block.numbers(name) if column is None else column
            if all_finite(values):
                continue
            missing = np.isnan(values)
            if len(infinite := np.flatnonzero(np.isinf(values))):
                detail = f"column {quoted(name)} holds infinity, which is not a finite number"
                faults.append(Fault(infinite, name, "not a finite number", f"{detail}. Mend it"))
        if missing.any():
            gaps[name] = missing
    for expression, name in transforms.items():
        if fault := _undefined(block, expression, name):
            faults.append(fault)
    return gaps, faults


def _suspects(block: Block) -> list[str]:
    """The columns of the block's slab that may hold NaN or infinity, as their sums show."""
    slab = block.slab
    if slab is None or slab.dtype.kind != "f":
        return []
    if isinstance(slab, np.ndarray):
        sums = slab[0] if block.size == 1 else np.ones(block.size, slab.dtype) @ slab
        positions = (~np.isfinite(sums)).nonzero()[0]
    else:
        positions = np.unique(slab.indices[~np.isfinite(slab.data)])
    names = list(block.slab_names) if len(positions) else []
    return [names[position] for position in positions]


def _undefined(block: Block, expression: Expression, name: str) -> Fault | None:
    """The fault of the rows where an expression is undefined although its inputs are present."""
    failed = np.isnan(evaluate(expression, block))
    if not failed.any():
        return None
    inputs = {column: block.numbers(column) for column in numbers_in(expression)}
    for column in set(columns_in(expression)).difference(inputs):
        failed &= labels_in(block, column).codes >= 0
    for values in inputs.values():
        failed &= np.isfinite(values)
    if not len(rows := np.flatnonzero(failed)):
        return None
    shown = ", ".join(
        f"{quoted(column)} is {values[rows[0]]:g}" for column, values in inputs.items()
    )
    remedy = "Change the formula, or mend the row"
    if name.startswith("offset("):
        detail = f"{name} is undefined where {shown}. Mend it, unless the row had no exposure"
        return Fault(rows, name, "undefined", detail)
    if "log(" in name and any(values[rows[0]] == 0 for values in inputs.values()):
        remedy = (
            "To keep the zeros use log1p or, for a target, "
            + option("family", "poisson")
            + " without the log"
        )
    # The rows are sound, and a fit without them would be of other data.
    detail = f"{name} is undefined where {shown}. " + remedy
    return Fault(rows, name, "undefined", detail, advise_skipping=False)


def filled(block: Block, fills: Mapping[str, float | str], gaps: Iterable[str]) -> Block:
    """The block with the gaps filled in each column that has a fill."""
    columns: dict[str, Column] = {}
    for name in fills.keys() & set(gaps):
        column = block.columns.get(name)
        fill = fills[name]
        if fill == MISSING:
            column = labels_in(block, name)
        if isinstance(column, Labels):
            names = column.dictionary
            fill_name = from_strings([str(fill)])
            if (code := names.index(fill_name[0]).as_py()) < 0:
                code = len(names)
                names = pa.concat_arrays([names, fill_name])
            columns[name] = Labels(np.where(column.codes < 0, code, column.codes), names)
        else:
            values = block.numbers(name)
            columns[name] = np.where(np.isnan(values), float(fill), values)
    return block.replacing(columns) if columns else block


def unseen_levels(design: Design, block: Block) -> dict[str, Array]:
    """A mask of the rows with a level that training did not see, by category or interaction."""
    unseen = {}
    for category in design.categories:
        levels = design.in_arrow(category.levels or ())
        labels = labels_in(block, category.name)
        mask = (labels.places(levels, unknown=-1, missing=0) < 0) & ~is_marked_gap(category, labels)
        if mask.any() and not category.pools:
            unseen[category.name] = mask
    for crossing in design.crossings:
        found, places = combinations_in(block, crossing.columns)
        seen = set(crossing.seen)
        found = pooled(found, [design.columns[n] for n in crossing.columns])
        mask = np.array([None not in each and each not in seen for each in found], bool)[places]
        if mask.any():
            unseen[":".join(crossing.columns)] = mask
    return unseen


def pooled(combinations: list[Combination], sources: list[Input]) -> list[Combination]:
    """The combinations of levels, with (other) in place of each level that its category pools."""
    kept = [{None, MISSING, *(each.levels or ())} if each.pools else None for each in sources]
    return [
        tuple(
            level if listed is None or level in listed else OTHER
            for level, listed in zip(each, kept, strict=True)
        )
        for each in combinations
    ]


def ready(
    design: Design,
    block: Block,
    gaps: Mapping[str, Array],
    fills: Mapping[str, float | str] | None = None,
) -> Block:
    """The block with the design's derived columns, and with its gaps filled."""
    block = with_derived(block, design.derived)
    if not gaps:
        return block
    of_derived = (each.name for each in design.derived if each.derived and each.derived[1] in gaps)
    return filled(block, design.fills if fills is None else fills, [*gaps, *of_derived])


def combinations_in(block: Block, columns: tuple[str, ...]) -> tuple[list[Combination], Array]:
    """The distinct combinations of these columns' levels, and each row's place among them."""
    labels = [labels_in(block, name) for name in columns]
    places = np.zeros(block.size, np.int64)
    for each in labels:
        keys = places * (len(each.dictionary) + 1) + each.codes + 1
        _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    levels = [np.array([*each.names, None], object)[each.codes[firsts]] for each in labels]
    return list(zip(*levels, strict=True)), places
