"""An answer's paragraphs and tables as a Word or a LaTeX file."""

import io
import os

from leastwise.errors import UsageError
from leastwise.present.documents import latex
from leastwise.present.documents.word import Ruled, write_word
from leastwise.present.text import Cells, Section, safe


def as_file(sections: list[Section], path: str) -> bytes:
    """The bytes of a file of these sections, in the format that its path's ending names."""
    ending = os.path.splitext(path)[1].lower()
    if ending not in (".docx", ".tex"):
        raise UsageError(
            "End the name of the file in .docx or .tex. For the figures alone, use JSON."
        )
    sections = list(filter(None, sections))
    if ending == ".tex":
        texts = (
            latex.escaped(each) if isinstance(each, str) else _tabular(_filled(each))
            for section in sections
            for each in section
        )
        return "".join(f"\\noindent {text}\\par\\medskip\n" for text in texts).encode()
    pieces = [
        safe(each) if isinstance(each, str) else Ruled([(rows := _filled(each))[:1], rows[1:]])
        for section in sections
        for each in (*section, "")
    ]
    write_word(pieces, output := io.BytesIO())
    return output.getvalue()


def _filled(table: Cells) -> Cells:
    """A table with no control characters, and with its short rows filled out."""
    return [[*map(safe, row), *[""] * (len(table[0]) - len(row))] for row in table]


def _tabular(table: Cells) -> str:
    header, *rows = ([latex.escaped(cell) for cell in row] for row in table)
    return latex.tabular([[header], [[row[0], *map(latex.figure, row[1:])] for row in rows]])
