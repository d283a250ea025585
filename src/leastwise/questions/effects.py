"""A column's average effects: its slope, or each level's difference from the reference."""

import numpy as np

from leastwise.design.derivatives import term_derivatives
from leastwise.design.design import Category, Number, is_plain
from leastwise.inference.coefficients import COVERAGE
from leastwise.numerics.arrays import finite
from leastwise.numerics.distributions import critical_value
from leastwise.questions.answers import Effect
from leastwise.questions.averages import Rows, Total
from leastwise.questions.contribution import Contribution, Varied
from leastwise.questions.wald import Coefficients
from leastwise.results.errors import is_transformed


class Effects:
    """Those of one column, as `totals` over rows and then `finished`."""

    def __init__(self, known: Coefficients, column: Varied) -> None:
        self._fit, self._column, design = known.fit, column, known.fit.design
        self._reach = critical_value(COVERAGE, known.df)
        self._part = column.contribution(design)
        self._levels = [] if column.is_number else column.levels(design)
        self._listed = self._are_coefficients()
        if column.is_number:
            self._part = self._derivatives()

    def _are_coefficients(self) -> bool:
        """As for a column that stands alone in a linear model, which needs no rows."""
        fit, [(term, _), *others] = self._fit, self._column.spans
        if others or len(term) > 1 or self._part.design.offsets:
            return False
        alone = is_plain(term) or (
            isinstance(term[0], Category) and term[0].column in fit.design.references
        )
        return (
            alone and fit.family.link.additive and not (is_transformed(fit) or fit.predictor.limits)
        )

    def _derivatives(self) -> Contribution:
        name, own = self._column.name, self._part.design
        spans = [
            (each, at) for term, at in self._column.spans for each in term_derivatives(term, name)
        ]
        offsets = (each[-1] for offset in own.offsets for each in term_derivatives((offset,), name))
        numbers = (each for each in offsets if isinstance(each, Number))
        return Contribution.of(self._fit.design, spans, numbers)

    def totals(self, rows: Rows) -> list[Total]:
        """One for each effect that needs the rows."""
        if self._listed or not len(self._part.places):  # a number may act in steps alone
            return []
        if self._column.is_number:
            return [rows.slope(self._part)]
        settings = (self._column.held_at(rows.block, level) for level in self._levels)
        reference, *others = rows.predictions(self._part, settings)
        return [each - reference for each in others]

    def finished(self, totals: list[Total], rows: int) -> list[Effect]:
        """From the `totals` of all the rows."""
        if self._listed:
            span, first = self._column.spans[0][1], int(self._fit.design.intercept)
            terms = self._fit.result.terms[first + span.start : first + span.stop]
            return [Effect(t.name, t.coef, t.stderr, t.ci_low, t.ci_high) for t in terms]
        name, classes = self._column.name, self._fit.result.classes
        whole = self._column.is_number or self._column.is_gap_mark
        names = [name] if whole else [f"{name}[{level}]" for level in self._levels[1:]]
        found = [self._averages(total, rows) for total in totals]
        return [
            Effect(f"{prefix}{name}", *own[at])
            for at, prefix in enumerate([f"{each}: " for each in classes] if classes else [""])
            for name, own in zip(names, found, strict=False)
        ]

    def _averages(self, total: Total, rows: int) -> list[list[float | None]]:
        effect, stderr = total.mean(self._fit, rows)
        left_out, loose = np.where(total.doubts != 0, np.nan, 0.0)
        effect, stderr = effect + left_out, stderr + left_out + loose
        table = [effect, stderr, effect - self._reach * stderr, effect + self._reach * stderr]
        return [list(map(finite, each)) for each in zip(*table, strict=True)]
