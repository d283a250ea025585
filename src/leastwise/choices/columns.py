"""How columns of digits are read: as quantities, as codes or as dates."""

from leastwise.errors import as_argument, listing
from leastwise.passes.model_frame import ModelFrame
from leastwise.results.record import Choice
from leastwise.tables.cells.countries import NAMIBIA

_MOST_NAMED = 8


def column_choices(frame: ModelFrame) -> list[Choice]:
    """A line for each kind of column that was read otherwise than as plain numbers."""
    plan, choices = frame.plan, []
    dates = [name for name in plan.digits if plan.request[name] == "date"]
    if codes := [name for name in plan.digits if name not in dates]:
        what = "a category" if len(codes) == 1 else "categories"
        why = f"values such as {plan.digits[codes[0]]} have leading zeros, as codes do"
        choices.append(_not_numbers(codes, what, why))
    if dates:
        why = f"values such as {plan.digits[dates[0]]} are valid dates"
        choices.append(_not_numbers(dates, "dates", why))
    if places := [name for name in plan.categories if _has_namibia(frame, name)]:
        message = (
            f"Read NA as a level of {listing(places)}, since it stands among codes of countries; "
            "if it is a gap, add --na-values NA"
        )
        choices.append(Choice("na-values", places, message))
    return choices


def _not_numbers(names: list[str], what: str, why: str) -> Choice:
    option = f"--numeric {as_argument(names)}" if len(names) <= _MOST_NAMED else "--numeric"
    message = f"Read {listing(names)} as {what}, since {why}; for plain numbers, add {option}"
    return Choice("numeric", names, message)


def _has_namibia(frame: ModelFrame, name: str) -> bool:
    if name not in frame.plan.request or NAMIBIA not in frame.whole.levels.get(name, ()):
        return False
    notation = frame.dataset.table.info(name).notation
    return bool(notation and notation.na_is_level)
