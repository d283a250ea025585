"""Numbers, users' words and tables as plain text that is safe for a terminal."""

import math
import re
import textwrap
import unicodedata
from collections.abc import Sequence

WIDTH = 80
Cells = list[list[str]]  # a table, with its header first
# A run of paragraphs and tables. A paragraph that starts with "- " is a list item.
Section = Sequence[str | Cells]


class Heading(str):
    """A paragraph that heads a section."""


class Lines(str):
    """Text that is already safe and broken into lines, such as an equation or a chart."""


def safe(text: str, keep: str = "") -> str:
    """The text with control characters as escapes, so that a name cannot control the terminal.

    The characters in `keep` stay as they are.
    """
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if char not in keep and _steers(char) else char for char in text
    )


def _steers(char: str) -> bool:
    """Whether a character could control a terminal, break a line or reorder the text."""
    return unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") or (
        "\u202a" <= char <= "\u202e" or "\u2066" <= char <= "\u2069"  # these reverse the text
    )


def cells_wide(text: str) -> int:
    """The terminal cells that text takes: two for an East Asian letter, none for an accent."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


def number(value: float | None, digits: int = 5) -> str:
    """A number to about this many significant digits; a dash if it is undefined."""
    if value is None:
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 1e8:
        return f"{value:.0f}"
    small = 0 < abs(value) < 1e-3 and digits < 6  # shorter with an exponent
    text = f"{value:.{digits - 1}e}" if small else f"{value:.{digits}g}"
    return re.sub(r"\.?0*e", "e", text).replace("e+", "e").replace("e0", "e").replace("e-0", "e-")


def rounded(value: float, digits: int = 3) -> str:
    """A number as a sentence would have it, such as 5,900."""
    if not 1e-4 <= abs(value) < 1e15:
        return number(value, digits)
    places = digits - 1 - math.floor(math.log10(abs(value)))
    text = f"{round(value, places):,.{max(places, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def share(value: float | None) -> str:
    """A share, or a figure such as R², with enough decimal places not to round up to 1."""
    if value is None or abs(value) >= 100:
        return number(value)
    places = next((n for n in range(4, 13) if round(value, n) < 1), 4)
    return f"{value:.{places}f}"


def p_value(value: float | None) -> str:
    """A p-value to three decimal places. One that is smaller is written as <0.001."""
    if value is None:
        return "-"
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def freedom(df: float | None) -> str:
    """Degrees of freedom, with one decimal place if they are few and not whole."""
    if df is None:
        return "-"
    return f"{df:,.0f}" if df >= 100 else f"{df:.1f}".removesuffix(".0")


def paragraph(text: str, first: str = "", rest: str = "  ") -> list[str]:
    """The text's lines, wrapped for the terminal. `first` and `rest` are their indents."""
    text = safe(text)
    width = WIDTH - min(cells_wide(text) - len(text), WIDTH // 3)
    return textwrap.wrap(
        text, width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table, with its first column aligned left and the others right.

    A name that is too long for the first column goes on a line by itself.
    """
    names = [safe(row[0]) for row in rows]
    rows = [list(map(safe, row)) for row in rows]
    columns = ([row[at] for row in rows if at < len(row)] for at in range(1, len(rows[0])))
    widths = [max(map(cells_wide, column)) for column in columns]
    longest = max(map(cells_wide, names))
    gap = 2 if longest + sum(widths) + 2 * len(widths) <= WIDTH else 1
    room = min(longest, max(WIDTH - sum(widths) - gap * len(widths), 4))
    lines = []
    for name, row in zip(names, rows, strict=True):
        if cells_wide(name) > room:
            lines.append(name)
            name = ""
        pairs = zip(row[1:], widths, strict=False)
        cells = "".join(" " * (width + gap - cells_wide(cell)) + cell for cell, width in pairs)
        lines.append((name + " " * (room - cells_wide(name)) + cells).rstrip())
    return lines


def laid_out(sections: Sequence[Section]) -> str:
    """The sections as text for a terminal, with an empty line between them.

    The result is a plain string. For Python, any `Message` must be respelt beforehand.
    """

    def lines(piece: str | Cells) -> list[str]:
        if isinstance(piece, Lines):
            return [piece]
        return paragraph(piece) if isinstance(piece, str) else table(piece)

    texts = ("\n".join(line for piece in each for line in lines(piece)) for each in sections)
    return "\n\n".join(filter(None, texts))
