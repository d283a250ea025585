"""Value labels, such as 1 for 'Poor', as the levels of a category."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.errors import listing, quoted
from leastwise.messages import option
from leastwise.tables.buffers import to_numpy
from leastwise.tables.cells.formats import Markers
from leastwise.tables.cells.labels import as_typed, level_name
from leastwise.tables.cells.mixed import mixed_of

_NO_ANSWER = re.compile(
    r"\W*(?:-?\d+\W+)?(?:missing(?: values?| data)?|refus(?:ed|al)(?: to answer)?|unknown"
    r"|(?:do|did|does)(?:n['’]?t| not) know|no (?:answer|response|data)|n/?a|dk|iap|inapplicable"
    r"|not (?:applicable|answered|asked|ascertained|available|stated|reported|known))"
    r"(?: ?[/,(].*)?",
    re.IGNORECASE,
)


def with_labels(
    values: Any, labels: dict[Any, str], markers: Markers
) -> tuple[Any, dict[str, Any]] | None:
    """A column with its value labels, and the fields of `ColumnInfo` that they settle.

    The result is None if no value in the column has a label. A cell keeps both its label and its
    number, so a model can read the column either way.
    """
    present = sorted(set(values.unique().drop_null().to_pylist()) - {""})
    if not (used := [value for value in present if value in labels]):
        return None
    distinct = pa.array(present).cast(values.type)
    places = pc.index_in(values, distinct)
    names = _level_names(labels)
    typed = as_typed(distinct).to_pylist()
    texts = [names.get(v) or level_name(t, "code") for v, t in zip(present, typed, strict=True)]
    as_levels: dict[str, Any] = {"form": "text", "order": tuple(names.values()), "doubts": {}}
    as_levels |= {"code_example": None, "date_example": None}
    if isinstance(present[0], str):  # a marker may be the code behind a label
        texts = ["" if v in markers.given else t for v, t in zip(present, texts, strict=True)]
        return pa.array(texts).take(places), as_levels
    numbers = to_numpy(pa.array(typed).take(places), np.nan).astype(np.float64)
    column = mixed_of(pa.array(texts).take(places).fill_null(""), number=numbers)
    gaps = no_answers({value: labels[value] for value in used})
    answers = [v for v, t in zip(present, typed, strict=True) if t not in markers.numbers]
    if all(value in labels for value in answers):
        return column, as_levels | {"also": "number", "labelled_gaps": gaps}
    # Labels that mean 'no answer' are reported by the check for missing-value codes.
    labelled_answers = [value for value in answers if value in labels and value not in gaps]
    doubts = {"number": _partly_labelled(used, labels)} if labelled_answers else {}
    return column, {"doubts": doubts, "labelled_gaps": gaps, "some_labels": as_levels["order"]}


def no_answers(labels: dict[Any, str]) -> dict[float, str]:
    """The numbers whose labels say that there is no answer."""
    numbers = {float(value): text for value, text in labels.items() if not isinstance(value, str)}
    return {value: text for value, text in numbers.items() if _NO_ANSWER.fullmatch(text.strip())}


def _partly_labelled(used: list[Any], labels: dict[Any, str]) -> str:
    """The caution for a column that is read as numbers although some values have labels."""
    some = listing([f"{level_name(value, 'code')} {quoted(labels[value])}" for value in used], 4)
    return (
        f"Only some of its values have labels ({some}), so it was read as numbers. If those mean "
        "'missing', list them in "
        + option("na_values")
        + "; if it holds codes, add "
        + option("categorical")
        + "."
    )


def _level_names(labels: dict[Any, str]) -> dict[Any, str]:
    """The level name of each labelled value, in the declared order.

    A label that is blank, or that several values share, gets the value added so that levels differ.
    """
    uses = Counter(text.strip() for text in labels.values())
    return {
        value: text
        if uses[text.strip()] == 1 and text.strip()
        else f"{text} ({level_name(value, 'code')})"
        for value, text in labels.items()
    }
