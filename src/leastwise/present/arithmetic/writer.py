"""A model's prediction as one expression, in any `Language`.

The expression is null wherever `predict` gives nothing. A row that training found separated gets
the limit of its mean, 0 or 1, by the rule of `design.estimability`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise import limits
from leastwise.design.coding import find_level
from leastwise.design.design import (
    OTHER,
    Category,
    Crossing,
    Number,
    RandomEffects,
    Separated,
    Term,
    columns_of_factor,
    undoing,
    width_of,
)
from leastwise.design.effects import MARKED, Combination, Effect, Effects
from leastwise.design.expression import PREDICTOR
from leastwise.design.relations import Relation
from leastwise.design.splines import Spline
from leastwise.errors import UsageError
from leastwise.families.classes import ClassLink
from leastwise.families.links import Link
from leastwise.fitting.estimate import LinearPredictor
from leastwise.inference.results.record import Fit
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.present.arithmetic.expressions import Expressions
from leastwise.present.arithmetic.language import Language, literal
from leastwise.tables.cells.labels import JOINT

# Databases refuse deep expressions, and a flat sum is as deep as it is long.
_TERMS_A_GROUP = 30


class Pulls(NamedTuple):
    """Expressions for how strongly each cause takes a row's mean to 0, and to 1."""

    down: list[str]
    up: list[str]
    reaches_one: bool


