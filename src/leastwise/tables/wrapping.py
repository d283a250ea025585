"""Base classes for a table that adds something to another table, and delegates all the rest."""

from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from typing import Any

from leastwise.tables.table import ColumnInfo, Form, Part, Place, Request, Table


@dataclass(frozen=True)
class WrappedPart(Part):
    """A part with the same rows as the part `inner`."""

    inner: Part

    def locate(self, row: int) -> Place:
        return self.inner.locate(row)

    def identity(self) -> Hashable | None:
        return self.inner.identity()

    def check_unchanged(self) -> None:
        self.inner.check_unchanged()

    def for_cluster(self) -> Any:
        sent = self.inner.for_cluster()
        if isinstance(sent, Part):
            return replace(self, inner=sent)
        import dask

        others = (getattr(self, each.name) for each in fields(self)[1:])
        return dask.delayed(type(self))(sent, *(dask.delayed(v, traverse=False) for v in others))


class WrappedTable(Table):
    """A table that delegates to an inner table. Whoever opened the inner table closes it."""

    def __init__(self, inner: Table) -> None:
        self._inner = inner
        self.name = inner.name
        self.names = inner.names
        self.array_width = inner.array_width
        self.in_memory = inner.in_memory
        self.case_weight = inner.case_weight

    def info(self, name: str) -> ColumnInfo:
        return self._inner.info(name)

    def set_aside(self, name: str) -> str | None:
        return self._inner.set_aside(name)

    def glance(self, name: str) -> Form:
        return self._inner.glance(name) if name in self._inner.names else self.info(name).form

    def prepare(self, request: Request) -> None:
        self._inner.prepare(request)

    def sections(self) -> list[range]:
        return self._inner.sections()

    def notes(self) -> list[str]:
        return self._inner.notes()

    def how_read(self) -> str:
        return self._inner.how_read()

    def short_name(self, name: str) -> str:
        return self._inner.short_name(name)

    def realign(self) -> None:
        self._inner.realign()
