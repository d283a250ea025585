"""The typical row, whose values fill a case that gives only some columns."""

import numpy as np
from msgspec import UNSET, structs

from leastwise.design.design import Design
from leastwise.inference.results.record import Fit, Nested
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.table import Block, Labels

_MOST_INPUTS = 1000
_MOST_INNER_LEVELS = 1500
_LEAST_ROWS_A_LEVEL = 5  # with fewer, one column may settle another by chance
_FIRST_ROWS = 100  # which show of most pairs of columns that they are not nested


def with_typical(fit: Fit, rows: Batch | None) -> Fit:
    """The fit with the median or the commonest level of each input, and any median weight.

    Columns that the model ties together take values that go together. Tied categories are taken in
    turn. Each gets its commonest level among those that occur with the levels already chosen. Tied
    numbers get their means in the rows that have all those levels.
    """
    design = fit.design
    if rows is None or len(design.inputs) > _MOST_INPUTS:
        return fit
    block = rows.block
    categories = {e.name: labels_in(block, e.name) for e in design.inputs if not e.is_number}
    nested = _nested(categories) if len(categories) > 1 else []
    tied = _tied_columns(design).union(*((each.inner, each.outer) for each in nested))
    alike = np.ones(block.size, bool)
    typical: dict[str, float | str] = {}
    for name, labels in categories.items():
        counts = np.bincount(labels.codes)
        if name in tied:
            counts *= np.bincount(labels.codes[alike], minlength=len(counts)) > 0
        code = int(counts.argmax())
        typical[name] = labels.dictionary[code].as_py()
        alike &= (labels.codes == code) | (name not in tied)
    numbers = [each.name for each in design.inputs if each.name not in typical]
    for name in sorted(tied.intersection(numbers)):
        if _is_a_flag(values := block.numbers(name)) or name in _absorbed(design):
            distinct, counts = np.unique(values[alike], return_counts=True)
            alike &= values == distinct[counts.argmax()]
    for name in numbers:
        typical[name] = _typical_number(block, name, alike if name in tied else None)
    if design.weights is not None:
        typical.setdefault(design.weights, _typical_number(block, design.weights, None))
    return structs.replace(fit, typical=typical, nested=nested or UNSET)


def _nested(categories: dict[str, Labels]) -> list[Nested]:
    """The pairs of categories in which all the rows of each inner level share an outer level."""
    names = list(categories)
    codes = np.array([each.codes for each in categories.values()])
    rows = codes.shape[1]
    varies = codes.min(axis=1) < codes.max(axis=1)
    found = []
    for inner, own in enumerate(codes):
        counts = np.bincount(own)
        if not 1 < np.count_nonzero(counts) <= min(_MOST_INNER_LEVELS, rows / _LEAST_ROWS_A_LEVEL):
            continue
        witness = np.zeros(len(counts), np.intp)  # a row of each level
        witness[own] = np.arange(rows)
        may_follow = (codes[:, witness[own[:_FIRST_ROWS]]] == codes[:, :_FIRST_ROWS]).all(axis=1)
        for outer in np.flatnonzero(may_follow & varies).tolist():
            if outer != inner and (codes[outer, witness[own]] == codes[outer]).all():
                shown = witness[np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]]
                sides = (_levels_of(categories[names[at]], shown) for at in (inner, outer))
                found.append(Nested(names[inner], names[outer], list(zip(*sides, strict=True))))
    return sorted(found, key=lambda each: -len(each.levels))


def _levels_of(labels: Labels, rows: Array) -> list[str]:
    return [labels.dictionary[code].as_py() for code in labels.codes[rows].tolist()]


def _absorbed(design: Design) -> set[str]:
    """The columns of the absorbed and the random effects."""
    return {name for effect in design.groupings for name in effect.columns}


def _tied_columns(design: Design) -> set[str]:
    """The columns whose values cannot be mixed freely, since some mixtures get no prediction."""
    tied = {name for crossing in design.crossings for name in crossing.columns}
    for relation in design.relations:
        tied.update(design.sources(list(relation.positions)))
    return tied | _absorbed(design)


def _is_a_flag(values: Array) -> bool:
    return bool(np.all((values == 0) | (values == 1)))


def _typical_number(block: Block, name: str, among: Array | None) -> float:
    """A column's lower median, or its mean `among` some rows. Times are on their own clock."""
    values = block.on_clock(name)
    if among is not None:
        values = values[among]
        return float(values[0] + (values - values[0]).mean())
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])
