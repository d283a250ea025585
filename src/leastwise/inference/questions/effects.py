"""A column's average effects, and the amounts that its sentence states.

Each kind of effect first gives its `totals` over a batch of rows, and is then `finished` from the
averages of those over all the rows.
"""

from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.design.derivatives import term_derivatives
from leastwise.design.design import Category, Number, columns_of, is_plain
from leastwise.design.screen import ready
from leastwise.inference.questions.answers import Claim, Effect
from leastwise.inference.questions.averages import Average, Rows, Setting, Total, Varying
from leastwise.inference.questions.contribution import ANY_OTHER, Contribution, Varied, spans_of
from leastwise.inference.questions.repeats import is_absorbed, is_guarded
from leastwise.inference.results.errors import is_transformed
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array, finite
from leastwise.tables.table import Block

_LEAST_SHARE = 0.5  # a level is ranked only if this share of the rows can take it
_OPPOSED = 0.2  # the changes against the average's sign count from this share of those with it


class Source:
    """One of the table's columns, with all the terms and offsets that move with it."""

    def __init__(self, fit: Fit, varied: list[Varied]) -> None:
        self.fit = fit
        self.varied = varied
        self.name = varied[0].source
        design = fit.design
        names = {self.name, *(each.name for each in varied)}
        offsets = (each for each in design.offsets if names & columns_of((each,)))
        self.part = Contribution.of(design, spans_of(varied), offsets)
        self.guarded = is_guarded(design, self.part)

    def varying(self, rows: Rows) -> Varying:
        """A view of these rows that is ready to have the column changed."""
        return Varying(rows, self.part, self.guarded)

    def has_value(self, rows: Rows) -> Array:
        """A mask of the rows in which the column, a number, is not a filled gap."""
        return np.asarray(~np.isnan(rows.found.given.numbers(self.name)))

    def given(self, rows: Rows, values: Array) -> Block:
        """The rows with these numbers in the column, derived and filled as prediction does."""
        derived = tuple(each.input for each in self.varied if each.input.derived)
        design = self.fit.design
        block = rows.found.block.replacing({self.name: values})
        gaps = {self.name: np.isnan(values)}
        return ready(replace(design, derived=derived), block, gaps, design.fills)

    def coefficients(self, weight: float) -> list[Average] | None:
        """The effects of a column that enters a linear model by itself, which are its coefficients.

        They need no rows. The result is None for any other column.
        """
        fit = self.fit
        [(term, span), *others] = spans_of(self.varied)
        if others or len(term) > 1 or self.part.design.offsets or self.guarded:
            return None
        if not fit.family.link.additive or is_transformed(fit) or fit.predictor.limits:
            return None
        has_reference = isinstance(term[0], Category) and term[0].column in fit.design.references
        if not is_plain(term) and not has_reference:
            return None
        first = int(fit.design.intercept)
        terms = fit.result.terms[first + span.start : first + span.stop]
        figures = np.array([[[t.coef], [t.stderr], [t.ci_low], [t.ci_high]] for t in terms], float)
        return [Average(value, stderr, low, high, weight) for value, stderr, low, high in figures]

    def effects(self, names: list[str], averages: list[Average]) -> list[Effect]:
        """An effect for each name, class by class."""
        prefixes = [f"{each}: " for each in self.fit.result.classes or ()] or [""]
        return [
            Effect(f"{prefix}{name}", *(finite(figure[at]) for figure in self._known(average)[:4]))
            for at, prefix in enumerate(prefixes)
            for name, average in zip(names, averages, strict=True)
        ]

    def claim(
        self,
        kind: Literal["step", "pair", "gap", "as-is"],
        column: str,
        average: Average,
        weight: float,
        place: int | None = None,
    ) -> list[Claim]:
        """The claim that an average makes, in a list that is empty if the average is not finite.

        It is about the class at `place` or, by default, the class whose probability moves most.
        """
        value, _, low, high, weight_averaged = self._known(average)
        if not np.isfinite(value).all():
            return []
        at = int(np.argmax(np.abs(value))) if place is None else place
        figures = float(value[at]), finite(low[at]), finite(high[at])
        classes = self.fit.result.classes
        share = min(round(weight_averaged / weight, 9), 1.0)
        return [Claim(kind, column, *figures, share, classes[at] if classes else None)]

    def _known(self, average: Average) -> Average:
        """The average, without errors if it compares absorbed effects, since those have none."""
        if not is_absorbed(self.fit.design, self.name):
            return average
        return Average.without_errors(average.value, average.weight)


class Finished(NamedTuple):
    """The results of one kind of effect."""

    effects: list[Effect]
    claims: list[Claim]


