"""The messages within a record, wherever they stand, and their form in a model file.

JSON holds a `Message` as plain text with flags. So that a saved model can still spell its options
as keywords, `Fit.messages` keeps the parts of each message beside the result.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from leastwise.inference.results.record import Fit
from leastwise.messages import Mention, Message
from leastwise.records import Record

R = TypeVar("R", bound=Record)
_PASSED_OVER = ("terms", "path")  # fields that hold no message, and may be huge


def with_texts(record: R, change: Callable[[str], str]) -> R:
    """A copy of the record with `change` applied to each text in it, at any depth."""
    names = (name for name in record.__struct_fields__ if name not in _PASSED_OVER)
    return replace(record, **{name: _changed(getattr(record, name), change) for name in names})


def _changed(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Record):
        return with_texts(value, change)
    if isinstance(value, list):
        return [_changed(each, change) for each in value]
    return value


def with_saved_messages(fit: Fit) -> Fit:
    """The fit as it is saved: `messages` has the parts of each message that names an option."""
    found: dict[str, tuple[str | Mention, ...]] = {}

    def note(text: str) -> str:
        if isinstance(text, Message) and any(isinstance(part, Mention) for part in text.parts):
            found[text] = text.parts
        return text

    with_texts(fit.result, note)
    return replace(fit, messages=list(found.values()) or UNSET)


def with_restored_messages(fit: Fit) -> Fit:
    """The fit as it was before saving: each text that `messages` spells is a `Message` again."""
    if not fit.messages:
        return fit
    messages = (Message(*parts) for parts in fit.messages)
    by_text: dict[str, str] = {str(each): each for each in messages}
    result = with_texts(fit.result, lambda text: by_text.get(text, text))
    return replace(fit, result=result, messages=UNSET)
