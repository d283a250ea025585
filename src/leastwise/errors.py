"""The errors that leastwise raises on purpose, and the pieces their messages share."""

import difflib
from collections.abc import Iterable, Sequence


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
            f"{feature} needs the extra {extra!r}. In the leastwise source folder, run: "
            f'pip install ".[{extra}]"'
        )


def quoted(text: str, longest: int = 60) -> str:
    """A user's text for a message: shortened, in quotes, with control characters escaped."""
    return repr(text if len(text) <= longest else text[: longest - 3] + "...")


def as_argument(values: Sequence[str]) -> str:
    """Values joined by commas as an option takes them, in quotes if a shell needs those."""
    text = ",".join(values)
    return text if all(char.isalnum() or char in "_.," for char in text) else repr(text)


def listing(items: Sequence[str], most: int = 8) -> str:
    """Join items as in a sentence, counting those past the first few."""
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    if len(items) <= 1:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def counted(count: int, noun: str) -> str:
    """'1 row', '1,200 rows'."""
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