class Slope:
    """A number's average slope, and the average change when a step is added to it."""

    def __init__(self, source: Source, column: Varied, step: float) -> None:
        self.source = source
        self.column = column
        self.step = step
        name = column.name
        offsets = source.part.design.offsets
        spans = [(each, at) for term, at in column.spans for each in term_derivatives(term, name)]
        moved = (each[-1] for offset in offsets for each in term_derivatives((offset,), name))
        numbers = (each for each in moved if isinstance(each, Number))
        self._derivatives = Contribution.of(source.fit.design, spans, numbers)
        self._listed = source.coefficients(1.0) is not None and name not in source.fit.design.fills

    def totals(self, rows: Rows) -> list[Total]:
        """The total change under a step, then the total slope if the terms have a derivative."""
        if self._listed:
            return []
        varying = self.source.varying(rows)
        among = self.source.has_value(rows)
        stepped = self._stepped(varying)
        change = varying.difference(stepped, varying.unchanged, among)
        if not len(self._derivatives.places):
            return [change]
        return [change, rows.slope(self._derivatives, among & stepped.estimable)]

    def _stepped(self, varying: Varying) -> Setting:
        values = varying.rows.found.block.numbers(self.column.name) + self.step
        return varying.setting(self.source.given(varying.rows, values))

    def with_turn(self, claim: Claim, rows: Rows) -> Claim:
        """The claim about a step, which says so if its average hides changes of both signs."""
        if self._listed:
            return claim
        varying = self.source.varying(rows)
        stepped = self._stepped(varying)
        classes = self.source.fit.result.classes
        changes = stepped.mean - varying.unchanged.mean
        used = stepped.scored & varying.unchanged.scored & self.source.has_value(rows)
        change = changes[used, classes.index(claim.of_class) if classes else 0]
        weights = rows.found.weights[used]
        up = weights @ np.maximum(change, 0)
        down = weights @ np.maximum(-change, 0)
        if min(up, down) <= _OPPOSED * max(up, down):
            return claim
        rises, falls = (float(weights @ (sign * change > 0) / weights.sum()) for sign in (1, -1))
        return replace(claim, rises_and_falls=(rises, falls))

    def finished(self, averages: list[Average], weight: float) -> Finished:
        """The slope of each class, with its change."""
        if self._listed:
            [slope] = self.source.coefficients(weight) or []
            value, stderr, low, high = (self.step * each for each in slope[:4])
            averages = [Average(value, stderr, low, high, weight), slope]
        change, *slopes = averages
        effects = self.source.effects([self.column.name] * len(slopes), slopes)
        return Finished(
            [replace(e, change=finite(v)) for e, v in zip(effects, change.value, strict=False)],
            self.source.claim("step", self.column.name, change, weight),
        )


class Gap:
    """The average change when a number that the rows have goes missing."""

    def __init__(self, source: Source, column: Varied) -> None:
        self.source = source
        self.column = column

    def totals(self, rows: Rows) -> list[Total]:
        """The total change, over the rows that have a value."""
        varying = self.source.varying(rows)
        block = rows.found.block
        emptied = varying.setting(self.source.given(rows, np.full(block.size, np.nan)))
        return [varying.difference(emptied, varying.unchanged, self.source.has_value(rows))]

    def finished(self, averages: list[Average], weight: float) -> Finished:
        """The effect of the value going missing, and its claim."""
        return Finished(
            self.source.effects([self.column.name], averages),
            self.source.claim("gap", self.source.name, averages[0], weight),
        )


class Levels:
    """The difference of each level from the first, for a category or a number with two values."""

    def __init__(self, source: Source, column: Varied, levels: list[str]) -> None:
        self.source = source
        self.column = column
        self.levels = levels
        unit_step = not column.is_number or levels == ["0", "1"]
        self._listed = unit_step and source.coefficients(1.0) is not None
        self._ranks_apart = source.guarded and len(levels) > 2

    def totals(self, rows: Rows) -> list[Total]:
        """The total difference of each level from the first.

        If not every row can take every level, those totals are over different rows, and may be over
        none. They are then followed by each level's difference from the rows as they are, by which
        the levels are ranked.
        """
        if self._listed:
            return []
        varying = self.source.varying(rows)
        block = rows.found.block
        first = varying.setting(self.column.held_at(block, self.levels[0]))
        unchanged = [varying.unchanged] if self._ranks_apart else []
        against_first = []
        against_unchanged = [varying.difference(first, each) for each in unchanged]
        for level in self.levels[1:]:
            setting = varying.setting(self.column.held_at(block, level))
            against_first.append(varying.difference(setting, first))
            against_unchanged += [varying.difference(setting, each) for each in unchanged]
        return against_first + against_unchanged

    def finished(self, averages: list[Average], weight: float) -> Finished:
        """The effects, and the claim about the highest and the lowest level."""
        if self._listed:
            averages = self.source.coefficients(weight) or []
        name = self.column.name
        count = len(self.levels) - 1
        is_flag = self.column.is_number and self.levels[0] != ANY_OTHER
        names = [name] if is_flag else [f"{name}[{v}]" for v in self.levels[1:]]
        effects = self.source.effects(names, averages[:count])
        if count == 1:
            claims = self.source.claim("pair", name, averages[0], weight)
            return Finished(effects, self._between(claims, 1, 0))
        if not count:
            return Finished(effects, [])
        scores = np.array([each.value for each in averages[count:] or averages])
        shares = np.array([each.weight / weight for each in averages[count:] or averages])
        scores[shares < _LEAST_SHARE] = np.nan
        if not self._ranks_apart:
            scores = np.vstack([np.zeros(scores.shape[1]), scores])
        if (ranked := int(np.isfinite(scores[:, 0]).sum())) < 2:
            return Finished(effects, [])
        spans = np.nanmax(scores, axis=0) - np.nanmin(scores, axis=0)
        at = int(np.argmax(spans))
        apart = Average.without_errors(spans, weight)
        claims = self.source.claim("pair", name, apart, weight, at)
        if ranked < len(self.levels):
            claims = [replace(each, compared=ranked) for each in claims]
        ends = int(np.nanargmax(scores[:, at])), int(np.nanargmin(scores[:, at]))
        return Finished(effects, self._between(claims, *ends))

    def _between(self, claims: list[Claim], high: int, low: int) -> list[Claim]:
        return [replace(each, high=self.levels[high], low=self.levels[low]) for each in claims]

    @property
    def ranks_only(self) -> bool:
        """Whether the claim has found its two levels, but still has to be measured for them."""
        return self._ranks_apart
