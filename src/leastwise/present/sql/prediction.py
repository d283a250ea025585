"""A model's prediction as one SQL expression."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec.structs import replace

from leastwise import limits
from leastwise.design import calendar
from leastwise.design.coding import find_level
from leastwise.design.design import (
    OTHER,
    Category,
    Crossing,
    Input,
    Number,
    Separated,
    Term,
    columns_of_factor,
    undoing,
    width_of,
)
from leastwise.design.effects import MARKED, Combination, Effect, Effects
from leastwise.design.expression import Call, Constant, Expression, HasLevel, Variable
from leastwise.design.relations import Relation
from leastwise.design.splines import Spline
from leastwise.errors import UsageError, quoted
from leastwise.estimation.estimate import LinearPredictor
from leastwise.numerics.arrays import Array
from leastwise.present.sql import dates, links
from leastwise.present.sql.columns import gap_words, label, numeric_value, spellings
from leastwise.present.sql.dialects import DIALECTS, Dialect, literal
from leastwise.present.sql.separation import Pulls, mean_or_limit
from leastwise.results.record import Fit
from leastwise.tables.cells.formats import Markers
from leastwise.tables.cells.labels import JOINT
from leastwise.tables.table import ReadOptions

# Databases refuse deep expressions, and a flat sum is as deep as it is long.
_TERMS_A_GROUP = 30
_TRUTHS = {symbol: f"{{}} {symbol} {{}}" for symbol in ("<", "<=", ">", ">=", "!=")} | {
    "==": "{} = {}",
    "&": "sign({}) * sign({}) != 0",  # where AND would make something of a gap
    "|": "abs({}) + abs({}) != 0",
}


class _Writer:
    def __init__(self, fit: Fit, dialect: Dialect) -> None:
        self.fit, self.dialect = fit, dialect
        self.inputs = fit.design.columns
        self.markers = Markers.of(ReadOptions(na_values=fit.design.na_values))

    def prediction(self, probability_of: object) -> str:
        target, predictor = self.fit.design.target, self.fit.estimate.predictor
        if target.classes and self.fit.family.by_class:
            equations = zip(np.ravel(predictor.anchor), predictor.coef.T, strict=True)
            etas = [self.eta(LinearPredictor(predictor.shift, c, a)) for a, c in equations]
            if probability_of is None:
                return links.likeliest_class(etas, target.classes, self.dialect)
            own = target.classes.index(find_level(probability_of, target.classes, target.name))
            return links.class_probability(etas, own, self.dialect)
        if probability_of is not None:
            raise UsageError("--probability-of is for a multinomial model.")
        link = self.fit.family.link.name
        if (pulls := self.pulls()) is None:
            mean = links.mean(link, self.eta(predictor), self.dialect)
        else:
            eta = _sum(self.summands(predictor))
            mean = mean_or_limit(link, eta, _sum(["0e0", *self.guards()]), pulls, self.dialect)
        undo = undoing(target)
        return self.dialect.double(mean) if undo == Variable("") else self.value(undo, mean)

    def eta(self, predictor: LinearPredictor) -> str:
        """The linear predictor, which is NULL for a row that gets no prediction."""
        return _sum([*self.summands(predictor), *self.guards()])

    def summands(self, predictor: LinearPredictor) -> list[str]:
        """The terms, offsets and effects. One is NULL if a value is missing or a level unseen."""
        design = self.fit.design
        terms = self.terms(predictor) if predictor.limits is None else self.limited(predictor)
        pieces = [*terms, *map(self.power, design.offsets)]
        used = {name for term in design.terms for f in term for name in columns_of_factor(f)}
        for unused in (each for each in design.categories if each.name not in used):
            pieces.append(
                self.by_level(Category(unused.name, ()), np.zeros((0, 1)), lambda _: "0e0")
            )
        pieces += map(self.guard, design.crossings)
        if (effects := design.effects) is None:
            return pieces
        assert effects.values is not None
        count = sum(effects.sizes) + (len(effects.dropped.steps) if effects.dropped else 0)
        limits.LEVELS.check(count, "For SQL, the model", "Score it with predict.")
        return pieces + self.by_any_level(effects, effects.values)

    def guards(self) -> list[str]:
        """Zeros that are NULL for a row whose linear predictor the training rows leave open."""
        design = self.fit.design
        marks = [(self.relation(each), each.tolerance) for each in design.relations]
        if design.separated is not None:
            marks.append((self.mark(design.separated), design.separated.tolerance))
        if (effects := design.effects) is not None:
            if effects.links is not None:
                marks.append((_sum(self.by_effect(effects.each, effects.links)), MARKED))
            for each in () if effects.dropped else effects.separated:
                marks.append((self.combination(effects, each), MARKED))
        return [f"CASE WHEN abs({mark}) <= {literal(most)} THEN 0e0 END" for mark, most in marks]

    def pulls(self) -> Pulls | None:
        """What takes rows to a limit; None if the model has no separated rows to predict."""
        kind = self.fit.design.separated
        if kind is not None and kind.vanishing is not None:
            marked = f"abs({self.mark(kind)}) > {literal(kind.tolerance)}"
            down = (
                f"CASE WHEN {marked} AND {self.relation(kind.vanishing)} > 0 THEN 1e0 ELSE 0e0 END"
            )
            return Pulls([down], ["0e0"], reaches_one=False)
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
                found.append(f"CASE WHEN {holds} THEN {literal(1 / marker.step)} ELSE 0e0 END")
        return pulls

    def mark(self, kind: Separated) -> str:
        return _sum(self.terms(LinearPredictor(kind.shift, kind.direction, kind.constant)))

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
        return _sum(pieces)

    def combination(self, effects: Effects, each: Combination, dropped: Array | None = None) -> str:
        terms = self.terms(LinearPredictor(each.shift, each.coef, 0.0))
        return _sum(terms + self.by_any_level(effects, each.values, dropped))

    def by_any_level(
        self, effects: Effects, kept: Array, dropped: Array | None = None
    ) -> list[str]:
        """Each effect's value, among the kept levels or else the dropped (0 by default)."""
        pieces = self.by_effect(effects.each, kept)
        if effects.dropped is None:
            return pieces
        values = np.zeros(len(effects.dropped.steps)) if dropped is None else dropped
        others = self.by_effect(effects.dropped.each, values)
        return [f"COALESCE({one}, {other})" for one, other in zip(pieces, others, strict=True)]

    def by_effect(self, effects: tuple[Effect, ...], values: Array) -> list[str]:
        pieces, own = [], iter(values.tolist())
        for effect in effects:
            levels = effect.levels.names.to_pylist()
            cells = [(level.split(JOINT, len(effect.columns) - 1), next(own)) for level in levels]
            pieces.append(self.by_cell(effect.columns, cells) if cells else self.dialect.null)
        return pieces

    def by_cell(self, columns: tuple[str, ...], cells: list[tuple[list[str], float]]) -> str:
        if not columns:
            return literal(cells[0][1])
        groups: dict[str, list[tuple[list[str], float]]] = {}
        for levels, value in cells:
            groups.setdefault(levels[0], []).append((levels[1:], value))
        source = replace(self.inputs[columns[0]], levels=tuple(groups))
        cases = (
            f"WHEN {self.dialect.string(text)} THEN {self.by_cell(columns[1:], groups[level])}"
            for text, level in spellings(source, self.markers).items()
            if level in groups
        )
        return f"CASE {label(source, self.dialect)} {' '.join(cases)} END"

    def terms(self, predictor: LinearPredictor) -> list[str]:
        pieces, position = [literal(float(predictor.anchor))], 0
        for term in self.fit.design.terms:
            span = slice(position, position := position + width_of(term))
            pieces.append(
                self.term(term, predictor.coef[span].tolist(), predictor.shift[span].tolist())
            )
        return pieces

    def limited(self, predictor: LinearPredictor) -> list[str]:
        bounds = predictor.limits
        assert bounds is not None
        anchor, *terms = self.terms(predictor)
        free = [span.start in bounds.trends for _, span in self.fit.design.spans]
        bounded = _sum([anchor, *(each for each, own in zip(terms, free, strict=True) if not own)])
        held = links.clipped(bounded, bounds.low, bounds.high, self.dialect)
        return [held, *itertools.compress(terms, free)]

    def guard(self, crossing: Crossing) -> str:
        """Zero for a combination that training saw, and NULL for any other."""
        levels, seen = [self.inputs[n].levels or () for n in crossing.columns], set(crossing.seen)
        cells = [0.0 if cell in seen else np.nan for cell in itertools.product(*levels)]
        return self.weighted(list(map(Category, crossing.columns, levels)), np.array(cells))

    def term(self, term: Term, coef: list[float], shift: list[float]) -> str:
        values = [self.power(factor) for factor in term if isinstance(factor, Number)]
        if not (others := [factor for factor in term if not isinstance(factor, Number)]):
            product = " * ".join(values)
            centred = f"({product} - {literal(shift[0])})" if shift[0] else product
            return f"{literal(coef[0])} * {centred}"
        text = " * ".join([self.weighted(others, np.array(coef)), *values])
        offset = sum(c * s for c, s in zip(coef, shift, strict=True))
        return f"({text} - {literal(offset)})" if offset else text

    def weighted(self, factors: list[Category | Spline], coef: Array) -> str:
        """The sum of the products of the factors' columns, each times its coefficient."""
        if not factors:
            return literal(float(coef[0])) if np.isfinite(coef[0]) else self.dialect.null
        first, rest = factors[0], factors[1:]
        parts = coef.reshape(width_of((first,)), -1)
        if isinstance(first, Category):
            return self.by_level(first, parts, partial(self.weighted, rest))
        if not rest or isinstance(rest[0], Category):
            return self.curve(first, parts, partial(self.weighted, rest))
        # Each column of one curve times a whole other, which is far shorter than pieces of pieces.
        units = np.eye(first.width)[:, :, None]
        own = (self.curve(first, unit, partial(self.weighted, [])) for unit in units)
        products = [f"{a} * {self.weighted(rest, b)}" for a, b in zip(own, parts, strict=True)]
        return f"({_sum(products)})"

    def curve(self, spline: Spline, parts: Array, inner: Callable[[Array], str]) -> str:
        def pieces(names: list[str]) -> str:
            [x], cases = names, []
            for at, powers in enumerate(spline.pieces @ parts):
                text, start = inner(powers[-1]), spline.knots[max(at - 1, 0)]
                for power in powers[-2::-1]:
                    text = f"{inner(power)} + ({x} - {literal(start)}) * ({text})"
                end = f"< {literal(spline.knots[at])}" if at < len(spline.knots) else "IS NOT NULL"
                cases.append(f"WHEN {x} {end} THEN {text}")
            return f"CASE {' '.join(cases)} END"

        return links.named(self.dialect, [self.value(spline.expression)], pieces)

    def by_level(self, factor: Category, parts: Array, inner: Callable[[Array], str]) -> str:
        """Every known level is listed, so that any other gives NULL, unless it is pooled."""
        source, own = self.inputs[factor.column], dict(zip(factor.levels, parts, strict=True))
        levels, nothing = source.levels or (), np.zeros(parts.shape[1])
        results = {level: inner(own.get(level, nothing)) for level in levels}
        average = "NULL"
        if source.shares is not None:
            each = np.array([own.get(level, nothing) for level in levels])
            average = inner(np.array(source.shares) @ each)
        text, spelt = self.level_of(source)
        cases = [
            f"WHEN {self.dialect.string(k)} THEN {results.get(v, average)}"
            for k, v in spelt.items()
        ]
        if source.pools:
            cases.append(f"ELSE {results.get(OTHER, average)}")
        choice = f"CASE {text} {' '.join(cases)} END"
        if not source.pools or source.fill is not None:
            return choice
        gaps = ", ".join(map(self.dialect.string, gap_words(source, self.markers)))
        return f"CASE WHEN COALESCE({text}, '') NOT IN ({gaps}) THEN {choice} END"

    def level_of(self, source: Input) -> tuple[str, dict[str, str]]:
        """A column as text, and the level that each text stands for."""
        if source.derived is None:
            return label(source, self.dialect), spellings(source, self.markers)
        part, date = source.derived[0], replace(self.inputs[source.derived[1]], fill=None)
        number = dates.part(part, numeric_value(date, self.dialect, self.markers), self.dialect)
        names = enumerate(calendar.LEVELS.get(part, ()), calendar.first_number(part))
        known = source.levels or ()
        spelt = {str(n): name for n, name in names if name in known} or {n: n for n in known}
        gaps = {} if source.fill is None else {"": str(source.fill)}
        return f"COALESCE(CAST({number} AS TEXT), '')", spelt | gaps

    def has_level(self, node: HasLevel) -> str:
        source = replace(self.inputs[node.column], levels=(node.level,))
        spelt: dict[str, str | None] = dict.fromkeys(gap_words(source, self.markers))
        spelt |= spellings(source, self.markers)
        values = {k: "NULL" if v is None else literal(v == node.level) for k, v in spelt.items()}
        cases = " ".join(f"WHEN {self.dialect.string(k)} THEN {v}" for k, v in values.items())
        return f"CASE COALESCE({label(source, self.dialect)}, '') {cases} ELSE 0e0 END"

    def column(self, source: Input) -> str:
        if source.derived is None:
            return numeric_value(source, self.dialect, self.markers)
        value = self.column(replace(self.inputs[source.derived[1]], fill=None))
        return f"CASE WHEN {value} IS NULL THEN 1e0 ELSE 0e0 END"

    def power(self, number: Number) -> str:
        value = self.value(number.expression)
        value = f"({value} - {literal(number.centre)})" if number.centre else value
        return value if number.power == 1 else f"pow({value}, {number.power})"

    def value(self, node: Expression, predictor: str = "") -> str:
        text = self.expression(node, predictor)
        return text if isinstance(node, Variable) else self.dialect.finite(text)

    def expression(self, node: Expression, predictor: str) -> str:
        if isinstance(node, Constant):
            return literal(node.value)
        if isinstance(node, Variable):
            if predictor:
                return f"({predictor})"
            return self.column(self.inputs[node.name])
        if isinstance(node, HasLevel):
            return self.has_level(node)
        if isinstance(node, Call):
            argument = self.expression(node.argument, predictor)
            if node.function in calendar.DATE_PARTS:
                return f"(1e0 * {dates.part(node.function, argument, self.dialect)})"
            return self.dialect.functions[node.function].format(argument)
        left, right = self.expression(node.left, predictor), self.expression(node.right, predictor)
        if node.operator in _TRUTHS:
            return f"(1e0 * CAST(({_TRUTHS[node.operator].format(left, right)}) AS INTEGER))"
        if node.operator == "^":
            return self.dialect.power(left, right)
        return (
            f"({left} {node.operator} {f'NULLIF({right}, 0)' if node.operator == '/' else right})"
        )


def _sum(pieces: list[str]) -> str:
    while len(pieces) > _TERMS_A_GROUP:
        groups = range(0, len(pieces), _TERMS_A_GROUP)
        pieces = [f"({_sum(pieces[at : at + _TERMS_A_GROUP])})" for at in groups]
    return "\n  + ".join(pieces)


def to_sql(fit: Fit, dialect: str, probability_of: object = None) -> str:
    """An expression that gives what `predict` gives, and NULL where that gives nothing."""
    if dialect not in DIALECTS:
        raise UsageError(f"--dialect must be one of {', '.join(DIALECTS)}, not {dialect!r}.")
    folded: dict[str, str] = {}
    for each in fit.design.inputs:
        if (other := folded.setdefault(each.name.lower(), each.name)) != each.name:
            raise UsageError(
                f"SQL cannot tell {quoted(other)} from {quoted(each.name)}. Rename one and refit."
            )
    return f"({_Writer(fit, DIALECTS[dialect]).prediction(probability_of)})"
