"""The reference grid of a model: every combination of levels, with each number at its mean.

An adjusted mean is the prediction averaged over that grid (Searle, Speed and Milliken, 1980). The
grid is never made whole, since each term's average needs only its own columns.
"""

import math

import numpy as np

from leastwise import limits
from leastwise.design.design import Term, columns_of, is_plain, part_of, width_of
from leastwise.design.encode import encode
from leastwise.errors import UsageError, did_you_mean, listing, quoted
from leastwise.inference.questions.contribution import ANY_OTHER, varied_by_source
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.tables.buffers import from_strings
from leastwise.tables.cells import numerals
from leastwise.tables.table import NUMERIC_FORMS, Block, Column, Labels


class Grid:
    """The `levels` of each category and of each number with two values, and the numbers `held`."""

    def __init__(self, fit: Fit) -> None:
        self._design = design = fit.design
        self.levels: dict[str, list[str]] = {}
        self.held: dict[str, float] = {}
        means, pairs = _numbers(fit)
        for column in (each for varied in varied_by_source(design).values() for each in varied):
            name = column.name
            if column.is_gap_mark:
                self.held[name] = 0.0
            elif name in pairs:
                self.levels[name] = pairs[name]
            elif column.is_number:
                self.held[name] = _mean_of(name, means)
            else:
                levels = list(column.input.levels or column.levels(design))
                is_numeric = all(map(numerals.is_plain, levels)) and levels == sorted(levels)
                self.levels[name] = sorted(levels, key=float) if is_numeric else levels
        for name in columns_of(design.offsets).difference(self.levels, self.held):
            self.held[name] = _mean_of(name, means)

    def find(self, wanted: str) -> str:
        """The column with levels that a user means, which may be derived from the one named."""
        columns = self._design.columns
        derived = [n for n in self.levels if (columns[n].derived or ("", ""))[1] == wanted]
        alike = [name for name in self.levels if name.casefold() == wanted.casefold()]
        bare = (
            wanted.partition("(")[2].removesuffix(")")
            if wanted.startswith(("C(", "factor("))
            else ""
        )
        for found in ([wanted], [bare], derived, alike):
            if len(found) == 1 and found[0] in self.levels:
                return found[0]
        if wanted in self.held:
            raise UsageError(
                f"{quoted(wanted)} is a number in this model, and means are for the levels of a "
                f"category. Fit it as C({wanted}), or predict at the values that you want."
            )
        choices = listing(list(self.levels)) or "none"
        raise UsageError(
            f"The model has no category {quoted(wanted)} among its terms."
            f"{did_you_mean(wanted, self.levels)} Its categories are {choices}."
        )

    def rows(self, kept: list[str]) -> tuple[Array, Array]:
        """The model matrix and the offset for each combination of some columns' levels.

        They are averaged over all other levels. The last column varies fastest.
        """
        design = self._design
        shape = [len(self.levels[name]) for name in kept]
        x = np.empty((*shape, design.width))
        for term, span in design.spans:
            x[..., span] = self._averaged(term, kept)
        offsets = (self._averaged((each,), kept)[..., 0] for each in design.offsets)
        return x.reshape(-1, design.width), np.ravel(sum(offsets, np.zeros(shape)))

    def _averaged(self, term: Term, kept: list[str]) -> Array:
        """A term's columns, with an axis for each kept column, of length 1 if the term lacks it."""
        own = columns_of(term)
        others = sorted(own.difference(kept, self.held))
        shape = [len(self.levels[name]) if name in own else 1 for name in kept + others]
        size = math.prod(shape)
        limits.GRID_CELLS.check(size * width_of(term), "The model")
        codes = np.indices(shape).reshape(len(shape), -1)
        columns = {
            name: self._column(name, at) for name, at in zip(kept + others, codes, strict=True)
        }
        columns |= {name: np.full(size, value) for name, value in self.held.items() if name in own}
        x = encode(part_of(self._design, [term]), Block(size, columns)).dense()
        return np.asarray(x.reshape(*shape[: len(kept)], -1, x.shape[1]).mean(axis=-2))

    def _column(self, name: str, codes: Array) -> Column:
        levels = self.levels[name]
        if self._design.columns[name].form in NUMERIC_FORMS and ANY_OTHER not in levels:
            if all(map(numerals.is_plain, levels)):
                return np.asarray(np.array(levels, float)[codes])
        return Labels(codes.astype(np.int32), from_strings(levels))


def _numbers(fit: Fit) -> tuple[dict[str, float], dict[str, list[str]]]:
    """The mean of each number that has one saved, and both values of each that has just two.

    A variance is (mean - low) (high - mean) only if every value is one of those ends.
    """
    design = fit.design
    if fit.centres is None or fit.ranges is None:
        return {}, {}
    means = {}
    pairs = {}
    ends = dict(
        zip(design.numeric_inputs, zip(fit.ranges.low, fit.ranges.high, strict=True), strict=True)
    )
    for term, span in design.spans:
        [name, *_] = columns_of(term)
        if is_plain(term) and name in ends and design.columns[name].is_number:
            low, high = ends[name]
            mean = means[name] = float(fit.centres.mean[span.start])
            most = (mean - low) * (high - mean)
            if most > 0 and math.isclose(fit.centres.spread[span.start] ** 2, most, rel_tol=1e-9):
                pairs[name] = [f"{low:.15g}", f"{high:.15g}"]
    return means | (fit.centres.numbers or {}), pairs


def _mean_of(name: str, means: dict[str, float]) -> float:
    if name not in means:
        raise UsageError(
            f"Adjusted means hold {name} at its mean, which this model did not save. Fit it "
            "again, to all its rows at once."
        )
    return means[name]
