"""The keys of many fits: each one's group, the end of its window, and its target."""

import numbers
from datetime import UTC, date, datetime, time
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.design.series import as_column
from leastwise.numerics.arrays import Array
from leastwise.pipeline.many.result import Many
from leastwise.present.values import as_text, typed_values
from leastwise.tables.cells.labels import JOINT

_OWN_COLUMNS = ("name", "rows", "r2", "status")


class Keys:
    """The key columns of many fits, and the search for a fit by its key."""

    def __init__(self, many: Many) -> None:
        self.many = many
        ours = ["end"] * (many.window is not None) + ["target"] * many.has_target_key
        taken = {*ours, *_OWN_COLUMNS, *many.fields}
        self.names = []
        for each in many.by:
            name = each.name
            while name in taken:
                name = f"by_{name}"
            taken.add(name)
            self.names.append(name)
        self.names += ours

    @cached_property
    def of_groups(self) -> list[Array]:
        """For each column that makes the groups, its value in each group."""
        many = self.many
        cells = zip(*(label.split(JOINT) for label in many.labels), strict=True)
        found = []
        for each, names in zip(many.by, cells, strict=bool(many.by)):
            column = as_column(names, each.form == "date")
            in_utc = bool(each.notation and each.notation.zone)
            found.append(np.array(typed_values(column, each.form, in_utc), object))
        return found

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        """The distinct ends as values, and the place of each run's among them."""
        many = self.many
        assert many.ends is not None
        distinct, places = np.unique(many.ends, return_inverse=True)
        values = typed_values(distinct, many.time.form if many.time else "number")
        return np.array(values, object), places

    def columns(self, positions: Array) -> dict[str, list[Any]]:
        """The key columns of the fits at these positions."""
        many = self.many
        runs, targets = np.divmod(positions, len(many.targets))
        found = [values[many.groups[runs]] for values in self.of_groups]
        if many.window is not None:
            found.append(self._ends[0][self._ends[1][runs]])
        if many.has_target_key or not found:
            found.append(np.array(many.targets, object)[targets])
        return {name: each.tolist() for name, each in zip(self.names, found, strict=False)}

    def listed(self) -> list[Any]:
        """Every fit's key: its one value, or a tuple of several."""
        columns = list(self.columns(np.arange(len(self.many))).values())
        return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))

    def label(self, position: int) -> str:
        """A fit's key as text."""
        return ", ".join(self.labels(np.array([position]))[0])

    def labels(self, positions: Array) -> list[tuple[str, ...]]:
        """The keys of some fits, each as a text for each column."""
        columns = self.columns(positions).values()
        return list(zip(*(map(as_text, each) for each in columns), strict=True))

    @cached_property
    def _spellings(self) -> list[dict[str, int]]:
        """For the groups, any ends and any targets: the number of each, by its spelling."""
        many = self.many
        groups = zip(*(map(_spelt, each) for each in self.of_groups), strict=True)
        ends = () if many.window is None else map(_spelt, self._ends[0])
        spellings = (map(JOINT.join, groups), ends, many.targets)
        return [{name: at for at, name in enumerate(each)} for each in spellings]

    def position(self, key: object) -> int | None:
        """The position of the fit with this key, which may be written in any usual type.

        Of windows that end at the same time, it is the last.
        """
        many = self.many
        cells = list(map(_spelt, key if isinstance(key, tuple) else [key]))
        if len(cells) != len(self.names):
            return None
        groups, ends, targets = self._spellings
        target = targets.get(cells.pop(), -1) if many.has_target_key else 0
        end = ends.get(cells.pop(), -1) if many.window is not None else 0
        group = groups.get(JOINT.join(cells), -1) if many.by else 0
        if min(target, end, group) < 0:
            return None
        first, stop = np.searchsorted(many.groups, [group, group + 1]).tolist()
        runs = [0] if many.window is None else np.flatnonzero(self._ends[1][first:stop] == end)
        return (first + int(runs[-1])) * len(many.targets) + target if len(runs) else None


def _spelt(value: object) -> str:
    """One spelling for a value, whether it comes from NumPy, pandas or Python, or as text."""
    if hasattr(value, "to_timestamp"):  # a pandas period
        value = value.to_timestamp()
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, datetime):
        value = value.astimezone(UTC) if value.tzinfo else value
        day = date(value.year, value.month, value.day)
        clock = time(value.hour, value.minute, value.second, value.microsecond)
        value = datetime.combine(day, clock)
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return str(int(value))
    return as_text(value)
