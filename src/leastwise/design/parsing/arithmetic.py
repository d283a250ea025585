"""The parser of expressions, such as `log(a / b)` or `x >= 12 & city == 'Paris'`."""

import math
import re
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

from leastwise import limits
from leastwise.design.expression import (
    COMPARISONS,
    DATE_PARTS,
    Arithmetic,
    Call,
    Constant,
    Expression,
    HasLevel,
    Variable,
    columns_in,
    depth,
)
from leastwise.design.parsing import idioms
from leastwise.design.parsing.tokens import Token, Tokens
from leastwise.errors import LeastwiseError, listing, quoted
from leastwise.messages import option
from leastwise.tables.cells import dates
from leastwise.tables.cells.labels import level_name
from leastwise.tables.table import ColumnInfo, Form

FUNCTIONS = ("log", "log1p", "log10", "log2", "sqrt", "exp", "abs", "asinh", *DATE_PARTS)


class Columns(NamedTuple):
    """The questions that a parser can ask about the table's columns."""

    find: Callable[[str], str]  # a column's true name
    form: Callable[[str], Form]  # what it holds, or for months written as text, can be read as
    date_format: Callable[[str], str]  # of a column of dates; empty for ISO and typed ones
    info: Callable[[str], ColumnInfo]


class ArithmeticParser:
    """A recursive-descent parser of expressions, with R's order of operations."""

    def __init__(self, tokens: Tokens, columns: Columns) -> None:
        self.tokens = tokens
        self.columns = columns
        self.mentioned = set[str]()

    def checked(self, node: Expression, first: Token) -> Expression:
        """The expression, which is refused if it names no column. `first` is its first token."""
        if not columns_in(node):
            raise self.tokens.error("this names no column", first)
        return node

    def column(self) -> Variable:
        """The column that the next token names."""
        token = self.tokens.next()
        if token.kind not in ("name", "backticked"):
            hint = ", which goes in backticks if it is odd" if token.kind != "end" else ""
            raise self.tokens.error(f"expected a column's name{hint}", token)
        try:
            name = self.columns.find(token.text)
        except LeastwiseError:
            if token.kind == "name" and (found := idioms.from_stata(token.text)):
                for each in found[1]:
                    self.columns.find(each)
                terms = idioms.all_from_stata(self.tokens.formula[token.start :])
                raise self.tokens.error(f"for Stata's notation, write {terms}", token) from None
            if len(unknown := self._parameters()) > 1:
                problem = f"the table has no columns {listing(unknown)}. If they are parameters: "
                raise self.tokens.error(problem + idioms.NON_LINEAR, token) from None
            raise
        self.mentioned.add(name)
        return Variable(name)

    def _parameters(self) -> list[str]:
        """The names that are not columns, in a formula that reads like a curve for R's nls."""
        if not idioms.CURVE.search(self.tokens.formula):
            return []
        unknown = []
        for name in dict.fromkeys(self.tokens.names_after("~")):
            try:
                self.columns.find(name)
            except LeastwiseError:
                unknown.append(name)
        return unknown

    def _combined(self, operator: Any, left: Expression, right: Expression) -> Expression:
        left, right = self._in_days(operator, left, right), self._in_days(operator, right, left)
        node = Arithmetic(operator, left, right)
        limits.FORMULA_DEPTH.check(depth(node), "The formula")
        return node

    def expression(self) -> Expression:
        """The next expression: arithmetic, or comparisons joined by & and |."""
        node = self._conjunction()
        while self.tokens.accept("|"):
            node = self._combined("|", node, self._conjunction())
        return node

    def _conjunction(self) -> Expression:
        node = self._comparison()
        while self.tokens.accept("&"):
            node = self._combined("&", node, self._comparison())
        return node

    def _comparison(self) -> Expression:
        tokens = self.tokens
        if tokens.accept("!"):
            with tokens.nested():
                return self._combined("==", self._comparison(), Constant(0.0))
        node = self.among(self._addition())
        if tokens.at("="):
            raise tokens.error("to compare, write ==")
        if (operator := tokens.accept(*COMPARISONS)) is None:
            return node
        node = self._compared(node, operator)
        if any(map(tokens.at, COMPARISONS)):
            raise tokens.error("join two comparisons with &, as in 1 < x & x < 5")
        return node

    def among(self, node: Expression) -> Expression:
        """The test that a value is in the list after %in%; or the value, if no %in% follows."""
        tokens = self.tokens
        if not (tokens.at("%") and tokens.peek(1).text == "in" and tokens.at("%", 2)):
            return node
        for _ in range(3):
            tokens.next()
        if tokens.peek().text == "c" and tokens.at("(", 1):
            tokens.next()
        if not tokens.accept("("):
            raise tokens.error("a list follows %in%, as in g %in% ('a', 'b'). To nest, write a / b")
        tests: list[Expression] = []
        with tokens.nested():
            while not tests or tokens.accept(","):
                tests.append(self._compared(node, "=="))
        tokens.expect(")")
        while len(tests) > 1:  # joined in pairs, so that a long list is not deep
            pairs = (tests[at : at + 2] for at in range(0, len(tests), 2))
            tests = [reduce(partial(self._combined, "|"), pair) for pair in pairs]
        return tests[0]

    def _compared(self, node: Expression, operator: str) -> Expression:
        """The comparison of `node` with what comes next."""
        tokens = self.tokens
        if tokens.peek().kind == "text" or self._is_truth(tokens.peek()):
            return self._against_text(node, operator)
        if isinstance(node, Variable) and self.columns.form(node.name) == "text":
            problem = f"{quoted(node.name)} holds text, so its level goes in quotes"
            if self.columns.info(node.name).also == "number":
                problem += ". To compare its numbers, name it with " + option("numeric")
            raise tokens.error(problem)
        return self._combined(operator, node, self._addition())

    def _in_days(self, operator: str, node: Expression, other: Expression) -> Expression:
        """An operand, converted to days if it is a date in digits, such as 20231231.

        That applies to a constant that is compared with `other`, a column of such dates. Uses of a
        constant that could be misread beside a column of dates are refused.
        """
        if not (isinstance(node, Constant) and isinstance(other, Variable)):
            return node
        info = self.columns.info(other.name)
        # Days can be added to any date, but a number beside Stata's months may mean months.
        is_count = operator in COMPARISONS or (bool(info.also) and operator in ("+", "-"))
        if is_count and info.other_epoch and self.columns.form(other.name) == "date":
            as_numbers = ""
            if info.also:
                as_numbers = "; for the file's own count, name it with " + option("numeric")
            raise self.tokens.error(
                f"{quoted(other.name)} holds dates, which its file counts in a way of its own. "
                "Compare it with a date in quotes, such as '2024-12-31'" + as_numbers
            )
        pattern = self.columns.date_format(other.name)
        if pattern not in (dates.DAY_DIGITS, dates.MONTH_DIGITS):
            return node
        as_digits = node.value >= 100_000
        if as_digits and operator in COMPARISONS:
            return Constant(dates.days_of_digits(node.value, pattern))
        if as_digits or (operator == "/" and node.value in (100, 10_000)):
            raise self.tokens.error(
                f"{quoted(other.name)} holds dates, which count in days. For its year, write "
                "year(...); for arithmetic on its digits, name it with " + option("numeric")
            )
        return node

    def _is_truth(self, token: Token) -> bool:
        return token.kind == "name" and token.text.casefold() in ("true", "false")

    def _against_text(self, node: Expression, operator: str) -> Expression:
        """The comparison of `node` with the next token: a level, a date, or true or false."""
        token = self.tokens.next()
        form = self.columns.form(node.name) if isinstance(node, Variable) else "number"
        if form == "date":
            if (days := dates.days(token.text, dates.ISO)) is None:
                raise self.tokens.error("write a date as '2024-12-31'", token)
            if not math.isnan(dates.days_and_offset(token.text, dates.ISO)[1]):
                node = Arithmetic("+", node, Constant(0.0))  # arithmetic takes times in UTC
            symbol: Any = operator
            return Arithmetic(symbol, node, Constant(days))
        if form == "boolean" and token.text.casefold() in ("true", "false"):
            return self._combined(operator, node, Constant(float(token.text.casefold() == "true")))
        if form == "number" and operator in ("==", "!=") and re.fullmatch(r"\d{1,15}", token.text):
            return self._combined(operator, node, Constant(float(token.text)))  # a code, as '01810'
        if form == "number" or not isinstance(node, Variable):
            raise self.tokens.error("numbers are compared with numbers, without quotes", token)
        if operator not in ("==", "!="):
            raise self.tokens.error("text is compared with == or != alone", token)
        same = HasLevel(node.name, level_name(token.text, form))
        return same if operator == "==" else self._combined("==", same, Constant(0.0))

    def _addition(self) -> Expression:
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
            node = self.operand()
            return self._combined("^", node, self._signed()) if self.tokens.accept("^") else node

    def operand(self) -> Expression:
        """The next operand: a number, a column, a call, or an expression in brackets."""
        tokens = self.tokens
        token = self.tokens.peek()
        if token.kind == "number":
            if not math.isfinite(value := float(tokens.next().text)):
                raise tokens.error("this number is too large", token)
            return Constant(value)
        function: Any = tokens.next().text if token.kind == "name" and tokens.at("(", 1) else "I"
        if answer := idioms.FUNCTIONS.get(function):
            raise tokens.error(f"there is no {function}() here: " + answer, token)
        if function != "I" and function not in FUNCTIONS:
            raise tokens.error(
                f"{quoted(function)} cannot be used here. The functions are "
                f"{', '.join(FUNCTIONS)} and I; in a formula lag, diff and scale; and as terms C, "
                "factor, cut, poly, spline, offset and adoption. A column's name with brackets "
                "goes in backticks",
                token,
            )
        if not tokens.accept("("):
            return self.column()
        node = self.expression()
        if function == "log" and tokens.at(","):
            raise tokens.error("for another base, write log10(x) or log2(x)")
        tokens.expect(")")
        if function in DATE_PARTS:
            if not isinstance(node, Variable) or self.columns.form(node.name) != "date":
                raise tokens.error(
                    f"{function} takes a column of dates. If this is one, give its "
                    + option("date_format"),
                    token,
                )
        if function != "I":
            node = Call(function, node)
            limits.FORMULA_DEPTH.check(depth(node), "The formula")
        return node
