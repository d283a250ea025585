"""A formula's expressions as text, as `design.expression.evaluate` computes them."""

from abc import ABC, abstractmethod

import numpy as np
from msgspec.structs import replace

from leastwise.design import expression
from leastwise.design.design import Input
from leastwise.design.expression import (
    COMPARISONS,
    Arithmetic,
    Call,
    Constant,
    Expression,
    HasLevel,
    Variable,
    against_constant,
    is_measured,
    numbers_in,
)
from leastwise.inference.results.record import Fit
from leastwise.present.arithmetic.language import Language, literal


def as_float32(value: float) -> float:
    """The nearest float32, or the value itself if it is too large for one."""
    return float(np.float32(value)) if abs(value) < 3e38 else value


class Expressions(ABC):
    """The text for the expressions of one model. A subclass says how its columns are read."""

    def __init__(self, fit: Fit, language: Language) -> None:
        self.language = language
        self.inputs = fit.design.columns

    @abstractmethod
    def number(self, source: Input, on_clock: bool) -> str:
        """A number or a date, with its fill or null for a gap. Times are in UTC, or `on_clock`."""

    @abstractmethod
    def label(self, source: Input) -> str:
        """A category as text."""

    @abstractmethod
    def spellings(self, source: Input) -> dict[str, str]:
        """The level that each text from `label` stands for."""

    @abstractmethod
    def gap_words(self, source: Input) -> list[str]:
        """The texts from `label` that stand for a missing value."""

    @abstractmethod
    def date_part(self, name: str, clock: str) -> str:
        """A part of a date, such as its month, as the whole number of `expression.date_part`."""

    @abstractmethod
    def as_label(self, number: str) -> str:
        """A whole number as text, which is empty for null."""

    @abstractmethod
    def was_single(self, sources: list[Input]) -> str | None:
        """The condition that these columns count as float32; None if they cannot."""

    def value(self, node: Expression, predictor: str = "") -> str:
        """An expression's finite value, or null.

        For the inverse of a target's transform, `predictor` is the text of its one variable.
        """
        text = self._expression(node, predictor)
        if isinstance(node, Variable):
            return text
        return self.language.shared(self.language.finite(text))

    def level(self, source: Input) -> tuple[str, dict[str, str]]:
        """A category as text, and the level that each text stands for."""
        if source.derived is None:
            return self.label(source), self.spellings(source)
        part = source.derived[0]
        origin = replace(self.inputs[source.derived[1]], fill=None)
        gaps = {} if source.fill is None else {"": str(source.fill)}
        if source.cuts:
            bands = expression.band_names(source.cuts)
            known_bands = {band: band for band in bands if band in (source.levels or ())}
            return self._band(origin, source.cuts), known_bands | gaps
        number = self.date_part(part, self._column(origin, on_clock=True))
        names = enumerate(expression.LEVELS.get(part, ()), expression.first_number(part))
        known = source.levels or ()
        spelt = {str(n): name for n, name in names if name in known} or {n: n for n in known}
        return self.as_label(number), spelt | gaps

    def _band(self, origin: Input, cuts: tuple[float, ...]) -> str:
        """The name of the band of cut() that a number lies in, which is empty for null."""
        language = self.language
        *lower, last = map(language.string, expression.band_names(cuts))
        within = (f"{self._compared(Variable(origin.name), '<=', cut)} > 0" for cut in cuts)
        band = language.case(zip(within, lower, strict=True), last)
        known = language.known(self._column(origin))
        return language.shared(language.case([(known, band)], language.string("")))

    def _column(self, source: Input, on_clock: bool = False) -> str:
        if source.derived is None:
            return self.number(source, on_clock)
        value = self._column(replace(self.inputs[source.derived[1]], fill=None))
        return self.language.case([(self.language.known(value), "0e0")], "1e0")

    def _on_clock(self, node: Expression) -> str:
        if isinstance(node, Variable):
            return self._column(self.inputs[node.name], on_clock=True)
        return self._expression(node, "")

    def _expression(self, node: Expression, predictor: str) -> str:
        language = self.language
        if isinstance(node, Constant):
            return literal(node.value)
        if isinstance(node, Variable):
            return language.shared(predictor) if predictor else self._column(self.inputs[node.name])
        if isinstance(node, HasLevel):
            return language.shared(self._has_level(node))
        if isinstance(node, Call):
            if node.function in expression.DATE_PARTS:
                return f"(1e0 * {self.date_part(node.function, self._on_clock(node.argument))})"
            argument = self._expression(node.argument, predictor)
            return language.shared(language.function(node.function, argument))
        if not predictor and (compared := against_constant(node)):
            return language.shared(self._compared(*compared))
        return language.shared(self._arithmetic(node, predictor))

    def _arithmetic(self, node: Arithmetic, predictor: str) -> str:
        left, right = (self._expression(each, predictor) for each in (node.left, node.right))
        if node.operator in (*COMPARISONS, "&", "|"):
            return self.language.truth(node.operator, left, right)
        if node.operator == "^":
            return self.language.power(left, right)
        if node.operator in "*/":
            left = self.language.factor(left)
            right = self.language.factor(right)
            return self.language.product(left, node.operator, right)
        return f"({left} {node.operator} {right})"

    def _compared(self, node: Expression, symbol: str, constant: float) -> str:
        """A comparison with a constant, as 1 or 0.

        For float32 columns, a value counts as equal to the constant if both round to one float32.
        """
        language = self.language
        if not np.isfinite(constant):
            return language.null
        value = language.shared(self._on_clock(node))
        single = self.was_single([self.inputs[name] for name in numbers_in(node)])
        is_exact = isinstance(node, Variable) and as_float32(constant) == constant
        if single and is_measured(node) and not is_exact and abs(constant) < 3e38:
            nearest = np.float32(constant)
            ends = (np.nextafter(nearest, np.float32(end)) for end in (-np.inf, np.inf))
            low, high = (literal((float(nearest) + float(end)) / 2) for end in ends)
            near = language.both(single, language.both(f"{value} > {low}", f"{value} < {high}"))
            value = language.case([(near, literal(constant))], value)
        return language.truth(symbol, value, literal(constant))

    def _has_level(self, node: HasLevel) -> str:
        language = self.language
        source = replace(self.inputs[node.column], levels=(node.level,))
        spelt: dict[str, str | None] = dict.fromkeys(self.gap_words(source))
        spelt |= self.spellings(source)
        words: dict[str, list[str]] = {}
        for word, level in spelt.items():
            value = language.null if level is None else literal(level == node.level)
            words.setdefault(value, []).append(language.string(word))
        text = f"COALESCE({self.label(source)}, {language.string('')})"
        return language.case(((language.among(text, each), v) for v, each in words.items()), "0e0")
