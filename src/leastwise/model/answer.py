"""The types that `Model` and `tabulate` return, which are dicts and strings."""

import os
from typing import Any, NoReturn

from leastwise.messages import speaking_python
from leastwise.model.atomic import replacing
from leastwise.model.file import to_plain
from leastwise.present.text import Section, laid_out


class Answer(dict[str, Any]):
    """The result of a question to a model, such as `Model.test` or `anova`.

    It is the dict that the matching command prints as JSON, and it displays as that command's text.
    """

    def __init__(self, record: Any = (), sections: list[Section] | None = None) -> None:
        super().__init__(to_plain(record))
        self._sections = sections or []

    def __repr__(self) -> str:
        return laid_out(self._sections)

    @speaking_python()
    def save(self, path: str | os.PathLike[str]) -> None:
        """A step that writes the text and the tables as a Word (.docx) or a LaTeX (.tex) file."""
        from leastwise.present.documents.sections import as_file

        content = as_file(self._sections, os.fspath(path))
        with replacing(path) as output:
            output.write(content)

    def _repr_html_(self) -> str:
        from leastwise.present.html import of_sections

        return of_sections(self._sections)


class Text(str):
    """Text that a prompt or a notebook shows line by line, without quotes."""

    def __repr__(self) -> str:
        return str(self)


class ReadOnly(dict[str, float]):
    """A dict that cannot be changed, for `Model.coef` and the other figures by term.

    Unlike a mapping proxy, it can be pickled.
    """

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("A model's figures cannot be changed. Copy them with dict(...).")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[type["ReadOnly"], tuple[dict[str, float]]]:
        return ReadOnly, (dict(self),)
