"""The terms that the search starts from: a curve for each number, and each level of a category."""

from typing import NamedTuple

import numpy as np
from msgspec import structs

from leastwise.design import expression
from leastwise.design.design import Category, Design, Input, Number, Term
from leastwise.design.expression import Expression, Variable
from leastwise.design.splines import Spline
from leastwise.numerics.arrays import Array
from leastwise.passes.knots import distinct_values, rows_up_to, training_rows
from leastwise.passes.model_frame import ModelFrame

_MOST_KNOTS = 32
_KNOTS_IN_ALL = 440
_ROWS_A_KNOT = 5
_PAIR_KNOTS = 8
_FINER_PAIR_KNOTS = 10
MANY_ROWS = 4000  # from here up, pairs are finer, and more of them are tried
_PAIR_LEVELS = 50
_CYCLES = 1.5  # the cycles that the dates must span, for a season to be told from the trend


class Partner(NamedTuple):
    """A column that may have a part in interactions."""

    name: str
    main: Spline | Category
    factor: Spline | Category  # in a pair; a spline has some of the knots of `main`
    values: Array  # of a number, in rising order
    shares: Array  # of the rows, at each of the values or levels
    trend: Term | None = None


class Additive(NamedTuple):
    """The design without interactions, and what the later steps need to know of its columns."""

    design: Design
    partners: list[Partner]
    trends: list[Term]
    target_range: tuple[float, float]  # of a target that is a number


def fewer(count: int, most: int) -> Array:
    """The places of at most `most` among `count` knots, evenly spread from first to last."""
    return np.unique(np.round(np.linspace(0, count - 1, most)).astype(int))


def additive(frame: ModelFrame, design: Design) -> Additive:
    """The additive design on the columns of `design`. Placing the knots takes two passes."""
    numbers = [each for each in design.inputs if each.name in frame.plan.predictors]
    numbers = [e for e in numbers if e.levels is None and e.name not in design.offset_inputs]
    nodes: list[Expression] = [Variable(each.name) for each in numbers]
    rows = training_rows(frame, design)
    targets = [] if design.target.classes else [design.target.expression]
    values = distinct_values(rows, nodes + targets) if nodes or targets else []
    least, greatest = values.pop()[[0, -1]] if targets else (0.0, 0.0)
    counts = rows_up_to(rows, nodes, values) if nodes else []
    most = int(
        np.clip(min(_KNOTS_IN_ALL / max(len(nodes), 1), frame.training.rows**0.5), 5, _MOST_KNOTS)
    )
    in_a_pair = _PAIR_KNOTS if frame.training.rows < MANY_ROWS else _FINER_PAIR_KNOTS
    terms = list[Term]()
    partners = list[Partner]()
    trends = list[Term]()
    for each, node, points, count in zip(numbers, nodes, values, counts, strict=True):
        if len(points) < 2:
            continue
        trend = (Number(each.name, node),) if each.is_time else None
        trends += [trend] if trend else []
        name = f"curve({each.name})"
        curve = Spline(name, node, "broken", _knots(points, count, most), line=not trend)
        terms.append((curve,))
        pair_knots = tuple(curve.knots[at] for at in fewer(len(curve.knots), in_a_pair))
        factor = Spline(name, node, "broken", pair_knots, line=False)
        shares = np.diff(count[1], prepend=0) / count[1, -1]
        partners.append(Partner(each.name, curve, factor, points, shares, trend))
    distinct = {each.name: points for each, points in zip(numbers, values, strict=True)}
    derived = tuple(each for each in design.derived if _is_of_use(each, distinct))
    for each in (*design.inputs, *derived):
        if each.levels is not None and len(each.levels) > 1:
            category = Category(each.name, each.levels)
            terms.append((category,))
            if len(each.levels) <= _PAIR_LEVELS:
                partners.append(Partner(each.name, category, category, np.zeros(0), _shares(each)))
        elif each.derived is not None:
            terms.append((Number(each.name, Variable(each.name)),))
    design = structs.replace(design, terms=(*trends, *terms), derived=derived, crossings=())
    return Additive(design, partners, trends, (float(least), float(greatest)))


def _shares(category: Input) -> Array:
    """Each level's share of the rows, which is taken as even where it is not known."""
    count = len(category.levels or ())
    return np.array(category.shares or [1 / count] * count)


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
