"""The parser of lag() and diff(), which may stand wherever a column may in a formula.

A lag of an expression is that expression of lagged columns: lag(log(x)) is log(lag(x, 1)), and
diff(x) is x - lag(x, 1). So only whole columns are ever lagged.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from leastwise import limits
from leastwise.design.expression import Expression, Lag, columns_in, renamed
from leastwise.design.parsing.arithmetic import ArithmeticParser, Columns
from leastwise.design.parsing.tokens import Token, Tokens

T = TypeVar("T")


class LagParser(ArithmeticParser):
    """A parser of expressions with lags. `lags` has the lagged columns that it has met."""

    def __init__(self, tokens: Tokens, columns: Columns) -> None:
        self.lags: dict[str, Lag] = {}
        of_source = self._of_source
        questions = of_source(columns.form), of_source(columns.date_format), of_source(columns.info)
        super().__init__(tokens, Columns(columns.find, *questions))

    def _of_source(self, question: Callable[[str], T]) -> Callable[[str], T]:
        """A question about a column, which for a lag is put to the column behind it."""
        return lambda name: question(self.lags[name].column if name in self.lags else name)

    def at_call(self, *functions: str) -> bool:
        """Whether a call of one of these functions comes next."""
        token = self.tokens.peek()
        return token.kind == "name" and token.text in functions and self.tokens.at("(", 1)

    def keyword(self, *names: str) -> None:
        """A step that skips `name=` before an argument, if it is one of these names."""
        if self.tokens.peek().text in names and self.tokens.at("=", 1):
            self.tokens.next()  # the name
            self.tokens.next()  # the equals sign

    def operand(self) -> Expression:
        if not self.at_call("lag", "diff"):
            return super().operand()
        first = self.tokens.peek()
        node, *others = self.lagged().values()
        if others:
            raise self.tokens.error("a range of lags stands by itself, as several terms", first)
        return node

    def lagged(self) -> dict[str, Expression]:
        """The expressions of a call of lag or diff, by name: one for each number of periods."""
        tokens = self.tokens
        function = tokens.next()
        tokens.next()  # the opening bracket
        first = tokens.peek()
        with tokens.nested():
            node = self.checked(self.expression(), first)
        written = tokens.typed_since(first)
        least = most = 1
        if tokens.accept(","):
            self.keyword("k", "n", "lag")
            least = self._periods()
            most = self._periods() if tokens.accept(":") else least
        tokens.expect(")")
        if most < least or (function.text == "diff" and not least):
            raise tokens.error("write lags from the nearest up, as in lag(x, 1:4)", function)
        found = {}
        for periods in range(least, most + 1):
            earlier = renamed(node, partial(self._earlier, periods, function))
            if function.text == "lag":
                found[f"lag({written}, {periods})"] = earlier
            else:
                name = f"diff({written})" if periods == 1 else f"diff({written}, {periods})"
                limits.FORMULA_TERMS.check(len(columns_in(node)), "The formula")
                found[name] = self._combined("-", node, earlier)
        return found

    def _periods(self) -> int:
        token = self.tokens.next()
        if token.text == "-":
            raise self.tokens.error("a lag looks back, so its periods are not negative", token)
        if token.kind != "number" or not token.text.isdecimal():
            raise self.tokens.error("expected a whole number of periods, as in lag(x, 2)", token)
        return int(min(float(token.text), limits.LAG.most + 1))

    def _earlier(self, periods: int, call: Token, name: str) -> str:
        """The name of the column that holds this one's values of some periods before."""
        if not periods:
            return name
        lag = Lag(name, periods)
        if (nearer := self.lags.get(name)) is not None:
            lag = Lag(nearer.column, nearer.periods + periods)
        limits.LAG.check(lag.periods, self.tokens.typed_since(call))
        self.lags[lag.name] = lag
        limits.LAGS.check(len(self.lags), "The formula")
        return lag.name
