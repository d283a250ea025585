"""The errors that leastwise raises on purpose, and the pieces their messages share."""

import difflib
from collections.abc import Iterable, Sequence

from leastwise.messages import Message, joined


class LeastwiseError(Exception):
    """The base of every error that leastwise raises on purpose."""


class UsageError(LeastwiseError, ValueError):
    """An option has a wrong value, or does not go with another."""


class DataError(LeastwiseError, ValueError):
    """A file, table or saved model cannot be used as it is."""


class FitError(LeastwiseError):
    """The solver could not find an answer that deserves to be reported."""


class LeastwiseWarning(UserWarning):
    """A finding that may change the conclusion, or predictions that the model cannot vouch for."""


class MissingExtraError(LeastwiseError, ImportError):
    """A feature's optional dependencies are not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            feature + f" needs the extra {extra!r}. In the leastwise source folder, run: "
            f'pip install ".[{extra}]"'
        )


def shortened(text: str, longest: int = 60) -> str:
    """A user's text, cut to at most `longest` characters, with "..." at any cut."""
    return text if len(text) <= longest else text[: longest - 3] + "..."


def quoted(text: str, longest: int = 60) -> str:
    """A user's text for a message: shortened, in quotes, with control characters escaped."""
    return repr(shortened(text, longest))


def listing(items: Sequence[str], most: int = 8) -> str:
    """The items joined as in a sentence, with a count of those past the first `most`.

    Items that are messages keep their options.
    """
    if len(items) > most:
        return _with_commas(items[:most]) + f" and {len(items) - most:,} more"
    if len(items) <= 1:
        return _with_commas(items)
    return _with_commas(items[:-1]) + " and " + _with_commas(items[-1:])


def _with_commas(items: Sequence[str]) -> str:
    """The items with commas between them: a `Message` if any item is one, else a plain string."""
    if any(isinstance(item, Message) for item in items):
        return joined(", ", items)
    return ", ".join(items)


def counted(count: int, noun: str) -> str:
    """A count with its noun, in the plural if need be: '1 row', '1,200 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence offering the nearest choice, or nothing when none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {quoted(by_folded[near[0]])}?" if near else ""


def with_term(text: str, term: str, negative: bool) -> str:
    """A written sum with one more term: 'a' becomes 'a + b' or 'a - b', and '' just 'b' or '-b'."""
    if not text:
        return f"-{term}" if negative else term
    return f"{text} {'-' if negative else '+'} {term}"
