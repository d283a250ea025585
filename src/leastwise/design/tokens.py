"""The words of a formula."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from leastwise import limits
from leastwise.errors import UsageError, quoted

_LETTER = r"""[^\s~+\-*/:^(),=`'"|%&<>!\[\]{};]"""
_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?!{_LETTER})
    |(?P<name>{_LETTER}+)
    |`(?P<backticked>(?:[^`]|``)+)`
    |(?P<text>'[^']*'|"[^"]*")
    |(?P<symbol>\*\*|\S))""",
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    stop: int


class Tokens:
    def __init__(self, formula: str) -> None:
        self.formula = formula
        self._tokens = [_token(match) for match in _TOKEN.finditer(formula.rstrip())]
        self._tokens += [Token("end", "", len(formula), len(formula))] * 2
        self._position = self._depth = 0

    def peek(self, ahead: int = 0) -> Token:
        return self._tokens[self._position + ahead]

    def next(self) -> Token:
        token = self.peek()
        self._position += token.kind != "end"
        return token

    def at(self, symbol: str, ahead: int = 0) -> bool:
        return self.peek(ahead)[:2] == ("symbol", symbol)

    def accept(self, *symbols: str) -> str | None:
        return self.next().text if any(map(self.at, symbols)) else None

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            raise self.error(f"expected {symbol!r}")

    def typed_since(self, token: Token) -> str:
        return self.formula[token.start : self._tokens[self._position - 1].stop]

    def error(self, problem: str, token: Token | None = None) -> UsageError:
        start = (token or self.peek()).start
        rest = self.formula[start:].strip()
        where = f"at {quoted(rest, 30)}" if rest else "at its end"
        return UsageError(f"In the formula {quoted(self.formula, 100)}, {where}: {problem}.")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        limits.FORMULA_DEPTH.check(self._depth, "The formula")
        yield
        self._depth -= 1


def _token(match: re.Match[str]) -> Token:
    kind = str(match.lastgroup)
    text, (start, stop) = match[kind], match.span(kind)
    if kind == "backticked":
        return Token(kind, text.replace("``", "`"), start - 1, stop + 1)
    if kind == "text":
        return Token(kind, text[1:-1], start, stop)
    return Token("symbol" if text == "." else kind, "^" if text == "**" else text, start, stop)
