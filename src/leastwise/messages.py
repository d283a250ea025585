"""Sentences that name options, and that read right on the command line and in Python.

A `Message` is a string, spelt with the command line's flags. It also keeps each option that it
names as data, so `for_python` can spell the same sentence with keywords:

>>> advice = "Use " + option("missing", "drop") + "."
>>> print(advice)
Use --missing drop.
>>> print(for_python(advice))
Use missing="drop".

Adding a string to a message, on either side, gives a message. An f-string or `str.join` would give
a plain string and lose the options, so use `+` and `joined`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

_SHORT_FLAGS = {"target": "-y", "features": "-x"}
# The options whose values are our own words with hyphens, such as elastic-net, which stay bare.
_HYPHENATED_CHOICES = ("allow", "family", "penalty", "solver")

Value = bool | int | float | str | tuple[str, ...] | None


class Mention(NamedTuple):
    """An option that a message names, with the value that it advises, if any.

    True and False turn a switch on and off. A tuple lists values of which any one will do.
    """

    name: str  # the Python keyword
    value: Value = None
    quoted: bool = False  # whether text is shown in quotes even where a shell needs none

    @property
    def flag(self) -> str:
        """The command line's spelling, such as --missing drop."""
        dashed = self.name.replace("_", "-")
        if isinstance(self.value, bool):
            return f"--{dashed}" if self.value else f"--no-{dashed}"
        flag = _SHORT_FLAGS.get(self.name, f"--{dashed}")
        if self.value is None:
            return flag
        return f"{flag} {_alternatives([self._for_shell(each) for each in self._values])}"

    @property
    def keyword(self) -> str:
        """Python's spelling, such as missing="drop"."""
        if self.value is None:
            return f"{self.name}="
        return f"{self.name}={_alternatives([self._as_literal(each) for each in self._values])}"

    @property
    def _values(self) -> tuple[object, ...]:
        return self.value if isinstance(self.value, tuple) else (self.value,)

    def _needs_quotes(self, text: str) -> bool:
        marks = "_.,-" if self.name in _HYPHENATED_CHOICES else "_.,"
        is_plain = bool(text) and all(char.isalnum() or char in marks for char in text)
        return self.quoted or not is_plain

    def _for_shell(self, value: object) -> str:
        if not isinstance(value, str):
            return _numeral(value)
        return repr(str(value)) if self._needs_quotes(value) else value

    def _as_literal(self, value: object) -> str:
        if not isinstance(value, str):
            return _numeral(value)
        return repr(str(value)) if self._needs_quotes(value) else f'"{value}"'


def _numeral(value: object) -> str:
    """A number in the fewest digits that read back as the same number."""
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def _alternatives(values: list[str]) -> str:
    if len(values) <= 1:
        return "".join(values)
    return f"{', '.join(values[:-1])} or {values[-1]}"


class Message(str):
    """A sentence with the command line's flags, which keeps the options that it names."""

    parts: tuple[str | Mention, ...]

    def __new__(cls, *parts: str | Mention) -> Message:
        message = super().__new__(cls, "".join(_spelt(part, python=False) for part in parts))
        message.parts = tuple(each for part in parts for each in getattr(part, "parts", (part,)))
        return message

    def __getnewargs__(self) -> tuple[str | Mention, ...]:  # type: ignore[override]
        return self.parts

    def __add__(self, other: str) -> Message:
        return Message(self, other)

    def __radd__(self, other: str) -> Message:
        return Message(other, self)


def _spelt(part: str | Mention, python: bool) -> str:
    if isinstance(part, str):
        return part
    return part.keyword if python else part.flag


def option(name: str, value: Value = None, *, quoted: bool = False) -> Message:
    """A message that is just one option: its Python keyword, and any value for it.

    With `quoted`, text is always shown in quotes, as in --decimal ',', where a bare mark would be
    hard to see.
    """
    return Message(Mention(name, value, quoted))


def joined(separator: str, texts: Iterable[str]) -> Message:
    """The texts with the separator between them, like `str.join`, but keeping their options."""
    return Message(*[part for text in texts for part in (separator, text)][1:])


def for_python(text: str) -> str:
    """The text with keywords in place of flags. A plain string names no option, and stays."""
    if not isinstance(text, Message):
        return text
    return "".join(_spelt(part, python=True) for part in text.parts)


@contextmanager
def speaking_python() -> Iterator[None]:
    """A context, or a decorator, in which errors leave with their options spelt as keywords."""
    try:
        yield
    except Exception as error:
        if len(error.args) == 1 and isinstance(error.args[0], Message):
            error.args = (for_python(error.args[0]),)
        raise
