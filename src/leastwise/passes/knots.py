"""Places the knots of a formula's splines, from the training rows alone."""

import numpy as np
from msgspec import structs

from leastwise.design.design import Design
from leastwise.design.parsing.formula import Atom
from leastwise.design.splines import Spline, smooth_spline
from leastwise.errors import DataError, counted
from leastwise.numerics.arrays import Array
from leastwise.passes.dataset import Dataset
from leastwise.passes.model_frame import ModelFrame
from leastwise.passes.quantiles import distinct_values, exact_quantiles

_MOST_KNOTS, _ROWS_A_KNOT = 20, 4


def training_rows(frame: ModelFrame, design: Design) -> Dataset:
    """With their gaps filled as the design fills them, and no matrix to speak of."""
    bare = structs.replace(design, terms=(), effects=None)
    return frame.dataset.subset(frame.training_segments).unsplit().encoded(bare)


def learn_splines(frame: ModelFrame, design: Design, atoms: list[Atom]) -> dict[Atom, Spline]:
    """One pass for all, and two or more for each natural spline, whose knots are exact."""
    if not atoms:
        return {}
    rows, splines = training_rows(frame, design), {}
    samples = distinct_values(rows, [atom.expression for atom in atoms])
    for atom, values in zip(atoms, samples, strict=True):
        name, size = frame.plan.name_of(atom), atom.spline or 0
        if len(values) <= (size or 2):
            raise DataError(
                f"{name} has only {counted(len(values), 'distinct value')} to train on, which are "
                "too few. Use the column as it is, or factor(...)."
            )
        if not size:
            count = min(len(values), _MOST_KNOTS, max(frame.training.rows // _ROWS_A_KNOT, 5))
            knots = np.quantile(values, np.linspace(0, 1, count))
            splines[atom] = smooth_spline(name, atom.expression, knots)
            continue
        knots = exact_quantiles(rows, atom.expression, values, np.linspace(0, 1, size + 1))
        knots = _apart(knots, values)
        splines[atom] = Spline(name, atom.expression, "natural", tuple(knots.tolist()))
    return splines


def _apart(knots: Array, values: Array) -> Array:
    """Knots that do not coincide, where many rows share one of the distinct `values`.

    An inner knot that falls on an end moves in by an eighth of the way to the next knot, as in R's
    ns. If some still coincide, the knots are the quantiles of the distinct values instead.
    """
    moved, inner = knots.copy(), knots[1:-1]
    between = inner[(knots[0] < inner) & (inner < knots[-1])]
    if len(between):
        moved[1:-1][inner == knots[0]] += (between[0] - knots[0]) / 8
        moved[1:-1][inner == knots[-1]] -= (knots[-1] - between[-1]) / 8
    if np.diff(moved).all():
        return moved
    return np.asarray(np.quantile(values, np.linspace(0, 1, len(knots))))
