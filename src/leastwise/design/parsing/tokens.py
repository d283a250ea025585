"""The tokens of a formula, and a cursor over them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

from leastwise import limits
from leastwise.errors import UsageError, quoted

_LETTER = r"""[^\s~+\-*/:^(),=`'"|%&<>!\[\]{};]"""
_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)(?!{_LETTER})
    |(?P<name>{_LETTER}+)
    |`(?P<backticked>(?:[^`]|``)+)`
    |(?P<text>'[^']*'|"[^"]*")
    |(?P<symbol>\*\*|[<>=!]=|&&|\|\||\S))""",
    re.VERBOSE,
)
_SPELLINGS = {"**": "^", "&&": "&", "||": "|"}


class Token(NamedTuple):
    """A name, number, quoted text or symbol of a formula, with its place in the text."""

    kind: str
    text: str
    start: int
    stop: int


class Tokens:
    """A cursor over the tokens of a formula, for a recursive-descent parser."""

    def __init__(self, formula: str, called: str = "the formula") -> None:
        self.formula = formula
        self._called = called
        self._tokens = [_token(match) for match in _TOKEN.finditer(formula.rstrip())]
        self._tokens += [Token("end", "", len(formula), len(formula))] * 2
        self._position = 0
        self._depth = 0

    def peek(self, ahead: int = 0) -> Token:
        """The next token, or the one that is `ahead` places after it. The cursor stays."""
        return self._tokens[self._position + ahead]

    def next(self) -> Token:
        """The next token, which the cursor moves past. The end can be taken again and again."""
        token = self.peek()
        self._position += token.kind != "end"
        return token

    def at(self, symbol: str, ahead: int = 0) -> bool:
        """Whether a coming token is this symbol."""
        return self.peek(ahead)[:2] == ("symbol", symbol)

    def accept(self, *symbols: str) -> str | None:
        """The next token's text, which is taken, if it is one of these symbols; else None."""
        return self.next().text if any(map(self.at, symbols)) else None

    def comes_before(self, symbol: str, other: str) -> bool:
        """Whether this symbol is still to come, and sooner than the other."""
        symbols = (each.text for each in _outermost(self._tokens[self._position :]))
        return next((text for text in symbols if text in (symbol, other)), None) == symbol

    def brackets_hold(self, symbol: str) -> bool:
        """Whether a bracket comes next, and holds this symbol outside any further brackets."""
        if not self.at("("):
            return False
        inside = (each.text for each in _outermost(self._tokens[self._position + 1 :], stops=True))
        return symbol in inside

    def names_after(self, symbol: str) -> Iterator[str]:
        """The names that follow the symbol's first use, other than those of functions."""
        marks = (each.start for each in _outermost(self._tokens) if each.text == symbol)
        start = next(marks, len(self.formula))
        for token, following in pairwise(each for each in self._tokens if each.start > start):
            if token.kind in ("name", "backticked") and following.text not in ("(", "=", "%"):
                yield token.text

    def names_of_groups(self) -> Iterator[str]:
        """The names that follow the bar of each random effect, as g does in (x | g)."""
        is_call = list[bool]()  # for each open bracket
        follows_bar = False
        for before, token in pairwise(self._tokens):
            if token[:2] == ("symbol", "("):
                is_call.append(before.kind == "name")
            elif token[:2] == ("symbol", ")") and is_call:
                is_call.pop()
                follows_bar = False
            elif token[:2] == ("symbol", "|"):
                follows_bar = is_call == [False]
            elif follows_bar and token.kind in ("name", "backticked"):
                yield token.text

    def expect(self, symbol: str) -> None:
        """A check that this symbol comes next, which also moves the cursor past it."""
        if not self.accept(symbol):
            raise self.error(f"expected {symbol!r}")

    def typed_since(self, token: Token) -> str:
        """The user's own text, from this token to the last one taken."""
        return self.formula[token.start : self._tokens[self._position - 1].stop]

    def error(self, problem: str, token: Token | None = None) -> UsageError:
        """An error that quotes the formula, and the place of the token or of the cursor."""
        start = (token or self.peek()).start
        rest = self.formula[start:].strip()
        where = f"at {quoted(rest, 30)}" if rest else "at its end"
        return UsageError(
            f"In {self._called} {quoted(self.formula, 100)}, {where}: " + problem + "."
        )

    @contextmanager
    def nested(self) -> Iterator[None]:
        """A context that counts one level of nesting, so that no formula exhausts the stack."""
        self._depth += 1
        limits.FORMULA_DEPTH.check(self._depth, "The formula")
        yield
        self._depth -= 1


def _outermost(tokens: list[Token], stops: bool = False) -> Iterator[Token]:
    """The symbols that no bracket encloses. If it `stops`, an unmatched bracket is their end."""
    depth = 0
    for token in (each for each in tokens if each.kind == "symbol"):
        depth += (token.text == "(") - (token.text == ")")
        if depth < 0 and stops:
            return
        if not depth:
            yield token


def _token(match: re.Match[str]) -> Token:
    kind = str(match.lastgroup)
    text = match[kind]
    start, stop = match.span(kind)
    if kind == "backticked":
        return Token(kind, text.replace("``", "`"), start - 1, stop + 1)
    if kind == "text":
        return Token(kind, text[1:-1], start, stop)
    return Token("symbol" if text == "." else kind, _SPELLINGS.get(text, text), start, stop)


def in_formula(name: str) -> str:
    """A column's name as a formula has to write it. That of a lag is a call."""
    if lag := re.fullmatch(r"lag\((.+), (\d+)\)", name, re.DOTALL):
        return f"lag({in_formula(lag[1])}, {lag[2]})"
    plain = (match := _TOKEN.fullmatch(name)) and match.lastgroup == "name" and name != "."
    return name if plain else "`" + name.replace("`", "``") + "`"