class Writer:
    """The writer of one model's arithmetic in one language. Its methods return text."""

    def __init__(self, fit: Fit, values: Expressions) -> None:
        self.fit = fit
        self.language = values.language
        self.inputs = fit.design.columns
        self.values = values
        # The columns of a curve that is in a product are computed once, for all that use them.
        products = (term for term in fit.design.terms if len(term) > 1)
        self.crossed_curves = [f for term in products for f in term if isinstance(f, Spline)]

    def prediction(self, probability_of: object) -> str:
        """The predicted mean or class, or the probability of the class `probability_of`."""
        target = self.fit.design.target
        predictor = self.fit.estimate.predictor
        link = self.fit.family.link
        if target.classes and isinstance(link, ClassLink):
            etas = self.equations(predictor)
            if probability_of is None:
                return likeliest(link.scores_in(self.language, etas), target.classes, self.language)
            wanted = target.classes.index(find_level(probability_of, target.classes, target.name))
            return link.probability_in(self.language, etas, wanted)
        if probability_of is not None:
            raise UsageError(option("probability_of") + " is for a model of several classes.")
        undo = undoing(target)
        if (pulls := self.pulls()) is None:
            mean = link.mean_in(self.language, self.eta(predictor), undo != PREDICTOR)
        else:
            eta = total(self.summands(predictor))
            mean = mean_or_limit(link, eta, total(["0e0", *self.guards()]), pulls, self.language)
        return self.language.double(mean) if undo == PREDICTOR else self.values.value(undo, mean)

    def equations(self, predictor: LinearPredictor) -> list[str]:
        """The linear predictor of each equation. Where all have the same slopes, one sum serves."""
        anchors = np.ravel(predictor.anchor).tolist()
        each = [
            LinearPredictor(predictor.shift, coef, anchor)
            for anchor, coef in zip(anchors, predictor.coef.T, strict=True)
        ]
        if len(each) == 1 or np.any(predictor.coef != predictor.coef[:, :1]):
            return list(map(self.eta, each))
        first = self.language.shared(self.eta(each[0]))
        return [first, *(f"({first} + {literal(anchor - anchors[0])})" for anchor in anchors[1:])]

    def eta(self, predictor: LinearPredictor) -> str:
        """The linear predictor, which is null for a row that gets no prediction."""
        return total([*self.summands(predictor), *self.guards()])

    def summands(self, predictor: LinearPredictor) -> list[str]:
        """The terms, offsets and effects. A missing value or an unseen level makes one null."""
        design = self.fit.design
        terms = self.terms(predictor) if predictor.limits is None else self.limited(predictor)
        pieces = [*terms, *map(self.power, design.offsets)]
        used = {name for term in design.terms for f in term for name in columns_of_factor(f)}
        for unused in (each for each in design.categories if each.name not in used):
            pieces.append(
                self.by_level(Category(unused.name, ()), np.zeros((0, 1)), lambda _: "0e0")
            )
        pieces += map(self.guard, design.crossings)
        pieces += map(self.random_part, design.random)
        if (effects := design.effects) is None:
            return pieces
        assert effects.values is not None
        count = sum(effects.sizes) + (len(effects.dropped.steps) if effects.dropped else 0)
        limits.LEVELS.check(count, "For SQL, the model", "Score it with predict.")
        return pieces + self.by_any_level(effects, effects.values)

    def random_part(self, random: RandomEffects) -> str:
        """What a group's random effects add: any lift for a new level, and null for a gap."""
        assert random.values is not None
        limits.LEVELS.check(random.values.size, "For SQL, the model", "Score it with predict.")
        language = self.language
        pieces = []
        for name in random.group.columns:
            source = self.inputs[name]
            text = f"COALESCE({self.values.label(source)}, {language.string('')})"
            gaps = list(map(language.string, dict.fromkeys(["", *self.values.gap_words(source)])))
            pieces.append(language.case([(language.among(text, gaps), language.null)], "0e0"))
        columns = [
            self.term(term, unit.tolist(), [0.0] * len(unit)) if term else "1e0"
            for term in random.terms
            for unit in np.eye(width_of(term))
        ]
        for column, values in zip(columns, random.values.T, strict=True):
            [lookup] = self.by_effect((random.group,), values)
            pieces.append(f"COALESCE({lookup}, 0e0) * ({column})")
        if random.lift:
            assert random.root is not None
            sums = (
                total(
                    [f"({column}) * {literal(w)}" for column, w in zip(columns, each, strict=True)]
                )
                for each in random.root.T.tolist()
            )
            variance = total([f"({each}) * ({each})" for each in sums])
            is_new = f"COALESCE(0e0 * {lookup}, 1e0)"
            pieces.append(f"{is_new} * ({variance}) * {literal(random.lift)}")
        return total(pieces)

    def guards(self) -> list[str]:
        """Summands that are 0, or null for a row whose linear predictor is not estimable."""
        design = self.fit.design
        marks = [(self.relation(each), each.tolerance) for each in design.relations]
        if design.separated is not None:
            marks.append((self.mark(design.separated), design.separated.tolerance))
        if (effects := design.effects) is not None:
            if effects.links is not None:
                marks.append((total(self.by_effect(effects.each, effects.links)), MARKED))
            for each in () if effects.dropped else effects.separated:
                marks.append((self.combination(effects, each), MARKED))
        return [self.language.case([(f"abs({m}) <= {literal(most)}", "0e0")]) for m, most in marks]

    def pulls(self) -> Pulls | None:
        """The causes that take a row's mean to 0 or 1. None if no separated row is predicted."""
        kind = self.fit.design.separated
        if kind is not None and kind.vanishing is not None:
            marked = f"abs({self.mark(kind)}) > {literal(kind.tolerance)}"
            vanishes = self.language.both(marked, f"{self.relation(kind.vanishing)} > 0")
            return Pulls(
                [self.language.case([(vanishes, "1e0")], "0e0")], ["0e0"], reaches_one=False
            )
        effects = self.fit.design.effects
        if effects is None or (dropped := effects.dropped) is None:
            return None
        pulls = Pulls([], [], dropped.reaches_one)
        for side, found in ((-1, pulls.down), (1, pulls.up)):
            lookups = self.by_effect(dropped.each, dropped.pulls(side))
            found.extend(f"COALESCE({lookup}, 0e0)" for lookup in lookups)
            for marker in dropped.markers:
                mark = self.combination(effects, marker.combination, marker.dropped_values)
                holds = f"{literal(side)} * ({mark}) > {literal(MARKED)}"
                found.append(self.language.case([(holds, literal(1 / marker.step))], "0e0"))
        return pulls

    def mark(self, kind: Separated) -> str:
        """The row's linear predictor along the direction of separation."""
        direction = LinearPredictor(kind.shift, kind.direction, kind.constant)
        return self.language.shared(total(self.terms(direction)))

    def relation(self, relation: Relation) -> str:
        """A relation's sum, with only the terms that have a part in it."""
        design = self.fit.design
        weights, shift = relation.spread_over(len(design.names))
        pieces = [literal(relation.constant)]
        for term, span in design.spans:
            if weights[span].any():
                pieces.append(self.term(term, weights[span].tolist(), shift[span].tolist()))
        if design.effects is not None and relation.level_values is not None:
            pieces += self.by_effect(design.effects.each, relation.level_values)
        return total(pieces)

    def combination(self, effects: Effects, each: Combination, dropped: Array | None = None) -> str:
        terms = self.terms(LinearPredictor(each.shift, each.coef, 0.0))
        return total(terms + self.by_any_level(effects, each.values, dropped))

    def by_any_level(
        self, effects: Effects, kept: Array, dropped: Array | None = None
    ) -> list[str]:
        """Each absorbed effect's value, looked up among the kept levels and then the dropped.

        `kept` and `dropped` hold a value for each level. Dropped levels get 0 by default.
        """
        pieces = self.by_effect(effects.each, kept)
        if effects.dropped is None:
            return pieces
        values = np.zeros(len(effects.dropped.steps)) if dropped is None else dropped
        others = self.by_effect(effects.dropped.each, values)
        return [f"COALESCE({one}, {other})" for one, other in zip(pieces, others, strict=True)]

    def by_effect(self, effects: tuple[Effect, ...], values: Array) -> list[str]:
        """A lookup for each absorbed effect. `values` has all their levels' values, in order."""
        pieces = []
        remaining = iter(values.tolist())
        for effect in effects:
            levels = effect.levels.names.to_pylist()
            cells = [
                (level.split(JOINT, len(effect.columns) - 1), next(remaining)) for level in levels
            ]
            pieces.append(self.by_cell(effect.columns, cells) if cells else self.language.null)
        return pieces

    def by_cell(self, columns: tuple[str, ...], cells: list[tuple[list[str], float]]) -> str:
        """A nested switch that gives the value for each combination of levels of these columns."""
        if not columns:
            return literal(cells[0][1])
        groups: dict[str, list[tuple[list[str], float]]] = {}
        for levels, value in cells:
            groups.setdefault(levels[0], []).append((levels[1:], value))
        source = replace(self.inputs[columns[0]], levels=tuple(groups))
        cases = (
            (self.language.string(text), self.by_cell(columns[1:], groups[level]))
            for text, level in self.values.spellings(source).items()
            if level in groups
        )
        return self.language.switch(self.values.label(source), cases)

    def terms(self, predictor: LinearPredictor) -> list[str]:
        """The predictor's constant, and then each term times its coefficients."""
        pieces = [literal(float(predictor.anchor))]
        position = 0
        for term in self.fit.design.terms:
            span = slice(position, position + width_of(term))
            position = span.stop
            pieces.append(
                self.term(term, predictor.coef[span].tolist(), predictor.shift[span].tolist())
            )
        return pieces

    def limited(self, predictor: LinearPredictor) -> list[str]:
        """The sum of the terms clipped to the predictor's limits, then the unclipped trends."""
        bounds = predictor.limits
        assert bounds is not None
        anchor, *terms = self.terms(predictor)
        free = [span.start in bounds.trends for _, span in self.fit.design.spans]
        bounded = total(
            [anchor, *(each for each, is_free in zip(terms, free, strict=True) if not is_free)]
        )
        held = clipped(bounded, bounds.low, bounds.high, self.language)
        return [held, *itertools.compress(terms, free)]

    def guard(self, crossing: Crossing) -> str:
        """Zero for a combination that training saw, and null for any other."""
        levels = [self.inputs[n].levels or () for n in crossing.columns]
        seen = set(crossing.seen)
        cells = [0.0 if cell in seen else np.nan for cell in itertools.product(*levels)]
        return self.weighted(list(map(Category, crossing.columns, levels)), np.array(cells))

    def term(self, term: Term, coef: list[float], shift: list[float]) -> str:
        """The sum of coef * (x - shift) over the term's columns x."""
        numbers = [factor for factor in term if isinstance(factor, Number)]
        others = [factor for factor in term if not isinstance(factor, Number)]
        if not others and shift[0]:
            return f"{literal(coef[0])} * ({self.product(numbers, True)} - {literal(shift[0])})"
        text = self.weighted(others, np.array(coef))
        text = f"{text} * {self.product(numbers)}" if numbers else text
        offset = sum(c * s for c, s in zip(coef, shift, strict=True))
        return f"{text} - {literal(offset)}" if offset else text

    def product(self, numbers: list[Number], shifted: bool = False) -> str:
        """The product of a term's numbers. It is multiplied next, unless it is `shifted` first."""
        values = list(map(self.power, numbers))
        if len(values) == 1:
            return values[0] if shifted else self.language.factor(values[0])
        result = self.language.factor(values[0])
        for value in values[1:]:
            result = self.language.product(result, "*", self.language.factor(value))
        return self.language.shared(self.language.finite(result))

    def power(self, number: Number) -> str:
        value = self.values.value(number.expression)
        if number.centre:
            value = self.language.shared(f"({value} - {literal(number.centre)})")
        if number.power == 1:
            return value
        return self.language.shared(self.language.power(value, literal(number.power)))

    def weighted(self, factors: list[Category | Spline], coef: Array) -> str:
        """The sum of the products of the factors' columns, each times its coefficient."""
        if not factors:
            return literal(float(coef[0])) if np.isfinite(coef[0]) else self.language.null
        # A category goes first, so that a row computes the curves of its own level alone.
        at = next((at for at, each in enumerate(factors) if isinstance(each, Category)), 0)
        widths = [width_of((each,)) for each in factors]
        parts = np.moveaxis(coef.reshape(widths), at, 0).reshape(widths[at], -1 if coef.size else 1)
        first = factors[at]
        rest = factors[:at] + factors[at + 1 :]
        if isinstance(first, Category):
            return self.by_level(first, parts, partial(self.weighted, rest))
        if not rest and first not in self.crossed_curves:
            return self.curve(first, parts[:, 0])
        columns = (self.language.shared(self.curve(first, unit)) for unit in np.eye(first.width))
        return total(
            [f"{a} * {self.weighted(rest, b)}" for a, b in zip(columns, parts, strict=True)]
        )

    def curve(self, spline: Spline, coef: Array) -> str:
        """A spline: on each interval between knots, a cubic in the distance from its left knot."""
        x = self.language.shared(self.values.value(spline.expression))
        cases = []
        knots = list(map(literal, spline.knots))
        starts = [(f"{x} >= {knot}", knot) for knot in knots[:0:-1]]
        start = self.language.case(starts, knots[0]) if starts else knots[0]
        past = self.language.shared(self.language.factor(f"({x} - {start})"))
        for at, powers in enumerate(spline.pieces @ coef):
            *lower, highest = np.trim_zeros(powers, "b").tolist() or [0.0]
            text = literal(highest)
            for power in reversed(lower):
                text = f"({text} * {past} + {literal(power)})"
            cases.append(
                (f"{x} < {knots[at]}" if at < len(knots) else self.language.known(x), text)
            )
        return self.language.case(cases)

    def by_level(self, factor: Category, parts: Array, inner: Callable[[Array], str]) -> str:
        """The `inner` of the row of `parts` for the category's level.

        Every known level is listed, so any other gives null unless the category pools rare levels.
        """
        source = self.inputs[factor.column]
        coef_of_level = dict(zip(factor.levels, parts, strict=True))
        levels = source.levels or ()
        nothing = np.zeros(parts.shape[1])
        results = {level: inner(coef_of_level.get(level, nothing)) for level in levels}
        average = self.language.null
        if source.shares is not None:
            each = np.array([coef_of_level.get(level, nothing) for level in levels])
            average = inner(np.array(source.shares) @ each)
        text, spelt = self.values.level(source)
        texts: dict[str, list[str]] = {}
        for word, level in spelt.items():
            texts.setdefault(results.get(level, average), []).append(self.language.string(word))
        if source.pools and source.fill is None:
            gaps = map(self.language.string, self.values.gap_words(source))
            texts.setdefault(self.language.null, []).extend(gaps)
        cases = [(self.language.among(text, words), value) for value, words in texts.items()]
        if source.pools:
            cases.append((self.language.known(text), results.get(OTHER, average)))
        return self.language.case(cases)


