"""The region where the rows lie, so that no sentence or figure rests on values far outside it.

To compare two products with all else the same, each row keeps its price and takes the other
product. If one product costs 2 and the other 900, that asks the model about prices that the product
never had. So each level gets a range of each number: its observed range, widened by as much again
at either end. An average *rests on* far combinations if clipping the numbers to those ranges moves
it by more than half the standard deviation of the predictions. All of this is judged on a sample.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.design.design import columns_of
from leastwise.design.encode import encode, with_effects
from leastwise.inference.questions.averages import Response, Rows
from leastwise.inference.questions.contribution import Varied
from leastwise.inference.questions.scanning import Scorable
from leastwise.numerics.arrays import Array
from leastwise.tables.cells.labels import crossed_labels, labels_in
from leastwise.tables.table import Block

_FEW_ROWS = 5  # a level with fewer shows too little of its range
_FEW_ROWS_REACH = 2.0  # standard deviations of the number, by which such a level's range is widened
_MATERIAL = 0.5  # standard deviations of the predictions
_BINS = 5
_SUSPECTS = 5
_DATE_STEPS = (365.0, 7.0, 1.0, 1 / 24)  # in days


class Grouping(NamedTuple):
    """The sample's rows by the levels of a category, or by ranges of a number."""

    name: str
    labels: list[str]
    codes: Array  # of each row, into `labels`

    def ranges(self, values: Array) -> tuple[Array, Array, Array]:
        """The least and the greatest of a number in each group, and the group's rows."""
        low = np.full(len(self.labels), np.inf)
        high = np.full(len(self.labels), -np.inf)
        np.minimum.at(low, self.codes, values)
        np.maximum.at(high, self.codes, values)
        return low, high, np.bincount(self.codes, minlength=len(self.labels))


class Support:
    """A sample of the rows, with the model's predictions for them."""

    def __init__(self, response: Response, sample: Scorable, columns: list[Varied]) -> None:
        self.sample = sample
        self._response = response
        self._design = response.fit.design
        self._columns = columns
        self._numbers = {c.name: sample.block.numbers(c.name) for c in columns if c.is_number}
        predictions = Rows(response, sample).predictions()
        self.predictions = predictions[np.isfinite(predictions).all(axis=1)]
        self._material = _MATERIAL * float(self.predictions.std(axis=0).max())

    @cached_property
    def _categories(self) -> list[Grouping]:
        """The model's own categories, and its absorbed effects."""
        block = self.sample.block
        effects = self._design.effects
        named = (c.name for c in self._columns if not c.is_number and not c.input.derived)
        found = {name: labels_in(block, name) for name in named}
        found |= {
            e.name: crossed_labels(block, e.columns) for e in (effects.each if effects else ())
        }
        return [Grouping(n, [*v.names, ""], v.codes % (len(v.names) + 1)) for n, v in found.items()]

    def step(self, column: Varied, low: float, high: float) -> float:
        """A round change in a number, well within its range, and within its range in most levels.

        It is a power of ten, and at least 1 for a column of whole numbers. For a date it is a year,
        a week, a day or an hour.
        """
        values = self._numbers[column.name]
        room = (high - low) / 8
        if column.input.form == "date":
            room *= 4  # so that two years of rows get a step of one year
        for grouping in self._categories:
            least, most, rows = grouping.ranges(values)
            widths = np.where(rows >= _FEW_ROWS, most - least, 0.0)[grouping.codes]
            if np.mean(widths > 0) > 0.5:
                room = min(room, float(np.quantile(widths[widths > 0], 0.1)))
        given = self.sample.given.numbers(column.name)
        whole = low % 1 == high % 1 == 0 and not (given % 1 > 0).any()
        step = 10.0 ** math.floor(math.log10(room)) if room > 0 else 1.0
        if column.input.form == "date":
            step = next((each for each in _DATE_STEPS if each <= room), _DATE_STEPS[-1])
        return max(step, 1.0) if whole else step

    def confounders(self, column: Varied, level: str) -> list[str]:
        """The numbers that make it extrapolation to give all rows this level, worst first."""
        has_level = column.places(self.sample.block, [level]) == 0
        clipped = {}
        for name, values in self._numbers.items() if has_level.any() else ():
            bounds = _widened(
                values[has_level].min(), values[has_level].max(), has_level.sum(), values
            )
            if name != column.source and ((within := np.clip(values, *bounds)) != values).any():
                clipped[name] = within
        if not clipped:
            return []
        block = column.held_at(self.sample.block, level)
        far = self._mean(block)
        if not self._moved(far, block.replacing(dict(clipped))) > self._material:
            return []
        suspects = sorted(clipped, key=lambda name: np.mean(clipped[name] == self._numbers[name]))
        moves = {
            n: self._moved(far, block.replacing({n: clipped[n]})) for n in suspects[:_SUSPECTS]
        }
        ranked = sorted(moves, key=lambda name: -moves[name])
        return [name for name in ranked if moves[name] >= moves[ranked[0]] / 2]

    def divider(self, column: Varied, ends: tuple[float, float]) -> Grouping | None:
        """The grouping, if any, whose groups lie too far apart in a number to share its curve."""
        values = self._numbers[column.name]
        block = self.sample.block
        partners = set().union(*(columns_of(term) for term, _ in column.spans)) - {column.name}
        binned = [_binned(n, self._numbers[n]) for n in sorted(partners) if n in self._numbers]
        worst = self._material
        found = None
        for end in ends:
            far = self._mean(column.held_at(block, end))
            for grouping in (*self._categories, *binned):
                within = np.clip(end, *_widened(*grouping.ranges(values), values))[grouping.codes]
                if np.mean(within != end) < 0.1:
                    continue
                if (moved := self._moved(far, block.replacing({column.name: within}))) > worst:
                    worst = moved
                    found = grouping
        return found

    def _mean(self, block: Block) -> Array:
        """The average prediction, over the rows that have a finite one."""
        x = with_effects(self._design, block, encode(self._design, block))[0]
        eta = self._response.fit.estimate.linear_predictor(x).reshape(block.size, -1)
        mean = self._response.at(eta, 0 * eta, self.sample.sides)[0]
        weights = self.sample.weights * np.isfinite(mean).all(axis=1)
        return np.asarray(weights @ np.where(weights[:, None] > 0, mean, 0.0) / weights.sum())

    def _moved(self, before: Array, block: Block) -> float:
        return float(np.abs(self._mean(block) - before).max())


def _widened(
    low: Array, high: Array, rows: Array | np.integer, values: Array
) -> tuple[Array, Array]:
    reach = high - low + (rows < _FEW_ROWS) * _FEW_ROWS_REACH * values.std()
    return low - reach, high + reach


def _binned(name: str, values: Array) -> Grouping:
    """A grouping by a number: by its values if they are few, or else by quantile bins."""
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) > _BINS:
        cuts = np.quantile(values, np.arange(1, _BINS) / _BINS)
        codes = np.unique(np.searchsorted(cuts, values), return_inverse=True)[1]
    ends = ((values[codes == at].min(), values[codes == at].max()) for at in range(codes.max() + 1))
    labels = [f"{a:.3g}" if a == b else f"{a:.3g} to {b:.3g}" for a, b in ends]
    return Grouping(name, labels, codes)
