"""The parser of hypotheses such as `a = 2*b` or `-a / b`. Their text is never executed.

Arithmetic that is not linear is replaced by its tangent at the estimates. That is the delta method.
"""

import math
import re
import sys
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from leastwise import limits
from leastwise.design.derivatives import derivative
from leastwise.design.design import Design, columns_of_factor, name_of
from leastwise.design.expression import Arithmetic, Call, Expression, Variable, evaluate
from leastwise.errors import UsageError, did_you_mean, quoted
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.tables.table import Block

# A weighted sum of coefficients, by their places among the terms, plus a constant.
Sum = dict[int, float]
CONSTANT = -1
_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_BACKTICKED = re.compile(r"`((?:[^`]|``)+)`")
_LAG = re.compile(r"\blag\(((?:[^(),]|\([^()]*\))+)(?:,\s*(\d+)\s*)?\)")
_ENDS = r"\s*(?:[-+*/^=,)<>!]|$)"
_CALL = re.compile(r"([A-Za-z]\w*)\s*\(")
_A = Variable("a")
_B = Variable("b")
_FUNCTIONS = ("exp", "log", "log10", "log2", "sqrt", "abs")


class Curve(NamedTuple):
    """A step of a hypothesis that is not linear."""

    pole: Sum | None  # what has to be well away from zero for the tangent to hold, if anything


def value_of(each: Sum, coefficients: Array) -> float:
    """The value of a sum at the estimates."""
    return sum(w * (1.0 if at == CONSTANT else float(coefficients[at])) for at, w in each.items())


class TermNames:
    """An index of a model's coefficients: by their own names, by column, and by whole term."""

    def __init__(self, fit: Fit) -> None:
        self.design: Design = fit.design
        self.places = {term.name: at for at, term in enumerate(fit.result.terms)}
        self._listing = fit.listing

    def of_columns(self, columns: list[int]) -> list[int]:
        """The places of these columns of the matrix, in every equation."""
        return [
            place for places in self._places for at in columns if (place := int(places[at])) >= 0
        ]

    @cached_property
    def _places(self) -> Array:
        """The place of each slope, as equations x columns; -1 where an equation lists none."""
        listing = self._listing
        places = np.full((listing.equations.max(initial=0) + 1, self.design.width + 1), -1)
        places[listing.equations, listing.columns] = np.arange(len(listing.columns))
        return places[:, 1:]

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """The model matrix's columns under each name.

        The name of a table's column covers all the terms that read it.
        """
        whole = dict[str, list[int]]()
        read = dict[str, list[int]]()
        for term, span in self.design.spans:
            columns = list(range(span.start, span.stop))
            whole.setdefault(name_of(term), []).extend(columns)
            direct = (name for factor in term for name in columns_of_factor(factor))
            for name in {*direct, *self.design.sources(columns[:1])}:
                read.setdefault(name, []).extend(columns)
        return whole | read

    @cached_property
    def references(self) -> set[str]:
        """The levels whose coefficient is zero by definition."""
        return {f"{column}[{level}]" for column, level in self.design.references.items()}

    def group(self, name: str) -> list[int] | None:
        """The places of all the terms under a name, if it has any."""
        found = self.groups.get(name)
        return None if found is None else self.of_columns(found)


def restrictions(names: TermNames, text: str, values: Array, curves: list[Curve]) -> list[Sum]:
    """The linear combinations of coefficients and a constant that a hypothesis sets to zero.

    `values` are the estimates. Each step that had to be made linear is appended to `curves`.
    """
    text = _LAG.sub(partial(_as_named, names), text)
    if (places := names.group(_bare(text))) is not None:
        return [{place: 1.0} for place in places]
    parser = _Parser(names, text, values, curves)
    found = parser.statement()
    while parser.accept(","):
        found += parser.statement()
    if parser.rest:
        sides = "only = can be tested" if parser.rest[0] in "<>!" else "expected +, -, *, /, ^ or ="
        raise parser.error(sides)
    return found