def total(pieces: list[str]) -> str:
    """A sum in brackets, nested in groups if it is long."""
    while len(pieces) > _TERMS_A_GROUP:
        groups = range(0, len(pieces), _TERMS_A_GROUP)
        pieces = [total(pieces[at : at + _TERMS_A_GROUP]) for at in groups]
    return "(" + "\n + ".join(pieces) + ")"


def mean_or_limit(link: Link, eta: str, guards: str, pulls: Pulls, language: Language) -> str:
    """The limit on the side of the strongest pull, and the ordinary mean where nothing pulls.

    `eta` is null for a row that cannot be read. `guards` is 0, or null for a row that has no
    ordinary prediction.
    """
    predictor = language.shared(eta)
    down, up = (
        language.shared(f"{language.greatest}(0e0, {', '.join(each)})")
        for each in (pulls.down, pulls.up)
    )
    cases = [(f"{down} > {up}", f"0e0 + 0e0 * {predictor}")]
    if pulls.reaches_one:
        cases.append((f"{up} > {down}", f"1e0 + 0e0 * {predictor}"))
    mean = link.mean_in(language, f"({predictor} + {guards})")
    return language.case([*cases, (language.equal(f"{down} + {up}", "0"), mean)])


def clipped(value: str, low: float, high: float, language: Language) -> str:
    """The value, held between bounds. null stays null."""
    x = language.shared(value)
    least = literal(low)
    most = literal(high)
    return language.case([(f"{x} < {least}", least), (f"{x} > {most}", most)], x)


def likeliest(scores: list[str], classes: tuple[str, ...], language: Language) -> str:
    """The class with the highest score. A tie goes to the first."""
    cases = zip(scores, map(language.string, classes), strict=True)
    best = f"({language.greatest}({', '.join(scores)}) + 0e0 * {scores[1]})"  # null stays null
    return language.switch(language.subject(best), cases)
