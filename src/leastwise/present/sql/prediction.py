"""A model's prediction as one SQL expression."""

import itertools
from collections.abc import Iterator

from leastwise.design.design import (
    Category,
    Crossing,
    Number,
    Term,
    columns_of_factor,
    width_of,
)
from leastwise.design.expression import Call, Constant, Expression, Variable, inverse
from leastwise.errors import UsageError, quoted
from leastwise.present.sql.columns import label, numeric_value, spellings
from leastwise.present.sql.dialects import DIALECTS, Dialect, literal
from leastwise.results.record import Fit
from leastwise.tables.cells.formats import Markers
from leastwise.tables.table import ReadOptions

# Both engines refuse deep expressions, and a flat sum is as deep as it is long.
_TERMS_A_GROUP = 30


class _Writer:
    def __init__(self, fit: Fit, dialect: Dialect) -> None:
        self.fit, self.dialect = fit, dialect
        self.inputs = {each.name: each for each in fit.design.inputs}
        self.markers = Markers.of(ReadOptions(na_values=fit.design.na_values))

    def prediction(self) -> str:
        design, predictor = self.fit.design, self.fit.predictor
        pieces, position = [literal(predictor.anchor)], 0
        for term in design.terms:
            span = slice(position, position + width_of(term))
            position = span.stop
            pieces.append(
                self.term(term, predictor.coef[span].tolist(), predictor.shift[span].tolist())
            )
        used = {name for term in design.terms for f in term for name in columns_of_factor(f)}
        for unused in (each for each in design.categories if each.name not in used):
            pieces.append(self.by_level([Category(unused.name, ())], None))
        pieces += map(self.guard, design.crossings)
        mean = self.fit.family.link.sql.format(_sum(pieces))
        undo = inverse(design.target.expression)[1]
        return mean if undo == Variable("") else self.value(undo, mean)

    def guard(self, crossing: Crossing) -> str:
        """Zero for a combination that training saw, and NULL for any other."""
        levels, seen = [self.inputs[n].levels or () for n in crossing.columns], set(crossing.seen)
        cells = (0.0 if cell in seen else None for cell in itertools.product(*levels))
        return self.by_level(list(map(Category, crossing.columns, levels)), cells)

    def term(self, term: Term, coef: list[float], shift: list[float]) -> str:
        values = [self.power(factor) for factor in term if isinstance(factor, Number)]
        if not (categories := [factor for factor in term if isinstance(factor, Category)]):
            product = " * ".join(values)
            centred = f"({product} - {literal(shift[0])})" if shift[0] else product
            return f"{literal(coef[0])} * {centred}"
        text = " * ".join([self.by_level(categories, iter(coef)), *values])
        offset = sum(c * s for c, s in zip(coef, shift, strict=True))
        return f"({text} - {literal(offset)})" if offset else text

    def by_level(self, categories: list[Category], coef: Iterator[float | None] | None) -> str:
        """Every known level is listed, so that any other gives NULL."""
        if not categories:
            value = 0.0 if coef is None else next(coef)
            return "NULL" if value is None else literal(value)
        first, source = categories[0], self.inputs[categories[0].column]
        results = {level: self.by_level(categories[1:], coef) for level in first.levels}
        spelt = spellings(source, self.markers)
        nothing = self.by_level(categories[1:], None)
        cases = (
            f"WHEN {self.dialect.string(k)} THEN {results.get(v, nothing)}"
            for k, v in spelt.items()
        )
        return f"CASE {label(source, self.dialect)} {' '.join(cases)} END"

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
            return numeric_value(self.inputs[node.name], self.dialect, self.markers)
        if isinstance(node, Call):
            argument = self.expression(node.argument, predictor)
            return self.dialect.functions[node.function].format(argument)
        left, right = self.expression(node.left, predictor), self.expression(node.right, predictor)
        if node.operator == "^":
            return f"pow({left}, {right})"
        return (
            f"({left} {node.operator} {f'NULLIF({right}, 0)' if node.operator == '/' else right})"
        )


def _sum(pieces: list[str]) -> str:
    while len(pieces) > _TERMS_A_GROUP:
        groups = range(0, len(pieces), _TERMS_A_GROUP)
        pieces = [f"({_sum(pieces[at : at + _TERMS_A_GROUP])})" for at in groups]
    return "\n  + ".join(pieces)


def to_sql(fit: Fit, dialect: str) -> str:
    """An expression that gives what `predict` gives, and NULL where that gives nothing."""
    if dialect not in DIALECTS:
        raise UsageError(f"--dialect must be one of {', '.join(DIALECTS)}, not {dialect!r}.")
    folded: dict[str, str] = {}
    for each in fit.design.inputs:
        if (other := folded.setdefault(each.name.lower(), each.name)) != each.name:
            raise UsageError(
                f"SQL cannot tell {quoted(other)} from {quoted(each.name)}. Rename one and refit."
            )
    return f"({_Writer(fit, DIALECTS[dialect]).prediction()})"
