"""The terms that the search starts from: a curve for each number, and each level of a category."""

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

_MOST_KNOTS = 32
_KNOTS_IN_ALL = 600
_ROWS_A_KNOT = 5
_PAIR_KNOTS = 8
_PAIR_LEVELS = 50
_CYCLES = 1.5  # the cycles that the dates must span, for a season to be told from the trend


class Additive(NamedTuple):
    """The design without pairs, each column's factor for use in a pair, and the time trends."""

    design: Design
    partners: list[Factor]
    trends: list[Term]


def additive(frame: ModelFrame, design: Design) -> Additive:
    """The additive design on the columns of `design`. Placing the knots takes two passes."""
    numbers = [each for each in design.inputs if each.name in frame.plan.predictors]
    numbers = [e for e in numbers if e.levels is None and e.name not in design.offset_inputs]
    nodes: list[Expression] = [Variable(each.name) for each in numbers]
    rows = training_rows(frame, design)
    values = distinct_values(rows, nodes) if nodes else []
    counts = rows_up_to(rows, nodes, values) if nodes else []
    most = int(
        np.clip(min(_KNOTS_IN_ALL / max(len(nodes), 1), frame.training.rows**0.5), 5, _MOST_KNOTS)
    )
    terms = list[Term]()
    partners = list[Factor]()
    trends = list[Term]()
    for each, node, points, count in zip(numbers, nodes, values, counts, strict=True):
        if len(points) < 2:
            continue
        if each.is_time:
            trends.append((Number(each.name, node),))
        name = f"curve({each.name})"
        has_trend = (Number(each.name, node),) in trends
        curve = Spline(name, node, "broken", _knots(points, count, most), line=not has_trend)
        terms.append((curve,))
        pair_knots = _knots(points, count, _PAIR_KNOTS)
        partners.append(Spline(name, node, "broken", pair_knots, line=False))
    distinct = {each.name: points for each, points in zip(numbers, values, strict=True)}
    derived = tuple(each for each in design.derived if _is_of_use(each, distinct))
    for each in (*design.inputs, *derived):
        if each.levels is not None and len(each.levels) > 1:
            category = Category(each.name, each.levels)
            terms.append((category,))
            if len(each.levels) <= _PAIR_LEVELS:
                partners.append(category)
        elif each.derived is not None:
            terms.append((Number(each.name, Variable(each.name)),))
    design = structs.replace(design, terms=(*trends, *terms), derived=derived, crossings=())
    return Additive(design, partners, trends)


def _is_of_use(each: Input, distinct: dict[str, Array]) -> bool:
    """Whether a derived column is worth a term. A marker of missing values always is.

    A season is only if the dates span more than its cycle and take steps shorter than it. Monthly
    dates, for example, say nothing about weekdays.
    """
    assert each.derived is not None
    part, source = each.derived
    if part == "missing":
        return True
    seen = set(each.levels or ()) & set(expression.LEVELS[part])
    steps = np.diff(distinct.get(source, []))
    cycle = expression.CYCLE_DAYS[part]
    return bool(len(seen) > 1 and steps.sum() >= _CYCLES * cycle and steps.min() < cycle)


def _knots(values: Array, counts: Array, most: int) -> tuple[float, ...]:
    """At most `most` knots for a column's curve.

    `values` are m distinct values in order. `counts` has shape (2, m): the rows below each value,
    and the rows up to it.

    The knots are spread mostly by rows and partly by distinct values, so a common value gets one
    knot. An outlier at an end gets no knot, so that it cannot tilt the line. If nearly all rows
    have one value, the few others share knots, or the curve would run through each of them.
    """
    uncommon = int(counts[1, -1] - np.max(counts[1] - counts[0]))
    most = min(most, 2 + uncommon // _ROWS_A_KNOT)
    shares = counts.mean(axis=0) / counts[1, -1]
    low, high = values[
        np.minimum(np.searchsorted(counts[1] / counts[1, -1], [0.01, 0.99]), len(values) - 1)
    ]
    if high > low:
        tame = (values >= low - 2 * (high - low)) & (values <= high + 2 * (high - low))
        values = values[tame]
        shares = shares[tame]
    if len(values) > most:
        places = 0.75 * shares + 0.25 * np.linspace(0, 1, len(values))
        at = np.interp(np.linspace(places[0], places[-1], most), places, np.arange(len(values)))
        values = values[np.unique(np.round(at).astype(int))]
    return tuple(values.tolist())
