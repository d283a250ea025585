"""A model's arithmetic in JavaScript, from the same `Writer` as its SQL.

NaN stands for null. The functions that the text calls, such as `ln` and `pick`, are in
`templates/panel.js`. A row is an array with a number or a level for each input.
"""

import json
from collections.abc import Iterable, Iterator

import numpy as np

from leastwise.design.design import Category, Design, Input, undoing
from leastwise.design.expression import inverse
from leastwise.design.splines import Spline
from leastwise.errors import listing
from leastwise.families.classes import ClassLink
from leastwise.inference.results.reasons import Reasons
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.present.arithmetic.expressions import Expressions
from leastwise.present.arithmetic.language import Cases, Language, literal
from leastwise.present.arithmetic.writer import Writer, total
from leastwise.present.text import safe


def as_json(value: object) -> str:
    """A value as JSON, with nothing in it that HTML could take for markup."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    return text.translate({ord(char): f"\\u{ord(char):04x}" for char in "<>&"})


def _array(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def _object(fields: dict[str, str]) -> str:
    return "{" + ",\n".join(f"{name}: {value}" for name, value in fields.items()) + "}"


class JavaScript(Language):
    """The body of one function."""

    null = "NaN"

    def string(self, text: str) -> str:
        return as_json(text)

    def case(self, cases: Cases, otherwise: str | None = None) -> str:
        flat = [each for case in cases for each in case]  # a chain of ?: could be too deep
        return f"first({_array(flat)}, {otherwise or self.null})"

    def switch(self, subject: str, cases: Cases) -> str:
        return f"pick({subject}, {_array(each for case in cases for each in case)})"

    def equal(self, left: str, right: str) -> str:
        return f"{left} === {right}"

    def among(self, value: str, choices: list[str]) -> str:
        if len(choices) == 1:
            return self.equal(value, choices[0])
        return f"{_array(choices)}.includes({value})"

    def both(self, left: str, right: str) -> str:
        return f"{left} && {right}"

    def known(self, value: str) -> str:
        return f"known({value})"

    def truth(self, operator: str, left: str, right: str) -> str:
        test = {"&": "a !== 0 && b !== 0", "|": "a !== 0 || b !== 0"}.get(
            operator, f"a {operator} b"
        )
        return f"truth({left}, {right}, (a, b) => {test})"

    def finite(self, value: str) -> str:
        return f"finite({value})"

    def product(self, left: str, symbol: str, right: str) -> str:
        return f"({left} * {right})" if symbol == "*" else f"finite({left} / {right})"

    def whole(self, parameters: str, result: str) -> str:
        """The finished function, which computes each shared operand once."""
        layers, body = self._subexpressions.in_layers(result, lambda number: f"v{number}")
        lines = "".join(f"const {name} = {text};\n" for each in layers for name, text in each)
        return f"({parameters}) => {{\n{lines}return {body};\n}}"


class _Row(Expressions):
    """The expressions over a row of the panel's controls, whose values need no parsing."""

    def __init__(self, fit: Fit) -> None:
        super().__init__(fit, JavaScript())
        self._places = {each.name: at for at, each in enumerate(fit.design.inputs)}

    def number(self, source: Input, on_clock: bool) -> str:
        at = self._places[source.name]
        value = f"utc[{at}]" if source.form == "date" and not on_clock else f"(+row[{at}])"
        return value if source.fill is None else f"COALESCE({value}, {literal(float(source.fill))})"

    def label(self, source: Input) -> str:
        return self.as_label(f"row[{self._places[source.name]}]")

    def spellings(self, source: Input) -> dict[str, str]:
        return {level: level for level in source.levels or ()}

    def gap_words(self, source: Input) -> list[str]:
        return [""]

    def date_part(self, name: str, clock: str) -> str:
        return f"dateParts({clock}).{name}"

    def as_label(self, number: str) -> str:
        return self.language.shared(f"label({number})")

    def was_single(self, sources: list[Input]) -> str | None:
        return "true" if all(each.notation and each.notation.float32 for each in sources) else None


class _SharingWriter(Writer):
    """A writer whose terms are computed once, for the prediction and for its reasons."""

    def weighted(self, factors: list[Category | Spline], coef: Array) -> str:
        text = super().weighted(factors, coef)
        return self.language.shared(text) if factors else text


