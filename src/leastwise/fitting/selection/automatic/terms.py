"""The terms that --auto starts from: a curve for each number, and every level of each category."""

from typing import NamedTuple

import numpy as np
from msgspec import structs

from leastwise.design import expression
from leastwise.design.design import Category, Design, Factor, Input, Number, Term
from leastwise.design.expression import Expression, Variable
from leastwise.design.splines import Spline
from leastwise.numerics.arrays import Array
from leastwise.passes.knots import distinct_values, rows_up_to, training_rows
from leastwise.passes.model_frame import ModelFrame

_MOST_KNOTS, _KNOTS_IN_ALL, _ROWS_A_KNOT = 32, 600, 5
_PAIR_KNOTS, _PAIR_LEVELS = 8, 50
_CYCLES = 1.5  # that the dates must span, for a season to be told from the trend


class Additive(NamedTuple):
    """The design without pairs, and each column's factor for use in one."""

    design: Design
    partners: list[Factor]
    trends: list[Term]


def additive(frame: ModelFrame, design: Design) -> Additive:
    """Two passes, for the knots. `design` gives the columns, and its terms are replaced."""
    numbers = [each for each in design.inputs if each.name in frame.plan.predictors]
    numbers = [e for e in numbers if e.levels is None and e.name not in design.offset_inputs]
    nodes: list[Expression] = [Variable(each.name) for each in numbers]
    rows = training_rows(frame, design)
    values = distinct_values(rows, nodes) if nodes else []
    counts = rows_up_to(rows, nodes, values) if nodes else []
    most = int(
        np.clip(min(_KNOTS_IN_ALL / max(len(nodes), 1), frame.training.rows**0.5), 5, _MOST_KNOTS)
    )
    terms, partners, trends = list[Term](), list[Factor](), list[Term]()
    for each, node, own, count in zip(numbers, nodes, values, counts, strict=True):
        if len(own) < 2:
            continue
        if each.is_time:
            trends.append((Number(each.name, node),))
        name = f"curve({each.name})"
        terms.append(
            (
                Spline(
                    name,
                    node,
                    "broken",
                    _knots(own, count, most),
                    line=(Number(each.name, node),) not in trends,
                ),
            )
        )
        partners.append(Spline(name, node, "broken", _knots(own, count, _PAIR_KNOTS), line=False))
    distinct = {each.name: own for each, own in zip(numbers, values, strict=True)}
    derived = tuple(each for each in design.derived if _is_of_use(each, distinct))
    for each in (*design.inputs, *derived):
        if each.levels is not None and len(each.levels) > 1:
            terms.append((category := Category(each.name, each.levels),))
            partners += [category] if len(each.levels) <= _PAIR_LEVELS else []
        elif each.derived is not None:
            terms.append((Number(each.name, Variable(each.name)),))
    design = structs.replace(design, terms=(*trends, *terms), derived=derived, crossings=())
    return Additive(design, partners, trends)


def _is_of_use(each: Input, distinct: dict[str, Array]) -> bool:
    """A season needs dates that span its cycle, and step within it: months have no weekday."""
    assert each.derived is not None
    part, source = each.derived
    if part == "missing":
        return True
    seen = set(each.levels or ()) & set(expression.LEVELS[part])
    steps, cycle = np.diff(distinct.get(source, [])), expression.CYCLE_DAYS[part]
    return bool(len(seen) > 1 and steps.sum() >= _CYCLES * cycle and steps.min() < cycle)


def _knots(values: Array, counts: Array, most: int) -> tuple[float, ...]:
    """Spread mostly by rows and partly by distinct values, so that a common value is one knot.

    A wild value at an end gets no knot, so that it cannot tilt the line. Where nearly all rows have
    one value, the few others share their knots, or the curve would run through each of them.
    """
    uncommon = int(counts[1, -1] - np.max(counts[1] - counts[0]))
    most = min(most, 2 + uncommon // _ROWS_A_KNOT)
    shares = counts.mean(axis=0) / counts[1, -1]
    low, high = values[
        np.minimum(np.searchsorted(counts[1] / counts[1, -1], [0.01, 0.99]), len(values) - 1)
    ]
    if high > low:
        tame = (values >= low - 2 * (high - low)) & (values <= high + 2 * (high - low))
        values, shares = values[tame], shares[tame]
    if len(values) > most:
        places = 0.75 * shares + 0.25 * np.linspace(0, 1, len(values))
        at = np.interp(np.linspace(places[0], places[-1], most), places, np.arange(len(values)))
        values = values[np.unique(np.round(at).astype(int))]
    return tuple(values.tolist())
