"""Spells the options in a message as a Python caller would write them.

Messages are written once, with the command line's flags. The Python interface passes them through
`as_keywords`, which turns "--missing impute" into 'missing="impute"'.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from leastwise.design.spec.options import CHOICES, OPTIONS, STOPS, SWITCHES
from leastwise.errors import LeastwiseError

_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
_NUMBER = r"\d+(?:\.\d+)?(?:e[-+]?\d+)?(?!\w)"
_SHORT = {option.short: name for name, option in OPTIONS.items() if option.short}
# Quoted text is the user's own, and is matched only so that it is passed over. A short flag could
# be a negated column, so it counts only after these words.
_FLAG = re.compile(
    rf"{_QUOTED}|(?<![\w\[-])(?P<long>--[A-Za-z][A-Za-z0-9-]*)"
    rf"|(?:(?<=with )|(?<=out )|(?<=and ))(?P<short>{'|'.join(_SHORT)})(?!\w)"
)
_VALUE = re.compile(rf" ({_QUOTED}|{_NUMBER})")
_WORDS = CHOICES | {"cv": ("loo",), "dialect": ("duckdb", "sqlite", "postgres"), "allow": STOPS}


def as_keywords(message: str, names: Collection[str] = ()) -> str:
    """The message with each flag as a keyword. `names` are columns, which stay as they are."""
    pieces, done = [], 0
    while match := _FLAG.search(message, done):
        flag = match["long"] or match["short"]
        if flag is None or flag in names:
            pieces.append(message[done : match.end()])
            done = match.end()
        else:
            keyword, used = _keyword(flag, message[match.end() :], names)
            pieces += [message[done : match.start()], keyword]
            done = match.end() + used
    return "".join(pieces) + message[done:]


def _keyword(flag: str, rest: str, columns: Collection[str]) -> tuple[str, int]:
    """The keyword with any value that follows the flag, and how much of `rest` that took."""
    name = _SHORT.get(flag) or flag[2:].replace("-", "_")
    if name in SWITCHES or name == "within_range":
        return f"{name}=True", 0
    if name.removeprefix("no_") in SWITCHES:
        return f"{name.removeprefix('no_')}=False", 0
    if name in _WORDS:
        word = rf"(?:{'|'.join(_WORDS[name])})(?![\w-])"
        if listed := re.match(rf" ({word}(?:(?:, | or ){word})*)", rest):
            return name + "=" + re.sub(word, r'"\g<0>"', listed[1]), listed.end()
    if value := _VALUE.match(rest):
        return f"{name}={value[1]}", value.end()
    if (value := re.match(r" ([\w.,]*\w)", rest)) and set(value[1].split(",")) <= set(columns):
        return f'{name}="{value[1]}"', value.end()
    return f"{name}=", 0


@contextmanager
def speaking_python() -> Iterator[None]:
    """Respell the message of any error of ours that passes through. It is a decorator too."""
    try:
        yield
    except LeastwiseError as error:
        error.args = (as_keywords(str(error)),)
        raise