def _as_named(names: TermNames, call: re.Match[str]) -> str:
    """A call such as lag(x) or lag(x,2) as its term is named, unless a name has it as it is."""
    name = f"lag({call[1].strip()}, {call[2] or 1})"
    return call[0] if any(call[0] in each for each in names.places) else name


def _is_constant(each: Sum) -> bool:
    return each.keys() <= {CONSTANT}


def _bare(text: str) -> str:
    match = _BACKTICKED.fullmatch(text := text.strip())
    return match[1].replace("``", "`") if match else text


class _Parser:
    """A recursive-descent parser of one hypothesis.

    A term's name may hold any character, so the longest known name is taken at each point.
    """

    def __init__(self, names: TermNames, text: str, values: Array, curves: list[Curve]) -> None:
        self._values = values
        self._curves = curves
        self._names = names
        self._text = text
        self.rest = text.strip()
        self._depth = 0
        self._lengths = sorted(set(map(len, [*names.places, *names.references])), reverse=True)

    def error(self, problem: str) -> UsageError:
        where = f"at {quoted(self.rest, 30)}" if self.rest else "at its end"
        return UsageError(f"In the hypothesis {quoted(self._text, 100)}, {where}: {problem}.")

    def accept(self, *symbols: str) -> str | None:
        found = next((each for each in symbols if self.rest.startswith(each)), None)
        self.rest = self.rest[len(found or "") :].lstrip()
        return found

    def statement(self) -> list[Sum]:
        """The restrictions of one statement. `a = b = 0` gives two; a lone sum equals zero."""
        first = self.rest.partition(",")[0]
        if (places := self._names.group(_bare(first))) is not None:
            self.accept(first)
            return [{place: 1.0} for place in places]
        sides = [self._sum()]
        while self.accept("==", "="):
            sides.append(self._sum())
        if len(sides) == 1:
            sides.append({})
        return [self._combined(a, b, -1.0) for a, b in pairwise(sides)]

    def _in_range(self, number: float, is_zero: bool) -> float:
        """The number, after a check that it has neither overflowed nor lost digits to underflow."""
        if not math.isfinite(number):
            raise self.error("a number is too large to compute with")
        if not is_zero and abs(number) < sys.float_info.min:
            raise self.error("a number is too small to compute with")
        return number

    def _combined(self, left: Sum, right: Sum, factor: float) -> Sum:
        """The sum left + factor * right."""
        total = dict(left)
        for place, weight in right.items():
            product = self._in_range(factor * weight, is_zero=not (factor and weight))
            both = total.get(place, 0.0) + product
            total[place] = self._in_range(both, is_zero=not both)
        return total

    def _sum(self) -> Sum:
        total = self._product()
        while sign := self.accept("+", "-"):
            total = self._combined(total, self._product(), 1.0 if sign == "+" else -1.0)
        return total

    def _product(self) -> Sum:
        value = self._signed()
        while operator := self.accept("*", "/"):
            other = self._signed()
            if operator == "*" and _is_constant(value):
                value, other = other, value
            if not _is_constant(other):
                value = self._tangent(Arithmetic(operator, _A, _B), value, other)  # type: ignore[arg-type]
                continue
            factor = other.get(CONSTANT, 0.0)
            if operator == "/":
                if not factor:
                    raise self.error("this divides by zero")
                factor = self._in_range(1 / factor, is_zero=False)
            value = self._combined({}, value, factor)
        return value

    def _signed(self) -> Sum:
        self._depth += 1
        limits.FORMULA_DEPTH.check(self._depth, "The hypothesis")
        if self._name(takes=False) is None and (sign := self.accept("-", "+")):
            value = self._combined({}, self._signed(), 1.0 if sign == "+" else -1.0)
        else:
            before = self.rest
            value = self._operand()
            if self.accept("^", "**"):
                value = self._tangent(Arithmetic("^", _A, _B), value, self._signed())
                self._check_power(before.removesuffix(self.rest).strip())
        self._depth -= 1
        return value

    def _check_power(self, typed: str) -> None:
        """A check that a coefficient's power was not meant as the term that has that power."""
        terms = {name.replace(" ", ""): name for name in self._names.places}
        if (term := terms.get(f"I({typed.replace(' ', '').replace('**', '^')})")) is not None:
            raise self.error(
                f"write {term} for that term, or ({typed.replace('^', ')^')} for a power"
            )

    def _tangent(self, node: Arithmetic | Call, a: Sum, b: Sum | None = None) -> Sum:
        """The tangent at the estimates of an operation on one sum or two, called a and b."""
        sums = {"a": a, "b": b or {}}
        for name, place in self._names.places.items():
            if (place in a or place in sums["b"]) and np.isnan(self._values[place]):
                raise UsageError(
                    f"No test is possible: {quoted(name)} was left out. See the findings."
                )
        at = {name: value_of(each, self._values) for name, each in sums.items()}
        point = Block(1, {name: np.array([value]) for name, value in at.items()})
        total = {CONSTANT: self._finite(node, point)}
        for name, each in sums.items():
            if not _is_constant(each):
                change = self._combined(each, {CONSTANT: at[name]}, -1.0)
                total = self._combined(total, change, self._finite(derivative(node, name), point))
        if not all(map(_is_constant, sums.values())):
            if isinstance(node, Call):
                pole = None if node.function == "exp" else a
            else:
                is_polynomial = node.operator == "^" and at["b"] >= 0 and at["b"].is_integer()
                pole = {"*": None, "/": b}.get(node.operator, None if is_polynomial else a)
            self._curves.append(Curve(pole))
        return total

    def _finite(self, node: Expression, point: Block) -> float:
        if math.isnan(value := float(np.ravel(evaluate(node, point))[0])):
            raise self.error("what comes before has no finite value at the model's coefficients")
        return value

    def _operand(self) -> Sum:
        if (number := _NUMBER.match(self.rest)) and re.match(_ENDS, self.rest[number.end() :]):
            is_zero = not float(number[0].lower().partition("e")[0].replace(".", ""))
            value = {CONSTANT: self._in_range(float(number[0]), is_zero)}
            self.accept(number[0])
            return value
        if (name := self._name()) is not None:
            return {self._names.places[name]: 1.0} if name in self._names.places else {}
        function: Any = (call := _CALL.match(self.rest)) and call[1] in _FUNCTIONS and call[1]
        if function:
            self.accept(function)
        if self.rest.casefold().startswith("(intercept)") and not function:
            raise self._unknown()
        if not self.accept("("):
            raise self._unknown()
        value = self._sum()
        if not self.accept(")"):
            raise self.error("expected ')'")
        return self._tangent(Call(function, _A), value) if function else value

    def _name(self, takes: bool = True) -> str | None:
        """The term whose name comes next, if any. If it `takes` the name, the parser moves on."""
        typed = [self.rest[:n] for n in self._lengths if re.match(_ENDS, self.rest[n:])]
        if match := _BACKTICKED.match(self.rest):
            typed.append(match[0])
        for each in typed:
            for name in (each, _bare(each)):
                if name in self._names.places or name in self._names.references:
                    self.accept(each * takes)
                    return name
        return None

    def _unknown(self) -> UsageError:
        word = _bare(re.split(r"\s[-+*/]|[=,<>]", self.rest)[0])
        while word.endswith(")") and word.count(")") > word.count("("):
            word = word[:-1].rstrip()
        if not word:
            return self.error("expected a term or a number")
        if places := self._names.group(word):
            example = list(self._names.places)[places[0]]
            return self.error(
                f"{quoted(word)} has terms such as {quoted(example)}. Name one of them, or give "
                f"{quoted(word)} by itself to test them all"
            )
        if (
            re.match(r"[\d.]+\s*[^\d\s.]", word)
            and word.lstrip("0123456789. ") in self._names.places
        ):
            return self.error("put * between a number and a term")
        hint = did_you_mean(word, [*self._names.places, *self._names.groups])
        if not hint and self._names.places:
            hint = f" Its terms are named as in {quoted(list(self._names.places)[-1])}."
        return UsageError(f"{self.error(f'the model has no term {quoted(word)}')!s}{hint}")