def functions_of(fit: Fit, with_columns: bool) -> str:
    """A JavaScript object with the model's functions `score`, `predictions` and `undo`.

    `score(row, utc)` gives a row's predictions, linear predictors and reasons, and `with_columns`
    its row of the model matrix less the shift. `predictions(eta)` takes linear predictors, and
    `undo(value)` takes a quantile back to the target's own units.
    """
    score = _score(fit, with_columns)
    return _object({"score": score, "predictions": _predictions(fit), "undo": _undo(fit)})


def _finished(values: _Row, parameters: str, result: str) -> str:
    assert isinstance(values.language, JavaScript)
    return values.language.whole(parameters, result)


def _score(fit: Fit, with_columns: bool) -> str:
    writer = _SharingWriter(fit, values := _Row(fit))
    predictor = fit.estimate.predictor
    link = fit.family.link
    if isinstance(link, ClassLink):
        etas = list(map(values.language.shared, writer.equations(predictor)))
        predictions = _probabilities(link, values.language, etas)
    else:
        etas = [writer.eta(predictor)]
        predictions = [writer.prediction(None)]
    broken = (
        f"abs({writer.relation(each)}) > {literal(each.tolerance)}" for each in fit.design.unbounded
    )
    fields = {
        "predictions": _array(predictions),
        "eta": _array(etas),
        "why": _array(map(_array, _reasons(writer, Reasons(fit)))),
        "unbounded": " || ".join(broken) or "false",
        "tied": values.language.case(_tied(writer), '""'),
        "x": _array(_columns(writer, fit.design, predictor.shift) if with_columns else ()),
    }
    return _finished(values, "row, utc", _object(fields))


def _probabilities(link: ClassLink, language: Language, etas: list[str]) -> list[str]:
    return [link.probability_in(language, etas, at) for at in range(len(etas) + 1)]


def _tied(writer: Writer) -> Iterator[tuple[str, str]]:
    """For each relation that all training rows keep: that a row breaks it, and its columns."""
    design = writer.fit.design
    for each in design.relations:
        names = safe(listing(design.sources(list(each.positions)), 4))
        yield f"abs({writer.relation(each)}) > {literal(each.tolerance)}", as_json(names)


def _reasons(writer: Writer, reasons: Reasons) -> list[list[str]]:
    """Each input's share of each sum, as `Reasons.of` computes it."""
    design = writer.fit.design
    added = list(map(writer.power, design.offsets))
    if design.effects is not None:
        assert design.effects.values is not None
        added += writer.by_effect(design.effects.each, design.effects.values)
    added += map(writer.random_part, design.random)
    shares = []
    for at in range(len(reasons.base)):
        amounts = [
            (writer.term(piece.term, piece.coef[:, at].tolist(), piece.mean.tolist()), piece.owners)
            for piece in reasons.pieces
        ]
        amounts += [
            (f"{value} - {literal(mean)}", owners)
            for value, (mean, owners) in zip(added, reasons.added, strict=True)
        ]
        parts = {each.name: ["0e0"] for each in design.inputs}
        for amount, owners in amounts:
            amount = writer.language.shared(f"({amount})")
            for name, fraction in owners.items():
                parts[name].append(amount if fraction == 1 else f"{literal(fraction)} * {amount}")
        shares.append(list(map(total, parts.values())))
    return list(map(list, zip(*shares, strict=True)))


def _columns(writer: Writer, design: Design, shift: Array) -> list[str]:
    return [
        writer.term(term, unit.tolist(), shift[span].tolist())
        for term, span in design.spans
        for unit in np.eye(span.stop - span.start)
    ]


def _predictions(fit: Fit) -> str:
    values = _Row(fit)
    link = fit.family.link
    etas = [f"eta[{at}]" for at in range(np.size(fit.predictor.anchor))]
    if isinstance(link, ClassLink):
        found = _probabilities(link, values.language, etas)
    else:
        found = [values.value(undoing(fit.design.target), link.mean_in(values.language, etas[0]))]
    return _finished(values, "eta", _array(found))


def _undo(fit: Fit) -> str:
    values = _Row(fit)
    return _finished(
        values, "value", values.value(inverse(fit.design.target.expression)[1], "value")
    )
