"""What `Model.test`, `explain` and `evaluate` return, and `tabulate`."""

from typing import Any

from leastwise.model.file import to_plain
from leastwise.present.text import Section, laid_out


class Answer(dict[str, Any]):
    """The object that the command prints with --json. It shows as the command's own text."""

    def __init__(self, record: Any = (), sections: list[Section] | None = None) -> None:
        super().__init__(to_plain(record))
        self._sections = sections or []

    def __repr__(self) -> str:
        return laid_out(self._sections)

    def _repr_html_(self) -> str:
        from leastwise.present.html import of_sections

        return of_sections(self._sections)


class Text(str):
    """Text that a prompt or a notebook shows line by line, without quotes."""

    def __repr__(self) -> str:
        return str(self)
