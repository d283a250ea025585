"""The test of whether the training rows determine the prediction for a new row.

A row is *not estimable* if it breaks a linear relation that every training row keeps, since equally
good fits then predict it differently. A row is *separated* if the best fit takes its mean to an end
of the range, 0 or 1.
"""

from typing import NamedTuple

import numpy as np

from leastwise.design.design import Design
from leastwise.design.encode import with_effects
from leastwise.design.relations import broken
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.tables.table import Block

# The size of eta that stands for infinity. The mean is then within float64's rounding of its
# limit, and a row whose target contradicts that limit has a large but finite loss.
LIMIT_ETA = 36.0


class Judged(NamedTuple):
    """A block's model matrix, with the rows that are not estimable or are separated."""

    x: Matrix  # with any absorbed effects in its offset
    unscored: dict[str, Array]  # for each reason to give no prediction, a mask of its rows
    separated: dict[str, Array]  # for each column, a mask of the rows that it separates
    sides: Array  # -1 where the mean is fixed at 0, 1 where it is fixed at 1, and otherwise 0


def judge(design: Design, block: Block, x: Matrix) -> Judged:
    """The verdict on each row of a block, whose encoded terms are `x`."""
    x, unscored = with_effects(design, block, x)
    separated = broken(design.unbounded, x)
    sides = np.zeros(x.rows)
    if design.effects is not None and design.effects.dropped is not None:
        dropped = design.effects.dropped.outcome(block, x)
        sides = dropped.sides
        separated = dropped.causes
        unscored = _joined(dropped.unscored, unscored, sides == 0)
    elif design.separated is not None and design.separated.vanishing is not None:
        marked = design.separated.holds(x)
        sides[marked & (design.separated.vanishing.of(x) > 0)] = -1.0
        separated = _with_a_cause(separated, design.separated.vanishing.name, marked)
        unscored = {f"not estimable: {n}": mask & (sides == 0) for n, mask in separated.items()}
    if not design.relations:
        return Judged(x, unscored, separated, sides)
    inestimable = {f"not estimable: {n}": mask for n, mask in broken(design.relations, x).items()}
    return Judged(x, _joined(unscored, inestimable, sides == 0), separated, sides)


def _joined(first: dict[str, Array], more: dict[str, Array], among: Array) -> dict[str, Array]:
    """The union of two sets of masks, by reason. Those in `more` count only `among` some rows."""
    return first | {why: first.get(why, False) | (mask & among) for why, mask in more.items()}


def _with_a_cause(causes: dict[str, Array], otherwise: str, marked: Array) -> dict[str, Array]:
    """The masks of `causes` within the marked rows. A row with no cause gets `otherwise`."""
    found = {name: mask & marked for name, mask in causes.items()}
    unexplained = marked & ~np.any([np.zeros_like(marked), *found.values()], axis=0)
    return found | {otherwise: found.get(otherwise, False) | unexplained}
