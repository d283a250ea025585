"""The parser of formulas such as `log(price) ~ poly(area, 2) + C(zone, 'B') * age`."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from msgspec import Struct

from leastwise import limits
from leastwise.design.expression import (
    Arithmetic,
    Call,
    Constant,
    Expression,
    Variable,
    columns_in,
    depth,
)
from leastwise.design.tokens import Token, Tokens
from leastwise.errors import quoted

FUNCTIONS = ("log", "log1p", "sqrt", "exp")


class Atom(Struct, frozen=True, gc=False):
    """One factor of a term, before the data has said whether a bare column is a category."""

    expression: Expression
    power: int = 1
    categorical: bool = False


Product: TypeAlias = tuple[Atom, ...]
# Terms in order, keyed so that a:b is b:a. The empty product is the intercept.
_Terms: TypeAlias = dict[frozenset[Atom], Product]


class Formula(Struct):
    """A parsed formula, whose columns have been found in the table."""

    target: Expression
    terms: list[Product]
    intercept: bool
    names: dict[Atom, str]  # of the atoms that are more than a bare column
    references: dict[str, str]
    mentioned: set[str]


def parse(
    text: str, find: Callable[[str], str], others: Callable[[set[str]], list[str]]
) -> Formula:
    """`find` gives a column's true name; `others` lists what '.' means, given the target's."""
    return _Parser(Tokens(text), find, others).formula()


def power_name(name: str, power: int) -> str:
    """'x' or 'x^2'."""
    return name if power == 1 else f"{name}^{power}"


class _Parser:
    def __init__(
        self, tokens: Tokens, find: Callable[[str], str], others: Callable[[set[str]], list[str]]
    ) -> None:
        self.tokens, self.find, self.others = tokens, find, others
        self.result = Formula(Constant(0.0), [], True, {}, {}, set())

    def formula(self) -> Formula:
        tokens, result = self.tokens, self.result
        if tokens.at("~") or "~" not in tokens.formula:
            raise tokens.error("write the target, then ~, then the terms, as in 'y ~ a + b'")
        first = tokens.peek()
        result.target = self._checked(self._operand(), first)
        if not isinstance(result.target, Variable):
            result.names[Atom(result.target)] = tokens.typed_since(first)
        if not tokens.accept("~"):
            raise tokens.error("expected '~'; arithmetic on the target goes inside I(...)")
        terms = self._sum({frozenset(): ()})
        if tokens.at("/"):
            raise tokens.error("for b within each level of a, write a + a:b; for a ratio, I(a / b)")
        if tokens.at("^") and tokens.formula[: tokens.peek().start].rstrip().endswith(")"):
            raise tokens.error(
                "for R's (a + b)^2, write a * b; for the square of a term, poly(x, 2)"
            )
        if tokens.at("^"):
            raise tokens.error("arithmetic goes inside I(...), as in I(x^2); or use poly(x, 2)")
        if tokens.peek().kind != "end":
            raise tokens.error("expected +, -, * or :, or backticks around an odd name")
        result.intercept = terms.pop(frozenset(), None) is not None
        result.terms = list(terms.values())
        return result

    def _sum(self, terms: _Terms) -> _Terms:
        sign: str | None = self.tokens.accept("+", "-") or "+"
        while sign:
            if self.tokens.peek()[:2] == ("number", "0"):  # + 0 is - 1
                self.tokens.next()
                sign, operand = "+" if sign == "-" else "-", {frozenset[Atom](): ()}
            else:
                operand = self._product()  # type: ignore[assignment]
            for key, term in operand.items():
                if sign == "+":
                    terms.setdefault(key, term)
                else:
                    terms.pop(key, None)
            sign = self.tokens.accept("+", "-")
        return terms

    def _product(self) -> _Terms:
        terms = self._interaction()
        while self.tokens.accept("*"):
            right = self._interaction()
            terms = _union(terms, right, _crossed(terms, right))
        return terms

    def _interaction(self) -> _Terms:
        terms = self._factor()
        while self.tokens.accept(":"):
            terms = _crossed(terms, self._factor())
        return terms

    def _factor(self) -> _Terms:
        tokens, first = self.tokens, self.tokens.peek()
        if tokens.accept("("):
            with tokens.nested():
                terms = self._sum({})
            tokens.expect(")")
            return terms
        if first.kind == "number":
            if tokens.next().text != "1":
                raise tokens.error("a column whose name is a number needs backticks", first)
            return {frozenset(): ()}
        if tokens.accept("."):
            rest = self.others(set(columns_in(self.result.target)))
            atoms = [Atom(Variable(name)) for name in rest]
        elif first[:2] == ("name", "C") and tokens.at("(", 1):
            atoms = [self._category()]
        elif first[:2] == ("name", "poly") and tokens.at("(", 1):
            atoms = self._poly()
        else:
            atoms = [self._atom(self._checked(self._operand(), first), tokens.typed_since(first))]
        return {frozenset([atom]): (atom,) for atom in atoms}

    def _atom(self, node: Expression, name: str) -> Atom:
        atom = Atom(node)
        # I(x^3) is a power like poly's, so it gets the same care for precision.
        if isinstance(node, Arithmetic) and node.operator == "^":
            power = node.right.value if isinstance(node.right, Constant) else 0.0
            if power.is_integer() and 2 <= power <= limits.DEGREE.most:
                atom = Atom(node.left, int(power))
        if not isinstance(node, Variable):
            self.result.names.setdefault(atom, name)
        return atom

    def _category(self) -> Atom:
        tokens = self.tokens
        tokens.next(), tokens.next()
        column = self._column()
        if tokens.accept(","):
            self.result.references[column.name] = self._reference()
        tokens.expect(")")
        return Atom(column, categorical=True)

    def _reference(self) -> str:
        """'B', ref='B', or Treatment('B') as other Python packages write it."""
        tokens = self.tokens
        wrapped = tokens.peek().text in ("Treatment", "contr.treatment") and tokens.at("(", 1)
        if wrapped:
            tokens.next(), tokens.next()
        self._keyword("ref", "reference", "base")
        sign = tokens.accept("-") or ""
        if tokens.peek().kind in ("symbol", "end"):
            raise tokens.error("expected the reference level, as in C(city, 'Paris')")
        level = sign + tokens.next().text
        if wrapped:
            tokens.expect(")")
        return level

    def _keyword(self, *names: str) -> None:
        if self.tokens.peek().text in names and self.tokens.at("=", 1):
            self.tokens.next(), self.tokens.next()

    def _poly(self) -> list[Atom]:
        tokens = self.tokens
        tokens.next(), tokens.next()
        first = tokens.peek()
        node = self._checked(self._arithmetic(), first)
        name = node.name if isinstance(node, Variable) else tokens.typed_since(first)
        if isinstance(node, Arithmetic) and not name.startswith("I("):
            name = f"({name})"
        tokens.expect(",")
        self._keyword("degree")
        degree = tokens.next()
        if degree.kind != "number" or not degree.text.isdecimal() or float(degree.text) < 1:
            raise tokens.error("the degree must be a whole number from 1 up", degree)
        limits.DEGREE.check(int(min(float(degree.text), 1e9)), f"poly({name}, ...)")
        if tokens.accept(","):
            self._keyword("raw")
            if tokens.next().text.lower() not in ("true", "t"):
                raise tokens.error("poly gives raw powers only", degree)
        tokens.expect(")")
        atoms = [Atom(node, power) for power in range(1, int(float(degree.text)) + 1)]
        for atom in atoms[isinstance(node, Variable) :]:
            self.result.names.setdefault(atom, power_name(name, atom.power))
        return atoms

    def _checked(self, node: Expression, first: Token) -> Expression:
        if not columns_in(node):
            raise self.tokens.error("this names no column", first)
        return node

    def _column(self) -> Variable:
        token = self.tokens.next()
        if token.kind not in ("name", "backticked"):
            hint = ", which goes in backticks if it is odd" if token.kind != "end" else ""
            raise self.tokens.error(f"expected a column's name{hint}", token)
        name = self.find(token.text)
        self.result.mentioned.add(name)
        return Variable(name)

    def _combined(self, operator: Any, left: Expression, right: Expression) -> Expression:
        node = Arithmetic(operator, left, right)
        limits.FORMULA_DEPTH.check(depth(node), "The formula")
        return node

    def _arithmetic(self) -> Expression:
        node = self._multiplication()
        while operator := self.tokens.accept("+", "-"):
            node = self._combined(operator, node, self._multiplication())
        return node

    def _multiplication(self) -> Expression:
        node = self._signed()
        while operator := self.tokens.accept("*", "/"):
            node = self._combined(operator, node, self._signed())
        return node

    def _signed(self) -> Expression:
        with self.tokens.nested():
            if sign := self.tokens.accept("-", "+"):
                node = self._signed()
                return node if sign == "+" else self._combined("*", Constant(-1.0), node)
            node = self._operand()
            return self._combined("^", node, self._signed()) if self.tokens.accept("^") else node

    def _operand(self) -> Expression:
        tokens, token = self.tokens, self.tokens.peek()
        if token.kind == "number":
            if not math.isfinite(value := float(tokens.next().text)):
                raise tokens.error("this number is too large", token)
            return Constant(value)
        function: Any = tokens.next().text if token.kind == "name" and tokens.at("(", 1) else "I"
        if function != "I" and function not in FUNCTIONS:
            raise tokens.error(
                f"{quoted(function)} cannot be used here. The functions are "
                f"{', '.join(FUNCTIONS)} and I, and C and poly as terms. A column's name with "
                "brackets goes in backticks",
                token,
            )
        if not tokens.accept("("):
            return self._column()
        node = self._arithmetic()
        tokens.expect(")")
        if function != "I":
            node = Call(function, node)
            limits.FORMULA_DEPTH.check(depth(node), "The formula")
        return node


def _union(*groups: _Terms) -> _Terms:
    terms: _Terms = {}
    for group in groups:
        for key, term in group.items():
            terms.setdefault(key, term)
    return terms


def _crossed(left: _Terms, right: _Terms) -> _Terms:
    limits.FORMULA_TERMS.check(len(left) * len(right), "The formula")
    products = (tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values())
    return _union(*({frozenset(product): product} for product in products))
